"""The building blocks of the formulas: polynomials, products without rounding error, and powers of two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from anabranch.codegen.maths.terms import Coefficients, Operand, Term, muladd, patched, select
from anabranch.ir import Opcode

_LONGEST_CHAIN = 9


def polynomial(x: Term, table: Coefficients) -> Term:
    """Return `P(x)`, with the table's coefficients for this width of float."""
    coefficients = x.pick(table)
    if len(coefficients) <= _LONGEST_CHAIN:
        return horner(x, coefficients)
    # Two chains halve the latency for one more multiplication. The lowest terms stay in one, which rounds better.
    square = x * x
    rest = muladd(horner(square, coefficients[3::2]), x, horner(square, coefficients[2::2]))
    return horner(x, [*coefficients[:2], rest])


def horner(x: Term, coefficients: Sequence[Operand]) -> Term:
    """Return a polynomial in `x` by Horner's rule. The coefficients begin with the lowest power."""
    *lower, second, highest = coefficients
    total = muladd(x, highest, second)
    for coefficient in reversed(lower):
        total = muladd(total, x, coefficient)
    return total


def odd_series(x: Term, square: Term, table: Coefficients) -> Term:
    """Return `x + x^3 P(x^2)`, given `square = x^2`."""
    return muladd(x * square, polynomial(square, table), x)


def cancel(a: Term, b: Operand, c: Term) -> Term:
    """Return `a * b + c` where `c` cancels much of the product, which therefore must not be rounded first."""
    if a.expansion.has_fma:
        return a.apply(Opcode.FMA, a, b, c)
    b = b if isinstance(b, Term) else a.constant(b)
    a_high, b_high = upper_half(a), upper_half(b)
    return muladd(a_high, b_high, c) + muladd(a_high, b - b_high, (a - a_high) * b)


def upper_half(x: Term) -> Term:
    """Return `x` cut to half its precision, so that the product of two such numbers is exact."""
    dropped = (x.format.precision + 1) // 2
    return (x.bits() & -(1 << dropped)).as_float()


def exact_product(a: Term, b: Operand) -> tuple[Term, Term]:
    """Return the rounded product, and what the rounding lost."""
    product = a * b
    return product, cancel(a, b, -product)


def exact_muladd(a: Term, b: Operand, c: Term) -> tuple[Term, Term]:
    """Return `a * b + c` rounded, and what the rounding lost. `c` is zero, or larger than the product."""
    total = muladd(a, b, c)
    return total, cancel(a, b, c - total)


class RoundedInteger(NamedTuple):
    """An integer as a float, and as the low bits of an unsigned integer whose other bits mean nothing."""

    number: Term
    bits: Term


def nearest(x: Term, factor: Operand | None = None, offset: int = 0) -> RoundedInteger:
    """Return the integer nearest to `x * factor`, with `offset` added to its bits.

    Adding a number whose last place is 1 does the rounding, and leaves the integer in the low bits for nothing.
    """
    shift = math.ldexp(1.5, x.format.fraction_bits) + offset
    shifted = x + shift if factor is None else muladd(x, factor, shift)
    return RoundedInteger(shifted - shift, shifted.bits())


def power_of_two(biased: Term) -> Term:
    """Return the float whose exponent field is the low bits of `biased`."""
    return (biased << biased.format.fraction_bits).as_float()


def times_power_of_two(x: Term, exponent: RoundedInteger) -> Term:
    """Return `x * 2^exponent`, for an `x` between 1/2 and 2 and an exponent of any size."""
    return patched(add_to_exponent(x, exponent), is_extreme(exponent), lambda: scale_far(x, exponent))


def is_extreme(exponent: RoundedInteger) -> Term:
    """Return whether `add_to_exponent` could leave the normal numbers. It is true for NaN."""
    return ~(abs(exponent.number) < exponent.number.format.bias - 1)


def add_to_exponent(x: Term, exponent: RoundedInteger) -> Term:
    """Return `x * 2^exponent` by integer addition, which is right only if the result is a normal number."""
    return (x.bits() + (exponent.bits << x.format.fraction_bits)).as_float()


def scale_far(x: Term, exponent: RoundedInteger, estimate: Term | None = None) -> Term:
    """Return `x * 2^exponent` in two steps, so that it overflows and underflows as it should.

    Far out of range, only the exponent's `estimate` needs to make sense.
    """
    bias = x.format.bias
    estimate = exponent.number if estimate is None else estimate
    both = exponent.bits + 2 * bias
    half = both >> 1
    scaled = x * power_of_two(half) * power_of_two(both - half)
    return select(estimate > 1.5 * bias, math.inf, select(estimate < -1.5 * bias, 0.0, scaled))
