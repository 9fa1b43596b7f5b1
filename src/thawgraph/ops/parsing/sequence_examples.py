"""The ops that parse tf.SequenceExample records: a context like an Example's, and lists of features by step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import zeros
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.parsing.examples import (
    Records,
    Shapes,
    Tensors,
    batch_shape,
    by_port,
    feature_shapes,
    pair_up,
    read_dense,
    read_sparse,
    sparse_shapes,
)
from thawgraph.ops.parsing.features import Column, find_column, key_text, parse_records, read_column
from thawgraph.ops.sparse.coordinates import sparse_layout
from thawgraph.ops.strings.common import items, lengths_of
from thawgraph.shapes import SCALAR, UNKNOWN, Shape

_CONTEXT_OUTPUTS = (
    "context_sparse_indices: Ncontext_sparse*int64, context_sparse_values: *context_sparse_types, "
    "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: *Tcontext_dense"
)
_LIST_OUTPUTS = (
    "feature_list_sparse_indices: Nfeature_list_sparse*int64, feature_list_sparse_values: *feature_list_sparse_types, "
    "feature_list_sparse_shapes: Nfeature_list_sparse*int64, feature_list_dense_values: *feature_list_dense_types"
)
_LENGTHS_OUTPUT = "feature_list_dense_lengths: Nfeature_list_dense*int64"


class _Batch:
    """Parsed records. Where there is just one and no batch axis, the results have none either."""

    def __init__(self, serialized: Array) -> None:
        records = parse_records("SequenceExample", serialized)
        self.is_batch = serialized.ndim > 0
        self._contexts: Records = [record.context.feature for record in records]
        self._lists = [record.feature_lists.feature_list for record in records]

    def context(
        self,
        sparse_keys: Sequence[bytes],
        sparse_types: Sequence[DType],
        dense_keys: Sequence[bytes],
        dense_shapes: Sequence[Shape],
        defaults: Sequence[Array],
    ) -> Tensors:
        for context, name in itertools.product(self._contexts, map(key_text, dense_keys)):
            if name in context and context[name].WhichOneof("kind") is None:  # only an Example takes this for absent
                raise InvalidArgumentError(f"feature {name!r} is present, but holds no list")
        dense = read_dense(self._contexts, self.is_batch, dense_keys, dense_shapes, defaults)
        return *read_sparse(self._contexts, self.is_batch, sparse_keys, sparse_types), dense

    def ragged_context(self, keys: Sequence[bytes], types: Sequence[DType]) -> Tensors:
        found = [find_column(key, self._contexts, dtype) for key, dtype in pair_up(keys, types)]
        return by_port([(column.values, self._splits(column.counts)) for column in found], 2)

    def sparse_lists(self, keys: Sequence[bytes], types: Sequence[DType]) -> Tensors:
        return by_port([self._sparse(*self._steps(key, dtype)) for key, dtype in pair_up(keys, types)], 3)

    def ragged_lists(self, keys: Sequence[bytes], types: Sequence[DType]) -> Tensors:
        found = [self._steps(key, dtype) for key, dtype in pair_up(keys, types)]
        return by_port([(column.values, self._splits(steps), splits_of(column.counts)) for column, steps in found], 3)

    def dense_lists(
        self, keys: Sequence[bytes], types: Sequence[DType], shapes: Sequence[Shape], optional: Collection[bytes]
    ) -> Tensors:
        """Return the padded values, and each record's number of steps."""
        described = pair_up(keys, types, shapes)
        return by_port([self._dense(key, dtype, shape, key in optional) for key, dtype, shape in described], 2)

    def _splits(self, lengths: Array) -> Array:
        return splits_of(lengths) if self.is_batch else lengths[0]

    def _steps(self, key: bytes, dtype: DType) -> tuple[Column, Array]:
        """Return a column with an entry for each step of each record, and each record's number of steps."""
        name = key_text(key)
        rows = [lists[name].feature if name in lists else () for lists in self._lists]
        return read_column(name, [step for row in rows for step in row], dtype), lengths_of(rows)

    def _sparse(self, column: Column, steps: Array) -> tuple[Array, Array, Array]:
        (of_steps, outer), (of_values, inner) = sparse_layout(steps), sparse_layout(column.counts)
        indices, shape = np.column_stack([of_steps[of_values[:, 0]], of_values[:, 1]]), np.append(outer, inner[1])
        return (indices, column.values, shape) if self.is_batch else (indices[:, 1:], column.values, shape[1:])

    def _dense(self, key: bytes, dtype: DType, shape: Shape, is_optional: bool) -> tuple[Array, Array]:
        name, sizes = key_text(key), shape.static()
        if not is_optional and (lacking := [i for i, lists in enumerate(self._lists) if name not in lists]):
            raise InvalidArgumentError(f"feature list {name!r} is required, but record {lacking[0]} lacks it")
        column, steps = self._steps(key, dtype)
        if (wrong := column.counts[column.counts != math.prod(sizes)]).size:
            raise InvalidArgumentError(f"feature list {name!r} needs {math.prod(sizes)} values a step, not {wrong[0]}")
        longest = int(steps.max(initial=0))
        reserve(len(steps) * longest * math.prod(sizes) * dtype.numpy.itemsize, f"the padded feature list {name!r}")
        padded = zeros((len(steps), longest, *sizes), dtype.numpy)
        padded[np.arange(longest) < steps[:, None]] = column.values.reshape(steps.sum(), *sizes)
        return (padded, steps) if self.is_batch else (padded[0], steps[0])


def _list_shapes(batch: Shape, sparse_count: int, dense_shapes: Sequence[Shape]) -> Shapes:
    return *sparse_shapes(sparse_count, len(batch) + 2), [Shape([*batch, UNKNOWN, *shape]) for shape in dense_shapes]


@op(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: string, "
    "context_ragged_keys: string, feature_list_sparse_keys: string, feature_list_dense_keys: string, "
    "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
    f"context_dense_defaults: *Tcontext_dense -> {_CONTEXT_OUTPUTS}, "
    "context_ragged_values: *context_ragged_value_types, context_ragged_row_splits: *context_ragged_split_types, "
    f"{_LIST_OUTPUTS}, {_LENGTHS_OUTPUT}, feature_list_ragged_values: *feature_list_ragged_value_types, "
    "feature_list_ragged_outer_splits: *feature_list_ragged_split_types, "
    "feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
)
def parse_sequence_example_v2(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    sparse_list_keys: Array,
    dense_list_keys: Array,
    ragged_list_keys: Array,
    is_optional: Array,
    defaults: list[Array],
    *,
    Ncontext_sparse: int = 0,
    Tcontext_dense: tuple[DType, ...] = (),
    context_sparse_types: tuple[DType, ...] = (),
    context_ragged_value_types: tuple[DType, ...] = (),
    context_ragged_split_types: tuple[DType, ...] = (),
    context_dense_shapes: tuple[Shape, ...] = (),
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    feature_list_dense_types: tuple[DType, ...] = (),
    feature_list_sparse_types: tuple[DType, ...] = (),
    feature_list_ragged_value_types: tuple[DType, ...] = (),
    feature_list_ragged_split_types: tuple[DType, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
) -> Tensors:
    batch, optional = _Batch(serialized), items(dense_list_keys.ravel()[is_optional.ravel()])
    return (
        *batch.context(items(sparse_keys), context_sparse_types, items(dense_keys), context_dense_shapes, defaults),
        *batch.ragged_context(items(ragged_keys), context_ragged_value_types),
        *batch.sparse_lists(items(sparse_list_keys), feature_list_sparse_types),
        *batch.dense_lists(items(dense_list_keys), feature_list_dense_types, feature_list_dense_shapes, optional),
        *batch.ragged_lists(items(ragged_list_keys), feature_list_ragged_value_types),
    )


@parse_sequence_example_v2.shape
def _(
    serialized: Facts,
    names: Facts,
    *_: Any,
    Ncontext_sparse: int,
    context_ragged_value_types: tuple[DType, ...],
    context_dense_shapes: tuple[Shape, ...],
    Nfeature_list_sparse: int,
    feature_list_ragged_value_types: tuple[DType, ...],
    feature_list_dense_shapes: tuple[Shape, ...],
) -> Shapes:
    batch = batch_shape(serialized, names)
    vector, splits = Shape([UNKNOWN]), Shape([batch[0] + 1]) if batch.rank else SCALAR
    return (
        *feature_shapes(batch, Ncontext_sparse, context_dense_shapes),
        *([shape] * len(context_ragged_value_types) for shape in (vector, splits)),
        *_list_shapes(batch, Nfeature_list_sparse, feature_list_dense_shapes),
        [batch] * len(feature_list_dense_shapes),
        *([shape] * len(feature_list_ragged_value_types) for shape in (vector, splits, vector)),
    )


@op(
    "ParseSequenceExample",
    "serialized: string, debug_name: string, context_dense_defaults: *Tcontext_dense -> "
    f"{_CONTEXT_OUTPUTS}, {_LIST_OUTPUTS}, {_LENGTHS_OUTPUT}",
    ignored="Ncontext_dense",
)
def parse_sequence_example(
    serialized: Array,
    names: Array,
    defaults: list[Array],
    *,
    feature_list_dense_missing_assumed_empty: tuple[bytes, ...],
    context_sparse_keys: tuple[bytes, ...],
    context_dense_keys: tuple[bytes, ...],
    feature_list_sparse_keys: tuple[bytes, ...],
    feature_list_dense_keys: tuple[bytes, ...],
    Ncontext_sparse: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    context_sparse_types: tuple[DType, ...] = (),
    Tcontext_dense: tuple[DType, ...] = (),
    feature_list_dense_types: tuple[DType, ...] = (),
    context_dense_shapes: tuple[Shape, ...] = (),
    feature_list_sparse_types: tuple[DType, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
) -> Tensors:
    batch, optional = _Batch(serialized), feature_list_dense_missing_assumed_empty
    return (
        *batch.context(context_sparse_keys, context_sparse_types, context_dense_keys, context_dense_shapes, defaults),
        *batch.sparse_lists(feature_list_sparse_keys, feature_list_sparse_types),
        *batch.dense_lists(feature_list_dense_keys, feature_list_dense_types, feature_list_dense_shapes, optional),
    )


@parse_sequence_example.shape
def _(
    serialized: Facts,
    names: Facts,
    *_: Any,
    Ncontext_sparse: int,
    context_dense_shapes: tuple[Shape, ...],
    Nfeature_list_sparse: int,
    feature_list_dense_shapes: tuple[Shape, ...],
) -> Shapes:
    serialized.shape.with_rank(1)
    batch = batch_shape(serialized, names)
    return (
        *feature_shapes(batch, Ncontext_sparse, context_dense_shapes),
        *_list_shapes(batch, Nfeature_list_sparse, feature_list_dense_shapes),
        [batch] * len(feature_list_dense_shapes),
    )


@op(
    "ParseSingleSequenceExample",
    "serialized: string, feature_list_dense_missing_assumed_empty: string, "
    "context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string, "
    "feature_list_sparse_keys: Nfeature_list_sparse*string, feature_list_dense_keys: Nfeature_list_dense*string, "
    f"context_dense_defaults: *Tcontext_dense, debug_name: string -> {_CONTEXT_OUTPUTS}, {_LIST_OUTPUTS}",
)
def parse_single_sequence_example(
    serialized: Array,
    optional: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    sparse_list_keys: list[Array],
    dense_list_keys: list[Array],
    defaults: list[Array],
    name: Array,
    *,
    Ncontext_sparse: int = 0,
    Ncontext_dense: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    context_sparse_types: tuple[DType, ...] = (),
    Tcontext_dense: tuple[DType, ...] = (),
    feature_list_dense_types: tuple[DType, ...] = (),
    context_dense_shapes: tuple[Shape, ...] = (),
    feature_list_sparse_types: tuple[DType, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
) -> Tensors:
    sparse, dense, sparse_lists, dense_lists = (
        [key.item() for key in keys] for keys in (sparse_keys, dense_keys, sparse_list_keys, dense_list_keys)
    )
    batch = _Batch(serialized)
    return (
        *batch.context(sparse, context_sparse_types, dense, context_dense_shapes, defaults),
        *batch.sparse_lists(sparse_lists, feature_list_sparse_types),
        batch.dense_lists(dense_lists, feature_list_dense_types, feature_list_dense_shapes, items(optional))[0],
    )


@parse_single_sequence_example.shape
def _(
    serialized: Facts,
    *_: Any,
    Ncontext_sparse: int,
    context_dense_shapes: tuple[Shape, ...],
    Nfeature_list_sparse: int,
    feature_list_dense_shapes: tuple[Shape, ...],
) -> Shapes:
    batch = serialized.shape.with_rank(0)
    return (
        *feature_shapes(batch, Ncontext_sparse, context_dense_shapes),
        *_list_shapes(batch, Nfeature_list_sparse, feature_list_dense_shapes),
    )
