"""The options of `inspect`, `run` and `bench`."""

from __future__ import annotations

import argparse

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP
from thawgraph.cli.arguments.values import duration, path, positive


def add_commands(commands: common.Commands) -> None:
    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = common.add_command(commands, name, summary)
        added.add_argument("model", type=path, help=MODEL_HELP)
        common.add_json(added)
        if name != "bench":
            added.add_argument("--explain", action="store_true", help="show what runs compiled, what does not, and why")
        if name != "inspect":
            common.add_input_options(added)
        common.add_load_options(added)
        return added

    inspect = command("inspect", "show a model's inputs, outputs and contents, and a call that works")
    inspect.add_argument("--all-ops", action="store_true", help="count every op type, not only the commonest")
    run = command("run", "run a model on files or literal values")
    run.add_argument("--random", action="store_true", help="make up the inputs that are not given")
    results = run.add_argument_group("results")
    common.add_output(results, "FILE.npz", "save the results")
    results.add_argument("--top-k", type=positive, metavar="K", help="show the K highest scores of each row")
    summary = "the classes' names, one a line; implies --top-k 5"
    results.add_argument("--labels", type=path, metavar="FILE", help=summary)
    bench = command("bench", "measure latency, throughput, start-up time and memory, on given or made-up input")
    bench.add_argument(
        "--seconds", type=duration, default=2.0, metavar="S", help="how long to time calls for (default: 2)"
    )
