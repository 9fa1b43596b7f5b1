"""Resizing images."""

from __future__ import annotations

from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert, get_static_value, shape_from_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.families import one_op, shaped
from thawgraph.v1._ops.image_geometry import as_images, pad_to_bounding_box
from thawgraph.v1._ops.reductions import reduce_max, reduce_min
from thawgraph.v1._ops.shapes import shape


class ResizeMethod:
    """The ways in which `resize` can interpolate."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


_GRID: dict[str, Any] = {"align_corners": False, "name": None, "half_pixel_centers": False}
resize_bilinear = one_op("ResizeBilinear", "images size", "Resize a batch by linear interpolation.", **_GRID)
resize_bicubic = one_op("ResizeBicubic", "images size", "Resize a batch by cubic interpolation.", **_GRID)
resize_nearest_neighbor = one_op("ResizeNearestNeighbor", "images size", "Resize a batch by copying pixels.", **_GRID)
resize_area = one_op(
    "ResizeArea", "images size", "Resize a batch by averaging what each pixel covers.", align_corners=False
)

_METHODS = (resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area)
_METHOD_NAMES = {"bilinear": 0, "nearest": 1, "bicubic": 2, "area": 3}


def resize(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize one image or a batch. All but NEAREST_NEIGHBOR give float32, unless the size is known to be right."""
    if (method := _METHOD_NAMES.get(method, method)) not in range(len(_METHODS)):
        raise ValueError(f"method must be one of ResizeMethod, not {method!r}")
    with name_scope(name, "resize", [images, size]):
        images = convert(images, name="images")
        if images.shape.rank not in (3, 4):
            raise ValueError(f"images must be known to have 3 or 4 axes, but the shape is {images.shape}")
        try:
            size = shaped(convert(size, dtypes.int32, "size"), [2])
        except (TypeError, ValueError):
            raise ValueError(f"size must be two int32s, the height and the width, not {size!r:.60}") from None
        if preserve_aspect_ratio:
            size = _fitted(images, size)
        if images.shape[-3:-1].is_fully_defined() and shape_from_tensor(size) == images.shape[-3:-1]:
            size.graph.prevent_feeding(size)  # a fed size would be ignored
            return images
        if images.shape.rank == 4:
            return _METHODS[method](images, size, align_corners)
        return raw.Squeeze(_METHODS[method](raw.ExpandDims(images, 0), size, align_corners), squeeze_dims=[0])


def _fitted(images: Tensor, size: Tensor) -> Tensor:
    """Return the greatest size within `size` that has the proportions of the images."""
    if images.shape[-3:-1].is_fully_defined() and (known := get_static_value(size)) is not None:
        have = np.array(images.shape[-3:-1].as_list(), np.float32)
        return constant(np.round(have * np.min(known.astype(np.float32) / have)), dtypes.int32)
    current = cast(shape(images)[-3:-1], dtypes.float32)
    return cast(raw.Round(current * reduce_min(cast(size, dtypes.float32) / current)), dtypes.int32)


def resize_image_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = ResizeMethod.BILINEAR, align_corners: bool = False
) -> Tensor:
    """Resize to fit a size without distortion, and pad the rest evenly with zeros."""
    with name_scope(None, "resize_image_with_pad", [image]):
        image = as_images(image)
        have, want = cast(shape(image)[-3:-1], dtypes.float32), cast([target_height, target_width], dtypes.float32)
        fitted = have / reduce_max(have / want)
        margins = raw.Maximum(cast(raw.Floor((want - fitted) / 2), dtypes.int32), 0)
        resized = resize(image, cast(raw.Floor(fitted), dtypes.int32), method, align_corners)
        return pad_to_bounding_box(resized, margins[0], margins[1], target_height, target_width)
