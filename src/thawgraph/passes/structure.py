"""Make the first private copy: pruned, in running order, with If and While in place of TF1's dataflow.

The copy has no control edges. Its order stands for them: nodes with state run in the order of the list.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from thawgraph.errors import InvalidArgumentError, InvalidGraphError
from thawgraph.ir import registry
from thawgraph.ir.graph import ARGUMENT, Graph, Node, TensorData, Value
from thawgraph.ir.kernels import blame
from thawgraph.limits import paced
from thawgraph.passes import frames
from thawgraph.passes.branches import ABSENT, PICK, TAP, Guard, Literal, nest
from thawgraph.passes.frames import ALIASES, Frame, Frames, is_replaced_by_feed, predecessors, reachable
from thawgraph.passes.references import assigned_constants, forwards_ref

_Unit: TypeAlias = Node | Frame
_Guarded: TypeAlias = tuple[Value, Guard] | None  # None: dead on every run

_ALWAYS: Guard = frozenset()
_DATAFLOW = ALIASES | frames.SWITCHES | frames.MERGES


def structure(
    source: Graph,
    feeds: Sequence[Value],
    fetches: Sequence[Value],
    targets: Sequence[Node],
    pinned: Mapping[Value, TensorData] | None = None,
    taps: bool = False,
) -> Graph:
    """Return a graph from `feeds` to `fetches` that also runs `targets`. `pinned` tensors become constants.

    With `taps`, a TAP follows every tensor, and stays there whatever later passes fold, merge or inline.
    """
    pinned = {value: data for value, data in (pinned or {}).items() if value not in feeds}
    fed = {*feeds, *pinned}
    targets = [node for node in targets if not is_replaced_by_feed(node, fed)]
    needed = reachable([*(v.node for v in fetches if v not in fed), *targets], lambda node: predecessors(node, fed))
    scope = _Scope(_Source(source, needed, fed, taps), feeds)
    scope.tap_arguments(value for value in feeds if value.node.op != ARGUMENT)
    for value, data in pinned.items():
        scope.pin(value, data)
    return scope.build(fetches, targets)


def _check_edges(node: Node) -> None:
    """Count the inputs and outputs of the ops that this pass resolves, and that no later one will see."""
    problem = ""
    if node.op in _DATAFLOW:
        wanted = max(1, len(node.inputs)) if node.op in frames.MERGES else 1 if node.op in ALIASES else 2
        outputs = 1 if node.op in ALIASES else 2
        if len(node.inputs) != wanted:
            problem = "lacks an input" if len(node.inputs) < wanted else f"has {len(node.inputs)} inputs, not {wanted}"
        elif len(node.outputs) > outputs:
            problem = f"has {outputs} outputs, but output {len(node.outputs) - 1} is used"
    elif forwards_ref(node):
        problem = "lacks an input"
    if problem:
        raise blame(InvalidGraphError(problem), node.name, node.op)


class _Source:
    """What all the scopes of one copy share."""

    def __init__(self, graph: Graph, needed: Sequence[Node], fed: set[Value], taps: bool) -> None:
        self.graph, self.taps = graph, taps
        for node in needed:
            if node.op in _DATAFLOW or not node.inputs:
                _check_edges(node)
        self.frames = Frames(needed, fed)
        self.open_loops: set[Frame] = set()  # those being copied
        self.assigned_constants = assigned_constants(needed)
        self.position = {node: index for index, node in enumerate(graph.nodes)}


class _Scope:
    """Copies one level: the top of a graph, or the condition or body of a loop."""

    def __init__(self, source: _Source, arguments: Sequence[Value], boundary: Iterable[Node] = ()) -> None:
        self.source = source
        self.graph = Graph(source.graph.name, source.graph.functions, source.graph.producer)
        self.values: dict[Value, _Guarded] = {v: (self.graph.add_input(v.node.name), _ALWAYS) for v in arguments}
        self.bound = set(arguments)
        self.guards: dict[_Unit, Guard | None] = dict.fromkeys(
            [*boundary, *(v.node for v in source.graph.inputs)], _ALWAYS
        )
        self.guarded: list[tuple[Node, Guard]] = []
        self.loops: dict[Frame, dict[Node, Value]] = {}
        self.predicates: dict[Value, int] = {}

    def pin(self, value: Value, data: TensorData) -> None:
        self.values[value] = self._constant(value.node.name, data.array), _ALWAYS
        self.bound.add(value)

    def build(self, fetches: Sequence[Value], targets: Sequence[Node]) -> Graph:
        for unit in paced(self._running_order([*(v.node for v in fetches if v not in self.bound), *targets])):
            if isinstance(unit, Frame):
                self._copy_loop(unit)
            elif unit.op in frames.MERGES:
                self._copy_merge(unit)
            else:
                self._copy_node(unit)
            if self.source.taps and isinstance(unit, Node):
                self._tap_outputs(unit)
        self.graph.outputs = [self._fetch(value) for value in fetches]
        nest(self.guarded, self.graph)
        return self.graph

    def tap_arguments(self, values: Iterable[Value]) -> None:
        for value in values if self.source.taps else ():
            self._emit(value.node.name, TAP, [self._copied(value)], {"of": value}, _ALWAYS)

    def _tap_outputs(self, node: Node) -> None:
        computes = not any(node.op in ops for ops in (ALIASES, frames.MERGES, frames.SWITCHES))
        for value in node.outputs[frames.is_loop_switch(node) :]:  # the other output of that is its Exit's
            if value not in self.bound and (known := self.values.get(value)):
                inputs = map(self._copied, node.inputs if computes else ())
                self._emit(node.name, TAP, [known[0], *inputs], {"of": value}, known[1])

    def _needs(self, unit: _Unit) -> list[_Unit]:
        if isinstance(unit, Frame):
            nodes = [node for enter in unit.enters for node in predecessors(enter, self.bound)]
        elif exited := self.source.frames.exited_by(unit):
            return [exited[0]]
        elif frames.is_loop_switch(unit):
            nodes = [] if unit.inputs[0] in self.bound else [unit.inputs[0].node]
        else:
            nodes = list(predecessors(unit, self.bound))
        return [node for node in dict.fromkeys(nodes) if node not in self.guards]

    def _running_order(self, roots: Sequence[Node]) -> list[_Unit]:
        """Keep the file's order where the edges allow, but put writes last: a loss is read before the update."""
        waiting: dict[_Unit, int] = {}
        followers: dict[_Unit, list[_Unit]] = {}
        pending: list[_Unit] = [node for node in roots if node not in self.guards]
        while pending:
            if (unit := pending.pop()) not in waiting:
                needs = self._needs(unit)
                waiting[unit] = len(needs)
                pending += needs
                for need in needs:
                    followers.setdefault(need, []).append(unit)
        ready = [(self._priority(unit), unit) for unit, count in waiting.items() if not count]
        heapq.heapify(ready)
        order = []
        while ready:
            order.append(unit := heapq.heappop(ready)[1])
            for follower in followers.get(unit, ()):
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, (self._priority(follower), follower))
        if len(order) < len(waiting):
            raise _cycle_error([unit for unit, count in waiting.items() if count and isinstance(unit, Node)])
        return order

    def _priority(self, unit: _Unit) -> tuple[bool, int, bool]:
        if isinstance(unit, Frame):
            return False, self.source.position[unit.loop_cond], True
        op = registry.find(unit.op)
        return op is not None and op.state == "writes", self.source.position[unit], False

    def _guard(self, inputs: Iterable[Value], controls: Iterable[Node]) -> Guard | None:
        guard = _ALWAYS
        for value in inputs:
            if (known := self.values[value]) is None:
                return None
            guard = guard | known[1] if known[1] else guard
        for control in controls:
            if (theirs := self.guards.get(control, _ALWAYS)) is None:
                return None
            guard = guard | theirs if theirs else guard
        return _unless_contradictory(guard) if guard else guard

    def _copied(self, value: Value) -> Value:
        known = self.values[value]
        assert known is not None
        return known[0]

    def _set(self, value: Value, copy: _Guarded) -> None:
        if value not in self.bound:
            self.values[value] = copy

    def _emit(self, name: str, op: str, inputs: Iterable[Value], attrs: Mapping[str, object], guard: Guard) -> Node:
        node = Node(name, op, inputs, dict(attrs))
        self.guarded.append((node, guard))
        return node

    def _copy_node(self, node: Node) -> None:
        exited = self.source.frames.exited_by(node)
        is_alias = node.op in ALIASES or frames.is_loop_switch(node)
        if exited and exited[1] not in exited[0].merges:
            raise InvalidGraphError(f"the Exit {node.name!r} does not come from a loop variable")
        inputs = node.inputs[:1] if is_alias else node.inputs
        guard = self.guards[node] = self.guards[exited[0]] if exited else self._guard(inputs, node.controls)
        if node.op == "ControlTrigger":  # waits for its inputs, but lives even where they are dead
            guard = self.guards[node] = _ALWAYS
        if guard is None:
            for value in node.outputs:
                self._set(value, None)
        elif exited or is_alias:
            copy = self.loops[exited[0]][exited[1]] if exited else self._copied(inputs[0])
            for value in node.outputs:
                self._set(value, (copy, guard))
        elif node.op in frames.SWITCHES:
            data, predicate = map(self._copied, inputs)
            for value in node.outputs:
                narrowed = _unless_contradictory(guard | {self._literal(predicate, value.index == 1)})
                self._set(value, None if narrowed is None else (data, narrowed))
        else:
            made = self._emit(node.name, node.op, map(self._copied, inputs), node.attrs, guard)
            if node in self.source.assigned_constants:
                attrs = {"keeps_shape": self.source.assigned_constants[node]}
                made = self._emit(node.name, "_ScratchVariable", [made.output()], attrs, guard)
            for value in node.outputs:
                self._set(value, (made.inputs[0] if forwards_ref(node) else made.output(value.index), guard))

    def _literal(self, predicate: Value, side: bool) -> Literal:
        return self.predicates.setdefault(predicate, len(self.predicates)), predicate, side

    def _constant(self, name: str, value: object) -> Value:
        data = TensorData.of(np.asarray(value))
        return self._emit(name, "Const", (), {"value": data, "dtype": data.dtype}, _ALWAYS).output()

    def _copy_merge(self, node: Node) -> None:
        live = [(index, known) for index, value in enumerate(node.inputs) if (known := self.values[value])]
        if not live:
            self.guards[node] = None
            for value in node.outputs:
                self._set(value, None)
            return
        common = frozenset.intersection(*(guard for _, (_, guard) in live))
        cases = [guard - common for _, (_, guard) in live]

        def first_live(results: Sequence[Value], default: Value | None = None) -> Value:
            if default is None and len(set(results)) == 1:  # a variable stays itself, and can be assigned to
                return results[0]
            result = results[-1] if default is None and _is_exhaustive(cases) else default
            choices = list(zip(cases, results, strict=True))[: None if result is default else -1]
            result = result or self._emit(node.name, ABSENT, (), {}, _ALWAYS).output()
            for case, value in reversed(choices):
                result = self._choose(node.name, case, value, result, common)
            return result

        guard = common
        if not _is_exhaustive(cases):
            is_live = first_live([self._constant(node.name, True)] * len(live), self._constant(node.name, False))
            guard = common | {self._literal(is_live, True)}
        self.guards[node] = guard
        self._set(node.output(0), (first_live([value for _, (value, _) in live]), guard))
        if len(node.outputs) > 1:
            self._set(node.output(1), (first_live([self._constant(node.name, np.int32(i)) for i, _ in live]), guard))

    def _choose(self, name: str, case: Guard, chosen: Value, other: Value, within: Guard) -> Value:
        """Return `chosen` where every literal of `case` holds, else `other`."""
        literals = sorted(case, key=lambda literal: literal[0])
        while literals:
            _, predicate, side = literals.pop()
            sides = [chosen, other] if side else [other, chosen]
            chosen = self._emit(name, PICK, [predicate, *sides], {}, within | frozenset(literals)).output()
        return chosen

    def _copy_loop(self, frame: Frame) -> None:
        controls = [control for enter in frame.enters for control in enter.controls]
        guard = self.guards[frame] = self._guard((enter.inputs[0] for enter in frame.enters), controls)
        if guard is None:
            return
        if frame in self.source.open_loops:
            raise InvalidGraphError(f"the graph has a cycle: the loop of {frame.loop_cond.name!r} needs its own result")
        self.source.open_loops.add(frame)
        ends = [frame.ends(merge) for merge in frame.merges]
        captures = [enter.output() for enter in frame.enters]
        arguments = [merge.output() for merge in frame.merges] + captures
        boundary = frame.merges + frame.enters
        cond_scope = _Scope(self.source, arguments, boundary)
        cond_scope.tap_arguments(arguments[: len(frame.merges)])
        cond = cond_scope.build([frame.loop_cond.output()], ())
        body = _Scope(self.source, arguments, boundary).build([following for _, following in ends] + captures, ())
        self.source.open_loops.remove(frame)
        initial = [first for first, _ in ends] + [enter.inputs[0] for enter in frame.enters]
        name = frame.loop_cond.name.rpartition("/")[0] or frame.loop_cond.name
        loop = self._emit(name, "While", map(self._copied, initial), {"cond": cond, "body": body}, guard)
        self.loops[frame] = {merge: loop.output(index) for index, merge in enumerate(frame.merges)}

    def _fetch(self, value: Value) -> Value:
        message = f"the tensor {value.name!r} has no value, because it lies in a branch that was not taken"
        if (known := self.values[value]) is None:
            raise InvalidArgumentError(message)
        copy, guard = known
        earlier: list[Literal] = []
        for order, predicate, side in sorted(guard, key=lambda literal: literal[0]):
            missed = frozenset([*earlier, (order, predicate, not side)])
            self._emit(value.node.name, "_Fail", (), {"message": message, "Tout": []}, missed)
            earlier.append((order, predicate, side))
        return copy


def _unless_contradictory(guard: Guard) -> Guard | None:
    return guard if len({order for order, _, _ in guard}) == len(guard) else None


def _is_exhaustive(cases: Sequence[Guard]) -> bool:
    """Whether one of the cases is sure to hold. A wrong "no" costs only speed."""
    singles = {literal for case in cases if len(case) == 1 for literal in case}
    return not all(cases) or any((order, predicate, not side) in singles for order, predicate, side in singles)


def _cycle_error(stuck: Sequence[Node]) -> Exception:
    if loop := next((node for node in stuck if node.op in frames.NEXT_ITERATIONS), None):
        return InvalidArgumentError(
            f"{stuck[0].name!r} is or needs a tensor inside the while loop of {loop.name!r}, which has a value for "
            "each iteration. Fetch one of the loop's outputs instead"
        )
    return InvalidGraphError(f"the graph has a cycle through or before {stuck[-1].name!r}")
