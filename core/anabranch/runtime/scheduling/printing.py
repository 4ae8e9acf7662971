"""`print` in kernels, on its way to standard output.

A context has one print log. Each launch that prints counts as writing all of it, so such launches run in the order of
their submission, whatever their streams. A batch empties the log ahead of its first such launch, and copies it to the
host when it is sealed. The wait that finds the batch done writes out the text.
"""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

from anabranch.errors import CallSite
from anabranch.ir.print_log import FIRST_ENTRY, NBYTES
from anabranch.runtime.base import printed_text
from anabranch.runtime.base.drivers import host_bytes
from anabranch.runtime.faults.log import FaultLog
from anabranch.runtime.faults.records import zeros
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.allocation import Allocation, Span, Spans
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import interrupt_safe

_MOST_UNREAD = 32
"""The most batches that may hold a copy of the log at once."""


class PrintLog:
    """A context's print log, and the batches whose text is yet to be written."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.buffer = engine.driver.allocate(NBYTES)
        allocation = Allocation(self)
        allocation.accesses = AccessMap()
        self.span: Span = (allocation, 0, NBYTES)
        self._unread: deque[tuple[Batch, memoryview]] = deque()
        self._writing = interrupt_safe(threading.RLock())

    def make_room(self) -> None:
        """Wait, without the engine's lock, if too many batches have printed and are unfinished."""
        if len(unread := self._unread.copy()) > _MOST_UNREAD:
            with self._engine.waiting("queue depth"):
                self._engine.wait(unread[0][0])

    def begin(self, batch: Batch, is_shown: bool = True) -> None:
        """Ready the log for a launch in this batch, under the engine's lock."""
        if batch.last_read is None:
            batch.timeline.queue.write(self.buffer, 0, zeros(4 * FIRST_ENTRY))
            if is_shown:
                copy = host_bytes(self._engine.driver, NBYTES)
                batch.last_read = (self.buffer, 0, copy)
                self._unread.append((batch, copy))

    def write_out(self) -> None:
        """Write the text of the finished batches. If another thread is doing so, wait for it."""
        with self._writing:
            text, dropped = "", 0
            while self._unread and self._unread[0][0].done:
                batch, copy = self._unread.popleft()
                batch.last_read = None
                text += printed_text.text(copy)
                dropped += printed_text.dropped(copy)
            if dropped:
                text += "" if text[-1:] in ("", "\n") else "\n"
                text += (
                    f"anabranch: {dropped} more lines were dropped, past the {NBYTES >> 20} MiB that print may use\n"
                )
            if text:
                self._write(text)

    def _write(self, text: str) -> None:
        try:
            print(text, end="", flush=True)
        except (OSError, ValueError):
            if not self._engine.ended:  # A closed stream must not keep a context from closing.
                raise


class PrintingLaunch(Command):
    """A launch that prints. The log is the last of its buffers and of its writes."""

    __slots__ = ("kernel", "log", "name")

    kind = "launch"

    def __init__(self, kernel: Command, log: PrintLog) -> None:
        self.kernel = kernel
        self.log = log
        self.name = kernel.name

    def issue(self, batch: Batch, position: int, args: Any) -> None:
        self.log.begin(batch, is_shown=not self.kernel.is_trial)
        self.kernel.issue(batch, position, args)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        self.kernel.log_faults(fault_log, batch, position, self.unwrapped(work))

    def report_fields(self, args: Any) -> dict[str, Any]:
        return self.kernel.report_fields(args)

    def unwrapped(self, work: Work) -> Work:
        """The work as the kernel's own, without the log among its writes, which no fault taints."""
        _, reads, writes, site, args = work
        return self.kernel, reads, writes[:-1], site, args


def submit_printing(
    engine: Engine, command: Command, reads: Spans, writes: Spans, site: CallSite | None, args: Any
) -> Batch | None:
    """`submit`, for the launch of a kernel that prints."""
    engine.check_open()
    with engine.lock:
        log = engine.print_log = engine.print_log or PrintLog(engine)
    log.make_room()
    grid, buffers, params = args
    args = grid, (*buffers, log.buffer), params
    return submit(engine, PrintingLaunch(command, log), reads, (*writes, log.span), site, args)
