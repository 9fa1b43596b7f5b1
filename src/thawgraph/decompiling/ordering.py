"""Find the control dependencies that make the ops with state run, and in the order of the list."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from thawgraph import dtypes
from thawgraph.decompiling.unfolding import appended, own_inputs
from thawgraph.ir import registry
from thawgraph.ir.graph import ARGUMENT, OPS_WITH_BODIES, Graph, Node, Value
from thawgraph.passes.frames import inputs_first, predecessors

_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2")
_WORLD = "files and the console"


class _Effects(NamedTuple):
    reads: frozenset[Hashable] = frozenset()
    writes: frozenset[Hashable] = frozenset()
    must_run: bool = False


def order(graph: Graph, source: Graph, ends: Sequence[Node]) -> Order:
    """Fill in `controls`. `ends` are the nodes of the source behind the outputs, and then its targets."""
    result = Order(graph)
    block = _Block(graph, result)
    needs = _needed_by(source, ends) if block.obligatory else {}
    wanted = {node: result.wanted_by(node, needs) for node in block.obligatory}
    for index, end in enumerate(ends):
        mine = [node for node, mask in wanted.items() if mask >> index & 1]
        if index < len(graph.outputs):
            block.finish_before(index, mine, end.name)
        else:
            graph.targets.append(appended(graph, end.name, "NoOp"))
            block.add(graph.targets[-1], mine)
    return result


class Order:
    """What each node does to state. A resource is known by its node."""

    def __init__(self, graph: Graph) -> None:
        nodes = list(graph.walk())
        self._used = {value for node in nodes for value in node.inputs}
        self._used.update(graph.outputs, *(body.outputs for node in nodes for body in node.bodies()))
        handles = (v for node in nodes if not _is_ordered_by_flow(node) for v in own_inputs(node) if _is_handle(v))
        # A handle that comes out of a branch or a loop may be any, so that all must then be treated as one.
        self._is_blind = any(value.node.op in (ARGUMENT, *OPS_WITH_BODIES) for value in handles)
        self._effects: dict[Node, _Effects] = {}
        self._written = {key for node in graph.nodes for key in self.effects(node).writes}

    def is_written(self, resource: Value) -> bool:
        return self._key(resource) in self._written

    def changing_reads(self, node: Node) -> set[Hashable]:
        return {key for key in self.effects(node).reads if key in self._written}

    def has_place(self, node: Node) -> bool:
        """Whether it matters when the node runs."""
        return self.effects(node).must_run or bool(self.changing_reads(node))

    def effects(self, node: Node) -> _Effects:
        if node not in self._effects:
            self._effects[node] = self._find_effects(node)
        return self._effects[node]

    def _key(self, handle: Value) -> Hashable:
        return None if self._is_blind else handle.node

    def _find_effects(self, node: Node) -> _Effects:
        op = registry.find(node.op)
        assert op is not None
        refs = frozenset(self._key(value) for value in own_inputs(node) if value.is_ref)
        if node.op in OPS_WITH_BODIES:
            inner = [self.effects(member) for body in node.bodies() for member in body.nodes]
            returned = (self._key(value) for body in node.bodies() for value in body.outputs if value.is_ref)
            reads = refs.union(returned, *(effects.reads for effects in inner))
            writes = frozenset().union(*(effects.writes for effects in inner))
            return _Effects(reads, writes, any(effects.must_run for effects in inner))
        if _is_ordered_by_flow(node):
            return _Effects(refs, must_run=op.state == "writes" and self._used.isdisjoint(node.outputs))
        touched = frozenset(self._key(value) for value in node.inputs if value.dtype is dtypes.resource)
        if op.state != "writes" or node.op in _CHECKS:
            return _Effects(refs | touched or frozenset([_WORLD] * (op.state == "reads")), must_run=node.op in _CHECKS)
        if op.takes_refs:
            touched |= {
                self._key(v) for v, is_ref in zip(node.inputs, op.ref_inputs(node.attrs), strict=True) if is_ref
            }
        return _Effects(refs, touched or frozenset([_WORLD]), True)

    def wanted_by(self, node: Node, needs: dict[str, int]) -> int:
        """Return a bit for each end that runs this node in the source."""
        mask = 0
        for leaf in [node, *(member for body in node.bodies() for member in body.walk())]:
            if leaf.op not in OPS_WITH_BODIES and self.effects(leaf).must_run:
                name = leaf.name
                while name and name not in needs:  # what was inlined is named after the call
                    name = name.rpartition("/")[0]
                mask |= needs.get(name, -1)
        return mask


def _is_handle(value: Value) -> bool:
    return value.is_ref or value.dtype is dtypes.resource


def _is_ordered_by_flow(node: Node) -> bool:
    return node.op.startswith("TensorArray")


def _needed_by(source: Graph, ends: Sequence[Node]) -> dict[str, int]:
    masks = dict.fromkeys(source.nodes, 0)
    for index, end in enumerate(ends):
        masks[end] |= 1 << index
    backwards, before = inputs_first(source.nodes)[::-1], None
    while masks != before:  # a further round for the edges that lead back in a loop
        before = dict(masks)
        for node in backwards:
            for earlier in predecessors(node, ()):
                masks[earlier] |= masks[node]
    return {node.name: mask for node, mask in masks.items()}


class _Block:
    """Orders one graph or body. An edge is added only where no path says the same."""

    def __init__(self, graph: Graph, state: Order) -> None:
        self.graph, self.state = graph, state
        self.obligatory = [node for node in graph.nodes if state.effects(node).must_run]
        self._places: dict[Node, int] = {}
        self._done: dict[Node, int] = {}  # a bit for each placed node that has run once this one has
        self._writers: dict[Hashable, Node] = {}
        self._readers: dict[Hashable, list[Node]] = {}
        for node in graph.nodes:
            self.add(node)
            for body in node.bodies():
                _Block(body, state)._finish_body(node.name)

    def add(self, node: Node, after: Iterable[Node] = ()) -> None:
        reads, writes = self.state.changing_reads(node), self.state.effects(node).writes
        earlier = {*after, *(self._writers[key] for key in reads | writes if key in self._writers)}
        for key in reads:
            self._readers.setdefault(key, []).append(node)
        for key in writes:
            earlier.update(self._readers.pop(key, ()))
            self._writers[key] = node
        done = 0
        # An op in a body waits for the predicate, but for no other input that it does not use itself.
        for value in () if node.op == "While" else own_inputs(node):
            done |= self._done.get(value.node, 0)
        for other in sorted(earlier - {node}, key=self._places.__getitem__, reverse=True):
            if not done >> self._places[other] & 1:
                node.controls.append(other)
                done |= self._done[other] | 1 << self._places[other]
        node.controls.reverse()
        if self.state.has_place(node):
            place = self._places.setdefault(node, len(self._places))
            # One result of a branch or a loop may be ready while a read for another is still to come.
            if not (reads and node.op in OPS_WITH_BODIES and len(node.outputs) > 1):
                done |= 1 << place
        self._done[node] = done

    def _precedes(self, node: Node, value: Value) -> bool:
        return bool(self._done.get(value.node, 0) >> self._places[node] & 1)

    def finish_before(self, index: int, nodes: Iterable[Node], name: str) -> None:
        """Have an output wait for these nodes. A variable that is an output is read here."""
        value = self.graph.outputs[index]
        missing = [node for node in nodes if not self._precedes(node, value)]
        is_given = value.node.name == name and value.node not in self._done  # an input or a variable, by its own name
        if not is_given and (missing or (value.is_ref and self.state.is_written(value))):
            self.add(identity := appended(self.graph, name, "Identity", [value]), missing)
            self.graph.outputs[index] = identity.output()

    def _finish_body(self, name: str) -> None:
        """Whoever uses any result may count on all the writes. For a check, it is enough that it runs."""
        outputs = self.graph.outputs
        writers = [node for node in self.obligatory if self.state.effects(node).writes]
        unused = [node for node in self.obligatory if not any(self._precedes(node, value) for value in outputs)]
        for index in range(len(outputs)):
            self.finish_before(index, writers if index else [*writers, *unused], f"{name}/Identity")
