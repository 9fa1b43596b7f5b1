"""Ops that move blocks of pixels between the spatial axes and the channels or the batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.emit.core import invert
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.common import check_operands, pairs, vector
from thawgraph.ops.arrays.emitting import Size, add, as_int64, divide, element, multiply
from thawgraph.ops.arrays.padding import emit_pad, pad
from thawgraph.ops.arrays.strided_slice import emit_slice
from thawgraph.ops.calculus import options_of
from thawgraph.ops.layout import from_channels_last, pack_shape, to_channels_last, unpack_shape
from thawgraph.shapes import UNKNOWN, Dim, Shape, exact_div, known, product


def _checked(block_size: int) -> int:
    if block_size < 2:
        raise InvalidArgumentError(f"the block size must be 2 or more, but is {block_size}")
    return block_size


@op("DepthToSpace", "input: T -> output: T")
def depth_to_space(x: Array, *, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Array:
    x = to_channels_last(x, data_format)
    (n, h, w, c), k = x.shape, block_size
    tiles = x.reshape(n, h, w, k, k, c // k**2).swapaxes(2, 3)
    return from_channels_last(tiles.reshape(n, h * k, w * k, c // k**2), data_format)


@depth_to_space.shape
def _(x: Facts, *, block_size: int, data_format: str) -> Shape:
    (n, h, w, c), k = unpack_shape(x.shape, data_format), _checked(block_size)
    return pack_shape(data_format, n, h * k, w * k, exact_div(c, k**2))


@depth_to_space.lower
def _(e: Emitter, x: Symbol, *, block_size: int, data_format: str) -> Symbol:
    y = e.DepthToSpace(e.channels_first(x, data_format), blocksize=block_size, mode="DCR")
    return e.as_layout(y, data_format)


@op("SpaceToDepth", "input: T -> output: T")
def space_to_depth(x: Array, *, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Array:
    x = to_channels_last(x, data_format)
    (n, h, w, c), k = x.shape, block_size
    tiles = x.reshape(n, h // k, k, w // k, k, c).swapaxes(2, 3)
    return from_channels_last(tiles.reshape(n, h // k, w // k, c * k**2), data_format)


@space_to_depth.shape
def _(x: Facts, *, block_size: int, data_format: str) -> Shape:
    (n, h, w, c), k = unpack_shape(x.shape, data_format), _checked(block_size)
    return pack_shape(data_format, n, exact_div(h, k), exact_div(w, k), c * k**2)


@space_to_depth.lower
def _(e: Emitter, x: Symbol, *, block_size: int, data_format: str) -> Symbol:
    return e.as_layout(e.SpaceToDepth(e.channels_first(x, data_format), blocksize=block_size), data_format)


depth_to_space.grad("input")(lambda b, node, dy: b.SpaceToDepth(dy, **options_of(node)))
space_to_depth.grad("input")(lambda b, node, dy: b.DepthToSpace(dy, **options_of(node)))


@composite("SpaceToBatch", "input: T, paddings: Tpaddings -> output: T")
def space_to_batch(b: Builder, x: Value, paddings: Value, *, block_size: int) -> Value:
    return b.SpaceToBatchND(x, [_checked(block_size)] * 2, paddings)


@composite("BatchToSpace", "input: T, crops: Tidx -> output: T")
def batch_to_space(b: Builder, x: Value, crops: Value, *, block_size: int) -> Value:
    return b.BatchToSpaceND(x, [_checked(block_size)] * 2, crops)


def _blocks_and_margins(x: Facts, block_shape: Facts, margins: Facts) -> tuple[list[Dim], list[Dim]]:
    """Return the block size, and the sum of the two paddings or crops, for each spatial axis."""
    blocks = vector(block_shape)
    if any(block < 1 for block in blocks):
        raise InvalidArgumentError(f"the block sizes {blocks} must be positive")
    margins.shape.merge([len(blocks), 2])
    x.shape.with_min_rank(1 + len(blocks))
    return blocks, [before + after for before, after in pairs(margins)]


def _blocks_to_front(count: int, rank: int) -> list[int]:
    """Return the transpose from (batch, size, block, size, block, ...) to (block, block, batch, size, size, ...)."""
    end = 1 + 2 * count
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + count)]


@op("SpaceToBatchND", "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T")
def space_to_batch_nd(x: Array, block_shape: Array, paddings: Array) -> Array:
    check_operands(space_to_batch_nd, x, block_shape, paddings)
    blocks, rest = block_shape.tolist(), x.shape[1 + len(block_shape) :]
    x = pad(x, np.array([(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)]))
    cut = [n for size, block in zip(x.shape[1:], blocks, strict=False) for n in (size // block, block)]
    tiles = x.reshape(len(x), *cut, *rest).transpose(_blocks_to_front(len(blocks), x.ndim))
    return tiles.reshape(len(x) * math.prod(blocks), *cut[::2], *rest)


@space_to_batch_nd.shape
def _(x: Facts, block_shape: Facts, paddings: Facts) -> Shape:
    blocks, margins = _blocks_and_margins(x, block_shape, paddings)
    sizes = (exact_div(size + more, block) for size, more, block in zip(x.shape[1:], margins, blocks, strict=False))
    return Shape((x.shape[0] * product(blocks), *sizes, *x.shape[1 + len(blocks) :]))


@space_to_batch_nd.lower
def _(e: Emitter, x: Symbol, block_shape: Symbol, paddings: Symbol) -> Symbol:
    blocks = [known(block) for block in block_shape.ints()]
    others = [[1, len(x.shape) - 1 - len(blocks)], [0, 0]]
    if paddings.const is None:
        table = e.pad(as_int64(e, paddings), others)
    else:
        table = e.constant(np.pad(paddings.const, others))
    x = emit_pad(e, x, table)
    x.shape = x.shape.with_rank(len(blocks) + sum(others[0]))
    parts = {f"size{axis}": e.dim(x, axis) for axis in range(len(x.shape))}
    for axis, block in enumerate(blocks, 1):
        size = parts[f"size{axis}"]
        if paddings.const is None and isinstance(size, Symbol):  # an empty Reshape would miss a remainder
            size = e.fail_if(e.Greater(e.Mod(size, block), 0), size)
        parts |= {f"size{axis}": divide(e, size, block), f"block{axis}": block}
    in_space, in_batch = _groupings(len(blocks), len(x.shape))
    return _regroup(e, x, parts, in_space, in_batch)


@op("BatchToSpaceND", "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T")
def batch_to_space_nd(x: Array, block_shape: Array, crops: Array) -> Array:
    check_operands(batch_to_space_nd, x, block_shape, crops)
    blocks, rest = block_shape.tolist(), x.shape[1 + len(block_shape) :]
    batch, sizes = len(x) // math.prod(blocks), [n * block for n, block in zip(x.shape[1:], blocks, strict=False)]
    tiles = x.reshape(*blocks, batch, *x.shape[1:]).transpose(invert(_blocks_to_front(len(blocks), x.ndim)))
    window = (slice(before, size - after) for size, (before, after) in zip(sizes, crops.tolist(), strict=True))
    return tiles.reshape(batch, *sizes, *rest)[(slice(None), *window)]


@batch_to_space_nd.shape
def _(x: Facts, block_shape: Facts, crops: Facts) -> Shape:
    blocks, margins = _blocks_and_margins(x, block_shape, crops)
    sizes = (size * block - less for size, less, block in zip(x.shape[1:], margins, blocks, strict=False))
    return Shape((exact_div(x.shape[0], product(blocks)), *sizes, *x.shape[1 + len(blocks) :]))


@batch_to_space_nd.lower
def _(e: Emitter, x: Symbol, block_shape: Symbol, crops: Symbol) -> Symbol:
    blocks = [known(block) for block in block_shape.ints()]
    parts = {f"size{axis}": e.dim(x, axis) for axis in range(len(x.shape))}
    parts |= {f"block{axis}": block for axis, block in enumerate(blocks, 1)}
    parts["size0"] = divide(e, parts["size0"], math.prod(blocks))
    in_space, in_batch = _groupings(len(blocks), len(x.shape))
    y = _regroup(e, x, parts, in_batch, in_space)
    amounts = e.reshape(guards.with_sizes(e, crops, {0: len(blocks), 1: 2}), [2 * len(blocks)])
    spans = {
        axis: (element(e, amounts, 2 * i), add(e, e.dim(y, axis), multiply(e, element(e, amounts, 2 * i + 1), -1)))
        for i, axis in enumerate(range(1, 1 + len(blocks)))
        if amounts.ints()[2 * i : 2 * i + 2] != [0, 0]
    }
    return emit_slice(e, y, spans)


space_to_batch_nd.grad("input")(lambda b, node, dy: b.BatchToSpaceND(dy, *node.inputs[1:]))
batch_to_space_nd.grad("input")(lambda b, node, dy: b.SpaceToBatchND(dy, *node.inputs[1:]))


def _groupings(count: int, rank: int) -> tuple[list[list[str]], list[list[str]]]:
    """Name the factors of each axis: with the blocks in the spatial axes, and with the blocks in the batch."""
    sizes, blocks = [[f"size{axis}"] for axis in range(rank)], [f"block{axis}" for axis in range(1, 1 + count)]
    in_space = [
        sizes[0],
        *([*size, block] for size, block in zip(sizes[1:], blocks, strict=False)),
        *sizes[1 + count :],
    ]
    return in_space, [[*blocks, "size0"], *sizes[1:]]


def _regroup(
    e: Emitter, x: Symbol, parts: dict[str, Size], before: Sequence[list[str]], after: Sequence[list[str]]
) -> Symbol:
    """Split the axes into their factors and join those anew, in the layout that `x` has in memory."""
    stored, where = e.stored(x)
    old, new = ([name for axis in invert(where) for name in groups[axis]] for groups in (before, after))
    tiles = e.transpose(e.reshape(stored, [parts[name] for name in old]), [old.index(name) for name in new])
    sizes = [functools.reduce(functools.partial(multiply, e), map(parts.__getitem__, after[a])) for a in invert(where)]
    y = e.reshape(tiles, sizes)
    y.shape = Shape(size if isinstance(size, int) else UNKNOWN for size in sizes)
    return e.transpose(y, where)
