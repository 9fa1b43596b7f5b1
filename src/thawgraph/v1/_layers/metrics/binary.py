"""Metrics of yes-or-no predictions, and of scores at several thresholds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import identity
from thawgraph.v1._core.conversion import constant
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.arguments import choice
from thawgraph.v1._layers.metrics.totals import Metric, derived, published, running_total
from thawgraph.v1._layers.weighting import aligned, floats, metric_weights, same_shape
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import ones_like
from thawgraph.v1._ops.families import described
from thawgraph.v1._ops.reductions import reduce_all, reduce_sum
from thawgraph.v1._variables.scope import variable_scope

# The label and the prediction that each outcome counts.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}
_MARGIN = 1e-7  # puts the outer thresholds beyond scores of exactly 0 and 1


def _is_outcome(outcome: str, labels: Tensor, predictions: Tensor) -> Tensor:
    label, prediction = _OUTCOMES[outcome]
    return floats((labels if label else ~labels) & (predictions if prediction else ~predictions))


def _counter(outcome: str) -> Callable[..., Metric]:
    def count(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, outcome, [predictions, labels, weights]):
            hits = _is_outcome(outcome, *aligned(cast(labels, dtypes.bool_), cast(predictions, dtypes.bool_)))
            value, update = running_total("count", reduce_sum(hits * metric_weights(weights, hits)))
            return published((identity(value), update), metrics_collections, updates_collections)

    return described(count, outcome, f"The total weight of the {outcome.replace('_', ' ')}.")


true_positives, false_negatives, true_negatives, false_positives = map(_counter, _OUTCOMES)


def _share(hits: Tensor, misses: Tensor, name: str) -> Tensor:
    return raw.DivNoNan(hits, hits + misses, name=name)


def precision(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of positive predictions that are right."""
    with variable_scope(name, "precision", [predictions, labels, weights]):
        counts = true_positives(labels, predictions, weights), false_positives(labels, predictions, weights)
        return published(derived(_share, *counts), metrics_collections, updates_collections)


def recall(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of positive labels that are predicted."""
    with variable_scope(name, "recall", [predictions, labels, weights]):
        counts = true_positives(labels, predictions, weights), false_negatives(labels, predictions, weights)
        return published(derived(_share, *counts), metrics_collections, updates_collections)


def _counts_at(
    thresholds: Sequence[float], labels: Any, scores: Any, weights: Any, outcomes: Iterable[str] = _OUTCOMES
) -> list[Metric]:
    scores = floats(scores)
    in_range = raw.Assert(reduce_all((scores >= 0) & (scores <= 1)), ["predictions must be in [0, 1]"])
    with control_dependencies([in_range]):
        labels, scores = same_shape(*aligned(cast(labels, dtypes.bool_), identity(scores)))
    weights, labels, scores = (raw.Reshape(x, [1, -1]) for x in (metric_weights(weights, scores), labels, scores))
    predictions = scores > constant(thresholds, dtypes.float32, [len(thresholds), 1])
    return [
        running_total(outcome, reduce_sum(_is_outcome(outcome, labels, predictions) * weights, 1), [len(thresholds)])
        for outcome in outcomes
    ]


def _threshold_counter(outcome: str) -> Callable[..., Metric]:
    def count(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, outcome, [predictions, labels, weights]):
            [(value, update)] = _counts_at(thresholds, labels, predictions, weights, [outcome])
            return published((identity(value), update), metrics_collections, updates_collections)

    doc = f"The weight of the {outcome.replace('_', ' ')} at each threshold."
    return described(count, f"{outcome}_at_thresholds", doc)


true_positives_at_thresholds = _threshold_counter("true_positives")
false_negatives_at_thresholds = _threshold_counter("false_negatives")
true_negatives_at_thresholds = _threshold_counter("true_negatives")
false_positives_at_thresholds = _threshold_counter("false_positives")


def _threshold_share(what: str, miss: str) -> Callable[..., Metric]:
    def formula(hits: Tensor, misses: Tensor, name: str) -> Tensor:
        return raw.RealDiv(hits, _MARGIN + hits + misses, name=f"{what}_{name}")

    def metric(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, f"{what}_at_thresholds", [predictions, labels, weights]):
            counts = _counts_at(thresholds, labels, predictions, weights, ["true_positives", miss])
            return published(derived(formula, *counts), metrics_collections, updates_collections)

    return described(metric, f"{what}_at_thresholds", f"The {what} at each threshold.")


precision_at_thresholds = _threshold_share("precision", "false_positives")
recall_at_thresholds = _threshold_share("recall", "false_negatives")


def _thresholds(count: int, inner: Iterable[float] | None = None) -> list[float]:
    inner = (index / (count - 1) for index in range(1, count - 1)) if inner is None else sorted(inner)
    return [-_MARGIN, *inner, 1 + _MARGIN]


def _interpolated_precision_area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
    """Between two thresholds the counts are linear, not the precision (Davis and Goadrich, 2006)."""
    predicted, gained = tp + fp, tp[:-1] - tp[1:]
    slope = raw.DivNoNan(gained, predicted[:-1] - predicted[1:])
    growth = raw.Select(predicted[1:] > 0, raw.DivNoNan(predicted[:-1], predicted[1:]), ones_like(gained))
    areas = slope * (gained + (tp[1:] - slope * predicted[1:]) * raw.Log(growth))
    return reduce_sum(raw.DivNoNan(areas, tp[1:] + fn[1:]), name=name)


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" or the "PR" curve, from scores between 0 and 1."""
    heights: dict[str, Callable[..., Tensor]] = {"minoring": raw.Minimum, "majoring": raw.Maximum}
    choice(summation_method, "summation_method", "trapezoidal", "careful_interpolation", *heights)
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be ROC or PR, not {curve!r}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_precision_area(tp, fn, tn, fp, name)
        tiny = 1e-6
        found = (tp + tiny) / (tp + fn + tiny)
        x, y = (fp / (fp + tn + tiny), found) if curve == "ROC" else (found, (tp + tiny) / (tp + fp + tiny))
        height: Callable[..., Tensor] = heights.get(summation_method, lambda left, right: (left + right) / 2)
        return reduce_sum((x[:-1] - x[1:]) * height(y[:-1], y[1:]), name=name)

    with variable_scope(name, "auc", [labels, predictions, weights]):
        counts = _counts_at(_thresholds(num_thresholds, thresholds), labels, predictions, weights)
        return published(derived(area, *counts), metrics_collections, updates_collections)


def _check_rate(rate: float) -> None:
    if not 0 <= rate <= 1:
        raise ValueError(f"a sensitivity or specificity must lie between 0 and 1, not at {rate}")


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The sensitivity at the lowest threshold whose specificity is nearest to the given one."""
    _check_rate(specificity)

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        index = raw.ArgMin(abs(tn / (tn + fp + _MARGIN) - specificity), 0)
        return raw.GatherV2(tp / (tp + fn + _MARGIN), index, 0, name=name)

    with variable_scope(name, "sensitivity_at_specificity", [predictions, labels, weights]):
        counts = _counts_at(_thresholds(num_thresholds), labels, predictions, weights)
        return published(derived(formula, *counts), metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The specificity at the highest threshold whose sensitivity is nearest to the given one."""
    _check_rate(sensitivity)

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        index = raw.ArgMin(abs(tp / (tp + fn + _MARGIN) - sensitivity)[::-1], 0)
        return raw.GatherV2((tn / (tn + fp + _MARGIN))[::-1], index, 0, name=name)

    with variable_scope(name, "specificity_at_sensitivity", [predictions, labels, weights]):
        thresholds = [*_thresholds(num_thresholds)[:-1], 1 - _MARGIN]
        return published(
            derived(formula, *_counts_at(thresholds, labels, predictions, weights)),
            metrics_collections,
            updates_collections,
        )
