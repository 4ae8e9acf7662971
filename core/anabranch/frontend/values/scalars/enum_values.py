"""Members of enums that are chosen at run time.

One of an enum of numbers or of flags is held as its value. Any other is held as its position among the members, in a
`Choice`. Their attributes are tables of the members' attributes.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from anabranch import ir
from anabranch.frontend.model import enums, user_classes
from anabranch.frontend.model.constant_keys import constant_key
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.numbers import arithmetic, comparison, promotion
from anabranch.frontend.numbers.representation import FALSE, Number, known, plain, scalar
from anabranch.frontend.values.host_objects import HostObject, read_attribute
from anabranch.frontend.values.instances import Instance
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import BoundMethod
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, bool_value
from anabranch.frontend.values.symbolic import Named, Operation, Symbolic, Translator, lift

_BITWISE = {"__or__": "|", "__and__": "&", "__xor__": "^"}


class ConstantMember(Instance, HostObject, host_types=[enum.Enum]):
    """A member that is known while compiling, of an enum that is not one of numbers."""

    @classmethod
    def from_host(cls, cx: Translator, constant: object, name: str) -> Symbolic:
        return ConstantMember(constant)

    def truth(self, cx: Translator) -> ir.Value:
        return known(self.host)

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        cls, zero = self.python_class, SymbolicNumber(0)
        return (member_of(cls, zero) if enums.is_valued(cls) else Choice(enums.members_of(cls), zero)).unify(cx, other)


class Choice(Instance):
    """One of several objects that a kernel only names: the members of an enum, or their names, say."""

    def __init__(self, options: tuple[Any, ...], position: Symbolic) -> None:
        self.options = options
        self.position = position

    @property
    def python_class(self) -> type:
        return type(self.options[0])

    def describe(self) -> str:
        return f"{super().describe()} that is chosen at run time"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if isinstance(self.options[0], enum.Enum) and all(type(each.value) in (int, float) for each in self.options):
            return _as_call(cx, template, self)
        return super().format(cx, template, conversion, spec)

    def satisfies(self, cx: Translator, test: Callable[[Any], object]) -> ir.Value:
        """The truth of a test of the option that is chosen."""
        passed = [at for at, option in enumerate(self.options) if test(option)]
        if len(passed) in (0, len(self.options)):
            return known(passed)
        return functools.reduce(cx.or_, [_equal(cx, self.position.as_number(cx), at) for at in passed])

    def matches(self, cx: Translator, other: Symbolic, test: Callable[[Any, Any], object]) -> ir.Value:
        """The truth of `==` or `is`, with a constant or another choice."""
        if not isinstance(other, Choice):
            return self.satisfies(cx, lambda option: test(option, other.host))
        position = self.position.as_number(cx)
        if isinstance(self.options[0], enum.Enum) and self.parts_of(other) and self.options == self._members:
            return _equal(cx, position, other.position.as_number(cx))
        cases = [
            cx.and_(_equal(cx, position, at), other.satisfies(cx, functools.partial(test, option)))
            for at, option in enumerate(self.options)
        ]
        return functools.reduce(cx.or_, cases)

    @property
    def _members(self) -> tuple[Any, ...]:
        return enums.members_of(self.python_class)

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        other = right if self is left else left
        if symbol not in ("==", "!=") or (other.host is MISSING and not (isinstance(other, Choice) or other.is_number)):
            return None
        equal = self.matches(cx, other, lambda a, b: enums.is_same(a, b) or (b is not MISSING and a == b))
        return bool_value(equal if symbol == "==" else cx.not_(equal))

    def truth(self, cx: Translator) -> ir.Value:
        return self.satisfies(cx, bool)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        return _attribute(cx, self, self.options, self.position, name, spelling)

    @property
    def parts(self) -> Sequence[Symbolic]:
        return (self.position,)

    @property
    def structure(self) -> object:
        return constant_key(self.options)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return Choice(self.options, parts[0])

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        if isinstance(other, Choice):
            same = len(other.options) == len(self.options) and all(map(enums.is_same, self.options, other.options))
            return other.parts if same else None
        at = next((at for at, option in enumerate(self.options) if enums.is_same(option, other.host)), None)
        return None if at is None else (SymbolicNumber(at),)


class Member(Symbolic):
    """A mixin for a member of an enum of numbers or of flags."""

    kind: type
    value: SymbolicNumber

    @property
    def python_class(self) -> type:
        return self.kind

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name == "value" and enums.holds_its_value(self.kind):
            return self.value
        if not hasattr(self.kind, name) and name == "dtype":
            return super().attribute(cx, name, spelling)
        if not issubclass(self.kind, enum.Flag):
            members = enums.members_of(self.kind)
            return _attribute(
                cx, self, members, position_of(cx, self.value, list(map(enums.value_of, members))), name, spelling
            )
        member = user_classes.own_member(cx, self.kind, name)
        if isinstance(member, FunctionType):
            return BoundMethod(member, self)
        if (getter := user_classes.getter_of(member)) is not None:
            return cx.frames[-1].invoke(getter, [self])
        raise self.no_attribute(cx, name, "flags that are chosen at run time have `.value`, and your own methods")

    def intercept(self, cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic | None:
        if isinstance(function, FunctionType) and user_classes.is_of_enum(function):
            return self.as_flags(cx, function.__name__, args)
        return super().intercept(cx, function, args, named)

    def as_flags(self, cx: Translator, method: str, args: list[Symbolic]) -> Symbolic | None:
        """The result of a special method of `Flag`, if all its arguments are flags of this class."""
        bits = [parts[0].as_number(cx) for parts in map(self.parts_of, args) if parts]
        if len(bits) < len(args) or not issubclass(self.kind, enum.Flag):
            return None
        if method == "__invert__":
            method, bits = "__and__", [arithmetic.invert(cx, bits[0]), enums.value_of(~self.kind(0))]
        if method in _BITWISE:
            return member_of(self.kind, SymbolicNumber(arithmetic.binary(cx, _BITWISE[method], bits[0], bits[1])))
        if method == "__contains__":
            return bool_value(_equal(cx, arithmetic.binary(cx, "&", bits[0], bits[1]), bits[1]))
        return bool_value(promotion.truth(cx, bits[0])) if method == "__bool__" else None

    @property
    def parts(self) -> Sequence[Symbolic]:
        return (self.value,)

    @property
    def structure(self) -> object:
        return self.kind

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        assert isinstance(parts[0], SymbolicNumber)
        return member_of(self.kind, parts[0])

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        if not enums.is_same(self.kind, other.python_class):
            return None
        return other.parts if isinstance(other, Member) else (SymbolicNumber(enums.value_of(other.to_host())),)

    def is_same(self, other: Symbolic) -> bool:
        return isinstance(other, Member) and other.kind is self.kind and self.value.is_same(other.value)


class _NumberMember(Member, SymbolicNumber):
    """A member of an enum of numbers. Its operators are those of a plain number."""

    def __init__(self, kind: type, value: SymbolicNumber) -> None:
        super().__init__(value.number)
        self.kind, self.value = kind, value

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        method = f"__{user_classes.ARITHMETIC[operation.symbol]}__"
        return self.as_flags(cx, method, [left, right]) or super().binary(cx, operation, left, right)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        found = self.as_flags(cx, "__contains__", [self, item])
        return super().contains(cx, item) if found is None else found.truth(cx)


class _Flags(Member, Instance):
    """A member of a `Flag` that is no int."""

    def __init__(self, kind: type, value: SymbolicNumber) -> None:
        self.kind, self.value = kind, value

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        return _as_call(cx, template, self)

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if symbol not in ("==", "!="):
            return None
        others = self.parts_of(right if self is left else left)
        equal = _equal(cx, self.value.number, others[0].as_number(cx)) if others else FALSE
        return bool_value(equal if symbol == "==" else cx.not_(equal))


def member_of(kind: type, value: SymbolicNumber) -> Member:
    """The member with this value, of an enum of numbers or of flags."""
    return _NumberMember(kind, value) if issubclass(kind, int | float) else _Flags(kind, value)


def common_member(numbers: Sequence[Symbolic]) -> Member | None:
    """A member of the enum that all these numbers are members of, if there is one."""
    kind = numbers[0].python_class
    if not isinstance(kind, enum.EnumType) or not all(enums.is_same(kind, each.python_class) for each in numbers):
        return None
    first = numbers[0]
    return member_of(kind, SymbolicNumber(plain(first.number))) if isinstance(first, SymbolicNumber) else None


def identical(cx: Translator, left: Symbolic, right: Symbolic) -> ir.Value | None:
    """The truth of `is`, if an operand is a member that is chosen at run time."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice) and isinstance(one.options[0], enum.Enum):
            return one.matches(cx, other, enums.is_same)
        if isinstance(one, Member):
            if others := one.parts_of(other):
                return _equal(cx, one.value.number, others[0].as_number(cx))
            # A plain number may have been any member of an IntEnum.
            return None if one.is_number and other.python_class in (int, float) else FALSE
    return None


def position_of(cx: Translator, value: Symbolic, values: Sequence[float], otherwise: int = 0) -> SymbolicNumber:
    """The position of a number among several, or `otherwise` if it is none of them."""
    number, position = value.as_number(cx), promotion.value_of(cx, otherwise)
    for at, each in enumerate(values):
        position = cx.select(_equal(cx, number, each), promotion.value_of(cx, at), position)
    return SymbolicNumber(scalar(position))


def _attribute(
    cx: Translator, owner: Symbolic, options: Sequence[object], position: Symbolic, name: str, spelling: str
) -> Symbolic:
    """An attribute of the option at a position."""
    found = [read_attribute(cx, option, name, spelling) for option in options]
    hosts = tuple([each.host for each in found])
    if not found:
        raise owner.no_attribute(cx, name, "export the module again, so that it holds all the members of the enum")
    if all(
        isinstance(host, MethodType) and host.__self__ is option for host, option in zip(hosts, options, strict=True)
    ):
        (function, *others) = {host.__func__ for host in hosts if isinstance(host, MethodType)}
        if not others:
            return BoundMethod(function, owner)
    if all(each.is_same(found[0]) for each in found):
        return found[0]
    if all(type(each) is HostObject for each in found):
        return Choice(hosts, position)
    return lift(cx, tuple(found), spelling).subscript(cx, position, spelling)


def _as_call(cx: Translator, template: Template, member: Symbolic) -> str:
    """The piece of a template that shows a member as `Colour(2)`, since a run-time field holds only a number."""
    value = member.attribute(cx, "value", template.spelling)
    return f"{escape(member.python_class.__name__)}({value.format(cx, template)})"


def _equal(cx: Translator, a: Number, b: Number) -> ir.Value:
    return comparison.compare(cx, "==", a, b)
