"""Ops that join tensors along an axis, or cut one into several."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient, Slices
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.emitting import as_int64, divide
from thawgraph.ops.calculus import Extent, as_extent, as_number, densified, shape_of, size_along, vector_of
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Dim, Shape, differ, exact_div, known, merge_dims, normalize_axis


@op("Pack", "values: N*T -> output: T", partial_ports=1)
def pack(values: list[Array], *, axis: int = 0) -> Array:
    return np.stack(values, axis)


@pack.shape
def _(values: list[Facts], *, axis: int) -> Shape:
    shape = functools.reduce(Shape.merge, (value.shape for value in values))
    axis = normalize_axis(axis, len(shape) + 1)
    return Shape((*shape[:axis], len(values), *shape[axis:]))


@pack.lower
def _(e: Emitter, values: list[Symbol], *, axis: int) -> Symbol:
    return e.concat([e.unsqueeze(value, [axis]) for value in guards.alike(e, values)], axis)


pack.grad("values")(lambda b, node, dy, *, axis: b.Unpack(dy, num=len(node.inputs), axis=axis))


@op("Unpack", "value: T -> output: num*T", partial_ports=1)
def unpack(x: Array, *, num: int, axis: int = 0) -> list[Array]:
    return list(np.moveaxis(x, axis, 0) if axis else x)


@unpack.shape
def _(x: Facts, *, num: int, axis: int) -> list[Shape]:
    merge_dims(x.shape[axis], num, "size of the axis and the number of outputs")
    return [x.shape.replace(axis)] * num


@unpack.lower
def _(e: Emitter, x: Symbol, *, num: int, axis: int) -> list[Symbol]:
    if num == 0:
        raise Decline("there are no outputs")
    return [e.squeeze(part, [axis]) for part in _emit_split(e, x, [1] * num, num, axis)]


unpack.grad("value")(lambda b, node, dys, *, axis: b.Pack(dys, axis=axis))


@op("ConcatV2", "values: N*T, axis: Tidx -> output: T", partial_ports=1)
def concat_v2(values: list[Array], axis: Array) -> Array:
    return np.concatenate(values, axis.item())


@concat_v2.shape
def _(values: list[Facts], axis: Facts) -> Shape:
    ranked = [value.shape for value in values if value.shape.rank is not None]
    if not ranked:
        return ANY_SHAPE
    if not isinstance(along := axis.scalar(), int):
        return Shape.of_rank(len(ranked[0]))
    others = ranked[0].replace(along, UNKNOWN)
    for shape in ranked:
        if not others.admits(shape):
            raise InvalidArgumentError(f"the shapes {ranked[0]} and {shape} may differ only along axis {along}")
        others = others.merge(shape.replace(along, UNKNOWN))
    return others.replace(along, sum(shape[along] for shape in ranked) if len(ranked) == len(values) else UNKNOWN)


@concat_v2.lower
def _(e: Emitter, values: list[Symbol], axis: Symbol) -> Symbol:
    along = known(axis.scalar())
    return e.concat(guards.alike(e, values, along), along)  # the engine does not look at the shape of an empty one


@concat_v2.grad("values", raw=True)
def _(b: Builder, node: Node, dy: Value | Slices) -> Sequence[Gradient]:
    return _parts_of(b, dy, node.inputs[:-1], as_extent(b, node.inputs[-1]))


def _parts_of(b: Builder, dy: Value | Slices, values: Sequence[Value], axis: Extent) -> Sequence[Gradient]:
    if len(values) == 1:
        return [dy]
    if isinstance(dy, Slices) and isinstance(axis, int) and (axis >= 0 or values[0].shape.rank):
        if axis == 0 or (axis < 0 and axis == -len(values[0].shape)):
            return list(_rows_of(b, dy, values))
        parts = _split_like(b, dy.values, values, axis)
        return [Slices(part, dy.indices, shape_of(b, x)) for part, x in zip(parts, values, strict=True)]
    return _split_like(b, densified(b, dy), values, axis)


def _split_like(b: Builder, whole: Value, values: Sequence[Value], axis: Extent) -> list[Value]:
    return b.SplitV(whole, vector_of(b, [size_along(b, x, axis) for x in values]), axis, num_split=len(values))


def _rows_of(b: Builder, dy: Slices, values: Sequence[Value]) -> Iterator[Slices]:
    """Hand each slice to the tensor in which its row lies."""
    rows = dy.indices
    for x in values:
        count = as_number(b, size_along(b, x, 0), rows)
        inside = b.Reshape(b.Where(b.LogicalAnd(b.GreaterEqual(rows, 0), b.Less(rows, count))), [-1])
        yield Slices(b.GatherV2(dy.values, inside, 0), b.GatherV2(rows, inside, 0), shape_of(b, x))
        rows = b.Sub(rows, count)


@composite("Concat", "concat_dim: int32, values: N*T -> output: T")
def concat(b: Builder, concat_dim: Value, values: list[Value]) -> Value:
    return b.ConcatV2(values, concat_dim)


@composite("ParallelConcat", "values: N*T -> output: T")
def parallel_concat(b: Builder, values: list[Value], *, shape: Shape) -> Value:
    return b.EnsureShape(b.ConcatV2(values, 0), shape=shape)


@op("Split", "split_dim: int32, value: T -> output: num_split*T")
def split(split_dim: Array, x: Array, *, num_split: int) -> list[Array]:
    axis = split_dim.item()
    return _cut(x, [known(exact_div(x.shape[axis], num_split))] * num_split, axis)


@split.shape
def _(split_dim: Facts, x: Facts, *, num_split: int) -> list[Shape]:
    split_dim.shape.with_rank(0)
    if not isinstance(axis := split_dim.scalar(), int):
        return [Shape.of_rank(len(x.shape))] * num_split
    return [x.shape.replace(axis, exact_div(x.shape[axis], num_split))] * num_split


@split.lower
def _(e: Emitter, split_dim: Symbol, x: Symbol, *, num_split: int) -> list[Symbol]:
    axis = known(split_dim.scalar())
    return _emit_split(e, x, [divide(e, _size_along(e, x, axis), num_split)] * num_split, num_split, axis)


split.grad("value")(lambda b, node, dys: _joined(b, dys, node.inputs[0]))


@op("SplitV", "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split*T")
def split_v(x: Array, size_splits: Array, split_dim: Array) -> list[Array]:
    axis = split_dim.item()
    return _cut(x, [known(size) for size in _split_sizes(size_splits.tolist(), x.shape[axis])], axis)


@split_v.shape
def _(x: Facts, size_splits: Facts, split_dim: Facts, *, num_split: int) -> list[Shape]:
    size_splits.shape.merge([num_split])
    if not isinstance(axis := split_dim.scalar(), int):
        return [Shape.of_rank(len(x.shape))] * num_split
    sizes = size_splits.ints() if size_splits.shape.is_static else [UNKNOWN] * num_split
    return [x.shape.replace(axis, size) for size in _split_sizes(sizes, x.shape[axis])]


def _split_sizes(sizes: Sequence[Dim], total: Dim) -> list[Dim]:
    """Replace the one -1 by what the other sizes leave."""
    rest = total - sum(size for size in sizes if size != -1)
    resolved = [rest if size == -1 else size for size in sizes]
    if sizes.count(-1) > 1 or any(size < 0 for size in resolved) or differ(sum(resolved), total):
        raise InvalidArgumentError(f"an axis of size {total} cannot be split into {list(sizes)}")
    return resolved


@split_v.lower
def _(e: Emitter, x: Symbol, size_splits: Symbol, split_dim: Symbol, *, num_split: int) -> list[Symbol]:
    axis = known(split_dim.scalar())
    if size_splits.const is not None:
        resolved = _split_sizes(size_splits.ints(), UNKNOWN if x.shape.rank is None else x.shape[axis])
        if UNKNOWN not in resolved:
            return _emit_split(e, x, [known(size) for size in resolved], num_split, axis)
    sizes = as_int64(e, size_splits)
    rest = e.Sub(_size_along(e, x, axis), e.Add(e.ReduceSum(sizes), 1))
    return _emit_split(e, x, e.Where(e.Equal(sizes, -1), rest, sizes), num_split, axis)


split_v.grad("value")(lambda b, node, dys: _joined(b, dys, node.inputs[2]))


def _joined(b: Builder, parts: list[Value], axis: Value) -> Value:
    return b.ConcatV2(parts, as_extent(b, axis)) if len(parts) > 1 else parts[0]


def _cut(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    before = (slice(None),) * (axis % x.ndim)
    return [x[(*before, slice(*ends))] for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _size_along(e: Emitter, x: Symbol, axis: int) -> int | Symbol:
    if x.shape.rank is not None:
        return e.dim(x, axis)
    size = e.Gather(e.Shape(x), [axis])
    size.shape = Shape([1])
    return size


def _emit_split(e: Emitter, x: Symbol, sizes: Sequence[int | Symbol] | Symbol, count: int, axis: int) -> list[Symbol]:
    sizes = sizes if isinstance(sizes, Symbol) else e.vector(sizes)
    if x.shape.rank is None:
        return e.emit("Split", [x, sizes], count, axis=axis)
    if sizes.const is not None:
        return [x] if sizes.ints() == [x.shape[axis]] else e.split(x, sizes.const.tolist(), axis)
    stored, where = e.stored(x)
    return [e.transpose(part, where) for part in e.emit("Split", [stored, sizes], count, axis=where[axis])]
