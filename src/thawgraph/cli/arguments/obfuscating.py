"""The options of `obfuscate` and `clean`."""

from __future__ import annotations

import argparse

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP, NAMES, REPEATED
from thawgraph.cli.arguments.values import count, path, positive


def add_commands(commands: common.Commands) -> None:
    obfuscate = _command(
        commands, "obfuscate", "give a model or a Python file look-alike names; this prevents no copying"
    )
    obfuscate.add_argument("--map", type=path, metavar="FILE.json", help="write the map with which `clean` undoes this")
    obfuscate.add_argument("--seed", type=count, default=0, metavar="N", help="the same seed gives the same bytes")
    obfuscate.add_argument(
        "--junk",
        action=argparse.BooleanOptionalAction,
        help="add code that does nothing (default: to Python source, and not to a graph)",
    )
    group = obfuscate.add_argument_group("Python source")
    group.add_argument("--rename-public", action="store_true", help="also rename the parameters of public functions")
    group.add_argument("--pairs", action="store_true", help="write a .jsonl or .parquet data set from a folder")
    group.add_argument("--variants", type=positive, default=3, metavar="N", help="rows for each function (default: 3)")
    _add_graph_options(obfuscate)

    clean = _command(commands, "clean", "remove the junk from a model or a Python file, and give it readable names")
    clean.add_argument(
        "--map", type=path, metavar="FILE.json", help="restore the old names from the map that `obfuscate` wrote"
    )
    _add_graph_options(clean).add_argument("--keep-names", action="store_true", help="only remove junk")


def _command(commands: common.Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser = common.add_command(commands, name, summary)
    parser.add_argument("model", type=path, help=f"a .py file, or {MODEL_HELP}")
    common.add_output(parser, "OUT", "a .py, .pb or .pbtxt file, or a folder for a SavedModel", required=True)
    common.add_json(parser)
    return parser


def _add_graph_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    add = (group := parser.add_argument_group("graphs")).add_argument
    add("-i", "--input", dest="cut_at", metavar=NAMES, help="tensors that are fed, and keep their names", **REPEATED)
    add("-f", "--fetch", metavar=NAMES, help="outputs or operations that keep their names", **REPEATED)
    common.add_check_options(group)
    common.add_load_options(parser)
    return group
