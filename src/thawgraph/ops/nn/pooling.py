"""Max and average pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError, NoGradientError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.calculus import options_of, shape_of
from thawgraph.ops.layout import from_channels_last, pack_shape, spatial, to_channels_last, unpack_shape
from thawgraph.ops.nn.window import (
    AnyPadding,
    Format2D,
    Format3D,
    Ints,
    Padding,
    Window,
    spatial_attribute,
    spatial_pads,
)
from thawgraph.ops.nn.window_lowering import fitting, pad_same, padding_attribute
from thawgraph.shapes import UNKNOWN, Shape, exact_div, known


def pool_window(
    ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str, explicit_paddings: Ints = ()
) -> Window:
    sizes = spatial_attribute("ksize", ksize, data_format)
    pads = spatial_pads(padding, explicit_paddings, data_format)
    window = Window(sizes, spatial_attribute("strides", strides, data_format), None, pads)
    if any(max(axis.pads or (0,)) >= axis.size for axis in window.axes):
        raise InvalidArgumentError(
            f"the paddings {list(explicit_paddings)} must be smaller than the window {list(sizes)}"
        )
    return window


def pooled_shape(shape: Shape, window: Window, data_format: str) -> Shape:
    batch, *lengths, channels = unpack_shape(shape, data_format)
    return pack_shape(data_format, batch, *window.output_sizes(lengths), channels)


def lowest(dtype: np.dtype[Any]) -> Any:
    return np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min


def reduce_windows(ufunc: np.ufunc, window: Window, x: Array, fill: Any) -> Array:
    patches, rank = window.patches(x, fill), len(window.axes)
    if math.prod(window.sizes) > math.prod(patches.shape[1 : rank + 1]):  # few large windows, as in global pooling
        return ufunc.reduce(patches, axis=tuple(range(rank + 1, 2 * rank + 1)))
    taps = (patches[tap] for _, tap in window.taps())
    result = next(taps).copy()
    for other in taps:
        ufunc(result, other, out=result)
    return result


def window_counts(window: Window, lengths: Ints) -> Array:
    """Return how many elements of each window are not padding, as [*positions, 1]."""
    counts = []
    for axis, length, (before, _) in zip(window.axes, lengths, window.padding(lengths) or (), strict=True):
        starts = np.arange(known(axis.output_size(length))) * axis.stride - before
        counts.append(np.minimum(starts + known(axis.size), length) - np.maximum(starts, 0))
    return functools.reduce(np.multiply.outer, counts)[..., None]


def _depth_window(ksize: Sequence[int], strides: Sequence[int], data_format: str) -> int:
    """Return the window's size across the channels; above 1, it may span no other axis."""
    axis = data_format.index("C")
    if len(ksize) != len(data_format) or len(strides) != len(data_format) or ksize[axis] <= 1:
        return 1
    if strides[axis] != ksize[axis] or set(spatial(ksize, data_format)) | {ksize[0], strides[0]} != {1}:
        raise InvalidArgumentError(
            f"pooling across channels needs a stride equal to the window, and no other pooling, "
            f"but ksize is {list(ksize)} and strides is {list(strides)}"
        )
    return ksize[axis]


@op("MaxPool", "input: T -> output: T", widen=True)
def max_pool(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
) -> Array:
    x = to_channels_last(x, data_format)
    if (depth := _depth_window(ksize, strides, data_format)) > 1:
        y = x.reshape(*x.shape[:-1], x.shape[-1] // depth, depth).max(-1)
    else:
        window = pool_window(ksize, strides, padding, data_format, explicit_paddings)
        # TensorFlow starts from the lowest finite number, and passes over NaN.
        y = reduce_windows(np.fmax, window, x, lowest(x.dtype))
        np.fmax(y, lowest(x.dtype), out=y)
    return from_channels_last(y, data_format)


@max_pool.shape
def max_pool_shape(
    x: Facts, *, ksize: Ints, strides: Ints, padding: str, explicit_paddings: Ints, data_format: str
) -> Shape:
    if (depth := _depth_window(ksize, strides, data_format)) > 1:
        *others, channels = unpack_shape(x.shape, data_format)
        return pack_shape(data_format, *others, exact_div(channels, depth))
    return pooled_shape(x.shape, pool_window(ksize, strides, padding, data_format, explicit_paddings), data_format)


@max_pool.lower
def _lower_max_pool(
    e: Emitter, x: Symbol, *, ksize: Ints, strides: Ints, padding: str, explicit_paddings: Ints, data_format: str
) -> Symbol:
    x = e.channels_first(x, data_format)
    if (depth := _depth_window(ksize, strides, data_format)) > 1:
        batch, channels, *lengths = (e.dim(x, axis) for axis in range(len(data_format)))
        count = channels // depth if isinstance(channels, int) else e.Div(channels, depth)
        return e.as_layout(
            e.reduce("ReduceMax", e.reshape(x, [batch, count, depth, *lengths]), [2], False), data_format
        )
    window = pool_window(ksize, strides, padding, data_format, explicit_paddings)
    x = _poolable(e, window, x)
    if (padding_attrs := padding_attribute(window, x)) is None:
        x, padding_attrs = pad_same(e, window, x, -math.inf), {}
    y = e.MaxPool(x, kernel_shape=list(window.sizes), strides=list(window.strides), **padding_attrs)
    return e.as_layout(y, data_format)


def _poolable(e: Emitter, window: Window, x: Symbol) -> Symbol:
    if x.dtype is not dtypes.float32:
        raise Decline(f"the engine does not pool {x.dtype}")
    if 0 in (*x.shape, *window.output_sizes(tuple(x.shape[2:]))):
        raise Decline("the engine does not pool empty tensors")
    return fitting(e, window, x)


def window_attrs(ksize: Facts | Array, strides: Facts | Array) -> dict[str, Any]:
    """Return as attributes what the V2 ops take as tensors."""
    tensors = {"ksize": ksize, "strides": strides}
    return {name: tuple((t.value() if isinstance(t, Facts) else t).ravel().tolist()) for name, t in tensors.items()}


@op("MaxPoolV2", "input: T, ksize: int32, strides: int32 -> output: T", widen=True)
def max_pool_v2(x: Array, ksize: Array, strides: Array, *, padding: Padding, data_format: Format2D = "NHWC") -> Array:
    return max_pool(x, **window_attrs(ksize, strides), padding=padding, data_format=data_format)


@max_pool_v2.shape
def _(x: Facts, ksize: Facts, strides: Facts, *, padding: str, data_format: str) -> Shape:
    if ksize.const is None or strides.const is None:
        return Shape((x.shape.with_rank(4)[0], UNKNOWN, UNKNOWN, UNKNOWN))
    attrs = window_attrs(ksize, strides)
    return max_pool_shape(x, **attrs, padding=padding, explicit_paddings=(), data_format=data_format)


@max_pool_v2.lower
def _(e: Emitter, x: Symbol, ksize: Symbol, strides: Symbol, *, padding: str, data_format: str) -> Symbol:
    attrs = window_attrs(ksize, strides)
    return _lower_max_pool(e, x, **attrs, padding=padding, explicit_paddings=(), data_format=data_format)


@op("MaxPool3D", "input: T -> output: T", widen=True)
def max_pool_3d(x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC") -> Array:
    return max_pool(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@max_pool_3d.lower
def _(e: Emitter, x: Symbol, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Symbol:
    attrs: dict[str, Any] = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
    return _lower_max_pool(e, x, **attrs, explicit_paddings=())


@op("AvgPool", "value: T -> output: T", widen=True)
def avg_pool(x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format2D = "NHWC") -> Array:
    x, window = to_channels_last(x, data_format), pool_window(ksize, strides, padding, data_format)
    y = reduce_windows(np.add, window, x, 0)
    y /= window_counts(window, x.shape[1:-1]).astype(x.dtype)
    return from_channels_last(y, data_format)


@op("AvgPool3D", "input: T -> output: T", widen=True)
def avg_pool_3d(x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC") -> Array:
    return avg_pool(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@avg_pool.shape
@avg_pool_3d.shape
@max_pool_3d.shape
def _(x: Facts, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Shape:
    return pooled_shape(x.shape, pool_window(ksize, strides, padding, data_format), data_format)


@avg_pool.lower
@avg_pool_3d.lower
def _(e: Emitter, x: Symbol, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Symbol:
    x, window = e.channels_first(x, data_format), pool_window(ksize, strides, padding, data_format)
    x = _poolable(e, window, x)
    if padding == "VALID" and window.sizes == tuple(x.shape[2:]):
        return e.as_layout(e.GlobalAveragePool(x), data_format)
    attrs = {"kernel_shape": list(window.sizes), "strides": list(window.strides)}
    if (padding_attrs := padding_attribute(window, x)) is not None:
        return e.as_layout(e.AveragePool(x, **attrs, **padding_attrs), data_format)
    ones = e.Expand(np.float32(1), e.vector([1, 1, *(e.dim(x, axis) for axis in range(2, len(data_format)))]))
    ones.shape = Shape((1, 1, *x.shape[2:]))
    with_padding, share = (e.AveragePool(pad_same(e, window, part), **attrs) for part in (x, ones))
    return e.as_layout(e.Div(with_padding, share), data_format)


def first_maxima(window: Window, x: Array) -> tuple[Array, Array]:
    """Return each window's maximum, and the flat index in `x` of its first occurrence."""
    values, places = window.patches(x), window.patches(np.arange(x.size).reshape(x.shape), -1)
    shape = (*values.shape[: len(window.axes) + 1], x.shape[-1])
    best, where = np.zeros(shape, x.dtype), np.full(shape, -1)
    for _, tap in window.taps():
        better = ((values[tap] > best) | (where < 0)) & (places[tap] >= 0)
        np.copyto(best, values[tap], where=better)
        np.copyto(where, places[tap], where=better)
    return best, where


@op("MaxPoolWithArgmax", "input: T -> output: T, argmax: Targmax", widen=True)
def max_pool_with_argmax(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    include_batch_in_index: bool = False,
    Targmax: DType = dtypes.int64,
) -> tuple[Array, Array]:
    best, where = first_maxima(pool_window(ksize, strides, padding, "NHWC"), x)
    return best, where if include_batch_in_index else where % math.prod(x.shape[1:])


@max_pool_with_argmax.shape
def _(x: Facts, *, ksize: Ints, strides: Ints, padding: str) -> tuple[Shape, Shape]:
    shape = pooled_shape(x.shape, pool_window(ksize, strides, padding, "NHWC"), "NHWC")
    return shape, shape


@max_pool_with_argmax.lower
def _(
    e: Emitter, x: Symbol, *, ksize: Ints, strides: Ints, padding: str, include_batch_in_index: bool, Targmax: DType
) -> tuple[Symbol, Symbol]:
    x, window = e.channels_first(x, "NHWC"), pool_window(ksize, strides, padding, "NHWC")
    x = _poolable(e, window, x)
    if (padding_attrs := padding_attribute(window, x)) is None:
        raise Decline("the padding depends on the image's size, and would shift the indices")
    attrs = {"kernel_shape": list(window.sizes), "strides": list(window.strides), **padding_attrs}
    y, places = e.emit("MaxPool", [x], 2, **attrs)
    # The engine counts through [batch, channel, pixel], and TensorFlow through [batch, pixel, channel].
    channels, height, width = (e.Max(e.vector([e.dim(x, axis)]), 1) for axis in (1, 2, 3))
    pixels = e.Mul(height, width)
    plane, pixel = e.Div(places, pixels), e.Mod(places, pixels)
    if include_batch_in_index:
        pixel = e.Add(pixel, e.Mul(e.Div(plane, channels), pixels))
    argmax = e.cast(e.Add(e.Mul(pixel, channels), e.Mod(plane, channels)), Targmax)
    return e.as_layout(y, "NHWC"), e.as_layout(argmax, "NHWC")


@max_pool.grad("input")
def _(b: Builder, node: Node, dy: Value, *, ksize: Ints, strides: Ints, data_format: str) -> Value:
    if _depth_window(ksize, strides, data_format) > 1:
        raise NoGradientError("pooling across channels has no gradient; reshape and take the maximum instead")
    return b.MaxPoolGrad(node.inputs[0], node.output(), dy, **options_of(node))


@max_pool_v2.grad("input")
def _(b: Builder, node: Node, dy: Value) -> Value:
    return b.MaxPoolGradV2(node.inputs[0], node.output(), dy, *node.inputs[1:], **options_of(node))


@max_pool_with_argmax.grad("input")
def _(b: Builder, node: Node, dy: Value, _argmax: None) -> Value:
    return b.MaxPoolGradWithArgmax(node.inputs[0], dy, node.output(1), **options_of(node))


max_pool_3d.grad("input")(lambda b, node, dy: b.MaxPool3DGrad(node.inputs[0], node.output(), dy, **options_of(node)))
avg_pool.grad("value")(lambda b, node, dy: b.AvgPoolGrad(shape_of(b, node.inputs[0]), dy, **options_of(node)))
avg_pool_3d.grad("input")(lambda b, node, dy: b.AvgPool3DGrad(shape_of(b, node.inputs[0]), dy, **options_of(node)))
