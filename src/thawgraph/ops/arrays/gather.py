"""Ops that pick elements or slices by their indices."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient, Slices
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.common import check_indices, check_operands, scalar, zeros
from thawgraph.ops.arrays.emitting import as_int64, indices_into
from thawgraph.ops.calculus import (
    Extent,
    as_extent,
    as_type,
    count_between,
    fixed_target,
    flattened,
    product_of,
    rank_of,
    reshape_like,
    shape_of,
    size_along,
    sizes_between,
    vector_of,
)
from thawgraph.ops.numerics import take
from thawgraph.shapes import Shape, known, normalize_axis

BadIndicesPolicy = Literal["", "DEFAULT", "ERROR", "IGNORE"]


@composite("Gather", "params: Tparams, indices: Tindices -> output: Tparams", ignored="validate_indices")
def gather(b: Builder, params: Value, indices: Value) -> Value:
    return b.GatherV2(params, indices, 0)


@op("GatherV2", "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams", partial_ports=1)
def gather_v2(params: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Array:
    along, batch_dims = _axes(int(axis), batch_dims, params.ndim, indices.ndim)
    if batch_dims:
        check_operands(gather_v2, params, indices, axis, batch_dims=batch_dims)
    shape = (*params.shape[:along], *indices.shape[batch_dims:], *params.shape[along + 1 :])
    if 0 in shape:
        return np.empty(shape, params.dtype)
    check_indices(indices, params.shape[along])
    if batch_dims:
        batch = math.prod(params.shape[:batch_dims])
        blocks = params.reshape(batch, -1, params.shape[along], math.prod(params.shape[along + 1 :]))
        return blocks[np.arange(batch)[:, None], :, indices.reshape(batch, -1)].swapaxes(1, 2).reshape(shape)
    return take(params, indices, along)


def _axes(axis: int, batch_dims: int, params_rank: int, indices_rank: int) -> tuple[int, int]:
    """Return the axis and the number of batch axes, both counted from the front."""
    axis, count = normalize_axis(axis, params_rank), batch_dims + indices_rank * (batch_dims < 0)
    if not 0 <= count <= min(axis, indices_rank):
        raise InvalidArgumentError(
            f"batch_dims {batch_dims} does not fit axis {axis} and indices of rank {indices_rank}"
        )
    return axis, count


@gather_v2.shape
def _(params: Facts, indices: Facts, axis: Facts, *, batch_dims: int) -> Shape:
    source, picks = params.shape.with_min_rank(1), indices.shape
    if not isinstance(along := scalar(axis), int):
        return Shape.of_rank(len(source) - 1 + (-batch_dims if batch_dims < 0 else len(picks) - batch_dims))
    along, count = _axes(along, batch_dims, len(source), len(picks))
    return Shape((*source[:count].merge(picks[:count]), *source[count:along], *picks[count:], *source[along + 1 :]))


@gather_v2.lower
def _(e: Emitter, params: Symbol, indices: Symbol, axis: Symbol, *, batch_dims: int) -> Symbol:
    along = known(axis.scalar())
    if batch_dims:
        along, batch_dims = _axes(along, batch_dims, len(params.shape), len(indices.shape))
    if not batch_dims:
        return e.take(params, e.nonnegative(indices), along)
    params, picks = guards.not_empty_on_old_engines(e, params), e.nonnegative(as_int64(e, indices))
    for a in range(batch_dims):
        if not (params.shape[a : a + 1].is_static and indices.shape[a : a + 1].is_static):
            sizes = (e.reshape(e.vector([e.dim(x, a)]), []) for x in (params, indices))
            picks = e.fail_if(e.Not(e.Equal(*sizes)), picks)
    # GatherND takes the axis straight after the batch axes, so the axes between them wait behind it.
    between, rank, added = along - batch_dims, len(params.shape), len(indices.shape) - batch_dims
    source = e.transpose(params, [*range(batch_dims), along, *range(batch_dims, along), *range(along + 1, rank)])
    result = e.GatherND(source, e.unsqueeze(picks, [len(indices.shape)]), batch_dims=batch_dims)
    picked, end = batch_dims + added, batch_dims + added + between
    order = [*range(batch_dims), *range(picked, end), *range(batch_dims, picked), *range(end, rank - 1 + added)]
    return e.transpose(result, order)


@gather.grad("params")
def _rows_gradient(b: Builder, node: Node, dy: Value) -> Slices:
    params, indices = node.inputs[:2]
    if indices.shape.rank != 1:
        target = None if params.shape.rank is None else fixed_target(Shape((indices.shape.size, *params.shape[1:])))
        count = vector_of(b, [count_between(b, indices)]) if target is None else None
        dy = b.Reshape(dy, target or b.ConcatV2([count, sizes_between(b, params, 1)], 0))
    return Slices(dy, flattened(b, indices), shape_of(b, params))


@gather_v2.grad("params")
def _(b: Builder, node: Node, dy: Value, *, batch_dims: int) -> Gradient:
    """See `params` as [batch, outer, picked axis, inner], and add each slice to the row of its batch and index."""
    params, indices, axis = node.inputs[0], node.inputs[1], as_extent(b, node.inputs[2])
    if axis == 0:
        return _rows_gradient(b, node, dy)
    along, shared = _from_the_front(b, axis, params), _from_the_front(b, batch_dims, indices)
    batch, outer = count_between(b, params, 0, shared), count_between(b, params, shared, along)
    length, inner = (
        size_along(b, params, along),
        count_between(b, params, b.AddV2(along, 1) if isinstance(along, Value) else along + 1),
    )
    picks = count_between(b, indices, shared)
    rows = b.Reshape(as_type(b, indices, dtypes.int32), vector_of(b, [batch, picks]))
    if batch_dims:
        rows = b.AddV2(rows, b.ExpandDims(b.Mul(b.Range(0, batch, 1), length), 1))
    slices = b.Transpose(b.Reshape(dy, vector_of(b, [batch, outer, picks, inner])), [0, 2, 1, 3])
    sums = b.UnsortedSegmentSum(slices, rows, product_of(b, batch, length))
    sums = b.Transpose(b.Reshape(sums, vector_of(b, [batch, length, outer, inner])), [0, 2, 1, 3])
    return reshape_like(b, sums, params)


def _from_the_front(b: Builder, axis: Extent, x: Value) -> Extent:
    if isinstance(axis, int) and (axis >= 0 or x.shape.rank is not None):
        return axis if axis >= 0 else axis + len(x.shape)
    return b.FloorMod(axis, rank_of(b, x))


def rows_in_range(rows: Array, shape: tuple[int, ...], ignore_bad: bool) -> Array | None:
    """Check a matrix with one N-d index in each row. Return which rows are good, or None where all are."""
    limits = np.array(shape[: rows.shape[1]], np.int64)
    is_bad = (rows < 0) | (rows >= limits)
    if not is_bad.any():
        return None
    if not ignore_bad:
        raise InvalidArgumentError(f"index {rows[is_bad.any(1)][0].tolist()} is out of range for shape {list(shape)}")
    return np.asarray(~is_bad.any(1))


@op("GatherNd", "params: Tparams, indices: Tindices -> output: Tparams")
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: BadIndicesPolicy = "") -> Array:
    *outer, depth = indices.shape
    shape, rows = (*outer, *params.shape[depth:]), indices.reshape(math.prod(outer), depth)
    if len(rows) and not params.size:
        raise InvalidArgumentError(f"nothing can be gathered from the empty shape {list(params.shape)}")
    if depth == 0:
        return np.broadcast_to(params, shape)
    good = rows_in_range(rows, params.shape, bad_indices_policy == "IGNORE")
    if good is None:
        return params[tuple(rows.T)].reshape(shape)
    result = zeros((len(rows), *params.shape[depth:]), params.dtype)
    result[good] = params[tuple(rows[good].T)]
    return result.reshape(shape)


@gather_nd.shape
def _(params: Facts, indices: Facts) -> Shape:
    depth = known(indices.shape.with_min_rank(1)[-1])
    return Shape((*indices.shape[:-1], *params.shape.with_min_rank(max(depth, 1))[depth:]))


@gather_nd.lower
def _(e: Emitter, params: Symbol, indices: Symbol, *, bad_indices_policy: str) -> Symbol:
    if bad_indices_policy == "IGNORE" or known(indices.shape[-1]) == 0:
        raise Decline("the engine neither ignores bad indices nor takes empty ones")
    return e.GatherND(params, indices_into(e, params, indices))


@gather_nd.grad("params")
def _(b: Builder, node: Node, dy: Value, *, bad_indices_policy: str) -> Gradient:
    params, indices = node.inputs
    if indices.shape.rank and indices.shape[-1] == 0:  # every pick is the whole tensor
        return b.Sum(dy, vector_of(b, range(indices.shape.rank - 1)))
    if indices.shape.rank == 2 and indices.shape[1] == 1 and bad_indices_policy != "IGNORE":
        return Slices(dy, b.Squeeze(indices, squeeze_dims=[1]), shape_of(b, params))
    if (indices.shape.rank or 0) < 2:
        indices, dy = b.ExpandDims(indices, 0), b.ExpandDims(dy, 0)
    return b.ScatterNd(indices, dy, shape_of(b, params, indices.dtype), bad_indices_policy=bad_indices_policy)
