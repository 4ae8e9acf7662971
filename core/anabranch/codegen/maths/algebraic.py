"""The formulas for cbrt, hypot and fmod."""

from __future__ import annotations

import math

from anabranch.codegen.maths.primitives import cancel, horner
from anabranch.codegen.maths.terms import Term, iterate, muladd, patched, select, unless_rare
from anabranch.ir import Type


def cbrt(x: Term) -> Term:
    """Return the cube root: refine an estimate of `x^(-1/3)`, which takes no division, then take a Newton step."""
    layout = x.format
    edge = math.ldexp(1.0, layout.bias // 6 * 3)
    size = abs(x)

    def rescaled() -> tuple[Term, Term]:
        small, special = size < 1.0, x.equals(x + x) | x.is_nan()
        root = math.ldexp(1.0, layout.bias // 6)
        moved = size * select(small, edge, 1 / edge)
        return select(special, 1.0, moved), select(special, size, select(small, 1 / root, root))

    size, factor = unless_rare(~((size > 1 / edge) & (size < edge)), (size, x.constant(1.0)), rescaled)
    inverse = _estimate_inverse_cbrt(size)
    for series in [(1 / 3, 2 / 9, 14 / 81)] if layout.type is Type.F32 else [(1 / 3, 2 / 9)] * 2:
        error = muladd(-(size * inverse), inverse * inverse, 1.0)
        inverse = muladd(inverse * error, horner(error, series), inverse)
    slope = inverse * inverse
    # Rounded to half its precision, the root has an exact square, and is itself exact if x is a perfect cube.
    dropped = 1 << (layout.precision + 1) // 2
    root = (((size * slope).bits() + dropped // 2) & -dropped).as_float()
    return (muladd(muladd(-root, root * root, size), slope * (1 / 3), root) * factor).with_sign_of(x)


def _estimate_inverse_cbrt(x: Term) -> Term:
    """Return `x^(-1/3)` within 4%, by dividing the top 32 bits of `x`, which are nearly its logarithm, by -3."""
    layout = x.format
    below = layout.type.bits - 32
    top = (x.bits() >> below).convert(Type.I32).convert(layout.type)
    # Taking 0.066 from the exponent balances the errors on the two sides.
    origin = math.ldexp(layout.bias * 4 / 3 - 0.066, layout.fraction_bits - below)
    return (muladd(top, -1 / 3, origin).convert(Type.I32).convert(layout.unsigned) << below).as_float()


def hypot(x: Term, y: Term) -> Term:
    layout = x.format
    total = muladd(x, x, y * y)
    if x.expansion.fast:
        return total.sqrt()

    def rescaled() -> Term:
        far = math.ldexp(1.0, layout.bias * 3 // 4)
        scale = select(total < 1.0, far, 1 / far)
        a, b = x * scale, y * scale
        infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)
        return select(infinite, math.inf, muladd(a, a, b * b).sqrt() / scale)

    in_range = (total > math.ldexp(layout.tiny, layout.precision)) & (total < math.inf)
    return patched(total.sqrt(), ~in_range, rescaled)


def fmod(x: Term, y: Term) -> Term:
    """Return the exact remainder. A long quotient is taken a piece at a time, against `y` times a power of two."""
    layout = x.format
    dividend, divisor = abs(x), abs(y)
    reach = math.ldexp(1.0, layout.precision - 3 if x.expansion.has_fma else layout.precision // 2 - 2)
    limit = divisor * reach

    def shortened() -> Term:
        fraction = (1 << layout.fraction_bits) - 1
        normal = select(divisor < 1.0, divisor * math.ldexp(1.0, layout.precision), divisor)
        mantissa = ((normal.bits() & fraction) | layout.bits_of(2 / reach)).as_float()

        def step(rest: Term) -> Term:
            return _short_remainder(rest, ((rest.bits() & ~fraction).as_float() * mantissa).at_least(divisor))

        defined = (dividend < math.inf) & (divisor > 0.0)
        return select(defined, iterate(select(defined, dividend, 0.0), lambda rest: rest > limit, step), math.nan)

    rest = patched(dividend, ~(dividend < limit), shortened)
    return select(rest < divisor, rest, _short_remainder(rest, divisor)).with_sign_of(x)


def _short_remainder(dividend: Term, divisor: Term) -> Term:
    """Return the remainder for a quotient that is short enough for one step.

    Rounding the quotient to the nearest integer leaves an exact difference, even if the division is a little off.
    """
    quotient = -(dividend / divisor).rint()
    if dividend.expansion.has_fma:
        rest = cancel(quotient, divisor, dividend)
    else:
        scale = select(dividend > 1.0, 0.5, 1.0)  # or the product could overflow
        rest = cancel(quotient, divisor * scale, dividend * scale) / scale
    return select(rest < 0.0, rest + divisor, rest)
