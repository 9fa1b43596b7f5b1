"""Ops that cut strings into pieces."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.sparse.coordinates import sparse_layout
from thawgraph.ops.strings.common import flatten, items, lengths_of, quote, string_vector, tallied
from thawgraph.shapes import UNKNOWN, Shape, broadcast_shapes

_SPARSE_PORTS = "indices: int64, values: string, shape: int64"
_SINGLE_BYTES = string_vector(bytes([byte]) for byte in range(256))


def _sparse_tokens(rows: list[list[bytes]]) -> tuple[Array, Array, Array]:
    indices, shape = sparse_layout(lengths_of(rows))
    return indices, flatten(rows), shape


@op("StringSplit", f"input: string, delimiter: string -> {_SPARSE_PORTS}")
def string_split(x: Array, delimiter: Array, *, skip_empty: bool = True) -> tuple[Array, Array, Array]:
    texts, delimiters = items(x), delimiter.item()
    if not delimiters:
        indices, shape = sparse_layout(lengths_of(texts))
        return indices, _SINGLE_BYTES[np.frombuffer(b"".join(texts), np.uint8)], shape
    first = delimiters[:1]
    if len(delimiters) > 1:  # each byte is a delimiter of its own
        to_first = bytes.maketrans(delimiters, first * len(delimiters))
        texts = [text.translate(to_first) for text in texts]
    if skip_empty:
        return _sparse_tokens([list(filter(None, text.split(first))) for text in texts])
    return _sparse_tokens([text.split(first) if text else [] for text in texts])


@op("StringSplitV2", f"input: string, sep: string -> {_SPARSE_PORTS}")
def string_split_v2(x: Array, sep: Array, *, maxsplit: int = -1) -> tuple[Array, Array, Array]:
    separator = sep.item() or None
    if maxsplit == 0:
        return _sparse_tokens([[text] for text in items(x)])
    rows = [text.split(separator, maxsplit) for text in items(x)]
    if separator is None and maxsplit > 0:  # unlike Python, TensorFlow keeps an empty remainder
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _sparse_tokens(rows)


@string_split.shape
@string_split_v2.shape
def _(x: Facts, separator: Facts) -> tuple[Shape, Shape, Shape]:
    x.shape.with_rank(1)
    separator.shape.with_rank(0)
    return Shape([UNKNOWN, 2]), Shape([UNKNOWN]), Shape([2])


@op("Substr", "input: string, pos: T, len: T -> output: string")
def substr(x: Array, pos: Array, length: Array, *, unit: Literal["BYTE", "UTF8_CHAR"] = "BYTE") -> Array:
    x, pos, length = np.broadcast_arrays(x, pos, length)
    # One string may be cut in many places, and is then searched for its characters only once.
    cut = (
        _cut_bytes if unit == "BYTE" else functools.partial(_cut_characters, functools.lru_cache(1)(_character_bounds))
    )
    pieces = map(tallied(cut, "the substrings"), paced(items(x)), items(pos), items(length))
    return string_vector(pieces).reshape(x.shape)


def _start_of(text: bytes, pos: int, size: int) -> int:
    if not -size <= pos <= size:
        raise InvalidArgumentError(f"position {pos} is out of range for {quote(text)}")
    return pos + size if pos < 0 else pos


def _cut_bytes(text: bytes, pos: int, length: int) -> bytes:
    start = _start_of(text, pos, len(text))
    return text[start:] if length < 0 else text[start : start + length]


def _character_bounds(text: bytes) -> list[int]:
    return [*(at for at, byte in enumerate(text) if at == 0 or byte & 0xC0 != 0x80), len(text)]


def _cut_characters(bounds_of: Callable[[bytes], list[int]], text: bytes, pos: int, length: int) -> bytes:
    if pos < 0 and length < 0:
        raise InvalidArgumentError(f"the position {pos} and the length {length} cannot both be negative")
    count = len(bounds := bounds_of(text)) - 1
    first = _start_of(text, pos, count)
    return text[bounds[first] : bounds[min(first + max(length, 0), count)]]


@substr.shape
def _(x: Facts, pos: Facts, length: Facts) -> Shape:
    return broadcast_shapes(x.shape, pos.shape.merge(length.shape))
