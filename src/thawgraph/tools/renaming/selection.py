"""The part of a model that is written: all that its signatures, inputs and outputs need."""

from __future__ import annotations

import dataclasses
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thawgraph import dtypes
from thawgraph.errors import ThawgraphError
from thawgraph.formats.files import listing
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.model.model import Model
from thawgraph.model.specs import flatten
from thawgraph.runtime.options import Options
from thawgraph.shapes import ANY_SHAPE
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.cutting import cut_model, lift_shared_resources
from thawgraph.tools.exporting.editing import add, add_constant, copy_nodes, free_name, needed_nodes
from thawgraph.tools.resources import snapshot


class Use(NamedTuple):
    """One way to call the result: a cut of the source, and the names that its tensors have in the result."""

    cut: Cut
    inputs: Mapping[str, str]  # by the cut's keys
    outputs: Sequence[str]
    constants: Mapping[str, object]  # what is fed besides, by name


@dataclasses.dataclass
class Selection:
    cut: Cut  # to be written; its inputs, outputs and targets keep their names
    signatures: Mapping[str, SignatureInfo]
    uses: Mapping[str, Use | str]  # by signature, the chosen one first; or the reason why one cannot be called

    @property
    def kept(self) -> dict[str, None]:
        ends = [value.node for value in (*self.cut.outputs.values(), *self.cut.inputs.values())]
        return dict.fromkeys(node.name for node in (*ends, *self.cut.graph.targets))


def select(model: Model, inputs: Sequence[str], fetches: Sequence[str], *, all_signatures: bool) -> Selection:
    stored, key = model._stored, model._signature_key
    if all_signatures and stored.signatures:
        return _with_all_signatures(model, inputs, fetches)
    use = _use(model, key, inputs, fetches)
    if not fetches and (others := [repr(other) for other in stored.signatures if other != key]):
        warnings.warn(f"a graph file holds one signature. To keep {listing(others)} too, write a folder", stacklevel=4)
    cut = _with_input_names(use.cut, use.inputs)
    use = use._replace(outputs=[info.name for info in cut.signature.outputs.values()], constants={})
    return Selection(cut, {DEFAULT_KEY: cut.signature}, {"": use})


def _with_input_names(cut: Cut, wanted: Mapping[str, str]) -> Cut:
    """A placeholder has one output, so a cut at "batch:1" changes that name. An IdentityN gives it back."""
    cut = cut.copy()
    graph, inputs, outputs = cut.graph, cut.inputs, cut.outputs
    groups: dict[str, dict[int, Value]] = defaultdict(dict)
    for key, value in inputs.items():
        name, _, index = wanted[key].partition(":")
        groups[name][int(index or 0)] = value
    moved: dict[Value, Value] = {}
    for name, fed in groups.items():
        holder = graph.by_name.get(name)
        if list(fed) == [0] and fed[0].node is holder:
            continue
        if holder and 0 in fed and fed[0].node is holder:
            holder.name = free_name(graph, name)
            graph.by_name[holder.name], holder = graph.by_name.pop(name), None
        if holder is None:  # else the node itself is still there, for its other outputs
            parts = [fed.get(i) or add_constant(graph, f"{name}/unused", 0, dtypes.int32) for i in range(max(fed) + 1)]
            holder = add(graph, name, "IdentityN", parts, T=[names.declared(part, graph).dtype for part in parts])
        moved.update((value, holder.output(index)) for index, value in fed.items())
    for node in graph.nodes:
        node.inputs = [v if v not in moved or moved[v].node is node else moved[v] for v in node.inputs]
        node.controls = [control for control in node.controls if moved.keys().isdisjoint(control.outputs)]

    def renamed(infos: Mapping[str, TensorInfo], values: Mapping[str, Value]) -> dict[str, TensorInfo]:
        return {key: dataclasses.replace(infos[key], name=moved.get(v, v).name) for key, v in values.items()}

    old = cut.signature
    cut.signature = dataclasses.replace(old, inputs=renamed(old.inputs, inputs), outputs=renamed(old.outputs, outputs))
    cut.prune()
    return cut


def _with_all_signatures(model: Model, inputs: Sequence[str], fetches: Sequence[str]) -> Selection:
    """Nothing is cut here, since one signature's input may be what another computes."""
    stored, source = model._stored, model._stored.graph
    uses: dict[str, Use | str] = {"": _use(model, model._signature_key, inputs, fetches)} if inputs or fetches else {}
    for key in sorted(stored.signatures, key=lambda key: key != model._signature_key):
        try:
            uses[key] = _use(model, key, (), ())
        except ThawgraphError as error:
            if not uses:
                raise
            uses[key] = str(error)
    usable = [use for use in uses.values() if isinstance(use, Use)]
    fed = [name for info in stored.signatures.values() for name in flatten(info.inputs).values()]
    fed += [name for use in usable for name in (*use.inputs.values(), *use.constants)]
    fetched = [name for info in stored.signatures.values() for name in flatten(info.outputs).values()]
    fetched += [name for use in usable for name in (*use.outputs, *(f"^{node.name}" for node in use.cut.graph.targets))]
    ends = [[names.find(source, name) for name in side] for side in (fed, fetched)]
    graph = Graph(functions=source.functions, producer=source.producer)
    roots = [item if isinstance(item, Node) else item.node for side in ends for item in side]
    copies = copy_nodes(needed_nodes(source, roots), graph, {})
    lift_shared_resources(graph)
    graph.targets = [copies[item] for item in dict.fromkeys(ends[1]) if isinstance(item, Node)]
    sides = [
        {v.name: TensorInfo(v.name, dtypes.unknown, ANY_SHAPE) for v in side if isinstance(v, Value)} for side in ends
    ]
    assets = {f"{name.partition(':')[0]}:0": file for name, file in stored.assets.items()}
    whole = dataclasses.replace(
        usable[0].cut,
        graph=graph,
        signature=SignatureInfo(sides[0], sides[1]),
        state=snapshot(model._session.state),
        assets=assets,
        constants={},
    )
    whole.prune()
    return Selection(whole, stored.signatures, uses)


def _use(model: Model, key: str | None, inputs: Sequence[str], fetches: Sequence[str]) -> Use:
    view = _on_kernels(model, key)
    cut = cut_model(view, inputs, fetches)
    fed = dict(zip(cut.signature.inputs, view._tensor_names(cut.signature.inputs, "inputs"), strict=True))
    return Use(cut, fed, view._tensor_names(cut.signature.outputs, "outputs"), cut.constants)


def _on_kernels(model: Model, key: str | None) -> Model:
    """Return the model under one of its signatures, on the engine whose every bit is repeatable."""
    view = Model(model._stored, key, Options(engine="reference"), model._session.state)
    view._pending_tables = model._pending_tables
    return view
