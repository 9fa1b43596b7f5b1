"""Picking, scattering and ordering elements."""

from __future__ import annotations

import functools
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert, get_static_value
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import ones_like
from thawgraph.v1._ops.families import default, known_value, one_op, shaped
from thawgraph.v1._ops.shapes import axis_index, concat, shape, swap_with_last

slice_ = one_op("Slice", "input_ begin size", "Return a block. A size of -1 reaches to the end.")
unique = one_op("Unique", "x", "Return the distinct values, and each element's place in them.", out_idx=dtypes.int32)
unique_with_counts = one_op("UniqueWithCounts", "x", "Like `unique`, and count each value.", out_idx=dtypes.int32)
dynamic_partition = one_op("DynamicPartition", "data partitions | num_partitions", "Deal slices into several tensors.")
dynamic_stitch = one_op("DynamicStitch", "indices data", "Merge tensors, putting each slice at its index.")
invert_permutation = one_op("InvertPermutation", "x", "Return the permutation that undoes `x`.")
unravel_index = one_op("UnravelIndex", "indices dims", "Turn flat indices into coordinates.")
stop_gradient = one_op("StopGradient", "input", "Return the same value, which gradients treat as a constant.")
guarantee_const = one_op("GuaranteeConst", "input", "Return the same value, marked as never changing.")
identity_n = one_op("IdentityN", "input", "Return the same list of tensors from one operation.")

_scatter = functools.partial(one_op, bad_indices_policy="")
_UPDATES = "tensor indices updates"
scatter_nd = _scatter("ScatterNd", "indices updates shape", "Add slices into a tensor of zeros.")
tensor_scatter_nd_add = _scatter("TensorScatterAdd", _UPDATES, "Return a copy with slices added.")
tensor_scatter_nd_sub = _scatter("TensorScatterSub", _UPDATES, "Return a copy with slices subtracted.")
tensor_scatter_nd_max = _scatter("TensorScatterMax", _UPDATES, "Return a copy with slices raised to the updates.")
tensor_scatter_nd_min = _scatter("TensorScatterMin", _UPDATES, "Return a copy with slices lowered to the updates.")
tensor_scatter_nd_update = one_op("TensorScatterUpdate", _UPDATES, "Return a copy with slices replaced.")


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slice by vectors of bounds, as `tensor[...]` does. Given `var`, the result has an `assign` method."""
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "ellipsis_mask": ellipsis_mask}
    masks |= {"new_axis_mask": new_axis_mask, "shrink_axis_mask": shrink_axis_mask}
    result = raw.StridedSlice(input_, begin, end, ones_like(begin) if strides is None else strides, name=name, **masks)
    if var is not None:
        result.assign = functools.partial(var._assign_slice, result.op.inputs[1:], masks, f"{result.op.name}/_assign/")
    return result


def gather(
    params: Any,
    indices: Any,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """Return the slices along `axis` at `indices`. The first `batch_dims` axes of both correspond."""
    axis = default(axis, batch_dims)
    if hasattr(params, "handle") and hasattr(params, "sparse_read") and not batch_dims and get_static_value(axis) == 0:
        return params.sparse_read(indices, name=name)
    return raw.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """Gather along the last axis of `indices`; its other axes correspond to the first of `params`."""
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert(indices, name="indices")
        return gather(params, indices, batch_dims=len(indices.shape) - 1)


def gather_nd(
    params: Any, indices: Any, name: str | None = None, batch_dims: int = 0, bad_indices_policy: str = ""
) -> Tensor:
    """Return the slices whose coordinates lie along the last axis of `indices`."""
    with name_scope(name, "GatherNd", [params, indices]) as scope:
        indices = convert(indices, name="indices")
        if batch_dims:  # the coordinates within the batch go in front
            sizes, last = shape(indices, out_type=indices.dtype), len(indices.shape) - 1
            columns = []
            for axis in range(batch_dims):
                line = raw.Reshape(raw.Range(0, sizes[axis], 1), [-1] + [1] * (last - axis))
                columns.append(raw.ZerosLike(indices[..., :1]) + line)
            indices = concat([*columns, indices], last)
        return raw.GatherNd(params, indices, bad_indices_policy=bad_indices_policy or None, name=scope)


def _where(op_type: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if x is None and y is None:
        return raw.Where(condition, name=name)
    if x is None or y is None:
        raise ValueError("give both x and y, or neither")
    return getattr(raw, op_type)(condition, x, y, name=name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Choose elements, or rows, from `x` and `y`; without them, return the coordinates where `condition` holds."""
    return _where("Select", condition, x, y, name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Like `where`, but all three broadcast."""
    return _where("SelectV2", condition, x, y, name)


def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    """Keep the slices where `mask` is true. The axes that it covers, from `axis` on, become one."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = convert(tensor, name="tensor"), convert(mask, name="mask")
        if not mask.shape.rank:
            raise ValueError(f"the mask needs a known rank of 1 or more, not the shape {mask.shape}")
        first = int(known_value(default(axis, 0), "the axis"))
        end, sizes = first + mask.shape.rank, shape(tensor)
        tensor.shape[first:end].assert_is_compatible_with(mask.shape)
        flat = raw.Reshape(tensor, concat([sizes[:first], [raw.Prod(sizes[first:end], 0)], sizes[end:]], 0))
        places = raw.Squeeze(raw.Where(raw.Reshape(mask, [-1])), squeeze_dims=[1])
        return shaped(gather(flat, places, axis=first), tensor.shape[:first] + [None] + tensor.shape[end:])  # noqa: RUF005


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeat each slice along `axis`, or each element of the flattened tensor."""
    with name_scope(name, "Repeat", [input, repeats]):
        input = raw.Reshape(input, [-1]) if axis is None else convert(input)
        input = raw.ExpandDims(input, 0) if input.shape.rank == 0 else input
        axis, repeats = axis_index(axis or 0, input.shape.rank), cast(repeats, dtypes.int32)
        length = shape(input)[axis]
        if repeats.shape.num_elements() == 1:
            each = raw.Reshape(repeats, [])
            return gather(input, raw.Range(0, length * each, 1) // raw.Maximum(each, 1), axis=axis)
        counts = raw.BroadcastTo(repeats, [length])
        places = searchsorted(raw.Cumsum(counts, 0), raw.Range(0, raw.Sum(counts, 0), 1), "right")
        return gather(input, places, axis=axis)


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Return where along the last axis each value would have to be inserted."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    sequence, values = convert(sorted_sequence), convert(values)
    rows = (raw.Reshape(x, [raw.Prod(shape(x)[:-1], 0), shape(x)[-1]]) for x in (sequence, values))
    found = (raw.LowerBound if side == "left" else raw.UpperBound)(*rows, out_type=out_type, name=name)
    return raw.Reshape(found, shape(values))


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    """Return the elements of `x` that are not in `y`, and their places."""
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """Return the `values` and `indices` of the `k` greatest along the last axis."""
    return raw.TopKV2(input, k, sorted=sorted, index_type=index_type, name=name)


def _sorted(values: Any, axis: int, direction: str, wants_indices: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    values = convert(values, name="values")
    is_last = axis in (-1, default(values.shape.rank, 0) - 1)
    rows = values if is_last else swap_with_last(values, axis)
    # Inverting the bits reverses the order of integers, where negating would overflow.
    flip = raw.Identity if direction == "DESCENDING" else raw.Invert if rows.dtype.is_integer else raw.Neg
    best = top_k(flip(rows), shape(rows)[-1])
    result = best.indices if wants_indices else flip(best.values)
    return shaped(result if is_last else swap_with_last(result, axis), values.shape)


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """Sort along an axis."""
    with name_scope(name, "sort", [values]):
        return _sorted(values, axis, direction, False)


def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """Return the indices that sort along an axis. Equal values always keep their order."""
    with name_scope(name, "argsort", [values]):
        return _sorted(values, axis, direction, True)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each target is among the `k` best of its row."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        return raw.InTopKV2(predictions, targets, k, name=name)
