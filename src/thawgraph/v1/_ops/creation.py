"""Tensors made from a shape or a few numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert, get_static_value, is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._ops import shapes
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.families import default, shaped

_LARGEST_CONSTANT = 1000  # elements; more are filled in the run, which keeps a written graph small
_RANGE_TYPES = (dtypes.int32, dtypes.int64, dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)


def shape_vector(shape: Any, name: str = "shape") -> Tensor:
    """Return a shape, given in any way, as a vector of integers."""
    sizes = convert(shape, name=name, preferred=None if isinstance(shape, np.ndarray) and shape.size else dtypes.int32)
    return raw.Reshape(sizes, [-1]) if sizes.shape.rank == 0 else sizes


def fill(dims: Any, value: Any, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of shape `dims` that holds one value everywhere."""
    if layout is not None:
        raise NotImplementedError("tensors cannot be given a layout")
    return raw.Fill(dims, value, name=name)


def _filled(number: int, shape: Any, dtype: Any, name: str | None, layout: None) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    element = np.array(b"" if dtype == dtypes.string and not number else number, dtype.as_numpy_dtype)
    with name_scope(name, "ones" if number else "zeros", [shape]) as scope:
        if not any(map(is_tensor, shape if isinstance(shape, list | tuple) else [shape])):
            if isinstance(shape, list | tuple):  # programs written for Python 2 halve their sizes with "/"
                shape = [int(size) if isinstance(size, float) and size.is_integer() else size for size in shape]
            sizes = TensorShape(shape)
            if not sizes.is_fully_defined():
                kind = ValueError if isinstance(shape, TensorShape) else TypeError
                raise kind(f"the shape {sizes} has unknown sizes. Take them from tf.shape")
            if default(sizes.num_elements(), 0) < _LARGEST_CONSTANT:
                return constant(element, dtype, sizes, scope)
            shape = sizes
        return fill(shape_vector(shape, "shape_as_tensor"), constant(element, dtype), scope, layout)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of zeros."""
    return _filled(0, shape, dtype, name, layout)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of ones."""
    return _filled(1, shape, dtype, name, layout)


def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Return zeros in the shape of a tensor. With `optimize`, a known shape does not depend on the tensor."""
    with name_scope(name, "zeros_like", [tensor]) as scope:
        tensor = convert(tensor, name="tensor")
        dtype = dtypes.as_dtype(dtype or tensor.dtype).base_dtype
        if optimize and tensor.shape.is_fully_defined() and dtype != dtypes.variant:
            return zeros(tensor.shape, dtype, scope)
        if dtype == tensor.dtype.base_dtype:
            return raw.ZerosLike(tensor, name=scope)
        return shaped(zeros(raw.Shape(tensor), dtype, scope), tensor.shape)


def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Return ones in the shape of a tensor. With `optimize`, a known shape does not depend on the tensor."""
    with name_scope(name, "ones_like", [tensor]) as scope:
        tensor = convert(tensor, name="tensor")
        sizes = shapes.shape(tensor) if optimize else raw.Shape(tensor)
        return shaped(ones(sizes, dtype or tensor.dtype, scope), tensor.shape)


def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """Count from `start` up to but not including `limit`; given one number, from 0 up to it."""
    given = {"start": 0, "limit": start} if limit is None else {"start": start, "limit": limit}
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        bounds = [convert(x, None if is_tensor(x) else dtype, key) for key, x in (given | {"delta": delta}).items()]
        dtype = dtype or max((bound.dtype.base_dtype for bound in bounds), key=_RANGE_TYPES.index)
        return raw.Range(*(cast(bound, dtype) for bound in bounds), name=scope)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """Return `num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    with name_scope(name, "linspace", [start, stop]):
        start = convert(start, name="start")
        stop, num = convert(stop, start.dtype, "stop"), cast(convert(num, name="num"), dtypes.int32)
        if start.dtype.is_integer:
            start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
        start, stop, index = start[..., None], stop[..., None], raw.Range(0, num, 1)
        last = raw.Maximum(num - 1, 1)
        values = start + (stop - start) / cast(last, start.dtype) * cast(index, start.dtype)
        return shapes.move_axis(raw.SelectV2(raw.Equal(index, last), stop, values), -1, axis)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Return an identity matrix, or a batch of them."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = convert([cast(num_rows, dtypes.int32), cast(default(num_columns, num_rows), dtypes.int32)])
        if batch_shape is not None:
            sizes = shapes.concat([cast(shape_vector(batch_shape), dtypes.int32), sizes], 0)
        return raw.MatrixBandPart(ones(sizes, dtype), 0, 0, name="diag")


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Add an axis of length `depth` that holds `on_value` at each index and `off_value` elsewhere."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = [convert(value, preferred=dtype) for value in (on_value, off_value) if value is not None]
        dtype = dtypes.as_dtype(dtype or (given[0].dtype if given else dtypes.float32)).base_dtype
        if any(value.dtype.base_dtype != dtype for value in given):
            raise TypeError(f"on_value and off_value must both have the type {dtype.name}")
        on = constant(np.array(1), dtype, name="on_value") if on_value is None else given[0]
        off = constant(np.array(0), dtype, name="off_value") if off_value is None else given[-1]
        return raw.OneHot(indices, depth, on, off, axis=axis, name=scope)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None) -> Tensor:
    """Add a last axis along which the first `lengths[...]` places are true."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert(lengths)
        if maxlen is None:
            maxlen = raw.Maximum(raw.Max(raw.Reshape(lengths, [-1]), 0), 0)
        maxlen = convert(maxlen)
        maxlen.shape.assert_has_rank(0)
        places = raw.Range(constant(0, maxlen.dtype), maxlen, constant(1, maxlen.dtype))
        mask = places < cast(raw.ExpandDims(lengths, -1), maxlen.dtype)
        return mask if dtype is None else cast(mask, dtype)


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Spread N vectors over a grid of N axes. Takes `name=`, and `indexing="xy"` or `"ij"`."""
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", "meshgrid")
    if kwargs:
        raise TypeError(f"meshgrid does not take {', '.join(kwargs)}")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    with name_scope(name, "meshgrid", args):
        axes = list(range(len(args)))
        if indexing == "xy":
            axes[:2] = axes[:2][::-1]
        vectors = [convert(vector) for vector in args]
        sizes = [shapes.size(vectors[axis]) for axis in axes]
        lines = [
            raw.Reshape(x, [-1 if i == at else 1 for i in range(len(args))])
            for x, at in zip(vectors, axes, strict=True)
        ]
        return [shaped(raw.BroadcastTo(line, sizes), map(get_static_value, sizes)) for line in lines]
