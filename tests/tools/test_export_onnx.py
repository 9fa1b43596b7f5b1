import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.tools import graphs
from thawgraph.errors import UnsupportedError, UnsupportedOpError
from thawgraph.ir import registry
from thawgraph.ir.op import Rule
from thawgraph.model.samples import generated_inputs
from thawgraph.runtime.engine import open_file
from thawgraph.tools.exporting.onnx_file import writing

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"
DIGITS = Path(__file__).parents[2] / "examples/digits"
X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default():
        yield


def built():
    tf.group(tf.global_variables_initializer(), tf.tables_initializer(), name="init")
    model = thawgraph.load(tf.get_default_graph().as_graph_def())
    model.run("init")
    return model


def exported(model, *names, **options):
    """Return a function that runs the file on ONNX Runtime alone."""
    thawgraph.export(model, "out.onnx", *names, **options)
    onnx.checker.check_model("out.onnx", full_check=True)
    session = open_file("out.onnx", 1)
    return lambda **feeds: session.run(None, {key: np.asarray(x) for key, x in feeds.items()})


def declared(values):
    return [(v.name, [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim]) for v in values]


def ops():
    return {node.op_type for node in onnx.load("out.onnx").graph.node}


def test_a_file_declares_its_signature_and_takes_any_batch():
    source, images = thawgraph.load(DIGITS), np.random.default_rng(0).random((5, 8, 8, 1), np.float32)
    fetches = ["probabilities", "conv1/MaxPool"]
    results = exported(source, None, fetches)(image=images)
    for got, want in zip(results, source.run(fetches, {"image": images}), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
    model = onnx.load("out.onnx")
    assert declared(model.graph.input) == [("image", ["image_0", 8, 8, 1])]
    assert [name for name, _ in declared(model.graph.output)] == fetches
    assert declared(model.graph.output)[0][1] == ["probabilities_0", 10]
    assert ([(o.domain, o.version) for o in model.opset_import], os.listdir()) == ([("", 20)], ["out.onnx"])


@pytest.mark.parametrize("name", ["keras", "training", "training_v1", "frozen.pb"])
def test_a_file_computes_what_its_source_does(name):
    source = thawgraph.load(FIXTURES / name)
    feeds = generated_inputs(source, seed=1)
    for got, want in zip(exported(source)(**feeds), source.run(list(source.outputs), feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def test_large_weights_lie_beside_the_file(monkeypatch):
    monkeypatch.setattr(writing, "MAX_EMBEDDED_BYTES", 10_000)
    model = graphs.load(
        graphs.placeholder("x", [None, 50]), graphs.dense("h", "x", 50, 60), graphs.dense("y", "h", 60, 70)
    )
    x = graphs.weights(2, 50)
    np.testing.assert_allclose(exported(model)(x=x)[0], model.predict(x), atol=1e-3)
    assert (sorted(os.listdir()), os.path.getsize("out.onnx") < 2000) == (["out.onnx", "out.onnx.data"], True)


def test_names_stay_distinct_and_defaults_stay_optional():
    x = tf.placeholder(tf.float32, name="t2")
    tf.add(tf.exp(x) * 2, tf.placeholder_with_default([1.0, 2.0], [2], name="c3"), name="t0")
    run = exported(built(), ["t2", "c3"], ["t0", "t2"], sample={"t2": X})
    graph = onnx.load("out.onnx").graph
    assert declared(graph.input) == [("t2", ["t2_0", "t2_1"]), ("c3", [2])]
    assert [value.name for value in graph.output] == ["t0", "t2_output"]
    np.testing.assert_allclose(run(t2=0 * X)[0], [[3, 4]] * 3)
    np.testing.assert_allclose(run(t2=0 * X, c3=X[1])[0], [[5, 6]] * 3)


def test_an_optional_input_of_open_rank_takes_the_rank_of_its_default():
    x = tf.placeholder(tf.float32, [3, 2], name="x")
    tf.add(x, tf.placeholder_with_default([1.0, 2.0], None, name="offset"), name="y")
    run = exported(built(), ["x", "offset"], ["y"])
    assert declared(onnx.load("out.onnx").graph.input) == [("x", [3, 2]), ("offset", ["offset_0"])]
    np.testing.assert_allclose(run(x=X)[0], X + X[0])
    np.testing.assert_allclose(run(x=X, offset=X[1])[0], X + X[1])


def test_loops_and_branches_are_kept():
    n = tf.placeholder(tf.int32, [], name="n")

    def step(count, k):
        return count + 1, tf.cond(tf.equal(k % 2, 0), lambda: k // 2, lambda: 3 * k + 1)

    tf.identity(tf.while_loop(lambda count, k: k > 1, step, [0, n])[0], name="steps")
    run = exported(built(), "n", "steps")
    assert ([run(n=np.int32(start))[0] for start in (1, 6, 27)], "Loop" in ops()) == ([0, 8, 111], True)


def test_a_growing_array_of_unequal_elements():
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)

    def step(i, parts):
        return i + 1, tf.cond(i > 0, lambda: parts.write(i, x[:i]), lambda: parts.write(i, -x))

    tf.identity(tf.while_loop(lambda i, parts: i < tf.shape(x)[0], step, [0, array])[1].concat(), name="y")
    np.testing.assert_array_equal(exported(built(), "x", "y")(x=X)[0], np.concatenate([-X, X[:1], X[:2]]))


def test_a_list_that_is_read_while_it_grows():
    n, raw = tf.placeholder(tf.int32, [], name="n"), tf.raw_ops

    def step(i, items):
        earlier = [
            raw.TensorListGetItem(input_handle=items, index=k, element_shape=-1, element_dtype=tf.int32)
            for k in (i, i + 1)
        ]
        return i + 1, raw.TensorListPushBack(input_handle=items, tensor=earlier[0] + earlier[1])

    items = tf.while_loop(lambda i, items: i < n, step, [0, raw.TensorListFromTensor(tensor=[1, 1], element_shape=-1)])[
        1
    ]
    raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.int32, name="y")
    run = exported(built(), "n", "y")
    assert [run(n=np.int32(count))[0].tolist() for count in (0, 4)] == [[1, 1], [1, 1, 2, 3, 5, 8]]


def test_assertions_still_fail():
    n = tf.placeholder(tf.int32, [], name="n")

    def step(i):
        with tf.control_dependencies([tf.assert_less(i, 5)]):
            return i + 1

    tf.identity(tf.while_loop(lambda i: i < n, step, [0]), name="y")
    run = exported(built(), "n", "y", sample={"n": 2})
    assert run(n=np.int32(5)) == [5]
    with pytest.raises(Exception, match="an assertion of the model"):
        run(n=np.int32(6))


def test_a_table_is_embedded():
    words = tf.placeholder(tf.string, [None], name="words")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["one", "två"], [1.0, 2.0]), -1.0)
    tf.identity(table.lookup(words), name="y")
    assert exported(built(), "words", "y")(words=np.array(["två", "six", "one"], object))[0].tolist() == [2, -1, 1]


def test_dropout_without_a_seed_stays_random():
    x, keep = tf.placeholder(tf.float32, [None], name="x"), tf.placeholder(tf.float32, [], name="keep")
    tf.identity(x / keep * tf.floor(keep + tf.random_uniform(tf.shape(x))), name="y")
    run, ones = exported(built(), ["x", "keep"], "y"), np.ones(4000, np.float32)
    first, second = (run(x=ones, keep=np.float32(0.25))[0] for _ in range(2))
    assert (set(first), (first == second).all()) == ({0, 4}, False)
    assert 0.8 < first.mean() < 1.2
    assert (run(x=ones, keep=np.float32(1))[0] == 1).all()


def test_special_integers_need_no_kernel():
    x, y = (tf.placeholder(tf.int32, [None], name=name) for name in "xy")
    tf.stack([tf.reduce_sum(x), tf.reduce_min(x // y)], name="z")
    assert exported(built(), ["x", "y"], "z", sample={"x": [1], "y": [1]})(
        x=np.int32([2**31 - 1, 3]), y=np.int32([-1, 2])
    )[0].tolist() == [2 - 2**31, 1 - 2**31]


def test_a_refusal_names_all_that_is_in_the_way():
    Path("out.onnx").write_text("earlier")
    x, count = tf.placeholder(tf.float32, [2, 2], name="x"), tf.Variable(0.0, name="count")
    looped = tf.while_loop(lambda y: y[0, 0] < 9, lambda y: tf.lgamma(y) + 20, [x])
    tf.identity(looped + tf.random_uniform([], seed=1) + tf.assign_add(count, 1.0), name="y")
    with pytest.raises(UnsupportedOpError, match=r"(?s)Lgamma \('while/Lgamma'\).*it has a seed.*--fetch") as caught:
        thawgraph.export(built(), "out.onnx", "x", "y")
    assert {op.removesuffix("VariableOp") for op in caught.value.ops} >= {"AssignAdd", "Lgamma", "RandomUniform"}
    assert "While" not in caught.value.ops
    assert (os.listdir(), Path("out.onnx").read_text()) == (["out.onnx"], "earlier")


def test_a_file_that_is_right_only_for_one_batch_size_is_refused(monkeypatch):
    monkeypatch.setattr(registry.find("Tanh"), "export_rule", Rule(lambda e, x: e.Tanh(e.Slice(x, [0], [1]))))
    tf.tanh(tf.placeholder(tf.float32, [None, 2], name="x"), name="y")
    with pytest.raises(UnsupportedError, match=r"float32\[1, 2\] in place of float32\[3, 2\]"):
        thawgraph.export(built(), "out.onnx", "x", "y", sample={"x": X[:1]})
    assert not os.listdir()
