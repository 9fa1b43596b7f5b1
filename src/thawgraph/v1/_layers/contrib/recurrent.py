"""The cells and stacks that only `contrib.rnn` has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.arguments import ZEROS, activation_of, known_size, positive_sizes
from thawgraph.v1._layers.cell_wrappers import CellWrapper
from thawgraph.v1._layers.cells import LSTMCell, LSTMStateTuple, RNNCell
from thawgraph.v1._layers.contrib.norms import layer_norm
from thawgraph.v1._layers.rnn import bidirectional_dynamic_rnn, static_bidirectional_rnn
from thawgraph.v1._ops.elementwise import tanh
from thawgraph.v1._ops.sampling import dropout as nn_dropout
from thawgraph.v1._ops.shapes import concat
from thawgraph.v1._variables.initializers import Constant
from thawgraph.v1._variables.scope import get_variable, variable_scope


class LSTMBlockCell(LSTMCell):
    """An `LSTMCell` with the same variables, under the arguments of TensorFlow's fused kernel."""

    _PEEPHOLES = ("w_i_diag", "w_f_diag", "w_o_diag")

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        limit = cell_clip if cell_clip is not None and cell_clip > 0 else None
        super().__init__(num_units, use_peephole, limit, forget_bias=forget_bias, reuse=reuse, name=name, dtype=dtype)


def _linear(inputs: Tensor, width: int, has_bias: bool = True) -> Tensor:
    dtype = inputs.dtype.base_dtype
    outputs = raw.MatMul(inputs, get_variable("kernel", [known_size(inputs.shape, 1, "this cell"), width], dtype))
    return raw.BiasAdd(outputs, get_variable("bias", [width], dtype, ZEROS)) if has_bias else outputs


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM that normalises each gate and its memory, with dropout on the candidate."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _norm(self, value: Tensor, scope: str) -> Tensor:
        if not self._layer_norm:
            return value
        for name, start in (("gamma", self._norm_gain), ("beta", self._norm_shift)):
            get_variable(f"{scope}/{name}", [self._num_units], value.dtype, Constant(start))
        return layer_norm(value, reuse=True, scope=scope)

    def call(self, inputs: Any, state: Any) -> Any:
        memory, output = state
        gates = _linear(concat([inputs, output], 1), 4 * self._num_units, has_bias=not self._layer_norm)
        scopes = ("input", "transform", "forget", "output")
        admit, candidate, forget, emit = map(self._norm, raw.Split(1, gates, num_split=4), scopes)
        candidate = self._activation(candidate)
        if self._keep_prob != 1:
            candidate = nn_dropout(candidate, rate=1.0 - self._keep_prob, seed=self._seed)
        memory = self._norm(memory * raw.Sigmoid(forget + self._forget_bias) + raw.Sigmoid(admit) * candidate, "state")
        output = self._activation(memory) * raw.Sigmoid(emit)
        return output, LSTMStateTuple(memory, output)


class OutputProjectionWrapper(CellWrapper):
    """A dense layer after a cell."""

    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, _reuse=reuse)
        (self._output_size,) = positive_sizes(output_size, 1, "output_size")
        self._activation = activation_of(activation)

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self.cell(inputs, state)
        return self._activation(_linear(output, self._output_size)), state


class InputProjectionWrapper(CellWrapper):
    """A dense layer before a cell."""

    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        self._num_proj, self._activation = num_proj, activation_of(activation)

    def call(self, inputs: Any, state: Any) -> Any:
        return self.cell(self._activation(_linear(inputs, self._num_proj)), state)


def _stacked(run: Callable[..., Any], cells: Sequence[Any], inputs: Any, states: Sequence[Any], scope: Any) -> Any:
    """Chain `run(cell_fw, cell_bw, inputs, state_fw, state_bw)`. `cells` and `states` are pairs of lists."""
    columns = [*cells, *(given or [None] * len(cells[0]) for given in states)]
    if not cells[0] or len(set(map(len, columns))) > 1:
        raise ValueError("both directions need the same number of cells, at least one, and a state for each or none")
    finals = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (cell_fw, cell_bw, *initial) in enumerate(zip(*columns, strict=True)):
            with variable_scope(f"cell_{index}"):
                inputs, *final = run(cell_fw, cell_bw, inputs, *initial)
            finals.append(final)
    return inputs, *zip(*finals, strict=True)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Any:
    """Unrolled two-way layers, each fed by both directions of the last. Return outputs and both tuples of states."""
    run = functools.partial(static_bidirectional_rnn, dtype=dtype, sequence_length=sequence_length)
    return _stacked(run, (cells_fw, cells_bw), inputs, (initial_states_fw, initial_states_bw), scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> Any:
    """Two-way loops, each fed by both directions of the last. Return the outputs and both tuples of states."""

    def run(cell_fw: Any, cell_bw: Any, inputs: Any, state_fw: Any, state_bw: Any) -> tuple[Any, ...]:
        outputs, states = bidirectional_dynamic_rnn(
            cell_fw,
            cell_bw,
            inputs,
            sequence_length,
            state_fw,
            state_bw,
            dtype,
            parallel_iterations,
            swap_memory,
            time_major,
        )
        return concat(outputs, 2), *states

    return _stacked(run, (cells_fw, cells_bw), inputs, (initial_states_fw, initial_states_bw), scope)
