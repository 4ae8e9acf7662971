"""The types of numbers: how they combine, and how one becomes another."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from anabranch import dtypes, ir
from anabranch.errors import UnsupportedError
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.representation import FALSE, TRUE, Integer, Number, Scalar, describe_number, scalar
from anabranch.ir import Type


class NumberType(NamedTuple):
    """A number's type, as `Scalar` records it."""

    type: Type
    weak: bool
    provisional: bool = False


BOOL = NumberType(Type.BOOL, True)


def type_of(cx: Emitter, number: Number) -> Type:
    """The IR type that holds a number."""
    if isinstance(number, Scalar):
        return number.value.type
    return Type.BOOL if isinstance(number, bool) else cx.int_type if isinstance(number, int) else cx.float_type


def number_type(cx: Emitter, number: Number) -> NumberType:
    return NumberType(type_of(cx, number), not isinstance(number, Scalar) or number.weak)


def arithmetic_type(cx: Emitter, number: Number) -> NumberType:
    """A number's type as an operand of arithmetic, where a bool counts as an int."""
    own = number_type(cx, number)
    return NumberType(cx.int_type, True) if own.type is Type.BOOL else own


def promote(cx: Emitter, a: Number, b: Number) -> NumberType:
    """The type of arithmetic on two numbers."""
    x, y = arithmetic_type(cx, a), arithmetic_type(cx, b)
    if x == y:
        return x
    if x.type.is_float != y.type.is_float:
        real, whole = (x, y) if x.type.is_float else (y, x)
        return real if whole.weak else NumberType(Type.F64 if real.type is Type.F64 else cx.float_type, False)
    if x.weak != y.weak:
        return y if x.weak else x
    if x.type.is_signed == y.type.is_signed:
        return x if x.type.bits > y.type.bits else y
    if Type.U64 in (x.type, y.type):
        raise _no_common_integer(cx, a, b)
    return NumberType(cx.require(Type.I64, "mixing int32 and uint32"), False)


def real_type(cx: Emitter, *numbers: Number) -> NumberType:
    """The type in which a function of real numbers is computed."""
    types = [arithmetic_type(cx, number) for number in numbers]
    if any(own.type.is_float for own in types):
        return promote(cx, numbers[0], numbers[-1])
    return NumberType(cx.float_type, all(own.weak for own in types))


def join(cx: Emitter, a: Number, b: Number) -> NumberType:
    """The type of a number that may be either of two."""
    x, y = type_of(cx, a), type_of(cx, b)
    if x is y is Type.BOOL:
        return BOOL
    if x.is_float or y.is_float:
        return promote(cx, a, b)
    if is_provisional(a, b):
        return NumberType(cx.int_type, True, True)
    for number, other in ((a, b), (b, a)):
        if isinstance(other, Scalar) and not other.weak:
            if not isinstance(number, Scalar) or not number.weak:
                return promote(cx, a, b)
            if number.provisional:
                cx.retypings += 1
                return promote(cx, a, b)
            if other.value.type is Type.U64:
                if not _is_unsigned_choice(number.value):
                    raise _no_common_integer(cx, a, b)
                return NumberType(Type.U64, False)
    return NumberType(cx.int_type, True)


def is_provisional(*numbers: Number) -> bool:
    """Whether these are provisional ints, with nothing else but constants."""
    flags = [number.provisional for number in numbers if isinstance(number, Scalar)]
    return bool(flags) and all(flags)


def _is_unsigned_choice(value: ir.Value) -> bool:
    """Whether this is a bool, or the result of branches that each gave a constant that is not negative."""
    return value.type is Type.BOOL or (isinstance(value, ir.Variable) and (value.bounds or (-1,))[0] >= 0)


def _no_common_integer(cx: Emitter, a: Number, b: Number) -> Exception:
    return cx.error(
        code="mixed-signedness",
        message=f"no integer type holds both {describe_number(a)} and {describe_number(b)}",
        hint="cast one of them, with np.uint64(...) or np.int64(...)",
    )


def coerce(cx: Emitter, number: Number, type: Type) -> ir.Value:
    """The number as an operand of the type that promotion chose. A constant must fit."""
    if isinstance(number, Scalar):
        return cx.convert(number.value, type)
    if type.is_integer and not type.lowest <= number <= type.highest:
        raise _does_not_fit(cx, number, type)
    return ir.Const(to_float(cx, number) if type.is_float else number, type)


def require_integer(cx: Emitter, number: Number, role: str) -> Integer:
    """The number itself, unless it is a float. `role` names what needs an integer, for the error."""
    if type_of(cx, number).is_float:
        raise cx.error(
            code="bad-operand",
            message=f"{role} needs an integer, not {describe_number(number)}",
            hint="convert it with int(x), or divide with `//` instead of `/`",
        )
    return number if isinstance(number, Scalar) else int(number)


def value_of(cx: Emitter, number: Number) -> ir.Value:
    """The number as an IR value of its own type."""
    return coerce(cx, number, type_of(cx, number))


def to_float(cx: Emitter, constant: float) -> float:
    try:
        return float(constant)
    except OverflowError:
        raise _does_not_fit(cx, constant, Type.F64) from None


def _does_not_fit(cx: Emitter, constant: float, type: Type) -> Exception:
    shown = f"the constant {constant}" if abs(constant) < 1 << 128 else "this constant"
    return cx.error(
        code="constant-out-of-range",
        message=f"{shown} does not fit in {type.value}",
        hint="cast the other operand to a type that holds it, or cast the constant to wrap it",
    )


def truth(cx: Emitter, number: Number) -> ir.Value:
    """The number as a condition."""
    if isinstance(number, Scalar):
        return cx.convert(number.value, Type.BOOL)
    return TRUE if number else FALSE


def stored(cx: Emitter, number: Number, element: Type) -> ir.Value:
    """The value that puts the number into an element: integers wrap, and floats truncate and saturate."""
    if element is Type.BOOL:
        return truth(cx, number)
    if element.is_float:
        return coerce(cx, number, element)
    if not isinstance(number, Scalar):
        return ir.Const(_constant_integer(cx, number, element), element.loaded)
    if not number.value.type.is_float:
        return cx.convert(number.value, element.loaded)
    whole = cx.saturate(number.value, element.loaded)
    return whole if element.loaded is element else cx.min(cx.max(whole, element.lowest), element.highest)


def _constant_integer(cx: Emitter, constant: float, type: Type) -> float:
    if isinstance(constant, float):
        return 0 if math.isnan(constant) else int(min(max(constant, type.lowest), type.highest))
    if not Type.I64.lowest <= constant <= Type.U64.highest:
        raise _does_not_fit(cx, constant, type)
    return type.coerce(constant)


def cast(cx: Emitter, number: Number, type: Type) -> Number:
    """Convert a number, as `np.float32(x)` and its kin do. An 8- or 16-bit type gives a Python int."""
    value = stored(cx, number, cx.require(type) if type.bits == 64 else type)
    if type.loaded is type:
        return scalar(value, weak=False)
    if isinstance(value, ir.Const):
        return type.coerce(value.value)
    if not type_of(cx, number).is_float:
        value = cx.add(cx.and_(cx.sub(value, type.lowest), (1 << type.bits) - 1), type.lowest)
    return scalar(cx.convert(value, cx.int_type))


def to_python_int(cx: Emitter, number: Number) -> Number:
    return int(number) if isinstance(number, int) else scalar(stored(cx, number, cx.int_type))


def to_python_float(cx: Emitter, number: Number) -> Number:
    if not isinstance(number, Scalar):
        return to_float(cx, number)
    return scalar(cx.convert(number.value, Type.F64 if number.value.type is Type.F64 else cx.float_type))


def to_numpy(cx: Emitter, number: Number) -> Number:
    """The NumPy scalar that a NumPy function makes of its result."""
    return scalar(value_of(cx, number), weak=False)


def element_dtype(cx: Emitter, dtype: np.dtype[Any] | type | str) -> np.dtype[Any]:
    """The dtype that a dtype, a scalar class or a name spells. Python's classes give the kernel's own types."""
    if dtype is int or dtype is float:
        return cx.int_type.dtype if dtype is int else cx.float_type.dtype
    if dtype is complex:
        return complex_dtype(cx.float_type)
    try:
        return dtypes.resolve(dtype)
    except UnsupportedError as refusal:
        raise cx.error(code="unsupported-type", message=refusal.message, hint=refusal.hint) from None


def complex_dtype(part: Type) -> np.dtype[Any]:
    """The complex dtype whose parts have this type."""
    return np.dtype(np.complex128 if part is Type.F64 else np.complex64)


@functools.cache
def stored_type(dtype: np.dtype[Any]) -> Type:
    """The type of the memory that holds a dtype: that of a half's bits, or of a complex number's parts."""
    return Type.of(dtypes.stored_as(dtype)[0])


def require_dtype(cx: Emitter, dtype: np.dtype[Any], subject: str) -> Type:
    """The `stored_type` of a dtype. Raises `UnsupportedError` if the device has no memory of it."""
    type = stored_type(dtype)
    return cx.require(type, subject if type.dtype == dtype else f"{subject} is {dtype}, which")
