"""Tell whether a model answers each row of a batch as it would answer that row alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import ThawgraphError
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import FAILS, Graph, Node, Value
from thawgraph.model.dry_run import dry_run, feed_facts, tensors
from thawgraph.model.model import Model
from thawgraph.passes.dead_code import state_of
from thawgraph.shapes import Shape

_ROWS = 211  # a prime that models are unlikely to hold, so that the batch axis can be told by its size


def keeps_state(model: Model, outputs: Sequence[str], inputs: Sequence[str]) -> bool:
    """Whether computing these tensors from those may change the answer of the next call."""
    graph = model._stored.graph
    feeds = {value: names.declared(value, graph) for value in tensors(graph, inputs)}
    return any(map(changes_state, dry_run(model._stored, feeds, tensors(graph, outputs)).walk()))


def changes_state(node: Node) -> bool:
    """Whether a planned node writes to a variable, a table or a queue."""
    return state_of(node) == "writes" and any(value.resource is not None for value in node.inputs)


def mixing_reason(model: Model, outputs: Sequence[str], feeds: Mapping[str, Array]) -> str | None:
    """Say why rows shaped like these may affect each other, or return None where the graph shows no sign of it.

    This finds whatever pools the batch, such as a mean over it, even where most values would hide that. It cannot see
    an op that keeps the shape, such as a softmax down the batch: `agree` finds those. Scalar feeds are shared by all
    rows, and all names are those of tensors.
    """
    if model._session.options.precision == "int8":
        return "int8 scales a whole batch by its largest value"
    graph = model._stored.graph
    facts = {value: _batch_facts(feed) for value, feed in zip(tensors(graph, feeds), feeds.values(), strict=True)}
    if not all(names.declared(value, graph).shape.admits(each.shape.static()) for value, each in facts.items()):
        return "its batch size is fixed"
    try:
        planned = dry_run(model._stored, facts, tensors(graph, outputs))
    except ThawgraphError as error:
        return f"it does not take every batch size: {error}"
    for node in planned.walk():
        if changes_state(node) or "PyFunc" in node.op:
            return f"node {node.name!r} ({node.origin}) may keep state"
    if failing := next((node for node in planned.nodes if FAILS in node.attrs), None):
        return f"node {failing.name!r} ({failing.origin}) does not take every batch size"
    if pooling := _pooling_node(planned):
        return f"node {pooling.name!r} ({pooling.origin}) combines the rows of a batch"
    if any(value.shape.dims == () or _differs(value.shape, _ROWS) for value in planned.outputs):
        return "an output has no row for each input row"
    return None


def _batch_facts(feed: Array) -> Facts:
    facts = feed_facts(feed)
    return Facts(facts.dtype, facts.shape.replace(0, _ROWS)) if feed.ndim else facts


def _differs(shape: Shape, rows: int) -> bool:
    return bool(shape.dims) and isinstance(shape[0], int) and shape[0] != rows


def _pooling_node(graph: Graph) -> Node | None:
    """Find where values that come from the rows lose their one batch axis, and then reach an output."""
    from_rows = {value for value in graph.inputs if value.shape.dims}
    pooled: dict[Value, Node] = {}
    flows: set[Value] = set()  # the scalars that only put a TensorArray's ops in order
    for node in graph.nodes:
        if node.op.startswith("TensorArray"):
            flows.update(value for value in node.outputs if value.shape.dims == ())
        elif node.op == "While":
            flows.update(after for before, after in zip(node.inputs, node.outputs, strict=False) if before in flows)
        if from_rows.isdisjoint(node.inputs):
            continue
        earlier = next((pooled[value] for value in node.inputs if value in pooled), None)
        for value in node.outputs:
            if value.const is None:
                from_rows.add(value)
                if earlier or (value not in flows and _lacks_batch_axis(value)):
                    pooled[value] = earlier or node
    return next((pooled[value] for value in graph.outputs if value in pooled), None)


def _lacks_batch_axis(value: Value) -> bool:
    if value.dtype.is_handle or not value.shape.is_static:
        return False
    return sum(size % _ROWS == 0 for size in value.shape.static()) != 1


def agree(result: Array, expected: Array, *, of_each: float = 1e-3, of_largest: float = 1e-4) -> bool:
    """Whether two answers for the same rows differ only as the plans for two batch sizes may, each by its rounding."""
    if result.shape != expected.shape:
        return False
    if expected.dtype.kind not in "fcV":
        return np.array_equal(result, expected)
    result, expected = result.astype(np.complex128), expected.astype(np.complex128)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(result, expected, rtol=of_each, atol=of_largest * largest, equal_nan=True)
