"""Contexts: a pool and a set of streams on one device."""

from __future__ import annotations

from typing import Self

from anabranch.runtime.base import reporting
from anabranch.runtime.base.process_bound import ProcessBound
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.discovery import device_state
from anabranch.runtime.discovery.device_state import Device, DeviceLike
from anabranch.runtime.handles import lifecycle
from anabranch.runtime.memory.pool import MemoryUse, Pool
from anabranch.runtime.scheduling import current, unloading
from anabranch.runtime.scheduling.engine import Engine


class Context(ProcessBound):
    """A separate pool and set of streams. `with` makes it current and nothing more."""

    __slots__ = ("__weakref__", "_engine", "_pool")

    _is_context = True

    def __init__(self, device: DeviceLike = None, *, memory_limit: int | None = None) -> None:
        limit = _checked_limit(memory_limit)
        chosen = device_state.device(device)
        lifecycle.reap()
        self._engine = Engine(chosen, chosen._open())
        self._pool = Pool(self._engine, limit)
        lifecycle.register(self)

    @property
    def device(self) -> Device:
        return self._engine.device

    @property
    def memory_limit(self) -> int | None:
        """The most bytes that arrays and the cache may hold together, or None. Lowering it frees no array."""
        return self._pool.limit

    @memory_limit.setter
    def memory_limit(self, limit: int | None) -> None:
        self._engine.check_open()
        self._pool.limit = limit = _checked_limit(limit)
        use = self._pool.use()
        if limit is not None and use.in_use + use.cached > limit:
            self._pool.trim()

    def memory(self) -> MemoryUse:
        """Bytes `.in_use` by arrays, `.cached` for reuse, and the `.peak` of those in use."""
        self._engine.check_open()
        return self._pool.use()

    def trim(self) -> None:
        """Give cached memory back to the device, after waiting for the work that still uses it."""
        current.refuse_in_flow("waiting")
        self._engine.check_open()
        self._pool.trim()
        self._engine.lanes.reclaim()
        lifecycle.reap()
        unloading.unload_dropped(self._engine.driver)

    def synchronize(self) -> None:
        """Wait for the work of every stream, and raise any fault that nobody has collected."""
        current.refuse_in_flow("waiting")
        engine = self._engine
        engine.check_open(waiting=True)
        if reporting.active:
            with reporting.Waiting(engine, "synchronize"):
                engine.drain()
        elif engine.busy:
            engine.drain()
        if engine.ledger.uncollected:
            engine.raise_faults(None)

    def close(self) -> None:
        """Finish the work, give up the memory and queues, and raise any fault that nobody has collected."""
        current.refuse_in_flow("closing a context")
        if self._engine.ended is None:
            self._engine.check_open()
        if self._engine.ended in (None, "closed"):
            lifecycle.close(self._pool)
            self._engine.raise_faults(None)

    def __enter__(self) -> Self:
        self._engine.check_open()
        current.enter(self, place=self)
        return self

    @current.guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    def __repr__(self) -> str:
        return f"<Context on {self.device}{', closed' if self._engine.ended else ''}>"


def resolve(device: DeviceLike = None) -> Context:
    """The context that a `device=` argument names: itself, a device's primary one, or the current one."""
    found = device_state.place(device)
    return found.context if isinstance(found, Device) else found


def synchronize(device: DeviceLike = None) -> None:
    """Wait for all work in that context, and raise any fault that nobody has collected."""
    resolve(device).synchronize()


def _checked_limit(limit: int | None) -> int | None:
    if limit is None:
        return None
    return as_count(limit, "a memory limit is a whole number of bytes, zero or more, or None", "bad-memory-limit")
