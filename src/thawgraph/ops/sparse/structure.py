"""Ops that move the entries of sparse tensors without computing on their values."""

from __future__ import annotations

import math

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.calculus import (
    reshape_like,
    row_numbers,
    shape_of,
    size_along,
    sum_into_rows,
    sum_of_all,
    unbroadcast,
    vector_of,
)
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import (
    check_order,
    checked_ravel,
    count_and_rank,
    ravel,
    row_major_order,
    sizes,
    sort_keys,
    unravel,
)
from thawgraph.shapes import SCALAR, UNKNOWN, Dim, Shape, merge_dims, normalize_axis

SPARSE_OUTPUT = "output_indices: int64, output_values: T, output_shape: int64"


def sparse_shapes(count: Dim, rank: Dim) -> tuple[Shape, Shape, Shape]:
    """Return the shapes of a sparse tensor's indices, values and dense shape."""
    return Shape((count, rank)), Shape((count,)), Shape((rank,))


@op("SparseToDense", "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T -> dense: T")
def sparse_to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool = True
) -> Array:
    indices, dims = indices if indices.ndim == 2 else indices.reshape(-1, 1), sizes(shape)
    offsets = checked_ravel(indices, dims)
    if validate_indices:
        check_order(indices, offsets)
    reserve(math.prod(dims) * values.itemsize)
    dense = np.full(math.prod(dims), default, values.dtype)
    dense[offsets] = values
    return dense.reshape(dims)


@sparse_to_dense.shape
def _(indices: Facts, shape: Facts, values: Facts, default: Facts) -> Shape:
    default.shape.with_rank(0)
    (length,) = shape.shape.with_rank(1)
    if indices.shape.rank is not None:
        count, rank = Shape((*indices.shape, 1, 1)[: max(2, len(indices.shape))]).with_rank(2)
        merge_dims(rank, length, "ranks of the indices and the dense shape")
        if values.shape.rank:
            merge_dims(count, values.shape.with_rank(1)[0], "numbers of indices and values")
    return Shape(shape.ints())


@sparse_to_dense.grad("sparse_values", "default_value")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    indices, shape, values, _ = node.inputs
    if indices.shape.rank != 2:
        indices = b.Reshape(indices, vector_of(b, [-1, size_along(b, shape, 0)]))
    picked = b.GatherNd(dy, indices)
    d_values = picked if values.shape.rank == 1 else unbroadcast(b, picked, values, picked.shape)
    return d_values, b.Sub(sum_of_all(b, dy), b.Sum(picked, 0))


@op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64 -> output_indices: int64, output_shape: int64",
)
def sparse_reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, list[int]]:
    old, new = sizes(shape), new_shape.tolist()
    total, given = math.prod(old), math.prod(size for size in new if size != -1)
    if new.count(-1) == 1 and given > 0:
        new[new.index(-1)] = total // given
    if min(new, default=0) < 0 or math.prod(new) != total:
        raise InvalidArgumentError(f"a sparse tensor of shape {old} cannot take the shape {new_shape.tolist()}")
    if new == old:
        return indices, new
    if len(indices) and not total:
        raise InvalidArgumentError(f"a sparse tensor of the empty shape {old} cannot have {len(indices)} entries")
    return unravel(ravel(indices, old), new), new


@sparse_reshape.shape
def _(indices: Facts, shape: Facts, new_shape: Facts) -> tuple[Shape, Shape]:
    count, _ = count_and_rank(indices, shape=shape)
    (rank,) = new_shape.shape.with_rank(1)
    return Shape((count, rank)), Shape((rank,))


@op(
    "SparseReorder",
    "input_indices: int64, input_values: T, input_shape: int64 -> output_indices: int64, output_values: T",
)
def sparse_reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    sizes(shape)
    order = row_major_order(indices)
    return indices.take(order, axis=0), values[order]


@sparse_reorder.shape
def _(indices: Facts, values: Facts, shape: Facts) -> tuple[Shape, Shape]:
    return sparse_shapes(*count_and_rank(indices, values, shape))[:2]


@sparse_reorder.grad("input_values")
def _(b: Builder, node: Node, _indices: None, dy: Value) -> Value:
    indices, values, shape = node.inputs
    return sum_into_rows(b, dy, b.SparseReorder(indices, row_numbers(b, values), shape)[1], values)


def fill_empty_rows(indices: Array, values: Array, height: int, default: Array) -> tuple[Array, Array, Array, Array]:
    """Sort the entries by row and give each empty row one. Also return those rows, and where each entry went."""
    rows = indices[:, 0]
    check_indices(rows, height, "row")
    reserve(height * indices.shape[1] * indices.itemsize)
    is_empty = np.bincount(rows, minlength=height) == 0
    places = np.arange(len(rows))
    if np.count_nonzero(rows[1:] < rows[:-1]):
        places[np.argsort(rows, kind="stable")] = places.copy()
    elif not np.count_nonzero(is_empty):
        return indices, values, is_empty, places
    fillers_before = splits_of(is_empty)
    places += fillers_before[rows]
    count = len(rows) + fillers_before[-1]
    new_indices, new_values = np.zeros((count, indices.shape[1]), np.int64), np.full(count, default, values.dtype)
    is_filler = np.ones(count, bool)
    is_filler[places] = False
    new_indices[is_filler, 0] = np.flatnonzero(is_empty)
    new_indices[places], new_values[places] = indices, values
    return new_indices, new_values, is_empty, places


@op(
    "SparseFillEmptyRows",
    "indices: int64, values: T, dense_shape: int64, default_value: T"
    " -> output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
)
def sparse_fill_empty_rows(indices: Array, values: Array, shape: Array, default: Array) -> tuple[Array, ...]:
    return fill_empty_rows(indices, values, int(shape[0]), default)


@sparse_fill_empty_rows.shape
def _(indices: Facts, values: Facts, shape: Facts, default: Facts) -> tuple[Shape, ...]:
    count, rank = count_and_rank(indices, values, shape)
    default.shape.with_rank(0)
    if rank == 0:
        raise InvalidArgumentError("a sparse tensor of rank 0 has no rows to fill")
    height = shape.ints()[0] if shape.shape.is_static else UNKNOWN
    return *sparse_shapes(UNKNOWN, rank)[:2], Shape((height,)), Shape((count,))


@op(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad",
    "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T",
    widen=True,
)
def fill_empty_rows_grad(places: Array, grad: Array) -> tuple[Array, Array]:
    check_indices(places, len(grad), "index")
    return grad[places], np.delete(grad, places).sum()


@fill_empty_rows_grad.shape
def _(places: Facts, grad: Facts) -> tuple[Shape, Shape]:
    grad.shape.with_rank(1)
    return places.shape.with_rank(1), SCALAR


@sparse_fill_empty_rows.grad("values", "default_value")
def filled_rows_gradient(b: Builder, node: Node, _indices: None, dy: Value, *_others: None) -> tuple[Value, Value]:
    return getattr(b, f"{node.op}Grad")(node.output(3), dy)


@fill_empty_rows_grad.grad("grad_values")
def _(b: Builder, node: Node, d_values: Value, d_default: Value) -> Value:
    places, grad = node.inputs
    return b.TensorScatterUpdate(b.Fill(shape_of(b, grad), d_default), b.ExpandDims(places, 1), d_values)


@op("SparseConcat", f"indices: N*int64, values: N*T, shapes: N*int64 -> {SPARSE_OUTPUT}")
def sparse_concat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> tuple[Array, Array, list[int]]:
    dims = [sizes(shape) for shape in shapes]
    axis = normalize_axis(concat_dim, len(dims[0]))
    if len({(*shape[:axis], *shape[axis + 1 :]) for shape in dims}) > 1:
        raise InvalidArgumentError(f"the shapes {dims} may differ only along axis {axis}")
    starts = splits_of(np.array([shape[axis] for shape in dims]))
    joined = np.concatenate(indices)
    joined[:, axis] += np.repeat(starts[:-1], [len(part) for part in indices])
    order = row_major_order(joined)
    return (
        joined.take(order, axis=0),
        np.concatenate(values)[order],
        [*dims[0][:axis], starts[-1], *dims[0][axis + 1 :]],
    )


@sparse_concat.shape
def _(indices: list[Facts], values: list[Facts], shapes: list[Facts]) -> tuple[Shape, ...]:
    total: Dim = 0
    rank: Dim = UNKNOWN
    for count, part_rank in map(count_and_rank, indices, values, shapes):
        total, rank = total + count, merge_dims(rank, part_rank, "ranks")
    return sparse_shapes(total, rank)


sparse_concat.no_grad()  # as in TensorFlow


@op(
    "SparseSplit",
    "split_dim: int64, indices: int64, values: T, shape: int64"
    " -> output_indices: num_split*int64, output_values: num_split*T, output_shape: num_split*int64",
)
def sparse_split(
    split_dim: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> tuple[list[Array], ...]:
    dims = sizes(shape)
    axis = normalize_axis(int(split_dim), len(dims))
    if not 1 <= num_split <= dims[axis]:
        raise InvalidArgumentError(f"axis {axis} of the shape {dims} cannot be split into {num_split} parts")
    check_indices(indices[:, axis], dims[axis], "coordinate")
    widths = dims[axis] // num_split + (np.arange(num_split) < dims[axis] % num_split)
    starts = splits_of(widths)
    parts = np.searchsorted(starts, indices[:, axis], side="right") - 1
    order = np.argsort(parts, kind="stable")
    moved, shapes = indices.take(order, axis=0), np.tile(shape, (num_split, 1))
    moved[:, axis] -= starts[parts[order]]
    shapes[:, axis] = widths
    cuts = splits_of(np.bincount(parts, minlength=num_split))[1:-1]
    return np.split(moved, cuts), np.split(values[order], cuts), list(shapes)


@sparse_split.shape
def _(split_dim: Facts, indices: Facts, values: Facts, shape: Facts, *, num_split: int) -> tuple[list[Shape], ...]:
    split_dim.shape.with_rank(0)
    return tuple([part] * num_split for part in sparse_shapes(UNKNOWN, count_and_rank(indices, values, shape)[1]))


@sparse_split.grad("values")
def _(b: Builder, node: Node, _indices: list[None], dys: list[Value], _shapes: list[None], *, num_split: int) -> Value:
    axis, indices, values, shape = node.inputs
    _, sources, _ = b.SparseSplit(axis, indices, row_numbers(b, values), shape, num_split=num_split)
    return reshape_like(b, b.DynamicStitch(sources, dys), values)


@op("SparseSlice", f"indices: int64, values: T, shape: int64, start: int64, size: int64 -> {SPARSE_OUTPUT}")
def sparse_slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> tuple[Array, Array, Array]:
    new_shape = np.where(start < shape, np.minimum(size, shape - start), 0)
    sizes(shape)
    sizes(new_shape)
    moved = indices - start
    inside = ((moved >= 0) & (moved < size)).all(axis=1)
    return moved[inside], values[inside], new_shape


@sparse_slice.shape
def _(indices: Facts, values: Facts, shape: Facts, start: Facts, size: Facts) -> tuple[Shape, ...]:
    (rank,) = start.shape.merge(size.shape).merge([count_and_rank(indices, values, shape)[1]])
    return sparse_shapes(UNKNOWN, rank)


def values_at(wanted: Array, indices: Array, values: Array) -> Array:
    """Return the sparse tensor's value at each wanted coordinate, and zero where it has none."""
    keys = sort_keys(np.concatenate([wanted, indices]))
    distinct, places = np.unique(keys, return_inverse=True)
    found = np.zeros(len(distinct), values.dtype)
    found[places[len(wanted) :]] = values
    return found[places[: len(wanted)]]


@op(
    "SparseSliceGrad",
    "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64 -> val_grad: T",
)
def sparse_slice_grad(grad: Array, indices: Array, start: Array, sliced_indices: Array) -> Array:
    return values_at(indices, sliced_indices + start, grad)


@sparse_slice_grad.shape
def _(grad: Facts, indices: Facts, start: Facts, sliced_indices: Facts) -> Shape:
    count_and_rank(sliced_indices, grad, start)
    return Shape(count_and_rank(indices, shape=start)[:1])


@sparse_slice.grad("values")
def _(b: Builder, node: Node, _indices: None, dy: Value, _shape: None) -> Value:
    return b.SparseSliceGrad(dy, node.inputs[0], node.inputs[3], node.output(0))


@sparse_slice_grad.grad("backprop_val_grad")
def _(b: Builder, node: Node, ddx: Value) -> Value:
    grad, *places = node.inputs
    sources = b.SparseSliceGrad(b.AddV2(row_numbers(b, grad), 1), *places)
    return sum_into_rows(b, ddx, b.Sub(sources, 1), grad)
