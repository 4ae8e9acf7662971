"""Sets of items that run in lockstep, as the SIMD lanes of NumPy arrays.

A value is an array with an entry for each lane, or a NumPy scalar if all lanes agree. A lone lane has only scalars,
which NumPy computes with many times faster than with arrays of one entry. The helpers here take either.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Varying: TypeAlias = Any
"""An array with an entry for each lane, or one NumPy scalar for them all."""


def varies(value: Varying) -> bool:
    return type(value) is np.ndarray


def some(condition: Varying) -> bool:
    """Whether the condition holds in any lane."""
    return bool(np.count_nonzero(condition) if varies(condition) else condition)


def choose(condition: Varying, if_true: Varying, if_false: Varying) -> Varying:
    if varies(condition):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def pick(value: Varying, lanes: Any) -> Varying:
    """Returns the value as it is in the lanes that an index, a mask or an array of indices selects."""
    return value[lanes] if varies(value) else value


class LaneSet(dict[Any, Varying]):
    """Some items of a batch, and a map of the values that they have computed.

    Where items diverge, each side is a subset that fetches earlier values from its parent when it first needs them. So
    an item costs nothing in code that it does not run.
    """

    __slots__ = ("count", "ids", "parent", "positions")

    def __init__(self, ids: Varying, parent: dict[Any, Varying], positions: Any) -> None:
        self.ids = ids
        """The items' numbers within the batch, in rising order."""
        self.count: int = ids.size
        self.parent = parent
        self.positions = positions

    def __missing__(self, key: Any) -> Varying:
        value = self[key] = pick(self.parent[key], self.positions)
        return value

    def spread(self, value: Varying) -> Varying:
        """Returns the value with an entry for each lane, unless there is only one lane."""
        return value if varies(value) or self.count == 1 else np.full(self.count, value)

    def subset(self, positions: Any) -> LaneSet:
        """Returns the subset at these positions among the lanes."""
        if positions.size == 1:
            positions = positions.item()
        return LaneSet(self.ids[positions], self, positions)

    def having(self, ids: Varying) -> LaneSet:
        """Returns the subset with these items."""
        return self if ids.size == self.count else self.subset(self.ids.searchsorted(ids))

    def where(self, condition: Varying) -> LaneSet | None:
        """Returns the subset for which the condition holds, if there is any."""
        if not varies(condition):
            return self if condition else None
        (positions,) = condition.nonzero()
        if positions.size == self.count:
            return self
        return self.subset(positions) if positions.size else None

    def join(self, keys: Sequence[Any], parts: Sequence[tuple[Varying, Sequence[Varying]]]) -> None:
        """Defines `keys` from the ids and values of disjoint subsets. Items in no subset have faulted."""
        if len(parts) == 1 and parts[0][0].size == self.count:
            self.update(zip(keys, parts[0][1], strict=True))
        elif keys:
            joined = [np.zeros(self.count, key.type.dtype) for key in keys]
            for ids, values in parts:
                positions = np.searchsorted(self.ids, ids)
                for whole, value in zip(joined, values, strict=True):
                    whole[positions] = value
            self.update(zip(keys, joined, strict=True))
