"""`tf.data.Dataset`. Each method adds one of TensorFlow's dataset ops to the graph.

Elements always come in their deterministic order, so `deterministic` changes nothing; nor do `name` and the options.
"""

from __future__ import annotations

import builtins
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert, shape_from_tensor
from thawgraph.v1._core.graph import Graph, graph_of
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies, name_scope
from thawgraph.v1._core.seeds import get_seed
from thawgraph.v1._core.static_values import get_static_value
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._data import folding, iterator, padding, specs, structure
from thawgraph.v1._data.functions import Traced, trace
from thawgraph.v1._data.generators import generated

AUTOTUNE = -1
_Function = Callable[..., Any]


class Options:
    """Settings that tune TensorFlow's pipelines. Any may be set, and none changes a result."""

    def __init__(self) -> None:
        self.deterministic = self.experimental_deterministic = self.experimental_slack = None
        self.autotune, self.threading = types.SimpleNamespace(), types.SimpleNamespace()
        self.experimental_optimization, self.experimental_distribute = types.SimpleNamespace(), types.SimpleNamespace()
        self.experimental_threading = self.threading


class Dataset(specs.HasElements):
    """A recipe for a sequence of elements, each a tensor or tuples and dicts of tensors."""

    def __init__(self, variant_tensor: Tensor, element_spec: Any) -> None:
        self._variant_tensor, self._spec = variant_tensor, element_spec

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """Return a dataset of one element."""
        element = _element(tensors)
        spec = specs.spec_of(element)
        shapes = specs.declared(spec)["output_shapes"]
        return Dataset(raw.TensorDataset(specs.to_tensors(element), output_shapes=shapes), spec)

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """Return a dataset of the tensors' slices along their first axis."""
        element = _element(tensors)
        spec = _sliced(specs.spec_of(element))
        shapes = specs.declared(spec)["output_shapes"]
        return Dataset(raw.TensorSliceDataset(specs.to_tensors(element, by_row=True), output_shapes=shapes), spec)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Return a dataset of what `generator(*args)` yields. It is called again for each pass."""
        if (output_types is None) == (output_signature is None):
            raise TypeError("from_generator needs either output_types or output_signature")
        spec = specs.spec_from_parts(output_types, output_shapes) if output_signature is None else output_signature
        return Dataset(generated(generator, spec, () if args is None else args), spec)

    @staticmethod
    def range(*args: Any, **kwargs: Any) -> Dataset:
        """Return the numbers that Python's `range` gives, as int64 or as `output_type=`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes one to three numbers, not {len(args)}")
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        spec = specs.TensorSpec([], kwargs.get("output_type", dtypes.int64))
        return Dataset(raw.RangeDataset(*builtins.map(_int64, (start, stop, step)), **specs.declared(spec)), spec)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Join the elements of a tuple or dict of datasets, until one of them ends."""
        nested = datasets if datasets is not None else args[0] if len(args) == 1 else args
        if not all(isinstance(member, Dataset) for member in structure.flatten(nested)):
            raise TypeError(f"zip takes a tuple or a dict of datasets, not {nested!r:.200}")
        spec = structure.map_leaves(lambda member: member._spec, nested)
        return Dataset(raw.ZipDataset(specs.to_tensors(nested), **specs.declared(spec)), spec)

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: int | None = None, name: str | None = None
    ) -> Dataset:
        """Return the names of the files that match one pattern or several, shuffled unless `shuffle` is false."""
        with name_scope("list_files", values=[file_pattern]):
            patterns = convert(file_pattern, dtypes.string, "file_pattern")
            names = raw.MatchingFiles(patterns)
            count = raw.Size(names, out_type=dtypes.int64)
            with control_dependencies([raw.Assert(count > 0, ["No files matched pattern:", patterns])]):
                files = Dataset.from_tensor_slices(raw.Identity(names))
            return files.shuffle(raw.Maximum(count, 1), seed) if shuffle or shuffle is None else files

    @property
    def _graph(self) -> Graph:
        return graph_of([self._variant_tensor])

    def _then(self, op_type: str, *inputs: Any, spec: Any = None, **attrs: Any) -> Dataset:
        spec = self._spec if spec is None else spec
        return Dataset(getattr(raw, op_type)(self._variant_tensor, *inputs, **specs.declared(spec), **attrs), spec)

    def _trace(self, function: _Function) -> Traced:
        return trace(function, self._spec, self._graph)

    def _seeds(self, seed: Any) -> list[Any]:
        if isinstance(seed, Tensor):
            return [self._graph.seed or 1, _int64(seed)]
        with self._graph.as_default():
            return [number or 0 for number in get_seed(seed)]

    def map(
        self,
        map_func: _Function,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Apply a function of tensors to each element. It is called once, now, to build its graph."""
        f = self._trace(map_func)
        if num_parallel_calls is None:
            return self._then("MapDataset", f.captured, f=f.function, spec=f.spec)
        return self._then("ParallelMapDatasetV2", f.captured, _int64(num_parallel_calls), f=f.function, spec=f.spec)

    def flat_map(self, map_func: _Function, name: str | None = None) -> Dataset:
        """Make a dataset of each element, and join those end to end."""
        f = self._trace(map_func)
        return self._then("FlatMapDataset", f.captured, f=f.function, spec=folding.inner_spec(f))

    def interleave(
        self,
        map_func: _Function,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Make a dataset of each element, and take `block_length` elements in turn from `cycle_length` of those."""
        f, sizes = self._trace(map_func), (_int64(cycle_length, AUTOTUNE), _int64(block_length, 1))
        return self._then("InterleaveDataset", f.captured, *sizes, f=f.function, spec=folding.inner_spec(f))

    def _screened(self, op_type: str, predicate: _Function) -> Dataset:
        f = self._trace(predicate)
        if not isinstance(f.spec, specs.TensorSpec) or not f.spec.is_compatible_with(
            specs.TensorSpec([], dtypes.bool_)
        ):
            raise ValueError(f"the predicate must return one boolean scalar, but returns {f.spec}")
        return self._then(op_type, f.captured, predicate=f.function)

    def filter(self, predicate: _Function, name: str | None = None) -> Dataset:
        """Keep the elements for which the predicate holds."""
        return self._screened("FilterDataset", predicate)

    def take_while(self, predicate: _Function, name: str | None = None) -> Dataset:
        """End before the first element for which the predicate does not hold."""
        return self._screened("TakeWhileDataset", predicate)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stack runs of elements along a new first axis."""
        spec = _batched(self._spec, batch_size, drop_remainder)
        return self._then("BatchDatasetV2", _int64(batch_size), drop_remainder, spec=spec)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """Batch elements of differing shapes. A size of None in `padded_shapes` means the largest in the batch."""
        with self._graph.as_default():
            sizes, values = padding.padded_sizes(self._spec, padded_shapes), padding.fillers(self._spec, padding_values)
        parts = [specs.TensorSpec(shape_from_tensor(size), x.dtype) for size, x in zip(sizes, values, strict=True)]
        spec = _batched(structure.pack(self._spec, parts), batch_size, drop_remainder)
        inputs = self._variant_tensor, _int64(batch_size), sizes, values, drop_remainder
        return Dataset(raw.PaddedBatchDatasetV2(*inputs, output_shapes=specs.declared(spec)["output_shapes"]), spec)

    def unbatch(self, name: str | None = None) -> Dataset:
        """Split each element along its first axis."""
        spec, source = _sliced(self._spec), self
        if any(isinstance(part, specs.SparseTensorSpec) for part in structure.flatten(spec)):
            source = self.map(lambda *parts: specs.to_tensors(parts, by_row=True))
        return source._then("UnbatchDataset", spec=spec)

    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False, name: str | None = None
    ) -> Dataset:
        """Return sliding windows, in which each component is a small dataset."""
        sizes = _int64(size), _int64(shift, size), _int64(stride)
        return self._then(
            "WindowDataset", *sizes, drop_remainder, spec=structure.map_leaves(specs.DatasetSpec, self._spec)
        )

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: str | None = None
    ) -> Dataset:
        """Draw each element at random from a buffer of the next ones. With a seed, the order is TensorFlow's."""
        anew = reshuffle_each_iteration is None or reshuffle_each_iteration
        return self._then("ShuffleDataset", _int64(buffer_size), *self._seeds(seed), reshuffle_each_iteration=anew)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """Go through the elements `count` times, or without end."""
        return self._then("RepeatDataset", _int64(count, -1))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """Keep the first elements; with -1, all."""
        return self._then("TakeDataset", _int64(count))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """Leave out the first elements; with -1, all."""
        return self._then("SkipDataset", _int64(count))

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        """Keep one element in every `num_shards`, starting at `index`."""
        return self._then("ShardDataset", _int64(num_shards), _int64(index))

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Remember the first whole pass for the later ones. That is done in memory, even given a file's name."""
        return self._then("CacheDataset", filename)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """Prepare elements on a thread while earlier ones are used."""
        return self._then("PrefetchDataset", _int64(buffer_size, AUTOTUNE))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leave out the elements that could not be made."""
        return self._then("IgnoreErrorsDataset", log_warning=log_warning)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """Follow these elements with those of another dataset."""
        return self._then("ConcatenateDataset", dataset._variant_tensor, spec=specs.loosest(self._spec, dataset._spec))

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Pair each element with its number."""
        with self._graph.as_default():
            return Dataset.zip((Dataset.range(start, 2**63 - 1), self))

    def scan(self, initial_state: Any, scan_func: _Function, name: str | None = None) -> Dataset:
        """Map with a state: `scan_func(state, element)` returns the next state and the new element."""
        state, f = folding.trace_steps(self, initial_state, scan_func, gives_elements=True)
        return self._then("ScanDataset", state, f.captured, f=f.function, spec=f.spec[1])

    def reduce(self, initial_state: Any, reduce_func: _Function, name: str | None = None) -> Any:
        """Return the state that `reduce_func(state, element)` arrives at after all elements."""
        state, f = folding.trace_steps(self, initial_state, reduce_func, gives_elements=False)
        parts = raw.ReduceDataset(self._variant_tensor, state, f.captured, f=f.function, **specs.declared(f.spec))
        return specs.from_tensors(f.spec, parts)

    def get_single_element(self, name: str | None = None) -> Any:
        """Return the element of a dataset that has just one."""
        parts = raw.DatasetToSingleElement(self._variant_tensor, **specs.declared(self._spec))
        return specs.from_tensors(self._spec, parts)

    def group_by_window(
        self,
        key_func: _Function,
        reduce_func: _Function,
        window_size: Any = None,
        window_size_func: _Function | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Gather elements by key, and join the datasets that `reduce_func(key, window)` makes of full windows."""
        return folding.group_by_window(self, key_func, reduce_func, window_size, window_size_func)

    def bucket_by_sequence_length(
        self,
        element_length_func: _Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """Make padded batches of elements of similar length."""
        buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
        settings = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding, drop_remainder
        return folding.bucket_by_length(self, *buckets, *settings)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Return `transformation_func(self)`, so that it can stand in a chain of methods."""
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"the transformation must return a Dataset, not {result!r:.60}")
        return result

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """Return the same elements."""
        return Dataset(self._variant_tensor, self._spec)

    def make_one_shot_iterator(self) -> iterator.Iterator:
        """Return an iterator that needs no initializer."""
        return iterator.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterator.Iterator:
        """Return an iterator that starts whenever its `initializer` is run."""
        return iterator.make_initializable_iterator(self, shared_name)

    def __iter__(self) -> NoReturn:
        raise RuntimeError("only eager mode can loop over a dataset. Run make_one_shot_iterator().get_next() instead")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self._spec}>"


def _int64(number: Any, default: Any = None) -> Any:
    """Check a tensor's type, and leave a plain number for the op to convert in its own graph."""
    number = default if number is None else number
    return convert(number, dtypes.int64) if hasattr(number, "graph") else number


def _element(tensors: Any) -> Any:
    with name_scope("normalize_element", values=structure.flatten(tensors)):
        return specs.as_element(tensors)


def _batched(spec: Any, size: Any, drop_remainder: Any) -> Any:
    known = get_static_value(size) if get_static_value(drop_remainder) else None
    return structure.map_leaves(lambda part: part._batched(None if known is None else int(known)), spec)


def _sliced(spec: Any) -> Any:
    slices, length = structure.map_leaves(lambda part: part._unbatched(), spec), TensorShape([None])
    for part in structure.flatten(spec):
        length = length.merge_with(part.shape[:1])
    return slices
