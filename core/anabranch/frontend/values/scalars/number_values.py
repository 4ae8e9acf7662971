"""Numbers as symbolic values. Their rules are in `frontend.numbers`."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch import dtypes, ir
from anabranch.frontend.memory import tables
from anabranch.frontend.model import stand_ins, user_classes
from anabranch.frontend.model.constant_keys import constant_key
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers import arithmetic, bits, comparison, halves, promotion
from anabranch.frontend.numbers.representation import (
    Number,
    Scalar,
    SubclassConstant,
    constant_integer,
    describe_number,
    original_of,
    plain,
    scalar,
    subclass_constant,
)
from anabranch.frontend.values.host_objects import HostObject, read_attribute
from anabranch.frontend.values.instances import Instance, own_member
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import Handler, Method
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator


class SymbolicNumber(Symbolic, host_types=[bool, int, float, np.generic]):
    """A bool, an integer or a float, whether constant or not. `number_value` makes one of any `Number`."""

    __slots__ = ("number",)

    def __init__(self, number: Number) -> None:
        self.number = number

    @classmethod
    def from_host(cls, cx: Translator, constant: float | np.generic, name: str) -> Symbolic | None:
        if not isinstance(constant, np.generic):
            is_plain = type(constant) in (bool, int, float)
            return SymbolicNumber(constant) if is_plain else SubclassNumber(subclass_constant(constant))
        if isinstance(constant, str):
            return None
        if not user_classes.is_built_in(type(constant)):
            advice = f"convert `{name}` outside the kernel, with np.{constant.dtype.name}(x)"
            user_classes.warn_if_defined(cx, type(constant), user_classes.NUMBER_METHODS, advice)
        dtype = tables.constant_dtype(cx, np.asarray(constant), name)
        type_ = ir.Type.F32 if dtypes.is_half(dtype) else promotion.stored_type(dtype)
        is_small = type_.loaded is not type_
        return SymbolicNumber(constant.item() if is_small else scalar(ir.Const(constant.item(), type_), weak=False))

    def to_host(self) -> object:
        number = self.number
        if not isinstance(number, Scalar):
            return original_of(number)
        return Sealed(self, self.python_class if number.weak else number.value.type.dtype.type)

    @property
    def python_class(self) -> type:
        if not isinstance(self.number, Scalar):
            return type(original_of(self.number))
        type_ = self.number.value.type
        return np.generic if not self.number.weak else float if type_.is_float else int if type_.is_integer else bool

    def describe(self) -> str:
        return describe_number(self.number)

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if isinstance(self.number, Scalar):
            return template.field(self.number.value, conversion, spec)
        return template.constant(original_of(self.number), conversion, spec)

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        if isinstance(self.number, int) and not cx.int_type.lowest <= self.number <= cx.int_type.highest:
            return None
        return keep(promotion.value_of(cx, self.number))

    @property
    def is_number(self) -> bool:
        return True

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        return self.number

    def constant_integer(self) -> int | None:
        return constant_integer(self.number)

    def unary(self, cx: Translator, operation: Operation) -> Symbolic:
        return number_value(arithmetic.UNARY[operation.symbol](cx, self.number, operation.literal))

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if isinstance(left, SymbolicNumber) and isinstance(right, SymbolicNumber) and operation.symbol != "@":
            return number_value(arithmetic.binary(cx, operation.symbol, left.number, right.number, operation.literal))
        return None

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if isinstance(left, SymbolicNumber) and isinstance(right, SymbolicNumber):
            return bool_value(comparison.compare(cx, symbol, left.number, right.number))
        return None

    def identical(self, left: Symbolic, right: Symbolic) -> bool | None:
        if isinstance(left, SymbolicNumber) and isinstance(right, SymbolicNumber):
            a, b = left.number, right.number
            if isinstance(a, bool) and isinstance(b, bool):
                return a is b
            # Both must have their classes, since a plain int may have been any member of an IntEnum.
            if isinstance(a, SubclassConstant) and isinstance(b, SubclassConstant):
                members: tuple[object, object] = (a.original, b.original)
                if any(isinstance(member, enum.Enum) for member in members):
                    return members[0] is members[1] or stand_ins.alike(*members)
        return None

    def truth(self, cx: Translator) -> ir.Value:
        return promotion.truth(cx, self.number)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name == "dtype":
            return HostObject(promotion.type_of(cx, self.number).dtype)
        if name == "real":
            return SymbolicNumber(_real(cx, self.number))
        if name == "imag":
            type, weak, _ = promotion.arithmetic_type(cx, self.number)
            return SymbolicNumber(scalar(ir.Const(0, type), weak))
        if name == "value" and self.python_class is int:
            hint = "an IntEnum that is passed or chosen at run time is its value: write int(x)"
        else:
            hint = "a number has `.dtype`, `.real`, `.imag`, `.item()`, `.view(dtype)` and `.astype(dtype)`"
        raise self.no_attribute(cx, name, hint)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        return Method(self, name, SCALAR_METHODS[name]) if name in SCALAR_METHODS else None

    def is_same(self, other: Symbolic) -> bool:
        if not isinstance(other, SymbolicNumber):
            return False
        a, b = self.number, other.number
        if isinstance(a, Scalar):
            return isinstance(b, Scalar) and a.value is b.value and a.weak == b.weak
        return a is b or (not isinstance(b, Scalar) and constant_key(original_of(a)) == constant_key(original_of(b)))


class SubclassNumber(Instance, SymbolicNumber):
    """A constant of the user's subclass of int or float, such as an `IntEnum`."""

    __slots__ = ()

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name == "dtype" and own_member(cx, self, name) is MISSING:
            return super().attribute(cx, name, spelling)
        return read_attribute(cx, self.to_host(), name, spelling)


def number_value(number: Number) -> SymbolicNumber:
    """The symbolic value of a number."""
    return SubclassNumber(number) if isinstance(number, SubclassConstant) else SymbolicNumber(number)


def bool_value(condition: ir.Value) -> SymbolicNumber:
    """The symbolic value of a condition."""
    return SymbolicNumber(scalar(condition))


def compare_as_numbers(cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic:
    """The result of a comparison whose operands must be real numbers."""
    return bool_value(
        comparison.compare(cx, symbol, left.as_number(cx, f"`{symbol}`"), right.as_number(cx, f"`{symbol}`"))
    )


def warn_if_subclass_is_lost(cx: Translator, number: Number) -> None:
    """Warn if choosing a number at run time loses it an operator, since only its value is kept."""
    if isinstance(number, SubclassConstant):
        cls = type(number.original)
        if name := user_classes.first_defined(cls, user_classes.NUMBER_METHODS):
            cx.warn(
                f"{describe_number(number)} that is chosen at run time keeps only its value, and not its own `{name}`; "
                f"convert it first, with {user_classes.base_of(cls).__name__}(x)"
            )


ZERO = SymbolicNumber(0)


def spelled_dtype(cx: Translator, dtype: Symbolic) -> np.dtype[Any]:
    """The dtype that a dtype, a scalar class or a name spells."""
    if not isinstance(dtype.host, np.dtype | type | str):
        raise cx.error(code="bad-operand", message=f"{dtype.describe()} is not a dtype", hint="write np.float32, say")
    return promotion.element_dtype(cx, dtype.host)


def cast(cx: Translator, dtype: Symbolic, x: Symbolic = ZERO, /) -> Symbolic:
    """The handler of `np.float32(x)` and its kin."""
    wanted = spelled_dtype(cx, dtype)
    if wanted.kind == "c":
        return cx.frames[-1].invoke(wanted.type, [x])
    if wanted.kind == "b" and issubclass(x.python_class, complex | np.complexfloating):
        return bool_value(x.truth(cx))
    return as_dtype(cx, x.as_number(cx, "a cast"), wanted)


def as_dtype(cx: Translator, number: Number, dtype: np.dtype[Any]) -> SymbolicNumber:
    """A number as it would be read from an array of a real dtype, once it had been stored there."""
    if dtypes.is_half(dtype):
        return SymbolicNumber(halves.from_bits(cx, halves.to_bits(cx, number, dtype), dtype))
    return number_value(promotion.cast(cx, number, promotion.stored_type(dtype)))


def view(cx: Translator, owner: SymbolicNumber, /, dtype: Symbolic) -> Symbolic:
    """The handler of `x.view(dtype)`, which keeps the bits."""
    value, wanted = promotion.value_of(cx, owner.number), spelled_dtype(cx, dtype)
    type = promotion.stored_type(wanted)
    if wanted.kind == "c":
        message = f"{owner.describe()} cannot be viewed as {wanted}"
        raise cx.error(code="bad-operand", message=message, hint="build it from its parts, with complex(x, y)")
    if type.bits != value.type.bits or type.bits < 32:
        raise cx.error(
            code="bad-operand",
            message=f"{owner.describe()} cannot be viewed as {wanted}: both must have 32 bits, or both 64",
            hint="cast it first, as in `np.float32(x).view(np.uint32)`",
        )
    return SymbolicNumber(scalar(cx.bitcast(value, cx.require(type)), weak=False))


def item(cx: Translator, owner: SymbolicNumber, /) -> Symbolic:
    """The handler of `x.item()`, which gives a Python number."""
    type, weak, _ = promotion.number_type(cx, owner.number)
    if weak:
        return owner
    return SymbolicNumber((promotion.to_python_float if type.is_float else promotion.to_python_int)(cx, owner.number))


def conjugate(cx: Translator, owner: SymbolicNumber, /) -> Symbolic:
    """The handler of `x.conjugate()`."""
    return SymbolicNumber(_real(cx, owner.number))


def _real(cx: Translator, number: Number) -> Number:
    """The real part of a real number, which makes an int of a bool."""
    return arithmetic.positive(cx, plain(number))


def bit_count(cx: Translator, owner: SymbolicNumber, /) -> Symbolic:
    return SymbolicNumber(bits.bit_count(cx, owner.number))


def bit_length(cx: Translator, owner: SymbolicNumber, /) -> Symbolic:
    return SymbolicNumber(bits.bit_length(cx, owner.number))


def is_integer(cx: Translator, owner: SymbolicNumber, /) -> Symbolic:
    return SymbolicNumber(bits.is_integer(cx, owner.number))


SCALAR_METHODS: dict[str, Handler] = {
    "conjugate": conjugate,
    "conj": conjugate,
    "view": view,
    "astype": lambda cx, owner, /, dtype: cast(cx, dtype, owner),
    "item": item,
    "bit_count": bit_count,
    "bit_length": bit_length,
    "is_integer": is_integer,
}
"""The methods that the language gives every number. Errors call each by its handler's name."""
