"""The formulas for exp, exp2, expm1, sinh, cosh and tanh.

Each splits its argument into a multiple of log(2) and a small rest.
"""

from __future__ import annotations

import math

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.primitives import (
    RoundedInteger,
    is_extreme,
    nearest,
    odd_series,
    polynomial,
    power_of_two,
    scale_far,
    times_power_of_two,
)
from anabranch.codegen.maths.terms import Term, muladd, patched

LN2 = math.log(2)
LOG2_E = 1 / LN2


def reduce(x: Term) -> tuple[RoundedInteger, Term]:
    """Return `n` and `r` such that `x = n log(2) + r`, with `r` as small as can be."""
    n = nearest(x, LOG2_E)
    high, low = x.pick(coefficients.LN2)
    return n, muladd(n.number, -low, muladd(n.number, -high, x))


def small_expm1(r: Term) -> Term:
    """Return `exp(r) - 1` for a reduced argument."""
    return muladd(r * r, polynomial(r, coefficients.EXPM1), r)


def exp(x: Term) -> Term:
    n, r = reduce(x)
    return times_power_of_two(muladd(r, polynomial(r, coefficients.EXP), 1.0), n)


def exp2(x: Term) -> Term:
    n = nearest(x)
    r = x - n.number
    return times_power_of_two(muladd(r, polynomial(r, coefficients.EXP2), 1.0), n)


def expm1(x: Term) -> Term:
    n, r = reduce(x.at_least(-(x.format.precision + 2) * LN2))
    rest = small_expm1(r)
    scale = power_of_two(n.bits + x.format.bias)
    usual = muladd(rest, scale, scale - 1.0).with_sign_of(x)
    return patched(usual, n.number > x.format.bias, lambda: scale_far(rest + 1.0, n))


def sinh(x: Term) -> Term:
    return _half_sum(abs(x), subtract=True).with_sign_of(x)


def cosh(x: Term) -> Term:
    return _half_sum(abs(x), subtract=False)


def _half_sum(x: Term, *, subtract: bool) -> Term:
    """Return `(exp(x) ± exp(-x)) / 2`, by the addition formulas, which need no division."""
    n, r = reduce(x)
    square = r * r
    odd = odd_series(r, square, coefficients.SINH)
    even = square * polynomial(square, coefficients.COSH)
    up = power_of_two(n.bits + (x.format.bias - 1))
    down = power_of_two((x.format.bias - 1) - n.bits)
    same, other = (up - down, up + down) if subtract else (up + down, up - down)
    usual = muladd(other, odd, same * even) + same
    return patched(usual, is_extreme(n), lambda: scale_far(muladd(odd + even, 0.5, 0.5), n))


def tanh(x: Term) -> Term:
    """Return tanh by the addition formula, with `tanh(n log(2) / 2) = (2^n - 1) / (2^n + 1)`."""
    x = x.clamped((x.format.precision + 4) * LN2 / 2)
    n = nearest(x, 2 * LOG2_E, offset=x.format.bias)
    # One piece of log(2) is enough: the function flattens faster than the error grows.
    r = muladd(n.number, -LN2 / 2, x)
    square = r * r
    rest = r * muladd(square, polynomial(square, coefficients.TANH), 1.0)
    scale = power_of_two(n.bits)
    below, above = -(1.0 - scale), scale + 1.0  # negating keeps the sign of a zero result
    return muladd(rest, above, below) / muladd(rest, below, above)
