"""`thawgraph exec`."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path

from thawgraph.cli.arguments.common import given_limits
from thawgraph.errors import NotFoundError
from thawgraph.v1._core import settings
from thawgraph.v1._core.graph import reset_default_graph
from thawgraph.v1._platform.aliases import stand_in_for_tensorflow


def main(arguments: argparse.Namespace) -> None:
    program = arguments.program
    sys.argv = [program, *arguments.arguments]
    sys.path.insert(0, os.getcwd() if arguments.is_module else os.path.dirname(os.path.realpath(program)))
    if not (
        (package := program.partition(".")[0]) and find_spec(package)
        if arguments.is_module
        else os.path.exists(program)
    ):
        raise NotFoundError(f"there is no {'module' if arguments.is_module else 'file'} {program!r} to run")
    settings.current.engine = arguments.engine or "auto"
    settings.current.allowed_folders += map(Path, arguments.allow or ())
    settings.current.limits = given_limits(arguments)
    stand_in_for_tensorflow()
    reset_default_graph()  # a caller in this process may have built in it
    try:
        if arguments.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")
    except Exception as error:  # the program's author needs its traceback, though not our frames above it
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
