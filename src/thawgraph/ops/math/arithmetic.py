"""Sums, products, powers and extremes of tensors, element by element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.math.families import Function, binary, chain_rule
from thawgraph.shapes import Shape


def _unchanged(b: Builder, x: Value, y: Value, z: Value, dz: Value) -> Value:
    return dz


def _to_winner(comparison: str) -> tuple[Function, Function]:
    """The first operand wins a tie."""
    return (
        lambda b, x, y, z, dz: b.SelectV2(getattr(b, comparison)(x, y), dz, 0),
        lambda b, x, y, z, dz: b.SelectV2(getattr(b, comparison)(x, y), 0, dz),
    )


def _over_squared_length(b: Builder, dz: Value, x: Value, y: Value) -> Value:
    return b.RealDiv(dz, b.AddV2(b.Square(x), b.Square(y)))


binary("Add AddV2", np.add, "Add", on_shapes=True, grads=(_unchanged, _unchanged))
binary("Sub", np.subtract, "Sub", on_shapes=True, grads=(_unchanged, lambda b, x, y, z, dz: b.Neg(dz)))
binary(
    "Mul",
    np.multiply,
    "Mul",
    on_shapes=True,
    grads=(lambda b, x, y, z, dz: b.Mul(dz, y), lambda b, x, y, z, dz: b.Mul(dz, x)),
)
binary("Maximum", np.maximum, "Max", grads=_to_winner("GreaterEqual"))
binary("Minimum", np.minimum, "Min", grads=_to_winner("LessEqual"))
binary(
    "MulNoNan",
    lambda x, y: np.where(y == 0, 0, x * y),
    lambda e, x, y: _scale(e, y, x),
    grads=(lambda b, x, y, z, dz: b.MulNoNan(dz, y), lambda b, x, y, z, dz: b.MulNoNan(x, dz)),
)
binary(
    "Xlogy",
    lambda x, y: np.where(x == 0, x, x * np.log(y)),
    lambda e, x, y: _scale(e, x, e.Log(y)),
    grads=(
        lambda b, x, y, z, dz: b.Mul(dz, b.Log(y)),
        lambda b, x, y, z, dz: b.Mul(dz, b.Xdivy(x, y)),
    ),
)
binary(
    "Xlog1py",
    lambda x, y: np.where(x == 0, x, x * np.log1p(y)),
    grads=(
        lambda b, x, y, z, dz: b.Mul(dz, b.Log1p(y)),
        lambda b, x, y, z, dz: b.Mul(dz, b.Xdivy(x, b.AddV2(y, 1))),
    ),
)


def _emit_atan2(e: Emitter, y: Symbol, x: Symbol) -> Symbol:
    def is_negative(z: Symbol) -> Symbol:  # as minus zero is too
        return e.Or(e.Less(z, 0), e.Less(e.Reciprocal(z), 0))

    rise, run = e.Abs(y), e.Abs(x)
    is_level = e.And(e.Equal(rise, 0), e.Equal(run, 0))
    angle = e.Atan(e.Where(is_level, rise, e.Where(e.Equal(rise, run), 1, e.Div(rise, run))))
    angle = e.Where(is_negative(x), e.Sub(np.pi, angle), angle)
    return e.Mul(angle, e.Sub(1, e.Mul(e.cast(is_negative(y), y.dtype), 2)))


binary(
    "Atan2",
    np.arctan2,
    ports="y: T, x: T -> z: T",
    grads=(
        lambda b, y, x, z, dz: b.Mul(x, _over_squared_length(b, dz, x, y)),
        lambda b, y, x, z, dz: b.Mul(b.Neg(y), _over_squared_length(b, dz, x, y)),
    ),
).export(_emit_atan2)
binary(
    "NextAfter",
    np.nextafter,
    ports="x1: T, x2: T -> output: T",
    grads=(_unchanged, lambda b, x, y, z, dz: b.ZerosLike(dz)),
)


def _scale(e: Emitter, factor: Symbol, x: Symbol) -> Symbol:
    """Multiply, with zero wherever the factor is zero."""
    return e.Where(e.Equal(factor, 0), 0, e.Mul(factor, x))


def _squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    return difference * (np.conj(difference) if x.dtype.kind == "c" else difference)


def _twice_the_gap(b: Builder, x: Value, y: Value, z: Value, dz: Value) -> Value:
    return b.Mul(b.Mul(dz, 2), b.Sub(x, y))


@binary(
    "SquaredDifference", _squared_difference, grads=(_twice_the_gap, lambda b, *rest: b.Neg(_twice_the_gap(b, *rest)))
).lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    difference = e.Sub(x, y)
    return e.Mul(difference, difference)


def _power(x: Array, y: Array) -> Array:
    if y.dtype.kind == "f" and y.shape == () and float(y) in (2, 3):  # far quicker than pow(), and GELU needs it
        return x * x if y == 2 else x * x * x
    if y.dtype.kind == "i" and x.size and (y < 0).any():
        raise InvalidArgumentError(f"integers cannot be raised to the negative power {y.min()}")
    return np.power(x, y)


def _base_gradient(b: Builder, x: Value, y: Value, z: Value, dz: Value) -> Value:
    is_square = y.const is not None and y.const.shape == () and y.const == 2
    return b.Mul(b.Mul(dz, y), x if is_square else b.Pow(x, b.Sub(y, 1)))


def _exponent_gradient(b: Builder, x: Value, y: Value, z: Value, dz: Value) -> Value:
    """It is zero where the base has no logarithm."""
    has_logarithm = b.NotEqual(x, 0) if x.dtype.is_complex else b.Greater(x, 0)
    return b.Mul(b.Mul(dz, z), b.Log(b.SelectV2(has_logarithm, x, 1)))


@binary("Pow", _power, grads=(_base_gradient, _exponent_gradient)).lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    if not x.dtype.is_floating:
        raise Decline("the engine rounds powers of integers")
    return e.Pow(x, y)


@op("AddN", "inputs: N*T -> sum: T", widen=True)
def add_n(inputs: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, inputs)


@add_n.shape
def _(inputs: Sequence[Facts]) -> Shape:
    return functools.reduce(Shape.merge, (x.shape for x in inputs))


@add_n.lower
def _(e: Emitter, inputs: Sequence[Symbol]) -> Symbol:
    return functools.reduce(e.Add, guards.alike(e, inputs))


@composite("AccumulateNV2", "inputs: N*T -> sum: T", ignored="shape")
def accumulate_n(b: Builder, inputs: Sequence[Value]) -> Value:
    return b.AddN(inputs)


@add_n.grad("inputs", raw=True)
@accumulate_n.grad("inputs", raw=True)
def _(b: Builder, node: Node, dy: Gradient) -> list[Gradient]:
    return [dy] * len(node.inputs)


@op("ClipByValue", "t: T, clip_value_min: T, clip_value_max: T -> output: T", widen=True)
def clip_by_value(x: Array, low: Array, high: Array) -> Array:
    return np.maximum(np.minimum(x, high), low)


@clip_by_value.shape
def _(x: Facts, low: Facts, high: Facts) -> Shape:
    for bound in (low, high):
        if bound.shape.rank and not bound.shape.admits(x.shape):
            raise InvalidArgumentError(f"a bound must be a scalar or have the shape {x.shape}, but has {bound.shape}")
    return x.shape


@clip_by_value.lower
def _(e: Emitter, x: Symbol, low: Symbol, high: Symbol) -> Symbol:
    if e.guards_shapes and None in (low.shape.rank, high.shape.rank):
        raise Decline("the bounds may or may not be scalars")
    if high.shape.rank:
        x, high = guards.alike(e, [x, high])
    if low.shape.rank:
        x, low = guards.alike(e, [x, low])
    return e.Max(e.Min(x, high), low)


chain_rule(
    clip_by_value,
    lambda b, x, low, high, y, dy: b.SelectV2(b.LogicalOr(b.Less(x, low), b.Greater(x, high)), 0, dy),
    lambda b, x, low, high, y, dy: b.SelectV2(b.Less(x, low), dy, 0),
    lambda b, x, low, high, y, dy: b.SelectV2(b.Greater(x, high), dy, 0),
)
