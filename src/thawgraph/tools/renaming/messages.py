"""Find the text in a graph that is only ever shown to people, since it may quote names and paths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

from thawgraph import dtypes
from thawgraph.passes.frames import ENTERS, IDENTITIES, MERGES, SWITCHES, reachable
from thawgraph.tools.renaming.definitions import TOP, function_attrs, readers_in, scopes_of, source_of

_FIRST_SHOWN_INPUT = {"Assert": 1, "Print": 1, "PrintV2": 0}
_PASS_TEXT_ON = IDENTITIES | SWITCHES | MERGES | ENTERS | {"StringJoin", "StringFormat", "Pack"}
_FIRST_ARGUMENT = {"PartitionedCall": 0, "StatefulPartitionedCall": 0, "If": 1, "StatelessIf": 1}
_Place = tuple[str, str]  # a scope, and a node or argument in it


def message_nodes(graph_def: Any, kept: Container[str]) -> Iterator[Any]:
    """Yield the string constants and formats whose text can reach nothing but assertions and prints."""
    scopes = scopes_of(graph_def)
    arguments = {s.name: [port.name for port in s.function.signature.input_arg] for s in scopes if s.function}
    computed: list[_Place] = [(TOP, node.name) for node in graph_def.node if node.name in kept]
    takes_from: dict[_Place, list[_Place]] = defaultdict(list)
    for scope in scopes:
        if scope.function:
            computed += [(scope.name, source_of(result)) for result in scope.function.ret.values()]
        for name, readers in readers_in(scope).items():
            for reader, position in readers:
                if reader.op in _PASS_TEXT_ON:
                    takes_from[scope.name, reader.name].append((scope.name, name))
                elif (index := position - _FIRST_ARGUMENT.get(reader.op, position + 1)) >= 0:
                    for _, callee in function_attrs(reader.attr):
                        for argument in arguments.get(callee.name, [])[index : index + 1]:
                            takes_from[callee.name, argument].append((scope.name, name))
                elif position < _FIRST_SHOWN_INPUT.get(reader.op, position + 1):
                    computed.append((scope.name, name))
    matters = set(reachable(computed, takes_from.__getitem__))
    for scope in scopes:
        for node in scope.nodes:
            is_text = "value" in node.attr and node.attr["value"].tensor.dtype == dtypes.string.number
            if (is_text or node.op == "StringFormat") and (scope.name, node.name) not in matters:
                yield node
