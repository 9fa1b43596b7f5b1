"""Cross entropies from logits."""

from __future__ import annotations

import math
from typing import Any

from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies, name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, widened
from thawgraph.v1._ops.families import default, either, shaped
from thawgraph.v1._ops.shapes import move_axis, shape


def _require(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("a cross entropy needs both labels= and logits=")


def _matched(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    _require(labels, logits)
    logits = convert(logits, name="logits")
    labels = convert(labels, name="labels", preferred=logits.dtype)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(f"logits and labels must have the same shape, not {logits.shape} and {labels.shape}")
    return labels, logits


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """Return the logistic loss of each element."""
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = _matched(labels, logits)
        # Selecting, unlike relu and abs, leaves the right gradient at 0.
        is_positive = logits >= 0
        positive_part = raw.Select(is_positive, logits, raw.ZerosLike(logits))
        tail = raw.Log1p(raw.Exp(raw.Select(is_positive, -logits, logits)))
        return raw.AddV2(positive_part - logits * labels, tail, name=scope)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    """Return the logistic loss, with that of the positive class multiplied by `pos_weight`."""
    with name_scope(name, "logistic_loss", [logits, labels, targets]) as scope:
        labels, logits = _matched(either(labels=labels, targets=targets), logits)
        softplus = raw.Log1p(raw.Exp(-raw.Abs(logits))) + raw.Relu(-logits)
        return raw.AddV2((1 - labels) * logits, (1 + (pos_weight - 1) * labels) * softplus, name=scope)


def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None) -> Tensor:
    """Return the negative log likelihood of counts; the full loss has Stirling's estimate of log(targets!) too."""
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        targets, log_input = _matched(targets, log_input)
        loss = raw.Exp(log_input) - log_input * targets
        if not compute_full_loss:
            return loss
        stirling = targets * raw.Log(targets) - targets + 0.5 * raw.Log(2 * math.pi * targets)
        return loss + raw.Select((targets >= 0) & (targets <= 1), raw.ZerosLike(targets), stirling)


def _rows(x: Tensor) -> Tensor:
    return x if x.shape.rank == 2 else raw.Reshape(x, [-1, shape(x)[-1]])


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """Return the cross entropy between distributions and the softmax of logits. Gradients reach both."""
    axis = default(either(axis=axis, dim=dim), -1)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        logits = convert(logits, name="logits")
        scores = widened(logits)
        labels = cast(convert(labels, name="labels"), scores.dtype)
        if axis != -1:
            scores, labels = move_axis(scores, axis, -1), move_axis(labels, axis, -1)
        losses = raw.SoftmaxCrossEntropyWithLogits(_rows(scores), _rows(labels), name=scope)[0]
        losses = raw.Reshape(losses, shape(scores)[:-1], name="Reshape_2")
        return cast(shaped(losses, scores.shape[:-1]), logits.dtype)


def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: int = -1, name: str | None = None, axis: int | None = None
) -> Tensor:
    """Return the cross entropy between distributions and the softmax of logits. No gradient reaches the labels."""
    _require(labels, logits)
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = raw.StopGradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, default(axis, dim), scope)


def sparse_softmax_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """Return the cross entropy between class indices and the softmax of logits along their last axis."""
    _require(labels, logits)
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]):
        labels, logits = convert(labels), convert(logits)
        if logits.shape.rank == 0 or not labels.shape.is_compatible_with(logits.shape[:-1]):
            raise ValueError(
                f"labels must have the shape of logits {logits.shape} without its last, not {labels.shape}"
            )
        if logits.shape.rank == 2:
            return cast(raw.SparseSoftmaxCrossEntropyWithLogits(widened(logits), labels, name=name)[0], logits.dtype)
        sizes, checks = shape(labels), []
        if not (labels.shape.is_fully_defined() and logits.shape[:-1].is_fully_defined()):
            agree = raw.All(raw.Equal(sizes, shape(logits)[:-1]), 0)
            checks.append(raw.Assert(agree, ["labels do not fit logits:", sizes, shape(logits)], summarize=32))
        with control_dependencies(checks):
            rows, classes = _rows(widened(logits)), raw.Reshape(labels, [-1])
            losses = raw.SparseSoftmaxCrossEntropyWithLogits(rows, classes, name=name)[0]
        return cast(shaped(raw.Reshape(losses, sizes), labels.shape), logits.dtype)
