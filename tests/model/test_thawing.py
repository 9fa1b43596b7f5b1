"""Gradients of loaded models, and fine-tuning."""

from pathlib import Path

import numpy as np
import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.safety import hostile as h
from thawgraph.errors import FeedError, InvalidArgumentError, UnknownNameError

DIGITS = Path(__file__).parents[2] / "examples/digits"
RNG = np.random.default_rng(0)
KERNEL, ROWS = RNG.normal(size=(3, 2)).astype(np.float32), RNG.normal(size=(64, 3)).astype(np.float32)


def frozen(last, **options):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, 3], name="x")
        scaled = tf.multiply(x, tf.constant([1.0, 1.0, 1.0], name="norm/moving_variance"), name="scaled")
        tf.identity(last(tf.matmul(scaled, tf.constant(KERNEL, name="layer/kernel"))), name="y")
    return thawgraph.load(graph.as_graph_def().SerializeToString(), **options)


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
def test_gradients_of_inputs_inner_tensors_and_constants(engine):
    model = frozen(tf.square, engine=engine)
    outer = 2 * (ROWS @ KERNEL) * [1, -3]
    found = model.gradients("y", ["x", "scaled:0", "layer/kernel"], {"x": ROWS}, weights=[1, -3])
    for got, expected in zip(found, [outer @ KERNEL.T, outer @ KERNEL.T, ROWS.T @ outer], strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def test_a_gradient_follows_the_models_variables(tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess:
        x, gain = tf.placeholder(tf.float32, [None], name="x"), tf.Variable(2.0, name="gain", use_resource=True)
        y = tf.while_loop(lambda i, v: i < 2, lambda i, v: (i + 1, v * gain), [0, x])[1]
        gain.assign(3.0, name="triple")
        sess.run(gain.initializer)
        tf.saved_model.simple_save(sess, str(tmp_path / "m"), {"x": x}, {"y": y})
    model = thawgraph.load(tmp_path / "m")
    assert [g.tolist() for g in model.gradients("y", ["x", "gain"], {"x": [5]})] == [[4], 20]
    model.run("triple")
    assert [g.tolist() for g in model.gradients("y", ["x", "gain"], {"x": [5]})] == [[9], 30]


def test_where_no_gradient_flows_the_error_says_so():
    with pytest.raises(InvalidArgumentError, match="no gradient flows from y to 'x'"):
        frozen(tf.floor).gradients("y", "x", {"x": ROWS})
    with pytest.raises(InvalidArgumentError, match="int64, which has no gradient"):
        frozen(lambda y: tf.argmax(y, 1)).gradients("y", "x", {"x": ROWS})
    with pytest.raises(UnknownNameError, match="Did you mean 'layer/kernel'"):
        frozen(tf.square).gradients("y", "kernel", {"x": ROWS})


@pytest.mark.parametrize(
    ("last", "targets", "options"),
    [
        (tf.identity, ROWS[:, :2] * 2, {}),
        (tf.identity, ROWS[:, :2] * 2, {"optimizer": "sgd", "learning_rate": 0.02}),
        (tf.identity, (ROWS[:, 0] > 0).astype(int), {}),
        (tf.nn.softmax, (ROWS[:, 0] > 0).astype(int), {}),
        (tf.nn.softmax, np.eye(2)[(ROWS[:, 0] > 0).astype(int)], {}),
        (tf.sigmoid, ROWS[:, :2] > 0, {}),
    ],
)
def test_fitting_learns_and_leaves_the_source_alone(last, targets, options):
    model = frozen(last)
    before, thawed = model.predict(ROWS), model.thaw()
    assert list(thawed.weights) == ["layer/kernel"]
    losses = thawed.fit(ROWS, targets, epochs=30, batch_size=24, progress=False, **{"learning_rate": 0.1} | options)
    assert losses[-1] < 0.25 * losses[0]
    np.testing.assert_array_equal(model.predict(ROWS), before)


def test_the_first_loss_is_the_mean_cross_entropy():
    model, classes = frozen(tf.nn.softmax), (ROWS[:, 0] > 0).astype(int)
    expected = -np.log(model.predict(ROWS)[np.arange(64), classes]).mean()
    assert model.thaw().fit(ROWS, classes, batch_size=64, progress=False) == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("out", ["tuned.pb", "tuned"])
def test_a_new_head_trains_alone_and_is_saved(out, tmp_path, capsys):
    images, model = RNG.random((12, 8, 8, 1)), thawgraph.load(DIGITS)
    thawed = model.thaw([]).replace_head(1, None, at="conv2/Relu")
    losses = thawed.fit(images, images.mean((1, 2, 3)), epochs=10, learning_rate=0.01)
    assert losses[-1] < losses[0]
    assert "10/10" in capsys.readouterr().err
    np.testing.assert_array_equal(
        thawed.model.run("conv2/Relu", {"image": images}), model.run("conv2/Relu", {"image": images})
    )
    thawed.save(tmp_path / out)
    np.testing.assert_allclose(thawgraph.load(tmp_path / out).predict(images), thawed.predict(images), rtol=1e-5)


def test_divergence_keeps_the_weights():
    thawed = frozen(tf.identity).thaw()
    with pytest.raises(InvalidArgumentError, match="diverged in epoch 1"):
        thawed.fit(ROWS * 1e12, ROWS[:, :2], batch_size=4, learning_rate=1e9, optimizer="sgd", progress=False)
    np.testing.assert_array_equal(thawed.weights["layer/kernel"], KERNEL)


def test_mistakes_are_named():
    model = frozen(tf.nn.softmax)
    with pytest.raises(UnknownNameError, match="no weight matches 'kernal'"):
        model.thaw("kernal")
    with pytest.raises(InvalidArgumentError, match="not a regular expression"):
        model.thaw("*kernel")
    with pytest.raises(InvalidArgumentError, match="class 2, but the model has classes 0 to 1"):
        model.thaw().fit(ROWS, np.arange(64) % 3)
    with pytest.raises(FeedError, match="a row for each target"):
        model.thaw().fit(ROWS, [0, 1])
    with pytest.raises(InvalidArgumentError, match="does not depend on any thawed weight"):
        model.thaw([]).fit(ROWS, np.arange(64) % 2, progress=False)


def test_gradients_take_feeds_under_the_names_of_the_source():
    with tf.Graph().as_default() as graph:
        data = tf.data.Dataset.from_tensors(([1.0, 2.0], [3.0, 4.0], [5.0, 6.0]))
        a, b, c = tf.data.make_one_shot_iterator(data).get_next()
        tf.multiply(a, b, name="y")
        tf.add(tf.placeholder(tf.float32, name="other"), 1.0, name="z")
    model = thawgraph.load(graph.as_graph_def())
    feeds = {a.name: [2, 3], b.name: [5, 7], c.name: [0, 0], "other:0": 1}
    assert [g.tolist() for g in model.gradients("y", [a.name, b.name], feeds)] == [[5, 7], [2, 3]]
    with pytest.raises(InvalidArgumentError, match="no gradient flows from y"):
        model.gradients("y", c.name, feeds)
    with pytest.raises(UnknownNameError, match="othre"):
        model.gradients("y", a.name, feeds | {"othre": 1})


def test_a_model_that_ends_in_a_class_number_can_be_trained():
    thawed = frozen(lambda scores: tf.argmax(tf.nn.softmax(scores, name="chances"), 1)).thaw()
    classes = (ROWS[:, 0] > 0).astype(int)
    with pytest.raises(InvalidArgumentError, match="no float tensor"):
        thawed.fit(ROWS, classes, output="y")
    thawed.fit(ROWS, classes, output="chances:0", epochs=40, learning_rate=0.1, progress=False)
    assert (thawed.predict(ROWS) == classes).mean() > 0.9
    assert thawed.replace_head(4).predict(ROWS).shape == (64, 4)


def test_a_model_that_parses_examples_is_trained_on_their_features():
    with tf.Graph().as_default() as graph:
        parsed = tf.io.parse_example(tf.placeholder(tf.string, [None]), {"f": tf.io.FixedLenFeature([3], tf.float32)})
        tf.matmul(parsed["f"], tf.constant(KERNEL, name="kernel"), name="y")
    thawed = thawgraph.load(graph.as_graph_def()).thaw("kernel")
    thawed.fit({"f": ROWS}, ROWS @ -KERNEL, epochs=100, learning_rate=0.05, progress=False)
    np.testing.assert_allclose(thawed.weights["kernel"], -KERNEL, atol=0.01)


def test_a_variable_without_a_value_cannot_be_thawed():
    with tf.Graph().as_default() as graph:
        tf.matmul(tf.placeholder(tf.float32, [None, 3]), tf.Variable(KERNEL, name="kernel"), name="y")
    with pytest.raises(thawgraph.errors.FailedPreconditionError, match="no value: kernel"):
        thawgraph.load(graph.as_graph_def()).thaw()


def test_weights_are_found_in_calls_within_calls():
    product = h.const("w", [2.0, 3.0]), h.node("p", "Mul", "x", "w:output:0", T=h.FLOAT)
    inner = h.function("inner", h.FLOAT, h.FLOAT, "p:z:0", *product)
    outer = h.function("outer", h.FLOAT, h.FLOAT, "c:output:0", h.call("c", "inner", "x"))
    nodes = h.placeholder("x", h.FLOAT, 2), h.call("y", "outer", "x")
    model = thawgraph.load(h.graph(*nodes, functions=[inner, outer]))
    assert list(model.thaw().weights) == ["y/c/w"]
    assert model.gradients("y", "y/c/w", {"x": [5, 7]}).tolist() == [5, 7]
