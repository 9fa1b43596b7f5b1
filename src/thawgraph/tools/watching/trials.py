"""Run a call as often as a tool needs, and leave the model as it was."""

from __future__ import annotations

import copy
import dataclasses
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from thawgraph.ir import registry
from thawgraph.ir.context import Epoch
from thawgraph.ir.graph import Graph, Node
from thawgraph.limits import Budget
from thawgraph.ops.random.streams import StreamPosition
from thawgraph.ops.state.variables import Variable
from thawgraph.ops.tables.storage import MutableTable
from thawgraph.passes.branches import TAP
from thawgraph.passes.dead_code import is_repeatable
from thawgraph.runtime.options import Options
from thawgraph.runtime.plan import Plan
from thawgraph.runtime.planning import planner
from thawgraph.runtime.program import Step
from thawgraph.runtime.session import Session
from thawgraph.runtime.state import State
from thawgraph.tools.resources import own_copy
from thawgraph.tools.watching.calls import Call

Kernel: TypeAlias = Callable[..., list[Any]]
Wrapper: TypeAlias = Callable[[Node, Kernel], Kernel]

# The parts of `thawgraph.ops` whose state a trial has its own copy of, or which have none that lasts.
_REWOUND = ("state", "tables", "text", "control_flow", "core")


class WatchedPlan(Plan):
    """A plan whose kernels, inside loops too, each pass through the wrappers, innermost first."""

    def __init__(
        self, graph: Graph, state: State, options: Options, compiled: bool, wrappers: Sequence[Wrapper]
    ) -> None:
        self._wrappers = wrappers
        with planner(state.limits):
            super().__init__(graph, state, options, compiled)
        self._run_unbounded, self.run = self.run, self._run_within_limits

    def _run_within_limits(self, *feeds: Any) -> list[Any]:
        with Budget(self._state.limits, self._state.timeout):
            return self._run_unbounded(*feeds)

    def _on_kernel(self, node: Node, reason: str) -> Step:
        step = Step(lambda *_: [], node.inputs, (), node) if node.op == TAP else super()._on_kernel(node, reason)
        for wrap in self._wrappers:
            step = step._replace(call=wrap(node, step.call))
        return step


class Trial:
    """A call, on its own copies of the variables, mutable tables and seeded streams.

    Queues, iterators and readers cannot be copied, so a run takes from the model's own. `in_place` copies nothing.
    """

    def __init__(self, call: Call, in_place: bool = False, taps: bool = False) -> None:
        self.options = dataclasses.replace(call.session.options, taps=taps)
        self.state = call.session.state if in_place else _scratch(call.session.state)
        session = Session(call.session.graph, self.options, self.state)
        self.pipeline = session._pipeline
        self.request = session.request(tuple(call.fetches.values()), tuple(call.feeds))
        self.graph, self.feeds = self.request.specialize(*call.feeds.values())
        self._saved = {} if in_place else {key: _contents(held) for key, held in self.state.resources.items()}

    def rewind(self) -> None:
        """Undo what runs have done to the copies."""
        for key, held in self.state.resources.items():
            saved = self._saved.get(key)
            if isinstance(held, Variable):
                held.value = saved
            elif isinstance(held, MutableTable) and saved is not None:
                held.load(*saved)
            elif isinstance(held, StreamPosition):
                held.blocks = saved or 0

    def accelerated(self, graph: Graph) -> Graph:
        """Return a copy of a specialised graph with the rewrites that a compiled plan makes."""
        with planner(self.state.limits):
            graph = self.pipeline.accelerate(self.pipeline.narrow(graph, graph.inputs))
            is_rounded = self.options.precision == "int8" and is_repeatable(graph)
            return self.pipeline.quantize(graph) if is_rounded else graph

    def run_reference(self, *wrappers: Wrapper) -> list[Any]:
        """Run the graph on the kernels, from the state that the trial began with. Return the graph's outputs."""
        self.rewind()
        return WatchedPlan(self.graph, self.state, Options(), False, wrappers).run(*self.feeds)


def _scratch(state: State) -> State:
    twin = copy.copy(state)
    twin.epoch, twin.resources = Epoch(), {}
    for key, held in list(state.resources.items()):
        twin.resources[key] = copy.copy(held) if isinstance(held, StreamPosition) else own_copy(held, twin.epoch)
        if isinstance(held, Variable):  # so that the trial gets the plan that the model has
            twin.resources[key].is_volatile = held.is_volatile
    return twin


def _contents(held: Any) -> Any:
    if isinstance(held, Variable):
        return held.value
    if isinstance(held, MutableTable):
        return held.export()
    return held.blocks if isinstance(held, StreamPosition) else None


def _home(node: Node) -> str:
    """Return the family of a stateful op, or nothing for any other."""
    op = registry.find(node.op)
    if op is None or op.state is None or node.op in ("Assert", "CheckNumerics", "CheckNumericsV2"):
        return ""
    return "timestamp" if node.op == "Timestamp" else registry.family_of(node.op) or "plugin"


def is_random(node: Node) -> bool:
    return _home(node).startswith(("random", "timestamp"))


def is_external(node: Node) -> bool:
    """Whether running the node again could give other results, or do something twice, even after a rewind."""
    home = _home(node)
    return bool(home) and (not home.startswith(_REWOUND) or home.startswith("state.queues"))


class Recording:
    """The results of the external nodes in one run, so that other runs can see the same batch and the same noise."""

    def __init__(self, chosen: Callable[[Node], bool] = is_external) -> None:
        self._chosen = chosen
        self.results: dict[tuple[str, str], list[list[Any]]] = defaultdict(list)

    def record(self, node: Node, kernel: Kernel) -> Kernel:
        def call(*values: Any) -> list[Any]:
            self.results[node.name, node.op].append(results := kernel(*values))
            return results

        return call if self._chosen(node) else kernel

    def replay(self) -> Wrapper:
        """Return a wrapper for one run. A node for which nothing that fits was recorded runs as usual."""
        left = {key: deque(results) for key, results in self.results.items()}

        def wrap(node: Node, kernel: Kernel) -> Kernel:
            def call(*values: Any) -> list[Any]:
                return results if queue and _fit(node, results := queue.popleft()) else kernel(*values)

            return call if (queue := left.get((node.name, node.op))) else kernel

        return wrap


def _fit(node: Node, results: Sequence[Any]) -> bool:
    return len(results) == len(node.outputs) and all(
        not isinstance(result, np.ndarray) or (value.shape.admits(result.shape) and value.dtype.numpy == result.dtype)
        for value, result in zip(node.outputs, results, strict=True)
    )
