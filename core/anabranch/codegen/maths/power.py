"""The formula for pow, `2^(y log2(x))`. An error in the logarithm is multiplied by `y`, so it is kept in two floats."""

from __future__ import annotations

import math
from typing import NamedTuple

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.exponential import LOG2_E
from anabranch.codegen.maths.logarithm import is_unusual, split, split_unusual
from anabranch.codegen.maths.primitives import (
    add_to_exponent,
    cancel,
    exact_muladd,
    exact_product,
    is_extreme,
    nearest,
    polynomial,
    scale_far,
)
from anabranch.codegen.maths.terms import Term, muladd, patched, select, unless_rare

_MODEST_POWER = 16.0
"""The largest exponent for which the cubic term of the logarithm fits in one float."""


class _Log2Start(NamedTuple):
    """The first term of `log2(2^e (1 + f)) = e + 2 atanh(s) / log(2)`, where `s = f / (2 + f)`."""

    s: Term
    square: Term
    residual: Term
    """The remainder `f - s (2 + f)`, which the rounding of `s` leaves."""
    high: Term
    low: Term


def power(x: Term, y: Term) -> Term:
    unusual = is_unusual(x)
    exponent, mantissa = unless_rare(unusual, split(x), lambda: split_unusual(abs(x)))
    start = _start_log2(exponent, mantissa - 1.0)
    high, low = unless_rare(abs(y) > _MODEST_POWER, _finish_log2(start), lambda: _finish_log2_finely(start))
    n = nearest(y, high + low)
    r = muladd(y, low, cancel(y, high, -n.number))
    rest = muladd(r, polynomial(r, coefficients.EXP2_FINE), 1.0)
    result = patched(
        add_to_exponent(rest, n),
        unusual | is_extreme(n),
        lambda: _with_special_cases(x, y, scale_far(rest, n, estimate=y * start.high)),
    )
    return select(y.equals(1.0), x, result)


def _start_log2(exponent: Term, f: Term) -> _Log2Start:
    s = f / (f + 2.0)
    residual = cancel(-s, f, muladd(s, -2.0, f))
    high, low = exact_muladd(s, f.pick(coefficients.TWO_LOG2_E)[0], exponent)
    return _Log2Start(s, s * s, residual, high, low)


def _finish_log2(start: _Log2Start) -> tuple[Term, Term]:
    """Return the logarithm as two floats, accurate enough for a modest exponent."""
    s, square, residual, high, low = start
    series = muladd(square, polynomial(square, coefficients.LOG2_RATIO), s.pick(coefficients.TWO_LOG2_E)[1])
    # The residual counts for 1 / (1 + s) of itself, and 1 - s is near enough.
    return high, muladd(s, series, muladd(residual, muladd(s, -LOG2_E, LOG2_E), low))


def _finish_log2_finely(start: _Log2Start) -> tuple[Term, Term]:
    """Return the logarithm as two floats, with its cubic term in two floats as well."""
    s, square, residual, high, low = start
    third_high, third_low = s.pick(coefficients.TWO_THIRDS_LOG2_E)
    cube, cube_low = exact_product(s, square)
    cube_low = muladd(s, cancel(s, s, -square), cube_low)
    high, lost = exact_muladd(cube, third_high, high)
    low = muladd(s, s.pick(coefficients.TWO_LOG2_E)[1], muladd(cube_low, third_high, low + lost))
    low = muladd(residual / (s + 1.0), LOG2_E, low)
    return high, muladd(cube, muladd(square, polynomial(square, coefficients.LOG2_RATIO_TAIL), third_low), low)


def _with_special_cases(x: Term, y: Term, size: Term) -> Term:
    """Return pow with C99's special cases, given `size = |x|^y` as the formula has it."""
    half = y * 0.5
    whole = y.rint().equals(y)
    odd = whole & half.rint().differs(half)
    size = select(y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & whole), 1.0, size)
    undefined = (x < 0.0) & (x > -math.inf) & ~whole
    return select(undefined, math.nan, select(odd, size.with_sign_of(x), size))
