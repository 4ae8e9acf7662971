"""`print` in kernels, on its way to standard output.

A context has one print log. Each launch that prints counts as writing all of it, so such launches run in the order of
their submission, whatever their streams. A batch empties the log ahead of its first such launch, and copies it to the
host when it is sealed. The wait that finds the batch done writes out the text.
"""

from __future__ import annotations

import threading
from collections import deque

from anabranch.ir.print_log import FIRST_ENTRY, NBYTES
from anabranch.runtime.base import printed_text
from anabranch.runtime.base.drivers import host_bytes
from anabranch.runtime.faults.records import zeros
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.allocation import Allocation, Span
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import Driver, interrupt_safe

_MOST_UNREAD = 32
"""The most batches that may hold a copy of the log at once."""


class PrintLog:
    """A context's print log, and the batches whose text is yet to be written."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.buffer = driver.allocate(NBYTES)
        allocation = Allocation(self)
        allocation.accesses = AccessMap()
        self.span: Span = (allocation, 0, NBYTES)
        self._unread: deque[tuple[Batch, memoryview]] = deque()
        self._writing = interrupt_safe(threading.RLock())

    def overdue(self) -> Batch | None:
        """The batch to wait for, if too many have printed and are unfinished."""
        unread = self._unread.copy()
        return unread[0][0] if len(unread) > _MOST_UNREAD else None

    def begin(self, batch: Batch, is_shown: bool = True) -> None:
        """Ready the log for a launch in this batch, under the engine's lock."""
        batch.is_light = False
        if batch.last_read is None:
            batch.timeline.queue.write(self.buffer, 0, zeros(4 * FIRST_ENTRY))
            if is_shown:
                copy = host_bytes(self._driver, NBYTES)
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
                print(text, end="", flush=True)
