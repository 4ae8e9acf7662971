"""The maths functions that a kernel may call, from `math` and NumPy. To add a maths function, start here.

One that existing operations can express, as they do `np.square`, needs only a row in `FUNCTIONS`. One that needs an
opcode and a formula of its own is named in `_UNARY` or `_BINARY`, and docs/maths.md gives the other steps. One that
is best written in the kernel language goes in `number_functions`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers import arithmetic, bits
from anabranch.frontend.numbers.comparison import compare
from anabranch.frontend.numbers.promotion import (
    coerce,
    number_type,
    promote,
    real_type,
    to_float,
    to_numpy,
    to_python_int,
    truth,
    type_of,
    value_of,
)
from anabranch.frontend.numbers.representation import Number, Scalar, scalar
from anabranch.ir import Opcode, Type

NumberHandler: TypeAlias = Callable[..., Number]
"""Translates one function. It takes the `Emitter`, `cx`, and then the function's own parameters, each as a `Number`."""

_UNARY = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
)
_BINARY = "atan2 hypot copysign fmod pow"


def _apply(cx: Emitter, opcode: Opcode, *numbers: Number) -> Number:
    """Apply a function of real numbers. On Python numbers it gives a Python float."""
    constants = [to_float(cx, number) for number in numbers if not isinstance(number, Scalar)]
    if len(constants) == len(numbers):
        return _on_host(opcode.value, constants)
    common = real_type(cx, *numbers)
    return scalar(cx.op(opcode, *[coerce(cx, number, common.type) for number in numbers]), common.weak)


def _on_host(name: str, values: list[float]) -> float:
    """Compute a function of constants while compiling."""
    if hasattr(math, name) and name not in ("floor", "ceil", "trunc"):
        try:
            return float(getattr(math, name)(*values))
        except (ValueError, OverflowError):
            pass  # NumPy gives the infinity or the NaN
    with np.errstate(all="ignore"):
        return float(getattr(np, name)(*values))


def _of_math(cx: Emitter, number: Number) -> Number:
    """The number as `math` returns it: a Python float, except that float32 stays float32."""
    return scalar(number.value) if isinstance(number, Scalar) and number.value.type is Type.F64 else number


def _real(opcode: Opcode, finish: Callable[[Emitter, Number], Number]) -> NumberHandler:
    """The handler of a function that is one opcode. `finish` gives the result the type of `math` or of NumPy."""
    if opcode.value in _BINARY.split():
        return lambda cx, x, y, /: finish(cx, _apply(cx, opcode, x, y))
    return lambda cx, x, /: finish(cx, _apply(cx, opcode, x))


def _scaled(factor: float, finish: Callable[[Emitter, Number], Number]) -> NumberHandler:
    return lambda cx, x, /: finish(cx, arithmetic.binary(cx, "*", x, factor))


def _log(cx: Emitter, x: Number, base: Number | None = None, /) -> Number:
    result = _apply(cx, Opcode.LOG, x)
    return _of_math(cx, result if base is None else arithmetic.binary(cx, "/", result, _apply(cx, Opcode.LOG, base)))


def _hypot(cx: Emitter, x: Number, /, *rest: Number) -> Number:
    return _of_math(cx, functools.reduce(functools.partial(_apply, cx, Opcode.HYPOT), rest or (0.0,), x))


def rounded(cx: Emitter, opcode: Opcode, x: Number) -> Number:
    """The number rounded to a whole one of its own type."""
    return _apply(cx, opcode, x) if type_of(cx, x).is_float else x


def _to_int(opcode: Opcode) -> NumberHandler:
    """The handler of one of `math`'s roundings, which give a Python int."""
    return lambda cx, x, /: to_python_int(cx, rounded(cx, opcode, x))


def _to_whole(opcode: Opcode) -> NumberHandler:
    """The handler of one of NumPy's roundings, which keep the type."""
    return lambda cx, x, /: to_numpy(cx, rounded(cx, opcode, x))


def _classifier(
    on_host: Callable[[float], bool], emit: Callable[[Emitter, ir.Value, float], ir.Value]
) -> NumberHandler:
    def classify(cx: Emitter, x: Number, /) -> Number:
        if not isinstance(x, Scalar) or not x.value.type.is_float:
            return on_host(x if isinstance(x, float) else 0.0)
        return scalar(emit(cx, x.value, float(np.finfo(x.value.type.dtype).max)))

    return classify


def _signbit(cx: Emitter, x: Number, /) -> Number:
    signed = _apply(cx, Opcode.COPYSIGN, 1, x) if type_of(cx, x).is_float else x
    return scalar(compare(cx, "<", signed, 0))


def _sign(cx: Emitter, x: Number, /) -> Number:
    value = value_of(cx, arithmetic.positive(cx, x))
    zero_or_nan = cx.abs(value) if value.type.is_float else value
    not_positive = cx.select(cx.lt(value, 0), -1, zero_or_nan) if value.type not in (Type.U32, Type.U64) else value
    return scalar(cx.select(cx.gt(value, 0), 1, not_positive), weak=False)


def _extreme(is_least: bool, keeps_nan: bool) -> NumberHandler:
    def extreme(cx: Emitter, a: Number, b: Number, /) -> Number:
        if type_of(cx, a) is type_of(cx, b) is Type.BOOL:
            return arithmetic.binary(cx, "&" if is_least else "|", a, b)
        type = promote(cx, a, b).type
        x, y = coerce(cx, a, type), coerce(cx, b, type)
        if type.is_integer:
            return scalar(cx.min(x, y) if is_least else cx.max(x, y), weak=False)
        decisive = x if keeps_nan else y
        takes_first = cx.or_(cx.le(x, y) if is_least else cx.ge(x, y), cx.ne(decisive, decisive))
        return scalar(cx.select(takes_first, x, y), weak=False)

    return extreme


_minimum, _maximum = _extreme(is_least=True, keeps_nan=True), _extreme(is_least=False, keeps_nan=True)


def _clip(
    cx: Emitter,
    a: Number,
    a_min: Number | None = None,
    a_max: Number | None = None,
    *,
    min: Number | None = None,
    max: Number | None = None,
) -> Number:
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            raise cx.error(code="bad-call", message="`clip` takes `a_min` and `a_max`, or `min` and `max`, not both")
        a_min, a_max = min, max
    limits = [limit for limit in (a_min, a_max) if limit is not None]
    for limit in sorted(limits, key=lambda limit: number_type(cx, limit).weak):  # the three are promoted together
        common = promote(cx, a, limit)
        a = Scalar(coerce(cx, a, common.type), common.weak)
    type = type_of(cx, a)
    # As in NumPy, a Python int beyond the type's range limits nothing.
    if a_min is not None and not (type.is_integer and isinstance(a_min, int) and a_min < type.lowest):
        a = _maximum(cx, a, a_min)
    if a_max is not None and not (type.is_integer and isinstance(a_max, int) and a_max > type.highest):
        a = _minimum(cx, a, a_max)
    return to_numpy(cx, a)


def _where(cx: Emitter, condition: Number, a: Number, b: Number, /) -> Number:
    type = Type.BOOL if type_of(cx, a) is type_of(cx, b) is Type.BOOL else promote(cx, a, b).type
    return scalar(cx.select(truth(cx, condition), coerce(cx, a, type), coerce(cx, b, type)), weak=False)


def _fmod(cx: Emitter, a: Number, b: Number, /) -> Number:
    type = promote(cx, a, b).type
    if type.is_float:
        return to_numpy(cx, _apply(cx, Opcode.FMOD, a, b))
    x, y = coerce(cx, a, type), coerce(cx, b, type)
    arithmetic.check_divisor(cx, x, y)
    divisor = cx.select(cx.eq(y, -1), 1, y) if type.is_signed else y  # the lowest integer over -1 would overflow
    return scalar(cx.op(Opcode.REM, x, divisor), weak=False)


def _bitwise_count(cx: Emitter, x: Number, /) -> Number:
    arithmetic.require_integers(cx, "bitwise_count", x)
    return bits.bit_count(cx, x)


def _reciprocal(cx: Emitter, x: Number, /) -> Number:
    if type_of(cx, x).is_float:
        return to_numpy(cx, arithmetic.binary(cx, "/", 1, x))
    value = value_of(cx, arithmetic.positive(cx, x))
    arithmetic.check_divisor(cx, ir.Const(1, value.type), value)
    return scalar(cx.select(cx.eq(value_of(cx, arithmetic.absolute(cx, x)), 1), value, 0), weak=False)


def _float_power(cx: Emitter, x: Number, y: Number, /) -> Number:
    type = Type.F64 if Type.F64 in (type_of(cx, x), type_of(cx, y)) else cx.float_type
    return arithmetic.binary(cx, "**", Scalar(coerce(cx, x, type), False), Scalar(coerce(cx, y, type), False))


def _logical(opcode: Opcode) -> NumberHandler:
    return lambda cx, a, b, /: scalar(cx.op(opcode, truth(cx, a), truth(cx, b)))


def _real_functions() -> dict[object, NumberHandler]:
    handlers: dict[object, NumberHandler] = {}
    for name in f"{_UNARY} {_BINARY}".split():
        if hasattr(math, name):
            handlers[getattr(math, name)] = _real(Opcode(name), _of_math)
        if hasattr(np, name) and name != "pow":
            handlers[getattr(np, name)] = _real(Opcode(name), to_numpy)
    for opcode in (Opcode.FLOOR, Opcode.CEIL, Opcode.TRUNC):
        handlers[getattr(math, opcode.value)] = _to_int(opcode)
        handlers[getattr(np, opcode.value)] = _to_whole(opcode)
    for name, test in (
        ("isnan", lambda cx, x, largest: cx.ne(x, x)),
        ("isinf", lambda cx, x, largest: cx.gt(cx.abs(x), largest)),
        ("isfinite", lambda cx, x, largest: cx.le(cx.abs(x), largest)),
    ):
        handlers[getattr(math, name)] = handlers[getattr(np, name)] = _classifier(getattr(math, name), test)
    return handlers


FUNCTIONS: dict[object, NumberHandler] = {
    **_real_functions(),
    math.log: _log,
    math.hypot: _hypot,
    math.fabs: _real(Opcode.ABS, _of_math),
    math.degrees: _scaled(180 / math.pi, _of_math),
    math.radians: _scaled(math.pi / 180, _of_math),
    np.fabs: _real(Opcode.ABS, to_numpy),
    np.rint: _real(Opcode.RINT, to_numpy),
    **dict.fromkeys((np.degrees, np.rad2deg), _scaled(180 / math.pi, to_numpy)),
    **dict.fromkeys((np.radians, np.deg2rad), _scaled(math.pi / 180, to_numpy)),
    np.square: lambda cx, x, /: to_numpy(cx, arithmetic.binary(cx, "*", x, x)),
    np.reciprocal: _reciprocal,
    np.float_power: _float_power,
    np.fix: _to_whole(Opcode.TRUNC),
    np.isposinf: _classifier(math.inf.__eq__, lambda cx, x, largest: cx.gt(x, largest)),
    np.isneginf: _classifier((-math.inf).__eq__, lambda cx, x, largest: cx.lt(x, -largest)),
    np.fmod: _fmod,
    np.sign: _sign,
    np.signbit: _signbit,
    np.minimum: _minimum,
    np.maximum: _maximum,
    np.fmin: _extreme(is_least=True, keeps_nan=False),
    np.fmax: _extreme(is_least=False, keeps_nan=False),
    np.clip: _clip,
    np.where: _where,
    np.bitwise_count: _bitwise_count,
    np.logical_and: _logical(Opcode.AND),
    np.logical_or: _logical(Opcode.OR),
    np.logical_xor: _logical(Opcode.XOR),
    np.logical_not: lambda cx, x, /: scalar(cx.not_(truth(cx, x))),
}
"""The handler of each maths function."""
