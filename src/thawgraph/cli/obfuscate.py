"""`thawgraph obfuscate`."""

from __future__ import annotations

import argparse
import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Any

from thawgraph.cli.cuts import verdict_reported
from thawgraph.cli.inputs import read_values
from thawgraph.cli.opening import LOAD_OPTIONS, names_in, open_model
from thawgraph.cli.text import counted, show, show_json
from thawgraph.errors import InvalidArgumentError
from thawgraph.formats.files import listing
from thawgraph.obfuscation import Rewritten, obfuscate, source_file

_FOR_GRAPHS = (*LOAD_OPTIONS, "library", "cut_at", "fetch", "init", "sample", "resize", "scale", "header", "skip_rows")


def main(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("seed", "junk", "rename_public", "pairs", "variants")}
    run(obfuscate, arguments, options, "added")


def run(tool: Callable[..., Rewritten], arguments: argparse.Namespace, options: dict[str, Any], verb: str) -> None:
    """Call `obfuscate` or `clean`, and report."""
    model = arguments.model
    if is_graph := not (options.get("pairs") or source_file(model)):
        model = open_model(arguments)
        options |= {"inputs": names_in(arguments.cut_at, model), "fetches": names_in(arguments.fetch, model)}
        options["sample"] = read_values(model, arguments.sample, arguments)
    elif given := next((name for name in _FOR_GRAPHS if getattr(arguments, name)), None):
        option = "input" if given == "cut_at" else given.replace("_", "-")
        raise InvalidArgumentError(f"--{option} does not apply to Python source. Leave it out")
    with verdict_reported():
        result = tool(model, arguments.output, map=arguments.map, **options)
    if arguments.json:
        show_json(dataclasses.asdict(result))
    elif result.rows:
        show([f"Wrote {result.path}: {counted(result.rows, 'row')}"])
    else:
        show(_graph_lines(result, verb) if is_graph else _source_lines(result, verb))


def _graph_lines(result: Rewritten, verb: str) -> list[str]:
    return [
        f"Wrote {result.path}: renamed {counted(result.renamed, 'node')}, {verb} {result.junk:,}",
        f"  kept the names {listing(list(result.kept))}",
        *(f"  {key}: {check}" if key else f"  {check}" for key, check in result.checks.items()),
    ]


def _source_lines(result: Rewritten, verb: str) -> list[str]:
    done = [f"renamed {counted(result.renamed, 'variable')}", f"{verb} {counted(result.junk, 'piece')} of junk"]
    done += [f"made {counted(result.mended, 'repair')}"] * bool(result.mended)
    reasons = Counter(result.kept.values()).most_common()
    return [f"Wrote {result.path}: {', '.join(done)}", *(f"  kept {count}: {reason}" for reason, count in reasons)]
