"""A program as data: a list of steps, each a launch or a copy, on memory that is named and not yet bound."""

from __future__ import annotations

import dataclasses
import functools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from anabranch import ir
from anabranch.runtime.scheduling.allocation import Allocation, Spans
from anabranch.runtime.scheduling.commands import LoadedKernel
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.timelines import Work
from anabranch.spi import Backend, Buffer, CopyCommand, LaunchCommand

Buffers: TypeAlias = Mapping[Allocation, Buffer]

RECORDS = Allocation(LoadedKernel)
"""The name of a program's fault records. It is among the slots of steps, and never among their spans."""


@dataclass(frozen=True, eq=False)
class Step:
    """A launch, or a copy. It is complete: its slots and its parameters include those of its fault records."""

    kernel: LoadedKernel | None
    """None for a copy, whose slots are the target and the source, and whose two spans say which bytes."""
    grid: tuple[int, ...]
    slots: tuple[Allocation, ...]
    params: bytes
    reads: Spans
    writes: Spans
    origins: tuple[int, ...]
    """The position in the recording of each piece of work that it does, in order."""
    may_fault: bool
    """Whether it may write a fault record. If no step may, nobody need clear or fetch the records."""

    def bound(self, buffers: Buffers) -> LaunchCommand | CopyCommand:
        """The step as a driver takes it."""
        if self.kernel is not None:
            return LaunchCommand(self.kernel.handle, self.grid, tuple([buffers[at] for at in self.slots]), self.params)
        (target, start, stop), (source, first, _) = self.writes[0], self.reads[0]
        return CopyCommand(buffers[target], start - target.base, buffers[source], first - source.base, stop - start)

    @functools.cached_property
    def fields(self) -> tuple[Any, ...]:
        """The value of each field of a launch's parameter block."""
        assert self.kernel is not None
        return struct.unpack(self.kernel.abi.params_format, self.params)


class Note(NamedTuple):
    """A decision about some recorded work, as `Flow.explain` reports it."""

    origins: tuple[int, ...]
    text: str
    """What became of the work, or why nothing did: a clause in the user's words, with no full stop."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """Steps that run in order, and what may be assumed of their memory. Memory that no step names is not needed."""

    backend: Backend
    engine: Engine
    steps: Sequence[Step]
    sizes: Mapping[Allocation, int]
    """The bytes of each allocation that the recording made."""
    unseen: frozenset[Allocation] = frozenset()
    """Those that nothing but this program will ever read, in this run or a later one."""
    blank: frozenset[Allocation] = frozenset()
    """Those that hold nothing when a run starts, not even what the last run left."""
    notes: Sequence[Note] = ()

    def with_steps(self, steps: Sequence[Step], notes: Sequence[Note] = ()) -> Program:
        return dataclasses.replace(self, steps=steps, notes=(*self.notes, *notes))


def record_positions(recorded: Sequence[Work]) -> dict[int, int]:
    """The place among the fault records of each piece of work that has checks, by its position in the recording."""
    checked = [origin for origin, work in enumerate(recorded) if getattr(work[0].unwrapped(work)[0], "sites", ())]
    return {origin: position for position, origin in enumerate(checked)}


def steps_of(recorded: Sequence[Work]) -> list[Step]:
    """A step for each piece of recorded work. The caller holds the leases."""
    positions = record_positions(recorded)
    return [_step_of(work, origin, positions.get(origin)) for origin, work in enumerate(recorded)]


def _step_of(work: Work, origin: int, record: int | None) -> Step:
    _, reads, writes, _, args = work
    if isinstance(args, CopyCommand):
        return Step(None, (), (writes[0][0], reads[0][0]), b"", reads, writes, (origin,), False)
    kernel = work[0].unwrapped(work)[0]
    assert isinstance(kernel, LoadedKernel)
    grid, buffers, params = args
    named = {id(_holder(span[0]).buffer): span[0] for span in (*reads, *writes)}
    slots = tuple([named[id(buffer)] for buffer in buffers])
    if record is not None:
        layout = kernel.abi.params_format
        last_field = "<" + layout[len(layout.rstrip("x")) - 1 :]
        slots, params = (*slots, RECORDS), params + struct.pack(last_field, record * ir.FAULT_WORDS)
    return Step(kernel, grid, slots, params, reads, writes, (origin,), record is not None)


def _holder(allocation: Allocation) -> Any:
    """The lease or the print log that has an allocation's buffer."""
    return allocation.lease()
