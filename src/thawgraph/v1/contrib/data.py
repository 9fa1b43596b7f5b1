"""The oldest spellings of the methods of `Dataset`."""

from thawgraph.v1._data.dataset import AUTOTUNE
from thawgraph.v1._data.file_datasets import CsvDataset
from thawgraph.v1._data.transformations import (
    Counter,
    batch_and_drop_remainder,
    bucket_by_sequence_length,
    enumerate_dataset,
    get_single_element,
    group_by_window,
    ignore_errors,
    map_and_batch,
    padded_batch_and_drop_remainder,
    parallel_interleave,
    prefetch_to_device,
    scan,
    shuffle_and_repeat,
    unbatch,
)

__all__ = [
    "AUTOTUNE", "Counter", "CsvDataset", "batch_and_drop_remainder", "bucket_by_sequence_length", "enumerate_dataset",
    "get_single_element", "group_by_window", "ignore_errors", "map_and_batch", "padded_batch_and_drop_remainder",
    "parallel_interleave", "prefetch_to_device", "scan", "shuffle_and_repeat", "unbatch",
]  # fmt: skip
