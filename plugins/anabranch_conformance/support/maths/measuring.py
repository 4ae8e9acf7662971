"""Runs a maths function in a kernel, and gives its error in units in the last place (ULP)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anabranch as ab
from anabranch_conformance.support.maths import decimals
from anabranch_conformance.support.maths.points import BINARY, Floats

_NOT_IN_NUMPY = ("erf", "erfc")


@functools.cache
def _kernel(name: str, mode: str) -> Any:
    parameters = ["x", "y"] if name in BINARY else ["x"]
    call = f"math.{name}({', '.join(f'{parameter}[i]' for parameter in parameters)})"
    source = f"def apply_{name}(out, {', '.join(parameters)}):\n    i = ab.index()\n    out[i] = {call}\n"
    return ab.kernel_from_source(source, math=mode)


def run(name: str, args: Sequence[Floats], mode: str = "default") -> Floats:
    """Returns the function of each element, computed on the current device."""
    out = np.empty_like(args[0])
    _kernel(name, mode)[out.size](out, *args)
    return out


def on_host(name: str, args: Sequence[Floats], dtype: Any = np.float64) -> Floats:
    """Returns the C library's results, with C99's special values. erf and erfc are float64 whatever the `dtype`."""
    function = np.vectorize(getattr(math, name), [float]) if name in _NOT_IN_NUMPY else getattr(np, name)
    with np.errstate(all="ignore"):
        return np.asarray(function(*(arg.astype(dtype) for arg in args)))


def reference(name: str, args: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Returns the true values as the sum of two float64s, far more precise than the arguments' type."""
    high = on_host(name, args)
    low = np.zeros_like(high)
    if args[0].dtype == np.float64:
        ordinary = np.all([np.isfinite(column) & (column != 0) for column in (high, *args)], axis=0)
        for at in np.flatnonzero(ordinary):
            high[at], low[at] = decimals.evaluate(name, *(float(arg[at]) for arg in args))
    return high, low


def ulp_errors(got: Floats, high: Floats, low: Floats) -> Floats:
    """Returns how many ULP `got` is from `high + low`. A wrong sign, infinity or NaN is infinitely far."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        exponents = np.frexp(np.maximum(abs(high), info.tiny))[1]
        errors = np.ldexp(abs((got - high) - low), info.nmant + 1 - exponents)
        errors = np.where(np.isinf(got) & (got == high.astype(got.dtype)), 0, errors)
    wrong = np.isnan(errors) | (np.signbit(got) != np.signbit(high))
    return np.where(np.isnan(got) & np.isnan(high), 0, np.where(wrong, np.inf, errors))


def assert_within(bound: float, name: str, args: Sequence[Floats], got: Floats, want: tuple[Floats, Floats]) -> None:
    """Asserts that no result is more than `bound` ULP from its true value."""
    errors = ulp_errors(got, *want)
    at = errors.argmax()
    call = f"{got.dtype} {name}({', '.join(repr(float(arg[at])) for arg in args)})"
    assert errors[at] <= bound, (
        f"{call} gave {float(got[at])!r} for {float(want[0][at])!r}, an error of {errors[at]:.3g} ULP; "
        f"{np.count_nonzero(errors > bound)} of {errors.size} results are over {bound} ULP"
    )
