"""The class of an enum as a value: `Colour(x)`, `Colour["RED"]`, `len(Colour)` and loops over it."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

from anabranch import ir
from anabranch.frontend.model import enums, user_classes
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.numbers import arithmetic, comparison, promotion
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.scalars.enum_values import Choice, member_of, position_of
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift


class _EnumClass(HostObject, host_types=[enum.EnumType]):
    """An enum, which is also the sequence of its members."""

    host: Any

    @classmethod
    def from_host(cls, cx: Translator, constant: object, name: str) -> Symbolic:
        return _EnumClass(constant)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        return [lift(cx, member, self.host.__name__) for member in enums.members_of(self.host)]

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(len(enums.members_of(self.host)))

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        return SymbolicTuple(self.iterate(cx)).contains(cx, item)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        member = getattr(self.host, index.host, None) if isinstance(index.host, str) else None
        if not isinstance(member, self.host):
            hint = f"`{spelling}[name]` needs a constant string; `{spelling}(x)` finds a member by its value"
            raise cx.error(code="bad-subscript", message=f"`{spelling}` has no such member", hint=hint)
        return lift(cx, member, spelling)


def look_up(cx: Translator, cls: Any, args: list[Symbolic], named: Named) -> Symbolic:
    """The member of an enum that has a value. If there is none, a constant is an error and any other value a fault."""
    if len(args) != 1 or named:
        raise cx.error(code="bad-call", message=f"`{cls.__name__}` takes the value of one of its members")
    (value,) = args
    if enums.is_same(value.python_class, cls):
        return value
    if isinstance(value.host, str) or (isinstance(value, SymbolicNumber) and not isinstance(value.number, Scalar)):
        if (member := _constant_member(cls, value.to_host())) is not None:
            return lift(cx, member, cls.__name__)
        if not value.is_number:
            raise cx.error(code="bad-call", message=f"{value.host!r} is not a valid {cls.__name__}")
    if user_classes.first_defined(cls, ["_missing_"]):
        message = f"a kernel cannot run `{cls.__name__}._missing_`"
        raise cx.error(code="unsupported-call", message=message, hint="choose among the members with `if`")
    number = value.as_number(cx, f"`{cls.__name__}`")
    if issubclass(cls, enum.Flag):
        return _flags(
            cx, cls, SymbolicNumber(promotion.to_python_int(cx, promotion.require_integer(cx, number, "a flag")))
        )
    members = enums.members_of(cls)
    values = [member.value for member in members]
    if not values or not all(isinstance(each, int | float) for each in values):
        message = f"the values of `{cls.__name__}` are not all numbers, so a kernel cannot look one up"
        raise cx.error(code="bad-call", message=message, hint="index a tuple of its members")
    tests = [comparison.compare(cx, "==", number, each) for each in values]
    _require(cx, cls, functools.reduce(cx.or_, tests), value)
    if not enums.is_valued(cls):
        return Choice(members, position_of(cx, value, values))
    if not enums.holds_its_value(cls):
        return lift(cx, members, cls.__name__).subscript(cx, position_of(cx, value, values), cls.__name__)
    converted = promotion.to_python_int if issubclass(cls, int) else promotion.to_python_float
    return member_of(cls, SymbolicNumber(converted(cx, number)))


def _constant_member(cls: Any, value: object) -> object:
    try:
        found = [member for member in enums.members_of(cls) if member.value == value]
        return found[0] if found else cls(value)
    except (TypeError, ValueError):
        return None


def _flags(cx: Translator, cls: Any, value: SymbolicNumber) -> Symbolic:
    """The flags with these bits. A negative number, which Python reads as a complement, is a fault."""
    boundary = inspect.getattr_static(cls, "_boundary_")
    every = functools.reduce(operator.or_, map(enums.value_of, cls.__members__.values()), 0)
    known = arithmetic.binary(cx, "&", value.number, every)
    if boundary in (enum.KEEP, enum.CONFORM):
        _require(cx, cls, comparison.compare(cx, ">=", value.number, 0), value)
    else:
        _require(cx, cls, comparison.compare(cx, "==", value.number, known), value)
    return member_of(cls, SymbolicNumber(known) if boundary is enum.CONFORM else value)


def _require(cx: Translator, cls: type, condition: ir.Value, value: Symbolic) -> None:
    if cx.checked:
        shown = promotion.value_of(cx, value.as_number(cx))
        text = f"ValueError: {{}} is not a valid {escape(cls.__name__)}"
        cx.check(condition, ir.Site("raise", text, cx.user_location, builtin="ValueError"), [shown])
