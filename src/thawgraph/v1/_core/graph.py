"""`Graph`, and the default graph."""

from __future__ import annotations

import itertools
import re
import sys
import threading
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from thawgraph.building.builder import SourceBuilder
from thawgraph.errors import InvalidArgumentError, InvalidGraphError, did_you_mean
from thawgraph.formats.nodes import AttrDecoder, is_index
from thawgraph.formats.writing import PRODUCER, encode_attr, encode_graph
from thawgraph.ir import graph as ir
from thawgraph.ir.graph import callees
from thawgraph.proto import message_class
from thawgraph.v1._core.collections import Collections
from thawgraph.v1._core.devices import DeviceSpec
from thawgraph.v1._core.placement import Marks
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._core.threads import defaults, pushed

_FIRST_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")
_PACKAGE = str(Path(ir.__file__).parent.parent / "_")[:-1]
_MAX_SOURCE_LINES = 32


class Graph(Collections):
    """Operations, the tensors between them, and named collections of either."""

    def __init__(self) -> None:
        super().__init__()
        self.seed: int | None = None
        self._functions: ChainMap[str, ir.Graph] = ChainMap()  # those built here, then each imported library
        self._ir = ir.Graph(functions=self._functions, producer=PRODUCER)
        self._builder = SourceBuilder(self._ir)
        self._builder.observers.append(self._on_new_node)
        self._marks = Marks()
        self._operations: dict[ir.Node, Operation] = {}
        self._source_lines: dict[str, tuple[tuple[str, int], ...]] = {}  # by node name, innermost first
        self._imported: set[str] = set()  # the names of the nodes that came from a file, and may not touch others
        self._imported_in_functions: set[str] = set()  # the same, within the functions that the program built
        self._model_folders: list[Path] = []  # of loaded SavedModels, which those nodes may read
        self._python_functions: dict[str, Callable[..., Any]] = {}  # by token
        self._extensions: dict[str, Any] = {}  # what other parts of v1 keep for each graph
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._consumer_index: tuple[int, int, dict[ir.Value, list[ir.Node]]] = (0, 0, {})
        self._lock = threading.RLock()

    @property
    def version(self) -> int:
        """A number that grows with each operation."""
        return len(self._ir.nodes)

    @property
    def graph_def_versions(self) -> Any:
        return message_class("VersionDef")(producer=self._ir.producer)

    @property
    def building_function(self) -> bool:
        return False

    def as_default(self) -> AbstractContextManager[Graph]:
        """Make this the graph that the calling thread builds."""
        return pushed(defaults.graphs, self)

    def as_graph_def(
        self, from_version: int | None = None, add_shapes: bool = False, use_pybind11_proto: bool = False
    ) -> Any:
        """Return a copy of the graph as a `GraphDef`."""
        graph_def = encode_graph(self._ir)
        for node, node_def in zip(self._ir.nodes, graph_def.node, strict=True) if add_shapes else ():
            if node.outputs:
                node_def.attr["_output_shapes"].CopyFrom(encode_attr([value.shape for value in node.outputs]))
        return graph_def

    def get_operations(self) -> list[Operation]:
        return list(map(self._operation_of, self._ir.nodes))

    def get_operation_by_name(self, name: str) -> Operation:
        return self.as_graph_element(_checked_text(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        return self.as_graph_element(_checked_text(name), allow_operation=False)

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """Return the tensor or operation of this graph that a name, a variable or such an element stands for."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, str | bytes):
            return self._by_name(obj if isinstance(obj, str) else obj.decode(), allow_tensor, allow_operation)
        if not ((allow_tensor and isinstance(obj, Tensor)) or (allow_operation and isinstance(obj, Operation))):
            wanted = " or ".join(["a tensor"] * allow_tensor + ["an operation"] * allow_operation)
            raise TypeError(f"expected {wanted} or its name, but got {type(obj).__name__} {obj!r:.60}")
        if obj.graph is not self:
            raise ValueError(f"{obj!r} belongs to another graph")
        return obj

    def _by_name(self, name: str, allow_tensor: bool, allow_operation: bool) -> Tensor | Operation:
        node_name, colon, index = name.partition(":")
        if not (allow_tensor and is_index(index) if colon else allow_operation):
            raise ValueError(f'{name!r} does not fit here: a tensor is named like "add:0", and its operation "add"')
        if (node := self._ir.by_name.get(node_name)) is None:
            raise KeyError(
                f"the graph has no operation named {node_name!r}.{did_you_mean(node_name, self._ir.by_name)}"
            )
        if colon and int(index) >= len(node.outputs):
            raise KeyError(f"there is no tensor {name!r}: the operation has {len(node.outputs)} outputs")
        return self._tensor_of(node.outputs[int(index)]) if colon else self._operation_of(node)

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Any = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Add an operation from flat inputs and `AttrValue`s. Its output types are inferred."""
        if not all(isinstance(tensor, Tensor) for tensor in inputs):
            raise TypeError("the inputs of create_op must be tensors. Use tf.convert_to_tensor")
        decoded = {key: AttrDecoder().value(value) for key, value in (attrs or {}).items()}
        return self._add(op_type, inputs, decoded, name)

    def _add(self, op_type: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None) -> Operation:
        """Add an operation from attributes in the IR's forms."""
        values = [self._own(tensor)._value for tensor in inputs]
        if name:
            self._check_name(name)
        try:
            with self._lock:
                return self._operation_of(self._builder.make(op_type, values, attrs, name))
        except (InvalidArgumentError, InvalidGraphError) as error:
            raise ValueError(str(error)) from None

    def _own(self, tensor: Tensor) -> Tensor:
        """Return the tensor for use as an input here. The graph of a function's body captures it instead."""
        if tensor.graph is not self:
            raise ValueError(f"{tensor!r} belongs to another graph than the operation that is to take it")
        return tensor

    def _on_new_node(self, node: ir.Node) -> None:
        self._check_not_finalized()
        self._marks.apply(self._operation_of(node))
        self._source_lines[node.name] = _program_lines()
        # Whoever builds the call, as `gradients` does, the nodes of an imported function came from a file.
        own, *imported = self._functions.maps
        if imported and any(name not in own for name in callees(node, self._functions)):
            self._imported.add(node.name)

    def _is_imported(self, node_name: str) -> bool:
        """A node that comes out of a function's body is named after the call, and is imported if that is."""
        return not self._imported.isdisjoint(itertools.accumulate(node_name.split("/"), "{}/{}".format))

    def _operation_of(self, node: ir.Node) -> Operation:
        return self._operations.get(node) or self._operations.setdefault(node, Operation(node, self))

    def _tensor_of(self, value: ir.Value) -> Tensor:
        return self._operation_of(value.node)._output(value)

    def _consumers(self, value: ir.Value) -> list[Operation]:
        edits, count, index = self._consumer_index
        if edits != self._builder.edits:
            count, index = 0, {}
        for node in self._ir.nodes[count:]:
            for taken in dict.fromkeys(node.inputs):
                index.setdefault(taken, []).append(node)
        self._consumer_index = self._builder.edits, len(self._ir.nodes), index
        return list(map(self._operation_of, index.get(value, ())))

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """Return the name within the current scope, numbered if it is taken."""
        return self._builder.unique_name(name, mark_as_used)

    def get_name_scope(self) -> str:
        return self._builder.scopes.prefix[:-1]

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        """Enter a new name scope; or, given a name with a final slash, that very scope; or, given none, the top."""
        if name:
            self._check_name(name)
        return self._builder.name_scope(name)

    def _check_name(self, name: str) -> None:
        if not (_INNER_NAME if self._builder.scopes.prefix else _FIRST_NAME).fullmatch(name):
            raise ValueError(
                f"{name!r} is not a valid name. Use letters, digits and _.-/, with a letter or digit first"
            )

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """Make new operations wait for these. None leaves all dependencies, and any branch or loop."""
        if control_inputs is None:
            return self._builder.after(None)
        return self._builder.after([self._as_operation(item)._node for item in control_inputs])

    def _as_operation(self, item: Any) -> Operation:
        is_composite = hasattr(item, "_components") or hasattr(item, "handle")
        element = self.as_graph_element(item.op if is_composite and hasattr(item, "op") else item)
        return element.op if isinstance(element, Tensor) else element

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        """Mark new operations with a device, given as a name, a `DeviceSpec` or a function of the operation."""
        scope = device_name_or_function
        scope = DeviceSpec.from_string(scope) if isinstance(scope, str) else scope
        return self._marks.changed(devices=() if scope is None else (scope, *self._marks.devices))

    @contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        """Mark new operations as belonging on the device of another."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True")
        added = () if op is None else (self._as_operation(op.op if hasattr(op, "initializer") else op),)
        with self._marks.changed(devices=(), colocations=added + (() if ignore_existing else self._marks.colocations)):
            yield

    @contextmanager
    def container(self, container_name: str) -> Iterator[str]:
        """Put new variables, tables and queues into a named container."""
        with self._marks.changed(container=container_name):
            yield container_name

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """Give new operations of these types the gradient functions that were registered under other names."""
        if not isinstance(op_type_map, Mapping) or not all(isinstance(x, str) for i in op_type_map.items() for x in i):
            raise TypeError("op_type_map must be a dict from op types to the names of gradient functions")
        return self._marks.changed(gradient_overrides={**self._marks.gradient_overrides, **op_type_map})

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        is_inside = op._node in self._builder.flows and op.name not in self._imported
        return not is_inside and op not in self._unfetchable


def _checked_text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {type(name).__name__}")
    return name


def _program_lines() -> tuple[tuple[str, int], ...]:
    lines: list[tuple[str, int]] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(lines) < _MAX_SOURCE_LINES:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            lines.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


def get_default_graph() -> Graph:
    """Return the graph that this thread builds."""
    if defaults.graphs:
        return defaults.graphs[-1]
    if defaults.base_graph is None:
        defaults.base_graph = Graph()
    return defaults.base_graph


def outermost_graph() -> Graph:
    """Return the default graph or, where that is a function's body, the graph that the function is built for."""
    graph = get_default_graph()
    while graph.building_function:
        graph = graph._extensions["outer_graph"]
    return graph


def reset_default_graph() -> None:
    """Give this thread a new, empty default graph."""
    if defaults.graphs:
        raise AssertionError("the default graph cannot be reset inside `with graph.as_default()` or an open session")
    defaults.base_graph = None


def graph_of(values: Iterable[Any]) -> Graph:
    """Return the graph of the first value that has one, or else the default graph. A function's body always wins."""
    default = get_default_graph()
    if not default.building_function:
        for value in values:
            if isinstance(graph := getattr(value, "graph", None), Graph):
                return graph
    return default
