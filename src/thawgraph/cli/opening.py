"""From the loading options to a model."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

from thawgraph.cli.arguments.common import given_limits
from thawgraph.cli.outputs import written_paths
from thawgraph.errors import InvalidArgumentError, ThawgraphError
from thawgraph.limits import DEFAULT
from thawgraph.model.loading import files_of, load
from thawgraph.model.model import Model
from thawgraph.plugin import load_library
from thawgraph.reading.paths import refuse_overwriting

LOAD_OPTIONS = ("signature", "tags", "checkpoint", "engine", "threads", "device", "precision", "allow")


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Load the libraries that were named, and return the keywords of `load` that were given."""
    for library in arguments.library:
        _load_library(library)
    options = {name: value for name in LOAD_OPTIONS if (value := getattr(arguments, name)) is not None}
    return options if (limits := given_limits(arguments)) is DEFAULT else options | {"limits": limits}


def _load_library(library: str) -> None:
    try:
        load_library(library)
    except ThawgraphError:
        raise
    except Exception as error:  # in the user's own code, so its place is told rather than our frames
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        raise InvalidArgumentError(f"the library {library} fails with {type(error).__name__}: {error}{place}") from None


def options_to_repeat(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return all that another process needs to load the same model: those keywords, and "library"."""
    return load_options(arguments) | ({"library": arguments.library} if arguments.library else {})


def open_model(arguments: argparse.Namespace) -> Model:
    model = load(arguments.model, **load_options(arguments))
    if outputs := written_paths(arguments):
        refuse_overwriting(outputs, files_of(model))
    for name in getattr(arguments, "init", ()):
        model.run(name)
    return model


def names_in(texts: Iterable[str], model: Model) -> list[str]:
    """Split lists such as "a,b". A node's name has no commas, but a signature's key may."""
    keys = () if model._signature_key is None else {*model.inputs, *model.outputs}
    return [name for text in texts for name in ([text] if text in keys else text.split(","))]
