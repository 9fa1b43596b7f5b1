"""Answers as bytes that can be appended to a file: CSV, JSON Lines, or Arrow batches on their way to Parquet."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thawgraph.dtypes import Array
from thawgraph.errors import UnsupportedError
from thawgraph.jobs.source import Column
from thawgraph.reading.cells import is_value
from thawgraph.reading.json_values import json_data, json_string

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$|^$')  # a spreadsheet may also split at ; and tabs


class Encoded(NamedTuple):
    rows: int
    data: bytes
    header: bytes = b""


def encode_csv(keys: Mapping[str, Column], outputs: Mapping[str, Array], raw_text: bool) -> Encoded:
    """Each value of an output gets a column of its own."""
    names = list(keys)
    parts = [pa.array([_cell(_text(value), raw_text) for value in _plain(column)]) for column in keys.values()]
    for key, array in outputs.items():
        names += _column_names(key, array.shape[1:])
        if array.dtype == object:
            strings = json_data(array.ravel(), key.endswith("_bytes"))
            cells = pa.array([_cell(s if isinstance(s, str) else s["b64"], raw_text) for s in strings])
        else:
            cells = _number_texts(key, array)
        parts += [_joined(cells, len(array))] if array.size else []
    if not parts:
        raise UnsupportedError("the outputs are empty, so CSV would have no columns. Write JSON Lines or Parquet")
    return _lines(pc.binary_join_element_wise(*parts, ","), _header(names, raw_text))


def _header(names: list[str], raw_text: bool) -> bytes:
    return ",".join(names if _are_harmless(names) else (_cell(name, raw_text) for name in names)).encode() + b"\n"


def _column_names(key: str, shape: tuple[int, ...]) -> list[str]:
    names = [key]
    for size in shape if any(size != 1 for size in shape) else ():
        names = [f"{name}_{index}" for name in names for index in range(size)]
    return names


def _are_harmless(names: list[str]) -> bool:
    return all(names) and not re.search(r"[^\w]", "".join(names))


def _cell(text: str, raw_text: bool) -> str:
    if not raw_text and _FORMULA.match(text) and not is_value(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def encode_jsonl(keys: Mapping[str, Column], outputs: Mapping[str, Array], raw_text: bool) -> Encoded:
    values = {name: pa.array(list(map(_json, _plain(column)))) for name, column in keys.items()}
    for key, array in outputs.items():
        if array.dtype == object or not array.size or (array.dtype.kind in "fV" and not np.isfinite(array).all()):
            values[key] = pa.array(list(map(_json, json_data(array, key.endswith("_bytes")))))
            continue
        values[key] = _number_texts(key, array)
        for size in array.shape[:0:-1]:
            values[key] = pc.binary_join_element_wise("[", _joined(values[key], len(values[key]) // size), "]", "")
    parts = [part for name, texts in values.items() for part in (", ", f"{_json(name)}: ", texts)]
    return _lines(pc.binary_join_element_wise("{", *parts[1:], "}", ""))


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda item: json_string(item) if isinstance(item, bytes) else str(item))


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return text if isinstance(text := json_string(value), str) else base64.b64encode(value).decode()
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()  # JSON can spell half a character, and UTF-8 cannot
    return "" if value is None else _json(value)


def _plain(column: Column) -> list[Any]:
    if isinstance(column, pa.Array) and (pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type)):
        column = pc.cast(column, pa.string())  # Python's own types would drop nanoseconds
    return column if isinstance(column, list) else column.tolist()


def _numbers(key: str, array: Array) -> Any:
    if array.dtype.kind == "c":
        raise UnsupportedError(f"the output {key!r} is {array.dtype}, which tables cannot hold. Fetch others")
    is_narrow = array.dtype.kind in "fV" and array.dtype.itemsize < 4
    return pa.array(array.astype(np.float32).ravel() if is_narrow else array.ravel())


def _number_texts(key: str, array: Array) -> Any:
    return pc.cast(_numbers(key, array), pa.string())  # the shortest text that reads back as the same value


def _grouped(flat: Any, groups: int) -> Any:
    return pa.ListArray.from_arrays(np.arange(groups + 1, dtype=np.int32) * (len(flat) // max(groups, 1)), flat)


def _joined(texts: Any, groups: int, separator: str = ",") -> Any:
    return pc.binary_join(_grouped(texts, groups), separator)


def _lines(texts: Any, header: bytes = b"") -> Encoded:
    return Encoded(len(texts), _joined(texts, 1, "\n")[0].as_buffer().to_pybytes() + b"\n", header)


def encode_arrow(keys: Mapping[str, Column], outputs: Mapping[str, Array], raw_text: bool) -> Encoded:
    """Return one batch as a stream of its own, after its length."""
    columns = {name: _arrow_keys(column) for name, column in keys.items()}
    for key, array in outputs.items():
        columns[key] = _arrow_strings(key, array) if array.dtype == object else _numbers(key, array)
        for axis in range(array.ndim - 1, 0, -1):
            columns[key] = _grouped(columns[key], int(np.prod(array.shape[:axis])))
    batch, sink = pa.RecordBatch.from_pydict(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    data = sink.getvalue().to_pybytes()
    return Encoded(len(batch), len(data).to_bytes(8, "little") + data)


def _arrow_strings(key: str, array: Array) -> Any:
    strings = pa.array(array.ravel().tolist(), pa.binary())
    try:
        return strings if key.endswith("_bytes") else strings.cast(pa.string())
    except pa.ArrowInvalid:
        return strings


def _arrow_keys(column: Column) -> Any:
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.isnative:
        return pa.array(column)
    values = _plain(column)
    if (kinds := set(map(type, values)) - {type(None)}) in ({bool}, {int}, {float}, {str}, {bytes}, set()):
        try:
            return pa.array(values, pa.int64() if kinds == {int} else None)
        except (OverflowError, ValueError):
            pass
    return pa.array([None if value is None else _text(value) for value in values], pa.string())  # text loses nothing


def encode_no_rows(form: str, keys: Sequence[str], outputs: Mapping[str, Array], raw_text: bool) -> Encoded:
    """A table without rows still names its columns, or its readers fail."""
    if form == "parquet":
        return encode_arrow({key: [] for key in keys}, outputs, raw_text)
    names = [*keys, *(name for key, array in outputs.items() for name in _column_names(key, array.shape[1:]))]
    return Encoded(0, b"", _header(names, raw_text) if form == "csv" else b"")


ENCODERS: dict[str, Callable[[Mapping[str, Column], Mapping[str, Array], bool], Encoded]] = {
    "csv": encode_csv,
    "jsonl": encode_jsonl,
    "parquet": encode_arrow,
}
