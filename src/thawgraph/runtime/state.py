"""What one model keeps between calls, and the files that it may reach."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from thawgraph.errors import AccessDeniedError, InvalidArgumentError
from thawgraph.formats.territory import Territory, real
from thawgraph.ir.context import Epoch
from thawgraph.ir.graph import FunctionRef, Graph, TensorData, Value
from thawgraph.limits import DEFAULT, Limits

Resource = TypeVar("Resource")


def file_name(name: bytes) -> str:
    if b"\0" in name:
        raise InvalidArgumentError(f"the file name {name!r:.80} holds a zero byte")
    return os.fsdecode(name)


class FileAccess:
    """A model may read its own folder and checkpoint, and may read and write the folders that the caller allows."""

    def __init__(
        self, own_folders: Sequence[Path] = (), own_files: Sequence[Path] = (), allowed: Sequence[Path] = ()
    ) -> None:
        self._own_folders = [Path(os.path.abspath(folder)) for folder in own_folders]
        self._own_files = {Path(os.path.abspath(file)) for file in own_files}
        self._allowed = [folder.resolve() for folder in allowed]

    def readable(self, name: bytes) -> Path:
        path = Path(os.path.abspath(file_name(name)))
        if path in self._own_files:
            return path
        if homes := [folder for folder in self._own_folders if path.is_relative_to(folder)]:
            Territory(homes, self._allowed).check(path)
            return path  # as written: the other files of a checkpoint lie beside the link, not beside its target
        return self._within_allowed(name, "read")

    def writable(self, name: bytes) -> Path:
        return self._within_allowed(name, "write")

    def _within_allowed(self, name: bytes, verb: str) -> Path:
        path = real(file_name(name))
        if not any(path.is_relative_to(folder) for folder in self._allowed):
            raise AccessDeniedError(
                f"the model may not {verb} {str(path)!r}. If you trust it to, load it with allow=[{str(path.parent)!r}]"
            )
        return path


class State:
    def __init__(self, files: FileAccess | None = None, limits: Limits = DEFAULT) -> None:
        self.files, self.limits = files or FileAccess(), limits
        self.timeout: float | None = None  # in seconds: a session's own, for the runs that name none
        self.epoch = Epoch()
        self.resources: dict[Hashable, Any] = {}
        self.assets: dict[Value, TensorData] = {}  # the tensors that name the model's files, and where those are now
        self.python_functions: MutableMapping[str, Callable[..., Any]] = {}
        self.function_locals: dict[str, Any] | None = None  # within a kept function: its nodes' own state
        self.before_call: Callable[[], None] | None = None  # may raise, to stop a loop that runs on the kernels
        self.may_wait = False  # see `Context`
        self._lock = threading.RLock()

    def files_for(self, node_name: str) -> FileAccess:
        return self.files

    def shared_key(self, node_name: str, kind: str, container: str, name: str) -> Hashable:
        return kind, container, name or node_name

    def resource(self, key: Hashable, create: Callable[[], Resource]) -> Resource:
        if key not in self.resources:
            with self._lock:
                if key not in self.resources:
                    self.resources[key] = create()
        return self.resources[key]


class NodeContext:
    """The `Context` of one node."""

    def __init__(
        self, state: State, node_name: str, bodies: Mapping[Graph, Callable[[Sequence[Any]], list[Any]]] | None = None
    ) -> None:
        self.node_name, self.epoch, self.may_wait = node_name, state.epoch, state.may_wait
        self._state, self._bodies = state, bodies or {}

    def shared(self, kind: str, container: str, name: str, create: Callable[[], Resource]) -> Resource:
        return self._state.resource(self._state.shared_key(self.node_name, kind, container, name), create)

    def local(self, create: Callable[[], Resource]) -> Resource:
        if (within := self._state.function_locals) is None:
            return self._state.resource(self.node_name, create)
        return within[self.node_name] if self.node_name in within else within.setdefault(self.node_name, create())

    def call(self, body: Graph, arguments: Sequence[Any]) -> list[Any]:
        if self._state.before_call is not None:
            self._state.before_call()
        return self._bodies[body](arguments)

    def function(self, function: FunctionRef) -> Callable[[Sequence[Any]], list[Any]]:
        from thawgraph.runtime.functions import Function

        key = ("function", self.node_name, function.name)
        kept = self._state.resource(key, lambda: Function(function, self.node_name, self._state))
        if self._state.function_locals is None:  # a pipeline starts anew, and with it the seeded streams in it
            kept.restart()
        return kept

    def readable(self, path: bytes) -> Path:
        return self._state.files_for(self.node_name).readable(path)

    def writable(self, path: bytes) -> Path:
        return self._state.files_for(self.node_name).writable(path)

    def python_function(self, token: str) -> Callable[..., Any] | None:
        bound = self._state.python_functions
        return bound.get(self.node_name) or bound.get(token)
