"""Write a graph as the statements of a function, with a nested function for each body."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from thawgraph import dtypes
from thawgraph.decompiling import arrays, loops, syntax
from thawgraph.decompiling.calls import spell
from thawgraph.decompiling.constants import NATURAL_TYPES, Weights
from thawgraph.decompiling.naming import common_scope, identifier, scope_of
from thawgraph.decompiling.program import Program
from thawgraph.decompiling.resources import Resources
from thawgraph.decompiling.scopes import ExactNames, Scope, grouped
from thawgraph.decompiling.symbols import Symbols, noun
from thawgraph.decompiling.syntax import INDENT, Code, attribute, bracketed, call, listed, prefixed, suffixed, text
from thawgraph.decompiling.unfolding import is_resource, own_inputs
from thawgraph.ir import registry
from thawgraph.ir.graph import OPS_WITH_BODIES, Graph, Node, Value

_CALL = re.compile(r"\w\(")
_MAX_TARGET = 70  # characters of the names before an equals sign
_MAX_NESTED = 50  # characters of an expression that goes into its one user without a name


class Writer:
    def __init__(self, program: Program, weights: Weights, resources: Resources, reserves_all: bool) -> None:
        self.program, self.weights, self.resources = program, weights, resources
        self.symbols = Symbols(program, weights)
        self.lines: list[str] = []
        self._homes = {name.rpartition("/")[0] for name in program.pinned.values()}
        self._hidden = 0  # how many scopes enclose the whole of the current function
        self.members = self._grouped(program.graph)
        self.exact = ExactNames(self.members, program.pinned, reserves_all)
        self.titles: dict[Value, str] = {}  # the names that are set aside for the outputs
        self._output_keys = {key.rpartition("/")[2] for key in program.outputs}
        self._indent, self._prefix, self._is_in_body = INDENT, "", False
        self._bound: list[Value] = []  # in the current block

    def write(self, code: Code, end: str = "") -> None:
        self.lines += syntax.lines(code, self._indent, end)

    def gap(self) -> None:
        if self.lines and self.lines[-1] and not self.lines[-1].endswith(":"):
            self.lines.append("")

    def assign(self, target: str, code: Code) -> None:
        if len(target) > _MAX_TARGET and ", " in target:
            inner = self._indent + INDENT
            self.lines.append(f"{self._indent}(")
            self.lines += textwrap.wrap(target, syntax.WIDTH, initial_indent=inner, subsequent_indent=inner)
            target = ")"
        self.write(prefixed(f"{target} = ", code))

    def name_of(self, node: Node) -> Code | None:
        name = self.program.pinned.get(node)
        return None if name is None else text(self.exact.for_op(name, self._prefix))

    @contextmanager
    def _indented(self, header: Code) -> Iterator[None]:
        self.write(header, ":")
        self._indent += INDENT
        yield
        self._indent = self._indent.removesuffix(INDENT)

    def _grouped(self, graph: Graph) -> list[Node | Scope]:
        program = self.program
        nodes = [n for n in graph.nodes if n in program.pinned or not (n.op == "Const" or program.is_steady_read(n))]
        scopes = [_scope(node) for node in nodes]
        # A scope around everything says nothing, unless names that must be kept begin with it.
        shared = common_scope(scope for scope, n in zip(scopes, nodes, strict=True) if scope or n not in program.pinned)
        if graph is program.graph and shared and any(n.startswith(f"{shared[0]}/") for n in program.pinned.values()):
            shared = ()
        self._hidden = len(shared)
        return grouped([(scope[len(shared) :], node) for scope, node in zip(scopes, nodes, strict=True)], self._homes)

    def block(self, members: Sequence[Node | Scope], is_outermost: bool) -> None:
        neighbours = {member for member in members if isinstance(member, Node)}
        for member in members:
            if isinstance(member, Scope):
                self._scope_block(member)
            else:
                self._statement(member, neighbours, is_outermost)

    def _scope_block(self, scope: Scope) -> None:
        outer, bound = self._prefix, self._bound
        name = scope.name if self._is_in_body else self.exact.for_scope(scope.name, outer)
        if not outer and not self._is_in_body:  # a variable of another scope is made before the block
            used = (value for node in scope.nodes() for value in self._resources_of(node))
            self.declare([value for value in used if value.node in self.program.pinned and not _is_in(value, scope)])
        self._prefix, self._bound = f"{outer}{scope.name}/", []
        self.gap()
        with self._indented(prefixed("with ", call("tf.name_scope", text(name)))):
            reads = (v for member in scope.members if isinstance(member, Node) for v in own_inputs(member))
            self.declare([value for value in reads if value.node.op != "Const"])
            self.block(scope.members, False)
        self.gap()
        bound += self.symbols.release(self._bound)
        self._prefix, self._bound = outer, bound

    def declare(self, values: Sequence[Value]) -> None:
        """Write the variables, tables and shared constants among these values that do not exist yet."""
        symbols = self.symbols
        for value in values:
            value = value.node.inputs[0] if self.program.is_steady_read(value.node) else value
            node = value.node
            if symbols.is_shared_array(value):
                code = symbols.tensor(value)
                self.assign(symbols.bind(value, "_".join(symbols.weight_name(value).split("/")[-2:])), code)
            elif is_resource(node) and not any(value in known for known in symbols.resources):
                is_at_home = self._prefix and node.name.startswith(self._prefix)
                parts = node.name.removeprefix(self._prefix).split("/") if is_at_home else node.name.split("/")
                self._resource(node, symbols.names.take(identifier("_".join(parts[-2:]))))

    def _resources_of(self, node: Node) -> Iterator[Value]:
        for holder in [node, *(member for body in node.bodies() for member in body.walk())]:
            for value in [*holder.inputs, *(result for body in holder.bodies() for result in body.outputs)]:
                handle = value.node.inputs[0] if self.program.is_steady_read(value.node) else value
                if is_resource(handle.node):
                    yield handle

    def _resource(self, node: Node, name: str) -> None:
        symbols, handle = self.symbols, node.output()
        if self.resources.has_value(node):
            self.assign(name, self.resources.variable(node, self.name_of(node)))
            symbols.variables[handle] = Code(name)
            self._bound.append(handle)
        elif table := self.resources.lookup_table(node):
            self.assign(name, table)
            symbols.tables[handle] = Code(name)
        else:
            self.assign(name, spell(node, symbols, self.name_of(node)))
            symbols.codes[handle] = Code(name)
            if filling := self.resources.filling(node, Code(name)):
                self.write(filling)

    def _statement(self, node: Node, neighbours: set[Node], may_be_returned: bool) -> None:
        symbols = self.symbols
        self.declare(node.inputs)
        if not self._is_in_body:
            self.declare(list(self._resources_of(node)))
        code = self._control_flow(node) if node.op in OPS_WITH_BODIES else self._expression(node)
        used = node.outputs if node.op in OPS_WITH_BODIES else [value for value in node.outputs if value.uses]
        used = used or node.outputs[:1]
        paths = _output_paths(node)
        if len(used) == 1 and not (node.op == "While" and len(paths) > 1):
            code = suffixed(code, path) if (path := "".join(f"[{i}]" for i in paths[used[0].index])) else code
        symbols.spend(node.inputs)
        is_small = len(code.flat) <= _MAX_NESTED and len(_CALL.findall(code.flat)) < 2 + (node.op == "Pack")
        if len(used) == 1 and is_small and self._nests(used[0], neighbours, may_be_returned):
            symbols.codes[used[0]] = code
            return
        target = self._target(node, used, paths)
        if node.controls:
            awaited = (each for control in node.controls for each in self._tokens(control))
            with self._indented(prefixed("with ", call("tf.control_dependencies", listed(awaited)))):
                self.assign(target, code)
        else:
            self.assign(target, code)
        if node.op in OPS_WITH_BODIES:
            self.gap()
        elif filling := self.resources.filling(node, Code(target)):  # a table that takes inputs is made in its turn
            self.write(filling)

    def _tokens(self, node: Node) -> list[Code]:
        known = [self.symbols.codes[value] for value in node.outputs if value in self.symbols.codes]
        return (known if node.op in OPS_WITH_BODIES else known[:1]) or [self.symbols.operations[node]]

    def _nests(self, value: Value, neighbours: set[Node], may_be_returned: bool) -> bool:
        """Whether a value can do without a name, as an expression within its one user."""
        node, program = value.node, self.program
        needs_a_name = node.attrs.get(arrays.METHOD) == "new" or "HashTable" in node.op or node.op in OPS_WITH_BODIES
        if needs_a_name or value.uses != 1 or node in program.pinned or node in program.awaited or node.controls:
            return False
        if program.order.has_place(node) or not self.symbols.is_anonymous(value):
            return False
        user = program.users[value][0]
        if user is None:
            return may_be_returned
        return user in neighbours and (_scope(user) == _scope(node) or user.op == "Identity" or _is_sizes(value))

    def _target(self, node: Node, used: Sequence[Value], paths: Sequence[tuple[int, ...]]) -> str:
        symbols = self.symbols
        if not used:
            symbols.operations[node] = Code(name := symbols.names.take(identifier(symbols.operation_name(node))))
            return name
        wanted = (
            loops.variable_names(node) if node.op == "While" else [symbols.suggestion(v, self._hidden) for v in used]
        )
        wanted = [noun(node) if name in self._output_keys else name for name in wanted]
        names = {v: self.titles.get(v) or symbols.bind(v, name) for v, name in zip(used, wanted, strict=True)}
        symbols.codes.update((value, Code(name)) for value, name in names.items())
        self._bound += used
        if len(used) == 1:
            return names[used[0]]
        op = registry.find(node.op)
        targets = [names.get(value, "_") for value in node.outputs]
        if op is None or node.op in OPS_WITH_BODIES or len(op.outputs) == 1:
            return ", ".join(targets)
        groups = op.group_outputs(targets, node.attrs)
        return ", ".join(group if isinstance(group, str) else f"[{', '.join(group)}]" for group in groups)

    def _expression(self, node: Node) -> Code:
        symbols, name = self.symbols, self.name_of(node)
        if node.op == "Const":
            return self.weights.tensor(node.attrs["value"], node.name, name=name)
        if node.op == "FakeParam" and not node.attrs["dtype"].is_handle:  # what the other branch computes
            return call("tf.zeros", listed([]), attribute(node.attrs["dtype"]), name=name)
        if node.inputs and (table := symbols.tables.get(node.inputs[0])):
            found = call(f"{table.flat}.lookup", symbols.tensor(node.inputs[1]))
            return call("tf.identity", found, name=name) if name else found
        return spell(node, symbols, name)

    def _control_flow(self, node: Node) -> Code:
        symbols, first = self.symbols, node.inputs[0]
        if node.op == "While":
            names = loops.variable_names(node)
            bodies = {"keep_going": node.attrs["cond"], "step": node.attrs["body"]}
            functions = [self._function(name, body, names, name == "keep_going") for name, body in bodies.items()]
            initial = [
                (v.dtype in NATURAL_TYPES and not v.shape.rank and symbols.plain(v)) or symbols.tensor(v)
                for v in own_inputs(node)
            ]
            unknown = Code(f"[tf.TensorShape(None)] * {len(initial)}".removesuffix(" * 1"))
            code = call(
                "tf.while_loop",
                *functions,
                listed(initial),
                shape_invariants=None if loops.keeps_shapes(node) else unknown,
                parallel_iterations=Code("1") if self.program.order.effects(node).writes else None,
            )
        elif node.op == "If":
            functions = [self._function(f"if_{side}", node.attrs[f"{key}_branch"]) for side, key in _SIDES]
            code = call("tf.cond", self._predicate(first), *functions)
        else:
            functions = [self._function(f"case_{i}", body) for i, body in enumerate(node.bodies())]
            code = call("tf.switch_case", symbols.tensor(first), listed(functions))
        for function in functions:
            symbols.names.release(function.flat)
        return code

    def _predicate(self, value: Value) -> Code:
        code = self.symbols.tensor(value)
        return code if value.dtype is dtypes.bool_ and not value.shape.rank else call("tf.raw_ops.ToBool", input=code)

    def _function(self, title: str, body: Graph, parameters: Sequence[str] = (), is_test: bool = False) -> Code:
        symbols, outer = self.symbols, (self._is_in_body, self._bound, self._hidden)
        name = symbols.names.take(title)
        arguments = [Code(symbols.bind(value, wanted)) for value, wanted in zip(body.inputs, parameters, strict=True)]
        self._is_in_body, self._bound = True, list(body.inputs)
        self.gap()
        with self._indented(bracketed(f"def {name}(", arguments, ")")):
            self.block(self._grouped(body), True)
            self.declare(body.outputs)
            results = [self._predicate(value) if is_test else symbols.tensor(value) for value in body.outputs]
            self.write(prefixed("return ", listed(results) if len(results) > 1 else results[0]))
        self.gap()
        symbols.spend(body.outputs)
        for value in self._bound:
            symbols.names.release(symbols.codes[value].flat)
        self._is_in_body, self._bound, self._hidden = outer
        return Code(name)


_SIDES = (("true", "then"), ("false", "else"))


def _is_in(value: Value, scope: Scope) -> bool:
    return value.node.name.startswith(f"{scope.name}/")


def _is_sizes(value: Value) -> bool:
    return value.dtype is dtypes.int32 and value.shape.rank in (0, 1)


def _scope(node: Node) -> tuple[str, ...]:
    """A TF1 conditional is named after one of the ops within it."""
    scope = scope_of(node.name)
    return scope[:-1] if node.op == "If" and node.origin == "If" and scope and scope[-1].startswith("cond") else scope


def _output_paths(node: Node) -> list[tuple[int, ...]]:
    """Return, for each output, the subscripts that take it from what Python's function returns."""
    op = registry.find(node.op)
    if arrays.METHOD in node.attrs:
        return [()] * len(node.outputs)
    if op is None or node.op in OPS_WITH_BODIES:
        return [(index,) if len(node.outputs) > 1 else () for index in range(len(node.outputs))]
    return [
        (place,) * (len(op.outputs) > 1) + (index,) * port.is_list
        for place, port in enumerate(op.outputs)
        for index in range(port.length(node.attrs))
    ]
