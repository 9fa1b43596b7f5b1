"""Sessions that initialise or restore themselves, run the input queues, and call hooks around each step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from thawgraph.errors import UnsupportedError
from thawgraph.v1._core.errors import OutOfRangeError
from thawgraph.v1._core.graph import Graph
from thawgraph.v1._core.protos import RunMetadata, RunOptions
from thawgraph.v1._core.session import Session
from thawgraph.v1._data.coordinator import Coordinator
from thawgraph.v1._data.queue_runners import start_queue_runners
from thawgraph.v1._training.hook import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues
from thawgraph.v1._training.hooks import CheckpointSaverHook, StepCounterHook, SummarySaverHook
from thawgraph.v1._training.scaffold import ChiefSessionCreator, Scaffold

_UNSET: Any = object()


class MonitoredSession:
    """Leaving its `with` block on an `OutOfRangeError`, as at the end of the input, is a normal end."""

    def __init__(
        self,
        session_creator: Any = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._hooks, self._grace, self._should_stop = list(hooks or ()), stop_grace_period_secs, False
        for hook in self._hooks:
            hook.begin()
        # To save by hand, programs reach the plain session through this private name, or through `_tf_sess`.
        self._sess: Session = (session_creator or ChiefSessionCreator()).create_session()
        self._coordinator = Coordinator((OutOfRangeError, StopIteration))
        start_queue_runners(self._sess, self._coordinator)
        for hook in self._hooks:
            hook.after_create_session(self._sess, self._coordinator)

    @property
    def graph(self) -> Graph:
        return self._sess.graph

    def _tf_sess(self) -> Session:
        return self._sess

    def should_stop(self) -> bool:
        """Whether a hook or an input thread has asked to stop."""
        return self._should_stop or self._sess._closed or self._coordinator.should_stop()

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """`Session.run`, together with what the hooks ask for."""
        self._coordinator.raise_requested_exception()
        if self._should_stop:
            raise RuntimeError("run was called although should_stop() is true")
        context, feeds = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess), dict(feed_dict or {})
        requests = [hook.before_run(context) or SessionRunArgs(None) for hook in self._hooks]
        options = _widest([options, *(request.options for request in requests)])
        run_metadata = RunMetadata() if run_metadata is None else run_metadata
        for request in requests:
            if twice := feeds.keys() & (request.feed_dict or {}).keys():
                raise RuntimeError(f"{twice} is fed both by a hook and by another hook or the caller")
            feeds.update(request.feed_dict or {})
        extra = {index: request.fetches for index, request in enumerate(requests) if request.fetches is not None}
        results, extra_results = self._sess.run((fetches, extra), feeds, options, run_metadata)
        for index, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(extra_results.get(index), options, run_metadata))
        self._should_stop = context.stop_requested
        return results

    def close(self) -> None:
        self._close(failed=False)

    def _close(self, failed: bool) -> None:
        if self._sess._closed:
            raise RuntimeError("the session is closed already")
        try:
            for hook in () if failed else self._hooks:
                hook.end(self._sess)
        finally:
            self._coordinator.request_stop()
            try:
                self._coordinator.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)
            finally:
                self._sess.close()
                self.graph._unsafe_unfinalize()

    def __enter__(self) -> MonitoredSession:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        is_normal = kind is None or issubclass(kind, OutOfRangeError | StopIteration)
        self._close(failed=not is_normal)
        return is_normal


def _widest(options: Sequence[Any]) -> Any:
    """Return the `RunOptions` that trace and wait as much as any of these do. Some may be None."""
    fields = ("trace_level", "timeout_in_ms")
    return RunOptions(**{field: max(getattr(each, field, 0) for each in options) for field in fields})


class SingularMonitoredSession(MonitoredSession):
    """A monitored session that gives access to the plain one."""

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: str | None = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Session:
        return self._sess


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: str | None = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: Any = _UNSET,
    save_summaries_steps: Any = _UNSET,
    save_summaries_secs: Any = _UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = _UNSET,
    summary_dir: str | None = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """Return a session that resumes from `checkpoint_dir`, and writes checkpoints and summaries there."""
    if not is_chief:
        raise UnsupportedError("there is no chief to wait for: thawgraph trains in one process. Use is_chief=True")
    scaffold, summary_dir = scaffold or Scaffold(), summary_dir or checkpoint_dir
    standard = list(chief_only_hooks or ())
    if summary_dir and log_step_count_steps:
        standard.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
    steps, seconds = _either(save_summaries_steps, save_summaries_secs, default=100)
    if summary_dir and (steps or seconds):
        standard.append(SummarySaverHook(steps, seconds, summary_dir, scaffold=scaffold))
    seconds, steps = _either(save_checkpoint_secs, save_checkpoint_steps, default=600)
    if checkpoint_dir and (steps or seconds):
        standard.append(
            CheckpointSaverHook(checkpoint_dir, seconds, steps, scaffold=scaffold, save_graph_def=save_graph_def)
        )
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*standard, *(hooks or ())], stop_grace_period_secs)


def _either(usual: Any, other: Any, default: int) -> tuple[Any, Any]:
    if usual is _UNSET and other is _UNSET:
        return default, None
    return (None if usual is _UNSET else usual or None), (None if other is _UNSET else other or None)
