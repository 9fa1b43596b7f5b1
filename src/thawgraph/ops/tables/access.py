"""Ops that fill, change and read tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.files.reading import read_whole
from thawgraph.ops.strings.common import string_vector
from thawgraph.ops.strings.numbers import parse_numbers
from thawgraph.ops.tables.storage import StaticTable, Table, as_table
from thawgraph.shapes import SCALAR, UNKNOWN, NotKnown, Shape

_ENTRIES = "table_handle: handle, keys: Tin, values: Tout ->"
_WHOLE_LINE, _LINE_NUMBER = -2, -1  # what stands in place of a column's index


def _static_table(handle: Any, key_dtype: DType | None = None, value_dtype: DType | None = None) -> StaticTable:
    if not isinstance(table := as_table(handle, key_dtype, value_dtype), StaticTable):
        raise InvalidArgumentError("only a HashTable takes an initialiser; a mutable table takes imports and inserts")
    return table


@op(
    "LookupTableFind LookupTableFindV2",
    "table_handle: handle, keys: Tin, default_value: Tout -> values: Tout",
    state="reads",
)
def find(handle: Any, keys: Array, default: Array, *, Tin: DType, Tout: DType) -> Array:
    return as_table(handle, Tin, Tout).find(keys, default)


@find.shape
def _(handle: Facts, keys: Facts, default: Facts) -> Shape:
    if not isinstance(table := getattr(handle, "resource", None), Table):
        raise NotKnown("the table is not known before the run")
    return Shape([*keys.shape[: len(keys.shape) - len(table.key_shape)], *table.value_shape])


def _exported(handle: Facts) -> Table:
    if not isinstance(table := getattr(handle, "resource", None), Table) or not len(table):
        raise Decline("the table is empty, or is not known before the run")
    return table


@find.export
def _(e: Emitter, handle: Facts, keys: Symbol, default: Symbol) -> Symbol:
    table = _exported(handle)
    if table.key_shape or default.shape != Shape(table.value_shape):
        raise Decline("the keys are not scalars, or each may have its own default")
    known_keys, values = table.export()
    if table.key_dtype is not dtypes.string:
        keys, listed = e.cast(keys, dtypes.int64), {"keys_int64s": known_keys.tolist()}
    else:
        try:
            listed = {"keys_strings": [key.decode() for key in known_keys]}
        except UnicodeDecodeError:
            raise Decline("a key is not UTF-8, as ONNX's strings are") from None
    rows = e.LabelEncoder(keys, values_int64s=range(len(values)), default_int64=len(values), **listed)
    return e.Gather(e.Concat(e.constant(values, table.value_dtype), e.unsqueeze(default, [0]), axis=0), rows)


find.no_grad()


@op("LookupTableSize LookupTableSizeV2", "table_handle: handle -> size: int64", state="reads")
def size(handle: Any) -> int:
    return len(as_table(handle))


size.shape(lambda handle: SCALAR)
size.export(lambda e, handle: e.constant(len(_exported(handle)), dtypes.int64))


@op("LookupTableExport LookupTableExportV2", "table_handle: handle -> keys: Tkeys, values: Tvalues", state="reads")
def export(handle: Any, *, Tkeys: DType, Tvalues: DType) -> tuple[Array, Array]:
    return as_table(handle, Tkeys, Tvalues).export()


@export.shape
def _(handle: Facts) -> tuple[Shape, Shape]:
    if not isinstance(table := getattr(handle, "resource", None), Table):
        raise NotKnown("the table is not known before the run")
    key_shape, value_shape = table.exported_shapes
    return Shape([UNKNOWN, *key_shape]), Shape([UNKNOWN, *value_shape])


@op("LookupTableInsert LookupTableInsertV2", _ENTRIES, state="writes")
def insert(handle: Any, keys: Array, values: Array, *, Tin: DType, Tout: DType) -> None:
    as_table(handle, Tin, Tout).insert(keys, values)


@op("LookupTableImport LookupTableImportV2", _ENTRIES, state="writes")
def import_entries(handle: Any, keys: Array, values: Array, *, Tin: DType, Tout: DType) -> None:
    as_table(handle, Tin, Tout).load(keys, values)


@op("LookupTableRemoveV2", "table_handle: resource, keys: Tin ->", state="writes")
def remove(handle: Any, keys: Array, *, Tin: DType) -> None:
    as_table(handle, Tin).remove(keys)


@op("InitializeTable InitializeTableV2", "table_handle: handle, keys: Tkey, values: Tval ->", state="writes")
def initialize(handle: Any, keys: Array, values: Array, *, Tkey: DType, Tval: DType) -> None:
    _static_table(handle, Tkey, Tval).load(keys, values)


@initialize.shape
def _(handle: Facts, keys: Facts, values: Facts) -> None:
    keys.shape.with_rank(1).merge(values.shape)


@op(
    "InitializeTableFromTextFile InitializeTableFromTextFileV2",
    "table_handle: handle, filename: string ->",
    state="writes",
)
def initialize_from_text_file(
    handle: Any,
    filename: Array,
    *,
    ctx: Context,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: bytes = b"\t",
    offset: int = 0,
) -> None:
    table = _static_table(handle)
    if table.is_initialized:  # before the file is touched: a graph's own path is often stale once assets have moved
        return
    if len(delimiter) != 1:
        raise InvalidArgumentError(f"the delimiter must be one byte, but is {delimiter!r}")
    path = ctx.readable(filename.item())
    try:
        lines = _read_lines(read_whole(path, "the vocabulary"), vocab_size)
        keys = _column(lines, key_index, delimiter, offset, table.key_dtype)
        table.load(keys, _column(lines, value_index, delimiter, offset, table.value_dtype))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"in the vocabulary {path}: {error}") from None


@initialize_from_text_file.shape
def _(handle: Facts, filename: Facts) -> None:
    filename.shape.with_rank(0)


def _read_lines(content: bytes, vocab_size: int) -> list[bytes]:
    lines = content.replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if vocab_size > len(lines):
        raise InvalidArgumentError(f"expected {vocab_size} lines, but found {len(lines)}")
    lines = lines if vocab_size < 0 else lines[:vocab_size]
    if b"" in lines:
        raise InvalidArgumentError(f"line {lines.index(b'') + 1} is empty")
    return lines


def _column(lines: list[bytes], index: int, delimiter: bytes, offset: int, dtype: DType) -> Array:
    if index == _LINE_NUMBER:
        if dtype is not dtypes.int64:
            raise InvalidArgumentError(f"line numbers are int64, but the table holds {dtype}")
        return np.arange(len(lines)) + offset
    if index != _WHOLE_LINE:
        rows = [line.split(delimiter) for line in lines]
        if short := [number for number, row in enumerate(rows, 1) if not 0 <= index < len(row)]:
            raise InvalidArgumentError(f"line {short[0]} has no column {index}")
        lines = [row[index] for row in rows]
    if dtype is dtypes.string:
        return string_vector(lines)
    numbers = parse_numbers(lines, dtype)
    return numbers + offset if dtype is dtypes.int32 else numbers  # TensorFlow shifts no other type
