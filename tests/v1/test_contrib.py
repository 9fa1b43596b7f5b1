"""The parts of tf.contrib that no living release can answer for, against their formulas; and what layers refuse."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, log_softmax

import thawgraph.v1 as tf
from thawgraph.errors import UnsupportedError
from thawgraph.v1.contrib import framework, layers, legacy_seq2seq, rnn, seq2seq, slim

INPUTS = np.random.RandomState(0).randn(2, 3, 4).astype(np.float32)
TARGETS, WEIGHTS = np.array([[0, 3, 1], [2, 2, 0]]), np.array([[1, 2, 0], [1, 0, 0]], np.float32)
ENTROPY = -np.take_along_axis(log_softmax(INPUTS, -1), TARGETS[..., None], -1)[..., 0] * WEIGHTS


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default():
        yield


def run(fetches):
    """Return the results under random variables, and those by name."""
    rng = np.random.RandomState(1)
    values = {v.op.name: rng.randn(*v.shape.as_list()) for v in tf.global_variables()}
    with tf.Session() as session:
        slim.assign_from_values_fn(values)(session)
        return session.run(fetches), values


def assert_close(got, expected):
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_contrib_loads_on_first_use():
    code = (
        "import sys, thawgraph.v1 as tf; assert not any('v1.contrib' in m for m in sys.modules); tf.contrib.slim.conv2d"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_namespaces_share_their_functions_and_explain_gaps():
    assert slim.layers.conv2d is layers.convolution2d
    assert framework.arg_scope is slim.arg_scope
    assert rnn.GRUCell is tf.nn.rnn_cell.GRUCell
    with pytest.raises(AttributeError, match=r"no tf\.contrib\.slim\.conv2D.*conv2d"):
        _ = slim.conv2D


def test_a_block_cell_is_an_lstm_cell():
    block = tf.nn.dynamic_rnn(rnn.LSTMBlockCell(2, 0.5, 0.3, True), INPUTS, dtype=tf.float32)
    plain = tf.nn.dynamic_rnn(rnn.LSTMCell(2, True, 0.3, forget_bias=0.5, reuse=True), INPUTS, dtype=tf.float32)
    assert_close(*run([block, plain])[0])


def test_the_layer_norm_cell_normalises_each_gate_and_its_memory():
    (outputs, _), values = run(tf.nn.dynamic_rnn(rnn.LayerNormBasicLSTMCell(3), INPUTS, dtype=tf.float32))
    values = {name.removeprefix("rnn/layer_norm_basic_lstm_cell/"): value for name, value in values.items()}

    def norm(x, scope):
        centred = x - x.mean(1, keepdims=True)
        return centred / centred.std(1, keepdims=True) * values[f"{scope}/gamma"] + values[f"{scope}/beta"]

    c = h = np.zeros((2, 3))
    for step in range(3):
        gates = np.split(np.hstack([INPUTS[:, step], h]) @ values["kernel"], 4, 1)
        i, j, f, o = map(norm, gates, ["input", "transform", "forget", "output"])
        c = norm(c * expit(f + 1) + expit(i) * np.tanh(j), "state")
        h = np.tanh(c) * expit(o)
        assert_close(outputs[:, step], h)
    assert len(values) == 11


def test_projection_wrappers():
    cell = rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 3, tf.nn.relu), 5)
    (outputs, _), values = run(rnn.static_rnn(cell, tf.unstack(INPUTS, axis=1), dtype=tf.float32))

    def linear(x, scope):
        return (
            x @ values[f"rnn/output_projection_wrapper/{scope}kernel"]
            + values[f"rnn/output_projection_wrapper/{scope}bias"]
        )

    projected = np.maximum(linear(INPUTS[:, 0], "input_projection_wrapper/"), 0)
    hidden = np.tanh(linear(np.hstack([projected, np.zeros((2, 2))]), "input_projection_wrapper/basic_rnn_cell/"))
    assert_close(outputs[0], linear(hidden, ""))


def test_two_way_stacks_chain_two_way_networks():
    def cells():
        return [rnn.GRUCell(2), rnn.GRUCell(1)]

    options = {"dtype": tf.float32, "sequence_length": [3, 2]}
    looped = rnn.stack_bidirectional_dynamic_rnn(cells(), cells(), INPUTS, **options)
    tf.get_variable_scope().reuse_variables()
    steps, *states = rnn.stack_bidirectional_rnn(cells(), cells(), tf.unstack(INPUTS, axis=1), **options)
    by_hand = INPUTS
    for index, pair in enumerate(zip(cells(), cells(), strict=True)):
        scope = f"stack_bidirectional_rnn/cell_{index}/bidirectional_rnn"
        by_hand = tf.concat(tf.nn.bidirectional_dynamic_rnn(*pair, by_hand, scope=scope, **options)[0], 2)
    (looped, unrolled, by_hand), _ = run([looped, [tf.stack(steps, 1), *states], by_hand])
    assert_close(looped, unrolled)
    assert_close(looped[0], by_hand)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), ENTROPY.sum() / 4),
        ((True, False), ENTROPY.sum(1) / [3, 1]),
        ((False, True), ENTROPY.sum(0) / [2, 2, 1]),
        ((False, False), ENTROPY),
        ((False, False, True, True), ENTROPY.sum() / 3),
    ],
)
def test_sequence_loss(flags, expected):
    assert_close(run(seq2seq.sequence_loss(INPUTS, TARGETS, WEIGHTS, *flags))[0], expected)


def test_the_losses_of_listed_steps():
    lists = [tf.unstack(array, axis=1) for array in (INPUTS, TARGETS, WEIGHTS)]
    losses = [legacy_seq2seq.sequence_loss_by_example(*lists, average) for average in (True, False)]
    each = ENTROPY.sum(1) / [3, 1]
    assert_close(run([*losses, legacy_seq2seq.sequence_loss(*lists)])[0], [each, ENTROPY.sum(1), each.mean()])


def test_the_decoder_can_feed_on_its_outputs():
    cell = rnn.BasicRNNCell(4)
    steps, state = tf.unstack(INPUTS, axis=1), cell.zero_state(2, tf.float32)
    (outputs, _), values = run(legacy_seq2seq.rnn_decoder(steps, state, cell, lambda output, step: step * output))
    kernel, bias = (values[f"rnn_decoder/basic_rnn_cell/{name}"] for name in ("kernel", "bias"))
    assert_close(outputs[2], np.tanh(np.hstack([2 * outputs[1], outputs[1]]) @ kernel + bias))


def test_embed_sequence_shares_its_table():
    first, again = layers.embed_sequence(TARGETS, 4, 2), layers.embed_sequence([1], scope="EmbedSequence", reuse=True)
    results, values = run([first, again])
    assert_close(results, [values["EmbedSequence/embeddings"][ids] for ids in (TARGETS, [1])])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.layers.batch_normalization(x, renorm=True),
        lambda x: tf.layers.batch_normalization(x, virtual_batch_size=1),
        lambda x: slim.batch_norm(x, batch_weights=x),
    ],
)
def test_what_is_not_honoured_is_refused(build):
    with pytest.raises(UnsupportedError, match="does not support"):
        build(tf.zeros([2, 2]))


def some_hparams():
    return tf.contrib.training.HParams(rate=0.1, steps=5, name="a", sizes=[1, 2], train=True, path=None, act=tf.tanh)


def test_hparams_keep_their_types():
    hparams = (
        some_hparams().parse("rate=1, name=b/c,sizes=[3, 4,5],train=false").parse_json('{"path": "p", "steps": 7}')
    )
    hparams.set_hparam("act", tf.nn.relu)
    hparams.add_hparam("extra", 2.5)
    hparams.set_hparam("extra", 3)
    hparams.del_hparam("name")
    expected = '{"rate": 1.0, "steps": 7, "sizes": [3, 4, 5], "train": false, "path": "p", "extra": 3.0}'
    assert hparams.to_json() == expected
    assert (hparams.act, hparams.get("name", "gone"), "rate" in hparams) == (tf.nn.relu, "gone", True)


@pytest.mark.parametrize(
    "text", ["stepz=1", "steps=1.5", "steps=[1]", "sizes=1", "train=yes", "steps=1,steps=2", "steps"]
)
def test_hparams_refuse_a_wrong_text(text):
    with pytest.raises(ValueError, match=text[:4]):
        some_hparams().parse(text)


@pytest.mark.parametrize(("name", "value"), [("steps", 1.0), ("steps", True), ("train", 1), ("name", 1), ("rate", "1")])
def test_hparams_refuse_another_type(name, value):
    with pytest.raises(ValueError, match=f"{name} has the type"):
        some_hparams().set_hparam(name, value)
