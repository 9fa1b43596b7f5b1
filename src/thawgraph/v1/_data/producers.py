"""Queues that go through a list of inputs, such as the names of files, epoch by epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies, name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._data.queue_runners import QueueRunner, add_queue_runner
from thawgraph.v1._data.queues import FIFOQueue, QueueBase
from thawgraph.v1._ops.sampling import random_shuffle
from thawgraph.v1._summaries.ops import scalar
from thawgraph.v1._variables.variable import Variable


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """Return a local variable that is initialised with the names of the matching files."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        names = raw.MatchingFiles(pattern)
        return Variable(names, False, [GraphKeys.LOCAL_VARIABLES], validate_shape=False, name=scope)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """Return the tensor, which raises `OutOfRangeError` once it has run `num_epochs` times. Adds a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive, not {num_epochs}")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = Variable(constant(0, dtypes.int64), False, [GraphKeys.LOCAL_VARIABLES], name="epochs")
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return raw.Identity(tensor, name=scope)


def summarize_fullness(queue: QueueBase, name: str, room: int, reserve: int = 0) -> None:
    held = raw.Maximum(0, queue.size() - reserve) if reserve else queue.size()
    scalar(name, raw.Cast(held, DstT=dtypes.float32) * (1 / room))


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """Return a queue that a runner fills with the rows of a tensor, shuffled anew in each epoch."""
    with name_scope(name, "input_producer", [input_tensor]):
        rows = convert(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        rows = limit_epochs(random_shuffle(rows, seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=name)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(queue, summary_name, capacity)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """Return a queue of strings, most often the names of files for a reader."""
    complaint = "string_input_producer needs at least one string"
    if isinstance(string_tensor, list | tuple) and not string_tensor:
        raise ValueError(complaint)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = convert(string_tensor, dtypes.string)
        with control_dependencies([raw.Assert(raw.Size(strings) > 0, [complaint])]):
            strings = raw.Identity(strings)
        summary = f"fraction_of_{capacity}_full"
        return input_producer(strings, [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope, cancel_op)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """Return a queue of the numbers below `limit`."""
    with name_scope(name, "input_producer", [limit]) as scope:
        numbers, summary = raw.Range(0, limit, 1, name="range"), f"fraction_of_{capacity}_full"
        return input_producer(numbers, [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Return one row of each tensor: the same row of all, and another in each run."""
    if not len(tensor_list):
        raise ValueError("slice_input_producer needs at least one tensor")
    with name_scope(name, "input_producer", tensor_list):
        tensors = [convert(tensor) for tensor in tensor_list]
        row = range_input_producer(raw.Shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name).dequeue()
        return [raw.GatherV2(tensor, row, 0) for tensor in tensors]
