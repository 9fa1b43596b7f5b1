"""`thawgraph.debug`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from thawgraph.errors import InvalidArgumentError, ThawgraphError
from thawgraph.ir import names
from thawgraph.ir.graph import Value
from thawgraph.model.model import Model
from thawgraph.model.specs import flatten as signature_tensors
from thawgraph.passes.branches import TAP
from thawgraph.runtime.planning import planner
from thawgraph.tools.arguments import as_list, check_tolerance
from thawgraph.tools.debugging.dumps import Dumper
from thawgraph.tools.debugging.non_finite import NonFiniteWatch
from thawgraph.tools.debugging.results import Diagnosis
from thawgraph.tools.exporting.check import TOLERANCE
from thawgraph.tools.watching.calls import Call, Subject, call_of, loaded
from thawgraph.tools.watching.flat_graph import flatten, nodes_between
from thawgraph.tools.watching.taps import tapping
from thawgraph.tools.watching.trials import Recording, Trial


def debug(
    model: Subject,
    feeds: Mapping[Any, Any] | None = None,
    fetches: Any = None,
    *,
    dump: str | Iterable[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    engines: bool = False,
    tolerance: float = TOLERANCE,
) -> Diagnosis:
    """Run a model node by node, inside loops and calls too, and find the first infinity and the first NaN.

    Variables, tables and seeded random streams are left as they were.

    Args:
        model: a loaded model, anything that `load` takes, or a `thawgraph.v1` session.
        feeds: as for `run`. Inputs that a model is not given are made up.
        fetches: as for `run`. By default, the model's outputs.
        dump: tensors to keep: keys, names of nodes or tensors, or regular expressions that are searched for in the
            names of those that the fetches need.
        out: a folder for the dumped tensors, which are then not held in memory. Its index.json lists their files.
        engines: also find the first node at which ONNX Runtime and the NumPy kernels disagree.
        tolerance: how far the engines may differ, as a fraction of a tensor's largest value.
    """
    check_tolerance(tolerance)
    if not (wanted := as_list(dump)) and out is not None:
        raise InvalidArgumentError("nothing is chosen to be dumped. Name tensors, or give the pattern '.' for all")
    subject = loaded(model)
    keys: dict[str, str] = {}
    if isinstance(subject, Model) and subject._signature_key is not None:
        keys = signature_tensors(subject._signature.inputs) | signature_tensors(subject._signature.outputs)
    call = _with_fetches(call_of(subject, fetches, feeds), [keys.get(name, name) for name in wanted])
    folder = None if out is None else Path(os.path.expanduser(out))
    dumper = Dumper(wanted, keys, _node_names(call) if wanted else set(), folder)
    watch, recording, failure = NonFiniteWatch(), Recording(), None
    trial = Trial(call, taps=True)
    try:
        trial.run_reference(recording.record, tapping(watch.listen), tapping(dumper.listen))
    except ThawgraphError as error:  # as from a CheckNumerics. What was seen before it is the point
        if error.op == TAP or not (watch.non_finite or dumper.dumps):
            raise
        failure = str(error)
    dumper.finish()
    found = Diagnosis(watch.non_finite, watch.nan, dumper.dumps, error=failure)
    if not engines or failure:
        return found
    from thawgraph.tools.debugging.engines import first_disagreement

    disagreement = first_disagreement(Trial(call), recording, tolerance)
    return dataclasses.replace(found, compared_engines=True, disagreement=disagreement)


def _node_names(call: Call) -> set[str]:
    """Return the names at the top level, and those within the calls that the fetches need."""
    graph = call.session.graph
    with planner(call.session.state.limits):
        flat = flatten(graph, nodes_between(graph, call.fetches.values(), call.feeds)[0])
    return {*graph.by_name, *(each.name for each in flat)}


def _with_fetches(call: Call, wanted: Sequence[str]) -> Call:
    """A top-level tensor that is dumped by name is computed, even where the fetches do not need it."""
    graph, more = call.session.graph, dict[str, str]()
    needed = set(nodes_between(graph, call.fetches.values(), call.feeds)[0]) if wanted else set()
    for name in wanted:
        with contextlib.suppress(ThawgraphError):
            if name.partition(":")[0] in graph.by_name and isinstance(value := names.find(graph, name), Value):
                more |= {} if value.node in needed else {f"^{name}": f"^{value.node.name}"}
    return dataclasses.replace(call, fetches={**call.fetches, **more})
