"""Comparisons, logical operators, and choosing by a condition."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.math.families import Function, binary, broadcast_shape, chain_rule, unary
from thawgraph.shapes import ANY_SHAPE, SCALAR, UNKNOWN, Shape, differ

_COMPARISON = "x: T, y: T -> z: bool"
_PREDICATE = "x: T -> y: bool"
_SELECTION = "condition: bool, t: T, e: T -> output: T"
_SHORT_INTEGERS = (dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16)


def _comparing(onnx_op: str) -> Callable[[Emitter, Symbol, Symbol], Symbol]:
    def lower(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
        dtype = dtypes.int32 if x.dtype in _SHORT_INTEGERS else x.dtype
        return getattr(e, onnx_op)(e.cast(x, dtype), e.cast(y, dtype))

    return lower


binary("Less", np.less, _comparing("Less"), _COMPARISON)
binary("LessEqual", np.less_equal, _comparing("LessOrEqual"), _COMPARISON)
binary("Greater", np.greater, _comparing("Greater"), _COMPARISON)
binary("GreaterEqual", np.greater_equal, _comparing("GreaterOrEqual"), _COMPARISON)

binary("LogicalAnd", np.logical_and, "And", "x: bool, y: bool -> z: bool")
binary("LogicalOr", np.logical_or, "Or", "x: bool, y: bool -> z: bool")
unary("LogicalNot", np.logical_not, "Not", "x: bool -> y: bool")

unary("IsNan", np.isnan, "IsNaN", _PREDICATE)
unary("IsInf", np.isinf, "IsInf", _PREDICATE)
unary("IsFinite", np.isfinite, lambda e, x: e.Less(e.Abs(x), np.inf), _PREDICATE)


def _broadcasts(x: Shape, y: Shape) -> bool | None:
    """Whether two shapes broadcast, or None where only the run can tell."""
    if x.rank is None or y.rank is None:
        return True if 0 in (x.rank, y.rank) else None
    pairs = [pair for pair in zip(x[::-1], y[::-1], strict=False) if 1 not in pair]
    if any(itertools.starmap(differ, pairs)):
        return False
    return None if any(UNKNOWN in pair for pair in pairs) else True


def _equality(name: str, compare: Function, is_negated: bool) -> None:
    """Without `incompatible_shape_error`, tensors whose shapes do not broadcast are simply unequal."""

    @op(name, _COMPARISON, widen=True)
    def kernel(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Array | bool:
        if incompatible_shape_error or _broadcasts(Shape(x.shape), Shape(y.shape)):
            return compare(x, y)
        return is_negated

    @kernel.shape
    def _(x: Facts, y: Facts, *, incompatible_shape_error: bool) -> Shape:
        if broadcasts := incompatible_shape_error or _broadcasts(x.shape, y.shape):
            return broadcast_shape(x, y)
        return ANY_SHAPE if broadcasts is None else SCALAR

    @kernel.lower
    def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
        if _broadcasts(x.shape, y.shape) is False:
            raise Decline("the shapes do not broadcast")
        equal = _comparing("Equal")(e, x, y)
        return e.Not(equal) if is_negated else equal


_equality("Equal", np.equal, is_negated=False)
_equality("NotEqual", np.not_equal, is_negated=True)


@composite("ApproximateEqual", _COMPARISON)
def approximate_equal(b: Builder, x: Value, y: Value, *, tolerance: float = 1e-5) -> Value:
    return b.LessEqual(b.Abs(b.Sub(x, y)), tolerance)


@op("SelectV2", _SELECTION)
def select_v2(condition: Array, chosen: Array, other: Array) -> Array:
    return np.where(condition, chosen, other)


select_v2.shape(broadcast_shape)
chain_rule(
    select_v2,
    None,
    lambda b, condition, t, e, y, dy: b.SelectV2(condition, dy, 0),
    lambda b, condition, t, e, y, dy: b.SelectV2(condition, 0, dy),
)


@select_v2.lower
def _choose(e: Emitter, condition: Symbol, chosen: Symbol, other: Symbol) -> Symbol:
    if chosen.dtype is dtypes.bool_:
        return e.Or(e.And(condition, chosen), e.And(e.Not(condition), other))
    return e.Where(condition, chosen, other)


@op("Select", _SELECTION)
def select(condition: Array, chosen: Array, other: Array) -> Array:
    """A vector of conditions picks whole rows, where `SelectV2` would broadcast it along the last axis."""
    if condition.ndim == 0:
        return chosen if condition else other
    return np.where(condition.reshape(condition.shape + (1,) * (chosen.ndim - condition.ndim)), chosen, other)


@select.shape
def _(condition: Facts, chosen: Facts, other: Facts) -> Shape:
    shape = chosen.shape.merge(other.shape)
    if not condition.shape.rank:
        return shape
    if condition.shape.rank > 1:
        return shape.merge(condition.shape)
    if shape.rank == 0 or differ(shape[0], condition.shape[0]):
        raise InvalidArgumentError(f"the condition {condition.shape} must have one entry for each row of {shape}")
    return shape.merge((*condition.shape, *shape[1:]))


@select.lower
def _(e: Emitter, condition: Symbol, chosen: Symbol, other: Symbol) -> Symbol:
    if len(condition.shape) > 1:
        return _choose(e, *guards.alike(e, [condition, chosen, other]))
    chosen, other = guards.alike(e, [chosen, other])
    if len(condition.shape) == 1:
        if e.guards_shapes:
            condition = guards.with_sizes(e, condition, {0: e.dim(other if chosen.shape.rank is None else chosen, 0)})
        condition = e.unsqueeze(condition, range(1, len(chosen.shape.merge(other.shape))))
    return _choose(e, condition, chosen, other)


select.grad("t")(lambda b, node, dy: b.Select(node.inputs[0], dy, b.ZerosLike(dy)))
select.grad("e")(lambda b, node, dy: b.Select(node.inputs[0], b.ZerosLike(dy), dy))
