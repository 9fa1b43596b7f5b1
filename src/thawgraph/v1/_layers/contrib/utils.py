"""`slim.utils`: named outputs, and the reading of shapes and sizes."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.scopes import add_to_collections, get_collection
from thawgraph.v1._core.static_values import get_static_value
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import known_size, positive_sizes


def get_tensor_aliases(tensor: Tensor) -> list[str]:
    """Return the names under which a tensor was collected, or else its own."""
    return getattr(tensor, "aliases", [tensor.name.removesuffix(":0")])


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    """Give a tensor one more name for `convert_collection_to_dict`."""
    tensor.aliases = [*getattr(tensor, "aliases", ()), alias.removesuffix("/")]
    return tensor


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    """Add `outputs` to the collections, if there are any, under the name `alias`. Return it."""
    if collections:
        add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Tensor]:
    """Return the tensors of a collection by their aliases."""
    found = OrderedDict((alias, x) for x in get_collection(collection) for alias in get_tensor_aliases(x))
    if clear_collection:
        get_default_graph().clear_collection(collection)
    return found


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    """Return the collections for one kind of variable, from a list for all or a dict by kind."""
    return variables_collections.get(name) if isinstance(variables_collections, dict) else variables_collections


def last_dimension(shape: TensorShape, min_rank: int = 1) -> int:
    """Return the size of the last axis, which must be known."""
    return known_size(shape.with_rank_at_least(min_rank), -1, "this layer")


def channel_dimension(shape: TensorShape, data_format: str, min_rank: int = 1) -> int:
    """Return the number of channels, which must be known."""
    return known_size(shape.with_rank_at_least(min_rank), 1 if data_format == "channels_first" else -1, "this layer")


def n_positive_integers(n: int, value: Any) -> tuple[int, ...]:
    """Return `n` sizes from one or from a sequence."""
    return positive_sizes(value, n, "the value")


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    """Return a height and a width from one size or two."""
    return n_positive_integers(2, int_or_tuple)


def constant_value(value_or_tensor_or_var: Any, dtype: Any = None) -> Any:
    """Return the value where it is known while the graph is built, or else None."""
    value = value_or_tensor_or_var
    if value is None or (isinstance(value, Operand) and dtype is not None and value.dtype != dtype):
        raise ValueError(f"{value!r} is not a value of the expected type")
    return get_static_value(value)
