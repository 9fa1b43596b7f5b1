"""The options of `view`, `profile`, `debug` and `diff`."""

from __future__ import annotations

import argparse
import math

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP, SEVERAL
from thawgraph.cli.arguments.values import count, path, positive

FOUND_SOMETHING = 3  # an exit status; 1 and 2 are taken by errors


def add_commands(commands: common.Commands) -> None:
    for name, summary, add_options in (
        ("view", "draw a model as one web page that works offline", _view),
        ("profile", "measure time, FLOPs and memory by node, op type, scope and source line", _profile),
        ("debug", "find the first NaN, dump tensors, or find where the engines disagree", _debug),
        ("diff", "compare the structure, weights and outputs of two models", _diff),
    ):
        parser = common.add_command(commands, name, summary)
        parser.add_argument("model", type=path, help=MODEL_HELP)
        common.add_json(parser)
        add_options(parser)
        common.add_input_options(parser)
        common.add_load_options(parser)


def _view(parser: argparse.ArgumentParser) -> None:
    common.add_output(parser, "FILE.html", "the page to write (default: model.html, or none with --json)")
    parser.add_argument("--color", choices=("op", "time", "engine"), default="op", help="the colours to start with")
    parser.add_argument("--all-nodes", action="store_true", help="also draw what the outputs do not need")
    parser.add_argument("--no-run", action="store_true", help="run nothing: no times, and only the file's shapes")


def _profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", nargs="+", choices=("node", "op", "scope"), help="the tables to print (default: all)")
    parser.add_argument("--top", type=count, default=15, metavar="N", help="rows in each table (default: 15; 0: all)")
    parser.add_argument("--depth", type=positive, metavar="N", help="cut scopes to this many levels")
    parser.add_argument("--runs", type=positive, metavar="N", help="time this many runs, and report the fastest")
    parser.add_argument("--trace", type=path, metavar="FILE.json", help="write a Chrome trace")
    source = parser.add_argument_group("by source line")
    source.add_argument("--source", type=path, metavar="FILE", help="print it with each line's time")
    source.add_argument("--node-filter", metavar="REGEX", help="count only the nodes whose names start with a match")
    source.add_argument("--op-filter", metavar="REGEX", help="count only the nodes whose op types start with a match")
    source.add_argument("--min-line", type=positive, metavar="N", help="the first line to print")
    source.add_argument("--max-line", type=positive, metavar="N", help="the line before which to stop")


def _debug(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The exit status is {FOUND_SOMETHING} where a NaN, an infinity or a disagreement is found."
    summary = "describe these tensors: names, or regular expressions that are searched for in names"
    parser.add_argument("--dump", metavar="NAME", help=summary, **SEVERAL)
    common.add_output(parser, "FOLDER", "save the dumped tensors there, as .npy files")
    parser.add_argument("--engines", action="store_true", help="find the first node at which the engines disagree")
    _add_tolerance(parser)


def _diff(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The exit status is 0 where the models are the same, and {FOUND_SOMETHING} where they differ. "
        "Inputs, --signature, --tags and --checkpoint are those of the first model."
    )
    parser.add_argument("other", type=path, help="the model or checkpoint to compare it with")
    parser.add_argument("--only", nargs="+", choices=("structure", "weights", "outputs"), help="what to compare")
    _add_tolerance(parser)
    parser.add_argument("--other-signature", metavar="KEY", help="--signature, for the second model")
    parser.add_argument("--other-tags", metavar="TAG[,TAG]", help="--tags, for the second model")
    parser.add_argument("--other-checkpoint", metavar="PATH", help="--checkpoint, for the second model")


def _add_tolerance(parser: argparse.ArgumentParser) -> None:
    text = "how far results may differ, as a fraction of their largest value (default: 1e-4)"
    parser.add_argument("--tolerance", type=tolerance, default=1e-4, metavar="X", help=text)


def tolerance(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of 0 or more, not {text!r}")
    return value
