"""`thawgraph.annotate_source_against_profile`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from thawgraph.tools.arguments import pattern
from thawgraph.tools.profiling.results import NodeProfile


class LineProfile(NamedTuple):
    """The sums over the nodes that one line of source made. Times are in seconds."""

    op_time: float
    total_time: float
    node_count: int
    execution_count: int


def annotate_source_against_profile(
    profile_data: Iterable[NodeProfile],
    source_file_path: str | os.PathLike[str],
    node_name_filter: str | None = None,
    op_type_filter: str | None = None,
    min_line: int | None = None,
    max_line: int | None = None,
) -> dict[int, LineProfile]:
    """Return the sums for each line of a file that made nodes, by line number from 1.

    A node counts for one line: the innermost of its stack that lies in this file.

    Args:
        profile_data: what `profile` returned, or some of its nodes. A node that is given twice is one node.
        source_file_path: the file. It also stands for a recorded file of its name that no longer exists.
        node_name_filter: a regular expression that a node's name must match at its start.
        op_type_filter: a regular expression that a node's op type must match at its start.
        min_line: the first line to report.
        max_line: the line before which to stop.
    """
    name_pattern = pattern(node_name_filter or "", "node_name_filter")
    op_pattern = pattern(op_type_filter or "", "op_type_filter")
    nodes = list(profile_data)
    files = _recorded_as(source_file_path, {file for node in nodes for file, _ in node.stack})
    by_line: dict[int, list[NodeProfile]] = {}
    for node in nodes:
        if name_pattern.match(node.name) and op_pattern.match(node.op):
            line = next((line for file, line in node.stack if file in files), None)
            if line and (min_line is None or line >= min_line) and (max_line is None or line < max_line):
                by_line.setdefault(line, []).append(node)
    return {
        line: LineProfile(
            sum(node.op_time for node in made),
            sum(node.total_time for node in made),
            len({node.name for node in made}),
            sum(node.execution_count for node in made),
        )
        for line, made in sorted(by_line.items())
    }


def _recorded_as(path: str | os.PathLike[str], recorded: set[str]) -> set[str]:
    """A model saved on another machine has that machine's paths. Of those, take the one that ends most like ours."""
    wanted = _normal(os.path.expanduser(path))
    if same := {file for file in recorded if "\0" not in file and _normal(file) == wanted}:
        return same
    likeness = {file: _common_ending(file, wanted) for file in recorded if not os.path.exists(file)}
    most = max(likeness.values(), default=0)
    best = [file for file, parts in likeness.items() if parts == most > 0]
    return set(best) if len(best) == 1 else set()


def _normal(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _common_ending(one: str, other: str) -> int:
    backwards = [os.path.normcase(path).replace("\\", "/").split("/")[::-1] for path in (one, other)]
    return next((i for i, (a, b) in enumerate(zip(*backwards, strict=False)) if a != b), min(map(len, backwards)))
