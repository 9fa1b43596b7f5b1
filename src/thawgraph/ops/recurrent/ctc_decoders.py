"""Decoding the output of a network trained with connectionist temporal classification (CTC)."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.nn.softmax import log_softmax
from thawgraph.shapes import UNKNOWN, Shape, merge_dims

_INPUTS = "inputs: T, sequence_length: int32"
_SPARSE_SHAPES = Shape((UNKNOWN, 2)), Shape([UNKNOWN]), Shape([2])
_IMPOSSIBLE = -math.inf


def logits_shape(logits: Facts, lengths: Facts) -> Shape:
    """Check and return [steps, batch, classes]."""
    steps, batch, classes = logits.shape.with_rank(3)
    if 0 in (steps, batch, classes):
        raise InvalidArgumentError(f"the logits must not be empty, but have the shape {logits.shape}")
    return Shape(
        (steps, merge_dims(batch, lengths.shape.with_rank(1)[0], "batch sizes of logits and lengths"), classes)
    )


def check_lengths(lengths: Array, steps: int) -> None:
    if lengths.max() > steps:
        raise InvalidArgumentError(f"a sequence length is {lengths.max()}, but the logits have {steps} steps")


def _sparse(rows: Sequence[Sequence[int]]) -> tuple[Array, Array, list[int]]:
    counts = np.array([len(row) for row in rows])
    longest = int(counts.max())
    return np.argwhere(np.arange(longest) < counts[:, None]), np.concatenate(rows), [len(rows), longest]


@op(
    "CTCGreedyDecoder",
    f"{_INPUTS} -> decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T",
)
def greedy_decoder(
    logits: Array, lengths: Array, *, merge_repeated: bool = False, blank_index: int = -1
) -> tuple[Array, Array, list[int], Array]:
    steps, _, classes = logits.shape
    check_lengths(lengths, steps)
    if not -classes <= blank_index < classes:
        raise InvalidArgumentError(f"blank_index {blank_index} is not one of the {classes} classes")
    best, running = logits.argmax(2).T, np.arange(steps) < lengths[:, None]
    kept = running & (best != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    cost = -logits.max(2).T.sum(1, keepdims=True, where=running)
    return *_sparse([row[mask] for row, mask in zip(best, kept, strict=True)]), cost


@greedy_decoder.shape
def _(logits: Facts, lengths: Facts) -> tuple[Shape, ...]:
    return *_SPARSE_SHAPES, Shape((logits_shape(logits, lengths)[1], 1))


def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low == _IMPOSSIBLE else high + math.log1p(math.exp(low - high))


class _Prefix:
    """A sequence of labels, with the log probabilities of the paths that spell it and end in a blank or a label."""

    __slots__ = ("blank", "children", "label", "labelled", "old_blank", "old_total", "parent", "total")

    def __init__(self, parent: _Prefix | None, label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, _Prefix] = {}
        self.total = self.blank = self.labelled = self.old_total = self.old_blank = _IMPOSSIBLE

    def before(self, label: int) -> float:
        """The log probability, a step ago, of the paths that this label would lengthen."""
        return self.old_blank if label == self.label else self.old_total

    def labels(self, merge_repeated: bool) -> list[int]:
        labels, prefix = [], self
        while prefix.parent is not None:
            labels.append(prefix.label)
            prefix = prefix.parent
        return [label for label, _ in itertools.groupby(labels[::-1])] if merge_repeated else labels[::-1]


def _advance(beam: list[_Prefix], row: Array, width: int) -> list[_Prefix]:
    """Return the best prefixes, best first, after one more step with these log probabilities."""
    scores, serial = row.tolist(), itertools.count()
    for prefix in beam:
        prefix.old_total, prefix.old_blank = prefix.total, prefix.blank
    for prefix in beam:
        if prefix.parent is not None:
            if prefix.parent.total > _IMPOSSIBLE:
                prefix.labelled = _log_add(prefix.labelled, prefix.parent.before(prefix.label))
            prefix.labelled += scores[prefix.label]
        prefix.blank = prefix.old_total + scores[-1]
        prefix.total = _log_add(prefix.blank, prefix.labelled)
    heap = [(prefix.total, -next(serial), prefix) for prefix in beam]
    heapq.heapify(heap)

    def bar() -> float:
        return heap[0][0] if len(heap) == width else _IMPOSSIBLE

    for prefix in paced(beam):
        if not prefix.old_total > bar():
            continue
        promising = np.flatnonzero(row[:-1] > bar() - prefix.old_total).tolist()
        for label in sorted({*promising, *prefix.children}):
            child = prefix.children.get(label) or _Prefix(prefix, label)
            if child.total > _IMPOSSIBLE:
                continue
            score = scores[label] + prefix.before(label)
            if not score > bar():
                child.old_total = child.old_blank = _IMPOSSIBLE  # as in TensorFlow, it is not lengthened either
                continue
            if len(heap) == width:
                heapq.heappop(heap)[2].total = _IMPOSSIBLE
            child.blank, child.labelled, child.total = _IMPOSSIBLE, score, score
            prefix.children[label] = child
            heapq.heappush(heap, (score, -next(serial), child))
    return [prefix for _, _, prefix in sorted(heap, reverse=True)]


@op(
    "CTCBeamSearchDecoder",
    f"{_INPUTS} -> decoded_indices: top_paths*int64, decoded_values: top_paths*int64, decoded_shape: top_paths*int64,"
    " log_probability: T",
)
def beam_search_decoder(
    logits: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool = True
) -> tuple[Any, ...]:
    check_lengths(lengths, len(logits))
    winners = []
    for sequence, length in zip(log_softmax(logits.astype(np.float64)).swapaxes(0, 1), lengths, strict=True):
        beam = [_Prefix(None, -1)]
        beam[0].total = beam[0].blank = 0.0
        for row in sequence[: max(length, 0)]:
            beam = _advance(beam, row, beam_width)
        if len(beam) < top_paths:
            raise InvalidArgumentError(f"{top_paths} paths were asked for, but the beam holds {len(beam)}")
        winners.append(beam[:top_paths])
    paths = [_sparse([prefix.labels(merge_repeated) for prefix in ranked]) for ranked in zip(*winners, strict=True)]
    return *zip(*paths, strict=True), [[prefix.total for prefix in beam] for beam in winners]


@beam_search_decoder.shape
def _(logits: Facts, lengths: Facts, *, top_paths: int) -> tuple[Any, ...]:
    return *([shape] * top_paths for shape in _SPARSE_SHAPES), Shape((logits_shape(logits, lengths)[1], top_paths))


greedy_decoder.no_grad()
beam_search_decoder.no_grad()
