"""`thawgraph view`."""

from __future__ import annotations

import argparse

from thawgraph.cli.call import prepare_call
from thawgraph.cli.opening import names_in, open_model
from thawgraph.cli.text import counted, show, show_json
from thawgraph.errors import InvalidArgumentError
from thawgraph.tools.viewing.view import page_data, render, write_page


def main(arguments: argparse.Namespace) -> None:
    if arguments.output and not arguments.output.lower().endswith((".html", ".htm")):
        raise InvalidArgumentError(f"{arguments.output} must end in .html")
    if arguments.input or arguments.lift_batch:
        model, _, feeds = prepare_call(arguments, generates=True)
    else:  # a model for which no input can be made up is still drawn
        model, feeds = open_model(arguments), {}
    fetches = names_in(arguments.fetch, model) or None
    data = page_data(model, feeds, fetches, arguments.color, arguments.all_nodes, not arguments.no_run)
    if output := arguments.output or (None if arguments.json else "model.html"):
        write_page(render(data), output)
    if arguments.json:
        show_json(data)
    else:
        show([f"Wrote {output}: {counted(len(data['nodes']), 'node')}"])
