"""A flow's program on memory of its own: which arrays it alone holds, and those that it keeps to run on."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from anabranch.errors import CallSite
from anabranch.programs.replay import Replay, moved
from anabranch.programs.steps import RECORDS, Program
from anabranch.runtime.handles.devices import Context, pool_of
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.stream_state import StreamState
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Work

Leases = Mapping[Allocation, Any]
"""The lease, or the print log, that has each allocation's buffer."""


class Runner:
    """A program that is ready to run. It holds the leases that it needs, and takes new ones for any that it lacks."""

    def __init__(
        self, context: Context, recorded: Sequence[Work], program: Program, leases: Leases, runs: int = 1
    ) -> None:
        self.program = program
        self.replay = replay = Replay(program.engine, recorded, program.steps, runs)
        named = dict.fromkeys(at for step in program.steps for at in step.slots)
        self.leases = {at: lease for at, lease in leases.items() if at in named or at not in program.unseen}
        for at in named:
            if at not in self.leases:
                nbytes = replay.record_bytes if at is RECORDS else program.sizes[at]
                self.leases[at] = pool_of(context).lease(context, nbytes)
        actual = {at: at if at.lease() is lease else lease.allocation for at, lease in self.leases.items()}
        self._reads = moved((span for span in replay.reads if span[0] in actual), actual)
        self._writes = moved((span for span in replay.writes if span[0] in actual), actual)
        self._on_write = [hook for at, _, _ in self._writes if (hook := at.on_write) is not None]
        self._binding = replay.bind({at: self.leases[at].buffer for at in named})
        # In a loop of the core's, each command deepens the queue.
        self._most_times = 1 if self._binding.graph is None else 1 << 30

    def submit(self, times: int, site: CallSite | None, stream: StreamState) -> None:
        replay, most = self.replay, self._most_times
        for notify in self._on_write:
            notify()
        while times:
            now = times if times < most else most
            submit(replay.engine, replay, self._reads, self._writes, site, replay.arguments(self._binding, now), stream)
            times -= now


def held_only_by(holders: Sequence[Leases], candidates: Mapping[Allocation, object]) -> frozenset[Allocation]:
    """The candidates whose leases nothing refers to but these holders, each of which has them all.

    Whatever can read an array holds its lease, so the count of references misses nothing, and it can only be too high.
    """
    control: Any = object()
    counts = _reference_counts([*(holders[0][at] for at in candidates), control])
    alone = counts.pop() - 1 + len(holders)
    return frozenset(
        at for at, count in zip(candidates, counts, strict=True) if count == alone and not holders[0][at].shared
    )


def _reference_counts(objects: list[object]) -> list[int]:
    return list(map(sys.getrefcount, objects))
