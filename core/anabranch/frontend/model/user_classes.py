"""What the user's subclasses of tuple, int and float define for themselves, and calls of their special methods.

Many such methods only check or wrap what the base class does, in Python that is outside the language. So where the
base has a meaning, a method that cannot be compiled is passed over with a warning.
"""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from anabranch.errors import CompileError
from anabranch.frontend.model import sealing, stand_ins
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Record,
    Scalar,
    Subclassed,
    Thing,
    View,
    describe,
    original_of,
    tuple_class,
)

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
COMPARISONS = {
    "==": ("__eq__", "__eq__"),
    "!=": ("__ne__", "__ne__"),
    "<": ("__lt__", "__gt__"),
    "<=": ("__le__", "__ge__"),
    ">": ("__gt__", "__lt__"),
    ">=": ("__ge__", "__le__"),
}
"""The method of the left operand, and that of the right."""
NUMBER_METHODS = (
    *(f"__{side}{name}__" for name in ARITHMETIC.values() for side in ("", "r", "i")),
    *(method for method, _ in COMPARISONS.values()),
    *("__neg__", "__pos__", "__invert__", "__abs__", "__bool__", "__int__", "__float__"),
    *("__round__", "__floor__", "__ceil__", "__trunc__"),
)

FIELD = type(vars(collections.namedtuple("Sample", "field"))["field"])
"""The class of what a `NamedTuple` class has for a field."""

_IN_PLACE = frozenset(f"__i{name}__" for name in ARITHMETIC.values())
_DISPENSABLE = _IN_PLACE | {"__bool__", "__len__", "__contains__", "__iter__", "__init__", "_make", "_replace"}
"""What even a `NamedTuple` can do without. Its operators are another matter: a tuple's `+` is no sum of vectors."""
_EQUALITY = ("__eq__", "__ne__")

_IMMUTABLE_TYPE = 1 << 8
_CACHED_FUNCTION = type(functools.cache(len))


class _Either(tuple[Thing, ...]):
    """The base of the class of a tuple whose real class depends on the path taken."""

    __slots__ = ()
    choices: frozenset[type]


def common_class(cx: Context, a: type, b: type) -> type:
    """The class of a tuple that is an `a` on one path and a `b` on another."""
    if (found := stand_ins.common_tuple_class(a, b)) is not None:
        return found
    choices = _choices(a) | _choices(b)
    if choices not in cx.memo:
        cx.memo[choices] = type("tuple", (_Either,), {"__slots__": (), "choices": choices})
    either: type = cx.memo[choices]
    return either


def _choices(kind: type) -> frozenset[type]:
    return kind.choices if issubclass(kind, _Either) else frozenset([kind])


def class_of(thing: Thing) -> type:
    """The class that a number or a tuple has in Python."""
    if isinstance(thing, Scalar):
        type_ = thing.value.type
        return np.generic if not thing.weak else float if type_.is_float else int if type_.is_integer else bool
    return thing.kind if isinstance(thing, Record) else type(original_of(thing))


def defined(cx: Context, kind: type, name: str) -> Any:
    """What a class written in Python has under a name, or `MISSING` if it only has what its built-in base has."""
    if not issubclass(kind, _Either):
        return written(kind, name, cx.dependencies.member)
    members = {choice: defined(cx, choice, name) for choice in kind.choices}
    first, *rest = members.values()
    if all(other is first or _is_same_field(first, other) for other in rest):
        return first
    names = " or ".join(sorted(f"`{choice.__name__}`" for choice in kind.choices))
    message = f"this is a {names} depending on the path taken, and they do not share `{name}`"
    hint = "give every path the same class"
    owners = [choice for choice, member in members.items() if member is not MISSING]
    is_special = name.startswith("__")
    if is_special and (name in ("__getitem__", *_EQUALITY) or all(_is_dispensable(owner, name) for owner in owners)):
        cx.warn(f"{message}, so it acts as a plain tuple; {hint}")
        return MISSING
    raise cx.error(code="type-mismatch" if is_special else "bad-attribute", message=message, hint=hint)


def written(kind: type, name: str, watch: Callable[[type, str], Any] | None = None) -> Any:
    """`defined`, for a real class. `watch` reads from each base that may change."""
    for base in kind.__mro__:
        if watch is None or is_built_in(base) or base.__module__ in ("enum", "typing"):
            found = vars(base).get(name, MISSING)
        else:
            found = watch(base, name)
        if found is not MISSING:
            function = found.__func__ if isinstance(found, classmethod) else found
            is_generated = isinstance(function, FunctionType) and function.__globals__ is vars(collections)
            is_borrowed = any(found is vars(root).get(name, MISSING) for root in (tuple, int, float))
            return MISSING if is_built_in(base) or is_generated or is_borrowed else found
    return MISSING


def is_built_in(kind: type) -> bool:
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def base_of(kind: type) -> type:
    return next(base for base in (tuple, int, float) if issubclass(kind, base))


def _is_dispensable(kind: type, name: str) -> bool:
    if name in _DISPENSABLE or not name.startswith("__"):
        return True
    return name in vars(base_of(kind)) and not any(hasattr(choice, "_fields") for choice in _choices(kind))


def _is_same_field(a: Any, b: Any) -> bool:
    return isinstance(a, FIELD) and isinstance(b, FIELD) and a.__reduce__()[1][0] == b.__reduce__()[1][0]


def own(cx: Context, thing: Thing, name: str) -> Any:
    """What the class of a tuple or a number defines under a name, or `MISSING`."""
    return defined(cx, class_of(thing), name) if isinstance(thing, Record | Subclassed) else MISSING


def first_defined(kind: type, names: Iterable[str]) -> str | None:
    """The first of these methods that the user's code, or a library's, gives a class. Nothing is watched."""
    methods = {name: next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None) for name in names}
    for name, method in methods.items():
        function = getattr(method, "__func__", method)
        if isinstance(function, FunctionType) and function.__globals__.get("__name__") not in ("collections", "enum"):
            return name
    return None


def pass_over(cx: Context, kind: type, name: str, advice: str, cause: str | None = None) -> None:
    """Warn that a class's own method is not run."""
    why = f" ({cause})" if cause else ""
    cx.warn(f"a kernel cannot run `{kind.__name__}.{name}`{why}, and acts as if it were not defined; {advice}")


def pass_over_any(cx: Context, kind: type, names: Iterable[str], advice: str) -> None:
    if name := first_defined(kind, names):
        pass_over(cx, kind, name, advice)


def note_choice(cx: Context, number: Thing) -> None:
    """Warn if choosing a number at run time loses it an operator, since only its value is kept."""
    if isinstance(number, Subclassed) and (name := first_defined(class_of(number), NUMBER_METHODS)):
        cx.warn(
            f"{describe(number)} that is chosen at run time keeps only its value, and not its own `{name}`; "
            f"convert it first, with {base_of(class_of(number)).__name__}(x)"
        )


def is_descriptor(member: object) -> bool:
    return hasattr(type(member), "__get__") and not isinstance(member, MethodType | functools.partial)


def bound(cx: Context, thing: Thing, name: str, member: Any) -> tuple[Any, list[Thing]]:
    """What is called for a member of the thing's class, and the arguments that come first."""
    if type(member) in (staticmethod, classmethod):
        return member.__func__, [class_of(thing)] * isinstance(member, classmethod)
    if not is_descriptor(member):
        return member, []
    if isinstance(member, FunctionType | _CACHED_FUNCTION) or hasattr(member, "py_func"):
        return member, [thing]
    raise cx.error(
        code="unsupported-call",
        message=f"`{class_of(thing).__name__}.{name}` is {describe(member)}, which a kernel cannot run",
        hint="write it as a plain method",
    )


def call(
    cx: Context, thing: Thing, name: str, *args: Thing, named: dict[str, Thing] | None = None, optional: bool = False
) -> Thing:
    """What the thing's own method gives, or `MISSING` if it has none, or one that is passed over."""
    method, kind = own(cx, thing, name), class_of(thing)
    if method is MISSING:
        return MISSING
    if is_of_enum(method):
        return _call_of_flag(cx, method, [thing, *args])
    cause = "it could not be stored"
    if not stand_ins.is_lost(method):
        try:
            with cx.tentatively():
                callee, first = bound(cx, thing, name, method)
                return cx.frames[-1].invoke(callee, [*first, *args], named)
        except CompileError as error:
            if error.code == "kernel-too-large" or not (optional or _is_dispensable(kind, name)):
                raise
            cause = f"{error.location}: {error.message}"
        if (
            name == "__len__"
            and not stand_ins.is_marked(kind)
            and (size := hosted(cx, thing, name, len)) is not MISSING
        ):
            return size
    conversion = "" if isinstance(thing, tuple) else f", or convert the number with {base_of(kind).__name__}(x)"
    pass_over(cx, kind, name, f"write it in the kernel language{conversion}", cause)
    return MISSING


def hosted(cx: Context, record: Thing, name: str, function: Callable[[Any], object]) -> Thing:
    """What a function that runs this method of a tuple gives, or `MISSING` if it needs a run-time value."""
    method = own(cx, record, name)
    if stand_ins.is_lost(method):
        return MISSING
    if isinstance(method, FunctionType):
        code = cx.dependencies.read(name, "attribute", method, "__code__")
        for outer in filter(method.__globals__.__contains__, code.co_names):
            cx.dependencies.read(outer, "item", method.__globals__, outer)
        for outer, cell in zip(code.co_freevars, method.__closure__ or (), strict=True):
            cx.dependencies.read(outer, "attribute", cell, "cell_contents")
    return sealing.run(function, lambda: _on_host(record))


def _on_host(thing: Thing) -> object:
    if isinstance(thing, tuple):
        kind = min(_choices(tuple_class(thing)), key=stand_ins.name_of)
        return tuple.__new__(kind, map(_on_host, thing))
    if isinstance(thing, Scalar):
        return sealing.Sealed(thing, class_of(thing) if thing.weak else thing.value.type.dtype.type)
    return sealing.Sealed(thing, np.ndarray) if isinstance(thing, View) else original_of(thing)


def is_of_enum(method: object) -> bool:
    return isinstance(method, FunctionType) and method.__globals__ is vars(enum)


def _call_of_flag(cx: Context, method: FunctionType, args: list[Thing]) -> Thing:
    """An operator of `IntFlag` is run while compiling. With a run-time operand it is that of int."""
    if not all(isinstance(thing, int) for thing in args):
        return MISSING
    flag, *others = map(original_of, args)
    try:
        others = [type(flag)(int(other)) if stand_ins.alike(type(flag), type(other)) else other for other in others]
        return Subclassed.of(method(flag, *others))
    except Exception as error:  # the class may have hooks of its own, such as `_missing_`
        raise cx.error(code="bad-operand", message=f"`{method.__name__}` raised {error!r}") from None


def operate(cx: Context, symbol: str, a: Thing, b: Thing, in_place: bool = False, spelled: bool = False) -> Thing:
    """`a symbol b` by the operands' own methods, tried in Python's order. `MISSING` if it falls to their bases.

    The `__eq__` of a `NamedTuple` may be passed over, unless the source has `spelled` the comparison with it first.
    """
    if not isinstance(a, Record | Subclassed) and not isinstance(b, Record | Subclassed):
        return MISSING
    compares = symbol in COMPARISONS
    forward, reflected = COMPARISONS[symbol] if compares else (f"__{side}{ARITHMETIC[symbol]}__" for side in ("", "r"))
    left, right = class_of(a), class_of(b)
    attempts = [(a, forward, b), *[(b, reflected, a)] * (compares or left is not right)]
    is_subclass = stand_ins.extends(right, left) and own(cx, b, reflected) is not MISSING
    if is_subclass and (compares or not stand_ins.is_same(own(cx, b, reflected), own(cx, a, reflected))):
        attempts.reverse()
    updated = call(cx, a, f"__i{ARITHMETIC[symbol]}__", b) if in_place else MISSING
    if updated is not MISSING and updated is not NotImplemented:
        return updated
    declined = False
    for thing, name, other in attempts:
        result = call(cx, thing, name, other, optional=name in _EQUALITY and not (spelled and thing is a))
        if result is MISSING and _base_accepts(thing, other, compares):
            return MISSING
        if result is not MISSING and result is not NotImplemented:
            return result
        declined = declined or result is NotImplemented
    are_alike = all(isinstance(x, tuple) for x in (a, b)) or all(type(x) in NUMBER_CLASSES for x in (a, b))
    if declined and (are_alike or forward not in _EQUALITY):
        raise cx.error(code="bad-operand", message=f"`{symbol}` is not implemented for {describe(a)} and {describe(b)}")
    return MISSING


def _base_accepts(thing: Thing, other: Thing, compares: bool) -> bool:
    """Whether the built-in method of the thing takes the other operand, whose own method is then not tried."""
    if type(thing) in NUMBER_CLASSES and type(other) in NUMBER_CLASSES:
        return not (issubclass(class_of(thing), int) and issubclass(class_of(other), float))
    return compares and isinstance(thing, tuple) and isinstance(other, tuple)
