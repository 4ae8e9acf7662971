"""Tells a driver which of its programs are no longer needed.

Kernels, flows and unfinished work all hold a program's `LoadedKernel`, so its collection says when. That can
happen anywhere, even inside the driver, so it is only noted, and the driver is told at the next safe point.
"""

from __future__ import annotations

import weakref
from collections import deque

from anabranch.runtime.base import forking
from anabranch.spi import Driver, Program, UnloadingDriver


class _DriverPrograms:
    """One driver's programs, each under a weak reference to its owner."""

    def __init__(self, driver: UnloadingDriver) -> None:
        self.driver = driver
        self.programs: dict[weakref.ref[object], Program] = {}
        self.dropped: deque[weakref.ref[object]] = deque()


_loaded: dict[Driver, _DriverPrograms] = {}


def track(driver: Driver, program: Program, owner: object) -> None:
    """Have a new program unloaded once its owner is gone."""
    if isinstance(driver, UnloadingDriver):
        loaded = _loaded.setdefault(driver, _DriverPrograms(driver))
        loaded.programs[weakref.ref(owner, loaded.dropped.append)] = program


def unload_dropped(driver: Driver) -> None:
    """Unload the programs whose owners are gone. The caller holds no engine's lock."""
    loaded = _loaded.get(driver)
    while loaded is not None and loaded.dropped:
        try:
            program = loaded.programs.pop(loaded.dropped.popleft())
        except LookupError:  # Another thread took it.
            continue
        loaded.driver.unload(program)


def unload_all(driver: Driver) -> None:
    """Unload every program of a driver whose work is done, and which gets no more."""
    if (loaded := _loaded.get(driver)) is not None:
        loaded.dropped += list(loaded.programs)
        unload_dropped(driver)


@forking.in_child
def _after_fork() -> None:
    forking.keep_alive(_loaded.values())
    _loaded.clear()
