"""Turns an observer's reports into the events of the Chrome trace format."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from anabranch.spi import Compiled, HostWaited, MemoryChanged, Origin, Report, WorkDone, WorkQueued
from anabranch_trace.escaping import plain
from anabranch_trace.file import Event
from anabranch_trace.totals import Totals

_FIRST_THREAD_TRACK = 1 << 30
"""The first id of a thread's track. A stream's track has the stream's id, which is lower."""
_KEPT_TRACKS = 4096
"""The most tracks that are remembered as named. Past that, one may be named again, which does no harm."""
_INSTANT = 0.001
"""The format's resolution, in its unit of microseconds."""


@dataclass(slots=True)
class _Unfinished:
    """Queued work, and the arrows that leave and reach it."""

    work: WorkQueued
    leaving: list[int] = field(default_factory=list)
    arriving: list[int] = field(default_factory=list)


class EventWriter:
    """Writes the events for each report, and adds it to the totals.

    It keeps only the work that has not finished, which the depth of the queues bounds.
    """

    def __init__(self, write: Callable[[Event], None], totals: Totals) -> None:
        self._write = write
        self._totals = totals
        self._process = os.getpid()
        self._zero = time.perf_counter()
        self._arrows = itertools.count(1)
        self._unfinished: dict[int, _Unfinished] = {}
        self._named: set[int] = set()

    @staticmethod
    def process_name() -> Event:
        """The event that names the process, with which a trace begins."""
        return {"ph": "M", "name": "process_name", "pid": os.getpid(), "tid": 0, "ts": 0, "args": {"name": "anabranch"}}

    def add(self, report: Report) -> None:
        match report:
            case WorkQueued():
                self._queued(report)
            case WorkDone() if report.work.id in self._unfinished:
                self._done(report, "device" if report.timed else "host")
                self._totals.add(report)
            case Compiled():
                details = {"backend": report.backend, "cached": report.cached}
                self._on_thread(f"compile {report.name}", "compile", report, details)
                self._totals.add(report)
            case HostWaited():
                self._on_thread(f"wait: {report.reason}", "wait", report, {"device": report.device})
                self._totals.add(report)
            case MemoryChanged():
                name = f"memory of {report.device}, context {report.context}"
                counts = {"in use": report.in_use, "cached": report.cached}
                self._event("C", name, "memory", 0, self._stamp(report.time), args=counts)

    def finish(self) -> None:
        """Show the work that nobody waited for, at the time when it was queued."""
        for entry in list(self._unfinished.values()):
            self._done(WorkDone(entry.work, entry.work.time, entry.work.time, timed=False), "unfinished")

    def _queued(self, work: WorkQueued) -> None:
        entry = self._unfinished[work.id] = _Unfinished(work)
        for source in filter(None, map(self._unfinished.get, work.waits_for)):
            entry.arriving.append(next(self._arrows))
            source.leaving.append(entry.arriving[-1])

    def _done(self, report: WorkDone, clock: str) -> None:
        work = report.work
        entry = self._unfinished.pop(work.id)
        track = self._track(work.stream, f"stream {work.stream} on {work.device}")
        merged = [plain(name if place is None else f"{name} at {place}") for name, place in dict.fromkeys(work.merged)]
        optional = {"grid": work.grid, "bytes": work.nbytes, "runs": work.runs, "merged": merged or None}
        details = {"clock": clock, **{name: value for name, value in optional.items() if value is not None}}
        start, end = self._slice(work.name, work.kind, track, report, work.origin, details)
        # Each end of an arrow belongs to the slice that holds its time.
        for arrow in entry.arriving:
            self._event("f", "ordering", "ordering", track, start, id=arrow, bp="e")
        for arrow in entry.leaving:
            self._event("s", "ordering", "ordering", track, round(end - _INSTANT, 3), id=arrow)

    def _on_thread(self, name: str, category: str, report: Compiled | HostWaited, details: dict[str, Any]) -> None:
        origin = report.origin
        track = self._track(_FIRST_THREAD_TRACK + origin.thread % _FIRST_THREAD_TRACK, f"thread {origin.thread_name}")
        self._slice(name, category, track, report, origin, details)

    def _slice(
        self,
        name: str,
        category: str,
        track: int,
        span: WorkDone | Compiled | HostWaited,
        origin: Origin,
        details: dict[str, Any],
    ) -> tuple[float, float]:
        """Write an event that has a duration, and return its start and end in the trace's time."""
        if (place := origin.location) is not None:
            details |= {"location": str(place), "source": plain((place.line or "").strip())}
        start = self._stamp(span.start)
        length = max(round(self._stamp(span.end) - start, 3), _INSTANT)
        self._event("X", name, category, track, start, dur=length, args=details)
        return start, start + length

    def _track(self, track: int, name: str) -> int:
        """Name a track if it is new, and return its id."""
        if track not in self._named:
            if len(self._named) >= _KEPT_TRACKS:
                self._named.clear()
            self._named.add(track)
            self._event("M", "thread_name", "__metadata", track, 0, args={"name": plain(name)})
        return track

    def _event(self, phase: str, name: str, category: str, track: int, stamp: float, **more: Any) -> None:
        self._write(
            {"ph": phase, "name": plain(name), "cat": category, "pid": self._process, "tid": track, "ts": stamp, **more}
        )

    def _stamp(self, seconds: float) -> float:
        """A time of `time.perf_counter` as microseconds since the trace began."""
        return round(max(seconds - self._zero, 0.0) * 1e6, 3)
