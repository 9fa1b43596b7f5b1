"""The gradient of CudnnRNN. It runs the network again, for there is no reserve space to read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.numerics import sigmoid
from thawgraph.ops.recurrent.block_lstm import project, split_gates
from thawgraph.ops.recurrent.cudnn import layout_of, step
from thawgraph.ops.recurrent.cudnn_params import GATES, Direction, InputMode, Mode, Weights
from thawgraph.shapes import Shape

_INPUTS = "input: T, input_h: T, input_c: T, params: T"
_RESULTS = (
    "output: T, output_h: T, output_c: T,"
    " output_backprop: T, output_h_backprop: T, output_c_backprop: T, reserve_space: T"
)
_GRADIENTS = "input_backprop: T, input_h_backprop: T, input_c_backprop: T, params_backprop: T"


class _Pass:
    """One layer in one direction: run forwards, with the state before each step kept for the way back."""

    def __init__(
        self, mode: str, weights: Weights, x: Array, state: list[Array], lengths: Array, backwards: bool
    ) -> None:
        self.mode, self.weights, self.x = mode, weights, x
        self.from_input = project(x, weights.for_input.T) + weights.input_bias
        self.output = np.zeros((len(x), *state[0].shape), x.dtype)
        self.history = []
        for t in range(len(x))[:: -1 if backwards else 1]:
            running, new = (t < lengths)[:, None], step(mode, weights, self.from_input[t], state)
            self.history.append((t, running, state, new))
            self.output[t] = np.where(running, new[0], 0)
            state = [np.where(running, *pair) for pair in zip(new, state, strict=True)]

    def back(self, dy: Array, d_state: list[Array], d_params: Array, places: Weights) -> tuple[Array, list[Array]]:
        """Return the gradients of the input and the first state. Add those of the weights at their places."""
        by_input, by_state = np.zeros_like(self.from_input), np.zeros_like(self.from_input)
        before = np.zeros_like(self.output)
        for t, running, state, new in reversed(self.history):
            dh, *dc = (np.where(running, part, 0) for part in (d_state[0] + dy[t], *d_state[1:]))
            from_state = state[0] @ self.weights.for_state.T + self.weights.state_bias
            if self.mode == "gru":
                by_input[t], by_state[t], direct = _gru_back(self.from_input[t], from_state, state[0], dh)
            elif self.mode == "lstm":
                gates = split_gates(self.from_input[t] + from_state, GATES["lstm"])
                if self.weights.projection is not None:
                    d_params[places.projection] += dh.T @ (sigmoid(gates["o"]) * np.tanh(new[1]))
                    dh = dh @ self.weights.projection
                by_input[t], direct = _lstm_back(gates, state[1], new[1], dh, dc[0])
            else:
                by_input[t], direct = dh * (1 - new[0] ** 2 if self.mode == "rnn_tanh" else new[0] > 0), [0]
            if self.mode != "gru":
                by_state[t] = by_input[t]
            before[t], earlier = state[0], [direct[0] + by_state[t] @ self.weights.for_state, *direct[1:]]
            d_state = [np.where(running, *pair) for pair in zip(earlier, d_state, strict=True)]
        d_params[places.for_input] = np.tensordot(by_input, self.x, ([0, 1], [0, 1]))
        d_params[places.for_state] = np.tensordot(by_state, before, ([0, 1], [0, 1]))
        d_params[places.input_bias], d_params[places.state_bias] = by_input.sum((0, 1)), by_state.sum((0, 1))
        return project(by_input, self.weights.for_input), d_state


def _gru_back(from_input: Array, from_state: Array, state: Array, dh: Array) -> tuple[Array, Array, list[Any]]:
    """Return the gradients of the two sets of logits, and what reaches the state directly."""
    x, h = split_gates(from_input, GATES["gru"]), split_gates(from_state, GATES["gru"])
    reset, update = sigmoid(x["r"] + h["r"]), sigmoid(x["z"] + h["z"])
    candidate = np.tanh(x["h"] + reset * h["h"])
    d_candidate = dh * (1 - update) * (1 - candidate**2)
    d_gates = [d_candidate * h["h"] * reset * (1 - reset), dh * (state - candidate) * update * (1 - update)]
    return np.hstack([*d_gates, d_candidate]), np.hstack([*d_gates, d_candidate * reset]), [dh * update]


def _lstm_back(gates: dict[str, Array], c_before: Array, c: Array, dh: Array, dc: Array) -> tuple[Array, list[Any]]:
    (i, f, o), candidate, squashed = (sigmoid(gates[gate]) for gate in "ifo"), np.tanh(gates["c"]), np.tanh(c)
    dc = dc + dh * o * (1 - squashed**2)
    d_logits = dc * candidate * i * (1 - i), dc * c_before * f * (1 - f), dc * i * (1 - candidate**2)
    return np.hstack([*d_logits, dh * squashed * o * (1 - o)]), [0, dc * f]


def _gradients(
    inputs: Sequence[Array], dys: Sequence[Array], lengths: Array, mode: str, *options: Any
) -> tuple[Array, ...]:
    (x, h, c, params), (dy, *d_finals) = inputs, dys
    states = [h, c] if mode == "lstm" else [h]
    layout = layout_of(x.shape[2], [Shape(state.shape) for state in states], mode, *options)
    stack: list[list[_Pass]] = []
    for layer in layout.layers(params):
        first = len(stack) * layout.directions
        stack.append([_Pass(mode, w, x, [s[first + i] for s in states], lengths, bool(i)) for i, w in enumerate(layer)])
        x = np.concatenate([one.output for one in stack[-1]], 2)
    d_states, d_params = [np.zeros_like(h), np.zeros_like(c)], np.zeros_like(params)
    for depth, places in reversed(list(enumerate(layout.layers(np.arange(layout.size))))):
        dxs = []
        for i, (one, part) in enumerate(zip(stack[depth], np.split(dy, layout.directions, 2), strict=True)):
            cell = depth * layout.directions + i
            dx, d_first = one.back(part, [d[cell] for d in d_finals[: len(states)]], d_params, places[i])
            dxs.append(dx)
            for whole, gradient in zip(d_states, d_first, strict=False):
                whole[cell] = gradient
        dy = np.sum(dxs, 0)
    return dy, *d_states, d_params


def _input_shapes(*inputs: Facts) -> tuple[Shape, ...]:
    return tuple(x.shape for x in inputs[:4])


def _whole_sequences(
    *inputs: Array,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
) -> tuple[Array, ...]:
    lengths = np.full(inputs[0].shape[1], len(inputs[0]))
    return _gradients(inputs[:4], inputs[7:10], lengths, rnn_mode, input_mode, direction, dropout)


for _version, _reserve in (("", ""), ("V2", ", host_reserved: int8")):
    op(
        f"CudnnRNNBackprop{_version}",
        f"{_INPUTS}, {_RESULTS}{_reserve} -> {_GRADIENTS}",
        ignored="seed seed2",
        widen=True,
    )(_whole_sequences).shape(_input_shapes)


@op(
    "CudnnRNNBackpropV3",
    f"{_INPUTS}, sequence_lengths: int32, {_RESULTS}, host_reserved: int8 -> {_GRADIENTS}",
    ignored="seed seed2 num_proj",
    widen=True,
)
def backprop_v3(
    *inputs: Array,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    time_major: bool = True,
) -> tuple[Array, ...]:
    def arranged(sequence: Array, h: Array, c: Array) -> list[Array]:
        """Swap time and batch. The states keep their memory, as in the forward op."""
        if time_major:
            return [sequence, h, c]
        return [sequence.swapaxes(0, 1), *(s.reshape(s.swapaxes(0, 1).shape) if s.ndim == 3 else s for s in (h, c))]

    given, dys = [*arranged(*inputs[:3]), inputs[3]], arranged(*inputs[8:11])
    *others, d_params = _gradients(given, dys, inputs[4], rnn_mode, input_mode, direction, dropout)
    return *arranged(*others), d_params


backprop_v3.shape(_input_shapes)
