"""The first and second gradients of pooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.op import Op
from thawgraph.ir.registry import op
from thawgraph.ops.calculus import options_of, zero_gradient
from thawgraph.ops.layout import from_channels_last, spatial, to_channels_last, unpack_shape
from thawgraph.ops.nn.pooling import first_maxima, pool_window, pooled_shape, window_attrs, window_counts
from thawgraph.ops.nn.window import AnyPadding, Format2D, Format3D, Ints, Padding
from thawgraph.ops.nn.window_lowering import enlarged
from thawgraph.shapes import Shape

_ORIGINALS = "orig_input: T, orig_output: T, grad: T"
_TIE_3D = 1e-5  # in three dimensions, every element this near the maximum gets the whole gradient


def scatter_add(places: Array, values: Array, shape: Ints) -> Array:
    """Sum the values at their flat places in a tensor of this shape."""
    total = np.zeros(math.prod(shape), values.dtype)
    np.add.at(total, places.ravel(), values.ravel())
    return total.reshape(shape)


def _pooled(x: Shape, ksize: Ints, strides: Ints, padding: str, data_format: str, paddings: Ints = ()) -> Shape:
    return pooled_shape(x, pool_window(ksize, strides, padding, data_format, paddings), data_format)


@op("MaxPoolGrad", f"{_ORIGINALS} -> output: T", widen=True)
def max_pool_grad(
    x: Array,
    y: Array,
    dy: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
) -> Array:
    x, dy = to_channels_last(x, data_format), to_channels_last(dy, data_format)
    _, where = first_maxima(pool_window(ksize, strides, padding, data_format, explicit_paddings), x)
    return from_channels_last(scatter_add(where, dy, x.shape), data_format)


@max_pool_grad.shape
def _grad_shape(
    x: Facts,
    y: Facts,
    dy: Facts,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
) -> Shape:
    _pooled(x.shape, ksize, strides, padding, data_format, explicit_paddings).merge(y.shape).merge(dy.shape)
    return x.shape.with_rank(len(data_format))


@max_pool_grad.lower
def _(
    e: Emitter,
    x: Symbol,
    y: Symbol,
    dy: Symbol,
    *,
    ksize: Ints,
    strides: Ints,
    explicit_paddings: Ints,
    data_format: str,
) -> Symbol:
    """The engine's pooling with indices and its scatter are slow, so the first maximum is found by pooling again."""
    if any(explicit_paddings):
        raise Decline("the windows are shifted by padding")
    x, dy = e.channels_first(x, data_format), e.channels_first(dy, data_format)
    height, width = tile = _tile(x.shape, dy.shape, ksize, strides, data_format)
    pool: dict[str, Any] = {"kernel_shape": list(tile), "strides": list(tile)}
    counts = np.arange(height * width, 0, -1, dtype=np.float32).reshape(tile)
    is_maximum = e.cast(e.Equal(x, enlarged(e, e.MaxPool(x, **pool), tile)), x.dtype)
    ranks = e.Mul(is_maximum, np.tile(counts, dy.shape.static()[2:]))
    is_first = e.cast(e.Equal(ranks, enlarged(e, e.MaxPool(ranks, **pool), tile)), x.dtype)
    total = e.Add(*(e.ReduceSum(e.stored(t)[0], keepdims=0) for t in (x, dy)))
    dy = e.fail_if(e.IsNaN(e.Sub(total, total)), dy)  # NaN equals nothing, and infinity times zero is NaN
    dx = e.Mul(is_first, enlarged(e, dy, tile))
    dx.shape = x.shape
    return e.as_layout(dx, data_format)


def _tile(x: Shape, dy: Shape, ksize: Ints, strides: Ints, data_format: str) -> tuple[int, ...]:
    """Return the window of a pooling that covers each pixel exactly once. The shapes are channels-first."""
    tile = tuple(spatial(ksize, data_format))
    is_spatial = tuple(ksize) == tuple(strides) and math.prod(tile) == math.prod(ksize) and x.size != 0
    if not is_spatial or x.static()[2:] != tuple(n * size for n, size in zip(dy.static()[2:], tile, strict=True)):
        raise Decline("the windows overlap or do not fill the image")
    return tile


@op("MaxPoolGradV2", f"{_ORIGINALS}, ksize: int32, strides: int32 -> output: T", widen=True)
def max_pool_grad_v2(
    x: Array, y: Array, dy: Array, ksize: Array, strides: Array, *, padding: Padding, data_format: Format2D = "NHWC"
) -> Array:
    return max_pool_grad(x, y, dy, **window_attrs(ksize, strides), padding=padding, data_format=data_format)


@max_pool_grad_v2.shape
def _(x: Facts, y: Facts, dy: Facts, ksize: Facts, strides: Facts, *, padding: str, data_format: str) -> Shape:
    if ksize.const is None or strides.const is None:
        return x.shape.with_rank(4)
    attrs = window_attrs(ksize, strides)
    return _grad_shape(x, y, dy, **attrs, padding=padding, explicit_paddings=(), data_format=data_format)


@op("MaxPool3DGrad", "orig_input: TInput, orig_output: TInput, grad: T -> output: T", widen=True)
def max_pool_3d_grad(
    x: Array, y: Array, dy: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC"
) -> Array:
    x, y, dy = (to_channels_last(tensor, data_format) for tensor in (x, y, dy))
    window = pool_window(ksize, strides, padding, data_format)
    values, (dx, targets) = window.patches(x), window.canvas(x.shape, dy.dtype)
    for _, tap in window.taps():
        targets[tap] += np.where(abs(values[tap] - y) < _TIE_3D, dy, 0)
    return from_channels_last(dx, data_format)


@max_pool_3d_grad.shape
def _(x: Facts, y: Facts, dy: Facts, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Shape:
    _pooled(x.shape, ksize, strides, padding, data_format).merge(y.shape).merge(dy.shape)
    return x.shape.with_rank(5)


@op("MaxPoolGradGrad", f"{_ORIGINALS} -> output: T", widen=True)
def max_pool_grad_grad(
    x: Array, y: Array, ddx: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format2D = "NHWC"
) -> Array:
    x, y, ddx = (to_channels_last(tensor, data_format) for tensor in (x, y, ddx))
    window = pool_window(ksize, strides, padding, data_format)
    values, sources, inside = window.patches(x), window.patches(ddx), window.patches(np.ones(x.shape, bool))
    result = np.zeros(y.shape, y.dtype)
    for _, tap in reversed(list(window.taps())):  # so that the first match is written last
        np.copyto(result, sources[tap], where=inside[tap] & (values[tap] == y))
    return from_channels_last(result, data_format)


@op("MaxPool3DGradGrad", f"{_ORIGINALS} -> output: T", widen=True)
def max_pool_3d_grad_grad(
    x: Array, y: Array, ddx: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC"
) -> Array:
    return max_pool_grad_grad(x, y, ddx, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@max_pool_grad_grad.shape
@max_pool_3d_grad_grad.shape
def _grad_grad_shape(
    x: Facts, y: Facts, ddx: Facts, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Shape:
    return _pooled(x.shape.merge(ddx.shape), ksize, strides, padding, data_format).merge(y.shape)


@op("MaxPoolGradGradV2", f"{_ORIGINALS}, ksize: int32, strides: int32 -> output: T", widen=True)
def max_pool_grad_grad_v2(
    x: Array, y: Array, ddx: Array, ksize: Array, strides: Array, *, padding: Padding, data_format: Format2D = "NHWC"
) -> Array:
    return max_pool_grad_grad(x, y, ddx, **window_attrs(ksize, strides), padding=padding, data_format=data_format)


@max_pool_grad_grad_v2.shape
def _(x: Facts, y: Facts, ddx: Facts, ksize: Facts, strides: Facts, *, padding: str, data_format: str) -> Shape:
    if ksize.const is None or strides.const is None:
        return y.shape.with_rank(4)
    return _grad_grad_shape(x, y, ddx, **window_attrs(ksize, strides), padding=padding, data_format=data_format)


def _flat_places(argmax: Array, shape: Ints, includes_batch: bool) -> Array:
    starts = 0 if includes_batch else np.arange(shape[0]).reshape(-1, 1, 1, 1) * math.prod(shape[1:])
    places = argmax + starts
    if (bad := argmax[(places < 0) | (places >= math.prod(shape))]).size:
        raise InvalidArgumentError(f"the index {bad[0]} is outside an input of shape {list(shape)}")
    return places


@op("MaxPoolGradWithArgmax", "input: T, grad: T, argmax: Targmax -> output: T", widen=True)
def max_pool_grad_with_argmax(
    x: Array,
    dy: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    return scatter_add(_flat_places(argmax, x.shape, include_batch_in_index), dy, x.shape)


@max_pool_grad_with_argmax.shape
def _(x: Facts, dy: Facts, argmax: Facts, *, ksize: Ints, strides: Ints, padding: str) -> Shape:
    _pooled(x.shape, ksize, strides, padding, "NHWC").merge(dy.shape).merge(argmax.shape)
    return x.shape.with_rank(4)


@op("MaxPoolGradGradWithArgmax", "input: T, grad: T, argmax: Targmax -> output: T")
def max_pool_grad_grad_with_argmax(
    x: Array,
    ddx: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    return ddx.take(_flat_places(argmax, x.shape, include_batch_in_index))


@max_pool_grad_grad_with_argmax.shape
def _(x: Facts, ddx: Facts, argmax: Facts, *, ksize: Ints, strides: Ints, padding: str) -> Shape:
    return _pooled(x.shape.merge(ddx.shape), ksize, strides, padding, "NHWC").merge(argmax.shape)


@op("AvgPoolGrad", "orig_input_shape: int32, grad: T -> output: T", widen=True)
def avg_pool_grad(
    sizes: Array, dy: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format2D = "NHWC"
) -> Array:
    shape: Any = unpack_shape(Shape(sizes.tolist()), data_format)
    window = pool_window(ksize, strides, padding, data_format)
    share = to_channels_last(dy, data_format) / window_counts(window, shape[1:-1]).astype(dy.dtype)
    dx, targets = window.canvas(shape, dy.dtype)
    for _, tap in window.taps():
        targets[tap] += share
    return from_channels_last(dx, data_format)


@op("AvgPool3DGrad", "orig_input_shape: int32, grad: T -> output: T", widen=True)
def avg_pool_3d_grad(
    sizes: Array, dy: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC"
) -> Array:
    return avg_pool_grad(sizes, dy, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@avg_pool_grad.shape
@avg_pool_3d_grad.shape
def _(sizes: Facts, dy: Facts, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Shape:
    sizes.shape.merge([len(data_format)])
    shape = Shape(sizes.ints()) if sizes.shape.is_static else Shape.of_rank(len(data_format))
    _pooled(shape, ksize, strides, padding, data_format).merge(dy.shape)
    return shape


@avg_pool_grad.lower
def _(e: Emitter, sizes: Symbol, dy: Symbol, *, ksize: Ints, strides: Ints, data_format: str) -> Symbol:
    batch, *lengths, channels = unpack_shape(Shape(sizes.value().tolist()), data_format)
    shape, dy = Shape((batch, channels, *lengths)), e.channels_first(dy, data_format)
    tile = _tile(shape, dy.shape, ksize, strides, data_format)
    dx = enlarged(e, e.Div(dy, math.prod(tile)), tile)
    dx.shape = shape
    return e.as_layout(dx, data_format)


avg_pool_grad.grad("grad")(lambda b, node, ddx: b.AvgPool(ddx, **options_of(node)))
avg_pool_3d_grad.grad("grad")(lambda b, node, ddx: b.AvgPool3D(ddx, **options_of(node)))


@max_pool_grad.grad("grad")
def _(b: Builder, node: Node, ddx: Value, *, padding: str, explicit_paddings: Ints) -> Value:
    (x, y, _), options = node.inputs, options_of(node, "explicit_paddings")
    if padding == "EXPLICIT":  # which MaxPoolGradGrad lacks
        margins = np.array(explicit_paddings, np.int32).reshape(-1, 2)
        x, ddx, options["padding"] = b.PadV2(x, margins, -np.inf), b.Pad(ddx, margins), "VALID"
    return b.MaxPoolGradGrad(x, y, ddx, **options)


def _transposed_by(declared: Op, twin: str) -> None:
    """The op moves the elements of `grad` to places that its other inputs choose, and the twin moves them back."""
    place = [port.name for port in declared.inputs].index("grad")

    @declared.grad("grad")
    def _(b: Builder, node: Node, dy: Value) -> Value:
        return getattr(b, twin)(*node.inputs[:place], dy, *node.inputs[place + 1 :], **options_of(node))

    zero_gradient(declared, *(port.name for port in declared.inputs[:place]))


zero_gradient(max_pool_grad, "orig_input", "orig_output")
_transposed_by(max_pool_grad_grad, "MaxPoolGrad")
_transposed_by(max_pool_grad_v2, "MaxPoolGradGradV2")
_transposed_by(max_pool_grad_grad_v2, "MaxPoolGradV2")
_transposed_by(max_pool_3d_grad, "MaxPool3DGradGrad")
_transposed_by(max_pool_3d_grad_grad, "MaxPool3DGrad")
_transposed_by(max_pool_grad_with_argmax, "MaxPoolGradGradWithArgmax")
_transposed_by(max_pool_grad_grad_with_argmax, "MaxPoolGradWithArgmax")
