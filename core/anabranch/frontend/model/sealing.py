"""Seals the run-time items of a tuple, so that its own `__iter__` or `__len__` can be run while compiling."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NoReturn

from anabranch.frontend import limits


class Sealed:
    """A run-time item that may be passed on, and asked for its class if it has one. Any use of its value raises."""

    __slots__ = ("_class", "sealed_item")

    def __init__(self, item: object, python_class: type | None = None) -> None:
        self.sealed_item = item
        self._class = python_class

    def _refuse(self, *_args: object) -> NoReturn:
        raise TypeError("its value is known only at run time")

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = _refuse
    __class__ = property(lambda self: self._class or self._refuse())


def items_of(instance: Iterable[object]) -> tuple[object, ...]:
    """The items that an instance yields. An endless iterator is cut off just past the limit."""
    return tuple(itertools.islice(instance, limits.TUPLE_ITEMS + 1))
