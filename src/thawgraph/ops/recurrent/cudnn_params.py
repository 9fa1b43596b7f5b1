"""The flat buffer in which cuDNN keeps a recurrent network's weights, and the ops that pack and unpack it.

All matrices come first, then all biases. Within both, the order is layer, direction, then the gates for the
input followed by the gates for the state. A matrix is [units, width]; an LSTM's projection follows its gates.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.calculus import count_between, flattened, reshape_like, vector_of
from thawgraph.shapes import Shape

Mode: TypeAlias = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]
InputMode: TypeAlias = Literal["linear_input", "skip_input", "auto_select"]
Direction: TypeAlias = Literal["unidirectional", "bidirectional"]

GATES = {"rnn_relu": "h", "rnn_tanh": "h", "lstm": "ifco", "gru": "rzh"}
_SIZES = "num_layers: int32, num_units: int32, input_size: int32"
_BYTES_PER_LAYER = 1024  # about what `Layout` holds for each
_TRAINING_ONLY = "dropout seed seed2"


class Weights(NamedTuple):
    """Of one layer in one direction, with the gates stacked along the first axis."""

    for_input: Array
    for_state: Array
    projection: Array | None
    input_bias: Array
    state_bias: Array


class Layout:
    def __init__(
        self, layers: int, units: int, width: int, mode: str, input_mode: str, direction: str, projected: int = 0
    ) -> None:
        if min(layers, units, width) <= 0:
            raise InvalidArgumentError(f"layers, units and input size must be positive, not {layers}, {units}, {width}")
        if input_mode == "skip_input" or (input_mode == "auto_select" and width == units):
            raise UnsupportedError("a first layer without input weights (skip_input) is not supported")
        reserve(layers * _BYTES_PER_LAYER, f"the layout of {layers:,} layers")
        self.gates, self.projected = len(GATES[mode]), projected
        self.directions = 2 if direction == "bidirectional" else 1
        state = projected or units
        self.matrices: list[tuple[int, ...]] = []
        for layer in range(layers):
            inputs = self.directions * state if layer else width
            cell = [(units, inputs)] * self.gates + [(units, state)] * self.gates + [(state, units)] * bool(projected)
            self.matrices += cell * self.directions
        self.biases: list[tuple[int, ...]] = [(units,)] * (2 * self.gates * layers * self.directions)
        self.size = sum(map(math.prod, self.matrices + self.biases))

    def check(self, params: Shape) -> None:
        if not params.admits([self.size]):
            raise InvalidArgumentError(f"this network has {self.size} parameters, but their shape is {params}")

    def unpack(self, params: Array) -> tuple[list[Array], list[Array]]:
        self.check(Shape(params.shape))
        shapes = self.matrices + self.biases
        pieces = np.split(params, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
        parts = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return parts[: len(self.matrices)], parts[len(self.matrices) :]

    def layers(self, params: Array) -> list[list[Weights]]:
        """Return the weights by layer and direction."""
        matrices, biases = map(iter, self.unpack(params))

        def stacked(parts: Iterator[Array]) -> Array:
            return np.concatenate([next(parts) for _ in range(self.gates)])

        cells = [
            Weights(
                stacked(matrices),
                stacked(matrices),
                next(matrices) if self.projected else None,
                stacked(biases),
                stacked(biases),
            )
            for _ in range(len(self.biases) // (2 * self.gates))
        ]
        return [cells[start : start + self.directions] for start in range(0, len(cells), self.directions)]


def _layout(sizes: Sequence[Array], mode: str, input_mode: str, direction: str, projected: int) -> Layout:
    layers, units, width = (size.item() for size in sizes)
    return Layout(layers, units, width, mode, input_mode, direction, projected)


@op("CudnnRNNParamsSize", f"{_SIZES} -> params_size: S", ignored=f"T {_TRAINING_ONLY}")
def params_size(
    *sizes: Array,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    num_proj: int = 0,
) -> list[int]:
    return [_layout(sizes, rnn_mode, input_mode, direction, num_proj).size]


@params_size.shape
def _(*sizes: Facts) -> Shape:
    return Shape([1])


def _check_counts(layout: Layout, matrices: int, biases: int) -> None:
    if (matrices, biases) != (len(layout.matrices), len(layout.biases)):
        raise InvalidArgumentError(
            f"this network has {len(layout.matrices)} matrices and {len(layout.biases)} biases, "
            f"not {matrices} and {biases}"
        )


@op(
    "CudnnRNNCanonicalToParamsV2",
    f"{_SIZES}, weights: num_params_weights*T, biases: num_params_biases*T -> params: T",
    ignored=_TRAINING_ONLY,
)
def pack(
    layers: Array,
    units: Array,
    width: Array,
    matrices: Sequence[Array],
    biases: Sequence[Array],
    *,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    num_proj: int = 0,
) -> Array:
    layout = _layout((layers, units, width), rnn_mode, input_mode, direction, num_proj)
    _check_counts(layout, len(matrices), len(biases))
    parts = [
        part.reshape(shape) for part, shape in zip((*matrices, *biases), layout.matrices + layout.biases, strict=True)
    ]
    return np.concatenate(parts, axis=None)


@op(
    "CudnnRNNCanonicalToParams",
    f"{_SIZES}, weights: num_params*T, biases: num_params*T -> params: T",
    ignored=_TRAINING_ONLY,
)
def pack_v1(
    *inputs: Any,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
) -> Array:
    return pack(*inputs, rnn_mode=rnn_mode, input_mode=input_mode, direction=direction)


@pack.shape
@pack_v1.shape
def _(layers: Facts, units: Facts, width: Facts, matrices: Sequence[Facts], biases: Sequence[Facts]) -> Shape:
    return Shape([sum(part.shape.size for part in (*matrices, *biases))])


@op(
    "CudnnRNNParamsToCanonicalV2",
    f"{_SIZES}, params: T -> weights: num_params_weights*T, biases: num_params_biases*T",
    ignored=_TRAINING_ONLY,
)
def unpack(
    *inputs: Array,
    num_params_weights: int,
    num_params_biases: int,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    num_proj: int = 0,
) -> tuple[list[Array], list[Array]]:
    layout = _layout(inputs[:3], rnn_mode, input_mode, direction, num_proj)
    _check_counts(layout, num_params_weights, num_params_biases)
    return layout.unpack(inputs[3])


@unpack.shape
def _(*inputs: Facts, num_params_weights: int, num_params_biases: int) -> tuple[list[Shape], list[Shape]]:
    return [Shape.of_rank(2)] * num_params_weights, [Shape([inputs[1].scalar()])] * num_params_biases


@op(
    "CudnnRNNParamsToCanonical",
    f"{_SIZES}, params: T -> weights: num_params*T, biases: num_params*T",
    ignored=_TRAINING_ONLY,
)
def unpack_v1(
    *inputs: Array,
    num_params: int,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
) -> tuple[list[Array], list[Array]]:
    counts = {"num_params_weights": num_params, "num_params_biases": num_params}
    return unpack(*inputs, **counts, rnn_mode=rnn_mode, input_mode=input_mode, direction=direction)


@unpack_v1.shape
def _(*inputs: Facts, num_params: int) -> tuple[list[Shape], list[Shape]]:
    return [Shape.of_rank(2)] * num_params, [Shape([inputs[1].scalar()])] * num_params


@pack.grad("weights", "biases")
@pack_v1.grad("weights", "biases")
def _(b: Builder, node: Node, dy: Value) -> tuple[list[Value], list[Value]]:
    parts = node.inputs[3:]
    pieces = b.SplitV(dy, vector_of(b, [count_between(b, part) for part in parts]), 0, num_split=len(parts))
    gradients = [reshape_like(b, piece, part) for piece, part in zip(pieces, parts, strict=True)]
    count = node.attrs.get("num_params_weights", len(parts) // 2)
    return gradients[:count], gradients[count:]


@unpack.grad("params")
@unpack_v1.grad("params")
def _(b: Builder, node: Node, d_matrices: list[Value], d_biases: list[Value]) -> Value:
    return b.ConcatV2([flattened(b, part) for part in (*d_matrices, *d_biases)], 0)
