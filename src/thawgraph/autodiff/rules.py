"""Find the gradient rule of one node, and apply it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, TypeAlias

from thawgraph import dtypes
from thawgraph.autodiff.sums import dense, zeros
from thawgraph.errors import NoGradientError, ThawgraphError
from thawgraph.formats.functions import FunctionLibrary
from thawgraph.ir import registry
from thawgraph.ir.builder import Builder
from thawgraph.ir.gradients import Gradient
from thawgraph.ir.graph import FunctionRef, Graph, Node, Value
from thawgraph.ir.kernels import BAD_ARGUMENT_ERRORS, blame
from thawgraph.ir.op import Op, Rule
from thawgraph.passes.speed.patterns import other_operand
from thawgraph.shapes import NotKnown

# From the gradient of each of a node's outputs to that of each input.
NodeRule: TypeAlias = Callable[[list[Gradient]], Sequence[Gradient]]
# Returns the rule to use in place of a node's own, if there is one.
Overrides: TypeAlias = Callable[[Node], "NodeRule | None"]

OVERRIDE = "_gradient_op_type"  # the attribute by which a node asks for the rule of another name
CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"})
_FUNCTIONAL = CALLS | {"If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile"}


def carries_gradient(value: Value) -> bool:
    """What follows an op that we lack has no type. It counts, so that the op is reported."""
    return value.dtype.kind in ("float", "complex", "handle", "unknown")


def asked_name(node: Node) -> str:
    """Return the name under which TensorFlow would look the node's gradient up."""
    return node.attrs.get(OVERRIDE, b"").decode(errors="replace") or node.op


def _rule_name(node: Node) -> str:
    """A file keeps names that meant something only in the process that wrote it. Two kinds need no such rule."""
    name = asked_name(node)
    is_moot = name.startswith("PartitionedCall") or (name.startswith("CustomGradient") and _wraps_swish(node))
    return node.op if is_moot else name


def _wraps_swish(node: Node) -> bool:
    """`tf.nn.silu` has a custom gradient only to save memory."""
    if node.op != "IdentityN" or len(node.inputs) < 2:
        return False
    result, x, *beta = node.inputs
    gate = other_operand(result, x, "Mul")
    if gate is None or gate.node.op != "Sigmoid":
        return False
    (scaled,) = gate.node.inputs
    return [other_operand(scaled, x, "Mul")] == beta if beta else scaled is x


def called_function(node: Node, graph: Graph) -> FunctionRef | None:
    if node.op in CALLS:
        return node.attrs.get("f")
    return FunctionRef(node.op, node.attrs) if node.op in graph.functions and not registry.has(node.op) else None


class Rules:
    def __init__(self, b: Builder, graph: Graph, overrides: Overrides | None) -> None:
        self.b, self.graph, self._overrides = b, graph, overrides

    def custom(self, node: Node) -> NodeRule | None:
        """Return the rule that the caller or the function library has for the node."""
        if self._overrides is not None and (rule := self._overrides(node)) is not None:
            return rule
        function = called_function(node, self.graph)
        body = None if function is None else self.graph.functions.get(function.name)
        library = None if body is None else body.functions
        if function is None or not isinstance(library, FunctionLibrary) or function.name not in library.gradients:
            return None
        name = library.gradients[function.name]

        def call(gradients: list[Gradient]) -> list[Gradient]:
            pairs = zip(node.outputs, gradients, strict=True)
            given = [zeros(self.b, value) if g is None else dense(self.b, g) for value, g in pairs]
            types = [value.dtype for value in node.inputs]
            return self.b.StatefulPartitionedCall(
                [*node.inputs, *given], f=FunctionRef(name, function.attrs), Tout=types
            )

        return call

    def is_plain(self, node: Node) -> bool:
        return _rule_name(node) == node.op and self.custom(node) is None

    def has_body(self, node: Node) -> bool:
        """Whether the node is differentiated through the functions that it runs."""
        return (node.op in _FUNCTIONAL or called_function(node, self.graph) is not None) and self.is_plain(node)

    def is_expanded(self, node: Node) -> bool:
        op = registry.find(node.op)
        return op is not None and op.gradient_rules is None and _spelling(op) is not None and self.is_plain(node)

    def sources(self, node: Node) -> list[Value]:
        """Return the inputs that the node may give a gradient to."""
        op, inputs = registry.find(_rule_name(node)), node.inputs
        if op is not None and op.gradient_rules == [] and self.custom(node) is None:
            return []
        if op is not None and op.gradient_rules is not None and self.is_plain(node):
            ports = _members(op, node, op.decode(node.attrs))
            inputs = [value for rule in op.gradient_rules for name in rule.ports for value in ports[name]]
        return [value for value in inputs if carries_gradient(value)]

    def apply(self, node: Node, gradients: list[Gradient], active: Container[Value]) -> list[tuple[Value, Gradient]]:
        """Return gradients of the node's inputs; at least of those that are `active`."""
        if (custom := self.custom(node)) is not None:
            return list(zip(node.inputs, custom(gradients), strict=True))
        op = registry.find(name := _rule_name(node))
        if op is None and name != node.op:
            raise NoGradientError(f"it asks for the gradient {name!r}, which is not registered")
        if op is None or op.gradient_rules is None:
            raise NoGradientError(f"the op {name} has no gradient. Stop the gradient before it, or register one")
        if not op.gradient_rules:
            return []
        own = {key: value for key, value in node.attrs.items() if key in op.schema or key in op.port_attrs}
        attrs = op.bind(own, node.inputs)
        members, lists = _members(op, node, attrs), {port.name for port in op.inputs if port.is_list}
        rules = [rule for rule in op.gradient_rules if any(v in active for port in rule.ports for v in members[port])]
        filled = gradients if all(rule.raw for rule in rules) else self._filled(node, gradients)
        found: list[tuple[Value, Gradient]] = []
        for rule in rules:
            grouped = op.group_outputs(gradients if rule.raw else filled, attrs)
            with _blaming(node):
                result = rule.rule([self.b, node, *(grouped if len(op.outputs) > 1 else [grouped])], attrs)
            for port, part in zip(rule.ports, result if len(rule.ports) > 1 else [result], strict=True):
                if part is not None:
                    found += zip(members[port], part if port in lists else [part], strict=True)
        return found

    def _filled(self, node: Node, gradients: list[Gradient]) -> list[Gradient]:
        def fill(value: Value) -> Gradient:
            is_number = value.dtype.is_floating or value.dtype.is_complex
            return self.b.ZerosLike(value) if is_number or value.dtype is dtypes.variant else None

        return [fill(v) if g is None else dense(self.b, g) for v, g in zip(node.outputs, gradients, strict=True)]

    def expand(self, node: Node) -> tuple[list[Value], list[Value]]:
        """Spell a composite op out, and return the inputs and the outputs of that copy."""
        op = registry.find(node.op)
        assert op is not None
        spelling = _spelling(op)
        assert spelling is not None
        attrs = op.bind(node.attrs, node.inputs)
        inputs = [self.b.RefIdentity(value) if value.is_ref else self.b.Identity(value) for value in node.inputs]
        try:
            with _blaming(node):
                return inputs, op.flatten_outputs(spelling([_Repeating(self.b), *op.group(inputs, attrs)], attrs))
        except NotKnown as reason:
            raise NoGradientError(f"its gradient needs more to be known while the graph is built: {reason}") from None


@contextlib.contextmanager
def _blaming(node: Node) -> Iterator[None]:
    """A rule reads constants that no kernel has checked yet."""
    try:
        yield
    except ThawgraphError:
        raise
    except BAD_ARGUMENT_ERRORS as error:
        raise blame(error, node.name, node.op, node.inputs) from error


def _spelling(op: Op) -> Rule | None:
    return op.gradient_spelling or op.expand_rule


class _Repeating(Builder):
    """Builds a second copy of a computation, which must equal the first and be one that TensorFlow could run."""

    takes_internal_ops = False

    def __init__(self, inner: Builder) -> None:
        self.inner = inner

    def add(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        op = registry.find(op_name)
        if op is None or op_name.startswith("_") or op.state in ("fresh", "writes"):
            raise NoGradientError("the op has no gradient. Stop the gradient before it, or register one")
        return self.inner.add(op_name, inputs, attrs)


def _members(op: Op, node: Node, attrs: dict[str, Any]) -> dict[str, list[Value]]:
    groups = zip(op.inputs, op.group(node.inputs, attrs), strict=True)
    return {port.name: group if port.is_list else [group] for port, group in groups}
