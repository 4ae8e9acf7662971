"""Makes complex numbers part by part, and runs a function of them on the device and as plain Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import anabranch as ab


def from_parts(real: ArrayLike, imag: ArrayLike, dtype: Any = np.complex64) -> NDArray[Any]:
    """Returns complex numbers whose zeros have the signs that they were given."""
    numbers = np.empty(np.shape(real), dtype)
    numbers.real, numbers.imag = real, imag
    return numbers


def grid_of(parts: Sequence[float], dtype: Any = np.complex64) -> NDArray[Any]:
    """Returns each complex number that has two of these parts."""
    real, imag = zip(*itertools.product(parts, parts), strict=True)
    return from_parts(real, imag, dtype)


def run_both(
    function: Callable[..., Sequence[Any]], *columns: NDArray[Any], dtype: Any = np.complex64, **options: Any
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns a row for each result of a function of the columns' items: from the device, and from plain Python."""

    def apply(out: Any, *columns: Any) -> None:
        i = ab.index()
        for place, result in enumerate(function(*[column[i] for column in columns])):
            out[place, i] = result

    with np.errstate(all="ignore"):
        expected = np.array([function(*row) for row in zip(*columns, strict=True)], dtype).T.copy()
    got = np.zeros_like(expected)
    ab.kernel(**options)(apply)[len(columns[0])](got, *columns)
    return got, expected


def worst_error(got: NDArray[Any], exact: NDArray[Any]) -> tuple[float, int]:
    """Returns the greatest error over the results that do not overflow, in epsilons of their moduli, and its place."""
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        errors = abs(got / 2 - exact / 2) / np.maximum(abs(exact / 2), limits.tiny) / limits.eps
        errors = np.where(np.isfinite(exact.astype(got.dtype)), errors, 0)
    return float(errors.max()), int(errors.argmax())


def hard_numbers(dtype: Any) -> NDArray[Any]:
    """Returns numbers on both sides of each branch cut, at the ends of the range, and between."""
    limits = np.finfo(dtype)
    edge = np.log(limits.max) + 0.25  # its exponential overflows, and a part of a result may not
    sizes = [0.0, limits.tiny * 4, 1e-20, 1e-4, 0.5, 0.8, 1, 1 + limits.eps, 2, edge, 1e12, limits.max * 0.6]
    real, imag = np.random.default_rng(1).normal(size=(2, 200))
    return np.concatenate([grid_of([*sizes, *np.negative(sizes)], dtype), from_parts(real, imag, dtype)])
