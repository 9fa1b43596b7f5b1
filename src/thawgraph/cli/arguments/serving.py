"""The options of `serve`. They are spelt as TensorFlow Serving's are, and with hyphens too."""

from __future__ import annotations

import argparse
from typing import Any

from thawgraph.cli.arguments import common
from thawgraph.cli.arguments.values import byte_count, count, positive


def add_commands(commands: common.Commands) -> None:
    serve = common.add_command(commands, "serve", "answer TensorFlow Serving's REST API")
    serve.add_argument(
        "models", nargs="*", metavar="[NAME=]MODEL", help="a model, or a folder of its numbered versions"
    )

    def flag(name: str, summary: str, **options: Any) -> None:
        default = " (default: %(default)s)" if options.get("default") else ""
        if "_" in name:
            common.add_with_alias(serve, f"--{name}", f"--{name.replace('_', '-')}", help=summary + default, **options)
        else:
            serve.add_argument(f"--{name}", help=summary + default, **options)

    def number(name: str, summary: str, kind: Any = positive, default: float | None = None) -> None:
        flag(name, summary, type=kind, default=default, metavar="N")

    switch = {"nargs": "?", "const": True, "type": _truth, "metavar": "true|false"}
    flag("model_name", "the name for --model_base_path or for a lone MODEL", metavar="NAME")
    flag("model_base_path", "a folder of numbered versions", metavar="FOLDER")
    flag("model_config_file", "a list of models, with version policies and labels", metavar="FILE")
    flag("host", "the address to listen on; 0.0.0.0 opens the server to other machines", default="127.0.0.1")
    number("rest_api_port", "the port; with 0 the system chooses", count, 8501)
    number("rest_api_timeout_in_ms", "how long a request may take", default=30_000)
    flag("rest_api_enable_cors_support", "let web pages of any origin call the server", default=False, **switch)
    number("file_system_poll_wait_seconds", "how often to look for new versions; 0 for only at the start", float, 1)
    flag("enable_batching", "join concurrent requests", default=True, **switch)
    flag("batching_parameters_file", "TensorFlow Serving's batching parameters", metavar="FILE")
    number("max_batch_size", "the most rows that are joined (default: 64)")
    number("batch_timeout_micros", "how long a request waits for company (default: 0)", count)
    number("max_queue", "the most requests under way for each model (default: 1024)")
    flag("max_body_bytes", "the largest request (default: 32M)", type=byte_count, metavar="SIZE")
    flag("monitoring_config_file", "TensorFlow Serving's file that gives the path of the metrics", metavar="FILE")
    number("port", "accepted and unused: gRPC is not served", count)
    common.add_load_options(serve)
    flag("saved_model_tags", argparse.SUPPRESS, dest="tags")
    flag("tensorflow_intra_op_parallelism", argparse.SUPPRESS, dest="threads", type=_threads)


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() in ("true", "1")


def _threads(text: str) -> int | None:
    return count(text) or None
