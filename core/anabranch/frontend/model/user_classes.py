"""Finds the members that the user's classes define: subclasses of tuple, int and float, dataclasses and enums.

Many such methods only check or wrap what the base class does, in Python that is outside the language. So where the
base has a meaning, a method that cannot be compiled is ignored with a warning.
"""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType

from anabranch.frontend.model import records, stand_ins
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Emitter

ARITHMETIC = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "<<": "lshift",
    ">>": "rshift",
    "&": "and",
    "|": "or",
    "^": "xor",
    "@": "matmul",
    "divmod": "divmod",
}
"""The stem of each operator's special methods."""
COMPARISONS = {
    "==": ("__eq__", "__eq__"),
    "!=": ("__ne__", "__ne__"),
    "<": ("__lt__", "__gt__"),
    "<=": ("__le__", "__ge__"),
    ">": ("__gt__", "__lt__"),
    ">=": ("__ge__", "__le__"),
}
"""For each comparison, the method of the left operand and that of the right."""
NUMBER_METHODS = (
    *(f"__{side}{name}__" for name in ARITHMETIC.values() for side in ("", "r", "i")),
    *(method for method, _ in COMPARISONS.values()),
    *("__neg__", "__pos__", "__invert__", "__abs__", "__bool__", "__int__", "__float__"),
    *("__round__", "__floor__", "__ceil__", "__trunc__"),
)
"""The special methods by which a subclass can change what a number does."""

FIELD = type(vars(collections.namedtuple("Sample", "field"))["field"])
"""The class of the descriptors of a `NamedTuple`'s fields."""

_IN_PLACE = frozenset(f"__i{name}__" for name in ARITHMETIC.values())
_DISPENSABLE = _IN_PLACE | {"__bool__", "__len__", "__contains__", "__iter__", "__init__", "_make", "_replace"}
"""Methods that even a `NamedTuple` can do without. Not so its operators: a tuple's `+` is no sum of vectors."""
EQUALITY = ("__eq__", "__ne__")

_IMMUTABLE_TYPE = 1 << 8
CACHED_FUNCTION = type(functools.cache(len))


class _AmbiguousTuple(tuple[object, ...]):
    """The base of the class of a tuple whose real class depends on the path taken."""

    __slots__ = ()
    choices: frozenset[type]


def common_class(cx: Emitter, a: type, b: type) -> type:
    """The class of a tuple that is an `a` on one path and a `b` on another."""
    if (found := stand_ins.common_tuple_class(a, b)) is not None:
        return found
    choices = possible_classes(a) | possible_classes(b)
    if choices not in cx.ambiguous_classes:
        cx.ambiguous_classes[choices] = type("tuple", (_AmbiguousTuple,), {"__slots__": (), "choices": choices})
    return cx.ambiguous_classes[choices]


def possible_classes(cls: type) -> frozenset[type]:
    """The real classes that a result of `common_class` stands for."""
    return cls.choices if issubclass(cls, _AmbiguousTuple) else frozenset([cls])


def own_member(cx: Emitter, cls: type, name: str) -> object:
    """A member of a class written in Python, or `MISSING` if only a built-in base has it. The kernel depends on it."""
    if not issubclass(cls, _AmbiguousTuple):
        return find_member(cls, name, cx.dependencies.member)
    members = {choice: own_member(cx, choice, name) for choice in cls.choices}
    first, *rest = members.values()
    if all(other is first or _is_same_field(first, other) for other in rest):
        return first
    names = " or ".join(sorted(f"`{choice.__name__}`" for choice in cls.choices))
    message = f"this is a {names} depending on the path taken, and they do not share `{name}`"
    hint = "give every path the same class"
    owners = [choice for choice, member in members.items() if member is not MISSING]
    is_special = name.startswith("__")
    if is_special and (name in ("__getitem__", *EQUALITY) or all(is_dispensable(owner, name) for owner in owners)):
        cx.warn(f"{message}, so it acts as a plain tuple; {hint}")
        return MISSING
    raise cx.error(code="type-mismatch" if is_special else "bad-attribute", message=message, hint=hint)


def find_member(cls: type, name: str, watch: Callable[[type, str], object] | None = None) -> object:
    """A member that Python code gave a real class, or `MISSING`. `watch` reads from each base that may change."""
    for base in cls.__mro__:
        if watch is None or is_built_in(base) or base.__module__ in ("enum", "typing"):
            found = vars(base).get(name, MISSING)
        else:
            found = watch(base, name)
        if found is not MISSING:
            function = found.__func__ if isinstance(found, classmethod) else found
            is_generated = isinstance(function, FunctionType) and function.__globals__ is vars(collections)
            is_borrowed = any(found is vars(root).get(name, MISSING) for root in (tuple, int, float))
            is_ours = is_generated or is_borrowed or records.is_generated(found)
            return MISSING if is_built_in(base) or is_ours else found
    return MISSING


def is_built_in(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def base_of(cls: type) -> type:
    """Which of tuple, int and float a class extends, or else `object`."""
    return next(base for base in (tuple, int, float, object) if issubclass(cls, base))


def is_dispensable(cls: type, name: str) -> bool:
    """Whether a kernel may go on without this method of the class, if it cannot be compiled."""
    if base_of(cls) is object:
        return name in EQUALITY and issubclass(cls, enum.Enum)
    if name in _DISPENSABLE or not name.startswith("__"):
        return True
    return name in vars(base_of(cls)) and not any(hasattr(choice, "_fields") for choice in possible_classes(cls))


def has_plain_new(cls: type) -> bool:
    """Whether a `NamedTuple` class takes its `__new__` from the class that declares its fields."""
    return "_fields" in vars(next(base for base in cls.__mro__ if "__new__" in vars(base)))


def field_position(member: object) -> int | None:
    """The position of the `NamedTuple` field that a class's member stands for, if it stands for one."""
    position: int | None = member.__reduce__()[1][0] if isinstance(member, FIELD) else None
    return position


def _is_same_field(a: object, b: object) -> bool:
    return field_position(a) is not None and field_position(a) == field_position(b)


def first_defined(cls: type, names: Iterable[str]) -> str | None:
    """The first of these methods that the user's code, or a library's, gives a class. Nothing is watched."""
    methods = {name: next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None) for name in names}
    for name, method in methods.items():
        function = getattr(method, "__func__", method)
        is_users = isinstance(function, FunctionType) and not records.is_generated(function)
        if is_users and function.__globals__.get("__name__") not in ("collections", "enum"):  # type: ignore[union-attr]
            return name
    return None


def warn_ignored(cx: Emitter, cls: type, name: str, advice: str, cause: str | None = None) -> None:
    """Warn that a class's own method is not run."""
    why = f" ({cause})" if cause else ""
    cx.warn(f"a kernel cannot run `{cls.__name__}.{name}`{why}, and acts as if it were not defined; {advice}")


def warn_if_defined(cx: Emitter, cls: type, names: Iterable[str], advice: str) -> None:
    """Warn that the first of these methods that a class defines, if any, is not run."""
    if name := first_defined(cls, names):
        warn_ignored(cx, cls, name, advice)


def is_descriptor(member: object) -> bool:
    """Whether Python binds this member of a class to an instance."""
    return hasattr(type(member), "__get__") and not isinstance(member, MethodType | functools.partial)


def getter_of(member: object) -> object | None:
    """The function of a property, cached or not, or None for any other member of a class."""
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else None


def is_of_enum(method: object) -> bool:
    """Whether a method comes from Python's `enum` module."""
    return isinstance(method, FunctionType) and method.__globals__ is vars(enum)
