"""Carries reports to the observers. One is posted where it arises, often under a lock, and delivered outside it."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from anabranch.errors import CallSite, Location, locate, user_site
from anabranch.spi import interrupt_safe
from anabranch.spi.observers import HostWaited, Observer, Origin, Report

if TYPE_CHECKING:
    from anabranch.runtime.scheduling.engine import Engine

_KEPT_LOCATIONS = 1024

active: list[Observer] = []
"""Test this before doing anything for an observer's sake."""
posted: deque[Report] = deque()

_locations: dict[tuple[int, int], tuple[CallSite, Location | None]] = {}
"""By the identity of the code, since equal code may be in two files. The site keeps that identity from being reused."""
_is_delivering: Callable[[], bool]


def _start_afresh() -> None:
    global _delivery, _is_delivering
    _delivery = interrupt_safe(threading.RLock())
    _is_delivering = _delivery._is_owned  # type: ignore[attr-defined]
    posted.clear()


_delivery: threading.RLock
_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def is_wanted() -> bool:
    """Whether to report what this thread does now. An observer's own work would feed it for ever."""
    return bool(active) and not _is_delivering()


def origin(site: CallSite | None) -> Origin:
    return Origin(threading.get_native_id(), threading.current_thread().name, site and _remembered_location(site))


def _remembered_location(site: CallSite) -> Location | None:
    key = id(site[0]), site[1]
    known = _locations.get(key)
    if known is None:
        if len(_locations) >= _KEPT_LOCATIONS:
            _locations.clear()
        known = _locations[key] = site, locate(site)
    return known[1]


def deliver() -> None:
    """Hand over all that is posted. The caller holds no engine's lock."""
    if _is_delivering():
        return
    with _delivery:
        while posted:
            report = posted.popleft()
            for observer in tuple(active):
                try:
                    observer.observe(report)
                except Exception:
                    _dismiss(observer)


def _dismiss(observer: Observer) -> None:
    import logging

    Observer.stop(observer)
    logging.getLogger("anabranch").exception("the observer %s raised, and is stopped", type(observer).__qualname__)


class Waiting:
    """A `with` block in which the thread waits for an engine."""

    __slots__ = ("_engine", "_reason", "_start")

    def __init__(self, engine: Engine, reason: str) -> None:
        self._engine = engine
        self._reason = reason
        self._start = time.perf_counter()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if is_wanted():
            engine, end = self._engine, time.perf_counter()
            engine.look_at_memory()
            posted.append(
                HostWaited(self._reason, str(engine.device), engine.number, self._start, end, origin(user_site()))
            )
            deliver()
