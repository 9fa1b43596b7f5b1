"""A source graph as a GraphDef."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from thawgraph import dtypes
from thawgraph.errors import InvalidGraphError, ThawgraphError
from thawgraph.formats.functions import FunctionLibrary
from thawgraph.formats.writing.attributes import encode_attr
from thawgraph.ir import names, registry
from thawgraph.ir.graph import Graph, Node, Value, callees
from thawgraph.proto import message_class

PRODUCER = 134  # the GraphDef version for graphs that we build: that of TensorFlow 1.15
_FIRST_CONSUMER_OF_FUNCTIONS = 12


def encode_graph(graph: Graph, nodes: Iterable[Node] | None = None, *, into: Any = None) -> Any:
    """Return a GraphDef of a source graph with all its functions, or of these nodes with the functions they call."""
    proto = message_class("GraphDef")() if into is None else into
    chosen = graph.nodes if nodes is None else list(nodes)
    for node in chosen:
        encode_node(node, proto.node.add())
    called = (name for node in chosen for name in callees(node, graph.functions))
    pending = list(graph.functions if nodes is None else called)
    written: set[str] = set()
    for name in pending:  # which grows
        if name not in written and name in graph.functions:
            written.add(name)
            function, gradient = _definition(graph.functions, name)
            proto.library.function.append(function)
            pending += (callee for node_def in function.node_def for callee in _callees_of_message(node_def))
            if gradient:
                proto.library.gradient.add(function_name=name, gradient_func=gradient)
                pending.append(gradient)
    proto.versions.SetInParent()
    proto.versions.producer = graph.producer
    proto.versions.min_consumer = _FIRST_CONSUMER_OF_FUNCTIONS if written else 0
    return proto


def _tensor_name(value: Value) -> str:
    return value.name if value.index else value.node.name


def encode_node(node: Node, into: Any = None, name_of: Callable[[Value], str] = _tensor_name) -> Any:
    """Return a NodeDef."""
    proto = message_class("NodeDef")() if into is None else into
    proto.name, proto.op, proto.device = node.name, node.op, node.device
    proto.input.extend([*map(name_of, node.inputs), *(f"^{control.name}" for control in node.controls)])
    try:
        for key, value in node.attrs.items():
            encode_attr(value, proto.attr[key])
    except ThawgraphError as error:
        error._blame(node.name, node.op)
        raise
    return proto


def _callees_of_message(node_def: Any) -> Iterator[str]:
    yield node_def.op
    pending = list(node_def.attr.values())
    for value in pending:
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            pending += function.attr.values()


def _definition(functions: Mapping[str, Graph], name: str) -> tuple[Any, str]:
    """Return a FunctionDef and the name of its gradient. One from a file is copied, with all that we do not read."""
    if isinstance(functions, ChainMap):
        return _definition(next(layer for layer in functions.maps if name in layer), name)
    if isinstance(functions, FunctionLibrary):
        return functions.function_def(name), functions.gradients.get(name, "")
    body = functions[name]
    if isinstance(body.functions, FunctionLibrary) and body.functions.get(name) is body:
        return _definition(body.functions, name)
    return encode_function(body, name), ""


def encode_function(body: Graph, name: str) -> Any:
    """Return the FunctionDef of a body whose nodes have unique names."""
    proto = message_class("FunctionDef")()
    signature, taken = proto.signature, {node.name for node in body.nodes}
    signature.name = name
    arguments = {value: _port_name(value.node.name, taken) for value in body.inputs}

    def name_of(value: Value) -> str:
        return arguments.get(value) or f"{value.node.name}:{_port_and_position(value, body)}"

    for value, argument in arguments.items():
        signature.input_arg.add(name=argument, type=value.dtype.number)
    for node in body.nodes:
        encode_node(node, proto.node_def.add(), name_of)
        op = registry.find(node.op)
        signature.is_stateful |= op is None or op.state is not None or bool(callees(node, body.functions))
    for value in body.outputs:
        result = _port_name(value.node.name, taken)
        dtype = names.declared(value, body).dtype if value.dtype is dtypes.unknown else value.dtype
        signature.output_arg.add(name=result, type=dtype.number)
        proto.ret[result] = name_of(value)
    for node in body.targets:
        signature.control_output.append(node.name)
        proto.control_ret[node.name] = node.name
    return proto


def _port_name(wanted: str, taken: set[str]) -> str:
    """Claim a name of the form that TensorFlow allows for arguments and results."""
    stem = name = re.sub("^(?![a-z])", "a", re.sub("[^a-z0-9]", "_", wanted.lower()))
    while name in taken:
        name = f"{stem}_{len(taken)}" if name == stem else f"{name}_"
    taken.add(name)
    return name


def _port_and_position(value: Value, body: Graph) -> str:
    node, position = value.node, value.index
    if (op := registry.find(node.op)) is not None:
        attrs = op.decode(node.attrs)
        ports = [(port.name, port.length(attrs)) for port in op.outputs]
    elif node.op in body.functions:
        ports = [(port.name, 1) for port in _definition(body.functions, node.op)[0].signature.output_arg]
    else:
        raise InvalidGraphError(f"cannot write the function {body.name!r}: the outputs of {node.op} are unknown")
    for port, length in ports:
        if position < length:
            return f"{port}:{position}"
        position -= length
    raise InvalidGraphError(f"cannot write the function {body.name!r}: {node.name!r} has no output {value.index}")
