"""Arithmetic on Python constants, done while compiling."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch.frontend import limits
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import to_float

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def fold(cx: Emitter, symbol: str, a: float, b: float, literal: bool) -> float | None:
    """The result of `a symbol b`, or None if that is a fault, which belongs to run time."""
    if isinstance(a, float) or isinstance(b, float) or symbol == "/" or (symbol == "**" and b < 0):
        with np.errstate(all="ignore"):
            return float(OPERATORS[symbol](np.float64(to_float(cx, a)), np.float64(to_float(cx, b))))
    if symbol in ("//", "%") and b == 0:
        return None
    result = _integer(cx, symbol, int(a), int(b), literal)
    if isinstance(a, bool) and isinstance(b, bool) and symbol in "&|^":
        return bool(result)
    return wrap(cx, result, (a, b), literal)


def wrap(cx: Emitter, result: int, operands: tuple[float, ...], literal: bool) -> int:
    """Wrap a result as it would at run time, so that it does not matter whether a variable is known.

    An expression of literals and globals is exact instead, so that `(1 << 64) - 1` can meet a uint64.
    """
    if literal or not all(cx.int_type.lowest <= operand <= cx.int_type.highest for operand in operands):
        if result.bit_length() > limits.CONSTANT_BITS:
            raise _too_large(cx)
        return result
    return int(cx.int_type.coerce(result))


def _integer(cx: Emitter, symbol: str, a: int, b: int, literal: bool) -> int:
    if symbol in ("<<", ">>") and not 0 <= b <= limits.CONSTANT_BITS:
        return -1 if symbol == ">>" and a < 0 else 0
    if symbol == "**" and abs(a) > 1 and b * a.bit_length() > 2 * limits.CONSTANT_BITS:
        if literal:
            raise _too_large(cx)
        return pow(a, b, 1 << cx.int_type.bits)
    return int(OPERATORS[symbol](a, b))


def _too_large(cx: Emitter) -> Exception:
    return cx.error(
        code="constant-out-of-range",
        message=f"this constant has more than {limits.CONSTANT_BITS} bits",
        hint=f"a kernel's Python ints have {cx.int_type.bits} bits",
    )
