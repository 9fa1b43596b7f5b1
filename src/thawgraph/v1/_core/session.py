"""`Session`: runs parts of a graph, and holds the values of its variables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any

from thawgraph.errors import ThawgraphError, UnsupportedError
from thawgraph.limits import Budget, Limits, checked
from thawgraph.runtime import session as runtime
from thawgraph.runtime.garbage import note_dropped
from thawgraph.runtime.options import Engine, Options
from thawgraph.v1._core import settings
from thawgraph.v1._core.access import SessionState
from thawgraph.v1._core.errors import InvalidArgumentError, translate
from thawgraph.v1._core.fetches import Arrange, read_feeds, read_fetches
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.partial_runs import PartialRun
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._core.threads import defaults, pushed
from thawgraph.v1._platform.hardware import Device

if TYPE_CHECKING:
    from thawgraph.tools.watching.calls import Call

_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"
_Folders = Iterable[str | os.PathLike[str]]


def _timeout(message: Any, field: str) -> float | None:
    return max(getattr(message, field, 0), 0) / 1000 or None


class Session:
    """Many threads may run one session.

    `allow` names folders in which nodes that were imported from a file may read and write. `engine` and `limits`
    are as in `thawgraph.load`. Of `config`, only `intra_op_parallelism_threads` and `operation_timeout_in_ms` have an
    effect. A timeout is a deadline for the run, as `Limits.seconds` is.
    """

    def __init__(
        self,
        target: str = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        allow: _Folders = (),
        engine: Engine | None = None,
        limits: Limits | None = None,
    ) -> None:
        if not isinstance(target, str | bytes | None) or not isinstance(graph, Graph | None):
            raise TypeError("a Session takes a target string, then graph= and config=")
        if config is not None and not hasattr(config, "allow_soft_placement"):
            raise TypeError(f"config must be a tf.ConfigProto, not {type(config).__name__}")
        if target not in ("", b"", None, "local"):
            raise UnsupportedError(f"cannot connect to {target!r}: a session runs in this process only")
        self._graph = get_default_graph() if graph is None else graph
        threads = getattr(config, "intra_op_parallelism_threads", 0)
        self._options = Options(engine=engine or settings.current.engine, threads=threads if threads > 0 else None)
        folders = [allow] if isinstance(allow, str | os.PathLike) else allow
        self._state = SessionState(self._graph, folders, checked(limits or settings.current.limits))
        self._runtime: runtime.Session | None = runtime.Session(self._graph._ir, self._options, self._state)
        self._edits = self._graph._builder.edits
        self._entered: list[ExitStack] = []
        self._state.timeout = _timeout(config, "operation_timeout_in_ms")

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Any:
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> bytes:
        return b""

    @property
    def _closed(self) -> bool:
        return self._runtime is None

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Compute tensors and run operations, nested in any way, and return the results nested alike.

        Where `options` has a `trace_level`, the time of each node is written to `run_metadata.step_stats`.
        """
        session, names, feeds, arrange = self._resolve(fetches, feed_dict)
        try:
            with Budget(self._state.limits, _timeout(options, "timeout_in_ms") or self._state.timeout):
                if run_metadata is not None and options is not None and options.trace_level and names:
                    return arrange(self._run_traced(self._call(session, names, feeds), run_metadata))
                return arrange(session.run(names, feeds) if names else [])
        except (ThawgraphError, OSError, MemoryError) as error:
            node = self._graph._ir.by_name.get(getattr(error, "node", None) or "")
            op = None if node is None else self._graph._operation_of(node)
            failure = translate(error, op)
            if op is not None and op.traceback:
                failure.args = ("{}\nThe operation was made at {}, line {}".format(failure.message, *op.traceback[-1]),)
            raise failure from error.__cause__

    def _resolve(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None
    ) -> tuple[runtime.Session, list[str], dict[str, Any], Arrange]:
        if self._runtime is None:
            raise RuntimeError("the session is closed")
        if not self._graph.version:
            raise RuntimeError("the session's graph is empty. Build the operations in it before running them")
        if self._edits != self._graph._builder.edits:
            self._edits = self._graph._builder.edits
            self._runtime = runtime.Session(self._graph._ir, self._options, self._state)
        elements: dict[Tensor | Operation, int] = {}
        arrange = read_fetches(fetches, self._graph, elements)
        feeds = {tensor.name: array for tensor, array in read_feeds(feed_dict or {}, self._graph)}
        names = [element.name if isinstance(element, Tensor) else f"^{element.name}" for element in elements]
        return self._runtime, names, feeds, arrange

    def _as_call(self, fetches: Any, feed_dict: Mapping[Any, Any] | None) -> Call:
        """Return what `thawgraph.profile` and its kin work on."""
        return self._call(*self._resolve(fetches, feed_dict)[:3])

    def _call(self, session: runtime.Session, names: list[str], feeds: dict[str, Any]) -> Call:
        from thawgraph.tools.watching.calls import Call

        lines = {("", name): stack for name, stack in self._graph._source_lines.items()}
        return Call(session, {name: name for name in names}, feeds, lambda: lines)

    @staticmethod
    def _run_traced(call: Call, run_metadata: Any) -> list[Any]:
        from thawgraph.tools.profiling.profile import traced_run
        from thawgraph.tools.profiling.step_stats import fill_step_stats

        results, profile = traced_run(call)
        run_metadata.Clear()
        fill_step_stats(profile, run_metadata.step_stats, _DEVICE)
        return results

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """Return a function that runs `fetches`, and takes the values of `feed_list` by position."""
        read_fetches(fetches, self._graph, {})
        keys = list(feed_list or ())
        return lambda *values, **options: self.run(fetches, dict(zip(keys, values, strict=True)), **options)

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> PartialRun:
        """Begin a run whose fetches and feeds come in several calls of `partial_run`. Return its handle."""
        return PartialRun(self, fetches, feeds)

    def partial_run(self, handle: PartialRun, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        """Go on with that run. What an earlier call fed or computed keeps its value."""
        if not isinstance(handle, PartialRun) or handle.session is not self:
            raise InvalidArgumentError(None, None, "the handle must come from this session's partial_run_setup")
        return handle.step(fetches, feed_dict or {})

    def list_devices(self) -> list[Device]:
        return [Device(_DEVICE, "CPU")]

    def as_default(self) -> AbstractContextManager[Session]:
        """Make this the session of `eval` and `run` in the calling thread. Leaving does not close it."""
        return pushed(defaults.sessions, self)

    def _granting(self, paths: _Folders, write: bool = True) -> AbstractContextManager[None]:
        """Let imported nodes reach these checkpoint prefixes for a while."""
        return self._state.granting(paths, write)

    def close(self) -> None:
        """Free the variables and plans, and wake whatever waits on a queue."""
        held = self._runtime.held_bytes() if self._runtime else 0
        self._runtime = None
        for resource in list(self._state.resources.values()):
            if hasattr(resource, "cancel"):
                resource.cancel()
        self._state.resources.clear()
        note_dropped(held)

    def _enter(self, with_graph: bool) -> None:
        self._entered.append(stack := ExitStack())
        if with_graph:
            stack.enter_context(self._graph.as_default())
        stack.enter_context(self.as_default())

    def __enter__(self) -> Session:
        self._enter(with_graph=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()
        self.close()


class InteractiveSession(Session):
    """A session that is the default one from when it is made until it is closed."""

    def __init__(
        self,
        target: str = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        allow: _Folders = (),
        engine: Engine | None = None,
        limits: Limits | None = None,
    ) -> None:
        super().__init__(target, graph, config, allow=allow, engine=engine, limits=limits)
        self._enter(with_graph=graph is not None)

    def close(self) -> None:
        super().close()
        while self._entered:
            self._entered.pop().close()
