"""`Device` and `Context`, each of which leads to the other, and what a `device=` argument names."""

from __future__ import annotations

from typing import Any, Literal, Self, TypeAlias

from anabranch.errors import Error
from anabranch.runtime.base import reporting
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.process_bound import ProcessBound
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.discovery import specs
from anabranch.runtime.discovery.device_state import DeviceState, each_device, registry
from anabranch.runtime.handles import lifecycle
from anabranch.runtime.memory.pool import MemoryUse, Pool
from anabranch.runtime.scheduling import current, unloading
from anabranch.runtime.scheduling.engine import Engine
from anabranch.spi import Limits

DeviceLike: TypeAlias = "str | Device | Context | None"

_default: Device | Context | None = None


class Device:
    """One processor that can run kernels. Get one from `ab.device`; `with` makes it current."""

    def __init__(self, state: DeviceState) -> None:
        self.backend: str = state.backend.name
        self.index = state.index
        self.name: str = state.info.name
        self.kind: Literal["cpu", "gpu"] = state.info.kind
        self.capabilities: frozenset[str] = state.target.capabilities
        self.limits: Limits = state.target.limits
        self._state = state
        self._primary: Context | None = None

    @property
    def context(self) -> Context:
        """The primary context, opened on first use, and again if it has been closed."""
        context = self._primary
        if context is None or context._engine.ended:
            lifecycle.reap()  # Not under the lock: this reports to observers, and one may be waiting for that lock.
            with registry.lock:
                if self._primary is None or self._primary._engine.ended in ("closed", "forked"):
                    self._primary = Context.__new__(Context)._open(self, None)
                context = self._primary
        return context

    def __enter__(self) -> Self:
        current.enter(self, place=self)
        return self

    @guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    def __str__(self) -> str:
        return f"{self.backend}:{self.index}"

    def __repr__(self) -> str:
        return f"<Device {self} ({self.name})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


class Context(ProcessBound):
    """A pool of memory and a set of streams, on one device. `with` makes it current and nothing more."""

    __slots__ = ("__weakref__", "_device", "_engine", "_pool")

    def __init__(self, device: DeviceLike = None, *, memory_limit: int | None = None) -> None:
        limit = _checked_limit(memory_limit)
        place = _place(device)
        lifecycle.reap()
        self._open(place if isinstance(place, Device) else place.device, limit)

    def _open(self, device: Device, limit: int | None) -> Self:
        self._device, state = device, device._state
        self._engine = Engine(str(state), state.open(), state.target)
        self._pool = Pool(self._engine, limit)
        lifecycle.register(self, self._pool)
        return self

    @property
    def device(self) -> Device:
        return self._device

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
        """The bytes `.in_use` by arrays, `.cached` for reuse, and the `.peak` of those in use."""
        self._engine.check_open()
        return self._pool.use()

    def trim(self) -> None:
        """Give cached memory back to the device, after waiting for the work that still uses it."""
        current.refuse_in_flow("waiting")
        self._engine.check_open()
        self._pool.trim()
        self._engine.streams.reclaim()
        lifecycle.reap()
        unloading.unload_dropped(self._engine.driver)

    def synchronize(self) -> None:
        """Wait for the work of every stream, and raise any fault that nobody has collected."""
        engine = self._engine
        if current.innermost().flow is None and engine.wait_lightly(engine.batch):
            return
        current.refuse_in_flow("waiting")
        engine.check_open(waiting=True)
        if reporting.active:
            with engine.waiting("synchronize"):
                engine.drain()
        elif engine.busy:
            engine.drain()
        if engine.fault_log.uncollected:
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

    @guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    def __repr__(self) -> str:
        return f"<Context on {self.device}{', closed' if self._engine.ended else ''}>"


class ContextBound(ProcessBound):
    """An object that belongs to one context, as a stream does."""

    __slots__ = ("_context",)

    _context: Context

    @property
    def context(self) -> Context:
        return self._context

    @property
    def device(self) -> Device:
        return self._context.device


def devices() -> list[Device]:
    """Every device that can be used."""
    return list(map(device_of, each_device()))


def device(spec: DeviceLike = None) -> Device:
    """The device that "auto", "cpu", "cuda:1" or the like names. One asked for by name never falls back."""
    found = _place(spec)
    return found if isinstance(found, Device) else found.device


def current_device() -> Device:
    """The device of the innermost `with`, else the default that was set, else `ANABRANCH_DEVICE`, else "auto"."""
    return device(None)


def set_default_device(spec: DeviceLike) -> None:
    """Choose the device for all code outside a `with`, in every thread. None undoes the choice."""
    global _default
    _default = None if spec is None else _place(spec)


def resolve(device: DeviceLike = None) -> Context:
    """The context that a `device=` argument names: itself, a device's primary one, or the current one."""
    if device is None:  # Most waits come here, so this calls as little as it can.
        found: Device | Context = (
            current.innermost().place or _default or specs.from_environment().handle or _place(None)
        )
    else:
        found = _place(device)
    if not isinstance(found, Device):
        return found
    context = found._primary
    return found.context if context is None or context._engine.ended else context


def state_of(device: Device) -> DeviceState:
    return device._state


def device_of(state: DeviceState) -> Device:
    """The one `Device` of a state, even if threads race to make it."""
    found: Device = state.handle or vars(state).setdefault("handle", Device(state))
    return found


def engine_of(context: Context) -> Engine:
    return context._engine


def pool_of(context: Context) -> Pool:
    return context._pool


def _place(spec: DeviceLike) -> Device | Context:
    """The device or the context that a `device=` argument names."""
    if spec is None:
        return current.innermost().place or _default or device_of(specs.from_environment())
    if isinstance(spec, str):
        return device_of(specs.named(spec))
    if isinstance(spec, (Device, Context)):
        return spec
    message = f"a device is a spec such as 'cpu', a Device or a Context, not {type(spec).__name__}"
    raise Error.also(TypeError)(message, code="bad-device")


def synchronize(device: DeviceLike = None) -> None:
    """Wait for all work in that context, and raise any fault that nobody has collected."""
    resolve(device).synchronize()


def _checked_limit(limit: int | None) -> int | None:
    if limit is None:
        return None
    return as_count(limit, "a memory limit is a whole number of bytes, zero or more, or None", "bad-memory-limit")
