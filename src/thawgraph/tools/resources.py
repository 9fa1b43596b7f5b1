"""Find and copy the variables and tables that a model holds."""

from __future__ import annotations

import copy
from typing import Any

from thawgraph.errors import FailedPreconditionError
from thawgraph.formats.files import listing
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir.context import Epoch
from thawgraph.ir.graph import Node
from thawgraph.ops.state.variables import Variable
from thawgraph.ops.tables.storage import MutableTable, Table
from thawgraph.runtime.state import State


def resource_key(node: Node) -> tuple[str, str, str]:
    """Return the key under which a `State` holds the variable or the table of a node."""
    labels = (node.attrs.get(key, "") for key in ("container", "shared_name"))
    container, name = (x.decode(errors="surrogateescape") if isinstance(x, bytes) else str(x) for x in labels)
    return "variable" if node.op in VARIABLE_OPS else "table", container, name or node.name


def resource_of(node: Node, state: State) -> Any:
    """Return the variable or the table of a node, or None where it has not been made."""
    return state.resources.get(resource_key(node))


def without_values(variables: list[str]) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"these variables have no value: {listing(variables)}. Load the model with its checkpoint, "
        "or run their initialiser first (on the command line, --init NAME)"
    )


def own_copy(held: Any, epoch: Epoch) -> Any:
    """Copy a variable or a mutable table, so that a change to either leaves the other alone. Share anything else."""
    if isinstance(held, Variable):
        variable = Variable(held.name, held.dtype, held.shape, epoch)
        variable.value = held.value  # an array is written to only where nothing else holds it
        return variable
    if isinstance(held, MutableTable):
        table = copy.copy(held)
        table.load(*held.export())
        return table
    return held


def snapshot(state: State) -> State:
    """Return a state with the same variables and tables, in which random streams and queues start anew."""
    twin = State(state.files, state.limits)
    twin.assets, twin.python_functions = dict(state.assets), state.python_functions
    for key, held in list(state.resources.items()):
        if isinstance(held, Variable | MutableTable) or (isinstance(held, Table) and len(held)):
            twin.resources[key] = own_copy(held, twin.epoch)
    return twin
