"""Packs a launch's arguments for Dask: takes out the arrays, pickles the rest, and puts blocks in the arrays' place."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

import anabranch as ab

ArgumentPath: TypeAlias = tuple[int, ...]
"""An argument's position, followed by a position in each tuple that leads to a part of it."""


def arrays_in(values: tuple[Any, ...], outer: ArgumentPath = ()) -> Iterator[tuple[ArgumentPath, Any]]:
    """Each array among the values, at any depth of tuples, with its path."""
    for position, value in enumerate(values):
        if isinstance(value, tuple):
            yield from arrays_in(value, (*outer, position))
        elif isinstance(value, da.Array | np.ndarray | ab.Array):
            yield (*outer, position), value


def with_parts(values: tuple[Any, ...], parts: dict[ArgumentPath, Any]) -> tuple[Any, ...]:
    """A copy of the values in which the part at each path is replaced. Named tuples keep their type."""
    for (position, *inner), part in parts.items():
        changed = with_parts(values[position], {tuple(inner): part}) if inner else part
        values = tuple.__new__(type(values), (*values[:position], changed, *values[position + 1 :]))
    return values


def freeze(kernel: ab.Kernel, args: tuple[Any, ...]) -> bytes:
    """Pickle the kernel, with the present values of its globals, and arguments that hold no arrays.

    A function among the arguments needs its source on the worker, which pickle does not send. So the arguments travel
    as the default of a second kernel. The first one's body goes with them, so that the attributes it reads are kept.
    """

    def carrier(payload: object = (args, kernel.__wrapped__)) -> None:  # type: ignore[attr-defined]
        pass

    return pickle.dumps((kernel, ab.kernel(carrier)))


def thaw(frozen: bytes) -> tuple[ab.Kernel, tuple[Any, ...]]:
    """The kernel and the arguments that `freeze` pickled.

    In one process, equal bytes give the same objects, so nothing is compiled twice.
    """
    kernel, carrier = pickle.loads(frozen)
    return kernel, carrier.__wrapped__.__defaults__[0][0]
