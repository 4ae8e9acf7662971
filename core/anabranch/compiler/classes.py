"""What the user's subclasses of tuple, int and float define for themselves, and calls of their special methods."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from anabranch.compiler.context import Context
from anabranch.compiler.dependencies import MISSING
from anabranch.compiler.stand_ins import common_tuple_class
from anabranch.compiler.things import NUMBER_CLASSES, Record, Scalar, Subclassed, Thing, describe, original_of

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

_IMMUTABLE_TYPE = 1 << 8
_CACHED_FUNCTION = type(functools.cache(len))


class _Either(tuple[Thing, ...]):
    """The base of the class of a tuple whose real class depends on the path taken."""

    __slots__ = ()
    choices: frozenset[type]


def common_class(cx: Context, a: type, b: type) -> type:
    """The class of a tuple that is an `a` on one path and a `b` on another."""
    if (found := common_tuple_class(a, b)) is not None:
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
    if issubclass(kind, _Either):
        first, *rest = [defined(cx, choice, name) for choice in kind.choices]
        if all(other is first or _is_same_field(first, other) for other in rest):
            return first
        names = " or ".join(sorted(f"`{choice.__name__}`" for choice in kind.choices))
        raise cx.error(
            code="type-mismatch" if name.startswith("__") else "bad-attribute",
            message=f"this is a {names} depending on the path taken, and they do not share `{name}`",
            hint="give every path the same class",
        )
    for base in kind.__mro__:
        is_built_in = base.__flags__ & _IMMUTABLE_TYPE
        if is_built_in or base.__module__ in ("enum", "typing"):
            found = vars(base).get(name, MISSING)
        else:
            found = cx.dependencies.member(base, name)
        if found is not MISSING:
            is_generated = isinstance(found, FunctionType) and found.__globals__ is vars(collections)
            is_borrowed = any(found is vars(root).get(name, MISSING) for root in (tuple, int, float))
            return MISSING if is_built_in or is_generated or is_borrowed else found
    return MISSING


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


def require_plain(cx: Context, number: Thing) -> None:
    """Refuse to choose a number at run time if that would lose it an operator, since only its value is kept."""
    if isinstance(number, Subclassed) and (name := first_defined(class_of(number), NUMBER_METHODS)):
        raise cx.error(
            code="type-mismatch",
            message=f"{describe(number)} has its own `{name}`, which a number that is chosen at run time cannot have",
            hint=f"convert it first, with {'float' if isinstance(number, float) else 'int'}(x)",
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


def call(cx: Context, thing: Thing, name: str, *args: Thing) -> Thing:
    """What the thing's own special method gives, or `MISSING` if it has none."""
    method = own(cx, thing, name)
    if method is MISSING:
        return MISSING
    if _is_of_enum(method):
        return _call_of_flag(cx, method, [thing, *args])
    callee, first = bound(cx, thing, name, method)
    return cx.frames[-1].invoke(callee, [*first, *args])


def _is_of_enum(method: object) -> bool:
    return isinstance(method, FunctionType) and method.__globals__ is vars(enum)


def _call_of_flag(cx: Context, method: FunctionType, args: list[Thing]) -> Thing:
    """An operator of `IntFlag` is run while compiling. With a run-time operand it is that of int."""
    if not all(isinstance(thing, int) for thing in args):
        return MISSING
    try:
        return Subclassed.of(method(*map(original_of, args)))
    except (TypeError, ValueError) as error:
        raise cx.error(code="bad-operand", message=f"`{method.__name__}` raised {error!r}") from None


def operate(cx: Context, symbol: str, a: Thing, b: Thing, in_place: bool = False) -> Thing:
    """`a symbol b` by the operands' own methods, tried in Python's order. `MISSING` if it falls to their bases."""
    if not isinstance(a, Record | Subclassed) and not isinstance(b, Record | Subclassed):
        return MISSING
    compares = symbol in COMPARISONS
    forward, reflected = COMPARISONS[symbol] if compares else (f"__{side}{ARITHMETIC[symbol]}__" for side in ("", "r"))
    left, right = class_of(a), class_of(b)
    attempts = [(a, forward, b), *[(b, reflected, a)] * (compares or left is not right)]
    is_subclass = left is not right and issubclass(right, left) and own(cx, b, reflected) is not MISSING
    if is_subclass and (compares or own(cx, b, reflected) is not own(cx, a, reflected)):
        attempts.reverse()
    if in_place and own(cx, a, updating := f"__i{ARITHMETIC[symbol]}__") is not MISSING:
        attempts.insert(0, (a, updating, b))
    declined = False
    for thing, name, other in attempts:
        result = call(cx, thing, name, other)
        if result is MISSING and _base_accepts(thing, other, compares):
            return MISSING
        if result is not MISSING and result is not NotImplemented:
            return result
        declined = declined or (result is NotImplemented and name in (forward, reflected))
    if declined and not (symbol in ("==", "!=") and isinstance(a, tuple) != isinstance(b, tuple)):
        raise cx.error(code="bad-operand", message=f"`{symbol}` is not implemented for {describe(a)} and {describe(b)}")
    return MISSING


def _base_accepts(thing: Thing, other: Thing, compares: bool) -> bool:
    """Whether the built-in method of the thing takes the other operand, whose own method is then not tried."""
    if type(thing) in NUMBER_CLASSES and type(other) in NUMBER_CLASSES:
        return not (issubclass(class_of(thing), int) and issubclass(class_of(other), float))
    return compares and isinstance(thing, tuple) and isinstance(other, tuple)
