"""What TensorArrays, TensorLists, queues and datasets share: joining and cutting their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.sizes import bytes_of
from thawgraph.limits import reserve
from thawgraph.ops.arrays import common as arrays
from thawgraph.shapes import Shape

_BYTES_PER_ELEMENT = 128  # what NumPy needs for an array, apart from its values


def every_index(count: int) -> range:
    """A list of any length costs nothing until all its elements are asked for."""
    reserve(count * _BYTES_PER_ELEMENT, f"a list of {count:,} elements")
    return range(count)


def zeros(dtype: DType, shape: Shape, why: str) -> Array:
    """Return what an element that was never written reads as."""
    if not shape.is_static:
        raise InvalidArgumentError(f"{why}, and the element shape {shape} is not fully known")
    reserve(bytes_of(dtype, shape), f"an element of {dtype}{shape}")
    return arrays.zeros(shape.static(), dtype.numpy)


def zeros_like(item: Any) -> Any:
    """An item is an array, a nested list or optional, or None where it was never written."""
    if isinstance(item, np.ndarray):
        return arrays.zeros(item.shape, item.dtype)
    return None if item is None else item.zeros_like()


def add(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if not isinstance(a, np.ndarray):
        return a + b
    Shape(a.shape).merge(b.shape)
    return np.asarray(a + b)


def stack(elements: Sequence[Array], dtype: DType, shape: Shape) -> Array:
    if not elements:
        return zeros(dtype, shape, "there are no elements")[None][:0]
    if len(shapes := {element.shape for element in elements}) > 1:
        raise InvalidArgumentError(f"the elements have different shapes: {[list(s) for s in sorted(shapes)[:3]]}")
    reserve(len(elements) * getattr(elements[0], "nbytes", 0), f"a stack of {len(elements):,} elements")
    return np.stack(elements)


def padded_stack(elements: Sequence[Array], sizes: Sequence[int], filler: Array) -> Array:
    """Stack elements of one rank, each filled up to `sizes` with the scalar."""
    reserve(len(elements) * math.prod(sizes) * filler.itemsize, f"a batch of {len(elements):,} padded elements")
    batch = np.full((len(elements), *sizes), filler)
    for row, element in enumerate(elements):
        corner: tuple[Any, ...] = (row, *map(slice, element.shape), ...)
        batch[corner] = element
    return batch


def concatenate(elements: Sequence[Array], dtype: DType, row_shape: Shape) -> tuple[Array, Array]:
    """Join the elements along their first axes, and also return their lengths."""
    if any(element.ndim == 0 for element in elements):
        raise InvalidArgumentError("cannot concatenate scalars; stack them instead")
    reserve(sum(element.nbytes for element in elements), f"{len(elements):,} joined elements")
    joined = np.concatenate(elements) if elements else stack([], dtype, row_shape)
    row_shape.merge(joined.shape[1:])
    return joined, np.array([len(element) for element in elements], np.int64)


def rows(x: Array) -> list[Array]:
    if x.ndim == 0:
        raise InvalidArgumentError("cannot take the rows of a scalar")
    return [x[index, ...] for index in every_index(len(x))]


def split(x: Array, lengths: Array) -> list[Array]:
    if x.ndim == 0 or lengths.ndim != 1 or (lengths < 0).any() or lengths.sum() != len(x):
        raise InvalidArgumentError(f"the lengths {lengths.tolist()} do not add up to the rows of shape {list(x.shape)}")
    return np.split(x, np.cumsum(lengths)[:-1]) if len(lengths) else []


def paired(indices: Array, x: Array) -> list[tuple[int, Array]]:
    if indices.ndim != 1 or indices.shape != x.shape[:1]:
        raise InvalidArgumentError(f"need one index for each row of shape {list(x.shape)}, not {list(indices.shape)}")
    return list(zip(indices.tolist(), rows(x), strict=True))
