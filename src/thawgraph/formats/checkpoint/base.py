"""What both versions of checkpoint share: names, and tensors assembled from slices."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array, DType
from thawgraph.errors import (
    InvalidArgumentError,
    InvalidGraphError,
    ModelFileError,
    NotFoundError,
    UnsupportedError,
    did_you_mean,
)
from thawgraph.formats.tensors import stored_shape
from thawgraph.proto import DecodeError

Extents: TypeAlias = tuple[tuple[int, int], ...]  # for each axis, start and length; the length -1 is the whole axis
Region: TypeAlias = list[range]


class Entry(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]

    @staticmethod
    def of(dtype: int, shape_proto: Any) -> Entry:
        return Entry(dtypes.from_number(dtype), stored_shape(shape_proto))


def extents_of(slice_proto: Any) -> Extents:
    return tuple((extent.start, extent.length if extent.HasField("length") else -1) for extent in slice_proto.extent)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report damage under the name of this file."""
    try:
        yield
    except (DecodeError, InvalidGraphError) as error:
        raise ModelFileError(f"the checkpoint file {path} is damaged: {error}. Copy or download it again") from error


class Checkpoint(ABC):
    """Named tensors on disk. Those that it returns are read-only, and may be views of a mapped file."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.entries: dict[str, Entry] = {}

    @abstractmethod
    def _stored_slices(self, name: str) -> list[Extents]:
        """Return the pieces in which a tensor is stored."""

    @abstractmethod
    def _read_stored(self, name: str, extents: Extents, shape: tuple[int, ...]) -> Array:
        """Read one of those pieces."""

    def read(self, name: str) -> Array:
        """Return a whole tensor, even one that was saved in partitions."""
        return self.read_slice(name, "")

    def read_slice(self, name: str, shape_and_slice: str) -> Array:
        """Return part of a tensor, named as RestoreV2 does: "4 6 0,2:-" is the first two rows, and "" is all."""
        entry = self.entries.get(name)
        if entry is None:
            raise NotFoundError(f"the checkpoint {self.prefix} has no {name!r}.{did_you_mean(name, self.entries)}")
        if entry.dtype.kind in ("handle", "unknown"):
            raise UnsupportedError(f"{name!r} in the checkpoint {self.prefix} is of type {entry.dtype}")
        wanted = _wanted_region(name, shape_and_slice, entry.shape)
        size = math.prod(map(len, wanted)) * entry.dtype.numpy.itemsize
        limits.current().check_size(size, f"{name!r} in the checkpoint {self.prefix}")
        with reading(self.prefix):
            try:
                array = self._assemble(name, entry, wanted)
            except ValueError as error:  # NumPy takes fewer axes than TensorFlow
                raise DecodeError(f"{name!r} cannot be an array: {error}") from error
        array.flags.writeable = False
        return array

    def _assemble(self, name: str, entry: Entry, wanted: Region) -> Array:
        pieces = []
        for extents in limits.paced(dict.fromkeys(self._stored_slices(name))):
            stored = region_of(extents, entry.shape)
            if stored is None:
                raise DecodeError(f"a slice of {name!r} lies outside its shape")
            common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(stored, wanted, strict=True)]
            if all(common):
                piece = self._read_stored(name, extents, tuple(map(len, stored)))[_within(common, stored)]
                if common == wanted:
                    return piece
                pieces.append((_within(common, wanted), piece))
        shape = tuple(map(len, wanted))
        if sum(piece.size for _, piece in pieces) == math.prod(shape):  # so the file really holds this much
            limits.reserve(math.prod(shape) * entry.dtype.numpy.itemsize, f"{name!r} in the checkpoint {self.prefix}")
            array, filled = np.empty(shape, entry.dtype.numpy), np.zeros(shape, bool)
            for place, piece in pieces:
                array[place], filled[place] = piece, True
            if filled.all():
                return array
        raise NotFoundError(f"the checkpoint {self.prefix} holds only part of {name!r}")


def region_of(extents: Extents, shape: tuple[int, ...]) -> Region | None:
    """Return the indices on each axis, or None where they do not fit the shape."""
    if len(extents) != len(shape):
        return None
    region = []
    for (start, length), size in zip(extents, shape, strict=True):
        stop = size if length == -1 else start + length
        if not 0 <= start <= stop <= size:
            return None
        region.append(range(start, stop))
    return region


def _within(inner: Region, outer: Region) -> tuple[Any, ...]:
    slices = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
    return (*slices, ...)  # the ellipsis keeps a scalar an array


def parse_slice(text: str) -> tuple[tuple[int, ...], Extents]:
    """Return the whole shape and the extents that a text such as "4 6 0,2:-" names."""
    try:
        *sizes, spec = text.split()
        pairs = [("0", "-1") if part == "-" else part.split(",") for part in spec.split(":")]
        return tuple(map(int, sizes)), tuple((int(start), int(length)) for start, length in pairs)
    except ValueError:
        raise InvalidArgumentError(f"{text!r} is not a shape and a slice, such as '4 6 0,2:-'") from None


def _wanted_region(name: str, text: str, shape: tuple[int, ...]) -> Region:
    if not text.strip():
        return [range(size) for size in shape]
    claimed, extents = parse_slice(text)
    if claimed != shape or (region := region_of(extents, shape)) is None:
        raise InvalidArgumentError(f"the slice {text!r} does not fit {name!r}, whose saved shape is {list(shape)}")
    return region
