"""How a session for training gets its values: from a checkpoint, or from the initialisers."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from thawgraph.v1._core.basics import group
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.session import Session
from thawgraph.v1._data.lookup import tables_initializer
from thawgraph.v1._saving.saver import Saver
from thawgraph.v1._saving.state import get_checkpoint_state
from thawgraph.v1._summaries.ops import merge_all
from thawgraph.v1._variables.listing import (
    global_variables_initializer,
    local_variables_initializer,
    report_uninitialized_variables,
)


class Scaffold:
    """The parts that a training session needs. `finalize` makes those that were not given."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Scaffold, Session], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        self.init_op, self.init_feed_dict, self.init_fn = init_op, init_feed_dict, init_fn
        self.ready_op, self.ready_for_local_init_op = ready_op, ready_for_local_init_op
        self.local_init_op, self.local_init_feed_dict = local_init_op, local_init_feed_dict
        self.summary_op, self.saver = summary_op, saver
        if copy_from_scaffold is not None:
            vars(self).update({key: part for key, part in vars(copy_from_scaffold).items() if vars(self)[key] is None})

    @staticmethod
    def default_local_init_op() -> Any:
        return group(local_variables_initializer(), tables_initializer())

    @staticmethod
    def get_or_default(arg_name: str, collection_key: str, default_constructor: Callable[[], Any]) -> Any:
        """Return the one item of a collection, made and added if the collection is empty."""
        graph = get_default_graph()
        if len(found := graph.get_collection(collection_key)) > 1:
            raise RuntimeError(
                f"the collection {collection_key!r} has several items. Pass the one to use as {arg_name}"
            )
        if not found and (made := default_constructor()) is not None:
            graph.add_to_collection(collection_key, made)
        return next(iter(graph.get_collection(collection_key)), None)

    def finalize(self) -> Scaffold:
        """Make the missing parts, and finalize the default graph."""
        defaults: dict[str, tuple[str, Callable[[], Any]]] = {
            "init_op": (GraphKeys.INIT_OP, global_variables_initializer),
            "ready_op": (GraphKeys.READY_OP, report_uninitialized_variables),
            "local_init_op": (GraphKeys.LOCAL_INIT_OP, self.default_local_init_op),
            "summary_op": (GraphKeys.SUMMARY_OP, merge_all),
            "saver": (GraphKeys.SAVERS, lambda: Saver(allow_empty=True)),
        }
        for part, (key, make) in defaults.items():
            if getattr(self, part) is None:
                setattr(self, part, self.get_or_default(part, key, make))
        self.saver.build()
        get_default_graph().finalize()
        return self


class ChiefSessionCreator:
    """Makes a session whose variables come from the newest checkpoint, or else from their initialisers."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        if checkpoint_dir and checkpoint_filename_with_path:
            raise ValueError("give a checkpoint_dir or a checkpoint_filename_with_path, not both")
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._folder, self._checkpoint = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        parts, session = self._scaffold.finalize(), Session(self._master, config=self._config)
        state = get_checkpoint_state(self._folder) if self._folder else None
        if checkpoint := self._checkpoint or (state and state.model_checkpoint_path):
            parts.saver.restore(session, checkpoint)
            if self._folder and state:  # these are deleted in turn, so a copied or downloaded list may name no others
                names = map(os.path.basename, state.all_model_checkpoint_paths)
                parts.saver.recover_last_checkpoints([os.path.join(self._folder, name) for name in names])
        else:
            session.run(parts.init_op, parts.init_feed_dict)
            if parts.init_fn is not None:
                parts.init_fn(parts, session)
        session.run(parts.local_init_op, parts.local_init_feed_dict)
        if (missing := session.run(parts.ready_op)) is not None and len(missing):
            raise RuntimeError(f"after initialising, these variables have no value: {b', '.join(missing).decode()}")
        return session
