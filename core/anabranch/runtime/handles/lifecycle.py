"""How contexts end: closed, dropped, left behind by a fork, or at exit."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import time
import weakref
from collections import deque
from typing import TYPE_CHECKING

from anabranch.errors import DeviceLostError, Error
from anabranch.runtime.base import interrupts, reporting, unfinished_imports
from anabranch.runtime.discovery import device_state
from anabranch.runtime.memory.pool import Pool, pools
from anabranch.runtime.scheduling import unloading, waiter
from anabranch.runtime.scheduling.engine import Engine

if TYPE_CHECKING:
    from anabranch.runtime.handles.devices import Context
    from anabranch.spi import Driver

_dropped: deque[weakref.ref[Context]] = deque()
_inherited: list[object] = []
"""What a forked child got from its parent. Collecting any of it could free the parent's resources, or hang."""
_closing: list[Driver] = []
"""The drivers that were open when the interpreter began to exit."""


def register(context: Context) -> None:
    pools[weakref.ref(context, _dropped.append)] = context._pool
    if context._engine.driver in _closing:
        context._engine.end("exited")


def close(pool: Pool) -> None:
    """Finish the work, and give up everything but the memory that other libraries still hold. It may be repeated."""
    engine = pool.engine
    engine.end("closed")
    if engine.busy:
        with reporting.Waiting(engine, "close"):
            engine.drain()
    with engine.lock:
        engine.lanes.close()
    pool.close()
    unloading.unload_dropped(engine.driver)


def reap() -> None:
    """Close the contexts that nobody holds any more, except those whose work is still running."""
    for _ in range(len(_dropped)):
        try:
            key = _dropped.popleft()
        except IndexError:  # Another thread is reaping too.
            return
        pool = pools.get(key)
        if pool is None:
            continue
        with contextlib.suppress(DeviceLostError):
            for timeline in list(pool.engine.busy):
                pool.engine.poll(timeline, seal=True)
            if any(timeline.unfinished for timeline in list(pool.engine.busy)):
                _dropped.append(key)
                continue
            close(pool)
        del pools[key]
        _report_uncollected(pool.engine)


def _report_uncollected(engine: Engine) -> None:
    with engine.lock:
        error = engine.ledger.collect(None)
    if error is not None:
        lines = [f"anabranch: a fault on {engine.device} was never collected", f"KernelError: {error}"]
        print(*lines, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


def _at_exit() -> None:
    try:
        if interrupts.ended_the_program():
            interrupts.note()
        if _overdue_work_ends():
            _finish()
            return
    except KeyboardInterrupt:
        pass
    _abandon()


def _overdue_work_ends() -> bool:
    """Whether the work that a Ctrl-C gave up on is done, or is within moments."""
    deadline = time.monotonic() + interrupts.GRACE_SECONDS
    for pool in list(pools.values()):
        with contextlib.suppress(DeviceLostError):
            if not all(pool.engine.wait(batch, deadline) for batch in pool.engine.overdue):
                return False
    return True


def _abandon() -> None:
    """Leave the work running until the process ends. Nothing that it uses may be freed, nor its driver closed."""
    left = list(pools.values())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(left))
    for engine in (pool.engine for pool in left):
        engine.end("interrupted")
        if engine.busy:
            engine.ended = "interrupted"
            print(f"anabranch: interrupted, with work on {engine.device} unfinished", file=sys.stderr)
        _report_uncollected(engine)


def _finish() -> None:
    """Let queued work and its callbacks end. Memory is left to the system, since NumPy may still look at it."""
    waiter.finish()
    _closing.extend(device._driver for device in device_state.known_devices() if device._driver is not None)
    lost = set()
    for pool in list(pools.values()):
        engine = pool.engine
        engine.end("exited")
        try:
            engine.drain()
            with engine.lock:
                engine.lanes.close(named_too=True)
        except DeviceLostError:
            lost.add(engine.driver)
        _report_uncollected(engine)
    for driver in _closing:
        if driver not in lost:
            # A Ctrl-C may have lost us a queue as it was made. Whatever a driver cannot give up, the system takes.
            with contextlib.suppress(Error):
                unloading.unload_all(driver)
            with contextlib.suppress(Error):
                driver.close()


def _start_afresh() -> None:
    unfinished_imports.recover()
    for pool in pools.values():
        pool.engine.renew_lock()
        pool.engine.ended = "forked"
        pool.engine.interrupt_batch()
    _inherited.extend([*pools.values(), *device_state.forget_drivers(), *unloading.forget()])
    pools.clear()
    waiter.forget()


# Registered on import, so that it runs after the exit handlers of the code that uses the library.
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
