"""Ops whose output sizes depend on the values: where elements are true, which are distinct, which belong together."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import check_indices, check_operands, slice_shape, vector, zeros
from thawgraph.ops.arrays.emitting import dims_from
from thawgraph.ops.calculus import (
    as_extent,
    count_between,
    flattened,
    rank_of,
    reshape_like,
    row_numbers,
    rows_or_zeros,
    sum_into_rows,
)
from thawgraph.shapes import UNKNOWN, Dim, NotKnown, Shape, known

_VECTOR = Shape.of_rank(1)


@op("Where", "input: T -> index: int64")
def where(x: Array) -> Array:
    places = np.flatnonzero(x)  # much quicker than `nonzero` in several dimensions
    return places[:, None] if x.ndim == 1 else np.stack(np.unravel_index(places, x.shape), 1)


@where.shape
def _(x: Facts) -> Shape:
    return Shape([UNKNOWN, x.shape.with_min_rank(1).rank or UNKNOWN])


@where.lower
def _(e: Emitter, x: Symbol) -> Symbol:
    if x.shape.rank is None:
        raise Decline("the input may be a scalar, which the engine would take for a vector")
    return e.transpose(e.NonZero(x), [1, 0])


@op("UnravelIndex", "indices: Tidx, dims: Tidx -> output: Tidx")
def unravel_index(indices: Array, dims: Array) -> Array:
    sizes = dims.tolist()
    if any(size <= 0 for size in sizes) or math.prod(sizes) > np.iinfo(dims.dtype).max:
        raise InvalidArgumentError(f"the sizes {sizes} must be positive, with a product that fits {dims.dtype}")
    if not indices.size:
        raise InvalidArgumentError("there must be at least one index")
    check_indices(indices, math.prod(sizes))
    return np.array(np.unravel_index(indices, sizes))


@unravel_index.shape
def _(indices: Facts, dims: Facts) -> Shape:
    if len(indices.shape) > 1:
        raise InvalidArgumentError(f"the indices must be a scalar or a vector, but have shape {indices.shape}")
    return Shape((dims.shape.with_rank(1)[0], *indices.shape))


@op("UniqueWithCountsV2", "x: T, axis: Taxis -> y: T, idx: out_idx, count: out_idx", widen=True)
def unique_with_counts_v2(x: Array, axis: Array, *, out_idx: DType = dtypes.int32) -> tuple[Array, Array, Array]:
    check_operands(unique_with_counts_v2, x, axis)
    along = axis.item() if axis.size else 0
    keys = x if x.ndim == 1 else _slice_keys(np.moveaxis(x, along, 0))
    firsts, numbers = _number_in_order(keys)
    return x.take(firsts, along), numbers, np.bincount(numbers, minlength=len(firsts))


def _number_in_order(keys: Array) -> tuple[Array, Array]:
    """Number the distinct keys by first appearance; return those places, and each key's number. No NaN is equal."""
    if keys.dtype.kind == "O":
        seen: dict[bytes, int] = {}
        first_twin = np.array([seen.setdefault(key, place) for place, key in enumerate(keys.tolist())], np.intp)
    else:
        order = keys.argsort()
        ranked = keys[order]
        is_new = np.ones(len(keys), bool)
        is_new[1:] = ranked[1:] != ranked[:-1]
        first_twin = np.empty(len(keys), np.intp)
        first_twin[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[is_new.cumsum() - 1]
    is_first = first_twin == np.arange(len(keys))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first_twin]


def _slice_keys(slices: Array) -> Array:
    """Return a key for each slice along the first axis, equal only for equal slices."""
    if not slices.size:
        return np.zeros(len(slices), np.intp)
    rows = _number_in_order(slices.ravel())[1].reshape(len(slices), -1)
    return rows.view(f"V{rows[0].nbytes}").ravel()


@unique_with_counts_v2.shape
def _(x: Facts, axis: Facts) -> tuple[Shape, Shape, Shape]:
    axes = vector(axis)
    if len(axes) > 1:
        raise InvalidArgumentError(f"expected at most one axis, but got {axes}")
    shape, along = (x.shape, axes[0]) if axes else (x.shape.with_rank(1), 0)
    if not isinstance(along, int):
        return Shape.of_rank(len(shape)), _VECTOR, _VECTOR
    return shape.replace(along, UNKNOWN), Shape([shape[along]]), _VECTOR


@unique_with_counts_v2.grad("x")
def _(b: Builder, node: Node, dy: Value, *_numbers: None) -> Value:
    """Of equal elements, the first gets it."""
    (x, axis), (_, numbers, counts) = node.inputs, node.outputs
    along, places = as_extent(b, b.Sum(axis, 0)), row_numbers(b, numbers)
    firsts = b.UnsortedSegmentMin(places, numbers, b.Size(counts))
    is_first = b.Equal(b.GatherV2(firsts, numbers, 0), places)
    spread = b.SelectV2(b.Equal(b.Range(0, rank_of(b, x), 1), b.FloorMod(along, rank_of(b, x))), -1, 1)
    return b.SelectV2(b.Reshape(is_first, spread), b.GatherV2(dy, numbers, along), 0)


@unique_with_counts_v2.export
def _(e: Emitter, x: Symbol, axis: Symbol, *, out_idx: DType) -> tuple[Symbol, ...]:
    if x.shape.rank != 1:
        raise Decline("only the elements of a vector can be told apart")
    x = e.fail_if(e.IsNaN(x), x) if x.dtype.is_floating else x  # it would upset the engine's sorted map
    values, _, numbers, counts = e.emit("Unique", [x], 4, sorted=0)
    return values, e.cast(numbers, out_idx), e.cast(counts, out_idx)


@composite("UniqueV2", "x: T, axis: Taxis -> y: T, idx: out_idx")
def unique_v2(b: Builder, x: Value, axis: Value, *, out_idx: DType = dtypes.int32) -> tuple[Value, ...]:
    return b.UniqueWithCountsV2(x, axis, out_idx=out_idx)[:2]


@composite("UniqueWithCounts", "x: T -> y: T, idx: out_idx, count: out_idx")
def unique_with_counts(b: Builder, x: Value, *, out_idx: DType = dtypes.int32) -> tuple[Value, ...]:
    return b.UniqueWithCountsV2(x, np.empty(0, np.int64), out_idx=out_idx)


@composite("Unique", "x: T -> y: T, idx: out_idx")
def unique(b: Builder, x: Value, *, out_idx: DType = dtypes.int32) -> tuple[Value, ...]:
    return b.UniqueWithCountsV2(x, np.empty(0, np.int64), out_idx=out_idx)[:2]


@op("ListDiff", "x: T, y: T -> out: T, idx: out_idx", widen=True)
def list_diff(x: Array, y: Array, *, out_idx: DType = dtypes.int32) -> tuple[Array, Array]:
    if x.dtype.kind == "O":  # `isin` would compare every pair of strings
        unwanted = set(y.tolist())
        kept = np.flatnonzero([item not in unwanted for item in x.tolist()])
    else:
        kept = np.flatnonzero(np.isin(x, y, invert=True))
    return x[kept], kept


@list_diff.shape
def _(x: Facts, y: Facts) -> tuple[Shape, Shape]:
    x.shape.with_rank(1), y.shape.with_rank(1)
    return _VECTOR, _VECTOR


list_diff.grad("x")(lambda b, node, dy, _places: sum_into_rows(b, dy, node.output(1), node.inputs[0]))


@op("DynamicPartition", "data: T, partitions: int32 -> outputs: num_partitions*T")
def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    check_indices(partitions, num_partitions, "partition")
    labels = partitions.ravel().astype(np.min_scalar_type(num_partitions))  # narrow keys get a radix sort
    grouped = data.reshape(labels.size, *data.shape[partitions.ndim :])[labels.argsort(kind="stable")]
    return np.split(grouped, np.bincount(labels, minlength=num_partitions).cumsum()[:-1])


@dynamic_partition.shape
def _(data: Facts, partitions: Facts, *, num_partitions: int) -> list[Shape]:
    return [Shape((UNKNOWN, *slice_shape(data.shape, partitions.shape)))] * num_partitions


@dynamic_partition.export
def _(e: Emitter, data: Symbol, partitions: Symbol, *, num_partitions: int) -> list[Symbol]:
    labels = e.Reshape(partitions, [-1])
    labels = e.fail_if(e.Or(e.Less(labels, 0), e.GreaterOrEqual(labels, num_partitions)), labels)
    rows = e.reshape(data, [e.Shape(labels), *dims_from(e, data, len(partitions.shape))])
    return [e.Gather(rows, e.Reshape(e.NonZero(e.Equal(labels, label)), [-1])) for label in range(num_partitions)]


@dynamic_partition.grad("data")
def _(b: Builder, node: Node, dys: list[Value], *, num_partitions: int) -> Value:
    data, partitions = node.inputs
    numbers = b.Range(0, count_between(b, partitions), 1)
    places = b.DynamicPartition(numbers, flattened(b, partitions), num_partitions=num_partitions)
    return reshape_like(b, b.DynamicStitch(places, dys), data)


@op("DynamicStitch ParallelDynamicStitch", "indices: N*int32, data: N*T -> merged: T")
def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    """The last of several slices for one place wins. Places that get none are zero."""
    length, slice_sizes = _stitched_length(indices), data[0].shape[indices[0].ndim :]
    reserve(length * math.prod(slice_sizes) * data[0].itemsize)
    merged = zeros((length, *slice_sizes), data[0].dtype)
    for places, slices in zip(indices, data, strict=True):
        check_indices(places, length)
        merged[places.ravel()] = slices.reshape(places.size, *merged.shape[1:])
    return merged


def _stitched_length(indices: list[Array]) -> int:
    return 1 + max(int(places.max(initial=-1)) for places in indices)


@dynamic_stitch.shape
def _(indices: list[Facts], data: list[Facts]) -> Shape:
    slices = (slice_shape(part.shape, places.shape) for places, part in zip(indices, data, strict=True))
    is_constant = all(places.const is not None for places in indices)
    length: Dim = _stitched_length([places.value() for places in indices]) if is_constant else UNKNOWN
    return Shape((length, *functools.reduce(Shape.merge, slices)))


@dynamic_stitch.fold
def _(indices: list[Facts], data: list[Facts]) -> Array | None:
    """Let partly known shapes through: the gradient of a reduction stitches the shape that keeps its axes."""
    if not data[0].dtype.is_integer or all(part.partial is None for part in data):
        return None
    places = _last_sources(indices)
    elements = np.array([item for part in data for item in part.ints()], object)
    return elements.reshape(-1, *data[0].shape[len(indices[0].shape) :].static())[places]


@dynamic_stitch.lower
def _(e: Emitter, indices: list[Symbol], data: list[Symbol]) -> Symbol:
    rows = [
        e.reshape(
            guards.starting_with(e, part, places), [known(places.shape.size), *dims_from(e, part, len(places.shape))]
        )
        for places, part in zip(indices, data, strict=True)
    ]
    return e.Gather(e.concat(guards.alike(e, rows, 0), 0), _last_sources(indices))


@dynamic_stitch.grad("data")
def _(b: Builder, node: Node, dy: Value) -> list[Value]:
    """A slice that a later one replaced gets zeros."""
    indices = node.inputs[: len(node.inputs) // 2]
    if all(places.const is not None for places in indices):
        everywhere = np.concatenate([places.value().ravel() for places in indices])
        if len(np.unique(everywhere)) == len(everywhere):
            return [b.GatherV2(dy, places, 0) for places in indices]
    numbers, start = [], b.constant(0)
    for places in indices:
        stop = b.AddV2(start, count_between(b, places))
        numbers.append(reshape_like(b, b.Range(start, stop, 1), places))
        start = stop
    winners = b.DynamicStitch(indices, numbers)
    pairs = zip(indices, numbers, strict=True)
    return [rows_or_zeros(b, dy, b.SelectV2(b.Equal(b.GatherV2(winners, p, 0), own), p, -1)) for p, own in pairs]


def _last_sources(indices: Sequence[Facts]) -> Array:
    """Return, for each place of a stitch, the number of the slice that ends up there."""
    places = np.concatenate([part.value().ravel() for part in indices])
    distinct, from_the_end = np.unique(places[::-1], return_index=True)
    if (distinct != np.arange(len(distinct))).any():
        raise NotKnown("some places get no slice")
    return len(places) - 1 - from_the_end
