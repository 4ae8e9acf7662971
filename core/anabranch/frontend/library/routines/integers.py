"""Functions of integers. They work on magnitudes in unsigned types, so that the lowest integer is no special case."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch.frontend.library.routines.floats import Integer


def _magnitude(n: Integer) -> Integer:
    return (np.uint32 if n.dtype.itemsize == 4 else np.uint64)(abs(n))


def gcd(a: Integer, b: Integer) -> Integer:
    larger, smaller = _magnitude(a), _magnitude(b)
    while smaller != 0:
        larger, smaller = smaller, larger % smaller
    return a.dtype.type(larger)


def lcm(a: Integer, b: Integer) -> Integer:
    divisor = _magnitude(gcd(a, b))
    return a.dtype.type(_magnitude(a) // max(divisor, 1) * _magnitude(b))


def isqrt(n: Integer, real: Any) -> Integer:
    """The whole part of the square root. `real` is the float type of the first estimate."""
    if n < 0:
        raise ValueError(f"`isqrt` of the negative number {n}")
    size = _magnitude(n)
    largest = (1 << 4 * n.dtype.itemsize) - 1
    root = size.dtype.type(np.sqrt(real(size)))
    if real is np.float32 and n.dtype.itemsize == 8:
        root = (root + size // max(root, 1)) >> 1
    root = min(root, largest)
    root -= root * root > size
    return root + (size - root * root > 2 * root)


def round_to_multiple(n: Integer, unit: Integer) -> Integer:
    """The nearest multiple of an even unit, with ties to an even one. A unit of 0 stands for one too large to hold."""
    size = _magnitude(n)
    quotient = size // max(unit, 1)
    rest, half = size - quotient * unit, unit >> 1
    quotient += (rest > half) | ((rest == half) & (quotient & 1 == 1))
    multiple = n.dtype.type(quotient * unit)
    return -multiple if n < 0 else multiple


def modular_power(base: Integer, exponent: Integer, modulus: Integer) -> Integer:
    if modulus == 0:
        raise ValueError("the modulus of `pow` is zero")
    size = _magnitude(modulus)
    factor = _magnitude(base) % size
    if (base < 0) & (factor != 0):
        factor = size - factor
    if exponent < 0:
        factor = _modular_inverse(factor, size)
    result, rest = size.dtype.type(size > 1), _magnitude(exponent)
    while rest != 0:
        if rest & 1:
            result = _modular_product(result, factor, size)
        factor, rest = _modular_product(factor, factor, size), rest >> 1
    return modulus.dtype.type(result - size if (modulus < 0) & (result != 0) else result)


def _modular_product(a: Integer, b: Integer, modulus: Integer) -> Integer:
    if modulus <= 1 << 4 * modulus.dtype.itemsize:
        return a * b % modulus
    total = modulus.dtype.type(0)
    while b != 0:  # by doubling, since the product would overflow
        if b & 1:
            total = _modular_sum(total, a, modulus)
        a, b = _modular_sum(a, a, modulus), b >> 1
    return total


def _modular_sum(a: Integer, b: Integer, modulus: Integer) -> Integer:
    return a - (modulus - b) if a >= modulus - b else a + b


def _modular_inverse(n: Integer, modulus: Integer) -> Integer:
    """The extended Euclidean algorithm, on the magnitudes of its coefficients, whose signs alternate."""
    larger, smaller, is_negative = modulus, n, True
    coefficient, following = n.dtype.type(0), n.dtype.type(1)
    while smaller != 0:
        quotient = larger // smaller
        larger, smaller = smaller, larger - quotient * smaller
        coefficient, following, is_negative = following, coefficient + quotient * following, not is_negative
    if larger != 1:
        raise ValueError(f"{n} has no inverse modulo {modulus}")
    return modulus - coefficient if is_negative & (coefficient != 0) else coefficient
