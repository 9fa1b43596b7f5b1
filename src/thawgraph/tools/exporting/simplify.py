"""Make a cut plainer, for tools that know few ops. It stays in TensorFlow's ops, and computes the same."""

from __future__ import annotations

from thawgraph import dtypes
from thawgraph.building.annotation import annotate_imported
from thawgraph.dtypes import Array
from thawgraph.errors import DeadlineExceededError, ThawgraphError
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import names, registry
from thawgraph.ir.graph import ARGUMENT, AttrPlaceholder, Graph, Node, TensorData, Value, callees
from thawgraph.ir.sizes import without_repeats
from thawgraph.passes import frames
from thawgraph.passes.growth import Growth, check_depth
from thawgraph.passes.references import assigned_constants, forwards_ref
from thawgraph.runtime.options import Options
from thawgraph.runtime.session import Session
from thawgraph.tools.exporting.branches import resolve_branches
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import (
    CALLS,
    FLOW,
    add,
    become,
    carried,
    copy_nodes,
    needed_nodes,
    redirect,
)

_MAX_ROUNDS = 32  # a decided branch becomes a call for the next round, and a function may call itself
_MAX_GROWTH = 1 << 10  # in bytes, of a folded constant over its inputs; so quantised weights stay small


def simplified(cut: Cut) -> Cut:
    """Return a cut with calls inlined, decided branches removed, constants folded and identities bypassed."""
    growth = Growth()
    for _ in range(_MAX_ROUNDS):
        before = [(node.name, node.op) for node in cut.graph.nodes]
        cut = cut.copy()
        inline_calls(cut.graph, growth)
        _bypass_identities(cut.graph)
        _fold_constants(cut)
        resolve_branches(cut.graph, cut.outputs.values())
        cut.prune()
        if before == [(node.name, node.op) for node in cut.graph.nodes]:
            break
    return cut.copy()


def inline_calls(graph: Graph, growth: Growth) -> None:
    """Inline every call, and the calls within it. Depth first, so that recursion reaches its limit at once."""
    pending = [(node, 1) for node in reversed(graph.nodes)]
    guarded: dict[Node, bool] = {}
    while pending:
        node, depth = pending.pop()
        if (name := called_function(node, graph)) is not None:
            check_depth(depth)
            growth.forecast(name, graph.functions)
            growth.copy(graph.functions[name])
            first_copy = len(graph.nodes)
            inline_call(node, graph, guarded)
            pending += [(copy, depth + 1) for copy in reversed(graph.nodes[first_copy:])]


def called_function(node: Node, graph: Graph) -> str | None:
    """Return the name of the function, if the node is a plain call of one."""
    is_call = node.op in CALLS or (node.op in graph.functions and not registry.has(node.op))
    return next(iter(callees(node, graph.functions)), None) if is_call else None


def inline_call(call: Node, graph: Graph, guarded: dict[Node, bool]) -> None:
    """The call becomes an IdentityN of the body's results, so that its tensors keep their names.

    `guarded` starts empty, and keeps between the calls of one graph which nodes may lie in a branch or a loop.
    """
    body = graph.functions[callees(call, graph.functions)[0]]
    types = call.attrs.get("Tout") or [names.declared(value, body).dtype for value in body.outputs]
    attrs = (attr for node in body.nodes for attr in node.attrs.values())
    if dtypes.unknown in types or any(isinstance(attr, AttrPlaceholder) for attr in attrs):
        return
    effects = [node for node in body.nodes if (op := registry.find(node.op)) and op.state == "writes"]
    nodes = needed_nodes(body, [*(value.node for value in body.outputs), *body.targets, *effects])
    arguments = dict(zip(body.inputs, call.inputs, strict=True))
    copies = copy_nodes(nodes, graph, arguments, f"{call.name}/")
    # Within a branch or a loop, the whole body runs exactly when the call would have.
    guards = [_identity(graph, call, value) for value in call.inputs] if _is_guarded(call, guarded) else []
    for node, copy in copies.items():
        if all(value.node.op == ARGUMENT for value in node.inputs):
            copy.controls += [*call.controls, *guards]
        if node.op in frames.ENTERS:  # TensorFlow tells loops apart by this name, so each copy needs its own
            copy.attrs["frame_name"] = f"{call.name}/".encode() + node.attrs.get("frame_name", b"")
    results = [arguments.get(value) or copies[value.node].output(value.index) for value in body.outputs]
    call.controls += [*guards, *(copies[node] for node in dict.fromkeys([*body.targets, *effects]))]
    if len(results) == 1:
        become(call, "Identity", results, T=types[0])
    else:
        become(call, *(("IdentityN", results) if results else ("NoOp", ())), **({"T": list(types)} if results else {}))


def _is_guarded(call: Node, known: dict[Node, bool]) -> bool:
    before = frames.reachable([call], lambda n: () if n in known or n.op in FLOW else frames.predecessors(n, ()))
    is_guarded = any(known.get(node, node.op in FLOW) for node in before)
    known.update(dict.fromkeys([call] if is_guarded else before, is_guarded))
    return is_guarded


def _identity(graph: Graph, call: Node, value: Value) -> Node:
    """A control edge from a Switch cannot say which side it means."""
    if value.node.op not in frames.SWITCHES:
        return value.node
    return add(graph, f"{call.name}/guard", "Identity", [value], **carried(value.node, "T"))


def _is_inert(node: Node) -> bool:
    """Whether waiting for the node means nothing but waiting for its own control inputs."""
    return node.op in ("NoOp", "Const")


def _bypass_identities(graph: Graph) -> None:
    changing = assigned_constants(graph.nodes)
    moved: dict[Value, Value] = {}
    for node in frames.inputs_first(graph.nodes):
        waited = (each for control in node.controls for each in (control.controls if _is_inert(control) else [control]))
        node.controls = list(dict.fromkeys(waited))
        if node.op in ("Identity", "IdentityN", "StopGradient") and not node.controls:
            for index, value in enumerate(node.inputs):
                source = value.node
                reads = source.op in VARIABLE_OPS or source in changing or source.op.startswith("Ref")
                if not (reads or forwards_ref(source) or source.op in FLOW):
                    moved[node.output(index)] = moved.get(value, value)
    redirect(graph, moved)


def _fold_constants(cut: Cut) -> None:
    graph = cut.graph
    annotate_imported(graph.nodes, graph)  # which knows the shapes that follow from fixed inputs
    unsteady = {*assigned_constants(graph.nodes), *(graph.by_name[name.split(":")[0]] for name in cut.assets)}
    flowing: set[Node] = set()
    for node in frames.inputs_first(graph.nodes):
        before = list(frames.predecessors(node, ()))
        if node.op in FLOW or node in unsteady or not flowing.isdisjoint(before):
            flowing.add(node)
        elif _is_pure(node, graph) and not node.controls and (data := _value_of(node, graph)) is not None:
            become(node, "Const", dtype=data.dtype, value=data)


def _is_pure(node: Node, graph: Graph) -> bool:
    op = registry.find(node.op)
    if op is None or op.state is not None or node.op in frames.PLACEHOLDERS or callees(node, graph.functions):
        return False
    return bool(node.inputs) and len(node.outputs) == 1 and not node.outputs[0].dtype.is_handle


def _value_of(node: Node, graph: Graph) -> TensorData | None:
    output, sources = node.output(), list(dict.fromkeys(value.node for value in node.inputs))
    if node.op in ("Shape", "Size", "Rank") and output.const is not None:
        return TensorData.of(output.const, output.dtype)
    if not all(source.op == "Const" and not source.controls for source in sources) or not output.shape.is_static:
        return None
    # A constant that repeats one value takes no room in a file, but what is computed from it would.
    try:
        size = sum(without_repeats(source.attrs["value"].array).nbytes for source in sources)
    except ThawgraphError:  # a damaged constant
        return None
    if output.shape.size * output.dtype.numpy.itemsize > size + _MAX_GROWTH:
        return None
    array = evaluated(output, graph)
    return None if array is None else TensorData.of(array, output.dtype)


def evaluated(value: Value, graph: Graph) -> Array | None:
    """Compute a tensor that depends on constants alone. One that fails gives None: that is for a run to report."""
    sources = frames.reachable([value.node], lambda node: (each.node for each in node.inputs))
    alone = Graph(producer=graph.producer)
    copies = {node: alone.add(Node(node.name, node.op, (), node.attrs)) for node in sources}
    for node, copy in copies.items():
        copy.inputs = [copies[each.node].output(each.index) for each in node.inputs]
    try:
        array: Array = Session(alone, Options(engine="reference")).run([value.name], {})[0]
    except DeadlineExceededError:
        raise
    except ThawgraphError:
        return None
    return array
