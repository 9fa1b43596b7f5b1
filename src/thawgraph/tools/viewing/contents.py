"""What the page shows of each node, as plain JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import ThawgraphError
from thawgraph.formats.debug_info import Stack
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import names, registry
from thawgraph.ir.graph import FunctionRef, Graph, Node, TensorData, Value
from thawgraph.passes.frames import ENTERS, IDENTITIES
from thawgraph.runtime.state import State
from thawgraph.tools.profiling.results import NodeProfile
from thawgraph.tools.resources import resource_of
from thawgraph.tools.watching.flat_graph import BRANCHES, FlatNode
from thawgraph.tools.watching.statistics import statistics

_READS = IDENTITIES | ENTERS | {"ReadVariableOp"}
_MEASURED = ("op_time", "execution_count", "flops", "output_bytes", "engine", "fused_into")
_MAX_DEPTH = 40  # of scopes
_MAX_TEXT = 400
_MAX_SHOWN_ELEMENTS = 16
_MAX_SHOWN_FRAMES = 8
_HISTOGRAM_BINS = 32
_FAMILIES = (  # by the start of the name of an op's module; the first that fits
    ("activation", ("math.activations", "nn.softmax")),
    ("layer", ("nn.conv", "nn.fused", "linalg", "recurrent")),
    ("pooling", ("nn.pool", "nn.batch_norm", "nn.local", "math.reductions", "segments")),
    ("math", ("math", "nn", "signal", "numerics")),
    ("control", ("control_flow",)),
    ("state", ("state", "tables", "random", "datasets", "files")),
    ("data", ("strings", "text", "parsing", "images")),
)


@dataclasses.dataclass
class Observed:
    """What runs have told."""

    tensors: dict[tuple[str, Value], str] = dataclasses.field(default_factory=dict)  # type and shape, by node's name
    profile: dict[str, NodeProfile] = dataclasses.field(default_factory=dict)


def describe_nodes(
    flat: Sequence[FlatNode],
    graph: Graph,
    state: State,
    ends: Mapping[Node, str],
    observed: Observed,
    lines: Mapping[tuple[str, str], Stack],
) -> list[dict[str, Any]]:
    """`ends` says of some top-level nodes that they are an "input" or an "output". Nodes refer to others by place."""
    place = {each: index for index, each in enumerate(flat)}
    weights, paths = _weights_read(flat, ends), dict[FlatNode, list[str]]()
    unclaimed, ran = dict(observed.profile), {(name, value.node) for name, value in observed.tensors}
    contents = functools.cache(functools.partial(_contents, state=state))  # a function may be laid out many times
    rows = []
    for each in flat:
        node = each.node
        row: dict[str, Any] = {
            "name": each.name,
            "path": _path(each, paths),
            "op": node.op,
            "family": ends.get(node) or _family(node),
            "inputs": [[place[source], port] for source, port in each.inputs],
            "after": [place[control] for control in each.controls],
            "outputs": _outputs(each, graph, observed),
            "attrs": {key: _text(value) for key, value in node.attrs.items() if key != "_output_shapes"},
            "device": node.device,
            "source": [f"{file}:{n}" for file, n in lines.get((each.function, node.name), ())[:_MAX_SHOWN_FRAMES]],
        }
        if each.results:  # its arguments go straight to the nodes of its bodies, whose results come to it
            drawn = [*each.inputs[: node.op in BRANCHES], *(end for results in each.results for end in results)]
            row["drawn"] = [[place[source], port] for source, port in drawn]
        if each in weights:
            row["reads"] = place[weights[each]]
        row |= contents(node)
        # Two branches may each have a node of one name, and a TF1 loop is measured under the name of its scope.
        key = each.name.rpartition("/")[0] if node.op == "LoopCond" else each.name
        if (not each.caller or not node.outputs or (each.name, node) in ran) and (timed := unclaimed.pop(key, None)):
            row["run"] = {field: getattr(timed, field) for field in _MEASURED}
        rows.append({key: value for key, value in row.items() if value or key in ("name", "op", "reads")})
    return rows


def _weights_read(flat: Sequence[FlatNode], ends: Mapping[Node, str]) -> dict[FlatNode, FlatNode]:
    """Find the constants, the variables and their reads. They are listed in the nodes that use them, and not drawn."""
    users: dict[FlatNode, list[FlatNode]] = {}
    for each in flat:
        for source, _ in each.inputs:
            users.setdefault(source, []).append(each)
    found = {each: each for each in flat if _is_weight(each.node) and each.node not in ends}
    order = list(found)
    for each in order:
        for user in users.get(each, ()):
            if user.node.op in _READS and user.node not in ends and user not in found:
                found[user] = found[each]
                order.append(user)
    for each in reversed(order):  # one that no drawn node uses is drawn itself
        if not users.get(each):
            del found[each]
    return found


def _is_weight(node: Node) -> bool:
    return node.op == "Const" or node.op in VARIABLE_OPS


def _path(each: FlatNode, known: dict[FlatNode, list[str]]) -> list[str]:
    if each not in known:
        outer = [*_path(each.caller, known), *filter(None, [each.role])] if each.caller else []
        parts = [*outer, *each.node.name.split("/")]
        known[each] = [*parts[:_MAX_DEPTH], "/".join(parts[_MAX_DEPTH:])] if len(parts) > _MAX_DEPTH else parts
    return known[each]


def _family(node: Node) -> str:
    if node.op in ("Placeholder", "PlaceholderV2"):
        return "input"
    if _is_weight(node):
        return "state"
    home = registry.family_of(node.op)
    return next((family for family, starts in _FAMILIES if home.startswith(starts)), "other")


def _outputs(each: FlatNode, graph: Graph, observed: Observed) -> list[str]:
    node = each.node
    seen = [observed.tensors.get((each.name, value)) for value in node.outputs]
    if seen and all(seen):
        return list(filter(None, seen))
    types = names.output_dtypes(node, graph)
    texts = []
    for index in range(max(len(node.outputs), min(len(types or ()), 1))):
        value = node.outputs[index] if index < len(node.outputs) else Value(node, index)
        declared = names.declared(value, graph)
        shape = names.hinted_shape(value) if declared.shape.dims is None else declared.shape
        dtype = "" if declared.dtype is dtypes.unknown else str(declared.dtype)
        texts.append(observed.tensors.get((each.name, value)) or dtype + ("" if shape.dims is None else str(shape)))
    return texts


def _contents(node: Node, state: State) -> dict[str, Any]:
    if (array := _array(node, state)) is None:
        return {}
    if array.size > _MAX_SHOWN_ELEMENTS:
        return {"statistics": statistics(array, _HISTOGRAM_BINS)}
    return {"statistics": statistics(array), "value": _text(array.tolist()) if array.size else "[]"}


def _array(node: Node, state: State) -> Array | None:
    if node.op in VARIABLE_OPS:
        variable = resource_of(node, state)
        return None if variable is None or variable.dtype.is_handle else variable.value
    if node.op == "Const" and isinstance(data := node.attrs.get("value"), TensorData) and not data.dtype.is_handle:
        with contextlib.suppress(ThawgraphError):  # a damaged constant is still drawn
            return data.array
    return None


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_text, value[:_MAX_TEXT]))}]"
    elif isinstance(value, bytes):
        text = value[: _MAX_TEXT + 1].decode(errors="backslashreplace")
    else:
        text = value.name if isinstance(value, FunctionRef) else f"{value:.7g}" if type(value) is float else str(value)
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…"
