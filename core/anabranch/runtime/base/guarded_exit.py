"""Notices a `with` statement that Ctrl-C ended without a call of its `__exit__`."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., None])


class _Latest(threading.local):
    """The `__exit__` that this thread last looked up, as a `with` statement does just before it enters."""

    lookup: tuple[int, weakref.ref[Any]] | None = None
    """The identity of its object, and a weak reference to it."""


_latest = _Latest()


def watch(owner: object, on_end: Callable[[object], None]) -> object:
    """From `__enter__`: an alarm that is passed to `on_end` if it still lives when the `with` statement ends."""
    lookup, _latest.lookup = _latest.lookup, None
    try:
        # No variable holds the method, since a traceback would then keep it alive.
        return weakref.ref(lookup[1](), on_end) if lookup and lookup[0] == id(owner) else None
    except TypeError:  # It is gone already, so no `with` statement looked it up.
        return None


class _GuardedExit:
    """A method that binds to an object whose life is that of the `with` statement which looked it up."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.__wrapped__ = function

    def __get__(self, owner: object, kind: object = None) -> Callable[..., None]:
        if owner is None:
            return self.__wrapped__
        bound_exit = functools.partial(self.__wrapped__, owner)
        _latest.lookup = id(owner), weakref.ref(bound_exit)
        return bound_exit

    # To tools that read a class's members, it is the function that it wraps.
    __class__ = property(lambda self: FunctionType)

    def __call__(self, *args: object) -> None:
        self.__wrapped__(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def guarded(exit_method: F) -> F:
    """Decorate the `__exit__` of a block, so that Ctrl-C cannot leave the block current.

    Python may raise `KeyboardInterrupt` before a method's first line, where no `try` can catch it. But the `with`
    statement then drops the bound method, and that is noticed. `__exit__` is called again if it had not got as far as
    dropping its alarm, so its steps before that must bear repeating.
    """
    return cast(F, _GuardedExit(exit_method))
