"""Make the plans of one choice of fetches and feed names: on the kernels, compiled, or tuned."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.dtypes import Array
from thawgraph.errors import UnsupportedError
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import CHECKED, FAILS, Graph, Node
from thawgraph.passes.dead_code import is_repeatable
from thawgraph.passes.pipeline import Pipeline
from thawgraph.runtime import cost
from thawgraph.runtime.options import Options
from thawgraph.runtime.plan import Plan
from thawgraph.runtime.state import State

CALLS_BEFORE_TUNING = 4  # of a compiled exact plan


class Entry:
    """A plan for such `feeds`. Unless `calls_left` is zero, a better one should take its place after so many calls.

    A general plan has an `example` of the feeds that it is for, with all their sizes.
    """

    __slots__ = ("calls_left", "example", "feeds", "plan", "run")

    def __init__(self, feeds: list[Facts], plan: Plan, calls_left: int, example: list[Facts] | None) -> None:
        self.feeds, self.plan, self.calls_left, self.example = feeds, plan, calls_left, example
        self.run: Callable[..., list[Any]] = plan.run


class PlanMaker:
    def __init__(
        self, structured: Graph, fetch_names: Sequence[str], pipeline: Pipeline, state: State, options: Options
    ) -> None:
        self._structured, self._fetch_names = structured, fetch_names
        self._pipeline, self._state, self._options = pipeline, state, options

    def specialized(self, feeds: list[Facts]) -> Graph:
        while True:
            epoch = self._state.epoch.count
            graph = self._pipeline.specialize(self._structured, feeds)
            if epoch == self._state.epoch.count:  # else planning itself found that a variable's shape may change
                break
        for name, value in zip(self._fetch_names, graph.outputs, strict=True):
            if value.dtype.is_handle:
                raise UnsupportedError(f"{name!r} is a {value.dtype}, not an array. Fetch a node that reads it")
        return graph

    def make(self, feeds: list[Facts], compiled: bool, example: list[Facts] | None = None) -> Entry:
        graph = self.specialized(feeds)
        is_auto, calls_left = self._options.engine == "auto", 0
        if is_auto and not compiled:  # stay on the kernels until they have cost about as much as compiling would
            affordable = int(cost.compile_seconds(graph) / max(cost.kernel_seconds(graph.nodes), 1e-5))
            compiled, calls_left = not affordable, affordable + 1
        if not compiled:
            return Entry(feeds, self._plan(graph, compiled=False), calls_left, example)
        is_tunable = is_auto and all(facts.shape.is_static for facts in feeds) and self._options.is_plain
        return Entry(feeds, self._compile(graph, example), CALLS_BEFORE_TUNING if is_tunable else 0, example)

    def improve(self, entry: Entry, feeds: Sequence[Array]) -> None:
        """Compile the entry's plan, or tune it where it is compiled already."""
        if not entry.plan.is_compiled:
            compiled = self.make(entry.feeds, compiled=True, example=entry.example)
            entry.plan, entry.run, entry.calls_left = compiled.plan, compiled.run, compiled.calls_left
            return
        from thawgraph.runtime.tuning import tune

        entry.calls_left = 0
        if tuned := tune(entry.plan, feeds, self._pipeline, self._state, self._options):
            entry.plan, entry.run = tuned

    def kernels_if_unsuited(self, general: Plan, feeds: list[Facts]) -> Plan | None:
        """The engine is lax about sizes that do not fit and about empty tensors. Leave such feeds to the kernels."""
        graph = self._pipeline.narrow(general.graph, feeds)
        return self._plan(graph, compiled=False) if _oddities(graph) - _oddities(general.graph) else None

    def measure_int8(self, entry: Entry, feeds: Sequence[Array]) -> dict[str, float]:
        """Return the relative error of each fetch on these feeds, and tell the caller of it."""
        from thawgraph.runtime.precision import relative_error

        if not any(node.op == "_Int8MatMul" for node in entry.plan.graph.walk()):
            reason = "it has no large matrix product" if is_repeatable(entry.plan.graph) else "it changes state"
            warnings.warn(f"precision='int8' leaves this run in full precision: {reason}", stacklevel=5)
            return dict.fromkeys(self._fetch_names, 0.0)
        exact = self._plan(self.specialized(entry.feeds), compiled=True)
        errors = dict(zip(self._fetch_names, map(relative_error, entry.run(*feeds), exact.run(*feeds)), strict=True))
        listed = ", ".join(f"{name} by {error:.2%}" for name, error in errors.items())
        warnings.warn(f"on this input, precision='int8' changes {listed}", stacklevel=5)
        return errors

    def _plan(self, graph: Graph, compiled: bool) -> Plan:
        return Plan(graph, self._state, self._options, compiled)

    def _compile(self, graph: Graph, example: list[Facts] | None) -> Plan:
        from thawgraph.runtime.engine import import_onnxruntime
        from thawgraph.runtime.plan_cache import find_slot

        if not cost.fits_in_memory(graph.nodes):  # the cache and the rewrites would write its constants out in full
            return self._plan(graph, compiled=True)
        slot = find_slot(graph, import_onnxruntime().__version__) if self._options.is_plain else None
        if slot is None or not slot.is_filled:
            graph = self._pipeline.accelerate(graph)
        if self._options.precision == "int8" and is_repeatable(graph):  # else its error could not be measured
            graph = self._pipeline.quantize(graph)
        if example is not None:
            _mark_checked(graph, self._pipeline.narrow(graph, example))
        return Plan(graph, self._state, self._options, compiled=True, slot=slot)


def _oddities(graph: Graph) -> Counter[str]:
    """Count, by name, the nodes that are sure to fail or that take or make an empty tensor."""
    nodes = (node for node in graph.walk() if node.op != "Const")
    return Counter(n.name for n in nodes if FAILS in n.attrs or any(v.shape.size == 0 for v in (*n.inputs, *n.outputs)))


def _mark_checked(general: Graph, narrowed: Graph) -> None:
    """Spare the nodes whose shapes follow from those of the feeds their guards: `kernels_if_unsuited` checks them."""
    if len({sum(1 for node in graph.walk() for _ in node.bodies()) for graph in (general, narrowed)}) > 1:
        return  # the example's shapes have chosen a branch, and others may give less to go on
    nodes = [node for node in narrowed.walk() if node.op != "Const" and not any(node.bodies())]
    checked = {node.name for node in nodes} - {node.name for node in nodes if _has_late_shapes(node)}
    for node in general.walk():
        if node.name in checked:
            node.attrs[CHECKED] = True


def _has_late_shapes(node: Node) -> bool:
    return any(not value.shape.is_static or value.partial is not None for value in (*node.inputs, *node.outputs))
