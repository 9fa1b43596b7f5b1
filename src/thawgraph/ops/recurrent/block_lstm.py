"""BlockLSTM: an LSTM over a whole sequence.

It has seven outputs, of which ONNX's LSTM gives only `h`. So it becomes two internal ops: one for `h`, and one
that derives the rest from `h` with a single matrix product, and is dropped where nothing uses them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.numerics import sigmoid
from thawgraph.ops.recurrent.cells import LSTM_STATES, LSTM_WEIGHTS
from thawgraph.shapes import UNKNOWN, Shape, merge_dims

SEQUENCE_INPUTS = f"seq_len_max: int64, x: T, cs_prev: T, h_prev: T, {LSTM_WEIGHTS}"
GATE_ORDERS = {"": "icfo", "V2": "ifco"}  # by the op's version; c is the candidate


def split_gates(joined: Array, order: str) -> dict[str, Array]:
    units = joined.shape[-1] // len(order)
    return {gate: joined[..., place * units : (place + 1) * units] for place, gate in enumerate(order)}


def step_count(length: Array, x: Array) -> int:
    if not 0 <= length <= len(x):
        raise InvalidArgumentError(f"seq_len_max is {length}, but the input has {len(x)} steps")
    return int(length)


def project(sequence: Array, weights: Array) -> Array:
    """Multiply all steps in one product."""
    steps, batch, width = sequence.shape
    return (sequence.reshape(steps * batch, width) @ weights).reshape(steps, batch, weights.shape[1])


def shifted(first: Array, sequence: Array, steps: int) -> Array:
    """Return the state before each step."""
    return np.concatenate([first[None], sequence])[:steps]


def state_shape(x: Shape, states: Sequence[Facts], weights: Sequence[Facts]) -> Shape:
    """Check the shapes of one step's input, states and five weights, and return that of a state."""
    matrix, *peepholes, bias = weights
    batch, width = x.with_rank(2)
    shape = Shape((batch, UNKNOWN))
    for state in states:
        shape = shape.merge(state.shape)
    units = shape[1]
    for peephole in peepholes:
        units = merge_dims(units, peephole.shape.with_rank(1)[0], "sizes of the state and the peephole weights")
    matrix.shape.merge([width + units, 4 * units])
    bias.shape.merge([4 * units])
    return Shape((shape[0], units))


def sequence_shape(length: Facts, x: Facts, states: Sequence[Facts], weights: Sequence[Facts]) -> Shape:
    length.shape.with_rank(0)
    shape = x.shape.with_rank(3)
    return Shape((shape[0], *state_shape(shape[1:], states, weights)))


class _Cell(NamedTuple):
    peepholes: Sequence[Array]
    order: str
    forget_bias: float
    cell_clip: float

    def step(self, logits: Array, cs: Array) -> tuple[Array, ...]:
        """Return i, cs, f, o, ci and co."""
        gates = split_gates(logits, self.order)
        i, f, o, ci = gates["i"], gates["f"] + self.forget_bias, gates["o"], np.tanh(gates["c"])
        if self.peepholes:
            i, f = i + cs * self.peepholes[0], f + cs * self.peepholes[1]
        i, f = sigmoid(i), sigmoid(f)
        cs = i * ci + f * cs
        if self.cell_clip > 0:
            cs = np.clip(cs, -self.cell_clip, self.cell_clip)
        return i, cs, f, sigmoid(o + cs * self.peepholes[2] if self.peepholes else o), ci, np.tanh(cs)


_INTERNAL_INPUTS = "seq_len_max: int64, x: T, cs_prev: T, h_prev: T, weights: N*T"


@op("_BlockLSTMOutput", f"{_INTERNAL_INPUTS} -> h: T", widen=True)
def lstm_output(
    length: Array,
    x: Array,
    cs: Array,
    h: Array,
    weights: Sequence[Array],
    *,
    order: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> Array:
    (matrix, *peepholes, bias), width = weights, x.shape[2]
    cell = _Cell(peepholes if use_peephole else (), order, forget_bias, cell_clip)
    output = np.zeros((len(x), *h.shape), x.dtype)
    for t, logits in enumerate(project(x[: step_count(length, x)], matrix[:width]) + bias):
        _, cs, _, o, _, co = cell.step(logits + h @ matrix[width:], cs)
        h = output[t] = o * co
    return output


@lstm_output.shape
def _(length: Facts, x: Facts, cs: Facts, h: Facts, weights: Sequence[Facts]) -> Shape:
    return sequence_shape(length, x, (cs, h), weights)


@lstm_output.lower
def _(
    e: Emitter,
    length: Symbol,
    x: Symbol,
    cs: Symbol,
    h: Symbol,
    weights: Sequence[Symbol],
    *,
    order: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> Symbol:
    if cell_clip > 0:
        raise Decline("the engine's LSTM cannot clip the cell state")
    if 0 in x.shape.with_rank(3):
        raise Decline("the input is empty")
    matrix, bias = split_gates(weights[0].value(), order), split_gates(weights[-1].value(), order)
    bias["f"] = bias["f"] + np.float32(forget_bias)
    units = len(bias["f"])
    rows = np.concatenate([matrix[gate].T for gate in "iofc"])[None]
    biases = np.concatenate([*(bias[gate] for gate in "iofc"), np.zeros(4 * units, rows.dtype)])[None]
    peepholes = np.concatenate([weights[k].value() for k in (1, 3, 2)])[None] if use_peephole else None
    lengths = e.Expand(e.cast(length, dtypes.int32), e.vector([e.dim(e.transpose(x, range(3)), 1)]))
    states = [e.unsqueeze(state, [0]) for state in (h, cs)]
    inputs = [x, rows[..., :-units], rows[..., -units:], biases, lengths, *states, peepholes]
    return e.squeeze(e.LSTM(*inputs, hidden_size=units), [1])


@op("_BlockLSTMStates", f"{_INTERNAL_INPUTS}, h: T -> {LSTM_STATES}", widen=True)
def lstm_states(
    length: Array,
    x: Array,
    cs: Array,
    h_prev: Array,
    weights: Sequence[Array],
    h: Array,
    *,
    order: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> tuple[Array, ...]:
    (matrix, *peepholes, bias), steps = weights, step_count(length, x)
    cell = _Cell(peepholes if use_peephole else (), order, forget_bias, cell_clip)
    states = np.zeros((6, *h.shape), x.dtype)
    for t, logits in enumerate(project(np.concatenate([x[:steps], shifted(h_prev, h, steps)], 2), matrix) + bias):
        states[:, t] = cell.step(logits, cs)
        cs = states[1, t]
    return tuple(states)


@lstm_states.shape
def _(length: Facts, x: Facts, cs: Facts, h_prev: Facts, weights: Sequence[Facts], h: Facts) -> tuple[Shape, ...]:
    return (h.shape,) * 6


def _spell(b: Builder, inputs: Sequence[Value], **attrs: Any) -> tuple[Value, ...]:
    h = b._BlockLSTMOutput(*inputs[:4], inputs[4:], **attrs)
    return *b._BlockLSTMStates(*inputs[:4], inputs[4:], h, **attrs), h


@composite("BlockLSTM", f"{SEQUENCE_INPUTS} -> {LSTM_STATES}, h: T")
def block_lstm(
    b: Builder, *inputs: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> tuple[Value, ...]:
    return _spell(
        b, inputs, order=GATE_ORDERS[""], forget_bias=forget_bias, cell_clip=cell_clip, use_peephole=use_peephole
    )


@composite("BlockLSTMV2", f"{SEQUENCE_INPUTS} -> {LSTM_STATES}, h: T")
def block_lstm_v2(b: Builder, *inputs: Value, cell_clip: float = 0.0, use_peephole: bool = False) -> tuple[Value, ...]:
    return _spell(b, inputs, order=GATE_ORDERS["V2"], forget_bias=0.0, cell_clip=cell_clip, use_peephole=use_peephole)


@block_lstm.grad("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
@block_lstm_v2.grad("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
def _(b: Builder, node: Node, *dys: Value, use_peephole: bool) -> tuple[Value, ...]:
    """As in TensorFlow, it flows only from `cs` and `h`."""
    backward = getattr(b, node.op.replace("LSTM", "LSTMGrad"))
    return backward(*node.inputs, *node.outputs, dys[1], dys[6], use_peephole=use_peephole)
