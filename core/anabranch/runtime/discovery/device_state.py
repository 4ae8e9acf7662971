"""The devices of each backend: finding them, and opening their drivers."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from anabranch.errors import BackendUnavailableError, Error, UnsupportedError
from anabranch.runtime.base import backend_errors, forking
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.discovery import plugins
from anabranch.spi import Backend, DeviceInfo, Driver, QueueOptions, interrupt_safe


class BackendStatus(NamedTuple):
    """A backend that was found. `reason` says why it is not available, and what to install."""

    name: str
    available: bool
    reason: str | None


class DeviceState:
    """One device that a backend found, and its driver once that is open."""

    handle: Any = None
    """The `Device` through which users see it, once one has been made."""

    def __init__(self, backend: Backend, index: int, info: DeviceInfo) -> None:
        self.backend = backend
        self.index = index
        self.info = info
        self.target = info.target
        self.priority = info.priority
        self.driver: Driver | None = None
        self.problem: str | None = None
        """Why it could not be opened, the last time that was tried."""
        self._untried: Driver | None = None
        """A driver that is open, but has yet to make a queue."""

    @in_default_mode
    def open(self) -> Driver:
        """The driver, which is opened on first use."""
        with registry.lock:
            if self.driver is None:
                devices_of(self.backend)
                try:
                    with backend_errors.opening(self):
                        self._untried = self._untried or self.backend.open(self.index)
                        self._untried.queue(QueueOptions()).close()
                except BackendUnavailableError as error:
                    self.problem = backend_errors.summary(error)
                    raise
                self.driver, self._untried, self.problem = self._untried, None, None
            return self.driver

    def opens(self) -> bool:
        """Whether it is open, after trying unless that has failed before."""
        if self.problem is None:
            with contextlib.suppress(BackendUnavailableError):
                self.open()
        return self.driver is not None

    def require(self, capability: str, purpose: str) -> None:
        """Raise unless it has the capability."""
        if capability not in self.target.capabilities:
            raise UnsupportedError(
                f"{purpose} needs the {capability!r} capability, which {self} lacks",
                code="missing-capability",
                hint="see device.capabilities, or `anabranch devices`",
            )

    def forget_driver(self) -> None:
        """Let go of the parent's driver, in a forked child."""
        forking.keep_alive((self.driver, self._untried))
        self.driver = self._untried = None

    def __str__(self) -> str:
        return f"{self.backend.name}:{self.index}"


class DeviceRegistry:
    """All that this process has learnt of its backends' devices."""

    def __init__(self) -> None:
        self.lock = interrupt_safe(threading.RLock())
        """Held to ask a backend for its devices, to open a driver, and to make a primary context."""
        self.found: dict[Backend, tuple[DeviceState, ...] | str] = {}
        """For each backend that has been asked: its devices, or why it has none."""
        self.misconfigured: set[Backend] = set()
        """The backends that have none because they refused one of the user's settings."""
        self.started: set[Backend] = set()
        """The backends whose driver may be running: they have devices, or are being asked for them."""
        self.from_environment: tuple[object, DeviceState] | None = None
        """The value of `ANABRANCH_DEVICE`, and the device that it gave."""
        self.named: dict[str, tuple[object, DeviceState]] = {}
        """For each spec: the backends that were installed when it was read, and the device that it named."""


registry = DeviceRegistry()


def backends() -> list[BackendStatus]:
    """Every backend that is installed, whether or not it can be used."""
    statuses = []
    for found in plugins.discover():
        outcome = str(found.problem) if found.backend is None else ask(found.backend)
        reason = outcome if isinstance(outcome, str) else None
        statuses.append(BackendStatus(found.name, reason is None, reason))
    return statuses


def each_device() -> Iterator[DeviceState]:
    """Every device that can be used. No backend is asked before its turn."""
    for backend in sound_backends():
        outcome = ask(backend)
        yield from () if isinstance(outcome, str) else outcome


def sound_backends() -> list[Backend]:
    """The backends whose plugins loaded."""
    return [found.backend for found in plugins.discover() if found.backend is not None]


def find_backend(name: str) -> Backend:
    """The backend of that name, which need not have any device."""
    named = [found for found in plugins.discover() if found.name == name]
    if not named:
        installed = ", ".join(found.name for found in plugins.discover()) or "none"
        hint = f"the installed backends are: {installed}"
        raise BackendUnavailableError(f"there is no backend named {name!r}", code="unknown-backend", hint=hint)
    for found in named:
        if found.backend is not None:
            return found.backend
    raise _unavailable(name, str(named[0].problem))


def devices_of(backend: Backend) -> tuple[DeviceState, ...]:
    """A backend's devices. It raises if there are none."""
    outcome = ask(backend)
    if isinstance(outcome, str):
        raise _unavailable(backend.name, outcome)
    return outcome


def _unavailable(name: str, reason: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"the backend {name!r} is not available: {reason}", hint=backend_errors.HINT)


def ask(backend: Backend) -> tuple[DeviceState, ...] | str:
    """A backend's devices, or why it has none. Each backend is asked once."""
    if backend not in registry.found:
        with registry.lock:
            if backend not in registry.found:
                registry.started.add(backend)
                registry.found[backend] = outcome = _list_devices(backend)
                if isinstance(outcome, str):
                    registry.started.discard(backend)
    return registry.found[backend]


@in_default_mode
def _list_devices(backend: Backend) -> tuple[DeviceState, ...] | str:
    try:
        found = tuple(DeviceState(backend, index, info) for index, info in enumerate(backend.devices()))
        return found or "it has no device"
    except (Exception, SystemExit) as error:  # A broken backend must harm nothing else.
        if isinstance(error, Error) and isinstance(error, ValueError):
            registry.misconfigured.add(backend)
        return backend_errors.summary(error)


def known_devices() -> list[DeviceState]:
    """The devices found so far. It asks no backend."""
    return [each for outcome in list(registry.found.values()) if not isinstance(outcome, str) for each in outcome]


@forking.in_child
def _after_fork() -> None:
    """Start afresh where a backend can."""
    registry.lock = interrupt_safe(threading.RLock())
    registry.from_environment = None
    registry.named.clear()
    for each in known_devices():
        each.forget_driver()
    for backend in registry.started:
        if not backend.survives_fork:
            reason = "its driver was used before this process was forked; start processes with the 'spawn' method"
            registry.found[backend] = reason
