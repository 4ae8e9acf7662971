"""Packs a launch's arguments for Dask: takes out the arrays, pickles the rest, and puts blocks in the arrays' place."""

from __future__ import annotations

import array
import dataclasses
import pickle
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

import anabranch as ab

ArgumentPath: TypeAlias = tuple[int, ...]
"""An argument's position, followed by a position in each tuple or dataclass that leads to a part of it."""


def arrays_in(values: tuple[Any, ...], outer: ArgumentPath = ()) -> Iterator[tuple[ArgumentPath, Any]]:
    """Each array among the values, at any depth of tuples and frozen dataclasses, with its path."""
    for position, value in enumerate(values):
        if (members := _members(value)) is not None:
            yield from arrays_in(members, (*outer, position))
        elif _is_array(value):
            yield (*outer, position), value


def with_parts(holder: Any, parts: dict[ArgumentPath, Any]) -> Any:
    """A copy of the values in which the part at each path is replaced. Named tuples and dataclasses keep their type."""
    members = list(_members(holder) or ())
    for (position, *inner), part in parts.items():
        members[position] = with_parts(members[position], {tuple(inner): part}) if inner else part
    if isinstance(holder, tuple):
        return tuple.__new__(type(holder), members)
    changed = object.__new__(type(holder))
    for field, member in zip(dataclasses.fields(holder), members, strict=True):
        object.__setattr__(changed, field.name, member)
    return changed


def _is_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return hasattr(type(value), "__array__") or isinstance(value, memoryview | bytearray | array.array)


def _members(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    if not getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False):
        return None
    return tuple(getattr(value, field.name, None) for field in dataclasses.fields(value))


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
