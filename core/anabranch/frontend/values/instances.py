"""Instances of the user's own classes, and calls of the special methods that those classes define."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.model import stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.model.user_classes import ARITHMETIC, COMPARISONS, EQUALITY
from anabranch.frontend.numbers import promotion
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift

T = TypeVar("T")

# Keyed by identity, because a callee need not be hashable.
_SPECIAL_METHODS = {
    id(function): f"__{function.__name__}__"
    for functions in (
        (abs, len, int, float, complex, round),
        (math.floor, math.ceil, math.trunc),
        (operator.abs, operator.neg, operator.pos, operator.invert, operator.index),
    )
    for function in functions
}
"""The method to which a function leaves the work, if its first argument has one of its own."""


class Instance(Symbolic):
    """A mixin for a value whose `python_class` is the user's. That class's methods come before those of the kind."""

    __slots__ = ()

    def truth(self, cx: Translator) -> ir.Value:
        for name in ("__bool__", "__len__") if not _is_scalar(self) else ("__bool__",):
            if (result := call(cx, self, name)) is not None:
                return promotion.truth(cx, result.as_number(cx, f"the result of `{name}`"))
        return super().truth(cx)

    def intercept(self, cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic | None:
        name = _SPECIAL_METHODS.get(id(function))
        result = call(cx, self, name, *args[1:], *named.values()) if name and args and args[0] is self else None
        return result or super().intercept(cx, function, args, named)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        return call(cx, self, "__getitem__", index) or super().subscript(cx, index, spelling)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        result = call(cx, self, "__contains__", item)
        return super().contains(cx, item) if result is None else result.truth(cx)


def own_member(cx: Translator, value: Symbolic, name: str) -> object:
    """The member of that name which the user's class gives a value, or `MISSING`."""
    return user_classes.own_member(cx, value.python_class, name) if isinstance(value, Instance) else MISSING


def bind_member(cx: Translator, value: Symbolic, name: str, member: object) -> tuple[object, list[Symbolic]]:
    """The object that is called for a member of the value's class, and the arguments that come first."""
    if type(member) is staticmethod:
        return member.__func__, []
    if type(member) is classmethod:
        return member.__func__, [lift(cx, value.python_class, "cls")]
    if not user_classes.is_descriptor(member):
        return member, []
    if isinstance(member, FunctionType | user_classes.CACHED_FUNCTION) or hasattr(member, "py_func"):
        return member, [value]
    raise cx.error(
        code="unsupported-call",
        message=f"`{value.python_class.__name__}.{name}` is {describe_object(member)}, which a kernel cannot run",
        hint="write it as a plain method",
    )


def call(
    cx: Translator, value: Symbolic, name: str, *args: Symbolic, named: Named | None = None, optional: bool = False
) -> Symbolic | None:
    """The result of the value's own method, or None if it has none, or one that is ignored with a warning.

    One that cannot be compiled is ignored if it is `optional`, or if its class can do without it.
    """
    method = own_member(cx, value, name)
    if method is MISSING:
        return None
    if isinstance(method, FunctionType) and user_classes.is_of_enum(method):
        return _call_of_flag(cx, method, [value, *args])
    cls, cause = value.python_class, "it could not be stored"
    if not stand_ins.is_lost(method):
        try:
            with cx.tentatively():
                function, first = bind_member(cx, value, name, method)
                return cx.frames[-1].invoke(function, [*first, *args], named)
        except CompileError as error:
            if error.code == "kernel-too-large" or not (optional or user_classes.is_dispensable(cls, name)):
                raise
            cause = f"{error.location}: {error.message}"
        if (
            name == "__len__"
            and not stand_ins.is_marked(cls)
            and (size := run_on_host(cx, value, name, len)) is not None
        ):
            return lift(cx, size, name)
    elif user_classes.base_of(cls) is object and not user_classes.is_dispensable(cls, name):
        raise cx.error(code="unsupported-call", message=f"`{cls.__name__}.{name}` could not be stored")
    conversion = f", or convert the number with {user_classes.base_of(cls).__name__}(x)" if _is_scalar(value) else ""
    user_classes.warn_ignored(cx, cls, name, f"write it in the kernel language{conversion}", cause)
    return None


def run_on_host(cx: Translator, value: Symbolic, name: str, function: Callable[[Any], T]) -> T | None:
    """Apply a function, such as `len`, that runs the value's own method of that name as plain Python.

    The result is None if the method raises, as it does if it needs a run-time value.
    """
    method = own_member(cx, value, name)
    if stand_ins.is_lost(method):
        return None
    if isinstance(method, FunctionType):
        code = cx.dependencies.read(name, "attribute", method, "__code__")
        for outer in filter(method.__globals__.__contains__, code.co_names):
            cx.dependencies.read(outer, "item", method.__globals__, outer)
        for outer, cell in zip(code.co_freevars, method.__closure__ or (), strict=True):
            cx.dependencies.read(outer, "attribute", cell, "cell_contents")
    try:
        return function(value.to_host())
    except Exception:
        return None


def _call_of_flag(cx: Translator, method: FunctionType, args: list[Symbolic]) -> Symbolic | None:
    """Run an operator of `Flag` while compiling, or leave it to flags that are chosen at run time, or decline."""
    if not all(issubclass(value.python_class, int | enum.Flag) for value in args):
        return None
    hosts: list[Any] = [value.to_host() for value in args]
    if chosen := [value for value, host in zip(args, hosts, strict=True) if type(host) is Sealed]:
        return chosen[0].intercept(cx, method, args, {})
    flag, *others = hosts
    try:
        others = [type(flag)(other.value) if stand_ins.alike(type(flag), type(other)) else other for other in others]
        result = method(flag, *others)
    except Exception as error:  # the class may have hooks of its own, such as `_missing_`
        raise cx.error(code="bad-operand", message=f"`{method.__name__}` raised {error!r}") from None
    return lift(cx, result, method.__name__)


def operate(
    cx: Translator, symbol: str, a: Symbolic, b: Symbolic, in_place: bool = False, spelled: bool = False
) -> Symbolic | None:
    """The result of `a symbol b` by the operands' own methods, tried in Python's order. None leaves it to their kinds.

    The `__eq__` of a `NamedTuple` may be ignored, unless the source has `spelled` the comparison with it first.
    """
    if not isinstance(a, Instance) and not isinstance(b, Instance):
        return None
    compares = symbol in COMPARISONS
    forward, reflected = COMPARISONS[symbol] if compares else (f"__{side}{ARITHMETIC[symbol]}__" for side in ("", "r"))
    left, right = a.python_class, b.python_class
    attempts = [(a, forward, b), *[(b, reflected, a)] * (compares or left is not right)]
    is_subclass = stand_ins.extends(right, left) and own_member(cx, b, reflected) is not MISSING
    if is_subclass and (compares or not stand_ins.is_same(own_member(cx, b, reflected), own_member(cx, a, reflected))):
        attempts.reverse()
    updated = call(cx, a, f"__i{ARITHMETIC[symbol]}__", b) if in_place else None
    if updated is not None and updated.host is not NotImplemented:
        return updated
    declined = False
    for value, name, other in attempts:
        result = call(cx, value, name, other, optional=name in EQUALITY and not (spelled and value is a))
        if result is None:
            if _base_accepts(value, other, compares):
                return None
        elif result.host is NotImplemented:
            declined = True
        else:
            return result
    are_alike = (_is_tuple(a) and _is_tuple(b)) or (_is_scalar(a) and _is_scalar(b))
    if declined and not are_alike and forward in EQUALITY and user_classes.base_of(left) is object:
        return lift(cx, symbol == "!=", symbol)
    if declined and (are_alike or forward not in EQUALITY):
        raise cx.error(
            code="bad-operand", message=f"`{symbol}` is not implemented for {a.describe()} and {b.describe()}"
        )
    return None


def _base_accepts(value: Symbolic, other: Symbolic, compares: bool) -> bool:
    """Whether the built-in method of the value takes the other operand, whose own method is then not tried."""
    if _is_scalar(value) and _is_scalar(other):
        return not (issubclass(value.python_class, int) and issubclass(other.python_class, float))
    return compares and _is_tuple(value) and _is_tuple(other)


def _is_tuple(value: Symbolic) -> bool:
    return issubclass(value.python_class, tuple)


def _is_scalar(value: Symbolic) -> bool:
    return value.host is MISSING and issubclass(value.python_class, int | float | np.generic)
