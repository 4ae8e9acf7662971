"""The plugin's one observer. It is active only while a trace is open."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TypeAlias

from anabranch.spi import Observer, Report, interrupt_safe

Listener: TypeAlias = Callable[[Report], None]


class Relay(Observer):
    """An observer that hands each report to every open trace.

    Traces may nest, as when a script that traces a part of itself is run by `anabranch trace`.
    """

    active = False
    timing = True

    def __init__(self) -> None:
        self._lock = interrupt_safe(threading.RLock())
        self._listeners: tuple[Listener, ...] = ()

    def observe(self, report: Report) -> None:
        for listener in self._listeners:
            listener(report)

    def add(self, listener: Listener) -> None:
        with self._lock:
            self._listeners += (listener,)
            self.start()

    def remove(self, listener: Listener) -> None:
        with self._lock:
            self._listeners = tuple(other for other in self._listeners if other != listener)
            if not self._listeners:
                self.stop()

    def reset_in_child(self) -> None:
        """Drop the listeners in a forked child, which must not write to its parent's files."""
        self._lock, self._listeners = interrupt_safe(threading.RLock()), ()
        if self.active:
            self.stop()


relay = Relay()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=relay.reset_in_child)
