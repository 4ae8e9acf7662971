"""The members of enums, which may be stand-ins."""

from __future__ import annotations

import enum
from typing import Any

from anabranch.frontend.model import stand_ins

MEMBERS = "<members>"
"""The attribute in which the stand-in for an enum lists its members."""


def members_of(cls: type) -> tuple[Any, ...]:
    """The members of an enum, without aliases. The result is empty for any other class."""
    stored: tuple[Any, ...] | None = vars(cls).get(MEMBERS)
    return stored if stored is not None else tuple(cls) if isinstance(cls, enum.EnumType) else ()


def is_valued(cls: type) -> bool:
    """Whether a class is an enum whose members a kernel knows by their values: one of numbers, or of flags."""
    return issubclass(cls, enum.Enum) and issubclass(cls, int | float | enum.Flag)


def holds_its_value(cls: type) -> bool:
    """Whether the members of an enum are the numbers that `.value` gives. A `__new__` of its own can part the two."""
    return is_valued(cls) and all(member.value == value_of(member) for member in members_of(cls))


def value_of(member: Any) -> float:
    """The plain number of a member of such an enum."""
    if isinstance(member, float):
        return float.__float__(member)
    return int.__int__(member if isinstance(member, int) else member.value)


def is_same(a: object, b: object) -> bool:
    """Whether two objects are identical, or one stands for the other."""
    return a is b or stand_ins.alike(a, b)
