"""`thawgraph.profile`."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from thawgraph.errors import InvalidArgumentError
from thawgraph.formats.debug_info import Stack
from thawgraph.ir.graph import Graph
from thawgraph.passes.speed.tiling import is_worth_tiling
from thawgraph.runtime.plan import Plan
from thawgraph.runtime.planning import planner
from thawgraph.runtime.tuning import tune
from thawgraph.tools.profiling.census import Census, Work, take_census
from thawgraph.tools.profiling.results import Execution, NodeProfile, Profile
from thawgraph.tools.profiling.sharing import own_seconds, shares
from thawgraph.tools.profiling.timing import Run, Span, TimedPlan
from thawgraph.tools.watching.calls import Call, Subject, call_of
from thawgraph.tools.watching.flat_graph import FlatNode, flatten, nodes_between
from thawgraph.tools.watching.trials import Trial, is_external, is_random

_MAX_RUNS = 15
_ENOUGH_SECONDS = 0.3


def profile(
    model: Subject,
    feeds: Mapping[Any, Any] | None = None,
    fetches: Any = None,
    *,
    feed_dict: Mapping[Any, Any] | None = None,
    runs: int | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> Profile:
    """Measure each node of the source graph, on the plan that repeated calls settle on.

    Variables, tables and seeded random streams are left as they were.

    Args:
        model: a loaded model, anything that `load` takes, or a `thawgraph.v1` session.
        feeds: as for `run`; `feed_dict` is another name for it. Inputs that a model is not given are made up.
        fetches: as for `run`. By default, the model's outputs.
        runs: how many runs to time, of which the fastest is reported. By default up to 15, after a warm-up; but only
            one, with no warm-up, where a run takes from a queue or an iterator, calls Python or touches a file.
        trace: a file to write the run to, in Chrome's trace format.
    """
    if feeds is not None and feed_dict is not None:
        raise InvalidArgumentError("feed_dict is another name for feeds. Give only one of them")
    if runs is not None and (not isinstance(runs, int) or runs < 1):
        raise InvalidArgumentError(f"runs must be a positive whole number or None, not {runs!r}")
    found = profile_call(call_of(model, fetches, feed_dict if feeds is None else feeds), runs)
    if trace is not None:
        found.write_trace(trace)
    return found


def profile_call(call: Call, runs: int | None = None) -> Profile:
    trial = Trial(call)
    has_effects = any(is_external(node) and not is_random(node) for node in trial.graph.walk())
    with _timed_plan(trial, is_tuned=True) as plan:
        if not has_effects:
            plan.time_one_run()
        timed: list[Run] = []
        while len(timed) < (runs or (1 if has_effects else _MAX_RUNS)):
            trial.rewind()
            timed.append(plan.time_one_run()._replace(results=[]))
            if runs is None and sum(run.seconds for run in timed) > _ENOUGH_SECONDS:
                break
        fastest = min(timed, key=lambda run: run.seconds)  # in the others, some node was charged for an interruption
        spans = plan.spans(fastest)
    return _assemble(call, trial, plan, fastest, spans, len(timed))


def traced_run(call: Call) -> tuple[list[Any], Profile]:
    """Run a call once, with its effects. Return a result for each fetch, and the profile."""
    before, trial = Trial(call), Trial(call, in_place=True)
    with _timed_plan(trial, is_tuned=False) as plan:
        spans = plan.spans(run := plan.time_one_run())
    return trial.request.by_fetch(run.results), _assemble(call, before, plan, run, spans, 1)


@contextlib.contextmanager
def _timed_plan(trial: Trial, is_tuned: bool) -> Iterator[TimedPlan]:
    options, compiled = trial.options, trial.options.engine != "reference"
    graph = trial.accelerated(trial.graph) if compiled else trial.graph
    if is_tuned and options.engine == "auto" and options.is_plain and is_worth_tiling(graph):
        with planner(trial.state.limits):
            direct = Plan(graph, trial.state, options, compiled=True)
            graph = (tune(direct, trial.feeds, trial.pipeline, trial.state, options) or (direct,))[0].graph
        del direct
    with (
        tempfile.TemporaryDirectory(prefix="thawgraph-profile-") as folder,
        contextlib.closing(TimedPlan(trial, graph, compiled, Path(folder))) as plan,
    ):
        yield plan


def _assemble(call: Call, trial: Trial, plan: Plan, run: Run, spans: Sequence[Span], runs: int) -> Profile:
    census, own = take_census(trial, run.recording.replay()), own_seconds(spans)
    engines = {span.node: span.engine for _, span in sorted(zip(own, spans, strict=True))}  # of the longest kernel
    ops = {node.name: node.origin for node in plan.graph.walk()}
    work = census.work | {name: Work(ops[name], 1) for name in engines if name not in census.work}
    groups = shares(work, engines)
    executions = [
        Execution(s.kernel, s.engine, s.start, s.seconds, spent, {s.node: 1.0} if s.is_control else groups[s.node])
        for s, spent in zip(spans, own, strict=True)
    ]
    times = _times(executions, between=max(run.seconds - sum(own), 0.0) / max(len(spans), 1))
    sources, lines = _source_nodes(call, trial, census), call.source_lines()
    nodes = []
    for host, members in groups.items():
        for name in members:
            each = work[name]
            source = next((s for s in sources[name] if s.node.op == each.op), next(iter(sources[name]), None))
            counts = each.executions, each.flops, each.output_bytes, each.weight_bytes
            place = engines[host], None if name == host else host
            nodes.append(NodeProfile(name, each.op, *times[name], *counts, *place, _stack(source, lines)))
    return Profile(sorted(nodes, key=lambda node: -node.op_time), run.seconds, runs, executions)


def _times(executions: Sequence[Execution], between: float) -> dict[str, tuple[float, float]]:
    """Return each node's op time and total time. `between` is what the run took for each kernel, outside them all."""
    times: dict[str, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for each in executions:
        for name, fraction in each.shares.items():
            op_time, total_time = times[name]
            times[name] = op_time + fraction * each.own_seconds, total_time + fraction * (each.own_seconds + between)
    return times


def _source_nodes(call: Call, trial: Trial, census: Census) -> dict[str, list[FlatNode]]:
    def has_run(caller: FlatNode, role: str, body: Graph) -> bool:
        return trial.pipeline.has_inlined(body) and (caller.name, role) not in census.idle_bodies

    graph, found = call.session.graph, defaultdict(list)
    with planner(trial.state.limits):
        flat = flatten(graph, nodes_between(graph, call.fetches.values(), call.feeds)[0], has_run)
    for each in flat:
        found[each.name].append(each)
        if each.node.op == "LoopCond":  # a plan names such a loop after its scope
            found[each.name.rpartition("/")[0]].append(each)
    return found


def _stack(source: FlatNode | None, lines: Mapping[tuple[str, str], Stack]) -> Stack:
    """The lines that made a node, then those that made the calls around it."""
    stack: Stack = ()
    while source is not None:
        stack, source = stack + lines.get((source.function, source.node.name), ()), source.caller
    return tuple(dict.fromkeys(stack))
