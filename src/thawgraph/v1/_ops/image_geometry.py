"""Cropping, padding, flipping and turning one image or a batch of them."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert, is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.checks import checked
from thawgraph.v1._ops.families import larger, shaped
from thawgraph.v1._ops.sampling import random_uniform
from thawgraph.v1._ops.shapes import ensure_shape, pad, shape, sizes_of


def as_images(image: Any, needs_rank: bool = True) -> Tensor:
    """Return one image or a batch as a tensor. If the rank is needed and unknown, it must be one image."""
    image = convert(image, name="image")
    if image.shape.rank not in (None, 3, 4):
        raise ValueError(f"an image must have 3 axes, or 4 in a batch, but the shape is {image.shape}")
    return ensure_shape(image, [None] * 3) if needs_rank and image.shape.rank is None else image


def _known(*sizes: Any) -> list[Any]:
    return [None if is_tensor(size) else size for size in sizes]


def _resized(result: Tensor, image: Tensor, height: Any, width: Any) -> Tensor:
    return shaped(result, [*image.shape[:-3], *_known(height, width), image.shape[-1]])


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Return a rectangle, which must lie within the image."""
    with name_scope(None, "crop_to_bounding_box", [image]):
        image = as_images(image)
        *batch, height, width, channels = sizes_of(image)
        fits = [offset_height >= 0, offset_width >= 0, target_height > 0, target_width > 0]
        fits += [height >= offset_height + target_height, width >= offset_width + target_width]
        image = checked(image, fits, "the box must be within the image, and not empty")
        begin = [*[0] * len(batch), offset_height, offset_width, 0]
        sizes = [*batch, target_height, target_width, channels]
        return _resized(raw.Slice(image, begin, sizes), image, target_height, target_width)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Put the image at an offset in a larger one of zeros."""
    with name_scope(None, "pad_to_bounding_box", [image]):
        image = as_images(image)
        *batch, height, width, _ = sizes_of(image)
        rows = [offset_height, target_height - offset_height - height]
        columns = [offset_width, target_width - offset_width - width]
        image = checked(image, (amount >= 0 for amount in rows + columns), "the image must be within the box")
        return _resized(pad(image, [*[[0, 0]] * len(batch), rows, columns, [0, 0]]), image, target_height, target_width)


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Crop about the middle, or pad evenly with zeros, to reach a size."""
    with name_scope(None, "resize_image_with_crop_or_pad", [image]):
        image = as_images(image)
        pairs = list(zip(sizes_of(image)[-3:-1], (target_height, target_width), strict=True))
        top, left = (larger((have - want) // 2, 0) for have, want in pairs)
        height, width = (have - larger(have - want, 0) for have, want in pairs)
        above, before = (larger((want - have) // 2, 0) for have, want in pairs)
        return pad_to_bounding_box(
            crop_to_bounding_box(image, top, left, height, width), above, before, target_height, target_width
        )


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """Keep a fraction of the height and of the width, about the middle."""
    with name_scope(None, "central_crop", [image]):
        image = checked(
            as_images(image), [central_fraction > 0, central_fraction <= 1], "central_fraction must be in (0, 1]"
        )

        def margin(size: Any) -> Any:
            if not (is_tensor(size) or is_tensor(central_fraction)):
                return int((size - size * central_fraction) / 2)
            size = cast(size, dtypes.float64)
            share = cast(central_fraction, dtypes.float64) if is_tensor(central_fraction) else central_fraction
            return cast((size - size * share) / 2, dtypes.int32)

        height, width = sizes_of(image)[-3:-1]
        top, left = margin(height), margin(width)
        return crop_to_bounding_box(image, top, left, height - 2 * top, width - 2 * left)


def flip_left_right(image: Any) -> Tensor:
    """Reverse each row."""
    with name_scope(None, "flip_left_right", [image]):
        return raw.ReverseV2(as_images(image, needs_rank=False), [-2])


def flip_up_down(image: Any) -> Tensor:
    """Reverse each column."""
    with name_scope(None, "flip_up_down", [image]):
        return raw.ReverseV2(as_images(image, needs_rank=False), [-3])


def _random_flip(image: Any, axis: int, seed: int | None, name: str) -> Tensor:
    with name_scope(name, values=[image]) as scope:
        image = as_images(image)
        drawn = random_uniform(shape(image)[:-3], seed=seed)
        flips = drawn < 0.5 if image.shape.rank == 3 else drawn > 0.5  # so that a seed flips the same as in TensorFlow
        return raw.Select(flips, raw.ReverseV2(image, [axis]), image, name=scope)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Reverse the rows of each image with a chance of one half."""
    return _random_flip(image, -2, seed, "random_flip_left_right")


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Reverse the columns of each image with a chance of one half."""
    return _random_flip(image, -3, seed, "random_flip_up_down")


def transpose(image: Any, name: str | None = None) -> Tensor:
    """Exchange height and width."""
    with name_scope(name, "transpose", [image]) as scope:
        image = as_images(image)
        return raw.Transpose(image, [1, 0, 2] if image.shape.rank == 3 else [0, 2, 1, 3], name=scope)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` quarters."""
    with name_scope(name, "rot90", [image, k]) as scope:
        image, turns = as_images(image), convert(k, dtypes.int32, "k") % 4
        flipped = raw.Reshape(raw.Where([turns >= 2, raw.Equal(turns, 1) | raw.Equal(turns, 2)]), [-1]) - 3
        batch = list(range(len(image.shape) - 3))
        order = [*batch, len(batch) + turns % 2, len(batch) + 1 - turns % 2, len(batch) + 2]
        return _resized(raw.Transpose(raw.ReverseV2(image, flipped), order, name=scope), image, None, None)
