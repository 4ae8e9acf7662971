"""Cuts a grid into workgroups, and those into dispatches that the device allows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from anabranch_webgpu.shaders import FREE_GROUP_SIZE, HEADER

Shape = tuple[int, ...]

_LONGEST_AXIS = 65_535
_ROW_SHIFT = 5
"""A workgroup covers several rows of 32 items where it can, since neighbouring rows tend to read the same memory."""


class Dispatch(NamedTuple):
    counts: Shape
    """Of workgroups, with the fastest axis first."""
    first: Shape
    shifts: Shape

    def header(self, resuming: bool = False) -> bytes:
        return HEADER.pack(*(*self.first, 0, 0)[:3], *(*self.shifts, 0, 0)[:3], resuming, 0)


def dispatches(grid: Shape, group: Shape | None, most_groups: int) -> Iterator[Dispatch]:
    shifts = (0,) * len(grid) if group else _shifts(grid)
    counts = [-(-extent // size) for extent, size in zip(grid, group or [1 << s for s in shifts], strict=True)]
    steps: list[int] = []
    for count in reversed(counts):
        steps.insert(0, min(count, _LONGEST_AXIS, most_groups))
        most_groups //= steps[0]
    for first in itertools.product(*(range(0, count, step) for count, step in zip(counts, steps, strict=True))):
        sizes = [min(step, count - start) for start, count, step in zip(first, counts, steps, strict=True)]
        yield Dispatch(tuple(reversed(sizes)), first, shifts)


@functools.lru_cache(maxsize=256)
def _shifts(grid: Shape) -> Shape:
    """Log2 of a workgroup's shape, in which no axis is much longer than the grid's unless all are."""
    room, last = FREE_GROUP_SIZE.bit_length() - 1, len(grid) - 1
    shifts = [0] * len(grid)
    for axis, most in ((last, _ROW_SHIFT), *((axis, room) for axis in reversed(range(last)))):
        shifts[axis] = min(room, most, (grid[axis] - 1).bit_length())
        room -= shifts[axis]
    shifts[last] += room
    return tuple(shifts)
