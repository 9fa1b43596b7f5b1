"""What `export` and `decompile` share: the part of a model that they take, and the report on it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from thawgraph.cli.inputs import read_values
from thawgraph.cli.opening import names_in
from thawgraph.cli.text import shape_text, table, type_name
from thawgraph.model.model import Model
from thawgraph.model.specs import TensorSpec
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.cutting import cut_model

if TYPE_CHECKING:
    from thawgraph.decompiling.decompile import Decompiled
    from thawgraph.tools.exporting.export import Export


def prepare_cut(model: Model, arguments: argparse.Namespace) -> Cut:
    """Cut a model as the options of `add_cut_options` ask."""
    constants = read_values(model, arguments.constant, arguments)
    return cut_model(model, names_in(arguments.cut_at, model), names_in(arguments.fetch, model), constants)


@contextlib.contextmanager
def verdict_reported() -> Iterator[None]:
    """Drop the warning that a result could not be checked, since the command's report says so."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the outputs were NOT checked")
        yield


def report(result: Export | Decompiled) -> dict[str, Any]:
    return {
        "inputs": _described(result.inputs),
        "outputs": _described(result.outputs),
        "constants": {name: str(value) for name, value in result.constants.items()},
        "check": dataclasses.asdict(result.check),
    }


def summary(result: Export | Decompiled) -> list[str]:
    """Return the lines that tell what was written. The last is the verdict of the check."""
    rows = [
        (side, key, spec.name, type_name(spec.dtype) + shape_text(spec.shape))
        for side, specs in (("input", result.inputs), ("output", result.outputs))
        for key, spec in specs.items()
    ]
    fixed = (f"  fixed {name} at {value!s:.60}" for name, value in result.constants.items())
    verdict = str(result.check)
    return [*table(rows), *fixed, verdict[0].upper() + verdict[1:]]


def _described(specs: Mapping[str, TensorSpec]) -> list[dict[str, Any]]:
    return [{"key": key, "tensor": s.name, "dtype": type_name(s.dtype), "shape": s.shape} for key, s in specs.items()]
