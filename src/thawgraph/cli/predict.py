"""`thawgraph predict`."""

from __future__ import annotations

import argparse
import sys

from thawgraph.cli.opening import names_in, open_model
from thawgraph.cli.text import counted, note, show, show_json
from thawgraph.jobs.predict import predict_files

_SAME_NAMES = (
    *("batch_size", "row_by_row", "bad_rows", "restart", "input_format", "header"),
    *("resize", "scale", "raw_text", "ray", "workers"),
)


def main(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    columns: dict[str, list[str]] = {}
    for name, text in arguments.columns:
        columns.setdefault(name, []).extend(text.split(","))
    try:
        summary = predict_files(
            model.lift_batch() if arguments.lift_batch else model,
            arguments.inputs,
            arguments.output,
            columns=columns,
            keys=arguments.key,
            fetches=names_in(arguments.fetch, model),
            constants=dict(arguments.constants),
            skip_rows=arguments.skip_rows or 0,
            progress=sys.stderr.isatty() if arguments.progress is None else arguments.progress,
            **{name: getattr(arguments, name) for name in _SAME_NAMES},
        )
    except KeyboardInterrupt:
        note("interrupted. The same command resumes the job")
        raise
    if arguments.json:
        show_json({"path": arguments.output, **summary._asdict()})
        return
    resumed = f", after resuming at row {summary.resumed_rows + 1:,}" if summary.resumed_rows else ""
    show([f"Wrote {arguments.output}: {counted(summary.rows, 'row')}{resumed}"])
    if summary.bad_rows:
        note(f"set {counted(summary.bad_rows, 'bad row')} aside in {arguments.bad_rows}")
