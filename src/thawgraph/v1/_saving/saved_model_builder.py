"""Write a SavedModel from a session."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from thawgraph.formats.debug_info import IN_SAVED_MODEL, Stack, write_source_lines
from thawgraph.formats.files import names_in
from thawgraph.formats.writing.saved_models import add_assets, variables_prefix, write_saved_model
from thawgraph.v1._core.basics import group
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.errors import PermissionDeniedError, translated
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.session import Session
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._saving import names
from thawgraph.v1._saving.files import AnyPath
from thawgraph.v1._saving.saved_model_loader import LOADED_ASSETS
from thawgraph.v1._saving.saver import Saver
from thawgraph.v1._saving.signatures import predict_signature_def


class SavedModelBuilder:
    """Gathers one or more graphs that share their variables. The folder holds a model only once `save` has run."""

    def __init__(self, export_dir: AnyPath) -> None:
        self._export_dir, self._folder = export_dir, Path(os.fsdecode(export_dir))
        if names_in(self._folder):
            raise AssertionError(f"Export directory already exists, and is not empty: {self._folder}. Name a new one")
        with translated():
            self._folder.mkdir(parents=True, exist_ok=True)
        self._meta_graphs: list[Any] = []
        self._source_lines: dict[str, Stack] = {}

    def add_meta_graph_and_variables(
        self,
        sess: Session,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Add the session's graph, and write its variables. Call this once, and first."""
        if self._meta_graphs:
            raise AssertionError("the variables have been added already. Add further graphs with add_meta_graph")
        with sess.graph.as_default():
            saver = saver or Saver(sharded=True, allow_empty=True)
            meta_graph = self._describe(
                tags, signature_def_map, assets_collection, main_op or legacy_init_op, clear_devices, saver
            )
        with translated():
            variables_prefix(self._folder).parent.mkdir(exist_ok=True)
        saver.save(sess, variables_prefix(self._folder), write_meta_graph=False, write_state=False)
        self._meta_graphs.append(meta_graph)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Add the default graph, which uses the variables that were added with the first."""
        if not self._meta_graphs:
            raise AssertionError("call add_meta_graph_and_variables first")
        saver = saver or Saver(sharded=True, allow_empty=True)
        self._meta_graphs.append(
            self._describe(tags, signature_def_map, assets_collection, main_op or legacy_init_op, clear_devices, saver)
        )

    def _describe(
        self,
        tags: Iterable[str],
        signatures: Mapping[str, Any] | None,
        assets: Iterable[Tensor] | None,
        main_op: Operation | None,
        clear_devices: bool,
        saver: Saver,
    ) -> Any:
        if not isinstance(main_op, Operation | None):
            raise TypeError(f"the main op must be an operation, not {main_op!r:.60}")
        meta_graph = saver.export_meta_graph(clear_devices=clear_devices)
        self._source_lines = get_default_graph()._source_lines | self._source_lines  # one file serves all graphs
        meta_graph.meta_info_def.tags.extend([tags] if isinstance(tags, str) else tags)
        for key, signature in (signatures or {}).items():
            for info in (*signature.inputs.values(), *signature.outputs.values()):
                if info.WhichOneof("encoding") is None or not info.dtype:
                    raise AssertionError(f"each TensorInfo of the signature {key!r} needs a name and a type")
            meta_graph.signature_def[key].MergeFromString(signature.SerializeToString())
        if main_op is not None:
            meta_graph.collection_def.pop(names.LEGACY_INIT_OP_KEY, None)
            meta_graph.collection_def[names.MAIN_OP_KEY].node_list.value[:] = [main_op.name]
        # A graph that was itself loaded from a SavedModel keeps its assets.
        files = dict(get_default_graph()._extensions.get(LOADED_ASSETS, {}))
        files |= {tensor.name: _asset_file(tensor) for tensor in assets or () if tensor.name not in files}
        meta_graph.collection_def.pop(names.ASSETS_KEY, None)
        with translated():
            add_assets(meta_graph, self._folder, files)
        return meta_graph

    def save(
        self,
        as_text: bool = False,
        experimental_image_format: bool = False,
        experimental_image_writer_options: Any = None,
        *,
        save_debug_info: bool = False,
    ) -> bytes:
        """Write saved_model.pb, and return its path. `save_debug_info` adds the lines that made each operation."""
        if experimental_image_format:
            raise NotImplementedError("the chunked image format is not supported. Keep large weights in variables")
        with translated():
            if save_debug_info:
                write_source_lines(self._folder / IN_SAVED_MODEL, self._source_lines)
            path = write_saved_model(self._folder, self._meta_graphs, as_text)
        return os.path.join(os.fsencode(self._export_dir), os.fsencode(path.name))


def _asset_file(tensor: Tensor) -> Path:
    if tensor.op.type != "Const" or tensor.dtype.name != "string" or tensor.shape.rank:
        raise TypeError(f"an asset must be a constant that holds one path, not {tensor!r}")
    path = Path(os.fsdecode(tensor.op._node.attrs["value"].array.item()))
    if tensor.graph._is_imported(tensor.op.name):
        message = f"{tensor.name!r} was imported from a file, so it may not have {path} copied. Make your own constant"
        raise PermissionDeniedError(None, None, message)
    return path


def simple_save(
    session: Session,
    export_dir: AnyPath,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
    *,
    save_debug_info: bool = False,
) -> None:
    """Write a SavedModel with the tag "serve" and one signature, from tensors by key."""
    signatures = {names.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    builder, assets = SavedModelBuilder(export_dir), session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder.add_meta_graph_and_variables(session, [names.SERVING], signatures, assets, legacy_init_op, True)
    builder.save(save_debug_info=save_debug_info)


def main_op() -> Operation:
    """Return an operation that initialises all variables and tables."""
    graph = get_default_graph()
    variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES) + graph.get_collection(GraphKeys.LOCAL_VARIABLES)
    tables = graph.get_collection(GraphKeys.TABLE_INITIALIZERS)
    return group([variable.initializer for variable in variables], tables)


def main_op_with_restore(restore_op_name: Any) -> Operation:
    """Return an operation that runs `main_op`, and this operation."""
    return group(main_op(), restore_op_name)
