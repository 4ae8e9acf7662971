"""Signs of life. In a worker, a rule that gives none for too long is taken to hang."""

from __future__ import annotations

import faulthandler
import time
from collections.abc import Callable

_listener: tuple[float, Callable[[], None]] | None = None
_last = 0.0
_STANDARD_ERROR = 2


def start(seconds: float, notify: Callable[[], None]) -> None:
    global _listener, _last
    _listener, _last = (seconds, notify), float("-inf")
    beat()


def beat() -> None:
    """A rule whose length grows with `--examples` calls this once for each."""
    global _last
    if _listener is not None and time.monotonic() - _last > _listener[0] / 100:
        _last = time.monotonic()
        # This watchdog needs no GIL, so it also shows where a driver hangs in native code.
        faulthandler.dump_traceback_later(_listener[0], file=_STANDARD_ERROR, exit=True)
        _listener[1]()


def stop() -> None:
    global _listener
    _listener = None
    faulthandler.cancel_dump_traceback_later()
