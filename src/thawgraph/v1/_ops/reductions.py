"""Reductions, scans, segments and counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, conj, real
from thawgraph.v1._ops.creation import ones_like, zeros
from thawgraph.v1._ops.families import default, described, either, one_op, shaped
from thawgraph.v1._ops.shapes import concat, rank, shape


class Reduction(Protocol):
    def __call__(
        self,
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def all_axes(x: Tensor) -> Tensor:
    """Return the vector of all of a tensor's axes."""
    return raw.Range(0, rank(x), 1) if x.shape.rank is None else constant(np.arange(x.shape.rank, dtype=np.int32))


def _reduced(build: Callable[..., Tensor], x: Any, axis: Any, keep: bool, name: str | None) -> Tensor:
    if axis is not None:
        return build(x, list(axis) if isinstance(axis, range) else axis, keep_dims=keep, name=name)
    x = convert(x)
    with x.graph.as_default():
        return shaped(build(x, all_axes(x), keep_dims=keep, name=name), None if keep else [])


def _reduction(build: Callable[..., Tensor], title: str, doc: str) -> Reduction:
    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either(axis=axis, reduction_indices=reduction_indices)
        return _reduced(build, input_tensor, axis, bool(either(keepdims=keepdims, keep_dims=keep_dims)), name)

    return described(function, title, f"Return {doc} along the given axes, or along all.")


def _log_sum_exp(x: Any, axis: Any, keep_dims: bool, name: str | None) -> Tensor:
    with name_scope(name, "ReduceLogSumExp", [x]) as scope:
        x = convert(x)
        peak = raw.Max(x, axis, keep_dims=True)
        shift = raw.StopGradient(raw.Select(raw.IsFinite(peak), peak, raw.ZerosLike(peak)))
        logs = raw.Log(raw.Sum(raw.Exp(x - shift), axis, keep_dims=keep_dims))
        return raw.AddV2(logs, shift if keep_dims else raw.Reshape(shift, shape(logs)), name=scope)


reduce_sum = _reduction(raw.Sum, "reduce_sum", "the sum")
reduce_mean = _reduction(raw.Mean, "reduce_mean", "the mean")
reduce_prod = _reduction(raw.Prod, "reduce_prod", "the product")
reduce_max = _reduction(raw.Max, "reduce_max", "the greatest")
reduce_min = _reduction(raw.Min, "reduce_min", "the least")
reduce_all = _reduction(raw.All, "reduce_all", "whether all are true")
reduce_any = _reduction(raw.Any, "reduce_any", "whether any is true")
reduce_logsumexp = _reduction(_log_sum_exp, "reduce_logsumexp", "log(sum(exp(x))), without overflow,")


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the root of the sum of squares along the given axes, or along all."""
    return _reduced(raw.EuclideanNorm, input_tensor, axis, bool(keepdims), name)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Return the variance along the given axes, or along all."""
    with name_scope(name, "reduce_variance", [input_tensor]):
        x = convert(input_tensor)
        if x.dtype.is_integer:
            raise TypeError(f"a variance needs floats, not {x.dtype.name}. Use tf.cast")
        offsets = x - reduce_mean(x, axis, True)
        return reduce_mean(real(conj(offsets) * offsets) if x.dtype.is_complex else raw.Square(offsets), axis, keepdims)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Return the standard deviation along the given axes, or along all."""
    with name_scope(name, "reduce_std", [input_tensor]):
        return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    """Count the elements that are not zero, false or empty, along the given axes or along all."""
    x = either(input_tensor=input_tensor, input=input)
    with name_scope(name, "count_nonzero", [x]):
        x = convert(x, name="input")
        flags = cast(x if x.dtype.is_bool else raw.NotEqual(x, zeros([], x.dtype)), dtypes.int64)
        return cast(reduce_sum(flags, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """Return the share of the elements that are zero."""
    with name_scope(name, "zero_fraction", [value]):
        value = convert(value, name="value")
        count = raw.Size(value, out_type=dtypes.int64)
        share = cast(count - count_nonzero(value), dtypes.float32) / cast(count, dtypes.float32)
        return raw.Identity(share, name="fraction")


def _arg_extreme(op_type: str, doc: str) -> Callable[..., Tensor]:
    def function(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        axis = default(either(axis=axis, dimension=dimension), 0)
        return getattr(raw, op_type)(input, axis, output_type=output_type, name=name)

    return described(function, op_type.lower(), doc)


argmax = _arg_extreme("ArgMax", "Return the index of the greatest along an axis, by default the first.")
argmin = _arg_extreme("ArgMin", "Return the index of the least along an axis, by default the first.")
arg_max = one_op("ArgMax", "input dimension", "The older form of `argmax`.", output_type=dtypes.int64)
arg_min = one_op("ArgMin", "input dimension", "The older form of `argmin`.", output_type=dtypes.int64)


def _scan(op_type: str, doc: str) -> Callable[..., Tensor]:
    def function(
        x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
    ) -> Tensor:
        return getattr(raw, op_type)(x, axis, exclusive=exclusive, reverse=reverse, name=name)

    return described(
        function, op_type, f"Return the running {doc}. With `exclusive`, each element is left out of its own."
    )


cumsum, cumprod = _scan("Cumsum", "sum"), _scan("Cumprod", "product")
cumulative_logsumexp = _scan("CumulativeLogsumexp", "log(sum(exp(x)))")

_SORTED, _UNSORTED = "data segment_ids", "data segment_ids num_segments"
segment_sum = one_op("SegmentSum", _SORTED, "Add the rows that share an id. The ids must be sorted.")
segment_mean = one_op("SegmentMean", _SORTED, "Average the rows that share an id. The ids must be sorted.")
segment_prod = one_op("SegmentProd", _SORTED, "Multiply the rows that share an id. The ids must be sorted.")
segment_max = one_op("SegmentMax", _SORTED, "Take the greatest of the rows that share an id. The ids must be sorted.")
segment_min = one_op("SegmentMin", _SORTED, "Take the least of the rows that share an id. The ids must be sorted.")
unsorted_segment_sum = one_op("UnsortedSegmentSum", _UNSORTED, "Add the slices that share an id.")
unsorted_segment_prod = one_op("UnsortedSegmentProd", _UNSORTED, "Multiply the slices that share an id.")
unsorted_segment_max = one_op("UnsortedSegmentMax", _UNSORTED, "Take the greatest of the slices that share an id.")
unsorted_segment_min = one_op("UnsortedSegmentMin", _UNSORTED, "Take the least of the slices that share an id.")


def _sums_and_counts(data: Any, segment_ids: Any, num_segments: Any) -> tuple[Tensor, Tensor]:
    sums = unsorted_segment_sum(data, segment_ids, num_segments)
    counts = unsorted_segment_sum(ones_like(segment_ids, sums.dtype), segment_ids, num_segments)
    return sums, raw.Maximum(raw.Reshape(counts, concat([shape(counts), ones_like(shape(sums)[1:])], 0)), 1)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Average the slices that share an id."""
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        sums, counts = _sums_and_counts(data, segment_ids, num_segments)
        return sums / counts


def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Add the slices that share an id, and divide by the root of their number."""
    with name_scope(name, "UnsortedSegmentSqrtN", [data, segment_ids]):
        sums, counts = _sums_and_counts(data, segment_ids, num_segments)
        return sums / raw.Sqrt(counts)


def bincount(
    arr: Any, weights: Any = None, minlength: Any = None, maxlength: Any = None, dtype: Any = dtypes.int32
) -> Tensor:
    """Count how often each integer occurs, or add up its weights."""
    with name_scope(None, "bincount", [arr, weights]):
        arr = cast(arr, dtypes.int32)
        length = raw.Maximum(reduce_max(arr), -1) + 1
        length = length if minlength is None else raw.Maximum(length, minlength)
        length = length if maxlength is None else raw.Minimum(length, maxlength)
        return raw.Bincount(arr, length, constant([], dtype) if weights is None else weights)


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Count the values in bins of equal width. Those outside the range count at its ends."""
    return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name or "histogram_fixed_width")


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Return the bin of `histogram_fixed_width` into which each value falls."""
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert(values, name="values")
        low, high = raw.Unpack(convert(value_range, values.dtype), num=2)
        shares = (values - low) / (high - low)
        count = cast(nbins, shares.dtype)
        return cast(raw.Maximum(raw.Minimum(raw.Floor(count * shares), count - 1), 0), dtypes.int32)
