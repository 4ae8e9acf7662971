"""Backends and their devices, and how a spec names one."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

from anabranch.errors import BackendUnavailableError, Error, UnsupportedError, user_location
from anabranch.runtime.base import backend_errors
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.discovery import gpus, plugins
from anabranch.runtime.scheduling import current
from anabranch.spi import Backend, DeviceInfo, Driver, Limits, QueueOptions, interrupt_safe

if TYPE_CHECKING:
    from anabranch.runtime.handles.devices import Context

DeviceLike: TypeAlias = "str | Device | Context | None"

_VARIABLE = "ANABRANCH_DEVICE"
# To notice a change, look in the dict behind `os.environ`: asking it properly costs as much as a launch.
_raw_environment: Mapping[Any, object] = getattr(os.environ, "_data", os.environ)
_RAW_VARIABLE = _VARIABLE if _raw_environment is os.environ else os.environ.encodekey(_VARIABLE)


class BackendStatus(NamedTuple):
    """A backend that was found. `reason` says why it is not available, and what to install."""

    name: str
    available: bool
    reason: str | None


class Device:
    """One processor that can run kernels. Get one from `ab.device`; `with` makes it current."""

    def __init__(self, backend: Backend, index: int, info: DeviceInfo) -> None:
        self.backend: str = backend.name
        self.index = index
        self.name: str = info.name
        self.kind: Literal["cpu", "gpu"] = info.kind
        self.capabilities: frozenset[str] = info.target.capabilities
        self.limits: Limits = info.target.limits
        self._backend = backend
        self._target = info.target
        self._priority = info.priority
        self._driver: Driver | None = None
        self._untried: Driver | None = None
        """One that is open, but has yet to make a queue."""
        self._problem: str | None = None
        """Why it could not be opened, the last time that was tried."""
        self._primary: Context | None = None

    @property
    def context(self) -> Context:
        """The primary context, opened on first use, and again if it has been closed."""
        context = self._primary
        if context is None or context._engine.ended:
            from anabranch.runtime.handles.devices import Context  # Each of the two classes makes the other.

            with _state.lock:
                if self._primary is None or self._primary._engine.ended in ("closed", "forked"):
                    self._primary = Context(self)
                context = self._primary
        return context

    @in_default_mode
    def _open(self) -> Driver:
        with _state.lock:
            if self._driver is None:
                _devices_of(self._backend)
                try:
                    with backend_errors.opening(self):
                        self._untried = self._untried or self._backend.open(self.index)
                        self._untried.queue(QueueOptions()).close()
                except BackendUnavailableError as error:
                    self._problem = backend_errors.summary(error)
                    raise
                self._driver, self._untried, self._problem = self._untried, None, None
            return self._driver

    def _opens(self) -> bool:
        """Whether it is open, after trying unless that has failed before."""
        if self._problem is None:
            with contextlib.suppress(BackendUnavailableError):
                self._open()
        return self._driver is not None

    def _require(self, capability: str, purpose: str) -> None:
        if capability not in self.capabilities:
            raise UnsupportedError(
                f"{purpose} needs the {capability!r} capability, which {self} lacks",
                code="missing-capability",
                hint="see device.capabilities, or `anabranch devices`",
            )

    def __enter__(self) -> Self:
        current.enter(self, place=self)
        return self

    @current.guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    def __str__(self) -> str:
        return f"{self.backend}:{self.index}"

    def __repr__(self) -> str:
        return f"<Device {self} ({self.name})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


class _State:
    def __init__(self) -> None:
        self.lock = interrupt_safe(threading.RLock())
        self.found: dict[Backend, tuple[Device, ...] | str] = {}
        """Each backend that has been asked: its devices, or why it has none."""
        self.misconfigured: set[Backend] = set()
        """Those that have none because they refused one of the user's settings."""
        self.started: set[Backend] = set()
        """Those whose driver may be running: they have devices, or are being asked for them."""
        self.chosen: Device | Context | None = None
        self.fallback: tuple[object, Device] | None = None
        """The value of the environment variable, and the device that it gave."""
        self.named: dict[str, tuple[object, Device]] = {}
        """For each spec: the backends that were installed when it was read, and the device that it named."""


_state = _State()


def backends() -> list[BackendStatus]:
    """Every backend that is installed, whether or not it can be used."""
    statuses = []
    for found in plugins.discover():
        outcome = str(found.problem) if found.backend is None else _enumerate(found.backend)
        reason = outcome if isinstance(outcome, str) else None
        statuses.append(BackendStatus(found.name, reason is None, reason))
    return statuses


def devices() -> list[Device]:
    """Every device that can be used."""
    return list(each_device())


def each_device() -> Iterator[Device]:
    """`devices`, with no backend asked before its turn."""
    for backend in _sound_backends():
        outcome = _enumerate(backend)
        yield from () if isinstance(outcome, str) else outcome


def _sound_backends() -> list[Backend]:
    return [found.backend for found in plugins.discover() if found.backend is not None]


def device(spec: DeviceLike = None) -> Device:
    """The device that "auto", "cpu", "cuda:1" or the like names. One asked for by name never falls back."""
    found = place(spec)
    return found if isinstance(found, Device) else found.device


def current_device() -> Device:
    """That of the innermost `with`, else the default that was set, else `ANABRANCH_DEVICE`, else "auto"."""
    return device(None)


def set_default_device(spec: DeviceLike) -> None:
    """Choose the device for all code outside a `with`, in every thread. None undoes the choice."""
    _state.chosen = None if spec is None else place(spec)


def place(spec: DeviceLike) -> Device | Context:
    """What a `device=` argument names."""
    if spec is None:
        return current.current().place or _state.chosen or _from_environment()
    if isinstance(spec, str):
        installed, known = plugins.discover(), _state.named.get(spec)
        if known is None or known[0] is not installed:
            known = _state.named[spec] = installed, _parse(spec)
        return known[1]
    if isinstance(spec, Device) or getattr(spec, "_is_context", False) is True:
        return spec
    message = f"a device is a spec such as 'cpu', a Device or a Context, not {type(spec).__name__}"
    raise Error.also(TypeError)(message, code="bad-device")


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


def _from_environment() -> Device:
    raw, fallback = _raw_environment.get(_RAW_VARIABLE), _state.fallback
    if fallback is None or fallback[0] != raw:
        spec = os.environ.get(_VARIABLE, "").strip() or "auto"
        try:
            fallback = _state.fallback = raw, _parse(spec)
        except BackendUnavailableError as error:
            if spec != "auto":
                error.note = f"{_VARIABLE} is {spec!r}"
            raise
    return fallback[1]


def _parse(spec: str) -> Device:
    name, colon, number = spec.strip().lower().partition(":")
    if name == "auto" and not colon:
        return _best()
    found = _devices_of(find_backend(name))
    if not colon:
        return max(found, key=lambda each: each._priority)
    if number.isascii() and number.isdecimal() and len(number) < 10 and int(number) < len(found):
        return found[int(number)]
    hint = f"its devices are {', '.join(map(str, found))}"
    raise BackendUnavailableError(f"the backend {name!r} has no device {number!r}", code="unknown-device", hint=hint)


def _best() -> Device:
    """The device of the highest priority that opens.

    It asks no backend that cannot win: starting a driver takes time and memory, and most do not survive a fork.
    """
    has_gpu = gpus.may_be_present()
    ceilings = {backend: _ceiling(backend, has_gpu) for backend in _sound_backends()}
    unasked = sorted(ceilings, key=lambda backend: -ceilings[backend])
    candidates: list[Device] = []
    passed_over: list[str] = []
    while True:
        best = max(candidates, key=lambda each: (each._priority, -[*ceilings].index(each._backend)), default=None)
        if unasked and ceilings[unasked[0]] >= (0 if best is None else best._priority):
            if not isinstance(outcome := _enumerate(backend := unasked.pop(0)), str):
                candidates += [each for each in outcome if each._priority >= 0]
            elif backend in _state.misconfigured:
                passed_over.append(f"{backend.name}: {outcome}")
        elif best is None:
            reasons = [f"{status.name}: {status.reason}" for status in backends() if status.reason]
            reasons += [f"{each}: {each._problem}" for each in known_devices() if each._problem]
            hint = "install or repair one of those, or name a device; `anabranch devices` lists them"
            raise BackendUnavailableError("no device is available", note="\n".join(reasons) or None, hint=hint)
        elif best._opens():
            if passed_over:
                place = user_location()
                message = f'"auto" chose {best}, and passed over {"; ".join(passed_over)}'
                warnings.warn_explicit(message, RuntimeWarning, *((place.filename, place.lineno) if place else ("", 0)))
            return best
        else:
            passed_over.append(f"{best}: {best._problem}")
            candidates.remove(best)


def _ceiling(backend: Backend, has_gpu: bool) -> float:
    """No device of the backend has a higher priority. One that fails to say may have any."""
    try:
        return float(backend.priority_ceiling(has_gpu))
    except (Exception, SystemExit):
        return math.inf


def _devices_of(backend: Backend) -> tuple[Device, ...]:
    outcome = _enumerate(backend)
    if isinstance(outcome, str):
        raise _unavailable(backend.name, outcome)
    return outcome


def _unavailable(name: str, reason: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"the backend {name!r} is not available: {reason}", hint=backend_errors.WAY_OUT)


def _enumerate(backend: Backend) -> tuple[Device, ...] | str:
    if backend not in _state.found:
        with _state.lock:
            if backend not in _state.found:
                _state.started.add(backend)
                _state.found[backend] = outcome = _ask(backend)
                if isinstance(outcome, str):
                    _state.started.discard(backend)
    return _state.found[backend]


@in_default_mode
def _ask(backend: Backend) -> tuple[Device, ...] | str:
    try:
        return tuple(Device(backend, index, info) for index, info in enumerate(backend.devices())) or "it has no device"
    except (Exception, SystemExit) as error:  # A broken backend must harm nothing else.
        if isinstance(error, Error) and isinstance(error, ValueError):
            _state.misconfigured.add(backend)
        return backend_errors.summary(error)


def known_devices() -> list[Device]:
    """The devices found so far. It asks no backend."""
    return [each for outcome in list(_state.found.values()) if not isinstance(outcome, str) for each in outcome]


def forget_drivers() -> list[Driver]:
    """In a forked child: start afresh where a backend can, and return the parent's drivers."""
    _state.lock = interrupt_safe(threading.RLock())
    _state.fallback = None
    _state.named.clear()
    inherited: list[Driver] = []
    for each in known_devices():
        inherited += filter(None, (each._driver, each._untried))
        each._driver = each._untried = None
    for backend in _state.started:
        if not backend.survives_fork:
            reason = "its driver was used before this process was forked; start processes with the 'spawn' method"
            _state.found[backend] = reason
    return inherited
