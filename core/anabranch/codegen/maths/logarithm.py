"""The formulas for the logarithms, and for the inverse hyperbolic functions, which are made from them."""

from __future__ import annotations

import math

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.exponential import LN2, LOG2_E
from anabranch.codegen.maths.primitives import polynomial
from anabranch.codegen.maths.terms import Coefficients, Term, muladd, select, unless_rare
from anabranch.ir import Type

_LOWEST_MANTISSA = math.sqrt(0.5)


def is_unusual(x: Term) -> Term:
    """Return whether `x` is anything but a positive normal number. The addition wraps infinity and NaN below zero."""
    step = 1 << x.format.fraction_bits
    return x.view(x.format.signed) + step < 2 * step


def split(x: Term) -> tuple[Term, Term]:
    """Return `e` and `m` such that `x = 2^e m`, with `m` between sqrt(1/2) and sqrt(2), for a positive normal `x`."""
    layout = x.format
    lowest = layout.bits_of(_LOWEST_MANTISSA)
    if layout.type is Type.F32:
        moved = x.bits() - lowest
        exponent = (moved.view(layout.signed) >> layout.fraction_bits).convert(layout.type)
    else:
        # Few CPUs can shift or convert signed 64-bit lanes, so the field goes into the low bits of a float.
        moved = x.bits() + (layout.bits_of(1.0) - lowest)
        unit = math.ldexp(1.0, layout.fraction_bits)
        exponent = ((moved >> layout.fraction_bits) | layout.bits_of(unit)).as_float() - (unit + layout.bias)
    return exponent, ((moved & (1 << layout.fraction_bits) - 1) + lowest).as_float()


def split_unusual(x: Term) -> tuple[Term, Term]:
    """Return what `split` does, for any `x`. Where the logarithm is infinite or NaN, so is the exponent."""
    lift = select(x < 1.0, x.format.precision, 0.0)
    exponent, mantissa = split(x * select(x < 1.0, math.ldexp(1.0, x.format.precision), 1.0))
    return select((x > 0.0) & (x < math.inf), exponent - lift, _special_log(x)), mantissa


def _special_log(x: Term) -> Term:
    """Return the logarithm of zero, infinity, NaN or a negative number."""
    return select(x.equals(0.0), -math.inf, select(x < 0.0, math.nan, x))


def _reduce(x: Term) -> tuple[Term, Term]:
    """Return `e` and `f` such that `x = 2^e (1 + f)`."""
    exponent, mantissa = split(x)
    if not x.expansion.fast:
        exponent, mantissa = unless_rare(is_unusual(x), (exponent, mantissa), lambda: split_unusual(x))
    return exponent, mantissa - 1.0


def _small_log1p(f: Term, direct: Coefficients = coefficients.LOG_FINE) -> Term:
    """Return `log(1 + f)` for a reduced argument. Float64 would need so many `direct` terms that it pays to divide."""
    if f.format.type is Type.F32:
        return muladd(f * f, polynomial(f, direct), f)
    s = f / (f + 2.0)
    square = s * s
    # The leading term 2 s is written as f - s f, which shrinks the rounding error of s.
    return muladd(s, muladd(square, polynomial(square, coefficients.LOG_RATIO), -f), f)


def log(x: Term) -> Term:
    exponent, f = _reduce(x)
    return muladd(exponent, LN2, _small_log1p(f, coefficients.LOG))


def log2(x: Term) -> Term:
    exponent, f = _reduce(x)
    return muladd(_small_log1p(f), LOG2_E, exponent)


def log10(x: Term) -> Term:
    """Return the logarithm to base 10. With log10(2) in two pieces, powers of ten come out whole."""
    exponent, f = _reduce(x)
    high, low = x.pick(coefficients.LOG10_2)
    return muladd(exponent, high, muladd(_small_log1p(f), math.log10(math.e), exponent * low))


def _log1p(x: Term, doublings: Term | None = None) -> Term:
    """Return `log((1 + x) * 2^doublings)`, with either sign for a zero."""
    total = x + 1.0
    exponent, mantissa = split(total)
    # What the sum lost is scaled as the sum was. It is too small to matter where that scale is out of range.
    lost = x - (total - 1.0)
    scale = (mantissa.bits() - total.bits() + x.format.bits_of(1.0)).as_float().at_least(0.0)
    f = muladd(lost, scale, mantissa - 1.0)
    if not x.expansion.fast:
        exponent, f = unless_rare(is_unusual(total), (exponent, f), lambda: (_special_log(total), x.constant(0.0)))
    return muladd(exponent if doublings is None else exponent + doublings, LN2, _small_log1p(f))


def log1p(x: Term) -> Term:
    return _log1p(x).with_sign_of(x)


def _log1p_or_twice(x: Term, excess: Term) -> Term:
    """Return `log(1 + excess)`, where `excess` nears `2 x` as `x` grows but may have overflowed."""
    large = x > math.ldexp(1.0, x.format.precision + 1)
    return _log1p(select(large, x, excess), select(large, 1.0, 0.0))


def asinh(x: Term) -> Term:
    size = abs(x)
    square = x * x
    return _log1p_or_twice(size, size + square / (muladd(x, x, 1.0).sqrt() + 1.0)).with_sign_of(x)


def acosh(x: Term) -> Term:
    above = x - 1.0
    return _log1p_or_twice(x, above + muladd(above, above, above + above).with_sign_of(above).sqrt())


def atanh(x: Term) -> Term:
    size = abs(x)
    return (_log1p((size + size) / (1.0 - size)) * 0.5).with_sign_of(x)
