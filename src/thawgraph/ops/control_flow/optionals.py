"""Optionals: handles that hold some tensors, or nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.state import elements
from thawgraph.shapes import SCALAR


@dataclass(frozen=True, eq=False)
class Optional:
    """How a branch hands its intermediate values to its gradient, which may in turn add these up."""

    components: list[Any] | None

    def __add__(self, other: Optional) -> Optional:
        if self.components is None and other.components is None:
            return self
        if self.components is None or other.components is None or len(self.components) != len(other.components):
            raise InvalidArgumentError("cannot add optionals that hold different numbers of values")
        return Optional(list(map(elements.add, self.components, other.components)))

    def zeros_like(self) -> Optional:
        return self if self.components is None else Optional(list(map(elements.zeros_like, self.components)))


@op("OptionalFromValue", "components: *Toutput_types -> optional: variant")
def optional_from_value(components: list[Any]) -> Optional:
    return Optional(components)


@op("OptionalNone", "-> optional: variant")
def optional_none() -> Optional:
    return Optional(None)


@op("OptionalHasValue", "optional: variant -> has_value: bool")
def optional_has_value(optional: Optional) -> bool:
    return optional.components is not None


@op("OptionalGetValue", "optional: variant -> components: *output_types", ignored="output_shapes")
def optional_get_value(optional: Optional) -> list[Any]:
    if optional.components is None:
        raise InvalidArgumentError("the optional holds no value")
    return optional.components


optional_from_value.shape(lambda components: SCALAR)
optional_none.shape(lambda: SCALAR)
optional_has_value.shape(lambda optional: SCALAR)
optional_has_value.no_grad()


@optional_from_value.grad("components")
def _(b: Builder, node: Node, grad: Value) -> list[Value]:
    types, shapes = [value.dtype for value in node.inputs], [value.shape for value in node.inputs]
    return b.OptionalGetValue(grad, output_types=types, output_shapes=shapes)


@optional_get_value.grad("optional")
def _(b: Builder, node: Node, grads: list[Value | None]) -> Value:
    pairs = zip(node.outputs, grads, strict=True)
    return b.OptionalFromValue([b.ZerosLike(value) if grad is None else grad for value, grad in pairs])
