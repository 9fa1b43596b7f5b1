"""Tokenisers that need no vocabulary: they cut at whitespace, at changes of script, or at a pattern."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import keep_within
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.sparse.coordinates import row_lengths
from thawgraph.ops.strings.common import flatten, items, lengths_of, quote, string_vector
from thawgraph.ops.strings.costly_matches import map_matching
from thawgraph.ops.strings.regex import ascii_twin, compile_pattern
from thawgraph.ops.strings.unicode import decode, unicode_script
from thawgraph.shapes import UNKNOWN, Shape

_WHITE_SPACE = (*range(9, 14), 32, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
_CODE_POINT_PORTS = (
    "input_values: int32, input_splits: Tsplits -> output_values: int32, output_values_inner_splits: Tsplits, "
    "output_offset_starts: int64, output_offset_limits: int64, output_outer_splits: Tsplits"
)
_VECTOR = Shape([UNKNOWN])


def _tokens(kinds: Array, kept: Array, splits: Array) -> tuple[Array, Array, Array, Array]:
    """Make a token of the kept characters of each run of one kind within a row.

    Return the tokens' splits among the kept characters, where they start and stop among all, and the rows' splits.
    """
    is_edge = np.ones(len(kinds) + 1, bool)
    is_edge[1:-1] = kinds[1:] != kinds[:-1]
    is_edge[splits] = True
    places = np.flatnonzero(kept)
    inner = np.append(np.flatnonzero(np.diff(is_edge.cumsum()[places], prepend=0)), len(places))
    starts = places[inner[:-1]]
    return inner, starts, places[inner[1:] - 1] + 1, starts.searchsorted(splits)


def _code_point_tokens(codes: Array, kinds: Array, kept: Array, splits: Array) -> tuple[Array, ...]:
    row_lengths(splits, len(codes))
    inner, starts, stops, outer = _tokens(kinds, kept, splits)
    origins = splits[:-1].repeat(np.diff(outer))
    return codes[kept], inner, starts - origins, stops - origins, outer


@op("WhitespaceTokenizeWithOffsets", _CODE_POINT_PORTS)
def whitespace_tokenize(codes: Array, splits: Array) -> tuple[Array, ...]:
    is_space = np.isin(codes, _WHITE_SPACE)
    return _code_point_tokens(codes, is_space, ~is_space, splits)


@op("UnicodeScriptTokenizeWithOffsets", _CODE_POINT_PORTS)
def script_tokenize(codes: Array, splits: Array, *, keep_whitespace: bool = False) -> tuple[Array, ...]:
    """Whitespace has the script of digits and punctuation, so unless it is kept, it does not part them."""
    is_space = np.isin(codes, _WHITE_SPACE)
    kinds = unicode_script(codes) * 2 + (is_space & keep_whitespace)
    return _code_point_tokens(codes, kinds, ~is_space | keep_whitespace, splits)


@whitespace_tokenize.shape
@script_tokenize.shape
def _(codes: Facts, splits: Facts) -> tuple[Shape, ...]:
    codes.shape.with_rank(1)
    return _VECTOR, _VECTOR, _VECTOR, _VECTOR, splits.shape.with_rank(1)


@op(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "input_values: string, input_config: string -> output_tokens: string, output_row_splits: int64, "
    "output_start_offsets: int32, output_end_offsets: int32",
)
def whitespace_tokenize_v2(x: Array, config: Array) -> tuple[Array, ...]:
    """The config has one bit for each code point, which is set for whitespace."""
    characters = decode(items(x))
    bits = np.unpackbits(np.frombuffer(config.item() + b"\0", np.uint8), bitorder="little")
    is_space = bits.take(characters.codes, mode="clip").view(bool)
    _, starts, stops, outer = _tokens(is_space, ~is_space, characters.splits)
    # TensorFlow takes the space after a token for one byte, so a wider one leaves its other bytes in the token.
    has_space = stops < characters.splits[1:].repeat(np.diff(outer))
    begins, ends = characters.starts[starts], characters.ends[stops - 1 + has_space] - has_space
    spans = zip(items(x.repeat(np.diff(outer))), items(begins), items(ends), strict=True)
    return string_vector(text[begin:end] for text, begin, end in spans), outer, begins, ends


@whitespace_tokenize_v2.shape
def _(x: Facts, config: Facts) -> tuple[Shape, ...]:
    return _VECTOR, Shape([x.shape.with_rank(1)[0] + 1]), _VECTOR, _VECTOR


@op(
    "RegexSplitWithOffsets",
    "input: string, delim_regex_pattern: string, keep_delim_regex_pattern: string -> "
    "tokens: string, begin_offsets: int64, end_offsets: int64, row_splits: int64",
)
def regex_split(x: Array, pattern: Array, keep_pattern: Array) -> tuple[Array, ...]:
    patterns = pattern.item(), keep_pattern.item()
    texts = [text.partition(b"\0")[0] for text in items(x)]  # TensorFlow reads them as C strings
    rows = map_matching(_splitter, patterns, sum(compile_pattern(each).programsize for each in patterns), texts)
    tokens = string_vector(text[begin:end] for text, row in zip(texts, rows, strict=True) for begin, end in row)
    spans = flatten(itertools.chain.from_iterable(rows), np.int64)
    return tokens, spans[::2], spans[1::2], splits_of(lengths_of(rows))


def _splitter(pattern: bytes, keep_pattern: bytes) -> Callable[[bytes], list[tuple[int, int]]]:
    delimiter, keeper = compile_pattern(pattern), compile_pattern(keep_pattern)
    is_kept = functools.cache(lambda found: bool(keep_pattern and keeper.fullmatch(found)))
    return lambda text: list(_token_spans(text, delimiter, is_kept))


def _token_spans(text: bytes, delimiter: Any, is_kept: Callable[[bytes], bool]) -> Iterator[tuple[int, int]]:
    """The delimiter is the pattern's first group. Each search sees only the rest of the text, so `^` matches anew."""
    view, position = memoryview(text), 0
    delimiter = (text.isascii() and ascii_twin(delimiter.pattern)) or delimiter
    while delimiter.groups and (match := delimiter.search(view[position:])):
        keep_within()
        if not (consumed := match.end()):
            raise InvalidArgumentError(f"the delimiter {quote(delimiter.pattern)} matches the empty string")
        begin, end = match.span(1)
        if begin > 0:
            yield position, position + begin
        if is_kept(text[position + begin : position + end]):
            yield position + begin, position + end
        position += consumed
    if position < len(text):
        yield position, len(text)


@regex_split.shape
def _(x: Facts, pattern: Facts, keep_pattern: Facts) -> tuple[Shape, ...]:
    pattern.shape.merge(keep_pattern.shape).with_rank(0)
    return _VECTOR, _VECTOR, _VECTOR, Shape([x.shape.size + 1])
