"""Read a picture as the pixels that a model's input takes."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError
from thawgraph.extras import import_extra
from thawgraph.ir.facts import Facts
from thawgraph.limits import reserve
from thawgraph.shapes import UNKNOWN, Dim, Shape

_MODES: dict[Dim, str] = {1: "L", 3: "RGB", 4: "RGBA"}
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CAFFE_BGR_MEAN = (103.939, 116.779, 123.68)


class NotAnImage(FeedError):
    """The data is in none of the formats that are read."""


def read_image(
    data: bytes,
    path: Path | str,
    wanted: Facts,
    size: tuple[int, int] | None,
    scale: str | None,
    note: Callable[[str], None],
) -> Array:
    """Return the whole input, with a batch axis of one where it has such an axis. `note` is told what was assumed."""
    pillow, image = import_extra("PIL.Image", "images"), _open(data, path)
    axes = image_axes(wanted.shape, path)
    sizes = dict(zip(axes, wanted.shape.dims or (), strict=False))
    channels = sizes.get("C", UNKNOWN) if "C" in axes else 1
    image = image.convert(_MODES.get(channels) or ("L" if image.mode in ("1", "L", "LA") else "RGB"))
    width, height = sizes.get("W"), sizes.get("H")
    if size is None:
        size = (width if isinstance(width, int) else image.width, height if isinstance(height, int) else image.height)
        if size != image.size:
            note(f"resized {path} from {image.width}x{image.height} to the model's {size[0]}x{size[1]}")
    itemsize = wanted.dtype.numpy.itemsize if wanted.dtype.is_floating else 1
    reserve(size[0] * size[1] * len(image.getbands()) * itemsize, f"an image of {size[0]}x{size[1]}")
    if axes == "NF" and isinstance(sizes["F"], int) and sizes["F"] == 3 * size[0] * size[1]:
        image = _open(data, path).convert("RGB")
    pixels = np.asarray(image.resize(size, pillow.Resampling.BILINEAR)).reshape(size[1], size[0], -1)
    if scale is None and wanted.dtype.is_floating:
        note(f"scaled the pixels of {path} to 0..1; --scale sets the range that the model was trained on")
    precision = np.float32 if wanted.dtype is dtypes.float32 else np.float64
    pixels = _scaled(pixels, scale or ("unit" if wanted.dtype.is_floating else "raw"), precision)
    if axes == "NF":
        if isinstance(sizes["F"], int) and sizes["F"] != pixels.size:
            raise FeedError(f"{path} has {pixels.size} pixels, but the model takes {sizes['F']}. Use --resize")
        return pixels.reshape(1, -1)
    order = [axis for axis in "NHWC" if axis in axes]
    pixels = pixels.reshape([length for axis, length in zip("NHWC", (1, *pixels.shape), strict=True) if axis in axes])
    return pixels.transpose([order.index(axis) for axis in axes])


def _open(data: bytes, path: Path | str) -> Any:
    pillow, image_ops = import_extra("PIL.Image", "images"), import_extra("PIL.ImageOps", "images")
    try:  # only formats that Pillow decodes itself: for PostScript it would start another program
        image = pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF", "PPM"))
        image = image_ops.exif_transpose(image)
    except pillow.UnidentifiedImageError:
        raise NotAnImage(f"{path} is not an image") from None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise FeedError(f"cannot read the image {path}: {error}") from None
    if image.mode == "F":
        raise FeedError(f"{path} holds floating-point pixels, whose range is not known. Save them as .npy")
    if image.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip
        return pillow.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    return image


def image_axes(shape: Shape, path: Path | str) -> str:
    """Name the axes: N for the batch, H, W and C for a picture's, and F for all its pixels in a row."""
    if shape.rank in (None, 4):
        return "NCHW" if shape.dims and shape[1] in _MODES and shape[3] not in _MODES else "NHWC"
    if shape.rank == 3:
        return "HWC" if shape[2] in _MODES else "CHW" if shape[0] == 3 else "NHW"
    if shape.rank == 2:
        return "NF" if shape[0] in (UNKNOWN, 1) else "HW"
    raise FeedError(f"the image {path} does not fit an input of shape {shape}")


def _scaled(pixels: Array, scale: str, precision: Any) -> Array:
    if scale in ("imagenet", "caffe") and pixels.shape[-1] != 3:
        raise FeedError(f"--scale {scale} is for three colour channels, but the model is given {pixels.shape[-1]}")
    if scale == "raw":
        return pixels
    rows = (pixels[..., ::-1] if scale == "caffe" else pixels).astype(precision).reshape(len(pixels), -1)

    def per_channel(values: tuple[float, ...]) -> Array:  # as long as a row, since NumPy is slow along short axes
        return np.tile(np.array(values, precision), pixels.shape[1])

    if scale == "caffe":
        rows -= per_channel(_CAFFE_BGR_MEAN)
    elif scale == "signed":
        rows -= 127.5
        rows /= 127.5
    else:
        rows /= 255
    if scale == "imagenet":
        rows -= per_channel(_IMAGENET_MEAN)
        rows /= per_channel(_IMAGENET_DEVIATION)
    return rows.reshape(pixels.shape)
