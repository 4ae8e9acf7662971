"""Takes the arrays out of a launch's arguments, so that Dask can carry them, and puts blocks in their place."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

import anabranch as ab

Path: TypeAlias = tuple[int, ...]
"""An argument's position, followed by a position in each tuple that leads to a part of it."""


def arrays_in(values: tuple[Any, ...], outer: Path = ()) -> Iterator[tuple[Path, Any]]:
    for position, value in enumerate(values):
        if isinstance(value, tuple):
            yield from arrays_in(value, (*outer, position))
        elif isinstance(value, da.Array | np.ndarray | ab.Array):
            yield (*outer, position), value


def with_parts(values: tuple[Any, ...], parts: dict[Path, Any]) -> tuple[Any, ...]:
    for (position, *inner), part in parts.items():
        changed = with_parts(values[position], {tuple(inner): part}) if inner else part
        values = tuple.__new__(type(values), (*values[:position], changed, *values[position + 1 :]))
    return values


def freeze(kernel: ab.Kernel, args: tuple[Any, ...]) -> bytes:
    """The kernel, with the present values of its globals, and arguments that hold no arrays.

    A function among the arguments needs its source on the worker, which pickle does not send. So the arguments travel
    as the default of a second kernel. The first one's body goes with them, so that the attributes it reads are kept.
    """

    def carrier(cargo: object = (args, kernel.__wrapped__)) -> None:  # type: ignore[attr-defined]
        pass

    return pickle.dumps((kernel, ab.kernel(carrier)))


def thaw(frozen: bytes) -> tuple[ab.Kernel, tuple[Any, ...]]:
    """In one process, equal bytes give the same objects, so nothing is compiled twice."""
    kernel, carrier = pickle.loads(frozen)
    return kernel, carrier.__wrapped__.__defaults__[0][0]
