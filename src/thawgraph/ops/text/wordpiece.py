"""BERT's tokeniser: each word becomes the longest pieces that the vocabulary has, from left to right."""

from __future__ import annotations

import itertools
from typing import Any, Literal, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import keep_within
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.strings.common import items, lengths_of, string_vector
from thawgraph.ops.strings.unicode import decode
from thawgraph.ops.tables.storage import as_table
from thawgraph.shapes import UNKNOWN, Shape

Piece: TypeAlias = tuple[bytes, int, int]  # with its span in the word
_UNKNOWN_ID = -1


def _character_bounds(word: bytes) -> list[int]:
    return list(range(len(word) + 1)) if word.isascii() else [0, *items(decode([word]).ends)]


@op(
    "WordpieceTokenizeWithOffsets",
    "input_values: string, vocab_lookup_table: resource -> "
    "output_values: string, output_row_lengths: int64, start_values: int64, limit_values: int64",
    state="reads",
)
def wordpiece_tokenize(
    words: Array,
    handle: Any,
    *,
    suffix_indicator: bytes,
    max_bytes_per_word: int,
    max_chars_per_token: int = 0,
    use_unknown_token: bool,
    unknown_token: bytes,
    split_unknown_characters: bool = False,
    output_row_partition_type: Literal["row_lengths", "row_splits"] = "row_lengths",
) -> tuple[Array, ...]:
    vocabulary = as_table(handle, dtypes.string, dtypes.int64)

    def pieces_of(word: bytes, is_known: bool) -> list[Piece]:
        if len(word) > max_bytes_per_word:
            token = unknown_token if use_unknown_token else word
            return [(token, 0, len(token))]  # TensorFlow gives the length of the token here, not of the word
        if is_known and word and not 0 < max_chars_per_token < len(word):
            return [(word, 0, len(word))]
        bounds, first, pieces = _character_bounds(word), 0, []
        while first < len(bounds) - 1:
            start, prefix = bounds[first], suffix_indicator if first else b""
            longest = len(bounds) - 1 if max_chars_per_token <= 0 else min(len(bounds) - 1, first + max_chars_per_token)
            for last in range(longest, first, -1):
                keep_within()
                token = prefix + word[start : bounds[last]]
                if vocabulary.get(token, _UNKNOWN_ID) != _UNKNOWN_ID:
                    break
            else:
                if not split_unknown_characters:
                    return [(unknown_token if use_unknown_token else word, 0, len(word))]
                token = prefix + unknown_token if use_unknown_token else token
            pieces.append((token, start, bounds[last]))
            first = last
        return pieces

    distinct = list(dict.fromkeys(items(words)))
    known = vocabulary.find(string_vector(distinct), np.array(_UNKNOWN_ID)) != _UNKNOWN_ID
    found = dict(zip(distinct, map(pieces_of, distinct, items(known)), strict=True))
    rows = [found[word] for word in items(words)]
    tokens, starts, limits = list(zip(*itertools.chain.from_iterable(rows), strict=True)) or ((), (), ())
    partition = lengths_of(rows) if output_row_partition_type == "row_lengths" else splits_of(lengths_of(rows))
    return string_vector(tokens), partition, np.array(starts, np.int64), np.array(limits, np.int64)


@wordpiece_tokenize.shape
def _(words: Facts, handle: Facts, *, output_row_partition_type: str) -> tuple[Shape, ...]:
    count, pieces = words.shape.with_rank(1)[0], Shape([UNKNOWN])
    return pieces, Shape([count + 1 if output_row_partition_type == "row_splits" else count]), pieces, pieces
