"""The formulas for erf and erfc. Each has one over the whole range, because lanes mix small and large arguments."""

from __future__ import annotations

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.exponential import reduce, small_expm1
from anabranch.codegen.maths.primitives import exact_product, horner, polynomial, times_power_of_two
from anabranch.codegen.maths.terms import Term, muladd, select

_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.1, 64: 27.3}


def erf(x: Term) -> Term:
    """Return erf by a short polynomial for the eighth root of erfc, which is smooth. It needs no exp and no division.

    With `erfc = (1 - v / 8)^8 = (1 - w / 2)^2`, working on `v` and `w` keeps the relative accuracy near zero. The last
    step cannot pass 1, and flattens the rounding errors as it nears 1.
    """
    size = abs(x).at_most(_ERF_IS_ONE[x.format.type.bits])
    v = muladd(size, polynomial(size, coefficients.ERF), size)
    w = muladd(v * v, horner(v, (-3 / 16, 1 / 64, -1 / 2048)), v)
    return muladd(w * -0.25, w, w).with_sign_of(x)


def erfc(x: Term) -> Term:
    size = abs(x).at_most(_ERFC_IS_ZERO[x.format.type.bits])
    square, lost = exact_product(size, size)
    n, r = reduce(-square)
    divisor = muladd(size, polynomial((size - 3.0) / (size + 3.0), coefficients.ERFC), size) + 1.0
    tail = times_power_of_two(small_expm1(r - lost) + 1.0, n) / divisor
    return select(x < 0.0, 2.0 - tail, tail)
