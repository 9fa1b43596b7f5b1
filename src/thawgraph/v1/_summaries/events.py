"""Event files: TFRecord files of `Event` messages, which grow while TensorBoard reads them."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, ClassVar

from thawgraph.formats.records import RecordWriter
from thawgraph.proto import message_class
from thawgraph.v1._core.errors import translated
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._data.records import tf_record_iterator

Event = message_class("Event")
HistogramProto = message_class("HistogramProto")
SessionLog = message_class("SessionLog")
Summary = message_class("Summary")
SummaryMetadata = message_class("SummaryMetadata")

_Path = str | os.PathLike[str]


def _definition(graph: Any, graph_def: Any) -> Any:
    if graph is not None and graph_def is not None:
        raise ValueError("add_graph takes a graph or a graph_def, not both")
    given = graph_def if graph is None else graph
    definition = given.as_graph_def(add_shapes=True) if isinstance(given, Graph) else given
    if not hasattr(definition, "node"):
        raise TypeError(f"expected a Graph or a GraphDef, but got {given!r:.60}")
    return definition


class FileWriter:
    """Writes a new event file in `logdir`. Each event is in the file at once, so there is no queue to tune."""

    def __init__(
        self,
        logdir: _Path,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir, self._suffix = os.fsdecode(logdir), filename_suffix or ""
        self._lock = threading.Lock()
        self._run_tags: set[str] = set()
        self._described_tags: set[str] = set()
        self._open()
        if graph is not None or graph_def is not None:
            self.add_graph(definition := _definition(graph, graph_def))
            self.add_meta_graph(message_class("MetaGraphDef")(graph_def=definition))

    def _open(self) -> None:
        with translated():
            os.makedirs(self._logdir, exist_ok=True)
            for second in itertools.count(int(time.time())):  # TensorBoard reads the files in the order of their names
                with contextlib.suppress(FileExistsError):  # another writer's, perhaps of another process
                    self._writer = RecordWriter(open(self._path(second), "xb"))  # noqa: SIM115 (`close` closes it)
                    break
        self._finish = weakref.finalize(self, self._writer.close)
        self._add(None, file_version="brain.Event:2")

    def _path(self, second: int) -> str:
        return os.path.join(self._logdir, f"events.out.tfevents.{second}.{platform.node()}{self._suffix}")

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        """Append an `Event` as it is."""
        with self._lock, translated():
            if self._finish.alive:
                self._writer.write(event.SerializeToString())
                self._writer.flush()
            else:
                warnings.warn("the FileWriter is closed, and drops events until reopen() is called", stacklevel=2)

    def _add(self, step: Any, **contents: Any) -> None:
        self.add_event(Event(wall_time=time.time(), step=None if step is None else int(step), **contents))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Append a `Summary`, or the bytes that a summary op gave."""
        if not isinstance(summary, bytes) and not hasattr(summary, "SerializeToString"):
            raise TypeError(f"expected a Summary or its bytes, but got {summary!r:.60}. Run the summary op first")
        copy = Summary.FromString(summary if isinstance(summary, bytes) else summary.SerializeToString())
        for value in copy.value:
            if value.tag in self._described_tags:  # TensorBoard keeps a tag's first metadata
                value.ClearField("metadata")
            self._described_tags.add(value.tag)
        self._add(global_step, summary=copy)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Append a `Graph` or a `GraphDef`."""
        self._add(global_step, graph_def=_definition(graph, graph_def).SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        self._add(global_step, meta_graph_def=meta_graph_def.SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Append a `RunMetadata` under a tag that this writer has not used yet."""
        if tag in self._run_tags:
            raise ValueError(f"the tag {tag!r} already names other run metadata")
        self._run_tags.add(tag)
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": run_metadata.SerializeToString()})

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=session_log)

    def flush(self) -> None:
        """Return once an event that another thread is adding is in the file too."""
        with self._lock:
            pass

    def close(self) -> None:
        with self._lock, translated():
            self._finish()

    def reopen(self) -> None:
        """Start another file, if this writer is closed."""
        if not self._finish.alive:
            self._open()

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileWriterCache:
    """One writer for each folder, for the parts of a program to share."""

    _writers: ClassVar[dict[str, FileWriter]] = {}
    _lock = threading.Lock()

    @staticmethod
    def get(logdir: _Path) -> FileWriter:
        """Return the folder's writer. A new one starts with the default graph."""
        with FileWriterCache._lock:
            if (key := os.fspath(logdir)) not in FileWriterCache._writers:
                FileWriterCache._writers[key] = FileWriter(logdir, get_default_graph())
            return FileWriterCache._writers[key]

    @staticmethod
    def clear() -> None:
        """Close and forget all writers."""
        with FileWriterCache._lock:
            while FileWriterCache._writers:
                FileWriterCache._writers.popitem()[1].close()


def summary_iterator(path: _Path) -> Iterator[Any]:
    """Return an iterator over the `Event`s of a file."""
    return map(Event.FromString, tf_record_iterator(path))
