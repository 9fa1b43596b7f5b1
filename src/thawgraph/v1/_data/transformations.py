"""`tf.data.experimental`: older spellings of the methods of `Dataset`, most of them for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._data.dataset import AUTOTUNE, Dataset
from thawgraph.v1._data.iterator import Iterator, Optional

_Function = Callable[..., Any]
_Transformation = Callable[[Dataset], Dataset]


def map_and_batch(
    map_func: _Function,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> _Transformation:
    """`map`, then `batch`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("map_and_batch takes num_parallel_batches or num_parallel_calls, not both")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> _Transformation:
    """`shuffle`, then `repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: _Function,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> _Transformation:
    """`interleave`."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def ignore_errors(log_warning: bool = False) -> _Transformation:
    """Leave out the elements that could not be made."""
    return lambda dataset: dataset.ignore_errors(log_warning)


def prefetch_to_device(device: str, buffer_size: Any = None) -> _Transformation:
    """`prefetch`. The device is ignored."""
    return lambda dataset: dataset.prefetch(buffer_size)


def batch_and_drop_remainder(batch_size: Any) -> _Transformation:
    """`batch`, without a last one that is smaller."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> _Transformation:
    """`padded_batch`, without a last one that is smaller."""
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def unbatch() -> _Transformation:
    """Split each element along its first axis."""
    return Dataset.unbatch


def scan(initial_state: Any, scan_func: _Function) -> _Transformation:
    """Map with a state."""
    return lambda dataset: dataset.scan(initial_state, scan_func)


def take_while(predicate: _Function) -> _Transformation:
    """End before the first element for which the predicate does not hold."""
    return lambda dataset: dataset.take_while(predicate)


def enumerate_dataset(start: Any = 0) -> _Transformation:
    """Pair each element with its number."""
    return lambda dataset: dataset.enumerate(start)


def group_by_window(
    key_func: _Function, reduce_func: _Function, window_size: Any = None, window_size_func: _Function | None = None
) -> _Transformation:
    """Gather elements by key, and reduce each full window."""
    return lambda dataset: dataset.group_by_window(key_func, reduce_func, window_size, window_size_func)


def bucket_by_sequence_length(
    element_length_func: _Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
) -> _Transformation:
    """Make padded batches of elements of similar length."""
    buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
    settings = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding, drop_remainder
    return lambda dataset: dataset.bucket_by_sequence_length(*buckets, *settings)


def Counter(start: int = 0, step: int = 1, dtype: Any = dtypes.int64) -> Dataset:
    """Return the numbers from `start` on."""
    return Dataset.range(start, 2**63 - 1 if step > 0 else -(2**63), step, output_type=dtype)


def get_single_element(dataset: Dataset) -> Any:
    """Return the element of a dataset that has just one."""
    return dataset.get_single_element()


def get_next_as_optional(iterator: Iterator) -> Optional:
    """Return an iterator's next element, if there is one."""
    return iterator.get_next_as_optional()
