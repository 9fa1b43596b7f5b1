"""`Tensor` and `Operation`: views of the IR's values and nodes. A graph holds one view of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from thawgraph.dtypes import DType as IrDType
from thawgraph.formats.writing import encode_attr, encode_node
from thawgraph.ir import registry
from thawgraph.ir.graph import FunctionRef, Node, TensorData, Value
from thawgraph.proto import message_class
from thawgraph.shapes import Shape
from thawgraph.v1._core.devices import DeviceSpec
from thawgraph.v1._core.dtypes import DType, dtype_of
from thawgraph.v1._core.errors import OperatorNotAllowedInGraphError
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._core.threads import session_for

if TYPE_CHECKING:
    from thawgraph.v1._core.graph import Graph

COLOCATED = b"loc:@"  # leads the name of a node in the attribute `_class`


class Tensor(Operand):
    """One output of an operation. It has a value only in a run."""

    def __init__(self, op: Operation, value_index: int, dtype: Any = None) -> None:
        self._op, self._value = op, op._node.output(value_index)

    @property
    def op(self) -> Operation:
        return self._op

    @property
    def graph(self) -> Graph:
        return self._op._graph

    @property
    def name(self) -> str:
        return self._value.name

    @property
    def value_index(self) -> int:
        return self._value.index

    @property
    def dtype(self) -> DType:
        return dtype_of(self._value.dtype, self._value.is_ref)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._value.shape)

    @property
    def ndim(self) -> int | None:
        return self._value.shape.rank

    @property
    def device(self) -> str:
        return self._op.device

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of the static shape. Nothing checks it in a run; `tf.ensure_shape` does."""
        self._value.shape = self.shape.merge_with(shape)._ir

    def consumers(self) -> list[Operation]:
        """Return the operations that take this tensor."""
        return self.graph._consumers(self._value)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Compute the tensor in `session`, or in the default one."""
        return session_for(self, session).run(self, feed_dict)

    def __bool__(self) -> NoReturn:
        raise OperatorNotAllowedInGraphError(
            f"{self!r} has no value until it is run, so it is neither true nor false. "
            "Use tf.cond to choose in the graph, or `is not None` to see whether there is a tensor"
        )

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'


class Operation:
    """A node of a graph. Functions such as `tf.matmul` make them."""

    def __init__(self, node: Node, graph: Graph) -> None:
        self._node, self._graph = node, graph
        self._outputs: list[Tensor] = []

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def type(self) -> str:
        return self._node.op

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def device(self) -> str:
        return self._node.device

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(map(self._graph._tensor_of, self._node.inputs))

    @property
    def outputs(self) -> list[Tensor]:
        return [self._output(value) for value in self._node.outputs]

    def _output(self, value: Value) -> Tensor:
        while len(self._outputs) <= value.index:
            self._outputs.append(Tensor(self, len(self._outputs)))
        return self._outputs[value.index]

    @property
    def control_inputs(self) -> list[Operation]:
        return list(map(self._graph._operation_of, self._node.controls))

    @property
    def node_def(self) -> Any:
        """A copy of the operation as a `NodeDef`."""
        return encode_node(self._node)

    @property
    def op_def(self) -> Any:
        """The op type's name, ports and attribute names, as an `OpDef`."""
        definition = message_class("OpDef")(name=self.type)
        if (op := registry.find(self.type)) is not None:
            definition.is_stateful = op.state is not None and not self.type.startswith("Placeholder")
            for ports, arguments in ((op.inputs, definition.input_arg), (op.outputs, definition.output_arg)):
                for port in ports:
                    added = arguments.add(name=port.name, type=port.dtype.number if port.dtype else 0)
                    added.type_attr, added.number_attr = port.type_attr, port.count_attr
                    added.type_list_attr, added.is_ref = port.types_attr, port.is_ref
            for name in sorted(op.port_attrs | op.schema.keys() | op.ignored):
                definition.attr.add(name=name)
        return definition

    @property
    def traceback(self) -> list[tuple[str, int]]:
        """The files and lines of the program that made the operation, outermost first."""
        return list(reversed(self._graph._source_lines.get(self.name, ())))

    def values(self) -> tuple[Tensor, ...]:
        """Return the outputs."""
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """Return an attribute. Strings come as bytes, and shapes and tensors as protos."""
        if name not in self._node.attrs:
            op = registry.find(self.type)  # a file may leave out what has its default
            default = op.schema[name].default if op is not None and name in op.schema else None
            if isinstance(default, int | float | str | IrDType):
                return default.encode() if isinstance(default, str) else _public_attr(default)
            raise ValueError(f"the operation {self.name!r} ({self.type}) has no attribute {name!r}")
        return _public_attr(self._node.attrs[name])

    def colocation_groups(self) -> list[bytes]:
        """Return the groups of operations that TensorFlow would place on one device with this one."""
        return list(self._node.attrs.get("_class") or [COLOCATED + self.name.encode()])

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run the operation in `session`, or in the default one."""
        session_for(self, session).run(self, feed_dict)

    # Old programs edit graphs through these, although TensorFlow calls them private too.

    def _set_device(self, device: Any) -> None:
        self._node.device = device.to_string() if isinstance(device, DeviceSpec) else device or ""

    def _update_input(self, index: int, tensor: Tensor) -> None:
        self._node.inputs[index] = tensor._value
        self._graph._builder.edits += 1

    def _add_control_inputs(self, ops: Iterable[Operation]) -> None:
        self._node.controls += [op._node for op in ops]
        self._graph._builder.edits += 1

    def _add_control_input(self, op: Operation) -> None:
        self._add_control_inputs([op])

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"

    def __str__(self) -> str:
        return str(self.node_def)


def _public_attr(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_public_attr, value))
    if isinstance(value, Shape | TensorData | FunctionRef):
        proto = encode_attr(value)
        return getattr(proto, proto.WhichOneof("value"))
    return dtype_of(value) if isinstance(value, IrDType) else value
