"""Load a SavedModel into a session."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from thawgraph.formats.locate import check_checkpoint
from thawgraph.formats.meta_graph import asset_files, init_ops
from thawgraph.formats.territory import Territory, without_dots
from thawgraph.formats.writing.saved_models import variables_prefix
from thawgraph.v1._core.errors import translated
from thawgraph.v1._core.session import Session
from thawgraph.v1._saving import names
from thawgraph.v1._saving.files import AnyPath, read_message
from thawgraph.v1._saving.meta_graphs import import_nodes, saver_of
from thawgraph.v1._saving.scoping import scoped
from thawgraph.v1._saving.state import checkpoint_exists

LOADED_ASSETS = "loaded_assets"  # a graph's extension: tensor name to the file in a loaded SavedModel


def _main_file(export_dir: AnyPath) -> Path | None:
    files = (
        Path(os.fsdecode(export_dir), n) for n in (names.SAVED_MODEL_FILENAME_PB, names.SAVED_MODEL_FILENAME_PBTXT)
    )
    return next(filter(Path.is_file, files), None)


def maybe_saved_model_directory(export_dir: AnyPath) -> bool:
    """Say whether a folder has the main file of a SavedModel."""
    return _main_file(export_dir) is not None


def load(
    sess: Session, tags: Iterable[str], export_dir: AnyPath, import_scope: str | None = None, **saver_kwargs: Any
) -> Any:
    """Import the graph with these tags, restore its variables and fill its tables. Return its `MetaGraphDef`.

    It may come from TensorFlow 1 or 2. Its nodes may read the model's own folder, and no other files.
    """
    if (file := _main_file(export_dir)) is None:
        raise OSError(f"SavedModel file does not exist at: {os.fsdecode(export_dir)}, which has no saved_model.pb")
    folder = without_dots(file.parent)
    territory = Territory([folder], sess._state.allowed)
    with translated():
        territory.check(file)
        check_checkpoint(Path(variables_prefix(folder)), territory)
    meta_graphs = read_message("SavedModel", file).meta_graphs
    wanted = {tags} if isinstance(tags, str) else set(tags)
    meta_graph = next((each for each in meta_graphs if set(each.meta_info_def.tags) == wanted), None)
    if meta_graph is None:
        choices = " or ".join(str(list(each.meta_info_def.tags)) for each in meta_graphs)
        raise RuntimeError(f"the SavedModel has no graph with the tags {sorted(wanted)}. It has {choices}")
    with translated():
        for asset in asset_files(meta_graph, folder).values():  # a builder would copy them
            territory.check(asset)
    with sess.graph.as_default() as graph:
        scope = import_nodes(meta_graph, import_scope=import_scope, **saver_kwargs)
        saver = saver_of(meta_graph, scope)
    graph._model_folders.append(folder)
    if saver is not None and (checkpoint_exists(variables_prefix(folder)) or "variables" in meta_graph.collection_def):
        saver.restore(sess, variables_prefix(folder))
    assets = {scoped(name, scope): path for name, path in asset_files(meta_graph, folder).items()}
    graph._extensions.setdefault(LOADED_ASSETS, {}).update(assets)
    operations = [scoped(name.partition(":")[0], scope) for name in init_ops(meta_graph)]
    sess.run(operations, {name: os.fsencode(path) for name, path in assets.items()})
    return meta_graph
