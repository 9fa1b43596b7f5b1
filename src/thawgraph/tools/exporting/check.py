"""Compare the outputs of what was exported with those of its source."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, ThawgraphError, UnsupportedError
from thawgraph.ir import registry
from thawgraph.ir.graph import Node
from thawgraph.runtime.options import Options
from thawgraph.shapes import UNKNOWN
from thawgraph.tools.exporting.cut import Cut, Feeds
from thawgraph.tools.exporting.editing import needed_nodes, with_called_nodes
from thawgraph.tools.exporting.sample import complete_sample

TOLERANCE = 1e-4  # of an output's largest value
_LOOPS = ("LoopCond", "While", "StatelessWhile")
_MAX_ITERATIONS = 50_000


@dataclasses.dataclass(frozen=True)
class Check:
    """How an export compared with its source.

    Attributes:
        input: whether the sample was "given" or "generated"; None where no comparison could be made.
        differences: for each output, the largest difference over its largest value. It is None for a random
            output, of which only the type and the rank were compared.
        reason: why no comparison could be made.
    """

    input: Literal["given", "generated"] | None
    differences: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    reason: str = ""

    def __str__(self) -> str:
        if self.input is None:
            return f"the outputs were NOT checked against the source: {self.reason}"
        measured = [value for value in self.differences.values() if value is not None]
        parts = [f"the outputs differ by at most {max(measured):.1e}" if any(measured) else "the outputs are identical"]
        if random := [key for key, value in self.differences.items() if value is None]:
            parts = parts * bool(measured) + [f"only type and rank were compared for the random {', '.join(random)}"]
        return f"checked against the source on {self.input} input: {'; '.join(parts)}"


def check(
    cut: Cut,
    run: Callable[[Feeds], Sequence[Any]],
    sample: Mapping[str, Any] | None = None,
    tolerance: float = TOLERANCE,
    another_batch: bool = False,
) -> Check:
    """Raise unless `run`, from feeds by key to the outputs in order, agrees with the source of the cut.

    Inputs that `sample` lacks are generated. If the source itself fails on those, the result says so.
    With `another_batch`, inputs whose first size is open are also tried with more rows, if the source takes them.
    """
    try:
        feeds, expected, is_generated = run_on_sample(cut, sample or {})
    except ThawgraphError as error:
        if sample:
            raise
        advice = "" if isinstance(error, UnsupportedError) else ". Give a sample of its input"
        return Check(None, reason=str(error).rstrip(".") + advice)
    differences = _compare(cut, run(feeds), expected, tolerance)
    if another_batch and (larger := _with_more_rows(cut, feeds)):
        for key, measured in _compare(cut, run(larger[0]), larger[1], tolerance).items():
            earlier = differences[key]
            differences[key] = None if measured is None or earlier is None else max(measured, earlier)
    return Check("generated" if is_generated else "given", differences)


def _with_more_rows(cut: Cut, feeds: Feeds) -> tuple[Feeds, Sequence[Array]] | None:
    """Return the feeds with two more rows wherever the first size is open, and the source's outputs for them."""
    is_open = {key: i.shape.rank and i.shape[0] is UNKNOWN for key, i in cut.signature.inputs.items()}
    grown = {key: np.concatenate([x, x[:1], x[-1:]]) for key, x in feeds.items() if is_open[key]}
    try:
        return ({**feeds, **grown}, cut.run_source({**feeds, **grown})) if grown else None
    except ThawgraphError:  # that size is no batch
        return None


def _compare(cut: Cut, results: Sequence[Any], expected: Sequence[Array], tolerance: float) -> dict[str, float | None]:
    differences: dict[str, float | None] = {}
    for (key, value), want, result in zip(cut.outputs.items(), expected, results, strict=True):
        got = np.asarray(result, object if want.dtype == object else None)
        differences[key] = measured = difference(got, want)
        if measured <= max(tolerance, rounding(want)):
            continue
        is_random = any(map(is_random_op, with_called_nodes(needed_nodes(cut.graph, [value.node]), cut.graph)))
        if not is_random or (got.dtype, got.ndim) != (want.dtype, want.ndim):
            detail = f"it differs by {measured:.1e} of its largest value"
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                detail = f"it is {got.dtype}{list(got.shape)} in place of {want.dtype}{list(want.shape)}"
            raise UnsupportedError(f"the export gives another {key!r} than the source does: {detail}")
        differences[key] = None
    return differences


def run_on_sample(cut: Cut, sample: Mapping[str, Any]) -> tuple[Feeds, Sequence[Array], bool]:
    """Noise may not suit a tensor from within a model, such as indices. What the model computes there does."""
    try:
        feeds, is_generated = complete_sample(cut, sample)
        return feeds, (_run_if_it_ends(cut, feeds) if is_generated else cut.run_source(feeds)), is_generated
    except ThawgraphError as error:
        if sample or cut.upstream is None:
            raise
        try:
            before = cut.upstream()
            computed = _run_if_it_ends(before, complete_sample(before, {})[0])
            feeds, _ = complete_sample(cut, dict(zip(before.signature.outputs, computed, strict=True)))
            return feeds, _run_if_it_ends(cut, feeds), True
        except ThawgraphError:
            raise error from None


def _run_if_it_ends(cut: Cut, feeds: Feeds) -> Sequence[Array]:
    """A loop may never end on made-up input, and there may be no deadline. So the kernels count its steps first."""
    if any(node.op in _LOOPS for node in with_called_nodes(cut.graph.nodes, cut.graph)):
        trial, calls = cut.model(Options(engine="reference")), itertools.count()

        def count_call() -> None:
            if next(calls) > 2 * _MAX_ITERATIONS:  # each calls a condition and a body
                raise FeedError(f"it is still looping after {_MAX_ITERATIONS:,} steps on generated input")

        trial._session.state.before_call = count_call
        trial.run(list(cut.signature.outputs), feeds)
    return cut.run_source(feeds)


def difference(got: Array, want: Array) -> float:
    """Return the largest difference over the largest value. Only floating-point numbers may differ at all."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return np.inf
    if want.dtype.kind not in "fcV":
        return 0.0 if np.array_equal(got, want) else np.inf
    got, want = (array.astype(complex if want.dtype.kind == "c" else float) for array in (got, want))
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return np.inf
    largest = float(np.abs(got[finite] - want[finite]).max(initial=0))
    return largest / (float(np.abs(want[finite]).max(initial=0)) or 1.0)


def rounding(array: Array) -> float:
    """Return what a few roundings of a 16-bit float come to."""
    return {"float16": 4e-3, "bfloat16": 3e-2}.get(array.dtype.name, 0.0)


def is_random_op(node: Node) -> bool:
    op = registry.find(node.op)
    return op is not None and op.state is not None and ("seed" in op.schema or node.op == "Timestamp")
