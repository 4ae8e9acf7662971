"""The table of time by kernel."""

from __future__ import annotations

from dataclasses import dataclass

from anabranch.spi import Compiled, HostWaited, WorkDone
from anabranch_trace.escaping import plain

_MOST_ROWS = 1000
"""The most rows. Later kernels share one, so that a program that makes ever new ones cannot fill memory."""


@dataclass(slots=True)
class _Durations:
    """The count, the sum and the longest of some durations, in seconds."""

    count: int = 0
    total: float = 0.0
    longest: float = 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total += seconds
        self.longest = max(self.longest, seconds)


class Totals:
    """The time spent on each kernel and kind of work by device, and on compiling and waiting."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], _Durations] = {}
        self._compiling, self._waiting = _Durations(), _Durations()
        self._untimed: set[str] = set()
        self._counted_by_step: set[int] = set()

    def add(self, report: WorkDone | Compiled | HostWaited) -> None:
        if isinstance(report, WorkDone):
            self._add_work(report)
        else:
            (self._compiling if isinstance(report, Compiled) else self._waiting).add(report.end - report.start)

    def _add_work(self, report: WorkDone) -> None:
        """Add work to its row, unless it is a fence, or a replay whose steps have been counted."""
        work = report.work
        if work.part_of is not None:
            self._counted_by_step.add(work.part_of)
        if work.kind == "fence" or work.id in self._counted_by_step:
            self._counted_by_step.discard(work.id)
            return
        if not report.timed:
            self._untimed.add(work.device)
        key = work.name if work.kind == "launch" else f"({work.kind})", work.device
        if key not in self._rows and len(self._rows) >= _MOST_ROWS:
            key = "(others)", work.device
        self._rows.setdefault(key, _Durations()).add(report.end - report.start)

    def table(self) -> str:
        whole = sum(row.total for row in self._rows.values()) or 1.0
        cells = [["kernel", "device", "calls", "total", "mean", "longest", "share"]]
        for (name, device), row in sorted(self._rows.items(), key=lambda item: -item[1].total):
            times = map(_duration, (row.total, row.total / row.count, row.longest))
            cells.append([plain(name), device, f"{row.count:,}", *times, f"{row.total / whole:.1%}"])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at]) for at, cell in enumerate(line))
            for line in cells
        ]
        notes = [
            f"On the host: {_duration(self._compiling.total)} compiling, {_duration(self._waiting.total)} waiting."
        ]
        notes += [f"{device} has no timing, so its times are those of queueing." for device in sorted(self._untimed)]
        return "\n".join([*(lines if self._rows else ["No work was traced."]), *notes])


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
