"""`thawgraph serve`."""

from __future__ import annotations

import argparse
import logging
import os
from pathlib import Path
from typing import Any

from thawgraph.cli.opening import load_options
from thawgraph.cli.text import note
from thawgraph.errors import InvalidArgumentError
from thawgraph.serving.server import serve
from thawgraph.serving.settings import read_text_message

_SAME_NAMES = ("model_config_file", "max_batch_size", "max_queue", "max_body_bytes")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n") if record.exc_info else [self.format(record)]:
            note(line)


def main(arguments: argparse.Namespace) -> None:
    log = logging.getLogger("thawgraph.serving")
    log.setLevel(logging.INFO)
    log.handlers = [_Notes()]
    if arguments.port is not None:
        note(f"--port is for gRPC, which is not served. The REST API is on --rest_api_port={arguments.rest_api_port}")
    options = _from_files(arguments)
    options |= {name: value for name in _SAME_NAMES if (value := getattr(arguments, name)) is not None}
    options |= load_options(arguments)
    if arguments.batch_timeout_micros is not None:
        options["batch_timeout"] = arguments.batch_timeout_micros / 1e6
    serve(
        _models(arguments),
        host=arguments.host,
        port=arguments.rest_api_port,
        batching=arguments.enable_batching,
        timeout=arguments.rest_api_timeout_in_ms / 1e3,
        poll_seconds=arguments.file_system_poll_wait_seconds,
        cors=arguments.rest_api_enable_cors_support,
        **options,
    )


def _models(arguments: argparse.Namespace) -> dict[str, str]:
    models = []
    if arguments.model_base_path and not arguments.model_config_file:  # Serving's own image always gives both
        models.append((arguments.model_name or "default", arguments.model_base_path))
    for text in arguments.models:
        name, equals, path = text.partition("=")
        if not equals or os.path.exists(text):
            whole = Path(os.path.abspath(text))
            is_alone = len(arguments.models) == 1 and not arguments.model_base_path
            name, path = (is_alone and arguments.model_name) or (whole.name if whole.is_dir() else whole.stem), text
        models.append((name, path))
    if not models and not arguments.model_config_file:
        raise InvalidArgumentError("name a model to serve, or give --model_base_path or --model_config_file")
    if len(dict(models)) < len(models):
        raise InvalidArgumentError(f"two models share a name among {[name for name, _ in models]}. Write NAME=PATH")
    return dict(models)


def _from_files(arguments: argparse.Namespace) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if path := arguments.batching_parameters_file:
        given = read_text_message("BatchingParameters", path)
        if given.pad_variable_length_inputs:
            note(f"{path}: inputs are never padded, since that can change answers. Only equal shapes are joined")
        if size := given.max_execution_batch_size.value or given.max_batch_size.value:
            options["max_batch_size"] = size
            if given.max_enqueued_batches.value:
                options["max_queue"] = size * given.max_enqueued_batches.value
        options["batch_timeout"] = given.batch_timeout_micros.value / 1e6
    if path := arguments.monitoring_config_file:
        route = read_text_message("MonitoringConfig", path).prometheus_config.path
        options |= {"metrics_path": route} if route else {}
    return options
