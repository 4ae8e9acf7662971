"""The gamma function and its logarithm: a polynomial and the recurrence near zero, and Stirling's series beyond."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from anabranch.codegen.maths.coefficients import GAMMA, STIRLING
from anabranch.frontend.library.routines.floats import Float

# Highest power first, for float32 and then for float64.
_GAMMA = (GAMMA[32][::-1], GAMMA[64][::-1])
_STIRLING = (STIRLING[32][::-1], STIRLING[64][::-1])
_FAR = 8.0
"""Where Stirling's series takes over."""
_LAST_EXACT = 23.0
"""The last whole number whose gamma a float64 holds exactly."""
_ROOT_TAU = 2.5066282746310007
_LOG_ROOT_TAU = 0.9189385332046728
_ONE_LESS_EULER = 0.42278433509846713


def gamma(x: Float) -> Float:
    whole = np.rint(x)
    fraction = x - whole
    if (abs(x) < _FAR) | ((fraction == 0) & (x > 0) & (x <= _LAST_EXACT)):
        product, reciprocal = _recurrence(x, whole), _reciprocal(fraction)
        result = (product if whole > 0 else 1) / (reciprocal if whole > 0 else reciprocal * product)
    else:
        size = min(abs(x), 44.0 if x.dtype == np.float32 else 200.0)  # where every result has left the range
        # The whole power would overflow before the result does.
        root = size ** (0.5 * size - 0.25)
        rest = root * np.exp(-size)
        rest = _ROOT_TAU * (rest + rest * _expm1(_correction(size)))
        if x > 0:
            return rest * root
        is_odd = np.rint(0.5 * whole) != 0.5 * whole
        result = (-1 if is_odd else 1) / (size * _sine_over_pi(fraction) * rest) / root
    return math.nan if (fraction == 0) & (x < 0) else result


def lgamma(x: Float) -> Float:
    whole = np.rint(x)
    fraction, size = x - whole, abs(x)
    if size < _FAR:
        tail, reciprocal = fraction * _polynomial(fraction, _GAMMA), _reciprocal(fraction)
        if (whole == 1) | (whole == 2):  # at its zeros, gamma(x) - 1 must not come from a subtraction
            slope = -(np.euler_gamma + tail) if whole == 1 else _ONE_LESS_EULER - tail
            return np.log1p(fraction * slope / reciprocal) + 0.0
        product = _recurrence(x, whole)
        quotient = product / reciprocal
        logarithm = _log(quotient if whole > 0 else abs(product * reciprocal))
        return logarithm if whole > 0 else -logarithm
    result = (size - 0.5) * (np.log(size) - 1) + (_LOG_ROOT_TAU - 0.5 + _correction(size))
    if x < 0:
        result = -_log(abs(x * _sine_over_pi(fraction))) - result
    return size if not np.isfinite(x) else math.inf if (fraction == 0) & (x < 0) else result


def _log(x: Float) -> Float:
    """The logarithm of a finite number, which may be zero or subnormal even where `math` is "fast"."""
    is_small = x < 2.0**-64
    logarithm = np.log(x * 2.0**64 if is_small else x)
    return -math.inf if x == 0 else logarithm - 64 * math.log(2) if is_small else logarithm


def _polynomial(x: Float, tables: Sequence[Sequence[float]]) -> Float:
    coefficients = tables[0 if x.dtype == np.float32 else 1]
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _reciprocal(fraction: Float) -> Float:
    """`1 / gamma(1 + fraction)`."""
    return 1 + fraction * (np.euler_gamma + fraction * _polynomial(fraction, _GAMMA))


def _sine_over_pi(fraction: Float) -> Float:
    """`sin(pi * fraction) / pi`, by the reflection formula, with the sign that gamma has just above an even pole."""
    return fraction * _reciprocal(fraction) * _reciprocal(-fraction)


def _recurrence(x: Float, whole: Float) -> Float:
    """The product of the numbers between `x` and `1 + fraction`, by which their gammas differ. Each is exact."""
    product = 1 if whole > 0 else x
    factor, step = x, x.dtype.type(-1 if whole > 0 else 1)
    for _ in range(np.int32(whole - 1 if whole > 0 else -whole)):
        factor += step
        product *= factor
    return product


def _correction(size: Float) -> Float:
    """What Stirling's formula lacks of `lgamma(size)`."""
    inverse = 1 / size
    return inverse * _polynomial(inverse * inverse, _STIRLING)


def _expm1(x: Float) -> Float:
    """`exp(x) - 1`, for an `x` no larger than a `_correction`."""
    total = 1.0
    for order in (3, 2) if x.dtype == np.float32 else (7, 6, 5, 4, 3, 2):
        total = 1 + total * (1 / order) * x
    return total * x
