"""The ends of a context: being closed, dropped or left behind by a fork, and the exit of the process."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys
import time
import weakref
from collections import deque

from anabranch.errors import DeviceLostError, Error
from anabranch.runtime.base import forking, interrupts
from anabranch.runtime.discovery import device_state
from anabranch.runtime.memory.pool import Pool, pools
from anabranch.runtime.scheduling import unloading, waiter
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.tracker import note_interrupt
from anabranch.spi import Driver

_dropped: deque[weakref.ref[object]] = deque()
_closing: list[Driver] = []
"""The drivers that were open when the interpreter began to exit."""


def register(context: object, pool: Pool) -> None:
    """Note a new `Context`, so that its pool is closed once nobody holds it."""
    pools[weakref.ref(context, _dropped.append)] = pool
    if pool.engine.driver in _closing:
        pool.engine.end("exited")


def close(pool: Pool) -> None:
    """Finish the work, and give up everything but the memory that other libraries still hold. It may be repeated."""
    engine = pool.engine
    engine.end("closed")
    if engine.busy:
        with engine.waiting("close"):
            engine.drain()
    with engine.lock:
        engine.streams.close()
        log, engine.print_log = engine.print_log, None
        if log is not None:
            engine.driver.free(log.buffer)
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
        error = engine.fault_log.collect(None)
    if error is not None:
        lines = [f"anabranch: a fault on {engine.device} was never collected", f"KernelError: {error}"]
        print(*lines, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


def _at_exit() -> None:
    try:
        if interrupts.ended_the_program():
            note_interrupt()
        if _interrupted_work_ends():
            _finish()
            return
    except KeyboardInterrupt:
        pass
    _abandon()


def _interrupted_work_ends() -> bool:
    """Whether the work that a Ctrl-C gave up on is done, or is within moments."""
    deadline = time.monotonic() + interrupts.GRACE_SECONDS
    for pool in list(pools.values()):
        with contextlib.suppress(DeviceLostError):
            if not all(pool.engine.wait(batch, deadline) for batch in pool.engine.interrupted_batches):
                return False
    return True


def _abandon() -> None:
    """Leave the work running until the process ends. Nothing that it uses may be freed, nor its driver closed."""
    left = list(pools.values())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(left))
    for engine in (pool.engine for pool in left):
        engine.end("interrupted")
        if engine.has_work:
            engine.ended = "interrupted"
            print(f"anabranch: interrupted, with work on {engine.device} unfinished", file=sys.stderr)
        _report_uncollected(engine)


def _finish() -> None:
    """Let queued work and its callbacks end. Memory is left to the system, since NumPy may still look at it."""
    waiter.finish()
    _closing.extend(device.driver for device in device_state.known_devices() if device.driver is not None)
    lost = set()
    for pool in list(pools.values()):
        engine = pool.engine
        engine.end("exited")
        try:
            engine.drain()
            with engine.lock:
                engine.streams.close(exported_too=True)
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


@forking.in_child
def _after_fork() -> None:
    for pool in pools.values():
        pool.engine.renew_lock()
        pool.engine.ended = "forked"
        pool.engine.end_batch()
    forking.keep_alive(pools.values())
    pools.clear()


# Registered on import, so that it runs after the exit handlers of the code that uses the library.
atexit.register(_at_exit)
