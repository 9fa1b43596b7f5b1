"""Confusion matrices."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies, name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.checks import assert_less, assert_non_negative
from thawgraph.v1._ops.creation import ones_like
from thawgraph.v1._ops.reductions import reduce_max
from thawgraph.v1._ops.shapes import without_spare_axis


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """Count the examples, or add up their weights, with a row for each label and a column for each prediction."""
    with name_scope(name, "confusion_matrix", [predictions, labels, num_classes, weights]):
        labels, predictions = cast(labels, dtypes.int64), cast(predictions, dtypes.int64)
        labels, predictions = without_spare_axis(labels, predictions), without_spare_axis(predictions, labels)
        pairs = raw.Pack([raw.Reshape(labels, [-1]), raw.Reshape(predictions, [-1])], axis=1)
        count = reduce_max(pairs) + 1 if num_classes is None else cast(num_classes, dtypes.int64)
        values = ones_like(predictions, dtype) if weights is None else cast(weights, dtype)
        predictions.shape.assert_is_compatible_with(values.shape)
        checks = [assert_non_negative(x, message="classes cannot be negative") for x in (labels, predictions)]
        checks += [assert_less(x, count, message="a class is out of bounds") for x in (labels, predictions)]
        with control_dependencies(checks):
            return raw.ScatterNd(pairs, raw.Reshape(values, [-1]), [count, count])
