"""Arithmetic and reductions on sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import op
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.arrays.emitting import scatter_at
from thawgraph.ops.calculus import reshape_like
from thawgraph.ops.numerics import divide_towards_zero
from thawgraph.ops.sparse import arithmetic_gradients as gradients
from thawgraph.ops.sparse.coordinates import (
    check_bounds,
    checked_ravel,
    count_and_rank,
    row_major_order,
    run_starts,
    sizes,
    sort_keys,
)
from thawgraph.ops.sparse.segments import sum_unsorted_rows
from thawgraph.ops.sparse.structure import SPARSE_OUTPUT, sparse_shapes, values_at
from thawgraph.shapes import UNKNOWN, Dim, Shape, merge_dims, normalize_axis

_PAIR = "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"


def _merged_places(a_keys: Array, b_keys: Array) -> tuple[Array, Array]:
    """Return the place of each entry of two lists in their union."""
    if (a_keys[1:] > a_keys[:-1]).all() and (b_keys[1:] > b_keys[:-1]).all():
        places = np.unique(np.concatenate([a_keys, b_keys]), return_inverse=True)[1]
        return places[: len(a_keys)], places[len(a_keys) :]
    # TensorFlow walks both lists without checking their order, so entries meet only where that walk pairs them.
    a, b = [*a_keys.tolist(), math.inf], [*b_keys.tolist(), math.inf]
    a_places: list[int] = []
    b_places: list[int] = []
    place = 0
    while (least := min(a[len(a_places)], b[len(b_places)])) != math.inf:
        for keys, taken in ((a, a_places), (b, b_places)):
            if keys[len(taken)] == least:
                taken.append(place)
        place += 1
    return np.array(a_places, np.int64), np.array(b_places, np.int64)


def _align(
    a_indices: Array, a_values: Array, a_shape: Array, b_indices: Array, b_values: Array, b_shape: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the union of the indices, each operand's values there, and which entries both operands have."""
    if not len(a_shape) or a_shape.tolist() != b_shape.tolist():
        raise InvalidArgumentError(
            f"the shapes {a_shape.tolist()} and {b_shape.tolist()} must be equal, of rank 1 or more"
        )
    keys = sort_keys(np.concatenate([a_indices, b_indices]))
    a_places, b_places = _merged_places(keys[: len(a_indices)], keys[len(a_indices) :])
    in_both = np.bincount(np.concatenate([a_places, b_places])) == 2
    indices = np.empty((len(in_both), len(a_shape)), np.int64)
    a, b = np.zeros((2, len(in_both)), a_values.dtype)
    indices[a_places], indices[b_places], a[a_places], b[b_places] = a_indices, b_indices, a_values, b_values
    return indices, a, b, in_both


def _union_shapes(*pair: Facts) -> tuple[Shape, Shape, Shape]:
    return sparse_shapes(UNKNOWN, merge_dims(count_and_rank(*pair[:3])[1], count_and_rank(*pair[3:6])[1], "ranks"))


@op("SparseAdd", f"{_PAIR}, thresh: Treal -> sum_indices: int64, sum_values: T, sum_shape: int64")
def sparse_add(*inputs: Array) -> tuple[Array, Array, Array]:
    *pair, threshold = inputs
    indices, a, b, in_both = _align(*pair)
    total = a + b
    kept = ~in_both | (threshold <= np.abs(total))
    return indices[kept], total[kept], pair[2]


@sparse_add.shape
def _(*inputs: Facts) -> tuple[Shape, ...]:
    inputs[-1].shape.with_rank(0)
    return _union_shapes(*inputs)


@op(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64 -> a_val_grad: T, b_val_grad: T",
)
def sparse_add_grad(grad: Array, a_indices: Array, b_indices: Array, sum_indices: Array) -> tuple[Array, Array]:
    return values_at(a_indices, sum_indices, grad), values_at(b_indices, sum_indices, grad)


@sparse_add_grad.shape
def _(grad: Facts, a_indices: Facts, b_indices: Facts, sum_indices: Facts) -> tuple[Shape, ...]:
    count_and_rank(sum_indices, grad)
    return a_indices.shape.with_rank(2)[:1], b_indices.shape.with_rank(2)[:1]


sparse_add.grad("a_values", "b_values")(gradients.add)
sparse_add_grad.grad("backprop_val_grad")(gradients.add_backward)


def _declare_extreme(name: str, choose: np.ufunc) -> None:
    @op(name, f"{_PAIR} -> output_indices: int64, output_values: T")
    def extreme(*pair: Array) -> tuple[Array, Array]:
        indices, a, b, _ = _align(*pair)
        return indices, choose(a, b)

    extreme.shape(lambda *pair: _union_shapes(*pair)[:2])
    extreme.grad("a_values", "b_values")(gradients.extreme)


_declare_extreme("SparseSparseMaximum", np.maximum)
_declare_extreme("SparseSparseMinimum", np.minimum)


@op("SparseTensorDenseAdd", "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T")
def sparse_tensor_dense_add(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    Shape(sizes(shape)).merge(dense.shape)
    total = dense.flatten()
    np.add.at(total, checked_ravel(indices, dense.shape), values)
    return total.reshape(dense.shape)


@sparse_tensor_dense_add.shape
def _(indices: Facts, values: Facts, shape: Facts, dense: Facts) -> Shape:
    count_and_rank(indices, values, shape)
    return dense.shape


sparse_tensor_dense_add.export(lambda e, indices, values, shape, dense: scatter_at(e, dense, indices, values, "add"))
sparse_tensor_dense_add.grad("a_values")(lambda b, node, dy: b.GatherNd(dy, node.inputs[0]))
sparse_tensor_dense_add.grad("b")(lambda b, node, dy: dy)


@op("SparseTensorDenseMatMul", "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T", widen=True)
def sparse_tensor_dense_matmul(
    indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> Array:
    (rows, columns), (height, depth) = indices.T, sizes(shape)
    if adjoint_a:
        rows, columns, height, depth, values = columns, rows, depth, height, values.conj()
    b = np.ascontiguousarray(b.T.conj()) if adjoint_b else b
    merge_dims(depth, len(b), "inner sizes")
    check_indices(rows, height, "row")
    check_indices(columns, depth, "column")
    return sum_unsorted_rows(b, columns, rows, height, values)


@sparse_tensor_dense_matmul.shape
def _(indices: Facts, values: Facts, shape: Facts, b: Facts, *, adjoint_a: bool, adjoint_b: bool) -> Shape:
    merge_dims(count_and_rank(indices, values, shape)[1], 2, "ranks of the sparse operand and of a matrix")
    height = shape.ints()[adjoint_a] if shape.shape.is_static else UNKNOWN
    return Shape((height, b.shape.with_rank(2)[int(not adjoint_b)]))


sparse_tensor_dense_matmul.grad("a_values")(gradients.matmul_values)
sparse_tensor_dense_matmul.grad("b")(gradients.matmul_dense)


def divide(x: Array, y: Array) -> Array:
    """Divide as C does: integers round towards zero."""
    if x.dtype.kind not in "iu":
        return x / y
    if not y.all():
        raise InvalidArgumentError("integer division by zero")
    return divide_towards_zero(x, y)


def _declare_elementwise(name: str, combine: Callable[[Array, Array], Array], dense_op: str) -> None:
    @op(name, "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> output: T")
    def elementwise(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        dims = sizes(shape)
        pairs = zip(dense.shape[::-1], dims[::-1], strict=False)
        if dense.ndim > len(dims) or any(size not in (min(1, full), full) for size, full in pairs):
            raise InvalidArgumentError(f"the dense operand does not broadcast to the sparse one's shape {dims}")
        dense = dense.reshape((1,) * (len(dims) - dense.ndim) + dense.shape)
        check_bounds(indices, dims)
        return combine(values, dense[tuple((indices * np.not_equal(dense.shape, 1)).T)])

    elementwise.shape(lambda indices, values, shape, dense: count_and_rank(indices, values, shape)[:1])

    @elementwise.grad_via
    def _(b: Builder, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
        return getattr(b, dense_op)(values, reshape_like(b, gradients.broadcast_at(b, dense, indices), values))


_declare_elementwise("SparseDenseCwiseAdd", np.add, "AddV2")
_declare_elementwise("SparseDenseCwiseMul", np.multiply, "Mul")
_declare_elementwise("SparseDenseCwiseDiv", divide, "RealDiv")


def _kept_axes(rank: int, axes: list[int]) -> Array:
    kept = np.ones(rank, bool)
    kept[[normalize_axis(axis, rank) for axis in axes]] = False
    return kept


def _declare_reduction(name: str, combine: np.ufunc) -> None:
    """Declare a reduction with a sparse and with a dense result. Only the stored entries take part."""
    inputs = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32"

    @op(f"{name}Sparse", f"{inputs} -> {SPARSE_OUTPUT}", widen=True)
    def to_sparse(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False
    ) -> tuple[Array, ...]:
        kept = _kept_axes(len(sizes(shape)), axes.ravel().tolist())
        groups, shape = (indices * kept, np.where(kept, shape, 1)) if keep_dims else (indices[:, kept], shape[kept])
        keys = sort_keys(groups)
        order = np.argsort(keys, kind="stable")
        starts = run_starts(keys[order])
        return groups[order[starts]], combine.reduceat(values[order], starts, dtype=values.dtype), shape

    @to_sparse.shape
    def _(indices: Facts, values: Facts, shape: Facts, axes: Facts, *, keep_dims: bool) -> tuple[Shape, ...]:
        rank = checked_rank(indices, values, shape, axes)
        return sparse_shapes(UNKNOWN, rank if keep_dims else UNKNOWN)

    @op(name, f"{inputs} -> output: T", widen=True)
    def to_dense(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        groups, results, shape = to_sparse(indices, values, shape, axes, keep_dims=keep_dims)
        dense = np.zeros(shape, values.dtype)
        dense.reshape(-1)[checked_ravel(groups, dense.shape)] = results
        return dense

    @to_dense.shape
    def _(indices: Facts, values: Facts, shape: Facts, axes: Facts, *, keep_dims: bool) -> Shape:
        checked_rank(indices, values, shape, axes)
        dims = shape.ints()
        kept = _kept_axes(len(dims), axes.value().ravel().tolist())
        return Shape(size if keep else 1 for size, keep in zip(dims, kept, strict=True) if keep or keep_dims)

    to_sparse.grad("input_values")(gradients.reduction)
    to_dense.grad("input_values")(gradients.reduction)

    def checked_rank(indices: Facts, values: Facts, shape: Facts, axes: Facts) -> Dim:
        if axes.shape.rank:
            axes.shape.with_rank(1)
        return count_and_rank(indices, values, shape)[1]


_declare_reduction("SparseReduceSum", np.add)
_declare_reduction("SparseReduceMax", np.maximum)


@op("SparseSoftmax", "sp_indices: int64, sp_values: T, sp_shape: int64 -> output: T", widen=True)
def sparse_softmax(indices: Array, values: Array, shape: Array) -> Array:
    """The results come in row-major order, whatever the order of the entries."""
    order = row_major_order(indices)
    starts = run_starts(sort_keys(indices[order, :-1]))
    lengths, values = np.diff(starts, append=len(order)), values[order]
    powers = np.exp(values - np.maximum.reduceat(values, starts).repeat(lengths))
    return powers / np.add.reduceat(powers, starts).repeat(lengths)


@sparse_softmax.shape
def _(indices: Facts, values: Facts, shape: Facts) -> Shape:
    count, rank = count_and_rank(indices, values, shape)
    if rank < 2:
        raise InvalidArgumentError(f"the sparse tensor must have rank 2 or more, but has rank {rank}")
    return Shape((count,))


sparse_softmax.grad("sp_values")(gradients.softmax)
