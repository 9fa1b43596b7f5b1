"""`thawgraph diff`."""

from __future__ import annotations

import argparse
import dataclasses
from typing import Any

from thawgraph.cli.arguments.seeing import FOUND_SOMETHING
from thawgraph.cli.inputs import read_values
from thawgraph.cli.opening import load_options, names_in
from thawgraph.cli.text import show, show_json
from thawgraph.model.model import Model
from thawgraph.tools.diffing.diff import diff
from thawgraph.tools.weights import model_or_weights


def main(arguments: argparse.Namespace) -> int:
    options = load_options(arguments)
    own = {name: getattr(arguments, f"other_{name}") for name in ("signature", "tags", "checkpoint")}
    sides: list[Any] = [
        model_or_weights(arguments.model, **options),
        model_or_weights(arguments.other, **options | own),
    ]
    feeds, fetches = {}, arguments.fetch
    if isinstance(sides[0], Model):
        feeds, fetches = read_values(sides[0], arguments.input, arguments), names_in(fetches, sides[0])
    if arguments.lift_batch:
        sides = [side.lift_batch() if isinstance(side, Model) else side for side in sides]
    found = diff(sides[0], sides[1], feeds, fetches, only=arguments.only, tolerance=arguments.tolerance)
    if arguments.json:
        show_json({"differs": found.differs, **dataclasses.asdict(found)})
    else:
        show(found._lines())
    return FOUND_SOMETHING if found.differs else 0
