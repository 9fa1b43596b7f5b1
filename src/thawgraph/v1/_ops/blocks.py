"""Moving blocks between the spatial axes and the batch or the channels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert, get_static_value
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.families import either, known_value, one_op
from thawgraph.v1._ops.shapes import sizes_of
from thawgraph.v1._ops.windows import height_axis

_LAYOUT: dict[str, Any] = {"name": None, "data_format": "NHWC"}
space_to_depth = one_op("SpaceToDepth", "input | block_size", "Move squares of pixels into the channels.", **_LAYOUT)
depth_to_space = one_op("DepthToSpace", "input | block_size", "Spread the channels over squares of pixels.", **_LAYOUT)
space_to_batch_nd = one_op("SpaceToBatchND", "input block_shape paddings", "Pad, and move blocks into the batch.")
batch_to_space_nd = one_op("BatchToSpaceND", "input block_shape crops", "Undo `space_to_batch_nd`.")
extract_volume_patches = one_op(
    "ExtractVolumePatches", "input | ksizes strides padding", "Put each window of a volume into the channels."
)


def space_to_batch(
    input: Any, paddings: Any, block_size: int | None = None, name: str | None = None, block_shape: int | None = None
) -> Tensor:
    """`space_to_batch_nd` for images and square blocks."""
    return space_to_batch_nd(input, [either(block_size=block_size, block_shape=block_shape)] * 2, paddings, name)


def batch_to_space(
    input: Any, crops: Any, block_size: int, name: str | None = None, block_shape: int | None = None
) -> Tensor:
    """`batch_to_space_nd` for images and square blocks."""
    return batch_to_space_nd(input, [either(block_size=block_size, block_shape=block_shape)] * 2, crops, name)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Put each window of an image into the channels."""
    ksizes = either(ksizes=ksizes, sizes=sizes)
    return raw.ExtractImagePatches(images, ksizes=ksizes, strides=strides, rates=rates, padding=padding, name=name)


def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    """The newer form of `extract_image_patches`."""
    return extract_image_patches(images, sizes, strides, rates, padding, name)


def _items(vector: Any, count: int) -> list[Any]:
    """Return the first elements as Python's numbers where they are known, and else as tensors."""
    known = vector if isinstance(vector, list | tuple) else get_static_value(vector)
    if known is None:
        return [vector[i] for i in range(count)]
    return list(known.tolist() if isinstance(known, np.ndarray) else known)[:count]


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return paddings that make each size a multiple of its block, and the crops that take off what that added."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        count = convert(block_shape, dtypes.int32).shape.as_list()[0]
        base = [(0, 0)] * count if base_paddings is None else [_items(x, 2) for x in _items(base_paddings, count)]
        rows = zip(_items(input_shape, count), _items(block_shape, count), base, strict=True)
        extras = [-(size + before + after) % block for size, block, (before, after) in rows]
        paddings = [[before, after + extra] for (before, after), extra in zip(base, extras, strict=True)]
        return convert(paddings, dtypes.int32, "paddings"), convert([[0, x] for x in extras], dtypes.int32, "crops")


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: Any,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilate the window of `op(input, num_spatial_dims, padding)` by moving the gaps into the batch."""
    rates = np.ravel(known_value(dilation_rate, "dilation_rate")).tolist()
    if min(rates) < 1:
        raise ValueError(f"dilation rates must be positive, not {rates}")
    if max(rates) == 1:
        return op(input, len(rates), padding)
    axes = list(spatial_dims or range(height_axis(data_format), height_axis(data_format) + len(rates)))
    if padding == "SAME":
        if filter_shape is None:
            raise ValueError("SAME padding needs the filter_shape")
        reaches = [(size - 1) * rate for size, rate in zip(_items(filter_shape, len(rates)), rates, strict=True)]
        base = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        base = [(0, 0) if padding == "VALID" else padding[axis] for axis in axes]
    input, all_axes = convert(input), range(1, max(axes) + 1)
    blocks = [rates[axes.index(axis)] if axis in axes else 1 for axis in all_axes]
    base = [base[axes.index(axis)] if axis in axes else (0, 0) for axis in all_axes]
    sizes = raw.Shape(input)[1:] if input.shape.rank is None else sizes_of(input)[1:]
    paddings, crops = required_space_to_batch_paddings(sizes, blocks, base)
    return batch_to_space_nd(op(space_to_batch_nd(input, blocks, paddings), len(rates), "VALID"), blocks, crops)
