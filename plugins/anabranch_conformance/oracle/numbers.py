"""Types and casts, on a device with given capabilities. NumPy gives the result types."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Set
from fractions import Fraction
from typing import Any

import numpy as np

FLOAT_TYPES = (float, np.float32, np.float64)
COMPLEX_TYPES = (complex, np.complex64, np.complex128)
STORAGE_TYPES = (np.int8, np.uint8, np.int16, np.uint16)
NUMERIC_CAPABILITIES = frozenset({"int64", "float64", "small-ints", "atomics64", "strict-math", "ieee-specials"})
_LIMITS: dict[type, tuple[int, int]] = {
    type_: (int(np.iinfo(type_).min), int(np.iinfo(type_).max))
    for type_ in (*STORAGE_TYPES, np.int32, np.uint32, np.int64, np.uint64)
}
PART_TYPES: dict[type, type] = dict(zip(COMPLEX_TYPES, FLOAT_TYPES, strict=True))
"""The type of the real and imaginary parts of each complex type."""
NUMBER_TYPES = frozenset({bool, int, *_LIMITS, *FLOAT_TYPES, *COMPLEX_TYPES} - {*STORAGE_TYPES})
"""The types that a number in a kernel may have."""
_HALVES = {"float16": (11, -14, 15), "bfloat16": (8, -126, 127)}
"""The significant bits of each half, and the least and the greatest exponent of its normal numbers."""


class FaultError(Exception):
    """The error that ends an item which faults. A device's report must hold one of the `args`, if there are any."""

    raised: type[BaseException] | None = None
    """The builtin class of exception that a `raise` named."""


class UnspecifiedError(Exception):
    """The error for a kernel to which the contract gives no single result, or none that the oracle can find."""


class Numbers:
    """The widths, casts and promotions of one class of devices. Get one from `numbers_for`.

    Without `int64` or `float64`, Python's ints or floats have 32 bits. Without `strict-math` a result that needs
    rounding is unspecified, and without `ieee-specials` so are infinities, NaN, subnormal numbers and the sign of
    zero. `narrows` is the option `float_type=ab.float32`. With `approximates`, results will be compared within a
    tolerance, so any rounding will do.
    """

    def __init__(self, capabilities: frozenset[str], narrows: bool, approximates: bool) -> None:
        self.capabilities = capabilities
        self.approximates = approximates
        self.rounds_exactly = "strict-math" in capabilities or approximates
        self.has_specials = "ieee-specials" in capabilities
        self.is_ieee = self.rounds_exactly and self.has_specials
        self.int_type: type = np.int64 if "int64" in capabilities else np.int32
        self.float_type: type = np.float64 if "float64" in capabilities and not narrows else np.float32
        self.complex_type: type = np.complex128 if self.float_type is np.float64 else np.complex64
        self.limits = {**_LIMITS, int: _LIMITS[self.int_type]}
        self.promote: Callable[[type, type], type] = functools.cache(self._promote)

    def wrap(self, type_: type, value: int) -> int:
        """Returns `value` wrapped into the range of an integer type."""
        low, high = self.limits[type_]
        return value if low <= value <= high else (value - low) % (high - low + 1) + low

    def cast(self, type_: type, value: Any) -> Any:
        """Returns what a kernel has after it casts to `type_`, or stores into such an array and reads back."""
        if type_ in FLOAT_TYPES:
            return type_(self.real(type_, value))
        if type_ in PART_TYPES:
            return type_(complex(*(self.real(PART_TYPES[type_], part) for part in (value.real, value.imag))))
        if is_half(type_):
            return self._to_half(type_, value)
        if isinstance(value, FLOAT_TYPES):
            value = float(self.real(type(value), value))
            if type_ in self.limits:
                low, high = self.limits[type_]
                value = 0 if math.isnan(value) else min(max(value, low), high)
        if type_ in (bool, np.bool_):
            return bool(value)
        whole = self.wrap(type_, int(value))
        return whole if type_ in STORAGE_TYPES else type_(whole)

    def _to_half(self, type_: type, value: Any) -> Any:
        """Returns the float32 that equals the nearest half, or the even one of two."""
        exact = float(self.real(type(value), value)) if isinstance(value, FLOAT_TYPES) else int(value)
        if exact and math.isfinite(exact):
            bits, least, greatest = _HALVES[type_.__name__]
            step = Fraction(2) ** (max(math.frexp(exact)[1] - 1, least) + 1 - bits)
            nearest = abs(round(Fraction(exact) / step) * step)
            exact = math.copysign(nearest if nearest < 2 ** (greatest + 1) else math.inf, exact)
        return self.real(np.float32, exact)

    def number(self, value: Any) -> Any:
        """Returns an argument, or a result of Python or NumPy, as a kernel has it. What is no number is unchanged."""
        if isinstance(value, enum.Enum) or not isinstance(value, np.generic | int | float | complex):
            return value
        return self.cast(np.dtype(value.dtype.name).type if isinstance(value, np.generic) else type(value), value)

    def default_type(self, type_: type, *operands: type) -> type:
        """Returns the NumPy type for a result of `type_`: a 64-bit one narrows unless an operand has asked for it."""
        if type_ in (float, np.float64, complex, np.complex128):
            is_asked = "float64" in self.capabilities and not {np.float64, np.complex128}.isdisjoint(operands)
            if type_ in FLOAT_TYPES:
                return np.float64 if is_asked else self.float_type
            return np.complex128 if is_asked else self.complex_type
        return {int: self.int_type, np.int64: self.int_type, bool: np.bool_}.get(type_, type_)

    def real(self, type_: type, value: Any) -> Any:
        """Returns `value` as the NumPy scalar that carries a float of `type_`.

        Python's floats raise where those do not.
        """
        result = (self.float_type if type_ is float else type_)(value)
        if type(value) is int and 2**53 < abs(value) < 2**63 and result != type(result)(np.int64(value)):
            raise UnspecifiedError("an int that rounds twice if it is a constant, as in NumPy, and otherwise once")
        if not self.is_ieee:
            self._refuse_special(value if isinstance(value, np.floating) else result)
            self._refuse_special(result)
            # A Python float may be a literal, which the compiler rounds.
            if not self.rounds_exactly and type(value) is not float and np.isfinite(result):
                self.refuse_rounded(float(result) == (value.item() if isinstance(value, np.generic) else value))
        return result

    def refuse_rounded(self, is_exact: bool) -> None:
        """Raises `UnspecifiedError` for an inexact result on a device without `strict-math`."""
        if not (is_exact or self.rounds_exactly):
            raise UnspecifiedError("a rounded result, without strict-math")

    def refuse_approximate(self) -> None:
        """Raises `UnspecifiedError` unless a result that each device rounds in its own way will do."""
        if not self.approximates:
            raise UnspecifiedError("the operation has no exact result")

    def _refuse_special(self, value: Any) -> None:
        if self.has_specials:
            return
        if not math.isfinite(value):
            raise UnspecifiedError("an infinity or NaN, without ieee-specials")
        if 0 < abs(value) < np.finfo(value).smallest_normal:
            raise UnspecifiedError("a subnormal number, which the device may flush to zero")

    def _promote(self, left: type, right: type) -> type:
        """Returns the type of `left + right`."""
        result = type((1 if left is bool else left(1)) + (1 if right is bool else right(1)))
        if result is np.float64 and left in self.limits and right in self.limits:
            raise UnspecifiedError("arithmetic between uint64 and a signed NumPy integer")
        if result is np.int64 and self.int_type is np.int32:
            raise UnspecifiedError("arithmetic between int32 and uint32, without int64")
        return self.default_type(result, left, right) if result in (np.float64, np.complex128) else result

    def join(self, left: type, right: type) -> type:
        """Returns the type that two run-time values take where paths meet, and in `min` and `max`."""
        if left is right:
            return left
        types = {left, right}
        if int in types and (np.uint64 if self.int_type is np.int64 else np.uint32) in types:
            raise UnspecifiedError("no type holds both the widest unsigned integer and a Python int")
        return int if int in types and types <= {bool, *self.limits} else self.promote(left, right)


def is_half(type_: type) -> bool:
    return type_.__name__ in _HALVES


_shared = functools.cache(Numbers)


def numbers_for(capabilities: Set[str], narrows: bool = False, approximates: bool = False) -> Numbers:
    """Returns the one `Numbers` for all devices with these numeric capabilities."""
    return _shared(NUMERIC_CAPABILITIES & frozenset(capabilities), narrows, approximates)
