"""Ops that reduce some axes of a tensor to one value, or to the place of one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.op import Op
from thawgraph.ir.registry import op
from thawgraph.ops.math.reduction_gradients import (
    extreme_gradient,
    mean_gradient,
    norm_gradient,
    product_gradient,
    sum_gradient,
)
from thawgraph.ops.numerics import divide_towards_zero
from thawgraph.shapes import UNKNOWN, Shape, known, normalize_axis

Axes: TypeAlias = tuple[int, ...]
Reducer: TypeAlias = Callable[[Array, Axes, bool], Any]
Lowering: TypeAlias = Callable[[Emitter, Symbol, Axes, bool], Symbol]


def _normalize(axes: Iterable[int], rank: int) -> Axes:
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) < len(normalized):
        raise InvalidArgumentError(f"the axes {list(normalized)} name one axis twice")
    return normalized


def _reduced_shape(x: Facts, axes: Facts, *, keep_dims: bool) -> Shape:
    rank = len(x.shape)
    if axes.const is None and keep_dims:
        return Shape(1 if size == 1 else UNKNOWN for size in x.shape)
    if axes.const is None:
        if (count := known(axes.shape.size)) > rank:
            raise InvalidArgumentError(f"{count} axes cannot be reduced in the shape {x.shape}")
        return Shape.of_rank(rank - count)
    gone = _normalize(axes.const.ravel().tolist(), rank)
    return Shape(1 if axis in gone else size for axis, size in enumerate(x.shape) if keep_dims or axis not in gone)


def _reduction(name: str, reduce: Reducer, lower: Lowering, dtype: str = "T", on_shapes: bool = False) -> Op:
    @op(name, f"input: {dtype}, reduction_indices: Tidx -> output: {dtype}", widen=True, partial_ports=int(on_shapes))
    def kernel(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        return reduce(x, tuple(axes.ravel().tolist()), keep_dims)

    kernel.shape(_reduced_shape)

    @kernel.lower
    def _(e: Emitter, x: Symbol, axes: Symbol, *, keep_dims: bool) -> Symbol:
        if name == "Sum" and axes.const is None and keep_dims and x.dtype.is_floating:
            return _lower_unbroadcasting(e, x, axes)
        if name == "Sum" and axes.const is None and e.is_export and x.dtype.is_floating:
            return e.ReduceSum(x, e.reshape(e.cast(axes, dtypes.int64), [-1]), keepdims=0, noop_with_empty_axes=1)
        return lower(e, x, _normalize(axes.value().ravel().tolist(), len(x.shape)), keep_dims)

    return kernel


def _with_ufunc(ufunc: np.ufunc) -> Reducer:
    return lambda x, axes, keep_dims: ufunc.reduce(x, axes, x.dtype, keepdims=keep_dims)


def _lower_total(onnx_op: str, e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    if e.is_export and x.dtype is dtypes.int32:  # so that it wraps around, and does not fail, past 2**30
        return e.cast(_lower_total(onnx_op, e, e.cast(x, dtypes.int64), axes, keep_dims), x.dtype)
    total = e.reduce(onnx_op, x, axes, keep_dims)
    if x.dtype.is_floating or not axes:
        return total
    # The engine totals integers as doubles and clamps, where TensorFlow is exact and wraps around.
    bound = e.reduce(onnx_op, e.Abs(e.cast(x, dtypes.float32)), axes, keep_dims)
    return e.fail_if(e.Not(e.Less(bound, 2.0**30 if x.dtype is dtypes.int32 else 2.0**52)), total)


def _lower_unbroadcasting(e: Emitter, x: Symbol, axes: Symbol) -> Symbol:
    """Sum along axes that are found at run time, as gradients do where a size may have been broadcast."""
    rank = len(x.shape)
    if not rank or axes.shape.rank != 1:
        raise Decline("the axes are not known")
    given = e.cast(axes, dtypes.int64)
    places = e.Mod(e.fail_if(e.Or(e.Less(given, -rank), e.GreaterOrEqual(given, rank)), given), rank)
    mentions = e.ReduceSum(e.cast(e.Equal(e.Unsqueeze(places, [1]), np.arange(rank)), dtypes.int64), [0])
    stored, where = e.stored(x)
    places = e.Gather(np.array(where, np.int64), e.fail_if(e.Greater(mentions, 1), places))
    total = e.ReduceSum(stored, places, keepdims=1, noop_with_empty_axes=1)
    total.shape = Shape.of_rank(rank)
    return e.transpose(total, where)


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _max(x: Array, axes: Axes, keep_dims: bool) -> Array:
    return x.max(axes, keepdims=keep_dims, initial=_limits(x.dtype)[0])


def _min(x: Array, axes: Axes, keep_dims: bool) -> Array:
    return x.min(axes, keepdims=keep_dims, initial=_limits(x.dtype)[1])


def _lower_extreme(onnx_op: str, e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    if not x.dtype.is_floating:
        return e.reduce(onnx_op, guards.not_empty_on_old_engines(e, x), axes, keep_dims)
    extreme = e.reduce(onnx_op, x, axes, keep_dims)
    # The engine's reduction may skip a NaN. The sum of magnitudes keeps it, and otherwise lies beyond the extreme.
    bound = e.reduce("ReduceSum", e.Abs(x), axes, keep_dims)
    return e.Min(extreme, bound) if onnx_op == "ReduceMax" else e.Max(extreme, e.Neg(bound))


def _mean(x: Array, axes: Axes, keep_dims: bool) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind not in "iu":
        return np.sum(x, axes, keepdims=keep_dims) / count
    total = np.sum(x, axes, f"{x.dtype.kind}8", keepdims=keep_dims)
    return divide_towards_zero(total, np.asarray(max(count, 1), total.dtype))


def _lower_mean(e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    stored, where = e.stored(x)
    is_feature_map = x.perm and x.dtype is dtypes.float32 and len(where) == 4 and stored.shape[1] > 0
    if is_feature_map and sorted(where[axis] for axis in axes) == [2, 3]:
        pooled = e.GlobalAveragePool(stored)  # stays in the blocked layout of the engine's convolutions
        pooled.shape = Shape((*stored.shape[:2], 1, 1))
        return e.transpose(pooled, where) if keep_dims else e.squeeze(e.transpose(pooled, where), axes)
    if not x.dtype.is_floating and not e.is_export:
        raise Decline("the engine rounds the mean of integers in another way")
    if not x.dtype.is_floating:
        total = _lower_total("ReduceSum", e, e.cast(x, dtypes.int64), axes, keep_dims)
        count = e.ReduceProd(e.vector([1, *(e.dim(x, axis) for axis in axes)]), keepdims=0)
        return e.cast(e.Div(total, e.Max(count, 1)), x.dtype)
    if all(x.shape[axis] > 0 for axis in axes):
        return e.reduce("ReduceMean", x, axes, keep_dims)
    # The mean of nothing is NaN, which the division gives and ReduceMean does not.
    count = e.ReduceProd(e.vector([e.dim(x, axis) for axis in axes]), keepdims=0)
    count.shape = Shape(())
    return e.Div(e.reduce("ReduceSum", x, axes, keep_dims), e.cast(count, x.dtype))


def _norm(x: Array, axes: Axes, keep_dims: bool) -> Array:
    return np.sqrt(np.sum(x * np.conj(x), axes, x.dtype, keepdims=keep_dims))


def _lower_norm(e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    return e.Sqrt(e.reduce("ReduceSum", e.Mul(x, x), axes, keep_dims))


def _lower_any(e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    return e.Greater(e.reduce("ReduceSum", e.cast(x, dtypes.float32), axes, keep_dims), 0)


def _lower_all(e: Emitter, x: Symbol, axes: Axes, keep_dims: bool) -> Symbol:
    return e.Not(_lower_any(e, e.Not(x), axes, keep_dims))


_reduction("Sum", _with_ufunc(np.add), functools.partial(_lower_total, "ReduceSum")).grad("input")(sum_gradient)
_reduction("Prod", _with_ufunc(np.multiply), functools.partial(_lower_total, "ReduceProd"), on_shapes=True).grad(
    "input"
)(product_gradient)
_reduction("Mean", _mean, _lower_mean).grad("input")(mean_gradient)
_reduction("Max", _max, functools.partial(_lower_extreme, "ReduceMax")).grad("input")(extreme_gradient)
_reduction("Min", _min, functools.partial(_lower_extreme, "ReduceMin")).grad("input")(extreme_gradient)
_reduction("EuclideanNorm", _norm, _lower_norm).grad("input")(norm_gradient)
_reduction("Any", _with_ufunc(np.logical_or), _lower_any, "bool")
_reduction("All", _with_ufunc(np.logical_and), _lower_all, "bool")


def _place_shape(x: Facts, dimension: Facts) -> Shape:
    rank = len(x.shape.with_min_rank(1))
    if not isinstance(axis := dimension.scalar(), int):
        return Shape.of_rank(rank - 1)
    if x.shape[axis] == 0:
        raise InvalidArgumentError(f"axis {axis} of the shape {x.shape} is empty")
    return x.shape.replace(axis)


def _place_of_extreme(name: str, is_max: bool) -> None:
    """The first of equals wins. NaN and the far infinity count as the worst finite number, as in TensorFlow."""

    def worst(dtype: DType) -> float:
        largest = 3.3895313892515355e38 if dtype is dtypes.bfloat16 else float(np.finfo(dtype.numpy).max)
        return -largest if is_max else largest

    @op(name, "input: T, dimension: Tidx -> output: output_type", widen=True)
    def kernel(x: Array, dimension: Array, *, T: DType, output_type: DType = dtypes.int64) -> Array:
        if T.is_floating:
            x = np.fmax(x, worst(T)) if is_max else np.fmin(x, worst(T))
        return x.argmax(dimension.item()) if is_max else x.argmin(dimension.item())

    kernel.shape(_place_shape)

    @kernel.lower
    def _(e: Emitter, x: Symbol, dimension: Symbol, *, output_type: DType) -> Symbol:
        axis = normalize_axis(known(dimension.scalar()), len(x.shape))
        if x.dtype.is_floating:
            is_better = e.Greater(x, worst(x.dtype)) if is_max else e.Less(x, worst(x.dtype))
            x = e.Where(is_better, x, worst(x.dtype))
        stored, where = e.stored(x)
        places = getattr(e, name)(stored, axis=where[axis], keepdims=1)
        places.shape = stored.shape.replace(where[axis], 1)
        return e.cast(e.squeeze(e.transpose(places, where), [axis]), output_type)


_place_of_extreme("ArgMax", is_max=True)
_place_of_extreme("ArgMin", is_max=False)
