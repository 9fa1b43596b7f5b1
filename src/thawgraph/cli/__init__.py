"""The `thawgraph` command."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Sequence

from thawgraph.cli.arguments import build_parser
from thawgraph.cli.arguments.common import given_limits
from thawgraph.cli.outputs import check_outputs
from thawgraph.cli.text import note
from thawgraph.errors import ThawgraphError
from thawgraph.limits import Budget

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, and 1 where the command fails. A command line that cannot be parsed exits with 2.

    `debug` and `diff` return 3 where they find something.
    """
    try:
        arguments = build_parser().parse_args(argv)
        check_outputs(arguments)
        # The limits also hold for what a tool does around the model. The deadline is for each load and call.
        with warnings.catch_warnings(), Budget(given_limits(arguments)).open_ended():
            if arguments.command != "exec":  # a program's warnings are its own
                warnings.showwarning = lambda message, *_, **__: note(str(message))
            return importlib.import_module(f"{__name__}.{arguments.command}").main(arguments) or 0
    except (ThawgraphError, MemoryError) as error:
        note(f"error: {str(error) or 'out of memory'}")
    except OSError as error:
        note(f"error: {error.strerror}: {str(error.filename)!r}" if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 1
