"""Attention over a `[batch, time, depth]` memory, and the cell that consults it at each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import ONES, ZEROS, known_size
from thawgraph.v1._layers.cell_wrappers import CellWrapper
from thawgraph.v1._layers.cells import batch_of_zeros
from thawgraph.v1._layers.core import Dense
from thawgraph.v1._ops.activations import softmax
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.checks import checked
from thawgraph.v1._ops.creation import sequence_mask
from thawgraph.v1._ops.families import default, shaped
from thawgraph.v1._ops.products import matmul
from thawgraph.v1._ops.reductions import reduce_all, reduce_sum
from thawgraph.v1._ops.shapes import concat, size_of
from thawgraph.v1._variables.initializers import Constant
from thawgraph.v1._variables.scope import get_variable, variable_scope


class AttentionMechanism:
    """Called with a query and its state, it returns a weight for each step of the memory, and its next state."""


class _ScoredAttention(AttentionMechanism):
    """Scores the `keys` against a query. The `values` are the memory, with zeros past each length."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        lengths: Any,
        probability_fn: Any,
        score_mask_value: Any,
        dtype: Any,
        custom_key_value_fn: Any,
    ) -> None:
        self._num_units, self.dtype = num_units, dtypes.as_dtype(dtype or dtypes.float32)
        self._normalize_scores, self._mask_value = probability_fn or softmax, default(score_mask_value, -math.inf)
        self.values, self._mask = convert(memory), None
        if lengths is not None:
            lengths = convert(lengths)
            lengths = checked(lengths, [reduce_all(lengths > 0)], "each memory_sequence_length must be positive")
            self._mask = shaped(sequence_mask(lengths, size_of(self.values, 1)), self.values.shape[:2])
            self.values *= cast(self._mask, self.values.dtype)[:, :, None]
        self.memory_layer = Dense(num_units, use_bias=False, name="memory_layer", dtype=self.dtype)
        self.keys = self.memory_layer(self.values)
        if custom_key_value_fn is not None:
            self.keys, self.values = custom_key_value_fn(self.keys, self.values)
        self.batch_size, self.alignments_size = size_of(self.keys, 0), size_of(self.keys, 1)

    @property
    def state_size(self) -> Any:
        return self.alignments_size

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return batch_of_zeros(self.alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Any:
        return batch_of_zeros(self.state_size, batch_size, dtype)

    def _probability_fn(self, scores: Tensor, state: Any) -> Tensor:
        """Programs' subclasses call this, so it has TensorFlow's name and parameters."""
        masked = scores if self._mask is None else raw.SelectV2(self._mask, scores, self._mask_value)
        return self._normalize_scores(masked)


class LuongAttention(_ScoredAttention):
    """Scores by dot products, with an optional learnt factor (Luong, Pham and Manning, 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        options = probability_fn, score_mask_value, dtype, custom_key_value_fn
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self._scale = scale

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "luong_attention", [query]):
            if not query.shape[-1:].is_compatible_with(self.keys.shape[-1:]):
                raise ValueError(f"num_units must be the depth of the query {query!r}, not {self._num_units}")
            scores = matmul(query[:, None], self.keys, transpose_b=True)[:, 0]
            if self._scale:
                scores *= get_variable("attention_g", [], query.dtype, ONES)
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


class BahdanauAttention(_ScoredAttention):
    """Scores by a small network, whose last weights may be normalised (Bahdanau, Cho and Bengio, 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        options = probability_fn, score_mask_value, dtype, custom_key_value_fn
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self.query_layer = Dense(num_units, use_bias=False, name="query_layer", dtype=self.dtype)
        self._normalize = normalize

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        units, dtype = self._num_units, query.dtype
        with variable_scope(None, "bahdanau_attention", [query]):
            hidden = self.keys + self.query_layer(query)[:, None]
            weights = get_variable("attention_v", [units], dtype)
            if self._normalize:
                length = get_variable("attention_g", [], dtype, Constant(math.sqrt(1 / units)))
                weights = length * weights * raw.Rsqrt(reduce_sum(raw.Square(weights)))
                hidden += get_variable("attention_b", [units], dtype, ZEROS)
        alignments = self._probability_fn(reduce_sum(weights * raw.Tanh(hidden), 2), state)
        return alignments, alignments


class AttentionWrapperState(NamedTuple):
    """With several mechanisms, the last three are tuples. The history is a `TensorArray`, or empty."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        """Return a copy with these parts replaced."""
        return self._replace(**kwargs)


def _attend(mechanism: Any, query: Tensor, state: Any, layer: Any) -> tuple[Tensor, Tensor, Any]:
    alignments, state = mechanism(query, state=state)
    context = matmul(alignments[:, None], mechanism.values)[:, 0]
    return context if layer is None else layer(concat([query, context], 1)), alignments, state


class AttentionWrapper(CellWrapper):
    """A cell whose output queries a memory. What it finds there, the attention, joins the next input."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[Any, Any], Any] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(cell, name=name, dtype=dtype)
        self._is_multi, self._mechanisms = nest.is_nested(attention_mechanism), nest.flatten(attention_mechanism)
        if attention_layer_size is not None:
            if attention_layer is not None:
                raise ValueError("AttentionWrapper takes attention_layer_size or attention_layer, not both")
            sizes = nest.flatten(attention_layer_size)
            attention_layer = [Dense(size, use_bias=False, name="attention_layer") for size in sizes]
        self._layers = [None] * len(self._mechanisms) if attention_layer is None else nest.flatten(attention_layer)
        if len(self._layers) != len(self._mechanisms):
            raise ValueError(f"there are {len(self._layers)} attention layers for {len(self._mechanisms)} mechanisms")
        self._attention_layer_size = sum(map(self._width, self._mechanisms, self._layers))
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: concat([inputs, attention], -1))
        self._attention_fn, self._output_attention = attention_fn or _attend, output_attention
        self._alignment_history, self._initial_cell_state = alignment_history, initial_cell_state

    def _width(self, mechanism: Any, layer: Any) -> int:
        depth = known_size(mechanism.values.shape, -1, "attention")
        return depth if layer is None else int(layer.compute_output_shape([None, self.cell.output_size + depth])[-1])

    def _each(self, items: Iterable[Any]) -> Any:
        """Return an item for each mechanism in the way that those were given: as a tuple, or alone."""
        return tuple(items) if self._is_multi else next(iter(items))

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self.cell.output_size

    @property
    def state_size(self) -> Any:
        alignments = self._each(each.alignments_size for each in self._mechanisms)
        history = alignments if self._alignment_history else self._each(() for _ in self._mechanisms)
        states = self._each(each.state_size for each in self._mechanisms)
        sizes = self.cell.state_size, self._attention_layer_size, TensorShape([])
        return AttentionWrapperState(*sizes, alignments, history, states)

    def _make_zero_state(self, batch_size: Any, dtype: Any) -> Any:
        alignments = [each.initial_alignments(batch_size, dtype) for each in self._mechanisms]
        given = self._initial_cell_state
        return AttentionWrapperState(
            self.cell.zero_state(batch_size, dtype) if given is None else given,
            batch_of_zeros(self._attention_layer_size, batch_size, dtype),
            constant(0),
            self._each(alignments),
            self._each(
                TensorArray(dtype, 0, True, element_shape=x.shape) if self._alignment_history else ()
                for x in alignments
            ),
            self._each(each.initial_state(batch_size, dtype) for each in self._mechanisms),
        )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"the state must come from zero_state, perhaps with .clone(), but is {state!r:.60}")
        output, cell_state = self.cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        fits = [size_of(output, 0) - each.batch_size for each in self._mechanisms]
        output = checked(
            output,
            [gap == 0 if isinstance(gap, int) else raw.Equal(gap, 0) for gap in fits],
            "the memory and the query differ in batch size. For a beam search, pass the memory through tile_batch",
        )
        states, histories = (x if self._is_multi else [x] for x in (state.attention_state, state.alignment_history))
        rows = zip(self._mechanisms, states, self._layers, strict=True)
        found = [self._attention_fn(mechanism, output, before, layer) for mechanism, before, layer in rows]
        parts, alignments, states = zip(*found, strict=True)
        if self._alignment_history:
            histories = [history.write(state.time, x) for history, x in zip(histories, alignments, strict=True)]
        attention, each = concat(parts, 1), map(self._each, (alignments, histories, states))
        following = AttentionWrapperState(cell_state, attention, state.time + 1, *each)
        return attention if self._output_attention else output, following
