"""Readable names for variables, from the ways in which they are bound and used."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import libcst as cst

from thawgraph.pysource.renaming import Renamer
from thawgraph.pysource.scopes import Scope, Symbol
from thawgraph.pysource.tree import last_name
from thawgraph.tools.renaming.lookalikes import is_lookalike


def _table(**words: str) -> dict[str, str]:
    return {word: name for name, listed in words.items() for word in listed.split()}


_BY_MAKER = _table(
    count="len count",
    total="sum",
    largest="max",
    smallest="min",
    number="int float abs round",
    text="str repr join format strip lstrip rstrip lower upper replace decode",
    items="list tuple sorted reversed List Sequence Iterable",
    mapping="dict defaultdict OrderedDict Dict Mapping",
    members="set frozenset",
    parts="split rsplit partition",
    lines="splitlines readlines",
    file="open",
    data="read encode bytes loads load",
    position="find rfind index tell",
    match="match search fullmatch",
    flag="bool isinstance hasattr any all startswith endswith",
    iterator="iter",
    item="next pop",
    value="get getattr",
    kind="type",
)
_BY_METHOD = _table(
    items="append extend insert sort reverse",
    mapping="items keys values get setdefault",
    text="split splitlines strip lstrip rstrip lower upper startswith endswith replace encode format",
    file="read readline write seek flush",
    members="add discard",
    match="group groups span",
    array="shape dtype reshape astype",
)
_BY_READER = _table(
    items="len sorted enumerate zip sum reversed", count="range", path="open exists isfile isdir listdir"
)
_BY_SYNTAX: dict[type, str] = {
    **dict.fromkeys([cst.List, cst.ListComp, cst.Tuple, cst.GeneratorExp], "items"),
    **dict.fromkeys([cst.Dict, cst.DictComp], "mapping"),
    **dict.fromkeys([cst.Set, cst.SetComp], "members"),
    **dict.fromkeys([cst.SimpleString, cst.FormattedString, cst.ConcatenatedString], "text"),
    **dict.fromkeys([cst.Integer, cst.Float], "number"),
    cst.Comparison: "flag",
    cst.Lambda: "function",
}
_VERB = re.compile(r"^(?:get|make|create|build|load|read|parse|compute|find|fetch|to|as|new)_")
_RESERVED = {*keyword.kwlist, *dir(builtins)}


def readable_names(source: Renamer) -> dict[Symbol, str]:
    """Name every look-alike variable that may be renamed. No new name hides, or is hidden by, another."""
    taken: dict[Scope, set[str]] = defaultdict(set)
    for node, symbol in source.scopes.symbol_of.items():
        taken[_outermost(source.scopes.around[node])].add(symbol.name)
    namer = _Namer(source)
    for symbol in source.renamable:
        if is_lookalike(symbol.name):
            used = taken[_outermost(symbol.scope)]
            # Beside `**kwargs`, a parameter would capture a keyword that now goes there. A keyword may repeat one.
            listed = source.tree.parents[source.tree.parents[symbol.bindings[0]]]
            is_keyword = len(source.renamable[symbol]) > len(symbol.mentions)
            catches = is_keyword or (isinstance(listed, cst.Parameters) and listed.star_kwarg)
            ideas = [idea for idea in map(_tidy, namer.ideas(symbol)) if idea]
            numbered = (f"{ideas[0]}_{number}" for number in itertools.count(2))
            for name in itertools.chain(ideas[:-1] or ideas, numbered):
                if name not in used and not (catches and name != "self" and source.call_graph.may_be_keyword(name)):
                    used.add(name)
                    namer.names[symbol] = name
                    break
    return namer.names


def _outermost(scope: Scope) -> Scope:
    return [scope, *(outer for outer in scope.outwards() if outer.has_locals)][-1]


def _tidy(idea: str | None) -> str | None:
    if not idea or is_lookalike(idea):
        return None
    name = _VERB.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", idea).lower().strip("_"))
    return name if name.isidentifier() and name.isascii() and name not in _RESERVED else None


class _Namer:
    def __init__(self, source: Renamer) -> None:
        self._scopes, self._parents = source.scopes, source.tree.parents
        self.names: dict[Symbol, str] = {}

    def ideas(self, symbol: Symbol) -> Iterator[str | None]:
        """Give names from the most telling to the least."""
        for binding in symbol.bindings:
            yield from self._from_role(binding, symbol)
        for use in symbol.uses:
            yield self._from_label(use)
        for binding in symbol.bindings:
            yield self._from_source(binding)
        for use in symbol.uses:
            yield self._from_use(use)
        is_returned = any(isinstance(self._parents[use], cst.Return) for use in symbol.uses)
        if not symbol.uses:
            yield "unused"
        else:
            yield "result" if is_returned and not self._scopes.is_parameter(symbol) else "value"

    def _from_role(self, binding: cst.Name, symbol: Symbol) -> Iterator[str | None]:
        parent: Any = self._parents[binding]
        above: Any = self._parents[parent]
        if isinstance(parent, cst.Param):
            yield {"*": "args", "**": "kwargs"}.get(str(parent.star)) or self._receiver(parent, symbol)
        elif isinstance(above, cst.ImportAlias):
            yield last_name(above.name)
        elif isinstance(above, (cst.ExceptHandler, cst.ExceptStarHandler)):
            yield "error"
        elif isinstance(parent, cst.FunctionDef):
            yield "helper"
        elif isinstance(parent, cst.AugAssign) and isinstance(parent.operator, cst.AddAssign):
            if self._from_source(symbol.bindings[0]) == "number":
                yield "count" if isinstance(parent.value, cst.Integer) else "total"
        elif isinstance(parent, (cst.For, cst.CompFor)):
            yield from ("i", "j", "k") if last_name(parent.iter) == "range" else [self._one_of(parent.iter)]
        elif isinstance(parent, cst.Element) and isinstance(loop := self._parents[above], (cst.For, cst.CompFor)):
            position, call = above.elements.index(parent), loop.iter
            if isinstance(call, cst.Call) and last_name(call) == "items" and position < 2:
                yield ("key", "value")[position]
            elif isinstance(call, cst.Call) and last_name(call) == "enumerate" and call.args:
                yield self._one_of(call.args[0].value) if position else "index"

    def _receiver(self, parameter: cst.Param, symbol: Symbol) -> str | None:
        function = symbol.scope.node
        if (
            not isinstance(function, cst.FunctionDef)
            or parameter not in (function.params.posonly_params or function.params.params)[:1]
        ):
            return None
        decorators = {last_name(decorator.decorator) for decorator in function.decorators}
        if "classmethod" in decorators or function.name.value == "__new__":
            return "cls"
        # A method that was cut out of its class still shows by its name, or by reaching for private attributes.
        attributes = [
            last_name(self._parents[use]) for use in symbol.uses if isinstance(self._parents[use], cst.Attribute)
        ]
        looks_like_method = function.name.value.endswith("__") or any(re.match(r"_[a-z]", name) for name in attributes)
        is_method = isinstance(self._scopes.around[function].node, cst.ClassDef) or looks_like_method
        return "self" if is_method and "staticmethod" not in decorators else None

    def _one_of(self, collection: cst.CSTNode) -> str:
        symbol = self._scopes.symbol_of.get(collection)
        plural = (self.names.get(symbol) if symbol else None) or last_name(collection)
        plural = _BY_MAKER.get(plural, plural) if isinstance(collection, cst.Call) else plural
        if plural.endswith("s") and not plural.endswith("ss"):
            return re.sub(r"ies$", "y", plural).removesuffix("s")
        return {"file": "line", "text": "character", "mapping": "key"}.get(plural, "item")

    def _from_label(self, use: cst.Name) -> str | None:
        """Take the name of the keyword, attribute or key that the value is stored under."""
        parent = self._parents[use]
        if isinstance(parent, cst.Arg):
            return last_name(parent.keyword)
        if isinstance(parent, cst.Assign) and isinstance(parent.targets[0].target, (cst.Attribute, cst.Subscript)):
            return _describe(parent.targets[0].target)
        if isinstance(parent, cst.DictElement) and parent.value is use and isinstance(parent.key, cst.SimpleString):
            return parent.key.raw_value
        return None

    def _from_source(self, binding: cst.Name) -> str | None:
        parent: Any = self._parents[binding]
        above = self._parents[parent]
        if isinstance(parent, cst.Param):
            kind = parent.annotation.annotation if parent.annotation else None
            name = last_name(kind.value if isinstance(kind, cst.Subscript) else kind)
            return _describe(parent.default) if name in ("", "Any", "Optional", "Union") else _BY_MAKER.get(name, name)
        if isinstance(above, cst.WithItem):
            return _describe(above.item)
        if isinstance(above, cst.Assign) and self._calls_own_method(above.value, binding):
            return _BY_MAKER.get(last_name(above.value))
        if isinstance(above, cst.Assign) or isinstance(parent, (cst.AnnAssign, cst.NamedExpr)):
            return _describe(above.value if isinstance(above, cst.Assign) else parent.value)
        return None

    def _calls_own_method(self, value: cst.CSTNode, binding: cst.Name) -> bool:
        method = value.func if isinstance(value, cst.Call) else None
        return isinstance(method, cst.Attribute) and last_name(method.value) == binding.value

    def _from_use(self, use: cst.Name) -> str | None:
        parent = self._parents[use]
        if isinstance(parent, cst.Attribute):
            return _BY_METHOD.get(parent.attr.value)
        if isinstance(parent, cst.Arg):
            return _BY_READER.get(last_name(self._parents[parent]))
        if isinstance(parent, cst.Subscript):
            return "mapping" if _key_of(parent) else "items"
        if isinstance(parent, cst.BinaryOperation) and not isinstance(parent.operator, (cst.Add, cst.Modulo)):
            return "number"
        roles = {cst.Call: "function", cst.For: "items", cst.CompFor: "items", cst.Index: "key", cst.Raise: "error"}
        return roles.get(type(parent))


def _describe(value: cst.CSTNode | None) -> str | None:
    if isinstance(value, cst.Await):
        return _describe(value.expression)
    if isinstance(value, cst.Call):
        name, first = last_name(value), value.args[0].value if value.args else None
        if name in ("get", "pop") and isinstance(first, cst.SimpleString):
            return first.raw_value
        return _BY_MAKER.get(name, name)
    if isinstance(value, cst.Attribute):
        return value.attr.value
    if isinstance(value, cst.Subscript):
        return _key_of(value)
    return "flag" if last_name(value) in ("True", "False") else _BY_SYNTAX.get(type(value))


def _key_of(subscript: cst.Subscript) -> str | None:
    index = subscript.slice[0].slice
    return index.value.raw_value if isinstance(index, cst.Index) and isinstance(index.value, cst.SimpleString) else None
