"""TF1's readers, which take the names of files from a queue and give their records with a key each."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.formats.records import RECORD_OVERHEAD, read_fixed_length, read_lines, read_records
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.datasets.common import at_least
from thawgraph.ops.files.reading import read_whole
from thawgraph.ops.state.queues_storage import Queue
from thawgraph.shapes import SCALAR, Shape

_Records = Iterator[tuple[bytes, bytes]]
_READER = "-> reader_handle: handle"
_READ = "reader_handle: handle, queue_handle: handle"


class Reader:
    def __init__(self, read: Callable[[bytes], _Records], one_record_each: bool = False) -> None:
        self._read, self._one_record_each = read, one_record_each
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.records_produced = self.files_completed = 0
        self._current: _Records | None = None

    def read(self, queue: Queue, count: int) -> list[tuple[bytes, bytes]]:
        """Return from one to `count` records, all of one file."""
        if not isinstance(queue, Queue) or queue.types != (dtypes.string,):
            raise InvalidArgumentError("a reader needs a queue of single strings")
        with self._lock:
            while True:
                current = self._current or self._read(queue.dequeue(1)[0][0].item())
                self._current = None  # so that an error gives up the file
                records = list(itertools.islice(current, count))
                if len(records) < count or self._one_record_each:
                    self.files_completed += 1
                else:
                    self._current = current
                if records:
                    self.records_produced += len(records)
                    return records


def _reader(handle: object) -> Reader:
    if not isinstance(handle, Reader):
        raise InvalidArgumentError(f"expected a reader, but got a {type(handle).__name__}")
    return handle


@op("TFRecordReader TFRecordReaderV2", _READER, state="handle")
def record_reader(*, ctx: Context, container: str = "", shared_name: str = "", compression_type: str = "") -> Reader:
    def read(name: bytes) -> _Records:
        offset = 0
        for record in read_records(ctx.readable(name), compression_type):
            yield b"%s:%d" % (name, offset), record
            offset += len(record) + RECORD_OVERHEAD

    return ctx.shared("reader", container, shared_name, lambda: Reader(read))


@op("TextLineReader TextLineReaderV2", _READER, state="handle")
def line_reader(*, ctx: Context, skip_header_lines: int = 0, container: str = "", shared_name: str = "") -> Reader:
    def read(name: bytes) -> _Records:
        lines = enumerate(read_lines(ctx.readable(name)), 1)
        return ((b"%s:%d" % (name, number), line) for number, line in lines if number > skip_header_lines)

    return ctx.shared("reader", container, shared_name, lambda: Reader(read))


@op("FixedLengthRecordReaderV2", _READER, state="handle")
def fixed_length_reader_v2(
    *,
    ctx: Context,
    header_bytes: int = 0,
    record_bytes: int,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    container: str = "",
    shared_name: str = "",
    encoding: str = "",
) -> Reader:
    if record_bytes < 1 or min(header_bytes, footer_bytes, hop_bytes) < 0:
        raise InvalidArgumentError("record_bytes must be positive, and no other number of bytes may be negative")

    def read(name: bytes) -> _Records:
        records = read_fixed_length(
            ctx.readable(name), encoding, record_bytes, header=header_bytes, footer=footer_bytes, hop=hop_bytes
        )
        return ((b"%s:%d" % (name, number), record) for number, record in enumerate(records))

    return ctx.shared("reader", container, shared_name, lambda: Reader(read))


@op("FixedLengthRecordReader", _READER, state="handle")
def fixed_length_reader(
    *,
    ctx: Context,
    header_bytes: int = 0,
    record_bytes: int,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    container: str = "",
    shared_name: str = "",
) -> Reader:
    sizes = {"header_bytes": header_bytes, "record_bytes": record_bytes, "footer_bytes": footer_bytes}
    return fixed_length_reader_v2(ctx=ctx, hop_bytes=hop_bytes, container=container, shared_name=shared_name, **sizes)


@op("WholeFileReader WholeFileReaderV2", _READER, state="handle")
def whole_file_reader(*, ctx: Context, container: str = "", shared_name: str = "") -> Reader:
    def read(name: bytes) -> _Records:
        return iter([(name, read_whole(ctx.readable(name)))])

    return ctx.shared("reader", container, shared_name, lambda: Reader(read, one_record_each=True))


@op("IdentityReader IdentityReaderV2", _READER, state="handle")
def identity_reader(*, ctx: Context, container: str = "", shared_name: str = "") -> Reader:
    return ctx.shared("reader", container, shared_name, lambda: Reader(lambda x: iter([(x, x)]), one_record_each=True))


@op("ReaderRead ReaderReadV2", f"{_READ} -> key: string, value: string", state="writes")
def read_one(reader: Reader, queue: Queue) -> tuple[bytes, bytes]:
    return _reader(reader).read(queue, 1)[0]


read_one.shape(lambda reader, queue: (SCALAR, SCALAR))


@op("ReaderReadUpTo ReaderReadUpToV2", f"{_READ}, num_records: int64 -> keys: string, values: string", state="writes")
def read_up_to(reader: Reader, queue: Queue, count: Array) -> tuple[Array, Array]:
    records = _reader(reader).read(queue, int(count)) if at_least(0, count, "num_records") else []
    return np.array([key for key, _ in records], object), np.array([value for _, value in records], object)


@read_up_to.shape
def _(reader: Facts, queue: Facts, count: Facts) -> tuple[Shape, Shape]:
    count.shape.with_rank(0)
    return Shape.of_rank(1), Shape.of_rank(1)


@op(
    "ReaderNumRecordsProduced ReaderNumRecordsProducedV2",
    "reader_handle: handle -> records_produced: int64",
    state="reads",
)
def records_produced(reader: Reader) -> int:
    return _reader(reader).records_produced


@op(
    "ReaderNumWorkUnitsCompleted ReaderNumWorkUnitsCompletedV2",
    "reader_handle: handle -> units_completed: int64",
    state="reads",
)
def files_completed(reader: Reader) -> int:
    return _reader(reader).files_completed


@op("ReaderReset ReaderResetV2", "reader_handle: handle ->", state="writes")
def reset(reader: Reader) -> None:
    _reader(reader).reset()


records_produced.shape(lambda reader: SCALAR)
files_completed.shape(lambda reader: SCALAR)
