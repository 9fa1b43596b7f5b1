"""Asking for shapes, and changing them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core import dtypes, static_values
from thawgraph.v1._core.composites import SparseTensor, SparseTensorValue
from thawgraph.v1._core.conversion import constant, convert, get_static_value
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.families import default, either, known_value, one_op, shaped

reshape = one_op("Reshape", "tensor shape", "Return the same elements in another shape, of which one size may be -1.")
broadcast_to = one_op("BroadcastTo", "input shape", "Repeat a tensor to fill a shape, as broadcasting does.")
tile = one_op("Tile", "input multiples", "Repeat the whole tensor along each axis.")
reverse = one_op("ReverseV2", "tensor axis", "Reverse the order along the listed axes.")
roll = one_op("Roll", "input shift axis", "Shift along axes; what falls off one end comes in at the other.")
shape_n = one_op("ShapeN", "input", "Return the shapes of a list of tensors.", out_type=dtypes.int32)


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """Return the shape as a vector, which is a constant where it is known."""
    out_type = out_type or dtypes.int32
    with name_scope(name, "Shape", [input]) as scope:
        if isinstance(input, SparseTensor | SparseTensorValue):
            return cast(input.dense_shape, out_type)
        input = convert(input)
        if input.shape.is_fully_defined():
            return constant(input.shape.as_list(), out_type, name=scope)
        return raw.Shape(input, out_type=out_type, name=scope)


def size(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """Return the number of elements."""
    out_type = out_type or dtypes.int32
    with name_scope(name, "Size", [input]) as scope:
        if isinstance(input, SparseTensor | SparseTensorValue):
            return raw.Prod(cast(input.dense_shape, out_type), 0, name=scope)
        input = convert(input)
        if input.shape.is_fully_defined():
            return constant(input.shape.num_elements(), out_type, name=scope)
        return raw.Size(input, out_type=out_type, name=scope)


def rank(input: Any, name: str | None = None) -> Tensor:
    """Return the number of axes."""
    with name_scope(name, "Rank", [input]) as scope:
        if isinstance(input, SparseTensor | SparseTensorValue):
            return raw.Size(input.dense_shape, name=scope)
        input = convert(input)
        return raw.Rank(input, name=scope) if input.shape.rank is None else constant(input.shape.rank, name=scope)


def size_of(x: Tensor, axis: int) -> Any:
    """Return the size of an axis: as an int where it is known, and else as a scalar tensor."""
    known = None if x.shape.rank is None else x.shape.as_list()[axis]
    return raw.Shape(x)[axis] if known is None else known


def sizes_of(x: Tensor) -> list[Any]:
    """Return `size_of` each axis of a tensor of known rank."""
    static = x.shape.as_list()
    if None not in static:
        return static
    dynamic = raw.Unpack(shape(x), num=len(static))
    return [default(*pair) for pair in zip(static, dynamic, strict=True)]


def axis_index(axis: Any, rank: int | None) -> int:
    """Return a constant axis as counted from the front."""
    axis = int(known_value(axis, "the axis"))
    if axis < 0 if rank is None else not -rank <= axis < rank:
        raise ValueError(
            f"the axis {axis} does not fit a tensor of {'unknown rank' if rank is None else f'rank {rank}'}"
        )
    return axis + rank if axis < 0 and rank else axis


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """Return the shape to which two shape vectors broadcast."""
    return raw.BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """Return the `TensorShape` to which two others broadcast."""
    if shape_x.rank is None or shape_y.rank is None:
        return TensorShape(None)
    sizes = []
    for pair in itertools.zip_longest(shape_x.as_list()[::-1], shape_y.as_list()[::-1], fillvalue=1):
        if len(settled := set(pair) - {1, None}) > 1:
            raise ValueError(f"the shapes {shape_x} and {shape_y} do not broadcast")
        sizes.append(settled.pop() if settled else None if None in pair else 1)
    return TensorShape(sizes[::-1])


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Return `x` with more known of its static shape, and check that in each run."""
    return raw.EnsureShape(x, shape=TensorShape(shape), name=name)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Insert an axis of size 1."""
    if (axis := either(axis=axis, dim=dim)) is None:
        raise ValueError("expand_dims needs an axis")
    return raw.ExpandDims(input, axis, name=name)


def _is_one_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not hasattr(value, "__len__")  # an array has both


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """Remove the given axes, or all that have size 1."""
    axis = either(axis=axis, squeeze_dims=squeeze_dims)
    return raw.Squeeze(input, squeeze_dims=[axis] if _is_one_integer(axis) else axis, name=name)


def without_spare_axis(tensor: Tensor, other: Tensor, excess: int = 1) -> Tensor:
    """Drop the tensor's last axis if it has size 1 and makes the rank `excess` higher than the other's."""
    if not tensor.shape[-1:].is_compatible_with([1]):
        return tensor
    if tensor.shape.rank is not None and other.shape.rank is not None:
        return raw.Squeeze(tensor, squeeze_dims=[-1]) if tensor.shape.rank == other.shape.rank + excess else tensor
    count = raw.Rank(tensor)
    is_spare = raw.Equal(count, raw.Rank(other) + excess)
    return raw.Reshape(tensor, raw.Shape(tensor)[: count - cast(is_spare, count.dtype)])


def reversed_axes(x: Tensor | SparseTensor) -> Any:
    return raw.Range(rank(x) - 1, -1, -1) if x.shape.rank is None else list(range(x.shape.rank))[::-1]


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """Put the axes in the order `perm`, or reverse it."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert(a, name="a")
        perm = reversed_axes(a) if perm is None else perm
        return (raw.ConjugateTranspose if conjugate and a.dtype.is_complex else raw.Transpose)(a, perm, name=scope)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    """Move one axis, and keep the others in their order."""
    if x.shape.rank is None:
        count = rank(x)
        start, end = source % count, target % count
        others = concat([raw.Range(0, start, 1), raw.Range(start + 1, count, 1)], 0)
        return raw.Transpose(x, concat([others[:end], [start], others[end:]], 0))
    order = list(range(x.shape.rank))
    order.insert(axis_index(target, x.shape.rank), order.pop(axis_index(source, x.shape.rank)))
    return x if order == sorted(order) else raw.Transpose(x, order)


def swap_with_last(x: Tensor, axis: Any, name: str | None = None) -> Tensor:
    """Exchange an axis with the last one."""
    if x.shape.rank is not None and static_values.get_static_value(axis) is not None:
        order, axis = list(range(x.shape.rank)), axis_index(axis, x.shape.rank)
        order[axis], order[-1] = order[-1], order[axis]
        return raw.Transpose(x, order, name=name or "transpose")
    count = rank(x)
    axes, axis = raw.Range(0, count, 1), cast(axis, dtypes.int32) % count
    order = raw.SelectV2(raw.Equal(axes, axis), count - 1, raw.SelectV2(raw.Equal(axes, count - 1), axis, axes))
    return raw.Transpose(x, order, name=name or "transpose")


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Exchange the last two axes."""
    with name_scope(name, "matrix_transpose", [a]):
        a = convert(a, name="a")
        a.shape.with_rank_at_least(2)
        return swap_with_last(raw.Conj(a) if conjugate and a.dtype.is_complex else a, -2, "transpose")


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Join tensors along an existing axis."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    return raw.Identity(values[0], name=name) if len(values) == 1 else raw.ConcatV2(values, axis, name=name)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Join tensors along a new axis."""
    return convert(values, name=name) if axis == 0 else raw.Pack(values, axis=axis, name=name)


def parallel_stack(values: Sequence[Any], name: str | None = "parallel_stack") -> Tensor:
    """Join tensors along a new first axis."""
    return stack(values, name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    """Return the slices along an axis, without that axis."""
    value = convert(value)
    if num is None and value.shape.rank is not None:
        num = value.shape.as_list()[axis_index(axis, value.shape.rank)]
    if num is None:
        raise ValueError(f"the shape {value.shape} does not tell how many parts there are. Give num")
    return raw.Unpack(value, num=num, axis=axis, name=name)


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    """Cut along an axis, into a number of equal parts or into parts of the given sizes."""
    if _is_one_integer(num_or_size_splits):
        return raw.Split(axis, value, num_split=num_or_size_splits, name=name)
    sizes = convert(num_or_size_splits)
    if sizes.shape.rank == 0:
        raise ValueError("the number of parts must be an int, not a tensor")
    if num is None and (num := sizes.shape.with_rank(1).as_list()[0]) is None:
        raise ValueError(f"{sizes!r} does not tell how many parts there are. Give num")
    return raw.SplitV(value, sizes, axis, num_split=num, name=name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    """Add `paddings[i] = (before, after)` elements to each axis: a CONSTANT, or by REFLECT or SYMMETRIC mirroring."""
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        padded = raw.MirrorPad(tensor, paddings, mode=mode.upper(), name=name)
    elif mode.upper() != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    elif isinstance(constant_values, int | float) and constant_values == 0:
        padded = raw.Pad(tensor, paddings, name=name)
    else:
        padded = raw.PadV2(tensor, paddings, constant_values, name=name)
    source, amounts = padded.op.inputs[0], get_static_value(padded.op.inputs[1], partial=True)
    if amounts is None or source.shape.rank is None:
        return padded
    terms = [(size, *pair) for size, pair in zip(source.shape.as_list(), amounts.tolist(), strict=True)]
    return shaped(padded, [None if None in term else sum(term) for term in terms])


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence."""
    seq_dim, batch_dim = either(seq_axis=seq_axis, seq_dim=seq_dim), either(batch_axis=batch_axis, batch_dim=batch_dim)
    return raw.ReverseSequence(input, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim, name=name)
