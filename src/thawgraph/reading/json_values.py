"""JSON as TensorFlow Serving writes it: with NaN and Infinity, and with bytes as {"b64": text}."""

from __future__ import annotations

import base64
import json
from collections import Counter
from typing import Any

from thawgraph.dtypes import Array
from thawgraph.errors import FeedError


def loads(text: bytes | str) -> Any:
    """Return plain Python data, with `bytes` for each Base64 object, or raise a `ValueError`."""
    try:
        return json.loads(text, object_pairs_hook=_object)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def parse_json(text: bytes | str) -> Any:
    """Like `loads`, with an error in TensorFlow Serving's words."""
    try:
        return loads(text)
    except json.JSONDecodeError as error:
        raise FeedError(f"JSON Parse error: {error.msg} at offset: {error.pos}") from None
    except ValueError as error:
        raise FeedError(f"JSON Parse error: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> Any:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object repeats the key {repeated!r:.80}")
    if len(found) != 1 or not isinstance(encoded := found.get("b64"), str):
        return found
    digits = "".join(encoded.split()).rstrip("=")  # line breaks and missing padding are common, and harmless
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ValueError(f"Unable to base64 decode {encoded[:40]!r}") from None


def json_data(array: Array, as_bytes: bool = False) -> Any:
    """Return a tensor as nested lists for `json.dumps`. Strings that are not UTF-8 are always given as Base64."""
    if array.dtype == object:
        return _strings(array.tolist(), as_bytes)
    if array.dtype.kind == "c":
        raise FeedError(f"JSON has no form for {array.dtype} values")
    if array.dtype.kind in "fV" and array.dtype.itemsize < 8:
        array = array.astype("float32").astype(bytes).astype(float)  # through the shortest text, so 0.1 stays 0.1
    return array.tolist()


def _strings(item: Any, as_bytes: bool) -> Any:
    return [_strings(each, as_bytes) for each in item] if isinstance(item, list) else json_string(item, as_bytes)


def json_string(data: bytes, as_bytes: bool = False) -> str | dict[str, str]:
    if not as_bytes:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    return {"b64": base64.b64encode(data).decode()}
