"""TFRecord files from Python, and the messages that they usually hold."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import Any, ClassVar

from thawgraph.formats.records import RecordWriter, read_records
from thawgraph.proto import message_class
from thawgraph.v1._core.errors import FailedPreconditionError, translated
from thawgraph.v1._platform.compat import as_bytes

BytesList = message_class("BytesList")
FloatList = message_class("FloatList")
Int64List = message_class("Int64List")
Feature = message_class("Feature")
Features = message_class("Features")
FeatureList = message_class("FeatureList")
FeatureLists = message_class("FeatureLists")
Example = message_class("Example")
SequenceExample = message_class("SequenceExample")


class TFRecordCompressionType:
    """The kinds of compression."""

    NONE, ZLIB, GZIP = 0, 1, 2


class TFRecordOptions:
    """How a file is compressed. Only the type and the level are used; the others change no record."""

    compression_type_map: ClassVar[dict[Any, str]] = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: str | int | None = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type, self.compression_level = compression_type, compression_level

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Return "GZIP", "ZLIB" or "", given options, a `TFRecordCompressionType` or such a string."""
        kind = getattr(options, "compression_type", options) or ""
        kind = cls.compression_type_map.get(kind, kind)
        if kind not in cls.compression_type_map.values():
            raise ValueError(f"the compression must be 'GZIP', 'ZLIB' or none, not {kind!r}")
        return kind


class TFRecordWriter:
    """Writes records to a file, in which readers see them after `flush` or `close`."""

    def __init__(self, path: str | bytes | os.PathLike[str], options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        level = getattr(options, "compression_level", None)
        with translated():
            self._writer = RecordWriter(open(path, "wb"), compression, level=-1 if level is None else level)  # noqa: SIM115
        self._finish = weakref.finalize(self, self._writer.close)  # many programs never close their writer

    def _open_writer(self) -> RecordWriter:
        if not self._finish.alive:
            raise FailedPreconditionError(None, None, "the TFRecordWriter is closed")
        return self._writer

    def write(self, record: bytes | str) -> None:
        with translated():
            self._open_writer().write(as_bytes(record))

    def flush(self) -> None:
        with translated():
            self._open_writer().flush()

    def close(self) -> None:
        with translated():
            self._finish()

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: str | bytes | os.PathLike[str], options: Any = None) -> Iterator[bytes]:
    """Return an iterator over the records of a file."""
    compression = TFRecordOptions.get_compression_type_string(options)

    def records() -> Iterator[bytes]:
        with translated():
            yield from read_records(os.fsdecode(path), compression)

    with translated():
        os.stat(path)  # a missing file is reported now
    return records()
