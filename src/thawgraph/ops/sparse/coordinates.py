"""What the sparse and ragged ops share: checks of coordinates, their order, and runs of consecutive elements.

Served models call these dozens of times on a handful of entries, where NumPy's cost for each call is all that counts.
Hence `count_nonzero` and `argmax`, which start several times sooner than the reductions `any` and `max`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.limits import reserve
from thawgraph.ops.numerics import splits_of
from thawgraph.shapes import Dim, merge_dims

_INT64_LIMIT = 2**63


def count_and_rank(indices: Facts, values: Facts | None = None, shape: Facts | None = None) -> tuple[Dim, Dim]:
    """Check that the parts make one sparse tensor, and return its number of entries and its rank."""
    count, rank = indices.shape.with_rank(2)
    if values is not None:
        count = merge_dims(count, values.shape.with_rank(1)[0], "numbers of indices and values")
    if shape is not None:
        rank = merge_dims(rank, shape.shape.with_rank(1)[0], "ranks of the indices and the dense shape")
    return count, rank


def sizes(shape: Array) -> list[int]:
    """Return a dense shape as Python's integers, whose products cannot overflow."""
    result: list[int] = shape.tolist()
    if result and min(result) < 0:
        raise InvalidArgumentError(f"the shape {result} has a negative size")
    return result


def check_bounds(indices: Array, shape: Sequence[int]) -> None:
    outside = (indices < 0) | (indices >= np.array(shape, np.int64))
    if np.count_nonzero(outside):
        entry = outside.any(axis=1).argmax()
        raise InvalidArgumentError(f"indices[{entry}] = {indices[entry].tolist()} is outside the shape {list(shape)}")


def check_order(indices: Array, keys: Array) -> None:
    """Require row-major order without repeats. `keys` are the entries' offsets or sort keys."""
    misplaced = keys[1:] <= keys[:-1]
    if np.count_nonzero(misplaced):
        entry = misplaced.argmax() + 1
        fault = "repeated" if keys[entry] == keys[entry - 1] else "out of order; sort the entries with SparseReorder"
        raise InvalidArgumentError(f"indices[{entry}] = {indices[entry].tolist()} is {fault}")


def ravel(indices: Array, shape: Sequence[int]) -> Array:
    """Return each entry's offset in the flattened dense tensor, without checking bounds."""
    if math.prod(shape) >= _INT64_LIMIT:
        raise InvalidArgumentError(f"the shape {list(shape)} has too many elements")
    offsets = indices[:, 0].astype(np.int64) if shape else np.zeros(len(indices), np.int64)
    for axis in range(1, len(shape)):
        offsets *= shape[axis]
        offsets += indices[:, axis]
    return offsets


def checked_ravel(indices: Array, shape: Sequence[int]) -> Array:
    if len(shape):
        with suppress(ValueError):  # NumPy checks the bounds as it goes, but does not say which entry is at fault
            return np.ravel_multi_index(tuple(indices.T), shape)
    check_bounds(indices, shape)
    return ravel(indices, shape)


def unravel(offsets: Array, shape: Sequence[int]) -> Array:
    """The reverse of `ravel`."""
    indices = np.empty((len(offsets), len(shape)), np.int64)
    for axis in range(len(shape) - 1, 0, -1):
        offsets, indices[:, axis] = np.divmod(offsets, shape[axis])
    indices[:, :1] = offsets[:, None]
    return indices


def sort_keys(indices: Array) -> Array:
    """Return an integer for each entry that sorts as its coordinates do, however large the dense shape is."""
    if not indices.size:
        return np.zeros(len(indices), np.int64)
    extents = [int(column.max()) + 1 for column in indices.T]
    if indices.min() >= 0 and math.prod(extents) < _INT64_LIMIT:
        return ravel(indices, extents)
    return np.unique(indices, axis=0, return_inverse=True)[1].reshape(-1)


def row_major_order(indices: Array) -> Array:
    return np.argsort(sort_keys(indices), kind="stable")


def run_starts(keys: Array) -> Array:
    """Return the positions at which a run of equal keys begins."""
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_first)


def row_ids_of(lengths: Array) -> Array:
    return np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)


def concatenated_ranges(starts: Array | int, lengths: Array) -> Array:
    """Return `range(start, start + length)` for each row, end to end."""
    splits = splits_of(lengths)
    reserve(8 * int(splits[-1]), "the positions in these rows")
    return np.arange(splits[-1]) + np.repeat(starts - splits[:-1], lengths)


def sparse_layout(lengths: Array) -> tuple[Array, Array]:
    """Return the indices and the shape of a sparse matrix whose rows are filled from the left."""
    rows = np.arange(len(lengths)).repeat(lengths)
    width = lengths.item(lengths.argmax()) if len(rows) else 0
    indices = np.zeros((len(rows), 2), np.int64)
    indices[:, 0] = rows
    if width > 1:
        indices[:, 1] = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    return indices, np.array([len(lengths), width])


def row_lengths(splits: Array, total: int) -> Array:
    """The reverse of `splits_of`. The rows must cover exactly `total` elements."""
    lengths = np.subtract(splits[1:], splits[:-1], dtype=np.int64)
    if not len(splits) or splits[0] != 0 or splits[-1] != total or np.count_nonzero(splits[1:] < splits[:-1]):
        raise InvalidArgumentError(f"the row splits must rise from 0 to {total}, but are {splits}")
    return lengths


def batches_without_repeats(indices: Array) -> list[Array]:
    """Return the positions of each index's first occurrence, then of its second, for updates that do not commute."""
    order = np.argsort(indices, kind="stable")
    occurrence = concatenated_ranges(0, np.diff(run_starts(indices[order]), append=len(order)))
    return np.split(order[np.argsort(occurrence, kind="stable")], np.bincount(occurrence).cumsum()[:-1])
