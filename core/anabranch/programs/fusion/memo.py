"""Remembers what was worked out for the last few programs, since a function is often recorded again much as it was."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_PROGRAMS = 3

_known: ChainMap[Hashable, Any] = ChainMap()
"""A dictionary for each program, the latest first. Threads that race may only do some work twice."""


def remembered(key: Hashable, make: Callable[[], T]) -> T:
    """The result of `make`, which is not called if a recent program had the same key."""
    known = _known
    value: T = known[key] if key in known else make()
    known[key] = value
    return value


def begin_program() -> None:
    global _known
    _known = ChainMap({}, *_known.maps[: _PROGRAMS - 1])
