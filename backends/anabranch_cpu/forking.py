"""Makes a fork wait until no other thread is inside LLVM, which would leave the child a lock that nobody releases.

It is loaded before llvmlite is, since importing that enters LLVM too.
"""

from __future__ import annotations

import os
import sys
import threading
from typing import Any


class _Held(threading.local):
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
