"""Cells that are made of other cells."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from thawgraph.v1._control.tensor_array import TensorArray
from thawgraph.v1._core import nest
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.static_values import get_static_value
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.cells import LSTMStateTuple, RNNCell
from thawgraph.v1._ops.sampling import dropout as nn_dropout, random_uniform
from thawgraph.v1._ops.shapes import concat
from thawgraph.v1._variables.scope import variable_scope


def check_cell(cell: Any, what: str = "cell") -> None:
    """Accept anything that behaves as a cell, whatever its class."""
    if not callable(cell) or not all(hasattr(cell, name) for name in ("state_size", "output_size")):
        raise TypeError(f"{what} must be an RNNCell, with a state_size and an output_size, not {cell!r:.60}")


class MultiRNNCell(RNNCell):
    """A stack of cells, each fed by the one before. The state is a tuple of theirs."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell")
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or tuple, not {cells!r:.60}")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("cells whose states are tuples need state_is_tuple=True")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def _listed(self, kind: str) -> list[Any]:
        cells = [cell for cell in self._cells if isinstance(cell, RNNCell)]
        return list(dict.fromkeys(item for cell in cells for item in getattr(cell, kind)))

    def _make_zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if self._state_is_tuple:
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)
        with name_scope(f"{type(self).__name__}ZeroState"):
            return super()._make_zero_state(batch_size, dtype)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = raw.SplitV(state, [cell.state_size for cell in self._cells], 1, num_split=len(self._cells))
        elif not nest.is_nested(state):
            raise ValueError(f"the state must be a tuple of {len(self._cells)} states, not {state!r:.60}")
        states = []
        for index, cell in enumerate(self._cells):
            with variable_scope(f"cell_{index}"):
                inputs, made = cell(inputs, state[index])
            states.append(made)
        return inputs, tuple(states) if self._state_is_tuple else concat(states, 1)


class CellWrapper(RNNCell):
    """A cell with the sizes and the state of the one within."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_cell(cell)
        self.cell = self._cell = cell

    @property
    def state_size(self) -> Any:
        return self.cell.state_size

    @property
    def output_size(self) -> Any:
        return self.cell.output_size

    def _make_zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.cell.zero_state(batch_size, dtype)


class ResidualWrapper(CellWrapper):
    """Add a cell's input to its output, or combine them with `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn or functools.partial(nest.map_structure, _residual)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self.cell(inputs, state, scope=scope)
        return self._residual_fn(inputs, outputs), state


def _residual(given: Tensor, output: Tensor) -> Tensor:
    given.shape.assert_is_compatible_with(output.shape)
    return given + output


class DeviceWrapper(CellWrapper):
    """Mark a cell's operations with a device."""

    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with get_default_graph().device(self._device):
            return self.cell(inputs, state, scope=scope)


def _spare_memory(state: Any) -> Any:
    return LSTMStateTuple(c=False, h=True) if isinstance(state, LSTMStateTuple) else not isinstance(state, TensorArray)


class DropoutWrapper(CellWrapper):
    """Dropout on a cell's input, output and state; by default, an LSTM's memory is spared.

    With `variational_recurrent`, all steps and examples of a run share their masks.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._seed, self._state_filter = seed, dropout_state_filter_visitor or _spare_memory
        if not callable(self._state_filter):
            raise TypeError("dropout_state_filter_visitor must be a function")
        self._keep: dict[str, Any] = {}  # for the places that have dropout
        for place, keep in (("input", input_keep_prob), ("state", state_keep_prob), ("output", output_keep_prob)):
            known = get_static_value(keep)
            if known is not None and not 0 <= known <= 1:
                raise ValueError(f"{place}_keep_prob must lie between 0 and 1, not at {known}")
            if known != 1:
                self._keep[place] = keep
        self._noise: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            if dtype is None or ("input" in self._keep and input_size is None):
                raise ValueError("variational_recurrent needs a dtype and, for dropout on the input, an input_size")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for place in self._keep:
                self._noise[place] = [
                    random_uniform([1, *TensorShape(size).as_list()], dtype=dtype, seed=self._seed_for(place, index))
                    for index, size in enumerate(nest.flatten(sizes[place]))
                ]

    @property
    def wrapped_cell(self) -> Any:
        return self.cell

    def _seed_for(self, place: str, index: int) -> int | None:
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{place}_{index}".encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest[:4], "big") % 2**31  # the seed that TensorFlow gives this mask

    def _chosen(self, state: Any, verdict: Any = None) -> list[bool]:
        """Return, for each tensor of the state, whether the filter lets dropout reach it."""
        verdict = self._state_filter(state) if verdict is None else verdict
        if not nest.is_nested(state) or not verdict:
            return [bool(verdict)] * len(nest.flatten(state))
        parts = list(nest._children(state))
        verdicts = nest._children(verdict) if nest.is_nested(verdict) else [True] * len(parts)
        pairs = zip(parts, verdicts, strict=True)
        return [flag for part, each in pairs for flag in self._chosen(part, None if each is True else each)]

    def _dropped(self, place: str, values: Any) -> Any:
        if place not in self._keep:
            return values
        keep, flat = self._keep[place], nest.flatten(values)
        for index, is_chosen in enumerate(self._chosen(values) if place == "state" else [True] * len(flat)):
            if is_chosen and self._noise:
                flat[index] = flat[index] / keep * raw.Floor(keep + self._noise[place][index])
            elif is_chosen:
                flat[index] = nn_dropout(flat[index], rate=1.0 - keep, seed=self._seed_for(place, index))
        return nest.pack_sequence_as(values, flat)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        output, state = self.cell(self._dropped("input", inputs), state, scope=scope)
        return self._dropped("output", output), self._dropped("state", state)
