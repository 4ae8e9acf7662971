"""`svd` and `eigh` of 2 x 2 and 3 x 3 matrices, by Jacobi's rotations.

A loop rotates two of the three columns and then moves all three on by one place, so the code holds only one rotation.
It ends when three pairs in a row were orthogonal to within rounding, which a NaN counts as.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anabranch.frontend.library.routines.floats import Float, Integer, epsilon, exponent_of, power_of_two
from anabranch.frontend.library.routines.vectors import Matrix, Vector, dot, less, summed, times, transposed

Rotation: TypeAlias = tuple[Float, Float]
"""A cosine and a sine."""
Pair: TypeAlias = tuple[Any, ...]
"""A number to sort by, and the vectors that go with it."""

_MOST_ROTATIONS = 48
"""Three times as many as any matrix has been seen to need."""
_HEADROOM = 24
"""A matrix is scaled to about 2 to this power. Fourth powers then fit, and so do the squares of small elements."""


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def svd(a: Matrix) -> SVDResult:
    u, s, vt = _svd_2(a) if len(a) == 2 else _svd_3(a)
    dtype = s[0].dtype
    return SVDResult(np.array(transposed(u), dtype), np.array(s, dtype), np.array(vt, dtype))


def eigh(a: Matrix) -> EighResult:
    values, vectors = _eigh_2(a) if len(a) == 2 else _eigh_3(a)
    dtype = values[0].dtype
    return EighResult(np.array(values, dtype), np.array(transposed(vectors), dtype))


def svdvals(a: Matrix) -> Any:
    return svd(a).S


def eigvalsh(a: Matrix) -> Any:
    return eigh(a).eigenvalues


def _svd_2(a: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """The columns of U, the singular values, and the columns of V."""
    down, up = _scales(a[0] + a[1])
    p, q = transposed((times(a[0], down), times(a[1], down)))
    _, (cosine, sine) = _rotation(dot(p, p), dot(q, q), dot(p, q))
    p, q = _rotated(p, q, (cosine, sine))
    (_, q, vq), (_, p, vp) = _ordered((dot(q, q), q, (sine, cosine)), (dot(p, p), p, (cosine, -sine)))
    first, u = _normalised(p)
    second, w = _signed((-u[1], u[0]), q)
    return (u, w), times((first, min(second, first)), up), (vp, vq)


def _svd_3(a: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """One-sided Jacobi, which makes the columns orthogonal, and then a QR factorisation of those."""
    down, up = _scales(a[0] + a[1] + a[2])
    p, q, r = transposed((times(a[0], down), times(a[1], down), times(a[2], down)))
    vp, vq, vr = _identity(up)
    settled: Integer = np.int32(0)
    for _ in range(_MOST_ROTATIONS):
        pp, qq, pq = dot(p, p), dot(q, q), dot(p, q)
        _, rotation = _rotation(pp, qq, pq)
        (r, p), q = _rotated(p, q, rotation), r
        (vr, vp), vq = _rotated(vp, vq, rotation), vr
        settled = 1 if _is_significant(pq, pp + qq) else settled + 1
        if settled == 3:
            break
    (_, r, vr), (_, q, vq), (_, p, vp) = _sorted((dot(r, r), r, vr), (dot(q, q), q, vq), (dot(p, p), p, vp))
    # U is built from a frame around its first column, so it is orthogonal even if the others are zero or only noise.
    first, u = _normalised(p)
    x, y = _frame(u)
    second, (cosine, sine) = _normalised((dot(x, q), dot(y, q)))
    v, w = _rotated(x, y, (cosine, -sine))
    third, w = _signed(w, r)
    second = min(second, first)
    return (u, v, w), times((first, second, min(third, second)), up), (vp, vq, vr)


def _eigh_2(a: Matrix) -> tuple[Vector, Matrix]:
    """The eigenvalues, and the eigenvectors."""
    lower = a[0][0], a[1][1], a[1][0]
    down, up = _scales(lower)
    pp, qq, pq = times(lower, down)
    tangent, (cosine, sine) = _rotation(pp, qq, pq + 0 * (pp + qq))  # an infinity on the diagonal must spread too
    (pp, vp), (qq, vq) = _ordered((pp - tangent * pq, (cosine, -sine)), (qq + tangent * pq, (sine, cosine)))
    return times((pp, qq), up), (vp, vq)


def _eigh_3(a: Matrix) -> tuple[Vector, Matrix]:
    lower = a[0][0], a[1][1], a[2][2], a[1][0], a[2][1], a[2][0]
    down, up = _scales(lower)
    pp, qq, rr, pq, qr, rp = times(lower, down)
    pq += 0 * (pp + qq + rr + qr + rp)  # an infinity or a NaN anywhere must reach the first rotation
    vp, vq, vr = _identity(up)
    settled: Integer = np.int32(0)
    for _ in range(_MOST_ROTATIONS):
        tangent, (cosine, sine) = _rotation(pp, qq, pq)
        settled = 1 if _is_significant(pq, abs(pp) + abs(qq)) else settled + 1
        pp, qq, rr = qq + tangent * pq, rr, pp - tangent * pq
        pq, qr, rp = sine * rp + cosine * qr, cosine * rp - sine * qr, 0.0
        (vr, vp), vq = _rotated(vp, vq, (cosine, sine)), vr
        if settled == 3:
            break
    (pp, vp), (qq, vq), (rr, vr) = _sorted((pp, vp), (qq, vq), (rr, vr))
    return times((pp, qq, rr), up), (vp, vq, vr)


def _scales(elements: Vector) -> tuple[Float, Float]:
    """The power of two that scales a matrix, and its reciprocal."""
    size = summed(tuple(map(abs, elements)))
    exponent = max(exponent_of(size) - _HEADROOM, np.finfo(size.dtype).minexp)
    return power_of_two(-exponent, size), power_of_two(exponent, size)


def _negligible(like: Float) -> float:
    """A number whose square is not far above the subnormal ones."""
    return 2.0 ** (np.finfo(like.dtype).minexp // 2 + 2)


def _is_significant(coupling: Float, diagonal: Float) -> Any:
    return abs(coupling) > epsilon(coupling) * diagonal + 4 * _negligible(coupling)


def _rotation(pp: Float, qq: Float, pq: Float) -> tuple[Float, Rotation]:
    """The tangent, and the rotation, of the smaller angle that makes a symmetric 2 x 2 matrix diagonal."""
    gap = 0.5 * (qq - pp)
    tangent = pq / (gap + np.copysign(np.sqrt(gap * gap + (pq * pq + _negligible(pq) ** 2)), gap))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    return tangent, (cosine, cosine * tangent)


def _rotated(p: Vector, q: Vector, rotation: Rotation) -> tuple[Vector, Vector]:
    c, s = rotation
    return less(times(p, c), s, q), less(times(q, c), -s, p)


def _normalised(p: Vector) -> tuple[Float, Vector]:
    """A vector's length and direction. One that is too short to square lies along the first axis."""
    length = np.sqrt(dot(p, p))
    is_zero = length < _negligible(length)
    divisor = 1 if is_zero else length
    return length, tuple(x / divisor for x in (1 if is_zero else p[0], *p[1:]))


def _signed(direction: Vector, p: Vector) -> tuple[Float, Vector]:
    """The length of `p` along a direction, which is reversed if that makes it positive."""
    length = dot(direction, p)
    return abs(length), times(direction, np.copysign(1, length))


def _frame(u: Vector) -> tuple[Vector, Vector]:
    """The other two columns of the reflection that has this unit vector, or its negative, as its first."""
    x, y, z = u
    sign = np.copysign(1, x)
    factor = 1 / (1 + abs(x))
    mixed = -y * z * factor
    return (-sign * y, 1 - y * y * factor, mixed), (-sign * z, mixed, 1 - z * z * factor)


def _ordered(one: Pair, other: Pair) -> tuple[Pair, Pair]:
    swaps = other[0] < one[0]
    return (other if swaps else one), (one if swaps else other)


def _sorted(low: Pair, middle: Pair, high: Pair) -> tuple[Pair, Pair, Pair]:
    low, middle = _ordered(low, middle)
    middle, high = _ordered(middle, high)
    low, middle = _ordered(low, middle)
    return low, middle, high


def _identity(like: Float) -> Matrix:
    one, zero = like.dtype.type(1), like.dtype.type(0)
    return (one, zero, zero), (zero, one, zero), (zero, zero, one)
