"""Ops that read strings as raw memory, or as compressed streams."""

from __future__ import annotations

import zlib
from typing import Literal

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.strings.common import items, map_strings, quote, same_shape, tallied
from thawgraph.shapes import UNKNOWN, Shape, exact_div, known

_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_FED_AT_ONCE = 1 << 13  # bytes, which inflate to 8 MiB at most


def _reinterpret(texts: list[bytes], shape: tuple[int, ...], size: int, dtype: DType, little_endian: bool) -> Array:
    count = known(exact_div(size, dtype.numpy.itemsize))
    if dtype is dtypes.bool_:
        return (np.frombuffer(b"".join(texts), np.uint8) != 0).reshape(*shape, count)
    values = np.frombuffer(b"".join(texts), dtype.numpy).reshape(*shape, count)
    if little_endian:
        return values
    width = values.real.itemsize if values.dtype.kind == "c" else values.itemsize
    return values.view(f"u{width}").byteswap().view(values.dtype)  # older bfloat16 arrays do not swap their own bytes


@op("DecodeRaw", "bytes: string -> output: out_type")
def decode_raw(x: Array, *, out_type: DType, little_endian: bool = True) -> Array:
    texts = items(x)
    if len(sizes := set(map(len, texts))) > 1:
        raise InvalidArgumentError(f"the strings must be equally long, but have {min(sizes)} to {max(sizes)} bytes")
    return _reinterpret(texts, x.shape, max(sizes, default=0), out_type, little_endian)


decode_raw.shape(lambda x: Shape([*x.shape, UNKNOWN]))


@op("DecodePaddedRaw", "input_bytes: string, fixed_length: int32 -> output: out_type")
def decode_padded_raw(x: Array, fixed_length: Array, *, out_type: DType, little_endian: bool = True) -> Array:
    if (size := int(fixed_length)) <= 0:
        raise InvalidArgumentError(f"fixed_length must be positive, but is {size}")
    return _reinterpret([text[:size].ljust(size, b"\0") for text in items(x)], x.shape, size, out_type, little_endian)


@decode_padded_raw.shape
def _(x: Facts, fixed_length: Facts, *, out_type: DType) -> Shape:
    fixed_length.shape.with_rank(0)
    return Shape([*x.shape, exact_div(fixed_length.scalar(), out_type.numpy.itemsize)])


@op("DecodeCompressed", "bytes: string -> output: string")
def decode_compressed(x: Array, *, compression_type: Literal["", "ZLIB", "GZIP", "ZSTD"] = "") -> Array:
    if compression_type == "ZSTD":
        raise UnsupportedError("ZSTD streams are not supported; decompress them before feeding")
    inflate = tallied(lambda data: _inflate(data, compression_type), "the inflated strings")
    return map_strings(inflate, x) if compression_type else x


decode_compressed.shape(same_shape)


def _inflate(data: bytes, kind: str) -> bytes:
    """Join the members of a gzip file. Of a stream that is cut off, take what is there."""
    parts, size, stream = [], 0, zlib.decompressobj(_WINDOW_BITS[kind])
    # zlib copies all that follows a member's end, so it is fed little at a time. That also bounds each piece.
    for start in limits.paced(range(0, len(data), _FED_AT_ONCE)):
        rest = data[start : start + _FED_AT_ONCE]
        while rest and (kind == "GZIP" or not stream.eof):
            if stream.eof:
                stream = zlib.decompressobj(_WINDOW_BITS[kind])
            try:
                parts.append(stream.decompress(rest))
            except zlib.error as error:
                raise InvalidArgumentError(f"{quote(data)} is not a valid {kind} stream: {error}") from None
            size, rest = size + len(parts[-1]), stream.unused_data
        limits.reserve(size, "the inflated string")
    return b"".join(parts)
