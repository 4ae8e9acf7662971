"""The maths functions to about 40 digits, for finite arguments other than zero that are in their domains."""

from __future__ import annotations

import decimal
import functools
import itertools
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

DIGITS = 45
_ANGLE_DIGITS = 400
"""The precision for reducing angles: enough to take multiples of pi from the largest float64."""


def evaluate(name: str, *args: float) -> tuple[float, float]:
    """Returns the function's value as the nearest float64, and what is left over."""
    with decimal.localcontext(decimal.Context(prec=DIGITS)):
        value = _FUNCTIONS[name](*map(Decimal, args))
        return float(value), float(value - Decimal(float(value)))


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """Sums terms, the kth being `ratio(k)` times the one before, until they stop changing the total."""
    total = term = first
    for k in itertools.count(1):
        term *= ratio(k)
        if total + term == total:
            break
        total += term
    return total


def _atan(x: Decimal) -> Decimal:
    if abs(x) > 0.125:
        return 2 * _atan(x / (1 + (1 + x * x).sqrt()))
    return _series(x, lambda k: -x * x * (2 * k - 1) / (2 * k + 1))


@functools.cache
def _pi() -> Decimal:
    with decimal.localcontext(prec=_ANGLE_DIGITS):
        return 4 * _atan(Decimal(1))


def _sin(x: Decimal, quarter_turns: int = 0) -> Decimal:
    with decimal.localcontext(prec=_ANGLE_DIGITS):
        x += _pi() * quarter_turns / 2
        turns = round(x / _pi())
        r = x - turns * _pi()
    r = -r if turns % 2 else +r
    return _series(r, lambda k: -r * r / (2 * k * (2 * k + 1)))


def _atan2(y: Decimal, x: Decimal) -> Decimal:
    if x == 0:
        return (_pi() / 2).copy_sign(y)
    return _atan(y / x) + (_pi().copy_sign(y) if x < 0 else 0)


def _expm1(x: Decimal) -> Decimal:
    return _series(x, lambda k: x / (k + 1)) if abs(x) < 1 else max(x, Decimal(-1000)).exp() - 1


def _log1p(x: Decimal) -> Decimal:
    return _series(x, lambda k: -x * k / (k + 1)) if abs(x) < 0.001 else (1 + x).ln()


def _tanh(x: Decimal) -> Decimal:
    less = _expm1(-2 * abs(x))
    return (less / (less + 2)).copy_sign(x)


def _erf(x: Decimal) -> Decimal:
    if abs(x) > 4:
        return (1 - _erfc(abs(x))).copy_sign(x)
    return 2 / _pi().sqrt() * (-x * x).exp() * _series(x, lambda k: 2 * x * x / (2 * k + 1))


def _erfc(x: Decimal) -> Decimal:
    if x <= 4:
        return 1 - _erf(x)
    x = fraction = min(x, Decimal(100))
    for k in range(100, 0, -1):
        fraction = x + k / (2 * fraction)
    return (-x * x).exp() / (_pi().sqrt() * fraction)


def _pow(x: Decimal, y: Decimal) -> Decimal:
    size = (y * x.copy_abs().ln()).exp()
    return -size if x < 0 and int(y) % 2 else size


def _fmod(x: Decimal, y: Decimal) -> Decimal:
    rest = abs(Fraction(x)) % abs(Fraction(y))
    return Decimal(float(rest)).copy_sign(x)


_FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "exp": Decimal.exp,
    "exp2": lambda x: (x * Decimal(2).ln()).exp(),
    "expm1": _expm1,
    "log": Decimal.ln,
    "log2": lambda x: x.ln() / Decimal(2).ln(),
    "log10": Decimal.log10,
    "log1p": _log1p,
    "sin": _sin,
    "cos": lambda x: _sin(x, 1),
    "tan": lambda x: _sin(x) / _sin(x, 1),
    "asin": lambda x: _atan2(x, ((1 - x) * (1 + x)).sqrt()),
    "acos": lambda x: _atan2(((1 - x) * (1 + x)).sqrt(), x),
    "atan": _atan,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "tanh": _tanh,
    "asinh": lambda x: _log1p(abs(x) + x * x / (1 + (1 + x * x).sqrt())).copy_sign(x),
    "acosh": lambda x: _log1p(x - 1 + ((x - 1) * (x + 1)).sqrt()),
    "atanh": lambda x: _log1p(2 * x / (1 - x)) / 2,
    "erf": _erf,
    "erfc": _erfc,
    "cbrt": lambda x: (abs(x).ln() / 3).exp().copy_sign(x),
    "pow": _pow,
    "atan2": _atan2,
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "fmod": _fmod,
}
NAMES = tuple(_FUNCTIONS)
