"""The formulas for sin, cos and tan, and their inverses."""

from __future__ import annotations

import math

from anabranch.codegen.maths import angles, coefficients
from anabranch.codegen.maths.primitives import odd_series, polynomial
from anabranch.codegen.maths.terms import Term, muladd, patched, select


def sin(x: Term) -> Term:
    return _sine(*angles.reduce(x))


def cos(x: Term) -> Term:
    parity, r = angles.reduce(x, centred=True)
    return _sine(parity, -r)


def _sine(parity: Term, r: Term) -> Term:
    """Return `sin(n pi + r)`. One polynomial over half a turn is cheaper in lanes than a choice between two."""
    square = r * r
    result = (r * muladd(square, polynomial(square, coefficients.SIN), 1.0)).clamped(1.0)
    return (result.bits() ^ (parity << r.format.type.bits - 1)).as_float()


def tan(x: Term) -> Term:
    parity, r = angles.reduce(x, halvings=1)
    square = r * r
    top = odd_series(r, square, coefficients.TAN_NUMERATOR).with_sign_of(r)
    bottom = muladd(square, polynomial(square, coefficients.TAN_DENOMINATOR), 1.0)
    even = (parity & 1).equals(0)
    return select(even, top, -bottom) / select(even, bottom, top)


def _arcsine(size: Term) -> tuple[Term, Term]:
    """Return whether `size` is over 1/2; and `acos(size) / 2` if it is, or else `asin(size)`."""
    large = size > 0.5
    square = select(large, muladd(size, -0.5, 0.5), size * size)
    return large, odd_series(select(large, square.sqrt(), size), square, coefficients.ASIN)


def asin(x: Term) -> Term:
    large, angle = _arcsine(abs(x))
    return select(large, muladd(angle, -2.0, math.pi / 2), angle).with_sign_of(x)


def acos(x: Term) -> Term:
    large, angle = _arcsine(abs(x))
    base = select(large, select(x < 0.0, math.pi, 0.0), math.pi / 2)
    return muladd(angle.with_sign_of(x), select(large, 2.0, -1.0), base)


def _arctangent(ratio: Term, steep: Term) -> Term:
    """Return `atan(ratio)` for a ratio from 0 to 1, or `atan(1 / ratio)` if `steep`."""
    angle = odd_series(ratio, ratio * ratio, coefficients.ATAN)
    return select(steep, math.pi / 2 - angle, angle)


def atan(x: Term) -> Term:
    size = abs(x)
    steep = size > 1.0
    return _arctangent(select(steep, 1.0 / size, size), steep).with_sign_of(x)


def atan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    steep = run < rise
    quotient = select(steep, run, rise) / select(steep, rise, run)
    # Two zeros count as a ratio of 0, and two infinities as 1.
    ratio = patched(quotient, quotient.is_nan(), lambda: (rise + run).at_most(1.0))
    angle = _arctangent(ratio, steep)
    return select(x.has_sign_bit(), math.pi - angle, angle).with_sign_of(y)
