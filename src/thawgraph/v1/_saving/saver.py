"""`Saver`."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

from thawgraph.formats.checkpoint.paths import STATE_FILE
from thawgraph.v1._core.graph import get_default_graph, graph_of
from thawgraph.v1._core.session import Session
from thawgraph.v1._saving import state
from thawgraph.v1._saving.files import AnyPath
from thawgraph.v1._saving.saveables import all_saveable, saveables_of
from thawgraph.v1._saving.saver_ops import add_saver_ops
from thawgraph.v1._saving.scoping import rescoped

_TENSOR_FIELDS = ("filename_tensor_name", "save_tensor_name", "restore_op_name")


class Saver:
    """Saves variables to checkpoints, and restores them.

    `var_list` is a list of variables, or a dict of them by their names in the checkpoint; by default, all global ones.
    A save that is killed leaves the checkpoint before it whole, even under the same name.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if builder is not None:
            raise NotImplementedError("a Saver with its own builder is not supported")
        if defer_build and var_list:
            raise ValueError("give either var_list or defer_build=True, which saves all the variables made by then")
        if saver_def is not None and not hasattr(saver_def, "restore_op_name"):
            raise ValueError(f"saver_def must be a SaverDef, not {saver_def!r:.60}")
        self._var_list, self._reshape, self._allow_empty = var_list, reshape, allow_empty
        self._name, self._filename, self._saving = name, filename, threading.RLock()
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._settings = {
            "sharded": sharded,
            "max_to_keep": max_to_keep or 0,
            "keep_checkpoint_every_n_hours": keep_checkpoint_every_n_hours or 0,
            "version": write_version,
        }
        self.saver_def = saver_def
        self._is_built = self._is_empty = False
        self._last_checkpoints: list[tuple[str, float]] = []
        self._last_preserved = time.time()
        if not defer_build:
            self.build()

    def build(self) -> None:
        """Add the nodes that save and restore. Only a saver made with `defer_build` needs this call."""
        if self._is_built:
            return
        if self.saver_def is None:
            self._var_list = all_saveable(get_default_graph()) if self._var_list is None else self._var_list
            if saveables := saveables_of(self._var_list):
                graph = graph_of(getattr(each, "handle", None) for each in saveables)
                self.saver_def = state.SaverDef(**self._settings)
                with graph.as_default(), graph.control_dependencies(None), graph.name_scope(self._name or "save"):
                    add_saver_ops(saveables, self.saver_def, self._filename or "model", self._reshape)
            elif not self._allow_empty:
                raise ValueError("No variables to save. Make the Saver after the variables, and in their graph")
        elif self._name:
            self.saver_def = rescoped(self.saver_def, _TENSOR_FIELDS, add=self._name)
        self._is_built, self._is_empty = True, self.saver_def is None

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Return the `SaverDef`, with names that start within `export_scope`; or None where it lies outside."""
        if not export_scope or self.saver_def is None:
            return self.saver_def
        is_inside = self.saver_def.restore_op_name.startswith(f"{export_scope}/")
        return rescoped(self.saver_def, _TENSOR_FIELDS, strip=export_scope) if is_inside else None

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        return Saver(saver_def=saver_def, name=import_scope)

    @property
    def last_checkpoints(self) -> list[str]:
        """The checkpoints that are due to be deleted in turn, oldest first."""
        return [path for path, _ in self._last_checkpoints]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        self._last_checkpoints = [(path, float("inf")) for path in last_checkpoints]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[tuple[str, float]]) -> None:
        self._last_checkpoints = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """After a restart, take over the checkpoints of the earlier run, so that they too are deleted in turn."""
        self._last_checkpoints = [(p, when) for p in checkpoint_paths for when in state.get_checkpoint_mtimes([p])]

    def save(
        self,
        sess: Session,
        save_path: AnyPath,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint, and by default the graph beside it. Return the prefix, which `restore` takes."""
        if not self._is_built:
            raise RuntimeError("call build() before save() on a Saver that was made with defer_build=True")
        if not isinstance(sess, Session):
            raise TypeError(f"expected a Session, but got {sess!r:.60}. For a monitored one, pass its _tf_sess()")
        prefix, listing = os.fsdecode(save_path), latest_filename or STATE_FILE
        if os.path.dirname(listing):
            raise ValueError(f"latest_filename must be a name without a folder, not {listing!r}")
        if global_step is None and os.path.basename(prefix) == listing:
            raise ValueError(f"a checkpoint cannot be named {listing!r}: that file lists the folder's checkpoints")
        with self._saving:  # or a slow save from a supervisor's thread could be recorded after a later step's
            if global_step is not None:
                step = int(sess.run(global_step) if hasattr(global_step, "graph") else global_step)
                prefix = f"{prefix}-{step:08d}" if self._pad_step_number else f"{prefix}-{step}"
            if not self._is_empty:
                prefix = self._write_variables(sess, prefix)
            if write_meta_graph:
                meta_file = state.meta_graph_filename(prefix, meta_graph_suffix)
                with sess.graph.as_default():
                    self.export_meta_graph(
                        meta_file, strip_default_attrs=strip_default_attrs, save_debug_info=save_debug_info
                    )
            if write_state and not self._is_empty:  # last, so that the file never names a checkpoint that is not whole
                self._record(prefix, listing, meta_graph_suffix)
        return None if self._is_empty else prefix

    def _write_variables(self, session: Session, prefix: str) -> str:
        """Return the name by which the checkpoint is restored, and in its turn deleted."""
        folder = os.path.dirname(prefix)
        is_v2 = self.saver_def.version == state.SaverDef.V2  # which makes the last folder, as in TensorFlow
        if not os.path.isdir((os.path.dirname(os.path.abspath(folder)) if is_v2 else folder) or os.curdir):
            raise ValueError(f"Parent directory of {prefix} doesn't exist, can't save. Make it with os.makedirs")
        with session._granting([prefix]):
            saved = session.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: prefix})
        # An imported saver must not choose what is deleted, so it may only add the ending of V1's shards.
        is_sharded = re.fullmatch(re.escape(prefix) + r"-\?{5}-of-\d{5}", os.fsdecode(saved))
        return os.fsdecode(saved) if is_sharded else prefix

    def _record(self, prefix: str, listing: str, meta_graph_suffix: str) -> None:
        folder, limit, expired = os.path.dirname(prefix), self.saver_def.max_to_keep, []
        if limit:
            others = [item for item in self._last_checkpoints if os.path.abspath(item[0]) != os.path.abspath(prefix)]
            kept = [*others, (prefix, time.time())]
            expired, self._last_checkpoints = kept[:-limit], kept[-limit:]
        paths: Sequence[str] = self.last_checkpoints or [prefix]
        if self._save_relative_paths:
            paths = [os.path.relpath(path, folder or os.curdir) for path in paths]
            state.update_checkpoint_state(os.path.abspath(folder), paths[-1], paths, listing)
        else:
            state.update_checkpoint_state(folder, prefix, paths, listing)
        period = self.saver_def.keep_checkpoint_every_n_hours * 3600
        for path, saved_at in expired:
            if period and saved_at > self._last_preserved + period:
                self._last_preserved += period
            else:
                state.remove_checkpoint(path, self.saver_def.version, meta_graph_suffix)

    def restore(self, sess: Session, save_path: AnyPath) -> None:
        """Give the variables the values in the checkpoint with this prefix. They need no initialising."""
        if self._is_empty:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None. `latest_checkpoint` gives None if it finds none")
        if not state.checkpoint_exists(prefix := os.fsdecode(save_path)):
            raise ValueError(
                f"The passed save_path is not a valid checkpoint: {prefix}. Give its prefix, with no suffix"
            )
        if not isinstance(session := getattr(sess, "_sess", sess), Session):  # a monitored session holds one
            raise TypeError(f"expected a Session, but got {sess!r:.60}")
        with session._granting([prefix], write=False):
            session.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix})

    def export_meta_graph(
        self,
        filename: AnyPath | None = None,
        collection_list: Iterable[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """Return the default graph with this saver as a `MetaGraphDef`, and write it if given a file name."""
        from thawgraph.v1._saving.meta_graphs import export_meta_graph

        return export_meta_graph(
            filename,
            saver_def=self.to_proto(export_scope),
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            save_debug_info=save_debug_info,
        )
