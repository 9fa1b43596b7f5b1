"""Rebuild a private copy node by node: inline, expand, infer, fold, merge twins, and apply rewrites."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.errors import DeadlineExceededError, InvalidGraphError, UnsupportedError
from thawgraph.ir import registry
from thawgraph.ir.builder import Builder
from thawgraph.ir.context import Context
from thawgraph.ir.graph import FAILS, AttrPlaceholder, FunctionRef, Graph, Node, TensorData, Value
from thawgraph.ir.inference import infer
from thawgraph.ir.kernels import BAD_ARGUMENT_ERRORS, BAD_VALUE_ERRORS, bind_kernel, blame
from thawgraph.ir.op import Op
from thawgraph.ir.sizes import within_limits
from thawgraph.ops.state.variables import Variable
from thawgraph.passes.branches import ABSENT
from thawgraph.passes.growth import Growth
from thawgraph.passes.structure import structure
from thawgraph.shapes import SCALAR, NotKnown, Shape

# Is shown a node with its outputs inferred, before it is added. Returns what replaces its outputs, or None.
Rewrite: TypeAlias = Callable[["Simplifier", Node], "Value | list[Value] | None"]
Rewrites: TypeAlias = Mapping[str, Sequence[Rewrite]]
# Takes the place of all that for an op with bodies.
Handler: TypeAlias = Callable[["Simplifier", Sequence[Value], dict[str, Any]], list[Value]]

_MAX_GROWN_CONSTANT = 1 << 20  # elements; a larger result is folded only where its inputs are as large
_MAX_COMPARED_CONSTANT = 64  # elements; constants up to this size are merged by content


@dataclass
class Setting:
    """What all the simplifiers of one plan share."""

    context: Callable[[str], Context]  # for a node's name
    handlers: Mapping[str, Handler]
    taps: bool = False  # see `structure`
    functions: dict[Graph, Graph] = field(default_factory=dict)  # library bodies to their structured copies
    growth: Growth = field(default_factory=Growth)


class Simplifier(Builder):
    def __init__(self, setting: Setting, like: Graph, rewrites: Rewrites) -> None:
        self.setting, self.rewrites = setting, rewrites
        self.graph = Graph(like.name, like.functions, like.producer)
        self.name = self.origin = ""  # of the source node being copied
        self._twins: dict[Hashable, list[Value]] = {}
        self._writes = 0  # reads merge only with no write between them
        self._doomed: set[Node] = set()  # those that are sure to fail, and all that follow from them

    def child(self) -> Simplifier:
        """Return a simplifier for a nested body."""
        inner = Simplifier(self.setting, self.graph, self.rewrites)
        inner.name, inner.origin = self.name, self.origin
        return inner

    def argument(self, like: Value, shape: Shape | None = None) -> Value:
        """Add an input. Given no `shape`, it always equals `like`, and what is known of that is used."""
        value = self.graph.add_input(like.node.name, like.dtype, like.shape if shape is None else shape)
        if shape is not None:
            return value
        value.is_ref, value.partial = like.is_ref, like.partial
        return value if like.const is None and like.resource is None else self._copy_leaf(like)

    def inline(self, body: Graph | FunctionRef, arguments: Sequence[Value]) -> list[Value]:
        """Copy a graph or a library function into this one, and return its outputs."""
        outer, prefix, bindings = (self.name, self.origin), "", None
        if isinstance(body, FunctionRef):
            prefix, bindings, body = f"{self.name}/", body.attrs, self._function(body.name)
        self.setting.growth.copy(body)
        if len(arguments) != len(body.inputs):
            raise InvalidGraphError(f"{body.name!r} takes {len(body.inputs)} arguments, not {len(arguments)}")
        values = dict(zip(body.inputs, arguments, strict=True))
        for node in body.nodes:
            self.name, self.origin = prefix + node.name, node.origin
            attrs = dict(node.attrs) if bindings is None else in_function(node.attrs, bindings, prefix)
            inputs = [values[value] for value in node.inputs]
            try:
                limits.keep_within()
                results = self._copy(node, inputs, attrs)
            except (DeadlineExceededError, InvalidGraphError, UnsupportedError) as error:
                raise blame(error, self.name, self.origin) from None
            for value, result in zip(node.outputs, results, strict=False):
                values[value] = result
                result.uses += value.uses - (result in inputs)  # an input that is passed on loses this use
        self.name, self.origin = outer
        if bindings is not None:
            self.setting.growth.open_calls.pop()
        return [values[value] for value in body.outputs]

    def _function(self, name: str) -> Graph:
        if name not in self.graph.functions:
            raise InvalidGraphError(f"the function {name!r} is not in the graph's library")
        self.setting.growth.enter(name, self.graph.functions)
        source = self.graph.functions[name]
        if source not in self.setting.functions:
            ends = source.inputs, source.outputs, source.targets
            self.setting.functions[source] = structure(source, *ends, taps=self.setting.taps)
        return self.setting.functions[source]

    def _copy(self, node: Node, inputs: list[Value], attrs: dict[str, Any]) -> list[Value]:
        if node.op == "_Resource":
            return [self._copy_leaf(node.outputs[0])]
        if any(value.node.op == ABSENT for value in (inputs[:1] if node.op == "If" else inputs)):
            return self.add(ABSENT, (), {}) * len(node.outputs)  # it needs a dead value, so it never runs
        if node.op == "Const" and node.outputs and node.outputs[0].const is not None:  # checked by an earlier pass
            return [self._constant(attrs["value"])]
        is_call = not registry.has(node.op) and node.op in self.graph.functions
        if is_call:
            results = self.inline(FunctionRef(node.op, attrs), inputs)
        elif node.op in self.setting.handlers or (registry.has(node.op) and _are_typed(inputs)):
            results = self.add(node.op, inputs, attrs)
        else:  # an op that we lack, or something that follows one: all are reported together later
            opaque = self.append(node.op, inputs, attrs)
            results = [opaque.output(value.index) for value in node.outputs]
        if len(results) < len(node.outputs):
            raise InvalidGraphError(f"has {len(results)} outputs, but output {len(node.outputs) - 1} is used")
        return results

    def _copy_leaf(self, like: Value) -> Value:
        if like.const is not None:
            return self.constant(like.const, like.dtype)
        return self._known_resource(like.resource, like.dtype, like.is_ref)

    def append(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> Node:
        """Add a node as it is."""
        self._writes += 1
        self.graph.nodes.append(node := self._node(op_name, inputs, attrs))
        return node

    def _node(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> Node:
        node = Node(self.name, op_name, inputs, attrs)
        node.origin = self.origin
        return node

    def read(self, value: Value) -> Value:
        """Return the contents of a ref variable at this point, or any other value as it is."""
        return self.add("_ReadRef", [value], {})[0] if value.is_ref else value

    def add(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        if handler := self.setting.handlers.get(op_name):
            return handler(self, inputs, attrs)
        op = registry.find(op_name)
        assert op is not None
        inputs = self._with_refs_read(op, inputs, attrs)
        attrs = op.bind(attrs, inputs)
        for name in op.kept_functions:
            attrs[name] = FunctionRef(attrs[name].name, attrs[name].attrs, self.graph.functions)
        if op_name in ("Const", "HostConst"):
            if attrs["value"].dtype is not attrs["dtype"]:
                raise InvalidGraphError(f"attribute 'dtype' is {attrs['dtype']}, but the value is {attrs['value']}")
            return [self._constant(attrs["value"])]
        if op.expand_rule is not None:
            return self._expand(op, inputs, attrs)
        if op.state == "handle":
            (resource,) = bind_kernel(op, attrs, inputs, self.setting.context(self.name))()
            return [self._known_resource(resource, *op.output_types(attrs)[0])]
        if op.state in ("fresh", "writes"):
            results = self._settle(op, self._node(op_name, inputs, attrs))
            self._writes += op.state == "writes"  # only now: a rewrite may have read what the node then changes
            return results
        key = (op_name, *inputs, *attrs.items(), self._writes if op.state else None)
        if key not in self._twins:
            self._twins[key] = self._settle(op, self._node(op_name, inputs, attrs))
        return self._twins[key]

    def _with_refs_read(self, op: Op, inputs: Sequence[Value], attrs: dict[str, Any]) -> Sequence[Value]:
        if not op.takes_refs:
            return [self.read(value) if value.is_ref else value for value in inputs]
        wanted = op.ref_inputs(attrs)
        for value, wants_ref in zip(inputs, wanted, strict=False):
            if wants_ref and op.state and not value.is_ref:
                raise InvalidGraphError(f"needs a variable, but {value.node.name!r} is fed or is not one")
        return [v if i < len(wanted) and wanted[i] else self.read(v) for i, v in enumerate(inputs)]

    def _expand(self, op: Op, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        assert op.expand_rule is not None
        try:
            return op.flatten_outputs(op.expand_rule([self, *op.group(inputs, attrs)], attrs))
        except BAD_ARGUMENT_ERRORS as error:
            message = f"{error} (inputs: {', '.join(f'{value.dtype}{value.shape}' for value in inputs)})"
            return self.add("_Fail", (), {"message": message, "Tout": [dtype for dtype, _ in op.output_types(attrs)]})

    def _settle(self, op: Op, node: Node) -> list[Value]:
        """Infer the node, then fold it, rewrite it or keep it."""
        try:
            infer(op, node, node.attrs)
            if op.state is None and _is_worth_folding(node):
                self._fold(op, node)
        except BAD_VALUE_ERRORS:
            node.attrs[FAILS] = True  # the run raises the error, if it ever gets here
        else:
            if op.state is None and all(value.const is not None for value in node.outputs):
                return [self.constant(value.const, value.dtype) for value in node.outputs]
        if FAILS in node.attrs or (self._doomed and any(value.node in self._doomed for value in node.inputs)):
            self._doomed.add(node)  # a rewrite could look past the fault, and so drop it
        elif (results := self._rewritten(node)) is not None:
            return results
        self.graph.nodes.append(node)
        return node.outputs

    def _rewritten(self, node: Node) -> list[Value] | None:
        for rewrite in self.rewrites.get(node.op, ()):
            with suppress(NotKnown):
                if (result := rewrite(self, node)) is not None:
                    return result if isinstance(result, list) else [result]
        return None

    def _fold(self, op: Op, node: Node) -> None:
        kernel = within_limits(bind_kernel(op, node.attrs, node.inputs, self.setting.context(self.name)), op, node)
        with np.errstate(all="ignore"):
            results = kernel(*(value.const for value in node.inputs))
        for value, result in zip(node.outputs, results, strict=True):
            assert value.shape.admits(result.shape), f"the shape rule of {node.op} gave {value.shape}: {result.shape}"
            value.const = result

    def _constant(self, data: TensorData) -> Value:
        array = data.array
        is_small = array.size <= _MAX_COMPARED_CONSTANT and array.dtype != object
        key = (data.dtype, array.shape, array.tobytes() if is_small else id(array))
        if key not in self._twins:
            node = self._node("Const", (), {"value": data, "dtype": data.dtype})
            value = node.output()
            value.dtype, value.shape, value.const = data.dtype, Shape(array.shape), array
            self.graph.nodes.append(node)
            self._twins[key] = node.outputs
        return self._twins[key][0]

    def constant(self, value: Any, dtype: dtypes.DType | None = None) -> Value:
        if dtype is not None and isinstance(value, np.ndarray) and value.dtype == dtype.numpy:
            return self._constant(TensorData.of(value, dtype))
        return super().constant(value, dtype)

    def _known_resource(self, resource: Any, dtype: dtypes.DType, is_ref: bool) -> Value:
        key = (id(resource), is_ref)
        if key not in self._twins:
            node = self._node("_Resource", (), {"resource": resource})
            value = node.output()
            value.dtype, value.is_ref, value.resource = dtype, is_ref, resource
            value.shape = resource.shape if is_ref and isinstance(resource, Variable) else SCALAR
            self.graph.nodes.append(node)
            self._twins[key] = node.outputs
        return self._twins[key][0]


def _are_typed(values: Sequence[Value]) -> bool:
    return all(value.dtype is not dtypes.unknown for value in values)


def _is_worth_folding(node: Node) -> bool:
    if any(value.const is None for value in node.inputs) or any(value.dtype.is_handle for value in node.outputs):
        return False
    if all(value.const is not None for value in node.outputs):
        return False
    limit = _MAX_GROWN_CONSTANT + sum(value.value().size for value in node.inputs)
    return not any(value.shape.size > limit for value in node.outputs)


def in_function(attrs: Mapping[str, Any], bindings: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Fill in the attributes that a function leaves to its caller."""

    def fill(value: Any) -> Any:
        if isinstance(value, AttrPlaceholder):
            if value.name not in bindings:
                raise InvalidGraphError(f"the call {prefix[:-1]!r} lacks the attribute {value.name!r}")
            return bindings[value.name]
        if isinstance(value, FunctionRef) and value.attrs:
            return FunctionRef(value.name, in_function(value.attrs, bindings, prefix))
        return value

    return {name: fill(value) for name, value in attrs.items()}
