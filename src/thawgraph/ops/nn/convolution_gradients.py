"""The gradients of convolution. That for the input is also the "transposed convolution" of decoders.

The ops of `convolution_backprop` become these two, whose `strides`, `dilations`, `padding` and `pads` are those
of `_Convolution`. With `depthwise`, the filter is [*kernel, in, multiplier].
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.emit.emitter import END
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.layout import from_channels_last, pack_shape, to_channels_last, unpack_shape
from thawgraph.ops.nn import blocked
from thawgraph.ops.nn.convolution import blocks, count_groups, filter_window, grouped_columns, onnx_filter
from thawgraph.ops.nn.window import Ints, Window
from thawgraph.ops.nn.window_lowering import onnx_pads, pad_same, same_padding
from thawgraph.shapes import UNKNOWN, Dim, Shape, known, merge_dims


@op("_ConvolutionInputGradient", "input_sizes: Tshape, filter: T, out_backprop: T -> output: T", widen=True)
def input_gradient(
    sizes: Array,
    weights: Array,
    dy: Array,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Array:
    shape = tuple(map(known, _input_dims(sizes.tolist(), dy.shape[0], weights.shape[-2], data_format)))
    window = filter_window(weights.shape, strides, dilations, padding, pads)
    dx, patches = window.canvas(shape, dy.dtype)
    dy = np.ascontiguousarray(to_channels_last(dy, data_format))
    if dy.size == 0:
        return from_channels_last(dx, data_format)
    groups = shape[-1] if depthwise else shape[-1] // weights.shape[-2]
    by_group = dy.reshape(-1, groups, dy.shape[-1] // groups)
    for offset, tap in window.taps():
        if depthwise:
            part = np.einsum("pcm,cm->pc", by_group, weights[offset])
        else:
            matrices = weights[offset].T.reshape(groups, -1, weights.shape[-2])
            part = (by_group.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
        patches[tap] += part.reshape(*dy.shape[:-1], -1)
    return from_channels_last(dx, data_format)


@input_gradient.shape
def _(
    sizes: Facts,
    weights: Facts,
    dy: Facts,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Shape:
    filter_shape = tuple(weights.shape.with_rank(len(data_format)))
    dy_dims = unpack_shape(dy.shape, data_format)
    batch, *lengths, channels = _input_dims(_sizes(sizes, data_format), dy_dims[0], filter_shape[-2], data_format)
    window = filter_window(filter_shape, strides, dilations, padding, pads)
    _check(window, (batch, *lengths, channels), filter_shape, dy_dims, depthwise)
    channels = merge_dims(channels, filter_shape[-2]) if depthwise else channels
    return pack_shape(data_format, merge_dims(batch, dy_dims[0]), *lengths, channels)


@input_gradient.lower
def _(
    e: Emitter,
    sizes: Symbol,
    weights: Symbol,
    dy: Symbol,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Symbol:
    rank = len(strides)
    *kernel, filter_in, filter_out = weights.shape.with_rank(rank + 2).static()
    window = filter_window((*kernel, filter_in, filter_out), strides, dilations, padding, pads)
    dy = e.channels_first(dy, data_format)
    given = _sizes(sizes, data_format)
    _, *lengths, channels = _input_dims(given, dy.shape[0], filter_in, data_format)
    channels = filter_in if channels is UNKNOWN else known(channels)  # a guess, which the engine checks
    groups = channels if depthwise else channels // filter_in
    if depthwise:
        weights = e.reshape(weights, [*kernel, 1, filter_in * filter_out])
    weights = onnx_filter(e, weights, rank)
    attrs = {"strides": list(strides), "dilations": list(dilations), "group": groups}

    requested = e.cast(guards.with_sizes(e, sizes, {0: len(given)}), dtypes.int64)
    if len(given) == rank:
        requested = e.vector([e.dim(dy, 0), channels, requested])
    elif data_format[1] != "C":
        requested = e.Gather(requested, [0, rank + 1, *range(1, rank + 1)])
    if sizes.const is None or not dy.shape.is_static:
        dy = _checked_at_run_time(e, window, dy, requested, channels)

    if UNKNOWN not in lengths and (pairs := window.padding(lengths)) is not None:
        outputs = window.output_sizes(lengths)
        if 0 in outputs:
            raise Decline("the gradient is empty")
        reach = [known(axis.span) - 1 for axis in window.axes]
        around = [(span - before, span - after) for span, (before, after) in zip(reach, pairs, strict=True)]
        if groups == 1 and set(strides) == {1} and np.min(around) >= 0 and blocked.suits(e, dy, weights, filter_out):
            mirrored = e.transpose(e.slice(weights, [2, 3], [-1, -1], [-END, -END], [-1, -1]), (1, 0, 2, 3))
            shape = Shape((dy.shape[0], channels, *lengths))
            return e.as_layout(blocked.convolve(e, dy, mirrored, around, strides, dilations, shape), data_format)
        crops, extras = [], []
        for axis, length, output, (before, _) in zip(window.axes, lengths, outputs, pairs, strict=True):
            surplus = known((output - 1) * axis.stride + axis.span - before - length)
            crops.append((before, max(surplus, 0)))
            extras.append(max(-surplus, 0))
        return e.as_layout(
            e.ConvTranspose(dy, weights, pads=onnx_pads(crops), output_padding=extras, **attrs), data_format
        )

    length_vector = e.Gather(requested, list(range(2, rank + 2)))
    full = e.ConvTranspose(dy, weights, output_padding=[stride - 1 for stride in strides], **attrs)
    starts: Any = same_padding(e, window, length_vector)[0] if padding == "SAME" else list(pads[::2])
    return e.as_layout(e.Slice(full, starts, e.Add(length_vector, starts), list(range(2, rank + 2))), data_format)


def _checked_at_run_time(e: Emitter, window: Window, dy: Symbol, input_sizes: Symbol, channels: int) -> Symbol:
    """Return `dy`, making the engine fail where it is empty or does not suit the input. Both are channels-first."""
    shifts = [axis.stride - (1 if axis.pads is None else known(axis.span) - sum(axis.pads)) for axis in window.axes]
    expected = e.Div(e.Add(input_sizes, [0, 0, *shifts]), [1, 1, *window.strides])
    actual = e.vector([e.dim(dy, 0), channels, *(e.dim(dy, axis) for axis in range(2, len(dy.shape)))])
    is_bad = e.Or(e.Not(e.Equal(expected, actual)), e.Less(actual, 1))
    mismatch = e.ReduceSum(e.cast(is_bad, dtypes.int64), keepdims=0)
    return e.Reshape(dy, e.Gather(np.zeros((1, len(dy.shape)), np.int64), mismatch))  # a 0 keeps its size


@op("_ConvolutionFilterGradient", "input: T, filter_sizes: int32, out_backprop: T -> output: T", widen=True)
def filter_gradient(
    x: Array,
    sizes: Array,
    dy: Array,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Array:
    shape = tuple(sizes.tolist())
    x, dy = to_channels_last(x, data_format), to_channels_last(dy, data_format)
    if x.size == 0 or dy.size == 0:
        return np.zeros(shape, x.dtype)
    patches = filter_window(shape, strides, dilations, padding, pads).patches(x)
    taps, group_in = math.prod(shape[:-2]), 1 if depthwise else shape[-2]
    groups = x.shape[-1] // group_in
    total = np.zeros((groups, taps * group_in, dy.shape[-1] // groups), x.dtype)
    for block in blocks(patches):
        columns = grouped_columns(patches[block], taps, groups, group_in)
        total += columns.swapaxes(1, 2) @ dy[block].reshape(-1, groups, total.shape[-1]).swapaxes(0, 1)
    return total.swapaxes(0, 1).reshape(shape)


@filter_gradient.shape
def _(
    x: Facts,
    sizes: Facts,
    dy: Facts,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Shape:
    shape = Shape(_sizes(sizes, data_format)).with_rank(len(data_format))
    window = filter_window(tuple(shape), strides, dilations, padding, pads)
    _check(window, unpack_shape(x.shape, data_format), tuple(shape), unpack_shape(dy.shape, data_format), depthwise)
    return shape


@filter_gradient.lower
def _(
    e: Emitter,
    x: Symbol,
    sizes: Symbol,
    dy: Symbol,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    pads: Ints,
    data_format: str,
    depthwise: bool,
) -> Symbol:
    """With batch and channels swapped, this is a convolution of the input by the gradient."""
    shape, rank = sizes.value().tolist(), len(strides)
    window = filter_window(shape, strides, dilations, padding, pads)
    x, dy = e.channels_first(x, data_format), e.channels_first(dy, data_format)
    if 0 in (*x.shape, *dy.shape, *shape):
        raise Decline("the gradient is empty")
    channels = shape[-2] if x.shape[1] is UNKNOWN else known(x.shape[1])  # a guess, which the engine checks
    groups = channels if depthwise else channels // shape[-2]
    axes = list(range(2, rank + 2))
    if not (x.shape.is_static and dy.shape.is_static):
        dy = _checked_at_run_time(e, window, dy, e.shape_of(x), channels)
    elif groups == 1 and blocked.suits(e, x, dy, x.shape[0]):
        pairs = window.padding(x.shape.static()[2:])
        return blocked.filter_gradient(e, x, dy, shape[:2], pairs or (), strides, dilations)
    attrs: dict[str, Any] = {"strides": list(dilations), "dilations": list(strides), "group": groups}
    if (pairs := window.padding(tuple(x.shape[2:]))) is None:
        x = e.transpose(pad_same(e, window, x), range(rank + 2))
    else:
        attrs["pads"] = onnx_pads(pairs)
    lengths = [e.dim(x, axis) for axis in axes]
    by_group = e.reshape(x, [-1, groups, channels // groups, *lengths])
    x = e.reshape(e.transpose(by_group, (2, 1, 0, *range(3, rank + 3))), [channels // groups, -1, *lengths])
    wide = e.Conv(x, e.transpose(dy, (1, 0, *axes)), **attrs)
    return e.reshape(e.Transpose(e.Slice(wide, [0] * rank, shape[:-2], axes), perm=[*axes, 0, 1]), shape)


def _sizes(sizes: Facts, data_format: str) -> list[Dim]:
    length = sizes.shape.with_rank(1)[0]
    values = list(Shape.of_rank(len(data_format))) if length is UNKNOWN else sizes.ints()
    if any(value < 0 for value in values):
        raise InvalidArgumentError(f"sizes must not be negative, but are {values}")
    return values


def _input_dims(sizes: Sequence[Dim], batch: Dim, channels: Dim, data_format: str) -> tuple[Dim, ...]:
    """Return batch, lengths and channels. In two dimensions, `sizes` may hold the lengths alone."""
    if len(sizes) == len(data_format) - 2 == 2:
        return (batch, *sizes, channels)
    return unpack_shape(Shape(sizes), data_format)


def _check(window: Window, x: Sequence[Dim], weights: Sequence[Dim], dy: Sequence[Dim], depthwise: bool) -> None:
    if depthwise:
        out = merge_dims(x[-1], weights[-2], "channels of the input and the filter") * weights[-1]
    else:
        count_groups(x[-1], weights)
        out = weights[-1]
    expected = Shape((x[0], *window.output_sizes(x[1:-1]), out))
    if not expected.admits(dy):
        raise InvalidArgumentError(f"the convolution gives {expected}, channels last, but the gradient is {list(dy)}")
