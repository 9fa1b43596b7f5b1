"""Losses over sequences and the plain decoder, from `contrib.seq2seq` and `contrib.legacy_seq2seq`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.cross_entropy import sparse_softmax_cross_entropy_with_logits
from thawgraph.v1._ops.elementwise import add_n
from thawgraph.v1._ops.reductions import reduce_mean, reduce_sum
from thawgraph.v1._ops.shapes import size_of
from thawgraph.v1._variables.scope import variable_scope

_TINY = 1e-12  # keeps a sequence without any weight from dividing by zero


def _cross_entropy(logits: Any, targets: Any, function: Any) -> Tensor:
    if function is None:
        return sparse_softmax_cross_entropy_with_logits(labels=raw.Reshape(targets, [-1]), logits=logits)
    return function(labels=targets, logits=logits)


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross entropy of `[batch, time, classes]` logits.

    An average divides by the sum of the weights, and a "sum" by the number of those that are not zero.
    """
    averaged = [axis for axis, flag in enumerate((average_across_batch, average_across_timesteps)) if flag]
    summed = [axis for axis, flag in enumerate((sum_over_batch, sum_over_timesteps)) if flag]
    if averaged and summed:
        raise ValueError("sequence_loss either averages or sums. To sum, switch off both average_across options")
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = map(convert, (logits, targets, weights))
        for tensor, rank in ((logits, 3), (targets, 2), (weights, 2)):
            tensor.shape.assert_has_rank(rank)
        rows = raw.Reshape(logits, [-1, size_of(logits, 2)])
        losses = _cross_entropy(rows, raw.Reshape(targets, [-1]), softmax_loss_function)
        losses = raw.Reshape(losses, raw.Shape(targets)) * weights
        if not (axes := averaged or summed):
            return losses
        counts = weights if averaged else cast(raw.NotEqual(weights, 0), losses.dtype)
        return raw.DivNoNan(reduce_sum(losses, axes), reduce_sum(counts, axes))


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross entropy of each example, from lists with a tensor for each step."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(f"there are {len(logits)} logits, {len(targets)} targets and {len(weights)} weights")
    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        steps = zip(logits, targets, weights, strict=True)
        total = add_n([_cross_entropy(x, target, softmax_loss_function) * weight for x, target, weight in steps])
        return total / (add_n(list(map(convert, weights))) + _TINY) if average_across_timesteps else total


def listed_sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The mean or the sum of `sequence_loss_by_example` over the batch."""
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        losses = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        return reduce_mean(losses) if average_across_batch else reduce_sum(losses)


def rnn_decoder(
    decoder_inputs: Sequence[Any], initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """Unroll a cell. Given `loop_function(output, step)`, that makes every input after the first."""
    outputs: list[Any] = []
    with variable_scope(scope or "rnn_decoder") as entered:
        state = initial_state
        for step, inputs in enumerate(decoder_inputs):
            if step:
                entered.reuse_variables()
            if step and loop_function is not None:
                with variable_scope("loop_function"):
                    inputs = loop_function(outputs[-1], step)
            output, state = cell(inputs, state)
            outputs.append(output)
    return outputs, state
