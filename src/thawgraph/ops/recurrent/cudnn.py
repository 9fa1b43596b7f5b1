"""CudnnRNN on the CPU. All three versions become one internal, time-major op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.calculus import options_of
from thawgraph.ops.numerics import sigmoid
from thawgraph.ops.recurrent.block_lstm import project, split_gates
from thawgraph.ops.recurrent.cudnn_params import GATES, Direction, InputMode, Layout, Mode, Weights
from thawgraph.shapes import UNKNOWN, Dim, Shape, exact_div, known, merge_dims

_INPUTS = "input: T, input_h: T, input_c: T, params: T"
_OUTPUTS = "output: T, output_h: T, output_c: T, reserve_space: T"
_ONNX = {"lstm": ("LSTM", "iofc"), "gru": ("GRU", "zrh"), "rnn_tanh": ("RNN", "h"), "rnn_relu": ("RNN", "h")}


def step(mode: str, weights: Weights, from_input: Array, state: Sequence[Array]) -> list[Array]:
    """Return the next state: h, and for an LSTM c."""
    from_state = state[0] @ weights.for_state.T + weights.state_bias
    if mode == "gru":
        x, h = split_gates(from_input, GATES[mode]), split_gates(from_state, GATES[mode])
        candidate = np.tanh(x["h"] + sigmoid(x["r"] + h["r"]) * h["h"])
        return [candidate + sigmoid(x["z"] + h["z"]) * (state[0] - candidate)]
    logits = from_input + from_state
    if mode != "lstm":
        return [np.tanh(logits) if mode == "rnn_tanh" else np.maximum(logits, 0)]
    gates = split_gates(logits, GATES[mode])
    c = sigmoid(gates["f"]) * state[1] + sigmoid(gates["i"]) * np.tanh(gates["c"])
    output = sigmoid(gates["o"]) * np.tanh(c)
    return [output if weights.projection is None else output @ weights.projection.T, c]


def _scan(
    mode: str, weights: Weights, x: Array, state: list[Array], lengths: Array, backwards: bool
) -> tuple[Array, list[Array]]:
    from_input = project(x, weights.for_input.T) + weights.input_bias
    output, shortest = np.zeros((len(x), *state[0].shape), x.dtype), lengths.min(initial=len(x))
    for t in range(len(x))[:: -1 if backwards else 1]:
        new = step(mode, weights, from_input[t], state)
        if t < shortest:
            output[t], state = new[0], new
        else:
            running = (t < lengths)[:, None]
            output[t] = np.where(running, new[0], 0)
            state = [np.where(running, *pair) for pair in zip(new, state, strict=True)]
    return output, state


def layout_of(
    width: Dim, states: Sequence[Shape], mode: str, input_mode: str, direction: str, dropout: float
) -> Layout:
    cells, units, output = known(states[0][0]), known(states[-1][2]), known(states[0][2])
    layers = known(exact_div(cells, 2 if direction == "bidirectional" else 1))
    if dropout and layers > 1:
        raise UnsupportedError("dropout between layers uses cuDNN's random numbers; export with is_training=False")
    return Layout(layers, units, known(width), mode, input_mode, direction, 0 if output == units else output)


@op("_CudnnRNN", "input: T, states: N*T, params: T, lengths: M*int32 -> output: T, final_states: N*T", widen=True)
def recurrent_network(
    x: Array,
    states: Sequence[Array],
    params: Array,
    lengths: Sequence[Array],
    *,
    mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
) -> tuple[Array, list[Array]]:
    """`states` are h and, for an LSTM, c, each [layers * directions, batch, size]. `lengths` is optional."""
    layout = layout_of(x.shape[2], [Shape(state.shape) for state in states], mode, input_mode, direction, dropout)
    steps = lengths[0] if lengths else np.full(x.shape[1], len(x))
    if ((steps < 0) | (steps > len(x))).any():
        raise InvalidArgumentError(f"the sequence lengths {steps.tolist()} must lie between 0 and {len(x)}")
    finals: list[list[Array]] = []
    for layer in layout.layers(params):
        outputs = []
        for backwards, weights in enumerate(layer):
            output, final = _scan(mode, weights, x, [state[len(finals)] for state in states], steps, bool(backwards))
            outputs.append(output)
            finals.append(final)
        x = np.concatenate(outputs, 2)
    return x, [np.stack(parts) for parts in zip(*finals, strict=True)]


@recurrent_network.shape
def _(
    x: Facts, states: Sequence[Facts], params: Facts, lengths: Sequence[Facts], *, direction: str
) -> tuple[Shape, list[Shape]]:
    steps, batch, _ = x.shape.with_rank(3)
    for vector in lengths:
        batch = merge_dims(batch, vector.shape.with_rank(1)[0], "batch sizes of the input and the lengths")
    cells = states[0].shape.with_rank(3)[0]
    shapes = [state.shape.merge([cells, batch, UNKNOWN]) for state in states]
    return Shape((steps, shapes[0][1], shapes[0][2] * (2 if direction == "bidirectional" else 1))), shapes


@recurrent_network.lower
def _(
    e: Emitter,
    x: Symbol,
    states: Sequence[Symbol],
    params: Symbol,
    lengths: Sequence[Symbol],
    *,
    mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
) -> tuple[Symbol, list[Symbol]]:
    layout = layout_of(x.shape[2], [state.shape for state in states], mode, input_mode, direction, dropout)
    if layout.projected or 0 in x.shape:
        raise Decline("the engine's LSTM has no projection" if layout.projected else "the input is empty")
    (name, order), count, units = _ONNX[mode], layout.directions, known(states[0].shape[2])
    attrs: dict[str, Any] = {"hidden_size": units, "direction": "bidirectional" if count == 2 else "forward"}
    if mode == "gru":
        attrs["linear_before_reset"] = 1
    elif mode == "rnn_relu":
        attrs["activations"] = ["Relu"] * count
    rows = np.concatenate([np.arange(units) + GATES[mode].index(gate) * units for gate in order])
    output_dims, finals = [e.dim(x, 0), e.dim(x, 1), count * units], []
    for index, layer in enumerate(layout.layers(params.value())):
        weights = [
            np.stack([cell.for_input[rows] for cell in layer]),
            np.stack([cell.for_state[rows] for cell in layer]),
            np.stack([np.concatenate([cell.input_bias[rows], cell.state_bias[rows]]) for cell in layer]),
        ]
        initial = [e.slice(state, [0], [index * count], [(index + 1) * count]) for state in states]
        y, *final = e.emit(name, [x, *weights, lengths[0] if lengths else None, *initial], 1 + len(states), **attrs)
        x = e.reshape(e.Transpose(y, perm=[0, 2, 1, 3]) if count == 2 else y, output_dims)
        finals.append(final)
    results = [e.concat(parts, 0) for parts in zip(*finals, strict=True)]
    if lengths:  # the engine ends an empty sequence with zeros, not with the state it began with
        is_empty = e.Equal(e.unsqueeze(lengths[0], [1]), 0)
        results = [e.Where(is_empty, *pair) for pair in zip(states, results, strict=True)]
    return x, results


def _spell(b: Builder, inputs: Sequence[Value], time_major: bool, **attrs: Any) -> tuple[Value, ...]:
    x, h, c, params, *lengths = inputs
    given = states = [h, c] if attrs["mode"] == "lstm" else [h]
    if not time_major:
        x = b.Transpose(x, [1, 0, 2])
        # TensorFlow calls the states batch-major too, but hands cuDNN their memory as it is.
        states = [b.Reshape(state, b.GatherV2(b.Shape(state), [1, 0, 2], 0)) for state in given]
    y, finals = b._CudnnRNN(x, states, params, lengths, **attrs)
    if not time_major:
        y = b.Transpose(y, [1, 0, 2])
        finals = [b.Reshape(final, b.Shape(state)) for final, state in zip(finals, given, strict=True)]
    return y, finals[0], finals[1] if len(finals) == 2 else b.constant(0, x.dtype), b.constant([], x.dtype)


@composite("CudnnRNN", f"{_INPUTS} -> {_OUTPUTS}", ignored="seed seed2")
def cudnn_rnn(
    b: Builder,
    *inputs: Value,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
) -> tuple[Value, ...]:
    return _spell(
        b, inputs, True, mode=rnn_mode, input_mode=input_mode, direction=direction, dropout=dropout * is_training
    )


@composite("CudnnRNNV2", f"{_INPUTS} -> {_OUTPUTS}, host_reserved: int8", ignored="seed seed2")
def cudnn_rnn_v2(
    b: Builder,
    *inputs: Value,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
) -> tuple[Value, ...]:
    attrs = {"mode": rnn_mode, "input_mode": input_mode, "direction": direction, "dropout": dropout * is_training}
    return *_spell(b, inputs, True, **attrs), b.constant([], dtypes.int8)


@composite(
    "CudnnRNNV3",
    f"{_INPUTS}, sequence_lengths: int32 -> {_OUTPUTS}, host_reserved: int8",
    ignored="seed seed2 num_proj",  # the sizes of the two states say whether there is a projection
)
def cudnn_rnn_v3(
    b: Builder,
    *inputs: Value,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
    time_major: bool = True,
) -> tuple[Value, ...]:
    attrs = {"mode": rnn_mode, "input_mode": input_mode, "direction": direction, "dropout": dropout * is_training}
    return *_spell(b, inputs, time_major, **attrs), b.constant([], dtypes.int8)


@cudnn_rnn.grad("input", "input_h", "input_c", "params")
@cudnn_rnn_v2.grad("input", "input_h", "input_c", "params")
@cudnn_rnn_v3.grad("input", "input_h", "input_c", "params")
def _(b: Builder, node: Node, *dys: Value, dropout: float, is_training: bool) -> tuple[Value, ...]:
    options = options_of(node, "is_training") | {"dropout": dropout * is_training}
    options |= {name: node.attrs[name] for name in ("seed", "seed2", "num_proj") if name in node.attrs}
    backward = getattr(b, node.op.replace("RNN", "RNNBackprop"))
    return backward(*node.inputs, *node.outputs[:3], *dys[:3], *node.outputs[3:], **options)
