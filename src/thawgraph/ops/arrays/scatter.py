"""Ops that write or combine slices into a copy of a tensor, at given indices."""

from __future__ import annotations

import math

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.op import Op
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.combining import combine_rows
from thawgraph.ops.arrays.common import zero
from thawgraph.ops.arrays.emitting import REDUCTIONS, indices_into, scatter_at
from thawgraph.ops.arrays.gather import BadIndicesPolicy, rows_in_range
from thawgraph.ops.calculus import indicator, options_of, size_along
from thawgraph.shapes import UNKNOWN, Shape, known


def scatter_nd_into(
    target: Array, indices: Array, updates: Array, combine: np.ufunc | None, *, ignore_bad: bool = False
) -> None:
    """Write `updates` into `target`, or combine them with what is there. Nothing changes where an index is bad.

    The last axis of `indices` holds the coordinates; a vector holds one coordinate for each update.
    """
    indices = indices[:, None] if indices.ndim == 1 else indices
    _check_updates(Shape(target.shape), Shape(indices.shape), Shape(updates.shape))
    if not target.size:
        if indices.size or updates.size:
            raise InvalidArgumentError(f"nothing can be scattered into the empty shape {list(target.shape)}")
        return
    depth = indices.shape[-1]
    rows, slices = indices.reshape(-1, depth), updates.reshape(-1, *target.shape[depth:])
    if (good := rows_in_range(rows, target.shape, ignore_bad)) is not None:
        rows, slices = rows[good], slices[good]
    if combine in (np.maximum, np.minimum) and (is_nan := slices != slices).any():  # such an update never wins
        slices = np.where(is_nan, np.array(-np.inf if combine is np.maximum else np.inf, slices.dtype), slices)
    if combine is None:
        target[tuple(rows.T)] = slices
    elif target.flags.c_contiguous:
        width = math.prod(target.shape[depth:])
        places = np.asarray(np.ravel_multi_index(tuple(rows.T), target.shape[:depth]))
        combine_rows(target.reshape(-1, width), places, slices.reshape(-1, width), combine)
    else:
        combine.at(target, tuple(rows.T), slices)


def _check_updates(target: Shape, indices: Shape, updates: Shape) -> None:
    if target.rank is None or indices.rank is None or indices[-1] is UNKNOWN:
        return
    depth = known(indices[-1])
    if not 1 <= depth <= len(target):
        raise InvalidArgumentError(f"indices of shape {indices} cannot address a tensor of shape {target}")
    if not updates.admits(wanted := Shape((*indices[:-1], *target[depth:]))):
        raise InvalidArgumentError(f"the updates must have shape {wanted}, but have {updates}")


def _scatter(name: str, first_port: str, combine: np.ufunc | None) -> Op:
    reduction = REDUCTIONS[np.add if combine is np.subtract else combine] if combine else "none"

    @op(name, f"{first_port}: T, indices: Tindices, updates: T -> output: T")
    def kernel(x: Array, indices: Array, updates: Array, *, bad_indices_policy: BadIndicesPolicy = "") -> Array:
        y = x.copy()
        scatter_nd_into(y, indices, updates, combine, ignore_bad=bad_indices_policy == "IGNORE")
        return y

    @kernel.shape
    def _(x: Facts, indices: Facts, updates: Facts) -> Shape:
        if indices.shape.rank != 1 or name != "ScatterNdNonAliasingAdd":
            _check_updates(x.shape, indices.shape.with_min_rank(2), updates.shape)
        return x.shape

    if combine in (None, np.add):

        @kernel.lower
        def _(e: Emitter, x: Symbol, indices: Symbol, updates: Symbol, *, bad_indices_policy: str) -> Symbol:
            if bad_indices_policy == "IGNORE" or len(indices.shape) < 2:
                raise Decline("the engine neither ignores bad indices nor takes a plain vector of them")
            if not _are_distinct(indices):
                raise Decline("the engine's threads race where indices repeat")
            return e.ScatterND(x, indices_into(e, x, indices), updates, reduction=reduction)

    @kernel.export
    def one_by_one(e: Emitter, x: Symbol, indices: Symbol, updates: Symbol, *, bad_indices_policy: str) -> Symbol:
        if bad_indices_policy == "IGNORE":
            raise Decline("the engine does not ignore bad indices")
        indices = e.unsqueeze(indices, [1]) if len(indices.shape) == 1 else indices
        if combine in (np.maximum, np.minimum) and x.dtype.is_floating:  # a NaN never wins
            updates = e.Where(e.IsNaN(updates), -np.inf if combine is np.maximum else np.inf, updates)
        return scatter_at(e, x, indices, e.Neg(updates) if combine is np.subtract else updates, reduction)

    return kernel


def _are_distinct(indices: Facts) -> bool:
    count = known(indices.shape[:-1].size)
    return count <= 1 or (
        indices.const is not None and len(np.unique(indices.const.reshape(count, -1), axis=0)) == count
    )


def _at_indices(b: Builder, node: Node, tensor: Value) -> Value:
    return b.GatherNd(tensor, node.inputs[1], **options_of(node))


@_scatter("TensorScatterUpdate", "tensor", None).grad("tensor", "updates")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    _, indices, updates = node.inputs
    return b.TensorScatterUpdate(dy, indices, b.ZerosLike(updates), **options_of(node)), _at_indices(b, node, dy)


@_scatter("TensorScatterAdd", "tensor", np.add).grad("tensor", "updates")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    return dy, _at_indices(b, node, dy)


@_scatter("TensorScatterSub", "tensor", np.subtract).grad("tensor", "updates")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    return dy, b.Neg(_at_indices(b, node, dy))


@_scatter("TensorScatterMax", "tensor", np.maximum).grad("tensor", "updates")
@_scatter("TensorScatterMin", "tensor", np.minimum).grad("tensor", "updates")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    """Elements that tie share it equally."""
    (x, indices, updates), y = node.inputs, node.output()
    kept, taken = indicator(b, b.Equal(x, y), dy), indicator(b, b.Equal(updates, _at_indices(b, node, y)), dy)
    share = b.RealDiv(dy, b.TensorScatterAdd(kept, indices, taken, **options_of(node)))
    return b.Mul(kept, share), b.Mul(taken, _at_indices(b, node, share))


@_scatter("ScatterNdNonAliasingAdd", "input", np.add).grad("input", "updates")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    if node.inputs[1].shape.rank == 1:
        return dy, b.GatherNd(dy, b.ExpandDims(node.inputs[1], 1), **options_of(node))
    return dy, _at_indices(b, node, dy)


@composite("ScatterNd", "indices: Tindices, updates: T, shape: Tindices -> output: T")
def scatter_nd(
    b: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: BadIndicesPolicy = ""
) -> Value:
    blank = b.Fill(shape, b.constant(zero(updates.dtype.numpy), updates.dtype))
    return b.TensorScatterAdd(blank, indices, updates, bad_indices_policy=bad_indices_policy)


scatter_nd.grad("updates")(lambda b, node, dy: b.GatherNd(dy, node.inputs[0], **options_of(node)))


def _inplace(name: str, combine: np.ufunc | None) -> Op:
    """Declare an op that changes rows of a copy: TensorFlow's changes its input too, which no graph may rely on."""

    @op(name, "x: T, i: int32, v: T -> y: T")
    def kernel(x: Array, i: Array, v: Array) -> Array:
        y = x.copy()
        if y.size:
            scatter_nd_into(y, i % len(x), v, combine)
        return y

    @kernel.shape
    def _(x: Facts, i: Facts, v: Facts) -> Shape:
        v.shape.merge(x.shape.replace(0, i.shape.with_rank(1)[0]))
        return x.shape

    return kernel


def _rows(b: Builder, node: Node) -> Value:
    return b.ExpandDims(b.FloorMod(node.inputs[1], size_along(b, node.inputs[0], 0)), 1)


@_inplace("InplaceUpdate", None).grad("x", "v")
def _(b: Builder, node: Node, dy: Value) -> tuple[Value, Value]:
    rows = _rows(b, node)
    return b.TensorScatterUpdate(dy, rows, b.ZerosLike(node.inputs[2])), b.GatherNd(dy, rows)


_inplace("InplaceAdd", np.add).grad("x", "v")(lambda b, node, dy: (dy, b.GatherNd(dy, _rows(b, node))))
_inplace("InplaceSub", np.subtract).grad("x", "v")(lambda b, node, dy: (dy, b.Neg(b.GatherNd(dy, _rows(b, node)))))
