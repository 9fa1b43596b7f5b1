"""From any path that a user may give, to the file that holds the graph and the checkpoint that goes with it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from thawgraph.errors import ModelFileError, did_you_mean
from thawgraph.formats.archives import Unpacker, archive_kind
from thawgraph.formats.checkpoint.paths import (
    STATE_FILE,
    checkpoint_prefix,
    latest_prefix,
    member_files,
    prefixes_in,
    strip_member_suffix,
)
from thawgraph.formats.files import listing, names_in, read_file
from thawgraph.formats.identify import describe_other, identify
from thawgraph.formats.search import Form, peek, saved_model_file, search
from thawgraph.formats.territory import Territory, annex, confined_to, may_read

_SAVED_MODEL_MEMBERS = ("variables", "assets", "assets.extra", "fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")
_FORMS_WITH_VARIABLES = (Form.SAVED_MODEL, Form.META_GRAPH, Form.GRAPH_WITH_VARIABLES)
_MAX_NESTED_ARCHIVES = 4


class Location(NamedTuple):
    graph_file: Path
    checkpoint: Path | None = None  # where the path that was given chose one


def territory_of(paths: Iterable[Path], allowed: Iterable[Path] = ()) -> Territory:
    """Return what may be read for the paths that the user gave: each one's folder, or the SavedModel around it."""
    territory = Territory(allowed=allowed)
    for path in paths:
        if owner := _enclosing_saved_model(path):
            territory.add(owner.parent)
        elif os.path.isdir(path) and not os.path.isfile(f"{path}.index"):
            territory.add(path)
        else:
            territory.add(path.parent)
        if not os.path.isdir(path):
            territory.add_named_file(path)
    return territory


def check_checkpoint(prefix: Path, territory: Territory) -> None:
    for file in (*member_files(prefix), prefix):  # a saver may open the prefix too, which could be a link
        territory.check(file)


def find_own_checkpoint(path: Path, unpacker: Unpacker, allowed: Iterable[Path] = ()) -> Path:
    """`find_checkpoint`, for a path that may lead nowhere outside its folder."""
    with confined_to(territory_of([path], allowed)) as territory:
        check_checkpoint(prefix := find_checkpoint(path, unpacker), territory)
    return prefix


def find_model(path: Path, unpacker: Unpacker, *, to_restore: bool = False) -> Location:
    """Return the model that a file, a folder or a checkpoint's prefix stands for.

    `to_restore` says that the caller has a checkpoint of its own, which a frozen graph would ignore.
    """
    if os.path.isdir(path) and checkpoint_prefix(path) is None:
        owner = saved_model_file(path) or _enclosing_saved_model(path)
        return Location(owner) if owner else _find_in_folder(path, unpacker, to_restore)
    data = peek(path)
    if data is None and os.path.exists(path) and not os.path.isdir(path):
        return Location(path)  # a pipe, which can be read only once
    content = None if data is None else identify(data)
    if content is not None and content.message != "CheckpointState":
        return Location(path)
    if (data is not None or checkpoint_prefix(path)) and (owner := _enclosing_saved_model(path)):
        return Location(owner)
    if data is not None and (kind := archive_kind(data)):
        return find_model(_unpack(path, kind, unpacker), unpacker, to_restore=to_restore)
    if data is not None and path.suffix == ".meta":
        return Location(path)  # damaged, which reading it will explain
    prefix = _checkpoint_of_file(path, unpacker, "model")
    return Location(_graph_of_checkpoint(prefix), prefix)


def find_checkpoint(path: Path, unpacker: Unpacker | None = None) -> Path:
    """Return the prefix that a member, a `checkpoint` file or a folder stands for; with an unpacker, an archive too."""
    if os.path.exists(path) and (owner := _enclosing_saved_model(path)):
        path = checkpoint_prefix(path) or owner.parent
    if not os.path.isdir(path) or checkpoint_prefix(path):
        data = peek(path)
        if data is not None and unpacker is not None and (kind := archive_kind(data)):
            return find_checkpoint(_unpack(path, kind, unpacker), unpacker)
        return _checkpoint_of_file(path, unpacker, "checkpoint")
    prefix = checkpoint_in(path, unpacker)
    if prefix is not None:
        return prefix
    found = search(path)
    folders = sorted({item.path.parent for item in found if item.form is Form.CHECKPOINT})
    folders += [item.path.parent / "variables" for item in found if item.form is Form.SAVED_MODEL]
    prefixes = [prefix for folder in folders if (prefix := checkpoint_in(folder, unpacker))]
    if not prefixes:
        raise ModelFileError(f"found no checkpoint in {path}")
    return _the_only(prefixes, path, "checkpoints")


def checkpoint_in(folder: Path, unpacker: Unpacker | None) -> Path | None:
    """Return the checkpoint that a folder's `checkpoint` file names, else its only one, else None."""
    state = peek(folder / STATE_FILE)
    if state is not None and identify(state) and (latest := _latest(folder / STATE_FILE, unpacker)):
        return latest
    prefixes = prefixes_in(folder)
    return _the_only(prefixes, folder, "checkpoints") if prefixes else None


def _latest(state_file: Path, unpacker: Unpacker | None) -> Path | None:
    return latest_prefix(state_file, beside_only=unpacker is not None and unpacker.owns(state_file))


def _unpack(path: Path, kind: str, unpacker: Unpacker) -> Path:
    if len(unpacker.origins) >= _MAX_NESTED_ARCHIVES:
        raise ModelFileError(f"{path} lies within too many other archives. Unpack them first")
    return unpacker.unpack(path, kind)


def _the_only(paths: list[Path], folder: Path, what: str) -> Path:
    if len(paths) > 1:
        names = listing([os.path.relpath(path, folder) for path in paths])
        raise ModelFileError(f"{folder} holds several {what}: {names}. Give the path of one of them")
    return paths[0]


def _enclosing_saved_model(path: Path) -> Path | None:
    if path.name in ("saved_model.pb", "saved_model.pbtxt") and os.path.isfile(path):
        return path
    for member in (path, *path.parents[:2]):
        if member.name in _SAVED_MODEL_MEMBERS and (file := saved_model_file(member.parent)):
            return file
    return None


def _checkpoint_of_file(path: Path, unpacker: Unpacker | None, wanted: str) -> Path:
    """Return the checkpoint that a prefix, a member or a `checkpoint` file stands for, or say what the path is."""
    prefix, data = checkpoint_prefix(path), peek(path)
    if prefix is not None:
        return prefix
    if data is None and os.path.isfile(f"{path}.meta"):
        raise ModelFileError(f"{path}.meta is there, but the checkpoint's {path}.index is missing")
    if data is None:
        hint = did_you_mean(path.name, names_in(path.parent))
        raise ModelFileError(f"there is no {wanted} at {path}: no such file, folder or checkpoint prefix.{hint}")
    content = identify(data)
    if content is not None and content.message == "CheckpointState":
        prefix = _latest(path, unpacker) or checkpoint_in(path.parent, unpacker)
        if prefix is None:
            raise ModelFileError(f"{path} only names a checkpoint, whose .index and .data files are not beside it")
        return prefix
    if re.search(r"\.(data-\d+-of-\d+|meta)$", path.name):
        raise ModelFileError(f"{path} is one part of a checkpoint, and {strip_member_suffix(path)}.index is missing")
    if content is not None:
        raise ModelFileError(f"{path} is a {content.message}, not a checkpoint")
    raise unrecognised(data, str(path))


def unrecognised(data: bytes | memoryview, label: str) -> ModelFileError:
    description = describe_other(data) or (
        "not a GraphDef, MetaGraph, SavedModel or checkpoint, or else it is damaged or cut off. "
        f"It has {len(data):,} bytes and starts with {bytes(data[:16])!r}"
    )
    return ModelFileError(f"{label} is {description}")


def _graph_of_checkpoint(prefix: Path) -> Path:
    folder = prefix.parent
    if os.path.isfile(f"{prefix}.meta"):
        return Path(f"{prefix}.meta")
    # Training programs often write the graph once, and only weights at later steps.
    metas = [folder / name for name in names_in(folder) if name.endswith(".meta") and not name.startswith(".")]
    same_run = [meta for meta in metas if _without_step(meta.stem) == _without_step(prefix.name)]
    if same_run:
        return max(same_run, key=lambda meta: (len(meta.name), meta.name))
    if metas:
        return _the_only(metas, folder, "graphs")
    if os.path.isfile(folder / "graph.pbtxt"):
        return folder / "graph.pbtxt"
    raise ModelFileError(
        f"the checkpoint {prefix} holds weights but no graph, and no .meta file lies beside it. If you have the graph, "
        "load that and pass this as its checkpoint. Otherwise the program that built the model has to restore the "
        "checkpoint and export a SavedModel"
    )


def _without_step(name: str) -> str:
    return re.sub(r"-\d+$", "", name)


def _find_in_folder(folder: Path, unpacker: Unpacker, to_restore: bool) -> Location:
    found = search(folder)
    if to_restore:
        found = [item for item in found if item.form in _FORMS_WITH_VARIABLES] or found
    if not found:
        raise ModelFileError(f"found no TensorFlow model in {folder}{_what_it_holds(folder)}")
    best = min(item.form for item in found)
    paths = [item.path for item in found if item.form is best]
    homes = sorted({path.parent for path in paths})
    if best is Form.CHECKPOINT or (best is Form.META_GRAPH and len(homes) == 1 and len(paths) > 1):
        prefix = checkpoint_in(_the_only(homes, folder, "models"), unpacker)
        if prefix is not None:
            return Location(_graph_of_checkpoint(prefix), prefix)
    path = _the_only(paths, folder, "models")
    if best is Form.SAVED_MODEL:
        annex(path.parent)
    if best is Form.ARCHIVE:
        return find_model(path, unpacker, to_restore=to_restore)
    if best is Form.META_GRAPH and os.path.isfile(path.parent / STATE_FILE):  # the graph may be of an earlier step
        prefix = checkpoint_in(path.parent, unpacker)
        if prefix is not None and _without_step(prefix.name) == _without_step(path.stem):
            return Location(path, prefix)
    return Location(path, checkpoint_in(path.parent, unpacker) if best is Form.GRAPH_WITH_VARIABLES else None)


def _what_it_holds(folder: Path) -> str:
    names = [name for name in names_in(folder) if not name.startswith(".")]
    if len(names) == 1 and os.path.isdir(folder / names[0]) and not os.path.islink(folder / names[0]):
        return _what_it_holds(folder / names[0])
    if strays := [name for name in names[:100] if not may_read(folder / name)]:
        return f". Pipes, devices and links that lead outside are left out: {listing(strays)}. Give such a path itself"
    files = [folder / name for name in names[:100] if os.path.isfile(folder / name)]
    # The file that was meant is likely named like a model, or else is the largest.
    for file in sorted(files, key=lambda file: (file.suffix not in (".pb", ".meta"), -file.stat().st_size))[:5]:
        description = describe_other(read_file(file, map_from=1))
        if description is not None:
            return f": {file.name} is {description}"
    return f", which holds {listing(names)}" if names else ", which is empty"
