"""`thawgraph profile`."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from thawgraph.cli.call import prepare_call
from thawgraph.cli.text import counted, show, show_json, table
from thawgraph.errors import InvalidArgumentError, NotFoundError
from thawgraph.formats.files import listing, read_file
from thawgraph.tools.profiling.profile import profile
from thawgraph.tools.profiling.results import GroupProfile, NodeProfile, Profile
from thawgraph.tools.profiling.source_lines import LineProfile, annotate_source_against_profile


def main(arguments: argparse.Namespace) -> None:
    selection = arguments.node_filter, arguments.op_filter, arguments.min_line, arguments.max_line
    if arguments.source is None and any(option is not None for option in selection):
        raise InvalidArgumentError("--node-filter, --op-filter, --min-line and --max-line go with --source FILE")
    source = [] if arguments.source is None else bytes(read_file(Path(arguments.source))).splitlines()
    model, fetches, feeds = prepare_call(arguments, generates=True)
    found = profile(model, feeds, fetches, runs=arguments.runs, trace=arguments.trace)
    lines = None if arguments.source is None else _annotations(found, arguments.source, selection)
    groups = {"op": found.by_op(), "scope": found.by_scope(arguments.depth)}
    if arguments.json:
        report = {"seconds": found.seconds, "runs": found.runs, "nodes": list(map(dataclasses.asdict, found.nodes))}
        report |= {f"{kind}s": [row._asdict() for row in rows] for kind, rows in groups.items()}
        show_json(report if lines is None else report | {"lines": {n: row._asdict() for n, row in lines.items()}})
        return
    flops = _amount(sum(node.flops for node in found.nodes))
    show([f"One run: {_time(found.seconds)} us, {flops} FLOPs, the fastest of {counted(found.runs, 'run')}"])
    if lines is not None:
        show(["", *_listing(source, lines, arguments.min_line, arguments.max_line)])
    for kind in arguments.by or (("node", "op", "scope") if lines is None else ()):
        show(["", *_table(kind, found.nodes if kind == "node" else groups[kind], arguments.top)])
    if arguments.trace:
        show(["", f"Wrote {arguments.trace}"])


def _annotations(
    found: Profile, path: str, selection: tuple[str | None, str | None, int | None, int | None]
) -> dict[int, LineProfile]:
    files = sorted({file for node in found.nodes for file, _ in node.stack})
    if not files:
        raise NotFoundError("the model holds no source lines. Save it with save_debug_info=True")
    if not annotate_source_against_profile(found, path):
        raise NotFoundError(f"no node that ran was made in {path}. The model names {listing(files)}")
    return annotate_source_against_profile(found, path, *selection)


def _table(kind: str, rows: Sequence[NodeProfile | GroupProfile], top: int) -> list[str]:
    whole = sum(row.op_time for row in rows) or 1.0
    labels = ["op", "engine", "node"] if kind == "node" else [kind]
    cells = [["time us", "share", "executions", "FLOPs", "output", "weights", *labels]]
    for row in rows[: top or None]:
        numbers = [_time(row.op_time), f"{row.op_time / whole:.1%}", f"{row.execution_count:,}", _amount(row.flops)]
        numbers += [_amount(row.output_bytes, "B"), _amount(row.weight_bytes, "B")]
        if isinstance(row, NodeProfile):
            cells.append([*numbers, row.op, row.engine, row.name + " (fused)" * bool(row.fused_into)])
        else:
            cells.append([*numbers, f"{row.name or '(top)'} ({counted(row.node_count, 'node')})"])
    return table(cells, indent="", numeric=6) + [f"  and {len(rows) - top:,} more"] * (0 < top < len(rows))


def _listing(source: Sequence[bytes], lines: Mapping[int, LineProfile], low: int | None, end: int | None) -> list[str]:
    cells = [["op us", "total us", "nodes", "executions", "line", ""]]
    for number, text in list(enumerate(source, 1))[(low or 1) - 1 : None if end is None else end - 1]:
        numbers = [""] * 4
        if row := lines.get(number):
            numbers = [_time(row.op_time), _time(row.total_time), f"{row.node_count:,}", f"{row.execution_count:,}"]
        cells.append([*numbers, str(number), text.decode(errors="replace").expandtabs(4)])
    return table(cells, indent="", numeric=5)


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f}"


def _amount(value: float, unit: str = "") -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}".rstrip()
