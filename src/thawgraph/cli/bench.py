"""`thawgraph bench`."""

from __future__ import annotations

import argparse

from thawgraph.cli.call import prepare_call
from thawgraph.cli.opening import options_to_repeat
from thawgraph.cli.text import counted, show, show_json, table
from thawgraph.tools.bench import bench


def main(arguments: argparse.Namespace) -> None:
    fetches, feeds = prepare_call(arguments, generates=True)[1:]  # the model is let go: it is loaded anew
    found = bench(
        arguments.model, options_to_repeat(arguments), fetches, feeds, arguments.seconds, arguments.lift_batch
    )
    if arguments.json:
        show_json(found)
        return
    latency = ", ".join(f"{name} {_number(value)}" for name, value in found["latency_ms"].items())
    examples = f", {_number(found['examples_per_second'])} examples/s" if found["batch"] > 1 else ""
    peak = found["peak_memory_bytes"]
    rows = [
        ("Input", ", ".join(f"{name} {shape}" for name, shape in found["inputs"].items()) or "none"),
        ("Latency (ms)", f"{latency}, over {counted(found['calls'], 'call')}"),
        ("Throughput", f"{_number(found['calls_per_second'])} calls/s{examples}"),
        ("Start-up", f"{found['startup_seconds']:.2f} s from process start to first answer"),
        ("Peak memory", "not measured on this system" if peak is None else f"{peak / 1e6:,.0f} MB"),
    ]
    show(table(rows, indent=""))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
