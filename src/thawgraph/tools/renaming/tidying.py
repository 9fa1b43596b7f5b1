"""Remove from a graph what does nothing: dead nodes, decided conditions, identities and idle control edges."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Collection, Container
from typing import Any, NamedTuple, cast

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import names, registry
from thawgraph.ir.graph import ARGUMENT, Graph, Node, Value, callees
from thawgraph.ops.control_flow.functional import chosen_branch, to_bool
from thawgraph.passes import frames
from thawgraph.passes.references import assigned_constants, forwards_ref
from thawgraph.tools.exporting.branches import resolve_branches
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import (
    FLOW,
    add_constant,
    become,
    carried,
    copy_graph,
    keep_only,
    needed_nodes,
    redirect,
    with_called_nodes,
)
from thawgraph.tools.exporting.simplify import called_function, evaluated, inline_call

_FLOW = FLOW | {"LoopCond"}
_CONDITION_AT = dict.fromkeys(frames.SWITCHES, 1)
_CONDITION_AT |= dict.fromkeys(("If", "StatelessIf", "Case", "StatelessCase", "Select", "Assert"), 0)
_MAX_ROUNDS = 32  # each inlines one level of calls, and a function may call itself
_SMALL_BODY = 4  # nodes; a larger function is inlined only where it has one caller


class _Constant(NamedTuple):
    value: Array | None
    anchors: list[Node]  # the control inputs that tie it to its loop or branch


def tidied(cut: Cut) -> Cut:
    """Return a cut that computes the same. No arithmetic is folded, so the same ops give the same bits."""
    cut = cut.copy()
    graph = cut.graph
    graph.functions = functions = ChainMap({}, cast("dict[str, Graph]", graph.functions))
    fed = {value.node for value in cut.inputs.values()} | {graph.by_name[name.split(":")[0]] for name in cut.assets}
    graph.outputs = list(cut.outputs.values())
    _Tidier(graph, _Survey(graph), fed).run()
    survey = _Survey(graph)
    waiting = [name for node in graph.nodes for name in callees(node, graph.functions)]
    seen = set()
    # A call by op type names the function's results, and writing a body anew would change those.
    called_as_ops = {node.op for node in with_called_nodes(graph.nodes, graph)}
    for name in waiting:
        if name not in seen:
            seen.add(name)
            if name not in called_as_ops:
                _tidy_function(name, functions, survey)
            waiting += [callee for node in functions[name].nodes for callee in callees(node, graph.functions)]
    graph.outputs = []
    return cut


def _tidy_function(name: str, functions: ChainMap[str, Graph], survey: _Survey) -> None:
    """A function that needs no change stays as the file has it."""
    source = functions[name]
    if any(registry.find(node.op) is None and node.op not in functions for node in source.nodes):
        return  # it could not be written again
    types = [
        names.declared(value, source).dtype if value.dtype is dtypes.unknown else value.dtype
        for value in source.outputs
    ]
    if dtypes.unknown in (*types, *(value.dtype for value in source.inputs)):
        return
    functions[name] = body = copy_graph(source)
    body.functions = functions
    if not _Tidier(body, survey, ()).run():
        del functions[name]
    for value, dtype in zip(body.outputs, types, strict=True):
        value.dtype = dtype


class _Survey:
    """What holds for a graph and all the functions that it calls."""

    def __init__(self, top: Graph) -> None:
        everything = with_called_nodes(top.nodes, top)
        self.top = top
        self.callers = Counter(name for node in everything for name in callees(node, top.functions))
        self.is_read_only = not any(map(_writes, everything))


class _Tidier:
    def __init__(self, graph: Graph, survey: _Survey, fed: Collection[Node]) -> None:
        self._graph, self._survey, self._fed = graph, survey, set(fed)

    def run(self) -> bool:
        """Edit the graph in place, and say whether anything changed."""
        graph, states = self._graph, [self._fingerprint()]
        is_top = graph is self._survey.top
        while len(states) <= _MAX_ROUNDS and states[-2:-1] != states[-1:]:
            self._inline()
            self._decide_conditions()
            # A function also runs the nodes with effects that nothing waits for.
            targets = graph.targets
            effects = [] if is_top else [node for node in graph.nodes if _may_write(node, graph)]
            graph.targets = [*targets, *effects, *self._fed]
            resolve_branches(graph, graph.outputs)
            self._bypass(self._survey.is_read_only)
            keep_only(graph, needed_nodes(graph, [*(value.node for value in graph.outputs), *graph.targets]))
            graph.targets = targets
            states.append(self._fingerprint())
            if is_top:  # a survey for each function too would take quadratic time
                self._survey = _Survey(graph)
        return states[0] != states[-1]

    def _fingerprint(self) -> list[tuple[Any, ...]]:
        return [(node.name, node.op, len(node.controls)) for node in self._graph.nodes]

    def _inline(self) -> None:
        graph, callers, guarded = self._graph, self._survey.callers, dict[Node, bool]()
        for node in list(graph.nodes):
            if node in self._fed or (name := called_function(node, graph)) is None:
                continue
            body = graph.functions[name]
            inner = [callee for member in body.nodes for callee in callees(member, graph.functions)]
            # A small body that makes two calls would double the graph in each round.
            if callers[name] == 1 or (len(body.nodes) <= _SMALL_BODY and len(inner) < 2):
                inline_call(node, graph, guarded)
                if called_function(node, graph) is None:  # else it could not be inlined
                    callers[name] -= 1
                    callers.update(inner if callers[name] else ())

    def _decide_conditions(self) -> None:
        graph = self._graph
        unsteady = {*self._fed, *assigned_constants(graph.nodes)}
        steady: set[Node] = set()
        found: dict[Value, _Constant] = {}
        for node in frames.inputs_first(graph.nodes):
            position = _CONDITION_AT.get(node.op, len(node.inputs))
            if position < len(node.inputs) and node.inputs[position].node in steady and node not in self._fed:
                _decide(node, graph, found)
            if node not in unsteady and _is_pure(node, graph) and all(value.node in steady for value in node.inputs):
                steady.add(node)

    def _bypass(self, is_read_only: bool) -> None:
        graph = self._graph
        changing = assigned_constants(graph.nodes)
        waiters = Counter(control for node in graph.nodes for control in node.controls)
        moved: dict[Value, Value] = {}
        instead: dict[Node, list[Node]] = {}  # what it comes to, to wait for a node
        for node in frames.inputs_first(graph.nodes):
            waited = dict.fromkeys(each for control in node.controls for each in instead.get(control, [control]))
            sources = [moved.get(value, value).node for value in node.inputs]
            node.controls = [control for control in waited if control not in sources or node.op in frames.MERGES]
            if node in self._fed:
                continue
            is_copy = node.op in ("Identity", "IdentityN") and not node.controls
            if is_copy and all(_is_plain(source, changing) for source in sources):
                moved.update((node.output(index), moved.get(value, value)) for index, value in enumerate(node.inputs))
                instead[node] = [each for s in sources if s.op != ARGUMENT for each in instead.get(s, [s])]
            elif node.op in ("NoOp", "Const") and (len(node.controls) < 2 or waiters[node] == 1):
                instead[node] = node.controls
            elif node.op == "ReadVariableOp" and is_read_only and sources[0].op in ("VarHandleOp", ARGUMENT):
                instead[node] = node.controls + sources[0].controls
        redirect(graph, moved)


def _constant(condition: Value, graph: Graph) -> _Constant:
    sources = frames.reachable([condition.node], lambda each: (value.node for value in each.inputs))
    anchors = dict.fromkeys(control for source in sources for control in source.controls)
    return _Constant(evaluated(condition, graph), list(anchors))


def _decide(node: Node, graph: Graph, found: dict[Value, _Constant]) -> None:
    """Give a node a literal for its constant condition, or make it what it then comes to."""
    position = _CONDITION_AT[node.op]
    condition = node.inputs[position]
    if condition not in found:
        found[condition] = _constant(condition, graph)
    value, anchors = found[condition]
    if value is None or value.shape or (node.op == "Assert" and not value):
        return
    if node.op.endswith("Case"):
        branch = node.attrs["branches"][chosen_branch(value, len(node.attrs["branches"]))]
        become(node, "StatefulPartitionedCall", node.inputs[1:], f=branch, **carried(node, "Tin", "Tout"))
    elif node.op == "Select":
        become(node, "Identity", [node.inputs[1 if value else 2]], **carried(node, "T"))
    elif node.op == "Assert":
        become(node, "NoOp")
    else:
        if condition.node.op != "Const" or value.dtype != bool:
            node.inputs[position] = add_constant(graph, f"{node.name}/condition", to_bool(value), dtypes.bool_)
            node.inputs[position].node.controls = list(anchors)
        if "Tcond" in node.attrs:
            node.attrs["Tcond"] = dtypes.bool_
        return
    node.controls += anchors


def _is_pure(node: Node, graph: Graph) -> bool:
    op = registry.find(node.op)
    is_plain = op is not None and op.state is None and node.op not in frames.PLACEHOLDERS | _FLOW | {"Assert"}
    return is_plain and not callees(node, graph.functions)


def _is_plain(source: Node, changing: Container[Node]) -> bool:
    """An Identity is needed after a TF1 variable, which it reads, and within the skeleton of a loop or branch."""
    is_variable = source.op in VARIABLE_OPS and source.op != "VarHandleOp"
    return not (
        is_variable or source in changing or forwards_ref(source) or source.op in _FLOW or source.op == "RefIdentity"
    )


def _writes(node: Node) -> bool:
    op = registry.find(node.op)
    return op is None or op.state == "writes"


def _may_write(node: Node, graph: Graph) -> bool:
    return any(
        not _is_pure(each, graph) and each.op not in _FLOW | {"ReadVariableOp"}
        for each in with_called_nodes([node], graph)
        if not callees(each, graph.functions)
    )
