"""Beam search. Its states are `[batch, beam, ...]`, and the cell sees those two axes as one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from thawgraph.v1._control.sequences import scan
from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import refuse
from thawgraph.v1._layers.cell_wrappers import check_cell
from thawgraph.v1._layers.contrib.decoding.decoders import Decoder
from thawgraph.v1._layers.contrib.decoding.helpers import embedder, tokens
from thawgraph.v1._ops.activations import log_softmax
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import one_hot, zeros_like
from thawgraph.v1._ops.indexing import repeat, top_k
from thawgraph.v1._ops.reductions import reduce_max
from thawgraph.v1._ops.shapes import shape, size_of, sizes_of


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any = ()


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """`predicted_ids` holds the whole sequence of each beam, the best first."""

    predicted_ids: Any
    beam_search_decoder_output: Any


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    """Repeat each example of a tensor, or of nested tensors, once for each beam."""
    return nest.map_structure(lambda x: repeat(x, multiplier, 0, name or "tile_batch"), t)


def _of_beams(values: Tensor, beams: Tensor) -> Tensor:
    return raw.GatherV2(values, beams, 1, batch_dims=1)


def _ancestors(parent_ids: Tensor, is_within: Tensor) -> Tensor:
    """Return `[time, batch, beam]`: the beam that each of the last ones was at each step."""

    def go_back(carried: tuple[Tensor, Tensor], step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        (_, beams), (parents, counts) = carried, step
        return beams, raw.Select(counts, _of_beams(parents, beams), beams)

    last = raw.BroadcastTo(raw.Range(0, size_of(parent_ids, 2), 1), sizes_of(parent_ids)[1:])
    return scan(go_back, (parent_ids, is_within), (last, last), reverse=True)[0]


def _is_within(steps: Tensor, lengths: Any) -> Tensor:
    """Return whether each step lies within each of the lengths, with time first."""
    lengths = cast(lengths, dtypes.int32)
    return raw.Reshape(raw.Range(0, shape(steps)[0], 1), [-1] + [1] * len(lengths.shape)) < lengths


def gather_tree(step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any) -> Tensor:
    """Trace `[time, batch, beam]` ids back along their parents. From its first `end_token` on, a beam holds that."""
    step_ids, parent_ids = convert(step_ids), convert(parent_ids)
    is_within = _is_within(step_ids, max_sequence_lengths)
    ids = raw.GatherV2(step_ids, _ancestors(parent_ids, is_within), 2, batch_dims=2)
    has_ended = raw.Cumsum(cast(raw.Equal(ids, end_token), dtypes.int32), 0) > 0
    return raw.SelectV2(has_ended | ~is_within[:, :, None], end_token, ids)


def _map_batched(function: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """Apply a function to the parts of a state that have a batch: not to scalars or to `TensorArray`s."""
    return nest.map_structure(
        lambda x: x if isinstance(x, TensorArray) or convert(x).shape.rank == 0 else function(convert(x)), structure
    )


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_width` best sequences of each example. The state and any memory must come from `tile_batch`."""

    tracks_own_finished = True

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        check_cell(cell)
        refuse("BeamSearchDecoder", coverage_penalty_weight=coverage_penalty_weight != 0)
        self._cell, self._embedding_fn, self._output_layer = cell, embedder(embedding), output_layer
        self._beam_width, self._length_penalty_weight = beam_width, length_penalty_weight
        self._start_tokens, self._end_token = tokens(start_tokens, end_token)
        self._reorder_tensor_arrays, self.batch_size = reorder_tensor_arrays, size_of(self._start_tokens, 0)
        self._initial_cell_state = _map_batched(self._split, initial_state)
        self._start_inputs = self._embedding_fn(raw.Tile(self._start_tokens[:, None], [1, beam_width]))
        self.output_size = BeamSearchDecoderOutput(*[TensorShape([beam_width])] * 3)
        self.output_dtype = BeamSearchDecoderOutput(nest.flatten(initial_state)[0].dtype, dtypes.int32, dtypes.int32)

    def _split(self, x: Tensor) -> Tensor:
        return raw.Reshape(x, [self.batch_size, self._beam_width, *sizes_of(x)[1:]])

    def _merge(self, x: Tensor) -> Tensor:
        return raw.Reshape(x, [self.batch_size * self._beam_width, *sizes_of(x)[2:]])

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        # All beams start alike, so only the first is alive.
        first = zeros_like(self._start_tokens)
        log_probs = one_hot(first, self._beam_width, 0.0, -math.inf, dtype=self.output_dtype.scores)
        finished = one_hot(first, self._beam_width, False, True)
        lengths = zeros_like(finished, dtypes.int64)
        state = BeamSearchDecoderState(self._initial_cell_state, log_probs, finished, lengths)
        return finished, self._start_inputs, state

    def _candidates(self, logits: Tensor, state: BeamSearchDecoderState) -> tuple[Tensor, Tensor]:
        """Return the log probability and the score of each word after each beam, as `[batch, beam * words]`."""
        dtype, finished = logits.dtype, state.finished[:, :, None]
        is_end = raw.Equal(raw.Range(0, size_of(logits, 2), 1), self._end_token)
        only_end = raw.SelectV2(is_end, convert(0, dtype), dtype.min)  # a finished beam can only end again, for free
        log_probs = state.log_probs[:, :, None] + raw.SelectV2(finished, only_end, log_softmax(logits))
        lengths = cast(state.lengths[:, :, None], dtype) + cast(~finished & ~is_end, dtype)
        weight = cast(convert(self._length_penalty_weight, preferred=dtype), dtype)
        scores = log_probs / ((5 + lengths) / 6) ** weight  # Wu and others, 2016
        return raw.Reshape(log_probs, [self.batch_size, -1]), raw.Reshape(scores, [self.batch_size, -1])

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        outputs, cell_state = _map_batched(self._split, self._cell(*_map_batched(self._merge, (inputs, state[0]))))
        logits = outputs if self._output_layer is None else self._output_layer(outputs)
        log_probs, scores = self._candidates(logits, state)
        scores, chosen = top_k(scores, self._beam_width)
        parents, words = chosen // size_of(logits, 2), chosen % size_of(logits, 2)
        inherited = functools.partial(_of_beams, beams=parents)
        was_finished = inherited(state.finished)
        following = BeamSearchDecoderState(
            _map_batched(inherited, cell_state),
            _of_beams(log_probs, chosen),
            was_finished | raw.Equal(words, self._end_token),
            inherited(state.lengths) + cast(~was_finished, dtypes.int64),
        )
        return BeamSearchDecoderOutput(scores, words, parents), following, self._embedding_fn(words), following.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        parents, longest = outputs.parent_ids, reduce_max(final_state.lengths, 1)

        def reordered(history: Any) -> Any:
            """Stack a `TensorArray`, with each beam's ancestors in its place. Past its length, it keeps its own."""
            if not isinstance(history, TensorArray) or not history.element_shape.rank:
                return history
            steps, own = history.stack(), raw.Range(0, self._beam_width, 1)
            beams = _ancestors(parents, _is_within(parents, longest))
            beams = raw.SelectV2(_is_within(parents, final_state.lengths), beams, own)
            rows = raw.Reshape(steps, [*sizes_of(parents), -1])
            return raw.Reshape(raw.GatherV2(rows, beams, 2, batch_dims=2), shape(steps))

        if self._reorder_tensor_arrays:
            final_state = final_state._replace(cell_state=nest.map_structure(reordered, final_state.cell_state))
        ids = gather_tree(outputs.predicted_ids, parents, longest, self._end_token)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
