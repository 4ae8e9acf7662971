"""Connects the observers that plugins gave to the runtime."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from anabranch.errors import DeviceLostError
from anabranch.runtime.base import reporting
from anabranch.runtime.memory.pool import pools
from anabranch.runtime.scheduling.engine import Engine
from anabranch.spi.observers import Observer, connect


class ObserverSet:
    """The process's observers. It is the `ReportSource` through which each starts, stops and catches up."""

    def __init__(self, observers: Iterable[Observer]) -> None:
        self._observers = tuple(observers)

    def install(self) -> None:
        """Make these the process's observers."""
        for observer in self._observers:
            connect(observer, self)
        self.refresh()

    def refresh(self) -> None:
        # Threads that start and stop at once must agree in the end, so the last to look writes what it saw.
        while (wanted := [observer for observer in self._observers if observer.active]) != reporting.active:
            reporting.active[:] = wanted
        for engine in _engines():
            with engine.lock:
                engine.end_batch()  # Only a new batch looks for observers, so that other launches need not.

    def catch_up(self, wait: bool) -> None:
        for engine in _engines():
            if engine.is_reentered():
                return
            with contextlib.suppress(DeviceLostError):  # It is for the program's own waits to say so.
                for batch in reversed(engine.reported_batches()):
                    engine.wait(batch, None if wait else 0.0)
            engine.notice_frees()
        reporting.deliver()


def _engines() -> list[Engine]:
    return [pool.engine for pool in list(pools.values())]
