"""Find the values that a gradient passes through."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from thawgraph.autodiff.inlining import replace_by_dataflow
from thawgraph.autodiff.rules import Rules, carries_gradient
from thawgraph.building.builder import SourceBuilder
from thawgraph.errors import NoGradientError
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.passes import frames

_POPS = ("StackPop", "StackPopV2")


def active_values(
    b: SourceBuilder, rules: Rules, ys: Sequence[Value], xs: Sequence[Value], stop: Container[Value]
) -> dict[Value, None]:
    """Return what depends on `xs` and leads to `ys`, once the functions on the way have become dataflow."""
    depth = 1  # each round opens one level of calls
    while True:
        active = _between(rules, ys, xs, stop)
        nodes = dict.fromkeys(value.node for value in active if value not in stop)
        calls = [node for node in nodes if rules.has_body(node) and any(value in active for value in node.inputs)]
        if not calls:
            _refuse_stacks(active, xs)
            return active
        for node in calls:
            replace_by_dataflow(b, node, depth)
        depth += 1


def _refuse_stacks(active: Iterable[Value], xs: Container[Value]) -> None:
    for value in active:
        if value.node.op in _POPS and value not in xs:
            raise NoGradientError(
                f"node {value.node.name!r} ({value.node.op}): the gradient loops that TensorFlow 1 builds have no "
                "gradient of their own. Take the first gradient here too"
            )


def _pushed_values(graph: Graph) -> dict[Value, list[Value]]:
    pushed = defaultdict(list)
    for node in graph.nodes:
        if node.op in ("StackPush", "StackPushV2") and carries_gradient(node.inputs[1]):
            pushed[frames.original_of(node.inputs[0])].append(node.inputs[1])
    return pushed


def _between(rules: Rules, ys: Sequence[Value], xs: Sequence[Value], stop: Container[Value]) -> dict[Value, None]:
    """A step joins a value to its node, and a node to its inputs. IdentityN joins only like to like."""
    followers: dict[Value | Node, list[Value | Node]] = defaultdict(list)
    pending: list[Value | Node] = [y for y in ys if carries_gradient(y)]
    seen = set(pending)
    pushes = functools.cache(functools.partial(_pushed_values, rules.graph))
    while pending:
        item = pending.pop()
        earlier: Sequence[Value | Node]
        if isinstance(item, Node) and item.op in _POPS:  # no edge leads from a push to its pop
            earlier = pushes()[frames.original_of(item.inputs[0])]
        elif isinstance(item, Node):
            earlier = rules.sources(item)
        elif item in stop:
            continue
        elif item.node.op == "IdentityN" and rules.is_plain(item.node):
            earlier = [item.node.inputs[item.index]]
        else:
            earlier = [item.node]
        for before in earlier:
            followers[before].append(item)
            if before not in seen:
                seen.add(before)
                pending.append(before)
    pending = [x for x in xs if x in seen]
    reached = dict.fromkeys(pending)
    while pending:
        for after in followers[pending.pop()]:
            if after not in reached:
                reached[after] = None
                pending.append(after)
    return dict.fromkeys(item for item in reached if isinstance(item, Value))
