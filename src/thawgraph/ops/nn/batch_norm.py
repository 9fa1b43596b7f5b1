"""Batch normalisation, spelled in arithmetic so that constant statistics fold into the layer before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from thawgraph.ir.builder import Builder
from thawgraph.ir.gradients import Gradient
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite
from thawgraph.ops.calculus import as_type, densified, options_of
from thawgraph.ops.layout import spatial
from thawgraph.ops.nn.bias import per_channel

AnyFormat: TypeAlias = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


class _Channels:
    """Moves between a tensor and its per-channel vectors."""

    def __init__(self, b: Builder, x: Value, data_format: str) -> None:
        self.b, self.x, self.data_format = b, x, data_format
        self.other_axes = [0, *spatial(range(len(data_format)), data_format)]

    def spread(self, vector: Value) -> Value:
        return per_channel(self.b, self.x, vector, self.data_format[1] == "C", len(self.data_format))

    def checked(self, vector: Value) -> Value:
        return self.b.Reshape(self.spread(vector), [-1])

    def mean(self, tensor: Value) -> Value:
        return self.b.Mean(tensor, self.other_axes)

    def sum(self, tensor: Value) -> Value:
        return self.b.Sum(tensor, self.other_axes)

    def count(self) -> Value:
        """The number of elements in each channel."""
        lengths = self.b.GatherV2(self.b.Shape(self.x), self.other_axes, 0)
        return self.b.Cast(self.b.Prod(lengths, 0), DstT=self.x.dtype)


def _normalize(
    b: Builder,
    x: Value,
    vectors: tuple[Value, Value, Value, Value],
    epsilon: float,
    factor: float,
    data_format: str,
    is_training: bool,
) -> tuple[Value, ...]:
    """Return the result, the running mean and variance, and the mean and variance that were used."""
    scale, offset, mean, variance = vectors
    wide = as_type(b, x, scale.dtype)
    channels = _Channels(b, wide, data_format)
    if not is_training:
        gain = b.Mul(channels.spread(scale), b.Rsqrt(b.AddV2(channels.spread(variance), epsilon)))
        shift = b.Sub(channels.spread(offset), b.Mul(channels.spread(mean), gain))
        return as_type(b, b.AddV2(b.Mul(wide, gain), shift), x.dtype), mean, variance, mean, variance

    batch_mean = channels.mean(wide)
    centered = b.Sub(wide, channels.spread(batch_mean))
    batch_variance = channels.mean(b.Square(centered))
    gain = b.Mul(channels.spread(scale), b.Rsqrt(b.AddV2(channels.spread(batch_variance), epsilon)))
    y = as_type(b, b.AddV2(b.Mul(centered, gain), channels.spread(offset)), x.dtype)

    def running(old: Value, new: Value) -> Value:
        # With a factor of 1 the old statistics are usually empty.
        return new if factor == 1 else b.AddV2(b.Mul(channels.checked(old), 1 - factor), b.Mul(new, factor))

    count = channels.count()
    unbiased = b.Mul(batch_variance, b.RealDiv(count, b.Maximum(b.Sub(count, 1), 1)))
    return y, running(mean, batch_mean), running(variance, unbiased), batch_mean, batch_variance


def _declare(name: str, U: str, has_third_reserve: bool = False) -> None:
    inputs = f"x: T, scale: {U}, offset: {U}, mean: {U}, variance: {U}"
    outputs = f"y: T, batch_mean: {U}, batch_variance: {U}, reserve_space_1: {U}, reserve_space_2: {U}"

    @composite(name, f"{inputs} -> {outputs}" + ", reserve_space_3: U" * has_third_reserve)
    def normalize(
        b: Builder,
        x: Value,
        scale: Value,
        offset: Value,
        mean: Value,
        variance: Value,
        *,
        epsilon: float = 1e-4,
        exponential_avg_factor: float = 1.0,
        data_format: AnyFormat = "NHWC",
        is_training: bool = True,
    ) -> tuple[Value, ...]:
        vectors = scale, offset, mean, variance
        results = _normalize(b, x, vectors, epsilon, exponential_avg_factor, data_format, is_training)
        return (*results, b.constant(0, scale.dtype)) if has_third_reserve else results

    @normalize.grad("x", "scale", "offset", raw=True)
    def _(
        b: Builder, node: Node, dy: Gradient, *_statistics: Gradient, is_training: bool, data_format: str
    ) -> Sequence[Gradient]:
        """As in TensorFlow, none flows through the statistics that go in or come out."""
        if dy is None:
            return [b.ZerosLike(value) for value in node.inputs[:3]]
        x, scale, _, mean, variance = node.inputs
        saved = node.outputs[3:] if is_training else [mean, variance, *node.outputs[5:]]
        backward = getattr(b, name.replace("Norm", "NormGrad"))
        dy, options = densified(b, dy), options_of(node, "exponential_avg_factor")
        if is_training or data_format[1] != "C":
            return backward(dy, x, scale, *saved, **options)[:3]
        rank = len(data_format)  # for fixed statistics, TensorFlow's kernel takes only channels-last tensors
        options["data_format"] = f"N{data_format[2:]}C"
        dx, *others = backward(*(b.Transpose(t, [0, *range(2, rank), 1]) for t in (dy, x)), scale, *saved, **options)
        return b.Transpose(dx, [0, rank - 1, *range(1, rank - 1)]), *others[:2]


_declare("FusedBatchNorm", "T")
_declare("FusedBatchNormV2", "U")
_declare("FusedBatchNormV3", "U", has_third_reserve=True)


def _gradients(
    b: Builder,
    dy: Value,
    x: Value,
    vectors: tuple[Value, Value, Value],
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> tuple[Value, ...]:
    scale, mean, variance = vectors
    dtype = x.dtype
    dy, x = as_type(b, dy, scale.dtype), as_type(b, x, scale.dtype)
    channels = _Channels(b, x, data_format)
    inverse_deviation = b.Rsqrt(b.AddV2(channels.spread(variance), epsilon))
    normalized = b.Mul(b.Sub(x, channels.spread(mean)), inverse_deviation)
    d_scale, d_offset = channels.sum(b.Mul(dy, normalized)), channels.sum(dy)
    if is_training:  # the statistics depend on x too
        through_statistics = b.AddV2(b.Mul(normalized, channels.spread(d_scale)), channels.spread(d_offset))
        dy = b.Sub(dy, b.RealDiv(through_statistics, channels.count()))
    dx = b.Mul(dy, b.Mul(channels.spread(scale), inverse_deviation))
    nothing = b.constant([], scale.dtype)
    return as_type(b, dx, dtype), d_scale, d_offset, nothing, nothing


def _with_fresh_statistics(
    b: Builder, dy: Value, x: Value, scale: Value, *saved: Value, epsilon: float, data_format: str, is_training: bool
) -> tuple[Value, ...]:
    """Spell the gradient for its own gradient, in which the statistics of a batch must depend on the batch."""
    if is_training:
        channels = _Channels(b, as_type(b, x, scale.dtype), data_format)
        mean = channels.mean(channels.x)
        variance = channels.mean(b.SquaredDifference(channels.x, channels.spread(mean)))
    else:
        mean, variance = map(b.StopGradient, saved[:2])
    return _gradients(b, dy, x, (scale, mean, variance), epsilon, data_format, is_training)


def _declare_gradient(name: str, scale_type: str, U: str) -> None:
    inputs = f"y_backprop: T, x: T, scale: {scale_type}, reserve_space_1: {U}, reserve_space_2: {U}"
    outputs = f"x_backprop: T, scale_backprop: {U}, offset_backprop: {U}, reserve_space_3: {U}, reserve_space_4: {U}"

    @composite(name, f"{inputs} -> {outputs}")
    def backward(
        b: Builder,
        dy: Value,
        x: Value,
        scale: Value,
        mean: Value,
        variance: Value,
        *,
        epsilon: float = 1e-4,
        data_format: AnyFormat = "NHWC",
        is_training: bool = True,
    ) -> tuple[Value, ...]:
        return _gradients(b, dy, x, (scale, mean, variance), epsilon, data_format, is_training)

    backward.grad_via(_with_fresh_statistics)


_declare_gradient("FusedBatchNormGrad", "T", "T")
_declare_gradient("FusedBatchNormGradV2", "float32", "U")


@composite(
    "FusedBatchNormGradV3",
    "y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U"
    " -> x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U",
)
def fused_batch_norm_grad_v3(
    b: Builder,
    dy: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    _reserve: Value,
    *,
    epsilon: float = 1e-4,
    data_format: AnyFormat = "NHWC",
    is_training: bool = True,
) -> tuple[Value, ...]:
    return _gradients(b, dy, x, (scale, mean, variance), epsilon, data_format, is_training)


fused_batch_norm_grad_v3.grad_via(_with_fresh_statistics)


@composite("BatchNormWithGlobalNormalization", "t: T, m: T, v: T, beta: T, gamma: T -> result: T")
def global_normalization(
    b: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    scale = scale if scale_after_normalization else b.OnesLike(scale)
    return _normalize(b, x, (scale, offset, mean, variance), variance_epsilon, 1, "NHWC", is_training=False)[0]


@composite(
    "BatchNormWithGlobalNormalizationGrad",
    "t: T, m: T, v: T, gamma: T, backprop: T -> dx: T, dm: T, dv: T, db: T, dg: T",
)
def global_normalization_grad(
    b: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value,
    dy: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> tuple[Value, ...]:
    scale = scale if scale_after_normalization else b.OnesLike(scale)
    dx, d_scale, d_offset, *_ = _gradients(b, dy, x, (scale, mean, variance), variance_epsilon, "NHWC", False)
    shifted = b.AddV2(variance, variance_epsilon)
    d_mean = b.Neg(b.Mul(d_offset, b.Mul(scale, b.Rsqrt(shifted))))
    d_variance = b.RealDiv(b.Mul(d_scale, scale), b.Mul(shifted, -2))
    return dx, d_mean, d_variance, d_offset, d_scale if scale_after_normalization else b.ZerosLike(scale)


@global_normalization.grad("t", "m", "v", "beta", "gamma")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, ...]:
    x, mean, variance, _, scale = node.inputs
    return b.BatchNormWithGlobalNormalizationGrad(x, mean, variance, scale, dy, **options_of(node))
