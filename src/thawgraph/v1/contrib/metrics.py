"""Metrics that take the predictions before the labels."""

from thawgraph.v1._layers.contrib.metrics import (
    aggregate_metric_map,
    streaming_accuracy,
    streaming_auc,
    streaming_mean_absolute_error,
    streaming_mean_iou,
    streaming_mean_squared_error,
    streaming_precision,
    streaming_recall,
    streaming_root_mean_squared_error,
)
from thawgraph.v1._layers.metrics.means import mean as streaming_mean

__all__ = [
    "aggregate_metric_map", "streaming_accuracy", "streaming_auc", "streaming_mean", "streaming_mean_absolute_error",
    "streaming_mean_iou", "streaming_mean_squared_error", "streaming_precision", "streaming_recall",
    "streaming_root_mean_squared_error",
]  # fmt: skip
