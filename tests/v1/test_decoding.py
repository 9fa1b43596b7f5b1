"""contrib's decoders, attention and CRF, which no living release can answer for, against plain NumPy."""

import itertools

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

import thawgraph.v1 as tf
from tests.v1.test_contrib import INPUTS, assert_close, graph, run  # noqa: F401
from thawgraph.v1.contrib import crf, rnn, seq2seq

LENGTHS = np.array([3, 2], np.int32)
TABLE = np.random.RandomState(2).randn(5, 4).astype(np.float32)
START, END = 0, 1


def of_any_size(array):
    """Return a tensor whose batch size and length are known only in the run."""
    return tf.placeholder_with_default(array, [None, None, *array.shape[2:]][: array.ndim])


def rnn_step(values, scope, inputs, state):
    return np.tanh(np.hstack([inputs, state]) @ values[f"{scope}/kernel"] + values[f"{scope}/bias"])


def attentive_step(values, memory, inputs, state):
    """One step of one example. The state is the cell's and the attention; the alignments come with it."""
    values = {name.removeprefix("decoder/attention_wrapper/"): value for name, value in values.items()}
    output = rnn_step(values, "basic_rnn_cell", np.hstack([inputs, state[1]]), state[0])
    keys = memory @ values["memory_layer/kernel"]
    if (v := values.get("bahdanau_attention/attention_v")) is None:
        scores = keys @ output * values.get("luong_attention/attention_g", 1)
    else:
        hidden = keys + output @ values["bahdanau_attention/query_layer/kernel"]
        if "bahdanau_attention/attention_g" in values:
            v = values["bahdanau_attention/attention_g"] * v / np.linalg.norm(v)
            hidden += values["bahdanau_attention/attention_b"]
        scores = np.tanh(hidden) @ v
    attention = np.hstack([output, softmax(scores) @ memory]) @ values["attention_layer/kernel"]
    return (
        attention @ values["decoder/dense/kernel"] + values["decoder/dense/bias"],
        (output, attention),
        softmax(scores),
    )


def attentive_cell(mechanism, memory, lengths, flag=False):
    return seq2seq.AttentionWrapper(rnn.BasicRNNCell(3), mechanism(3, memory, lengths, flag), 2, alignment_history=True)


@pytest.mark.parametrize("mechanism", [seq2seq.LuongAttention, seq2seq.BahdanauAttention])
@pytest.mark.parametrize(("flag", "given"), [(False, np.asarray), (True, of_any_size)])
def test_a_decoder_attends_while_it_is_fed(mechanism, flag, given):
    cell = attentive_cell(mechanism, given(INPUTS), tf.placeholder_with_default(LENGTHS, None), flag)
    helper = seq2seq.TrainingHelper(given(-INPUTS), given(LENGTHS[::-1]))
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(helper.batch_size, tf.float32), tf.layers.Dense(5))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, impute_finished=True)
    assert outputs.rnn_output.shape.as_list()[2:] == [5]
    (outputs, last, history, lengths), values = run(
        [outputs, state.cell_state, state.alignment_history.stack(), lengths]
    )
    assert lengths.tolist() == [2, 3]
    assert not outputs.rnn_output[0, 2].any()
    for row in range(2):
        state = np.zeros(3), np.zeros(2)
        for time in range(lengths[row]):
            logits, state, weights = attentive_step(values, INPUTS[row, : LENGTHS[row]], -INPUTS[row, time], state)
            assert_close([outputs.rnn_output[row, time], outputs.sample_id[row, time]], [logits, logits.argmax()])
            assert_close(history[time, row], np.pad(weights, (0, 3 - LENGTHS[row])))
        assert_close(last[row], state[0])


def searched(values, memory, width, penalty, steps):
    """Return the best beams of one example, each as its log probability, words and state."""

    def score(beam):
        return beam[0] / ((5 + len(beam[1]) - (beam[2] != "ended" and beam[1][-1] == END)) / 6) ** penalty

    beams = [(0.0, [], (np.zeros(3), np.zeros(2)))]
    for _ in range(steps):
        grown = []
        for total, words, state in beams:
            if END in words:
                grown.append((total, words, "ended"))
                continue
            logits, state, _ = attentive_step(values, memory, TABLE[[START, *words][-1]], state)
            grown += [(total + p, [*words, x], state) for x, p in enumerate(log_softmax(logits))]
        beams = sorted(grown, key=score, reverse=True)[:width]
    return beams


@pytest.mark.parametrize(
    ("width", "penalty", "given"), [(1, 0.0, np.asarray), (3, 0.0, np.asarray), (4, 0.8, of_any_size)]
)
def test_beam_search_finds_what_a_plain_search_does(width, penalty, given):
    cell = attentive_cell(seq2seq.LuongAttention, *seq2seq.tile_batch((given(INPUTS), given(LENGTHS)), width))
    starts = given(np.full(2, START, np.int32))
    state = cell.zero_state(tf.size(starts) * width, tf.float32)
    decoder = seq2seq.BeamSearchDecoder(cell, TABLE, starts, END, state, width, tf.layers.Dense(5), penalty)
    outputs, state, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    fetches = [outputs.predicted_ids, state.log_probs, state.lengths]
    (ids, log_probs, lengths), values = run(fetches)
    assert width == 1 or len(np.unique(lengths)) > 1  # some beams ended early
    for row in range(2):
        for place, (total, words, _) in enumerate(searched(values, INPUTS[row, : LENGTHS[row]], width, penalty, 5)):
            assert ids[row, :, place].tolist() == words + [END] * (ids.shape[1] - len(words))
            assert_close([log_probs[row, place], lengths[row, place]], [total, len(words)])


def test_the_history_of_attention_follows_the_beams():
    cell, layer = attentive_cell(seq2seq.LuongAttention, seq2seq.tile_batch(INPUTS[:1], 3), None), tf.layers.Dense(5)

    def search(reorders):
        arguments = cell, TABLE, [START], END, cell.zero_state(3, tf.float32), 3, layer
        outputs, state, _ = seq2seq.dynamic_decode(
            seq2seq.BeamSearchDecoder(*arguments, reorder_tensor_arrays=reorders), maximum_iterations=4
        )
        return state.cell_state.alignment_history, outputs.beam_search_decoder_output.parent_ids[0], state.lengths[0]

    ((history, parents, lengths), plain), _ = run([search(True), search(False)[0].stack()])
    beams = np.arange(3)
    for time in reversed(range(len(history))):
        assert_close(history[time], plain[time, np.where(time < lengths, beams, range(3))])
        beams = parents[time, beams]
    assert not np.allclose(history, plain)


def test_a_trained_model_reverses_its_input_under_every_decoder():
    tf.set_random_seed(0)
    source = np.array(list(itertools.product([2, 3, 4], repeat=2)), np.int32)
    target = np.pad(source[:, ::-1], [(0, 0), (0, 1)], constant_values=END)
    table, starts = tf.get_variable("table", [5, 8]), [START] * 9
    memory, final = tf.nn.dynamic_rnn(rnn.LSTMCell(16), tf.gather(table, source), dtype=tf.float32)

    def decode(make, width=1):
        with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
            mechanisms = [seq2seq.BahdanauAttention(8, seq2seq.tile_batch(memory, width))]
            cell = seq2seq.AttentionWrapper(rnn.LSTMCell(16), mechanisms, [16])
            state = cell.zero_state(9 * width, tf.float32).clone(cell_state=seq2seq.tile_batch(final, width))
            return seq2seq.dynamic_decode(make(cell, state, tf.layers.Dense(5)), maximum_iterations=6)[0]

    def following(helper):
        return decode(lambda cell, state, layer: seq2seq.BasicDecoder(cell, helper, state, layer))

    fed = tf.gather(table, np.pad(target[:, :-1], [(0, 0), (1, 0)], constant_values=START))
    trained = following(seq2seq.ScheduledEmbeddingTrainingHelper(fed, [3] * 9, table, 0.2))
    count = len(tf.trainable_variables())
    train = tf.train.AdamOptimizer(0.03).minimize(seq2seq.sequence_loss(trained.rnn_output, target, tf.ones([9, 3])))
    beams = decode(lambda cell, state, layer: seq2seq.BeamSearchDecoder(cell, table, starts, END, state, 2, layer), 2)
    results = [
        following(seq2seq.GreedyEmbeddingHelper(table, starts, END)).sample_id,
        following(seq2seq.SampleEmbeddingHelper(table, starts, END, 0.01)).sample_id,
        beams.predicted_ids[:, :3, 0],
    ]
    assert len(tf.trainable_variables()) == count
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        drawn = np.array([session.run([trained.sample_id, train])[0] for _ in range(80)])
        assert 0.15 < (drawn >= 0).mean() < 0.25
        assert [ids.tolist() for ids in session.run(results)] == [target.tolist()] * 3


def test_a_memory_that_was_not_tiled_is_refused():
    cell = attentive_cell(seq2seq.LuongAttention, INPUTS[:1], None)
    with pytest.raises(ValueError, match="tile_batch"):
        cell(tf.zeros([2, 4]), cell.zero_state(2, tf.float32))


@pytest.mark.parametrize(("lengths", "steps"), [([3, 2], 3), ([1, 0], 3), ([1, 1], 1)])
def test_a_crf_agrees_with_a_count_of_all_taggings(lengths, steps):
    scores, tags = of_any_size(INPUTS[:, :steps]), np.array([[0, 3, 1], [2, 2, 0]])[:, :steps]
    likelihood, transitions = crf.crf_log_likelihood(scores, tags, lengths)
    fetches = [likelihood, *crf.crf_decode(scores, transitions, lengths), tf.gradients(likelihood, scores)[0]]
    (likelihood, decoded, best, slopes), values = run(fetches)
    moves = values["transitions"]
    for row, length in enumerate(lengths):
        paths = list(itertools.product(range(4), repeat=length))
        totals = np.array([sum(INPUTS[row, range(length), p]) + sum(moves[p[:-1], p[1:]]) for p in paths])
        assert_close(likelihood[row], totals[paths.index(tuple(tags[row, :length]))] - logsumexp(totals))
        assert decoded[row].tolist() == [*paths[totals.argmax()], *[0] * (steps - length)]
        if length:
            assert_close(best[row], totals.max())
            assert_close(crf.viterbi_decode(INPUTS[row, :length], moves), [paths[totals.argmax()], totals.max()])
            expected = np.tensordot(softmax(totals), np.eye(4)[np.array(paths)], 1)
            assert_close(slopes[row, :length], np.eye(4)[tags[row, :length]] - expected)
