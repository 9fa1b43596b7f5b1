"""Turn variables into constants, also where functions take their handles."""

from __future__ import annotations

import dataclasses
from collections import ChainMap
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import DType
from thawgraph.errors import UnsupportedError
from thawgraph.formats.files import listing
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import registry
from thawgraph.ir.graph import ARGUMENT, FunctionRef, Graph, Node, TensorData, Value, callees
from thawgraph.passes import frames
from thawgraph.shapes import ANY_SHAPE
from thawgraph.tools.exporting.branches import resolve_branches
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import (
    CALLS,
    FLOW,
    HANDLE_HINTS,
    add_constant,
    become,
    carried,
    copy_graph,
    with_called_nodes,
)
from thawgraph.tools.resources import resource_of, snapshot

_FORWARDING = frames.IDENTITIES | FLOW
# For each op that calls functions: how many inputs precede the arguments, and the attributes that list the types.
_ARGUMENTS = {
    **dict.fromkeys(CALLS, (0, "Tin", "Tout")),
    **dict.fromkeys(("If", "StatelessIf", "Case", "StatelessCase"), (1, "Tin", "Tout")),
    **dict.fromkeys(("While", "StatelessWhile"), (0, "T", "T")),
}


def frozen(cut: Cut) -> Cut:
    """Return a cut without variables, or refuse by naming those that a run changes. Tables stay as they are."""
    cut = cut.copy()
    if cut.constants:  # a fixed switch may turn off the branch that updates variables
        resolve_branches(cut.graph, cut.outputs.values())
        cut.prune()
    refuse_assets(cut.asset_variables().values())
    if changed := freeze_variables(cut.graph, cut.variables()):
        raise UnsupportedError(
            f"the model keeps state in variables, which a frozen graph cannot: a run changes {listing(changed, 30)}. "
            "Export it as a SavedModel; or, if only training changes them, fix the training switch as a constant"
        )
    if inner := [node.name for node in with_called_nodes(cut.graph.nodes, cut.graph) if node.op in VARIABLE_OPS]:
        raise UnsupportedError(f"cannot freeze {listing(inner)}, which a function makes. Export a SavedModel")
    return cut


def with_plain_assets(cut: Cut) -> Cut:
    """Return a cut in which each variable that holds the path of an asset has become that asset's tensor."""
    if not cut.asset_variables():
        return cut
    plain = dataclasses.replace(cut.copy(), state=snapshot(cut.state))
    files = plain.asset_variables()
    paths = {node: TensorData.of(resource_of(node, cut.state).value, dtypes.string) for node in files}
    if freeze_variables(plain.graph, paths):  # a run changes one, so it is a variable like any other
        return cut
    plain.assets = {**cut.assets, **{node.output().name: file for node, file in files.items()}}
    plain.state.assets |= {node.output(): data for node, data in paths.items()}
    return plain


def refuse_assets(files: Collection[Path]) -> None:
    if files:
        read = listing([file.name for file in files])
        raise UnsupportedError(f"a run reads {read}, which a frozen graph cannot hold. Name a folder, for a SavedModel")


def freeze_variables(graph: Graph, values: Mapping[Node, TensorData]) -> list[str]:
    """Make these variables of a graph constants, in place. Return the names of those that some node changes."""
    held = {}
    for node, data in values.items():
        held[node.output()] = _Held(node.name, data.dtype, is_ref=node.op != "VarHandleOp")
        become(node, "Const", dtype=data.dtype, value=data)
    freezer = _Freezer(graph.functions)
    graph.functions = freezer.functions
    return sorted(map(str, freezer.rewrite(graph, held)))


class _Held(NamedTuple):
    """What a tensor stood for, now that it carries the variable's value."""

    owner: Hashable  # the variable's name or, in a function, the argument's position
    dtype: DType
    is_ref: bool = False


class _Body(NamedTuple):
    name: str
    results: list[_Held | None]
    changed: set[Hashable]


class _Freezer:
    def __init__(self, functions: Mapping[str, Graph]) -> None:
        self.functions = ChainMap({}, cast("dict[str, Graph]", functions))  # of which only the first is written to
        self._bodies: dict[Hashable, _Body] = {}

    def rewrite(self, graph: Graph, held: dict[Value, _Held]) -> set[Hashable]:
        """Make the readers of these tensors take values. Return the owners of those that a node needs to change."""
        changed: set[Hashable] = set()
        for node in frames.inputs_first(graph.nodes):
            if not any(taken := [held.get(value) for value in node.inputs]):
                continue
            first = next(filter(None, taken))
            if not first.is_ref:
                node.attrs = {key: attr for key, attr in node.attrs.items() if key not in HANDLE_HINTS}
            if node.op in _FORWARDING and not first.is_ref:
                node.attrs["T"] = first.dtype
                held.update((node.output(i), first) for i in range(2 if node.op in frames.SWITCHES else 1))
            elif node.op in _FORWARDING and node.op.startswith("Ref"):
                node.op = node.origin = node.op.removeprefix("Ref")
                held.update((node.output(i), first) for i in range(2 if node.op in frames.SWITCHES else 1))
            elif node.op in ("IsVariableInitialized", "VarIsInitializedOp"):
                node.controls += _anchor(node.inputs[0])
                become(node, "Const", dtype=dtypes.bool_, value=TensorData.of(np.array(True)))
            elif not any(handles := [item if item and not item.is_ref else None for item in taken]):
                op = registry.find(node.op)
                wants_refs = op.ref_inputs(node.attrs) if op is not None and op.takes_refs else []
                changed.update(item.owner for item, is_ref in zip(taken, wants_refs, strict=False) if item and is_ref)
            elif node.op == "IdentityN":
                node.attrs["T"] = _retyped(node.attrs["T"], handles)
                held.update((node.output(i), item) for i, item in enumerate(handles) if item)
            elif node.op in _ARGUMENTS or node.op in self.functions:
                changed |= self._rewrite_call(node, graph, handles, held)
            elif not _rewrite_reader(node, graph, first.dtype):
                changed.update(item.owner for item in handles if item)
        return changed

    def _rewrite_call(
        self, node: Node, graph: Graph, taken: Sequence[_Held | None], held: dict[Value, _Held]
    ) -> set[Hashable]:
        skipped, types_in, types_out = _ARGUMENTS.get(node.op, (0, "", ""))
        arguments = taken[skipped:]
        types = tuple(item and item.dtype for item in arguments)
        bodies = {name: self._specialized(name, types) for name in callees(node, graph.functions)}
        owners: dict[Hashable, _Held] = {place: item for place, item in enumerate(arguments) if item}

        def renamed(attr: object) -> object:
            if isinstance(attr, FunctionRef) and attr.name in bodies:
                return FunctionRef(bodies[attr.name].name, attr.attrs)
            return list(map(renamed, attr)) if isinstance(attr, list) else attr

        node.attrs = {key: renamed(attr) for key, attr in node.attrs.items()}
        node.op = node.origin = bodies[node.op].name if node.op in bodies else node.op
        returned = max((body.results for body in bodies.values()), key=lambda r: (any(r), len(r)), default=[])
        results = arguments if types_in == "T" else [item and owners[item.owner] for item in returned]
        held.update((node.output(i), item) for i, item in enumerate(results) if item)
        if types_in:
            node.attrs[types_in] = _retyped(node.attrs[types_in], arguments)
            node.attrs[types_out] = _retyped(node.attrs[types_out], results)
        if shapes := node.attrs.get("output_shapes"):
            node.attrs["output_shapes"] = [ANY_SHAPE if r else s for s, r in zip(shapes, results, strict=False)]
        return {owners[place].owner for body in bodies.values() for place in body.changed}

    def _specialized(self, name: str, types: tuple[DType | None, ...]) -> _Body:
        """Return a copy of a function that takes values of these types in place of handles."""
        if (name, types) not in self._bodies:
            body = copy_graph(self.functions[name])
            body.name, body.functions = f"{name}_frozen", self.functions
            while body.name in self.functions:
                body.name += "_"
            self.functions[body.name] = body
            self._bodies[name, types] = _Body(body.name, [None] * len(body.outputs), set())  # in case it recurses
            held = {}
            for place, (value, dtype) in enumerate(zip(body.inputs, types, strict=False)):
                if dtype is not None:
                    value.dtype, held[value] = dtype, _Held(place, dtype)
            changed = self.rewrite(body, held)
            self._bodies[name, types] = _Body(body.name, [held.get(value) for value in body.outputs], changed)
        return self._bodies[name, types]


def _retyped(types: Sequence[DType], held: Sequence[_Held | None]) -> list[DType]:
    return [item.dtype if item else dtype for dtype, item in zip(types, held, strict=False)]


def _anchor(value: Value) -> list[Node]:
    """Return the control input that keeps a new constant within the loop that this tensor is in."""
    return [] if value.node.op in (ARGUMENT, "Const") else [value.node]


def _rewrite_reader(node: Node, graph: Graph, dtype: DType) -> bool:
    """Rewrite an op that only reads a resource variable, and say whether it was one."""
    attrs = node.attrs
    if node.op == "ReadVariableOp":
        become(node, "Identity", node.inputs, T=dtype)
    elif node.op == "VariableShape":
        become(node, "Shape", node.inputs, T=dtype, out_type=attrs.get("out_type", dtypes.int32))
    elif node.op == "ResourceGatherNd":
        become(node, "GatherNd", node.inputs, Tparams=dtype, **carried(node, "Tindices"))
    elif node.op == "ResourceGather":
        batch_dims = attrs.get("batch_dims", 0)
        axis = add_constant(graph, f"{node.name}/axis", batch_dims, dtypes.int32)
        axis.node.controls = _anchor(node.inputs[0])
        types = {"Tparams": dtype, "Taxis": dtypes.int32, **carried(node, "Tindices")}
        become(node, "GatherV2", [*node.inputs, axis], batch_dims=batch_dims, **types)
    elif node.op == "DisableCopyOnRead":
        node.controls += _anchor(node.inputs[0])
        become(node, "NoOp")
    else:
        return False
    return True
