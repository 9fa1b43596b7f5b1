"""`predict_files`."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from thawgraph import streams
from thawgraph.errors import FailedPreconditionError, FeedError, InvalidArgumentError, UnsupportedError
from thawgraph.extras import import_extra
from thawgraph.formats import ModelSource
from thawgraph.jobs.options import JobOptions
from thawgraph.jobs.source import Source
from thawgraph.model.loading import as_model, files_of
from thawgraph.model.model import Model
from thawgraph.model.pickling import content_digest
from thawgraph.reading import SCALES
from thawgraph.reading.paths import refuse_overwriting
from thawgraph.runtime.options import usable_cores

if TYPE_CHECKING:
    from thawgraph.jobs.worker import Result, Worker

_Path: TypeAlias = str | os.PathLike[str]
_OUTPUT_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_MAX_DECODERS = 8


class JobSummary(NamedTuple):
    rows: int  # in the output
    bad_rows: int  # set aside
    resumed_rows: int  # of both kinds, which an earlier run had done


def predict_files(
    model: Model | ModelSource,
    inputs: _Path | Iterable[_Path],
    output: _Path,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    keys: str | Sequence[str] | None = (),
    fetches: str | Sequence[str] | None = (),
    constants: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    row_by_row: bool = False,
    bad_rows: _Path | None = None,
    restart: bool = False,
    progress: bool = False,
    input_format: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    resize: tuple[int, int] | None = None,
    scale: str | None = None,
    raw_text: bool = False,
    ray: bool | str = False,
    workers: int | None = None,
) -> JobSummary:
    """Stream files through a model into one file, in order and in constant memory. An unfinished job is resumed.

    Args:
        model: a loaded model, or anything that `load` takes.
        inputs: files of CSV, JSON Lines, Parquet, TFRecord, .npy or images; or folders or patterns of them.
        output: a file named .csv, .jsonl or .parquet. It appears when the job is complete.
        columns: by input or feature, the columns that feed it. They may be patterns such as "pixel_*".
        keys: the columns to copy to the output. "_file" and "_line" give each row's origin.
        fetches: the outputs or tensors to write. By default, the model's outputs.
        constants: by input, a value for all rows.
        batch_size: the rows in one run. By default it follows from the inputs' shapes.
        row_by_row: run each row alone, and keep its outputs whole. For models without a batch axis.
        bad_rows: a JSON Lines file for the rows that fail. Without it, the first one stops the job.
        restart: discard what an unfinished job has done.
        progress: show a bar on standard error.
        input_format: "csv", "jsonl", "parquet", "tfrecord", "npy" or "images", where the names do not tell.
        header: whether a CSV file begins with one, where that is not clear.
        skip_rows: the lines of a CSV file to pass over first.
        resize: the width and height for images. By default, the model's.
        scale: the range for pixels: "unit", "signed", "raw", "imagenet" or "caffe".
        raw_text: in CSV, do not guard text that a spreadsheet would run as a formula.
        ray: run on Ray Data: True for the present or a new local cluster, or else a cluster's address.
        workers: the threads that decode rows, or with Ray the processes that hold the model.
    """
    for package in ("pyarrow", "filelock"):
        import_extra(package, "tables")
    from thawgraph.jobs.inputs import open_sources
    from thawgraph.jobs.journal import Journal
    from thawgraph.jobs.mapping import Wiring
    from thawgraph.jobs.worker import BadRow, Worker

    target, rejects = Path(output).expanduser(), None if bad_rows is None else Path(bad_rows).expanduser()
    _check_arguments(target, rejects, scale, {"batch_size": batch_size, "workers": workers}, resize)
    options = JobOptions(
        {name: _several(each) for name, each in (columns or {}).items()},
        _several(keys),
        _several(fetches),
        {name: np.array(value, object).tolist() for name, value in (constants or {}).items()},
        batch_size,
        row_by_row,
        input_format,
        _OUTPUT_FORMATS[target.suffix.lower()],
        header,
        skip_rows,
        resize,
        scale,
        raw_text,
    )
    model, written = as_model(model), [*filter(None, [target, rejects])]
    refuse_overwriting(written, files_of(model))
    wiring = Wiring(model, options)
    sources = open_sources(_several(inputs), wiring.expected_columns, options, written)
    worker = Worker(model, wiring, sources, options)
    if worker.keeps_state and ray:
        raise UnsupportedError(
            "the model keeps state from call to call, which workers cannot share. Run it without Ray"
        )
    if worker.scales_pixels and scale is None:
        warnings.warn("pixels are scaled to 0..1; --scale sets the range that the model was trained on", stacklevel=2)
    journal = Journal(target, _identity(model, sources, options))
    with journal.opened(restart or worker.keeps_state):  # its state died with the earlier run
        earlier = journal.progress
        if earlier.bad_rows and rejects is None:
            raise FailedPreconditionError(f"{target} was begun with --bad-rows. Give that again, or --restart")
        resumed = earlier.rows + earlier.bad_rows
        total = max(sum(source.row_count for source in sources), resumed)
        bar = import_extra("tqdm", "tables").tqdm(total=total, initial=resumed, unit=" rows", disable=not progress)
        with bar, contextlib.closing(_results(worker, earlier.chunks, ray, workers)) as results:
            for result in results:
                if rejects is None and (bad := next((piece for piece in result if isinstance(piece, BadRow)), None)):
                    raise FeedError(f"{bad.message.rstrip('.')}. To set such rows aside, give --bad-rows FILE")
                journal.append(result)
                done = journal.progress.rows + journal.progress.bad_rows
                bar.total = max(bar.total, done)
                bar.update(done - bar.n)
            bar.total = bar.n
        if not journal.progress.chunks:
            journal.append(worker.no_rows())
        summary = JobSummary(journal.progress.rows, journal.progress.bad_rows, resumed)
        all_failed = summary.bad_rows > 0 and not summary.rows
        journal.publish(options.output_format == "parquet", rejects, keeps_output=all_failed)
    if all_failed:
        raise FeedError(f"every row failed, so {target} was not written. The reasons are in {rejects}")
    return summary


def _several(given: Any) -> tuple[str, ...]:
    return tuple(map(os.fsdecode, [given] if isinstance(given, str | os.PathLike) else () if given is None else given))


def _check_arguments(
    target: Path, rejects: Path | None, scale: str | None, counts: Mapping[str, int | None], resize: Any
) -> None:
    if target.suffix.lower() not in _OUTPUT_FORMATS:
        raise InvalidArgumentError(f"the output {target} must be named .csv, .jsonl or .parquet")
    if rejects and (rejects.resolve() == target.resolve() or rejects.is_dir() or not rejects.parent.is_dir()):
        raise InvalidArgumentError(f"bad rows need a file of their own in a folder that exists, which {rejects} is not")
    if scale not in (None, *SCALES):
        raise InvalidArgumentError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}")
    if resize is not None and not (np.shape(resize) == (2,) and min(resize) > 0):
        raise InvalidArgumentError(f"resize must be a width and a height, such as (320, 240), not {resize!r}")
    for name, count in counts.items():
        streams.require_positive(name, 1 if count is None else count)


def _identity(model: Model, sources: Sequence[Source], options: JobOptions) -> dict[str, str]:
    files = hashlib.sha256()
    for source in sources:
        files.update(repr(source.title).encode())
        for path in source.paths():
            with contextlib.suppress(OSError):  # such an image is a bad row
                files.update(repr((str(path), path.stat().st_size, path.stat().st_mtime_ns)).encode())
    settings = repr((options, model._signature_key, model._session.options.precision))
    return {
        "inputs": files.hexdigest(),
        "model files": content_digest(model),
        "options": hashlib.sha256(settings.encode()).hexdigest(),
    }


def _results(worker: Worker, skipped: int, ray: bool | str, workers: int | None) -> Generator[Result, None, None]:
    from thawgraph.jobs.worker import read_chunks

    if ray:
        from thawgraph.jobs.cluster import results_on_ray

        yield from results_on_ray(worker, skipped, None if ray is True else ray, workers)
        return
    chunks = itertools.islice(read_chunks(*worker.reading), skipped, None)
    decoders = workers or min(max(usable_cores() // 2, 1), _MAX_DECODERS)
    with contextlib.closing(streams.prefetched(streams.mapped(worker.prepare, chunks, decoders), 2)) as prepared:
        yield from map(worker.finish, prepared)
