"""erf and erfc, each as one formula over the whole range, because lanes mix small and large arguments."""

from __future__ import annotations

from anabranch.codegen.maths import coefficients
from anabranch.codegen.maths.arithmetic import exact_product, polynomial, times_power_of_two
from anabranch.codegen.maths.exponential import reduce, small_expm1
from anabranch.codegen.maths.terms import Term, muladd, select

_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.1, 64: 27.3}


def erf(x: Term) -> Term:
    """The eighth root of erfc is smooth enough for a short polynomial, so this needs no exp and no division.

    Each step squares `1 - v / k` into `1 - v' / (k / 2)`. Working on `v` keeps the relative accuracy near zero.
    """
    size = abs(x).at_most(_ERF_IS_ONE[x.format.type.bits])
    v = muladd(size, polynomial(size, coefficients.ERF), size)
    for k in (8, 4, 2):
        v = muladd(v * (-0.5 / k), v, v)
    return v.with_sign_of(x)


def erfc(x: Term) -> Term:
    size = abs(x).at_most(_ERFC_IS_ZERO[x.format.type.bits])
    square, lost = exact_product(size, size)
    n, r = reduce(-square)
    divisor = muladd(size, polynomial(size / (size + 2.0), coefficients.ERFC), size) + 1.0
    tail = times_power_of_two(small_expm1(r - lost) + 1.0, n) / divisor
    return select(x < 0.0, 2.0 - tail, tail)
