"""Sparse tensors: making them, and changing their structure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import IndexedSlices, SparseTensor
from thawgraph.v1._core.conversion import convert, get_static_value, shape_from_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._ops import shapes
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.checks import checked
from thawgraph.v1._ops.creation import ones_like, range_, zeros
from thawgraph.v1._ops.families import default, either, shaped
from thawgraph.v1._ops.reductions import reduce_all, reduce_max
from thawgraph.v1._ops.shapes import axis_index, shape, size


def as_sparse(x: Any) -> SparseTensor:
    """Return a `SparseTensor`, given one or its value."""
    return x if isinstance(x, SparseTensor) else SparseTensor.from_value(x)


def assembled(indices: Any, values: Any, dense_shape: Any, static_shape: Any) -> SparseTensor:
    """Return a `SparseTensor` of which this static shape is known."""
    made = SparseTensor(indices, values, dense_shape)
    made.set_shape(static_shape)
    return made


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return a dense tensor from indices and values, with `default_value` elsewhere."""
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return raw.SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """Return the dense tensor. With `validate_indices`, they must be in order and distinct."""
    x = as_sparse(sp_input)
    filler = zeros([], x.dtype) if default_value is None else default_value
    return sparse_to_dense(x.indices, x.dense_shape, x.values, filler, validate_indices, name)


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """Return the elements that are not zero."""
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert(tensor)
        places = raw.Where(raw.NotEqual(tensor, zeros([], tensor.dtype)))
        return SparseTensor(places, raw.GatherNd(tensor, places), shape(tensor, out_type=dtypes.int64))


def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> SparseTensor:
    """Return a sparse identity matrix."""
    with name_scope(name, "eye", [num_rows, num_columns]):
        sizes = [cast(size, dtypes.int64) for size in (num_rows, default(num_columns, num_rows))]
        places = range_(raw.Minimum(*sizes))
        return SparseTensor(raw.Pack([places, places], axis=1), ones_like(places, dtype), sizes)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Sort the entries into row-major order."""
    x = as_sparse(sp_input)
    indices, values = raw.SparseReorder(*x._components(), name=name)
    return assembled(indices, values, x.dense_shape, x.shape)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """Return the same entries in another shape, of which one size may be -1."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseReshape", [x]) as scope:
        shape = cast(shape, dtypes.int64)
        indices, sizes = raw.SparseReshape(x.indices, x.dense_shape, shape, name=scope)
        static = shape_from_tensor(shape)
        if x.shape.is_fully_defined() and (wanted := get_static_value(shape)) is not None:
            sizes = _resolved(wanted.tolist(), math.prod(x.shape.as_list()))
            static = TensorShape(sizes)
        return assembled(indices, x.values, sizes, static)


def _resolved(wanted: list[int], count: int) -> list[int]:
    """Return the shape with its -1 filled in. NumPy cannot be asked, since no array is as large as some sparse ones."""
    others = math.prod(size for size in wanted if size != -1)
    sizes = [count // max(others, 1) if size == -1 else size for size in wanted]
    if wanted.count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != count:
        raise ValueError(f"a sparse tensor of {count} elements cannot take the shape {wanted}")
    return sizes


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Put the axes in the order `perm`, or reverse it."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseTranspose", [x]):
        perm = shapes.reversed_axes(x) if perm is None else perm
        order = get_static_value(perm)
        static = None if order is None or x.shape.rank is None else [x.shape[axis] for axis in order]
        return reorder(
            assembled(raw.GatherV2(x.indices, perm, 1), x.values, raw.GatherV2(x.dense_shape, perm, 0), static)
        )


def expand_dims(sp_input: Any, axis: int | None = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of size 1, by default at the end."""
    x = as_sparse(sp_input)
    with name_scope(name, "expand_dims", [x]):
        at = axis_index(default(axis, -1), len(x.shape) + 1)
        indices = shapes.concat([x.indices[:, :at], raw.ZerosLike(x.indices[:, :1]), x.indices[:, at:]], 1)
        return SparseTensor(indices, x.values, shapes.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0))


def concat(
    axis: int,
    sp_inputs: Sequence[Any],
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: int | None = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """Join along an axis. The other sizes must agree, unless they may be expanded to the greatest."""
    axis, parts = either(axis=axis, concat_dim=concat_dim), list(map(as_sparse, sp_inputs))
    if len(parts) == 1:
        return parts[0]
    sizes = [part.dense_shape for part in parts]
    if default(expand_nonconcat_dims, expand_nonconcat_dim):
        is_joined = raw.Equal(raw.Range(0, size(sizes[0]), 1), axis % size(sizes[0]))
        sizes = [raw.Select(is_joined, own, reduce_max(sizes, 0)) for own in sizes]
    made = SparseTensor(
        *raw.SparseConcat([x.indices for x in parts], [x.values for x in parts], sizes, concat_dim=axis, name=name)
    )
    if all(part.shape.is_fully_defined() for part in parts):
        static = np.max([part.shape.as_list() for part in parts], 0)
        static[axis] = sum(part.shape.as_list()[axis] for part in parts)
        made.set_shape(static)
    return made


def split(
    keyword_required: None = None,
    sp_input: Any = None,
    num_split: int | None = None,
    axis: Any = None,
    name: str | None = None,
    split_dim: Any = None,
) -> list[SparseTensor]:
    """Cut along an axis into parts that are as equal as can be. The arguments must be given by name."""
    axis = either(axis=axis, split_dim=split_dim)
    if keyword_required is not None or sp_input is None or num_split is None or axis is None:
        raise ValueError("sparse.split needs sp_input=, num_split= and axis=, by name")
    parts = raw.SparseSplit(axis, *as_sparse(sp_input)._components(), num_split=num_split, name=name)
    return [SparseTensor(*part) for part in zip(*parts, strict=True)]


def slice_(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """Return a block."""
    return SparseTensor(*raw.SparseSlice(*as_sparse(sp_input)._components(), start, size, name=name))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """Keep the entries for which a vector of flags is true."""
    x, flags = as_sparse(sp_input), convert(to_retain)
    x.values.shape.assert_is_compatible_with(flags.shape)
    kept = raw.Reshape(raw.Where(flags), [-1])
    return assembled(raw.GatherV2(x.indices, kept, 0), raw.GatherV2(x.values, kept, 0), x.dense_shape, x.shape)


def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    """Give each empty row of a matrix one entry, in its first column. Also return which rows were empty."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseFillEmptyRows", [x]):
        indices, values, was_empty, _ = raw.SparseFillEmptyRows(*x._components(), default_value)
        return assembled(indices, values, x.dense_shape, x.shape), was_empty


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """Return the same entries in a larger shape, or in the least that holds them."""
    x = as_sparse(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, raw.Maximum(reduce_max(x.indices, 0), -1) + 1)
    sizes = cast(new_shape, dtypes.int64)
    known = get_static_value(sizes)
    is_known = known is not None and x.shape.is_fully_defined()
    fits = np.all(known >= x.shape.as_list()) if is_known else reduce_all(sizes >= x.dense_shape)
    return SparseTensor(x.indices, x.values, checked(sizes, [fits], "new_shape cannot be smaller than the shape"))


def merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: str | None = None, already_sorted: bool = False
) -> SparseTensor:
    """Put each value at its id along the last axis, which gets the size `vocab_size`."""
    ids, values = as_sparse(sp_ids), as_sparse(sp_values)
    with name_scope(name, "SparseMerge", [ids, values]):
        indices = shapes.concat([ids.indices[:, :-1], cast(ids.values, dtypes.int64)[:, None]], 1)
        made = SparseTensor(
            indices, values.values, shapes.concat([ids.dense_shape[:-1], [cast(vocab_size, dtypes.int64)]], 0)
        )
        return made if already_sorted else reorder(made)


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """Return flags that say which ids occur along the last axis."""
    ids = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [ids]) as scope:
        flags = merge(ids, ids.with_values(ones_like(ids.values, dtypes.bool_)), vocab_size, already_sorted=True)
        return to_dense(flags, False, False, scope)


def mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """Leave out the slices that have these indices."""
    with name_scope(name, "sparse_mask", [a, mask_indices]):
        indices, places = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(raw.GatherV2(a.values, places, 0), indices, a.dense_shape)


def _cross_inputs(inputs: Sequence[Any]) -> list[list[Tensor]]:
    def widened(x: Any) -> Tensor:
        return x if x.dtype == dtypes.string else cast(x, dtypes.int64)

    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    dense = [widened(convert(x)) for x in inputs if not isinstance(x, SparseTensor)]
    return [[x.indices for x in sparse], [widened(x.values) for x in sparse], [x.dense_shape for x in sparse], dense]


def cross(inputs: Sequence[Any], name: str | None = None, separator: str | None = None) -> SparseTensor:
    """Return, for each row, every combination of one feature from each input, as text."""
    return SparseTensor(
        *raw.SparseCrossV2(*_cross_inputs(inputs), default(separator, "_X_"), name=name or "SparseCross")
    )


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """Return, for each row, a hash of every combination of one feature from each input."""
    attrs = {"hashed_output": True, "num_buckets": num_buckets, "hash_key": hash_key or 0xDECAFCAFFE}
    types = {"out_type": dtypes.int64, "internal_type": dtypes.int64}
    return SparseTensor(*raw.SparseCross(*_cross_inputs(inputs), name=name, **attrs, **types))


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """Return the three parts as a vector of three strings."""
    return raw.SerializeSparse(*as_sparse(sp_input)._components(), out_type=out_type, name=name)


def serialize_many_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """Return `serialize_sparse` of each row."""
    return raw.SerializeManySparse(*as_sparse(sp_input)._components(), out_type=out_type, name=name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Undo `serialize_many_sparse`."""
    indices, values, sizes = raw.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name)
    return SparseTensor(shaped(indices, [None, rank]), values, shaped(sizes, [rank]))
