"""Nodes, values and graphs.

A graph read from a file is the *source* graph: lossless, append-only, possibly cyclic (TF1 loops),
and with types and shapes not yet inferred. Passes work on private copies made of the same classes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidGraphError
from thawgraph.ir.facts import Facts
from thawgraph.shapes import ANY_SHAPE, Shape


class TensorData:
    """The value of a tensor attribute. Given a function, it decodes on first use. Never written to."""

    __slots__ = ("_source", "dtype", "shape")

    def __init__(self, dtype: DType, shape: tuple[int, ...], source: Array | Callable[[], Array]) -> None:
        self.dtype, self.shape, self._source = dtype, shape, source

    @staticmethod
    def of(array: Array, dtype: DType | None = None) -> TensorData:
        return TensorData(dtype or dtypes.from_numpy(array.dtype), array.shape, array)

    @property
    def array(self) -> Array:
        source = self._source
        if not isinstance(source, np.ndarray):
            source = self._source = source()
        return source

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class FunctionRef:
    """The value of a function attribute in a source graph. In a private copy the body `Graph` replaces it."""

    name: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # Set in a private copy for an op that keeps the function to call later, as a dataset does.
    library: Mapping[str, Graph] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class AttrPlaceholder:
    """In a function's body, stands for the attribute of this name that the caller supplies."""

    name: str


class Value(Facts):
    """One output of a node."""

    __slots__ = ("index", "is_ref", "node", "resource", "uses")

    def __init__(self, node: Node, index: int) -> None:
        self.dtype, self.shape, self.const, self.partial = dtypes.unknown, ANY_SHAPE, None, None
        self.node, self.index = node, index
        self.is_ref = False  # a TF1 variable itself, rather than its contents
        self.resource: Any = None  # the object behind a handle, where it is known before the run
        self.uses = 0  # how many consumers it has; a hint that rewrites weigh, never a guarantee

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.index}"

    def __repr__(self) -> str:
        return f"<{self.name} {self.dtype}{self.shape}>"


class Node:
    """One operation.

    Attribute values are bytes, int, float, bool, `DType`, `Shape`, `TensorData`, `FunctionRef`,
    `AttrPlaceholder`, or a list of one of them. Nodes made by passes may also hold str and `Graph`.
    """

    __slots__ = ("attrs", "controls", "device", "inputs", "name", "op", "origin", "outputs")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Iterable[Value] = (),
        attrs: dict[str, Any] | None = None,
        controls: Iterable[Node] = (),
        device: str = "",
    ) -> None:
        self.name = name  # in a private copy, that of the source node it came from, so not unique
        self.op = op
        self.origin = op  # the op type of that source node
        self.inputs = list(inputs)
        self.attrs = {} if attrs is None else attrs
        self.controls = list(controls)
        self.device = device
        self.outputs: list[Value] = []

    def output(self, index: int = 0) -> Value:
        """Return an output, making it on demand: a file does not say how many outputs a node has."""
        while len(self.outputs) <= index:
            self.outputs.append(Value(self, len(self.outputs)))
        return self.outputs[index]

    def bodies(self) -> Iterator[Graph]:
        """Yield the graphs nested in a node of a private copy."""
        if self.op not in OPS_WITH_BODIES:
            return
        for attr in self.attrs.values():
            if isinstance(attr, Graph):
                yield attr
            elif isinstance(attr, list | tuple) and attr and isinstance(attr[0], Graph):
                yield from attr

    def __repr__(self) -> str:
        return f"<{self.name} = {self.op}({', '.join(value.name for value in self.inputs)})>"


def callees(node: Node, functions: Container[str]) -> list[str]:
    """Return the names of those functions that a node of a source graph calls, or hands to one that it calls."""
    mentioned, pending = [node.op], list(node.attrs.values())
    for value in pending:  # which grows
        if isinstance(value, FunctionRef):
            mentioned.append(value.name)
            pending += value.attrs.values()
        elif isinstance(value, list | tuple) and value and isinstance(value[0], FunctionRef):
            pending += value
    return [name for name in mentioned if name in functions]


LEAVES = frozenset({"Const", "_Resource"})  # in a private copy, the ops whose values are known and never computed
OPS_WITH_BODIES = frozenset({"If", "Case", "While", "_Scan"})
ARGUMENT = "_Argument"  # the op of the nodes behind `Graph.inputs`
CHECKED = "_checked"  # an attribute that marks a node whose shapes are checked with each new set of feed shapes
FAILS = "_fails"  # an attribute that marks a node of a private copy whose inputs are known to be bad


class Graph:
    """A model's graph, a function's body, or a private copy of either.

    A body or a copy is callable: `inputs` are its arguments (their nodes are not in `nodes`),
    `outputs` its results, and `targets` the nodes that run only for their effects.
    """

    def __init__(self, name: str = "", functions: Mapping[str, Graph] | None = None, producer: int = 0) -> None:
        self.name = name
        self.functions: Mapping[str, Graph] = {} if functions is None else functions
        self.producer = producer  # the GraphDef version of the TensorFlow that wrote it
        self.nodes: list[Node] = []
        self.by_name: dict[str, Node] = {}  # source graphs only
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.targets: list[Node] = []

    def add(self, node: Node) -> Node:
        """Append a node to a source graph."""
        if self.by_name.setdefault(node.name, node) is not node:
            raise InvalidGraphError(f"two nodes are named {node.name!r}")
        self.nodes.append(node)
        return node

    def add_input(self, name: str, dtype: DType = dtypes.unknown, shape: Shape = ANY_SHAPE) -> Value:
        value = Node(name, ARGUMENT).output()
        value.dtype, value.shape = dtype, shape
        self.inputs.append(value)
        return value

    def walk(self) -> Iterator[Node]:
        """Yield the nodes of a private copy and of all the bodies nested in it."""
        for node in self.nodes:
            yield node
            for body in node.bodies():
                yield from body.walk()

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self.nodes)} nodes>"
