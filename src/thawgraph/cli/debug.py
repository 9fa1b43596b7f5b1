"""`thawgraph debug`."""

from __future__ import annotations

import argparse
import dataclasses

from thawgraph.cli.arguments.seeing import FOUND_SOMETHING
from thawgraph.cli.call import prepare_call
from thawgraph.cli.text import show, show_json
from thawgraph.tools.debugging.debug import debug


def main(arguments: argparse.Namespace) -> int:
    model, fetches, feeds = prepare_call(arguments, generates=True)
    options = {"dump": arguments.dump, "engines": arguments.engines, "tolerance": arguments.tolerance}
    found = debug(model, feeds, fetches, out=arguments.output, **options)
    if arguments.json:
        dumps = {
            name: [{**dump.statistics, "file": dump.file} for dump in values] for name, values in found.dumps.items()
        }
        show_json(dataclasses.asdict(dataclasses.replace(found, dumps={})) | {"dumps": dumps})
    else:
        show(found._lines())
    return 0 if found.is_clean else FOUND_SOMETHING
