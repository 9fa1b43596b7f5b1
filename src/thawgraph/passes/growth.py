"""Bound how large a graph becomes as its calls are inlined: forty functions that each call the next twice are 2**40."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from thawgraph import limits
from thawgraph.errors import LimitError, ThawgraphError
from thawgraph.ir.graph import FunctionRef, Graph, Node

_COPIES_BEFORE_FORECAST = 10_000  # a forecast reads functions that may never run, so small graphs do without


def check_depth(depth: int) -> None:
    if depth > (limit := limits.current().limits.call_depth):
        raise LimitError(
            f"calls nest more than {limit} deep, which is the limit; recursive functions are not supported. "
            f"{limits.way_out('call_depth')}"
        )


class Growth:
    """Counts the nodes that one pass copies."""

    def __init__(self) -> None:
        self._limits = limits.current().limits
        self._copied = 0
        self._sizes: dict[str, int] = {}
        self.open_calls: list[str] = []

    def copy(self, body: Graph) -> None:
        self._copied += len(body.nodes)
        self._check(self._copied, "the graph")

    def enter(self, name: str, functions: Mapping[str, Graph]) -> None:
        check_depth(len(self.open_calls) + 1)
        self.open_calls.append(name)
        if self._copied > _COPIES_BEFORE_FORECAST:
            self.forecast(self.open_calls[0], functions)

    def forecast(self, name: str, functions: Mapping[str, Graph]) -> None:
        """Refuse a function that would be too large, without inlining it."""
        self._check(self._size(name, functions), f"the function {name!r}")

    def _check(self, count: int, what: str) -> None:
        if count > self._limits.graph_nodes:
            raise LimitError(
                f"with its calls inlined, {what} comes to {count:,} nodes or more, and the limit is "
                f"{self._limits.graph_nodes:,}. {limits.way_out('graph_nodes')}"
            )

    def _size(self, name: str, functions: Mapping[str, Graph]) -> int:
        if name not in self._sizes:
            self._sizes[name] = 0  # a recursive call adds nothing; the limit on depth deals with it
            nodes: list[Node] = []
            with suppress(ThawgraphError, KeyError):  # reported if the function is ever called
                nodes = functions[name].nodes
            called = (callee for node in nodes for callee in _copies_inlined(node, functions))
            self._sizes[name] = len(nodes) + sum(self._size(callee, functions) for callee in called)
        return self._sizes[name]


def _copies_inlined(node: Node, functions: Mapping[str, Graph]) -> Iterator[str]:
    """Yield the name of a function for each copy of it that inlining the node would make."""
    if node.op in functions:
        yield node.op
    for key, attr in node.attrs.items():
        for item in attr if isinstance(attr, list | tuple) else [attr]:
            if isinstance(item, FunctionRef) and not key.startswith("_"):
                yield from [item.name] * (2 if key == "body" else 1)  # a loop's body is copied until its shapes hold
