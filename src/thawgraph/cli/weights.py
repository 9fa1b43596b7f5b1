"""`thawgraph weights`."""

from __future__ import annotations

import argparse

from thawgraph.cli.opening import open_model
from thawgraph.cli.text import counted, shape_text, show, show_json, table, type_name
from thawgraph.errors import ModelFileError
from thawgraph.model.model import Model
from thawgraph.tools.weights import weights


def main(arguments: argparse.Namespace) -> None:
    found = weights(_source(arguments), arguments.output, moving_averages=arguments.moving_averages)
    types = {name: type_name(array.dtype) for name, array in found.items()}
    if arguments.json:
        listed = {name: {"dtype": types[name], "shape": array.shape} for name, array in found.items()}
        show_json({"path": arguments.output, "weights": listed})
        return
    total = f"{counted(len(found), 'tensor')} with {counted(sum(array.size for array in found.values()), 'value')}"
    if arguments.output:
        show([f"Wrote {arguments.output}: {total}"])
    else:
        show([*table(((name, types[name] + shape_text(a.shape)) for name, a in found.items()), indent=""), total])


def _source(arguments: argparse.Namespace) -> Model | str:
    try:
        return open_model(arguments)
    except ModelFileError:
        if arguments.checkpoint or arguments.signature or arguments.tags:
            raise
        return str(arguments.model)  # `weights` raises the same error, unless this is a checkpoint without a graph
