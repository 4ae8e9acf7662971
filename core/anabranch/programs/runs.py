"""A flow's program on memory of its own: which arrays it alone holds, and those that it keeps to run on."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from anabranch.errors import CallSite
from anabranch.programs.replay import Binding, Replay
from anabranch.programs.steps import RECORDS, Program, Step
from anabranch.runtime.handles.devices import Context, pool_of
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.stream_state import StreamState
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Work

_COMMAND = operator.attrgetter("kernel", "grid", "slots", "params", "reads", "writes")
"""All of a step that its command is made from."""


class Runner:
    """A program that is ready to run. It keeps all the leases that it is given, but for those of dropped arrays."""

    def __init__(
        self,
        context: Context,
        recorded: Sequence[Work],
        program: Program,
        leases: Mapping[Allocation, Any],
        runs: int = 1,
    ) -> None:
        self.context, self.recorded, self.program = context, recorded, program
        self.replay = replay = Replay(program.engine, recorded, program.steps, runs)
        named = dict.fromkeys(at for step in program.steps for at in step.slots)
        self.leases = {at: lease for at, lease in leases.items() if at in named or at not in program.unseen}
        """The lease, or the print log, that has each allocation's buffer."""
        for at in named:
            if at not in self.leases:  # It is the fault records, or scratch memory of the fuser's.
                nbytes = replay.record_bytes if at is RECORDS else program.sizes[at]
                self.leases[at] = pool_of(context).lease(context, nbytes)
        actual = {at: at if at.lease() is lease else lease.allocation for at, lease in self.leases.items()}
        self._reads, self._writes = (
            tuple((actual[at], start, stop) for at, start, stop in spans if at in actual)
            for spans in (replay.reads, replay.writes)
        )
        self._binding: Binding | None = None
        self._on_write = [hook for at, _, _ in self._writes if (hook := at.on_write) is not None]

    def running(self, program: Program, runs: int = 1) -> Runner:
        """A runner on the same memory, for a program that does the same work so many times."""
        runner = Runner(self.context, self.recorded, program, self.leases, runs)
        if list(map(_COMMAND, program.steps)) == list(map(_COMMAND, self.program.steps)):
            runner._binding = self._binding  # A driver's graph is slow to make.
        return runner

    def submit(self, times: int, site: CallSite | None, stream: StreamState) -> None:
        if not self.recorded:
            return
        replay, binding = self.replay, self._binding
        if binding is None:
            binding = self._binding = replay.bind({at: lease.buffer for at, lease in self.leases.items()})
        most = 1 if binding.graph is None and binding.commands else 1 << 30  # Each command deepens the queue.
        for notify in self._on_write:
            notify()
        while times:
            now = times if times < most else most
            submit(replay.engine, replay, self._reads, self._writes, site, replay.arguments(binding, now), stream)
            times -= now

    def sole_holder_of(self, allocations: Iterable[Allocation]) -> frozenset[Allocation]:
        """Those of the allocations whose leases nothing else refers to.

        Whatever can still read an array holds its lease: a view, an export or another flow. So a count of references
        misses none of them. Work that is already queued is ordered before the next use, as for any freed array.
        """
        leases = {at: self.leases[at] for at in allocations if not self.leases[at].shared}
        alone = _reference_counts({RECORDS: object()})[0] + 1  # The one more is that of `self.leases`.
        return frozenset(at for at, count in zip(leases, _reference_counts(leases), strict=True) if count == alone)


def _reference_counts(holder: Mapping[Allocation, object]) -> list[int]:
    return list(map(sys.getrefcount, holder.values()))


def whole_steps(program: Program) -> list[Step]:
    """The steps, with the first phase of a tiled one standing for all, since each names all the work and memory."""
    return [next(phases) for _, phases in itertools.groupby(program.steps, operator.attrgetter("origins"))]


def traffic(steps: Iterable[Step]) -> int:
    """The bytes that whole steps read and write, at most."""
    return sum(stop - start for step in steps for _, start, stop in (*step.reads, *step.writes))
