"""The CTC loss and its gradient, by the forward-backward algorithm of Graves et al. (2006)."""

from __future__ import annotations

import itertools

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError, NoGradientError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient, Slices
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.limits import paced, reserve
from thawgraph.ops.calculus import densified
from thawgraph.ops.nn.softmax import log_softmax
from thawgraph.ops.recurrent.ctc_decoders import check_lengths, logits_shape
from thawgraph.shapes import Shape


def _target(labels: list[int], blank: int, collapse: bool) -> list[int]:
    """Return the labels without the blanks that may pad their end."""
    labels = [label for label, _ in itertools.groupby(labels)] if collapse else labels
    target = list(itertools.takewhile(lambda label: label < blank, labels))
    if min(labels, default=0) < 0 or min(labels[len(target) :], default=blank) < blank:
        raise InvalidArgumentError(f"labels must lie in [0, {blank}), but are {labels}")
    return target


def _arrivals(scores: Array, states: Array, blank: int, merge_repeated: bool) -> Array:
    """Return the log probability of reaching each state at each step, before that step's own score."""
    stay = np.where((states == blank) | merge_repeated, 0, -np.inf)
    skip = np.where((states[2:] != blank) & ~(merge_repeated & (states[2:] == states[:-2])), 0, -np.inf)
    arrivals = np.full(scores.shape, -np.inf)
    arrivals[0, :2] = 0
    for t in paced(range(1, len(scores))):
        before, now = arrivals[t - 1] + scores[t - 1], arrivals[t]
        now[:] = before + stay
        np.logaddexp(now[1:], before[:-1], out=now[1:])
        np.logaddexp(now[2:], before[:-2] + skip, out=now[2:])
    return arrivals


def _loss(log_probabilities: Array, target: list[int], merge_repeated: bool) -> tuple[float, Array]:
    blank = log_probabilities.shape[1] - 1
    states = np.full(2 * len(target) + 1, blank)
    states[1::2] = target
    reserve(len(log_probabilities) * states.nbytes, "the table of steps by labels")
    scores = log_probabilities[:, states]
    forward = _arrivals(scores, states, blank, merge_repeated)
    backward = _arrivals(scores[::-1, ::-1], states[::-1], blank, merge_repeated)[::-1, ::-1]
    through = forward + scores + backward
    total, gradient = np.logaddexp.reduce(through[0]), np.exp(log_probabilities)
    if total > -np.inf:
        np.subtract.at(gradient.T, states, np.exp(through - total).T)
    return -total, gradient


@op("CTCLoss", "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32 -> loss: T, gradient: T")
def ctc_loss(
    logits: Array,
    indices: Array,
    values: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Array, Array]:
    (steps, batch, classes), (rows, columns) = logits.shape, indices.T
    check_lengths(lengths, steps)
    if lengths.min() < 0:
        raise InvalidArgumentError(f"sequence lengths must not be negative, but are {lengths.tolist()}")
    places = rows * (columns.max(initial=0) + 1) + columns
    if (indices < 0).any() or (rows >= batch).any() or (np.diff(places) <= 0).any():
        raise InvalidArgumentError(f"the labels' indices must be in order, distinct, and within a batch of {batch}")
    losses, gradients = np.zeros(batch, logits.dtype), np.zeros_like(logits)
    for row, labels in enumerate(np.split(values, np.searchsorted(rows, np.arange(1, batch)))):
        target, length = _target(labels.tolist(), classes - 1, preprocess_collapse_repeated), lengths[row]
        if not len(labels):
            raise InvalidArgumentError(f"sequence {row} has no labels")
        if len(labels) > length and not ignore_longer_outputs_than_inputs:
            raise InvalidArgumentError(f"sequence {row} has {length} steps, too few for its {len(labels)} labels")
        if length >= len(labels):
            log_probabilities = log_softmax(logits[:length, row].astype(np.float64))
            losses[row], gradients[:length, row] = _loss(log_probabilities, target, ctc_merge_repeated)
    return losses, gradients


@ctc_loss.shape
def _(logits: Facts, indices: Facts, values: Facts, lengths: Facts) -> tuple[Shape, Shape]:
    indices.shape.merge([values.shape.with_rank(1)[0], 2])
    shape = logits_shape(logits, lengths)
    return shape[1:2], shape


@composite(
    "CTCLossV2",
    "inputs: float32, labels_indices: int64, labels_values: int32, sequence_length: int32"
    " -> loss: float32, gradient: float32",
)
def ctc_loss_v2(
    b: Builder,
    logits: Value,
    indices: Value,
    values: Value,
    lengths: Value,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Value, Value]:
    """The form for cuDNN, whose blank is the first class and not the last."""
    loss, gradient = b.CTCLoss(
        b.Roll(logits, -1, 2),
        indices,
        b.Sub(values, 1),
        lengths,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )
    return loss, b.Roll(gradient, 1, 2)


@ctc_loss.grad("inputs", raw=True)
@ctc_loss_v2.grad("inputs", raw=True)
def _(b: Builder, node: Node, d_loss: Value | Slices, d_gradient: Gradient) -> Value:
    if d_gradient is not None:
        raise NoGradientError("the CTC loss has no second derivative")
    return b.Mul(b.ExpandDims(densified(b, d_loss), -1), node.output(1))
