"""A rule's signs of life. In a worker, a rule that gives none for too long is taken to hang."""

from __future__ import annotations

import contextlib
import faulthandler
import threading
import time
from collections.abc import Callable, Iterator

_listener: tuple[float, Callable[[], None]] | None = None
_last = 0.0
_STANDARD_ERROR = 2
_SAMPLE_ITEMS = 1 << 22


def start(seconds: float, notify: Callable[[], None]) -> None:
    """Starts the watchdog: `seconds` without a beat dump every stack and end the process. Beats call `notify`."""
    global _listener, _last
    _listener, _last = (seconds, notify), float("-inf")
    beat()


def beat() -> None:
    """Gives a sign of life. A rule whose length grows with `--examples` calls this once for each."""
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


@contextlib.contextmanager
def extended_timeout(seconds: float) -> Iterator[None]:
    """Keeps the rule from being taken to hang for this long, even inside one call of the driver."""
    finished, deadline = threading.Event(), time.monotonic() + seconds

    def keep_beating() -> None:
        while not finished.wait(0.1) and time.monotonic() < deadline:
            beat()

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def run_with_scaled_timeout(run: Callable[[int], object], items: int) -> None:
    """Calls `run(items)`, and allows it ten times as long as a call with fewer items predicts."""
    start = time.monotonic()
    run(_SAMPLE_ITEMS)
    with extended_timeout(10 * (time.monotonic() - start) * items / _SAMPLE_ITEMS):
        run(items)
