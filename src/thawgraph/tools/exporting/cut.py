"""The part of a model between chosen inputs and outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from thawgraph import dtypes
from thawgraph.building.annotation import annotate_imported
from thawgraph.dtypes import Array
from thawgraph.errors import (
    FeedError,
    InvalidArgumentError,
    InvalidGraphError,
    ThawgraphError,
    UnknownNameError,
)
from thawgraph.formats.files import listing
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.stored_model import SignatureInfo, StoredModel, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Graph, Node, TensorData, Value
from thawgraph.model.dry_run import dry_run, tensors
from thawgraph.model.guess import is_pipeline_end, key_of
from thawgraph.model.model import Model
from thawgraph.model.specs import flatten
from thawgraph.model.switches import inference_values
from thawgraph.ops.tables.storage import Table
from thawgraph.passes.frames import PLACEHOLDERS
from thawgraph.runtime.feeds import convert_feed
from thawgraph.runtime.options import Options
from thawgraph.runtime.planning import planner
from thawgraph.runtime.state import State
from thawgraph.shapes import ANY_SHAPE, Shape
from thawgraph.tools.exporting.editing import (
    add,
    callees,
    copy_graph,
    copy_nodes,
    free_name,
    keep_only,
    needed_nodes,
    with_called_nodes,
)
from thawgraph.tools.resources import resource_of, snapshot, without_values

Feeds = Mapping[str, Array]  # by the keys of a signature


@dataclasses.dataclass
class Cut:
    """A source graph of its own, in which each input is a placeholder and nothing is left that no output needs.

    Its values are not annotated; `building.annotation.annotate_imported` does that.
    """

    graph: Graph  # its `targets` are the operations that were fetched
    signature: SignatureInfo  # of dense tensors, in order
    state: State  # as it was when the cut was made; nothing runs on it
    assets: Mapping[str, Path]  # tensor name to the file whose path it is fed
    constants: Mapping[str, Array]  # the tensors of the source that were fixed, by name
    run_source: Callable[[Feeds], Sequence[Array]]  # gives the source's outputs, from that same state every time
    options: Options
    likely_shapes: Mapping[str, Shape]  # by key, what the file suggests for inputs that declare no rank
    signature_key: str = DEFAULT_KEY  # under which clients call the source
    # Makes the cut of the source whose outputs are those inputs that were no placeholders, under the same keys.
    upstream: Callable[[], Cut] | None = None

    @property
    def inputs(self) -> dict[str, Value]:
        return self._values(self.signature.inputs)

    @property
    def outputs(self) -> dict[str, Value]:
        return self._values(self.signature.outputs)

    def _values(self, infos: Mapping[str, TensorInfo]) -> dict[str, Value]:
        return dict(zip(infos, tensors(self.graph, (info.name for info in infos.values())), strict=True))

    def copy(self) -> Cut:
        """Return a cut whose graph may be edited. The names of its inputs and outputs must stay."""
        return dataclasses.replace(self, graph=copy_graph(self.graph))

    def prune(self) -> None:
        ends = [value.node for value in (*self.inputs.values(), *self.outputs.values())]
        keep_only(self.graph, needed_nodes(self.graph, [*ends, *self.graph.targets]))
        self.assets = {name: file for name, file in self.assets.items() if name.split(":")[0] in self.graph.by_name}

    def variables(self) -> dict[Node, TensorData]:
        """Return the value of each variable. Raise where one has none."""
        held = {node: resource_of(node, self.state) for node in self.graph.nodes if node.op in VARIABLE_OPS}
        if unset := [node.name for node, variable in held.items() if variable is None or variable.value is None]:
            raise without_values(unset)
        return {node: TensorData.of(variable.value, variable.dtype) for node, variable in held.items()}

    def tables(self) -> dict[Node, Table]:
        """Return the tables that hold entries."""
        held = {node: resource_of(node, self.state) for node in self.graph.nodes if "HashTable" in node.op}
        return {node: table for node, table in held.items() if table}

    def model(self, options: Options | None = None) -> Model:
        """Return a model that runs this cut, on a state of its own."""
        stored = StoredModel("GraphDef", self.graph, signatures={DEFAULT_KEY: self.signature}, assets=self.assets)
        state = snapshot(self.state)
        paths = {value.name: data for value, data in state.assets.items()}
        state.assets = {value: paths[value.name] for value in tensors(self.graph, self.assets)}
        return Model(stored, DEFAULT_KEY, options or self.options, state)

    def infer_outputs(self) -> None:
        """Give the signature the types and shapes that follow from its inputs."""
        feeds = {value: names.declared(value, self.graph) for value in self.inputs.values()}
        outputs = self.outputs
        found: Sequence[Facts]
        try:
            with planner(self.state.limits):
                found = dry_run(StoredModel("", self.graph, assets=self.assets), feeds, list(outputs.values())).outputs
        except InvalidGraphError:  # such as a cycle, which no format can hold
            raise
        except ThawgraphError:  # the check reports it
            found = [names.declared(value, self.graph) for value in outputs.values()]
        infos = {k: TensorInfo(v.name, f.dtype, f.shape) for (k, v), f in zip(outputs.items(), found, strict=True)}
        self.signature = dataclasses.replace(self.signature, outputs=infos)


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
    found = _chosen(model, fetches or model._output_keys, own.outputs, "outputs")
    outputs = {key: item for key, item in found.items() if isinstance(item, Value)}
    targets = [item for item in found.values() if isinstance(item, Node)]
    roots = [*(value.node for value in outputs.values()), *targets]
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
    needed = needed_nodes(source, [v.node for v in outputs.values() if v not in cut_off] + targets, cut_off)
    used = {*outputs.values(), *(value for node in needed for value in node.inputs)}
    used |= {control.outputs[0] for node in needed for control in node.controls if control.outputs}
    if fetches and not inputs:
        fed = {key: value for key, value in fed.items() if value in used}
    assets = set(tensors(source, model._stored.assets))
    if lacking := [value for value in _open_ends(needed, used) if value not in cut_off and value not in assets]:
        if not inputs:
            return cut_model(model, [*fed, *map(key_of, lacking)], list(found), constants)
        return cut_model(model, inputs, list(found), {**(constants or {}), **_switches(source, lacking)})
    if model._pending_tables:
        model._pending_tables.prepare([f"^{node.name}" for node in roots], [value.name for value in cut_off])

    graph = Graph(functions=source.functions, producer=source.producer)
    with planner(model._session.state.limits):
        facts = _input_facts(source, fed, own)
    taken = {node.name for node in needed}
    stand_ins = {value: _placeholder(graph, value, facts[key], taken) for key, value in fed.items()}
    for value, array in fixed.items():
        dtype = names.declared(value, source).dtype
        data = TensorData.of(array, None if dtype is dtypes.unknown else dtype)
        stand_ins[value] = add(graph, _name_for(value, graph, taken), "Const", dtype=data.dtype, value=data).output()
    copies = copy_nodes(needed, graph, stand_ins)
    lift_shared_resources(graph)
    graph.targets = [copies[node] for node in targets]
    results = {key: stand_ins.get(value) or copies[value.node].output(value.index) for key, value in outputs.items()}
    signature = SignatureInfo(
        {key: TensorInfo(stand_ins[value].name, facts[key].dtype, facts[key].shape) for key, value in fed.items()},
        {key: TensorInfo(value.name, dtypes.unknown, ANY_SHAPE) for key, value in results.items()},
        own.method if fed.keys() == own.inputs.keys() and outputs.keys() == own.outputs.keys() else "",
        {key: data for key, data in own.defaults.items() if key in fed},
    )
    state, options = snapshot(model._session.state), model._session.options
    values = {value.name: array for value, array in fixed.items()}

    def run_source(feeds: Feeds) -> Sequence[Array]:
        twin = Model(model._stored, None, options, snapshot(state))
        twin._pending_tables = None
        return twin.run([v.name for v in outputs.values()], values | {fed[k].name: x for k, x in feeds.items()})

    files = {value.name: file for name, file in model._stored.assets.items() for value in tensors(source, [name])}
    files = {name: file for name, file in files.items() if tensors(source, [name])[0] not in cut_off}
    hints = {key: names.hinted_shape(value) for key, value in fed.items() if facts[key].shape.dims is None}
    cut = Cut(graph, signature, state, files, values, run_source, options, hints, model._signature_key or DEFAULT_KEY)
    if inner := [key for key, value in fed.items() if value.node.op not in PLACEHOLDERS]:
        cut.upstream = lambda: _keyed(cut_model(model, None, [fed[key].name for key in inner]), inner)
    cut.prune()
    cut.infer_outputs()
    return cut


def _keyed(cut: Cut, keys: Sequence[str]) -> Cut:
    outputs = dict(zip(keys, cut.signature.outputs.values(), strict=True))
    return dataclasses.replace(cut, signature=dataclasses.replace(cut.signature, outputs=outputs))


def lift_shared_resources(graph: Graph) -> None:
    """Give each table or variable that a function finds by name a node at the top, on which its callers wait."""
    lifted = {key: node for node in graph.nodes if (key := _sharing_key(node)) and not node.controls}
    for caller in [node for node in graph.nodes if callees(node, graph)]:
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


def _open_ends(needed: Sequence[Node], used: set[Value]) -> list[Value]:
    return [v for node in needed if node.op in ("Placeholder", "PlaceholderV2") for v in [node.output()] if v in used]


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
    constant = add(
        graph, free_name(graph, default.name, taken), "Const", dtype=facts.dtype, value=default.attrs["value"]
    )
    return add(graph, name, node.op, [constant.output()], dtype=facts.dtype, shape=facts.shape).output()
