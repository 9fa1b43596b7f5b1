"""The part of a model between chosen inputs and outputs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import (
    InvalidGraphError,
    ThawgraphError,
)
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.stored_model import SignatureInfo, StoredModel, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Graph, Node, TensorData, Value
from thawgraph.model.dry_run import dry_run, tensors
from thawgraph.model.model import Model
from thawgraph.ops.tables.storage import Table
from thawgraph.runtime.options import Options
from thawgraph.runtime.planning import planner
from thawgraph.runtime.state import State
from thawgraph.shapes import Shape
from thawgraph.tools.exporting.editing import (
    copy_graph,
    keep_only,
    needed_nodes,
)
from thawgraph.tools.resources import resource_of, snapshot, without_values

Feeds = Mapping[str, Array]  # by the keys of a signature


@dataclasses.dataclass
class Cut:
    """A source graph of its own, in which each input is a placeholder and nothing is left that no output needs.

    Its values are not annotated; `building.annotation.annotate_imported` does that.
    """

    graph: Graph  # its `targets` are the operations that were fetched
    signature: SignatureInfo  # of dense tensors, in order
    state: State  # as it was when the cut was made; nothing runs on it
    assets: Mapping[str, Path]  # tensor name to the file whose path it is fed
    constants: Mapping[str, Array]  # the tensors of the source that were fixed, by name
    run_source: Callable[[Feeds], Sequence[Array]]  # gives the source's outputs, from that same state every time
    options: Options
    likely_shapes: Mapping[str, Shape]  # by key, what the file suggests for inputs that declare no rank
    signature_key: str = DEFAULT_KEY  # under which clients call the source
    # Makes the cut of the source whose outputs are those inputs that were no placeholders, under the same keys.
    upstream: Callable[[], Cut] | None = None

    @property
    def inputs(self) -> dict[str, Value]:
        return self._values(self.signature.inputs)

    @property
    def outputs(self) -> dict[str, Value]:
        return self._values(self.signature.outputs)

    def _values(self, infos: Mapping[str, TensorInfo]) -> dict[str, Value]:
        return dict(zip(infos, tensors(self.graph, (info.name for info in infos.values())), strict=True))

    def copy(self) -> Cut:
        """Return a cut whose graph may be edited. The names of its inputs and outputs must stay."""
        return dataclasses.replace(self, graph=copy_graph(self.graph))

    def prune(self) -> None:
        ends = [value.node for value in (*self.inputs.values(), *self.outputs.values())]
        keep_only(self.graph, needed_nodes(self.graph, [*ends, *self.graph.targets]))
        self.assets = {name: file for name, file in self.assets.items() if name.split(":")[0] in self.graph.by_name}

    def variables(self) -> dict[Node, TensorData]:
        """Return the value of each variable. Raise where one has none."""
        held = {node: resource_of(node, self.state) for node in self.graph.nodes if node.op in VARIABLE_OPS}
        if unset := [node.name for node, variable in held.items() if variable is None or variable.value is None]:
            raise without_values(unset)
        return {node: TensorData.of(variable.value, variable.dtype) for node, variable in held.items()}

    def asset_variables(self) -> dict[Node, Path]:
        """Return the variables in which a TF2 model's main op has put the path of an asset."""
        paths = {data.array.item() for data in self.state.assets.values()}
        held = {node: resource_of(node, self.state) for node in self.graph.nodes if node.op in VARIABLE_OPS}
        texts = {node: v.value for node, v in held.items() if v and v.dtype is dtypes.string and v.value is not None}
        return {node: Path(os.fsdecode(x.item())) for node, x in texts.items() if not x.shape and x.item() in paths}

    def tables(self) -> dict[Node, Table]:
        """Return the tables that hold entries."""
        held = {node: resource_of(node, self.state) for node in self.graph.nodes if "HashTable" in node.op}
        return {node: table for node, table in held.items() if table}

    def model(self, options: Options | None = None) -> Model:
        """Return a model that runs this cut, on a state of its own."""
        stored = StoredModel("GraphDef", self.graph, signatures={DEFAULT_KEY: self.signature}, assets=self.assets)
        state = snapshot(self.state)
        paths = {value.name: data for value, data in state.assets.items()}
        state.assets = {value: paths[value.name] for value in tensors(self.graph, self.assets)}
        return Model(stored, DEFAULT_KEY, options or self.options, state)

    def infer_outputs(self) -> None:
        """Give the signature the types and shapes that follow from its inputs."""
        feeds = {value: names.declared(value, self.graph) for value in self.inputs.values()}
        outputs = self.outputs
        found: Sequence[Facts]
        try:
            with planner(self.state.limits):
                found = dry_run(StoredModel("", self.graph, assets=self.assets), feeds, list(outputs.values())).outputs
        except InvalidGraphError:  # such as a cycle, which no format can hold
            raise
        except ThawgraphError:  # the check reports it
            found = [names.declared(value, self.graph) for value in outputs.values()]
        infos = {k: TensorInfo(v.name, f.dtype, f.shape) for (k, v), f in zip(outputs.items(), found, strict=True)}
        self.signature = dataclasses.replace(self.signature, outputs=infos)


def default_of(input_: Value) -> TensorData | None:
    """Return the value that an input of a cut has where it is not fed."""
    node = input_.node
    return node.inputs[0].node.attrs["value"] if node.op == "PlaceholderWithDefault" else None
