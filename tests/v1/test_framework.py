"""What TensorFlow cannot be the oracle for: threads, plugins, and our own messages."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thawgraph.v1 as tf
from tests.safety import hostile
from tests.safety.hostile import FLOAT, call, const, function, node, text
from thawgraph.errors import UnsupportedError
from thawgraph.proto.text import text_to_binary

PLUGIN = """
from thawgraph.plugin import op

@op("TripleForV1", "x: T -> y: T")
def triple(x):
    return 3 * x
"""


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
@pytest.mark.parametrize("resource", [False, True])
def test_locked_updates_from_many_threads_all_count(engine, resource):
    total = tf.Variable(np.zeros(20_000, np.float32), use_resource=resource)
    descent = tf.train.GradientDescentOptimizer(1.0, use_locking=True)
    steps = [
        total.assign_add(tf.ones([20_000]), use_locking=True),
        descent.apply_gradients([(-tf.ones([20_000]), total)]),
    ]
    with tf.Session(engine=engine) as sess, ThreadPoolExecutor(8) as pool:
        sess.run(total.initializer)
        list(pool.map(sess.run, steps * 200))
        assert set(sess.run(total)) == {400}


@pytest.mark.parametrize("load", [tf.load_op_library, tf.load_library, tf.load_file_system_library])
def test_a_plugin_loads_where_a_native_library_would(load, tmp_path):
    (tmp_path / "triple.py").write_text(PLUGIN)
    library = load(str(tmp_path / "triple.py"))
    triple = tf.raw_ops.TripleForV1 if library is None else library.triple_for_v1
    assert tf.Session().run(triple([1, 2])).tolist() == [3, 6]
    (tmp_path / "custom.so").touch()
    with pytest.raises(UnsupportedError, match="native library"):
        load(str(tmp_path / "custom.so"))


def test_an_edit_reaches_a_session_that_has_run():
    total = tf.constant(1) + 1
    with tf.Session() as sess:
        assert sess.run(total) == 2
        total.op._update_input(0, tf.constant(5))
        assert sess.run(total) == 6


def test_a_failure_names_the_line_that_made_the_operation():
    missing = tf.placeholder(tf.float32, name="missing")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)'missing'.*test_framework.py, line \d+"):
        tf.Session().run(missing)


def test_an_op_of_tensorflow_that_we_lack_fails_only_when_run():
    nodes = [tf.NodeDef(name="rare", op="TPUOrdinalSelector"), tf.NodeDef(name="plain", op="NoOp")]
    tf.import_graph_def(tf.GraphDef(node=nodes), name="")
    with tf.Session() as sess:
        assert sess.run("plain") is None
        with pytest.raises(tf.errors.UnimplementedError, match="TPUOrdinalSelector"):
            sess.run("rare")


def test_what_is_out_of_scope_says_so():
    with pytest.raises(UnsupportedError, match="no eager mode"):
        tf.enable_eager_execution()
    with pytest.raises(UnsupportedError, match="this process only"):
        tf.Session("grpc://localhost:2222")
    assert not hasattr(tf, "estimator")


def test_tensorflow_1_idioms_that_later_releases_broke():
    first, second = tf.constant([[1.0], [2.0]])
    resource = tf.Variable([3.0], use_resource=True)
    copy = tf.Variable(resource.initialized_value() + first + second)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        assert sess.run(copy).tolist() == [6]


def test_switches_change_sizes_and_variables_until_they_are_undone():
    tf.enable_v2_tensorshape()
    tf.enable_resource_variables()
    try:
        assert list(tf.TensorShape([2, None])) == [2, None]
        assert tf.Variable(1).op.type == "VarHandleOp"
    finally:
        tf.disable_v2_behavior()
    assert isinstance(tf.TensorShape([2])[0], tf.Dimension)
    assert not tf.resource_variables_enabled()


def test_the_gradient_function_of_an_imported_library_is_confined(tmp_path):
    forward = function("f", FLOAT, FLOAT, "e:y:0", node("e", "Sin", "x", T=FLOAT))
    write = text("path", tmp_path / "made") + node("write", "WriteFile", "path:output:0", "path:output:0")
    backward = function("df", FLOAT, FLOAT, "e:y:0", write, node("e", "Cos", "x", "^write", T=FLOAT))
    backward = backward.replace("output_arg", f'input_arg {{ name: "dy" {FLOAT} }} output_arg')
    library = [forward, backward, 'gradient { function_name: "f" gradient_func: "df" }']
    written = hostile.graph(const("x", 0.0), call("y", "f", "x"), functions=library)
    model = tf.GraphDef.FromString(text_to_binary("GraphDef", written))
    slope = tf.gradients(*tf.import_graph_def(model, return_elements=["y:0", "x:0"]))
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.Session().run(slope)
    assert not (tmp_path / "made").exists()
    assert tf.Session(allow=[tmp_path]).run(slope) == [1]


def test_a_partial_run_refuses_to_repeat_an_update():
    count, later = tf.Variable(0), tf.placeholder(tf.int32, [])
    update = count.assign_add(1).op
    with tf.control_dependencies([update]):
        result = tf.identity(later)
    with tf.Session() as sess:
        sess.run(count.initializer)
        handle = sess.partial_run_setup([update, result], [later])
        sess.partial_run(handle, update)
        with pytest.raises(tf.errors.UnimplementedError, match="AssignAdd"):
            sess.partial_run(handle, result, {later: 1})
        assert sess.run(count) == 1


def test_the_size_of_a_resize_that_was_skipped_cannot_be_fed():
    with tf.Graph().as_default(), tf.Session() as session:
        size = tf.constant([2, 2])
        resized = tf.image.resize_images(tf.zeros([1, 2, 2, 1]), size)
        with pytest.raises(ValueError, match="may not be fed"):
            session.run(resized, {size: [3, 3]})
