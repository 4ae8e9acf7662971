"""Locks that Ctrl-C cannot leave held.

Python 3.14 handles signals between a native `__enter__` and the body of its `with`, and then skips `__exit__`
(https://github.com/python/cpython/issues/148874). It handles none after reading a property, or as a function of
Python returns.
"""

from __future__ import annotations

import operator
import sys
from typing import Any, TypeVar, cast

Lock = TypeVar("Lock")


class _Guarded:
    """A wrapper of a lock that takes it by reading a property, after which no signal is handled."""

    __slots__ = ("__exit__", "_lock")
    _take = property(operator.methodcaller("acquire"))
    acquire = property(operator.attrgetter("_lock.acquire"))
    release = property(operator.attrgetter("_lock.release"))

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self.__exit__ = lock.__exit__  # A function of Python could be interrupted before it released the lock.

    def __enter__(self) -> object:
        return self._take

    def __getattr__(self, name: str) -> object:
        return getattr(self._lock, name)


def interrupt_safe(lock: Lock) -> Lock:
    """Wrap a `threading.Lock` or `RLock` so that a `with` statement always releases it, whenever Ctrl-C comes.

    Only Python 3.14's own can be left held, so on other versions the lock is returned as it is.
    """
    return cast("Lock", _Guarded(lock)) if sys.version_info[:2] == (3, 14) else lock
