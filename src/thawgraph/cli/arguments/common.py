"""The options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias, get_args

from thawgraph.cli.arguments.values import byte_count, count, image_size, path, positive, time_limit
from thawgraph.limits import DEFAULT, Limits, checked, option_for
from thawgraph.reading import SCALES
from thawgraph.runtime.options import Device, Engine, Precision

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Group: TypeAlias = argparse._ActionsContainer
MODEL_HELP = "a SavedModel, GraphDef, MetaGraph or checkpoint: any of its files or its folder"
REPEATED: dict[str, Any] = {"action": "append", "default": []}
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}  # repeated, or several after one option
NAMES = "NAME[,NAME]"


def add_command(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    """Declare a command. Its work is `main` in the module of that name, imported only when it is chosen."""
    return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")


def add_output(group: Group, metavar: str, summary: str, required: bool = False) -> None:
    group.add_argument("-o", "--output", type=path, metavar=metavar, help=summary, required=required)


def add_json(group: Group) -> None:
    group.add_argument("--json", action="store_true", help="print JSON")


def add_lift_batch(group: Group) -> None:
    group.add_argument("--lift-batch", action="store_true", help="free a batch size that is baked into the model")


def add_rule(parser: argparse.ArgumentParser, holds: Callable[[argparse.Namespace], object], message: str) -> None:
    """Make it a mistake of usage, with this message, where a command's arguments do not meet a condition."""
    parser.set_defaults(rule=(holds, message))


def add_with_alias(group: Group, option: str, alias: str, **settings: Any) -> None:
    """Add an option with a second spelling, which the help does not show."""
    dest = group.add_argument(option, **settings).dest
    settings.update(dest=dest, help=argparse.SUPPRESS)
    group.add_argument(alias, **settings)


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs")
    group.add_argument(
        "-i",
        "--input",
        metavar="[NAME=]VALUE",
        help="a .npy, .npz, JSON, CSV or image file, any file for a string input, or a JSON literal. "
        "Several for one input make a batch",
        **SEVERAL,
    )
    group.add_argument("-f", "--fetch", metavar=NAMES, help="what to compute (default: the model's outputs)", **SEVERAL)
    add_image_options(group)
    add_table_options(group)
    add_lift_batch(group)


def add_check_options(group: Group) -> None:
    """Add the options of the commands that write a model, and check it against its source."""
    group.add_argument("--init", metavar="NAME", help="an operation to run first, such as an initialiser", **REPEATED)
    summary = "input on which to check, in any form that `run` takes (default: generated)"
    group.add_argument("--sample", metavar="[NAME=]VALUE", help=summary, **REPEATED)
    add_image_options(group)
    add_table_options(group)


def add_image_options(group: Group) -> None:
    group.add_argument("--resize", type=image_size, metavar="WxH", help="the size for images (default: the model's)")
    group.add_argument(
        "--scale",
        choices=SCALES,
        help="the range for pixels: unit is 0 to 1 (the default for floats), signed -1 to 1, raw 0 to 255; "
        "imagenet and caffe subtract ImageNet's means",
    )


def add_table_options(group: Group) -> None:
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether a CSV begins with a header")
    group.add_argument("--skip-rows", type=count, metavar="N", help="how many lines of a CSV to pass over first")


def add_engine(group: Group) -> None:
    summary = "reference runs only NumPy, and onnxruntime compiles all that it can (default: auto)"
    group.add_argument("--engine", choices=get_args(Engine), help=summary)


def add_allow(group: Group) -> None:
    summary = "let the model read and write in this folder"
    group.add_argument("--allow", type=path, action="append", metavar="FOLDER", help=summary)


def add_load_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("loading")
    group.add_argument("--signature", metavar="KEY", help="the signature to use (default: the serving one)")
    group.add_argument("--tags", metavar="TAG[,TAG]", help="which of a SavedModel's graphs to load")
    group.add_argument("--checkpoint", metavar="PATH", help="the variables' values, if not beside the graph")
    add_engine(group)
    group.add_argument("--threads", type=positive, metavar="N", help="threads for one call (default: one a core)")
    group.add_argument("--device", choices=get_args(Device), help="where the compiled parts run (default: cpu)")
    group.add_argument("--precision", choices=get_args(Precision), help="of large matrix products (default: float32)")
    add_allow(group)
    group.add_argument("--library", metavar="FILE.py", help="a Python file or module that adds ops", **REPEATED)
    add_limit_options(group)


def add_limit_options(group: Group) -> None:
    for name, parse, metavar, summary in (
        ("seconds", time_limit, "S", "stop loading, or a call, after this long (default: never)"),
        ("memory_bytes", byte_count, "SIZE", "the memory to stay within, such as 4G (default: the machine's)"),
        ("tensor_bytes", byte_count, "SIZE", "the largest tensor (default: that memory)"),
        ("graph_nodes", positive, "N", f"the nodes of a graph with calls inlined (default: {DEFAULT.graph_nodes})"),
        ("call_depth", positive, "N", f"how deep calls may nest (default: {DEFAULT.call_depth})"),
        ("archive_ratio", positive, "N", f"how far an archive may expand (default: {DEFAULT.archive_ratio} times)"),
    ):
        group.add_argument(option_for(name), dest=f"limit_{name}", type=parse, metavar=metavar, help=summary)


def given_limits(arguments: argparse.Namespace) -> Limits:
    given: dict[str, Any] = {name: getattr(arguments, f"limit_{name}", None) for name in vars(DEFAULT)}
    return checked(Limits(**{name: value for name, value in given.items() if value is not None}))
