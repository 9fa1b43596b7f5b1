"""How much memory and time a model may take, and the checks that hold it to that.

The limits in force belong to the calling context, so a parser or a kernel checks them without being handed any.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import TypeVar

from thawgraph.errors import DeadlineExceededError, InvalidArgumentError, LimitError

Item = TypeVar("Item")

LARGE_BYTES = 16 << 20  # for less than this, it is not worth asking the system how much memory is in use
_SECONDS_BETWEEN_LOOKS = 0.01
_LONGEST_WAIT = 2e6  # seconds: some of the system's waits take milliseconds in 32 bits
_SHARE_OF_MEMORY = 0.95  # the system ends a process before it has all
_UNKNOWN_MEMORY = 256 << 30  # Windows does not say, but it refuses an allocation that it cannot back


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Limits:
    """What loading and running a model may take. The defaults are well above what real models need.

    Attributes:
        tensor_bytes: the size of one tensor. By default, `memory_bytes`.
        memory_bytes: what the whole process may hold while it works for the model, apart from mapped files.
            By default, 95% of the machine's or the container's memory.
        graph_nodes: how many nodes one plan may copy, counting a function's once for every call of it.
        call_depth: how deep calls of functions may nest.
        archive_ratio: how many times its size an archive may unpack to, beyond 256 MiB.
        seconds: the time for loading, and for each call with its planning. By default there is no deadline.
    """

    tensor_bytes: int | None = None
    memory_bytes: int | None = None
    graph_nodes: int = 5_000_000
    call_depth: int = 48
    archive_ratio: int = 200
    seconds: float | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is None and field.default is None:
                continue
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InvalidArgumentError(f"the limit {field.name} must be a positive number, not {value!r}")
            if field.name != "seconds":
                object.__setattr__(self, field.name, math.ceil(value))  # so that 4e9 will do

    def __repr__(self) -> str:
        return f"Limits({', '.join(f'{name}={value!r}' for name, value in changed(self).items())})"


DEFAULT = Limits()


def changed(limits: Limits) -> dict[str, float]:
    """Return the limits that differ from the defaults, by name."""
    return {name: value for name, value in vars(limits).items() if value != getattr(DEFAULT, name)}


def checked(limits: Limits | None) -> Limits:
    if not isinstance(limits, Limits | None):
        raise InvalidArgumentError(f"limits must be a thawgraph.Limits, not {limits!r:.60}")
    return limits if limits is not None and limits != DEFAULT else DEFAULT


def option_for(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"


def way_out(name: str) -> str:
    return f"If you trust the model, raise it with thawgraph.Limits({name}=...) or {option_for(name)}"


@functools.cache
def machine_memory(root: Path = Path("/")) -> int:
    """Return the bytes of memory and swap that this process could have, within its container's share."""
    total = _UNKNOWN_MEMORY
    if hasattr(os, "sysconf"):
        total = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    for file in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2, then v1
        with suppress(OSError, ValueError):
            total = min(total, int((root / "sys/fs/cgroup" / file).read_text()))
    with suppress(OSError, ValueError, IndexError):
        total += 1024 * int((root / "proc/meminfo").read_text().partition("SwapTotal:")[2].split()[0])
    return total


def memory_in_use() -> int:
    """Return what the process holds apart from mapped files, or 0 where the system does not say."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, of_files, *_ = map(int, file.read(200).split())
    except OSError:
        return 0
    return (resident - of_files) * mmap.PAGESIZE


class Budget:
    """The limits of one load or call, which hold within `with`. One within another keeps the earlier deadline."""

    __slots__ = ("_outer", "_token", "deadline", "limits", "next_look", "seconds")

    def __init__(self, limits: Limits, seconds: float | None = None) -> None:
        """`seconds` is a timeout for this call alone."""
        self.limits, self.seconds = limits, min(seconds or math.inf, limits.seconds or math.inf)
        self.deadline = monotonic() + self.seconds
        self.next_look = 0.0  # the time from which `look` is due
        self._outer: Budget | None = None

    def __enter__(self) -> Budget:
        self._outer = outer = current()
        if self.limits is DEFAULT:
            self.limits = outer.limits
        if outer.deadline < self.deadline:
            self.deadline, self.seconds = outer.deadline, outer.seconds
        self.next_look = min(self.deadline, _OUTERMOST.next_look)  # so that many short calls are looked at too
        self._token = _in_force.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _in_force.reset(self._token)

    @property
    def memory_bytes(self) -> int:
        return self.limits.memory_bytes or int(machine_memory() * _SHARE_OF_MEMORY)

    @property
    def tensor_bytes(self) -> int:
        return self.limits.tensor_bytes or self.memory_bytes

    def seconds_left(self) -> float | None:
        """Return a timeout for a wait, or None where there is no deadline or it is too far away for one."""
        left = self.deadline - monotonic()
        return None if left > _LONGEST_WAIT else max(left, 0)

    def look(self) -> None:
        """Raise if the time is over, or if the process has grown too large."""
        now = monotonic()
        budget: Budget | None = self
        while budget is not None:  # one further out may have been expired since this one began
            if now >= budget.deadline:
                raise budget.too_late()
            budget = budget._outer
        if (used := memory_in_use()) > self.memory_bytes:
            raise self._exceeded(f"the process holds {used:,} bytes", "memory_bytes", self.memory_bytes)
        _OUTERMOST.next_look = now + _SECONDS_BETWEEN_LOOKS
        self.next_look = min(self.deadline, _OUTERMOST.next_look)

    def open_ended(self) -> Budget:
        """Return a budget for work that outlasts a call, as a prefetching thread does: no deadline until `expire`."""
        return Budget(checked(dataclasses.replace(self.limits, seconds=None)))

    def expire(self, cause: Budget) -> None:
        self.seconds, self.deadline, self.next_look = cause.seconds, 0.0, 0.0

    def too_late(self) -> DeadlineExceededError:
        advice = way_out("seconds") if self.seconds == self.limits.seconds else "A longer timeout would let it go on"
        return DeadlineExceededError(f"it was stopped at the time limit of {self.seconds:g} s. {advice}")

    def check_size(self, size: int, what: str) -> None:
        if size > self.tensor_bytes:
            name = "memory_bytes" if self.limits.memory_bytes and not self.limits.tensor_bytes else "tensor_bytes"
            raise self._exceeded(f"{what} would take {size:,} bytes", name, self.tensor_bytes)

    def check_room(self, size: int, what: str) -> None:
        if size >= LARGE_BYTES and (total := size + memory_in_use()) > self.memory_bytes:
            raise self._exceeded(
                f"with {what} the process would hold {total:,} bytes", "memory_bytes", self.memory_bytes
            )

    @staticmethod
    def _exceeded(fact: str, name: str, limit: int) -> LimitError:
        return LimitError(f"{fact}, and the limit is {limit:,}. {way_out(name)}")


_OUTERMOST = Budget(DEFAULT)
_in_force = ContextVar("budget", default=_OUTERMOST)
current: Callable[[], Budget] = _in_force.get


def keep_within() -> None:
    """Check the deadline and the memory in use. It is cheap, so any loop that a model can make long calls it."""
    if monotonic() >= (budget := current()).next_look:
        budget.look()


def paced(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items for as long as the limits allow."""
    for item in items:
        keep_within()
        yield item


def reserve(size: int, what: str = "the result") -> None:
    """Refuse, before it is made, a tensor of this many bytes that is too large in itself or for the memory left."""
    budget = current()
    budget.check_size(size, what)
    budget.check_room(size, what)


def exhausted(error: MemoryError | RecursionError) -> LimitError:
    """Return our error for a limit that the system or Python has enforced."""
    if isinstance(error, RecursionError):
        return LimitError(
            "loops, branches, functions or datasets nest too deeply for Python's stack, or without end. "
            "If you trust the model, raise the limit with sys.setrecursionlimit"
        )
    detail = f" ({error})" if str(error) else ""
    return LimitError(f"the system's limit on memory is reached{detail}. Give the process more, or feed less at once")
