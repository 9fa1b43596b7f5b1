"""Sums, products, extremes and means of segments, whose ids are sorted or come in any order."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.emit.emitter import END
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.op import Op
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.combining import combine_rows
from thawgraph.ops.arrays.common import check_indices, scalar, slice_shape
from thawgraph.ops.arrays.emitting import REDUCTIONS, as_int64, count_into, dims_from, scatter_rows
from thawgraph.ops.calculus import as_column, conjugate, indicator, rows_or_zeros, size_along
from thawgraph.ops.numerics import divide_towards_zero
from thawgraph.shapes import UNKNOWN, Shape

_COUNTED = "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T"
_CHEAPER_THAN_A_BOUNDARY = 4096  # elements that the engine scatters in the time that leaving a cluster takes


def _reduce(data: Array, ids: Array, count: int, combine: np.ufunc, initial: Any) -> Array:
    """Reduce the slices of each segment, starting from `initial`. Slices with a negative id are dropped."""
    shape = data.shape[ids.ndim :]
    ids, rows = ids.ravel(), data.reshape(ids.size, math.prod(shape))
    reserve(int(count) * rows.shape[1] * data.itemsize)
    result = np.full((count, rows.shape[1]), initial, data.dtype)
    if rows.size:
        if ids.min() < 0:
            ids, rows = ids[ids >= 0], rows[ids >= 0]
        check_indices(ids, count, "segment id")
        combine_rows(result, ids, rows, combine)
    return result.reshape(count, *shape)


def _initial(combine: np.ufunc, dtype: DType) -> Any:
    """Return what an empty segment holds, if its ids are unsorted. For extremes it is finite."""
    if combine.identity is not None:
        return combine.identity
    if dtype.is_floating:  # `finfo` does not know bfloat16
        return np.nextafter(*np.array([-np.inf if combine is np.maximum else np.inf, 0], dtype.numpy))
    return np.iinfo(dtype.numpy).min if combine is np.maximum else np.iinfo(dtype.numpy).max


def _check_sorted(ids: Array) -> None:
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise InvalidArgumentError(f"the segment ids must be sorted and not negative, but are {ids}")


def _counted_shape(data: Facts, ids: Facts, num_segments: Facts) -> Shape:
    return Shape((scalar(num_segments), *slice_shape(data.shape, ids.shape)))


def _sorted_shape(data: Facts, ids: Facts) -> Shape:
    count = UNKNOWN if ids.const is None else int(ids.const.max(initial=-1)) + 1
    return Shape((count, *slice_shape(data.shape, ids.shape.with_rank(1))))


def _declare(name: str, combine: np.ufunc, gradient: Callable[[Builder, Node, Value], Value]) -> Op:
    """Declare the three forms of one reduction, and return the unsorted one."""

    @op(f"UnsortedSegment{name}", _COUNTED, widen=True)
    def unsorted(data: Array, ids: Array, num_segments: Array, *, T: DType) -> Array:
        return _reduce(data, ids, int(num_segments), combine, _initial(combine, T))

    @op(f"Segment{name}V2", _COUNTED, widen=True)
    def counted(data: Array, ids: Array, num_segments: Array, *, T: DType) -> Array:
        _check_sorted(ids)
        return unsorted(data, ids, num_segments, T=T)

    @op(f"Segment{name}", "data: T, segment_ids: Tindices -> output: T", widen=True)
    def plain(data: Array, ids: Array) -> Array:
        return _reduce_sorted(data, ids, combine)

    @unsorted.export
    @counted.export
    def _(e: Emitter, data: Symbol, ids: Symbol, num_segments: Symbol, *, T: DType) -> Symbol:
        count = e.reshape(as_int64(e, num_segments), [1])
        return _emit_segments(e, data, ids, e.fail_if(e.Less(count, 0), count), combine, _initial(combine, T))

    plain.export(lambda e, data, ids: _emit_sorted(e, data, ids, combine)[0])
    unsorted.shape(_counted_shape)
    counted.shape(_counted_shape)
    plain.shape(_sorted_shape)
    for declared in (unsorted, counted, plain):
        declared.grad("data")(gradient)
    return unsorted


def _reduce_sorted(data: Array, ids: Array, combine: np.ufunc) -> Array:
    """An empty segment gives one for a product, and zero for all else."""
    _check_sorted(ids)
    count = int(ids.max(initial=-1)) + 1
    if combine.identity is not None:
        return _reduce(data, ids, count, combine, combine.identity)
    width = math.prod(data.shape[1:])
    reserve(count * width * data.itemsize)
    result = np.zeros((count, *data.shape[1:]), data.dtype)
    result[ids] = data  # any member is a good start for an extreme
    combine_rows(result.reshape(count, width), ids, data.reshape(len(ids), width), combine)
    return result


def _emit_segments(e: Emitter, data: Symbol, ids: Symbol, count: Symbol, combine: np.ufunc, initial: Any) -> Symbol:
    # Row 0 takes the slices with negative ids, and is then dropped.
    tail, places = dims_from(e, data, len(ids.shape)), e.Max(e.Add(as_int64(e, ids), 1), 0)

    def scatter(start: Symbol, rows: Symbol, reduction: str) -> Symbol:
        blank = e.Expand(start, e.vector([e.Add(count, 1), *tail]))
        return e.Slice(scatter_rows(e, blank, places, rows, tail, reduction), [1], [END])

    result = scatter(e.constant(initial, data.dtype), data, REDUCTIONS[combine])
    if combine.identity is None and data.dtype.is_floating:  # the engine's extremes skip NaN
        result = e.Add(result, scatter(e.constant(0, data.dtype), e.Where(e.IsNaN(data), data, 0), "add"))
    return result


def _emit_sorted(e: Emitter, data: Symbol, ids: Symbol, combine: np.ufunc) -> tuple[Symbol, Symbol]:
    """Return the reduced segments, and the number of members of each, as a column."""
    ids = as_int64(e, ids)
    count = e.Add(e.Gather(e.Concat(e.constant([-1], dtypes.int64), ids, axis=0), [-1]), 1)
    members = e.Reshape(count_into(e, ids, e.constant(1, dtypes.int64), count), [-1, *[1] * (len(data.shape) - 1)])
    if combine.identity is not None:
        return _emit_segments(e, data, ids, count, combine, combine.identity), members
    start = _initial(combine, data.dtype) * (math.inf if data.dtype.is_floating else 1)
    return e.Where(e.Equal(members, 0), 0, _emit_segments(e, data, ids, count, combine, start)), members


def _of_its_segment(b: Builder, node: Node, per_segment: Value) -> Value:
    """Give each slice the entry of its segment, and a dropped one zeros."""
    ids = node.inputs[1]
    if not node.op.startswith("Unsorted") or (ids.const is not None and (ids.const >= 0).all()):
        return b.GatherV2(per_segment, ids, 0)
    return rows_or_zeros(b, per_segment, ids)


def _per_segment(b: Builder, node: Node, reduction: str, data: Value) -> Value:
    return getattr(b, f"UnsortedSegment{reduction}")(data, node.inputs[1], size_along(b, node.output(), 0))


def _extreme_gradient(b: Builder, node: Node, dy: Value) -> Value:
    """Elements that tie share it equally."""
    wins = b.Equal(node.inputs[0], _of_its_segment(b, node, node.output()))
    count = b.Maximum(_per_segment(b, node, "Sum", indicator(b, wins, dy)), 1)
    return b.SelectV2(wins, _of_its_segment(b, node, b.RealDiv(dy, count)), 0)


def _product_gradient(b: Builder, node: Node, dy: Value) -> Value:
    """Each element gets the product of the others: those that are not zero, unless one of the others is."""
    x = conjugate(b, node.inputs[0])
    is_zero = b.Equal(x, 0)
    factors, zeros = b.SelectV2(is_zero, 1, x), b.Cast(is_zero, DstT=dtypes.int32)
    has_no_other_zero = b.Equal(_of_its_segment(b, node, _per_segment(b, node, "Sum", zeros)), zeros)
    scaled = _of_its_segment(b, node, b.Mul(dy, _per_segment(b, node, "Prod", factors)))
    return b.SelectV2(has_no_other_zero, b.RealDiv(scaled, factors), 0)


unsorted_segment_sum = _declare("Sum", np.add, _of_its_segment)
_declare("Prod", np.multiply, _product_gradient)
_declare("Max", np.maximum, _extreme_gradient)
_declare("Min", np.minimum, _extreme_gradient)


@unsorted_segment_sum.lower
def _(e: Emitter, data: Symbol, ids: Symbol, num_segments: Symbol) -> Symbol:
    # The engine's quick ScatterND races where ids repeat, and ScatterElements is twenty times slower than the kernel.
    slices = data.shape[len(ids.shape) :].static()
    width = math.prod(slices)
    if width == 0 or not (width == 1 or data.shape.size <= _CHEAPER_THAN_A_BOUNDARY):
        raise Decline("the engine's scatter is slower than the kernel")
    count = e.reshape(as_int64(e, num_segments), [1])
    count = count if count.const is not None else e.fail_if(e.Less(count, 0), count)
    # Row 0 takes the slices with negative ids, and is then dropped.
    places = e.reshape(e.Max(e.Add(as_int64(e, ids), 1), 0), [-1, 1])
    rows = e.reshape(guards.starting_with(e, data, ids), [-1, width])
    blank = e.Expand(e.constant(0, data.dtype), e.vector([e.Add(count, 1), width]))
    sums = e.ScatterElements(blank, places if width == 1 else e.Expand(places, [1, width]), rows, reduction="add")
    return e.reshape(e.Slice(sums, [1], [END]), [count, *slices])


@op("SegmentMean", "data: T, segment_ids: Tindices -> output: T", widen=True)
def segment_mean(data: Array, ids: Array) -> Array:
    sums = _reduce_sorted(data, ids, np.add)
    counts = np.maximum(np.bincount(ids), 1).astype(data.dtype).reshape(-1, *[1] * (data.ndim - 1))
    return divide_towards_zero(sums, counts) if data.dtype.kind in "iu" else sums / counts


segment_mean.shape(_sorted_shape)


@segment_mean.export
def _(e: Emitter, data: Symbol, ids: Symbol) -> Symbol:
    sums, members = _emit_sorted(e, data, ids, np.add)
    return e.Div(sums, e.cast(e.Max(members, 1), data.dtype))


@segment_mean.grad("data")
def _(b: Builder, node: Node, dy: Value) -> Value:
    counts = b.Maximum(_per_segment(b, node, "Sum", b.OnesLike(node.inputs[1])), 1)
    return _of_its_segment(b, node, b.RealDiv(dy, as_column(b, b.Cast(counts, DstT=dy.dtype), dy)))
