"""Tells the user at a terminal why a launch is slow to return."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING, Self

from anabranch.spi import interrupt_safe

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0

_screen = interrupt_safe(threading.Lock())
"""Held by the one display that is showing."""


class ProgressBar:
    """A bar on standard error. It appears after `QUIET_SECONDS`, even during one long step, and leaves nothing."""

    def __init__(self, title: str, steps: int) -> None:
        self._title = title
        self._steps = steps
        self._done = 0
        self._finished = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        if _is_terminal():
            self._thread = threading.Thread(target=self._show, name="anabranch-tuning-display", daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._thread is not None:
            self._thread.join()

    def advance(self) -> None:
        self._done = min(self._done + 1, self._steps)

    def _show(self) -> None:
        if self._finished.wait(QUIET_SECONDS) or not _screen.acquire(blocking=False):
            return
        try:
            with _bar() as bar:
                task = bar.add_task(self._title, total=self._steps)
                while True:
                    bar.update(task, completed=self._done, refresh=True)
                    if self._finished.wait(0.1):
                        break
        except (OSError, ValueError):  # The terminal has gone.
            pass
        finally:
            _screen.release()


def _bar() -> Progress:
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False
