"""Ops that pad the borders of a tensor, with a constant or with its mirror image."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import check_operands, pairs, zero
from thawgraph.ops.arrays.emitting import as_int64, with_rank
from thawgraph.ops.calculus import shape_of, vector_of
from thawgraph.shapes import UNKNOWN, Shape, known

MirrorMode = Literal["REFLECT", "SYMMETRIC"]


@op("Pad", "input: T, paddings: Tpaddings -> output: T")
def pad(x: Array, paddings: Array) -> Array:
    return pad_v2(x, paddings, zero(x.dtype))


@pad.shape
def _padded(x: Facts, paddings: Facts) -> Shape:
    if paddings.shape.with_rank(2)[0] is UNKNOWN:
        return Shape.of_rank(len(x.shape))
    amounts = pairs(paddings if paddings.shape.is_static else _with_two_columns(paddings))
    return Shape(size + sum(pair) for size, pair in zip(x.shape.with_rank(len(amounts)), amounts, strict=True))


def _with_two_columns(paddings: Facts) -> Facts:
    return Facts(paddings.dtype, paddings.shape.replace(1, 2))


@pad.lower
def emit_pad(e: Emitter, x: Symbol, paddings: Symbol, value: Symbol | None = None) -> Symbol:
    x = with_rank(e, x, known(paddings.shape[0]))
    return e.pad(x, _not_negative(e, paddings), value)


def _not_negative(e: Emitter, paddings: Symbol) -> Symbol:
    if paddings.const is not None:
        return paddings
    amounts = as_int64(e, paddings)
    return e.fail_if(e.Less(amounts, 0), amounts)


@op("PadV2", "input: T, paddings: Tpaddings, constant_values: T -> output: T")
def pad_v2(x: Array, paddings: Array, constant_values: Array) -> Array:
    if not paddings.any():
        return x
    check_operands(pad, x, paddings)
    spans = list(zip(x.shape, paddings.tolist(), strict=True))
    shape = [before + size + after for size, (before, after) in spans]
    reserve(math.prod(shape) * x.itemsize, "the padded input")  # other kernels call this one
    y = np.full(shape, constant_values, x.dtype)
    y[tuple(slice(before, before + size) for size, (before, _) in spans)] = x
    return y


@pad_v2.shape
def _(x: Facts, paddings: Facts, constant_values: Facts) -> Shape:
    constant_values.shape.with_rank(0)
    return _padded(x, paddings)


pad_v2.lower(emit_pad)


@pad.grad("input")
@pad_v2.grad("input")
def _(b: Builder, node: Node, dy: Value) -> Value:
    x, paddings = node.inputs[:2]
    if paddings.const is not None and x.shape.rank is not None:
        before, after = paddings.const.T.tolist()
        sizes = [-1 if size is UNKNOWN and not end else size for size, end in zip(x.shape, after, strict=True)]
        if UNKNOWN not in sizes:
            return b.Slice(dy, vector_of(b, before), vector_of(b, map(known, sizes)))
    return b.Slice(dy, b.Unpack(paddings, num=2, axis=1)[0], shape_of(b, x, paddings.dtype))


@op("MirrorPad", "input: T, paddings: Tpaddings -> output: T")
def mirror_pad(x: Array, paddings: Array, *, mode: MirrorMode) -> Array:
    check_operands(mirror_pad, x, paddings, mode=mode)
    if not paddings.any():
        return x
    return np.pad(x, paddings, "reflect" if mode == "REFLECT" else "symmetric")


@mirror_pad.shape
def _(x: Facts, paddings: Facts, *, mode: str) -> Shape:
    after = _padded(x, paddings)
    if paddings.const is not None:
        _check_mirror(x.shape.with_rank(len(after)), paddings.const, mode)
    return after


def _check_mirror(inner: Shape, paddings: Array, mode: str) -> None:
    spare = int(mode == "REFLECT")  # the border itself is not repeated
    if any(max(pair) > size - spare for size, pair in zip(inner, paddings.tolist(), strict=True)):
        raise InvalidArgumentError(f"the shape {inner} is too small to mirror {paddings.tolist()} in mode {mode}")


@mirror_pad.lower
def _(e: Emitter, x: Symbol, paddings: Symbol, *, mode: str) -> Symbol:
    x = with_rank(e, x, known(paddings.shape[0]))
    spare = int(mode == "REFLECT")
    if paddings.const is not None:
        x = guards.at_least(e, x, {axis: max(pair) + spare for axis, pair in enumerate(paddings.const.tolist())})
    elif e.guards_shapes:
        x = guards.unless(e, e.Less(e.Unsqueeze(e.Sub(e.shape_of(x), spare), [1]), as_int64(e, paddings)), x)
    if mode == "REFLECT":
        return e.pad(x, _not_negative(e, paddings), mode="reflect")
    if (paddings.value() <= 1).all():
        return e.pad(x, paddings, mode="edge")
    for axis, (before, after) in enumerate(paddings.value().tolist()):
        head, tail = (
            [e.take(x, e.constant(picks, dtypes.int64), axis)] if picks else []
            for picks in (range(before - 1, -1, -1), range(-1, -1 - after, -1))
        )
        x = e.concat([*head, x, *tail], axis)
    return x


@op("MirrorPadGrad", "input: T, paddings: Tpaddings -> output: T", widen=True)
def mirror_pad_grad(dy: Array, paddings: Array, *, mode: MirrorMode) -> Array:
    check_operands(mirror_pad_grad, dy, paddings, mode=mode)
    spare = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(paddings.tolist()):
        if before or after:
            rows = np.moveaxis(dy, axis, 0)
            size = len(rows) - before - after
            inner = rows[before : before + size].copy(order="K")
            inner[spare : spare + before] += rows[:before][::-1]
            inner[size - spare - after : size - spare] += rows[before + size :][::-1]
            dy = np.moveaxis(inner, 0, axis)
    return dy


@mirror_pad_grad.shape
def _(dy: Facts, paddings: Facts, *, mode: str) -> Shape:
    amounts = pairs(paddings)
    inner = Shape(size - sum(pair) for size, pair in zip(dy.shape.with_rank(len(amounts)), amounts, strict=True))
    if 0 in inner:
        raise InvalidArgumentError(f"the paddings {amounts} leave nothing of shape {dy.shape}")
    if paddings.const is not None:
        _check_mirror(inner, paddings.const, mode)
    return inner


mirror_pad.grad("input")(lambda b, node, dy, *, mode: b.MirrorPadGrad(dy, node.inputs[1], mode=mode))
mirror_pad_grad.grad("input")(lambda b, node, ddx, *, mode: b.MirrorPad(ddx, node.inputs[1], mode=mode))
