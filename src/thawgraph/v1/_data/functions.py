"""Python functions as functions of a graph's library, for the ops of datasets to call."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from thawgraph.ir import graph as ir, registry
from thawgraph.passes.frames import inputs_first, reachable
from thawgraph.v1._core.conversion import constant
from thawgraph.v1._core.graph import Graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._data import specs

_FILE_READS = ("MatchingFiles", "ReadFile")  # TensorFlow counts these as free of state


class FunctionGraph(Graph):
    """The body of a function. A tensor of an outer graph that it uses becomes one more argument."""

    def __init__(self, outer: Graph) -> None:
        super().__init__()
        self.seed, self._collections = outer.seed, outer._collections
        self._ir.functions = self._functions = outer._functions
        self._outer = self._extensions["outer_graph"] = outer
        self._captures: dict[Tensor, Tensor] = {}

    @property
    def building_function(self) -> bool:
        return True

    def _argument(self, name: str, spec: specs.TensorSpec) -> Tensor:
        return self._tensor_of(self._ir.add_input(self.unique_name(name), spec.dtype._ir, spec.shape._ir))

    def _own(self, tensor: Tensor) -> Tensor:
        if tensor.graph is self:
            return tensor
        if tensor not in self._captures:
            outer = self._outer._own(tensor)._value
            argument = self._captures[tensor] = self._argument("captured", specs.TensorSpec.from_tensor(tensor))
            inner = argument._value
            inner.const, inner.partial, inner.resource = outer.const, outer.partial, outer.resource
        return self._captures[tensor]

    def _as_operation(self, item: Any) -> Operation:
        """To wait for an outer operation is to use a value that was made after it."""
        outer = getattr(item, "graph", self)
        if outer is self:
            return super()._as_operation(item)
        with outer.as_default(), outer.control_dependencies([item]):
            token = constant(0)
        with self.as_default():
            return raw.Identity(token).op

    def _on_new_node(self, node: ir.Node) -> None:
        # Loops and gradients build on the IR directly, so their inputs have not passed through `_own`.
        node.inputs[:] = [self._own(self._owner(value)._tensor_of(value))._value for value in node.inputs]
        super()._on_new_node(node)

    def _owner(self, value: ir.Value) -> Graph:
        graph: Graph = self
        while isinstance(graph, FunctionGraph):
            if graph._ir.by_name.get(value.node.name) is value.node or value in graph._ir.inputs:
                return graph
            graph = graph._outer
        return graph if graph._ir.by_name.get(value.node.name) is value.node else self

    def _join_library(self, name: str, results: Sequence[Tensor]) -> ir.FunctionRef:
        body = self._ir
        with self.as_default():
            body.outputs = [raw.Identity(tensor)._value for tensor in results]
        body.targets = [node for node in body.nodes if _state_of(node) == "writes" and node not in self._builder.flows]
        self._outer._imported_in_functions |= self._imported | self._imported_in_functions
        return _join_library(name, body, self._outer)


def _state_of(node: ir.Node) -> str | None:
    op = registry.find(node.op)
    return None if op is None else op.state


def _join_library(name: str, body: ir.Graph, graph: Graph) -> ir.FunctionRef:
    # The name must also differ from those of other processes, whose graphs may be imported into this one.
    body.name = f"{re.sub('[^A-Za-z0-9_]', '', name)}_{os.urandom(5).hex()}"
    graph._functions[body.name] = body
    return ir.FunctionRef(body.name)


class Traced(NamedTuple):
    function: ir.FunctionRef
    captured: list[Tensor]  # the arguments that follow those of the element
    spec: Any  # of the result


def trace(function: Callable[..., Any], input_spec: Any, outer: Graph) -> Traced:
    """Call a Python function once, on a stand-in for an element. The parts of a plain tuple go in one by one."""
    body = FunctionGraph(outer)
    with body.as_default():
        arguments = [body._argument(f"args_{place}", spec) for place, spec in enumerate(specs.carriers(input_spec))]
        element = specs.from_tensors(input_spec, arguments)
        returned = function(*element) if type(element) is tuple else function(element)
        try:
            result = specs.as_element(tuple(returned) if isinstance(returned, list) else returned)
        except (TypeError, ValueError) as error:
            raise TypeError(f"a dataset's function must return tensors, but returned {returned!r:.200}") from error
        tensors = specs.to_tensors(result)
    reference = body._join_library(f"Dataset_{getattr(function, '__name__', 'function')}", tensors)
    return Traced(reference, list(body._captures), specs.spec_of(result))


def as_factory(dataset: Tensor) -> tuple[ir.FunctionRef, bool]:
    """Return a function without arguments that makes the dataset, and whether it holds nodes from a file."""
    graph = dataset.graph
    body = ir.Graph(functions=graph._functions, producer=graph._ir.producer)
    nodes = inputs_first(reachable([dataset._value.node], lambda node: [value.node for value in node.inputs]))
    copies = {node: body.add(ir.Node(node.name, node.op, attrs=dict(node.attrs))) for node in nodes}
    for node, copy in copies.items():
        makes_dataset = "Dataset" in node.op and not node.op.startswith(("Reduce", "DatasetTo"))
        has_state = _state_of(node) is not None and not makes_dataset and node.op not in _FILE_READS
        if has_state or node.op in ("Placeholder", ir.ARGUMENT):
            raise ValueError(
                f"a one-shot iterator cannot use {node.name!r} ({node.op}), which is fed or has state. "
                "Use make_initializable_iterator"
            )
        copy.inputs = [copies[value.node].output(value.index) for value in node.inputs]
        copy.attrs.pop("_class", None)
    body.outputs = [copies[dataset._value.node].output()]
    return _join_library("make_dataset", body, graph), any(graph._is_imported(node.name) for node in nodes)
