"""`tf.losses`: weighted losses that enter a collection."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collection, get_collection, name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.weighting import aligned, floats, same_shape, spread_weights
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import zeros_like
from thawgraph.v1._ops.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2,
    sparse_softmax_cross_entropy_with_logits,
)
from thawgraph.v1._ops.elementwise import add_n
from thawgraph.v1._ops.reductions import reduce_sum
from thawgraph.v1._ops.shapes import without_spare_axis


class Reduction:
    """How the weighted losses of a batch become one number."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        nonzero = (cls.SUM_OVER_NONZERO_WEIGHTS, cls.SUM_BY_NONZERO_WEIGHTS)
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, *nonzero

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"there is no reduction {key!r}. Choose one of tf.losses.Reduction")


_LOSSES, _BY_NONZERO = GraphKeys.LOSSES, Reduction.SUM_BY_NONZERO_WEIGHTS


def add_loss(loss: Any, loss_collection: str | None = _LOSSES) -> None:
    """Add a loss of your own to those that `get_total_loss` sums."""
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Any]:
    """Return the losses made so far."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """Return the losses that regularisers made."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    """Return the sum of the losses that regularisers made, or zero."""
    losses = get_regularization_losses(scope)
    return add_n(losses, name=name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """Return the sum of all losses."""
    return add_n(get_losses(scope) + (get_regularization_losses(scope) if add_regularization_losses else []), name=name)


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """Weigh and reduce losses. By default, their sum is divided by the number of weights that are not zero."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert(losses)
        weights = spread_weights(floats(weights), losses)
        loss = raw.Mul(floats(losses), weights)
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if reduction == Reduction.MEAN:
            loss = raw.DivNoNan(loss, reduce_sum(weights), name="value")
        elif reduction == Reduction.SUM_OVER_BATCH_SIZE:
            loss = raw.DivNoNan(loss, floats(raw.Size(losses)), name="value")
        elif reduction == _BY_NONZERO:
            loss = raw.DivNoNan(loss, reduce_sum(floats(raw.NotEqual(weights, 0.0)), name="num_present"), name="value")
        loss = cast(loss, losses.dtype.base_dtype)
    add_loss(loss, loss_collection)
    return loss


def _pair(labels: Any, predictions: Any, as_float32: bool = True) -> tuple[Tensor, Tensor]:
    if labels is None or predictions is None:
        raise ValueError("a loss needs both labels and predictions, but one of them is None")
    predictions = floats(predictions) if as_float32 else convert(predictions)
    return same_shape(cast(labels, predictions.dtype.base_dtype), predictions)


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The absolute error."""
    with name_scope(scope, "absolute_difference", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        return compute_weighted_loss(abs(predictions - labels), weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The squared error."""
    with name_scope(scope, "mean_squared_error", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        return compute_weighted_loss(
            raw.SquaredDifference(predictions, labels), weights, scope, loss_collection, reduction
        )


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    with name_scope(scope, "huber_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        error = abs(predictions - labels)
        near = raw.Minimum(error, delta)
        return compute_weighted_loss(
            0.5 * near * near + delta * (error - near), weights, scope, loss_collection, reduction
        )


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The hinge loss, for labels of 0 and 1."""
    with name_scope(scope, "hinge_loss", [logits, labels, weights]) as scope:
        labels, logits = _pair(labels, logits)
        return compute_weighted_loss(
            raw.Relu(1 - (2 * labels - 1) * logits), weights, scope, loss_collection, reduction
        )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of predicted probabilities."""
    with name_scope(scope, "log_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = -labels * raw.Log(predictions + epsilon) - (1 - labels) * raw.Log(1 - predictions + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: int | None = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
    dim: int | None = None,
) -> Tensor:
    """One less the dot product along `axis`, of vectors that already have length 1."""
    if (axis is None) == (dim is None):
        raise ValueError("cosine_distance needs an axis, given either as axis or as dim")
    with name_scope(scope, "cosine_distance_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = 1 - reduce_sum(predictions * labels, dim if axis is None else axis, keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any, predictions: Any, weights: Any = 1.0, scope: str | None = None, loss_collection: str | None = _LOSSES
) -> Tensor:
    """The squared error of the differences between the elements of each example, summed over the batch."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _pair(labels, predictions)
        errors, weights = predictions - labels, floats(weights)
        axes = raw.Range(1, raw.Rank(errors), 1)
        count = reduce_sum(floats(raw.NotEqual(spread_weights(weights, errors), 0.0)), axes, keepdims=True)
        squares = raw.DivNoNan(reduce_sum(raw.Square(errors), axes, keepdims=True), raw.Maximum(count - 1, 0.0))
        sums = raw.DivNoNan(raw.Square(reduce_sum(errors, axes, keepdims=True)), count * (count - 1))
        total = reduce_sum(2 * (squares - sums) * weights)
        loss = raw.Select(reduce_sum(count) > 0, total, zeros_like(total), name="value")
    add_loss(loss, loss_collection)
    return loss


def _smooths(label_smoothing: Any) -> bool:
    return isinstance(label_smoothing, Operand) or label_smoothing > 0


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of independent classes. Smoothing moves the labels towards a half."""
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels, weights]) as scope:
        labels, logits = _pair(multi_class_labels, logits, as_float32=False)
        if _smooths(label_smoothing):
            labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        losses = sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of exclusive classes. Smoothing moves the labels towards the uniform distribution."""
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels, weights]) as scope:
        labels, logits = _pair(onehot_labels, logits, as_float32=False)
        if _smooths(label_smoothing):
            labels = labels * (1 - label_smoothing) + label_smoothing / cast(raw.Shape(labels)[-1], labels.dtype)
        labels = raw.StopGradient(labels, name="labels_stop_gradient")
        losses = softmax_cross_entropy_with_logits_v2(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of exclusive classes that are given by number."""
    if labels is None or logits is None:
        raise ValueError("a loss needs both labels and logits, but one of them is None")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels, weights]) as scope:
        labels, logits = aligned(labels, logits, excess=1)
        weights = without_spare_axis(convert(weights), labels)
        losses = sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)
