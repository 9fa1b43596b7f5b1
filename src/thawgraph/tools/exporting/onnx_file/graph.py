"""Lower a whole cut, as the engine lowers one cluster, or name all that is in the way."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from thawgraph import dtypes
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.emit.bodies import emit_body
from thawgraph.emit.onnx_ops import EXPORTABLE
from thawgraph.errors import UnsupportedError, UnsupportedOpError
from thawgraph.ir import registry
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import LEAVES, Graph, Node, Value
from thawgraph.lowering.lower import reason_to_decline
from thawgraph.passes.dead_code import state_of
from thawgraph.passes.pipeline import Pipeline
from thawgraph.passes.simplify import Simplifier
from thawgraph.passes.structure import structure
from thawgraph.runtime.planning import planner
from thawgraph.runtime.state import NodeContext
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.onnx_file.arrays import spell_arrays
from thawgraph.tools.exporting.onnx_file.assertions import gather_assertions
from thawgraph.tools.exporting.onnx_file.lists import spell_lists
from thawgraph.tools.exporting.onnx_file.scratch import spell_scratch_variables

# What these ops are spelled as for their gradients also gives their values.
_SPELLED_OUT = ("AdjustContrast", "AdjustHue", "AdjustSaturation", "RGBToHSV")
_WAY_OUT = (
    "Cut them off with --input or --fetch, fix what they depend on with --constant or --shape, or export a SavedModel"
)


def planned(cut: Cut) -> Graph:
    """Return the cut as a private copy. Its last output is one more: whether all its assertions hold."""
    cut.variables()  # which raises where one has no value
    feeds = [Facts(info.dtype, info.shape) for info in cut.signature.inputs.values()]
    for facts in feeds:
        if facts.shape.is_static and not facts.shape.size:  # it has but one value, so the kernels can fold its users
            facts.const = np.empty(facts.shape.static(), facts.dtype.numpy)
    state = cut.model()._session.state
    pipeline = Pipeline(functools.partial(NodeContext, state))
    with planner(cut.state.limits):
        ends = list(cut.inputs.values()), list(cut.outputs.values()), cut.graph.targets
        graph = pipeline.specialize(structure(cut.graph, *ends, state.assets), feeds)
        gather_assertions(graph)
        spell_scratch_variables(graph)
        graph = pipeline.rewrite(graph, dict.fromkeys(_SPELLED_OUT, (_spell_out,)))
        graph = pipeline.accelerate(pipeline.specialize(graph, feeds))
        while any(spell(graph, is_hasty) for is_hasty in (False, True) for spell in (spell_arrays, spell_lists)):
            graph = pipeline.specialize(graph, feeds)
        return graph


def _spell_out(s: Simplifier, node: Node) -> list[Value]:
    op = registry.find(node.op)
    assert op is not None and op.gradient_spelling is not None
    return op.flatten_outputs(op.gradient_spelling([s, *op.group(node.inputs, node.attrs)], node.attrs))


def lowered(cut: Cut) -> Emitter:
    """Return an emitter that holds the finished ONNX graph and its constants."""
    graph, e = planned(cut), Emitter(is_export=True)
    ends = [*cut.signature.inputs.items(), *cut.signature.outputs.items()]
    unfit = [f"{key!r}: an export cannot hold {info.dtype}" for key, info in ends if info.dtype not in EXPORTABLE]
    try:
        if unfit:
            raise Decline
        with planner(cut.state.limits):
            *outputs, holds = emit_body(e, graph, [e.add_input(value.dtype, value.shape) for value in graph.inputs])
            e.finish(_unless_failed(e, outputs, holds))
    except Decline as reason:
        raise _refusal(graph, unfit, str(reason)) from None
    for array in e.initializers.values():
        if array.dtype == object and any(text.decode(errors="replace").encode() != text for text in array.flat):
            raise UnsupportedError("ONNX's strings are UTF-8, and the model holds other bytes. Export a SavedModel")
    return e


def _unless_failed(e: Emitter, outputs: list[Symbol], holds: Symbol) -> list[Symbol]:
    """ONNX has no assertion. So the outputs wait for a lookup that is out of range where one does not hold."""
    if holds.const is not None and holds.const:
        return outputs
    e.source = "an assertion of the model"  # which the runtime's error then quotes
    nothing = e.fail_if(e.Not(holds), e.constant(0, dtypes.int64))
    return [e.Reshape(x, e.Add(e.shape_of(x), nothing), allowzero=1) for x in outputs]


def _obstacles(graph: Graph) -> Iterator[tuple[Node, str]]:
    """Yield the nodes that cannot be lowered. A loop or a branch counts only where nothing inside it does."""
    for node in graph.nodes:
        if inner := [found for body in node.bodies() for found in _obstacles(body)]:
            yield from inner
        elif node.op not in LEAVES and (reason := reason_to_decline(node, is_export=True)):
            yield node, reason


def _refusal(graph: Graph, unfit: list[str], first_reason: str) -> UnsupportedOpError:
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, reason in _obstacles(graph):
        found[node.origin, _in_terms_of_a_file(node, reason)].append(node.name)
    lines = [
        f"{op} ({names[0]!r}{f' and {len(names) - 1} more' * (len(names) > 1)}): {reason}"
        for (op, reason), names in sorted(found.items())
    ]
    listed = "; ".join([*unfit, *lines] or [first_reason])
    error = UnsupportedOpError(f"these cannot be written as ONNX: {listed}. {_WAY_OUT}")
    error.ops = tuple(sorted({op for op, _ in found}))
    return error


def _in_terms_of_a_file(node: Node, reason: str) -> str:
    if reason == "it keeps state" and "seed" in node.attrs:
        return "ONNX has no such random op"
    if "TensorArray" in node.op or "TensorList" in node.op:
        return "the rank of its elements is not known, or some use of it has no ONNX, such as a gradient"
    if reason == "it keeps state":
        return f"it {'changes' if state_of(node) == 'writes' else 'uses'} state, which an ONNX file does not have"
    return reason.replace("it has no lowering", "thawgraph has no ONNX for it").replace("the engine", "ONNX Runtime")
