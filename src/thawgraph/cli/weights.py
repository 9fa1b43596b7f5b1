"""`thawgraph weights`."""

from __future__ import annotations

import argparse
from typing import Any

from thawgraph.cli.opening import load_options
from thawgraph.cli.outputs import written_paths
from thawgraph.cli.text import counted, shape_text, show, show_json, table, type_name
from thawgraph.model.loading import files_of
from thawgraph.model.model import Model
from thawgraph.reading.paths import refuse_overwriting
from thawgraph.tools.weights import model_or_weights, weights


def main(arguments: argparse.Namespace) -> None:
    source: Any = model_or_weights(arguments.model, **load_options(arguments))
    if isinstance(source, Model):
        refuse_overwriting(written_paths(arguments), files_of(source))
    found = weights(source, arguments.output, moving_averages=arguments.moving_averages)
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
