"""Ops that TensorFlow's optimisers fused. They are taken apart again, and our own passes fuse what pays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from thawgraph.errors import InvalidGraphError, UnsupportedError
from thawgraph.ir import registry
from thawgraph.ir.builder import Builder
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite
from thawgraph.ops.nn.window import AnyPadding, Format2D, Format3D, Ints, Padding

_ARGUMENT_COUNTS = {"BiasAdd": 1, "Add": 1, "FusedBatchNorm": 4}
_PLAIN_ACTIVATIONS = ("Identity", "Relu", "Relu6", "Elu", "Tanh", "Sigmoid", "Softplus")


def _activate(b: Builder, x: Value, name: str, leak: float = 0.2) -> Value:
    if name in _PLAIN_ACTIVATIONS:
        return getattr(b, name)(x)
    if name == "LeakyRelu":
        return b.LeakyRelu(x, alpha=leak)
    if name == "GeluExact":
        return b.Mul(b.Mul(x, 0.5), b.AddV2(b.Erf(b.Mul(x, math.sqrt(0.5))), 1))
    if name == "GeluApproximate":
        inner = b.Mul(b.AddV2(x, b.Mul(b.Mul(b.Square(x), x), 0.044715)), math.sqrt(2 / math.pi))
        return b.Mul(b.Mul(x, 0.5), b.AddV2(b.Tanh(inner), 1))
    if name == "_FusedHardSwish":
        return b.Mul(x, b.Mul(b.Relu6(b.AddV2(x, 3)), 1 / 6))
    if name == "_MklSwish":
        return b.Mul(x, b.Sigmoid(x))
    raise UnsupportedError(f"the fused op {name!r} is not supported; export the graph without remapping")


def _finish(
    b: Builder,
    y: Value,
    arguments: Sequence[Value],
    names: Sequence[str],
    epsilon: float,
    leak: float,
    data_format: str,
) -> Value:
    """Apply the ops that were fused behind a convolution or a product."""
    if len(arguments) != (needed := sum(_ARGUMENT_COUNTS.get(name, 0) for name in names)):
        raise InvalidGraphError(f"the fused ops {list(names)} take {needed} arguments, but got {len(arguments)}")
    remaining = iter(arguments)
    for name in names:
        own = [next(remaining) for _ in range(_ARGUMENT_COUNTS.get(name, 0))]
        if name == "BiasAdd":
            y = b.BiasAdd(y, *own, data_format="NCHW" if data_format[1] == "C" else "NHWC")
        elif name == "Add":
            y = b.AddV2(y, *own)
        elif name == "FusedBatchNorm":
            y = b.FusedBatchNormV3(y, *own, epsilon=epsilon, data_format=data_format, is_training=False)[0]
        else:
            y = _activate(b, y, name, leak)
    return y


@composite(
    "_FusedConv2D",
    # Old files lack TArgs. It differs from T only in the eight-bit form for GPUs.
    "input: T, filter: T, args: num_args*T, host_args: num_host_args*float32 -> output: T",
    ignored="TArgs use_cudnn_on_gpu",
)
def fused_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    arguments: Sequence[Value],
    host_arguments: Sequence[Value],
    *,
    strides: Ints,
    padding: AnyPadding,
    num_host_args: int = 0,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
    filter_format: Literal["HWIO", "OIHW"] = "HWIO",
    dilations: Ints = (1, 1, 1, 1),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    if host_arguments:
        raise UnsupportedError("the scaled form that is made for eight-bit GPU kernels is not supported")
    if filter_format == "OIHW":
        weights = b.Transpose(weights, [2, 3, 1, 0])
    attrs = {"strides": strides, "padding": padding, "data_format": data_format, "dilations": dilations}
    y = b.Conv2D(x, weights, explicit_paddings=explicit_paddings, **attrs)
    return _finish(b, y, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)


@composite("_FusedDepthwiseConv2dNative", "input: T, filter: T, args: num_args*T -> output: T")
def fused_depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    arguments: Sequence[Value],
    *,
    strides: Ints,
    padding: Padding,
    data_format: Format2D = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    y = b.DepthwiseConv2dNative(
        x, weights, strides=strides, padding=padding, data_format=data_format, dilations=dilations
    )
    return _finish(b, y, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)


@composite("_FusedConv3D", "input: T, filter: T, args: num_args*T -> output: T")
def fused_conv_3d(
    b: Builder,
    x: Value,
    weights: Value,
    arguments: Sequence[Value],
    *,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
    padding_list: Ints = (),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    if padding_list:
        raise UnsupportedError("padding_list is not supported; export the graph without remapping")
    y = b.Conv3D(x, weights, strides=strides, padding=padding, data_format=data_format, dilations=dilations)
    return _finish(b, y, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)


@composite("_FusedMatMul", "a: T, b: T, args: num_args*T -> product: T")
def fused_matmul(
    b: Builder,
    left: Value,
    right: Value,
    arguments: Sequence[Value],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    y = b.MatMul(left, right, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(b, y, arguments, fused_ops, epsilon, leakyrelu_alpha, "NHWC")


@composite(
    "_FusedBatchNormEx",
    "x: T, scale: U, offset: U, mean: U, variance: U, side_input: num_side_inputs*T"
    " -> y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U",
)
def fused_batch_norm_ex(
    b: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    side_inputs: Sequence[Value],
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    num_side_inputs: int = 0,
    activation_mode: str = "Identity",
    data_format: Format2D = "NHWC",
    is_training: bool = True,
) -> tuple[Value, ...]:
    attrs = {"exponential_avg_factor": exponential_avg_factor, "data_format": data_format, "is_training": is_training}
    y, *statistics = b.FusedBatchNormV3(x, scale, offset, mean, variance, epsilon=epsilon, **attrs)
    for side_input in side_inputs:
        y = b.AddV2(y, side_input)
    return _activate(b, y, activation_mode), *statistics


@composite("FusedPadConv2D", "input: T, paddings: int32, filter: T -> output: T")
def fused_pad_conv_2d(
    b: Builder,
    x: Value,
    paddings: Value,
    weights: Value,
    *,
    mode: Literal["REFLECT", "SYMMETRIC"],
    strides: Ints,
    padding: Padding,
) -> Value:
    return b.Conv2D(b.MirrorPad(x, paddings, mode=mode), weights, strides=strides, padding=padding)


@composite("FusedResizeAndPadConv2D", "input: T, size: int32, paddings: int32, filter: T -> output: T")
def fused_resize_and_pad_conv_2d(
    b: Builder,
    x: Value,
    size: Value,
    paddings: Value,
    weights: Value,
    *,
    mode: Literal["REFLECT", "SYMMETRIC"],
    strides: Ints,
    padding: Padding,
    resize_align_corners: bool = False,
) -> Value:
    resized = b.Cast(b.ResizeBilinear(x, size, align_corners=resize_align_corners), DstT=x.dtype)
    return b.FusedPadConv2D(resized, paddings, weights, mode=mode, strides=strides, padding=padding)


def _is_unary(name: str) -> bool:
    op = registry.find(name) if registry.family_of(name).startswith("math.") else None
    return (
        op is not None and [(port.type_attr, port.is_list) for port in (*op.inputs, *op.outputs)] == [("T", False)] * 2
    )


@composite("_UnaryOpsComposition", "x: T -> y: T")
def unary_chain(b: Builder, x: Value, *, op_names: tuple[str, ...]) -> Value:
    for name in op_names:
        if not _is_unary(name):
            raise InvalidGraphError(f"op_names may hold only elementwise ops of one tensor, not {name!r}")
        x = b.add(name, [x], {})[0]
    return x


@composite("_TensorToHashBucketFast", "input: T -> output: int64")
def hash_numbers(b: Builder, x: Value, *, num_buckets: int) -> Value:
    return b.StringToHashBucketFast(b.AsString(x), num_buckets=num_buckets)
