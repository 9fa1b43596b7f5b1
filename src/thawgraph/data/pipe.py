"""`Pipe`: a stage of a pipeline, which knows the type of its elements."""

from __future__ import annotations

import builtins
import functools
import inspect
import random
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_origin

from thawgraph import streams
from thawgraph.data.batches import batch_type, collate
from thawgraph.data.declarations import Declaration, element_wanted, function_types, read_declaration
from thawgraph.data.feeding import check_feeds, predictions
from thawgraph.data.hints import as_hint, members, resolved, shown, substituted
from thawgraph.data.subtypes import fits, misfit
from thawgraph.errors import PipeTypeError
from thawgraph.formats import ModelSource
from thawgraph.model.loading import as_model
from thawgraph.model.model import Model

if TYPE_CHECKING:
    from typing_extensions import Self

T_co = TypeVar("T_co", covariant=True)
_R = TypeVar("_R")
_P = TypeVar("_P", bound="Pipe[Any]")
_validating = threading.Event()  # for the whole process, since stages run on threads of their own


class validation:
    """Switch the check of every element on or off, for good or for a `with` block. It is off at first."""

    def __init__(self, enabled: bool = True) -> None:
        self._before = _validating.is_set()
        (_validating.set if enabled else _validating.clear)()

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        validation(self._before)


class _ElementType:
    def __get__(self, pipe: Pipe[Any] | None, cls: builtins.type[Pipe[Any]]) -> Any:
        return cls._declared().yields if pipe is None or pipe._type is None else pipe._type


class Pipe(Generic[T_co]):
    """An iterable with an element type. Subclass `Pipe[X]` and write `__iter__`, or chain the methods here.

    A stage takes its source as an argument of `__init__`. Where that is annotated `Pipe[Y]`, the source must fit Y.

    Attributes:
        type: the type of the elements, on a class or an instance.
    """

    type = _ElementType()
    _type: Any = None
    _validates: bool | None = None
    _declaration: ClassVar[Declaration | Mapping[str, Any] | None] = None  # until it is read, the names in its scope

    def __class_getitem__(cls, written: Any) -> Any:
        count = len(getattr(cls, "__parameters__", ()))
        several = isinstance(written, tuple) and len(written) == max(count, 1)  # else `Pipe[A, B]` means a tuple
        return types.GenericAlias(cls, tuple(map(as_hint, written)) if several else (as_hint(written),))

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__"):
            frame = frame.f_back
        cls._declaration = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        cls._declared(can_wait=True)
        if not hasattr(cls.__iter__, "_is_validating"):
            type.__setattr__(cls, "__iter__", _with_validation(cls.__iter__))

    @classmethod
    def _declared(cls, can_wait: bool = False) -> Declaration:
        """A class that names a type which is defined further down is checked when it is first used."""
        if cls._declaration is None:  # Pipe itself, which yields its type variable
            return Declaration(vars(cls)["__parameters__"][0], {})
        if not isinstance(cls._declaration, Declaration):
            try:
                cls._declaration = read_declaration(cls, Pipe, _declaration_of, cls._declaration)
            except NameError as error:
                if can_wait:
                    return Declaration(Any, {})
                raise _Undefined(f"cannot read the types of {cls.__name__}: {error}") from None
        return cls._declaration

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        pipe, (yields, takes), bindings = super().__new__(cls), cls._declared(), dict[Any, Any]()
        signature = inspect.signature(cls.__init__)
        for key, given in signature.bind_partial(pipe, *arguments, **named).arguments.items() if takes else ():
            wanted = [each for choice in members(takes.get(key)) if (each := element_wanted(choice, Pipe)) is not None]
            for source in given if signature.parameters[key].kind is inspect.Parameter.VAR_POSITIONAL else [given]:
                if wanted and isinstance(source, Pipe):
                    source._must_fit(wanted, cls.__name__, bindings)
        unbound = getattr(yields, "__parameters__", ()) if get_origin(yields) else [yields]
        opened = {each: each.__bound__ or Any for each in unbound if isinstance(each, TypeVar)}
        pipe._type = substituted(yields, opened | bindings)
        return pipe

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __repr__(self) -> str:
        return f"<{self._title} of {shown(self.type)}>"

    @property
    def _title(self) -> str:
        return type(self).__name__

    def _must_fit(self, wanted: list[Any], taker: str, bindings: dict[Any, Any]) -> None:
        if not any(fits(self.type, each, True, bindings) for each in wanted):
            raise PipeTypeError(f"{taker} takes {shown(wanted[0])}, but {self._title} yields {shown(self.type)}")

    def reinforce_type(self, narrower: Any) -> Self:
        """Narrow this instance's type, and return it. A type that is no subtype of the present one is refused."""
        caller = sys._getframe(1)
        try:
            hint = resolved(narrower, caller.f_globals, caller.f_locals)
        except NameError as error:
            raise PipeTypeError(f"cannot read the type {narrower!r}: {error}") from None
        if not fits(hint, self.type, lenient=False):
            raise PipeTypeError(f"{shown(hint)} is no subtype of {shown(self.type)}, the type of {self._title}")
        self._type = hint
        return self

    def validate(self, enabled: bool = True) -> Self:
        """Check each element of this stage as it is yielded, or never do, whatever `validation` says. Return it."""
        self._validates = enabled
        return self

    def then(self, stage: Callable[..., _P], *arguments: Any, **named: Any) -> _P:
        """Join a stage of your own: `pipe.then(Decode, 224)` is `Decode(pipe, 224)`."""
        return stage(self, *arguments, **named)

    def map(self, function: Callable[[T_co], _R], *, workers: int = 1) -> Pipe[_R]:
        """Apply a function, on `workers` threads and in order. Its annotations are checked, and give the new type."""
        streams.require_positive("the number of workers", workers)
        return Stage(f"map({_name(function)})", self._applied(function), streams.mapped, function, self, workers)

    def filter(self, keeps: Callable[[T_co], object]) -> Pipe[T_co]:
        """Keep the elements for which a function is true."""
        self._applied(keeps)
        return Stage(f"filter({_name(keeps)})", self.type, filter, keeps, self)

    def _applied(self, function: Callable[..., Any]) -> Any:
        (wanted, result), bindings = function_types(function), dict[Any, Any]()
        self._must_fit([wanted], _name(function), bindings)
        result = substituted(result, bindings)
        return Any if isinstance(result, TypeVar) else result

    def batch(self, size: int, *, drop_remainder: bool = False) -> Pipe[Any]:
        """Stack arrays, numbers and strings along a new first axis, also inside tuples and dicts. List the rest."""
        streams.require_positive("the batch size", size)
        hint = batch_type(self.type, size if drop_remainder else None)
        return Stage("batch", hint, _batches, self, size, drop_remainder, self.type)

    def shuffle(self, buffer_size: int, *, seed: int | None = None) -> Pipe[T_co]:
        """Shuffle within a buffer. Each pass has another order, and a seed fixes them all."""
        streams.require_positive("the shuffle buffer's size", buffer_size)
        return Stage("shuffle", self.type, streams.shuffled, self, buffer_size, random.Random(seed).randrange)

    def prefetch(self, size: int = 2) -> Pipe[T_co]:
        """Run the stages so far on a thread of their own, up to `size` elements ahead."""
        streams.require_positive("the number of elements to prefetch", size)
        return Stage("prefetch", self.type, streams.prefetched, self, size)

    def check(self, model: Model | ModelSource) -> Self:
        """Refuse a model that cannot take these elements, without reading any. Return the pipe."""
        check_feeds(self.type, self._title, as_model(model))
        return self

    def predict(self, model: Model | ModelSource) -> Pipe[Any]:
        """Check the model now, and yield its answer for each element: one array, or a dict of several."""
        model = as_model(model)
        self.check(model)
        outputs = model.outputs
        hint = as_hint(next(iter(outputs.values())) if len(outputs) == 1 else outputs)
        return Stage("predict", hint, predictions, self, model)


class _Undefined(PipeTypeError, NameError):
    """Also a NameError, so that a subclass waits for the name as its parent does."""


def _declaration_of(cls: Any) -> Declaration:
    return cls._declared()


def _with_validation(method: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    @functools.wraps(method)
    def iterate(pipe: Pipe[Any]) -> Iterator[Any]:
        items = method(pipe)
        items = items if hasattr(items, "__next__") else iter(items)
        is_on = _validating.is_set() if pipe._validates is None else pipe._validates
        is_outermost = type(pipe).__iter__ is iterate  # what `super().__iter__()` yields is of the parent's type
        return _validated(pipe, items) if is_on and is_outermost else items

    vars(iterate)["_is_validating"] = True
    return iterate


def _validated(pipe: Pipe[Any], items: Iterator[Any]) -> Iterator[Any]:
    index, end = 0, object()
    while (item := next(items, end)) is not end:  # not `for`, since a pipe may be its own iterator
        if problem := misfit(item, pipe.type):
            raise PipeTypeError(f"element {index} of {pipe._title} is not of its type: {problem}")
        yield item
        index += 1


class Stage(Pipe[Any]):
    """A built-in stage. Each pass calls `make(*arguments)` anew."""

    def __init__(self, title: str, hint: Any, make: Callable[..., Any], *arguments: Any) -> None:
        self._name, self._type, self._make, self._arguments = title, hint, make, arguments

    @property
    def _title(self) -> str:
        return self._name

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make(*self._arguments))


def _batches(source: Iterable[Any], size: int, drop_remainder: bool, hint: Any) -> Iterator[Any]:
    return (collate(items, hint) for items in streams.batched(source, size, drop_remainder=drop_remainder))


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)
