"""A GraphDef's function library. Bodies are imported on first use: Keras saves hundreds that never run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from thawgraph import dtypes
from thawgraph.errors import InvalidGraphError, ThawgraphError, UnsupportedError
from thawgraph.formats.nodes import AttrDecoder, NodeImporter, is_index
from thawgraph.formats.tensors import reattach
from thawgraph.ir import registry
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.proto import parse


class FunctionLibrary(Mapping[str, Graph]):
    """Function bodies by name. `gradients` maps a function's name to that of its gradient function."""

    def __init__(self, library: Any, decoder: AttrDecoder, producer: int) -> None:
        self.gradients: dict[str, str] = {entry.function_name: entry.gradient_func for entry in library.gradient}
        self._definitions = {function.signature.name: function for function in library.function}
        if len(self._definitions) < len(library.function):
            for function in library.function:
                if function != self._definitions[function.signature.name]:
                    raise InvalidGraphError(f"two different functions are named {function.signature.name!r}")
        self._decoder, self._producer = decoder, producer
        self._bodies: dict[str, _Body] = {}

    def __getitem__(self, name: str) -> Graph:
        body = self._bodies.get(name)
        # The outputs of an unknown op were numbered by guess, which must not outlive its registration.
        if body is None or any(map(registry.find, body.unknown_ops)):
            definition = self._definitions[name]
            try:
                body = _Body(definition, Graph(name, self, self._producer), self._decoder, self._definitions)
            except ThawgraphError as error:
                error.args = (f"in the function {name!r}: {error}",)
                raise
            self._bodies[name] = body
        return body.graph

    def __contains__(self, name: object) -> bool:
        return name in self._definitions

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)

    def function_def(self, name: str) -> Any:
        """Return a copy of the whole FunctionDef, as the file has it."""
        function = parse("FunctionDef", self._definitions[name].SerializeToString())
        for node in function.node_def:
            for attr in node.attr.values():
                reattach(attr.tensor, self._decoder.detached)
        return function


class _Body:
    """Imports one function. Its nodes name an input as `argument` or as `node:port:index`."""

    def __init__(self, definition: Any, graph: Graph, decoder: AttrDecoder, definitions: Mapping[str, Any]) -> None:
        self.graph = graph
        self.unknown_ops: set[str] = set()
        self._definitions = definitions
        self._importer = NodeImporter(graph, decoder)
        self._guessed_ports: dict[Node, dict[tuple[str, int], int]] = {}
        self._results: dict[str, dict[str, int]] = {}  # the place of each result of the functions that it calls

        signature = definition.signature
        if any(port.number_attr or port.type_list_attr for port in (*signature.input_arg, *signature.output_arg)):
            raise UnsupportedError("an argument or result is a list whose length the caller chooses")
        self._arguments = {
            port.name: graph.add_input(port.name, dtypes.from_number(port.type)) for port in signature.input_arg
        }
        if len(self._arguments) < len(signature.input_arg):
            raise InvalidGraphError("two of its arguments have the same name")
        self._importer.add_nodes(definition.node_def, self._resolve)
        for port in signature.output_arg:
            if port.name not in definition.ret:
                raise InvalidGraphError(f"nothing gives the result {port.name!r}")
            graph.outputs.append(self._resolve(definition.ret[port.name]))
        targets = {self._importer.node(name) for name in definition.control_ret.values()}
        graph.targets = [node for node in graph.nodes if node in targets]

    def _resolve(self, reference: str) -> Value:
        argument = self._arguments.get(reference.removesuffix(":0"))
        if argument is not None:
            return argument
        name, *place = reference.split(":")
        node = self._importer.node(name)
        if len(place) != 2 or not is_index(place[1]):
            raise InvalidGraphError(f"its input {reference!r} is neither an argument nor of the form node:port:index")
        return self._importer.output(node, self._output_index(node, place[0], int(place[1])))

    def _output_index(self, node: Node, port: str, index: int) -> int:
        op = registry.find(node.op)
        if op is not None:
            return op.output_index(port, index, node.attrs)
        if node.op in self._definitions:
            if node.op not in self._results:
                ports = self._definitions[node.op].signature.output_arg
                self._results[node.op] = {result.name: place for place, result in enumerate(ports)}
            if port not in self._results[node.op]:
                raise InvalidGraphError(f"the function {node.op!r} has no result {port!r}")
            return self._results[node.op][port] + index
        self.unknown_ops.add(node.op)  # it cannot run, so any numbering will do
        guessed = self._guessed_ports.setdefault(node, {})
        return guessed.setdefault((port, index), len(guessed))
