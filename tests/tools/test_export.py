import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.decompiling.scripts import running
from tests.safety import hostile
from thawgraph.errors import FailedPreconditionError, FeedError, InvalidArgumentError, UnsupportedError
from thawgraph.formats import read_model
from thawgraph.model.samples import generated_inputs
from thawgraph.tools.exporting import graph_file

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"
DIGITS = Path(__file__).parents[2] / "examples/digits"
X = np.array([[1, 2], [3, 4]], np.float32)
raw = tf.raw_ops


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default():
        yield


def built():
    """Return the default graph as a model, with its variables initialised."""
    tf.variables_initializer(tf.global_variables(), name="init")
    model = thawgraph.load(tf.get_default_graph().as_graph_def())
    model.run("init")
    return model


def ops_in(path):
    return {node.op for node in read_model(path).graph.nodes}


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("out", ["out.pb", "out.pbtxt", "out"])
@pytest.mark.parametrize("name", ["tf1", "tf2", "keras", "hub", "training", "training_v1", "frozen.pb"])
def test_an_export_computes_what_its_source_does(name, out, simplify):
    source = thawgraph.load(FIXTURES / name)
    report = thawgraph.export(source, out, simplify=simplify)
    exported, feeds = thawgraph.load(out), generated_inputs(source, seed=1)
    if "words" in feeds:
        feeds["words"] = np.array([b"apple", b"pear", b"absent"], object)
    assert (exported.inputs, exported.outputs) == (report.inputs, report.outputs)
    assert (list(exported.inputs), list(exported.outputs)) == (list(source.inputs), list(source.outputs))
    assert (report.check.input, os.listdir()) == ("generated", [out])
    for _ in range(2):
        np.testing.assert_equal(exported.run(list(source.outputs), feeds), source.run(list(source.outputs), feeds))
    assert out == "out" or not any("Var" in op for op in ops_in(out))
    assert not simplify or not any("Call" in op for op in ops_in(out))


@pytest.mark.parametrize("out", ["out.pb", "out.pbtxt", "out"])
def test_the_cut_and_its_order_survive(out):
    a, z = tf.placeholder(tf.float32, [None, 4], name="a"), tf.placeholder(tf.float32, name="z")
    left, right = tf.split(a, 2, axis=1, name="halves")
    tf.identity(tf.identity(left - right, name="inner") * z, name="last")
    thawgraph.export(built(), out, ["z", "halves:1", "halves"], ["last", "halves:1", "inner:0"])
    model = thawgraph.load(out)
    assert [(key, spec.shape) for key, spec in model.inputs.items()][1:] == [
        ("halves:1", (None, 2)),
        ("halves", (None, 2)),
    ]
    results = model.predict(2, X, X * 3)
    assert list(results) == ["last", "halves:1", "inner"]
    np.testing.assert_equal(list(results.values()), [X * 4, X, X * 2])
    assert "Split" not in ops_in(out)


def test_a_signature_keeps_its_key_and_becomes_the_default():
    thawgraph.export(thawgraph.load(FIXTURES / "tf2", signature="scale"), "out")
    signatures = thawgraph.load("out").signatures
    assert list(signatures) == ["scale", "serving_default"] and signatures["scale"] == signatures["serving_default"]


def test_an_input_that_is_left_out_is_named_and_a_switch_is_fixed():
    x, other = tf.placeholder(tf.float32, name="x"), tf.placeholder(tf.float32, name="other")
    tf.identity(x * other * tf.placeholder(tf.float32, (), name="keep_prob"), name="y")
    model = built()
    with pytest.raises(FeedError, match="also need 'other'"):
        thawgraph.export(model, "out.pb", "x", "y")
    assert thawgraph.export(model, "out.pb", "x", "y", constants={"other": 2}).constants == {
        "other:0": 2,
        "keep_prob:0": 1,
    }
    assert thawgraph.load("out.pb").predict(3) == 6


@pytest.mark.parametrize("use_resource", [False, True])
def test_state_is_kept_by_a_saved_model_and_refused_by_a_frozen_graph(use_resource):
    total, step = (tf.Variable(2.0, name=name, use_resource=use_resource) for name in ("total", "step"))
    tf.identity(total.assign_add(tf.placeholder(tf.float32, (), name="x") * step), name="y")
    model = built()
    assert model.run("y", {"x": 1}) == 4
    with pytest.raises(UnsupportedError, match=r"changes total\. Export it as a SavedModel"):
        thawgraph.export(model, "out.pb", "x", "y")
    thawgraph.export(model, "out", "x", "y")
    for each in (model, thawgraph.load("out")):  # the check changed neither
        assert [each.run("y", {"x": 1}) for _ in range(2)] == [6, 8]


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("simplify", [False, True])
def test_variables_in_loops_freeze_once_the_branch_that_updates_them_is_off(use_resource, simplify):
    x, training = tf.placeholder(tf.float32, [2, 2], name="x"), tf.placeholder(tf.bool, (), name="training")
    w = tf.Variable(X, name="w", use_resource=use_resource)
    start = tf.cond(training, lambda: w.assign(x) + 1, lambda: x + w)
    _, end = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h @ w + w.sparse_read(i)), (0, start))
    tf.identity(end, name="y")
    model = built()
    with pytest.raises(UnsupportedError, match="changes w"):
        thawgraph.export(model, "out.pb", ["x", "training"], "y")
    done = thawgraph.export(model, "out.pb", "x", "y", constants={"training": False}, simplify=simplify)
    assert done.check.input is not None
    np.testing.assert_equal(thawgraph.load("out.pb").predict(X), (2 * X @ X + X[0]) @ X + X[1])


def test_variables_without_values_are_named():
    tf.identity(tf.Variable(1.0, name="unset"), name="y")
    with pytest.raises(FailedPreconditionError, match="no value: unset"):
        thawgraph.export(tf.get_default_graph().as_graph_def(), "out", fetches="y")
    assert not os.listdir()


def test_shapes_are_fixed_and_lifted():
    x = tf.placeholder(tf.float32, [1, 2, 2], name="x")
    tf.identity(raw.Reshape(tensor=x, shape=[1, 4]) * 2, name="y")
    model = built()
    with pytest.raises(InvalidArgumentError, match="lift it as well"):
        thawgraph.export(model, "out.pb", shapes={"x": [3, 2, 2]})
    assert thawgraph.export(model, "out.pb", lift_batch=True).outputs["y"].shape == (None, 4)
    assert thawgraph.load("out.pb").predict(np.ones((5, 2, 2))).tolist() == [[2] * 4] * 5
    assert thawgraph.export(model, "out.pb", lift_batch=True, shapes={"x:0": [3, 2, 2]}).outputs["y"].shape == (3, 4)


def test_simplifying_folds_what_a_fixed_shape_decides():
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    size = raw.Cast(x=raw.Shape(input=x)[0], DstT=tf.float32)
    tf.identity(tf.identity(x) * (size + 1) + raw.Fill(dims=[1000, 1, 1], value=1.0), name="y")
    thawgraph.export(built(), "out.pb", "x", "y", shapes={"x": [2, 2]}, simplify=True)
    assert ops_in("out.pb") == {"Placeholder", "Const", "Mul", "Fill", "AddV2", "Identity", "NoOp"}
    np.testing.assert_equal(thawgraph.load("out.pb").predict(X)[0], X * 3 + 1)


def test_an_export_that_fails_its_check_leaves_the_earlier_file(monkeypatch):
    thawgraph.export(DIGITS, "out.pb")
    earlier, write = Path("out.pb").read_bytes(), graph_file.write

    def write_wrongly(cut, path):
        cut = cut.copy()
        next(node for node in cut.graph.nodes if node.op == "Softmax").op = "Sigmoid"
        write(cut, path)

    monkeypatch.setattr(graph_file, "write", write_wrongly)
    with pytest.raises(UnsupportedError, match="another 'probabilities' than the source"):
        thawgraph.export(DIGITS, "out.pb")
    assert (os.listdir(), Path("out.pb").read_bytes()) == (["out.pb"], earlier)


def test_the_check_says_what_it_could_not_compare():
    text = tf.placeholder(tf.string, (), name="text")
    number = raw.StringToNumber(string_tensor=text, name="number")
    tf.identity(number + raw.RandomUniform(shape=[9], dtype=tf.float32), name="noisy")
    model = built()
    with pytest.warns(UserWarning, match="NOT checked.*Give a sample"):
        assert thawgraph.export(model, "out.pb", "text", "number").check.input is None
    check = thawgraph.export(model, "out.pb", "text", ["number", "noisy"], sample={"text": "1.5"}).check
    assert (check.input, check.differences) == ("given", {"number": 0, "noisy": None})
    assert "random noisy" in str(check)


def test_a_tensor_that_noise_does_not_suit_is_checked_on_what_the_model_computes():
    order = raw.TopKV2(input=tf.placeholder(tf.float32, [5]), k=5, name="sorted").indices
    raw.InvertPermutation(x=order, name="ranks")
    assert thawgraph.export(built(), "out.pb", "sorted:1", "ranks").check.differences == {"ranks": 0}


def test_a_loop_that_never_ends_on_generated_input_does_not_hang_the_export():
    tf.identity(tf.while_loop(lambda x: x > 0, lambda x: x * 1, [tf.placeholder(tf.float32, (), name="x")]), name="y")
    with pytest.warns(UserWarning, match="NOT checked.*still looping"):
        thawgraph.export(built(), "out.pb", "x", "y")
    assert thawgraph.load("out.pb").predict(-1) == -1


def test_more_than_a_graph_file_holds_is_refused_with_the_way_out():
    tf.identity(tf.Variable(tf.placeholder(tf.float32, [1 << 20, 1 << 10], name="start"), name="w")[0], name="y")
    model = thawgraph.load(tf.get_default_graph().as_graph_def())
    variable = thawgraph.model.restore._variable(model._stored.graph.by_name["w"], model._session.state)
    variable.assign(np.broadcast_to(np.arange(1 << 10, dtype=np.float32), (1 << 20, 1 << 10)))  # takes no memory
    with pytest.raises(UnsupportedError, match=r"at most 2 GB.*SavedModel"):
        thawgraph.export(model, "out.pb", fetches="y")


def test_nothing_else_is_overwritten():
    for _ in range(2):
        thawgraph.export(DIGITS, "v1.2")
    Path("file").touch()
    for source, out, reason in (("v1.2", "v1.2", "itself"), (DIGITS, "file", "not a folder"), (DIGITS, ".", "destroy")):
        with pytest.raises(InvalidArgumentError, match=reason):
            thawgraph.export(source, out)
    with pytest.raises(InvalidArgumentError, match=r"cannot export to a \.h5"):
        thawgraph.export(DIGITS, "model.h5")
    assert sorted(os.listdir()) == ["file", "v1.2"]


def test_a_file_that_a_run_reads_moves_with_a_saved_model():
    Path("note").write_text("kept")
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset := tf.constant("note"))
    with tf.Session() as sess:
        x = tf.placeholder(tf.string, ())
        tf.saved_model.simple_save(sess, "source", {"x": x}, {"y": x + raw.ReadFile(filename=asset)})
    with pytest.raises(UnsupportedError, match="reads note"):
        thawgraph.export("source", "out.pb")
    thawgraph.export("source", "out")
    os.remove("source/assets/note")
    assert thawgraph.load("out").predict("is ") == b"is kept"


def test_an_export_of_an_export_has_no_more_tables():
    def tables(path):
        return [node.name for node in read_model(path).graph.nodes if "HashTable" in node.op]

    table = 'op: "HashTableV2" attr { key: "shared_name" value { s: "t" } } '
    table += 'attr { key: "key_dtype" value { type: DT_INT64 } } attr { key: "value_dtype" value { type: DT_INT64 } }'
    Path("0.pbtxt").write_text(f"""
        node {{ name: "y" op: "count" }}
        library {{ function {{
            signature {{ name: "count" output_arg {{ name: "n" type: DT_INT64 }} is_stateful: true }}
            node_def {{ name: "table" {table} }}
            node_def {{ name: "size" op: "LookupTableSizeV2" input: "table:table_handle:0" }}
            ret {{ key: "n" value: "size:size:0" }}
        }} }}""")
    thawgraph.export("0.pbtxt", "1.pb", fetches="y")
    thawgraph.export("1.pb", "2.pb")
    assert tables("1.pb") == tables("2.pb") == ["y/table"]


@pytest.mark.parametrize("out", ["out.pb", "out"])
def test_a_dense_table_is_loaded_by_its_entries(out):
    """TensorFlow refuses a LookupTableImport whose keys it knows to be a matrix, as buckets are."""
    table = raw.MutableDenseHashTableV2(empty_key=np.int64(0), deleted_key=np.int64(-1), value_dtype=tf.float32)
    raw.LookupTableInsertV2(table_handle=table, keys=np.int64([5, 7]), values=[0.5, 0.25], name="fill")
    raw.LookupTableFindV2(table_handle=table, keys=tf.placeholder(tf.int64, [None], "x"), default_value=9.0, name="y")
    (model := built()).run("fill")
    thawgraph.export(model, out, "x", "y")
    assert "LookupTableImportV2" not in ops_in(out)
    assert thawgraph.load(out).predict([7, 6, 5]).tolist() == [0.25, 9, 0.5]


def _reading(folder, *more):
    """A SavedModel whose `y` is an asset's text. As in TF2, the main op puts the asset's path into a variable."""
    nodes = [
        hostile.text("asset", "words"),
        hostile.node("path", "VarHandleOp", dtype=hostile.STRING, shape="shape {}"),
        hostile.node("start", "AssignVariableOp", "path", "asset", dtype=hostile.STRING),
        hostile.node("read", "ReadVariableOp", "path", dtype=hostile.STRING),
        hostile.node("y", "ReadFile", "read"),
    ]
    hostile.saved_model(folder, hostile.graph(*nodes, *more), "start", "words")
    (folder / "assets/words").write_text("inside")
    return folder


def test_an_asset_that_a_variable_names_goes_along(tmp_path):
    thawgraph.export(source := _reading(tmp_path / "source"), "out", fetches="y")
    with pytest.raises(UnsupportedError, match="a run reads words"):
        thawgraph.export(source, "out.pb", fetches="y")
    thawgraph.decompile(source, "script.py", fetches="y")
    shutil.rmtree(source)
    with running(tf, tmp_path / "script.py") as session:
        assert session.run("y:0") == b"inside"
    assert thawgraph.load("out").predict() == b"inside"


def test_the_check_may_read_what_the_source_was_allowed(tmp_path):
    (tmp_path / "granted").mkdir()
    (other := tmp_path / "granted/file").write_text("outside")
    source = _reading(tmp_path / "source", hostile.text("other", other), hostile.node("z", "ReadFile", "other"))
    report = thawgraph.export(thawgraph.load(source, allow=other.parent), "out", fetches=["y", "z"])
    assert report.check.differences == {"y": 0, "z": 0}


def test_simplifying_does_not_spell_out_a_repeated_value():
    nodes = hostile.const("ones", 1.0, shape=[500, 500]), hostile.node("y", "Cos", "ones", T=hostile.FLOAT)
    thawgraph.export(hostile.graph(*nodes), "out.pb", fetches="y", simplify=True)
    assert os.path.getsize("out.pb") < 1000
