"""The file named `checkpoint`, which lists a folder's checkpoints, and the files of each."""

from __future__ import annotations

import glob
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from thawgraph.formats.checkpoint.paths import STATE_FILE, data_files
from thawgraph.proto import DecodeError, message_class, parse
from thawgraph.v1._core.errors import translated
from thawgraph.v1._saving.files import AnyPath, write_graph

CheckpointState = message_class("CheckpointState")
SaverDef = message_class("SaverDef")

_SECONDS_BETWEEN_LOOKS = 1.0


def generate_checkpoint_state_proto(
    save_dir: AnyPath,
    model_checkpoint_path: AnyPath,
    all_model_checkpoint_paths: Sequence[AnyPath] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """Return a `CheckpointState`. Where `save_dir` is relative, the relative paths in it start from that folder."""
    folder, latest = os.fsdecode(save_dir), os.fsdecode(model_checkpoint_path)
    paths = list(map(os.fsdecode, all_model_checkpoint_paths or ()))
    paths += [latest] * (paths[-1:] != [latest])
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(f"got {len(all_model_checkpoint_timestamps)} timestamps for {len(paths)} checkpoints")
    if not os.path.isabs(folder):
        paths = [path if os.path.isabs(path) else os.path.relpath(path, folder or os.curdir) for path in paths]
    return CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def update_checkpoint_state(
    save_dir: AnyPath,
    model_checkpoint_path: AnyPath,
    all_model_checkpoint_paths: Sequence[AnyPath] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Write a folder's `checkpoint` file."""
    name, latest = latest_filename or STATE_FILE, os.fsdecode(model_checkpoint_path)
    if os.path.abspath(os.path.join(os.fsdecode(save_dir), name)) == os.path.abspath(latest):
        raise RuntimeError(f"the checkpoint {latest} has the name of the file that lists it")
    times = all_model_checkpoint_timestamps, last_preserved_timestamp
    state = generate_checkpoint_state_proto(save_dir, model_checkpoint_path, all_model_checkpoint_paths, *times)
    write_graph(state, save_dir, name)


def get_checkpoint_state(checkpoint_dir: AnyPath, latest_filename: str | None = None) -> Any:
    """Return a folder's `CheckpointState`, with paths that include the folder; or None where it has none."""
    from thawgraph.formats.identify import as_utf8
    from thawgraph.proto.text import text_to_binary

    folder = os.fsdecode(checkpoint_dir)
    if not os.path.isfile(file := os.path.join(folder, latest_filename or STATE_FILE)):
        return None
    try:
        state = parse("CheckpointState", text_to_binary("CheckpointState", as_utf8(Path(file).read_bytes())))
    except (DecodeError, OSError) as error:
        warnings.warn(f"ignoring {file}, which cannot be read: {error}", stacklevel=2)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"{file} names no checkpoint")
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [os.path.join(folder, path) for path in state.all_model_checkpoint_paths]
    return state


def latest_checkpoint(checkpoint_dir: AnyPath, latest_filename: str | None = None) -> str | None:
    """Return the prefix of the checkpoint that was saved last in a folder, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None or checkpoint_exists(state.model_checkpoint_path):
        return state and state.model_checkpoint_path
    warnings.warn(f"the latest checkpoint, {state.model_checkpoint_path}, is missing", stacklevel=2)
    return None


def _main_files(prefix: AnyPath) -> list[str]:
    """Return the index of a V2 checkpoint, or else the files of a V1 one, whose prefix may stand for all its shards."""
    name = os.fsdecode(prefix)
    if os.path.isfile(index := f"{name}.index"):
        return [index]
    return sorted(glob.glob(glob.escape(name).replace("-[?][?][?][?][?]-of-", "-?????-of-")))


def checkpoint_exists(checkpoint_prefix: AnyPath) -> bool:
    """Say whether there is a checkpoint with this prefix."""
    return bool(_main_files(checkpoint_prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[AnyPath]) -> list[float]:
    """Return when each checkpoint was written. Those that do not exist are left out."""
    return [os.path.getmtime(file) for prefix in checkpoint_prefixes for file in _main_files(prefix)[:1]]


def meta_graph_filename(prefix: str, suffix: str) -> str:
    stem, marker, count = prefix.rpartition("-?????-of-")
    return f"{stem if marker and count.isdigit() else prefix}.{suffix}"


def remove_checkpoint(
    checkpoint_prefix: AnyPath, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Delete the files of a checkpoint, and its MetaGraph."""
    prefix = os.fsdecode(checkpoint_prefix)
    # The index goes first: without it, what is left is not taken for a checkpoint.
    files = (
        [f"{prefix}.index", *data_files(prefix)] if checkpoint_format_version == SaverDef.V2 else _main_files(prefix)
    )
    with translated():
        for file in (*files, meta_graph_filename(prefix, meta_graph_suffix)):
            Path(file).unlink(missing_ok=True)


def checkpoints_iterator(
    checkpoint_dir: AnyPath,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yield each new latest checkpoint of a folder. End when none came for `timeout`, unless `timeout_fn` says no."""
    seen, since = None, time.monotonic()
    while True:
        if (latest := latest_checkpoint(checkpoint_dir)) not in (None, seen):
            seen, found_at = latest, time.monotonic()
            yield str(latest)
            time.sleep(max(0, found_at + min_interval_secs - time.monotonic()))
            since = time.monotonic()
        elif timeout is None or time.monotonic() + _SECONDS_BETWEEN_LOOKS <= since + timeout:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        elif timeout_fn is None or timeout_fn():
            return
        else:
            since = time.monotonic()
