"""Sorted string tables (LevelDB's format), which hold a V2 checkpoint's index and all of a V1 checkpoint."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from thawgraph.formats.checkpoint import snappy
from thawgraph.formats.checkpoint.checksum import masked_crc32c
from thawgraph.limits import keep_within
from thawgraph.proto import DecodeError
from thawgraph.proto.wire import Buffer, read_varint, varint

MAGIC = bytes.fromhex("57fb808b247547db")
FOOTER_SIZE = 48
# Keys share prefixes, so they could make a small file very large. TensorFlow writes every sixteenth in full.
_MAX_KEY_BYTES_PER_BYTE = 64


def is_table(data: Buffer) -> bool:
    return len(data) >= FOOTER_SIZE and data[-len(MAGIC) :] == MAGIC


class Table:
    """Raises `DecodeError` where the data is damaged."""

    def __init__(self, data: memoryview) -> None:
        if not is_table(data):
            raise DecodeError("it does not end as a checkpoint's table does, so it may be cut off")
        self._data = data
        *_, index_start, index_size = _varints(data[-FOOTER_SIZE:], 0, 4)[0]
        self._last_keys: list[bytes] = []  # for each block, a key no smaller than any in it
        self._blocks: list[tuple[int, int]] = []
        end = 0
        for key, handle in self._entries(index_start, index_size):
            start, size = _varints(handle, 0, 2)[0]
            if start < end:
                raise DecodeError("its blocks overlap")
            end = start + size
            self._last_keys.append(key)
            self._blocks.append((start, size))
        self._recent: tuple[int, dict[bytes, memoryview]] = (-1, {})

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        for block in self._blocks:
            yield from self._entries(*block)

    def get(self, key: bytes) -> memoryview | None:
        place = bisect_left(self._last_keys, key)
        if place == len(self._blocks):
            return None
        recent = self._recent
        if recent[0] != place:
            recent = self._recent = place, dict(self._entries(*self._blocks[place]))
        return recent[1].get(key)

    def _entries(self, start: int, size: int) -> Iterator[tuple[bytes, memoryview]]:
        stored = self._data[start : start + size + 5]  # the block, how it is compressed, and a checksum
        if len(stored) != size + 5 or masked_crc32c(stored[:-4]) != int.from_bytes(stored[-4:], "little"):
            raise DecodeError(f"the block at byte {start:,} fails its checksum")
        block = memoryview(snappy.decompress(stored[:size])) if stored[size] else stored[:size]
        restarts = int.from_bytes(block[-4:], "little")  # a list of offsets for seeking, which ends the block
        key, position, end = b"", 0, len(block) - 4 * (restarts + 1)
        room_for_keys = _MAX_KEY_BYTES_PER_BYTE * len(block)
        while position < end:
            keep_within()
            (shared, fresh, value_size), position = _varints(block, position, 3)
            key = key[:shared] + block[position : position + fresh]
            position += fresh + value_size
            if position > end:
                raise DecodeError(f"the block at byte {start:,} holds an entry that is too long")
            if (room_for_keys := room_for_keys - len(key)) < 0:
                raise DecodeError(f"the block at byte {start:,} holds keys that are too long")
            yield key, block[position - value_size : position]


def _varints(data: Buffer, position: int, count: int) -> tuple[list[int], int]:
    values = []
    for _ in range(count):
        value, position = read_varint(data, position, len(data))
        values.append(value)
    return values, position


def slice_key(name: bytes, extents: Iterable[tuple[int, int]]) -> bytes:
    """Return the key of one slice of a tensor, from (start, length) pairs in which -1 is the whole axis."""
    numbers = [number for extent in extents for number in extent]
    rank = b"\1" + varint(len(numbers) // 2) if numbers else b"\0"
    escaped = b"\0\xff".join(piece.replace(b"\xff", b"\xff\0") for piece in name.split(b"\0"))
    return b"\0" + escaped + b"\0\1" + rank + b"".join(map(_sortable, numbers))


def _sortable(number: int) -> bytes:
    """Encode a signed number so that bytes sort as numbers do: n bytes start with n flipped bits."""
    size = max(number, ~number).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size, "big")
