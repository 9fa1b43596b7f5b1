"""NodeDefs as nodes: what a graph and a function's body have in common. No op is looked up, nothing is inferred."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from thawgraph import dtypes
from thawgraph.errors import InvalidGraphError, ThawgraphError, did_you_mean
from thawgraph.formats.tensors import decode_shape, tensor_data
from thawgraph.ir import registry
from thawgraph.ir.graph import AttrPlaceholder, FunctionRef, Graph, Node, Value
from thawgraph.limits import paced
from thawgraph.proto import DecodeError, parse
from thawgraph.shapes import ANY_SHAPE, SCALAR

_MAX_CACHED_BYTES = 256
_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21  # until then, an empty shape meant "unknown"
_MAX_UNUSED_OUTPUTS = 1 << 20  # naming output i makes all those before it


class AttrDecoder:
    """Decodes the attributes of one file, each distinct short one once."""

    def __init__(self, detached: Sequence[memoryview] = ()) -> None:
        self.detached = detached
        self.spare_outputs = _MAX_UNUSED_OUTPUTS  # for the graph and its functions together
        self._seen: dict[bytes, tuple[str, Any]] = {}

    def entries(self, encoded_entries: Sequence[bytes]) -> dict[str, Any]:
        """Decode the `attr` of a ShallowNodeDef."""
        attrs = {}
        for encoded in encoded_entries:
            decoded = self._seen.get(encoded)
            if decoded is None:
                entry = parse("AttrEntry", encoded)
                decoded = entry.key, self.value(entry.value)
                if len(encoded) <= _MAX_CACHED_BYTES:
                    self._seen[encoded] = decoded
            key, value = decoded
            attrs[key] = value.copy() if type(value) is list else value
        return attrs

    def value(self, proto: Any) -> Any:
        """Decode an AttrValue."""
        kind = proto.WhichOneof("value")
        if kind in ("list", None):  # early writers left an empty list out altogether
            return [self._item(field.name, item) for field, items in proto.list.ListFields() for item in items]
        return self._item(kind, getattr(proto, kind))

    def _item(self, kind: str, item: Any) -> Any:
        if kind == "tensor":
            return tensor_data(item, self.detached)
        if kind == "type":
            return dtypes.from_number(item)
        if kind == "shape":
            return decode_shape(item)
        if kind == "func":
            return FunctionRef(item.name, {key: self.value(item.attr[key]) for key in sorted(item.attr)})
        return AttrPlaceholder(item) if kind == "placeholder" else item


class NodeImporter:
    """Fills a graph from ShallowNodeDefs."""

    def __init__(self, graph: Graph, decoder: AttrDecoder) -> None:
        self.graph, self._decoder = graph, decoder

    def add_nodes(self, node_defs: Sequence[Any], resolve: Callable[[str], Value]) -> None:
        """Make all the nodes, then wire them: a file lists them in any order. `resolve` finds a data input."""
        graph, wiring = self.graph, []
        old_placeholders = graph.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS
        for node_def in paced(node_defs):
            node = graph.add(Node(node_def.name, node_def.op, device=node_def.device))
            if node.op[:1] == "_" and registry.is_internal(node.op):
                raise _blamed(
                    node, InvalidGraphError("TensorFlow has no such op, and thawgraph's own are not for files")
                )
            try:
                node.attrs = self._decoder.entries(node_def.attr[:])
            except (DecodeError, InvalidGraphError) as error:
                raise _blamed(node, InvalidGraphError(f"an attribute is damaged: {error}")) from error
            if old_placeholders and node.op == "Placeholder" and node.attrs.get("shape") == SCALAR:
                node.attrs["shape"] = ANY_SHAPE
            wiring.append((node, node_def.input[:]))
        arguments = {f"^{value.node.name}" for value in graph.inputs}
        for node, references in paced(wiring):
            try:
                for reference in references:
                    if not reference.startswith("^"):
                        node.inputs.append(resolve(reference))
                    elif reference not in arguments or reference[1:] in graph.by_name:  # an argument is always ready
                        node.controls.append(self.node(reference[1:]))
            except ThawgraphError as error:
                raise _blamed(node, error) from None

    def node(self, name: str) -> Node:
        node = self.graph.by_name.get(name)
        if node is None:
            raise InvalidGraphError(f"its input {name!r} is not in the graph.{did_you_mean(name, self.graph.by_name)}")
        return node

    def output(self, node: Node, index: int) -> Value:
        if (skipped := index - len(node.outputs)) > self._decoder.spare_outputs:
            raise InvalidGraphError(f"its input is output {index} of {node.name!r}, which cannot have so many")
        self._decoder.spare_outputs -= max(skipped, -1)  # naming one that was skipped makes up for it
        return node.output(index)


def is_index(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20


def _blamed(node: Node, error: ThawgraphError) -> ThawgraphError:
    error._blame(node.name, node.op)
    return error
