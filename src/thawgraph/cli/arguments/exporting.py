"""The options of `export` and `weights`."""

from __future__ import annotations

import argparse
import re

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP, NAMES, REPEATED
from thawgraph.cli.arguments.values import path


def add_commands(commands: common.Commands) -> None:
    export = common.add_command(
        commands, "export", "write a model, or part of it, in another format, and check the result"
    )
    export.add_argument("model", type=path, help=MODEL_HELP)
    # With nargs="?", argparse before Python 3.12 would not find it after an option.
    export.add_argument("out", type=path, help="the same as --output").required = False
    common.add_output(export, "OUT", "a frozen .pb or .pbtxt file, an .onnx file, or a folder for a SavedModel")
    common.add_rule(export, lambda given: bool(given.out) != bool(given.output), "name one output, as in -o model.pb")
    common.add_json(export)
    add_cut_options(export)
    group = export.add_argument_group("changes")
    summary = "the shape that an input is to declare; ? or -1 leaves a size open"
    group.add_argument("--shape", type=_named_shape, metavar="NAME=1,224,224,3", help=summary, **REPEATED)
    common.add_lift_batch(group)
    group.add_argument("--simplify", action="store_true", help="inline calls, fold constants and drop dead branches")
    common.add_load_options(export)

    weights = common.add_command(commands, "weights", "list a model's weights, or write them for another framework")
    weights.add_argument("model", type=path, help=f"{MODEL_HELP}; a checkpoint needs no graph")
    common.add_output(weights, "FILE", "a .npz or .safetensors file to write")
    weights.add_argument("--moving-averages", action="store_true", help="take each variable's moving average")
    common.add_json(weights)
    common.add_load_options(weights)


def add_cut_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `cli.cuts.prepare_cut` reads."""
    add = parser.add_argument_group("the part to take").add_argument
    add("-i", "--input", dest="cut_at", metavar=NAMES, help="the tensors at which to cut, in order", **REPEATED)
    add("-f", "--fetch", metavar=NAMES, help="the tensors to compute, in order", **REPEATED)
    add("--constant", metavar="NAME=VALUE", help="fix a tensor, as in is_training=false", **REPEATED)
    common.add_check_options(parser.add_argument_group("the check"))


def _named_shape(text: str) -> tuple[str, list[int | None]]:
    name, _, sizes = text.rpartition("=")
    parts = [part.strip() for part in re.split("[,x]", sizes.strip("[]() ")) if part.strip()]
    if not name or not all(re.fullmatch(r"[0-9]{1,18}|\?|-1|None", part) for part in parts):
        raise argparse.ArgumentTypeError(f"expected a name and a shape such as image=?,224,224,3, not {text!r}")
    return name, [int(part) if part.isdigit() else None for part in parts]
