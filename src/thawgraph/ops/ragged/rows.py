"""Ops that make ragged tensors, pick their rows, and turn them into dense or sparse ones."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Slices
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.calculus import reshape_like, row_numbers, shape_of, sizes_between, sum_into_rows, unbroadcast
from thawgraph.ops.numerics import splits_of, take
from thawgraph.ops.sparse.coordinates import (
    concatenated_ranges,
    row_ids_of,
    row_lengths,
    run_starts,
    unravel,
)
from thawgraph.ops.sparse.structure import fill_empty_rows, filled_rows_gradient, sparse_shapes
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Shape, differ

Partition: TypeAlias = Literal["FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"]


def nested_row_lengths(nested_splits: list[Array], values: Array) -> list[Array]:
    """Check that each level's splits cover the next level exactly, and return the lengths of each level's rows."""
    totals = [*(len(splits) - 1 for splits in nested_splits[1:]), len(values)]
    return list(map(row_lengths, nested_splits, totals))


def uniform_splits(shape: tuple[int, ...]) -> list[Array]:
    """Return the nested splits that arrange a flat list of elements in a dense shape."""
    return [np.arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]


def check_ragged(nested_splits: list[Facts], values: Facts) -> None:
    for splits in nested_splits:
        splits.shape.with_rank(1)
    values.shape.with_min_rank(1)


def _integer_counts(starts: Array, limits: Array, deltas: Array) -> Array:
    """Count the numbers in each range. Two int64 numbers may be further apart than int64 can say."""
    low, high = np.where(deltas > 0, (starts, limits), (limits, starts))
    distances, steps = high.astype(np.uint64) - low.astype(np.uint64), np.abs(deltas.astype(np.int64)).view(np.uint64)
    return np.where(low < high, (distances - 1) // steps + 1, 0)


@op("RaggedRange", "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T")
def ragged_range(starts: Array, limits: Array, deltas: Array, *, Tsplits: DType = dtypes.int64) -> tuple[Array, Array]:
    starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
    if not deltas.all():
        raise InvalidArgumentError("a range cannot have a step of zero")
    is_integer = starts.dtype.kind == "i"
    counts = _integer_counts(starts, limits, deltas) if is_integer else np.ceil((limits - starts) / deltas)
    counts = np.maximum(counts.astype(np.float64), 0)
    if not counts.sum() < np.iinfo(Tsplits.numpy).max:
        raise InvalidArgumentError(
            f"the ranges hold {counts.sum()} numbers, which splits of type {Tsplits} cannot count"
        )
    lengths = counts.astype(np.int64)
    reserve(int(lengths.sum(dtype=float)) * deltas.itemsize)
    splits, values = splits_of(lengths), deltas.repeat(lengths)
    if is_integer:
        return splits, starts.repeat(lengths) + concatenated_ranges(0, lengths) * values
    # TensorFlow adds the step again and again, so its rounding errors build up. Rows of one length do so together.
    values[splits[:-1][lengths > 0]] = starts[lengths > 0]
    for length in np.unique(lengths):
        block = splits[:-1][lengths == length, None] + np.arange(length)
        values[block] = np.add.accumulate(values[block], axis=1)
    return splits, values


@ragged_range.shape
def _(*bounds: Facts) -> tuple[Shape, Shape]:
    vectors = [bound.shape for bound in bounds if len(bound.shape)]
    rows = Shape.of_rank(1) if vectors else Shape((1,))
    for vector in vectors:
        rows = rows.merge(vector)
    return Shape((rows[0] + 1,)), Shape.of_rank(1)


ragged_range.no_grad()


@op(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues, indices: Tindices"
    " -> output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues",
)
def ragged_gather(nested_splits: list[Array], values: Array, indices: Array) -> tuple[list[Array], Array]:
    new_splits, chosen = uniform_splits(indices.shape), indices.ravel()
    for splits in nested_splits:
        if not len(splits) or splits[0] < 0 or (splits[1:] < splits[:-1]).any():
            raise InvalidArgumentError(f"the row splits must rise from 0 or more, but are {splits}")
        check_indices(chosen, len(splits) - 1, "row")
        lengths = splits[1:][chosen] - splits[chosen]
        new_splits.append(splits_of(lengths))
        chosen = concatenated_ranges(splits[chosen], lengths)
    if nested_splits[-1][-1] > len(values):
        raise InvalidArgumentError(f"the row splits end at {nested_splits[-1][-1]}, but there are {len(values)} values")
    reserve(len(chosen) * values[:1].nbytes)
    return new_splits if indices.ndim else new_splits[1:], take(values, chosen)


@ragged_gather.shape
def _(
    nested_splits: list[Facts], values: Facts, indices: Facts, *, OUTPUT_RAGGED_RANK: int
) -> tuple[list[Shape], Shape]:
    check_ragged(nested_splits, values)
    indices.shape.with_rank(OUTPUT_RAGGED_RANK - len(nested_splits) + 1)
    flat_shape = ANY_SHAPE if values.shape.rank is None else values.shape.replace(0, UNKNOWN)
    return [Shape.of_rank(1)] * OUTPUT_RAGGED_RANK, flat_shape


@ragged_gather.grad("params_dense_values")
def _(b: Builder, node: Node, _splits: list[None], dy: Value, *, OUTPUT_RAGGED_RANK: int) -> Slices:
    *nested_splits, values, indices = node.inputs
    _, rows = b.RaggedGather(nested_splits, row_numbers(b, values), indices, OUTPUT_RAGGED_RANK=OUTPUT_RAGGED_RANK)
    return Slices(dy, rows, shape_of(b, values))


@op(
    "RaggedTensorToSparse",
    "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T"
    " -> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
)
def ragged_to_sparse(nested_splits: list[Array], values: Array) -> tuple[Array, Array, list[int]]:
    levels, inner = nested_row_lengths(nested_splits, values), values.shape[1:]
    indices = np.arange(len(levels[0]))[:, None]
    for lengths in levels:
        indices = np.column_stack([indices.repeat(lengths, axis=0), concatenated_ranges(0, lengths)])
    if inner:
        within = unravel(np.arange(math.prod(inner)), inner)
        indices = np.hstack([indices.repeat(len(within), axis=0), np.tile(within, (len(values), 1))])
    return indices, values.ravel(), [len(levels[0]), *(lengths.max(initial=0) for lengths in levels), *inner]


@ragged_to_sparse.shape
def _(nested_splits: list[Facts], values: Facts) -> tuple[Shape, ...]:
    check_ragged(nested_splits, values)
    rank = UNKNOWN if values.shape.rank is None else len(nested_splits) + len(values.shape)
    return sparse_shapes(values.shape.size, rank)


ragged_to_sparse.grad("rt_dense_values")(lambda b, node, _indices, dy, _shape: reshape_like(b, dy, node.inputs[-1]))


def _rows_and_columns(partition: Array, kind: str) -> tuple[Array, Array]:
    """Return the row of each element of one ragged level, and its position within that row."""
    if kind == "ROW_SPLITS":
        lengths = row_lengths(partition, partition[-1]) if len(partition) else partition
        columns = concatenated_ranges(0, lengths)  # first, as it refuses splits that claim too many
        return row_ids_of(lengths), columns
    return partition, concatenated_ranges(0, np.diff(run_starts(partition), append=len(partition)))


@op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors*Tindex -> result: T",
)
def ragged_to_dense(
    shape: Array, values: Array, default: Array, partitions: list[Array], *, row_partition_types: tuple[Partition, ...]
) -> Array:
    levels = list(zip(partitions, row_partition_types, strict=True))
    height = int(levels.pop(0)[0].item()) if row_partition_types[0] == "FIRST_DIM_SIZE" else len(partitions[0]) - 1
    wanted = shape.tolist() if shape.ndim else [-1] * (len(levels) + 1)
    if shape.ndim:
        Shape(UNKNOWN if size == -1 else size for size in wanted).merge(
            (*Shape.of_rank(len(levels) + 1), *values.shape[1:])
        )
    dims = [height if wanted[0] < 0 else wanted[0]]
    # Each element's offset among the result's elements of the same depth; negative where it is cut off.
    reserve(8 * height, f"the offsets of {height:,} rows")
    offsets = np.arange(height)
    offsets[dims[0] :] = -1
    for (partition, kind), width in zip(levels, wanted[1:], strict=False):
        rows, columns = _rows_and_columns(partition, kind)
        check_indices(rows, len(offsets), "row")
        dims.append(int(columns.max(initial=-1)) + 1 if width < 0 else width)
        offsets = np.where(columns < dims[-1], offsets[rows] * dims[-1] + columns, -1)
    if len(offsets) > len(values):
        raise InvalidArgumentError(f"the rows hold {len(offsets)} elements, but there are {len(values)} values")
    reserve(math.prod((*dims, *values.shape[1:])) * values.itemsize)
    dense = np.full((math.prod(dims), *values.shape[1:]), default, values.dtype)
    kept = offsets >= 0 if offsets.min(initial=0) < 0 else slice(None)
    dense[offsets[kept]] = values[: len(offsets)][kept]
    return dense.reshape(*dims, *values.shape[1:])


@ragged_to_dense.shape
def _(
    shape: Facts, values: Facts, default: Facts, partitions: list[Facts], *, row_partition_types: tuple[str, ...]
) -> Shape:
    first, *rest = row_partition_types
    if first == "VALUE_ROWIDS" or "FIRST_DIM_SIZE" in rest or len(partitions) != len(row_partition_types):
        raise InvalidArgumentError(f"{len(partitions)} row partitions cannot be of the kinds {row_partition_types}")
    for partition in partitions[first == "FIRST_DIM_SIZE" :]:
        partition.shape.with_rank(1)
    element = values.shape.with_min_rank(1)[1:]
    fills = zip(list(default.shape.dims or ())[::-1], list(element)[::-1], strict=False)
    if (default.shape.rank or 0) > len(element) or any(differ(size, 1) and differ(size, full) for size, full in fills):
        raise InvalidArgumentError(f"the default of shape {default.shape} cannot fill elements of shape {element}")
    result = Shape((*Shape.of_rank(len(partitions) + (first == "ROW_SPLITS")), *element))
    if shape.shape.rank != 0 and shape.shape.is_static:
        result = result.merge(UNKNOWN if size == -1 else size for size in shape.ints())
    if first == "ROW_SPLITS" and shape.const is not None and result[0] is UNKNOWN:
        result = result.replace(0, partitions[0].shape.with_rank(1)[0] - 1)
    return result


@ragged_to_dense.grad("values", "default_value")
def _(b: Builder, node: Node, dy: Value, *, row_partition_types: tuple[str, ...]) -> tuple[Value, Value]:
    _, values, default, *partitions = node.inputs
    depth = len(partitions) + (row_partition_types[0] == "ROW_SPLITS")
    sizes = sizes_between(b, node.output(), 0, depth)
    rows = b.RaggedTensorToTensor(
        sizes, row_numbers(b, values), -1, partitions, row_partition_types=row_partition_types
    )
    unfilled = b.UnsortedSegmentSum(dy, b.SelectV2(b.Less(rows, 0), 0, -1), 1)
    d_default = unbroadcast(b, unfilled, default, unfilled.shape)
    return sum_into_rows(b, dy, rows, values), reshape_like(b, d_default, default)


@op(
    "RaggedFillEmptyRows",
    "value_rowids: int64, values: T, nrows: int64, default_value: T"
    " -> output_value_rowids: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
)
def ragged_fill_empty_rows(rows: Array, values: Array, height: Array, default: Array) -> tuple[Array, ...]:
    indices, *rest = fill_empty_rows(rows[:, None], values, int(height), default)
    return indices[:, 0], *rest


@ragged_fill_empty_rows.shape
def _(rows: Facts, values: Facts, height: Facts, default: Facts) -> tuple[Shape, ...]:
    height.shape.with_rank(0).merge(default.shape)
    return Shape.of_rank(1), Shape.of_rank(1), Shape((height.scalar(),)), rows.shape.with_rank(1).merge(values.shape)


ragged_fill_empty_rows.grad("values", "default_value")(filled_rows_gradient)
