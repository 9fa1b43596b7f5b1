"""Walks protobuf's wire format in place, so that large tensors never pass through the parser, which copies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from thawgraph.limits import keep_within
from thawgraph.proto.messages import DecodeError

Buffer: TypeAlias = bytes | memoryview

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

LARGE = 1 << 14  # below this many bytes, copying a tensor is cheaper than finding it


class CutOffError(DecodeError):
    """A field runs past the end of the data."""


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # of the payload, after the tag and any length
    end: int


def read_varint(data: Buffer, position: int, end: int) -> tuple[int, int]:
    """Return an unsigned varint and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if position >= end:
            raise CutOffError("the data ends in the middle of a number")
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise DecodeError("a number is longer than ten bytes")


def varint(value: int) -> bytes:
    """Encode a number that is not negative."""
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def read_field(data: Buffer, position: int, end: int) -> Field:
    """Return the field at this position. Its `end` is as declared, and may lie past the end of the data."""
    tag, start = read_varint(data, position, end)
    wire_type = tag & 7
    if tag < 8 or wire_type not in (VARINT, FIXED64, DELIMITED, FIXED32):
        raise DecodeError(f"no field starts at byte {position}")
    if wire_type == DELIMITED:
        size, start = read_varint(data, start, end)
    elif wire_type == VARINT:
        size = read_varint(data, start, end)[1] - start
    else:
        size = 8 if wire_type == FIXED64 else 4
    return Field(tag >> 3, wire_type, start, start + size)


def fields(data: Buffer, position: int = 0, end: int | None = None) -> Iterator[Field]:
    """Yield the fields of the message between two positions."""
    end = len(data) if end is None else end
    while position < end:
        field = read_field(data, position, end)
        if field.end > end:
            raise CutOffError(f"{field.end - end:,} or more bytes are missing from the end")
        yield field
        position = field.end


# For each message, the fields that lead towards a tensor's content, and their types.
_ROUTES: dict[str, dict[int, str]] = {
    "SavedModel": {2: "MetaGraphDef"},
    "MetaGraphDef": {2: "GraphDef"},
    "GraphDef": {1: "NodeDef", 2: "FunctionDefLibrary"},
    "FunctionDefLibrary": {1: "FunctionDef"},
    "FunctionDef": {3: "NodeDef"},
    "NodeDef": {5: "AttrEntry"},
    "AttrEntry": {2: "AttrValue"},
    "AttrValue": {8: "TensorProto"},
    "TensorProto": {4: "content"},
}
_DETACHED_CONTENT_TAG = varint(500_000_000 << 3 | VARINT)  # TensorProto.detached_content


def detach_tensors(message: str, data: Buffer) -> tuple[bytes, list[memoryview]]:
    """Return the message without its large tensor contents, and those contents as views of `data`.

    Each tensor that lost its content has `detached_content` set to its place in the list, counted from 1.
    """
    view = memoryview(data)
    contents: list[memoryview] = []

    def rewrite(routes: dict[int, str], position: int, end: int) -> bytes:
        pieces: list[Buffer] = []
        kept_from = position
        while position < end:
            keep_within()
            if view[position] == 0x0A and position + 2 < end:  # most of a graph is small nodes: hop over them
                low, high = view[position + 1], view[position + 2]
                if low < 0x80 or high < 0x80:
                    position += 2 + low if low < 0x80 else 3 + (low & 0x7F | high << 7)
                    continue
            number, wire_type, start, stop = read_field(view, position, end)
            if stop - start >= LARGE and stop <= end and number in routes:
                pieces.append(view[kept_from:position])
                kept_from = stop
                if routes[number] == "content":
                    contents.append(view[start:stop])
                    pieces.append(_DETACHED_CONTENT_TAG + varint(len(contents)))
                else:
                    inner = rewrite(_ROUTES[routes[number]], start, stop)
                    pieces += varint(number << 3 | wire_type), varint(len(inner)), inner
            position = stop
        if position > end:
            error = CutOffError if end == len(view) else DecodeError
            raise error(f"{position - end:,} or more bytes are missing from the end")
        return b"".join([*pieces, view[kept_from:end]])

    return rewrite(_ROUTES[message], 0, len(view)), contents
