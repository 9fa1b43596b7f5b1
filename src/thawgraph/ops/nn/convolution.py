"""Forward convolution. Every TensorFlow spelling becomes the one internal op `_Convolution`."""

from __future__ import annotations

import math
import string
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.op import Op
from thawgraph.ir.registry import composite, op
from thawgraph.ops.calculus import options_of, shape_of
from thawgraph.ops.nn import blocked
from thawgraph.ops.nn.window import (
    AnyPadding,
    Format2D,
    Format3D,
    Ints,
    Padding,
    Window,
    channels_last_format,
    spatial_attribute,
    spatial_pads,
)
from thawgraph.ops.nn.window_lowering import fitting, pad_same, padding_attribute
from thawgraph.shapes import UNKNOWN, Dim, Shape, differ, known, merge_dims

IMPLIED_GROUPS = 0  # for `groups`: as many as the channels of the input and the filter imply at run time
_BLOCK_ELEMENTS = 1 << 18  # patches are copied in blocks of about this size, which stay in the cache
_MAX_WIDENED_PRODUCTS = 1 << 20
_MIN_BLOCKED_CHANNELS = 9
_MIN_BLOCK_ROWS = 256  # but a matrix product of fewer rows does not repay reading the filter


@op("_Convolution", "input: T, filter: T, bias: N*T -> output: T", widen=True)
def convolution(
    x: Array,
    weights: Array,
    bias: Sequence[Array],
    *,
    strides: Ints,
    dilations: Ints,
    groups: int,
    padding: Literal["SAME", "EXPLICIT"],
    pads: Ints = (),
) -> Array:
    """Convolve [batch, *sizes, in] with [*kernel, in / groups, out]; the attributes cover the spatial axes only."""
    if x.dtype == np.float32 and math.prod(x.shape[:-1]) * weights.size <= _MAX_WIDENED_PRODUCTS:
        x, weights = x.astype(np.float64), weights.astype(np.float64)  # cheap here, and sums that cancel keep digits
    patches = filter_window(weights.shape, strides, dilations, padding, pads).patches(x)
    rank, (group_in, out) = len(strides), weights.shape[-2:]
    groups, taps = x.shape[-1] // group_in, math.prod(weights.shape[:-2])
    y = np.empty((*patches.shape[: rank + 1], out), x.dtype)
    if y.size == 0:
        return y
    if groups > 1 and group_in == 1:
        _depthwise(patches, weights.reshape(*weights.shape[:-2], groups, -1), y)
    else:
        matrices = weights.reshape(taps * group_in, groups, -1).swapaxes(0, 1)
        for block in blocks(patches):
            columns = grouped_columns(patches[block], taps, groups, group_in)
            np.matmul(columns, matrices, out=y[block].reshape(-1, groups, out // groups).swapaxes(0, 1))
    for vector in bias:
        y += vector
    return y


def _depthwise(patches: Array, weights: Array, y: Array) -> None:
    kernel, multiplier = string.ascii_uppercase[: weights.ndim - 2], weights.shape[-1]
    for i in range(multiplier):
        plane = np.ascontiguousarray(weights[..., i])
        np.einsum(f"...{kernel}c,{kernel}c->...c", patches, plane, out=y[..., i::multiplier])


def blocks(patches: Array) -> Iterator[tuple[Any, ...]]:
    """Yield indices that cut patches into blocks of bounded size, each a contiguous run of output positions."""
    last_position_axis = (patches.ndim - 2) // 2
    axis = 0
    while axis < last_position_axis and math.prod(patches.shape[axis + 1 :]) > _BLOCK_ELEMENTS:
        axis += 1
    rows = max(math.prod(patches.shape[axis + 1 : last_position_axis + 1]), 1)
    step = max(_BLOCK_ELEMENTS // max(math.prod(patches.shape[axis + 1 :]), 1), -(-_MIN_BLOCK_ROWS // rows))
    for outer in np.ndindex(patches.shape[:axis]):
        for start in range(0, patches.shape[axis], step):
            yield (*outer, slice(start, start + step))


def grouped_columns(patches: Array, taps: int, groups: int, group_in: int) -> Array:
    """Copy patches into one matrix [positions, taps * group_in] for each group."""
    by_group = np.moveaxis(patches.reshape(-1, taps, groups, group_in), 2, 0)
    return by_group.reshape(groups, -1, taps * group_in)


@convolution.shape
def convolution_shape(
    x: Facts,
    weights: Facts,
    bias: Sequence[Facts],
    *,
    strides: Ints,
    dilations: Ints,
    groups: int,
    padding: str,
    pads: Ints,
) -> Shape:
    batch, *lengths, channels = x.shape.with_rank(len(strides) + 2)
    filter_shape = tuple(weights.shape.with_rank(len(strides) + 2))
    count_groups(channels, filter_shape, groups)
    out = filter_shape[-1]
    for vector in bias:
        out = merge_dims(out, vector.shape.with_rank(1)[0], "sizes of the bias and the output channels")
    return Shape((batch, *filter_window(filter_shape, strides, dilations, padding, pads).output_sizes(lengths), out))


@convolution.lower
def _(
    e: Emitter,
    x: Symbol,
    weights: Symbol,
    bias: Sequence[Symbol],
    *,
    strides: Ints,
    dilations: Ints,
    groups: int,
    padding: str,
    pads: Ints,
) -> Symbol:
    layout = channels_last_format(len(strides))
    filter_shape = tuple(weights.shape.with_rank(len(layout)))
    window = filter_window(filter_shape, strides, dilations, padding, pads)
    x = e.channels_first(x, layout)
    found = count_groups(x.shape[1], filter_shape, groups)
    group = 1 if found is UNKNOWN else found  # where this guess is wrong, the engine fails
    if found == 1 and not bias and blocked.suits(e, x, weights, x.shape[1]):
        shape = Shape((x.shape[0], filter_shape[-1], *window.output_sizes(lengths := x.shape.static()[2:])))
        if shape.size:
            pairs, weights = window.padding(lengths) or (), onnx_filter(e, weights, 2)
            return e.as_layout(blocked.convolve(e, x, weights, pairs, strides, dilations, shape), layout)
    weights = guards.not_empty(e, weights)  # the engine may never return from an empty filter
    x = fitting(e, window, x)
    if (padding_attrs := padding_attribute(window, x)) is None:
        x, padding_attrs = pad_same(e, window, x), {}
    if found == 1 and len(strides) == 2 and weights.const is not None:
        x, weights = _with_whole_channel_blocks(e, x, weights.const)
    attrs = {"strides": list(strides), "dilations": list(dilations), "group": group, **padding_attrs}
    return e.as_layout(e.Conv(x, onnx_filter(e, weights, len(strides)), *bias, **attrs), layout)


def _with_whole_channel_blocks(e: Emitter, x: Symbol, weights: Array) -> tuple[Symbol, Symbol]:
    """The engine's quick kernel takes channels in fours. Adding a few of zeros costs far less than its slow one."""
    missing = -weights.shape[2] % 4
    if not missing or weights.shape[2] < _MIN_BLOCKED_CHANNELS or weights.shape[0] * weights.shape[1] == 1:
        return x, e.constant(weights)
    pads = [(0, 0), (0, missing), (0, 0), (0, 0)]
    return e.pad(x, pads), e.constant(np.pad(weights, [(0, 0), (0, 0), (0, missing), (0, 0)]))


def onnx_filter(e: Emitter, weights: Symbol, spatial_rank: int) -> Symbol:
    return e.transpose(weights, (spatial_rank + 1, spatial_rank, *range(spatial_rank)))


def filter_window(filter_shape: Sequence[Dim], strides: Ints, dilations: Ints, padding: str, pads: Ints) -> Window:
    return Window(filter_shape[:-2], strides, dilations, None if padding == "SAME" else pads)


def count_groups(channels: Dim, filter_shape: Sequence[Dim], groups: int = IMPLIED_GROUPS) -> Dim:
    """Check the input's channels against the filter, and return the number of groups."""
    group_in, out = filter_shape[-2:]
    if (
        group_in == 0
        or channels == 0
        or differ(channels % group_in, 0)
        or (groups and differ(channels, groups * group_in))
    ):
        raise InvalidArgumentError(f"an input of {channels} channels does not suit the filter {list(filter_shape)}")
    found = groups or channels // group_in
    if differ(out % found, 0):
        raise InvalidArgumentError(f"the filter's {out} output channels cannot be split into {found} groups")
    return found


def geometry(strides: Ints, dilations: Ints, padding: str, explicit_paddings: Ints, data_format: str) -> dict[str, Any]:
    """Turn TensorFlow's attributes into those of the internal ops."""
    pads = spatial_pads(padding, explicit_paddings, data_format)
    return {
        "strides": spatial_attribute("strides", strides, data_format),
        "dilations": spatial_attribute("dilations", dilations, data_format),
        "padding": "SAME" if pads is None else "EXPLICIT",
        "pads": pads or (),
    }


def _convolve(
    b: Builder, x: Value, weights: Value, data_format: str, attrs: dict[str, Any], groups: int = IMPLIED_GROUPS
) -> Value:
    rank = len(data_format)
    if data_format[1] == "C":
        x = b.Transpose(x, [0, *range(2, rank), 1])
    found = count_groups(x.shape.with_rank(rank)[-1], tuple(weights.shape.with_rank(rank)), groups)
    y = b._Convolution(x, weights, [], groups=IMPLIED_GROUPS if found is UNKNOWN else found, **attrs)
    return b.Transpose(y, [0, rank - 1, *range(1, rank - 1)]) if data_format[1] == "C" else y


@composite("Conv2D", "input: T, filter: T -> output: T", ignored="use_cudnn_on_gpu")
def conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Value:
    return _convolve(b, x, weights, data_format, geometry(strides, dilations, padding, explicit_paddings, data_format))


@composite("Conv3D", "input: T, filter: T -> output: T")
def conv_3d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
) -> Value:
    return _convolve(b, x, weights, data_format, geometry(strides, dilations, padding, (), data_format))


@composite("Conv", "input: T, filter: T -> output: T")
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Literal["CHANNELS_FIRST", "CHANNELS_LAST"] = "CHANNELS_LAST",
    dilations: Ints = (),
    batch_dims: int = 1,
    groups: int = 1,  # as in TensorFlow's kernel, the shapes decide
) -> Value:
    layout = channels_last_format(len(strides) - 2)
    layout = f"NC{layout[1:-1]}" if data_format == "CHANNELS_FIRST" else layout
    dilations = dilations or (1,) * len(strides)

    def convolve(images: Value) -> Value:
        if b.takes_internal_ops:
            return _convolve(
                b, images, weights, layout, geometry(strides, dilations, padding, explicit_paddings, layout)
            )
        if padding == "EXPLICIT":  # which Conv3D lacks
            images = b.Pad(images, np.array(explicit_paddings, np.int32).reshape(-1, 2))
        attrs = {"strides": strides, "dilations": dilations, "padding": padding.replace("EXPLICIT", "VALID")}
        return (b.Conv2D if len(layout) == 4 else b.Conv3D)(images, weights, data_format=layout, **attrs)

    if batch_dims == 1:
        return convolve(x)
    batch_shape, image_shape = b.SplitV(b.Shape(x), [batch_dims, len(layout) - 1], 0, num_split=2)
    images = b.Reshape(x, b.ConcatV2([b.Prod(batch_shape, 0, keep_dims=True), image_shape], 0))
    y = convolve(images)
    return b.Reshape(y, b.ConcatV2([batch_shape, b.Slice(b.Shape(y), [1], [len(layout) - 1])], 0))


@composite("DepthwiseConv2dNative", "input: T, filter: T -> output: T")
def depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Value:
    attrs = geometry(strides, dilations, padding, explicit_paddings, data_format)
    if weights.shape.is_static:
        height, width, channels, multiplier = map(known, weights.shape.with_rank(4))
        grouped = b.Reshape(weights, [height, width, 1, channels * multiplier])
        return _convolve(b, x, grouped, data_format, attrs, channels)
    # Taking the channels from the input makes the Reshape fail where the filter has other channels.
    height, width, _, multiplier = b.Unpack(b.Shape(weights), num=4)
    channels = b.Unpack(b.Shape(x), num=4)[data_format.index("C")]
    grouped = b.Reshape(weights, b.Pack([height, width, 1, b.Mul(channels, multiplier)]))
    return _convolve(b, x, grouped, data_format, attrs)


def _differentiate(forward: Op, input_gradient: str, filter_gradient: str) -> None:
    @forward.grad("input")
    def _(b: Builder, node: Node, dy: Value) -> Value:
        x, weights = node.inputs
        return getattr(b, input_gradient)(shape_of(b, x), weights, dy, **options_of(node))

    @forward.grad("filter")
    def _(b: Builder, node: Node, dy: Value) -> Value:
        x, weights = node.inputs
        return getattr(b, filter_gradient)(x, shape_of(b, weights), dy, **options_of(node))


_differentiate(conv_2d, "Conv2DBackpropInput", "Conv2DBackpropFilter")
_differentiate(conv_3d, "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
_differentiate(depthwise_conv_2d, "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter")
