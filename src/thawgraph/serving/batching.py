"""Run one version's calls in turn, joining those that wait into a batch where that changes no answer."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.model.independence import agree, mixing_reason
from thawgraph.model.model import Model
from thawgraph.runtime.planning import remember
from thawgraph.serving.settings import Settings

_TRIALS = 3  # batches of a kind that are checked before the rest are trusted
_SAMPLES = 4  # requests of such a batch that also run alone, to compare their answers
_MAX_KINDS = 256
_log = logging.getLogger("thawgraph.serving")


@dataclass(eq=False)
class _Call:
    outputs: list[str]
    feeds: dict[str, Array]
    rows: int
    kind: Hashable  # calls of one kind can be joined; None for a call that joins no other
    arrived: float = field(default_factory=time.monotonic)
    future: Future[Sequence[Array]] = field(default_factory=Future)


@dataclass
class _Trust:
    refusal: str | None
    trials: Counter[bool] = field(default_factory=Counter)  # by whether the requests differed, as equal ones prove less


class Batcher:
    """Its thread starts with the first call and ends when it is dropped, so an old version needs no closing."""

    def __init__(self, model: Model, title: str, settings: Settings, on_run: Callable[[int], None]) -> None:
        self._model, self._title, self._settings, self._on_run = model, title, settings, on_run
        self._waiting: list[_Call] = []
        self._changed = threading.Condition()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="thawgraph-serve")
        self._trust: dict[Hashable, _Trust] = {}

    def submit(self, outputs: list[str], feeds: dict[str, Array]) -> Future[Sequence[Array]]:
        """Queue a call by tensor names. Cancelling the future withdraws it, unless it has begun."""
        lengths = {len(feed) for feed in feeds.values() if feed.ndim}
        rows, kind = max(lengths, default=1), None
        if self._settings.batching and len(lengths) == 1 and 0 < rows < self._settings.max_batch_size:
            kind = (*outputs, *((name, feed.dtype, _shared_part(feed)) for name, feed in feeds.items()))
        call = _Call(outputs, feeds, rows, kind)
        with self._changed:
            self._waiting.append(call)
            self._changed.notify()
        call.future.add_done_callback(self._withdraw)
        self._thread.submit(self._run_next)
        return call.future

    def _withdraw(self, future: Future[Sequence[Array]]) -> None:
        if future.cancelled():
            with self._changed:
                self._waiting = [call for call in self._waiting if call.future is not future]

    def _run_next(self) -> None:
        with self._changed:
            if not self._waiting:
                return
            patience = self._waiting[0].arrived + self._settings.batch_timeout - time.monotonic()
            if patience > 0:
                self._changed.wait_for(lambda: self._next_batch()[1], patience)
            batch = self._next_batch()[0]
            taken = set(batch)
            self._waiting = [call for call in self._waiting if call not in taken]
        self._answer([call for call in batch if call.future.set_running_or_notify_cancel()])

    def _next_batch(self) -> tuple[list[_Call], bool]:
        """Return the oldest call with those that may join it, and whether no more could."""
        batch = self._waiting[:1]
        if not batch or (kind := batch[0].kind) is None or (kind in self._trust and self._trust[kind].refusal):
            return batch, True
        room = self._settings.max_batch_size - batch[0].rows
        for call in self._waiting[1:]:
            if call.kind == kind:
                if call.rows > room:
                    return batch, True
                batch.append(call)
                room -= call.rows
        return batch, not room

    def _answer(self, calls: list[_Call]) -> None:
        try:
            answers = self._together(calls) if len(calls) > 1 else None
        except Exception:  # whose fault it was shows when each runs alone
            answers = None
        for index, call in enumerate(calls):
            try:
                call.future.set_result(answers[index] if answers else self._run(call.outputs, call.feeds, call.rows))
            except Exception as error:
                call.future.set_exception(error)

    def _run(self, outputs: list[str], feeds: dict[str, Array], rows: int) -> Sequence[Array]:
        self._on_run(rows)
        return self._model.run(outputs, feeds)

    def _together(self, calls: list[_Call]) -> list[Sequence[Array]] | None:
        first = calls[0]
        if (trust := self._trust.get(first.kind)) is None:
            trust = _Trust(None)
            remember(self._trust, first.kind, trust, _MAX_KINDS)
            self._distrust(trust, mixing_reason(self._model, first.outputs, first.feeds))
        if trust.refusal:
            return None
        joined = {
            name: np.concatenate([call.feeds[name] for call in calls]) if feed.ndim else feed
            for name, feed in first.feeds.items()
        }
        ends = np.cumsum([call.rows for call in calls]).tolist()
        results = self._run(first.outputs, joined, ends[-1])
        if any(result.shape[:1] != (ends[-1],) for result in results):
            self._distrust(trust, "an output has no row for each input row")
            return None
        answers: list[Sequence[Array]] = [
            [result[end - call.rows : end] for result in results] for call, end in zip(calls, ends, strict=True)
        ]
        if trust.trials[True] >= _TRIALS:
            return answers
        differ = any(not np.array_equal(call.feeds[name], first.feeds[name]) for call in calls for name in joined)
        if trust.trials[differ] >= _TRIALS:
            return answers
        for index in sorted({step * (len(calls) - 1) // (_SAMPLES - 1) for step in range(_SAMPLES)}):
            call = calls[index]
            if not all(map(agree, answers[index], self._run(call.outputs, call.feeds, call.rows))):
                self._distrust(trust, "a request got other values in a batch than alone")
                return None
        trust.trials[differ] += 1
        return answers

    def _distrust(self, trust: _Trust, reason: str | None) -> None:
        if reason and not any(other.refusal == reason for other in self._trust.values()):
            _log.info("%s runs its requests one by one, because %s", self._title, reason)
        trust.refusal = reason


def _shared_part(feed: Array) -> Hashable:
    """What must be equal in the calls of a batch: the shape of a row, or the value of a scalar."""
    return feed.shape[1:] if feed.ndim else feed.item() if feed.dtype == object else feed.tobytes()
