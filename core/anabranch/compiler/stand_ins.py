"""A kernel from a module file or a pickle holds stand-ins for the functions, classes and enums that it names.

A launch may bring the real ones as arguments, so each stand-in knows the name of what it stands for.
"""

from __future__ import annotations

import enum
from types import FunctionType, ModuleType
from typing import NamedTuple

from anabranch.errors import CompileError

_MARK = "<stands for>"


class _Mark(NamedTuple):
    name: str
    family: object
    """Shared by the stand-ins that were loaded together. Those are alike only if they are one object."""


def mark(stand_in: object, name: str, family: object) -> None:
    setattr(stand_in, _MARK, _Mark(name, family))


def name_of(value: object) -> str:
    """`module:qualified.name`, or nothing for an object that a kernel cannot compare."""
    if (marked := _marked(value)) is not None:
        return marked.name
    if isinstance(value, enum.Enum):
        return f"{name_of(type(value))}.{value.name}"
    if isinstance(value, FunctionType | type):
        return f"{value.__module__}:{value.__qualname__}"
    return value.__name__ if isinstance(value, ModuleType) else ""


def alike(a: object, b: object) -> bool:
    """Whether one of the two stands for the other, or both for the same."""
    first, second = (marked and marked.family for marked in map(_marked, (a, b)))
    if first is second or not name_of(a) or name_of(a) != name_of(b):
        return False
    if isinstance(a, FunctionType) and "<" in name_of(a):
        raise CompileError(
            f"a kernel that was loaded cannot tell whether the local function `{a.__name__}` is the one that it stored",
            code="bad-operand",
            hint="choose with a string or an enum, or define the function at the top of its file",
        )
    return True


def common_tuple_class(a: type, b: type) -> type | None:
    """The class that serves for both, if they are the same or one stands for the other."""
    if a is b:
        return a
    same = a.__name__ == b.__name__ and getattr(a, "_fields", None) == getattr(b, "_fields", ())
    stand_ins = [kind for kind in (a, b) if _marked(kind) is not None]
    return stand_ins[0] if same and stand_ins else None


def _marked(value: object) -> _Mark | None:
    found: _Mark | None = getattr(value, "__dict__", {}).get(_MARK)
    return found
