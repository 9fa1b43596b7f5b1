"""Files of records, as streams: TFRecord files, and also lines and records of one length.

A TFRecord is its length in 8 bytes, a checksum of those, the data, and a checksum of the data. Compression covers the
whole file.
"""

from __future__ import annotations

import io
import os
import stat
import struct
import zlib
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, BinaryIO

from thawgraph import limits
from thawgraph.errors import DataLossError, InvalidArgumentError, NotFoundError
from thawgraph.formats.checkpoint.checksum import masked_crc32c
from thawgraph.formats.writing.renaming import write_by_rename

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_RECORD_BYTES = 2**31 - 1  # no protocol buffer is longer
RECORD_OVERHEAD = 16  # bytes around each record

_WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_CHUNK = 1 << 16
_PIECE = 1 << 24  # a declared length is believed only this far ahead of the bytes that have arrived


def _window_bits(compression: str | None) -> int | None:
    if compression and compression.upper() not in _WINDOW_BITS:
        raise InvalidArgumentError(f"the compression must be 'GZIP', 'ZLIB' or none, not {compression!r}")
    return _WINDOW_BITS[compression.upper()] if compression else None


class _Inflated(io.RawIOBase):
    """The bytes of a compressed file, which may be several streams joined."""

    def __init__(self, file: BinaryIO, window_bits: int) -> None:
        self._file, self._window_bits = file, window_bits
        self._stream = zlib.decompressobj(window_bits)
        self._begun = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        while True:
            limits.keep_within()
            pending = self._stream.unconsumed_tail
            if self._stream.eof:
                pending = self._stream.unused_data
                self._stream, self._begun = zlib.decompressobj(self._window_bits), False
            pending = pending or self._file.read(_CHUNK)
            try:
                data = self._stream.decompress(pending, len(view))
            except zlib.error as error:
                raise self._damaged(f"{error}. Is the compression the right one?") from error
            if not data and not pending and self._begun and not self._stream.eof:
                raise self._damaged("the compressed stream is cut short")
            if data or not pending:
                view[: len(data)] = data
                self._begun = self._begun or bool(data)
                return len(data)
            self._begun = True

    def _damaged(self, reason: str) -> DataLossError:
        return DataLossError(f"{self._file.name} cannot be inflated, before offset {self._file.tell()}: {reason}")

    def close(self) -> None:
        self._file.close()
        super().close()


def open_data(path: str | os.PathLike[str], compression: str | None = None) -> BinaryIO:
    """Open a file for reading, through its compression: 'GZIP', 'ZLIB' or none."""
    window_bits = _window_bits(compression)
    try:
        file = open(path, "rb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise NotFoundError(f"cannot read {path}: {error.strerror}") from error
    return file if window_bits is None else io.BufferedReader(_Inflated(file, window_bits), _CHUNK)


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """Read `count` bytes, or all that are left, without setting aside memory for more than there are."""
    if count <= _PIECE:
        return file.read(count)
    pieces = []
    while count and (piece := file.read(min(count, _PIECE))):
        pieces.append(piece)
        count -= len(piece)
        limits.reserve(len(pieces) * _PIECE, "a record")
    return b"".join(pieces)


def _ends_before(file: BinaryIO, offset: int) -> bool:
    status = os.fstat(file.fileno())
    return stat.S_ISREG(status.st_mode) and status.st_size < offset


def read_records(
    path: str | os.PathLike[str], compression: str | None = None, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> Generator[bytes, None, None]:
    """Yield the records of a file, one in memory at a time.

    Damage raises `DataLossError`, after the sound records before it. Its offset counts inflated bytes.
    """
    offset = 0

    def damaged(reason: str) -> DataLossError:
        return DataLossError(f"{path}: the record at offset {offset} {reason}")

    with open_data(path, compression) as file:
        while header := file.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise damaged("is cut short in its header")
            length, checksum = _HEADER.unpack(header)
            if checksum != masked_crc32c(header[:8]):
                raise damaged("has a damaged length" + ("" if offset or compression else _advice(header)))
            if length > max_record_bytes:
                raise damaged(f"claims {length} bytes, more than the limit of {max_record_bytes}")
            end = offset + length + RECORD_OVERHEAD
            hopeless = length > _PIECE and not compression and _ends_before(file, end)
            data, trailer = (b"", b"") if hopeless else (read_up_to(file, length), file.read(_CHECKSUM.size))
            if len(data) < length or len(trailer) < _CHECKSUM.size:
                raise damaged(f"is cut short: it claims {length} bytes, and the file ends first")
            if _CHECKSUM.unpack(trailer)[0] != masked_crc32c(data):
                raise damaged("is damaged: its data does not match its checksum")
            yield data
            offset = end


def read_lines(path: str | os.PathLike[str], compression: str | None = None) -> Generator[bytes, None, None]:
    """Yield the lines of a file without their ends."""
    with open_data(path, compression) as file:
        while line := file.readline(_CHUNK):
            if len(line) == _CHUNK:
                line = _rest_of_line(file, line, f"a line of {path}")
            if line != b"\r":
                yield line.removesuffix(b"\n").removesuffix(b"\r")


def _rest_of_line(file: BinaryIO, start: bytes, what: str) -> bytes:
    pieces, size = [start], len(start)
    while pieces[-1][-1:] not in (b"\n", b""):
        pieces.append(file.readline(_PIECE))
        limits.reserve(size := size + len(pieces[-1]), what)
    return b"".join(pieces)


def read_fixed_length(
    path: str | os.PathLike[str], compression: str | None, size: int, *, header: int = 0, footer: int = 0, hop: int = 0
) -> Generator[bytes, None, None]:
    """Yield the whole records of `size` bytes between a header and a footer. They start `hop` bytes apart, if given."""
    step, needed = hop or size, size + footer
    with open_data(path, compression) as file:
        read_up_to(file, header)
        held = bytearray(read_up_to(file, needed))
        while len(held) == needed:
            yield bytes(held[:size])
            held += read_up_to(file, step)
            del held[:step]


def _compression_by_magic(start: bytes) -> str | None:
    if start.startswith(b"\x1f\x8b"):
        return "GZIP"
    return "ZLIB" if len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0 else None


def _advice(header: bytes) -> str:
    compression = _compression_by_magic(header)
    return f". The file looks compressed: read it as {compression!r}" if compression else ". Is this a TFRecord file?"


def compression_of(path: str | os.PathLike[str]) -> str | None:
    """Tell from its first bytes how a TFRecord file is compressed."""
    with open_data(path) as file:
        header = file.read(_HEADER.size)
    plain = len(header) == _HEADER.size and _HEADER.unpack(header)[1] == masked_crc32c(header[:8])
    return None if plain else _compression_by_magic(header)


class RecordWriter:
    """Appends records to an open file, which `close` closes."""

    def __init__(self, file: BinaryIO, compression: str | None = None, *, level: int = -1) -> None:
        window_bits = _window_bits(compression)
        self._file = file
        self._stream = None if window_bits is None else zlib.compressobj(level, wbits=window_bits)

    def write(self, record: bytes) -> None:
        """Append one record."""
        length = len(record).to_bytes(8, "little")
        for part in (length + _CHECKSUM.pack(masked_crc32c(length)), record, _CHECKSUM.pack(masked_crc32c(record))):
            self._file.write(self._stream.compress(part) if self._stream else part)

    def flush(self) -> None:
        """Let readers see every record so far."""
        if self._stream:
            self._file.write(self._stream.flush(zlib.Z_SYNC_FLUSH))
        self._file.flush()

    def close(self) -> None:
        """Finish the file. Closing again does nothing."""
        if self._stream:
            self._file.write(self._stream.flush())
            self._stream = None
        self._file.close()


def write_records(path: str | os.PathLike[str], records: Iterable[bytes], compression: str | None = None) -> int:
    """Write a whole file, and return the number of records. It replaces an earlier file only once it is complete."""
    count = 0
    with write_by_rename(path) as draft, open(draft, "wb") as file:
        writer = RecordWriter(file, compression)
        for record in records:
            writer.write(record)
            count += 1
        writer.close()
    return count
