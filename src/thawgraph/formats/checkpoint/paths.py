"""How the files of a checkpoint are named."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

from thawgraph.errors import ModelFileError
from thawgraph.formats.checkpoint.table import is_table
from thawgraph.formats.files import names_in, read_file
from thawgraph.formats.territory import may_read, without_dots
from thawgraph.proto import DecodeError, parse

STATE_FILE = "checkpoint"

_SHARD = r"-[\d?]{5}-of-[\d?]{5}"
_MEMBER_SUFFIX = re.compile(rf"(\.index|\.meta|\.data|(\.data)?{_SHARD})$")


def index_file(prefix: Path) -> Path:
    """A prefix that ends in a slash gives files such as "folder/.index", but a `Path` drops that slash."""
    beside, within = Path(f"{prefix}.index"), prefix / ".index"
    return within if not os.path.exists(beside) and os.path.isfile(within) else beside


def data_file(prefix: str | os.PathLike[str], shard: int, shard_count: int) -> Path:
    return Path(f"{os.fspath(prefix)}.data-{shard:05d}-of-{shard_count:05d}")


def data_files(prefix: str | os.PathLike[str]) -> list[Path]:
    """Return all the files that are named as data of a V2 checkpoint with this prefix."""
    stem = Path(f"{os.fspath(prefix)}.data")
    shard = re.compile(re.escape(stem.name) + _SHARD)
    return [stem.parent / name for name in names_in(stem.parent) if shard.fullmatch(name)]


def strip_member_suffix(path: Path) -> Path:
    return Path(_MEMBER_SUFFIX.sub("", str(path)))


def v1_files(prefix: Path) -> list[Path]:
    """Return the files of the V1 checkpoint with this prefix, if there is one."""
    if os.path.isfile(prefix):
        return [prefix] if is_table(read_file(prefix, map_from=1)) else []
    shard = re.compile(re.escape(prefix.name) + _SHARD)
    return [prefix.parent / name for name in names_in(prefix.parent) if shard.fullmatch(name)]


def checkpoint_prefix(path: Path) -> Path | None:
    """Return the prefix of the checkpoint that this prefix or member belongs to, or None where there is none."""
    for prefix in (strip_member_suffix(path), path):
        if os.path.isfile(index_file(prefix)) or v1_files(prefix):
            return prefix
    return None


def prefixes_in(folder: Path) -> list[Path]:
    """Return the prefixes of all the checkpoints in a folder."""
    tables = (path for name in names_in(folder) if _is_table_file(path := folder / name))
    return sorted({strip_member_suffix(table) for table in tables})  # an index is a table too


def _is_table_file(path: Path) -> bool:
    return os.path.isfile(path) and may_read(path) and bool(v1_files(path))


def member_files(prefix: Path) -> list[Path]:
    """Return every file that reading this checkpoint could open, whatever shards its index claims. None is read."""
    if os.path.isfile(index := index_file(prefix)):
        start = f"{index.name.removesuffix('.index')}.data-"
        return [index, *(index.parent / name for name in names_in(index.parent) if name.startswith(start))]
    return [prefix] if os.path.isfile(prefix) else v1_files(prefix)


def latest_prefix(state_file: Path, *, beside_only: bool = False) -> Path | None:
    """Return the checkpoint that a `checkpoint` file names as the latest, or None where that is gone.

    The file often holds a path of the machine that trained the model, so a checkpoint beside it comes first.
    """
    from thawgraph.formats.identify import as_utf8
    from thawgraph.proto.text import text_to_binary

    text = bytes(as_utf8(read_file(state_file)))
    try:
        # People edit this file by hand on Windows, and then do not double the backslashes.
        text = re.sub(rb"\\\\|\\(?![0-3][0-7]{2}|['\"])", b"/", text)
        recorded = parse("CheckpointState", text_to_binary("CheckpointState", text)).model_checkpoint_path
    except DecodeError as error:
        raise ModelFileError(f"{state_file} is damaged: {error}. Name a checkpoint's .index file instead") from error
    places = [PureWindowsPath(recorded).name] + ([] if beside_only else [recorded])
    paths = (state_file.parent / place for place in places if place)
    return next(filter(None, (checkpoint_prefix(without_dots(p) if ".." in p.parts else p) for p in paths)), None)
