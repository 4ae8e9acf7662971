"""Python objects that a kernel only names: modules, functions, classes, dtypes, strings, slices, None and the like."""

from __future__ import annotations

import enum
from collections.abc import Sized
from types import FunctionType, ModuleType, NotImplementedType, UnionType
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend.model import stand_ins, user_classes
from anabranch.frontend.model.constant_keys import constant_key
from anabranch.frontend.model.dependencies import MISSING, is_stable
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.numbers.representation import Number, known
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.symbolic import Named, Operation, Symbolic, Translator, lift, missing_attribute

_COMPARABLE = (
    str,
    type,
    np.dtype,
    np.ufunc,
    enum.Enum,
    FunctionType,
    ModuleType,
    type(None),
    type(len),
    NotImplementedType,
)
"""The objects whose truth, equality and identity are taken while compiling."""
_USE_A_TABLE = "make it a tuple or a NumPy array, which a kernel can use as a constant table"


class HostObject(Symbolic, host_types=[object]):
    """An object that exists only while compiling, and that no other kind of value claims."""

    def __init__(self, host: object) -> None:
        self.host = host
        self.is_callable = callable(host)

    @classmethod
    def from_host(cls, cx: Translator, constant: Any, name: str) -> Symbolic | None:
        return HostObject(constant)

    def to_host(self) -> object:
        return self.host

    @property
    def python_class(self) -> type:
        return type(self.host)

    def describe(self) -> str:
        return describe_object(self.host)

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        return template.constant(self.host, conversion, spec)

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        raise self.not_a_number(
            cx, role, "a helper that ends without `return` gives None" if self.host is None else None
        )

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        a, b = (type(None) if side.host is None else side.host for side in (left, right))
        if operation.symbol == "|" and isinstance(a, type | UnionType) and isinstance(b, type | UnionType):
            return HostObject(a | b)
        return None

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if symbol not in ("==", "!=") or not isinstance(self.host, _COMPARABLE):
            return None
        other = right if self is left else left
        if isinstance(other.host, _COMPARABLE):
            is_equal = bool(left.host == right.host or stand_ins.alike(left.host, right.host))
        elif other.host is MISSING and issubclass(other.python_class, tuple | int | float | np.generic):
            advice = "compare one of its attributes, such as `.value`"
            user_classes.warn_if_defined(cx, type(self.host), ["__eq__"], advice)
            is_equal = False
        else:
            return None
        return lift(cx, is_equal == (symbol == "=="), symbol)

    def identical(self, left: Symbolic, right: Symbolic) -> bool | None:
        if not isinstance(self.host, _COMPARABLE):
            return None
        return left.host is right.host or stand_ins.alike(left.host, right.host)

    def truth(self, cx: Translator) -> ir.Value:
        return known(self.host) if isinstance(self.host, _COMPARABLE) else super().truth(cx)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        return read_attribute(cx, self.host, name, spelling)

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        return cx.frames[-1].invoke(self.host, args, named)

    def length(self, cx: Translator) -> Symbolic:
        if isinstance(self.host, Sized):
            message = f"{self.describe()} cannot be used in a kernel"
            raise cx.error(code="bad-operand", message=message, hint=_USE_A_TABLE)
        return super().length(cx)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        hint = None
        if isinstance(self.host, list | dict):
            hint = _USE_A_TABLE
        elif hasattr(self.host, "__dlpack__"):
            hint = "pass it to the kernel as an argument"
        elif self.is_callable:
            hint = "a kernel cannot launch another: put the shared code in a plain function, and call that"
        raise self.not_subscriptable(cx, hint)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        if isinstance(self.host, str) and isinstance(item.host, str):
            return known(item.host in self.host)
        return super().contains(cx, item)

    def is_same(self, other: Symbolic) -> bool:
        a, b = self.host, other.host
        return a is b or (type(a) is type(b) and constant_key(a) == constant_key(b))


NONE = HostObject(None)


def read_attribute(cx: Translator, owner: object, name: str, spelling: str) -> Symbolic:
    """The value of a Python object's attribute."""
    if (found := find_attribute(cx, owner, name, spelling)) is MISSING:
        raise missing_attribute(cx, describe_object(owner), name)
    return lift(cx, found, spelling)


def find_attribute(cx: Translator, owner: object, name: str, spelling: str) -> object:
    """A Python object's attribute, or `MISSING`. The kernel depends on it, unless it is taken never to change."""
    stable = isinstance(owner, np.dtype | np.finfo | np.iinfo) or (
        isinstance(owner, ModuleType) and is_stable(owner.__name__)
    )
    if isinstance(owner, enum.Enum) and name in ("name", "value"):
        stable = user_classes.find_member(type(owner), name) is vars(enum.Enum)[name]
    try:
        return getattr(owner, name, MISSING) if stable else cx.dependencies.read(spelling, "attribute", owner, name)
    except Exception as error:
        raise cx.error(code="bad-attribute", message=f"`{spelling}` raised {type(error).__name__}: {error}") from error
