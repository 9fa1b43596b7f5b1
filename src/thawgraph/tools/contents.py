"""Count what a graph holds, and find what loading it repairs."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from thawgraph.errors import ThawgraphError
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import registry
from thawgraph.ir.graph import Graph, Node, TensorData
from thawgraph.model.dry_run import tensors
from thawgraph.model.guess import is_pipeline_end
from thawgraph.model.model import Model
from thawgraph.model.rebatch import baked_batch, lift_batch
from thawgraph.model.restore import table_initializers
from thawgraph.passes.frames import predecessors, reachable
from thawgraph.passes.references import assigned_constants
from thawgraph.shapes import Shape


def all_nodes(graph: Graph) -> Iterator[Node]:
    """Yield the graph's nodes and those of its functions."""
    yield from graph.nodes
    for name in graph.functions:
        with contextlib.suppress(ThawgraphError):  # a body that cannot be read matters only to a call that needs it
            yield from graph.functions[name].nodes


def op_counts(nodes: Iterable[Node]) -> dict[str, int]:
    return dict(Counter(node.op for node in nodes).most_common())


def lacking_ops(graph: Graph, ops: Iterable[str]) -> list[str]:
    return sorted(op for op in ops if op not in graph.functions and not registry.has(op))


def parameter_counts(nodes: Iterable[Node]) -> dict[str, int]:
    """Count the elements of variables, and of the constants that could be weights."""
    counts = {"variables": 0, "constants": 0}
    for node in nodes:
        shape, data = node.attrs.get("shape"), node.attrs.get("value")
        if node.op in VARIABLE_OPS and isinstance(shape, Shape) and isinstance(shape.size, int):
            counts["variables"] += shape.size
        elif isinstance(data, TensorData) and data.shape and data.dtype.kind in ("float", "complex", "quantized"):
            counts["constants"] += math.prod(data.shape)
    return counts


def needed_nodes(model: Model) -> list[Node]:
    """Return the top-level nodes between the model's inputs and its outputs."""
    graph = model._stored.graph
    fed = set(tensors(graph, (spec.name for spec in model.inputs.values())))
    outputs = tensors(graph, (spec.name for spec in model.outputs.values()))
    return reachable((value.node for value in outputs if value not in fed), lambda node: predecessors(node, fed))


def repairs(model: Model, can_run: bool) -> list[dict[str, Any]]:
    """List what loading and `predict` put right unasked, and what `lift_batch` could."""
    stored, found = model._stored, []

    def add(kind: str, nodes: list[str], text: str) -> None:
        if nodes:
            found.append({"kind": kind, "nodes": nodes, "text": text})

    add(
        "assigned_constants",
        [node.name for node in assigned_constants(stored.graph.nodes)],
        "freezing made constants of variables that are still assigned to; each call gets a fresh copy to update",
    )
    if not (stored.folder and stored.init_ops):
        add(
            "table_initializers",
            [nodes[0].name for nodes in table_initializers(stored.graph).values()],
            "nothing in the file runs these table initialisers; each runs when a call first needs its table",
        )
    inputs = dict(zip(model.inputs, tensors(stored.graph, (s.name for s in model.inputs.values())), strict=True))
    add(
        "pipeline_inputs",
        [key for key, value in inputs.items() if is_pipeline_end(value.node) and model._signature_key is None],
        "the outputs of a queue or an iterator are inputs, in place of the pipeline that filled it",
    )
    for key, spec in model.inputs.items():
        if spec.default is not None and model._signature_key is None:
            value = spec.default.tolist() if spec.default.size == 1 and spec.dtype != object else "the file's sample"
            add("proposed_value", [key], f"predict feeds {value} unless you give a value")
    if baked := baked_batch(model):
        add("baked_batch", baked[1], f"the batch size is fixed at {baked[0]}; {_lifting_verdict(model, can_run)}")
    return found


def _lifting_verdict(model: Model, can_run: bool) -> str:
    if not can_run:
        return "--lift-batch or Model.lift_batch() may free it"
    try:
        lift_batch(model)
    except ThawgraphError as error:
        return str(error)
    return "--lift-batch or Model.lift_batch() frees it"
