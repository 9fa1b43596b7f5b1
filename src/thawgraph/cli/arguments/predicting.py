"""The options of `predict`."""

from __future__ import annotations

import argparse
import json
from typing import Any

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.common import MODEL_HELP, NAMES, REPEATED, SEVERAL
from thawgraph.cli.arguments.values import path, positive


def add_commands(commands: common.Commands) -> None:
    predict = common.add_command(commands, "predict", "stream files through a model; run it again to resume")
    add = predict.add_argument
    add("model", type=path, help=MODEL_HELP)
    summary = "CSV, JSON Lines, Parquet, TFRecord, .npy, images, or a folder"
    add("inputs", metavar="INPUT", help=summary, **SEVERAL).required = False
    add("-i", "--input", dest="inputs", metavar="INPUT", help="the same as INPUT", **SEVERAL)
    common.add_rule(predict, lambda given: given.inputs, "name the files to read, after the model")
    common.add_output(predict, "FILE", "a file named .csv, .jsonl or .parquet", required=True)
    common.add_json(predict)

    group = predict.add_argument_group("reading")
    columns = {"metavar": "INPUT=COLUMN[,COLUMN]", "help": "the columns for an input; * matches many"}
    common.add_with_alias(group, "--columns", "--map", type=_pair, **columns, **REPEATED)
    constant = {"metavar": "INPUT=VALUE", "help": "one value for all rows, as JSON or text"}
    common.add_with_alias(group, "--constant", "--set", dest="constants", type=_constant, **constant, **REPEATED)
    formats = ("csv", "jsonl", "parquet", "tfrecord", "npy", "images")
    group.add_argument("--input-format", choices=formats, help="for files whose names do not tell")
    common.add_table_options(group)
    common.add_image_options(group)

    add = predict.add_argument_group("writing").add_argument
    add("-k", "--key", metavar="COLUMN", help="a column to copy, or _file or _line", **REPEATED)
    add("-f", "--fetch", metavar=NAMES, help="what to compute (default: the model's outputs)", **REPEATED)
    add("--bad-rows", type=path, metavar="FILE.jsonl", help="set rows that fail aside here, and go on")
    add("--raw-text", action="store_true", help="in CSV, put no ' before text that looks like a formula")

    add = (group := predict.add_argument_group("running")).add_argument
    add("--batch-size", type=positive, metavar="N", help="the rows in one run (default: by the inputs' size)")
    add("--row-by-row", action="store_true", help="run each row alone, for a model without a batch axis")
    common.add_lift_batch(group)
    add("--restart", action="store_true", help="discard what an unfinished job has done")
    add("--progress", action=argparse.BooleanOptionalAction, help="show a bar (default: on a terminal)")
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run on this or a local Ray cluster")
    add("--workers", type=positive, metavar="N", help="threads that decode, or with --ray processes that predict")
    common.add_load_options(predict)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"expected an input's name, then = and a value, not {text!r}")
    return name, value


def _constant(text: str) -> tuple[str, Any]:
    name, value = _pair(text)
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except (ValueError, RecursionError):
        return name, value
