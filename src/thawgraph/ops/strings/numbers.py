"""Numbers to text and back."""

from __future__ import annotations

import math
import re

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.strings.common import items, map_strings, quote, same_shape

_HEX_FLOAT = re.compile(rb"\s*[+-]?0x([0-9a-f]+(\.[0-9a-f]*)?|\.[0-9a-f]+)(p[+-]?\d+)?\s*", re.IGNORECASE)
_TAGGED_NAN = re.compile(rb"\s*[+-]?nan\(\w*\)\s*", re.IGNORECASE)


@op("AsString", "input: T -> output: string", widen=True)
def as_string(
    x: Array, *, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str = ""
) -> Array:
    kind = x.dtype.kind
    if kind not in "fcO" and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError("precision, scientific and shortest do not apply to integers and booleans")
    if scientific and shortest:
        raise InvalidArgumentError("scientific and shortest cannot both be set")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise InvalidArgumentError(f"fill must be one of ' ', '+', '-', '0' and '#', but is {fill!r}")
    reserve(x.size * max(width, precision, 0), "the padded strings")
    if kind == "b":
        return map_strings((b"false", b"true").__getitem__, x)
    if kind == "O" and width <= 0:
        return x
    flags = "" if kind == "u" and fill in " +" else fill
    digits = f".{precision}" if precision >= 0 else ""
    letter = {"O": "s", "i": "d", "u": "d"}.get(kind) or ("g" if shortest else "e" if scientific else "f")
    pattern = f"%{flags}{width if width > 0 else ''}{digits}{letter}".encode()
    if kind not in "fc" or (kind == "f" and np.isfinite(x).all()):
        return map_strings(pattern.__mod__, x)

    def show(value: float) -> bytes:
        if math.isfinite(value):
            return pattern % value
        sign = "-" if math.copysign(1, value) < 0 else fill if fill in " +" else ""
        word = f"{sign}{abs(value)}".encode()  # C keeps the sign of NaN, and never pads a word with zeros
        return word.ljust(width) if fill == "-" else word.rjust(width)

    return map_strings(show if kind == "f" else lambda z: b"(%s,%s)" % (show(z.real), show(z.imag)), x)


@op("StringToNumber", "string_tensor: string -> output: out_type")
def string_to_number(x: Array, *, out_type: DType = dtypes.float32) -> Array:
    return parse_numbers(items(x), out_type).reshape(x.shape)


as_string.shape(same_shape)
string_to_number.shape(same_shape)


def parse_numbers(texts: list[bytes], dtype: DType) -> Array:
    """Read one number from each string, as C would, or name the first that holds none."""
    try:
        return _parse_decimals(texts, dtype)
    except ValueError:
        return np.concatenate([_parse_unusual(text, dtype) for text in texts])


def _parse_decimals(texts: list[bytes], dtype: DType) -> Array:
    joined = b"".join(texts)
    if b"_" in joined or (dtype.kind == "uint" and b"-" in joined):
        raise ValueError("Python reads this, but C does not")
    if dtype.is_floating:
        return np.fromiter(map(float, texts), np.float64, len(texts)).astype(dtype.numpy)
    numbers, limits = list(map(int, texts)), np.iinfo(dtype.numpy)
    if numbers and not limits.min <= min(numbers) <= max(numbers) <= limits.max:
        raise ValueError("out of range")
    return np.array(numbers, dtype.numpy)


def _from_hex(text: bytes) -> float:
    try:
        return float.fromhex(text.decode())
    except OverflowError:
        return -math.inf if text.lstrip().startswith(b"-") else math.inf


def _parse_unusual(text: bytes, dtype: DType) -> Array:
    try:
        if dtype.is_floating and _HEX_FLOAT.fullmatch(text):
            return np.array([_from_hex(text)]).astype(dtype.numpy)
        if dtype.is_floating and _TAGGED_NAN.fullmatch(text):
            return _parse_decimals([text.partition(b"(")[0]], dtype)
        return _parse_decimals([text], dtype)
    except ValueError:
        raise InvalidArgumentError(f"{quote(text)} is not a valid {dtype}") from None
