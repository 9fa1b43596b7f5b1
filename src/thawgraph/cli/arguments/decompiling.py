"""The options of `decompile`."""

from __future__ import annotations

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP
from thawgraph.cli.arguments.exporting import add_cut_options
from thawgraph.cli.arguments.values import path


def add_commands(commands: common.Commands) -> None:
    parser = common.add_command(commands, "decompile", "write a model as Python source, and check the result")
    parser.add_argument("model", type=path, help=MODEL_HELP)
    common.add_output(parser, "FILE.py", "the script; its weights go beside it", required=True)
    parser.add_argument("--tensorflow", action="store_true", help="have the script import TensorFlow itself")
    common.add_json(parser)
    add_cut_options(parser)
    common.add_load_options(parser)
