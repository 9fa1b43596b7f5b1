"""Older spellings of the methods of `Dataset`, and CSV files."""

from thawgraph.v1._data.dataset import AUTOTUNE
from thawgraph.v1._data.file_datasets import CsvDataset
from thawgraph.v1._data.transformations import (
    Counter,
    bucket_by_sequence_length,
    enumerate_dataset,
    get_next_as_optional,
    get_single_element,
    group_by_window,
    ignore_errors,
    map_and_batch,
    parallel_interleave,
    prefetch_to_device,
    scan,
    shuffle_and_repeat,
    take_while,
    unbatch,
)

__all__ = [
    "AUTOTUNE", "Counter", "CsvDataset", "bucket_by_sequence_length", "enumerate_dataset", "get_next_as_optional",
    "get_single_element", "group_by_window", "ignore_errors", "map_and_batch", "parallel_interleave",
    "prefetch_to_device", "scan", "shuffle_and_repeat", "take_while", "unbatch",
]  # fmt: skip
