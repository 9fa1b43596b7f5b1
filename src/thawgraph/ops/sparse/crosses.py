"""Feature crosses: for each example, every combination of one value from each column, joined or hashed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import concatenated_ranges, count_and_rank, row_ids_of, row_lengths, sparse_layout
from thawgraph.ops.sparse.structure import sparse_shapes
from thawgraph.ops.strings.common import string_vector, tallied
from thawgraph.ops.strings.farmhash import fingerprint64
from thawgraph.ops.strings.hashing import siphash64
from thawgraph.ops.strings.words import shift_mix
from thawgraph.shapes import UNKNOWN, Dim, Shape, merge_dims

_COLUMNS = "indices: N*int64, values: *sparse_types, shapes: N*int64, dense_inputs: *dense_types"
_SEPARATOR = b"_X_"
_MIXER = np.uint64(0xC6A4A7935BD1E995)


class _Column(NamedTuple):
    lengths: Array  # how many values each example has
    values: Array


def _sparse_column(indices: Array, values: Array, shape: Array) -> _Column:
    rows, height = indices[:, 0], int(shape[0])
    reserve(8 * height, f"the lengths of {height:,} rows")
    # TensorFlow reads the entries in one pass, which ends at the first that is out of order.
    in_order = np.logical_and.accumulate((np.diff(rows, prepend=0) >= 0) & (rows < height))
    return _Column(np.bincount(rows[in_order], minlength=height), values[in_order])


def _dense_column(dense: Array) -> _Column:
    return _Column(np.full(len(dense), dense.shape[1]), dense.ravel())


def _columns(indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array]) -> list[_Column]:
    return [*map(_sparse_column, indices, values, shapes), *map(_dense_column, dense)]


def _cross(columns: Sequence[_Column], encode: Callable[[Array], Array]) -> tuple[Array, list[Array]]:
    """Return each example's number of combinations, and each column's encoded value in every combination."""
    heights = [len(column.lengths) for column in columns]
    if len(set(heights)) != 1:
        raise InvalidArgumentError(f"a cross needs columns of one batch size, but got the sizes {heights}")
    if all((column.lengths == 1).all() for column in columns):
        return columns[0].lengths, [encode(column.values) for column in columns]
    all_lengths = np.array([column.lengths for column in columns])
    total = min(np.nansum(all_lengths.prod(axis=0, dtype=float)), 2.0**63)  # as integers, the products may wrap around
    reserve(8 * len(columns) * int(total), "the crossed features")
    counts = all_lengths.prod(axis=0)
    rows, rest, parts = row_ids_of(counts), concatenated_ranges(0, counts), []
    for lengths, values in reversed(columns):  # the last column varies fastest
        rest, position = np.divmod(rest, lengths[rows])
        parts.append(encode(values)[splits_of(lengths)[rows] + position])
    return counts, parts[::-1]


def _as_text(values: Array) -> Array:
    return values if values.dtype == object else values.astype(bytes).astype(object)


def _as_hash(values: Array) -> Array:
    return fingerprint64(values) if values.dtype == object else values.astype(np.uint64)


def _joined(columns: Sequence[_Column], separator: bytes) -> tuple[Array, Array]:
    counts, parts = _cross(columns, _as_text)
    combinations = zip(*(part.tolist() for part in parts), strict=True)
    return counts, string_vector(map(tallied(separator.join, "the crossed strings"), combinations))


def _chain(first: Array, second: Array) -> Array:
    """Combine two fingerprints, as TensorFlow's FingerprintCat64 does."""
    mixed = (first ^ _MIXER ^ shift_mix(second * _MIXER) * _MIXER) * _MIXER
    return np.asarray(shift_mix(shift_mix(mixed) * _MIXER))


def _hashed(
    columns: Sequence[_Column], num_buckets: int, key: int | None, encode: Callable[[Array], Array] = _as_hash
) -> tuple[Array, Array]:
    counts, parts = _cross(columns, encode)
    hashes = functools.reduce(_chain, parts if key is None else [np.array([key % 2**64], np.uint64), *parts])
    return counts, hashes % np.uint64(num_buckets if num_buckets > 0 else 2**63 - 1)


def _as_sparse(counts: Array, values: Array) -> tuple[Array, Array, Array]:
    indices, shape = sparse_layout(counts)
    return indices, values, shape


def _check_output_type(dtype: DType, hashed_output: bool) -> None:
    if dtype is not (dtypes.int64 if hashed_output else dtypes.string):
        raise InvalidArgumentError(f"a cross with hashed_output={hashed_output} cannot give {dtype}")


def _batch_size(indices: list[Facts], values: list[Facts], shapes: list[Facts], dense: list[Facts]) -> Dim:
    for parts in zip(indices, values, shapes, strict=True):
        merge_dims(count_and_rank(*parts)[1], 2, "ranks of a sparse column and of a matrix")
    height: Dim = UNKNOWN
    for column in dense:
        height = merge_dims(height, column.shape.with_rank(2)[0], "batch sizes")
    return height


@op(
    "SparseCross",
    f"{_COLUMNS} -> output_indices: int64, output_values: out_type, output_shape: int64",
)
def sparse_cross(
    *inputs: list[Array], hashed_output: bool, num_buckets: int, hash_key: int, out_type: DType, internal_type: DType
) -> tuple[Array, Array, Array]:
    _check_output_type(out_type, hashed_output)
    columns = _columns(*inputs)
    if internal_type is dtypes.string and any(column.values.dtype != object for column in columns):
        raise InvalidArgumentError("a cross of integer columns needs the internal_type int64")
    return _as_sparse(*(_hashed(columns, num_buckets, hash_key) if hashed_output else _joined(columns, _SEPARATOR)))


@op("SparseCrossV2", f"{_COLUMNS}, sep: string -> output_indices: int64, output_values: string, output_shape: int64")
def sparse_cross_v2(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], separator: Array
) -> tuple[Array, Array, Array]:
    return _as_sparse(*_joined(_columns(indices, values, shapes, dense), separator.item()))


def _low_bytes(values: Array) -> Array:
    """Return strings as they are, and integers as the four bytes of each that TensorFlow hashes."""
    return values if values.dtype == object else values.astype("<u4").view("V4").astype(object)


@op(
    "SparseCrossHashed",
    f"{_COLUMNS}, num_buckets: int64, strong_hash: bool, salt: int64"
    " -> output_indices: int64, output_values: int64, output_shape: int64",
)
def sparse_cross_hashed(
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    num_buckets: Array,
    strong_hash: Array,
    salt: Array,
) -> tuple[Array, Array, Array]:
    # The fast hash takes the integers of a dense column for hashes already, but not those of a sparse one.
    columns = _columns(indices, list(map(_low_bytes, values)), shapes, dense)
    if not strong_hash:
        return _as_sparse(*_hashed(columns, int(num_buckets), None))
    if salt.shape != (2,):
        raise InvalidArgumentError(f"the salt must be two numbers, but has shape {list(salt.shape)}")
    key = tuple(salt.tolist())
    return _as_sparse(*_hashed(columns, int(num_buckets), None, lambda values: siphash64(_low_bytes(values), key)))


@sparse_cross.shape
@sparse_cross_v2.shape
@sparse_cross_hashed.shape
def _(
    indices: list[Facts], values: list[Facts], shapes: list[Facts], dense: list[Facts], *settings: Facts
) -> tuple[Shape, ...]:
    _batch_size(indices, values, shapes, dense)
    return sparse_shapes(UNKNOWN, 2)


@op(
    "RaggedCross",
    "ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types, sparse_indices: Nsparse*int64,"
    " sparse_values: *sparse_values_types, sparse_shape: Nsparse*int64, dense_inputs: *dense_types"
    " -> output_values: out_values_type, output_row_splits: out_row_splits_type",
)
def ragged_cross(
    *inputs: list[Array], input_order: str, hashed_output: bool, num_buckets: int, hash_key: int, out_values_type: DType
) -> tuple[Array, Array]:
    _check_output_type(out_values_type, hashed_output)
    ragged_values, splits, indices, values, shapes, dense = inputs
    if sorted(input_order) != list("D" * len(dense) + "R" * len(splits) + "S" * len(indices)):
        raise InvalidArgumentError(f"input_order {input_order!r} must name each ragged, sparse and dense input once")
    # Unlike SparseCross, this op counts an entry that is out of order towards the row being read.
    indices = [np.maximum.accumulate(part) for part in indices]
    by_kind = {
        "R": map(_Column, map(row_lengths, splits, map(len, ragged_values)), ragged_values),
        "S": map(_sparse_column, indices, values, shapes),
        "D": map(_dense_column, dense),
    }
    columns = [next(by_kind[kind]) for kind in input_order]
    counts, crossed = _hashed(columns, num_buckets, hash_key) if hashed_output else _joined(columns, _SEPARATOR)
    return crossed, splits_of(counts)


@ragged_cross.shape
def _(ragged_values: list[Facts], nested_splits: list[Facts], *others: list[Facts]) -> tuple[Shape, Shape]:
    height = _batch_size(*others)
    for values, splits in zip(ragged_values, nested_splits, strict=True):
        values.shape.with_rank(1)
        height = merge_dims(height, splits.shape.with_rank(1)[0] - 1, "batch sizes")
    return Shape.of_rank(1), Shape((height + 1,))
