"""What each source node does in a run: counted on the kernels, where nothing is fused."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from thawgraph.ir.graph import LEAVES, OPS_WITH_BODIES, Graph, Node
from thawgraph.ir.sizes import text_bytes
from thawgraph.ops.state.variables import Variable
from thawgraph.runtime import cost
from thawgraph.tools.profiling.flops import flops
from thawgraph.tools.watching.flat_graph import bodies_by_role
from thawgraph.tools.watching.trials import Kernel, Trial, Wrapper

_AUXILIARY = OPS_WITH_BODIES | {"_ReadRef", "FakeParam"}  # these may have borrowed another node's name
_READS = ("_ReadRef", "ReadVariableOp")


@dataclasses.dataclass
class Work:
    op: str
    executions: int = 0
    flops: int = 0
    output_bytes: int = 0
    weight_bytes: int = 0
    elements: int = 0  # that it wrote; a view writes none
    is_product: bool = False
    producers: dict[str, None] = dataclasses.field(default_factory=dict)
    consumers: dict[str, None] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Census:
    work: dict[str, Work]  # of the nodes that ran, by name, in running order
    idle_bodies: set[tuple[str, str]]  # the branches that were not taken, by node and role


def take_census(trial: Trial, replay: Wrapper) -> Census:
    counted: dict[Node, Work] = {}

    def count(node: Node, kernel: Kernel) -> Kernel:
        work = counted[node] = Work(node.origin, is_product=node.op in cost.PRODUCTS)
        held = [v.const is not None or v.node.op in _READS or isinstance(v.resource, Variable) for v in node.inputs]
        if node.op in _AUXILIARY or node.op in _READS:  # they pass their weights on to the nodes that use them
            held = [False] * len(held)

        def call(*values: Any) -> list[Any]:
            results = kernel(*values)
            arrays = [result for result in results if isinstance(result, np.ndarray)]
            work.executions += 1
            work.flops += flops(node, values, results)
            work.weight_bytes = sum(_bytes(value) for value, is_held in zip(values, held, strict=True) if is_held)
            if node.op not in _AUXILIARY and node.op not in _READS:
                work.output_bytes += sum(map(_bytes, arrays))
                work.elements += 0 if node.op in cost._VIEWS else sum(array.size for array in arrays)
            return results

        return call

    trial.run_reference(replay, count)
    census, auxiliary = Census({}, set()), dict[str, Work]()
    _gather(trial.graph, counted, census, auxiliary)
    census.work |= {name: work for name, work in auxiliary.items() if name not in census.work}
    _link(trial.graph, None, census.work)
    return census


def _bytes(value: Any) -> int:
    array = value.value if isinstance(value, Variable) else value
    if not isinstance(array, np.ndarray):
        return 0
    return text_bytes(array) if array.dtype == object and array.size and type(array.flat[0]) is bytes else array.nbytes


def _gather(graph: Graph, counted: dict[Node, Work], census: Census, auxiliary: dict[str, Work]) -> None:
    """Add up the nodes that one source node was expanded into. Its outputs are those that no other part consumes."""
    parts: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op in LEAVES or not counted[node].executions:
            continue
        for role, body in bodies_by_role(node):
            if node.op in ("If", "Case") and not any(counted[n].executions for n in body.nodes if n in counted):
                census.idle_bodies.add((node.name, role))
            _gather(body, counted, census, auxiliary)
        if node.op in _AUXILIARY:
            auxiliary[node.name] = counted[node]
        else:
            parts[node.name].append(node)
    for name, nodes in parts.items():
        total = census.work.setdefault(name, Work(nodes[0].origin))
        inner = Counter(value.node for node in nodes for value in node.inputs)
        total.executions += max(counted[node].executions for node in nodes)
        for node in nodes:
            work = counted[node]
            total.flops, total.elements = total.flops + work.flops, total.elements + work.elements
            total.weight_bytes += work.weight_bytes
            total.output_bytes += 0 if inner[node] else work.output_bytes
            total.is_product |= work.is_product


def _link(graph: Graph, owner: Node | None, work: dict[str, Work]) -> None:
    """Note who feeds whom. The last nodes of a body feed the loop or the branch that holds it."""
    arguments = set(graph.inputs)
    edges = [(v.node, node) for node in graph.nodes for v in node.inputs if v not in arguments]
    if owner is not None:
        used = {producer for producer, _ in edges} - {value.node for value in graph.outputs}
        edges += [(node, owner) for node in graph.nodes if node not in used]
    for producer, consumer in edges:
        if (
            producer.op not in LEAVES
            and producer.name != consumer.name
            and {producer.name, consumer.name} <= work.keys()
        ):
            work[producer.name].consumers[consumer.name] = work[consumer.name].producers[producer.name] = None
    for node in graph.nodes:
        for body in node.bodies():
            _link(body, node, work)
