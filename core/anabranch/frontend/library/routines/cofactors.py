"""`det`, `inv` and `solve` of real 2 x 2 and 3 x 3 matrices, by formulas. Each also says whether it was accurate."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch.frontend.library.routines.floats import Float, epsilon
from anabranch.frontend.library.routines.vectors import Matrix, Vector, cross, dot, times, transposed


def det(a: Matrix) -> tuple[Float, Any]:
    determinant, _, is_accurate = _cofactors(a)
    return determinant, is_accurate


def inv(a: Matrix) -> tuple[Matrix, Any]:
    determinant, adjugate, is_accurate = _cofactors(a)
    reciprocal = 1 / determinant
    return tuple(times(row, reciprocal) for row in adjugate), is_accurate


def solve(a: Matrix, b: Matrix) -> tuple[Matrix, Any]:
    inverse, is_accurate = inv(a)
    return transposed(tuple(_refined(a, inverse, column) for column in transposed(b))), is_accurate


def _refined(a: Matrix, inverse: Matrix, b: Vector) -> Vector:
    """`inverse @ b`, after a step of iterative refinement, which makes its residual as small as elimination's."""
    x = tuple(dot(row, b) for row in inverse)
    residual = tuple(wanted - dot(row, x) for row, wanted in zip(a, b, strict=True))
    return tuple(first + dot(row, residual) for row, first in zip(inverse, x, strict=True))


def _cofactors(a: Matrix) -> tuple[Float, Matrix, Any]:
    """The determinant, the adjugate, and whether they are about as accurate as elimination would make them.

    They are if nothing leaves the range, the last two rows are not nearly parallel, and the determinant has lost less
    than half its digits. One of exactly zero counts too, since elimination would round it to something else.
    """
    large, least_square = 2.0 ** (np.finfo(a[0][0].dtype).maxexp // 4), 64 * epsilon(a[0][0])
    if len(a) == 2:
        (p, q), (r, s) = a
        determinant, size = p * s - q * r, abs(p * s) + abs(q * r)
        adjugate: Matrix = (s, -q), (-r, p)
        is_clear, is_safe = abs(determinant) > least_square**0.5 * size, (size > large**-3) & (size < large**3)
    else:
        u, v, w = a
        normal = cross(v, w)
        determinant, area, uu, vv, ww = dot(u, normal), dot(normal, normal), dot(u, u), dot(v, v), dot(w, w)
        adjugate = transposed((normal, cross(w, u), cross(u, v)))
        is_clear = determinant * determinant > least_square * (uu * area)
        is_safe = (uu + vv + ww < large) & (uu * area > large**-2) & (vv * ww < 1024 * area)
    return determinant, adjugate, is_safe & (is_clear | (determinant == 0))
