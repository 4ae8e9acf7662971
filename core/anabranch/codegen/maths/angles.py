"""Argument reduction for the trigonometric functions: takes multiples of pi, or pi / 2, from an angle of any size."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.primitives import RoundedInteger, exact_product, nearest
from anabranch.codegen.maths.terms import Term, muladd, repeat, select, unless_rare
from anabranch.ir import Type

_FUSED_LIMIT = {32: 2.0**17, 64: 2.0**38}
_UNFUSED_LIMIT = {32: 2.0**12, 64: 2.0**24}
"""The largest angles, with FMA and without, for which the pieces of pi are enough, however near to a multiple."""

_DIGITS = {32: 11, 64: 22}
"""The bytes of the quotient after its point: the angle's own bits, the most that can cancel, and the result's bits."""

_PADDING = 6
_BYTES = bytes(_PADDING) + coefficients.INVERSE_PI
_WINDOWS = struct.pack(f"<{len(_BYTES) - 1}i", *(_BYTES[at] << 8 | _BYTES[at + 1] for at in range(len(_BYTES) - 1)))
"""Every two neighbouring bytes of 1 / pi, from which one shift gives the eight bits at any position."""


def reduce(x: Term, *, halvings: int = 0, centred: bool = False) -> tuple[Term, Term]:
    """Return an integer whose lowest bit is that of `n`, and the smallest `r`, such that `x = n pi / 2^halvings + r`.

    If `centred`, it is `|x| = (n + 1/2) pi / 2^halvings + r`.
    """
    width, has_fma = x.format.type.bits, x.expansion.has_fma
    size, scale = abs(x), 2**halvings
    x = size if centred else x
    n = _nearest_half(x, scale / math.pi) if centred else nearest(x, scale / math.pi)
    pieces = [-piece / scale for piece in x.pick(coefficients.PI if has_fma else coefficients.PI_NARROW)]
    # Narrow pieces round `r` more often, and tan, which alone halves, magnifies that.
    r = (_add_compensated if halvings and not has_fma else _add_multiples)(x, n.number, pieces)
    if x.expansion.fast:
        return n.bits, r
    huge = size > (_FUSED_LIMIT if has_fma else _UNFUSED_LIMIT)[width]
    parity, r = unless_rare(huge, (n.bits, r), lambda: _reduce_huge(x, halvings, centred))
    return parity, r


def _add_multiples(x: Term, n: Term, pieces: Sequence[float]) -> Term:
    """Return `x + n * sum(pieces)`, a piece at a time."""
    for piece in pieces:
        x = muladd(n, piece, x)
    return x


def _add_compensated(x: Term, n: Term, pieces: Sequence[float]) -> Term:
    """Return what `_add_multiples` does with one rounding in all, for pieces whose multiples are exact."""
    x, excess = muladd(n, pieces[0], x), x.constant(0.0)
    for piece in pieces[1:]:
        part = n * piece
        total = x + part
        x, excess = total, excess + ((total - x) - part)
    return x - excess


def _nearest_half(x: Term, factor: float) -> RoundedInteger:
    """Return the `n + 1/2` nearest to `x * factor`, which is not negative, and the bits of `n`."""
    unit = math.ldexp(1.0, x.format.fraction_bits)
    shifted = muladd(x, factor, unit - 0.5).at_least(unit)
    return RoundedInteger(shifted - (unit - 0.5), shifted.bits())


def _reduce_huge(x: Term, halvings: int, centred: bool) -> tuple[Term, Term]:
    """Reduce by Payne and Hanek's method: multiply the significand by only the bits of 1 / pi that land near the point.

    The product is made a byte at a time from the low end, in digits from -128 to 127. Leading digits of a small result
    are then zero whatever its sign, and summing the digits as floats cancels nothing.
    """
    layout, builder = x.format, x.expansion.builder
    count = _DIGITS[layout.type.bits]
    table = builder.table(Type.I32, _WINDOWS, "inverse_pi")
    bits, leading = abs(x).bits(), 1 << layout.fraction_bits
    significand = (bits & leading - 1) | leading
    field = (bits >> layout.fraction_bits).convert(Type.I32)
    position = field + (halvings - layout.bias - layout.fraction_bits + 8 * (_PADDING + count - 1))
    first, shift = position >> 3, 8 - (position & 7)

    def add_digit(step: Term, carry: Term, digit: Term, high: Term, low: Term) -> tuple[Term, ...]:
        """Add the last iteration's digit to the sum, and find the next. The final one is the integer part."""
        head, tail = (digit - 128).convert(layout.type), high * 2.0**-8
        high = head + tail
        low = muladd(low, 2.0**-8, (head - high) + tail)
        byte = (x.wrap(builder.load(table, (first - step).value)) >> shift) & 255
        # Without its bias, the top digit of the fraction stands for half a turn less.
        bias = select(step.equals(count - 1), carry, carry + 128) if centred else carry + 128
        total = significand * byte.convert(layout.unsigned) + bias
        return total >> 8, (total & 255).convert(Type.I32), high, low

    zero = x.constant(0.0)
    inits = (x.constant(0, layout.unsigned), x.constant(128, Type.I32), zero, zero)
    _, parity, high, low = repeat(count + 1, add_digit, inits)
    pi_high, pi_low = (math.ldexp(piece, -8 - halvings) for piece in x.pick(coefficients.PI)[:2])
    product, lost = exact_product(high, pi_high)
    r = product + muladd(high, pi_low, muladd(low, pi_high, lost))
    # The sign of x, or NaN for an infinity.
    return parity.convert(layout.unsigned), r * muladd(x, 0.0, x.constant(1.0).with_sign_of(x))
