"""One trace, from its beginning to its end."""

from __future__ import annotations

import contextlib
import os
import sys
import threading

from anabranch.spi import Report, interrupt_safe
from anabranch_trace.chrome_events import EventWriter
from anabranch_trace.file import TraceFile
from anabranch_trace.relay import relay
from anabranch_trace.totals import Totals


class Session:
    """One trace's file and totals, which get the relay's reports between `begin` and `end`."""

    def __init__(self, path: str | os.PathLike[str], *, table: bool) -> None:
        self._process = os.getpid()
        self._lock = interrupt_safe(threading.RLock())
        self._table = table
        self._totals = Totals()
        self._file = TraceFile(path, EventWriter.process_name())
        self._events: EventWriter | None = EventWriter(self._file.add, self._totals)

    def begin(self) -> None:
        relay.catch_up(wait=False)  # What is due to another trace happened before this one.
        relay.add(self._observe)

    def end(self, *, wait: bool) -> None:
        """Complete the file, and print the table. Raises `OSError` if the file could not take every event."""
        if os.getpid() != self._process:
            self._file.abandon()
            return
        try:
            relay.catch_up(wait=wait)
        finally:
            relay.remove(self._observe)
            with self._lock:  # Another thread may be in the middle of a report.
                events, self._events = self._events, None
                if events is not None:
                    events.finish()
                    self._print_table()
                    self._file.close()

    def _observe(self, report: Report) -> None:
        with self._lock:
            if self._events is not None:
                self._events.add(report)

    def _print_table(self) -> None:
        if self._table:
            encoding = getattr(sys.stdout, "encoding", None) or "ascii"
            with contextlib.suppress(OSError, ValueError):  # The program may have closed its output.
                print(self._totals.table().encode(encoding, "backslashreplace").decode(encoding), flush=True)
