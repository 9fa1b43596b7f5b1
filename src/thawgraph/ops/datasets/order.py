"""Datasets that choose, order and join the elements of others, and leave the elements themselves alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from thawgraph import streams
from thawgraph.dtypes import Array
from thawgraph.errors import AccessDeniedError, InvalidArgumentError, UnsupportedError
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.datasets.common import (
    AUTOTUNE,
    SOURCE,
    TYPES,
    Dataset,
    Item,
    Items,
    at_least,
    dataset_op,
    opened,
    scalar,
)
from thawgraph.ops.random.streams import random_words
from thawgraph.shapes import SCALAR

_SHUFFLE = f"{SOURCE}, buffer_size: int64, seed: int64, seed2: int64"
_AUTOMATIC_PREFETCH = 2


@dataset_op("RepeatDataset", f"{SOURCE}, count: int64")
def repeat(source: Dataset, count: Array) -> Dataset:
    times = scalar(count, "count")

    def items() -> Items:
        for _ in paced(itertools.count() if times < 0 else range(times)):
            epoch = opened(source)
            if (first := next(epoch, None)) is not None:
                yield first
                yield from epoch
            elif times < 0:
                return

    return Dataset(items)


def _numbered(items: Items) -> Iterator[tuple[int | None, Item]]:
    """Count the elements from zero. An error has no number."""
    numbers = itertools.count()
    return ((None if isinstance(item, Exception) else next(numbers), item) for item in items)


@dataset_op("TakeDataset", f"{SOURCE}, count: int64")
def take(source: Dataset, count: Array) -> Dataset:
    wanted = scalar(count, "count")

    def items() -> Items:
        for number, item in _numbered(opened(source)) if wanted else ():
            yield item
            if number == wanted - 1:
                return

    return Dataset(items)


@dataset_op("SkipDataset", f"{SOURCE}, count: int64")
def skip(source: Dataset, count: Array) -> Dataset:
    if (skipped := scalar(count, "count")) < 0:
        return Dataset(lambda: iter(()))
    return Dataset(lambda: (item for n, item in _numbered(opened(source)) if n is None or n >= skipped))


@dataset_op("ShardDataset", f"{SOURCE}, num_shards: int64, index: int64")
def shard(source: Dataset, shards: Array, index: Array, *, require_non_empty: bool = False) -> Dataset:
    count, chosen = at_least(1, shards, "num_shards"), at_least(0, index, "index")
    if chosen >= count:
        raise InvalidArgumentError(f"index must be less than num_shards ({count}), but is {chosen}")

    def items() -> Items:
        seen = 0
        for number, item in _numbered(opened(source)):
            seen += number is not None
            if number is None or number % count == chosen:
                yield item
        if require_non_empty and seen < count:
            yield InvalidArgumentError(f"{seen} elements are too few for {count} shards")

    return Dataset(items)


@dataset_op("ConcatenateDataset", f"{SOURCE}, another_dataset: variant")
def concatenate(first: Dataset, second: Dataset) -> Dataset:
    return Dataset(lambda: (item for source in (first, second) for item in opened(source)))


@dataset_op("ZipDataset", "input_datasets: N*variant")
def zip_(sources: list[Dataset]) -> Dataset:
    def joined(items: tuple[Item, ...]) -> Item:
        components: list[object] = []
        for item in items:
            if isinstance(item, Exception):
                return item
            components += item
        return components

    return Dataset(lambda: map(joined, zip(*map(opened, sources), strict=False)))


@dataset_op("ShuffleDataset", _SHUFFLE)
def shuffle(
    source: Dataset, buffer_size: Array, seed: Array, seed2: Array, *, reshuffle_each_iteration: bool = True
) -> Dataset:
    """With a seed, the order is TensorFlow's: each pass draws its own two seeds from the op's stream."""
    size = at_least(1, buffer_size, "buffer_size")
    seeds = scalar(seed, "seed"), scalar(seed2, "seed2")
    draws = random_words(*seeds)
    if not any(seeds):
        seeds = next(draws), next(draws)

    def items() -> Items:
        words = random_words(next(draws), next(draws)) if reshuffle_each_iteration else random_words(*seeds)
        return streams.shuffled(opened(source), size, lambda count: next(words) % count)

    return Dataset(items)


@dataset_op("ShuffleDatasetV3", f"{_SHUFFLE}, seed_generator: resource")
def shuffle_v3(
    source: Dataset, size: Array, seed: Array, seed2: Array, _: object, *, reshuffle_each_iteration: bool = True
) -> Dataset:
    return shuffle(source, size, seed, seed2, reshuffle_each_iteration=reshuffle_each_iteration)


@dataset_op("ShuffleAndRepeatDataset", f"{_SHUFFLE}, count: int64")
def shuffle_and_repeat(
    source: Dataset, size: Array, seed: Array, seed2: Array, count: Array, *, reshuffle_each_iteration: bool = True
) -> Dataset:
    return repeat(shuffle(source, size, seed, seed2, reshuffle_each_iteration=reshuffle_each_iteration), count)


@dataset_op("CacheDataset", f"{SOURCE}, filename: string")
def cache(source: Dataset, filename: Array) -> Dataset:
    """The cache is in memory, whatever the file's name. Only a whole pass fills it."""
    complete: list[list[Item]] = []

    def filling() -> Items:
        seen: list[Item] = []
        for item in opened(source):
            if not isinstance(item, Exception):
                seen.append(item)
            yield item
        complete[:] = [seen]

    return Dataset(lambda: iter(complete[0]) if complete else filling())


@dataset_op("CacheDatasetV2", f"{SOURCE}, filename: string, cache: resource")
def cache_v2(source: Dataset, filename: Array, _: object) -> Dataset:
    return cache(source, filename)


@op("DummySeedGenerator DummyMemoryCache", "-> handle: resource", state="fresh")
def dummy_resource() -> object:
    """Tells the op that takes it to keep state of its own."""
    return object()


dummy_resource.shape(lambda: SCALAR)


@dataset_op(
    "PrefetchDataset", f"{SOURCE}, buffer_size: int64", f"{TYPES} metadata slack_period legacy_autotune buffer_size_min"
)
def prefetch(source: Dataset, buffer_size: Array) -> Dataset:
    size = at_least(AUTOTUNE, buffer_size, "buffer_size")
    ahead = _AUTOMATIC_PREFETCH if size == AUTOTUNE else size
    return Dataset(lambda: streams.prefetched(opened(source), ahead)) if ahead else source


@dataset_op("IgnoreErrorsDataset ExperimentalIgnoreErrorsDataset", SOURCE, f"{TYPES} log_warning")
def ignore_errors(source: Dataset) -> Dataset:
    # What thawgraph cannot or may not do is no fault of the data, and skipping it would pass for an empty dataset.
    refusals = (UnsupportedError, AccessDeniedError)
    return Dataset(lambda: (x for x in opened(source) if not isinstance(x, Exception) or isinstance(x, refusals)))


def _unchanged(source: Dataset, *settings: Array) -> Dataset:
    return source


# These only tune TensorFlow's speed.
_OPTIMIZATIONS = "optimizations_enabled: string, optimizations_disabled: string, optimizations_default: string"
dataset_op("OptionsDataset", SOURCE, f"{TYPES} metadata serialized_options")(_unchanged)
dataset_op("ModelDataset", SOURCE, f"{TYPES} algorithm cpu_budget ram_budget")(_unchanged)
dataset_op("FinalizeDataset", SOURCE, f"{TYPES} has_captured_ref")(_unchanged)
dataset_op("OptimizeDataset", f"{SOURCE}, optimizations: string", f"{TYPES} optimization_configs")(_unchanged)
dataset_op("OptimizeDatasetV2", f"{SOURCE}, {_OPTIMIZATIONS}", f"{TYPES} optimization_configs")(_unchanged)
dataset_op("MaxIntraOpParallelismDataset", f"{SOURCE}, max_intra_op_parallelism: int64", TYPES)(_unchanged)
dataset_op("PrivateThreadPoolDataset", f"{SOURCE}, num_threads: int64", TYPES)(_unchanged)
dataset_op("RewriteDataset", f"{SOURCE}, rewrite_name: string", TYPES)(_unchanged)
