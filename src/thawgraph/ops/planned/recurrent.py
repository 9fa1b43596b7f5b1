"""Whole LSTM and GRU layers, recovered from loops. Inputs are [time, batch, features]; weights are as ONNX has them.

Where `lengths` is given, a sequence's state stops changing at its length, and its later outputs are zeros.
With `hard`, gates are clipped to [0, 1] in place of the sigmoid.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.numerics import sigmoid
from thawgraph.shapes import Shape, merge_dims

_PORTS = "x: T, input_weights: T, state_weights: T, bias: T, initial: S*T, lengths: N*int32 -> y: T, final: S*T"
_Step = Callable[[Array, list[Array]], list[Array]]


def _gate(x: Array, hard: bool) -> Array:
    return x.clip(0, 1) if hard else sigmoid(x)


def _unroll(step: _Step, projected: Array, states: list[Array], lengths: Sequence[Array]) -> tuple[Array, list[Array]]:
    y = np.zeros((len(projected), *states[0].shape), projected.dtype)
    for time, row in enumerate(projected):
        running = (time < lengths[0])[:, None] if lengths else True
        following = step(row, states)
        y[time] = np.where(running, following[0], 0)
        states = [np.where(running, new, old) for new, old in zip(following, states, strict=True)]
    return y, states


@op("_Lstm", _PORTS)
def lstm(
    x: Array, w: Array, r: Array, bias: Array, initial: list[Array], lengths: list[Array], *, hard: bool
) -> tuple[Array, list[Array]]:
    """The states are h and c; the gates are input, output, forget and cell."""

    def step(row: Array, states: list[Array]) -> list[Array]:
        i, o, f, g = np.split(row + states[0] @ r.T, 4, axis=1)
        c = _gate(f, hard) * states[1] + _gate(i, hard) * np.tanh(g)
        return [_gate(o, hard) * np.tanh(c), c]

    return _unroll(step, x @ w.T + bias.reshape(2, -1).sum(0), initial, lengths)


@op("_Gru", _PORTS)
def gru(
    x: Array,
    w: Array,
    r: Array,
    bias: Array,
    initial: list[Array],
    lengths: list[Array],
    *,
    reset_after: bool,
    hard: bool,
) -> tuple[Array, list[Array]]:
    """The gates are update, reset and candidate; `bias` holds the input's three, then the state's."""
    input_bias, state_bias = bias.reshape(2, -1)
    (r_z, r_r, r_h), (b_z, b_r, b_h) = np.split(r, 3), np.split(state_bias, 3)

    def step(row: Array, states: list[Array]) -> list[Array]:
        (h,), (x_z, x_r, x_h) = states, np.split(row, 3, axis=1)
        z, reset = _gate(x_z + h @ r_z.T + b_z, hard), _gate(x_r + h @ r_r.T + b_r, hard)
        recalled = reset * (h @ r_h.T + b_h) if reset_after else (reset * h) @ r_h.T + b_h
        return [z * h + (1 - z) * np.tanh(x_h + recalled)]

    return _unroll(step, x @ w.T + input_bias, initial, lengths)


@lstm.shape
@gru.shape
def _(
    x: Facts, w: Facts, r: Facts, bias: Facts, initial: list[Facts], lengths: list[Facts]
) -> tuple[Shape, list[Shape]]:
    time, batch, features = x.shape.with_rank(3)
    merge_dims(features, w.shape[1], "sizes of the input and its weights")
    state = Shape((batch, r.shape[1]))
    for facts in initial:
        state = state.merge(facts.shape)
    for facts in lengths:
        facts.shape.merge(state[:1])
    return Shape((time, *state)), [state] * len(initial)


def _lower(
    e: Emitter,
    name: str,
    x: Symbol,
    weights: Sequence[Symbol],
    initial: list[Symbol],
    lengths: list[Symbol],
    **attrs: Any,
) -> tuple[Symbol, list[Symbol]]:
    time, batch = (e.vector([e.dim(x, axis)]) for axis in (0, 1))
    limits = None
    if lengths:
        limits = e.Min(e.Max(lengths[0], 0), e.cast(time, lengths[0].dtype))
    if not x.shape.is_static or x.shape.size == 0:
        # The engine is not safe on empty input. This Reshape fails on it, and the kernel takes over.
        x = e.Reshape(x, e.vector([time, batch, -1]), allowzero=1)
    operands = [x, *(e.unsqueeze(w, [0]) for w in weights), limits, *(e.unsqueeze(state, [0]) for state in initial)]
    y, *finals = e.emit(name, operands, 1 + len(initial), hidden_size=weights[1].shape[1], **attrs)
    finals = [e.Squeeze(final, [0]) for final in finals]
    if limits is not None:  # for an empty sequence the engine gives zeros, not the initial state
        is_empty = e.Unsqueeze(e.Equal(limits, 0), [1])
        finals = [e.Where(is_empty, first, final) for first, final in zip(initial, finals, strict=True)]
    return e.Squeeze(y, [1]), finals


def _activations(hard: bool, tanh_count: int) -> dict[str, Any]:
    names = ["HardSigmoid", *["Tanh"] * tanh_count]
    return {"activations": names, "activation_alpha": [1.0], "activation_beta": [0.0]} if hard else {}


@lstm.lower
def _(
    e: Emitter,
    x: Symbol,
    w: Symbol,
    r: Symbol,
    bias: Symbol,
    initial: list[Symbol],
    lengths: list[Symbol],
    *,
    hard: bool,
) -> tuple[Symbol, list[Symbol]]:
    return _lower(e, "LSTM", x, (w, r, bias), initial, lengths, **_activations(hard, 2))


@gru.lower
def _(
    e: Emitter,
    x: Symbol,
    w: Symbol,
    r: Symbol,
    bias: Symbol,
    initial: list[Symbol],
    lengths: list[Symbol],
    *,
    reset_after: bool,
    hard: bool,
) -> tuple[Symbol, list[Symbol]]:
    return _lower(
        e, "GRU", x, (w, r, bias), initial, lengths, linear_before_reset=int(reset_after), **_activations(hard, 1)
    )
