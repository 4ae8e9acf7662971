"""The builtins, `math` and `np` that the oracle's kernels see. Only functions with exact results are here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from anabranch_conformance.oracle.numbers import FLOAT_TYPES, FaultError, Numbers, UnspecifiedError
from anabranch_conformance.oracle.operators import operators

_PREDICATES = ("isnan", "isinf", "isfinite")
_EXACT_UFUNCS = ("sqrt", "floor", "ceil", "trunc", "rint", "fmod", "copysign", "sign", "bitwise_count", "abs")
_SELECTING_UFUNCS = ("clip", "minimum", "maximum", "fmin", "fmax")


class CastFunction:
    """A stand-in for a NumPy scalar type: it casts when called, and NumPy takes it as a dtype."""

    def __init__(self, numbers: Numbers, type_: type) -> None:
        self.dtype: np.dtype[Any] = np.dtype(type_)
        self._numbers = numbers

    def __call__(self, value: Any) -> Any:
        return self._numbers.cast(self.dtype.type, value)


@functools.cache
def library(numbers: Numbers) -> dict[str, Any]:
    """Returns the global names of a kernel, with the operators, but without `ab`."""
    operations = operators(numbers)
    types = [type_ for type_ in (*numbers.limits, *FLOAT_TYPES) if issubclass(type_, np.generic)]
    return {
        **operations,
        "bool": functools.partial(numbers.cast, bool),
        "divmod": lambda left, right: (operations["FloorDiv"](left, right), operations["Mod"](left, right)),
        "float": functools.partial(numbers.cast, float),
        "int": _to_int(numbers, np.trunc),
        "len": len,
        "max": _extreme(numbers, max),
        "min": _extreme(numbers, min),
        "pow": operations["Pow"],
        "range": _range,
        "round": _to_int(numbers, np.rint),
        "UnspecifiedError": UnspecifiedError,
        "math": SimpleNamespace(
            inf=math.inf,
            nan=math.nan,
            **{name: _as_in_numpy(numbers, getattr(np, name)) for name in _PREDICATES},
            **{name: _to_int(numbers, getattr(np, name)) for name in ("floor", "ceil", "trunc")},
            **{name: _as_in_math(numbers, getattr(np, name)) for name in ("sqrt", "fmod", "copysign", "fabs")},
        ),
        "np": SimpleNamespace(
            bool_=CastFunction(numbers, np.bool_),
            **{type_.__name__: CastFunction(numbers, type_) for type_ in types},
            **{
                name: _as_in_numpy(numbers, getattr(np, name))
                for name in (*_PREDICATES, *_EXACT_UFUNCS, *_SELECTING_UFUNCS)
            },
        ),
    }


def _extreme(numbers: Numbers, choose: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `min` or `max` as a kernel has it, with the operands converted to one type."""

    def apply(*values: Any) -> Any:
        if all(value.__class__ is int for value in values):
            return choose(values)
        type_ = functools.reduce(numbers.join, map(type, values))
        return choose(numbers.cast(type_, value) for value in values)

    return apply


def _to_int(numbers: Numbers, rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(value: Any) -> Any:
        return numbers.cast(int, rounding(numbers.real(type(value), value)) if type(value) in FLOAT_TYPES else value)

    return apply


def _range(*bounds: Any) -> range:
    if len(bounds) == 3 and bounds[2] == 0:
        raise FaultError
    return range(*bounds)


def _call(numbers: Numbers, ufunc: Callable[..., Any], operands: list[Any]) -> Any:
    """Calls a ufunc, unless the device leaves its result open."""
    numbers.refuse_rounded(ufunc not in (np.sqrt, np.fmod))
    if ufunc is np.copysign and operands[1] == 0 and not numbers.has_specials:
        raise UnspecifiedError("the sign of zero, without ieee-specials")
    return ufunc(*operands)


def _as_in_math(numbers: Numbers, ufunc: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a ufunc as a function of `math`, which gives a Python float, except that float32 stays float32."""

    def apply(*values: Any) -> Any:
        type_ = np.float32 if functools.reduce(numbers.promote, map(type, values)) is np.float32 else float
        return numbers.cast(type_, _call(numbers, ufunc, [numbers.real(type_, value) for value in values]))

    return apply


def _as_in_numpy(numbers: Numbers, ufunc: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a ufunc as a function of `np`, whose 64-bit results narrow on a device that has none."""
    device_types = {np.int64: numbers.int_type, np.float64: numbers.float_type}

    def apply(*values: Any) -> Any:
        type_ = functools.reduce(numbers.promote, map(type, values))
        result = _call(numbers, ufunc, [numbers.cast(type_, value) for value in values])
        type_ = np.dtype(result.dtype.name).type
        return numbers.cast(device_types.get(type_, type_), result)

    return apply
