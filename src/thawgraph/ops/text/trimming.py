"""Ops that fit several segments into one length by taking an item from each in turn."""

from __future__ import annotations

import functools

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import row_lengths
from thawgraph.shapes import UNKNOWN, Shape

_INPUTS = "max_sequence_length: int32, input_values: N*T, input_row_splits: N*Tsplits"


def _kept_lengths(budget: int, lengths: Array) -> Array:
    """Share out the budget of each row. `lengths` has an axis of segments and one of rows."""
    rounds = np.zeros(lengths.shape[1], np.int64)
    for bit in reversed(range(budget.bit_length())):  # bisect for the number of whole rounds that fit
        more = rounds + (1 << bit)
        rounds = np.where(np.minimum(lengths, more).sum(axis=0) <= budget, more, rounds)
    kept, unfinished = np.minimum(lengths, rounds), lengths > rounds
    return kept + (unfinished & (unfinished.cumsum(axis=0) <= budget - kept.sum(axis=0)))


@op("TFText>RoundRobinGenerateMasks", f"{_INPUTS} -> masks: N*bool")
def round_robin_masks(budget: Array, values: list[Array], splits: list[Array]) -> list[Array]:
    lengths = np.array([row_lengths(bounds, len(flat)) for flat, bounds in zip(values, splits, strict=True)])
    segments = zip(splits, lengths, _kept_lengths(max(int(budget.item()), 0), lengths), strict=True)
    return [np.arange(bounds[-1]) < (bounds[:-1] + kept).repeat(length) for bounds, length, kept in segments]


@op("TFText>RoundRobinTrim", f"{_INPUTS} -> values: N*T, row_splits: N*Tsplits")
def round_robin_trim(budget: Array, values: list[Array], splits: list[Array]) -> tuple[list[Array], list[Array]]:
    masks = round_robin_masks(budget, values, splits)
    kept = [flat[mask] for flat, mask in zip(values, masks, strict=True)]
    return kept, [splits_of(mask)[bounds] for bounds, mask in zip(splits, masks, strict=True)]


def _splits_shape(splits: list[Facts]) -> Shape:
    return functools.reduce(Shape.merge, (bounds.shape for bounds in splits), Shape([UNKNOWN]))


@round_robin_masks.shape
def _(budget: Facts, values: list[Facts], splits: list[Facts]) -> list[Shape]:
    _splits_shape(splits)
    return [flat.shape.with_rank(1) for flat in values]


@round_robin_trim.shape
def _(budget: Facts, values: list[Facts], splits: list[Facts]) -> tuple[list[Shape], list[Shape]]:
    return [Shape([UNKNOWN])] * len(values), [_splits_shape(splits)] * len(splits)
