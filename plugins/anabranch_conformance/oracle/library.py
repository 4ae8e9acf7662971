"""The builtins, `math` and `np` that the oracle's kernels see. Only functions with exact results are here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from anabranch_conformance.oracle.numbers import (
    FLOAT_TYPES,
    LIMITS,
    OPERATORS,
    FaultError,
    absolute,
    cast,
    join,
    promote,
)


class Cast:
    """Stands for a NumPy scalar type: it casts when called, and NumPy takes it as a dtype."""

    def __init__(self, kind: type) -> None:
        self.dtype: np.dtype[Any] = np.dtype(kind)

    def __call__(self, value: Any) -> Any:
        return cast(self.dtype.type, value)


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*values: Any) -> Any:
        kind = functools.reduce(join, map(type, values))
        return choose(cast(kind, value) for value in values)

    return apply


def _to_int(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: cast(int, rounding(value) if isinstance(value, FLOAT_TYPES) else value)


def _range(*bounds: Any) -> range:
    if len(bounds) == 3 and bounds[2] == 0:
        raise FaultError
    return range(*bounds)


def _as_in_math(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `math` gives a Python float, except that float32 stays float32."""

    def apply(*values: Any) -> Any:
        if functools.reduce(promote, map(type, values)) is np.float32:
            return ufunc(*map(np.float32, values))
        return float(ufunc(*map(float, values)))

    return apply


def _as_in_numpy(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*values: Any) -> Any:
        kind = functools.reduce(promote, map(type, values))
        result = ufunc(*(cast(kind, value) for value in values))
        return cast(np.dtype(result.dtype.name).type, result)

    return apply


BUILTINS: dict[str, Any] = {
    "abs": absolute,
    "bool": bool,
    "divmod": lambda left, right: (OPERATORS["FloorDiv"](left, right), OPERATORS["Mod"](left, right)),
    "float": float,
    "int": _to_int(np.trunc),
    "len": len,
    "max": _extreme(max),
    "min": _extreme(min),
    "pow": OPERATORS["Pow"],
    "range": _range,
    "round": _to_int(np.rint),
}

_PREDICATES = ("isnan", "isinf", "isfinite")
_EXACT_UFUNCS = ("sqrt", "floor", "ceil", "trunc", "rint", "fmod", "copysign", "sign", "bitwise_count", "abs")
_SELECTING_UFUNCS = ("clip", "minimum", "maximum", "fmin", "fmax")

MATH = SimpleNamespace(
    inf=math.inf,
    nan=math.nan,
    **{name: getattr(math, name) for name in _PREDICATES},
    **{name: _to_int(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    **{name: _as_in_math(getattr(np, name)) for name in ("sqrt", "fmod", "copysign", "fabs")},
)

NUMPY = SimpleNamespace(
    bool_=Cast(np.bool_),
    **{kind.__name__: Cast(kind) for kind in (*LIMITS, *FLOAT_TYPES) if issubclass(kind, np.generic)},
    **{name: _as_in_numpy(getattr(np, name)) for name in (*_PREDICATES, *_EXACT_UFUNCS, *_SELECTING_UFUNCS)},
)
