"""`det`, `inv`, `solve` and `cholesky`, of real or complex matrices.

Gaussian elimination scales each row by a power of two, and then pivots on the largest element of each column. A real
2 x 2 or 3 x 3 matrix gets its determinant and its inverse from cofactors instead, unless those would lose digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anabranch.frontend.library.routines.floats import (
    Float,
    Integer,
    epsilon,
    exponent_of,
    power_of_two,
    times_power_of_two,
)

Element: TypeAlias = Any
"""A float or a complex number."""
Row: TypeAlias = tuple[Element, ...]
Matrix: TypeAlias = Sequence[Row]

_LN2 = math.log(2)


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def det(a: Matrix) -> Element:
    if len(a) == 1:
        return a[0][0]
    if _has_cofactors(a):
        determinant, _, is_accurate = _cofactors(a)
        if is_accurate:
            return determinant
    mantissa, exponent = _determinant(a)
    return times_power_of_two(mantissa, exponent, _size(mantissa))


def slogdet(a: Matrix) -> SlogdetResult:
    mantissa, exponent = _determinant(a)
    size = abs(mantissa)
    logarithm = -math.inf if size == 0 else np.log(size) + size.dtype.type(exponent) * _LN2
    return SlogdetResult(mantissa / (1 if size == 0 else size), logarithm)


def inv(a: Matrix) -> Any:
    return np.array(_inverse(a), a[0][0].dtype)


def solve(a: Matrix, b: Matrix) -> Any:
    return np.array(_solution(a, b), a[0][0].dtype)


def solve_vector(a: Matrix, b: Matrix) -> Any:
    return np.array([row[0] for row in _solution(a, b)], a[0][0].dtype)


def cholesky(a: Matrix, upper: bool) -> Any:
    """The factor of the Hermitian matrix that has this lower triangle, or its transpose."""
    number = a[0][0].dtype.type
    rest = tuple([row[: i + 1] for i, row in enumerate(a)])
    columns: tuple[Row, ...] = ()
    for done in tuple(range(len(a))):
        pivot = rest[0][0].real
        root = np.sqrt(pivot if pivot > 0 else math.nan)
        below = _divided(tuple([row[0] for row in rest[1:]]), root)
        columns += ((number(0),) * done + (number(root), *below),)
        rest = tuple(
            [
                tuple([x - factor * y.conjugate() for x, y in zip(row[1:], below, strict=False)])
                for row, factor in zip(rest[1:], below, strict=True)
            ]
        )
    return np.array(columns if upper else tuple(zip(*columns, strict=True)), number)


def _inverse(a: Matrix) -> Matrix:
    if _has_cofactors(a):
        determinant, adjugate, is_accurate = _cofactors(a)
        if is_accurate:
            reciprocal = 1 / determinant
            return tuple([_times(row, reciprocal) for row in adjugate])
    number, indices = a[0][0].dtype.type, tuple(range(len(a)))
    return _solution(a, tuple([tuple([number(i == j) for j in indices]) for i in indices]))


def _has_cofactors(a: Matrix) -> bool:
    return len(a) in (2, 3) and not _is_complex(a[0][0])


def _cofactors(a: Matrix) -> tuple[Float, Matrix, Any]:
    """The determinant, the adjugate, and whether they are about as accurate as elimination would make them.

    They are if nothing leaves the range, and the last two rows are not nearly parallel. A determinant that is only
    rounding error is left to elimination too, which finds a repeated row exactly.
    """
    large, noise = 2.0 ** (np.finfo(a[0][0].dtype).maxexp // 4), 256 * epsilon(a[0][0])
    if len(a) == 2:
        (p, q), (r, s) = a
        determinant, size = p * s - q * r, abs(p * s) + abs(q * r)
        is_clear = (determinant == 0) | (abs(determinant) > noise * size)
        return determinant, ((s, -q), (-r, p)), is_clear & (size > large**-3) & (size < large**3)
    u, v, w = a
    normal = _cross(v, w)
    determinant, area, uu, vv, ww = _dot(u, normal), _dot(normal, normal), _dot(u, u), _dot(v, v), _dot(w, w)
    is_clear = (determinant == 0) | (determinant * determinant > noise * noise * (uu * area))
    is_in_range = (uu + vv + ww < large) & (uu * area > large**-2)
    adjugate = tuple(zip(normal, _cross(w, u), _cross(u, v), strict=True))
    return determinant, adjugate, is_clear & is_in_range & (vv * ww < 256 * area)


def _cross(p: Row, q: Row) -> Row:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


def _dot(p: Row, q: Row) -> Float:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


def _determinant(a: Matrix) -> tuple[Element, Integer]:
    """A number near 1, and the power of two that makes it the determinant. No product on the way leaves the range."""
    exponents = tuple([_exponent(row) for row in a])
    scaled = tuple([_scaled(row, exponent) for row, exponent in zip(a, exponents, strict=True)])
    triangle, is_odd = _triangle(scaled, skips_zeros=True)
    mantissa, total = _size(a[0][0]).dtype.type(-1 if is_odd else 1), sum(exponents)
    for row in triangle:
        exponent = _exponent(row[:1])
        mantissa, total = mantissa * _scaled(row[:1], exponent)[0], total + exponent
    return mantissa + 0.0, total


def _solution(a: Matrix, b: Matrix) -> Matrix:
    scaled = tuple([_scaled(left + right, _exponent(left)) for left, right in zip(a, b, strict=True)])
    triangle, _ = _triangle(scaled, skips_zeros=False)
    solved: tuple[Row, ...] = ()
    for row in triangle[::-1]:
        rest = row[1 + len(solved) :]
        for factor, known in zip(row[1:], solved, strict=False):
            rest = _less(rest, factor, known)
        solved = (_divided(rest, row[0]), *solved)
    return solved


def _triangle(rows: Matrix, skips_zeros: bool) -> tuple[Matrix, Any]:
    """The rows after elimination, each from its pivot on, and whether they were swapped an odd number of times.

    A pivot of zero makes the later rows NaN, unless it `skips_zeros`.
    """
    triangle: tuple[Row, ...] = ()
    is_odd = False
    for _ in tuple(range(len(rows))):
        top = rows[0]
        others: tuple[Row, ...] = ()
        for row in rows[1:]:
            swaps = _size(row[0]) > _size(top[0])
            top, others, is_odd = (row if swaps else top), (*others, top if swaps else row), is_odd ^ swaps
        pivot = 1 if skips_zeros and top[0] == 0 else top[0]
        rows = tuple([_less(row[1:], _ratio(row[0], pivot), top[1:]) for row in others])
        triangle += (top,)
    return triangle, is_odd


def _ratio(x: Element, y: Element) -> Element:
    """`x / y`, which is exactly 1 if they are equal, so that a repeated row cancels."""
    quotient = x / y
    return 1 if _is_complex(x) and (x == y) & (y != 0) else quotient


def _less(row: Row, factor: Element, other: Row) -> Row:
    return tuple([x - factor * y for x, y in zip(row, other, strict=True)])


def _times(row: Row, factor: Element) -> Row:
    return tuple([x * factor for x in row])


def _divided(row: Row, divisor: Element) -> Row:
    return (row[0] / divisor,) if len(row) == 1 else _times(row, 1 / divisor)


def _exponent(row: Row) -> Integer:
    """The power of two that is about as large as the row, and has a normal reciprocal."""
    size = _size(row[0])
    for x in row[1:]:
        size += _size(x)
    return min(exponent_of(size), np.finfo(size.dtype).maxexp - 2)


def _scaled(row: Row, exponent: Integer) -> Row:
    return _times(row, power_of_two(-exponent, _size(row[0])))


def _size(x: Element) -> Float:
    """The absolute value, or for a complex number something near it that is cheaper."""
    return abs(x.real) + abs(x.imag) if _is_complex(x) else abs(x)


def _is_complex(x: Element) -> bool:
    return bool(x.dtype.kind == "c")
