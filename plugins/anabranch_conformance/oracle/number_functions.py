"""The oracle's versions of the builtins, and of the functions of `math`, `cmath` and NumPy, that take numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch_conformance.oracle.numbers import (
    COMPLEX_TYPES,
    FLOAT_TYPES,
    PART_TYPES,
    FaultError,
    Numbers,
    UnspecifiedError,
)
from anabranch_conformance.oracle.operators import operators

Function = Callable[..., Any]

_EXACT = frozenset(
    {"isnan", "isinf", "isfinite", "signbit", "isclose", "logical_and", "logical_or", "logical_xor", "logical_not"}
    | {"floor", "ceil", "trunc", "rint", "modf", "frexp", "ldexp", "nextafter", "bitwise_count", "gcd", "lcm"}
    | {"copysign", "sign", "absolute", "fabs", "heaviside", "conjugate", "real", "imag"}
    | {"clip", "minimum", "maximum", "fmin", "fmax"}
)
_EXACT_IF_STRICT = frozenset({"sqrt", "fmod", "remainder"})
_SINGLES: tuple[type, ...] = (np.float32, np.complex64)
_UFUNCS_OF_OPERATORS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.remainder,
    "Pow": np.power,
    "USub": np.negative,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
}


@functools.cache
def number_functions(numbers: Numbers) -> dict[Any, Function]:
    """Returns the oracle's version of each function, by the real one."""
    operations = operators(numbers)
    ufuncs: list[Function] = [each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature]
    others: list[Function] = [np.clip, np.real, np.imag, np.angle, np.sinc, np.isclose, np.round]
    return {
        **{each: _as_in_numpy(numbers, each) for each in (*ufuncs, *others)},
        **{ufunc: _as_ufunc(numbers, operations[name]) for name, ufunc in _UFUNCS_OF_OPERATORS.items()},
        **{each: _as_in_math(numbers, each) for each in vars(math).values() if callable(each)},
        **{each: _as_in_cmath(numbers, each) for each in vars(cmath).values() if callable(each)},
        **{getattr(math, name): _to_int(numbers, getattr(np, name)) for name in ("floor", "ceil", "trunc")},
        **{each: _on_integers(numbers, each) for each in (math.gcd, math.lcm, math.isqrt)},
        np.square: _as_ufunc(numbers, lambda value: operations["Mult"](value, value)),
        np.where: functools.partial(_where, numbers),
        abs: operations["abs"],
        complex: lambda *parts: numbers.cast(complex, complex(*parts)),
        divmod: lambda left, right: (operations["FloorDiv"](left, right), operations["Mod"](left, right)),
        int: _to_int(numbers, np.trunc),
        pow: operations["Pow"],
        round: functools.partial(_round, numbers),
    }


def _to_int(numbers: Numbers, rounding: Function) -> Function:
    def apply(value: Any) -> Any:
        return numbers.cast(int, rounding(numbers.real(type(value), value)) if type(value) in FLOAT_TYPES else value)

    return apply


def _round(numbers: Numbers, value: Any, digits: int | None = None) -> Any:
    if digits is None:
        return _to_int(numbers, np.rint)(value)
    if isinstance(value, FLOAT_TYPES):
        numbers.refuse_approximate()
    return numbers.cast(type(value), round(value, digits))


def _where(numbers: Numbers, condition: Any, chosen: Any, other: Any) -> Any:
    type_ = bool if type(chosen) is type(other) is bool else numbers.promote(type(chosen), type(other))
    return numbers.cast(numbers.default_type(type_, type_), chosen if condition else other)


def _on_integers(numbers: Numbers, function: Function) -> Function:
    def apply(*values: Any) -> Any:
        try:
            return numbers.cast(int, function(*values))
        except ValueError:
            raise FaultError from None

    return apply


def _call(numbers: Numbers, function: Function, operands: list[Any], options: dict[str, Any]) -> Any:
    """Calls a function of Python's or NumPy's, unless the device leaves its result open."""
    name, is_complex = function.__name__, isinstance(operands[0], COMPLEX_TYPES)
    if name not in _EXACT | _EXACT_IF_STRICT or (is_complex and name in ("absolute", "sqrt", "sign")):
        numbers.refuse_approximate()
    numbers.refuse_rounded(name in _EXACT)
    if name == "copysign" and operands[1] == 0 and not numbers.has_specials:
        raise UnspecifiedError("the sign of zero, without ieee-specials")
    try:
        return function(*operands, **options)
    except (ValueError, OverflowError):
        raise UnspecifiedError("Python raises where a kernel gives an infinity or NaN") from None


def _each(convert: Function, result: Any) -> Any:
    """Converts a result, or each of a pair."""
    return tuple(map(convert, result)) if isinstance(result, tuple) else convert(result)


def _as_in_math(numbers: Numbers, function: Function) -> Function:
    """Wraps a function of `math`, which gives a Python float, except that float32 stays float32."""
    name = function.__name__
    # NumPy's namesake gives an infinity or NaN where Python's raises, and steps by float32 in `nextafter`.
    if isinstance(getattr(np, name, None), np.ufunc) and name not in ("remainder", "log"):
        function = getattr(np, name)

    def apply(*values: Any, **options: Any) -> Any:
        floats = values[:1] if name == "ldexp" else values
        type_ = np.float32 if functools.reduce(numbers.promote, map(type, floats)) is np.float32 else float

        def convert(part: Any) -> Any:
            return numbers.cast(type_, part) if isinstance(part, FLOAT_TYPES) else np.asarray(part).item()

        operands = [*(numbers.real(type_, value) for value in floats), *values[len(floats) :]]
        return _each(convert, _call(numbers, function, operands, options))

    return apply


def _as_in_cmath(numbers: Numbers, function: Function) -> Function:
    """Wraps a function of `cmath`, which keeps single precision as those of `math` do."""

    def apply(*values: Any, **options: Any) -> Any:
        is_single = functools.reduce(numbers.promote, map(type, values)) in _SINGLES
        type_ = np.complex64 if is_single else complex
        types = {complex: type_, float: PART_TYPES[type_], bool: bool}
        if not function.__name__.startswith("is"):
            numbers.refuse_approximate()
        return _each(lambda part: numbers.cast(types[type(part)], part), _call(numbers, function, [*values], options))

    return apply


def _as_ufunc(numbers: Numbers, operation: Function) -> Function:
    """Wraps an operator as its ufunc, which gives a NumPy number even of Python's."""

    def apply(*values: Any) -> Any:
        result = operation(*values)
        return numbers.cast(numbers.default_type(type(result), type(result)), result)

    return apply


def _as_in_numpy(numbers: Numbers, function: Function) -> Function:
    """Wraps a function of `np`, whose 64-bit results narrow on a device that has none."""

    def apply(*values: Any, **options: Any) -> Any:
        promoted = values[:1] if function in (np.ldexp, np.round) else values
        types = [type(value) for value in promoted]
        type_ = bool if set(types) == {bool} else functools.reduce(numbers.promote, types)

        def convert(part: Any) -> Any:
            return numbers.cast(numbers.default_type(np.dtype(np.asarray(part).dtype.name).type, *types), part)

        operands = [*(numbers.cast(type_, value) for value in promoted), *values[len(promoted) :]]
        return _each(convert, _call(numbers, function, operands, options))

    return apply
