"""`thawgraph export`."""

from __future__ import annotations

import argparse

from thawgraph.cli.cuts import prepare_cut, report, summary, verdict_reported
from thawgraph.cli.inputs import read_values
from thawgraph.cli.opening import open_model
from thawgraph.cli.text import show, show_json
from thawgraph.tools.exporting.export import format_of, write_cut
from thawgraph.tools.exporting.shapes import reshaped


def main(arguments: argparse.Namespace) -> None:
    out = arguments.output or arguments.out
    format_of(out)  # a wrong name is known before a large model is read
    format_of(out, model := open_model(arguments))
    cut = prepare_cut(model, arguments)
    sample = read_values(cut.model(), arguments.sample, arguments)
    cut = reshaped(cut, dict(arguments.shape), arguments.lift_batch, sample)
    with verdict_reported():
        result = write_cut(cut, out, simplify=arguments.simplify, sample=sample)
    if arguments.json:
        show_json({"path": result.path, "format": result.format, **report(result)})
    else:
        show([f"Wrote {result.path}: {result.format}", *summary(result)])
