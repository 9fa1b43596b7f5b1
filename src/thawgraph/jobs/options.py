"""The options of a job that shape its output."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ORIGIN_KEYS = ("_file", "_line")


@dataclass(frozen=True)
class JobOptions:
    """The keywords of `predict_files`, which describes them. A job resumes only with the same ones."""

    columns: Mapping[str, tuple[str, ...]]
    keys: tuple[str, ...]
    fetches: tuple[str, ...]
    constants: Mapping[str, Any]
    batch_size: int | None
    row_by_row: bool
    input_format: str | None
    output_format: str
    header: bool | None
    skip_rows: int
    resize: tuple[int, int] | None
    scale: str | None
    raw_text: bool
