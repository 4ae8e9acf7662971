"""Runs a tuple's own `__iter__` or `__len__` while compiling, with its run-time items sealed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from anabranch.frontend import limits
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.values.symbolic import Thing, make_tuple


class Sealed:
    """An item that may be passed on, and asked for its class if it has one. Any use of its value raises."""

    __slots__ = ("_kind", "_thing")

    def __init__(self, thing: Thing, kind: type | None = None) -> None:
        self._thing = thing
        self._kind = kind

    def _refuse(self, *_args: object) -> NoReturn:
        raise TypeError("its value is known only at run time")

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = _refuse
    __class__ = property(lambda self: self._kind or self._refuse())


def items_of(instance: Iterable[object]) -> tuple[object, ...]:
    """An endless iterator is cut off just past the limit."""
    return tuple(itertools.islice(instance, limits.TUPLE_ITEMS + 1))


def run(function: Callable[[Any], object], make_argument: Callable[[], object]) -> Thing:
    """The result with its seals taken off, or `MISSING` if the user's code raises."""
    try:
        return _opened(function(make_argument()))
    except Exception:
        return MISSING


def _opened(value: Any) -> Thing:
    if type(value) is Sealed:
        return value._thing
    return make_tuple(type(value), map(_opened, tuple.__iter__(value))) if isinstance(value, tuple) else value
