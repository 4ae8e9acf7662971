"""Queues work so that observers hear of it, between two timed marks if they want the device's times."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable
from functools import partial

from anabranch.errors import Error
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling.timelines import Batch, ReportedWork, Work
from anabranch.spi import MarkOptions, TimedMark
from anabranch.spi.observers import WorkDone, WorkQueued

_TIMED = MarkOptions(timing=True)
_ANCHOR_SECONDS = 0.25
"""The greatest age of the mark from which times are measured, since a driver may give them as float32."""

_ids = itertools.count(1)


class WorkTimer:
    """Reports and times the work of one engine, whose lock guards it.

    A device's clock has no known zero. But no work starts before it is queued, or ends after it is found to be done,
    and work on an idle queue starts at once. So the two clocks are aligned by the earliest reading that allows this.
    """

    def __init__(self, device: str, context: int, can_time: bool) -> None:
        self._device = device
        self._context = context
        self._can_time = can_time
        self._anchor: TimedMark | None = None
        self._anchor_time = -math.inf

    def issue(self, batch: Batch, position: int, work: Work, awaited: Iterable[Batch]) -> None:
        """Do what the command's own `issue` does, and report it."""
        command, args, number = work[0], work[4], next(_ids)
        waits_for = tuple(other.reported[-1].work.id for other in awaited if other.reported)
        if command.kind_of(args) == "fence" and not waits_for:
            command.issue(batch, position, args)
            return

        def issue_step(step: Work, issue: Callable[[], None]) -> None:
            self._issue_one(batch, step, issue, next(_ids), (), number)

        self._issue_one(
            batch, work, partial(command.issue_in_steps, batch, position, args, issue_step), number, waits_for
        )

    def _issue_one(
        self,
        batch: Batch,
        work: Work,
        issue: Callable[[], None],
        number: int,
        waits_for: tuple[int, ...],
        part_of: int | None = None,
    ) -> None:
        command, _, _, site, args = work
        queue, queued = batch.timeline.queue, time.perf_counter()
        timed = self._can_time and any(observer.timing for observer in reporting.active)
        start = queue.mark(_TIMED) if timed else None
        issue()
        end = queue.mark(_TIMED) if timed else None
        issued, kind = time.perf_counter(), command.kind_of(args)
        report = WorkQueued(
            id=number,
            kind=kind,
            name=command.name if kind == "launch" else kind,
            device=self._device,
            context=self._context,
            stream=batch.stream,
            time=queued,
            origin=reporting.origin(site),
            waits_for=waits_for,
            part_of=part_of,
            **command.report_fields(args),
        )
        if batch.reported is None:
            batch.reported = []
        batch.reported.append(ReportedWork(report, issued, start, end))
        reporting.posted.append(report)

    def finish(self, batch: Batch) -> None:
        """Post the times of a batch that is done."""
        pieces, batch.reported = batch.reported or [], None
        readings = {piece.work.id: reading for piece in pieces if (reading := self._read(piece))}
        if readings:
            latest = time.perf_counter() - max(offset + length for offset, length in readings.values())
            earliest = max(
                piece.work.time - readings[piece.work.id][0] for piece in pieces if piece.work.id in readings
            )
            self._anchor_time = max(earliest, min(self._anchor_time, latest))
        zero = self._anchor_time
        for piece in pieces:
            if piece.work.id not in readings:
                reporting.posted.append(WorkDone(piece.work, piece.work.time, piece.issued, timed=False))
                continue
            offset, length = readings[piece.work.id]
            reporting.posted.append(WorkDone(piece.work, zero + offset, zero + offset + length, timed=True))
            if offset > _ANCHOR_SECONDS and isinstance(piece.start, TimedMark):
                self._anchor, self._anchor_time = piece.start, zero + offset

    def _read(self, piece: ReportedWork) -> tuple[float, float] | None:
        """When it started, from the anchor, and how long it took. A clock that fails must not stop the work."""
        if isinstance(piece.start, TimedMark) and isinstance(piece.end, TimedMark):
            self._anchor = self._anchor or piece.start
            with contextlib.suppress(Error):
                return piece.start.seconds_since(self._anchor), max(piece.end.seconds_since(piece.start), 0.0)
        return None
