"""Counting how often each integer occurs in each row of a sparse, ragged or dense tensor."""

from __future__ import annotations

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.sparse.coordinates import (
    check_bounds,
    count_and_rank,
    row_ids_of,
    row_lengths,
    sizes,
    sort_keys,
)
from thawgraph.ops.sparse.structure import sparse_shapes
from thawgraph.shapes import UNKNOWN, Shape

_COUNTS = "weights: output_type -> output_indices: int64, output_values: output_type, output_dense_shape: int64"


def _checked_weights(values: Array, weights: Array) -> Array:
    """Return a weight for each value, flattened. No weights stand for ones."""
    if values.size and values.min() < 0:
        raise InvalidArgumentError(f"only values of zero or more can be counted, but got {values.min()}")
    if not weights.size:
        return np.ones(values.size, weights.dtype)
    Shape(values.shape).merge(weights.shape)
    return weights.ravel()


def _totals(bins: Array, weights: Array, size: int, binary: bool) -> Array:
    totals = np.zeros(size, weights.dtype)
    if binary:
        totals[bins] = 1
    else:
        np.add.at(totals, bins, weights)
    return totals


def _dense_counts(rows: Array, values: Array, weights: Array, height: int, size: int, binary: bool) -> Array:
    sizes(np.array([height, size]))
    weights, kept = _checked_weights(values, weights), values.ravel() < size
    bins = rows * size + values.ravel()
    return _totals(bins[kept], weights[kept], height * size, binary).reshape(height, size)


@op("SparseBincount", "indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T -> output: T")
def sparse_bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    if len(shape) == 1:
        return _dense_counts(np.zeros(len(values), np.int64), values, weights, 1, int(size), binary_output)[0]
    check_indices(indices[:, 0], shape[0], "row")
    return _dense_counts(indices[:, 0], values, weights, int(shape[0]), int(size), binary_output)


@sparse_bincount.shape
def _(indices: Facts, values: Facts, shape: Facts, size: Facts, weights: Facts) -> Shape:
    size.shape.with_rank(0)
    if count_and_rank(indices, values, shape)[1] == 0:
        raise InvalidArgumentError("the sparse tensor must have rank 1 or more")
    return Shape((*shape.ints()[:-1][:1], size.scalar()))


@op("RaggedBincount", "splits: int64, values: Tidx, size: Tidx, weights: T -> output: T")
def ragged_bincount(splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    lengths = row_lengths(splits, values.size)
    return _dense_counts(row_ids_of(lengths), values, weights, len(lengths), int(size), binary_output)


@ragged_bincount.shape
def _(splits: Facts, values: Facts, size: Facts, weights: Facts) -> Shape:
    size.shape.with_rank(0)
    return Shape((splits.shape.with_rank(1)[0] - 1, size.scalar()))


def _sparse_counts(
    rows: Array | None, height: int, values: Array, weights: Array, binary: bool, minlength: int, maxlength: int
) -> tuple[Array, Array, list[int]]:
    """Count into a sparse matrix, or into a vector where there are no `rows`."""
    if rows is not None and not height:
        raise InvalidArgumentError("the tensor must have at least one row")
    weights, values = _checked_weights(values, weights), values.ravel()
    indices = values[:, None] if rows is None else np.column_stack([rows, values])
    if maxlength >= 0:
        indices, weights = indices[values < maxlength], weights[values < maxlength]
    width = maxlength if maxlength >= 0 else max(int(values.max(initial=0)) + 1, minlength)
    _, firsts, bins = np.unique(sort_keys(indices), return_index=True, return_inverse=True)
    return indices[firsts], _totals(bins, weights, len(firsts), binary), [width] if rows is None else [height, width]


@op("DenseCountSparseOutput", f"values: T, {_COUNTS}")
def dense_count(
    values: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> tuple[Array, Array, list[int]]:
    rows = np.arange(len(values)).repeat(values.shape[1]) if values.ndim == 2 else None
    return _sparse_counts(rows, len(values), values, weights, binary_output, minlength, maxlength)


@dense_count.shape
def _(values: Facts, weights: Facts) -> tuple[Shape, ...]:
    if len(values.shape) not in (1, 2):
        raise InvalidArgumentError(f"the values must be a vector or a matrix, but have shape {values.shape}")
    return sparse_shapes(UNKNOWN, len(values.shape))


@op("SparseCountSparseOutput", f"indices: int64, values: T, dense_shape: int64, {_COUNTS}")
def sparse_count(
    indices: Array,
    values: Array,
    shape: Array,
    weights: Array,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> tuple[Array, Array, list[int]]:
    check_bounds(indices, sizes(shape))
    rows = indices[:, 0] if len(shape) > 1 else None
    return _sparse_counts(rows, int(shape[0]), values, weights, binary_output, minlength, maxlength)


@sparse_count.shape
def _(indices: Facts, values: Facts, shape: Facts, weights: Facts) -> tuple[Shape, ...]:
    _, rank = count_and_rank(indices, values, shape)
    return sparse_shapes(UNKNOWN, 2 if rank > 2 else rank)


@op("RaggedCountSparseOutput", f"splits: int64, values: T, {_COUNTS}")
def ragged_count(
    splits: Array, values: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> tuple[Array, Array, list[int]]:
    lengths = row_lengths(splits, values.size)
    return _sparse_counts(row_ids_of(lengths), len(lengths), values, weights, binary_output, minlength, maxlength)


@ragged_count.shape
def _(splits: Facts, values: Facts, weights: Facts) -> tuple[Shape, ...]:
    splits.shape.with_rank(1)
    return sparse_shapes(UNKNOWN, 2)
