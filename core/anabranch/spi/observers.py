"""Observers, and the reports that they get.

Times are seconds on the clock of `time.perf_counter`. Later versions may add kinds of report, kinds of work and
fields, so read fields by name, and pass over what you do not know.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, TypeAlias

from anabranch.errors import Location


class Origin(NamedTuple):
    """The thread and the line of source that asked for a piece of work, a compile or a wait."""

    thread: int
    """The system's number for the thread."""
    thread_name: str
    location: Location | None
    """The user's line, if one is on the stack."""


class WorkQueued(NamedTuple):
    """A report that work was put on a stream. The work that a flow records is reported when it is replayed."""

    id: int
    """A number that is unique in the process."""
    kind: str
    """One of "launch", "fill", "copy", "upload", "download", "replay" and "fence", which only waits."""
    name: str
    """The kernel's name for a launch, and the kind for other work. A merged launch has them all: "a + 2 x b"."""
    device: str
    context: int
    """A number that no other context of the process has had."""
    stream: int
    time: float
    origin: Origin
    waits_for: tuple[int, ...] = ()
    """The `id` of each piece of work on other streams that automatic ordering made this wait for."""
    part_of: int | None = None
    """The replay that this is a step of. Steps are reported before their replay, unless there are very many."""
    grid: tuple[int, ...] | None = None
    """The grid of a launch."""
    nbytes: int | None = None
    """The size of a contiguous copy, upload or download."""
    runs: int | None = None
    """How many times a replay runs its flow."""
    merged: tuple[tuple[str, Location | None], ...] = ()
    """For a step that fusion made of several pieces of recorded work, the name and the user's line of each."""


class WorkDone(NamedTuple):
    """A report that work was found to have finished. It comes after the same report of all that the work waited for."""

    work: WorkQueued
    start: float
    end: float
    timed: bool
    """Whether these are the device's times. If not, they are those of the call that gave it to the driver."""


class Compiled(NamedTuple):
    """A report that code was generated for a kernel, or found in the disk cache."""

    name: str
    backend: str
    cached: bool
    start: float
    end: float
    origin: Origin


class HostWaited(NamedTuple):
    """A report that a thread waited for a device. Polls and `await` hold up no thread, so they are not reported."""

    reason: str
    """One of "synchronize", "download", "upload", "memory", "queue depth", "other device" and "close"."""
    device: str
    context: int
    start: float
    end: float
    origin: Origin


class MemoryChanged(NamedTuple):
    """A report that the numbers of `context.memory()` changed.

    A free is noticed at the context's next allocation, work or wait.
    """

    device: str
    context: int
    in_use: int
    cached: int
    time: float


Report: TypeAlias = WorkQueued | WorkDone | Compiled | HostWaited | MemoryChanged
"""Any of the reports that an observer gets."""


class ReportSource(Protocol):
    """The part of the core that sends reports, as an observer knows it."""

    def refresh(self) -> None: ...

    def catch_up(self, wait: bool) -> None: ...


class Observer(ABC):
    """A receiver of reports on what the whole process does, once the hook `anabranch_observers` has returned it.

    While no observer is active, nothing is measured and work costs what it always does.
    """

    active: bool = True
    """Whether it gets reports. A subclass may begin with False; from then on, use `start` and `stop`."""
    timing: bool = False
    """Whether it wants the device's times, which cost two marks for each piece of work. Set it before `start`."""

    _reporter: ReportSource | None = None

    @abstractmethod
    def observe(self, report: Report) -> None:
        """Take one report. They come in order and one at a time, on any thread, outside every context's lock.

        It may use the library, which is then not reported, but must not wait for another thread that does. If it
        raises, the exception goes to the logger `anabranch`, and the observer is stopped.
        """

    def start(self) -> None:
        """Get reports from now on."""
        self.active = True
        if self._reporter is not None:
            self._reporter.refresh()

    def stop(self) -> None:
        """Get no more reports, not even of the end of work that is still running."""
        self.active = False
        if self._reporter is not None:
            self._reporter.refresh()

    def catch_up(self, *, wait: bool = True) -> None:
        """Get every report that is due, after waiting for all reported work if `wait`. It raises no fault."""
        if self._reporter is not None:
            self._reporter.catch_up(wait)


def connect(observer: Observer, source: ReportSource) -> None:
    """Give an observer the source that its methods call. The core does this; plugins need not."""
    observer._reporter = source
