"""Holds back the signals whose handlers usually raise, since an exception would end a half-run kernel for good."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Runs the handlers of signals that arrive during the block when it ends. Only the main thread runs any."""
    main = threading.current_thread() is threading.main_thread()
    handlers = {number: handler for number in _SIGNALS if main and callable(handler := signal.getsignal(number))}
    arrived: dict[int, FrameType | None] = {}
    try:
        for number in handlers:
            signal.signal(number, arrived.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in arrived.items():
            handlers[number](number, frame)
