"""What a bare GraphDef's own save ops tell of its checkpoints. A MetaGraph states these things outright."""

from __future__ import annotations

import functools

from thawgraph import dtypes
from thawgraph.formats.stored_model import SaverInfo, VariableSlice
from thawgraph.ir.graph import Graph, TensorData, Value

_MAX_READS = 8  # between a variable and the op that saves it; a bound, because a graph may have cycles


def saved_slices(graph: Graph) -> dict[str, VariableSlice]:
    """Return where each part of a partitioned variable is saved, by the name of its node."""
    slices = {}
    decode = functools.cache(lambda text: text.decode(errors="surrogateescape"))  # a constant may repeat a long one
    for node in graph.nodes:
        if node.op in ("SaveV2", "SaveSlices") and len(node.inputs) > 3:
            _, names, specs, *values = node.inputs
            for name, spec, value in zip(
                _strings(names, len(values)), _strings(specs, len(values)), values, strict=False
            ):
                if spec:
                    slices[_source_name(value)] = VariableSlice(decode(name), decode(spec))
    return slices


def saver_of_tables(graph: Graph) -> SaverInfo | None:
    """Return the graph's last saver where it has mutable tables, which restoring by variable name would leave empty."""
    if not any(node.op.startswith("Mutable") and "HashTable" in node.op for node in graph.nodes):
        return None
    for node in reversed(graph.nodes):
        scope, _, name = node.name.rpartition("/")
        if name == "restore_all" and f"{scope}/Const" in graph.by_name:
            return SaverInfo(f"{scope}/Const:0", node.name)
    return None


def _strings(value: Value, limit: int) -> list[bytes]:
    data = value.node.attrs.get("value")
    if not isinstance(data, TensorData) or data.dtype is not dtypes.string:
        return []
    return list(data.array.flat[:limit])


def _source_name(value: Value) -> str:
    node = value.node
    for _ in range(_MAX_READS):
        if node.op in ("Identity", "ReadVariableOp") and node.inputs:
            node = node.inputs[0].node
    return node.name
