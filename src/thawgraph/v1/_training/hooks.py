"""The standard hooks of a monitored session."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._platform import logs
from thawgraph.v1._saving.files import write_graph
from thawgraph.v1._summaries.events import FileWriterCache, SessionLog, Summary
from thawgraph.v1._training.hook import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from thawgraph.v1._variables.listing import get_global_step


class _StepHook(SessionRunHook):
    def begin(self) -> None:
        self._step = get_global_step()
        if self._step is None:
            raise RuntimeError(f"{type(self).__name__} needs a global step. Call tf.train.get_or_create_global_step()")

    def _current(self, session: Any) -> int:
        return int(session.run(self._step))


class StopAtStepHook(_StepHook):
    """Stops after a number of steps, or at a given step."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("give either num_steps or last_step")
        self._num_steps, self._last_step = num_steps or 0, last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._limit = self._current(session) + self._num_steps if self._last_step is None else self._last_step

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._current(run_context.session) >= self._limit:
            run_context.request_stop()


class CheckpointSaverListener:
    """Is told of each save. `after_save` may return True to stop the training."""

    def begin(self) -> None: ...

    def before_save(self, session: Any, global_step_value: int) -> None: ...

    def after_save(self, session: Any, global_step_value: int) -> bool | None: ...

    def end(self, session: Any, global_step_value: int) -> None: ...


class CheckpointSaverHook(_StepHook):
    """Saves at the start, every so often, and at the end."""

    def __init__(
        self,
        checkpoint_dir: str,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Sequence[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("give a saver or a scaffold, not both")
        self._folder, self._prefix = checkpoint_dir, os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer, self._saver, self._scaffold = SecondOrStepTimer(save_secs, save_steps), saver, scaffold
        self._listeners, self._saves_graph = list(listeners or ()), save_graph_def

    def begin(self) -> None:
        super().begin()
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._saves_graph:
            write_graph(session.graph.as_graph_def(add_shapes=True), self._folder, "graph.pbtxt")
        FileWriterCache.get(self._folder).add_graph(session.graph)
        self._save(session, self._current(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._current(run_context.session)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        if (step := self._current(session)) != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        saver = self._saver or getattr(self._scaffold, "saver", None) or _only_saver(session.graph)
        saver.save(session, self._prefix, global_step=step, write_meta_graph=self._saves_graph)
        saved = SessionLog(status=SessionLog.CHECKPOINT, checkpoint_path=self._prefix)
        FileWriterCache.get(self._folder).add_session_log(saved, step)
        verdicts = [listener.after_save(session, step) for listener in self._listeners]
        return any(verdicts)


def _only_saver(graph: Any) -> Any:
    if len(savers := graph.get_collection(GraphKeys.SAVERS)) != 1:
        raise RuntimeError(f"the graph has {len(savers)} savers in its collection. Pass the one to use as saver=")
    return savers[0]


class SummarySaverHook(_StepHook):
    """Writes summaries every so often."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: str | None = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("give either a scaffold or a summary_op")
        self._timer, self._scaffold, self._op = SecondOrStepTimer(save_secs, save_steps), scaffold, summary_op
        self._writer: Any = summary_writer or (output_dir and FileWriterCache.get(output_dir))

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        op = self._scaffold.summary_op if self._op is None else self._op
        coming = self._current(run_context.session) + 1  # a summary is filed under the step that its run completes
        if op is None or not self._writer or not self._timer.should_trigger_for_step(coming):
            return None
        return SessionRunArgs(op if isinstance(op, list) else [op])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is None:
            return
        step = self._current(run_context.session)
        if self._timer.last_triggered_step() is None:  # TensorBoard then drops what an earlier run wrote from here on
            self._writer.add_session_log(SessionLog(status=SessionLog.START), step)
        self._timer.update_last_triggered_step(step)
        for summary in run_values.results:
            self._writer.add_summary(summary, step)

    def end(self, session: Any = None) -> None:
        if self._writer:
            self._writer.flush()


class StepCounterHook(_StepHook):
    """Logs the steps per second, and writes them as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: str | None = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._writer: Any = summary_writer or (output_dir and FileWriterCache.get(output_dir))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(step := self._current(run_context.session)):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                logs.info("global_step/sec: %g", steps / seconds)
                if self._writer:
                    value = {"tag": f"{self._step.op.name}/sec", "simple_value": steps / seconds}
                    self._writer.add_summary(Summary(value=[value]), step)


class LoggingTensorHook(SessionRunHook):
    """Logs some tensors every so often, at the INFO level."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        is_at_end_only = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if is_at_end_only else SecondOrStepTimer(every_n_secs, every_n_iter)
        self._tensors = dict(tensors) if isinstance(tensors, Mapping) else {item: item for item in tensors}
        self._at_end, self._formatter, self._runs = at_end, formatter, 0

    def begin(self) -> None:
        find = get_default_graph().as_graph_element
        found = {tag: find(item) for tag, item in self._tensors.items()}
        self._tensors = {tag: item.outputs[0] if hasattr(item, "outputs") else item for tag, item in found.items()}

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        self._runs += 1
        if self._timer is None or not self._timer.should_trigger_for_step(self._runs):
            return None
        self._timer.update_last_triggered_step(self._runs)
        return SessionRunArgs(self._tensors)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._tensors))

    def _log(self, values: dict[Any, Any]) -> None:
        plain = ", ".join(f"{tag} = {value}" for tag, value in values.items())
        logs.info("%s", self._formatter(values) if self._formatter else plain)


class NanLossDuringTrainingError(RuntimeError):
    """The loss became NaN."""


class NanTensorHook(SessionRunHook):
    """Fails, or stops the training, once the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fails = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self._fails:
                raise NanLossDuringTrainingError("the loss is NaN: the model has diverged")
            logs.warning("the loss is NaN, so training stops")
            run_context.request_stop()


class FinalOpsHook(SessionRunHook):
    """Runs something at the end, and keeps the result in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._ops, self._feeds, self.final_ops_values = final_ops, final_ops_feed_dict, None

    def end(self, session: Any) -> None:
        if self._ops is not None:
            self.final_ops_values = session.run(self._ops, self._feeds)


class FeedFnHook(SessionRunHook):
    """Feeds each run what a function returns."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())
