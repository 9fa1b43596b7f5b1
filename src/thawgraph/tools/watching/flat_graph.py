"""A source graph with the body of each call, loop and branch laid out under the name of the node that runs it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from thawgraph import limits
from thawgraph.errors import ThawgraphError
from thawgraph.ir import names
from thawgraph.ir.graph import FunctionRef, Graph, Node, Value
from thawgraph.passes.growth import Growth
from thawgraph.tools.exporting.editing import CALLS, needed_nodes

MAX_REPEATED = 20_000  # nodes that `abridged` lays out a second time: each level of calls can multiply them
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})


@dataclasses.dataclass(eq=False)
class FlatNode:
    name: str  # as a plan has it, so two branches of one If may each hold a node of this name
    node: Node
    function: str = ""
    caller: FlatNode | None = None
    role: str = ""  # which of its caller's bodies it lies in, where that has several
    depth: int = 0  # how many callers it has
    inputs: list[tuple[FlatNode, int]] = dataclasses.field(default_factory=list, repr=False)
    controls: list[FlatNode] = dataclasses.field(default_factory=list, repr=False)
    results: list[list[tuple[FlatNode, int]]] = dataclasses.field(default_factory=list, repr=False)  # of each body

    @property
    def is_call(self) -> bool:
        return bool(self.results) and self.node.op not in BRANCHES | LOOPS


Filter = Callable[[FlatNode, str, Graph], bool]  # whether to lay out a body, by its caller and its role


def nodes_between(graph: Graph, fetches: Iterable[str], feeds: Iterable[str]) -> tuple[list[Node], set[Value]]:
    """Return the top-level nodes that the fetches need, with those that are fed, and the fed tensors."""
    fed = {value for name in feeds if isinstance(value := names.find(graph, name), Value)}
    found = [names.find(graph, name) for name in fetches]
    needed = needed_nodes(graph, (x if isinstance(x, Node) else x.node for x in found if x not in fed), fed)
    wanted = {*needed, *(value.node for value in fed)}
    return [node for node in graph.nodes if node in wanted], fed


def flatten(graph: Graph, nodes: Sequence[Node], enters: Filter = lambda *_: True) -> list[FlatNode]:
    """Lay out every body that the filter takes, or refuse where that would pass the limits."""
    growth = Growth()

    def is_allowed(caller: FlatNode, role: str, body: Graph) -> bool:
        if is_wanted := enters(caller, role, body):
            del growth.open_calls[caller.depth :]
            growth.enter(body.name, graph.functions)
            growth.copy(body)
        return is_wanted

    return _laid_out(graph, nodes, is_allowed)


def abridged(graph: Graph, nodes: Sequence[Node]) -> tuple[list[FlatNode], int]:
    """Lay out each function once, and again while there is room. Also return how many bodies were left closed."""
    seen: set[Graph] = set()
    room, closed = MAX_REPEATED, 0

    def has_room(caller: FlatNode, role: str, body: Graph) -> bool:
        nonlocal room, closed
        room -= len(body.nodes) if body in seen else 0
        if caller.depth >= limits.current().limits.call_depth or (body in seen and room < 0):
            closed += 1
            return False
        seen.add(body)
        return True

    return _laid_out(graph, nodes, has_room), closed


def _laid_out(graph: Graph, nodes: Sequence[Node], enters: Filter) -> list[FlatNode]:
    """Inputs that come from outside `nodes` are left out. An argument is replaced by what the caller passes."""
    flat: list[FlatNode] = []

    def lay_out(
        members: Sequence[Node], body: Graph, caller: FlatNode | None, role: str, open_calls: tuple[str, ...]
    ) -> list[tuple[FlatNode, int]]:
        prefix, function = (f"{caller.name}/", body.name) if caller else ("", "")
        made = {node: FlatNode(prefix + node.name, node, function, caller, role, len(open_calls)) for node in members}
        passed = caller.inputs[caller.node.op in BRANCHES :] if caller else []
        arguments = dict(zip(body.inputs, passed, strict=False))

        def ends(values: Iterable[Value]) -> list[tuple[FlatNode, int]]:
            found = ((made[v.node], v.index) if v.node in made else arguments.get(v) for v in values)
            return [end for end in found if end]

        for node, item in limits.paced(made.items()):
            item.inputs, item.controls = ends(node.inputs), [made[each] for each in node.controls if each in made]
            for inner_role, inner in _bodies(node, graph, open_calls):
                if enters(item, inner_role, inner):
                    needed = needed_nodes(inner, [*(value.node for value in inner.outputs), *inner.targets])
                    item.results.append(lay_out(needed, inner, item, inner_role, (*open_calls, inner.name)))
            flat.append(item)
        return ends(body.outputs)

    lay_out(nodes, graph, None, "", ())
    return flat


def _bodies(node: Node, graph: Graph, open_calls: Container[str]) -> Iterator[tuple[str, Graph]]:
    attrs = node.attrs
    if node.op in CALLS or node.op == "BatchFunction":
        named = {"": attrs.get("f")}
    elif node.op in LOOPS or node.op in BRANCHES:
        named = {key: attrs.get(key) for key in ("body", "cond", "then_branch", "else_branch")}
        if isinstance(branches := attrs.get("branches"), list):
            named |= {f"branch_{index}": branch for index, branch in enumerate(branches)}
    else:
        named = {"": FunctionRef(node.op)}
    for role, function in named.items():
        if isinstance(function, FunctionRef) and function.name in graph.functions and function.name not in open_calls:
            try:
                body = graph.functions[function.name]
            except ThawgraphError:  # a body that cannot be read matters only to a run that needs it
                continue
            yield role, body


def bodies_by_role(node: Node) -> Iterator[tuple[str, Graph]]:
    """Yield the bodies of a node in a private copy, under the roles that `flatten` gives them."""
    for key in ("body", "cond", "then_branch", "else_branch"):
        if isinstance(body := node.attrs.get(key), Graph):
            yield key, body
    if node.op == "Case":
        yield from ((f"branch_{index}", body) for index, body in enumerate(node.attrs["branches"]))
