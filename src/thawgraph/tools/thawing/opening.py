"""A model as a flat graph that can be built on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from thawgraph.building.builder import SourceBuilder
from thawgraph.dtypes import DType
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir.graph import Graph, Node, TensorData, Value
from thawgraph.model.model import Model
from thawgraph.passes.frames import original_of
from thawgraph.passes.growth import Growth
from thawgraph.runtime.planning import planner
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.cutting import cut_model
from thawgraph.tools.exporting.simplify import inline_calls

_STATISTICS = re.compile(r"moving_(mean|var)|running_(mean|var)|/(mean|variance)$", re.IGNORECASE)


def opened(model: Model, fetches: Sequence[str] | None = None) -> tuple[Cut, SourceBuilder]:
    """Return a copy of the model with its calls inlined, so that all its tensors have names, and a builder on it."""
    cut = cut_model(model, fetches=fetches)
    with planner(cut.state.limits):
        inline_calls(cut.graph, Growth())
        cut.prune()
        return cut, SourceBuilder(cut.graph)


def origin(value: Value) -> Value:
    """Return the tensor that this one is a copy or a read of."""
    value = original_of(value)
    return original_of(value.node.inputs[0]) if value.node.op == "ReadVariableOp" else value


def weights(graph: Graph) -> Iterator[Node]:
    """Yield the float variables and constant arrays, without the statistics of batch normalisation."""
    norms = (node for node in graph.nodes if node.op.startswith("FusedBatchNorm"))
    statistics = {origin(value).node for node in norms for value in node.inputs[3:5]}
    for node in graph.nodes:
        data, dtype = node.attrs.get("value"), node.attrs.get("dtype")
        is_array = node.op == "Const" and isinstance(data, TensorData) and data.shape and not node.controls
        is_statistic = node in statistics or _STATISTICS.search(node.name)
        is_float = isinstance(dtype, DType) and dtype.is_floating
        if (is_array or node.op in VARIABLE_OPS) and is_float and not is_statistic:
            yield node
