"""Reads one feature from a batch of records, as a dense, sparse or ragged tensor."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.limits import reserve
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import sparse_layout
from thawgraph.ops.strings.common import items, quote
from thawgraph.proto import DecodeError, parse
from thawgraph.shapes import UNKNOWN, Shape

LIST_FIELDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
ABSENT = -1  # the length of a feature that a record lacks


class Column(NamedTuple):
    """One feature's values in all the records, end to end."""

    key: str
    values: Array
    lengths: list[int]

    @property
    def counts(self) -> Array:
        """The lengths, with an absent feature taken as empty."""
        counts = np.array(self.lengths, np.int64)
        return np.maximum(counts, 0) if ABSENT in self.lengths else counts


def parse_records(message: str, serialized: Array) -> list[Any]:
    records: list[Any] = []
    try:
        records.extend(parse(message, data) for data in items(serialized))
    except DecodeError:
        bad = quote(serialized.flat[len(records)])
        raise InvalidArgumentError(f"record {len(records)} is not a serialised tf.{message}: {bad}") from None
    return records


def key_text(key: bytes) -> str:
    return key.decode(errors="replace")


def read_column(key: str, features: Sequence[Any], dtype: DType) -> Column:
    """Gather a `Feature` message, or None, for each record."""
    if dtype not in LIST_FIELDS:
        raise InvalidArgumentError(f"feature {key!r} must be float32, int64 or string, but is declared {dtype}")
    field = LIST_FIELDS[dtype]
    values: list[Any] = []
    lengths: list[int] = []
    for feature in features:
        found = () if feature is None else getattr(feature, field).value[:]
        if found:
            values += found
            lengths.append(len(found))
        elif feature is None or (kind := feature.WhichOneof("kind")) is None:
            lengths.append(ABSENT)
        elif kind == field:
            lengths.append(0)
        else:
            raise InvalidArgumentError(f"feature {key!r} must be a {field}, but entry {len(lengths)} is a {kind}")
    return Column(key, np.fromiter(values, dtype.numpy, len(values)), lengths)


def find_column(key: bytes, records: Sequence[Mapping[str, Any]], dtype: DType) -> Column:
    name = key_text(key)
    return read_column(name, [record.get(name) for record in records], dtype)


def to_sparse(column: Column, is_batch: bool) -> tuple[Array, Array, Array]:
    indices, shape = sparse_layout(column.counts)
    return (indices, column.values, shape) if is_batch else (indices[:, 1:], column.values, shape[1:])


def to_ragged(column: Column) -> tuple[Array, Array]:
    return column.values, splits_of(column.counts)


def to_dense(column: Column, shape: Shape, default: Array) -> Array:
    """Return a row for each record. A shape that starts with an unknown size asks for padding with the default."""
    if shape.rank and shape[0] is UNKNOWN:
        if default.size != 1:
            raise InvalidArgumentError(f"feature {column.key!r} needs one value to pad with, not {default.size}")
        return to_padded(column, shape[1:].static(), default.ravel())
    sizes = shape.static()
    size, lengths = math.prod(sizes), column.lengths
    if default.size and default.shape != sizes:
        raise InvalidArgumentError(f"feature {column.key!r} has shape {shape}, but its default {list(default.shape)}")
    if lengths.count(size) == len(lengths):
        return column.values.reshape(len(lengths), *sizes)
    for record, length in enumerate(lengths):
        if length == ABSENT and not default.size:
            raise InvalidArgumentError(f"feature {column.key!r} is required, but record {record} lacks it")
        if length not in (ABSENT, size):
            raise InvalidArgumentError(f"feature {column.key!r} needs {size} values, but record {record} has {length}")
    rows = np.broadcast_to(default, (len(lengths), *sizes)).copy()
    rows[np.array(lengths) == size] = column.values.reshape(-1, *sizes)
    return rows


def to_padded(column: Column, step_shape: tuple[int, ...], padding: Array) -> Array:
    """Return for each record as many steps as the longest has."""
    counts, step = column.counts, max(math.prod(step_shape), 1)
    if (uneven := np.flatnonzero(counts % step)).size:
        raise InvalidArgumentError(
            f"feature {column.key!r} needs a multiple of {step} values, but record {uneven[0]} has {counts[uneven[0]]}"
        )
    longest = int(counts.max(initial=0))
    reserve(len(counts) * longest * padding.itemsize, f"the padded feature {column.key!r}")
    rows = np.broadcast_to(padding, (len(counts), longest)).copy()
    rows[np.arange(longest) < counts[:, None]] = column.values
    return rows.reshape(len(counts), longest // step, *step_shape)
