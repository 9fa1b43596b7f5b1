"""A model's graph without what freezing, inlining or saving anew would change."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Container
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import ThawgraphError
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import names, registry
from thawgraph.ir.graph import FunctionRef, Node, TensorData, Value
from thawgraph.ir.sizes import check_written_out
from thawgraph.model.model import Model
from thawgraph.ops.tables.storage import Table
from thawgraph.passes.frames import IDENTITIES, reachable
from thawgraph.runtime.planning import planner
from thawgraph.tools.resources import resource_of
from thawgraph.tools.watching.flat_graph import FlatNode, flatten, nodes_between

WEIGHT, TABLE = "weight", "table"
_PASS_ON = IDENTITIES | {"ReadVariableOp", "IdentityN"}
_FROZEN_AS = {"StatelessIf": "If", "StatelessWhile": "While", "StatelessCase": "Case", "PlaceholderV2": "Placeholder"}
_FROZEN_AS |= {f"Ref{op}": op for op in ("Enter", "Exit", "Merge", "Switch", "NextIteration")}
_GATHERS = ("ResourceGather", "GatherV2", "Gather")
# Names of things, and types that follow from the inputs, where a variable's is not that of its frozen form.
_IGNORED = {"T", "Tin", "Tout", "output_shapes", "frame_name", "shared_name", "container", "tensor_array_name", "token"}


@dataclasses.dataclass(eq=False)
class Item:
    name: str
    op: str
    attrs: dict[str, str] = dataclasses.field(default_factory=dict)
    inputs: list[tuple[Item, int]] = dataclasses.field(default_factory=list, repr=False)
    array: Array | None = dataclasses.field(default=None, repr=False)  # of a weight, or a table's keys and values
    is_weight: bool = False


@dataclasses.dataclass
class Outline:
    items: list[Item]
    inputs: dict[str, Item]  # by key
    outputs: dict[str, Item]


def outline(model: Model, fetches: list[str]) -> Outline:
    """Keep what the fetches need. Constants and variables both become weights; calls and identities vanish."""
    with planner(model._session.state.limits):
        return _outline(model, fetches)


def _outline(model: Model, fetches: list[str]) -> Outline:
    graph = model._stored.graph
    tensors = dict(zip(fetches, model._tensor_names(fetches, "outputs"), strict=True))
    has_inputs = model._signature_key is not None or not model._stored.signatures
    fed_names = {key: spec.name for key, spec in model.inputs.items()} if has_inputs else {}
    if model._pending_tables:
        with contextlib.suppress(ThawgraphError):  # a table that cannot be filled has no contents to compare
            model._pending_tables.prepare(tensors.values(), fed_names.values())
    flat = flatten(graph, nodes_between(graph, tensors.values(), fed_names.values())[0])
    top = {each.node: each for each in flat if each.caller is None}
    items = {each: _item(each, model) for each in flat}

    fed: dict[tuple[FlatNode, int], Item] = {}  # whatever node made it, a fed tensor stands for a placeholder
    for key, name in fed_names.items():
        if isinstance(value := names.find(graph, name), Value):
            spec = model.inputs[key]
            attrs = {"dtype": str(spec.dtype), "shape": _text(spec.shape)}
            fed[top[value.node], value.index] = Item(value.name.removesuffix(":0"), "Placeholder", attrs)

    def source_of(node: FlatNode, index: int) -> tuple[Item, int]:
        end = _origin(node, index, fed)
        return (fed[end], 0) if end in fed else (items[end[0]], end[1])

    def item_named(name: str) -> Item:
        found = names.find(graph, name)
        return source_of(top[found.node], found.index)[0] if isinstance(found, Value) else items[top[found]]

    for each, item in items.items():
        ends = [*each.inputs, *(end for results in each.results if not each.is_call for end in results)]
        item.inputs = [source_of(*end) for end in ends]
        if each.node.op in _GATHERS and (each.node.op != "GatherV2" or _is_first_axis(item)):
            item.op, item.inputs = "Gather", item.inputs[:2]  # which is what freezing makes of a ResourceGather
            item.attrs = {"batch_dims": repr(each.node.attrs.get("batch_dims", 0))}
    outputs = {key: item_named(name) for key, name in tensors.items()}
    inputs = {key: item_named(name) for key, name in fed_names.items()}
    replaced = {node for node, _ in fed}
    effects = [
        items[each]
        for each in flat
        if each not in replaced and (op := registry.find(each.node.op)) and op.state == "writes"
    ]
    roots = [*outputs.values(), *inputs.values(), *(item for item in effects if not _fills_table(item))]
    needed = set(reachable(roots, lambda item: (source for source, _ in item.inputs)))
    return Outline([item for item in (*fed.values(), *items.values()) if item in needed], inputs, outputs)


def _is_first_axis(gather: Item) -> bool:
    axis = gather.inputs[2][0].array if len(gather.inputs) == 3 else None
    return axis is not None and axis.size == 1 and axis.item() == 0


def _origin(node: FlatNode, index: int, fed: Container[tuple[FlatNode, int]]) -> tuple[FlatNode, int]:
    seen = set()
    while (node, index) not in seen and (node, index) not in fed:
        seen.add((node, index))
        sources = node.results[0] if node.is_call else node.inputs if node.node.op in _PASS_ON else []
        if index < len(sources):
            node, index = sources[index]
    return node, index


def _item(flat: FlatNode, model: Model) -> Item:
    node, state = flat.node, model._session.state
    if node.op in VARIABLE_OPS:
        variable = resource_of(node, state)
        return Item(flat.name, WEIGHT, array=None if variable is None else variable.value, is_weight=True)
    if node.op == "Const" and isinstance(data := node.attrs.get("value"), TensorData):
        check_written_out(flat.name, data)
        return Item(flat.name, WEIGHT, array=None if data.dtype.is_handle else data.array, is_weight=True)
    if registry.family_of(node.op) == "tables.creation" and not node.inputs:
        is_filled = isinstance(table := resource_of(node, state), Table) and len(table)
        return Item(flat.name, TABLE, array=_entries(*table.export()) if is_filled else None, is_weight=True)
    attrs = {key: _text(value) for key, value in _settings(node).items()}
    return Item(flat.name, _FROZEN_AS.get(node.op, node.op), attrs)


def _entries(keys: Array, values: Array) -> Array:
    pairs = zip(keys.tolist(), values.tolist(), strict=False)
    return np.array(sorted(repr(pair).encode() for pair in pairs), object)


def _fills_table(item: Item) -> bool:
    """A frozen graph may fill a table from constants when it first runs. Give the table those entries."""
    sources = [x.inputs[0][0] if x.op == "Switch" and x.inputs else x for x, _ in item.inputs]
    if not item.op.startswith("LookupTableImport") or [x.op for x in sources] != [TABLE, WEIGHT, WEIGHT]:
        return False
    table, keys, values = sources
    if table.array is None and keys.array is not None and values.array is not None and keys.array.ndim == 1:
        table.array = _entries(keys.array, np.atleast_1d(values.array))
    return True


def _settings(node: Node) -> dict[str, Any]:
    """Return the attributes that matter, with the defaults that a file may leave out."""
    attrs = dict(node.attrs)
    if op := registry.find(node.op):
        with contextlib.suppress(ThawgraphError):
            attrs = {key: value for key, value in op.decode(attrs).items() if key in op.schema}
            attrs = {key: value for key, value in attrs.items() if value != op.schema[key].default}
        for key in {port.type_attr for port in op.inputs}:
            attrs.pop(key, None)
    return {k: v for k, v in attrs.items() if k not in _IGNORED and not k.startswith("_") and not _names_function(v)}


def _names_function(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list | tuple) and value else value, FunctionRef)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, TensorData):
        check_written_out("attribute", value)
        return f"{value} {value.array.tolist()}"
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
