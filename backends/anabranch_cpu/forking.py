"""Makes a fork wait until no other thread is inside LLVM, which would leave the child a lock that nobody releases.

This module is loaded before llvmlite is, since importing that enters LLVM too. llvmlite has no public name for its
lock.
"""

from __future__ import annotations

import os
import sys
import threading
from typing import Any


class _Held(threading.local):
    """The lock that the forking thread took before its fork, if llvmlite was loaded by then."""

    lock: Any = None


_held = _Held()


def _acquire() -> None:
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    if library is not None:
        library._lock._lock.acquire()
        _held.lock = library._lock._lock


def _release() -> None:
    lock, _held.lock = _held.lock, None
    if lock is not None:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
