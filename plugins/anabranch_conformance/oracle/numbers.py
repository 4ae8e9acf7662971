"""Operators and casts. NumPy gives the result types and does the float arithmetic; Python does the integers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

Binary = Callable[[Any, Any], Any]

FLOAT_TYPES = (float, np.float32, np.float64)
STORAGE_TYPES = (np.int8, np.uint8, np.int16, np.uint16)
LIMITS: dict[type, tuple[int, int]] = {
    kind: (int(np.iinfo(kind).min), int(np.iinfo(kind).max))
    for kind in (*STORAGE_TYPES, np.int32, np.uint32, np.int64, np.uint64)
}
LIMITS[int] = LIMITS[np.int64]


class FaultError(Exception):
    """An item faulted. A device's report must hold one of the `args`, if there are any."""


class UnspecifiedError(Exception):
    """The contract gives this program no single result, or the oracle cannot tell which."""


def wrap(kind: type, value: int) -> int:
    low, high = LIMITS[kind]
    return value if low <= value <= high else (value - low) % (high - low + 1) + low


def saturate(kind: type, value: float) -> int:
    low, high = LIMITS[kind]
    return 0 if math.isnan(value) else int(min(max(value, low), high))


def cast(kind: type, value: Any) -> Any:
    """What a kernel has after it casts to `kind`, or stores into such an array and reads back."""
    if kind in (bool, np.bool_):
        return bool(value)
    if kind in FLOAT_TYPES:
        return kind(value)
    whole = saturate(kind, float(value)) if isinstance(value, FLOAT_TYPES) else wrap(kind, int(value))
    return whole if kind in STORAGE_TYPES else kind(whole)


@functools.cache
def promote(left: type, right: type) -> type:
    """The type of `left + right`."""
    result = type((1 if left is bool else left(1)) + (1 if right is bool else right(1)))
    if result is np.float64 and left in LIMITS and right in LIMITS:
        raise UnspecifiedError("arithmetic between uint64 and a signed NumPy integer")
    return result


def join(left: type, right: type) -> type:
    """The type that two run-time values take where paths meet, and in `min` and `max`."""
    if left is right:
        return left
    kinds = {left, right}
    if np.uint64 in kinds and int in kinds:
        raise UnspecifiedError("no type holds both uint64 and a Python int")
    return int if int in kinds and not kinds.intersection(FLOAT_TYPES) else promote(left, right)


def _on_floats(kind: type, function: Binary, left: Any, right: Any) -> Any:
    # Python's own floats would raise where NumPy's give inf or NaN.
    carrier = np.float64 if kind is float else kind
    return kind(function(carrier(left), carrier(right)))


def _arithmetic(on_integers: Binary, on_floats: Binary | None = None) -> Binary:
    def apply(left: Any, right: Any) -> Any:
        kind = promote(left.__class__, right.__class__)
        if kind in LIMITS:
            return kind(wrap(kind, on_integers(wrap(kind, int(left)), wrap(kind, int(right)))))
        if on_floats is None:
            raise UnspecifiedError("the operator has no exact result on floats")
        return _on_floats(kind, on_floats, left, right)

    return apply


def _bitwise(function: Binary) -> Binary:
    on_integers = _arithmetic(function)
    return lambda left, right: (function if type(left) is type(right) is bool else on_integers)(left, right)


def _dividing(function: Binary) -> Binary:
    def on_integers(left: int, right: int) -> Any:
        if right == 0:
            raise FaultError
        return function(left, right)

    return _arithmetic(on_integers, function)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise FaultError(exponent)
    return pow(base, exponent, 2**64)


def _shift_count(count: int) -> int:
    return count if 0 <= count < 64 else 64


def divide(left: Any, right: Any) -> Any:
    kind = promote(left.__class__, right.__class__)
    if kind in LIMITS:
        kind = float if kind is int else np.float64
    return _on_floats(kind, operator.truediv, left, right)


def compare(function: Binary, left: Any, right: Any) -> bool:
    if isinstance(left, FLOAT_TYPES) or isinstance(right, FLOAT_TYPES):
        kind = promote(left.__class__, right.__class__)
        return bool(function(kind(left), kind(right)))
    return bool(function(int(left), int(right)))


def _unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(value: Any) -> Any:
        if isinstance(value, FLOAT_TYPES):
            return function(value)
        return cast(int if type(value) is bool else type(value), function(int(value)))

    return apply


absolute = _unary(abs)

OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _arithmetic(operator.add, operator.add),
    "Sub": _arithmetic(operator.sub, operator.sub),
    "Mult": _arithmetic(operator.mul, operator.mul),
    "Div": divide,
    "FloorDiv": _dividing(operator.floordiv),
    "Mod": _dividing(operator.mod),
    "Pow": _arithmetic(_power),
    "LShift": _arithmetic(lambda value, count: value << _shift_count(count)),
    "RShift": _arithmetic(lambda value, count: value >> _shift_count(count)),
    "BitAnd": _bitwise(operator.and_),
    "BitOr": _bitwise(operator.or_),
    "BitXor": _bitwise(operator.xor),
    "USub": _unary(operator.neg),
    "UAdd": _unary(operator.pos),
    "Invert": _unary(operator.invert),
    "Not": operator.not_,
    "Eq": functools.partial(compare, operator.eq),
    "NotEq": functools.partial(compare, operator.ne),
    "Lt": functools.partial(compare, operator.lt),
    "LtE": functools.partial(compare, operator.le),
    "Gt": functools.partial(compare, operator.gt),
    "GtE": functools.partial(compare, operator.ge),
}
"""By the names of their classes in `ast`."""
