"""`Session.partial_run`: one run in several steps, each an ordinary run that is fed what the earlier ones made."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from thawgraph.ir import registry
from thawgraph.ir.graph import Node, Value, callees
from thawgraph.passes import frames
from thawgraph.v1._core import nest
from thawgraph.v1._core.errors import InvalidArgumentError, UnimplementedError
from thawgraph.v1._core.fetches import read_feeds, read_fetches
from thawgraph.v1._core.tensor import Operation, Tensor

if TYPE_CHECKING:
    from thawgraph.v1._core.session import Session


class PartialRun:
    """No node with state runs twice. A step that could only be had by running one again is refused."""

    def __init__(self, session: Session, fetches: Any, feeds: Any) -> None:
        self.session, self._graph = session, session.graph
        self._unfetched: dict[Tensor | Operation, int] = {}
        read_fetches(fetches, self._graph, self._unfetched)
        keys = nest.flatten([] if feeds is None else feeds, expand_composites=True)
        self._unfed = {self._graph.as_graph_element(key, allow_operation=False)._value for key in keys}
        self._known: dict[Value, Any] = {}  # what was fed, and what was computed for later steps
        self._ran: set[Node] = set()

    def step(self, fetches: Any, feed_dict: Mapping[Any, Any]) -> Any:
        wanted: dict[Tensor | Operation, int] = {}
        read_fetches(fetches, self._graph, wanted)
        fed = {tensor._value: array.copy() for tensor, array in read_feeds(feed_dict, self._graph)}
        allowed = {*self._unfetched, *map(self._graph._tensor_of, fed)}
        if odd := [x.name for x in wanted if x not in allowed] + [x.name for x in fed if x not in self._unfed]:
            message = f"{odd[0]!r} was not named in partial_run_setup, or has been fed or fetched already"
            raise InvalidArgumentError(None, None, message)
        known, unfed = self._known | fed, self._unfed - fed.keys()
        unfetched = {element: place for element, place in self._unfetched.items() if element not in wanted}
        ran = self._ran | self._nodes_to_run(wanted, known, unfed)
        kept = self._worth_keeping(unfetched, ran, known.keys() | unfed)
        tensor_of = self._graph._tensor_of
        feeds = {tensor_of(value): array for value, array in known.items()}
        results, arrays = self.session.run((fetches, list(map(tensor_of, kept))), feeds)
        self._known = known | dict(zip(kept, arrays, strict=True))
        self._unfed, self._unfetched, self._ran = unfed, unfetched, ran
        return copy.deepcopy(results)  # the caller may write to them

    def _nodes_to_run(
        self, wanted: Iterable[Tensor | Operation], known: Mapping[Value, Any], unfed: set[Value]
    ) -> set[Node]:
        values, operations = _split(wanted)
        roots = [*(value.node for value in values if value not in known), *operations]
        nodes = frames.reachable(roots, lambda node: frames.predecessors(node, known))
        if pending := unfed.intersection([*values, *(value for node in nodes for value in node.inputs)]):
            message = f"these fetches need {min(value.name for value in pending)!r}, which has not been fed yet"
            raise InvalidArgumentError(None, None, message)
        for node in nodes:
            if node in self._ran and not self._may_repeat(node):
                message = f"this step of a partial run would run {node.name!r} ({node.op}) again. Use one Session.run"
                raise UnimplementedError(None, None, message)
        return set(nodes)

    def _may_repeat(self, node: Node) -> bool:
        op = registry.find(node.op)
        has_state = op is not None and op.state not in (None, "handle")
        reads_variable = any(value.is_ref for value in node.inputs)
        return not (has_state or reads_variable or any(callees(node, self._graph._functions)))

    def _worth_keeping(self, later: Iterable[Tensor | Operation], ran: set[Node], given: set[Value]) -> list[Value]:
        """Return the last values on the way to the later fetches that have been computed, and can be fed."""
        kept: dict[Value, None] = {}

        def makers(values: Iterable[Value]) -> Iterator[Node]:
            for value in values:
                if value in given:
                    continue
                if value.node in ran and self._can_be_fed(value):
                    kept[value] = None
                else:
                    yield value.node

        values, operations = _split(later)
        frames.reachable([*makers(values), *operations], lambda node: [*makers(node.inputs), *node.controls])
        return list(kept)

    def _can_be_fed(self, value: Value) -> bool:
        graph = self._graph
        is_data = not (value.is_ref or value.dtype.is_handle or value.node.op == "Const")
        tensor = graph._tensor_of(value)
        is_open = graph.is_feedable(tensor) and graph.is_fetchable(tensor)
        return is_data and is_open and graph._builder.flows.of(value) is None


def _split(elements: Iterable[Tensor | Operation]) -> tuple[list[Value], list[Node]]:
    values = [element._value for element in elements if isinstance(element, Tensor)]
    return values, [element._node for element in elements if isinstance(element, Operation)]
