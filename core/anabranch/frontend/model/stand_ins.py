"""Matches stand-ins with the functions, classes and enums that they stand for.

A kernel from a module file or a pickle holds a stand-in for each that it names. A launch may bring the real ones as
arguments, so each stand-in knows the name of its original.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import NamedTuple

from anabranch.errors import CompileError

_MARK = "<stands for>"
_LOST = "<lost>"
ABSENT = "<absent>"
"""The attribute in which a stand-in lists the names that its original was found to lack."""


class _Mark(NamedTuple):
    """The record that a stand-in carries of its original."""

    name: str
    family: object
    """Shared by the stand-ins that were loaded together. Those are alike only if they are one object."""
    bases: tuple[str, ...]
    """For a class, the names of all that it extends."""


def mark(stand_in: object, name: str, family: object, bases: Iterable[str] = ()) -> None:
    """Make an object the stand-in for the one of that name."""
    note(stand_in, _MARK, _Mark(name, family, tuple(bases)))


def note(stand_in: object, name: str, value: object) -> None:
    """Set an attribute of a stand-in, which may be frozen."""
    (type if isinstance(stand_in, type) else object).__setattr__(stand_in, name, value)


def is_marked(value: object) -> bool:
    return _marked(value) is not None


def knows_absence(value: object, name: str) -> bool:
    """Whether an attribute that an object lacks is lacked by its original too. A stand-in has only those in use."""
    return not is_marked(value) or name in vars(value).get(ABSENT, ())


def lost_method(on_host: Callable[..., object]) -> Callable[..., object]:
    """A stand-in for a special method that could not be stored, so that the front end can warn of it."""

    def method(*args: object) -> object:
        return on_host(*args)

    vars(method)[_LOST] = True
    return method


def is_lost(method: object) -> bool:
    return isinstance(method, FunctionType) and _LOST in vars(method)


def bases_of(kind: type) -> tuple[str, ...]:
    """The names of all that a class, or the original of a stand-in, extends."""
    marked = _marked(kind)
    return marked.bases if marked else tuple(name_of(base) for base in kind.__mro__[1:])


def extends(kind: type, base: type) -> bool:
    """Whether the first is a proper subclass of the second, either of which may be a stand-in."""
    if kind is not base and issubclass(kind, base):
        return True
    # A class may have the name of its base, as in `class Point(namedtuple("Point", ...))`.
    return (is_marked(kind) or is_marked(base)) and name_of(kind) != name_of(base) and name_of(base) in bases_of(kind)


def is_same(a: object, b: object) -> bool:
    """Whether two methods are identical or `alike`. Two local ones of one name are taken to be the same."""
    return a is b or (_family(a) is not _family(b) and name_of(a) == name_of(b) != "")


def name_of(value: object) -> str:
    """The name `module:qualified.name`, or nothing for an object that a kernel cannot compare."""
    if (marked := _marked(value)) is not None:
        return marked.name
    if isinstance(value, enum.Enum):
        return f"{name_of(type(value))}.{value.name}"
    if isinstance(value, FunctionType | type):
        return f"{value.__module__}:{value.__qualname__}"
    return value.__name__ if isinstance(value, ModuleType) else ""


def alike(a: object, b: object) -> bool:
    """Whether one of the two stands for the other, or both for the same."""
    if a is b or not is_same(a, b):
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


def _family(value: object) -> object:
    """The family of a stand-in. Flags that were combined while compiling have only their class's."""
    marked = _marked(type(value) if isinstance(value, enum.Flag) else value)
    return marked and marked.family


def _marked(value: object) -> _Mark | None:
    found: _Mark | None = getattr(value, "__dict__", {}).get(_MARK)
    return found
