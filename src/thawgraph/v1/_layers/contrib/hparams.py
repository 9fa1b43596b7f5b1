"""`contrib.training.HParams`."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

from thawgraph.errors import did_you_mean
from thawgraph.v1._layers.arguments import refuse

_ASSIGNMENT = re.compile(r"([a-zA-Z][\w.]*)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:,\s*|$)")
_TRUTHS = {"true": True, "True": True, "false": False, "False": False}


class HParams:
    """Named settings as attributes. Each keeps the type of its first value, and stays a list or a single value."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        refuse("HParams", hparam_def=hparam_def)
        self._hparam_types: dict[str, tuple[type, bool]] = {}  # of the items, and whether there is a list of them
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Add a setting."""
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name {name!r} is taken. To change a setting, use set_hparam")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"the list {name!r} needs at least one item, to tell its type")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Change a setting. An integer may stand for a float, but no other type for another."""
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"{name} takes {'a list' if is_list else 'a single value'}, not {value!r:.60}")
        setattr(self, name, [_as_kind(name, kind, x) for x in value] if is_list else _as_kind(name, kind, value))

    def del_hparam(self, name: str) -> None:
        """Remove a setting, if there is one of this name."""
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> HParams:
        """Change the settings that a text such as "rate=0.1,sizes=[2,3]" names, and return this object."""
        changes: dict[str, Any] = {}
        for name, listed, single in _assignments(values):
            if name not in self._hparam_types:
                raise ValueError(f"there is no hyperparameter {name!r}.{did_you_mean(name, self._hparam_types)}")
            if name in changes:
                raise ValueError(f"{name} is set twice in {values!r:.200}")
            kind, _ = self._hparam_types[name]
            if listed is None:
                changes[name] = _from_text(name, kind, single)
            else:
                changes[name] = [_from_text(name, kind, word) for word in listed.replace(",", " ").split()]
        return self.override_from_dict(changes)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        """Change these settings, and return this object."""
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse_json(self, values_json: str) -> HParams:
        """Change the settings that a JSON object names, and return this object."""
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        """Return the settings as a JSON object, less those that are functions."""
        kept = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(kept, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"


def _assignments(text: str) -> Iterator[tuple[Any, ...]]:
    position = 0
    while position < len(text):
        if not (match := _ASSIGNMENT.match(text, position)):
            raise ValueError(f"expected name=value or name=[values], but got {text[position:]!r:.200}")
        position = match.end()
        yield match.groups()


def _from_text(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _TRUTHS[text] if text in _TRUTHS else bool(int(text))
        return kind(text)
    except (TypeError, ValueError):
        raise ValueError(f"{name} has the type {kind.__name__}, which {text!r:.60} does not spell") from None


def _as_kind(name: str, kind: Any, value: Any) -> Any:
    if kind is type(None) or (isinstance(value, kind) and (kind is bool or not isinstance(value, bool))):
        return value
    family: Any = numbers.Integral if issubclass(kind, numbers.Integral) else numbers.Real
    if issubclass(kind, family) and isinstance(value, family) and bool not in (kind, type(value)):
        return kind(value)
    raise ValueError(f"{name} has the type {kind.__name__}, so it cannot take {value!r:.60}")
