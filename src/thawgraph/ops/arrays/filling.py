"""Ops that fill a shape with one value, or with copies of a tensor. Where they can, they give broadcast views."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.emit.core import invert
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.common import check_operands, scalar, vector, vector_or_scalar, zero
from thawgraph.ops.arrays.emitting import as_int64, with_rank
from thawgraph.ops.calculus import fixed_target, product_of, rank_of, reshape_like, shape_of, sum_of_all, unbroadcast
from thawgraph.shapes import UNKNOWN, Shape, exact_div, normalize_axis


@op("Fill", "dims: index_type, value: T -> output: T")
def fill(dims: Array, value: Array) -> Array:
    return np.broadcast_to(value.reshape(()), dims.ravel().tolist())


@fill.shape
def _(dims: Facts, value: Facts) -> Shape:
    if not (value.shape.admits([]) or value.shape.admits([1])):
        raise InvalidArgumentError(f"the value must be a scalar, but has shape {value.shape}")
    return Shape(vector_or_scalar(dims))


@fill.lower
def _(e: Emitter, dims: Symbol, value: Symbol) -> Symbol:
    value = value if value.shape.rank == 0 else e.reshape(value, [])
    return e.Expand(value, as_int64(e, dims if dims.shape.rank == 1 else e.reshape(dims, [-1])))


fill.grad("value")(lambda b, node, dy: reshape_like(b, sum_of_all(b, dy), node.inputs[1]))


@composite("Empty", "shape: int32 -> output: dtype")
def empty(b: Builder, shape: Value, *, dtype: DType, init: bool = False) -> Value:
    return b.Fill(shape, b.constant(zero(dtype.numpy), dtype))


def _zeros_like_variant(x: Any) -> Any:
    """The gradients of loops and branches start from zeroed lists and optionals."""
    if x is not None and not hasattr(x, "zeros_like"):
        raise InvalidArgumentError(f"a {type(x).__name__} has no zero")
    return x and x.zeros_like()


def _constant_like(name: str, number: int) -> None:
    def filler(dtype: np.dtype[Any]) -> Array:
        return np.array(number, dtype) if number else zero(dtype)

    @op(name, "x: T -> y: T")
    def kernel(x: Any) -> Any:
        if not isinstance(x, np.ndarray) and number == 0:
            return _zeros_like_variant(x)
        return np.broadcast_to(filler(x.dtype), x.shape)

    @kernel.shape
    def _(x: Facts) -> Shape:
        return x.shape

    kernel.no_grad()

    @kernel.fold
    def _(x: Facts) -> Array | None:
        return None if x.dtype.is_handle else np.broadcast_to(filler(x.dtype.numpy), x.shape.static())

    @kernel.lower
    def _(e: Emitter, x: Symbol) -> Symbol:
        value = e.constant(filler(x.dtype.numpy), x.dtype)
        if x.perm is None:
            return e.Expand(value, e.shape_of(x))
        stored, where = e.stored(x)
        return e.transpose(e.Expand(value, e.shape_of(stored)), where)


_constant_like("ZerosLike", 0)
_constant_like("OnesLike", 1)


@op("BroadcastTo", "input: T, shape: Tidx -> output: T")
def broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, shape.tolist())


@broadcast_to.shape
def _(x: Facts, shape: Facts) -> Shape:
    target = vector(shape)
    if x.shape.rank is None:
        return Shape(target)
    least = [UNKNOWN] * (len(target) - len(x.shape)) + [UNKNOWN if size == 1 else size for size in x.shape]
    if not Shape(least).admits(target):
        raise InvalidArgumentError(f"the shape {x.shape} does not broadcast to {target}")
    return Shape(least).merge(target)


@broadcast_to.lower
def _(e: Emitter, x: Symbol, shape: Symbol) -> Symbol:
    target = as_int64(e, shape)
    if shape.const is not None and x.shape == Shape(shape.ints()):
        return x
    result = e.Expand(x, target)
    if x.shape.is_static and (x.shape.size == 1 or shape.const is not None):
        return result
    # Expand broadcasts the target as well. A Reshape notices that, unless the rank or an empty result hides it.
    if e.guards_shapes:
        return guards.unless(e, guards.unequal(e, e.Shape(result), target), result)
    return e.reshape(result, target)


broadcast_to.grad("input")(lambda b, node, dy: unbroadcast(b, dy, node.inputs[0], node.output().shape))


@op("Tile", "input: T, multiples: Tmultiples -> output: T", partial_ports=1)
def tile(x: Array, multiples: Array) -> Array:
    check_operands(tile, x, multiples)
    counts = multiples.tolist()
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    if all(size == 1 or count == 1 for size, count in zip(x.shape, counts, strict=True)):
        return np.broadcast_to(x, shape)
    return np.tile(x, counts)


@tile.shape
def _(x: Facts, multiples: Facts) -> Shape:
    if multiples.shape.with_rank(1)[0] is UNKNOWN:
        return Shape.of_rank(len(x.shape))
    counts = vector(multiples)
    if any(count < 0 for count in counts):
        raise InvalidArgumentError(f"the multiples {counts} must not be negative")
    return Shape(size * count for size, count in zip(x.shape.with_rank(len(counts)), counts, strict=True))


@tile.lower
def _(e: Emitter, x: Symbol, multiples: Symbol) -> Symbol:
    counts = multiples.ints()
    x = with_rank(e, x, len(counts))
    if all(count == 1 for count in counts):
        return x
    stored, where = e.stored(x)
    order = list(invert(where))
    if multiples.const is not None:
        repeats = e.constant(multiples.const[order], dtypes.int64)
    else:
        repeats = as_int64(e, e.take(multiples, e.constant(order, dtypes.int64), 0) if x.perm else multiples)
    only_broadcasts = all(size == 1 or count == 1 for size, count in zip(x.shape, counts, strict=True))
    return e.transpose((e.Expand if only_broadcasts else e.Tile)(stored, repeats), where)


@tile.grad("input")
def _(b: Builder, node: Node, dy: Value) -> Value:
    """Give the copies along each axis an axis of their own, and sum over those."""
    x, multiples = node.inputs
    if multiples.const is not None and x.shape.rank is not None:
        pairs = [[size] if count == 1 else [count, size] for count, size in zip(multiples.ints(), x.shape, strict=True)]
        starts = itertools.accumulate(map(len, pairs), initial=0)
        copies = [start for start, pair in zip(starts, pairs, strict=False) if len(pair) == 2]
        if (target := fixed_target(Shape(itertools.chain(*pairs)))) is not None:
            return b.Sum(b.Reshape(dy, target), copies) if copies else dy
    sizes = b.Reshape(b.Pack([multiples, shape_of(b, x, multiples.dtype)], axis=1), [-1])
    return reshape_like(b, b.Sum(b.Reshape(dy, sizes), b.Range(0, product_of(b, 2, rank_of(b, x)), 2)), x)


@op("TileGrad", "input: T, multiples: int32 -> output: T", widen=True)
def tile_grad(x: Array, multiples: Array) -> Array:
    check_operands(tile_grad, x, multiples)
    tiles = [n for size, count in zip(x.shape, multiples.tolist(), strict=True) for n in (count, size // count)]
    return x.reshape(tiles).sum(tuple(range(0, len(tiles), 2)))


@tile_grad.shape
def _(x: Facts, multiples: Facts) -> Shape:
    counts = vector(multiples)
    return Shape(map(exact_div, x.shape.with_rank(len(counts)), counts))


tile_grad.grad("input")(lambda b, node, dy: b.Tile(dy, node.inputs[1]))


@op("OneHot", "indices: TI, depth: int32, on_value: T, off_value: T -> output: T")
def one_hot(indices: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int = -1) -> Array:
    flat, count = indices.ravel().astype(np.intp), int(depth)
    rows = np.flatnonzero((flat >= 0) & (flat < count))
    table = np.full((flat.size, count), off_value)
    table[rows, flat[rows]] = on_value
    return np.moveaxis(table.reshape(*indices.shape, count), -1, axis)


@one_hot.shape
def _(indices: Facts, depth: Facts, on_value: Facts, off_value: Facts, *, axis: int) -> Shape:
    for x in (depth, on_value, off_value):
        x.shape.with_rank(0)
    if axis < -1:
        raise InvalidArgumentError(f"axis must be -1 or more, but is {axis}")
    axis = normalize_axis(axis, len(indices.shape) + 1)
    return Shape((*indices.shape[:axis], scalar(depth), *indices.shape[axis:]))


@one_hot.lower
def _(e: Emitter, indices: Symbol, depth: Symbol, on_value: Symbol, off_value: Symbol, *, axis: int) -> Symbol:
    # ONNX's own OneHot counts negative indices from the end.
    if depth.const is None:
        count = as_int64(e, depth)
        classes = e.Range(0, e.fail_if(e.Less(count, 0), count), 1)
        classes.shape = Shape.of_rank(1)
    else:
        classes = e.constant(np.arange(depth.const.item()), dtypes.int64)
    classes = e.unsqueeze(classes, range(1, 1 if axis == -1 else 1 + len(indices.shape) - axis))
    is_hot = e.Equal(e.unsqueeze(as_int64(e, indices), [axis]), classes)
    if on_value.const == 1 and off_value.const == 0:
        return e.cast(is_hot, on_value.dtype)
    return e.Where(is_hot, on_value, off_value)


one_hot.no_grad()
