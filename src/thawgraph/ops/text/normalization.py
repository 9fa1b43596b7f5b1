"""Unicode normalisation and case folding. Bytes that are not UTF-8 pass through unchanged."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.registry import op
from thawgraph.ops.strings.common import flatten, items, map_strings, ragged_rows, same_shape

# Unicode's Default_Ignorable_Code_Point, which case folding drops.
_IGNORABLE = (
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_MAX_UNSORTED_LENGTH = 2000


class OffsetMap(NamedTuple):
    """The variant that leads from a normalised string back to its source."""

    source: bytes
    form: Any


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _form(name: str) -> Any:
    if name.upper() not in ("NFC", "NFKC", "NFD", "NFKD"):
        raise InvalidArgumentError(f"the normalisation form must be NFC, NFKC, NFD or NFKD, but is {name!r}")
    return name.upper()


def _decomposition(form: Any) -> Any:
    return form[:-1] + "D"


def _normalized(form: Any, text: str) -> str:
    """Python puts combining marks in order by insertion, in quadratic time. Hand it a long text's already in order."""
    if len(text) > _MAX_UNSORTED_LENGTH:
        parts = "".join(map(functools.partial(unicodedata.normalize, _decomposition(form)), text))
        runs = itertools.groupby(parts, lambda part: unicodedata.combining(part) > 0)
        text = "".join(part for _, run in runs for part in sorted(run, key=unicodedata.combining))
    return unicodedata.normalize(form, text)


@functools.lru_cache(maxsize=1 << 14)
def _fold_character(character: str) -> str:
    return re.sub(_IGNORABLE, "", unicodedata.normalize("NFKC", character).casefold())


def _fold(text: bytes) -> bytes:
    """Unicode's NFKC_Casefold, which maps each character alone and then composes."""
    if text.isascii():
        return text.lower()
    return _encode(_normalized("NFKC", "".join(map(_fold_character, _decode(text)))))


@op("CaseFoldUTF8", "input: string -> output: string")
def case_fold(x: Array) -> Array:
    return map_strings(_fold, x)


@op("NormalizeUTF8", "input: string -> output: string")
def normalize(x: Array, *, normalization_form: str) -> Array:
    form = _form(normalization_form)
    return map_strings(lambda text: text if text.isascii() else _encode(_normalized(form, _decode(text))), x)


@op("NormalizeUTF8WithOffsetsMap", "input: string -> output: string, offsets_map: variant")
def normalize_with_offsets_map(x: Array, *, normalization_form: str) -> tuple[Array, Array]:
    form = _form(normalization_form)
    return normalize(x, normalization_form=form), map_strings(lambda text: OffsetMap(text, form), x)


case_fold.shape(same_shape)
normalize.shape(same_shape)
normalize_with_offsets_map.shape(lambda x: (x.shape, x.shape))


@op(
    "FindSourceOffsets",
    "offsets_map: variant, input_offsets_values: int64, input_offsets_splits: Tsplits -> output_offsets_values: int64",
)
def find_source_offsets(maps: Array, offsets: Array, splits: Array) -> Array:
    rows = ragged_rows(offsets, splits)
    if len(rows) != maps.size:
        raise InvalidArgumentError(f"there are {maps.size} offset maps, but {len(rows)} rows of offsets")
    found = (
        np.take(_source_offsets(*entry), row, mode="clip") for entry, row in zip(items(maps), rows, strict=True) if row
    )
    return flatten(found, np.int64)


find_source_offsets.shape(lambda maps, offsets, splits: offsets.shape)


def _source_offsets(source: bytes, form: Any) -> list[int]:
    """Return the source offset for each offset into the result. The inside of a changed piece leads to its end."""
    offsets = [0]
    for piece in _independent_pieces(_decode(source), form):
        start, result = offsets[-1], _normalized(form, piece)
        end = start + len(_encode(piece))
        offsets += range(start + 1, end + 1) if result == piece else [end] * len(_encode(result))
    return offsets


def _independent_pieces(text: str, form: Any) -> list[str]:
    """Cut the text wherever neither side can affect how the other is normalised."""
    decomposition = _decomposition(form)
    pieces: list[list[str]] = []
    ends_with_mark = False
    for character in text:
        parts = unicodedata.normalize(decomposition, character)
        starts_with_mark = unicodedata.combining(parts[0]) > 0
        if form == decomposition or not pieces:
            joins = starts_with_mark and ends_with_mark
        else:
            last = unicodedata.normalize(form, "".join(pieces[-1][-3:]))[-1]
            joins = starts_with_mark or len(unicodedata.normalize("NFC", last + parts[0])) == 1
        if joins:
            pieces[-1].append(character)
        else:
            pieces.append([character])
        ends_with_mark = unicodedata.combining(parts[-1]) > 0
    return list(map("".join, pieces))
