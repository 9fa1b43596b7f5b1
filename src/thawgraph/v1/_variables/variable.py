"""`Variable`: what ref and resource variables have in common."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from thawgraph.proto import message_class
from thawgraph.v1._core import settings
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.composites import IndexedSlices
from thawgraph.v1._core.conversion import convert, register_tensor_conversion_function
from thawgraph.v1._core.dtypes import DType
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import init_scope, name_scope
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._core.threads import session_for
from thawgraph.v1._variables.initial_values import initialized_value, lifted, waiting_for_variables


class VariableSynchronization(enum.Enum):
    """When replicas would exchange a variable. There is one replica here, so only ON_READ's default matters."""

    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    """How replicas would combine their updates. It is kept, and has no effect."""

    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)


def _scatter(op_type: str) -> Callable[..., Any]:
    def method(self: Variable, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        """Update the rows that `sparse_delta` names, and return the new value."""
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be IndexedSlices, not {sparse_delta!r:.60}")
        return self._update(op_type, [sparse_delta.indices, sparse_delta.values], name, use_locking=use_locking)

    return method


def _scatter_nd(op_type: str) -> Callable[..., Any]:
    def method(self: Variable, indices: Any, updates: Any, name: str | None = None) -> Any:
        """Update the elements or slices at `indices`, and return the new value."""
        return self._update(op_type, [indices, updates], name, use_locking=True)

    return method


class Variable(Operand):
    """A tensor that keeps its value between the runs of a session.

    Every update holds the variable's lock, whatever `use_locking` says.
    """

    class SaveSliceInfo:
        """Which part of a larger variable this one is in a checkpoint."""

        def __init__(
            self, full_name: str, full_shape: Sequence[int], var_offset: Sequence[int], var_shape: Sequence[int]
        ) -> None:
            self.full_name, self.full_shape = full_name, list(full_shape)
            self.var_offset, self.var_shape = list(var_offset), list(var_shape)

        @property
        def spec(self) -> str:
            extents = ":".join(f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape, strict=True))
            return f"{' '.join(map(str, self.full_shape))} {extents}"

    _INITIAL_VALUE_NAME = "initial_value"
    _storage: Tensor  # the ref, or the handle
    _snapshot: Tensor  # what a fetch of the variable reads
    _initializer_op: Operation
    _initial_value: Any
    _save_slice_info: SaveSliceInfo | None = None

    def __new__(cls, *arguments: Any, **named: Any) -> Variable:
        if cls is not Variable:
            return super().__new__(cls)
        from thawgraph.v1._variables.kinds import RefVariable, ResourceVariable
        from thawgraph.v1._variables.scope import get_variable_scope

        proto = named.get("variable_def")
        choices = [proto and proto.is_resource, named.get("use_resource"), get_variable_scope().use_resource]
        is_resource = next((choice for choice in choices if choice is not None), settings.current.resource_variables)
        return super().__new__(ResourceVariable if is_resource else RefVariable)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        self.constraint, self.synchronization, self.aggregation = constraint, synchronization, aggregation
        self.trainable = synchronization != VariableSynchronization.ON_READ if trainable is None else trainable
        if variable_def is not None:
            self._attach(variable_def, f"{import_scope.rstrip('/')}/" if import_scope else "")
        else:
            if initial_value is None:
                raise ValueError("a variable needs an initial_value")
            if not isinstance(collections, list | tuple | set | None):
                raise ValueError(f"collections must be a list of keys, not {collections!r:.60}")
            self._create(initial_value, name, dtype, shape, validate_shape)
            keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
            self.graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * bool(self.trainable), self)
        self.graph._extensions.setdefault("variables", {})[self._storage._value] = self

    def _create(self, initial_value: Any, name: str | None, dtype: Any, shape: Any, validate_shape: bool) -> None:
        is_function = callable(initial_value)
        with init_scope(), name_scope(name, "Variable", [] if is_function else [initial_value]) as scope:
            graph = get_default_graph()
            with graph.control_dependencies(None):
                if is_function:
                    with graph.name_scope("Initializer"), graph.device(None):
                        value = convert(initial_value(), dtype, "initial_value")
                else:
                    value = lifted(convert(initial_value, dtype, self._INITIAL_VALUE_NAME))
                if validate_shape and shape is None and not value.shape.is_fully_defined():
                    raise ValueError(f"{value!r} has no known shape. Give it one, or pass validate_shape=False")
                declared = TensorShape(value.shape if shape is None else shape)
                self._initial_value = value
                self._make_ops(scope, waiting_for_variables(value), declared, validate_shape, shape is None)

    def _attach(self, proto: Any, prefix: str) -> None:
        def element(name: str) -> Any:
            return get_default_graph().as_graph_element(prefix + name) if name else None

        self._storage, self._initializer_op = element(proto.variable_name), element(proto.initializer_name)
        self._initial_value, self.trainable = element(proto.initial_value_name), proto.trainable
        self._snapshot = element(proto.snapshot_name)
        if proto.HasField("save_slice_info_def"):
            part = proto.save_slice_info_def
            self._save_slice_info = self.SaveSliceInfo(
                prefix + part.full_name, part.full_shape, part.var_offset, part.var_shape
            )

    # Each kind of variable gives these.

    def _make_ops(self, scope: str, value: Tensor, shape: TensorShape, validates: bool, is_inferred: bool) -> None:
        raise NotImplementedError

    def _update(self, op_type: str, inputs: list[Any], name: str | None, read_value: bool = True, **attrs: Any) -> Any:
        """Apply the op of this name for ref variables, or its twin for resource variables."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        return self._snapshot.shape

    def value(self) -> Tensor:
        """Return the tensor that the variable stands for in an expression."""
        raise NotImplementedError

    def read_value(self) -> Tensor:
        """Return the value from a new read, which takes the current dependencies."""
        raise NotImplementedError

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Return these rows."""
        return raw.GatherV2(self, indices, 0, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self._storage.name

    @property
    def op(self) -> Operation:
        return self._storage.op

    @property
    def graph(self) -> Graph:
        return self._storage.graph

    @property
    def device(self) -> str:
        return self._storage.device

    @property
    def initializer(self) -> Operation:
        return self._initializer_op

    @property
    def initial_value(self) -> Tensor:
        return self._initial_value

    def initialized_value(self) -> Tensor:
        """Return the value if the variable has one, or else its initial value: for initialising another."""
        with init_scope(), self.graph.as_default():
            return initialized_value(self)

    def set_shape(self, shape: Any) -> None:
        self._snapshot.set_shape(shape)
        if self._storage._value.is_ref:
            self._storage.set_shape(shape)

    def eval(self, session: Any = None) -> Any:
        """Return the value in `session`, or in the default one."""
        return session_for(self, session).run(self)

    def load(self, value: Any, session: Any = None) -> None:
        """Assign a value at once, without adding to the graph."""
        session_for(self, session).run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        """Set the value. Return the new one, or with `read_value=False` only the operation."""
        return self._update("Assign", [value], name, read_value, use_locking=use_locking)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Add to the value. Return the new one, or with `read_value=False` only the operation."""
        return self._update("AssignAdd", [delta], name, read_value, use_locking=use_locking)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtract from the value. Return the new one, or with `read_value=False` only the operation."""
        return self._update("AssignSub", [delta], name, read_value, use_locking=use_locking)

    scatter_update, scatter_add, scatter_sub = _scatter("ScatterUpdate"), _scatter("ScatterAdd"), _scatter("ScatterSub")
    scatter_mul, scatter_div = _scatter("ScatterMul"), _scatter("ScatterDiv")
    scatter_min, scatter_max = _scatter("ScatterMin"), _scatter("ScatterMax")
    scatter_nd_update, scatter_nd_add = _scatter_nd("ScatterNdUpdate"), _scatter_nd("ScatterNdAdd")
    scatter_nd_sub = _scatter_nd("ScatterNdSub")

    def _assign_slice(
        self, bounds: list[Tensor], masks: dict[str, Any], scope: str, val: Any, name: str | None = None
    ) -> Any:
        return self._update("StridedSliceAssign", [*bounds, val], name or scope[:-1], **masks)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return raw.GatherNd(self, indices, name=name)

    def count_up_to(self, limit: int) -> Tensor:
        """Add one and return the value before; at `limit`, raise `OutOfRangeError`."""
        if self._storage._value.is_ref:
            return raw.CountUpTo(self, limit=limit)
        return raw.ResourceCountUpTo(self, limit=limit, T=self.dtype)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Return a `VariableDef`, or None where the variable lies outside `export_scope`."""
        if export_scope and not self.name.startswith(export_scope):
            return None
        prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
        proto = message_class("VariableDef")(trainable=self.trainable, is_resource=not self._storage._value.is_ref)
        elements: dict[str, Any] = {
            "variable": self._storage,
            "initializer": self.initializer,
            "snapshot": self._snapshot,
            "initial_value": self._initial_value,
        }
        for field, element in elements.items():
            setattr(proto, f"{field}_name", "" if element is None else element.name.removeprefix(prefix))
        if (part := self._save_slice_info) is not None:
            fields = vars(part) | {"full_name": part.full_name.removeprefix(prefix)}
            proto.save_slice_info_def.CopyFrom(type(proto.save_slice_info_def)(**fields))
        return proto

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """Return the variable of the default graph that a `VariableDef` describes."""
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def _as_graph_element(self) -> Tensor:
        return self._storage if self._storage._value.is_ref else self._snapshot

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


def _as_tensor(value: Variable, dtype: Any = None, name: str | None = None, as_ref: bool = False) -> Tensor:
    return value._storage if as_ref else value.value()


register_tensor_conversion_function(Variable, _as_tensor)
