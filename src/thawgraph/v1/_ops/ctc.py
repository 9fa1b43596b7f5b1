"""Connectionist temporal classification. The blank is the last class unless another is named."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, widened
from thawgraph.v1._ops.creation import sequence_mask
from thawgraph.v1._ops.families import either
from thawgraph.v1._ops.indexing import gather_nd
from thawgraph.v1._ops.shapes import concat, shape


def ctc_loss(
    labels: SparseTensor,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """Return the negative log probability of each sequence's labels."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, not {labels!r:.60}")
    inputs = convert(either(inputs=inputs, logits=logits), name="logits")
    steps = inputs if time_major else raw.Transpose(inputs, [1, 0, 2])
    losses = raw.CTCLoss(
        widened(steps),
        labels.indices,
        labels.values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]
    return cast(losses, inputs.dtype)


def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`ctc_loss` with a choice of blank. Dense labels have lengths, and their blank is 0 by default."""
    with name_scope(name, "ctc_loss", [labels, logits]):
        logits = convert(logits, name="logits")
        if not isinstance(labels, SparseTensor):
            places = raw.Where(sequence_mask(label_length, shape(labels)[1]))
            labels = SparseTensor(places, gather_nd(labels, places), shape(labels, out_type=dtypes.int64))
        elif blank_index is None:
            raise ValueError("sparse labels need a blank_index")
        blank, values = (blank_index or 0) % shape(logits)[2], cast(labels.values, dtypes.int32)
        moved = concat([logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]], 2)
        labels = labels.with_values(values - cast(values >= blank, dtypes.int32))
        return ctc_loss(labels, moved, cast(logit_length, dtypes.int32), time_major=logits_time_major)


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """Take the best class at each step. Return a list of one decoding, and the negated sums of its logits."""
    *parts, scores = raw.CTCGreedyDecoder(
        inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
    return [SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    """Return the `top_paths` likeliest decodings that a beam search finds, and their log probabilities."""
    attrs = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": merge_repeated}
    *parts, scores = raw.CTCBeamSearchDecoder(inputs, sequence_length, **attrs)
    return [SparseTensor(*path) for path in zip(*parts, strict=True)], scores


def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """`ctc_beam_search_decoder` that leaves repeated classes in the result."""
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)
