"""Queues work so that observers hear of it, between two timed marks if they want the device's times."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from anabranch.errors import Error
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import Mark, MarkOptions, TimedMark
from anabranch.spi.observers import WorkDone, WorkQueued

if TYPE_CHECKING:
    from anabranch.runtime.scheduling.engine import Engine

_TIMED = MarkOptions(timing=True)
_MOST_LAPS = 8192
"""How many may be unfinished in a context. The depth of a queue does not bound them, as a replay has one a step."""
_ANCHOR_SECONDS = 0.25
"""A driver may give times as float32, so they are measured from a mark that is no older than this."""

_ids = itertools.count(1)


class Lap(NamedTuple):
    """Reported work that is not yet known to be done."""

    work: WorkQueued
    issued: float
    start: Mark | None
    end: Mark | None


class Stopwatch:
    """That of one engine, whose lock guards it.

    A device's clock has no known zero. But no work starts before it is queued, or ends after it is found to be done,
    and work on an idle queue starts at once. So the two clocks are aligned by the earliest reading that allows this.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._device = str(engine.device)
        self._can_time = "timing" in engine.target.capabilities
        self._anchor: TimedMark | None = None
        self._anchor_time = -math.inf

    def issue(self, batch: Batch, position: int, work: Work, awaited: Iterable[Batch]) -> None:
        """Do what the operation's own `issue` does, and report it."""
        operation, args, number = work[0], work[4], next(_ids)
        waits_for = tuple(other.laps[-1].work.id for other in awaited if other.laps)
        if operation.kind_of(args) == "fence" and not waits_for:
            operation.issue(batch, position, args)
            return

        def issue_step(step: Work, issue: Callable[[], None]) -> None:
            self._lap(batch, step, issue, next(_ids), (), number)

        self._lap(batch, work, partial(operation.issue_in_steps, batch, position, args, issue_step), number, waits_for)

    def _lap(
        self,
        batch: Batch,
        work: Work,
        issue: Callable[[], None],
        number: int,
        waits_for: tuple[int, ...],
        part_of: int | None = None,
    ) -> None:
        operation, _, _, site, args = work
        queue, queued = batch.timeline.queue, time.perf_counter()
        timed = self._can_time and any(observer.timing for observer in reporting.active)
        start = queue.mark(_TIMED) if timed else None
        issue()
        end = queue.mark(_TIMED) if timed else None
        issued, kind = time.perf_counter(), operation.kind_of(args)
        report = WorkQueued(
            id=number,
            kind=kind,
            name=operation.name if kind == "launch" else kind,
            device=self._device,
            context=self._engine.number,
            stream=batch.stream,
            time=queued,
            origin=reporting.origin(site),
            waits_for=waits_for,
            part_of=part_of,
            **operation.measures(args),
        )
        if batch.laps is None:
            batch.laps = []
        batch.laps.append(Lap(report, issued, start, end))
        reporting.posted.append(report)

    def finish(self, batch: Batch) -> None:
        """Post the times of a batch that is done."""
        laps, batch.laps = batch.laps or [], None
        readings = {lap.work.id: reading for lap in laps if (reading := self._read(lap))}
        if readings:
            latest = time.perf_counter() - max(offset + length for offset, length in readings.values())
            earliest = max(lap.work.time - readings[lap.work.id][0] for lap in laps if lap.work.id in readings)
            self._anchor_time = max(earliest, min(self._anchor_time, latest))
        zero = self._anchor_time
        for lap in laps:
            if lap.work.id not in readings:
                reporting.posted.append(WorkDone(lap.work, lap.work.time, lap.issued, timed=False))
                continue
            offset, length = readings[lap.work.id]
            reporting.posted.append(WorkDone(lap.work, zero + offset, zero + offset + length, timed=True))
            if offset > _ANCHOR_SECONDS and isinstance(lap.start, TimedMark):
                self._anchor, self._anchor_time = lap.start, zero + offset

    def _read(self, lap: Lap) -> tuple[float, float] | None:
        """When it started, from the anchor, and how long it took. A clock that fails must not stop the work."""
        if isinstance(lap.start, TimedMark) and isinstance(lap.end, TimedMark):
            self._anchor = self._anchor or lap.start
            with contextlib.suppress(Error):
                return lap.start.seconds_since(self._anchor), max(lap.end.seconds_since(lap.start), 0.0)
        return None

    def unfinished(self) -> list[Batch]:
        """The batches that have reported work."""
        with self._engine.lock:
            return [batch for timeline in self._engine.busy for batch in timeline.unfinished if batch.laps]

    def keep_up(self, batch: Batch, work: Work) -> None:
        """After `issue`, and outside the lock: deliver, and wait if a replay has left too many steps unfinished."""
        self._engine.look_at_memory()
        reporting.deliver()
        if work[0].kind == "replay" and sum(len(each.laps or ()) for each in self.unfinished()) > _MOST_LAPS:
            with reporting.Waiting(self._engine, "queue depth"):
                self._engine.wait(batch)
