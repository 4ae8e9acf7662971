"""`det`, `inv`, `solve` and `cholesky`, of real or complex matrices.

Gaussian elimination scales each row by a power of two, and then pivots on the largest element of each column.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from anabranch.frontend.library.routines.floats import Float, Integer, exponent_of, power_of_two, times_power_of_two
from anabranch.frontend.library.routines.vectors import Element, Matrix, Vector, dot, less, summed, times, transposed

_LN2 = math.log(2)


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def det(a: Matrix) -> Element:
    if len(a) == 1:
        return a[0][0]
    mantissa, exponent = _determinant(a)
    return times_power_of_two(mantissa, exponent, _size(mantissa))


def slogdet(a: Matrix) -> SlogdetResult:
    mantissa, exponent = _determinant(a)
    size = abs(mantissa)
    logarithm = -math.inf if size == 0 else np.log(size) + size.dtype.type(exponent) * _LN2
    return SlogdetResult(mantissa / (1 if size == 0 else size), logarithm)


def inv(a: Matrix) -> Matrix:
    number = a[0][0].dtype.type
    return solve(a, tuple(tuple(number(i == j) for j in range(len(a))) for i in range(len(a))))


def solve(a: Matrix, b: Matrix) -> Matrix:
    rows = tuple(left + right for left, right in zip(a, b, strict=True))
    triangle, _ = _triangle(tuple(map(_scaled, rows, _row_exponents(a))), skips_zeros=False)
    solved: Matrix = ()
    for row in triangle[::-1]:
        rest = row[1 + len(solved) :]
        for factor, known in zip(row[1:], solved, strict=False):
            rest = less(rest, factor, known)
        solved = (_divided(rest, row[0]), *solved)
    return solved


def cholesky(a: Matrix, upper: bool) -> Matrix:
    """The factor of the Hermitian matrix that has this lower triangle, or its transpose."""
    number = a[0][0].dtype.type
    rest = tuple(row[: i + 1] for i, row in enumerate(a))
    columns: Matrix = ()
    for _ in a:
        pivot = rest[0][0].real
        root = np.sqrt(pivot if pivot > 0 else math.nan)
        below = _divided(tuple(row[0] for row in rest[1:]), root)
        mirrored = tuple(x.conjugate() for x in below)
        columns += ((number(0),) * len(columns) + (number(root), *below),)
        rest = tuple(less(row[1:], factor, mirrored) for row, factor in zip(rest[1:], below, strict=True))
    return columns if upper else transposed(columns)


def _determinant(a: Matrix) -> tuple[Element, Integer]:
    """A number near 1, and the power of two that makes it the determinant. No product on the way leaves the range."""
    exponents = _row_exponents(a)
    triangle, is_odd = _triangle(tuple(map(_scaled, a, exponents)), skips_zeros=True)
    mantissa, total = _size(a[0][0]).dtype.type(-1 if is_odd else 1), summed(exponents)
    for row in triangle:
        exponent = _exponent(_size(row[0]))
        mantissa, total = mantissa * _scaled(row[:1], exponent)[0], total + exponent
    return mantissa + 0.0, total


def _row_exponents(a: Matrix) -> tuple[Integer, ...]:
    """The scale of each row. If the columns differ more than the rows do, it is measured as if they did not."""
    sizes = tuple(tuple(map(_size, row)) for row in a)
    rows = tuple(_exponent(summed(row)) for row in sizes)
    columns = tuple(_exponent(summed(column)) for column in transposed(sizes))
    if summed(columns) + len(a) < summed(rows):
        weights = tuple(power_of_two(-exponent, sizes[0][0]) for exponent in columns)
        return tuple(_exponent(dot(row, weights)) for row in sizes)
    return rows


def _triangle(rows: Matrix, skips_zeros: bool) -> tuple[Matrix, Any]:
    """The rows after elimination, each from its pivot on, and whether they were swapped an odd number of times.

    A pivot of zero makes the later rows NaN, unless it `skips_zeros`.
    """
    triangle: Matrix = ()
    is_odd = False
    for _ in rows:
        top = rows[0]
        others: Matrix = ()
        for row in rows[1:]:
            swaps = _size(row[0]) > _size(top[0])
            top, others, is_odd = (row if swaps else top), (*others, top if swaps else row), is_odd ^ swaps
        pivot = 1 if skips_zeros and top[0] == 0 else top[0]
        rows = tuple(less(row[1:], _ratio(row[0], pivot), top[1:]) for row in others)
        triangle += (top,)
    return triangle, is_odd


def _ratio(x: Element, y: Element) -> Element:
    """`x / y`, which is exactly 1 if they are equal, so that a repeated row cancels."""
    quotient = x / y
    return 1 if _is_complex(x) and (x == y) & (y != 0) else quotient


def _exponent(size: Float) -> Integer:
    """The power of two that is about as large as a number, and has a normal reciprocal."""
    return min(exponent_of(size), np.finfo(size.dtype).maxexp - 2)


def _scaled(row: Vector, exponent: Integer) -> Vector:
    return times(row, power_of_two(-exponent, row[0].real))


def _size(x: Element) -> Float:
    """The absolute value, or for a complex number something near it that is cheaper."""
    return abs(x.real) + abs(x.imag) if _is_complex(x) else abs(x)


def _is_complex(x: Element) -> bool:
    return bool(x.dtype.kind == "c")


def _divided(row: Vector, divisor: Element) -> Vector:
    return (row[0] / divisor,) if len(row) == 1 else times(row, 1 / divisor)
