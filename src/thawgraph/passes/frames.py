"""Find TF1's while loops from their edges alone, never from names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from thawgraph.errors import InvalidGraphError
from thawgraph.ir.graph import Node, Value

Item = TypeVar("Item")

ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
MERGES = frozenset({"Merge", "RefMerge"})
SWITCHES = frozenset({"Switch", "RefSwitch"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
IDENTITIES = frozenset({"Identity", "RefIdentity"})
ALIASES = IDENTITIES | ENTERS | EXITS | NEXT_ITERATIONS | {"LoopCond"}  # their one output is their one input
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})


@dataclass(eq=False)
class Frame:
    """One loop. Each Merge is a loop variable; an Enter that feeds no Merge is a capture."""

    loop_cond: Node
    merges: list[Node] = field(default_factory=list)
    enters: list[Node] = field(default_factory=list)

    def ends(self, merge: Node) -> tuple[Value, Value]:
        """Return a loop variable's initial value, outside the loop, and its next value, inside."""
        entries = [value.node for value in merge.inputs if value.node.op in ENTERS]
        updates = [value for value in merge.inputs if value.node.op in NEXT_ITERATIONS]
        if len(entries) != 1 or len(updates) != 1:
            raise InvalidGraphError(f"the loop variable {merge.name!r} needs one Enter and one NextIteration")
        return entries[0].inputs[0], updates[0]


def predecessors(node: Node, fed: Container[Value]) -> Iterator[Node]:
    """Yield the nodes that must run first. A fed value cuts its edge."""
    for value in node.inputs:
        if value not in fed:
            yield value.node
    for control in node.controls:
        if not is_replaced_by_feed(control, fed):
            yield control


def is_replaced_by_feed(node: Node, fed: Container[Value]) -> bool:
    return node.op in PLACEHOLDERS and node.output() in fed


def reachable(roots: Iterable[Item], step: Callable[[Item], Iterable[Item]]) -> list[Item]:
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for node in step(pending.pop()):
            if node not in found:
                found[node] = None
                pending.append(node)
    return list(found)


def inputs_first(nodes: Iterable[Node]) -> list[Node]:
    """Order the nodes by their edges, less the back edges of loops."""
    roots = list(nodes)
    unseen, order = set(roots), []
    pending = [(node, False) for node in reversed(roots)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node in unseen:
            unseen.remove(node)
            pending.append((node, True))
            pending += [(v.node, False) for v in node.inputs if v.node.op not in NEXT_ITERATIONS]
            pending += [(control, False) for control in node.controls]
    return order


def skip_identities(value: Value) -> Value:
    seen = set()
    while value.node.op in IDENTITIES and value.node.inputs and value not in seen:
        seen.add(value)
        value = value.node.inputs[0]
    return value


def is_loop_switch(node: Node) -> bool:
    return node.op in SWITCHES and len(node.inputs) == 2 and node.inputs[1].node.op == "LoopCond"


def is_branch_switch(node: Node) -> bool:
    return node.op in SWITCHES and len(node.inputs) == 2 and node.inputs[1].node.op != "LoopCond"


def is_capture(node: Node) -> bool:
    """Whether the node brings a value into a loop, where it is the same in every iteration."""
    return node.op in ENTERS and bool(node.attrs.get("is_constant"))


def is_loop_merge(node: Node) -> bool:
    return node.op in MERGES and any(value.node.op in ENTERS and not is_capture(value.node) for value in node.inputs)


def copied_from(value: Value) -> Value | None:
    """Return the value that this one merely repeats, perhaps within a branch or a loop."""
    node = value.node
    if node.inputs and (node.op in IDENTITIES or is_capture(node) or is_branch_switch(node)):
        return node.inputs[0]
    return node.inputs[value.index] if node.op == "IdentityN" and value.index < len(node.inputs) else None


def original_of(value: Value) -> Value:
    seen = set()
    while value not in seen and (source := copied_from(value)) is not None:
        seen.add(value)
        value = source
    return value


def exited_merge(exit_node: Node) -> Node:
    """Return the Merge of the loop variable whose final value an Exit gives."""
    switch = skip_identities(exit_node.inputs[0]).node
    return skip_identities(switch.inputs[0]).node if is_loop_switch(switch) else switch


class Frames:
    """The loops among the nodes that a run needs, cut down to the variables that it needs."""

    def __init__(self, needed: Iterable[Node], fed: Container[Value]) -> None:
        self._fed = fed
        self._switches: dict[Node, list[Node]] = defaultdict(list)
        self._frames: dict[Node, Frame] = {}
        for node in needed:
            if is_loop_switch(node):
                self._switches[node.inputs[1].node].append(node)

    def all(self) -> list[Frame]:
        return [self._frame(loop_cond) for loop_cond in list(self._switches)]

    def exited_by(self, node: Node) -> tuple[Frame, Node] | None:
        """Where the node is a loop's Exit, return the loop and the Merge whose final value it gives."""
        if node.op not in EXITS or not node.inputs:
            return None
        switch = skip_identities(node.inputs[0]).node
        if not is_loop_switch(switch):
            return None
        frame, merge = self._frame(switch.inputs[1].node), exited_merge(node)
        if merge.op not in MERGES:
            raise InvalidGraphError(f"the Exit {node.name!r} does not come from a loop variable")
        return frame, merge

    def _frame(self, loop_cond: Node) -> Frame:
        if loop_cond not in self._frames:
            frame = self._frames[loop_cond] = Frame(loop_cond)
            for node in reachable([loop_cond, *self._switches[loop_cond]], self._step_within_frame):
                if node.op in ENTERS:
                    frame.enters.append(node)
                elif node.op in MERGES and any(value.node.op in NEXT_ITERATIONS for value in node.inputs):
                    frame.merges.append(node)
        return self._frames[loop_cond]

    def _step_within_frame(self, node: Node) -> Iterable[Node]:
        if node.op in ENTERS:
            return ()
        if inner := self.exited_by(node):
            return [before for enter in inner[0].enters for before in predecessors(enter, self._fed)]
        return predecessors(node, self._fed)
