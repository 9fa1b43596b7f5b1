"""Linear-chain conditional random fields. Scores are `[batch, time, tags]`, and transitions `[from, to]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from thawgraph.v1._control.sequences import scan
from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.arguments import known_size
from thawgraph.v1._layers.rnn import swap_batch_and_time
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import sequence_mask, zeros_like
from thawgraph.v1._ops.reductions import argmax, reduce_logsumexp, reduce_max, reduce_sum
from thawgraph.v1._ops.shapes import shape
from thawgraph.v1._variables.scope import get_variable


def _total_within(scores: Tensor, lengths: Any) -> Tensor:
    return reduce_sum(scores * sequence_mask(lengths, shape(scores)[1], scores.dtype), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    """Return the sum of the scores of each sequence's tags."""
    return _total_within(raw.GatherV2(inputs, tag_indices, 2, batch_dims=2), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """Return the sum of the transitions between each sequence's tags."""
    tags = convert(tag_indices)
    steps = raw.GatherNd(transition_params, raw.Pack([tags[:, :-1], tags[:, 1:]], axis=2))
    return _total_within(steps, convert(sequence_lengths) - 1)


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """Return the score of each sequence's tags, with their transitions."""
    transitions = crf_binary_score(tag_indices, sequence_lengths, transition_params)
    return crf_unary_score(tag_indices, sequence_lengths, inputs) + transitions


def _forward(inputs: Any, lengths: Tensor, transitions: Any, combine: Any) -> Tensor:
    """Return `[time, batch, tags]`: the combined scores of all paths to each tag. They stand still past the length."""
    steps = swap_batch_and_time(convert(inputs))

    def advance(before: Tensor, step: tuple[Tensor, Tensor]) -> Tensor:
        time, scores = step
        after = scores + combine(before[:, :, None] + transitions, 1)
        return raw.Select((time > 0) & (time < lengths), after, before)

    return scan(advance, (raw.Range(0, shape(steps)[0], 1), steps), steps[0])


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """Return the logarithm of the sum, over all taggings of each sequence, of the exponential of their scores."""
    lengths = cast(sequence_lengths, dtypes.int32)
    total = reduce_logsumexp(_forward(inputs, lengths, transition_params, reduce_logsumexp)[-1], 1)
    return raw.Select(lengths > 0, total, zeros_like(total))


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    """Return the log probability of each sequence's tags, and the transitions, which by default are a new variable."""
    inputs = convert(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [known_size(inputs.shape, 2, "a CRF")] * 2)
    scores = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return scores - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    """Return the best tags of each sequence, with zeros past its length, and their score."""
    lengths, into = cast(sequence_length, dtypes.int32), raw.Transpose(transition_params, [1, 0])
    best = _forward(potentials, lengths, transition_params, reduce_max)

    def go_back(later: Tensor, step: tuple[Tensor, Tensor]) -> Tensor:
        time, scores = step
        scores = raw.Select(time + 1 < lengths, scores + raw.GatherV2(into, later, 0), scores)
        return argmax(scores, 1, output_type=dtypes.int32)

    last = argmax(best[-1], 1, output_type=dtypes.int32)
    tags = swap_batch_and_time(scan(go_back, (raw.Range(0, shape(best)[0], 1), best), last, reverse=True))
    return tags * sequence_mask(lengths, shape(tags)[1], dtypes.int32), reduce_max(best[-1], 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """Return the best tags of one `[time, tags]` array, and their score. This runs in NumPy, outside the graph."""
    best = [score[0]]
    for row in score[1:]:
        best.append(row + np.max(best[-1][:, None] + transition_params, 0))
    tags = [np.argmax(best[-1])]
    for row in reversed(best[:-1]):
        tags.append(np.argmax(row + transition_params[:, tags[-1]]))
    return tags[::-1], np.max(best[-1])
