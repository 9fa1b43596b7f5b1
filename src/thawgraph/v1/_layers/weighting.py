"""How losses and metrics line up labels, predictions and weights."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import identity
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import ones_like
from thawgraph.v1._ops.shapes import concat, without_spare_axis


def aligned(labels: Any, predictions: Any, excess: int = 0) -> tuple[Tensor, Tensor]:
    """Drop a last axis of size 1 from either, so that the predictions have `excess` more axes than the labels."""
    labels, predictions = convert(labels), convert(predictions)
    return without_spare_axis(labels, predictions, 1 - excess), without_spare_axis(predictions, labels, 1 + excess)


def spread_weights(weights: Tensor, values: Tensor) -> Tensor:
    """Return a weight for each value. The weights are a scalar, or have the values' rank with some sizes 1."""
    if weights.shape.rank and values.shape.rank is not None:
        pairs = zip(weights.shape.as_list(), values.shape.as_list(), strict=False)
        if weights.shape.rank != values.shape.rank or any(b and a not in (None, 1, b) for a, b in pairs):
            raise ValueError(f"weights of shape {weights.shape} can not be broadcast to values of shape {values.shape}")
    elif weights.shape.rank != 0:
        fits = raw.Equal(raw.Rank(weights), 0) | raw.Equal(raw.Rank(weights), raw.Rank(values))
        with control_dependencies([raw.Assert(fits, ["weights must be a scalar or have the rank of the values"])]):
            weights = identity(weights)
    return raw.BroadcastTo(weights, raw.Shape(values))


def with_rank_of(values: Tensor, weights: Tensor) -> Tensor:
    """Add or drop last axes of size 1, until the weights have the rank of the values."""
    return raw.Reshape(weights, concat([raw.Shape(weights), ones_like(raw.Shape(values))], 0)[: raw.Rank(values)])


def metric_weights(weights: Any, values: Tensor) -> Tensor:
    """`spread_weights` in the values' type, where None means 1 and the last axis may be missing or spare."""
    if weights is None:
        return ones_like(values)
    weights = cast(weights, values.dtype.base_dtype)
    if weights.shape.rank is None or values.shape.rank is None:
        weights = with_rank_of(values, weights)
    elif weights.shape.rank == values.shape.rank - 1:
        weights = raw.ExpandDims(weights, -1) if weights.shape.rank else weights
    else:
        weights = without_spare_axis(weights, values)
    return spread_weights(weights, values)


def floats(value: Any) -> Tensor:
    return cast(value, dtypes.float32)


def same_shape(labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
    """Refuse what would silently broadcast."""
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions
