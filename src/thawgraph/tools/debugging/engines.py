"""Find the first node at which the compiled engine and the NumPy kernels disagree."""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.errors import ThawgraphError
from thawgraph.ir.graph import LEAVES, OPS_WITH_BODIES, Graph, Node, Value
from thawgraph.lowering.lower import reason_to_decline
from thawgraph.passes.dead_code import state_of
from thawgraph.tools.debugging.results import Finding
from thawgraph.tools.exporting.check import difference, rounding
from thawgraph.tools.watching.statistics import statistics
from thawgraph.tools.watching.taps import as_array
from thawgraph.tools.watching.trials import Kernel, Recording, Trial, WatchedPlan

_ALONE = "it does so alone, on the same inputs"
_TOGETHER = "no node does so alone: the cause is a fusion that ends here, or rounding that has added up"


def first_disagreement(trial: Trial, recording: Recording, tolerance: float) -> Finding | None:
    """Compare each node alone, on the reference's inputs. If all agree but the whole plans do not, bisect those."""
    search = _Search(trial, recording, tolerance)
    expected = trial.run_reference(recording.replay(), search.compare_alone)
    return search.found or search.bisect(expected)


class _Search:
    def __init__(self, trial: Trial, recording: Recording, tolerance: float) -> None:
        self._trial, self._recording, self._tolerance = trial, recording, tolerance
        self._options = dataclasses.replace(trial.options, engine="onnxruntime")
        self._top = set(trial.graph.nodes)
        self._executions: Counter[Node] = Counter()
        self.found: Finding | None = None

    def compare_alone(self, node: Node, kernel: Kernel) -> Kernel:
        if node.op in OPS_WITH_BODIES or state_of(node) is not None or reason_to_decline(node):
            return kernel  # either its body is compared, or both engines run this very kernel
        inputs = [value for value in dict.fromkeys(node.inputs) if value.const is None]
        kept: list[Kernel] = []  # the compiled node, where a loop may come back to it

        def call(*values: Any) -> list[Any]:
            results = kernel(*values)
            if self.found is None:
                constants = list(dict.fromkeys(value.node for value in node.inputs if value.const is not None))
                compiled = kept[0] if kept else self._compile([*constants, node], inputs, node.outputs)
                kept[:] = [] if node in self._top else [compiled]
                given = dict(zip(node.inputs, values, strict=True))
                if worst := self._worst(compiled(*map(given.get, inputs)), results):
                    self.found = _finding(node, self._executions[node], values, *worst, _ALONE)
                self._executions[node] += 1
            return results

        return call

    def bisect(self, expected: Sequence[Any]) -> Finding | None:
        graph = self._trial.graph
        if not (worst_output := self._worst(self._run(graph.nodes, graph.outputs, compiled=True), expected)):
            return None
        last_use = {value: place for place, node in enumerate(graph.nodes) for value in node.inputs}
        last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))

        def worst_after(place: int) -> tuple[float, Any] | None:
            """Compare what the nodes up to this one hand to the rest."""
            nodes = graph.nodes[: place + 1]
            values = [v for node in nodes if node.op not in LEAVES for v in node.outputs if last_use.get(v, 0) > place]
            values = [value for value in values if not value.dtype.is_handle and not value.is_ref]
            return self._worst(self._run(nodes, values, compiled=True), self._run(nodes, values, compiled=False))

        place = bisect.bisect_left(range(len(graph.nodes) - 1), True, key=lambda place: bool(worst_after(place)))
        node = graph.nodes[place]
        readable = [value for value in node.inputs if not value.dtype.is_handle and not value.is_ref]
        given = dict(zip(readable, self._run(graph.nodes[:place], readable, compiled=False), strict=True))
        return _finding(node, 0, list(map(given.get, node.inputs)), *(worst_after(place) or worst_output), _TOGETHER)

    def _run(self, nodes: list[Node], outputs: Sequence[Value], compiled: bool) -> list[Any]:
        self._trial.rewind()
        inputs = self._trial.graph.inputs
        if compiled:
            return self._compile(nodes, inputs, outputs)(*self._trial.feeds)
        wrappers = [self._recording.replay()]
        plan = WatchedPlan(self._graph(nodes, inputs, outputs), self._trial.state, self._options, False, wrappers)
        return plan.run(*self._trial.feeds)

    def _compile(self, nodes: list[Node], inputs: list[Value], outputs: Sequence[Value]) -> Kernel:
        graph = self._trial.accelerated(self._graph(nodes, inputs, outputs))
        is_alone = inputs is not self._trial.graph.inputs
        plan = WatchedPlan(
            graph, self._trial.state, self._options, True, [] if is_alone else [self._recording.replay()]
        )

        def run(*feeds: Any) -> list[Any]:
            try:
                return plan.run(*feeds)
            except ThawgraphError:  # where the reference gave a result, this too is a disagreement
                return [None] * len(outputs)

        return run

    def _graph(self, nodes: list[Node], inputs: list[Value], outputs: Sequence[Value]) -> Graph:
        graph = Graph(functions=self._trial.graph.functions, producer=self._trial.graph.producer)
        graph.nodes, graph.inputs, graph.outputs = nodes, inputs, list(outputs)
        return graph

    def _worst(self, results: Sequence[Any], expected: Sequence[Any]) -> tuple[float, Any] | None:
        """Return the largest difference that is too large, with the reference's tensor."""
        differences = [
            (math.inf if got is None else difference(np.asarray(got), want), want)
            for got, want in zip(results, expected, strict=True)
            if isinstance(want, np.ndarray)
        ]
        too_large = [pair for pair in differences if pair[0] > max(self._tolerance, rounding(pair[1]))]
        return max(too_large, key=lambda pair: pair[0], default=None)


def _finding(node: Node, execution: int, values: Sequence[Any], gap: float, result: Any, why: str) -> Finding:
    named = zip(node.inputs, map(as_array, values), strict=True)
    inputs = [{"name": value.name, **statistics(array)} for value, array in named if array is not None]
    how = f"by {gap:.1e} of the largest value" if math.isfinite(gap) else "in shape, in NaNs or in exact values"
    output = {"name": f"{node.name}:0", **statistics(result)}
    note = f"the results differ {how}; {why}"
    return Finding(node.name, node.origin, execution, output, inputs, gap if math.isfinite(gap) else None, note)
