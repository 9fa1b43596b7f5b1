"""A cell applied along a sequence: in a loop, or unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._control.loops import while_loop
from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.basics import identity
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.cell_wrappers import check_cell
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import zeros_like
from thawgraph.v1._ops.reductions import reduce_all, reduce_max
from thawgraph.v1._ops.shapes import concat, size_of
from thawgraph.v1._variables.scope import variable_scope


def swap_batch_and_time(tensor: Tensor) -> Tensor:
    if (rank := tensor.shape.rank) is None:
        return raw.Transpose(tensor, concat([[1, 0], raw.Range(2, raw.Rank(tensor), 1)], 0), name="transpose")
    return tensor if rank < 2 else raw.Transpose(tensor, [1, 0, *range(2, rank)], name="transpose")


def _first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert(x), initial_state)
    if dtype is None:
        raise ValueError("a recurrent network needs either an initial_state or a dtype")
    return cell.zero_state(batch_size, dtype)


def _lengths(sequence_length: Any) -> Any:
    if sequence_length is None:
        return None
    lengths = cast(sequence_length, dtypes.int32)
    if lengths.shape.rank not in (None, 1):
        raise ValueError(f"sequence_length must have one entry for each example, but has the shape {lengths.shape}")
    return identity(lengths, name="sequence_length")


def unless_finished(finished: Tensor, before: Any, after: Any) -> Any:
    """Return `after`, but with the rows of `before` for the finished examples."""

    def choose(old: Any, new: Any) -> Any:
        if isinstance(new, TensorArray) or new.shape.rank == 0:
            return new
        chosen = raw.Select(finished, old, new)
        chosen.set_shape(old.shape)
        return chosen

    pairs = zip(nest.flatten(before), nest.flatten(after), strict=True)
    return nest.pack_sequence_as(after, [choose(*pair) for pair in pairs])


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Any) -> tuple[Any, Any]:
    """Apply the cell. Past its length, an example gives zeros and keeps its state."""
    output, following = cell(inputs, state)
    if lengths is None:
        return output, following
    finished, nothing = raw.GreaterEqual(time, lengths), nest.map_structure(zeros_like, output)
    return unless_finished(finished, nothing, output), unless_finished(finished, state, following)


def _static_shape(size: Any) -> TensorShape:
    return TensorShape(None if isinstance(size, Operand) else size)


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Loop a cell over `[batch, time, ...]` inputs. Return the outputs of all steps, and the last state."""
    check_cell(cell)
    with variable_scope(scope or "rnn"):
        sequences = [convert(each) for each in nest.flatten(inputs)]
        sequences = sequences if time_major else list(map(swap_batch_and_time, sequences))
        leading = TensorShape([None, None])
        for sequence in sequences:
            if sequence.shape.rank is not None:
                sequence.shape.with_rank_at_least(3)[2:].assert_is_fully_defined()
            leading = leading.merge_with(sequence.shape[:2])
        steps, lengths = size_of(sequences[0], 0), _lengths(sequence_length)
        state = _first_state(cell, initial_state, size_of(sequences[0], 1), dtype)
        dtype = nest.flatten(state)[0].dtype if dtype is None else dtype
        shapes = [leading.concatenate(_static_shape(size)) for size in nest.flatten(cell.output_size)]
        with name_scope("dynamic_rnn"):
            sources = [TensorArray(x.dtype.base_dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in sequences]
            sinks = tuple(TensorArray(dtype, steps, element_shape=shape[1:]) for shape in shapes)
            last = steps if lengths is None else raw.Minimum(steps, raw.Maximum(1, reduce_max(lengths)))

        def body(time: Tensor, sinks: Any, state: Any) -> tuple[Any, ...]:
            current = [source.read(time) for source in sources]
            for tensor, sequence in zip(current, sequences, strict=True):
                tensor.set_shape(sequence.shape[1:])
            output, following = _step(cell, nest.pack_sequence_as(inputs, current), state, time, lengths)
            written = tuple(sink.write(time, x) for sink, x in zip(sinks, nest.flatten(output), strict=True))
            return time + 1, written, nest.pack_sequence_as(state, nest.flatten(following))

        _, sinks, state = while_loop(
            lambda time, *_: time < last,
            body,
            (constant(0, name="time"), sinks, state),
            parallel_iterations=parallel_iterations or 32,
            swap_memory=swap_memory,
            maximum_iterations=steps,
        )
        outputs = [sink.stack() for sink in sinks]
        for output, shape in zip(outputs, shapes, strict=True):
            output.set_shape(shape)
        outputs = outputs if time_major else list(map(swap_batch_and_time, outputs))
        return nest.pack_sequence_as(cell.output_size, outputs), state


def _reversed(sequences: Any, lengths: Any, time_axis: int) -> Any:
    def reverse(sequence: Any) -> Tensor:
        if lengths is None:
            return raw.ReverseV2(sequence, [time_axis])
        return raw.ReverseSequence(sequence, convert(lengths), seq_dim=time_axis, batch_dim=1 - time_axis)

    return nest.map_structure(reverse, sequences)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Run one cell forwards and one backwards. Return the pair of their outputs and the pair of their last states."""
    options, axis = (dtype, parallel_iterations, swap_memory, time_major), int(not time_major)
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, state_fw = dynamic_rnn(cell_fw, inputs, sequence_length, initial_state_fw, *options, inner)
        with variable_scope("bw") as inner:
            inputs = _reversed(inputs, sequence_length, axis)
            backward, state_bw = dynamic_rnn(cell_bw, inputs, sequence_length, initial_state_bw, *options, inner)
    return (forward, _reversed(backward, sequence_length, axis)), (state_fw, state_bw)


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Unroll a cell over a list of `[batch, ...]` inputs. Return the list of outputs, and the last state."""
    check_cell(cell)
    if not nest.is_nested(inputs):
        raise TypeError("inputs must be a list with a tensor for each step. Use tf.unstack, or tf.nn.dynamic_rnn")
    if not inputs:
        raise ValueError("inputs must have at least one step")
    with variable_scope(scope or "rnn") as entered:
        state = _first_state(cell, initial_state, size_of(convert(nest.flatten(inputs)[0]), 0), dtype)
        outputs, lengths = [], _lengths(sequence_length)
        for time, current in enumerate(inputs):
            if time:
                entered.reuse_variables()
            output, state = _step(cell, current, state, time, lengths)
            outputs.append(output)
        return outputs, state


def _reversed_steps(steps: Sequence[Any], lengths: Any) -> list[Any]:
    if lengths is None:
        return list(steps[::-1])
    columns = zip(*map(nest.flatten, steps), strict=True)
    turned = [raw.Unpack(_reversed(raw.Pack(column), lengths, 0), num=len(steps)) for column in columns]
    return [nest.pack_sequence_as(steps[0], row) for row in zip(*turned, strict=True)]


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """Unroll one cell forwards and one backwards. Return their joined outputs, and the last state of each."""
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, inner)
        with variable_scope("bw") as inner:
            inputs = _reversed_steps(inputs, sequence_length)
            backward, state_bw = static_rnn(cell_bw, inputs, initial_state_bw, dtype, sequence_length, inner)
    backward = _reversed_steps(backward, sequence_length)
    return nest.map_structure(lambda *pair: concat(pair, -1), forward, backward), state_fw, state_bw


def raw_rnn(
    cell: Any,
    loop_fn: Callable[..., Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Loop a cell whose inputs `loop_fn(time, output, state, loop_state)` chooses, until all examples finish.

    `loop_fn` returns (finished, next input, next state, what to emit, next loop state); its first call gets None
    for all but the time. The result is the TensorArrays of what was emitted, the last state and the last loop state.
    """
    check_cell(cell)
    if not callable(loop_fn):
        raise TypeError("loop_fn must be a function")
    with variable_scope(scope or "rnn"):
        start = constant(0)
        finished, inputs, state, sample, first_loop_state = loop_fn(start, None, None, None)
        inputs, state = nest.map_structure(convert, inputs), _first_state(cell, state, None, None)
        batch = nest.flatten(inputs)[0].shape[:1]
        if sample is None:
            kinds = [(nest.flatten(state)[0].dtype, _static_shape(size)) for size in nest.flatten(cell.output_size)]
        else:
            kinds = [(tensor.dtype, tensor.shape) for tensor in nest.flatten(sample)]
        sinks = [TensorArray(dtype, 0, True, element_shape=batch.concatenate(shape)) for dtype, shape in kinds]

        def body(time: Tensor, finished: Tensor, inputs: Any, sinks: Any, state: Any, carried: Any) -> tuple[Any, ...]:
            output, proposed = cell(inputs, state)
            ending, inputs, following, emitted, loop_state = loop_fn(time + 1, output, proposed, carried)
            emitted = unless_finished(finished, nest.map_structure(zeros_like, emitted), emitted)
            sinks = [sink.write(time, x) for sink, x in zip(sinks, nest.flatten(emitted), strict=True)]
            state, carried = unless_finished(finished, state, following), carried if loop_state is None else loop_state
            return time + 1, raw.LogicalOr(finished, ending), inputs, sinks, state, carried

        *_, sinks, state, loop_state = while_loop(
            lambda _, finished, *rest: ~reduce_all(finished),
            body,
            (start, finished, inputs, sinks, state, start if first_loop_state is None else first_loop_state),
            parallel_iterations=parallel_iterations or 32,
            swap_memory=swap_memory,
        )
        emitted = nest.pack_sequence_as(cell.output_size if sample is None else sample, sinks)
        return emitted, state, None if first_loop_state is None else loop_state
