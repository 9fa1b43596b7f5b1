"""`thawgraph decompile`."""

from __future__ import annotations

import argparse

from thawgraph.cli.cuts import prepare_cut, report, summary, verdict_reported
from thawgraph.cli.inputs import read_values
from thawgraph.cli.opening import open_model
from thawgraph.cli.text import show, show_json
from thawgraph.decompiling.decompile import decompile_cut, script_path


def main(arguments: argparse.Namespace) -> None:
    script_path(arguments.output)  # a wrong name is known before a large model is read
    cut = prepare_cut(model := open_model(arguments), arguments)
    sample = read_values(cut.model(), arguments.sample, arguments)
    with verdict_reported():
        result = decompile_cut(model, cut, arguments.output, tensorflow=arguments.tensorflow, sample=sample)
    if arguments.json:
        files = {"path": result.path, "weights": result.weights}
        show_json({**files, **report(result), "missing_in_tensorflow": result.missing_in_tensorflow})
        return
    *rows, verdict = summary(result)
    if result.missing_in_tensorflow:
        rows.append(f"TensorFlow itself cannot run it, for want of {', '.join(result.missing_in_tensorflow)}")
    show([f"Wrote {result.path}" + (f" and {result.weights}" if result.weights else ""), *rows, verdict])
