"""Finds the caller's asyncio loop and task, without importing asyncio."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import Task


def _find_running_loop() -> object:
    """`running_loop` until asyncio is imported: before that, a program has no loop."""
    global running_loop
    found = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    if found is None:
        return None
    running_loop = found
    return found()


running_loop: Callable[[], object] = _find_running_loop
"""The thread's event loop, or None. Every launch asks, so this becomes asyncio's own function once that exists."""


def running_task() -> Task[Any] | None:
    loop = running_loop()
    return None if loop is None else sys.modules["asyncio.tasks"].current_task(loop)
