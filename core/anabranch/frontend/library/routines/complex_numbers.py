"""The functions of a complex number. Most take its two parts, and give those of the result.

The parts are NumPy floats of one type, and the limits here suit both types. The inverse functions follow Kahan's
"Branch Cuts for Complex Elementary Functions", so the sign of a zero chooses the side of a cut.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

Float: TypeAlias = Any
Pair: TypeAlias = tuple[Float, Float]

_LN2 = math.log(2)
_STEEP = 80.0
"""Beyond this, an exponential is split in two, since it may overflow where its product with a sine does not."""
_FAR = 1e9
"""Beyond this, 1 is nothing beside the square of a number."""
_HUGE, _TINY, _SHIFT = 1e30, 1e-30, 60
"""A number outside these limits is scaled by 2 to this power, so that its modulus is a normal float."""


def _size(x: Float, y: Float) -> Float:
    return np.fmax(abs(x), abs(y))


def _scaled(x: Float, size: Float, exponent: int) -> Float:
    """`x` over `2**exponent` if the size is huge, and times it if the size is tiny."""
    return x * 2.0**-exponent if size > _HUGE else x * 2.0**exponent if size < _TINY else x


def _times(factor: Float, x: Float, rest: Float) -> Float:
    """`factor * x * rest`, which is zero if `x` is, even if the others overflowed."""
    return x * np.copysign(1, factor) if x == 0 else factor * x * rest


def rect(r: Float, phi: Float) -> Pair:
    return r * np.cos(phi), _times(r, np.sin(phi), 1)


def turn(_: Float, y: Float) -> Pair:
    """The exponential of an imaginary number."""
    return np.cos(y), np.sin(y)


def exp(x: Float, y: Float) -> Pair:
    size = np.exp(x / 2 if x > _STEEP else x)
    rest = size if x > _STEEP else 1
    angle = 0 if x == -math.inf and not np.isfinite(y) else y
    return size * np.cos(angle) * rest, y if y == 0 else size * np.sin(angle) * rest


def exp2(x: Float, y: Float) -> Pair:
    return rect(np.exp2(x), y * _LN2)


def expm1(x: Float, y: Float) -> Pair:
    real, imag = exp(x, y)
    return np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2 if abs(x) < 1 else real - 1, imag


def _log_modulus(x: Float, y: Float) -> Float:
    size, least = _size(x, y), np.minimum(abs(x), abs(y))
    if 0.5 < size < 2:
        return np.log1p((size - 1) * (size + 1) + least * least) / 2
    scaled = np.log(np.hypot(_scaled(x, size, _SHIFT), _scaled(y, size, _SHIFT)))
    return scaled + _SHIFT * _LN2 if size > _HUGE else scaled - _SHIFT * _LN2 if size < _TINY else scaled


def log(x: Float, y: Float) -> Pair:
    return _log_modulus(x, y), np.arctan2(y, x)


def log2(x: Float, y: Float) -> Pair:
    return _log_modulus(x, y) / _LN2, np.arctan2(y, x) / _LN2


def log10(x: Float, y: Float) -> Pair:
    return _log_modulus(x, y) / math.log(10), np.arctan2(y, x) / math.log(10)


def log1p(x: Float, y: Float) -> Pair:
    real = np.log1p(x * (2 + x) + y * y) / 2 if _size(x, y) < 0.5 else _log_modulus(1 + x, y)
    return real, np.arctan2(y, 1 + x)


def sqrt(x: Float, y: Float) -> Pair:
    size = _size(x, y)
    a, b = _scaled(x, size, _SHIFT), _scaled(y, size, _SHIFT)
    greater = _scaled(np.sqrt((abs(a) + np.hypot(a, b)) / 2), size, -_SHIFT // 2)
    lesser = abs(y) if (y == 0 and x == x) or np.isinf(y) else abs(y) / (2 * greater)
    greater = abs(y) if np.isinf(y) else greater
    return (lesser, np.copysign(greater, y)) if x < 0 else (greater, np.copysign(lesser, y))


def _hyperbolic(x: Float) -> tuple[Float, Float, Float]:
    """`cosh(x)` and `sinh(x)`, both divided by the third number."""
    argument = x / 2 if abs(x) > _STEEP else x
    even = np.cosh(argument)
    return even, np.sinh(argument), 2 * even if abs(x) > _STEEP else 1


def cosh(x: Float, y: Float) -> Pair:
    even, odd, rest = _hyperbolic(x)
    return even * np.cos(y) * rest, x if x == 0 and not np.isfinite(y) else _times(odd, np.sin(y), rest)


def sinh(x: Float, y: Float) -> Pair:
    even, odd, rest = _hyperbolic(x)
    return x if x == 0 and not np.isfinite(y) else odd * np.cos(y) * rest, y if y == 0 else even * np.sin(y) * rest


def tanh(x: Float, y: Float) -> Pair:
    angle = 0 if np.isinf(x) and not np.isfinite(y) else y
    sine, cosine = np.sin(angle), np.cos(angle)
    if abs(x) > 20 and sine == sine:
        return np.copysign(1, x), 4 * sine * cosine * np.exp(-2 * abs(x))
    odd = np.sinh(x)
    divisor = odd * odd + cosine * cosine
    return odd * np.sqrt(1 + odd * odd) / divisor, y if y == 0 else sine * cosine / divisor


def asin(x: Float, y: Float) -> Pair:
    if _size(x, y) > _FAR:
        return np.arctan2(x, abs(y)), np.copysign(_log_modulus(x, y) + _LN2, y)
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return np.arctan2(x, a * c - b * d), np.arcsinh(a * d - b * c)


def acos(x: Float, y: Float) -> Pair:
    if _size(x, y) > _FAR:
        return np.arctan2(abs(y), x), np.copysign(_log_modulus(x, y) + _LN2, -y)
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return 2 * np.arctan2(a, c), np.arcsinh(b * c - a * d)


def acosh(x: Float, y: Float) -> Pair:
    real, imag = acos(x, y)
    return abs(imag), np.copysign(real, y)


def atanh(x: Float, y: Float) -> Pair:
    a, b = abs(x), abs(y)
    if _size(x, y) > _FAR:  # it is 1 / z, and a quarter turn
        half = np.hypot(a / 2, b / 2)
        real, imag = (0, 0 * np.minimum(b, 1)) if np.isinf(half) else (a / half / 4 / half, b / half / 4 / half)
        return np.copysign(real, x), np.copysign(math.pi / 2 - imag, y)
    is_at_pole = a == 1 and b < 1 / _FAR  # where the square of `b` may underflow
    real = (_LN2 - np.log(b)) / 2 if is_at_pole else np.log1p(4 * a / ((1 - a) * (1 - a) + b * b)) / 4
    return np.copysign(real, x), np.arctan2(2 * y, (1 - a) * (1 + a) - b * b) / 2


def cos(x: Float, y: Float) -> Pair:
    return cosh(-y, x)


def sin(x: Float, y: Float) -> Pair:
    return sinh(y, x)[::-1]


def tan(x: Float, y: Float) -> Pair:
    return tanh(y, x)[::-1]


def asinh(x: Float, y: Float) -> Pair:
    return asin(y, x)[::-1]


def atan(x: Float, y: Float) -> Pair:
    return atanh(y, x)[::-1]


def sign(x: Float, y: Float) -> Pair:
    size = _size(x, y)
    a, b = _scaled(x, size, _SHIFT), _scaled(y, size, _SHIFT)
    if np.isinf(x) != np.isinf(y):
        return np.sign(x) if np.isinf(x) else 0, np.sign(y) if np.isinf(y) else 0
    modulus = np.hypot(a, b)
    return (0, 0) if modulus == 0 else (a / modulus, b / modulus)


def rint(x: Float, y: Float) -> Pair:
    return np.rint(x), np.rint(y)


def whole_power(z: Any, exponent: Any) -> Any:
    result, rest = z if exponent & 1 else 1, abs(exponent) >> 1
    while rest > 0:
        z *= z
        if rest & 1:
            result *= z
        rest >>= 1
    return 1 / result if exponent < 0 else result


def power(z: Any, w: Any, longest_product: int) -> Any:
    if w.imag == 0 and abs(w.real) < longest_product and w.real == np.rint(w.real):
        return whole_power(z, np.int32(w.real))
    if z == 0:
        return 0 if w.real > 0 else complex(math.nan, math.nan)
    return np.exp(w * np.log(z))
