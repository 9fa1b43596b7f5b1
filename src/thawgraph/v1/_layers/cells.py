"""Recurrent cells: each computes one step, from an input and a state to an output and the next state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import ONES, ZEROS, activation_of, known_size
from thawgraph.v1._layers.base import InputSpec, Layer
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import zeros
from thawgraph.v1._ops.norms import clip_by_value
from thawgraph.v1._ops.shapes import size_of
from thawgraph.v1._variables.partitions import fixed_size_partitioner
from thawgraph.v1._variables.scope import get_variable_scope, variable_scope


class LSTMStateTuple(NamedTuple):
    """The state of an LSTM: its memory `c` and its output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"the parts of the state differ in type: {self.c.dtype} and {self.h.dtype}")
        return self.c.dtype


def batch_of_zeros(sizes: Any, batch_size: Any, dtype: Any) -> Any:
    """Return zeros for each of the nested sizes, which are numbers, shapes or tensors."""
    batch = batch_size[0] if isinstance(batch_size, list | tuple) else batch_size
    if isinstance(batch, Operand):
        batch = cast(batch[0] if batch.shape.rank == 1 else batch, dtypes.int32)

    def make(size: Any) -> Tensor:
        if isinstance(size, Operand):
            return zeros(raw.ConcatV2([[batch], raw.Reshape(size, [-1])], 0), dtype)
        return zeros([batch, *TensorShape(size).as_list()], dtype)

    return nest.map_structure(make, sizes)


class RNNCell(Layer):
    """Subclasses give `state_size`, `output_size`, and either `call` or `__call__`."""

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_size")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_size")

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        """Return the output and the next state. `call` may use `get_variable`: later steps share the variables."""
        with variable_scope(get_variable_scope() if scope is None else scope, custom_getter=self._noting) as entered:
            return super().__call__(inputs, state, scope=None if scope is None else entered)

    def _noting(self, getter: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        variable = getter(*arguments, **options)
        self._track(variable, getattr(variable, "trainable", True))
        return variable

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """Return the state before the first step."""
        with name_scope(f"{type(self).__name__}ZeroState"):
            return self._make_zero_state(batch_size, dtype)

    def _make_zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return batch_of_zeros(self.state_size, batch_size, dtype)

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        """`zero_state`, which can take the batch size and the type from `inputs`."""
        if inputs is not None:
            inputs = convert(inputs)
            batch_size, dtype = size_of(inputs, 0), inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("get_initial_state needs inputs, or both batch_size and dtype")
        return self.zero_state(batch_size, dtype)


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        return Layer.__call__(self, inputs, state, scope=scope)


class UnitsCell(LayerRNNCell):
    """A cell of so many units, whose gates are linear in the input and the last output side by side."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self._num_units, self._activation = num_units, activation_of(activation or "tanh")
        self.input_spec = InputSpec(ndim=2)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _joint_size(self, input_shape: Any) -> int:
        return known_size(TensorShape(input_shape), -1, type(self).__name__) + self.output_size


def joint_linear(inputs: Any, recurrent: Any, kernel: Any, bias: Any) -> Tensor:
    return raw.BiasAdd(raw.MatMul(raw.ConcatV2([inputs, recurrent], 1, name="concat"), kernel), bias)


class BasicRNNCell(UnitsCell):
    """`activation([input, state] @ kernel + bias)` is both the output and the state."""

    def build(self, input_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [self._joint_size(input_shape), self._num_units])
        self._bias = self.add_weight("bias", [self._num_units], initializer=ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(joint_linear(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(UnitsCell):
    """A gated recurrent unit. The reset gate acts before the candidate's product."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        def add(part: str, width: int, bias: Any) -> tuple[Any, Any]:
            shape = [self._joint_size(input_shape), width]
            kernel = self.add_weight(f"{part}/kernel", shape, initializer=self._kernel_initializer)
            return kernel, self.add_weight(f"{part}/bias", [width], initializer=self._bias_initializer or bias)

        self._gate_kernel, self._gate_bias = add("gates", 2 * self._num_units, ONES)
        self._candidate_kernel, self._candidate_bias = add("candidate", self._num_units, ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        gates = raw.Sigmoid(joint_linear(inputs, state, self._gate_kernel, self._gate_bias))
        reset, keep = raw.Split(1, gates, num_split=2, name="split")
        candidate = joint_linear(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        output = keep * state + (1 - keep) * self._activation(candidate)
        return output, output


class LSTMCell(UnitsCell):
    """Long short-term memory, with optional peepholes, clipping, and a projection of the output."""

    _PEEPHOLES = ("w_f_diag", "w_i_diag", "w_o_diag")

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, input_shape: Any) -> None:
        def add(name: str, shape: list[int], shards: int | None = None) -> Any:
            partitioner = None if shards is None else fixed_size_partitioner(shards)
            return self.add_weight(name, shape, initializer=self._initializer, partitioner=partitioner)

        units = self._num_units
        self._kernel = add("kernel", [self._joint_size(input_shape), 4 * units], self._num_unit_shards)
        self._bias = self.add_weight("bias", [4 * units], initializer=ZEROS)
        self._peepholes = {name: add(name, [units]) for name in self._PEEPHOLES if self._use_peepholes}
        if self._num_proj:
            self._proj_kernel = add("projection/kernel", [units, self._num_proj], self._num_proj_shards)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        def gate(value: Tensor, peephole: str, memory: Any) -> Tensor:
            return raw.Sigmoid(value + self._peepholes[peephole] * memory if self._peepholes else value)

        if not self._state_is_tuple:
            state = raw.SplitV(state, [self._num_units, self.output_size], 1, num_split=2)
        memory, output = state
        gates = joint_linear(inputs, output, self._kernel, self._bias)
        admit, candidate, forget, emit = raw.Split(1, gates, num_split=4, name="split")
        kept = gate(forget + self._forget_bias, "w_f_diag", memory) * memory
        memory = _clipped(kept + gate(admit, "w_i_diag", memory) * self._activation(candidate), self._cell_clip)
        output = gate(emit, "w_o_diag", memory) * self._activation(memory)
        if self._num_proj:
            output = _clipped(raw.MatMul(output, self._proj_kernel), self._proj_clip)
        if self._state_is_tuple:
            return output, LSTMStateTuple(memory, output)
        return output, raw.ConcatV2([memory, output], 1, name="concat")


def _clipped(value: Tensor, limit: float | None) -> Tensor:
    return value if limit is None else clip_by_value(value, -limit, limit)


class BasicLSTMCell(LSTMCell):
    """Long short-term memory without extras."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(activation=activation, reuse=reuse, name=name, dtype=dtype)
        super().__init__(num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **kwargs)
