"""`Supervisor`, which came before monitored sessions: it saves and writes summaries from threads of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from thawgraph.errors import UnsupportedError
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.session import Session
from thawgraph.v1._data.coordinator import Coordinator
from thawgraph.v1._data.queue_runners import start_queue_runners
from thawgraph.v1._saving.files import write_graph
from thawgraph.v1._summaries.events import FileWriter, SessionLog
from thawgraph.v1._training.scaffold import ChiefSessionCreator, Scaffold
from thawgraph.v1._variables.listing import get_global_step


class Supervisor:
    """For each part, 0 means the default and None means none."""

    USE_DEFAULT = 0

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = 0,
        ready_for_local_init_op: Any = 0,
        is_chief: bool = True,
        init_op: Any = 0,
        init_feed_dict: Any = None,
        local_init_op: Any = 0,
        logdir: str | None = None,
        summary_op: Any = 0,
        saver: Any = 0,
        global_step: Any = 0,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: Any = None,
        summary_writer: Any = 0,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        if not is_chief or session_manager is not None:
            raise UnsupportedError("thawgraph trains in one process: use is_chief=True, and no session_manager")
        self._graph, self._logdir, self._grace = graph or get_default_graph(), logdir, stop_grace_secs
        self.coord, self.is_chief = Coordinator(), True
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        self.save_path = logdir and os.path.join(logdir, checkpoint_basename)
        given = {"ready_op": ready_op, "init_op": init_op, "local_init_op": local_init_op}
        parts: dict[str, Any] = {
            key: None if _is_default(op) else () if op is None else op for key, op in given.items()
        }
        with self._graph.as_default():
            self._scaffold = Scaffold(init_feed_dict=init_feed_dict, saver=saver or None, **parts)
            self._scaffold.init_fn = (lambda scaffold, session: init_fn(session)) if init_fn else None
            self._scaffold.finalize()
            self.global_step = get_global_step() if _is_default(global_step) else global_step
        self.init_op, self.init_feed_dict = None if init_op is None else self._scaffold.init_op, init_feed_dict
        self.ready_op = None if ready_op is None else self._scaffold.ready_op
        self.saver = None if saver is None else self._scaffold.saver
        self.summary_op = self._scaffold.summary_op if _is_default(summary_op) else summary_op
        self.summary_writer = (
            (FileWriter(logdir) if logdir else None) if _is_default(summary_writer) else summary_writer
        )

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        """Return a session that is restored from `logdir`, or else initialised."""
        self.coord.clear_stop()
        with self._graph.as_default():
            folder = None if self.saver is None else self._logdir
            session = ChiefSessionCreator(self._scaffold, master, config, folder).create_session()
        if self._logdir:
            write_graph(self._graph.as_graph_def(add_shapes=True), self._logdir, "graph.pbtxt")
        if self.summary_writer is not None:
            self.summary_writer.reopen()
            self.summary_writer.add_graph(self._graph)
        if start_standard_services:
            self.start_standard_services(session)
            self.start_queue_runners(session)
        return session

    def start_standard_services(self, sess: Session) -> list[threading.Thread]:
        """Start the threads that save and that write summaries."""
        if self.summary_writer is not None and self.global_step is not None:
            self.summary_writer.add_session_log(SessionLog(status=SessionLog.START), sess.run(self.global_step))
        threads = []
        if self.save_summaries_secs and self.summary_writer is not None and self.summary_op is not None:
            threads.append(
                self.loop(self.save_summaries_secs, lambda: self.summary_computed(sess, sess.run(self.summary_op)))
            )
        if self.save_model_secs and self.save_path and self.saver is not None:
            threads.append(self.loop(self.save_model_secs, self.saver.save, (sess, self.save_path, self.global_step)))
        return threads

    def start_queue_runners(self, sess: Session, queue_runners: Any = None) -> list[threading.Thread]:
        if queue_runners is None:
            return start_queue_runners(sess, self.coord)
        return [thread for runner in queue_runners for thread in runner.create_threads(sess, self.coord, True, True)]

    def loop(
        self, timer_interval_secs: float | None, target: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> threading.Thread:
        """Call `target` on a thread, now and at each interval, until the supervisor stops."""

        def repeat() -> None:
            with self.coord.stop_on_exception():
                target(*(args or ()), **(kwargs or {}))
                while not self.coord.wait_for_stop(timer_interval_secs or 0):
                    target(*(args or ()), **(kwargs or {}))

        self.coord.register_thread(thread := threading.Thread(target=repeat, daemon=True))
        thread.start()
        return thread

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        if self.summary_writer is None:
            raise RuntimeError("writing a summary needs a logdir or a summary_writer")
        is_implied = global_step is None and self.global_step is not None
        self.summary_writer.add_summary(summary, sess.run(self.global_step) if is_implied else global_step)

    def should_stop(self) -> bool:
        return self.coord.should_stop()

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    def stop_on_exception(self) -> Any:
        return self.coord.stop_on_exception()

    def stop(self, threads: Any = None, close_summary_writer: bool = True, ignore_live_threads: bool = False) -> None:
        """End the threads, and raise the first error that any of them met."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer is not None:
                self.summary_writer.close()

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Yield a prepared session, and stop the threads and close it afterwards."""
        session = self.prepare_or_wait_for_session(master, config, start_standard_services=start_standard_services)
        try:
            with self.coord.stop_on_exception():
                yield session
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                session.close()

    # The names that these had first.
    Loop, PrepareSession, RequestStop, ShouldStop = loop, prepare_or_wait_for_session, request_stop, should_stop
    StartQueueRunners, StartStandardServices, Stop = start_queue_runners, start_standard_services, stop
    StopOnException, SummaryComputed, WaitForStop = stop_on_exception, summary_computed, wait_for_stop


def _is_default(part: Any) -> bool:
    return isinstance(part, int) and part == Supervisor.USE_DEFAULT
