"""The methods of numbers that ask about their digits: `bit_count`, `bit_length` and `is_integer`."""

from __future__ import annotations

from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers import arithmetic
from anabranch.frontend.numbers.promotion import require_integer, type_of, value_of
from anabranch.frontend.numbers.representation import Number, Scalar, scalar
from anabranch.ir import Opcode


def bit_count(cx: Emitter, x: Number) -> Number:
    """The number of ones in an integer's magnitude, as a Python int."""
    x = require_integer(cx, x, "`bit_count`")
    if isinstance(x, int):
        return x.bit_count()
    magnitude = value_of(cx, arithmetic.absolute(cx, x))
    return scalar(cx.convert(cx.op(Opcode.POPCOUNT, magnitude), cx.int_type))


def bit_length(cx: Emitter, x: Number) -> Number:
    """The number of bits in an integer's magnitude, as a Python int."""
    x = require_integer(cx, x, "`bit_length`")
    if isinstance(x, int):
        return x.bit_length()
    ones = value_of(cx, arithmetic.absolute(cx, x))
    for step in range(ones.type.bits.bit_length() - 1):  # copies the highest one into every place below it
        ones = cx.or_(ones, cx.shr(ones, 1 << step))
    return scalar(cx.convert(cx.op(Opcode.POPCOUNT, ones), cx.int_type))


def is_integer(cx: Emitter, x: Number) -> Number:
    """Whether a number is finite and whole."""
    if not type_of(cx, x).is_float:
        return True
    if not isinstance(x, Scalar):
        return float(x).is_integer()
    return scalar(cx.eq(cx.sub(x.value, cx.op(Opcode.TRUNC, x.value)), 0))
