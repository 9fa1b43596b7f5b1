"""List what a model asks for beyond computing: reading and writing files, calling Python, printing."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from thawgraph import dtypes
from thawgraph.errors import ThawgraphError
from thawgraph.ir.graph import Graph, Node, TensorData, callees
from thawgraph.model.model import Model
from thawgraph.model.restore import table_initializers
from thawgraph.passes.frames import predecessors, reachable
from thawgraph.tools.contents import needed_nodes

# Ops that thawgraph lacks are here too: they cannot run, but they say what the model is after.
_KINDS = {
    "read": r"ReadFile|MatchingFiles(Dataset)?|Restore(Slice)?|InitializeTableFromTextFile|ImmutableConst"
    r"|(TFRecord|TextLine|FixedLengthRecord|WholeFile|LMDB)(Reader|Dataset)|(Experimental)?(CSV|Sql)Dataset"
    r"|LoadDataset|LoadAndRemapMatrix|GenerateVocabRemapping|RecordInput",
    "write": r"WriteFile|Save(Slices|Dataset)?|MergeV2Checkpoints|(Experimental)?DatasetToTFRecord|SnapshotDataset"
    r"|CreateSummary(File|Db)Writer|Debug(Identity|NanCount|NumericSummary)",
    "python": r"(Eager)?PyFunc(Stateless)?",
    "print": r"Print",
}
_EFFECT = re.compile("|".join(rf"(?P<{kind}>({ops})(V\d)?)" for kind, ops in _KINDS.items()))


def effects(model: Model) -> list[dict[str, Any]]:
    """Return an entry for each node with an effect, those in functions too."""
    graph = model._stored.graph
    bodies = [("", graph), *_bodies(graph, graph.functions)]
    found = [(name, node, effect) for name, body in bodies for node in body.nodes if (effect := _effect(node))]
    if not found:
        return []
    roots = {"loading": _loading_roots(model), "outputs": _output_roots(model)}
    needs = {purpose: _with_callees(nodes, graph) for purpose, nodes in roots.items()}
    return [
        {"kind": kind, "op": node.op, "node": node.name, "function": function or None, "target": target}
        | {"needed_for": [purpose for purpose, nodes in needs.items() if (function, node.name) in nodes]}
        for function, node, (kind, target) in found
    ]


def _bodies(graph: Graph, names: Iterable[str]) -> Iterator[tuple[str, Graph]]:
    for name in names:
        with contextlib.suppress(ThawgraphError):  # a body that cannot be read cannot run
            yield name, graph.functions[name]


def _effect(node: Node) -> tuple[str, str | None] | None:
    """Return the kind of effect, and the file or the token where the graph spells it out."""
    if (stream := _text(node.attrs.get("output_stream")) or "").startswith("file://"):
        return "write", stream.removeprefix("file://")
    if node.op == "FixedUnigramCandidateSampler" and (file := _text(node.attrs.get("vocab_file"))):
        return "read", file
    if not (match := _EFFECT.fullmatch(node.op)) or (kind := match.lastgroup) is None:
        return None
    if kind in ("python", "print"):
        return kind, _text(node.attrs.get("token"))
    if node.op.startswith(("Save", "Restore", "Merge")):  # a saver's constant is only a default, which is fed
        return kind, None
    return kind, _constant_input(node, node.op.startswith("InitializeTable"))


def _text(value: object) -> str | None:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else None


def _constant_input(node: Node, place: int) -> str | None:
    data = node.inputs[place].node.attrs.get("value") if place < len(node.inputs) else None
    if isinstance(data, TensorData) and data.dtype is dtypes.string and data.shape in ((), (1,)):
        with contextlib.suppress(ThawgraphError):
            return _text(data.array.item())
    return None


def _loading_roots(model: Model) -> list[Node]:
    stored = model._stored
    names = [*stored.init_ops, *([stored.saver.restore_op] if stored.saver else [])]
    return _needs(filter(None, (stored.graph.by_name.get(name.partition(":")[0]) for name in names)))


def _output_roots(model: Model) -> list[Node]:
    """A table that no main op fills is filled when the outputs first need it."""
    needed = needed_nodes(model)
    if model._pending_tables is None:
        return needed
    tables = {node.attrs.get("shared_name") or node for node in needed if "Table" in node.op}
    pending = table_initializers(model._stored.graph)
    return needed + _needs(nodes[0] for table, nodes in pending.items() if table in tables)


def _needs(roots: Iterable[Node]) -> list[Node]:
    return reachable(roots, lambda node: predecessors(node, ()))


def _with_callees(nodes: list[Node], graph: Graph) -> set[tuple[str, str]]:
    """Return the function and the name of these nodes, and of all that they may run."""
    found, pending, seen = {("", node.name) for node in nodes}, list(nodes), set[str]()
    while pending:
        node = pending.pop()
        called = set(callees(node, graph.functions)) - seen
        seen |= called
        for name, body in _bodies(graph, called):
            inner = _needs([*(value.node for value in body.outputs), *body.targets])
            found.update((name, member.name) for member in inner)
            pending += inner
    return found
