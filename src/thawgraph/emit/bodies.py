"""Apply lowering rules to the nodes of a private copy."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.emit.emitter import Emitter
from thawgraph.emit.guards import with_valid_ranks
from thawgraph.emit.symbol import Decline, Symbol
from thawgraph.ir import registry
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import CHECKED, FAILS, LEAVES, Graph, Node, Value
from thawgraph.ir.kernels import BAD_ARGUMENT_ERRORS
from thawgraph.ir.sizes import bytes_of
from thawgraph.shapes import NotKnown, Shape


def emit_body(e: Emitter, body: Graph, arguments: Sequence[Symbol]) -> list[Symbol]:
    """Emit a nested graph in place, and return its outputs."""
    symbols = {value: _stamped(x, value) for value, x in zip(body.inputs, arguments, strict=True)}
    source = e.source
    for node in body.nodes:
        try:
            emit_nodes(e, [node], symbols)
        except Decline as reason:
            raise Decline(f"{node.origin} {node.name!r} inside it: {reason}") from None
    e.source = source
    return [symbol_of(e, value, symbols) for value in body.outputs]


def emit_nodes(e: Emitter, nodes: Iterable[Node], symbols: MutableMapping[Value, Symbol]) -> None:
    """Emit the nodes, reading their inputs from `symbols` and adding their outputs to it."""
    for node in nodes:
        if node.op in LEAVES:
            continue
        op = registry.find(node.op)
        if e.is_export and op and not op.state and not any(node.bodies()) and _makes_nothing(node):
            symbols.update((v, e.constant(np.empty(v.shape.static(), v.dtype.numpy), v.dtype)) for v in node.outputs)
            continue
        rule = op and ((op.export_rule if e.is_export else None) or op.lower_rule)
        if op is None or rule is None:
            raise Decline("it keeps state" if op and op.state else "it has no lowering")
        if FAILS in node.attrs:
            raise Decline("it fails on these inputs")
        if not e.is_export and any(map(_is_too_large, (*node.inputs, *node.outputs))):
            raise Decline("its tensors are past the limits on memory")
        # A file has a table as it is at the export, so its rules are shown the value that holds one.
        takes_tables = rule is op.export_rule
        inputs: list[Any] = [
            value if takes_tables and value.resource is not None else symbol_of(e, value, symbols)
            for value in node.inputs
        ]
        for facts in (*(x for x in inputs if x.const is None and isinstance(x, Symbol)), *node.outputs):
            if facts.dtype not in e.storable:
                raise Decline(f"the engine holds no {facts.dtype} tensors")
        e.source, e.guards_shapes = node.name, not e.is_export and CHECKED not in node.attrs
        try:
            inputs = with_valid_ranks(e, op, inputs, node.attrs)
            if widens := e.is_export and op.widen:  # as the kernel does, so that it rounds once
                inputs = [e.cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x for x in inputs]
            results = op.flatten_outputs(rule([e, *op.group(inputs, node.attrs)], node.attrs))
            for value, result in zip(node.outputs, results, strict=True):
                if widens and value.dtype is dtypes.float16:
                    result = e.cast(result, value.dtype)
                assert result.dtype is value.dtype, f"the lowering of {node.op} gave {result.dtype} for {value}"
                symbols[value] = _stamped(result, value)
        except (NotKnown, *BAD_ARGUMENT_ERRORS) as reason:  # the kernel will say what is wrong with the node
            raise Decline(str(reason)) from None


def _makes_nothing(node: Node) -> bool:
    """Whether its outputs are known to be empty, which ONNX forbids for some ops and handles loosely in others."""
    return FAILS not in node.attrs and all(x.shape.is_static and not x.shape.size for x in node.outputs)


def _is_too_large(value: Value) -> bool:
    """Rules build tables as long as an axis, so the sizes that are known count even beside unknown ones and zeros."""
    sizes = (size for size in value.shape.dims or () if size > 0)
    return bytes_of(value.dtype, Shape(sizes)) > limits.current().tensor_bytes


def symbol_of(e: Emitter, value: Value, symbols: MutableMapping[Value, Symbol]) -> Symbol:
    if value.const is not None:
        return e.constant(value.const, value.dtype)
    if value not in symbols:
        raise Decline("it uses a variable or table")
    return symbols[value]


def _stamped(x: Symbol, facts: Facts) -> Symbol:
    """Give a symbol the facts that inference found, and no others: what lowers must not depend on how inputs did."""
    if facts.shape.rank is None and x.perm is not None:
        return Symbol(x.name, x.dtype, x.shape, perm=x.perm)
    result = Symbol(x.name, x.dtype, facts.shape, x.const, x.perm)
    result.partial = facts.partial
    return result
