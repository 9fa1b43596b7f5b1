"""DecodeCSV. Python's csv module is more lenient than TensorFlow, and does not read bytes."""

from __future__ import annotations

import re

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.strings.common import items, quote, string_vector
from thawgraph.ops.strings.numbers import parse_numbers
from thawgraph.shapes import Shape


@op("DecodeCSV", "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE")
def decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    field_delim: bytes = b",",
    use_quote_delim: bool = True,
    na_value: bytes = b"",
    select_cols: tuple[int, ...] = (),
) -> list[Array]:
    if len(field_delim) != 1:
        raise InvalidArgumentError(f"the delimiter must be one byte, but is {field_delim!r}")
    if min(select_cols, default=0) < 0 or list(select_cols) != sorted(set(select_cols)):
        raise InvalidArgumentError(f"select_cols must rise from 0 or more, but is {list(select_cols)}")
    limit = select_cols[-1] + 1 if select_cols else None
    rows = [_split(record, field_delim, use_quote_delim, limit) for record in paced(items(records))]
    if select_cols:
        rows = [[row[index] for index in select_cols if index < len(row)] for row in rows]
    for number, row in enumerate(rows):
        if len(row) != len(defaults):
            raise InvalidArgumentError(f"expected {len(defaults)} fields, but record {number} has {len(row)}")
    return [
        _convert([row[index] for row in rows], index, default, na_value).reshape(records.shape)
        for index, default in enumerate(defaults)
    ]


@decode_csv.shape
def _(records: Facts, defaults: list[Facts]) -> list[Shape]:
    for default in defaults:
        if (default.shape.rank or 0) > 1 or default.shape.size > 1:
            raise InvalidArgumentError(f"a default must be one value or empty, but has shape {default.shape}")
    return [records.shape] * len(defaults)


def _split(record: bytes, delimiter: bytes, use_quotes: bool, limit: int | None) -> list[bytes]:
    """Return the fields. What follows the first `limit` of them is not checked."""
    if not (b'"' in record or b"\n" in record or b"\r" in record):
        return record.split(delimiter) if record else []
    end = re.escape(delimiter)
    quoted, barred = (rb'"([^"]*(?:""[^"]*)*)"', b'"') if use_quotes else (rb"(?!)()", b"")
    field = re.compile(rb"[\r\n]*(?:\Z|(?:%s|([^%s%s\r\n]*))(?:%s|\Z))" % (quoted, end, barred, end))
    fields: list[bytes] = []
    position = 0
    while position < len(record) and len(fields) != limit:
        if not (match := field.match(record, position)):
            raise InvalidArgumentError(f"field {len(fields)} of {quote(record)} has a stray quote or line break")
        if match.lastindex:
            fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        position = match.end()
    return [*fields, b""] if record.endswith(delimiter) else fields


def _convert(fields: list[bytes], index: int, default: Array, na_value: bytes) -> Array:
    missing = np.array([not field or field == na_value for field in fields], bool)
    if not default.size and missing.any():
        raise InvalidArgumentError(f"field {index} is required, but record {missing.argmax()} lacks it")
    given, column = string_vector(fields)[~missing], np.empty(len(fields), default.dtype)
    try:
        column[~missing] = (
            given if default.dtype == object else parse_numbers(items(given), dtypes.from_numpy(default.dtype))
        )
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"in field {index}: {error}") from None
    column[missing] = default.ravel()
    return column
