"""What to serve and how, and the reading of TensorFlow Serving's configuration files."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from thawgraph.errors import InvalidArgumentError
from thawgraph.formats.files import read_file
from thawgraph.formats.identify import as_utf8
from thawgraph.model.model import Model
from thawgraph.proto import DecodeError, parse
from thawgraph.proto.text import text_to_binary


@dataclass(frozen=True)
class Settings:
    """The keywords of `serving_app`, which describes them."""

    batching: bool
    max_batch_size: int
    batch_timeout: float
    max_queue: int
    max_body_bytes: int
    timeout: float
    poll_seconds: float
    load_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        for name in ("max_batch_size", "max_queue", "max_body_bytes", "timeout"):
            if not getattr(self, name) > 0:
                raise InvalidArgumentError(f"{name} must be more than 0, not {getattr(self, name)!r}")
        for name in ("batch_timeout", "poll_seconds"):
            if not getattr(self, name) <= threading.TIMEOUT_MAX:
                raise InvalidArgumentError(f"{name} must be a time that can be waited, not {getattr(self, name)!r}")


@dataclass(frozen=True)
class ModelConfig:
    """One model. Its `latest` newest versions are served, or all where that is None, among `only` if that is given."""

    name: str
    source: Path | Model
    latest: int | None = 1
    only: frozenset[int] | None = None
    labels: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.name or "/" in self.name or ":" in self.name:
            raise InvalidArgumentError(f"{self.name!r} cannot name a model: a name is not empty, and has no / or :")


def read_text_message(message: str, path: str | os.PathLike[str]) -> Any:
    try:
        return parse(message, text_to_binary(message, as_utf8(read_file(Path(path)))))
    except DecodeError as error:
        raise InvalidArgumentError(f"{path} is not a {message} in text form: {error}") from None


def read_model_configs(path: str | os.PathLike[str]) -> list[ModelConfig]:
    configs = []
    for entry in read_text_message("ModelServerConfig", path).model_config_list.config:
        if entry.model_platform not in ("", "tensorflow") or not entry.base_path:
            raise InvalidArgumentError(f"{path}: {entry.name!r} needs a base_path, and the platform 'tensorflow'")
        policy = entry.model_version_policy
        kind = policy.WhichOneof("policy")
        latest = None if kind in ("all", "specific") else policy.latest.num_versions or 1
        only = frozenset(policy.specific.versions) if kind == "specific" else None
        configs.append(ModelConfig(entry.name, Path(entry.base_path), latest, only, dict(entry.version_labels)))
    return configs
