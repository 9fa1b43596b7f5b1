"""The options of `exec`."""

from __future__ import annotations

import argparse

from thawgraph.cli.arguments import common


def add_commands(commands: common.Commands) -> None:
    run = common.add_command(commands, "exec", "run a TensorFlow 1 program, with thawgraph.v1 in place of tensorflow")
    common.add_engine(run)
    common.add_allow(run)
    common.add_limit_options(run.add_argument_group("limits of each session"))
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    run.add_argument("program", help="a Python file")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own arguments")
