"""The loop that runs a decoder, and the decoder that follows a helper."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from thawgraph.v1._control.loops import while_loop
from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.cell_wrappers import check_cell
from thawgraph.v1._layers.rnn import swap_batch_and_time, unless_finished
from thawgraph.v1._ops.creation import zeros_like
from thawgraph.v1._ops.families import shaped
from thawgraph.v1._ops.reductions import reduce_all
from thawgraph.v1._variables.scope import variable_scope


class Decoder:
    """Subclasses give `initialize` and `step`, and the properties `batch_size`, `output_size` and `output_dtype`."""

    batch_size: Any
    output_size: Any
    output_dtype: Any
    tracks_own_finished = False  # whether an example that has finished can be unfinished again, as a beam can

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Return which examples are finished from the start, the first inputs and the first state."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        """Return the outputs, the next state, the next inputs, and which examples have finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """Return the outputs of all steps, with time first, and the last state, as the caller is to get them."""
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    """Applies a cell and then an optional layer, and leaves the next input to a helper."""

    def __init__(self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None) -> None:
        check_cell(cell)
        self._cell, self._helper, self._initial_state, self._output_layer = cell, helper, initial_state, output_layer

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        shapes = nest.map_structure(TensorShape([None]).concatenate, self._cell.output_size)
        return nest.map_structure(lambda shape: shape[1:], self._output_layer.compute_output_shape(shapes))

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        return BasicDecoderOutput(
            nest.map_structure(lambda _: dtype, self._rnn_output_size()), self._helper.sample_ids_dtype
        )

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        outputs, state = self._cell(inputs, state)
        outputs = outputs if self._output_layer is None else self._output_layer(outputs)
        ids = self._helper.sample(time=time, outputs=outputs, state=state)
        finished, inputs, state = self._helper.next_inputs(time=time, outputs=outputs, state=state, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def _shaped_as(before: Any, after: Any) -> Any:
    """Keep what a loop's variable was known to be. The run checks nothing here, so a decoder must keep its shapes."""
    return shaped(after, before.shape) if isinstance(after, Tensor) else after


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Step a decoder until all examples finish. Return the outputs, the last state, and each example's length.

    With `impute_finished`, an example that has finished gives zeros and keeps its state.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a Decoder, not {decoder!r:.60}")

    def body(time: Tensor, sinks: Any, state: Any, inputs: Any, finished: Tensor, lengths: Tensor) -> Any:
        outputs, following, next_inputs, ending = decoder.step(time, inputs, state)
        if impute_finished:
            outputs = unless_finished(finished, nest.map_structure(zeros_like, outputs), outputs)
            following = unless_finished(finished, state, following)
        sinks = nest.map_structure(lambda sink, output: sink.write(time, output), sinks, outputs)
        ending = ending if decoder.tracks_own_finished else raw.LogicalOr(finished, ending)
        carried = following, next_inputs, ending, raw.SelectV2(finished, lengths, time + 1)
        return time + 1, sinks, *nest.map_structure(_shaped_as, (state, inputs, finished, lengths), carried)

    def sink(size: Any, dtype: Any) -> TensorArray:
        return TensorArray(dtype, 0, True, element_shape=finished.shape[:1].concatenate(size))

    with variable_scope(scope, "decoder"):
        finished, inputs, state = decoder.initialize()
        finished = convert(finished)
        sinks = nest.map_structure(sink, decoder.output_size, decoder.output_dtype)
        _, sinks, state, _, _, lengths = while_loop(
            lambda time, sinks, state, inputs, finished, lengths: ~reduce_all(finished),
            body,
            (constant(0), sinks, state, inputs, finished, zeros_like(finished, dtypes.int32)),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = nest.map_structure(TensorArray.stack, sinks)
        with suppress(NotImplementedError):  # which is how a decoder says that it has nothing to add
            outputs, state = decoder.finalize(outputs, state, lengths)
        return outputs if output_time_major else nest.map_structure(swap_batch_and_time, outputs), state, lengths
