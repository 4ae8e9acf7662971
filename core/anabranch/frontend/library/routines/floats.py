"""Functions of floats that work on their bits, or that are a few steps on other functions."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

Float: TypeAlias = Any
"""A float32 or a float64. Those of one call have the same dtype."""
Integer: TypeAlias = Any

_LN2 = math.log(2)


def _bits_type(x: Float) -> Any:
    return np.int32 if x.dtype == np.float32 else np.int64


def epsilon(x: Float) -> float:
    """The distance from 1 to the next float of this type."""
    return 2.0 ** -np.finfo(x.dtype).nmant


def exponent_of(x: Float) -> Integer:
    """The exponent field, without its bias. It is one below the normal range for zero, and one above for infinity."""
    info = np.finfo(x.dtype)
    return ((x.view(_bits_type(x)) >> info.nmant) & (2 * info.maxexp - 1)) - (info.maxexp - 1)


def power_of_two(exponent: Integer, like: Float) -> Float:
    """`2 ** exponent`, which must be a normal number, in the dtype of `like`."""
    info = np.finfo(like.dtype)
    return ((_bits_type(like)(exponent) + (info.maxexp - 1)) << info.nmant).view(like.dtype)


def times_power_of_two(x: Any, exponent: Integer, like: Float) -> Any:
    """`x * 2 ** exponent`, rounded once, for an `x` near 1 and an exponent of any size."""
    limit = 2 * np.finfo(like.dtype).maxexp - 8
    exponent = min(max(exponent, -limit), limit)
    half = exponent >> 1
    return x * power_of_two(half, like) * power_of_two(exponent - half, like)


def frexp(x: Float) -> tuple[Float, Integer]:
    info = np.finfo(x.dtype)
    is_subnormal = abs(x) < 2.0**info.minexp
    normal = x * 2.0**info.nmant if is_subnormal else x
    field = exponent_of(normal)
    mantissa = (normal.view(field.dtype) - ((field + 1) << info.nmant)).view(x.dtype)
    exponent = field + (1 - info.nmant) if is_subnormal else field + 1
    is_special = (field < info.minexp) | (field == info.maxexp)
    return (x if is_special else mantissa), np.int32(0 if is_special else exponent)


def ldexp(x: Float, n: Integer) -> Float:
    mantissa, exponent = frexp(x)
    return times_power_of_two(mantissa, exponent + np.int32(np.clip(n, -4096, 4096)), x)


def modf(x: Float) -> tuple[Float, Float]:
    whole = np.trunc(x)
    return np.copysign(0 if x == whole else x - whole, x), whole


def remainder(x: Float, y: Float) -> Float:
    """IEEE 754's remainder. That of twice the divisor tells whether the quotient is even, and every step is exact."""
    divisor = abs(y)
    rest = np.fmod(abs(x), 2 * divisor)
    if 2 * rest > divisor:
        rest -= divisor
        if 2 * rest >= divisor:
            rest -= divisor
    return rest * np.copysign(1, x)


def nextafter(x: Float, y: Float) -> Float:
    bits = (np.copysign(x, y) if x == 0 else x).view(_bits_type(x))
    following = (bits + 1 if (x == 0) | ((x < y) == (x > 0)) else bits - 1).view(x.dtype)
    return following if (x < y) | (x > y) else x if x != x else y


def isclose(a: Any, b: Any, rel_tol: Float, abs_tol: Float) -> Any:
    """The test of `math`, which is symmetric."""
    if (rel_tol < 0) | (abs_tol < 0):
        raise ValueError("a tolerance of `isclose` is negative")
    gap = abs(a - b)
    is_near = (gap <= rel_tol * abs(a)) | (gap <= rel_tol * abs(b)) | (gap <= abs_tol)
    return (a == b) | (is_near & np.isfinite(a) & np.isfinite(b))


def isclose_to(a: Any, b: Any, rtol: Float, atol: Float, equal_nan: Any) -> Any:
    """The test of NumPy, in which `b` is the reference."""
    is_near = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)
    return is_near | (a == b) | (bool(equal_nan) & (a != a) & (b != b))


def logaddexp(x: Float, y: Float) -> Float:
    return np.maximum(x, y) + np.log1p(np.exp(0 if x == y else -abs(x - y)))


def logaddexp2(x: Float, y: Float) -> Float:
    rest = np.log1p(np.exp2(-abs(x - y))) * (1 / _LN2)
    return np.maximum(x, y) + (1 if x == y else rest)


def sinc(x: Float) -> Float:
    angle = math.pi * x
    ratio = np.sin(angle) / angle
    return 1 if abs(angle) < epsilon(x) else ratio


def heaviside(x: Float, at_zero: Float) -> Float:
    return at_zero if x == 0 else 0 if x < 0 else 1 if x > 0 else x


def nan_to_num(x: Float, nan: Float, posinf: Float, neginf: Float) -> Float:
    return x if np.isfinite(x) else posinf if x > 0 else neginf if x < 0 else nan


def round_scaled(x: Float, digits: Integer, power: Float) -> Float:
    """NumPy's rounding to some digits, which rounds the scaled number first. `power` is `10 ** abs(digits)`."""
    return np.rint(x * power) / power if digits >= 0 else np.rint(x / power) * power


def round_decimal(x: Float, digits: Integer, power: Float) -> Float:
    """Python's rounding to some digits, in which a tie that only the scaling made is not one."""
    scaled = x * power if digits >= 0 else x / power
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5:
        product, error = _exact_product(x if digits >= 0 else scaled, power)
        lost = error if digits >= 0 else (x - product) - error
        if abs(lost) > 0:
            whole = np.copysign(scaled + np.copysign(0.5, lost), x)
    rounded = whole / power if digits >= 0 else whole * power
    return x if not abs(scaled) < 2 / epsilon(x) else whole if whole == 0 else rounded


def _exact_product(a: Float, b: Float) -> tuple[Float, Float]:
    """The rounded product, and what the rounding lost, by Dekker's method."""
    product, a_high, b_high = a * b, _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _upper_half(x: Float) -> Float:
    """`x` rounded to half its precision."""
    last_place = 1 << (np.finfo(x.dtype).nmant + 2) // 2
    return ((x.view(_bits_type(x)) + last_place // 2) & -last_place).view(x.dtype)


def _exact_sum(a: Float, b: Float) -> tuple[Float, Float]:
    """The rounded sum, and what the rounding lost, by Knuth's method."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_to_odd(a: Float, b: Float) -> Float:
    """The sum, with its last bit set if it is inexact, so that rounding it further is like rounding it once."""
    total, lost = _exact_sum(a, b)
    bits = total.view(_bits_type(total))
    odd = (bits if (lost > 0) == (total > 0) else bits - 1) | 1
    return total if lost == 0 else odd.view(total.dtype)


def fma(x: Float, y: Float, z: Float) -> Float:
    """`x * y + z`, rounded once, by Boldo and Melquiond's method. It is for devices that have no such instruction."""
    info = np.finfo(x.dtype)
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = frexp(x), frexp(y), frexp(z)
    exponent, reach = a_exponent + b_exponent, 2 * info.nmant + 8
    if not (np.isfinite(x) & np.isfinite(y) & (x != 0) & (y != 0)):
        return x * y + z
    if z == 0:
        return x * y
    if (not np.isfinite(z)) | (c_exponent - exponent > reach):
        return z
    product, product_lost = _exact_product(a, b)
    high, sum_lost = _exact_sum(product, c * power_of_two(max(c_exponent - exponent, -reach), x))
    low = _sum_to_odd(sum_lost, product_lost)
    total, lost = _exact_sum(high, low)
    result = ldexp(total, exponent)
    # A subnormal result was rounded twice, which is wrong only where the first rounding made a tie.
    excess = total - ldexp(result, -exponent)
    is_tie = abs(excess) == ldexp(x.dtype.type(0.5), info.minexp - info.nmant - exponent)
    if is_tie & np.isfinite(excess) & (excess != 0) & (lost != 0) & ((lost > 0) == (excess > 0)):
        return ldexp(total + excess, exponent)
    return result
