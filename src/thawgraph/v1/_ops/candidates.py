"""Sampling classes, and the losses that look at only a sample of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import ones_like, zeros_like
from thawgraph.v1._ops.cross_entropy import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits_v2
from thawgraph.v1._ops.embeddings import embedding_lookup
from thawgraph.v1._ops.families import described
from thawgraph.v1._ops.products import matmul
from thawgraph.v1._ops.reductions import reduce_sum
from thawgraph.v1._ops.sampling import seeds
from thawgraph.v1._ops.shapes import concat, shape, size


def _sampler(op_type: str, how: str) -> Callable[..., Any]:
    def function(
        true_classes: Any,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Any:
        attrs = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique, "range_max": range_max}
        return getattr(raw, op_type)(true_classes, name=name, **attrs, **seeds(seed))

    return described(
        function, op_type, f"Draw classes {how}. Return them, and the true and drawn ones' expected counts."
    )


uniform_candidate_sampler = _sampler("UniformCandidateSampler", "uniformly")
log_uniform_candidate_sampler = _sampler("LogUniformCandidateSampler", "by Zipf's law")
learned_unigram_candidate_sampler = _sampler("LearnedUnigramCandidateSampler", "as often as they have been true")


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Draw classes by given weights. Return them, and the true and drawn ones' expected counts."""
    attrs: dict[str, Any] = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique, "range_max": range_max}
    attrs |= {"vocab_file": vocab_file, "distortion": distortion, "num_reserved_ids": num_reserved_ids}
    attrs |= {"num_shards": num_shards, "shard": shard, "unigrams": unigrams}
    return raw.FixedUnigramCandidateSampler(true_classes, name=name, **attrs, **seeds(seed))


def all_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, seed: int | None = None, name: str | None = None
) -> Any:
    """Return every class as drawn, and the true and drawn ones' expected counts."""
    attrs = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique}
    return raw.AllCandidateSampler(true_classes, name=name, **attrs, **seeds(seed))


def compute_accidental_hits(
    true_classes: Any, sampled_candidates: Any, num_true: int, seed: int | None = None, name: str | None = None
) -> Any:
    """Return the rows and places where a drawn class is a true one, and weights that would cancel those logits."""
    return raw.ComputeAccidentalHits(true_classes, sampled_candidates, num_true=num_true, name=name, **seeds(seed))


def _sampled_logits(
    tables: tuple[Any, Any], labels: Any, inputs: Any, drawn: Any, num_true: int, removes_hits: bool, strategy: str
) -> tuple[Tensor, Tensor]:
    """Return labels and logits for the true classes and then the drawn ones, less the log of their expected counts."""
    inputs = convert(inputs)
    classes, true_counts, drawn_counts = (raw.StopGradient(part) for part in drawn)
    classes, flat = cast(classes, dtypes.int64), raw.Reshape(labels, [-1])
    ids, count = concat([flat, classes], 0), size(flat)
    weights, biases = (cast(embedding_lookup(table, ids, strategy), inputs.dtype) for table in tables)
    true_weights = raw.Reshape(weights[:count], [-1, num_true, shape(weights)[1]])
    true = reduce_sum(raw.ExpandDims(inputs, 1) * true_weights, 2) + raw.Reshape(biases[:count], [-1, num_true])
    others = matmul(inputs, weights[count:], transpose_b=True) + biases[count:]
    if removes_hits:
        rows, places, penalties = compute_accidental_hits(labels, classes, num_true)
        hits = raw.Pack([rows, cast(places, dtypes.int32)], axis=1)
        others += raw.SparseToDense(hits, shape(others), cast(penalties, others.dtype), 0, validate_indices=False)
    true -= cast(raw.Log(true_counts), true.dtype)
    others -= cast(raw.Log(drawn_counts), others.dtype)
    return concat([ones_like(true) / num_true, zeros_like(others)], 1), concat([true, others], 1)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """Return each example's noise-contrastive loss: logistic, on its true classes and a sample of the others."""
    with name_scope(name, "nce_loss", [inputs, labels]):
        labels = cast(labels, dtypes.int64)
        drawn = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes)
        pair = _sampled_logits(
            (weights, biases), labels, inputs, drawn, num_true, remove_accidental_hits, partition_strategy
        )
        return reduce_sum(sigmoid_cross_entropy_with_logits(*pair), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """Return each example's softmax loss over its true classes and a sample of the others."""
    with name_scope(name, "sampled_softmax_loss", [inputs, labels]):
        labels = cast(labels, dtypes.int64)
        drawn = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
        targets, logits = _sampled_logits(
            (weights, biases), labels, inputs, drawn, num_true, remove_accidental_hits, partition_strategy
        )
        return softmax_cross_entropy_with_logits_v2(raw.StopGradient(targets), logits)
