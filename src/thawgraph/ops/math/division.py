"""Quotients and remainders, rounded down or toward zero."""

from __future__ import annotations

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ops.calculus import indicator
from thawgraph.ops.math.families import Function, binary
from thawgraph.ops.numerics import divide_towards_zero


def _holds_integers(x: Array) -> bool:
    return x.dtype.kind in "iuO"  # objects are partly known shapes


def _divisor(x: Array, y: Array) -> Array:
    if _holds_integers(y) and x.size and np.any(y == 0):
        raise InvalidArgumentError("integer division by zero")
    return y


def _safe_divisor(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    """The processor traps on an integer divided by 0, and on the lowest one divided by -1."""
    if not y.dtype.is_integer:
        return y
    if e.is_export and (y.const is None or np.isin(y.const, (0, -1)).any()):
        is_bad = e.Equal(y, 0)
        if y.dtype.kind == "int":
            is_bad = e.Or(is_bad, e.And(e.Equal(y, -1), e.Equal(x, int(np.iinfo(x.dtype.numpy).min))))
        return e.fail_if(is_bad, y)
    if y.const is None:
        return e.fail_if(e.Or(e.Equal(y, 0), e.Equal(y, -1)), y)
    if np.isin(y.const, (0, -1)).any():
        raise Decline("the engine cannot divide integers by 0 or -1")
    return y


def _divide(x: Array, y: Array) -> Array:
    return divide_towards_zero(x, _divisor(x, y)) if _holds_integers(x) else x / y


def _quotient_rule(division: str) -> tuple[Function, Function]:
    return (
        lambda b, x, y, z, dz: getattr(b, division)(dz, y),
        lambda b, x, y, z, dz: b.Mul(dz, getattr(b, division)(b.Neg(z), y)),
    )


binary("Div RealDiv", _divide, lambda e, x, y: e.Div(x, _safe_divisor(e, x, y)), grads=_quotient_rule("RealDiv"))
binary(
    "DivNoNan",
    lambda x, y: np.where(y == 0, 0, x / y),
    lambda e, x, y: e.Where(e.Equal(y, 0), 0, e.Div(x, y)),
    grads=_quotient_rule("DivNoNan"),
)
binary(
    "Xdivy",
    lambda x, y: np.where(x == 0, x, x / y),
    lambda e, x, y: e.Where(e.Equal(x, 0), 0, e.Div(x, y)),
    grads=(
        lambda b, x, y, z, dz: b.Mul(dz, b.Xdivy(indicator(b, b.NotEqual(x, 0), x), y)),
        lambda b, x, y, z, dz: b.Mul(dz, b.Xdivy(b.Neg(x), b.Square(y))),
    ),
)


# Quotients of floats are not widened: TensorFlow rounds them to the input's type before it drops the fraction.
def _floor_divide(x: Array, y: Array) -> Array:
    return x // _divisor(x, y) if _holds_integers(x) else np.floor(x / y)


def _truncate_divide(x: Array, y: Array) -> Array:
    return _divide(x, y) if _holds_integers(x) else np.trunc(x / y)


@binary("FloorDiv", _floor_divide, widen=False, on_shapes=True).no_grad().lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    if x.dtype.is_floating:
        return e.Floor(e.Div(x, y))
    y = _safe_divisor(e, x, y)
    quotient = e.Div(x, y)
    product = e.Mul(quotient, y)
    if y.const is not None and (y.const > 0).all():
        was_rounded_up = e.Less(x, product)
    else:
        was_rounded_up = e.Not(e.Equal(e.Sub(x, product), e.Mod(x, y)))
    return e.Sub(quotient, e.cast(was_rounded_up, x.dtype))


@binary("TruncateDiv", _truncate_divide, widen=False).no_grad().lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    quotient = e.Div(x, _safe_divisor(e, x, y))
    return e.Where(e.Less(quotient, 0), e.Ceil(quotient), e.Floor(quotient)) if x.dtype.is_floating else quotient


def _remainder_rule(division: str) -> tuple[Function, Function]:
    return lambda b, x, y, z, dz: dz, lambda b, x, y, z, dz: b.Mul(dz, b.Neg(getattr(b, division)(x, y)))


@binary("FloorMod", lambda x, y: np.mod(x, _divisor(x, y)), grads=_remainder_rule("FloorDiv")).lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    if not x.dtype.is_floating:
        return e.Mod(x, _safe_divisor(e, x, y))
    remainder = e.Mod(x, y, fmod=1)
    has_wrong_sign = e.Less(e.Mul(remainder, e.Sign(y)), 0)
    return e.Where(has_wrong_sign, e.Add(remainder, y), remainder)


@binary("Mod TruncateMod", lambda x, y: np.fmod(x, _divisor(x, y)), grads=_remainder_rule("TruncateDiv")).lower
def _(e: Emitter, x: Symbol, y: Symbol) -> Symbol:
    if x.dtype.is_floating:
        return e.Mod(x, y, fmod=1)
    y = _safe_divisor(e, x, y)
    return e.Sub(x, e.Mul(e.Div(x, y), y))  # the engine's fmod would round large integers
