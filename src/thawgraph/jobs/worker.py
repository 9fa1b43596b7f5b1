"""Take a chunk of rows from their raw form to the bytes of their answers, and find the rows that fail."""

from __future__ import annotations

import base64
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, InvalidArgumentError, OutOfRangeError, UnsupportedError
from thawgraph.jobs import feeds
from thawgraph.jobs.binary_sources import Images, Records
from thawgraph.jobs.encoding import ENCODERS, Encoded, encode_no_rows
from thawgraph.jobs.mapping import Wiring
from thawgraph.jobs.options import JobOptions
from thawgraph.jobs.source import Column, Rows, Source
from thawgraph.model.independence import agree, keeps_state, mixing_reason
from thawgraph.model.model import Model
from thawgraph.reading.images import image_axes

_T = TypeVar("_T")


class Chunk(NamedTuple):
    source: int
    rows: Rows


class BadRow(NamedTuple):
    message: str  # which names the place
    entry: bytes  # its line in the file of bad rows


class Batch(NamedTuple):
    rows: Rows
    keys: dict[str, Column]
    feeds: dict[str, Array]  # by tensor name

    def part(self, start: int, stop: int) -> Batch:
        keys, arrays = ({name: each[start:stop] for name, each in side.items()} for side in (self.keys, self.feeds))
        return Batch(self.rows.part(start, stop), keys, arrays)


Result: TypeAlias = list[Encoded | BadRow]  # in the order of the rows


class Worker:
    """It pickles with its model, so the same object serves in this process and on a cluster."""

    def __init__(self, model: Model, wiring: Wiring, sources: Sequence[Source], options: JobOptions) -> None:
        self._model, self._wiring, self._sources, self._options = model, wiring, sources, options
        self._layouts = [wiring.layout(source) for source in sources]
        self._names = [layout.names for layout in self._layouts]
        for source, layout in zip(sources, self._layouts, strict=True):
            if layout.keys != self._layouts[0].keys:
                raise FeedError(
                    f"{source.title} has the keys {layout.keys}, unlike {sources[0].title}. Name them with --key"
                )
        shapes = [each.shape for each in wiring.inputs.values()]
        has_pixels = any(isinstance(s, Images) for s in sources) and not self._takes_text()
        lacks_batch = any(shape.dims == () or (has_pixels and "N" not in image_axes(shape, "file")) for shape in shapes)
        self._row_by_row = options.row_by_row or lacks_batch
        self._outputs = list(wiring.outputs.values())
        fed = [*(each.tensor for each in wiring.inputs.values()), *wiring.constants]
        self.keeps_state = keeps_state(model, self._outputs, fed)
        self.scales_pixels = has_pixels and any(each.dtype.is_floating for each in wiring.inputs.values())
        self._is_checked = self.keeps_state or self._row_by_row or model._session.options.precision == "int8"

    def _takes_text(self) -> bool:
        return all(each.dtype is dtypes.string for each in self._wiring.inputs.values())

    @property
    def reading(self) -> tuple[Sequence[Source], list[list[str]], int]:
        """The arguments of `read_chunks`, which need no model."""
        return self._sources, self._names, self._wiring.batch_size

    def limit_threads(self, threads: int) -> None:
        """Share a machine with other workers, unless the model was loaded with a number. Call it before any run."""
        session = self._model._session
        session.options = dataclasses.replace(session.options, threads=session.options.threads or threads)

    def prepare(self, chunk: Chunk) -> tuple[int, list[Batch | BadRow]]:
        """Decode a chunk. Any number of threads may do so at once."""

        def attempt(start: int, stop: int) -> Batch:
            return self._batch(chunk.source, chunk.rows.part(start, stop))

        return chunk.source, list(self._sorted_out(chunk.source, chunk.rows, attempt, (ValueError,)))

    def finish(self, prepared: tuple[int, list[Batch | BadRow]]) -> Result:
        """Run the model, and encode its answers."""
        source, batches = prepared
        pieces: Result = []
        for batch in batches:
            pieces += [batch] if isinstance(batch, BadRow) else self._answered(source, batch)
        return pieces

    def no_rows(self) -> Result:
        """Return the output of a job whose inputs are empty, with the columns that the signature lets one expect."""
        options, outputs = self._options, {}
        for key in self._wiring.outputs:
            spec = self._model.outputs.get(key)
            is_whole = self._row_by_row and key not in self._wiring.single_outputs
            sizes = spec.shape[0 if is_whole else 1 :] if spec and spec.shape else ()
            outputs[key] = np.empty((0, *(size or 1 for size in sizes)), spec.dtype if spec else np.float32)
        keys = self._layouts[0].keys if self._layouts else options.keys
        return [encode_no_rows(options.output_format, keys, outputs, options.raw_text)]

    def _answered(self, source: int, batch: Batch) -> Iterator[Encoded | BadRow]:
        def attempt(start: int, stop: int) -> tuple[Batch, dict[str, Array]]:
            part = batch.part(start, stop)
            return part, self._run_alone(part) if self._row_by_row else self._run_checked(part)

        step = 1 if self._row_by_row else self._wiring.fixed_size
        for found in self._sorted_out(source, batch.rows, attempt, (InvalidArgumentError, OutOfRangeError), step):
            if isinstance(found, BadRow):
                yield found
            else:
                yield ENCODERS[self._options.output_format](found[0].keys, found[1], self._options.raw_text)

    def _sorted_out(
        self,
        source: int,
        rows: Rows,
        attempt: Callable[[int, int], _T],
        faults: tuple[type[Exception], ...],
        step: int | None = None,
    ) -> Iterator[_T | BadRow]:
        """Halve what fails until each fault has its row. That also parts rows whose shapes make no batch."""
        count = len(rows.lines)
        pending = [(start, min(start + (step or count), count)) for start in range(0, count, step or count)][::-1]
        while pending:
            start, stop = pending.pop()
            try:
                yield attempt(start, stop)
            except faults as error:
                if stop - start == 1:
                    yield _bad_row(self._sources[source], rows.part(start, stop), error)
                else:
                    pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    def _batch(self, index: int, rows: Rows) -> Batch:
        source, layout, arrays = self._sources[index], self._layouts[index], {}
        columns = source.decode(rows, self._names[index])
        for key, each in self._wiring.inputs.items():
            if key in layout.features:
                values = feeds.examples(columns, layout.features[key], each, source.is_text)
            elif each.dtype is not dtypes.string and feeds.holds_files(first := columns[layout.columns[key][0]]):
                values = feeds.images(first, each, self._options, "N" in image_axes(each.shape, "file"))
            elif each.takes_base64 and isinstance(source, Images) and layout.columns[key] == ["image"]:
                values = np.array(list(map(base64.urlsafe_b64encode, columns["image"])), object)
            else:
                values = feeds.row_values(columns, layout.columns[key], each.dtype, source.is_text)
            arrays[each.tensor] = (feeds.as_whole_inputs if self._row_by_row else feeds.as_batch)(key, values, each)
        columns = {"_file": source.files(rows), "_line": list(rows.lines), **columns}
        keys = {name: columns[name] for name in layout.keys}
        if isinstance(source, Records):  # where every feature is a list
            keys = {name: list(map(feeds.unlisted, column)) for name, column in keys.items()}
        return Batch(rows, keys, arrays)

    def _call(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        results = self._model.run(self._outputs, {**arrays, **self._wiring.constants})
        if any(result is None for result in results):
            raise UnsupportedError(f"one of {self._outputs} is an operation without a value. Fetch tensors only")
        return dict(zip(self._wiring.outputs, results, strict=True))

    def _run_alone(self, row: Batch) -> dict[str, Array]:
        results = self._call({name: array[0, ...] for name, array in row.feeds.items()})
        return {key: array if key in self._wiring.single_outputs else array[None] for key, array in results.items()}

    def _run(self, batch: Batch) -> dict[str, Array]:
        count, arrays = len(batch.rows.lines), batch.feeds
        if (size := self._wiring.fixed_size or count) > count:
            arrays = {name: array[np.arange(size).clip(max=count - 1)] for name, array in arrays.items()}
        results = self._call(arrays)
        if odd := next((key for key, array in results.items() if array.shape[:1] != (size,)), None):
            raise UnsupportedError(
                f"the output {odd!r} has shape {list(results[odd].shape)} for {size} rows, so it cannot be shared out. "
                "Choose other outputs with --fetch, or give --row-by-row"
            )
        return {key: array[:count] for key, array in results.items()}

    def _run_checked(self, batch: Batch) -> dict[str, Array]:
        """Where the graph hints that rows affect each other, see whether the first batch bears that out."""
        results = self._run(batch)
        if not self._is_checked and len(batch.rows.lines) > 1:
            if reason := mixing_reason(self._model, self._outputs, batch.feeds | self._wiring.constants):
                for row in (0, len(batch.rows.lines) - 1):
                    alone = self._run(batch.part(row, row + 1))
                    if not all(agree(results[key][row : row + 1], alone[key]) for key in results):
                        raise UnsupportedError(
                            f"a row gets another answer in a batch than alone ({reason}). Give --batch-size 1"
                        )
            self._is_checked = True
        return results


def read_chunks(sources: Sequence[Source], names: Sequence[Sequence[str]], size: int) -> Iterator[Chunk]:
    for index, source in enumerate(sources):
        for rows in source.read(size, names[index]):
            yield Chunk(index, rows)


def _bad_row(source: Source, row: Rows, error: Exception) -> BadRow:
    entry = {"file": source.files(row)[0], "line": row.lines[0], "error": str(error), "text": source.text(row)}
    return BadRow(f"{source.place(row)}: {error}", json.dumps(entry).encode() + b"\n")
