"""Python's arithmetic and bitwise operators on numbers."""

from __future__ import annotations

import math

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers import python_constants
from anabranch.frontend.numbers.promotion import (
    arithmetic_type,
    coerce,
    is_provisional,
    promote,
    real_type,
    to_python_float,
    type_of,
)
from anabranch.frontend.numbers.representation import Number, Scalar, describe_number, scalar
from anabranch.ir import Opcode, Type

_PLAIN = {"+": Opcode.ADD, "-": Opcode.SUB, "*": Opcode.MUL, "&": Opcode.AND, "|": Opcode.OR, "^": Opcode.XOR}
_BITWISE = ("&", "|", "^", "<<", ">>")


def binary(cx: Emitter, symbol: str, a: Number, b: Number, literal: bool = False) -> Number:
    """The result of `a symbol b`. `literal` says that the source mentions no variable."""
    if symbol in _BITWISE:
        require_integers(cx, symbol, a, b)
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        folded = python_constants.fold(cx, symbol, a, b, literal)
        if folded is not None:
            return folded
    if symbol in ("&", "|", "^") and type_of(cx, a) is type_of(cx, b) is Type.BOOL:
        return scalar(cx.op(_PLAIN[symbol], coerce(cx, a, Type.BOOL), coerce(cx, b, Type.BOOL)))
    if symbol == "**" and isinstance(b, int) and b < 0 and arithmetic_type(cx, a) == (cx.int_type, True, False):
        a = to_python_float(cx, a)
    common = real_type(cx, a, b) if symbol == "/" else promote(cx, a, b)
    value = _operate(cx, symbol, coerce(cx, a, common.type), coerce(cx, b, common.type))
    if common.type.is_integer and is_provisional(a, b):
        return Scalar(value, True, provisional=True)
    return scalar(value, common.weak)


def negative(cx: Emitter, a: Number, literal: bool = False) -> Number:
    if not isinstance(a, Scalar):
        return -a if isinstance(a, float) else python_constants.wrap(cx, -a, (a,), literal)
    return scalar(cx.neg(coerce(cx, a, arithmetic_type(cx, a).type)), a.weak)


def positive(cx: Emitter, a: Number, literal: bool = False) -> Number:
    """The result of `+a`, which makes an int of a bool."""
    return scalar(coerce(cx, a, cx.int_type)) if type_of(cx, a) is Type.BOOL else a


def invert(cx: Emitter, a: Number, literal: bool = False) -> Number:
    if type_of(cx, a) is Type.BOOL:
        raise cx.error(
            code="bad-operand",
            message="`~` on a bool means different things to Python and NumPy",
            hint="write `not x`, or `~int(x)`",
        )
    require_integers(cx, "~", a)
    return scalar(cx.not_(a.value), a.weak) if isinstance(a, Scalar) else ~int(a)


def absolute(cx: Emitter, a: Number, literal: bool = False) -> Number:
    a = positive(cx, a)
    if not isinstance(a, Scalar):
        return abs(a) if isinstance(a, float) else python_constants.wrap(cx, abs(a), (a,), literal)
    return scalar(cx.abs(a.value), a.weak) if a.value.type.is_float or a.value.type.is_signed else a


UNARY = {"-": negative, "+": positive, "~": invert, "abs": absolute}
"""The operators of one operand, by their symbols."""


def check_divisor(cx: Emitter, a: ir.Value, b: ir.Value) -> None:
    """Emit the check that an integer is not divided by zero."""
    if cx.checked and not (isinstance(b, ir.Const) and b.value):
        cx.fault_unless(cx.ne(b, 0), "division", "integer division of {} by zero", [a])


def require_integers(cx: Emitter, symbol: str, *numbers: Number) -> None:
    for number in numbers:
        if type_of(cx, number).is_float:
            raise cx.error(
                code="bad-operand",
                message=f"`{symbol}` takes integers, not {describe_number(number)}",
                hint="convert it with int(x), or take its bits with x.view(np.uint32)",
            )


def _operate(cx: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if symbol in _PLAIN:
        return cx.op(_PLAIN[symbol], a, b)
    if symbol == "/":
        return cx.div(a, b)
    if symbol == "**":
        return _float_power(cx, a, b) if a.type.is_float else _integer_power(cx, a, b)
    if symbol in ("<<", ">>"):
        return _shift(cx, Opcode.SHL if symbol == "<<" else Opcode.SHR, a, b)
    if a.type.is_float:
        return _float_division(cx, symbol, a, b)
    check_divisor(cx, a, b)
    return cx.op(Opcode.FLOORDIV if symbol == "//" else Opcode.MOD, a, b)


def _shift(cx: Emitter, opcode: Opcode, a: ir.Value, count: ir.Value) -> ir.Value:
    bits = a.type.bits
    if isinstance(count, ir.Const) and 0 <= count.value < bits:
        return cx.op(opcode, a, count)
    in_range = cx.and_(cx.le(0, count), cx.lt(count, bits)) if a.type.is_signed else cx.lt(count, bits)
    if opcode is Opcode.SHR and a.type.is_signed:
        return cx.shr(a, cx.select(in_range, count, bits - 1))
    return cx.select(in_range, cx.op(opcode, a, count), 0)


def _float_division(cx: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Emit `//` or `%` on floats, with NumPy's rounding, signed zeros and NaNs."""
    cx.exact = True
    remainder = cx.op(Opcode.FMOD, a, b)
    inexact = cx.ne(remainder, 0)
    wrong_sign = cx.and_(inexact, cx.xor(cx.lt(b, 0), cx.lt(remainder, 0)))
    if symbol == "%":
        floored = cx.select(wrong_sign, cx.add(remainder, b), remainder)
        result = cx.select(inexact, floored, cx.op(Opcode.COPYSIGN, 0, b))
    else:
        ratio = cx.div(a, b)
        quotient = cx.div(cx.sub(a, remainder), b)
        quotient = cx.select(wrong_sign, cx.sub(quotient, 1), quotient)
        below = cx.op(Opcode.FLOOR, quotient)
        nearest = cx.select(cx.gt(cx.sub(quotient, below), 0.5), cx.add(below, 1), below)
        signed = cx.select(cx.ne(quotient, 0), nearest, cx.op(Opcode.COPYSIGN, 0, ratio))
        result = cx.select(cx.eq(b, 0), ratio, signed)
    cx.exact = False
    return result


def _multiply_out(cx: Emitter, base: ir.Value, exponent: int) -> ir.Value:
    """Emit a constant power as squarings and products."""
    if exponent == 0:
        return ir.Const(1, base.type)
    result = base
    for bit in bin(exponent)[3:]:
        result = cx.mul(result, result)
        if bit == "1":
            result = cx.mul(result, base)
    return result


def _float_power(cx: Emitter, base: ir.Value, exponent: ir.Value) -> ir.Value:
    if isinstance(exponent, ir.Const):
        power = exponent.value
        # Longer products stray past the error allowed to `pow`, and their reciprocals lose the subnormal results.
        if power in (range(-16, 17) if cx.math == "fast" else range(-1, 5)):
            product = _multiply_out(cx, base, abs(int(power)))
            return cx.div(1, product) if power < 0 else product
        if power == 0.5:
            root = cx.op(Opcode.SQRT, base)
            if cx.math == "fast" or "ieee-specials" not in cx.target.capabilities:
                return root
            return cx.select(cx.eq(base, -math.inf), math.inf, cx.abs(root))  # where `pow` and `sqrt` differ
    return cx.op(Opcode.POW, base, exponent)


def _integer_power(cx: Emitter, base: ir.Value, exponent: ir.Value) -> ir.Value:
    if isinstance(exponent, ir.Const) and exponent.value >= 0:
        return _multiply_out(cx, base, int(exponent.value))
    if exponent.type.is_signed and cx.checked:
        cx.fault_unless(cx.le(0, exponent), "power", "an integer cannot be raised to the negative power {}", [exponent])
    one = ir.Const(1, base.type)
    if isinstance(base, ir.Const) and base.value == 2:
        return _shift(cx, Opcode.SHL, one, exponent)

    def square(result: ir.Value, factor: ir.Value, rest: ir.Value) -> list[ir.Value]:
        odd = cx.ne(cx.and_(rest, 1), 0)
        return [cx.select(odd, cx.mul(result, factor), result), cx.mul(factor, factor), cx.shr(rest, 1)]

    return cx.while_(lambda result, factor, rest: cx.gt(rest, 0), square, [one, base, exponent])[0]
