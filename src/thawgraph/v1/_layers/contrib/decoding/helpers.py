"""Helpers, which choose a decoder's next input and say when an example has finished."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thawgraph.v1._control.branching import cond
from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.rnn import swap_batch_and_time
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import zeros_like
from thawgraph.v1._ops.embeddings import embedding_lookup
from thawgraph.v1._ops.families import shaped
from thawgraph.v1._ops.reductions import argmax, reduce_all
from thawgraph.v1._ops.sampling import categorical, random_uniform
from thawgraph.v1._ops.shapes import shape, size


def embedder(embedding: Any) -> Callable[[Tensor], Any]:
    """Return the function from ids to inputs, given that or a table."""
    return embedding if callable(embedding) else lambda ids: embedding_lookup(embedding, ids)


def tokens(start_tokens: Any, end_token: Any) -> tuple[Tensor, Tensor]:
    return shaped(convert(start_tokens, dtypes.int32), [None]), shaped(convert(end_token, dtypes.int32), [])


class Helper:
    """Subclasses give `initialize` and `next_inputs`, and may change how a step's output is sampled."""

    _batch_size: Any

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def sample_ids_shape(self) -> TensorShape:
        return TensorShape([])

    @property
    def sample_ids_dtype(self) -> Any:
        return dtypes.int32

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        """Return which examples are finished from the start, and the first inputs."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        """Return the ids that a step's outputs stand for: by default, the likeliest."""
        return argmax(outputs, -1, output_type=dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        """Return which examples have finished, the next inputs and the next state."""
        raise NotImplementedError(f"{type(self).__name__} must define next_inputs")


class TrainingHelper(Helper):
    """Feeds given sequences, whatever the decoder puts out."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        self.inputs, self.sequence_length = inputs, shaped(cast(sequence_length, dtypes.int32), [None])
        self._batch_size = size(self.sequence_length)
        steps = nest.map_structure(lambda x: convert(x) if time_major else swap_batch_and_time(convert(x)), inputs)
        self._zero_inputs = nest.map_structure(lambda x: zeros_like(x[0]), steps)
        self._input_tas = nest.map_structure(_as_array, steps)

    def _at(self, time: Any) -> tuple[Any, Any]:
        finished = time >= self.sequence_length
        return finished, cond(
            reduce_all(finished),
            lambda: self._zero_inputs,
            lambda: nest.map_structure(lambda array: array.read(time), self._input_tas),
            strict=True,
        )

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return self._at(0)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        return *self._at(time + 1), state


def _as_array(steps: Tensor) -> TensorArray:
    array = TensorArray(steps.dtype, shape(steps)[0], clear_after_read=False, element_shape=steps.shape[1:])
    return array.unstack(steps)


def _drawn(logits: Any, seed: int | None) -> Tensor:
    return categorical(logits, 1, dtypes.int32, seed)[:, 0]


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With some probability, feeds an id drawn from the outputs in place of the given input. The other ids are -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major)
        self._embedding_fn, self._sampling_probability = embedder(embedding), sampling_probability
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        draws = random_uniform([self.batch_size], seed=self._scheduling_seed) < self._sampling_probability
        return raw.SelectV2(draws, _drawn(outputs, self._seed), -1)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        finished, given = self._at(time + 1)
        return finished, raw.Select(sample_ids >= 0, self._embedding_fn(raw.Maximum(sample_ids, 0)), given), state


class GreedyEmbeddingHelper(Helper):
    """Feeds the embedding of the likeliest id, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens, self._end_token = tokens(start_tokens, end_token)
        self._batch_size, self._start_inputs = size(self._start_tokens), self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return zeros_like(self._start_tokens, dtypes.bool_), self._start_inputs

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        return raw.Equal(sample_ids, self._end_token), self._embedding_fn(sample_ids), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the embedding of an id that is drawn from the outputs, until that is `end_token`."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return _drawn(outputs if self._softmax_temperature is None else outputs / self._softmax_temperature, self._seed)
