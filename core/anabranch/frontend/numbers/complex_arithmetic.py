"""Arithmetic on complex numbers, as arithmetic on their parts.

NumPy gives a real operand an imaginary part of zero. Products with that zero decide only the signs of zeros, but those
choose the side of a branch cut. So a result has NumPy's parts, and may have `plain` ones too, which leave such terms
out. Sums and exponentials use the plain parts, and the optimiser drops whichever nothing needs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers import arithmetic
from anabranch.frontend.numbers.promotion import NumberType, coerce, promote, real_type, to_float
from anabranch.frontend.numbers.representation import Number, Scalar, scalar
from anabranch.ir import Opcode

Pair: TypeAlias = tuple[Number, Number]


class Complex(NamedTuple):
    """A complex number. Its parts are floats, and its type is what they promote to."""

    real: Number
    imag: Number
    plain: Pair | None = None
    """Parts that cost less, and differ only in the signs of zeros and where a factor was not finite."""

    @property
    def pair(self) -> Pair:
        return self.real, self.imag

    @property
    def cheapest(self) -> Pair:
        return self.plain or self.pair


Operand: TypeAlias = Complex | Number


def parts_of(operand: Operand) -> Pair:
    return operand.pair if isinstance(operand, Complex) else (operand, 0.0)


def part_type(cx: Emitter, *operands: Operand) -> NumberType:
    """The type of each part of the result of arithmetic on these numbers."""

    def widen(a: Number, b: Number) -> Number:
        common = promote(cx, a, b)
        return Scalar(ir.Variable(common.type), common.weak)

    numbers = [part for operand in operands for part in parts_of(operand)]
    strong_first = sorted(numbers, key=lambda number: not isinstance(number, Scalar) or number.weak)
    return real_type(cx, functools.reduce(widen, strong_first))


def as_type(cx: Emitter, number: Number, common: NumberType) -> Number:
    """A part as a float of this type. A Python constant stays one, with all its digits, if the type is weak."""
    if common.weak and not isinstance(number, Scalar):
        return to_float(cx, number)
    return scalar(coerce(cx, number, common.type), common.weak)


def converted(cx: Emitter, operand: Operand, common: NumberType) -> Complex:
    """Any number as a complex one whose parts have this type."""
    real, imag = (as_type(cx, part, common) for part in parts_of(operand))
    if not isinstance(operand, Complex) or operand.plain is None:
        return Complex(real, imag)
    return Complex(real, imag, (as_type(cx, operand.plain[0], common), as_type(cx, operand.plain[1], common)))


def is_zero(number: Number) -> bool:
    """Whether a number is known to be zero."""
    return constant_of(number) == 0


def constant_of(number: Number) -> float | None:
    """The value of a number, if that is known while compiling."""
    if isinstance(number, Scalar):
        return number.value.value if isinstance(number.value, ir.Const) else None
    return number


def binary(cx: Emitter, symbol: str, a: Operand, b: Operand) -> Complex:
    """The result of `+`, `-`, `*` or `/`. At least one operand is complex."""
    common = part_type(cx, a, b)
    x, y = converted(cx, a, common), converted(cx, b, common)
    if symbol in "+-":
        return _sum(cx, symbol, x, y)
    if not isinstance(b, Complex):
        return _scaled(cx, symbol, x, y.real)
    if symbol == "/":
        return _quotient(cx, x, y, common)
    return _product(cx, x, y) if isinstance(a, Complex) else _scaled(cx, "*", y, x.real)


def negative(cx: Emitter, z: Complex) -> Complex:
    return _on_both(cx, lambda pair: (arithmetic.negative(cx, pair[0]), arithmetic.negative(cx, pair[1])), z)


def conjugate(cx: Emitter, z: Complex) -> Complex:
    return _on_both(cx, lambda pair: (pair[0], arithmetic.negative(cx, pair[1])), z)


def integer_power(cx: Emitter, z: Complex, exponent: int) -> Complex:
    """A constant power, as squarings and products."""
    result = z if exponent else converted(cx, 1.0, part_type(cx, z))
    for bit in bin(abs(exponent))[3:]:
        result = binary(cx, "*", result, result)
        if bit == "1":
            result = binary(cx, "*", result, z)
    return binary(cx, "/", 1.0, result) if exponent < 0 else result


def _with_plain(cx: Emitter, exact: Pair, plain: Callable[[], Pair]) -> Complex:
    """A result whose plain parts are of use, as far as the math mode allows."""
    if cx.math == "strict" or None not in map(constant_of, exact):
        return Complex(*exact)
    cheaper = plain()
    if all(map(is_zero, cheaper)):  # a NaN would be lost from both parts
        return Complex(*exact)
    return Complex(*cheaper) if cx.math == "fast" else Complex(*exact, cheaper)


def _on_both(cx: Emitter, function: Callable[[Pair], Pair], z: Complex) -> Complex:
    return Complex(*function(z.pair), z.plain and function(z.plain))


def _plainly(cx: Emitter, symbol: str, a: Number, b: Number) -> Number:
    """The result of an operator, with no regard for the sign of a constant zero or for what it multiplies."""
    if is_zero(b) and symbol != "/":
        return b if symbol == "*" else a
    if symbol == "*" and 1 in (constant_of(a), constant_of(b)):
        return b if constant_of(a) == 1 else a
    if is_zero(a):
        return b if symbol == "+" else arithmetic.negative(cx, b) if symbol == "-" else a
    return arithmetic.binary(cx, symbol, a, b)


def _sum(cx: Emitter, symbol: str, x: Complex, y: Complex) -> Complex:
    def exact(a: Number, plain_a: Number, b: Number, plain_b: Number) -> Number:
        # The sign of one operand's zero can matter only if the other is -0.0, or is the 0.0 that is taken from it.
        if symbol == "+" and (fused := _plus_zero(cx, a, b) or _plus_zero(cx, b, a)):
            return fused
        if plain_b is not b:
            return arithmetic.binary(cx, symbol, a, b if is_zero(plain_b) else plain_b)
        return arithmetic.binary(cx, symbol, a if is_zero(b) or is_zero(plain_a) else plain_a, b)

    real, imag = map(exact, x.pair, x.cheapest, y.pair, y.cheapest)
    (a, b), (c, d) = x.cheapest, y.cheapest
    if not (x.plain and y.plain) and not any(map(is_zero, (a, b, c, d))):
        return Complex(real, imag)
    return _with_plain(cx, (real, imag), lambda: (_plainly(cx, symbol, a, c), _plainly(cx, symbol, b, d)))


def _plus_zero(cx: Emitter, part: Number, zero: Number) -> Scalar | None:
    """`(p + q) + 0.0` as `p + (q + 0.0)`, where `q` is a product. It is the same number, and fuses at no cost."""
    match part:
        case Scalar(value=ir.Op(opcode=Opcode.ADD, args=(p, ir.Op(opcode=Opcode.MUL) as q))) if is_zero(zero):
            return Scalar(cx.add(p, cx.add(q, coerce(cx, zero, q.type))), part.weak)
    return None


def _product(cx: Emitter, x: Complex, y: Complex) -> Complex:
    def multiply(operate: Callable[[Emitter, str, Number, Number], Number], first: Pair, second: Pair) -> Pair:
        (a, b), (c, d) = first, second
        real = operate(cx, "-", operate(cx, "*", a, c), operate(cx, "*", b, d))
        if cx.math != "strict" and _is_same(a, c) and _is_same(b, d):
            return real, operate(cx, "*", operate(cx, "*", a, 2.0), b)
        return real, operate(cx, "+", operate(cx, "*", a, d), operate(cx, "*", b, c))

    exact = multiply(arithmetic.binary, x.pair, y.pair)
    if not (x.plain or y.plain or any(map(is_zero, x.pair + y.pair))):
        return Complex(*exact)
    return _with_plain(cx, exact, lambda: multiply(_plainly, x.cheapest, y.cheapest))


def _is_same(a: Number, b: Number) -> bool:
    return isinstance(a, Scalar) and isinstance(b, Scalar) and a.value is b.value


def _scaled(cx: Emitter, symbol: str, z: Complex, real: Number) -> Complex:
    """The product of a complex number and a real one, or their quotient."""
    operate = functools.partial(arithmetic.binary, cx)
    (a, b), (zero_a, zero_b) = z.pair, [_signed_zero(cx, part) for part in z.pair]
    if symbol == "*":
        exact = operate("-", operate("*", a, real), zero_b), operate("+", operate("*", b, real), zero_a)
    else:
        ratio = _signed_zero(cx, real)
        above = operate("+", a, operate("*", zero_b, ratio)), operate("-", b, operate("*", zero_a, ratio))
        exact = operate("/", above[0], real), operate("/", above[1], real)
    c, d = z.cheapest
    return _with_plain(cx, exact, lambda: (_plainly(cx, symbol, c, real), _plainly(cx, symbol, d, real)))


def _signed_zero(cx: Emitter, number: Number) -> Number:
    """The product of 0.0 and a finite number."""
    if not isinstance(number, Scalar):
        return math.copysign(0.0, number)
    return scalar(cx.op(Opcode.COPYSIGN, 0, number.value), number.weak)


def _quotient(cx: Emitter, x: Complex, y: Complex, common: NumberType) -> Complex:
    """Smith's division, which squares nothing and so keeps its range."""
    constants = [part for part in x.pair + y.pair if not isinstance(part, Scalar)]
    if len(constants) == 4:
        top, bottom = complex(*constants[:2]), complex(*constants[2:])
        with np.errstate(all="ignore"):
            quotient = top / bottom if bottom else complex(np.complex128(top) / bottom)
        return Complex(quotient.real, quotient.imag)
    a, b, c, d = [coerce(cx, part, common.type) for part in x.pair + y.pair]
    is_flat = cx.ge(cx.abs(c), cx.abs(d))
    large, small = cx.select(is_flat, c, d), cx.select(is_flat, d, c)
    a, b = cx.select(is_flat, a, b), cx.select(is_flat, b, a)
    ratio = cx.div(small, cx.select(cx.eq(large, 0), 1, large))
    if cx.math != "fast":  # each sum below may be twice its greater term
        limit = float(np.finfo(common.type.dtype).max) / 2
        is_huge = functools.reduce(cx.or_, [cx.gt(cx.abs(part), limit) for part in (a, b, large)])
        scale = cx.select(is_huge, ir.Const(0.5, common.type), 1)
        a, b, large, small = [cx.mul(part, scale) for part in (a, b, large, small)]
    divisor, product = cx.add(large, cx.mul(small, ratio)), cx.mul(a, ratio)
    real = cx.div(cx.add(a, cx.mul(b, ratio)), divisor)
    imag = cx.div(cx.select(is_flat, cx.sub(b, product), cx.sub(product, b)), divisor)
    return Complex(scalar(real, common.weak), scalar(imag, common.weak))
