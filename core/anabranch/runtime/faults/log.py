"""Faults: from a record to a `KernelError`, and from there to the right waiter.

Finished work is reviewed in an order that agrees with its dependencies. A faulted launch taints what it wrote, and
work that reads tainted memory taints its own results, so a read-back knows exactly which faults it depends on.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from anabranch.errors import CallSite, KernelError, locate
from anabranch.runtime.faults.records import Record
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import WatchingDriver

if TYPE_CHECKING:
    from anabranch.runtime.arrays.storage import Allocation
    from anabranch.runtime.scheduling.commands import Program
    from anabranch.runtime.scheduling.hazards import Spans

_KEPT_PER_STREAM = 8
"""A stream's further uncollected faults are only counted, so that a loop that always faults cannot fill memory."""

_CLASSES = {
    "index": lambda **details: KernelError.also(IndexError)(code="index-out-of-range", **details),
    "division": lambda **details: KernelError.also(ZeroDivisionError)(code="division-by-zero", **details),
    "power": lambda **details: KernelError.also(ValueError)(code="negative-power", **details),
    "step": lambda **details: KernelError.also(ValueError)(code="zero-step", **details),
    "assert": lambda **details: KernelError.also(AssertionError)(code="assertion-failed", **details),
}


class Fault:
    """One faulted launch."""

    __slots__ = ("batch", "launch", "program", "raised", "record", "unlisted")

    def __init__(self, program: Program, record: Record, launch: CallSite | None, batch: Batch) -> None:
        self.program = program
        self.record = record
        self.launch = launch
        self.batch = batch
        self.raised = False
        self.unlisted = 0
        """How many later faults of its stream it stands for."""

    def error(self) -> KernelError:
        """A new exception each time, so that no traceback is kept."""
        program, record = self.program, self.record
        item = record.item[0] if program.abi.ndim == 1 else record.item[: program.abi.ndim]
        launched = locate(self.launch)
        launch = (f"in item {item} of {program.name!r}, launched here", launched)
        site = program.sites[record.site] if record.site < len(program.sites) else None
        if site is None or (site.kind == "finding" and not isinstance(program.driver, WatchingDriver)):
            return KernelError(
                f"the backend's driver, {type(program.driver).__name__}, reported a fault that {program.name!r} "
                "cannot have",
                code="broken-backend",
                location=launched,
                note=f"the fault record names site {record.site}, and the kernel has {len(program.sites)} sites",
                hint="the driver ran another kernel's code, or something wrote over the record, as a kernel with "
                "checked=False can; `anabranch conformance` checks a backend",
            )
        if site.kind == "finding":
            assert isinstance(program.driver, WatchingDriver)
            details = program.driver.finding(record.values[0])._asdict()
            return KernelError(**{**details, "related": [*details["related"], launch]}, item=item)
        values = tuple(type.coerce(value) for type, value in zip(site.value_types, record.values, strict=False))
        message = site.message.format(*values)
        # A kernel of the library's own has no line to show, so its fault points at the user's call.
        location, related = (launched, []) if site.location is None else (site.location, [launch])
        return _CLASSES[site.kind](message=message, location=location, item=item, values=values, related=related)


class Taint(NamedTuple):
    start: int
    stop: int
    fault: Fault
    direct: bool
    """Whether the faulted launch itself wrote here. If so, every read-back raises, and not only the first."""

    @property
    def is_live(self) -> bool:
        return self.direct or not self.fault.raised


class Ledger:
    """The faults of one context. It is guarded by the engine's lock."""

    def __init__(self) -> None:
        self.uncollected: dict[int, list[Fault]] = {}
        """By stream, in order."""
        self.tainted: set[weakref.ref[Allocation]] = set()

    def add(self, fault: Fault) -> None:
        listed = self.uncollected.setdefault(fault.batch.stream, [])
        if len(listed) < _KEPT_PER_STREAM:
            listed.append(fault)
        else:
            listed[-1].unlisted += 1
            fault.raised = True

    def propagate(self, reads: Spans, writes: Spans, fault: Fault | None = None) -> None:
        """Account for one finished piece of work, and for its own fault if it has one."""
        inherited = dict.fromkeys(taint.fault for taint in taints_on(reads) if not taint.fault.raised)
        for allocation, start, stop in writes:
            if allocation.taints and start < stop:
                self._retaint(allocation, _left_by_write(allocation.taints, start, stop))
        for allocation, start, stop in writes if inherited or fault else ():
            added = [Taint(start, stop, cause, False) for cause in inherited]
            added += [] if fault is None else [Taint(start, stop, fault, True)]
            self._retaint(allocation, (*allocation.taints, *added))

    def _retaint(self, allocation: Allocation, taints: Iterable[Taint]) -> None:
        allocation.taints = tuple(dict.fromkeys(taints))
        if allocation.taints:
            self.tainted.add(weakref.ref(allocation, self.tainted.discard))
        else:
            self.tainted.discard(weakref.ref(allocation))

    def collect(self, batches: Iterable[Batch] | None, met: Sequence[Taint] = ()) -> KernelError | None:
        """The error for a wait that reached `batches` (None for everything), having read memory tainted with `met`.

        All faults in its reach count as raised. The first is the error, and the others are its notes.
        """
        if batches is None:
            reached = [fault for listed in self.uncollected.values() for fault in listed]
        else:
            pairs = ((fault, batch) for batch in batches for fault in self.uncollected.get(batch.stream, ()))
            reached = [fault for fault, batch in pairs if fault.batch.number <= batch.number]
        faults = list(dict.fromkeys([*reached, *(taint.fault for taint in met if taint.is_live)]))
        if not faults:
            return None
        error = _describe(faults)
        for fault in faults:
            self._strike(fault)
        return error

    def _strike(self, fault: Fault) -> None:
        fault.raised, fault.unlisted = True, 0
        listed = self.uncollected.get(fault.batch.stream, [])
        if fault in listed:
            listed.remove(fault)
            if not listed:
                del self.uncollected[fault.batch.stream]


def taints_on(spans: Spans) -> list[Taint]:
    return [
        taint
        for allocation, start, stop in spans
        for taint in allocation.taints
        if max(start, taint.start) < min(stop, taint.stop)
    ]


def _left_by_write(taints: Iterable[Taint], start: int, stop: int) -> Iterable[Taint]:
    """Any write ends the repeated raising, but what it leaves still depends on a fault that is yet to be seen."""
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
