"""Cut a model between chosen inputs and outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from thawgraph import dtypes
from thawgraph.building.annotation import annotate_imported
from thawgraph.dtypes import Array
from thawgraph.errors import (
    FeedError,
    InvalidArgumentError,
    UnknownNameError,
)
from thawgraph.formats.files import listing
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Graph, Node, TensorData, Value, callees
from thawgraph.model.dry_run import tensors
from thawgraph.model.guess import is_pipeline_end, key_of
from thawgraph.model.model import Model
from thawgraph.model.specs import flatten
from thawgraph.model.switches import inference_values
from thawgraph.passes.frames import PLACEHOLDERS
from thawgraph.runtime.feeds import convert_feed
from thawgraph.runtime.planning import planner
from thawgraph.shapes import ANY_SHAPE
from thawgraph.tools.exporting.cut import Cut, Feeds
from thawgraph.tools.exporting.editing import (
    add,
    copy_nodes,
    free_name,
    needed_nodes,
    with_called_nodes,
)
from thawgraph.tools.resources import snapshot


class _Part(NamedTuple):
    """What a cut takes from the source graph."""

    nodes: list[Node]
    fed: dict[str, Value]  # by key
    fixed: dict[Value, Array]
    fetched: dict[str, Value | Node]  # by key


def cut_model(
    model: Model,
    inputs: Sequence[str] | None = None,
    fetches: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Cut:
    """Cut a model at these keys or tensor names. By default, at its own inputs and outputs.

    `constants` fixes tensors at these values. Where `inputs` leave out a training switch, it is fixed for inference.
    """
    source, own = model._stored.graph, _own_signature(model, is_needed=not fetches)
    fetched = _chosen(model, fetches or model._output_keys, own.outputs, "outputs")
    fixed = {
        value: convert_feed(name, given, names.declared(value, source))
        for name, given in (constants or {}).items()
        for value in _fed(model, [name], own).values()
    }
    fed = _fed(model, inputs or list(flatten(own.inputs)), own)
    if inputs and (both := [key for key, value in fed.items() if value in fixed]):
        raise InvalidArgumentError(f"{both[0]!r} cannot be both an input and a constant")
    fed = {key: value for key, value in fed.items() if value not in fixed}
    cut_off = {*fed.values(), *fixed}
    roots = [item if isinstance(item, Node) else item.node for item in fetched.values() if item not in cut_off]
    needed = needed_nodes(source, roots, cut_off)
    used = {*fetched.values(), *(value for node in needed for value in node.inputs)}
    used |= {control.outputs[0] for node in needed for control in node.controls if control.outputs}
    if fetches and not inputs:
        fed = {key: value for key, value in fed.items() if value in used}
    supplied = {*cut_off, *tensors(source, model._stored.assets)}
    open_ends = (node.output() for node in needed if node.op in ("Placeholder", "PlaceholderV2"))
    if lacking := [value for value in open_ends if value in used and value not in supplied]:
        if not inputs:
            return cut_model(model, [*fed, *map(key_of, lacking)], list(fetched), constants)
        return cut_model(model, inputs, list(fetched), {**(constants or {}), **_switches(source, lacking)})
    if model._pending_tables:
        model._pending_tables.prepare([f"^{node.name}" for node in roots], [value.name for value in cut_off])
    return _copied(model, own, _Part(needed, fed, fixed, fetched))


def _copied(model: Model, own: SignatureInfo, part: _Part) -> Cut:
    source, fed = model._stored.graph, part.fed
    state, options = snapshot(model._session.state), model._session.options
    with planner(state.limits):
        facts = _input_facts(source, fed, own)
        graph, signature = _graph_of(part, source, facts, own)
    constants = {value.name: array for value, array in part.fixed.items()}
    outputs = [item.name for item in part.fetched.values() if isinstance(item, Value)]

    def run_source(feeds: Feeds) -> Sequence[Array]:
        twin = Model(model._stored, None, options, snapshot(state))
        twin._pending_tables = None
        return twin.run(outputs, constants | {fed[key].name: array for key, array in feeds.items()})

    assets = {
        value.name: file
        for name, file in model._stored.assets.items()
        for value in tensors(source, [name])
        if value not in part.fixed and value not in fed.values()
    }
    hints = {key: names.hinted_shape(value) for key, value in fed.items() if facts[key].shape.dims is None}
    key = model._signature_key or DEFAULT_KEY
    cut = Cut(graph, signature, state, assets, constants, run_source, options, hints, key)
    if inner := {key: value.name for key, value in fed.items() if value.node.op not in PLACEHOLDERS}:
        cut.upstream = lambda: _keyed(cut_model(model, None, list(inner.values())), list(inner))
    cut.prune()
    cut.infer_outputs()
    return cut


def _graph_of(
    part: _Part, source: Graph, facts: Mapping[str, Facts], own: SignatureInfo
) -> tuple[Graph, SignatureInfo]:
    """Copy the nodes, with placeholders and constants for what is cut off. The outputs' types are not yet known."""
    graph = Graph(functions=source.functions, producer=source.producer)
    taken = {node.name for node in part.nodes}
    stand_ins = {value: _placeholder(graph, value, facts[key], taken) for key, value in part.fed.items()}
    for value, array in part.fixed.items():
        dtype = names.declared(value, source).dtype
        data = TensorData.of(array, None if dtype is dtypes.unknown else dtype)
        stand_ins[value] = add(graph, _name_for(value, graph, taken), "Const", dtype=data.dtype, value=data).output()
    copies = copy_nodes(part.nodes, graph, stand_ins)
    lift_shared_resources(graph)
    graph.targets = [copies[item] for item in part.fetched.values() if isinstance(item, Node)]
    inputs = {key: TensorInfo(stand_ins[v].name, facts[key].dtype, facts[key].shape) for key, v in part.fed.items()}
    outputs = {
        key: TensorInfo((stand_ins.get(item) or copies[item.node].output(item.index)).name, dtypes.unknown, ANY_SHAPE)
        for key, item in part.fetched.items()
        if isinstance(item, Value)
    }
    is_whole = inputs.keys() == own.inputs.keys() and outputs.keys() == own.outputs.keys()
    defaults = {key: data for key, data in own.defaults.items() if key in inputs}
    return graph, SignatureInfo(inputs, outputs, own.method if is_whole else "", defaults)


def _keyed(cut: Cut, keys: Sequence[str]) -> Cut:
    outputs = dict(zip(keys, cut.signature.outputs.values(), strict=True))
    return dataclasses.replace(cut, signature=dataclasses.replace(cut.signature, outputs=outputs))


def lift_shared_resources(graph: Graph) -> None:
    """Give each table or variable that a function finds by name a node at the top, on which its callers wait."""
    lifted = {key: node for node in graph.nodes if (key := _sharing_key(node)) and not node.controls}
    for caller in [node for node in graph.nodes if callees(node, graph.functions)]:
        for node in with_called_nodes([caller], graph):
            if key := _sharing_key(node):
                if key not in lifted:
                    attrs = {name: value for name, value in node.attrs.items() if not name.startswith("_")}
                    lifted[key] = add(graph, f"{caller.name}/{node.name}", node.op, **attrs)
                if lifted[key] not in caller.controls:
                    caller.controls.append(lifted[key])


def _sharing_key(node: Node) -> tuple[str, bytes, bytes] | None:
    if (node.op in VARIABLE_OPS or "HashTable" in node.op) and node.attrs.get("shared_name") and not node.inputs:
        return node.op, node.attrs.get("container", b""), node.attrs["shared_name"]
    return None


def _own_signature(model: Model, is_needed: bool) -> SignatureInfo:
    try:
        return model._signature
    except UnknownNameError:  # it has several and no default, but tensors can still be named
        if is_needed:
            raise
        return SignatureInfo({}, {})


def _chosen(model: Model, given: Sequence[str], own: Mapping[str, TensorInfo], side: str) -> dict[str, Value | Node]:
    """Look up keys and names. A tensor of the signature keeps its key, however it is named."""
    known = flatten(own)
    keys = {name: key for key, name in reversed(known.items())}
    chosen: dict[str, Value | Node] = {}
    for name in given:
        (resolved,) = [known[name]] if name in known else model._tensor_names([name], side)
        item = names.find(model._stored.graph, resolved)
        key = name if name in known or isinstance(item, Node) else keys.get(item.name, key_of(item))
        if key in chosen or (side == "inputs" and item in chosen.values()):
            raise InvalidArgumentError(f"{name!r} is named twice among the {side}")
        chosen[key] = item
    return chosen


def _fed(model: Model, given: Sequence[str], own: SignatureInfo) -> dict[str, Value]:
    fed = {}
    for key, item in _chosen(model, given, own.inputs, "inputs").items():
        if isinstance(item, Node):
            raise FeedError(f"{key!r} is an operation without outputs, so it cannot be fed")
        fed[key] = item
    return fed


def _switches(graph: Graph, lacking: Sequence[Value]) -> dict[str, Array]:
    proposed = inference_values(graph)
    if others := [repr(key_of(value)) for value in lacking if value.node not in proposed]:
        raise FeedError(f"the outputs also need {listing(others)}. Name each as an input, or fix it as a constant")
    return {value.name: proposed[value.node].array for value in lacking}


def _input_facts(source: Graph, fed: Mapping[str, Value], own: SignatureInfo) -> dict[str, Facts]:
    """A placeholder stays as it is declared. Any other tensor takes the shape that it has in the whole graph."""
    facts = {key: names.declared(value, source) for key, value in fed.items()}
    inner = {key: value for key, value in fed.items() if value.node.op not in PLACEHOLDERS}
    scratch = Graph(functions=source.functions, producer=source.producer)
    copies = copy_nodes(needed_nodes(source, (value.node for value in inner.values())), scratch, {})
    annotate_imported(scratch.nodes, scratch)
    for key, value in inner.items():
        inferred = copies[value.node].output(value.index)
        facts[key] = Facts(facts[key].dtype if inferred.dtype is dtypes.unknown else inferred.dtype, inferred.shape)
        if is_pipeline_end(value.node) and inferred.shape.dims is None:
            facts[key].shape = names.hinted_shape(value)
    for key, found in facts.items():
        if found.dtype is dtypes.unknown and key in own.inputs:
            found.dtype = own.inputs[key].dtype
        if found.shape.dims is None and key in own.inputs:
            found.shape = own.inputs[key].shape
        if found.dtype.kind in ("unknown", "handle"):
            raise FeedError(f"cannot cut at {key!r}: an input must be an array, but its type is {found.dtype}")
    return facts


def _name_for(value: Value, graph: Graph, taken: set[str]) -> str:
    return free_name(graph, key_of(value).replace(":", "_"), taken)


def _placeholder(graph: Graph, value: Value, facts: Facts, taken: set[str]) -> Value:
    name, node = _name_for(value, graph, taken), value.node
    default = node.inputs[0].node if node.op == "PlaceholderWithDefault" and node.inputs else None
    if default is None or default.op != "Const":
        return add(graph, name, "Placeholder", dtype=facts.dtype, shape=facts.shape).output()
    data = default.attrs["value"]
    constant = add(graph, free_name(graph, default.name, taken), "Const", dtype=facts.dtype, value=data)
    return add(graph, name, node.op, [constant.output()], dtype=facts.dtype, shape=facts.shape).output()
