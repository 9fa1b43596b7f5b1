"""Every error that thawgraph raises on purpose. All derive from `ThawgraphError`."""

from __future__ import annotations

from collections.abc import Iterable

__all__ = [
    "AccessDeniedError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "FeedError",
    "InvalidArgumentError",
    "InvalidGraphError",
    "LimitError",
    "MissingDependencyError",
    "ModelFileError",
    "NoGradientError",
    "NotFoundError",
    "OutOfRangeError",
    "PipeTypeError",
    "ThawgraphError",
    "UnknownNameError",
    "UnsupportedError",
    "UnsupportedOpError",
]


class ThawgraphError(Exception):
    """The base of all our errors. `node` and `op` name the culprit where there is one."""

    node: str | None = None
    op: str | None = None

    def _blame(self, node: str, op: str, inputs: str = "") -> None:
        """Put the node in front of the message. The innermost node keeps the blame."""
        if self.node is None:
            self.node, self.op = node, op
            self.args = (f"node {node!r} ({op}): {self}" + (f" (inputs: {inputs})" if inputs else ""),)


class ModelFileError(ThawgraphError):
    """A file is missing, damaged, or not what it was taken for."""


class InvalidGraphError(ThawgraphError):
    """The graph breaks a rule of its format: a cycle, a dangling input, a bad attribute."""


class UnsupportedError(ThawgraphError):
    """The request is valid, but thawgraph cannot carry it out."""


class UnsupportedOpError(UnsupportedError):
    """The fetches need op types that thawgraph lacks; `ops` lists them all."""

    ops: tuple[str, ...] = ()


class NoGradientError(UnsupportedError, LookupError):
    """A gradient is asked for through an op that has none."""


class MissingDependencyError(UnsupportedError):
    """An optional package is needed and is not installed."""


class LimitError(UnsupportedError):
    """The model needs more than `thawgraph.Limits` or the system allows: memory, nodes, nesting or unpacked bytes."""


class UnknownNameError(ThawgraphError, LookupError):
    """No tensor, operation, signature or tag set has this name."""


class InvalidArgumentError(ThawgraphError, ValueError):
    """An op or a function was given values or shapes that it does not accept."""


class FeedError(InvalidArgumentError):
    """A feed is missing, or has the wrong type or shape."""


class PipeTypeError(ThawgraphError, TypeError):
    """The element types in a pipeline do not fit each other, an element, or a model."""


class FailedPreconditionError(ThawgraphError):
    """State is not ready: a variable or table was used before it was given a value."""


class OutOfRangeError(ThawgraphError):
    """A queue, counter or sequence is exhausted."""


class NotFoundError(ThawgraphError):
    """An op asked for a file or a checkpoint entry that does not exist."""


class DataLossError(ThawgraphError):
    """A file of records is damaged or cut short."""


class CancelledError(FailedPreconditionError):
    """A queue or a session was closed while an op still needed it."""


class DeadlineExceededError(ThawgraphError):
    """The time allowed for loading, or for a call, ran out."""


class AccessDeniedError(ThawgraphError):
    """An op, a link or a name in a model asked for a file outside the folders that the model may use."""


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence with the nearest names, led by a space, or nothing where none is near."""
    import difflib

    names, wanted = list(dict.fromkeys(candidates)), name.lower()
    near = [n for n in names if wanted in (n.lower(), n.lower().rpartition("/")[2])]
    near = near[:3]
    if not near and len(name) <= 256:  # a close comparison takes cubic time, so it is kept to a few short names
        matcher = difflib.SequenceMatcher(b=name)

        def shared_letters(candidate: str) -> float:
            matcher.set_seq1(candidate)
            return matcher.quick_ratio()

        near = difflib.get_close_matches(name, sorted(names, key=shared_letters)[-30:], n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
