"""The one place where the core hooks into `fork`.

A child has its parent's memory but only one of its threads, so any lock may be held for ever and no driver can be
trusted. Each module with such state registers a function with `in_child` that replaces it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from anabranch.runtime.base import unfinished_imports

_inherited: list[object] = []


def in_child(function: Callable[[], None]) -> Callable[[], None]:
    """Have a function called in each forked child, after those that were registered before it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


def keep_alive(inherited: Iterable[object]) -> None:
    """Hold what a child got from its parent for good. Collecting it could free the parent's resources, or hang."""
    _inherited.extend(inherited)


in_child(unfinished_imports.recover)
