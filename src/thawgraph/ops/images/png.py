"""PNG files. Pillow undoes the compression and the filters; its own reader would drop the low half of 16-bit colour."""

from __future__ import annotations

import struct
import zlib

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ops.images.pixels import decompress

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # by colour type
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channels
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's modes that hold so many bytes unchanged
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.int32)  # Rec. 601, out of 2**15
_SRGB_GAMMA = 0.45455


def _read_chunks(contents: bytes) -> dict[bytes, bytes]:
    """Return the data by chunk type, up to the end of the pixels."""
    parts: dict[bytes, list[bytes]] = {}
    position = len(SIGNATURE)
    while position + 12 <= len(contents):
        length, kind = struct.unpack_from(">I4s", contents, position)
        if kind != b"IDAT" and b"IDAT" in parts:
            break
        end = position + 8 + length
        if zlib.crc32(contents[position + 4 : end]).to_bytes(4, "big") == contents[end : end + 4]:
            parts.setdefault(kind, []).append(contents[position + 8 : end])
        elif kind[:1].isupper():  # the other chunks are optional
            raise InvalidArgumentError(f"the PNG file's {kind!r} chunk is damaged or cut short")
        position = end + 4
    if b"IHDR" not in parts or b"IDAT" not in parts:
        raise InvalidArgumentError("the PNG file lacks its header or its pixels")
    return {kind: b"".join(pieces) for kind, pieces in parts.items()}


def _read_samples(data: bytes, size: tuple[int, int], samples: int, depth: int, interlace: int) -> Array:
    if depth < 8:
        return decompress(data, "P", size, "zip", f"P;{depth}", interlace)
    if (width := samples * depth // 8) in _MODES:
        raw = decompress(data, _MODES[width], size, "zip", _MODES[width], interlace)
        return raw if depth == 8 else raw.view(">u2").astype(np.uint16)
    high, low = (
        decompress(data, _MODES[samples], size, "zip", f"{_MODES[samples]};16{end}", interlace) for end in "BL"
    )
    return high.astype(np.uint16) << 8 | low


def _to_grey(rgb: Array, chunks: dict[bytes, bytes]) -> Array:
    """Mix the channels as libpng does: in linear light if the file gives its gamma."""
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b""), "big") / 1e5 or 1
    if abs(gamma - 1) <= 0.05:
        return ((rgb @ _GREY_WEIGHTS + (2**14 if rgb.itemsize == 2 else 0)) >> 15).astype(rgb.dtype)[..., None]
    white = np.iinfo(rgb.dtype).max
    linear, encoded = (np.rint(white * np.linspace(0, 1, white + 1) ** p).astype(rgb.dtype) for p in (1 / gamma, gamma))
    grey = encoded[(linear[rgb] @ _GREY_WEIGHTS + 2**14) >> 15][..., None]
    return np.where((rgb == rgb[..., :1]).all(axis=2, keepdims=True), rgb[..., :1], grey)


def _transparency(chunks: dict[bytes, bytes], kind: int) -> bytes:
    """Like libpng, ignore a chunk that does not fit the palette, or is not one 16-bit value for each sample."""
    data = chunks.get(b"tRNS", b"")
    fits = 3 * len(data) <= len(chunks.get(b"PLTE", b"")) if kind == _PALETTE else len(data) == 2 * _SAMPLES[kind]
    return data if fits else b""


def read_png(contents: bytes, channels: int) -> Array:
    """Return uint8 or uint16 pixels, as the file has them. No channels means the file's own."""
    chunks = _read_chunks(contents)
    width, height, depth, kind, _, _, interlace = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    if kind not in _SAMPLES or depth not in ((1, 2, 4, 8, 16) if _SAMPLES[kind] == 1 else (8, 16)):
        raise InvalidArgumentError(f"the PNG file has the invalid colour type {kind} with {depth} bits")
    pixels = _read_samples(chunks[b"IDAT"], (width, height), _SAMPLES[kind], depth, interlace)
    transparency, alpha = _transparency(chunks, kind), None
    channels = channels or (_SAMPLES[kind] if kind != _PALETTE else 4 if transparency else 3)
    if kind == _PALETTE:
        if len(chunks.get(b"PLTE", b"")) not in range(3, 769, 3):
            raise InvalidArgumentError("the PNG file lacks its palette, or that is not 1 to 256 whole colours")
        alpha = np.frombuffer(transparency.ljust(256, b"\xff"), np.uint8)[pixels] if transparency else None
        pixels = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0"), np.uint8).reshape(256, 3).take(pixels[..., 0], 0)
    elif _SAMPLES[kind] % 2 == 0:
        if channels == _SAMPLES[kind]:
            return pixels
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
    else:
        white = pixels.dtype.type(np.iinfo(pixels.dtype).max)
        if transparency and channels == 4:
            alpha = (pixels != np.frombuffer(transparency, ">u2")).any(axis=2, keepdims=True) * white
        if depth < 8:
            pixels = pixels * (white // (2**depth - 1))
    if pixels.shape[2] != min(channels, 3):
        pixels = _to_grey(pixels, chunks) if channels == 1 else pixels.repeat(3, axis=2)
    if channels < 4:
        return pixels
    # TensorFlow fills in the largest value of the file's depth, even where that is below 8 bits.
    return np.dstack([pixels, np.full((height, width), 2**depth - 1, pixels.dtype) if alpha is None else alpha])


def write_png(image: Array, compression: int) -> bytes:
    height, width, channels = image.shape
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.full((height, 1 + rows.shape[1]), 2, np.uint8)  # filter 2: the difference from the row above
    filtered[:, 1:] = rows
    filtered[1:, 1:] -= rows[:-1]
    header = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(filtered.data, compression), b"IEND"
    return SIGNATURE + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
