"""The greedy choice of boxes behind every non-max suppression op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.limits import keep_within, paced

# From two vectors of box indices, later and earlier choices, to a matrix with a row for each of the first.
Similarity: TypeAlias = Callable[[Array, Array], Array]

_BLOCK = 128  # candidates that are compared with each other at once
_FIRST_SORT = 2048  # the choice mostly ends early, so the tail of the candidates is sorted only when reached


def intersection_over_union(boxes: Array) -> Similarity:
    """Return the similarity of boxes that are given by any two opposite corners."""
    first, second = boxes.T[:2], boxes.T[2:]
    (top, left), (bottom, right) = np.where(second < first, second, first), np.where(first < second, second, first)
    areas = (bottom - top) * (right - left)
    empty = areas <= 0
    has_empty = empty.any()

    def similarity(a: Array, b: Array) -> Array:
        a = a[:, None]
        shared = np.minimum(bottom[a], bottom[b])
        shared -= np.maximum(top[a], top[b])
        widths = np.minimum(right[a], right[b])
        widths -= np.maximum(left[a], left[b])
        np.maximum(shared, 0, out=shared)
        shared *= np.maximum(widths, 0, out=widths)
        shared /= areas[a] + areas[b] - shared
        if has_empty:
            shared[empty[a] | empty[b]] = 0
        return shared

    return similarity


def _ranked_blocks(scores: Array, score_threshold: Array) -> Iterator[Array]:
    """Yield the indices of the scores above the threshold, best first, and the lower index first among equals."""
    rest, count = np.flatnonzero(scores > score_threshold), _FIRST_SORT
    while rest.size:
        costs = -scores[rest]
        is_next = costs <= (np.partition(costs, count)[count] if count < rest.size else np.inf)
        order = rest[is_next][np.argsort(costs[is_next], kind="stable")]
        yield from (order[start : start + _BLOCK] for start in range(0, len(order), _BLOCK))
        rest, count = rest[~is_next], count * 8


def select(
    scores: Array,
    similarity: Similarity,
    limit: int,
    threshold: Array,
    score_threshold: Array,
    group_size: int | None = None,
    limit_per_group: int | None = None,
) -> Array:
    """Choose boxes by falling score, skipping those more similar than `threshold` to one already chosen.

    With `group_size`, each run of so many boxes is a class, and boxes suppress only their own class.
    """
    chosen = np.zeros(0, np.intp)
    counts: Counter[int] = Counter()

    def clashes(a: Array, b: Array) -> Array:
        found = similarity(a, b) > threshold
        return found if group_size is None else found & (a[:, None] // group_size == b // group_size)

    for block in paced(_ranked_blocks(scores, score_threshold)):
        if len(chosen):
            block = block[~clashes(block, chosen).any(axis=1)]
        rows = np.packbits(clashes(block, block), axis=1, bitorder="little")
        data, row_bytes = rows.tobytes(), rows.shape[1]
        kept, kept_bits = [], 0
        for i, box in enumerate(block.tolist()):
            if kept_bits & int.from_bytes(data[i * row_bytes : (i + 1) * row_bytes], "little"):
                continue
            if group_size is not None:
                if counts[box // group_size] == limit_per_group:
                    continue
                counts[box // group_size] += 1
            kept.append(i)
            kept_bits |= 1 << i
        chosen = np.concatenate([chosen, block[kept]])
        if len(chosen) >= limit:
            break
    return chosen[:limit]


def select_with_decay(
    scores: Array, similarity: Similarity, limit: int, threshold: Array, score_threshold: Array, sigma: float
) -> tuple[Array, Array]:
    """Choose boxes one by one while each choice lowers the scores of its neighbours; return them and their scores.

    With a positive `sigma` this is Soft-NMS (Bodla et al., 2017). With zero it is `select`, except that it
    also follows TensorFlow where a similarity is NaN: the score drops to zero.
    """
    if 8 * limit < len(scores):  # scores only fall, so the choice often ends among the best few
        cutoff = np.maximum(-np.partition(-scores, 8 * limit)[8 * limit], score_threshold)
        if cutoff >= 0:
            found = _decay(scores, similarity, limit, threshold, cutoff, sigma)
            if len(found[0]) == limit:
                return found
    return _decay(scores, similarity, limit, threshold, score_threshold, sigma)


def _decay(
    scores: Array, similarity: Similarity, limit: int, threshold: Array, score_threshold: Array, sigma: float
) -> tuple[Array, Array]:
    rest = np.flatnonzero(scores > score_threshold)
    current = scores[rest]
    chosen: list[int] = []
    chosen_scores = []
    while rest.size and len(chosen) < limit:
        keep_within()
        best = np.minimum(current, scores[rest]).argmax()  # decay raises a negative score, but not its rank
        chosen.append(rest[best])
        chosen_scores.append(current[best])
        overlap = similarity(rest, rest[best : best + 1])[:, 0]
        current = current * (np.exp(-0.5 / sigma * overlap * overlap) if sigma else overlap <= threshold)
        stays = current > score_threshold
        if not sigma:
            stays &= ~(overlap > threshold)
        stays[best] = False
        rest, current = rest[stays], current[stays]
    return np.array(chosen, np.intp), np.array(chosen_scores, scores.dtype)
