"""Decoding JPEG to the very pixels that TensorFlow gives.

By default TensorFlow uses libjpeg's fast DCT and smooths subsampled colour. Pillow offers the fast DCT only
without the smoothing, so in that case it delivers YCbCr, and the last two steps are done here.
"""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.extras import import_extra
from thawgraph.limits import reserve
from thawgraph.ops.images.pixels import decompress

_END_OF_IMAGE = b"\xff\xd9"


class Options(NamedTuple):
    ratio: int = 1  # how many times smaller the result is
    smooth: bool = True  # interpolate subsampled colour
    accurate: bool = False  # use the slower DCT
    recover: bool = False  # fill in a file that is cut short
    window: tuple[int, ...] = ()  # top, left, height and width of the part that is wanted


def open_jpeg(contents: bytes) -> Any:
    """Read the header alone."""
    try:
        image = import_extra("PIL.JpegImagePlugin", "images").JpegImageFile(io.BytesIO(contents))
    except (OSError, SyntaxError) as error:
        raise InvalidArgumentError(f"these {len(contents)} bytes are not a valid JPEG file: {error}") from error
    if len(image.layer) != image.layers or not all(across and down for _, across, down, _ in image.layer):
        raise InvalidArgumentError("the JPEG file is damaged: its header does not say how each channel is sampled")
    return image


def read_jpeg(contents: bytes, channels: int, options: Options) -> Array:
    """Decode to one or three channels. No channels means as many as suit the file."""
    ratio, smooth, accurate, recover, window = options
    if ratio not in (1, 2, 4, 8):
        raise InvalidArgumentError(f"ratio must be 1, 2, 4 or 8, but is {ratio}")
    image = open_jpeg(contents)
    if image.info.get("progressive"):  # libjpeg keeps two bytes for each sample of the full size, whatever the ratio
        reserve(2 * image.width * image.height * image.layers, "the scans of a progressive JPEG image")
    is_fast = not (accurate and smooth)
    is_ycbcr = image.mode == "RGB" and image.info.get("adobe_transform") != 0
    across, down = _chroma_steps(image, ratio) if is_ycbcr and channels != 1 and smooth and is_fast else (1, 1)
    mode = "L" if channels == 1 else "YCbCr" if across * down > 1 else image.mode
    size = (-(-image.width // ratio), -(-image.height // ratio))
    data = contents + _END_OF_IMAGE if recover else contents
    pixels = decompress(data, mode, size, "jpeg", mode, "", ratio, int(is_fast))
    top, left, height, width = window or (0, 0, size[1], size[0])
    if not (0 <= top < top + height <= size[1] and 0 <= left < left + width <= size[0]):
        raise InvalidArgumentError(f"the window {list(window)} does not fit an image {size[1]} high and {size[0]} wide")
    if mode == "YCbCr":
        # libjpeg decodes from the block in which the window starts to its last column, and sees nothing beyond.
        start = left - left % (8 // ratio * image.layer[0][1])
        pixels = pixels[:, start : left + width]
        if across == 2 and pixels.shape[1] <= 2:
            across = down = 1
        chroma = _smooth_chroma(pixels[::down, ::across, 1:], across, down)
        return _to_rgb(pixels[top : top + height, left - start :, 0], chroma[:, top:, left - start :])
    pixels = pixels[top : top + height, left : left + width]
    if mode == "CMYK":
        inks = pixels.astype(np.uint16)
        inks = inks if "adobe" in image.info else 255 - inks  # Adobe stores the inks inverted
        return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)
    return pixels.repeat(3, axis=2) if mode == "L" and channels == 3 else pixels


def _chroma_steps(image: Any, ratio: int) -> tuple[int, int]:
    """Return over how many pixels, across and down, libjpeg would smooth each colour sample."""
    luma, blue, red = (layer[1:3] for layer in image.layer)
    steps = (luma[0] / blue[0], luma[1] / blue[1])
    if blue != red or ratio == 8 or steps not in ((2, 1), (1, 2), (2, 2)) or (steps == (2, 2) and ratio > 1):
        return 1, 1
    return (1, 1) if steps[0] == 2 and image.width <= 4 * ratio else (int(steps[0]), int(steps[1]))


def _doubled(x: Array, axis: int, biases: tuple[int, int]) -> Array:
    """Double an axis: each new sample is three parts of its source and one of the nearer neighbour."""
    shape = list(x.shape)
    shape[axis] *= 2
    result = np.empty(shape, x.dtype)
    source, target = x.swapaxes(axis, 0), result.swapaxes(axis, 0)
    early, late = 3 * source + biases[0], 3 * source + biases[1]
    np.add(early[1:], source[:-1], out=target[2::2])
    np.add(late[:-1], source[1:], out=target[1:-1:2])
    target[0], target[-1] = early[0] + source[0], late[-1] + source[-1]
    return result


def _smooth_chroma(samples: Array, across: int, down: int) -> Array:
    planes = samples.transpose(2, 0, 1).astype(np.int16, order="C")
    if across == down == 1:
        return planes
    if across == down:
        return _doubled(_doubled(planes, 1, (0, 0)), 2, (8, 7)) >> 4
    return _doubled(planes, 2 if across == 2 else 1, (1, 2)) >> 2


def _to_rgb(luma: Array, chroma: Array) -> Array:
    """JFIF's conversion, in libjpeg's 16-bit fixed point."""
    height, width = luma.shape
    rgb = np.empty((height, width, 3), np.uint8)
    band = max(1, 2**15 // width)  # rows at a time, to stay in the cache
    for start in range(0, height, band):
        rows = slice(start, min(start + band, height))
        blue, red = np.subtract(chroma[:, rows, :width], 128, dtype=np.int32)
        base = (luma[rows].astype(np.int32) << 16) + 2**15
        for channel, shift in enumerate((91881 * red, -22554 * blue - 46802 * red, 116130 * blue)):
            shift += base
            shift >>= 16
            rgb[rows, :, channel] = shift.clip(np.int32(0), np.int32(255), out=shift)
    return rgb
