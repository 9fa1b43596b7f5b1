"""Non-max suppression: keep the best of the boxes that overlap."""

from __future__ import annotations

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.images import selection
from thawgraph.ops.images.emitting import not_finite
from thawgraph.shapes import SCALAR, UNKNOWN, Dim, Shape, differ, merge_dims

_BOXES = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"


def _require_scalars(*inputs: Facts) -> None:
    for scalar in inputs:
        scalar.shape.with_rank(0)


def _check_iou_threshold(threshold: Array) -> None:
    if not 0 <= threshold <= 1:
        raise InvalidArgumentError(f"iou_threshold must lie in [0, 1], but is {threshold}")


def _checked_limit(limit: Array) -> int:
    if limit < 0:
        raise InvalidArgumentError(f"max_output_size must not be negative, but is {limit}")
    return int(limit)


def _select_boxes(
    boxes: Array, scores: Array, limit: Array, threshold: Array, score_threshold: Array, sigma: float = 0
) -> tuple[Array, Array]:
    _check_iou_threshold(threshold)
    arguments = selection.intersection_over_union(boxes), _checked_limit(limit), threshold, score_threshold
    if sigma or not np.isfinite(boxes).all():
        return selection.select_with_decay(scores, *arguments, sigma)
    chosen = selection.select(scores, *arguments)
    return chosen, scores[chosen]


def _selected_shape(boxes: Facts, scores: Facts, limit: Facts, *thresholds: Facts, padded: bool = False) -> Shape:
    merge_dims(boxes.shape.merge([UNKNOWN, 4])[0], scores.shape.with_rank(1)[0], "numbers of boxes and scores")
    _require_scalars(limit, *thresholds)
    return Shape([limit.scalar() if padded else UNKNOWN])


def _emit_selection(
    e: Emitter, boxes: Symbol, scores: Symbol, limit: Symbol, threshold: Symbol, score_threshold: Symbol
) -> Symbol:
    """The engine's op has the same order among ties. Boxes that are not finite are left to the kernel."""
    limit = e.cast(limit, dtypes.int64)
    limit = e.fail_if(e.Or(e.Less(limit, 0), not_finite(e, boxes)), limit)
    scalars = (e.unsqueeze(x, [0]) for x in (limit, threshold, score_threshold))
    triples = e.NonMaxSuppression(e.unsqueeze(boxes, [0]), e.unsqueeze(scores, [0, 1]), *scalars)
    indices = e.cast(e.Gather(triples, np.int64(2), axis=1), dtypes.int32)
    indices.shape = Shape.of_rank(1)
    return indices


def _emit_padding(e: Emitter, x: Symbol, limit: Symbol) -> Symbol:
    return e.Pad(x, e.vector([0, e.Sub(e.cast(limit, dtypes.int64), e.Shape(x))]))


@composite("NonMaxSuppression", "boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: int32")
def _(b: Builder, boxes: Value, scores: Value, limit: Value, *, iou_threshold: float = 0.5) -> Value:
    return b.NonMaxSuppressionV2(boxes, scores, limit, iou_threshold)


@composite("NonMaxSuppressionV2", f"{_BOXES}, iou_threshold: T_threshold -> selected_indices: int32")
def _(b: Builder, boxes: Value, scores: Value, limit: Value, threshold: Value) -> Value:
    return b.NonMaxSuppressionV3(boxes, scores, limit, threshold, np.finfo(threshold.dtype.numpy).min)


@composite("NonMaxSuppressionV3", f"{_BOXES}, {_THRESHOLDS} -> selected_indices: int32")
def _(b: Builder, boxes: Value, scores: Value, limit: Value, threshold: Value, score_threshold: Value) -> Value:
    return b.NonMaxSuppressionV4(boxes, scores, limit, threshold, score_threshold)[0]


@op("NonMaxSuppressionV4", f"{_BOXES}, {_THRESHOLDS} -> selected_indices: int32, valid_outputs: int32", widen=True)
def padded(
    boxes: Array,
    scores: Array,
    limit: Array,
    threshold: Array,
    score_threshold: Array,
    *,
    T: DType = dtypes.float32,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, int]:
    chosen, _ = _select_boxes(boxes, scores, limit, threshold.astype(T.numpy), score_threshold.astype(T.numpy))
    return np.pad(chosen, (0, int(limit) - len(chosen))) if pad_to_max_output_size else chosen, len(chosen)


@padded.shape
def _(*inputs: Facts, pad_to_max_output_size: bool) -> tuple[Shape, Shape]:
    return _selected_shape(*inputs, padded=pad_to_max_output_size), SCALAR


@padded.lower
def _(e: Emitter, *inputs: Symbol, pad_to_max_output_size: bool) -> tuple[Symbol, Symbol]:
    chosen = _emit_selection(e, *inputs)
    indices = _emit_padding(e, chosen, inputs[2]) if pad_to_max_output_size else chosen
    return indices, e.cast(e.Size(chosen), dtypes.int32)


@op(
    "NonMaxSuppressionV5",
    f"{_BOXES}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T"
    " -> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    widen=True,
)
def soft(
    boxes: Array,
    scores: Array,
    limit: Array,
    threshold: Array,
    score_threshold: Array,
    sigma: Array,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, Array, int]:
    if not sigma >= 0:
        raise InvalidArgumentError(f"soft_nms_sigma must not be negative, but is {sigma}")
    chosen, kept_scores = _select_boxes(boxes, scores, limit, threshold, score_threshold, float(sigma))
    padding = (0, int(limit) - len(chosen) if pad_to_max_output_size else 0)
    return np.pad(chosen, padding), np.pad(kept_scores, padding), len(chosen)


@soft.shape
def _(*inputs: Facts, pad_to_max_output_size: bool) -> tuple[Shape, Shape, Shape]:
    shape = _selected_shape(*inputs, padded=pad_to_max_output_size)
    return shape, shape, SCALAR


@soft.lower
def _(e: Emitter, *inputs: Symbol, pad_to_max_output_size: bool) -> tuple[Symbol, ...]:
    boxes, scores, limit, threshold, score_threshold, sigma = inputs
    if sigma.value() != 0:
        raise Decline("the engine has no soft suppression")
    chosen = _emit_selection(e, boxes, scores, limit, threshold, score_threshold)
    results = [_emit_padding(e, x, limit) if pad_to_max_output_size else x for x in (chosen, e.Gather(scores, chosen))]
    return *results, e.cast(e.Size(chosen), dtypes.int32)


@op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, score_threshold: float32"
    " -> selected_indices: int32",
)
def with_overlaps(overlaps: Array, scores: Array, limit: Array, threshold: Array, score_threshold: Array) -> Array:
    arguments = (lambda a, b: overlaps[a[:, None], b]), _checked_limit(limit), threshold, score_threshold
    if np.isfinite(overlaps).all():
        return selection.select(scores, *arguments)
    return selection.select_with_decay(scores, *arguments, sigma=0)[0]


@with_overlaps.shape
def _(overlaps: Facts, scores: Facts, *scalars: Facts) -> Shape:
    _require_scalars(*scalars)
    rows, columns = overlaps.shape.with_rank(2)
    scores.shape.merge([merge_dims(rows, columns, "sides of the overlaps")])
    return Shape.of_rank(1)


@op(
    "CombinedNonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, "
    "iou_threshold: float32, score_threshold: float32"
    " -> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
)
def combined(
    boxes: Array,
    scores: Array,
    class_limit: Array,
    total_limit: Array,
    threshold: Array,
    score_threshold: Array,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> tuple[Array, Array, Array, Array]:
    _check_iou_threshold(threshold)
    batch, count, classes = scores.shape
    limit = min(int(total_limit), int(class_limit) * classes) if pad_per_class else int(total_limit)
    kept_boxes = np.zeros((batch, limit, 4), np.float32)
    kept_scores, kept_classes = np.zeros((2, batch, limit), np.float32)
    valid = np.zeros(batch, np.int32)
    for i in range(batch):
        # All classes are ranked together, so the work ends as soon as the best `limit` are found.
        flat_boxes, flat_scores = boxes[i].swapaxes(0, 1).reshape(-1, 4), scores[i].T.ravel()
        similarity = _repeated_similarity(flat_boxes)
        chosen = selection.select(flat_scores, similarity, limit, threshold, score_threshold, count, int(class_limit))
        valid[i] = found = len(chosen)
        kept_boxes[i, :found] = flat_boxes[chosen % len(flat_boxes)]
        kept_scores[i, :found], kept_classes[i, :found] = flat_scores[chosen], chosen // count
    return kept_boxes.clip(0, 1) if clip_boxes else kept_boxes, kept_scores, kept_classes, valid


def _repeated_similarity(boxes: Array) -> selection.Similarity:
    """For boxes that all classes may share: indices past the end start again."""
    similarity = selection.intersection_over_union(boxes)
    return lambda a, b: similarity(a % len(boxes), b % len(boxes))


@combined.shape
def _(boxes: Facts, scores: Facts, *scalars: Facts, pad_per_class: bool) -> tuple[Shape, ...]:
    _require_scalars(*scalars)
    batch, count, classes = scores.shape.with_rank(3)
    batch, _, box_classes, _ = boxes.shape.merge([batch, count, UNKNOWN, 4])
    if differ(box_classes, 1) and differ(box_classes, classes):
        raise InvalidArgumentError(f"the boxes must be for one class or for all {classes}, but are for {box_classes}")
    class_limit, total_limit = scalars[0].scalar(), scalars[1].scalar()
    if class_limit <= 0 or total_limit <= 0:
        raise InvalidArgumentError(f"the limits must be positive, but are {class_limit} and {total_limit}")
    limits = [total_limit, class_limit * classes] if pad_per_class else [total_limit]
    limit: Dim = UNKNOWN if UNKNOWN in limits else min(limits)
    return Shape((batch, limit, 4)), Shape((batch, limit)), Shape((batch, limit)), Shape((batch,))
