"""Rank the tensors of a graph without signatures by how likely each is to be what the model is for.

A training graph wraps the model in losses, metrics, gradients, savers and summaries. They are peeled off from the
far end, and what is then left without a consumer is a candidate.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import names
from thawgraph.ir.graph import FunctionRef, Graph, Node, TensorData, Value
from thawgraph.model.readers import readers
from thawgraph.passes.frames import (
    ENTERS,
    EXITS,
    IDENTITIES,
    MERGES,
    SWITCHES,
    inputs_first,
    reachable,
)

_OPTIMIZER_OP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
_HOUSEKEEPING_OP = re.compile(
    r"Summary|^(Save|Restore|Assign|Assert$|NoOp$|Scatter(?!Nd$)|Resource(Scatter|Sparse|Apply)|(Sparse)?Apply[A-Z])"
    r"|Enqueue|Dataset|Iterator(?!GetNext)|^(InitializeTable|LookupTableImport|StackPush|WriteFile|PrintV2)"
)
_SAVER_FUNCTION = re.compile(r"_traced_(save|restore)_")
_LOSS_OP = re.compile(r"CrossEntropyWithLogits|^CTCLoss|^InTopK")
_PRODUCT_OP = re.compile(r"MatMul|Conv\dD|Conv2d|^Conv$|Einsum|LSTM|GRU|CudnnRNN|PartitionedCall")
_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_CHECK_SCOPE = re.compile(r"(^|/)(assert\w*|report_uninitialized\w*)/", re.IGNORECASE)
_LOSS_NAME = re.compile(r"loss|(^|[/_])cost|accuracy|cross_?entropy|xent|(^|/)metrics?(_\d+)?/", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|target|y_true|ground_?truth", re.IGNORECASE)
_OUTPUT_NAME = re.compile(r"(^|_)(out(put)?s?|pred\w*|prob\w*|logits?|scores?|embeddings?|result|y_hat)(_|\d|$)", re.I)

_REDUCTIONS = frozenset({"Mean", "Sum", "Max", "Min", "Prod"})
_ARITHMETIC = frozenset({"Add", "AddV2", "Sub", "Mul"})
_SUMS = frozenset({"Add", "AddV2", "AddN", "BiasAdd", "ConcatV2", "Concat"})
_ACTIVATIONS = frozenset({"Softmax", "Sigmoid", "Tanh", "Relu", "Relu6", "Elu", "Selu", "LeakyRelu", "DepthToSpace"})
_REARRANGEMENTS = frozenset({"Reshape", "Squeeze", "Transpose", "Identity", "Mul", "Sum", "Mean", "Pack"})
_NEVER_OUTPUTS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "TensorArraySizeV3"})
_ONE_USEFUL_OUTPUT = ("FusedBatchNorm", "Merge", "CudnnRNN")


class Candidate(NamedTuple):
    """A tensor that may be an output. A score of 0 or more is good enough to be guessed."""

    value: Value
    score: float


def ranked_outputs(graph: Graph, sources: Collection[Value]) -> list[Candidate]:
    """Return the candidates, best first. `sources` are the tensors through which data can enter."""
    return _Analysis(graph, sources).candidates()


class _Analysis:
    def __init__(self, graph: Graph, sources: Collection[Value]) -> None:
        self.graph, self.sources = graph, set(sources)
        self.order = inputs_first(graph.nodes)
        self.readers = readers(graph)
        self.entries = {value.node for value in sources}
        self.dependent = self.downstream(self.entries)
        optimizes = any(_OPTIMIZER_OP.match(node.op) for node in graph.nodes)
        is_frozen = not optimizes and not any(node.op in VARIABLE_OPS for node in graph.nodes)
        # Freezing keeps only what the outputs need, so a frozen graph's gradients are part of its answer.
        self.gradients = self.downstream(n for n in graph.nodes if not is_frozen and _GRADIENT_SCOPE.search(n.name))
        self.statistics = self._statistics()
        self.layers = {node for node in self.dependent - self.gradients if self._applies_weights(node)}
        self.learned = self.downstream(self.layers)
        losses = [node for node in graph.nodes if _LOSS_OP.search(node.op)]
        self.judged = self.downstream([*losses, *(node for label in self._labels() for node in self.readers[label])])
        self.trains = optimizes or bool(self.gradients or self.judged)

    def consumers(self, node: Node) -> list[Node]:
        return [reader for value in node.outputs for reader in self.readers.get(value, ())]

    def downstream(self, roots: Iterable[Node]) -> set[Node]:
        return set(reachable(roots, lambda node: [n for n in self.consumers(node) if n not in self.entries]))

    def upstream(self, roots: Iterable[Node]) -> set[Node]:
        return set(reachable(roots, lambda node: () if node in self.entries else [v.node for v in node.inputs]))

    def _data_inputs(self, node: Node) -> list[Node]:
        return [value.node for value in node.inputs if value.node in self.dependent]

    def _statistics(self) -> set[Node]:
        """Find the reductions over the batch, and what is computed from those alone."""
        found: set[Node] = set()
        for node in self.order:
            data = self._data_inputs(node)
            if data and (_reduces_batch(node) or all(n in found or n.op in _NEVER_OUTPUTS for n in data)):
                found.add(node)
        return found

    def _applies_weights(self, node: Node) -> bool:
        fixed = [value.node for value in node.inputs if value.node not in self.dependent]
        if node in self.statistics or self._keeps_house(node):
            return False
        return bool(fixed and _PRODUCT_OP.search(node.op)) or any(map(_reads_variable, fixed))

    def _keeps_house(self, node: Node) -> bool:
        called = node.attrs.get("f")
        is_saver = isinstance(called, FunctionRef) and _SAVER_FUNCTION.search(called.name)
        return bool(is_saver or _HOUSEKEEPING_OP.search(node.op))

    def _labels(self) -> list[Value]:
        """Find the inputs that pass through no layer, and are compared with what comes out of the layers."""
        reaches_layer = self.upstream(self.layers)
        ends = [n for n in self.statistics & self.learned if not self.consumers(n) or _LOSS_NAME.search(n.name)]
        reaches_loss = self.upstream([*ends, *self.gradients])
        comparisons = [n for n in (self.learned & reaches_loss) - self.gradients if n.op not in _SUMS]
        is_compared = {
            *comparisons,
            *reachable(comparisons, lambda node: [n for n in self._data_inputs(node) if n not in self.learned]),
        }
        return [
            value
            for value in self.sources
            if reaches_layer.isdisjoint(self.readers[value])
            and (
                not is_compared.isdisjoint(self.readers[value])
                or (self.layers and _LABEL_NAME.search(value.node.name) and value.node in reaches_loss)
            )
        ]

    def _peeled(self) -> set[Node]:
        peeled = self.gradients | self.judged
        peeled |= {n for n in self.graph.nodes if self._keeps_house(n) or _CHECK_SCOPE.search(n.name)}
        waited_for = {control for node in self.graph.nodes for control in node.controls}
        updates = {node for node in self.graph.nodes if node.op.startswith("Assign")}
        for node in reversed(self.order):
            consumers = self.consumers(node)
            if consumers and updates.issuperset(consumers) and node.op in _ARITHMETIC | MERGES:  # of a moving average
                updates.add(node)
                peeled.add(node)
            if node in peeled or not peeled.issuperset(consumers):
                continue
            is_statistic = node in self.statistics
            if node.op in _NEVER_OUTPUTS or (_LOSS_NAME.search(node.name) and (self.trains or is_statistic)):
                peeled.add(node)
            elif not _has_output_name(node):
                is_a_means = bool(consumers) or (node in waited_for and node.op in IDENTITIES)
                if (is_statistic and self.trains) or (is_a_means and not self._could_end_a_model(node, consumers)):
                    peeled.add(node)
        return peeled

    def _could_end_a_model(self, node: Node, consumers: list[Node]) -> bool:
        """Tell a model's last step from the first steps of a loss, a metric or a summary."""
        if node in self.statistics or "boolean_mask" in node.name:
            return False
        if node in self.layers or node.op in _ACTIVATIONS | EXITS | MERGES or node.op.startswith("FusedBatchNorm"):
            return True
        data = self._data_inputs(node)
        if node.op in _SUMS:
            return len(data) > 1 or not any(_is_scalar_constant(value) for value in node.inputs)
        is_compared = any(n in self.judged and n not in self.gradients for n in consumers)
        return is_compared and node.op in _REARRANGEMENTS and (len(data) == 1 or node.op != "Reshape")

    def _depths(self) -> dict[Node, int]:
        """Count the layers on the longest path to each node."""
        depths: dict[Node, int] = {}
        for _ in range(2):  # the second round carries a loop's body to its exits
            for node in self.order:
                before = max((depths.get(value.node, 0) for value in node.inputs), default=0)
                depths[node] = 0 if node in self.entries else before + (node in self.layers)
        return depths

    def _side_branches(self, ends: list[Node], depths: dict[Node, int]) -> set[Node]:
        """Find the ends that merely tap a layer, where the model goes on from that layer to others."""
        deepest_after = {node: depths[node] for node in ends}
        for node in reversed(self.order):
            for value in node.inputs:
                deepest_after[value.node] = max(deepest_after.get(value.node, 0), deepest_after.get(node, 0))
        last_layer: dict[Node, Node] = {}
        for node in self.order:
            before = max((value.node for value in node.inputs), key=depths.__getitem__, default=node)
            last_layer[node] = node if node in self.layers else last_layer.get(before, node)
        return {node for node in ends if deepest_after.get(last_layer[node], 0) > depths[node]}

    def _within_control_flow(self) -> set[Node]:
        def step(node: Node) -> list[Node]:
            return [n for n in self.consumers(node) if n.op not in MERGES | EXITS]

        return set(reachable((node for node in self.graph.nodes if node.op in SWITCHES | ENTERS), step))

    def candidates(self) -> list[Candidate]:
        peeled = self._peeled()
        hidden = self._within_control_flow() | self.entries
        nodes = [node for node in self.graph.nodes if node not in hidden]
        ends = [node for node in nodes if node not in peeled and peeled.issuperset(self.consumers(node))]
        sinks = [node for node in nodes if not self.consumers(node) and not self._keeps_house(node)]
        tiers = (
            [node for node in ends if node in self.learned],
            [node for node in ends if node in self.dependent],
            [node for node in sinks if node in self.dependent and node not in self.gradients],
            [node for node in sinks if node.inputs and not node.name.startswith("save")],
        )
        chosen = next(filter(None, tiers), [])
        depths = self._depths()
        deepest = max((depths[node] for node in chosen), default=0)
        trained_on = self.upstream(self.gradients)
        training_tower = self.downstream(n for n in self.entries if n in trained_on or "Placeholder" not in n.op)
        has_other_tower = any(node not in training_tower and 2 * depths[node] >= deepest for node in chosen)
        has_better_than_exit = any(node.op not in EXITS for node in chosen)
        side_branches = self._side_branches(chosen, depths)
        found = []
        for node in chosen:
            score = (depths[node] + 1) / (deepest + 1) - 0.5
            score += _has_output_name(node) + 0.25 * (node.op in ("Softmax", "Sigmoid", "Identity"))
            score -= node in side_branches and node.op not in IDENTITIES  # an Identity is put there to be fetched
            score -= 2 * (node.op in EXITS and has_better_than_exit)  # a loop has an Exit for each of its variables
            score -= 2 * (node in training_tower and has_other_tower)
            found += [Candidate(value, score) for value in self._outputs(node)]
        return sorted(found, key=lambda candidate: -candidate.score)

    def _outputs(self, node: Node) -> list[Value]:
        types = names.output_dtypes(node, self.graph)
        if types is None or node.op.startswith(_ONE_USEFUL_OUTPUT):
            return [node.output()]
        values = [node.output(index) for index, dtype in enumerate(types) if not dtype.is_handle]
        return [value for value in values if value in self.readers] or values


def _has_output_name(node: Node) -> bool:
    return bool(_OUTPUT_NAME.search(node.name.rpartition("/")[2]))


def _reduces_batch(node: Node) -> bool:
    if node.op not in _REDUCTIONS or len(node.inputs) != 2:
        return node.op == "L2Loss"
    axes = node.inputs[1].node
    data = axes.attrs.get("value")
    return axes.op == "Range" or (isinstance(data, TensorData) and (0 in data.shape or 0 in data.array))


def _reads_variable(node: Node) -> bool:
    if node.op in ("Identity", "ReadVariableOp") and node.inputs:
        node = node.inputs[0].node
    return node.op in VARIABLE_OPS


def _is_scalar_constant(value: Value) -> bool:
    data = value.node.attrs.get("value")
    return isinstance(data, TensorData) and data.shape == () and data.dtype.is_floating
