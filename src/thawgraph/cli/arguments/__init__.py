"""The commands and their options, one module for each group. These import nothing heavy: all are read at start-up."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Iterable
from typing import Any, NoReturn

from thawgraph import __version__
from thawgraph.cli.text import printable
from thawgraph.errors import did_you_mean

_GROUPS = ("running", "seeing", "predicting", "programs", "exporting", "decompiling", "obfuscating", "serving")


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, as the commands do. Their usage is so long that it would bury the message."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"thawgraph: error: {printable(message)} (see `{self.prog} --help`)\n")

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        """Left to itself, a command hands what it does not know to the main parser, which knows no options."""
        found, unknown = super().parse_known_args(args, namespace)
        if unknown:
            options = (option for action in self._actions for option in action.option_strings)
            hint = did_you_mean(unknown[0].partition("=")[0], options)
            self.error(f"unexpected {unknown[0]!r}" + (hint and f".{hint}"))
        if (rule := self.get_default("rule")) and not rule[0](found):
            self.error(rule[1])
        return found, unknown


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="thawgraph", description="Run TensorFlow models without TensorFlow.")
    parser.add_argument("--version", action="version", version=f"thawgraph {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for group in _GROUPS:
        importlib.import_module(f"{__name__}.{group}").add_commands(commands)
    return parser
