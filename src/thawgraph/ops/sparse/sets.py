"""Ops that take the last axis of a tensor as a set, or as a sequence to be compared with another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import (
    check_bounds,
    check_order,
    checked_ravel,
    concatenated_ranges,
    count_and_rank,
    row_ids_of,
    run_starts,
    sizes,
    sort_keys,
    unravel,
)
from thawgraph.ops.sparse.structure import sparse_shapes
from thawgraph.shapes import UNKNOWN, Dim, Shape, merge_dims

_RESULT = "result_indices: int64, result_values: T, result_shape: int64"
_IN_A, _IN_B = 1, 2
_MEMBERS = {"a-b": [_IN_A], "b-a": [_IN_B], "intersection": [_IN_A | _IN_B], "union": [_IN_A, _IN_B, _IN_A | _IN_B]}


class _Sets(NamedTuple):
    shape: list[int]  # without the last axis
    groups: Array  # for each value, the offset of its set within that shape
    values: Array


def _dense_sets(dense: Array) -> _Sets:
    return _Sets(list(dense.shape[:-1]), np.arange(math.prod(dense.shape[:-1])).repeat(dense.shape[-1]), dense.ravel())


def _sparse_sets(indices: Array, values: Array, shape: Array, validate: bool) -> _Sets:
    dims = sizes(shape)
    check_bounds(indices, dims)
    if validate:
        check_order(indices, sort_keys(indices))
    return _Sets(dims[:-1], checked_ravel(indices[:, :-1], dims[:-1]), values)


def _codes(values: Array) -> Array:
    """Return integers that compare as the values do."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    words = values.tolist()
    ranks = {word: rank for rank, word in enumerate(sorted(set(words)))}
    return np.fromiter(map(ranks.__getitem__, words), np.int64, len(words))


def _distinct(groups: Array, values: Array) -> tuple[Array, Array]:
    """Return the first occurrence of each (group, value) in sorted order, and each entry's place among those."""
    keys = sort_keys(np.column_stack([groups, _codes(values)]))
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, places


def _combine(a: _Sets, b: _Sets, operation: str) -> tuple[Array, Array, list[int]]:
    if operation.lower() not in _MEMBERS:
        raise InvalidArgumentError(f"set_operation must be one of {', '.join(_MEMBERS)}, but is {operation!r}")
    if a.shape != b.shape:
        raise InvalidArgumentError(f"the shapes must be equal but for the last axis, yet begin {a.shape} and {b.shape}")
    groups, values = np.concatenate([a.groups, b.groups]), np.concatenate([a.values, b.values])
    firsts, places = _distinct(groups, values)
    membership = np.zeros(len(firsts), np.int8)
    membership[places[: len(a.values)]] = _IN_A
    membership[places[len(a.values) :]] |= _IN_B
    chosen = firsts[np.isin(membership, _MEMBERS[operation.lower()])]
    lengths = np.diff(run_starts(groups[chosen]), append=len(chosen))
    indices = np.column_stack([unravel(groups[chosen], a.shape), concatenated_ranges(0, lengths)])
    return indices, values[chosen], [*a.shape, lengths.max(initial=0)]


def _common_rank(*operands: Sequence[Facts]) -> Dim:
    """Each operand is a dense tensor alone, or the three parts of a sparse one."""
    rank: Dim = UNKNOWN
    for parts in operands:
        dense_rank = UNKNOWN if parts[0].shape.rank is None else len(parts[0].shape)
        rank = merge_dims(rank, dense_rank if len(parts) == 1 else count_and_rank(*parts)[1], "ranks")
    if rank < 2:
        raise InvalidArgumentError(f"the operands must have rank 2 or more, but have rank {rank}")
    return rank


@op("DenseToDenseSetOperation", f"set1: T, set2: T -> {_RESULT}", ignored="validate_indices")
def dense_to_dense(a: Array, b: Array, *, set_operation: str) -> tuple[Array, Array, list[int]]:
    return _combine(_dense_sets(a), _dense_sets(b), set_operation)


@op("DenseToSparseSetOperation", f"set1: T, set2_indices: int64, set2_values: T, set2_shape: int64 -> {_RESULT}")
def dense_to_sparse(
    a: Array, indices: Array, values: Array, shape: Array, *, set_operation: str, validate_indices: bool = True
) -> tuple[Array, Array, list[int]]:
    return _combine(_dense_sets(a), _sparse_sets(indices, values, shape, validate_indices), set_operation)


@dense_to_dense.shape
@dense_to_sparse.shape
def _(a: Facts, *b: Facts) -> tuple[Shape, ...]:
    return sparse_shapes(UNKNOWN, _common_rank([a], b))


@op(
    "SparseToSparseSetOperation",
    "set1_indices: int64, set1_values: T, set1_shape: int64, set2_indices: int64, set2_values: T, set2_shape: int64"
    f" -> {_RESULT}",
)
def sparse_to_sparse(
    *parts: Array, set_operation: str, validate_indices: bool = True
) -> tuple[Array, Array, list[int]]:
    a, b = (_sparse_sets(indices, values, shape, validate_indices) for indices, values, shape in (parts[:3], parts[3:]))
    return _combine(a, b, set_operation)


@sparse_to_sparse.shape
def _(*parts: Facts) -> tuple[Shape, ...]:
    return sparse_shapes(UNKNOWN, _common_rank(parts[:3], parts[3:]))


@op("SetSize", "set_indices: int64, set_values: T, set_shape: int64 -> size: int32")
def set_size(indices: Array, values: Array, shape: Array, *, validate_indices: bool = True) -> Array:
    dims, groups, _ = _sparse_sets(indices, values, shape, validate_indices)
    return np.bincount(groups[_distinct(groups, values)[0]], minlength=math.prod(dims)).reshape(dims)


@set_size.shape
def _(indices: Facts, values: Facts, shape: Facts) -> Shape:
    _common_rank([indices, values, shape])
    return Shape(shape.ints()[:-1])


def _levenshtein(a: Array, a_lengths: Array, b: Array, b_lengths: Array) -> Array:
    """Return the distances between pairs of sequences. The rows of all pairs' tables lie end to end in one array."""
    order = np.argsort(-a_lengths, kind="stable")  # the pairs still at work are always the leading ones
    a_starts, b_starts = splits_of(a_lengths)[order], splits_of(b_lengths)[order]
    widths = b_lengths[order] + 1
    splits, pairs, row = splits_of(widths), row_ids_of(widths), concatenated_ranges(0, widths)
    letters = np.append(b, np.zeros(1, b.dtype))[b_starts[pairs] + row - 1]
    # Insertions are a running minimum along this slope, which falls so far between pairs that none reaches the next.
    slope = row + pairs * (len(a) + len(b) + 1)
    for step, working in enumerate(paced(len(order) - np.bincount(a_lengths).cumsum()[:-1])):
        end = splits[working]
        differs = a[a_starts[:working] + step].repeat(widths[:working]) != letters[:end]
        row[1:end] = np.minimum(row[1:end] + 1, row[: end - 1] + differs[1:])
        row[splits[:working]] = step + 1
        row[:end] = np.minimum.accumulate(row[:end] - slope[:end]) + slope[:end]
    return row[splits[1:] - 1][np.argsort(order)]


@op(
    "EditDistance",
    "hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64,"
    " truth_indices: int64, truth_values: T, truth_shape: int64 -> output: float32",
)
def edit_distance(*parts: Array, normalize: bool = True) -> Array:
    guess_indices, guess, guess_shape, truth_indices, truth, truth_shape = parts
    dims = list(map(max, sizes(guess_shape), sizes(truth_shape)))[:-1]
    if 0 in dims:
        raise InvalidArgumentError(f"there are no sequences to compare in the shape {dims}")

    def sequences(indices: Array, values: Array) -> tuple[Array, Array]:
        groups = checked_ravel(indices[:, :-1], dims)
        return values[np.argsort(groups, kind="stable")], np.bincount(groups, minlength=math.prod(dims))

    truth, truth_lengths = sequences(truth_indices, truth)
    distances = _levenshtein(*sequences(guess_indices, guess), truth, truth_lengths)
    return (np.where(distances, distances / truth_lengths, 0) if normalize else distances).reshape(dims)


@edit_distance.shape
def _(*parts: Facts) -> Shape:
    _common_rank(parts[:3], parts[3:])
    pairs = zip(parts[2].ints()[:-1], parts[5].ints()[:-1], strict=True)
    return Shape(UNKNOWN if UNKNOWN in pair else max(pair) for pair in pairs)
