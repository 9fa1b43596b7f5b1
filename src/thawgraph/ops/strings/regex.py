"""Regular expressions, on RE2 itself: TensorFlow's syntax and matches, in time linear in the text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph import limits
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.strings.common import items, quote, tallied
from thawgraph.ops.strings.costly_matches import map_matching
from thawgraph.shapes import Shape

_MAX_TWINNED_BYTES = 1000  # Python tries the choices of a pattern in turn, where RE2 tries all at once
_REWRITE_TOKEN = rb"\\([0-9\\])|(\\)|[^\\]+"

# A pattern for exactly one character: a bracketed class, a named class, or a literal.
_ONE_CHARACTER = (
    rb"\[(?!\^?\])(?:\[:\^?[a-z]+:\]|\\.|[^]\\[])+\]|\\[dswDSW]|\\[pP]\{\w+\}|\\[!-/:-@[-`{-~]|[\w ,;:!'<>/=-]"
)


@functools.lru_cache(maxsize=128)
def compile_pattern(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InvalidArgumentError(f"{quote(pattern)} is not a valid RE2 pattern: {reason}") from None


@functools.lru_cache(maxsize=128)
def ascii_twin(pattern: bytes) -> re.Pattern[bytes] | None:
    """Return a Python pattern that matches ASCII text alike, where this one is a choice of characters and their runs.

    Each match of RE2 costs microseconds of Python, and such patterns, the usual ones in cleaning text, match often.
    They cannot backtrack. RE2 still decides which characters each class holds.
    """
    if len(pattern) > _MAX_TWINNED_BYTES:
        return None
    choice = rb"(%s)(\+?)" % _ONE_CHARACTER
    is_group = pattern.startswith(b"(") and pattern.endswith(b")")
    choices = pattern[1:-1] if is_group else pattern
    found = re.findall(choice, choices)
    if not found or b"|".join(map(b"".join, found)) != choices:
        return None
    twin = b"|".join(b"[\\xff%s]%s" % (_ascii_members(character), run) for character, run in found)
    return re.compile(b"(%s)" % twin if is_group else twin)


def _ascii_members(character_class: bytes) -> bytes:
    matches = compile_pattern(character_class).fullmatch
    return b"".join(b"\\x%02x" % byte for byte in range(128) if matches(bytes([byte])))


def _parse_rewrite(rewrite: bytes) -> tuple[list[bytes | int], bool]:
    """Return the literal pieces and group numbers up to any bad escape, and whether there was none."""
    pieces: list[bytes | int] = []
    for token in re.finditer(_REWRITE_TOKEN, rewrite):
        if token[2]:
            return pieces, False
        pieces.append(int(token[1]) if token[1] and token[1].isdigit() else token[1] or token[0])
    return pieces, True


def _first_character(text: bytes, at: int) -> bytes:
    """Return the bytes of the character that starts here, or one byte where none does."""
    return text[at : at + 4].decode(errors="surrogateescape")[:1].encode(errors="surrogateescape")


def _replacer(pattern: bytes, rewrite: bytes, replace_global: bool) -> Callable[[bytes], bytes]:
    regex, (pieces, is_valid) = compile_pattern(pattern), _parse_rewrite(rewrite)
    groups = [int(digit) for digit in re.findall(rb"\\(.)", rewrite, re.DOTALL) if digit.isdigit()]
    if max(groups, default=0) > regex.groups or not (is_valid or replace_global):
        return lambda text: text  # RE2 gives up, and TensorFlow does not ask why

    twin, largest = ascii_twin(pattern), min(limits.LARGE_BYTES * 16, limits.current().tensor_bytes)
    used = {piece for piece in pieces if isinstance(piece, int)}
    template = b"".join(b"\\g<%d>" % p if isinstance(p, int) else p.replace(b"\\", b"\\\\") for p in pieces)

    def replace(text: bytes) -> bytes:
        # Each match may add the literal pieces, and each group may repeat all of the text.
        most = (len(text) + 1) * (len(rewrite) + 1)
        if twin and most <= largest and text.isascii():
            return twin.sub(template, text, count=0 if replace_global else 1)
        parts: list[bytes] = []
        position, last_end = 0, -1
        while position <= len(text) and (match := regex.search(text, position)):
            limits.keep_within()
            start, end = match.span()
            parts.append(text[position:start])
            if start == end == last_end:  # unlike Python, RE2 takes no empty match where the last one ended
                parts.append(_first_character(text, position))
                position += len(parts[-1]) or 1
                continue
            found = {group: match[group] or b"" for group in used}
            parts += [found[piece] if isinstance(piece, int) else piece for piece in pieces]
            position = last_end = end
            if not replace_global:
                break
        if most > largest:
            limits.reserve(sum(map(len, parts)) + len(text) - position, "the rewritten string")
        return b"".join([*parts, text[position:]]) if parts else text

    return tallied(replace, "the rewritten strings")


def _matcher(pattern: bytes) -> Callable[[bytes], bool]:
    fullmatch = compile_pattern(pattern).fullmatch
    return lambda text: fullmatch(text) is not None


def _apply(make: Callable[..., Callable[[bytes], Any]], settings: tuple[Any, ...], x: Array, dtype: type) -> Array:
    """The first of the settings is the pattern."""
    results = map_matching(make, settings, compile_pattern(settings[0]).programsize, items(x))
    return np.fromiter(results, dtype, x.size).reshape(x.shape)


@op("StaticRegexReplace", "input: string -> output: string")
def static_regex_replace(x: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool = True) -> Array:
    return _apply(_replacer, (pattern, rewrite, replace_global), x, object)


@op("RegexReplace", "input: string, pattern: string, rewrite: string -> output: string")
def regex_replace(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool = True) -> Array:
    return _apply(_replacer, (pattern.item(), rewrite.item(), replace_global), x, object)


@op("StaticRegexFullMatch", "input: string -> output: bool")
def static_regex_full_match(x: Array, *, pattern: bytes) -> Array:
    return _apply(_matcher, (pattern,), x, bool)


@op("RegexFullMatch", "input: string, pattern: string -> output: bool")
def regex_full_match(x: Array, pattern: Array) -> Array:
    return static_regex_full_match(x, pattern=pattern.item())


@static_regex_replace.shape
@regex_replace.shape
@static_regex_full_match.shape
@regex_full_match.shape
def _(x: Facts, *scalars: Facts) -> Shape:
    for scalar in scalars:
        scalar.shape.with_rank(0)
    return x.shape
