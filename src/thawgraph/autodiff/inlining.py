"""Replace a call, an If, a Case or a While by dataflow, which is all that backpropagation knows.

The planner inlines into a private copy, and `tools.exporting.simplify` into a file for other tools, with as few nodes
as it can. This one edits a graph that is still being built, so it keeps every name, shape and flow up to date.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.autodiff.rules import CALLS, called_function
from thawgraph.building import branches
from thawgraph.building.builder import SourceBuilder
from thawgraph.building.loops import new_loop
from thawgraph.errors import InvalidGraphError
from thawgraph.ir import registry
from thawgraph.ir.graph import ARGUMENT, FunctionRef, Graph, Node, Value
from thawgraph.ir.kernels import blame
from thawgraph.passes import frames
from thawgraph.passes.growth import Growth, check_depth
from thawgraph.passes.simplify import in_function


def replace_by_dataflow(b: SourceBuilder, node: Node, depth: int) -> None:
    """Append what the node does, and make it an IdentityN of the results: its users and its name stay.

    `depth` is 1 for a node of the graph itself, 2 for one that came out of that one's function, and so on.
    """
    check_depth(depth)
    with b.aside(b.flows.get(node)), b.name_scope(f"{node.name}/"), b.after(node.controls):
        results = _Inliner(b, node, is_outermost=depth == 1).results()
    if len(results) != len(node.outputs):
        raise InvalidGraphError(f"node {node.name!r} has {len(node.outputs)} outputs, but its function {len(results)}")
    node.op = node.origin = "IdentityN"
    node.inputs, node.attrs = results, {"T": [value.dtype for value in results]}
    b.edits += 1


class _Inliner:
    def __init__(self, b: SourceBuilder, node: Node, is_outermost: bool) -> None:
        self.b, self.node, self.is_outermost = b, node, is_outermost

    def results(self) -> list[Value]:
        b, inputs = self.b, self.node.inputs
        if self.node.op in CALLS:
            return self._call(self._attr("f"), inputs)
        if (function := called_function(self.node, b.graph)) is not None:
            return self._call(function, inputs)
        if self.node.op.endswith("If"):
            return branches.cond(
                b,
                branches.as_predicate(b, inputs[0]),
                lambda: self._call(self._attr("then_branch"), inputs[1:], "then"),
                lambda: self._call(self._attr("else_branch"), inputs[1:], "else"),
            )
        if self.node.op.endswith("Case"):
            bodies = self._attr("branches")
            return list(branches.choose(b, inputs[0], len(bodies), lambda i: self._call(bodies[i], inputs[1:], "case")))
        return self._while(self._attr("cond"), self._attr("body"))

    def _attr(self, name: str) -> Any:
        """Return the function, or the functions, of an attribute. A node out of a function has not been checked yet."""
        node, op = self.node, registry.find(self.node.op)
        assert op is not None
        try:
            return op.decode({name: node.attrs.get(name)})[name]
        except InvalidGraphError as error:
            raise blame(error, node.name, node.op) from None

    def _while(self, cond: FunctionRef, body: FunctionRef) -> list[Value]:
        b, inputs, source = self.b, self.node.inputs, self._function(body)
        pairs = enumerate(zip(source.inputs, source.outputs, strict=True))
        varying = [index for index, (before, after) in pairs if frames.skip_identities(after) is not before]
        loop = new_loop(b, self.node.attrs.get("parallel_iterations", 10))
        # Everything in an iteration waits for the first variable, and its next value for all that has effects.
        turn = loop.start(b, b.constant(0))
        merges = {index: loop.start(b, inputs[index], self.node.outputs[index].shape) for index in varying}

        def arguments(given: dict[int, Value]) -> list[Value]:
            return [given.get(index, value) for index, value in enumerate(inputs)]

        with b.within(loop):
            (verdict,) = self._call(cond, arguments({i: merge.output() for i, merge in merges.items()}), "cond")
            loop.set_condition(b, branches.as_predicate(b, verdict))
            results, done = self._copy(body, arguments({i: loop.current(b, m) for i, m in merges.items()}), "body")
            with b.after([done]):
                loop.close(b, turn, b.Identity(loop.current(b, turn)))
        for index, merge in merges.items():
            loop.close(b, merge, results[index])
        with b.after([loop.final(b, turn).node]):
            return [b.Identity(value) for value in arguments({i: loop.final(b, m) for i, m in merges.items()})]

    def _call(self, function: FunctionRef, arguments: Sequence[Value], scope: str = "") -> list[Value]:
        results, done = self._copy(function, arguments, scope)
        with self.b.after([done]):
            return [self.b.Identity(value) for value in results]

    def _copy(self, function: FunctionRef, arguments: Sequence[Value], scope: str) -> tuple[list[Value], Node]:
        """Return the function's results, and a node that waits for its effects."""
        b, source = self.b, self._function(function)
        if len(arguments) != len(source.inputs):
            raise InvalidGraphError(f"{function.name!r} takes {len(source.inputs)} arguments, not {len(arguments)}")
        given = [b.Identity(value) for value in arguments]
        with b.after([value.node for value in given]):
            start = b.make("NoOp", (), {}, "start")
        roots = [*(value.node for value in source.outputs), *source.targets]
        needed = set(frames.reachable(roots, lambda node: frames.predecessors(node, ())))
        copies = {before.node: after.node for before, after in zip(source.inputs, given, strict=True)}
        originals = [node for node in source.nodes if node in needed]
        with b.name_scope(scope or b.scopes.prefix) as prefix:
            copies |= {node: self._unconnected(node, function, prefix) for node in originals}
        for node in originals:
            copy = copies[node]
            copy.inputs = [copies[value.node].output(value.index) for value in node.inputs]
            copy.controls = [copies[control] for control in node.controls]
            if all(value.node.op == ARGUMENT for value in node.inputs):
                copy.controls.append(start)
            b.graph.add(copy)
        b.adopt([copies[node] for node in originals])
        with b.after([start, *(copies[node] for node in source.targets)]):
            done = b.make("NoOp", (), {}, "done")
        return [copies[value.node].output(value.index) for value in source.outputs], done

    def _unconnected(self, node: Node, function: FunctionRef, prefix: str) -> Node:
        attrs = in_function(node.attrs, function.attrs, prefix)
        attrs.pop("_class", None)  # it names nodes as the function knows them
        if node.op in frames.ENTERS:
            attrs["frame_name"] = prefix.encode() + attrs["frame_name"]
        return Node(self.b.unique_name(node.name), node.op, (), attrs)

    def _function(self, function: FunctionRef) -> Graph:
        if function.name not in self.b.graph.functions:
            raise InvalidGraphError(f"the function {function.name!r} is not in the graph's library")
        if self.is_outermost:
            Growth().forecast(function.name, self.b.graph.functions)
        return self.b.graph.functions[function.name]
