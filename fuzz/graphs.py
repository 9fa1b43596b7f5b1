"""Mutate a recorded graph or its feeds, and run it on both engines.

Each must raise a `ThawgraphError` or answer, and the compiled engine must not answer what the kernels refuse.
"""

import contextlib
import dataclasses
import functools
import random
import tempfile

import numpy as np

import thawgraph
from fuzz.mutations import changed_array, mutate
from tests.conformance import recordings
from thawgraph.errors import DeadlineExceededError, LimitError, ThawgraphError
from thawgraph.proto import parse
from thawgraph.runtime.engine import channel_block
from thawgraph.tools.report import report

_MAX_GRAPH_BYTES = 20_000
LIMITS = thawgraph.Limits(seconds=1.5, tensor_bytes=2e7)  # a mutated loop may well be endless


class Disagreement(AssertionError):
    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


@functools.cache
def _family(name):
    return [case for case in recordings.load(name) if len(case.graph) < _MAX_GRAPH_BYTES and case.runs[0] is not None]


@functools.cache
def _families():
    names = [name for name in recordings.families() if not name.startswith("_") and name != "architectures"]
    return names + ["control_flow"] * 6 + ["graphs", "variables", "sequences"] * 2


def warm_up():
    """Do once, before the fork, what every child would repeat."""
    for name in _families():
        for case in _family(name)[::40]:
            outcome(case.graph, case.fetches, case.feeds, "reference")
    channel_block()


def case_of(number, share_of_feeds=0.2):
    rng = random.Random(number)
    recording = rng.choice(_family(rng.choice(_families())))
    graph, feeds = parse("GraphDef", recording.graph), dict(recording.feeds)
    with np.errstate(all="ignore"):
        if feeds and rng.random() < share_of_feeds:
            name = rng.choice(sorted(feeds))
            feeds[name], change = changed_array(rng, feeds[name]), f"the feed {name}"
            for node in graph.node:
                if node.op == "Placeholder":
                    node.attr["shape"].shape.CopyFrom(type(node.attr["shape"].shape)(unknown_rank=True))
        else:
            change = mutate(rng, graph)
    for node in graph.node:  # feeds follow a change of type
        name = next((name for name in (node.name, f"{node.name}:0") if name in feeds), None)
        if name and change.startswith("retype") and node.op == "Placeholder":
            feeds[name] = _as_type(feeds[name], thawgraph.dtypes.from_number(node.attr["dtype"].type))
    return recording, graph, feeds, change


def _as_type(array, dtype):
    if dtype.kind in ("handle", "unknown") or array.dtype == dtype.numpy:
        return array
    if "O" in (array.dtype.kind, dtype.numpy.kind):
        return np.full(array.shape, b"1" if dtype.numpy.kind == "O" else 1, dtype.numpy)
    with np.errstate(all="ignore"):
        return array.real.astype(dtype.numpy)


def describe(number):
    recording, _, _, change = case_of(number)
    return f"{recording.name}: {change}"


def outcome(graph, fetches, feeds, engine, known="auto"):
    """Return the results, or the typed error."""
    try:
        model = thawgraph.load(graph, engine=engine, threads=1, limits=LIMITS)
        model._session.options = dataclasses.replace(model._session.options, known=known)
        return model.run(fetches, feeds)
    except ThawgraphError as error:
        return error


def is_exhaustion(result):
    return isinstance(result, DeadlineExceededError | LimitError)


def _difference(graph, got, wanted):
    """Values count only where they are ordinary: the engines round, overflow and treat NaN each in its own way."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{list(got.shape)} against {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype not in (np.float32, np.float64) or b"Random" in graph or not (abs(wanted) < 1e4).all():
        return None
    scale = abs(wanted).max(initial=1)
    return None if np.allclose(got, wanted, 0, 0.01 * scale) else f"by {abs(got - wanted).max()} in {scale}"


def check(number):
    recording, graph, feeds, _ = case_of(number)
    if compare_engines(recording, data := graph.SerializeToString(), feeds) and number % 3 == 0:
        with tempfile.NamedTemporaryFile() as file, contextlib.suppress(ThawgraphError):
            file.write(data)
            file.flush()
            report(file.name, {"limits": LIMITS}, with_plan=True)


def compare_engines(recording, graph, feeds, known="auto"):
    """Return whether the graph ran within the limits."""
    wanted = outcome(graph, recording.fetches, feeds, "reference")
    if is_exhaustion(wanted):
        return False
    got = outcome(graph, recording.fetches, feeds, "onnxruntime", known)
    is_ordinary = not recording.shape_only and all(x.dtype.kind != "f" or np.isfinite(x).all() for x in feeds.values())
    check_agreement(graph, got, wanted, recording.name.split("/")[0], is_ordinary)
    return True


def check_agreement(graph, got, wanted, family, compare_values):
    """Hold the compiled engine's outcome to that of the kernels."""
    if isinstance(wanted, ThawgraphError) and not isinstance(got, ThawgraphError):
        raise Disagreement(f"only the kernels refuse {wanted.op}", str(wanted))
    if isinstance(got, ThawgraphError) and not isinstance(wanted, ThawgraphError) and not is_exhaustion(got):
        raise Disagreement(f"only the engine refuses {got.op}", str(got))
    if compare_values and not isinstance(wanted, ThawgraphError) and not isinstance(got, ThawgraphError):
        for ours, theirs in zip(wanted, got, strict=True):
            if ours is not None and (problem := _difference(graph, theirs, ours)):
                raise Disagreement(f"the engines differ on {family}", problem)
