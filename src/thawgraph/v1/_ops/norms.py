"""Norms, and clipping."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core.composites import IndexedSlices
from thawgraph.v1._core.conversion import convert, is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, conj
from thawgraph.v1._ops.elementwise import absolute
from thawgraph.v1._ops.families import either, shaped
from thawgraph.v1._ops.reductions import reduce_max, reduce_sum
from thawgraph.v1._ops.shapes import axis_index, size, squeeze


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """Return the norm of everything, of the vectors along one axis, or of the matrices along a pair of axes."""
    keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    axes = None if axis is None else list(axis) if isinstance(axis, list | tuple) else [axis]
    if axes is not None and (len(axes) not in (1, 2) or len(set(axes)) < len(axes)):
        raise ValueError(f"axis must be None, an integer or two different integers, not {axis!r}")
    is_matrix = axes is not None and len(axes) == 2
    is_vector_order = ord == "euclidean" or (not isinstance(ord, str) and ord > 0)
    if not (ord in ("euclidean", "fro", 1, 2, math.inf) if is_matrix else is_vector_order):
        raise ValueError(f"there is no {'matrix' if is_matrix else 'vector'} norm of order {ord!r}")
    with name_scope(name, "norm", [tensor]):
        x = convert(tensor)
        if is_matrix and axes and ord == 2:
            result = _spectral_norm(x, axes)
        elif ord in ("euclidean", "fro", 2):
            result = raw.Sqrt(reduce_sum(x * conj(x), axes, True))
        elif is_matrix and axes:
            summed, compared = axes if ord == 1 else axes[::-1]
            result = reduce_max(reduce_sum(absolute(x), summed, True), compared, True)
        elif ord in (1, math.inf):
            result = (reduce_sum if ord == 1 else reduce_max)(absolute(x), axes, True)
        else:
            result = reduce_sum(absolute(x) ** ord, axes, True) ** (1.0 / ord)
        return result if keep else squeeze(result, axes)


def _spectral_norm(x: Tensor, axes: list[int]) -> Tensor:
    axes = [axis_index(axis, len(x.shape)) for axis in axes]
    order = [axis for axis in range(len(x.shape)) if axis not in axes] + axes
    singular = raw.Svd(raw.Transpose(x, order), compute_uv=False)[0]
    greatest = raw.ExpandDims(reduce_max(absolute(singular), -1, True), -1)
    return raw.Transpose(greatest, [order.index(axis) for axis in range(len(order))])


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return the tensor divided by its `norm`, and that norm."""
    with name_scope(name, "normalize", [tensor]):
        tensor = convert(tensor)
        length = cast(norm(tensor, ord, axis, True), tensor.dtype)
        return tensor / length, length


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """Scale to length 1 along the axes. A squared length below `epsilon` counts as `epsilon`."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert(x, name="x")
        squares = reduce_sum(raw.Square(absolute(x) if x.dtype.is_complex else x), either(axis=axis, dim=dim), True)
        return raw.Mul(x, cast(raw.Rsqrt(raw.Maximum(squares, epsilon)), x.dtype), name=scope)


def _values(t: Any, name: str = "t") -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert(t, name=name)


def _like(t: Any, values: Tensor) -> Any:
    return IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Limit each element to a range."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values(t)
        clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=scope)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _like(t, clipped)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scale down, where necessary, so that the Euclidean norm along the axes is at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values(t)
        clip_norm = cast(clip_norm, values.dtype) if is_tensor(clip_norm) else clip_norm
        squares = reduce_sum(values * values, axes, True)
        is_positive = squares > 0  # the root is kept away from 0, where its gradient is infinite
        length = raw.Select(is_positive, raw.Sqrt(raw.Select(is_positive, squares, raw.OnesLike(squares))), squares)
        scaled = values * clip_norm / raw.Maximum(length, clip_norm)
        return _like(t, shaped(raw.Identity(scaled, name=scope), values.shape))


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """Scale down, where necessary, so that the norm over the number of elements is at most `clip_norm`."""
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert(t, name="t")
        inverse = raw.Rsqrt(reduce_sum(t * t)) * cast(size(t), t.dtype)
        return raw.Identity(t * clip_norm * raw.Minimum(inverse, 1.0 / clip_norm), name=scope)


def _listed(t_list: Any) -> list[Any]:
    if is_tensor(t_list) or not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a list or tuple of tensors, not {t_list!r:.60}")
    return list(t_list)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """Return the Euclidean norm of all the tensors together. None among them is skipped."""
    with name_scope(name, "global_norm", _listed(t_list)):
        halves = [raw.L2Loss(_values(t)) for t in t_list if t is not None]
        return raw.Sqrt(reduce_sum(convert(halves, name="stack")) * 2.0, name="global_norm")


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scale all by one factor so that their `global_norm` is at most `clip_norm`. Return them, and the norm before."""
    t_list = _listed(t_list)
    total = global_norm(t_list, name) if use_norm is None else convert(use_norm)
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]) as scope:
        limit = convert(clip_norm, total.dtype)
        scale = limit * raw.Minimum(1.0 / total, 1.0 / limit) + (total - total)  # an infinite norm makes all NaN

        def clipped(index: int, t: Any) -> Any:
            values = _values(t)
            return _like(t, raw.Identity(values * cast(scale, values.dtype), name=f"{scope}_{index}"))

        return [None if t is None else clipped(index, t) for index, t in enumerate(t_list)], total
