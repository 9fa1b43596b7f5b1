"""Keep the plans of one choice of fetches and feed names, and choose the one for each call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.limits import DEFAULT, Budget
from thawgraph.passes.pipeline import Pipeline
from thawgraph.passes.structure import structure
from thawgraph.runtime.feeds import convert_feed
from thawgraph.runtime.garbage import BYTES_PER_CLUSTER
from thawgraph.runtime.options import Options
from thawgraph.runtime.plan import Plan
from thawgraph.runtime.plan_maker import Entry, PlanMaker
from thawgraph.runtime.planning import WeightBudget, planner, remember
from thawgraph.runtime.state import State
from thawgraph.shapes import ANY_SHAPE, Shape

MAX_EXACT_PLANS = 4  # each holds its own packed copy of the weights
MAX_GENERAL_PLANS = 8
CALLS_BEFORE_SPECIALIZING = 16  # of one shape on a general plan; doubles whenever an exact plan is dropped
_MAX_COUNTED_SHAPES = 256


class Request:
    """The first shapes get an exact plan. Others share a general plan, which leaves open the sizes that
    have varied, until they recur often enough to earn an exact one.

    On the `auto` engine a plan also improves with use: from the kernels, to compiled, to tuned.
    """

    def __init__(
        self,
        graph: Graph,
        fetches: Sequence[str],
        feeds: Sequence[str],
        pipeline: Pipeline,
        state: State,
        options: Options,
        budget: WeightBudget,
    ) -> None:
        self._options, self._state = options, state
        self._feed_names, self._budget = feeds, budget
        fed = [_fed_value(graph, name) for name in feeds]
        if len(set(fed)) < len(fed):
            twice = [name for name, value in zip(feeds, fed, strict=True) if fed.count(value) > 1]
            raise FeedError(f"{' and '.join(map(repr, twice))} feed the same tensor")
        self._declared = [names.declared(value, graph) for value in fed]
        self._takes_objects = any(facts.dtype in (dtypes.string, dtypes.unknown) for facts in self._declared)
        found = [names.find(graph, name) for name in fetches]
        values = {value: index for index, value in enumerate(dict.fromkeys(x for x in found if isinstance(x, Value)))}
        targets = [item for item in found if isinstance(item, Node)]
        structured = structure(graph, fed, list(values), targets, state.assets, options.taps)
        self._maker = PlanMaker(structured, [value.name for value in values], pipeline, state, options)
        places = [values[item] if isinstance(item, Value) else None for item in found]
        self._places = None if places == list(range(len(values))) else places
        self._epoch = state.epoch
        self.int8_errors: dict[str, float] | None = None  # by fetch, measured on the first call
        self.run = self._run if state.limits is DEFAULT else self._run_within_limits
        self._reset()

    def _reset(self) -> None:
        self._planned_in = self._epoch.count
        self._exact: dict[Hashable, Entry] = {}
        self._general: dict[Hashable, Entry] = {}
        self._settled: dict[Hashable, Callable[..., list[Any]]] = {}  # exact plans that need no more attention
        self._suitable: dict[Hashable, None] = {}  # shapes that a compiled general plan is known to take
        self._held = 0
        self._calls: Counter[Hashable] = Counter()
        self._calls_to_specialize = CALLS_BEFORE_SPECIALIZING
        self._wants_compiled = self._options.engine == "onnxruntime" or not self._options.is_plain

    def plans(self) -> list[Plan]:
        return [entry.plan for entry in (*self._exact.values(), *self._general.values())]

    def held_bytes(self) -> int:
        """Estimate what the plans hold."""
        return sum(plan.weight_bytes + BYTES_PER_CLUSTER * len(plan.clusters) for plan in self.plans())

    def drop_plans(self) -> int:
        """Return what they held."""
        held = self.held_bytes()
        self._reset()
        self._budget.charge(self._reset, 0)
        return held

    @property
    def is_settled(self) -> bool:
        """Whether more calls like those so far would change no plan."""
        return not any(entry.calls_left for entry in (*self._exact.values(), *self._general.values()))

    def _run_within_limits(self, *feeds: Any) -> list[Any]:
        with Budget(self._state.limits):
            return self._run(*feeds)

    def _run(self, *feeds: Any) -> list[Any]:
        run = self._settled.get(_signature(feeds))  # numbers that match have been checked before
        if run is None or self._takes_objects or self._planned_in != self._epoch.count:
            feeds = tuple(map(convert_feed, self._feed_names, feeds, self._declared))
            run = self._settled.get(key := _signature(feeds))
            if run is None or self._planned_in != self._epoch.count:
                run = self._runner(key, feeds)
        return run(*feeds) if self._places is None else self.by_fetch(run(*feeds))

    def explain(self, feeds: Sequence[Facts]) -> Plan:
        """Return the plan for such feeds, compiled where the engine allows, without running or caching it."""
        with planner(self._state.limits):
            return self._maker.make(list(feeds), self._options.engine != "reference").plan

    def specialize(self, *feeds: Any) -> tuple[Graph, list[Array]]:
        """Return the graph from which an exact plan for these feeds is made, and the feeds as it takes them."""
        arrays = list(map(convert_feed, self._feed_names, feeds, self._declared))
        with planner(self._state.limits):
            return self._maker.specialized(self._facts(arrays)), arrays

    def by_fetch(self, results: list[Any]) -> list[Any]:
        """Return a plan's results as `run` does: one for each fetch."""
        return results if self._places is None else [None if at is None else results[at] for at in self._places]

    def _runner(self, key: Hashable, feeds: Sequence[Array]) -> Callable[..., list[Any]]:
        with planner(self._state.limits):
            if self._planned_in != self._epoch.count:
                self._reset()
            entry = self._exact.get(key) or self._new_or_general(key, feeds)
            if key not in self._exact and (careful := self._careful_plan(entry, key, feeds)):
                return careful.run
            if self._options.precision == "int8" and self.int8_errors is None:
                self.int8_errors = self._maker.measure_int8(entry, feeds)
            if entry.calls_left == 1 or (entry.calls_left and self._wants_compiled and not entry.plan.is_compiled):
                self._wants_compiled = True
                self._maker.improve(entry, feeds)
            elif entry.calls_left:
                entry.calls_left -= 1
            elif key in self._exact:
                self._settled[key] = entry.run
            if (held := sum(plan.weight_bytes for plan in self.plans())) != self._held:
                self._held = held
                self._budget.charge(self._reset, held)
            return entry.run

    def _careful_plan(self, general: Entry, key: Hashable, feeds: Sequence[Array]) -> Plan | None:
        if not general.plan.is_compiled or key in self._suitable:
            return None
        if (careful := self._maker.kernels_if_unsuited(general.plan, self._facts(feeds))) is None:
            remember(self._suitable, key, None, _MAX_COUNTED_SHAPES)
        return careful

    def _new_or_general(self, key: Hashable, feeds: Sequence[Array]) -> Entry:
        facts = self._facts(feeds)
        kind = _kind(facts)
        kin = self._general.get(kind) or next((e for e in self._exact.values() if _kind(e.feeds) == kind), None)
        if len(self._calls) >= _MAX_COUNTED_SHAPES:
            self._calls.clear()
        self._calls[key] += 1
        if self._options.known != "auto" or kin is None or self._calls[key] >= self._calls_to_specialize:
            if len(self._exact) >= MAX_EXACT_PLANS:
                self._calls_to_specialize *= 2
                self._settled.clear()
            remember(self._exact, key, self._maker.make(facts, self._wants_compiled), MAX_EXACT_PLANS)
            return self._exact[key]
        widened = [Facts(a.dtype, a.shape.union(b.shape), a.const) for a, b in zip(kin.feeds, facts, strict=True)]
        if kind not in self._general or [a.shape for a in widened] != [a.shape for a in kin.feeds]:
            entry = self._maker.make(widened, self._wants_compiled, example=facts)
            remember(self._general, kind, entry, MAX_GENERAL_PLANS)
        return self._general[kind]

    def _facts(self, feeds: Sequence[Array]) -> list[Facts]:
        """Return what an exact plan may take for granted of these feeds."""
        return [_known_of(feed, declared, self._options) for feed, declared in zip(feeds, self._declared, strict=True)]


def _fed_value(graph: Graph, name: str) -> Value:
    if isinstance(found := names.find(graph, name), Node):
        raise FeedError(f"{name!r} is an operation without outputs, so it cannot be fed")
    return found


def _known_of(feed: Array, declared: Facts, options: Options) -> Facts:
    dtype = dtypes.from_numpy(feed.dtype) if declared.dtype is dtypes.unknown else declared.dtype
    if options.known in ("ranks", "nothing"):
        return Facts(dtype, Shape.of_rank(feed.ndim) if options.known == "ranks" else ANY_SHAPE)
    is_switch = feed.ndim == 0 and (dtype is dtypes.bool_ or _is_on(feed))
    return Facts(dtype, Shape(feed.shape), feed.copy() if is_switch else None)


def _is_on(scalar: Array) -> bool:
    """`is_training`, and a `keep_prob` of one, are compiled in, so that what they switch off folds away."""
    return scalar.dtype.kind in "bf" and scalar.item() == 1


def _signature(feeds: Sequence[Any]) -> Hashable:
    """Return what an exact plan knows of its feeds. It is computed on every call, so it is written for speed."""
    key: tuple[Any, ...] = ()
    for feed in feeds:
        if type(feed) is not np.ndarray:
            return None
        key += (feed.dtype, feed.shape or _is_on(feed))
    return key


def _kind(feeds: Sequence[Facts]) -> Hashable:
    """Feeds of one kind can share a general plan."""
    return tuple((facts.dtype, facts.shape.rank, facts.const is not None and bool(facts.const)) for facts in feeds)
