"""`thawgraph.diff`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from thawgraph.errors import InvalidArgumentError, ThawgraphError, UnknownNameError
from thawgraph.formats import ModelSource
from thawgraph.limits import DEFAULT
from thawgraph.model.model import Model
from thawgraph.tools.arguments import as_list, check_tolerance
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.diffing.matching import Matching
from thawgraph.tools.diffing.outline import outline
from thawgraph.tools.diffing.results import Change, Comparison, Difference, array_change
from thawgraph.tools.diffing.stored_weights import compare_stored
from thawgraph.tools.exporting.check import TOLERANCE
from thawgraph.tools.watching.calls import complete_feeds, model_call
from thawgraph.tools.watching.trials import Recording, Trial, is_random
from thawgraph.tools.weights import model_or_weights, weights

_PARTS = ("structure", "weights", "outputs")
_NOT_ASKED = Comparison(skipped="not asked for")


def diff(
    a: Model | ModelSource,
    b: Model | ModelSource,
    feeds: Mapping[str, Any] | None = None,
    fetches: str | Iterable[str] | None = None,
    *,
    only: str | Iterable[str] | None = None,
    tolerance: float = TOLERANCE,
) -> Difference:
    """Compare what the outputs of two models need. A model is the same as its frozen form, and as a renamed one.

    Args:
        a: a loaded model, anything that `load` takes, or a checkpoint that has no graph.
        b: another.
        feeds: the input on which outputs are compared, by the names in `a`. What is not given is made up.
        fetches: the tensors to compare, by the names in `a`. By default, its outputs.
        only: which of "structure", "weights" and "outputs" to compare. By default, all.
        tolerance: how far outputs may differ, as a fraction of their largest value. Weights must be equal.
    """
    check_tolerance(tolerance)
    parts = as_list(only) or list(_PARTS)
    if unknown := [part for part in parts if part not in _PARTS]:
        raise InvalidArgumentError(f"only takes {', '.join(_PARTS)}, not {unknown[0]!r}")
    first, second = model_or_weights(a), model_or_weights(b)
    if not isinstance(first, Model) or not isinstance(second, Model):
        if "weights" not in parts:
            raise InvalidArgumentError("a bare checkpoint has no graph, so only its weights can be compared")
        sides = [weights(side) if isinstance(side, Model) else side for side in (first, second)]
        model = next((side for side in (first, second) if isinstance(side, Model)), None)
        with sizes_within(model._session.state.limits if model else DEFAULT):
            stored = compare_stored(sides[0], sides[1], (isinstance(first, Model), isinstance(second, Model)))
        skipped = Comparison(skipped="a bare checkpoint has no graph")
        return Difference(skipped, stored, skipped)
    keys = as_list(fetches) or first._output_keys
    outputs = _counterparts(first, second, keys, "outputs")
    other_keys = list(outputs.values()) if fetches else list(dict.fromkeys([*second._output_keys, *outputs.values()]))
    found = dict.fromkeys(_PARTS, _NOT_ASKED)
    if "structure" in parts or "weights" in parts:
        one, other = outline(first, keys), outline(second, other_keys)
        inputs = {x: y for x, y in _counterparts(first, second, one.inputs, "inputs").items() if y in other.inputs}
        matching = Matching(one, other, inputs, outputs)
        found |= {part: getattr(matching, part)() for part in parts if part != "outputs"}
    if "outputs" in parts:
        try:
            feeds_of_a = complete_feeds(first, feeds, keys)
            found["outputs"] = _compare_outputs(first, second, feeds_of_a, keys, other_keys, outputs, tolerance)
        except ThawgraphError as error:
            if feeds or only:
                raise
            found["outputs"] = Comparison(skipped=f"A does not run on made-up input: {error}")
    return Difference(**found)


def _specs(model: Model, side: str) -> dict[str, str]:
    if model._signature_key is None and model._stored.signatures:
        return {}
    return {key: spec.name.removesuffix(":0") for key, spec in getattr(model, side).items()}


def _counterparts(a: Model, b: Model, keys: Iterable[str], side: str) -> dict[str, str]:
    """Find the names in `b`: the same key, else the same tensor, else the only one left on each side."""
    own, theirs = _specs(a, side), _specs(b, side)
    by_tensor = {tensor: key for key, tensor in theirs.items()}
    found = {}
    for key in dict.fromkeys([*own, *(keys := list(keys))]):
        tensor = own.get(key, key.removesuffix(":0"))
        if key in theirs or tensor in by_tensor or key in by_tensor:
            found[key] = key if key in theirs else by_tensor.get(tensor) or by_tensor[key]
    left, other_left = [key for key in own if key not in found], [key for key in theirs if key not in found.values()]
    if len(left) == len(other_left) == 1 and own[left[0]].partition(":")[0] not in b._stored.graph.by_name:
        found[left[0]] = other_left[0]
    for key in (key for key in keys if key not in found):
        try:
            (found[key],) = b._tensor_names([own.get(key, key)], side)
        except UnknownNameError:
            continue
    return {key: found[key] for key in keys if key in found}


def _compare_outputs(
    a: Model,
    b: Model,
    feeds: Mapping[str, Any],
    keys: list[str],
    other_keys: list[str],
    pairs: Mapping[str, str],
    tolerance: float,
) -> Comparison:
    """Both run on the reference engine, and nodes of one name draw the same random numbers."""
    noise = Recording(is_random)
    trial = Trial(model_call(a, keys, feeds))
    expected = dict(zip(keys, trial.request.by_fetch(trial.run_reference(noise.record)), strict=True))
    only_in_a, only_in_b = [k for k in keys if k not in pairs], [k for k in other_keys if k not in pairs.values()]
    try:
        wanted = list(dict.fromkeys(pairs.values()))
        given = {other: feeds[key] for key, other in _counterparts(a, b, feeds, "inputs").items()}
        trial = Trial(model_call(b, wanted, complete_feeds(b, given, wanted)))
        results = dict(zip(wanted, trial.request.by_fetch(trial.run_reference(noise.replay())), strict=True))
    except ThawgraphError as error:
        failures = [Change(key, other, f"B fails on this input: {error}") for key, other in pairs.items()]
        return Comparison(0, failures, only_in_a, only_in_b)
    arrays = {key: (np.asarray(expected[key]), np.asarray(results[other])) for key, other in pairs.items()}
    changes = list(filter(None, (array_change(key, pairs[key], *both, tolerance) for key, both in arrays.items())))
    renamed = {key: other for key, other in pairs.items() if key != other}
    return Comparison(len(pairs) - len(changes), changes, only_in_a, only_in_b, renamed)
