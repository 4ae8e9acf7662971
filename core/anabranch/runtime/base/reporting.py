"""Carries reports to the observers. One is posted where it arises, often under a lock, and delivered outside it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from anabranch.errors import CallSite, Location, locate
from anabranch.runtime.base import forking
from anabranch.spi import interrupt_safe
from anabranch.spi.observers import Observer, Origin, Report

_KEPT_LOCATIONS = 1024

active: list[Observer] = []
"""The observers that want reports. Test this before doing anything for an observer's sake."""
posted: deque[Report] = deque()
"""The reports that are yet to be delivered."""

_locations: dict[tuple[int, int], tuple[CallSite, Location | None]] = {}
"""A cache by the identity of the code, since equal code may be in two files. The site keeps that from being reused."""
is_delivering: Callable[[], bool]
"""Whether this thread is inside an observer."""


@forking.in_child
def _start_afresh() -> None:
    global _delivery, is_delivering
    _delivery = interrupt_safe(threading.RLock())
    is_delivering = _delivery._is_owned  # type: ignore[attr-defined]
    posted.clear()


_delivery: threading.RLock
_start_afresh()


def is_wanted() -> bool:
    """Whether to report what this thread does now. An observer's own work would feed it for ever."""
    return bool(active) and not is_delivering()


def origin(site: CallSite | None) -> Origin:
    """The thread and the line that a report names as its cause."""
    return Origin(threading.get_native_id(), threading.current_thread().name, site and remembered_location(site))


def remembered_location(site: CallSite) -> Location | None:
    key = id(site[0]), site[1]
    known = _locations.get(key)
    if known is None:
        if len(_locations) >= _KEPT_LOCATIONS:
            _locations.clear()
        known = _locations[key] = site, locate(site)
    return known[1]


def deliver() -> None:
    """Hand over all that is posted. The caller holds no engine's lock."""
    if is_delivering():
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
