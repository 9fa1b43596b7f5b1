"""Ops between encoded text and code points."""

from __future__ import annotations

import codecs
import functools
import itertools
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import row_lengths
from thawgraph.ops.strings.common import items, lengths_of, same_shape, string_vector
from thawgraph.shapes import UNKNOWN, Shape

Errors: TypeAlias = Literal["strict", "replace", "ignore"]
OutputEncoding: TypeAlias = Literal["UTF-8", "UTF-16-BE", "UTF-32-BE"]

_REPLACEMENT = 0xFFFD
_LAST_CODE_POINT = 0x10FFFF
_SURROGATES = 0xD800
_UTF8_WIDTH_LIMITS = (0, 0x80, 0x800, 0x10000)
_MARK_ERRORS = "thawgraph.mark"


def _mark_error(error: Any) -> tuple[str, int]:
    """Stand a surrogate, which valid text never holds, in place of bad bytes. It records how many they were."""
    return chr(_SURROGATES + error.end - error.start), error.end


codecs.register_error(_MARK_ERRORS, _mark_error)


class Decoded(NamedTuple):
    """The characters of many strings, end to end."""

    splits: Array
    codes: Array  # a surrogate where the bytes were invalid
    starts: Array  # in bytes, within each string
    ends: Array


def _is_surrogate(codes: Array) -> Array:
    return codes >> 11 == _SURROGATES >> 11


def _codec(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # unlike a lookup, this refuses codecs that are not for text
    except LookupError:
        raise InvalidArgumentError(f"the text encoding {encoding!r} is unknown") from None
    return codecs.lookup(encoding).name


def decode(texts: list[bytes], encoding: str = "utf-8") -> Decoded:
    codec = _codec(encoding)
    if codec in ("utf-16", "utf-32"):  # big-endian, unless a mark says otherwise
        marks = "\ufeff".encode(f"{codec}-le"), "\ufeff".encode(f"{codec}-be")
        marked = [text if text.startswith(marks) else marks[1] + text for text in texts]
        strings, codec = [text.decode(codec, _MARK_ERRORS) for text in marked], f"{codec}-be"
    else:
        strings = [text.decode(codec, _MARK_ERRORS) for text in texts]
    codes = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<i4")
    if codec == "utf-8":
        widths = np.searchsorted(_UTF8_WIDTH_LIMITS, codes, side="right")
    else:
        distinct, places = np.unique(codes, return_inverse=True)
        widths = lengths_of([chr(code).encode(codec, "ignore") for code in distinct.tolist()])[places]
    widths = np.where(_is_surrogate(codes), codes - _SURROGATES, widths)
    counts = lengths_of(strings)
    splits, before = splits_of(counts), splits_of(widths)
    # Counted back from each string's end, so that a byte order mark becomes part of the first character.
    ends = before[1:] - (before[splits[1:]] - lengths_of(texts)).repeat(counts)
    starts = ends - widths
    starts[splits[:-1][counts > 0]] = 0
    return Decoded(splits, codes, starts, ends)


def _mend(splits: Array, codes: Array, bad: Array, errors: str, replacement: int) -> tuple[Array, Array, Any]:
    """Return the splits and code points once the bad ones are dealt with, and an index of those that remain."""
    if not bad.any():
        return splits, codes, slice(None)
    if errors == "strict":
        row = np.searchsorted(splits, bad.argmax(), side="right") - 1
        raise InvalidArgumentError(f"string {row} is not valid text, and errors is 'strict'")
    if errors == "ignore":
        return splits_of(~bad)[splits], codes[~bad], ~bad
    if not 0 <= replacement <= _LAST_CODE_POINT:
        raise InvalidArgumentError(f"replacement_char {replacement} is not a code point")
    return splits, np.where(bad, replacement, codes), slice(None)


@op("UnicodeDecodeWithOffsets", "input: string -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64")
def decode_with_offsets(
    x: Array,
    *,
    input_encoding: str,
    errors: Errors = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> tuple[Array, Array, Array]:
    splits, codes, starts, _ = decode(items(x), input_encoding)
    bad = _is_surrogate(codes)
    if replace_control_characters and errors != "strict":
        bad |= codes < 0x20
    elif replace_control_characters:  # here, unlike in transcoding, control characters are replaced but are no error
        codes = np.where(codes < 0x20, replacement_char, codes)
    splits, codes, kept = _mend(splits, codes, bad, errors, replacement_char)
    return splits, codes, starts[kept]


@op("UnicodeDecode", "input: string -> row_splits: Tsplits, char_values: int32")
def decode_without_offsets(
    x: Array,
    *,
    input_encoding: str,
    errors: Errors = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> tuple[Array, Array]:
    return decode_with_offsets(
        x,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )[:2]


decode_with_offsets.shape(lambda x: (Shape([x.shape.size + 1]), Shape([UNKNOWN]), Shape([UNKNOWN])))
decode_without_offsets.shape(lambda x: (Shape([x.shape.size + 1]), Shape([UNKNOWN])))


@op("UnicodeEncode", "input_values: int32, input_splits: Tsplits -> output: string")
def encode(
    codes: Array,
    splits: Array,
    *,
    output_encoding: OutputEncoding,
    errors: Errors = "replace",
    replacement_char: int = _REPLACEMENT,
) -> Array:
    row_lengths(splits, len(codes))
    bad = (codes < 0) | (codes > _LAST_CODE_POINT) | _is_surrogate(codes)
    splits, codes, _ = _mend(splits, codes, bad, errors, replacement_char)
    text = codes.astype("<i4").tobytes().decode("utf-32-le", "replace")
    return string_vector(text[start:stop].encode(output_encoding) for start, stop in itertools.pairwise(items(splits)))


@encode.shape
def _(codes: Facts, splits: Facts) -> Shape:
    codes.shape.with_rank(1)
    return Shape([splits.shape.with_rank(1)[0] - 1])


@op("UnicodeTranscode", "input: string -> output: string")
def transcode(
    x: Array,
    *,
    input_encoding: str,
    output_encoding: OutputEncoding,
    errors: Errors = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> Array:
    splits, codes, _, _ = decode(items(x), input_encoding)
    bad = _is_surrogate(codes) | ((codes < 0x20) & replace_control_characters)
    splits, codes, _ = _mend(splits, codes, bad, errors, replacement_char)
    return encode(codes, splits, output_encoding=output_encoding).reshape(x.shape)


@functools.cache
def _script_runs() -> tuple[Array, Array]:
    table = Path(__file__).with_name("scripts.txt").read_text().partition("\n")[2]
    runs = [(int(first, 16), int(script)) for first, script in (run.split(":") for run in table.split())]
    firsts, scripts = np.array([(-(2**31), -1), *runs, (_LAST_CODE_POINT + 1, -1)], np.int32).T.copy()
    return firsts, scripts


@op("UnicodeScript", "input: int32 -> output: int32")
def unicode_script(codes: Array) -> Array:
    firsts, scripts = _script_runs()
    return scripts[firsts.searchsorted(codes, side="right") - 1]


transcode.shape(same_shape)
unicode_script.shape(same_shape)
