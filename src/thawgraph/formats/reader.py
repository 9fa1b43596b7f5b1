"""Reads a model in any format from a path, from bytes, or from one of TensorFlow's own messages."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeAlias

from thawgraph.errors import AccessDeniedError, InvalidArgumentError, ModelFileError
from thawgraph.formats.archives import Unpacker, archive_kind
from thawgraph.formats.checkpoint.paths import checkpoint_prefix, strip_member_suffix
from thawgraph.formats.checkpoint.table import is_table
from thawgraph.formats.files import names_in, read_file
from thawgraph.formats.graph_def import import_graph
from thawgraph.formats.identify import Content, as_utf8, identify
from thawgraph.formats.locate import (
    check_checkpoint,
    checkpoint_in,
    find_checkpoint,
    find_model,
    territory_of,
    unrecognised,
)
from thawgraph.formats.meta_graph import VARIABLE_OPS, choose_meta_graph, import_meta_graph, tags_of
from thawgraph.formats.savers import saved_slices, saver_of_tables
from thawgraph.formats.signature_note import with_noted_signature
from thawgraph.formats.stored_model import StoredModel
from thawgraph.formats.territory import Territory, confined_to, without_dots
from thawgraph.proto import DecodeError, parse
from thawgraph.proto.wire import Buffer, CutOffError, detach_tensors


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Message
Tags: TypeAlias = str | Iterable[str] | None


def read_model(
    source: ModelSource,
    *,
    tags: Tags = None,
    checkpoint: str | os.PathLike[str] | None = None,
    allow: Iterable[Path] = (),
) -> StoredModel:
    """Read a model's graph and find its checkpoint, which is not opened.

    `tags` chooses among the graphs of a SavedModel. `checkpoint` replaces the one that the model comes with.
    Links and recorded paths may lead out of the model's folder only into the folders of `allow`.
    """
    unpacker = Unpacker()
    given, weights, allowed = _path_or_bytes(source), None if checkpoint is None else _path(checkpoint), list(allow)
    try:
        with confined_to(territory_of([p for p in (given, weights) if isinstance(p, Path)], allowed)) as territory:
            model = _read(given, tags, weights, unpacker)
        own = Territory([model.folder], allowed) if model.folder else territory
        if model.checkpoint is not None:
            check_checkpoint(model.checkpoint, territory if weights else own)
        for asset in model.assets.values():  # which tools copy without asking again
            own.check(asset)
    except (ModelFileError, AccessDeniedError) as error:
        for folder, archive in reversed(unpacker.origins.items()):  # the user has never seen these folders
            error.args = (str(error).replace(str(folder), archive),)
        raise
    model.keep_alive = unpacker if unpacker.origins else None
    return model


def _path(path: str | os.PathLike[str]) -> Path:
    text = os.fsdecode(path)
    if "://" in text[:12]:
        raise ModelFileError(f"{text} is a URL, and thawgraph never uses the network. Download the model first")
    if not text or "\n" in text or "\0" in text:
        raise ModelFileError(f"{text[:40]!r} is not a path. To load a graph from its text, pass it as bytes")
    return without_dots(os.path.expanduser(text))


def _path_or_bytes(source: ModelSource) -> Path | bytes:
    if isinstance(source, str | os.PathLike):
        return _path(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)  # constants will be views of it, so it must not change
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise InvalidArgumentError(f"a model is a path, bytes or a message such as a GraphDef, not {type(source).__name__}")


def _read(source: Path | bytes, tags: Tags, checkpoint: Path | None, unpacker: Unpacker) -> StoredModel:
    if isinstance(source, bytes) and identify(source) is None and (kind := archive_kind(source)):
        source = unpacker.unpack(source, kind)
    data: Buffer
    if isinstance(source, Path):
        path, prefix = find_model(source, unpacker, to_restore=checkpoint is not None)
        data = read_file(path)
    else:
        path, prefix, data = None, None, source
    label = str(path or "the data")
    content = identify(data)
    if is_table(data) or (content is not None and content.message == "CheckpointState"):
        raise ModelFileError(f"{label} is part of a checkpoint, which holds no graph. Give the checkpoint's path")
    if content is None:
        raise unrecognised(data, label)
    try:
        model = _import(data, content, tags, path)
    except DecodeError as error:
        state = "cut off" if isinstance(error, CutOffError) else "damaged"
        advice = "" if content.is_text and state == "damaged" else ". Copy or download it again"
        raise ModelFileError(f"{label} starts as a {content.message}, but is {state}: {error}{advice}") from error
    if not model.graph.nodes:
        raise ModelFileError(f"{label} is a {content.message} without any nodes")
    model.path = path
    model.signatures = with_noted_signature(model.graph, model.signatures)
    if checkpoint is not None:
        model.checkpoint = find_checkpoint(checkpoint, unpacker)
    elif path is not None:
        model.checkpoint = prefix or _own_checkpoint(model, content, path, unpacker)
    if model.checkpoint is not None and model.saver is None:
        model.variable_slices = {**saved_slices(model.graph), **model.variable_slices}
        model.saver = saver_of_tables(model.graph)
    return model


def _import(data: Buffer, content: Content, tags: Tags, path: Path | None) -> StoredModel:
    if content.is_text:
        from thawgraph.proto.text import text_to_binary

        data = text_to_binary(content.message, as_utf8(data))
    rest, detached = detach_tensors(content.message, data)
    message = parse(f"Shallow{content.message}", rest)
    suffix = " (text)" if content.is_text else ""
    if content.message == "GraphDef":
        return StoredModel(f"GraphDef{suffix}", import_graph(message, detached))
    home = path.parent if path else None
    if content.message == "MetaGraphDef":
        is_bundle = "serving_signatures" in message.collection_def
        model = import_meta_graph(message, detached, "session bundle" if is_bundle else f"MetaGraph{suffix}", home)
        model.folder = home if is_bundle else None
        return model
    if not message.meta_graphs:
        raise DecodeError("it holds no graph")
    meta_graph = choose_meta_graph(message.meta_graphs, tags)
    generation = "TF2" if meta_graph.HasField("object_graph_def") else "TF1"
    format = f"SavedModel ({generation}{', text' if content.is_text else ''})"
    if home is not None and (home / "tfhub_module.pb").is_file():
        format = "Hub module (TF1)"
    model = import_meta_graph(meta_graph, detached, format, home)
    model.tag_sets = tuple(map(tags_of, message.meta_graphs))
    model.folder = home
    return model


def _own_checkpoint(model: StoredModel, content: Content, path: Path, unpacker: Unpacker) -> Path | None:
    if content.message == "GraphDef":
        return None
    is_saved_model = content.message == "SavedModel"
    prefix = path.parent / "variables" / "variables" if is_saved_model else strip_member_suffix(path)
    if checkpoint_prefix(prefix):
        return prefix
    if any(name.startswith(f"{prefix.name}.data-") for name in names_in(prefix.parent)):
        raise ModelFileError(f"the checkpoint's {prefix}.index is missing. Copy or download all of the model's files")
    if is_saved_model or not any(node.op in VARIABLE_OPS for node in model.graph.nodes):
        return None
    return checkpoint_in(path.parent, unpacker)
