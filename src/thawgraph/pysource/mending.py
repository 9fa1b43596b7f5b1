"""Repair the work of obfuscators that edit text without parsing it."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Container

from thawgraph.errors import InvalidArgumentError
from thawgraph.pysource.comments import is_filler
from thawgraph.pysource.constants import constant
from thawgraph.pysource.sweeping import JUNK_VARIABLE
from thawgraph.pysource.text import split_lines, syntax_fault, words_in
from thawgraph.tools.renaming.lookalikes import is_lookalike

_STARTS_WITH_DIGIT = re.compile(r"(?<!\w)[01][lI01O]{2,}(?!\w)")
_ALSO_A_NUMBER = re.compile(r"0O[01]+|1[01]*|0+")
_STRING_OR_COMMENT = re.compile(r"""#[^\r\n]*|('''|\"\"\"|'|")(?:\\.|(?!\1)[^\\])*\1""", re.DOTALL)
_BINDS_A_NUMBER = re.compile(
    r"^[ \t]*(?:\w+[ \t]*,[ \t]*)*\d\w*(?:[ \t]*,[ \t]*\w+)*[ \t]*=(?!=)|\bfor\s[\w\s,()]+?\sin\b|\bas\s+\w+"
    r"|\blambda\b[\w\s,*]*|\bdef\s+\w+\s*\((?:[^()]|\([^()]*\))*\)",
    re.MULTILINE,
)
_IDLE = r"(?:pass|return(?:\s+\w+)?|break|continue|raise\s+\w+|print\(.*\))"
_CONDITION = re.compile(rf"(?:if|while)\b([^:\n]+):\s*{_IDLE}")
_HANDLER = re.compile(r"try\s*:\s*pass\s*;?\s*except(?:\s+\w+)?\s*:\s*pass")
_ASSIGNMENT = re.compile(r"(\w+)[ \t]*=([^\n]*[^,\n])")
_MOST_LINES = 4


def mend(text: str) -> tuple[str, int, bool]:
    """Return text that compiles, the number of repairs, and whether it compiled before."""
    fault = syntax_fault(text)
    if fault is None:
        mended, repairs = _without_junk_lines(text, _lines_that_hide_junk(text))
        return (text, 0, True) if repairs and syntax_fault(mended) else (mended, repairs, True)
    named, names = _with_valid_names(text)
    stripped, lines = _without_junk_lines(named, range(len(split_lines(named))))
    for mended, repairs in ((stripped, names + lines), (named, names), (textwrap.dedent(stripped), names + lines + 1)):
        if syntax_fault(mended) is None:
            return mended, repairs, False
    raise InvalidArgumentError(
        f"this version of Python does not accept it ({fault}), and mending names and junk lines does not help"
    )


def _with_valid_names(text: str) -> tuple[str, int]:
    """Put a letter in front of each name that starts with a digit, also where a string or a comment repeats it."""
    code = _STRING_OR_COMMENT.sub("''", text)
    bound = words_in(" ".join(re.sub(r"=[^,]*", "", found) for found in _BINDS_A_NUMBER.findall(code)))
    # Digits next to a point belong to a number such as 0.001.
    found = {m[0] for m in _STARTS_WITH_DIGIT.finditer(code) if not (m[0].isdigit() and code[m.start() - 1] == ".")}
    taken, names = words_in(text), {}
    for word in sorted(found):
        if word in bound or not (_ALSO_A_NUMBER.fullmatch(word) or word.isdigit()):
            name = f"l{word}"
            while name in taken:
                name = f"l{name}"
            taken.add(name)
            names[word] = name
    return _STARTS_WITH_DIGIT.sub(lambda word: names.get(word[0], word[0]), text), len(names)


def _lines_that_hide_junk(text: str) -> set[int]:
    """Return the lines, counted from 0, where junk is no syntax error: in a docstring, or as a last parameter."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = ast.parse(text)
    lines: set[int] = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # junk may precede a docstring too
            lines.update(range(node.lineno, (node.end_lineno or 0) - 1))
        elif isinstance(node, (ast.arg, ast.keyword)) and (node.arg or "").startswith("_junk"):
            lines.add(node.lineno - 1)
    return lines


def _without_junk_lines(text: str, candidates: Container[int]) -> tuple[str, int]:
    """Drop whole lines of junk, whatever their indentation. One piece may have landed within another."""
    lines = split_lines(text)
    mentions = Counter(re.findall(r"\w+", text))
    mentions.subtract(found[1] for line in lines if (found := _ASSIGNMENT.fullmatch(line.strip())))
    kept: list[tuple[int, str]] = []
    removed = 0
    for number, line in enumerate(lines):
        kept.append((number, line))
        for length in range(1, min(_MOST_LINES, len(kept)) + 1):
            if kept[-length][0] not in candidates:
                break
            if _is_junk("\n".join(line.strip() for _, line in kept[-length:]), mentions):
                del kept[-length:]
                removed += 1
                break
    return "".join(line for _, line in kept), removed


def _is_junk(piece: str, mentions: Counter[str]) -> bool:
    if piece.startswith("#"):
        return "\n" not in piece and is_filler(piece)
    piece = re.sub(r"[ \t]+#.*", "", piece)
    if found := _CONDITION.fullmatch(piece):
        return (test := constant(found[1])) is not None and not test[0]
    if found := _ASSIGNMENT.fullmatch(piece):
        is_idle = JUNK_VARIABLE.fullmatch(found[1]) or (is_lookalike(found[1]) and "range(0)" in found[2])
        return bool(is_idle) and not mentions[found[1]] and constant(found[2]) is not None
    return _HANDLER.fullmatch(piece) is not None
