"""Matrix products, single and batched."""

from __future__ import annotations

import math

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.calculus import as_type, conjugate, count_between, size_along, vector_of
from thawgraph.ops.linalg.building import unbroadcast_batch
from thawgraph.shapes import Shape, broadcast_shapes, merge_dims

_FIRST_FUSED_FLOAT64_PRODUCT = (1, 26)  # of ONNX Runtime


def adjoint_of(x: Array) -> Array:
    """Transpose each matrix of a batch, and conjugate it."""
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


def multiply(x: Array, y: Array) -> Array:
    """`x @ y`, as one large product where a whole batch meets the same matrix."""
    if y.ndim > 2 or x.ndim == 2:
        return x @ y
    return (x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) @ y).reshape(*x.shape[:-1], y.shape[-1])


def emit_product(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    """`x @ y`, around two faults of older engines, which may also be the ones to run an exported file."""
    if y.shape.rank != 2:  # where the inner size is zero, they ignore the batch of `y`
        y = guards.not_empty_on_old_engines(e, y)
    if x.dtype is dtypes.float64 and e.engine_version < _FIRST_FUSED_FLOAT64_PRODUCT:
        # They would fuse a transpose into the product, and have no kernel for that. They cannot see past an Einsum.
        x, y = (e.Einsum(m, equation="...ij->...ij") if m.const is None else m for m in (x, y))
    return e.MatMul(x, y)


def _product_shape(x: Shape, y: Shape, flip_x: bool, flip_y: bool) -> Shape:
    """Return the rows and columns of the product of the matrices in the last two axes."""
    rows, inner_x = x[-2:][:: -1 if flip_x else 1]
    inner_y, columns = y[-2:][:: -1 if flip_y else 1]
    merge_dims(inner_x, inner_y, "inner sizes of the matrices")
    return Shape((rows, columns))


@op("MatMul", "a: T, b: T -> product: T", ignored="grad_a grad_b", widen=True)
def mat_mul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


@mat_mul.shape
def _(a: Facts, b: Facts, *, transpose_a: bool, transpose_b: bool) -> Shape:
    return _product_shape(a.shape.with_rank(2), b.shape.with_rank(2), transpose_a, transpose_b)


@mat_mul.lower
def _(e: Emitter, a: Symbol, b: Symbol, *, transpose_a: bool, transpose_b: bool) -> Symbol:
    is_ranked = a.shape.rank == b.shape.rank == 2
    a, b = (e.transpose(x, (1, 0) if flip else (0, 1)) for x, flip in ((a, transpose_a), (b, transpose_b)))
    if not a.dtype.is_floating or (is_ranked and a.perm is None and b.perm is None):
        return emit_product(e, a, b)
    # Gemm reads a transposed matrix in place, and refuses what turns out to be no matrix.
    return e.Gemm(e.stored(a)[0], e.stored(b)[0], transA=int(bool(a.perm)), transB=int(bool(b.perm)))


@mat_mul.grad("a")
def _(b: Builder, node: Node, dy: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    other = conjugate(b, node.inputs[1])
    if transpose_a:
        return b.MatMul(other, dy, transpose_a=transpose_b, transpose_b=True)
    return b.MatMul(dy, other, transpose_b=not transpose_b)


@mat_mul.grad("b")
def _(b: Builder, node: Node, dy: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    other = conjugate(b, node.inputs[0])
    if transpose_b:
        return b.MatMul(dy, other, transpose_a=True, transpose_b=transpose_a)
    return b.MatMul(other, dy, transpose_a=not transpose_a)


@composite("SparseMatMul", "a: Ta, b: Tb -> product: float32", ignored="a_is_sparse b_is_sparse")
def sparse_mat_mul(b: Builder, x: Value, y: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    x, y = (as_type(b, matrix, dtypes.float32) for matrix in (x, y))
    return b.MatMul(x, y, transpose_a=transpose_a, transpose_b=transpose_b)


@op("BatchMatMul BatchMatMulV2", "x: T, y: T -> output: T", ignored="grad_x grad_y", widen=True)
def batch_mat_mul(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    return multiply(adjoint_of(x) if adj_x else x, adjoint_of(y) if adj_y else y)


@batch_mat_mul.shape
def _(x: Facts, y: Facts, *, adj_x: bool, adj_y: bool) -> Shape:
    matrix = _product_shape(x.shape.with_min_rank(2), y.shape.with_min_rank(2), adj_x, adj_y)
    return Shape((*broadcast_shapes(x.shape[:-2], y.shape[:-2]), *matrix))


@batch_mat_mul.lower
def _(e: Emitter, x: Symbol, y: Symbol, *, adj_x: bool, adj_y: bool) -> Symbol:
    return emit_product(e, _swap_last_axes(e, x) if adj_x else x, _swap_last_axes(e, y) if adj_y else y)


@batch_mat_mul.grad("x")
def _(b: Builder, node: Node, dz: Value, *, adj_x: bool, adj_y: bool) -> Value:
    x, y = node.inputs
    dx = b.BatchMatMulV2(y, dz, adj_x=adj_y, adj_y=True) if adj_x else b.BatchMatMulV2(dz, y, adj_y=not adj_y)
    return dx if node.op == "BatchMatMul" else unbroadcast_batch(b, dx, x, y)


@batch_mat_mul.grad("y")
def _(b: Builder, node: Node, dz: Value, *, adj_x: bool, adj_y: bool) -> Value:
    x, y = node.inputs
    if y.shape.rank == 2 and x.shape.rank != 2 and not adj_x:  # one large product, rather than many and their sum
        rows = count_between(b, x, 0, -1)
        x, dz = (b.Reshape(m, vector_of(b, [rows, size_along(b, m, -1)])) for m in (x, dz))
    dy = b.BatchMatMulV2(dz, x, adj_x=True, adj_y=adj_x) if adj_y else b.BatchMatMulV2(x, dz, adj_x=not adj_x)
    return dy if node.op == "BatchMatMul" else unbroadcast_batch(b, dy, y, x)


@composite("BatchMatMulV3", "x: Ta, y: Tb -> output: Tout", ignored="grad_x grad_y")
def batch_mat_mul_v3(b: Builder, x: Value, y: Value, *, Tout: DType, adj_x: bool = False, adj_y: bool = False) -> Value:
    return b.BatchMatMulV2(as_type(b, x, Tout), as_type(b, y, Tout), adj_x=adj_x, adj_y=adj_y)


def _swap_last_axes(e: Emitter, x: Symbol) -> Symbol:
    if (rank := x.shape.rank) is None:
        return e.Einsum(x, equation="...ij->...ji")
    return e.transpose(x, (*range(rank - 2), rank - 1, rank - 2))
