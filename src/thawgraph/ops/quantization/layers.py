"""The other ops of eight-bit graphs: activations, pooling, rearranging, resizing and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.images import sampling
from thawgraph.ops.images.resize import bilinear
from thawgraph.ops.nn.pooling import pool_window, pooled_shape, reduce_windows, window_counts
from thawgraph.ops.nn.window import Ints, Padding
from thawgraph.ops.numerics import divide_towards_zero
from thawgraph.ops.quantization.arithmetic import Quantized
from thawgraph.ops.quantization.codes import Range, with_range
from thawgraph.shapes import SCALAR, Shape

_FEATURE_RANGE = "min_features: float32, max_features: float32"
_ACTIVATIONS = "activations: out_type, min_activations: float32, max_activations: float32"
_POOL = "input: T, min_input: float32, max_input: float32 -> output: T, min_output: float32, max_output: float32"
_RANGED_OUTPUT = "output: T, output_min: float32, output_max: float32"
_BATCH_NORM_LIMIT = 1 << 20
_RESIZE_FRACTION_BITS = {1: 7, 4: 30}  # by the bytes of a code


def _scalars(b: Builder, *bounds: Value) -> list[Value]:
    return [b.Reshape(bound, np.zeros(0, np.int32)) for bound in bounds]


@op("QuantizedReluX", f"features: Tinput, max_value: float32, {_FEATURE_RANGE} -> {_ACTIVATIONS}")
def quantized_relu_x(x: Array, limit: Array, low: Array, high: Array, *, out_type: DType = dtypes.quint8) -> Quantized:
    span = Range.of(low, high, x.dtype)
    return np.clip(x, span.encode(0), span.encode(limit.item())), span.low, span.high


@op("QuantizedRelu6", f"features: Tinput, {_FEATURE_RANGE} -> {_ACTIVATIONS}")
def quantized_relu_6(x: Array, low: Array, high: Array, *, out_type: DType = dtypes.quint8) -> Quantized:
    return quantized_relu_x(x, np.array(6), low, high)


@op("QuantizedRelu", f"features: Tinput, {_FEATURE_RANGE} -> {_ACTIVATIONS}")
def quantized_relu(x: Array, low: Array, high: Array, *, out_type: DType = dtypes.quint8) -> Quantized:
    span = Range.of(low, high, x.dtype)
    return np.maximum(x, span.encode(0)), span.low, span.high


@quantized_relu.shape
@quantized_relu_6.shape
@quantized_relu_x.shape
def _(x: Facts, *bounds: Facts) -> tuple[Shape, ...]:
    return with_range(x.shape, *bounds)


@composite("QuantizedMaxPool", _POOL)
def quantized_max_pool(
    b: Builder, x: Value, *bounds: Value, ksize: Ints, strides: Ints, padding: Padding
) -> tuple[Value, ...]:
    return b.MaxPool(x, ksize=ksize, strides=strides, padding=padding), *_scalars(b, *bounds)


@op("QuantizedAvgPool", _POOL)
def quantized_avg_pool(x: Array, low: Array, high: Array, *, ksize: Ints, strides: Ints, padding: Padding) -> Quantized:
    window = pool_window(ksize, strides, padding, "NHWC")
    sums = reduce_windows(np.add, window, x.astype(np.int32), 0)
    return divide_towards_zero(sums, window_counts(window, x.shape[1:-1])), low.item(), high.item()


@quantized_avg_pool.shape
def _(x: Facts, *bounds: Facts, ksize: Ints, strides: Ints, padding: str) -> tuple[Shape, ...]:
    return with_range(pooled_shape(x.shape, pool_window(ksize, strides, padding, "NHWC"), "NHWC"), *bounds)


@composite("QuantizedReshape", f"tensor: T, shape: Tshape, input_min: float32, input_max: float32 -> {_RANGED_OUTPUT}")
def quantized_reshape(b: Builder, x: Value, shape: Value, *bounds: Value) -> tuple[Value, ...]:
    return b.Reshape(x, shape), *_scalars(b, *bounds)


@op("_CommonRange", "values: N*T, mins: N*float32, maxes: N*float32 -> outputs: N*T, min: float32, max: float32")
def common_range(parts: Sequence[Array], lows: Sequence[Array], highs: Sequence[Array]) -> tuple[list[Array], Any, Any]:
    """Recode tensors to one range that holds zero and all of theirs."""
    spans = [Range.of(low, high, part.dtype) for part, low, high in zip(parts, lows, highs, strict=True)]
    joint = Range.of(min(0, *(span.low for span in spans)), max(span.high for span in spans), parts[0].dtype)
    if joint.lowest:  # signed codes get a symmetric range
        limit = max(-joint.low, abs(joint.high))
        joint = Range(-limit, limit, joint.dtype)
    pairs = zip(parts, spans, strict=True)
    recoded = [part if span == joint else joint.encode_in_float32(span.decode_in_float32(part)) for part, span in pairs]
    return recoded, joint.low, joint.high


@common_range.shape
def _(parts: Sequence[Facts], lows: Sequence[Facts], highs: Sequence[Facts]) -> tuple[Any, ...]:
    return [part.shape for part in parts], *with_range(SCALAR, *lows, *highs)[1:]


@composite(
    "QuantizedConcat",
    f"concat_dim: int32, values: N*T, input_mins: N*float32, input_maxes: N*float32 -> {_RANGED_OUTPUT}",
)
def quantized_concat(b: Builder, axis: Value, *parts_and_bounds: Sequence[Value]) -> tuple[Value, ...]:
    parts, low, high = b._CommonRange(*parts_and_bounds)
    return b.ConcatV2(parts, axis), low, high


@op(
    "QuantizedResizeBilinear",
    "images: T, size: int32, min: float32, max: float32 -> resized_images: T, out_min: float32, out_max: float32",
)
def quantized_resize_bilinear(
    images: Array,
    size: Array,
    low: Array,
    high: Array,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Quantized:
    if images.dtype.kind == "f":
        resized = bilinear(images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
        return resized, low.item(), high.item()
    one = 1 << _RESIZE_FRACTION_BITS[images.itemsize]

    def neighbours(x: Array, axis: int) -> tuple[Array, Array, Array]:
        places = sampling.positions(x.shape[axis], size[axis - 1], align_corners, half_pixel_centers)
        before, after = (
            x.take(side.astype(np.intp), axis, mode="clip") for side in (np.floor(places), np.ceil(places))
        )
        share = ((places - np.floor(places)) * one).astype(x.dtype)
        return before, after, share.reshape(-1, *[1] * (3 - axis))

    left, right, across = neighbours(images.astype(np.float32).astype(np.int64), 2)  # rounded as in TensorFlow
    top, bottom, down = neighbours(left * one + (right - left) * across, 1)
    fixed = top + divide_towards_zero(bottom - top, one) * down
    return divide_towards_zero(fixed + one // 2, one), low.item(), high.item()


@quantized_resize_bilinear.shape
def _(images: Facts, size: Facts, *bounds: Facts, align_corners: bool, half_pixel_centers: bool) -> tuple[Shape, ...]:
    shape = sampling.resized_shape(images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    return with_range(shape, *bounds)


@op("QuantizedInstanceNorm", "x: T, x_min: float32, x_max: float32 -> y: T, y_min: float32, y_max: float32")
def quantized_instance_norm(
    x: Array,
    low: Array,
    high: Array,
    *,
    output_range_given: bool = False,
    given_y_min: float = 0.0,
    given_y_max: float = 0.0,
    variance_epsilon: float = 1e-5,
    min_separation: float = 0.001,
) -> Quantized:
    span = Range.of(low, high, x.dtype)
    for least, most in [(float(span.low), float(span.high)), *[(given_y_min, given_y_max)] * output_range_given]:
        if not least < most:
            raise InvalidArgumentError(f"a range's maximum {most} must exceed its minimum {least}")
    centered = (x - x.mean((1, 2), np.float64, keepdims=True).astype(np.float32)) * np.float32(span.width / span.steps)
    variance = np.square(centered).mean((1, 2), keepdims=True)
    y = centered * (1 / np.sqrt(variance + variance_epsilon))
    least, most = (given_y_min, given_y_max) if output_range_given else (y.min(initial=0), y.max(initial=0))
    result = Range.of(least, max(most, least + min_separation), x.dtype)
    return result.encode_in_float32(y), result.low, result.high


@quantized_instance_norm.shape
def _(x: Facts, *bounds: Facts) -> tuple[Shape, ...]:
    return with_range(x.shape.with_rank(4), *bounds)


@op(
    "QuantizedBatchNormWithGlobalNormalization",
    ", ".join(f"{name}: Tinput, {name}_min: float32, {name}_max: float32" for name in ("t", "m", "v", "beta", "gamma"))
    + " -> result: out_type, result_min: float32, result_max: float32",
)
def quantized_batch_norm(*inputs: Array, variance_epsilon: float, scale_after_normalization: bool) -> Quantized:
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    x, mean, variance, offset, scale = (Range.of(low, high, codes.dtype).decode(codes) for codes, low, high in triples)
    gain = 1 / np.sqrt(variance + variance_epsilon) * (scale if scale_after_normalization else 1)
    fixed = Range.of(-_BATCH_NORM_LIMIT, _BATCH_NORM_LIMIT, np.int32)
    scaled = divide_towards_zero(fixed.encode(x) * fixed.encode(gain), fixed.encode(1))
    return scaled + fixed.encode(offset - mean * gain), fixed.low, fixed.high


@quantized_batch_norm.shape
def _(*inputs: Facts) -> tuple[Shape, ...]:
    shape = inputs[0].shape.with_rank(4)
    for vector in inputs[3::3]:
        shape[3:].merge(vector.shape)
    return with_range(shape, *inputs[1::3], *inputs[2::3])
