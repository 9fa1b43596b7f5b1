"""The attributes of ops that slide a window over a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from thawgraph.v1._ops.families import known_value

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def is_channels_first(data_format: str | None) -> bool:
    if data_format is not None and not any(data_format in pair for pair in _FORMATS.values()):
        raise ValueError(f"data_format must be like NHWC or NCHW, not {data_format!r}")
    return (data_format or "").startswith("NC")


def format_for(count: int, data_format: str | None) -> str:
    """Return the format of the same layout for `count` spatial axes."""
    if count not in _FORMATS:
        raise ValueError(f"there must be 1, 2 or 3 spatial axes, not {count}")
    return _FORMATS[count][is_channels_first(data_format)]


def full(value: Any, count: int, data_format: str | None, what: str) -> list[int]:
    """Return a number for each of `count + 2` axes, given one, one for each spatial axis, or all. None means 1."""
    numbers = [int(x) for x in np.ravel(1 if value is None else known_value(value, what))]
    if len(numbers) == count + 2:
        return numbers
    if len(numbers) not in (1, count):
        raise ValueError(f"{what} must have 1, {count} or {count + 2} numbers, not {len(numbers)}")
    numbers *= count // len(numbers)
    return [1, 1, *numbers] if is_channels_first(data_format) else [1, *numbers, 1]


def spatial(numbers: list[Any], data_format: str | None) -> list[Any]:
    return numbers[2:] if is_channels_first(data_format) else numbers[1:-1]


def height_axis(data_format: str | None) -> int:
    """Return where to insert an axis so that sequences become images of height 1."""
    return 2 if is_channels_first(data_format) else 1


def as_rows(value: Any, data_format: str | None, what: str) -> list[int]:
    """Return `full` for one spatial axis, with a 1 inserted at `height_axis`."""
    numbers = full(value, 1, data_format, what)
    numbers.insert(height_axis(data_format), 1)
    return numbers


def padding_attrs(padding: Any) -> dict[str, Any]:
    """Return the attributes for "SAME", "VALID", or a pair (before, after) for each axis."""
    if isinstance(padding, list | tuple):
        return {"padding": "EXPLICIT", "explicit_paddings": [amount for pair in padding for amount in pair]}
    padding = padding.decode() if isinstance(padding, bytes) else padding
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"padding must be 'SAME', 'VALID' or a list of pairs, not {padding!r}")
    return {"padding": padding}
