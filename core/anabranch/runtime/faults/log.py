"""Keeps a context's faults until the right waiter collects them.

Finished work is logged in an order that agrees with its dependencies. A faulted launch taints what it wrote, and work
that reads tainted memory taints its own results, so a read-back knows exactly which faults it depends on.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from anabranch.errors import KernelError
from anabranch.runtime.faults.fault import Fault, StreamPosition

_KEPT_PER_STREAM = 8
"""The most uncollected faults of a stream. More are only counted, so that a faulting loop cannot fill memory."""


class Taint(NamedTuple):
    """A range of bytes whose contents depend on a fault."""

    start: int
    stop: int
    fault: Fault
    direct: bool
    """Whether the faulted launch itself wrote here. If so, every read-back raises, and not only the first."""

    @property
    def is_live(self) -> bool:
        """Whether a read-back of these bytes still raises."""
        return self.direct or not self.fault.raised


class Taintable:
    """Memory, as far as faults go: the ranges of it whose contents depend on one."""

    __slots__ = ("__weakref__", "taints")

    taints: tuple[Taint, ...]


_Ranges: TypeAlias = Sequence[tuple[Taintable, int, int]]


class FaultLog:
    """The faults of one context. It is guarded by the engine's lock."""

    def __init__(self) -> None:
        self.uncollected: dict[int, list[Fault]] = {}
        """The faults that no wait has raised yet: by stream, in order."""
        self.tainted: set[weakref.ref[Taintable]] = set()

    def add(self, fault: Fault) -> None:
        listed = self.uncollected.setdefault(fault.position.stream, [])
        if len(listed) < _KEPT_PER_STREAM:
            listed.append(fault)
        else:
            listed[-1].unlisted += 1
            fault.raised = True

    def propagate(self, reads: _Ranges, writes: _Ranges, fault: Fault | None = None) -> None:
        """Account for one finished piece of work, and for its own fault if it has one."""
        inherited = dict.fromkeys(taint.fault for taint in taints_on(reads) if not taint.fault.raised)
        for memory, start, stop in writes:
            if memory.taints and start < stop:
                self._retaint(memory, _left_by_write(memory.taints, start, stop))
        for memory, start, stop in writes if inherited or fault else ():
            added = [Taint(start, stop, cause, False) for cause in inherited]
            added += [] if fault is None else [Taint(start, stop, fault, True)]
            self._retaint(memory, (*memory.taints, *added))

    def _retaint(self, memory: Taintable, taints: Iterable[Taint]) -> None:
        memory.taints = tuple(dict.fromkeys(taints))
        if memory.taints:
            self.tainted.add(weakref.ref(memory, self.tainted.discard))
        else:
            self.tainted.discard(weakref.ref(memory))

    def collect(self, up_to: StreamPosition | None, taints: Sequence[Taint] = ()) -> KernelError | None:
        """The error for a wait that got as far as `up_to` (None for everything), and read memory with `taints`.

        All faults in its reach count as raised. The first is the error, and the others are its notes.
        """
        faults = self.in_reach(up_to, taints)
        if not faults:
            return None
        try:
            error = _describe(faults)
        except Exception:  # That error is raised in their place, and no more often than they would be.
            self._mark_raised(faults)
            raise
        self._mark_raised(faults)
        return error

    def in_reach(self, up_to: StreamPosition | None, taints: Sequence[Taint]) -> list[Fault]:
        """The faults that `collect` would raise."""
        if up_to is None:
            reached = [fault for listed in self.uncollected.values() for fault in listed]
        else:
            reached = [fault for fault in self.uncollected.get(up_to.stream, ()) if fault.position <= up_to]
        return list(dict.fromkeys([*reached, *(taint.fault for taint in taints if taint.is_live)]))

    def _mark_raised(self, faults: list[Fault]) -> None:
        for fault in faults:
            fault.raised, fault.unlisted = True, 0
            listed = self.uncollected.get(fault.position.stream, [])
            if fault in listed:
                listed.remove(fault)
                if not listed:
                    del self.uncollected[fault.position.stream]


def taints_on(spans: _Ranges) -> list[Taint]:
    return [
        taint
        for memory, start, stop in spans
        for taint in memory.taints
        if max(start, taint.start) < min(stop, taint.stop)
    ]


def _left_by_write(taints: Iterable[Taint], start: int, stop: int) -> Iterable[Taint]:
    """The taints that survive a write to this range.

    Any write ends the repeated raising, but what it leaves still depends on a fault that is yet to be seen.
    """
    for taint in taints:
        if stop <= taint.start or taint.stop <= start:
            if taint.is_live:
                yield taint
        elif not taint.fault.raised and not (start <= taint.start and taint.stop <= stop):
            yield taint._replace(direct=False)


def _describe(faults: list[Fault]) -> KernelError:
    first, *others = faults
    error = first.error()
    if first.raised:
        error.add_note("That launch wrote this array, so reading it raises until it is written again.")
    for other in (fault.error() for fault in others[:_KEPT_PER_STREAM]):
        error.add_note(f"Another launch faulted too, at {other.location}: {other.message}")
    if more := len(others[_KEPT_PER_STREAM:]) + sum(fault.unlisted for fault in faults):
        error.add_note(f"{more} more launches faulted.")
    return error
