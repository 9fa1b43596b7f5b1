"""Let `predict` take plain dicts where a model parses serialised `tf.Example`."""

from __future__ import annotations

import functools

from thawgraph.dtypes import DType
from thawgraph.ir.graph import FunctionRef, Graph, Value
from thawgraph.model.readers import readers

_PASS_THROUGH = ("Identity", "Reshape", "ExpandDims", "Squeeze", "Pack", "PlaceholderWithDefault")


def example_features(graph: Graph, fed: Value) -> dict[str, DType]:
    """Return the features that the graph parses from this string tensor; none where it parses no examples."""
    from thawgraph.ops.parsing.example_encoding import parsed_features

    features: dict[str, DType] = {}
    readers_in, pending, seen = functools.cache(readers), [(graph, fed)], set[Value]()
    for graph, carrier in pending:
        if carrier in seen:  # as in a function that calls itself
            continue
        seen.add(carrier)
        for node in readers_in(graph)[carrier]:
            called = node.attrs.get("f")
            name = called.name if isinstance(called, FunctionRef) else node.op
            if node.op in _PASS_THROUGH:
                pending.append((graph, node.output()))
            elif name in graph.functions:
                body = graph.functions[name]
                pending += [
                    (body, inner) for outer, inner in zip(node.inputs, body.inputs, strict=False) if outer is carrier
                ]
            else:
                features |= parsed_features(node) or {}
    return features
