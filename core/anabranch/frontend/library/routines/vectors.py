"""Vectors as tuples of numbers, and matrices as tuples of those, so that every element stays in a register.

Three elements are the common case, and are written out, since that is translated several times as fast as a generator.
"""

from __future__ import annotations

from typing import Any, TypeAlias

Element: TypeAlias = Any
"""A float or a complex number."""
Vector: TypeAlias = tuple[Element, ...]
Matrix: TypeAlias = tuple[Vector, ...]


def summed(p: Vector) -> Element:
    return p[0] + p[1] + p[2] if len(p) == 3 else sum(p[1:], p[0])


def dot(p: Vector, q: Vector) -> Element:
    if len(p) == 3:
        return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]
    return summed(tuple(x * y for x, y in zip(p, q, strict=True)))


def cross(p: Vector, q: Vector) -> Vector:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


def times(p: Vector, factor: Element) -> Vector:
    return (p[0] * factor, p[1] * factor, p[2] * factor) if len(p) == 3 else tuple(x * factor for x in p)


def less(p: Vector, factor: Element, q: Vector) -> Vector:
    """`p - factor * q`, which is as long as `p`."""
    if len(p) == 3:
        return p[0] - factor * q[0], p[1] - factor * q[1], p[2] - factor * q[2]
    return tuple(x - factor * y for x, y in zip(p, q, strict=False))


def transposed(a: Matrix) -> Matrix:
    return tuple(zip(*a, strict=True))
