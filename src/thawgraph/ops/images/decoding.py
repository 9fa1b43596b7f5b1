"""Ops that decode image files. As in TensorFlow, the file's first bytes choose the format, not the op."""

from __future__ import annotations

import io
import struct
from typing import Literal, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.extras import import_extra
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.images import gif, jpeg, png
from thawgraph.ops.images.pixels import check_image_size
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Shape

DctMethod: TypeAlias = Literal["", "INTEGER_FAST", "INTEGER_ACCURATE"]

_SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": png.SIGNATURE, "GIF": b"GIF8", "BMP": b"BM", "WebP": b"RIFF"}
_INTERCHANGEABLE = ("JPEG", "PNG", "GIF")  # the op for any of these decodes all three


def _read_bmp(contents: bytes, channels: int) -> Array:
    """TensorFlow reads only uncompressed files, and takes 8-bit pixels for grey whatever their palette."""
    offset, width, height, bits = struct.unpack_from("<10xi4xii2xh", contents)
    stored, stride = bits // 8, (bits * width + 31) // 32 * 4
    channels = channels or stored
    if stored not in (1, 3, 4):
        raise InvalidArgumentError(f"a BMP file with {bits} bits for each pixel cannot be read")
    check_image_size(abs(height), width, channels)
    end = offset + stride * (abs(height) - 1) + width * stored
    if offset < 0 or end > len(contents):
        raise InvalidArgumentError(f"the BMP file needs {end} bytes, but has {len(contents)}")
    pixels: Array = np.ndarray((abs(height), width, stored), np.uint8, contents, offset, (stride, stored, 1))
    image = np.full((abs(height), width, channels), 255, np.uint8)
    image[..., :3] = pixels[..., 2::-1]
    if stored == channels == 4:
        image[..., 3] = pixels[..., 3]
    return image if height < 0 else image[::-1]


def _read_webp(contents: bytes, channels: int) -> Array:
    too_large = import_extra("PIL.Image", "images").DecompressionBombError
    try:
        image = import_extra("PIL.WebPImagePlugin", "images").WebPImageFile(io.BytesIO(contents))
    except too_large as error:
        raise InvalidArgumentError(f"the WebP file claims too large an image: {error}") from error
    mode = "RGBA" if image.is_animated else image.mode
    if channels not in (0, len(mode)):
        raise InvalidArgumentError(f"the WebP file has {len(mode)} channels, but {channels} are asked for")
    check_image_size(image.n_frames, image.height, image.width, len(mode))
    frames = import_extra("PIL.ImageSequence", "images").Iterator(image)
    return np.stack([np.asarray(frame.convert(mode)) for frame in frames])


def _decode(
    contents: Array,
    formats: tuple[str, ...],
    channels: int,
    options: jpeg.Options | None = None,
    first_only: bool = False,
) -> Array:
    """Return one image, or a stack of frames for the formats that can hold several."""
    data: bytes = contents.item()
    found = next((name for name in formats if data.startswith(_SIGNATURES[name])), None)
    if found is None:
        raise InvalidArgumentError(f"expected a {' or '.join(formats)} file, but the data starts with {data[:12]!r}")
    if channels not in {"JPEG": (0, 1, 3), "GIF": (0, 3), "BMP": (0, 3, 4)}.get(found, (0, 1, 3, 4)):
        raise InvalidArgumentError(f"a {found} file cannot give {channels} channels")
    try:
        if found == "JPEG":
            return jpeg.read_jpeg(data, channels, options or jpeg.Options())
        if found == "GIF":
            return gif.read_gif(data, first_only)
        return {"PNG": png.read_png, "BMP": _read_bmp, "WebP": _read_webp}[found](data, channels)
    except (struct.error, EOFError, IndexError, OSError, SyntaxError) as error:
        raise InvalidArgumentError(f"the {found} file is damaged or cut short: {error}") from error


def _still(image: Array) -> Array:
    if image.ndim == 4 and len(image) != 1:
        raise InvalidArgumentError(f"the file holds {len(image)} frames; use DecodeGif or DecodeImage")
    return image[0] if image.ndim == 4 else image


def _rescaled(image: Array, dtype: DType, contents: Array) -> Array:
    if image.dtype == dtype.numpy:
        return image
    if contents.item().startswith(_SIGNATURES["WebP"]):
        raise InvalidArgumentError(f"a WebP file gives only uint8, not {dtype}")
    if dtype is dtypes.float32:
        return image.astype(np.float32) * (np.float32(1) / np.float32(np.iinfo(image.dtype).max))
    if dtype is dtypes.uint8:
        return image >> 8
    # Only for PNG does TensorFlow keep white at the top of the range.
    return image.astype(np.uint16) * (257 if contents.item().startswith(png.SIGNATURE) else 256)


def _image_shape(contents: Facts, *, channels: int) -> Shape:
    contents.shape.with_rank(0)
    return Shape((UNKNOWN, UNKNOWN, channels or UNKNOWN))


@op("DecodeJpeg", "contents: string -> image: uint8", ignored="acceptable_fraction")
def decode_jpeg(
    contents: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: DctMethod = "",
) -> Array:
    options = jpeg.Options(ratio, fancy_upscaling, dct_method == "INTEGER_ACCURATE", try_recover_truncated)
    return _rescaled(_still(_decode(contents, _INTERCHANGEABLE, channels, options)), dtypes.uint8, contents)


decode_jpeg.shape(_image_shape)


@op("DecodeAndCropJpeg", "contents: string, crop_window: int32 -> image: uint8", ignored="acceptable_fraction")
def decode_and_crop_jpeg(
    contents: Array,
    window: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: DctMethod = "",
) -> Array:
    options = jpeg.Options(ratio, fancy_upscaling, dct_method == "INTEGER_ACCURATE", try_recover_truncated)
    return _decode(contents, ("JPEG",), channels, options._replace(window=tuple(window.tolist())))


@decode_and_crop_jpeg.shape
def _(contents: Facts, window: Facts, *, channels: int) -> Shape:
    window.shape.merge([4])
    return Shape((*window.ints()[2:], _image_shape(contents, channels=channels)[2]))


@op("DecodePng", "contents: string -> image: dtype")
def decode_png(contents: Array, *, channels: int = 0, dtype: DType = dtypes.uint8) -> Array:
    return _rescaled(_still(_decode(contents, _INTERCHANGEABLE, channels)), dtype, contents)


decode_png.shape(_image_shape)


@op("DecodeBmp", "contents: string -> image: uint8")
def decode_bmp(contents: Array, *, channels: int = 0) -> Array:
    return _decode(contents, ("BMP",), channels)


decode_bmp.shape(_image_shape)


@op("DecodeGif", "contents: string -> image: uint8")
def decode_gif(contents: Array) -> Array:
    image = _rescaled(_decode(contents, _INTERCHANGEABLE, 3), dtypes.uint8, contents)
    return image if image.ndim == 4 else image[None]


@decode_gif.shape
def _(contents: Facts) -> Shape:
    return Shape((UNKNOWN, *_image_shape(contents, channels=3)))


@op("DecodeWebP", "contents: string -> image: dtype")
def decode_webp(contents: Array, *, channels: int = 0, dtype: DType = dtypes.uint8) -> Array:
    return _rescaled(_decode(contents, ("WebP",), channels), dtype, contents)


@decode_webp.shape
def _(contents: Facts, *, channels: int) -> Shape:
    return Shape((UNKNOWN, *_image_shape(contents, channels=channels)))


@op("DecodeImage", "contents: string -> image: dtype")
def decode_image(
    contents: Array, *, channels: int = 0, dtype: DType = dtypes.uint8, expand_animations: bool = True
) -> Array:
    image = _decode(contents, tuple(_SIGNATURES), channels, first_only=not expand_animations)
    return _rescaled(image if expand_animations or image.ndim == 3 else image[0], dtype, contents)


@decode_image.shape
def _(contents: Facts, *, channels: int, expand_animations: bool) -> Shape:
    shape = _image_shape(contents, channels=channels)
    return ANY_SHAPE if expand_animations else shape


@op("ExtractJpegShape", "contents: string -> image_shape: output_type")
def extract_jpeg_shape(contents: Array, *, output_type: DType = dtypes.int32) -> list[int]:
    image = jpeg.open_jpeg(contents.item())
    return [image.height, image.width, image.layers]


@extract_jpeg_shape.shape
def _(contents: Facts) -> Shape:
    contents.shape.with_rank(0)
    return Shape([3])
