"""Datasets of the records in files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._data.dataset import Dataset
from thawgraph.v1._data.decoding import decode_csv
from thawgraph.v1._data.specs import TensorSpec
from thawgraph.v1._ops.families import default

_RECORD = TensorSpec([], dtypes.string)
_BUFFER_BYTES = 1 << 18


def _names(filenames: Any) -> Tensor:
    names = convert(nest.map_structure(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, filenames))
    if names.dtype != dtypes.string:
        raise TypeError(f"the names of files must be strings, but got {names!r}")
    return raw.Reshape(names, [-1], name="flat_filenames")


def _records(filenames: Any, parallel_reads: Any, read: Callable[[Tensor], Tensor]) -> Tensor:
    """`filenames` is a name, a tensor or list of names, or a dataset of them. `read` takes a scalar or a vector."""
    if not isinstance(filenames, Dataset):
        names = _names(filenames)
        if parallel_reads is None:
            return read(names)
        filenames = Dataset.from_tensor_slices(names)
    if not _RECORD.is_compatible_with(filenames.element_spec):
        raise TypeError(f"a dataset of the names of files must hold single strings, not {filenames.element_spec}")
    cycle = 1 if parallel_reads is None else parallel_reads
    return filenames.interleave(lambda name: Dataset(read(name), _RECORD), cycle)._variant_tensor


class TFRecordDataset(Dataset):
    """The records of TFRecord files. With `num_parallel_reads`, that many files take turns."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        settings = default(compression_type, ""), default(buffer_size, _BUFFER_BYTES)
        super().__init__(_records(filenames, num_parallel_reads, lambda x: raw.TFRecordDataset(x, *settings)), _RECORD)


class TextLineDataset(Dataset):
    """The lines of text files, without their ends."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        settings = default(compression_type, ""), default(buffer_size, _BUFFER_BYTES)
        super().__init__(_records(filenames, num_parallel_reads, lambda x: raw.TextLineDataset(x, *settings)), _RECORD)


class FixedLengthRecordDataset(Dataset):
    """The records of binary files in which all have one length."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        sizes = default(header_bytes, 0), record_bytes, default(footer_bytes, 0), default(buffer_size, _BUFFER_BYTES)

        def read(names: Tensor) -> Tensor:
            return raw.FixedLengthRecordDatasetV2(names, *sizes, default(compression_type, ""))

        super().__init__(_records(filenames, num_parallel_reads, read), _RECORD)


class CsvDataset(Dataset):
    """The rows of CSV files, as tuples. A default is a value, or a type for a column that is required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
    ) -> None:
        def parsed(line: Tensor) -> tuple[Tensor, ...]:
            defaults = [convert([], x) if isinstance(x, dtypes.DType) else x for x in record_defaults]
            return tuple(decode_csv(line, defaults, field_delim, use_quote_delim, None, na_value, select_cols or None))

        names = Dataset.from_tensor_slices(_names(filenames))
        lines = names.flat_map(lambda name: TextLineDataset(name, compression_type, buffer_size).skip(int(header)))
        rows = lines.map(parsed)
        super().__init__(rows._variant_tensor, rows.element_spec)
