"""Pooling over cells of random sizes (Graham, 2014)."""

from __future__ import annotations

import secrets
from collections.abc import Callable

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.op import Op
from thawgraph.ir.registry import composite, op
from thawgraph.ops.calculus import indicator, shape_of, size_along, sizes_between, vector_of
from thawgraph.ops.numerics import divide_towards_zero
from thawgraph.ops.random import distributions
from thawgraph.ops.random.streams import Philox
from thawgraph.shapes import UNKNOWN, Shape


def _cell_count(size: int, ratio: float) -> int:
    if ratio > size:
        raise InvalidArgumentError(f"the pooling ratio {ratio} is larger than its axis of size {size}")
    return int(np.float32(size) / np.float32(ratio))


def _edges(stream: Philox, size: int, count: int, pseudo_random: bool) -> tuple[Array, Philox]:
    """Cut an axis into `count` cells whose sizes differ by at most one. Return the edges and the rest of the stream."""
    least, larger = divmod(size, count)
    if pseudo_random:
        step = size / count
        room = min((least + 2) / step - 1, (size + 1 - least) / step - (count - 1))
        offset = distributions.uniform(stream, 1, dtypes.float64)[0] * room
        edges, blocks = np.r_[0, np.ceil(step * (np.arange(1, count) + offset)) - 1, size], 1
    else:
        sizes = distributions.shuffled(stream, least + (np.arange(count) < larger))
        edges, blocks = np.r_[0, sizes.cumsum()], -(-count // 4)
    return edges.astype(np.int64), Philox(stream.key, stream.counter + blocks)


def _reduce_cells(combine: np.ufunc, x: Array, rows: Array, columns: Array, overlapping: bool) -> Array:
    for axis, edges in ((1, rows), (2, columns)):
        cells = combine.reduceat(x, edges[:-1], axis, x.dtype)
        if overlapping:  # each cell but the last also takes the first line of the next
            inner = np.moveaxis(cells, axis, 0)[:-1]
            combine(inner, np.moveaxis(x, axis, 0)[edges[1:-1]], out=inner)
        x = cells
    return x


def _maxima(x: Array, rows: Array, columns: Array, overlapping: bool) -> Array:
    return _reduce_cells(np.maximum, x, rows, columns, overlapping)


def _means(x: Array, rows: Array, columns: Array, overlapping: bool) -> Array:
    sums, counts = (
        _reduce_cells(np.add, y, rows, columns, overlapping) for y in (x, np.ones((1, *x.shape[1:3], 1), x.dtype))
    )
    return sums / counts if x.dtype.kind == "f" else divide_towards_zero(sums, counts)


def _pooled_shapes(x: Facts, *, pooling_ratio: tuple[float, ...]) -> tuple[Shape, Shape, Shape]:
    if len(pooling_ratio) != 4 or min(pooling_ratio) < 1 or (pooling_ratio[0], pooling_ratio[3]) != (1, 1):
        raise InvalidArgumentError(
            f"pooling_ratio must be [1, at least 1, at least 1, 1], but is {list(pooling_ratio)}"
        )
    pairs = zip(x.shape.with_rank(4), pooling_ratio, strict=True)
    counts = [_cell_count(size, ratio) if isinstance(size, int) else UNKNOWN for size, ratio in pairs]
    return Shape(counts), Shape([counts[1] + 1]), Shape([counts[2] + 1])


def _declare_pool(name: str, pool: Callable[[Array, Array, Array, bool], Array]) -> Op:
    @op(name, "value: T -> output: T, row_pooling_sequence: int64, col_pooling_sequence: int64", state="fresh")
    def fractional_pool(
        x: Array,
        *,
        ctx: Context,
        pooling_ratio: tuple[float, ...],
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
    ) -> tuple[Array, Array, Array]:
        if (seed or seed2) and not deterministic:
            raise InvalidArgumentError(f"the seeds must be 0 unless deterministic is set, but are {seed} and {seed2}")
        if not (seed or seed2):
            seed = ctx.local(lambda: secrets.randbits(64)) if deterministic else secrets.randbits(64)
        stream, (height, width) = Philox.from_seeds(seed, seed2), x.shape[1:3]
        rows, stream = _edges(stream, height, _cell_count(height, pooling_ratio[1]), pseudo_random)
        columns, _ = _edges(stream, width, _cell_count(width, pooling_ratio[2]), pseudo_random)
        return pool(x, rows, columns, overlapping), rows, columns

    fractional_pool.shape(_pooled_shapes)
    return fractional_pool


@_declare_pool("FractionalMaxPool", _maxima).grad("value")
def _(b: Builder, node: Node, dy: Value, *_edges: None, overlapping: bool) -> Value:
    y, *edges = node.outputs
    return b.FractionalMaxPoolGrad(node.inputs[0], y, dy, *edges, overlapping=overlapping)


@_declare_pool("FractionalAvgPool", _means).grad("value")
def _(b: Builder, node: Node, dy: Value, *_edges: None, overlapping: bool) -> Value:
    sizes = shape_of(b, node.inputs[0], dtypes.int64)
    return b.FractionalAvgPoolGrad(sizes, dy, *node.outputs[1:], overlapping=overlapping)


_BACKPROP = "out_backprop: T, row_pooling_sequence: int64, col_pooling_sequence: int64 -> output: T"


def _members(b: Builder, edges: Value, size: Value, overlapping: bool) -> Value:
    """Return a row of places for each cell, filled up with -1."""
    edges = b.Cast(edges, DstT=dtypes.int32)
    starts = b.ExpandDims(b.StridedSlice(edges, [0], [-1], [1]), 1)
    stops = b.ExpandDims(b.Minimum(b.AddV2(b.Slice(edges, [1], [-1]), int(overlapping)), size), 1)
    places = b.AddV2(starts, b.Range(0, b.Max(b.Sub(stops, starts), [0, 1]), 1))
    return b.SelectV2(b.Less(places, stops), places, -1)


def _cell_pixels(b: Builder, sizes: Value, rows: Value, columns: Value, overlapping: bool) -> tuple[Value, Value]:
    """Return the numbers of each cell's pixels as [rows, columns, members], filled up with -1, and their count."""
    _, height, width, _ = b.Unpack(b.Cast(sizes, DstT=dtypes.int32), num=4)
    down = b.ExpandDims(b.ExpandDims(_members(b, rows, height, overlapping), 1), 3)
    across = b.ExpandDims(_members(b, columns, width, overlapping), 1)
    pixels = b.SelectV2(b.Less(b.Minimum(down, across), 0), -1, b.AddV2(b.Mul(down, width), across))
    return b.Reshape(pixels, b.ConcatV2([sizes_between(b, pixels, 0, 2), [-1]], 0)), b.Mul(height, width)


def _sum_into_pixels(b: Builder, shares: Value, pixels: Value, count: Value, sizes: Value) -> Value:
    """`shares` is [batch, rows, columns, members, channels]."""
    sums = b.UnsortedSegmentSum(b.Transpose(shares, [1, 2, 3, 0, 4]), pixels, count)
    return b.Reshape(b.Transpose(sums, [1, 0, 2]), sizes)


@composite("FractionalAvgPoolGrad", f"orig_input_tensor_shape: int64, {_BACKPROP}")
def _(b: Builder, sizes: Value, dy: Value, rows: Value, columns: Value, *, overlapping: bool = False) -> Value:
    pixels, count = _cell_pixels(b, sizes, rows, columns, overlapping)
    is_member = b.ExpandDims(indicator(b, b.GreaterEqual(pixels, 0), dy), 3)
    shares = b.Mul(b.ExpandDims(b.RealDiv(dy, b.Sum(is_member, 2)), 3), is_member)
    return _sum_into_pixels(b, shares, pixels, count, sizes)


@composite("FractionalMaxPoolGrad", f"orig_input: T, orig_output: T, {_BACKPROP}")
def _(b: Builder, x: Value, y: Value, dy: Value, rows: Value, columns: Value, *, overlapping: bool = False) -> Value:
    sizes = b.Shape(x)
    pixels, count = _cell_pixels(b, sizes, rows, columns, overlapping)
    table = b.Reshape(x, vector_of(b, [size_along(b, x, 0), count, size_along(b, x, 3)]))
    # A filler repeats the cell's first pixel, which wins the tie.
    members = b.SelectV2(b.Less(pixels, 0), b.Slice(pixels, [0, 0, 0], [-1, -1, 1]), pixels)
    winners = b.ArgMax(b.GatherV2(table, members, 1), 3)
    is_winner = b.OneHot(winners, size_along(b, pixels, 2), b.constant(1, dy.dtype), 0, axis=3)
    return _sum_into_pixels(b, b.Mul(b.ExpandDims(dy, 3), is_winner), pixels, count, sizes)
