"""Moments, and normalising by them."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, widened
from thawgraph.v1._ops.families import either, one_op
from thawgraph.v1._ops.reductions import reduce_mean, reduce_prod, reduce_sum
from thawgraph.v1._ops.shapes import rank, shape, squeeze

local_response_normalization = one_op(
    "LRN", "input", "Divide by a power of the squares of nearby channels.", depth_radius=5, bias=1, alpha=1, beta=0.5
)


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance along the axes. No `shift` is needed to keep them precise."""
    with name_scope(name, "moments", [x, axes]):
        x = convert(x, name="x")
        wide = widened(x)
        mean = reduce_mean(wide, axes, True, "mean")
        variance = reduce_mean(raw.SquaredDifference(wide, raw.StopGradient(mean)), axes, True, "variance")
        if not either(keep_dims=keep_dims, keepdims=keepdims):
            mean, variance = squeeze(mean, axes), squeeze(variance, axes)
        return cast(mean, x.dtype), cast(variance, x.dtype)


def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance along the axes, counting each element as often as its weight says."""
    with name_scope(name, "weighted_moments", [x, frequency_weights, axes]):
        x = convert(x, name="x")
        wide = widened(x)
        weights = cast(frequency_weights, wide.dtype)
        total = reduce_sum(weights + raw.ZerosLike(wide), axes, True)
        mean = raw.DivNoNan(reduce_sum(weights * wide, axes, True), total)
        variance = raw.DivNoNan(reduce_sum(weights * raw.SquaredDifference(wide, mean), axes, True), total)
        if not either(keep_dims=keep_dims, keepdims=keepdims):
            mean, variance = squeeze(mean, axes), squeeze(variance, axes)
        return cast(mean, x.dtype), cast(variance, x.dtype)


def sufficient_statistics(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Return the count, the sum of `x - shift`, the sum of its squares, and the shift."""
    axes, keep = sorted(set(axes)), either(keep_dims=keep_dims, keepdims=keepdims)
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x = convert(x, name="x")
        count = reduce_prod(raw.GatherV2(cast(shape(x), x.dtype), axes % rank(x), 0), name="count")
        shift = None if shift is None else convert(shift, x.dtype, "shift")
        x = x if shift is None else x - shift
        return count, reduce_sum(x, axes, keep, "mean_ss"), reduce_sum(raw.Square(x), axes, keep, "var_ss"), shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance from `sufficient_statistics`."""
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        share = raw.Reciprocal(counts, name="divisor")
        mean = mean_ss * share
        return mean if shift is None else mean + shift, raw.Sub(variance_ss * share, raw.Square(mean), name="variance")


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """Return (x - mean) / sqrt(variance + epsilon) * scale + offset. `scale` and `offset` may be None."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert(x, name="x")
        factor = raw.Rsqrt(convert(variance, preferred=None if x.dtype.size == 2 else x.dtype) + variance_epsilon)
        factor = factor if scale is None else factor * scale
        return x * cast(factor, x.dtype) + cast(-(mean * factor) if offset is None else offset - mean * factor, x.dtype)


def batch_norm_with_global_normalization(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: bool | None = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Tensor:
    """The older form of `batch_normalization`."""
    t, m, v = either(t=t, input=input), either(m=m, mean=mean), either(v=v, variance=variance)
    return batch_normalization(t, m, v, beta, gamma if scale_after_normalization else None, variance_epsilon, name)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise images in one op. Return them, the mean and the variance, which in training are the batch's."""
    if (not is_training or exponential_avg_factor != 1.0) and (mean is None or variance is None):
        raise ValueError("mean and variance are needed unless is_training is true and exponential_avg_factor is 1")
    statistics = [constant([]) if given is None else given for given in (mean, variance)]
    attrs = {"data_format": data_format, "is_training": is_training, "exponential_avg_factor": exponential_avg_factor}
    return raw.FusedBatchNormV3(x, scale, offset, *statistics, epsilon=epsilon, name=name, **attrs)[:3]
