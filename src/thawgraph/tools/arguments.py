"""Check and convert the arguments that several tools take."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from thawgraph.errors import InvalidArgumentError


def pattern(text: str, what: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, TypeError) as error:
        raise InvalidArgumentError(f"{what} {text!r} is not a regular expression: {error}") from None


def check_tolerance(tolerance: float) -> None:
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < math.inf:
        raise InvalidArgumentError(f"tolerance must be a number of 0 or more, not {tolerance!r}")


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
