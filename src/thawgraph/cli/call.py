"""From the input options of `run` and its kin, to a loaded model with its fetches and feeds."""

from __future__ import annotations

import argparse
from typing import NamedTuple

from thawgraph.cli.inputs import Inputs
from thawgraph.cli.opening import names_in, open_model
from thawgraph.cli.text import note
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError
from thawgraph.formats.files import listing
from thawgraph.model.model import Model


class Call(NamedTuple):
    model: Model
    fetches: list[str]
    feeds: dict[str, Array]


def prepare_call(arguments: argparse.Namespace, generates: bool) -> Call:
    model = open_model(arguments)
    inputs = Inputs(model, arguments)
    feeds = inputs.read(arguments.input)
    if not (feeds or generates or arguments.fetch) and model._required_inputs:
        raise FeedError(f"the model takes {listing(model._required_inputs)}. Give --input NAME=VALUE, or try --random")
    if generates:
        from thawgraph.model.samples import generated_inputs

        generated = generated_inputs(model, feeds)
        for key, array in generated.items():
            note(f"made up {key!r} with shape {list(array.shape)}")
        feeds |= generated
    if inputs.specs:
        feeds = model._with_defaults(feeds)
    if arguments.lift_batch:
        model = model.lift_batch({key: feed for key, feed in feeds.items() if key in inputs.specs})
    return Call(model, list(dict.fromkeys(names_in(arguments.fetch, model))) or model._output_keys, feeds)
