"""Datasets that gather elements into batches and windows, or take batches apart."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import DataLossError, InvalidArgumentError, UnsupportedError
from thawgraph.limits import reserve
from thawgraph.ops.datasets.common import (
    SOURCE,
    TYPES,
    Dataset,
    Element,
    Items,
    at_least,
    attempt,
    dataset_op,
    opened,
    scalar,
)
from thawgraph.ops.datasets.sources import rows
from thawgraph.ops.state.elements import padded_stack

_BATCH = f"{SOURCE}, batch_size: int64"
_PADDED_BATCH = f"{_BATCH}, padded_shapes: N*int64, padding_values: *Toutput_types"
_KEEP_REMAINDER = np.array(False)


def _batches(source: Dataset, size: Array, drop_remainder: Array, join: Callable[[list[Element]], Element]) -> Dataset:
    count, drops = at_least(1, size, "batch_size"), scalar(drop_remainder, "drop_remainder")

    def items() -> Items:
        elements: list[Element] = []
        for item in opened(source):
            if isinstance(item, Exception):
                yield item
                elements = []
                continue
            elements.append(item)
            if len(elements) == count:
                yield attempt(join, elements)
                elements = []
        if elements and not drops:
            yield attempt(join, elements)

    return Dataset(items)


def _stack(parts: Sequence[Any]) -> Array:
    if not isinstance(first := parts[0], np.ndarray):
        raise UnsupportedError(f"a {type(first).__name__} cannot be batched; only tensors can")
    for place, part in enumerate(parts):
        if part.shape != first.shape:
            raise InvalidArgumentError(
                f"cannot batch tensors of different shapes: element 0 has {list(first.shape)}, and element {place}"
                f" has {list(part.shape)}. Use padded_batch, or give them one shape first"
            )
    reserve(len(parts) * first.nbytes, f"a batch of {len(parts):,} elements")
    return np.stack(parts) if first.dtype == object else np.array(parts)


@dataset_op("BatchDatasetV2", f"{_BATCH}, drop_remainder: bool", f"{TYPES} metadata parallel_copy")
def batch_v2(source: Dataset, size: Array, drop_remainder: Array) -> Dataset:
    return _batches(source, size, drop_remainder, lambda elements: list(map(_stack, zip(*elements, strict=True))))


@dataset_op("BatchDataset", _BATCH)
def batch(source: Dataset, size: Array) -> Dataset:
    return batch_v2(source, size, _KEEP_REMAINDER)


@dataset_op(
    "ParallelBatchDataset",
    f"{_BATCH}, num_parallel_calls: int64, drop_remainder: bool",
    f"{TYPES} metadata parallel_copy deterministic",
)
def parallel_batch(source: Dataset, size: Array, calls: Array, drop_remainder: Array) -> Dataset:
    return batch_v2(source, size, drop_remainder)


def _pad(parts: Sequence[Array], padded_shape: Array, filler: Array) -> Array:
    wanted = padded_shape.tolist()
    if ranks := {part.ndim for part in parts} - {len(wanted)}:
        raise InvalidArgumentError(f"cannot pad an element of rank {ranks.pop()} to the shape {wanted}")
    if parts[0].dtype != filler.dtype:
        raise InvalidArgumentError(f"cannot pad elements of {parts[0].dtype} with a value of {filler.dtype}")
    largest = [max(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
    if any(0 <= size < needed for size, needed in zip(wanted, largest, strict=True)):
        raise DataLossError(f"cannot pad elements of sizes up to {largest} to the smaller shape {wanted}")
    return padded_stack(parts, list(map(max, wanted, largest)), filler)


@dataset_op("PaddedBatchDatasetV2", f"{_PADDED_BATCH}, drop_remainder: bool", "output_shapes metadata parallel_copy")
def padded_batch_v2(
    source: Dataset, size: Array, shapes: list[Array], fillers: list[Array], drop_remainder: Array
) -> Dataset:
    if len(shapes) != len(fillers) or any(x.ndim != 1 for x in shapes) or any(x.ndim for x in fillers):
        raise InvalidArgumentError("each component needs a vector as its padded shape and a scalar to pad with")

    def join(elements: list[Element]) -> Element:
        return [_pad(*component) for component in zip(zip(*elements, strict=True), shapes, fillers, strict=True)]

    return _batches(source, size, drop_remainder, join)


@dataset_op("PaddedBatchDataset", _PADDED_BATCH, "output_shapes metadata")
def padded_batch(source: Dataset, size: Array, shapes: list[Array], fillers: list[Array]) -> Dataset:
    return padded_batch_v2(source, size, shapes, fillers, _KEEP_REMAINDER)


def _unbatch(source: Dataset) -> Dataset:
    def items() -> Items:
        for item in opened(source):
            slices = attempt(rows, item)
            yield from [slices] if isinstance(slices, Exception) else slices

    return Dataset(items)


dataset_op("UnbatchDataset", SOURCE)(_unbatch)
dataset_op("ExperimentalUnbatchDataset", SOURCE, TYPES)(_unbatch)


def listed(elements: Sequence[Element]) -> Dataset:
    return Dataset(lambda: iter(elements))


@dataset_op("WindowDataset", f"{SOURCE}, size: int64, shift: int64, stride: int64, drop_remainder: bool")
def window(source: Dataset, size: Array, shift: Array, stride: Array, drop_remainder: Array) -> Dataset:
    """Each element holds, for each component, a dataset of that component's values in the window."""
    count, advance, step = at_least(1, size, "size"), at_least(1, shift, "shift"), at_least(1, stride, "stride")
    span, drops = (count - 1) * step + 1, scalar(drop_remainder, "drop_remainder")

    def next_window(held: deque[Element]) -> Element:
        columns = zip(*list(held)[::step], strict=True)
        for _ in range(min(advance, len(held))):
            held.popleft()
        return [listed([[value] for value in column]) for column in columns]

    def items() -> Items:
        held: deque[Element] = deque()
        gap = 0
        for item in opened(source):
            if isinstance(item, Exception):
                yield item
            elif gap > 0:
                gap -= 1
            else:
                held.append(item)
                if len(held) == span:
                    gap = advance - span
                    yield next_window(held)
        while held and not drops:
            yield next_window(held)

    return Dataset(items)
