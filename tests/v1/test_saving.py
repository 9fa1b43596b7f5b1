"""What TensorFlow cannot be the oracle for: confinement, and the files that it wrote earlier."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import thawgraph
import thawgraph.v1 as tf
from thawgraph.model.samples import generated_inputs

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret").write_text("secret")
    with tf.Graph().as_default():
        yield


def meta_graph_with(make_extra, attached_to):
    """Return a MetaGraph whose saver also runs another node."""
    with tf.Graph().as_default() as graph, tf.Session() as sess:
        sess.run(tf.Variable(1.0, name="v").initializer)
        saver = tf.train.Saver()
        saver.save(sess, "run/model")
        graph.get_operation_by_name(attached_to)._add_control_input(
            make_extra(graph.get_tensor_by_name("save/Const:0"))
        )
        return saver.export_meta_graph()


def save_to(prefix):
    return tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["a"], shape_and_slices=[""], tensors=[1.0])


def show(text):
    return tf.raw_ops.PrintV2(input=text)


EXTRAS = {
    "reads": lambda prefix: show(tf.raw_ops.ReadFile(filename="secret")),
    "lists": lambda prefix: show(tf.raw_ops.MatchingFiles(pattern="sec*")[0]),
    "writes": lambda prefix: tf.raw_ops.WriteFile(filename="secret", contents="lost"),
    "climbs": lambda prefix: tf.raw_ops.WriteFile(filename=prefix + "_temp/../../secret", contents="lost"),
    "saves": lambda prefix: save_to("elsewhere"),
    "moves": lambda prefix: tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=["other"], destination_prefix=prefix),
}


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize(("method", "node"), [("save", "save/control_dependency"), ("restore", "save/restore_all")])
def test_an_imported_saver_reaches_only_the_path_that_it_is_given(extra, method, node):
    saver = tf.train.import_meta_graph(meta_graph_with(EXTRAS[extra], node))
    with tf.Session() as sess, pytest.raises(tf.errors.PermissionDeniedError):
        sess.run(tf.global_variables_initializer())
        getattr(saver, method)(sess, "run/model")
    assert (sorted(os.listdir()), Path("secret").read_text()) == (["run", "secret"], "secret")


def test_restoring_does_not_let_an_imported_saver_write():
    saver = tf.train.import_meta_graph(meta_graph_with(save_to, "save/restore_all"))
    with tf.Session() as sess, pytest.raises(tf.errors.PermissionDeniedError):
        saver.restore(sess, "run/model")
    assert tf.train.list_variables("run") == [("v", [])]


def test_the_grant_ends_with_the_call():
    saver = tf.train.import_meta_graph(meta_graph_with(lambda prefix: tf.no_op(), "save/restore_all"))
    with tf.Session() as sess:
        saver.restore(sess, "run/model")
        assert saver.save(sess, "new/model") == "new/model"
        with pytest.raises(tf.errors.PermissionDeniedError):
            sess.run("save/control_dependency:0", {"save/Const:0": "new/model"})


def test_an_imported_saver_cannot_choose_what_is_deleted():
    tf.Variable(1.0, name="v")
    meta_graph = tf.train.Saver(max_to_keep=1).export_meta_graph()
    meta_graph.graph_def.node.append(tf.constant("secret", name="name").op.node_def)
    meta_graph.saver_def.save_tensor_name, meta_graph.saver_def.version = "name:0", 1
    with tf.Graph().as_default(), tf.Session() as sess:
        saver = tf.train.import_meta_graph(meta_graph)
        assert [saver.save(sess, "model", step) for step in (1, 2)] == ["model-1", "model-2"]
    assert Path("secret").exists()


def test_resuming_in_a_folder_deletes_nothing_outside_it():
    with tf.Graph().as_default():
        tf.train.get_or_create_global_step()
        with tf.train.MonitoredTrainingSession(checkpoint_dir="run"):
            meta_graph = tf.train.export_meta_graph()
    (stored,) = meta_graph.collection_def["savers"].bytes_list.value
    saver_def = tf.train.SaverDef.FromString(stored)
    saver_def.version, saver_def.max_to_keep = tf.train.SaverDef.V1, 1
    meta_graph.collection_def["savers"].bytes_list.value[0] = saver_def.SerializeToString()
    tf.train.update_checkpoint_state("run", "run/model.ckpt-0", [os.path.abspath("secret")])
    tf.train.import_meta_graph(meta_graph)
    tf.train.MonitoredTrainingSession(checkpoint_dir="run").close()
    tf.summary.FileWriterCache.clear()
    assert Path("secret").exists()


def test_a_loaded_model_reads_its_own_folder_alone():
    name = tf.placeholder(tf.string, name="name")
    with tf.Session() as sess:
        tf.saved_model.simple_save(sess, "export", {"name": name}, {"text": tf.raw_ops.ReadFile(filename=name)})
        assert sess.run("ReadFile:0", {name: "secret"}) == b"secret"
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.saved_model.load(sess, ["serve"], "export")
        assert sess.run("ReadFile:0", {"name:0": "export/saved_model.pb"}) == Path("export/saved_model.pb").read_bytes()
        with pytest.raises(tf.errors.PermissionDeniedError):
            sess.run("ReadFile:0", {"name:0": "secret"})


def test_an_imported_graph_cannot_have_a_file_copied_as_an_asset():
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, tf.constant("secret"))
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as sess, pytest.raises(tf.errors.PermissionDeniedError):
        tf.train.import_meta_graph(meta_graph)
        tf.saved_model.simple_save(sess, "export", {"x": (x := tf.placeholder(tf.float32))}, {"y": x})


def test_a_restore_sees_the_save_just_before_it():
    variable = tf.Variable(0)
    saver, bump = tf.train.Saver(), variable.assign_add(1)
    with tf.Session() as sess:
        sess.run(variable.initializer)
        for count in range(1, 6):
            sess.run(bump)
            saver.restore(sess, saver.save(sess, "model", write_meta_graph=False, write_state=False))
            assert sess.run(variable) == count


def test_python_objects_in_a_collection_are_left_out_with_a_warning():
    tf.add_to_collection("objects", object())
    with pytest.warns(UserWarning, match="'objects' is left out"):
        assert not tf.train.export_meta_graph().collection_def


def test_matching_files_sorts_what_all_patterns_find():
    for name in ("b1", "a2", "a1"):
        Path(name).touch()
    with tf.Session() as sess:
        assert sess.run(tf.raw_ops.MatchingFiles(pattern=["b*", "a[^2]", "none"])).tolist() == [b"./a1", b"./b1"]


@pytest.mark.parametrize("name", ["tf1", "tf1_text", "tf2", "keras"])
def test_a_saved_model_of_tensorflow_runs_in_a_session(name):
    model = thawgraph.load(FIXTURES / name)
    feeds = generated_inputs(model)
    want = model.run(list(model.outputs), feeds)
    with tf.Session() as sess:
        signatures = tf.saved_model.load(sess, ["serve"], FIXTURES / name).signature_def
        inputs, outputs = signatures["serving_default"].inputs, signatures["serving_default"].outputs
        got = sess.run([outputs[key].name for key in model.outputs], {inputs[key].name: feeds[key] for key in feeds})
    for pair in zip(got, want, strict=True):
        np.testing.assert_array_equal(*pair)


def test_the_old_save_ops_write_checkpoints_that_can_be_read():
    whole = tf.raw_ops.Save(filename="whole", tensor_names=["v"], data=[[1.0, 2.0]])
    parts = tf.raw_ops.SaveSlices(
        filename="parts", tensor_names=["v", "v"], shapes_and_slices=["2 1,1", "2 0,1"], data=[[4.0], [3.0]]
    )
    assert [whole.type, parts.type] == ["Save", "SaveSlices"]
    tf.Session().run([whole, parts])
    assert [tf.train.load_variable(name, "v").tolist() for name in ("whole", "parts")] == [[1, 2], [3, 4]]


def test_a_slow_save_is_not_recorded_after_a_later_one(monkeypatch):
    step = tf.train.get_or_create_global_step()
    saver, sess, began = tf.train.Saver(), tf.Session(), threading.Event()
    sess.run(step.initializer)
    export, later = saver.export_meta_graph, threading.Thread(target=saver.save, args=(sess, "./model", 9))

    def dawdle(*arguments, **options):
        if not began.is_set():
            began.set()
            later.start()
            later.join(0.3)
        return export(*arguments, **options)

    monkeypatch.setattr(saver, "export_meta_graph", dawdle)
    saver.save(sess, "./model", step)
    later.join()
    assert tf.train.latest_checkpoint(".").endswith("model-9")
