"""The coordinates of items in their grid and their group."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.spi import ir
from anabranch_sim.lanes import Varying, varies


class Coordinates(dict[Any, Varying]):
    """The value of each `ir.Coordinate` for `count` items from `first`, which are one item or whole groups.

    Each is worked out when it is first asked for.
    """

    def __init__(self, group: tuple[int, ...], groups: tuple[int, ...], first: int, count: int) -> None:
        """Takes the shape of a group, and how many groups there are on each axis."""
        self._group, self._groups, self._first, self._count = group, groups, first, count

    def __missing__(self, key: Any) -> Varying:
        if not isinstance(key, ir.Coordinate):
            raise KeyError(key)
        axis, size = key.axis, self._group[key.axis]
        if key.kind == "local":
            value = self._local(axis)
        elif key.kind == "group" or size == 1:
            value = self._of_group(axis)
        else:
            value = self._of_group(axis) * size + self._local(axis)
        value = self[key] = value.astype(key.type.dtype, copy=False)
        return value

    def _of_group(self, axis: int) -> Varying:
        size, place = math.prod(self._group), self._group_places[axis]
        return place.repeat(size) if size > 1 and varies(place) else place

    @functools.cached_property
    def _group_places(self) -> Sequence[Varying]:
        size = math.prod(self._group)
        first, count = self._first // size, self._count // size
        return _unravel(np.arange(first, first + count, dtype=np.int64) if count > 1 else np.int64(first), self._groups)

    def _local(self, axis: int) -> Varying:
        if self._count == 1:
            return _unravel(np.int64(self._first % math.prod(self._group)), self._group)[axis]
        return _local_places(self._group, self._count)[axis]


@functools.lru_cache(maxsize=8)
def _local_places(group: tuple[int, ...], items: int) -> Sequence[Varying]:
    return _unravel(np.arange(items, dtype=np.int64) % math.prod(group), group)


def _unravel(numbers: Varying, shape: tuple[int, ...]) -> Sequence[Varying]:
    """Converts row-major numbers to coordinates. That on an axis of extent 1 is a scalar."""
    long = tuple(extent for extent in shape if extent > 1)
    places = iter(np.unravel_index(numbers, long) if len(long) > 1 else [numbers])
    return [next(places) if extent > 1 else np.int64(0) for extent in shape]
