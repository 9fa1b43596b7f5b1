"""Measure a model in a fresh process: its start-up time, the latency of its calls, and its peak memory."""

from __future__ import annotations

import dataclasses
import json
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import ThawgraphError
from thawgraph.limits import Limits
from thawgraph.model.loading import load
from thawgraph.plugin import load_library

_WARM_UP_SECONDS = 0.1
_MAX_WARM_UPS = 50
_MIN_CALLS = 5
_MAX_CALLS = 1_000_000
# With this process's path. Python's own would start with the current folder, which may be a stranger's model.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _main; _main(sys.argv[1])"


def bench(
    path: str,
    options: Mapping[str, Any],
    fetches: Sequence[str],
    feeds: Mapping[str, Array],
    seconds: float,
    lift_batch: bool = False,
) -> dict[str, Any]:
    """`options` are those of `load`, and "library", the libraries to load first."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        job = {"path": path, "options": options, "fetches": fetches, "seconds": seconds, "lift_batch": lift_batch}
        _write_job(Path(folder), job, feeds)
        started = time.time()  # the one clock that two processes surely share
        command = [sys.executable, "-c", _CHILD, folder, *map(str, sys.path)]
        finished = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
        if finished.returncode:
            last_line = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ThawgraphError(last_line or f"the measuring process ended with status {finished.returncode}")
        measured: dict[str, Any] = json.loads(Path(folder, "result.json").read_text())
    batch = next((len(feed) for feed in feeds.values() if feed.ndim), 1)
    return {
        "inputs": {name: list(feed.shape) for name, feed in feeds.items()},
        "startup_seconds": measured.pop("answered_at") - started,
        "batch": batch,
        "examples_per_second": batch * measured["calls_per_second"],
        **measured,
    }


def _write_job(folder: Path, job: dict[str, Any], feeds: Mapping[str, Array]) -> None:
    for index, feed in enumerate(feeds.values()):
        if feed.dtype == object:  # which NumPy would pickle; the full stop guards any zero bytes at the end
            feed = np.array([item + b"." for item in feed.flat], bytes).reshape(feed.shape)
        np.save(folder / f"{index}.npy", feed.astype(np.float32) if feed.dtype.kind == "V" else feed)
    (folder / "job.json").write_text(json.dumps(job | {"feeds": list(feeds)}, default=dataclasses.asdict))


def _read_feed(file: Path) -> Array:
    feed = np.load(file)
    return np.array([item[:-1] for item in feed.flat], object).reshape(feed.shape) if feed.dtype.kind == "S" else feed


def _measure(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    feeds = {name: _read_feed(folder / f"{index}.npy") for index, name in enumerate(job["feeds"])}
    for library in job["options"].pop("library", ()):
        load_library(library)
    job["options"]["limits"] = Limits(**job["options"].get("limits", {}))
    model, fetches = load(job["path"], **job["options"]), job["fetches"]
    if job["lift_batch"]:
        model = model.lift_batch({key: feed for key, feed in feeds.items() if key in model.inputs})
    model.run(fetches, feeds)
    answered_at = time.time()

    def time_calls(seconds: float, at_least: int) -> list[float]:
        durations: list[float] = []
        end = time.perf_counter() + seconds
        while len(durations) < at_least or (time.perf_counter() < end and len(durations) < _MAX_CALLS):
            before = time.perf_counter()
            model.run(fetches, feeds)
            durations.append(time.perf_counter() - before)
        return durations

    request = model._request(tuple(fetches), tuple(feeds))
    for _ in range(_MAX_WARM_UPS):  # the "auto" engine improves a plan as calls repeat
        is_settled = request.is_settled
        time_calls(_WARM_UP_SECONDS, 1)
        if is_settled:
            break
    durations = time_calls(job["seconds"], _MIN_CALLS)
    peak = _peak_memory()
    percentiles = np.percentile(durations, [0, 50, 90, 99, 100]) * 1e3
    result = {
        "answered_at": answered_at,
        "calls": len(durations),
        "latency_ms": dict(zip(("min", "p50", "p90", "p99", "max"), percentiles.tolist(), strict=True)),
        "calls_per_second": len(durations) / sum(durations),
        "peak_memory_bytes": peak,
    }
    (folder / "result.json").write_text(json.dumps(result))


def _peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # where getrusage would count the parent's memory too
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _main(folder: str) -> None:
    try:
        _measure(Path(folder))
    except ThawgraphError as error:
        sys.exit(str(error))
