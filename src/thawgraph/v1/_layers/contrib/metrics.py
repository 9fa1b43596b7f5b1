"""`contrib.metrics`: `tf.metrics` with the predictions before the labels."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from thawgraph.v1._layers.metrics import binary, means
from thawgraph.v1._layers.metrics.totals import Metric
from thawgraph.v1._layers.signatures import with_signature
from thawgraph.v1._ops.families import described


def _streaming(metric: Callable[..., Metric]) -> Callable[..., Metric]:
    labels, predictions, *others = inspect.signature(metric).parameters.values()
    return described(with_signature(metric, [predictions, labels, *others]), f"streaming_{metric.__name__}")


streaming_accuracy = _streaming(means.accuracy)
streaming_auc = _streaming(binary.auc)
streaming_precision = _streaming(binary.precision)
streaming_recall = _streaming(binary.recall)
streaming_mean_iou = _streaming(means.mean_iou)
streaming_mean_absolute_error = _streaming(means.mean_absolute_error)
streaming_mean_squared_error = _streaming(means.mean_squared_error)
streaming_root_mean_squared_error = _streaming(means.root_mean_squared_error)


def aggregate_metric_map(names_to_tuples: Mapping[str, Metric]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a dict of metrics into one of their values and one of their updates."""
    pairs = names_to_tuples.items()
    return {name: value for name, (value, _) in pairs}, {name: update for name, (_, update) in pairs}
