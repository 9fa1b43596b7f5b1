"""The scopes that mark each new node: device, colocation, container and gradient override."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from thawgraph.autodiff.rules import OVERRIDE
from thawgraph.ir import registry
from thawgraph.v1._core.devices import DeviceSpec
from thawgraph.v1._core.tensor import Operation


class Marks(threading.local):
    def __init__(self) -> None:
        self.devices: tuple[Any, ...] = ()  # DeviceSpecs and functions, innermost first
        self.colocations: tuple[Operation, ...] = ()
        self.container = ""
        self.gradient_overrides: dict[str, str] = {}

    @contextmanager
    def changed(self, **settings: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(before)

    def apply(self, op: Operation) -> None:
        node = op._node
        self.place(op)
        if self.colocations:
            node.attrs["_class"] = sorted({group for other in self.colocations for group in other.colocation_groups()})
            node.device = next((other.device for other in self.colocations if other.device), node.device)
        if self.container and not node.attrs.get("container"):
            declaration = registry.find(node.op)
            if declaration is not None and ("container" in declaration.schema or "container" in declaration.ignored):
                node.attrs["container"] = self.container.encode()
        if node.op in self.gradient_overrides:
            node.attrs[OVERRIDE] = self.gradient_overrides[node.op].encode()

    def place(self, op: Operation) -> None:
        for scope in self.devices:
            is_spec = isinstance(scope, DeviceSpec)
            op._set_device(scope.make_merged_spec(DeviceSpec.from_string(op.device)) if is_spec else scope(op))
