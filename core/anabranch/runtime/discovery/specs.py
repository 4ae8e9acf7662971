"""Reads device specs: "cpu", "cuda:1", "auto", and the variable `ANABRANCH_DEVICE`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

from anabranch.errors import BackendUnavailableError, user_location
from anabranch.runtime.discovery import gpus, plugins
from anabranch.runtime.discovery.device_state import (
    DeviceState,
    ask,
    backends,
    devices_of,
    find_backend,
    known_devices,
    registry,
    sound_backends,
)
from anabranch.spi import Backend

_VARIABLE = "ANABRANCH_DEVICE"
# To notice a change, look in the dict behind `os.environ`: asking it properly costs as much as a launch.
_raw_environment: Mapping[Any, object] = getattr(os.environ, "_data", os.environ)
_RAW_VARIABLE = _VARIABLE if _raw_environment is os.environ else os.environ.encodekey(_VARIABLE)


def named(spec: str) -> DeviceState:
    """The device that a spec names."""
    installed, known = plugins.discover(), registry.named.get(spec)
    if known is None or known[0] is not installed:
        known = registry.named[spec] = installed, _parse(spec)
    return known[1]


def from_environment() -> DeviceState:
    """The device that `ANABRANCH_DEVICE` names, or else "auto"."""
    raw, known = _raw_environment.get(_RAW_VARIABLE), registry.from_environment
    if known is None or known[0] != raw:
        spec = os.environ.get(_VARIABLE, "").strip() or "auto"
        try:
            known = registry.from_environment = raw, _parse(spec)
        except BackendUnavailableError as error:
            if spec != "auto":
                error.note = f"{_VARIABLE} is {spec!r}"
            raise
    return known[1]


def _parse(spec: str) -> DeviceState:
    name, colon, number = spec.strip().lower().partition(":")
    if name == "auto" and not colon:
        return _best()
    found = devices_of(find_backend(name))
    if not colon:
        return max(found, key=lambda each: each.priority)
    if number.isascii() and number.isdecimal() and len(number) < 10 and int(number) < len(found):
        return found[int(number)]
    hint = f"its devices are {', '.join(map(str, found))}"
    raise BackendUnavailableError(f"the backend {name!r} has no device {number!r}", code="unknown-device", hint=hint)


def _best() -> DeviceState:
    """The device of the highest priority that opens.

    It asks no backend that cannot win: starting a driver takes time and memory, and most do not survive a fork.
    """
    has_gpu = gpus.may_be_present()
    ceilings = {backend: _ceiling(backend, has_gpu) for backend in sound_backends()}
    unasked = sorted(ceilings, key=lambda backend: -ceilings[backend])
    candidates: list[DeviceState] = []
    passed_over: list[str] = []
    while True:
        best = max(candidates, key=lambda each: (each.priority, -[*ceilings].index(each.backend)), default=None)
        if unasked and ceilings[unasked[0]] >= (0 if best is None else best.priority):
            if not isinstance(outcome := ask(backend := unasked.pop(0)), str):
                candidates += [each for each in outcome if each.priority >= 0]
            elif backend in registry.misconfigured:
                passed_over.append(f"{backend.name}: {outcome}")
        elif best is None:
            reasons = [f"{status.name}: {status.reason}" for status in backends() if status.reason]
            reasons += [f"{each}: {each.problem}" for each in known_devices() if each.problem]
            hint = "install or repair one of those, or name a device; `anabranch devices` lists them"
            raise BackendUnavailableError("no device is available", note="\n".join(reasons) or None, hint=hint)
        elif best.opens():
            if passed_over:
                place = user_location()
                message = f'"auto" chose {best}, and passed over {"; ".join(passed_over)}'
                warnings.warn_explicit(message, RuntimeWarning, *((place.filename, place.lineno) if place else ("", 0)))
            return best
        else:
            passed_over.append(f"{best}: {best.problem}")
            candidates.remove(best)


def _ceiling(backend: Backend, has_gpu: bool) -> float:
    """The highest priority that a device of the backend can have. One that fails to say may have any."""
    try:
        return float(backend.priority_ceiling(has_gpu))
    except (Exception, SystemExit):
        return math.inf
