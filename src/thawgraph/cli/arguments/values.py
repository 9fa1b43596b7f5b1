"""Read the values of options. A malformed one is a mistake of usage."""

from __future__ import annotations

import argparse
import math
import os
import re


def path(text: str) -> str:
    if not text:  # as from a shell variable that is not set; it would mean the present folder
        raise argparse.ArgumentTypeError("expected a path, but it is empty")
    return os.path.expanduser(text)


def count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of {least} or more, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    return count(text, 1)


def duration(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError(f"expected a number of seconds, not {text!r}")
    return float(text)


def time_limit(text: str) -> float:
    if not (seconds := duration(text)):
        raise argparse.ArgumentTypeError("expected more than 0 seconds")
    return seconds


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())
    if not match or not (size := int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))):
        raise argparse.ArgumentTypeError(f"expected a size such as 500M or 4G, not {text!r}")
    return size


def image_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})(?:[xX]([1-9]\d{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"expected a width and a height such as 320x240, not {text!r}")
    return int(match[1]), int(match[2] or match[1])
