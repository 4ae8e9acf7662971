"""Cuts a grid into workgroups, and those into dispatches that the device allows."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from anabranch.spi import choose_group_shape, split_grid
from anabranch_webgpu.binary import DEFAULT_GROUP_SIZE, HEADER

Shape = tuple[int, ...]

_LONGEST_AXIS = 65_535
_ROW = 32
"""The length of a workgroup's last axis, where the grid has several rows."""


class Dispatch(NamedTuple):
    """One dispatch of a launch."""

    counts: Shape
    """The number of workgroups on each axis, with the fastest first."""
    first: Shape
    """The place of its first workgroup, on the grid's axes."""
    shifts: Shape
    """Log2 of the workgroup's shape on the grid's axes, or zeros if the kernel has a group of its own."""

    def header(self, resuming: bool = False) -> bytes:
        """The bytes that go before the parameter block."""
        return HEADER.pack(*(*self.first, 0, 0)[:3], *(*self.shifts, 0, 0)[:3], resuming, 0)


def dispatches(grid: Shape, group: Shape | None, most_groups: int) -> Iterator[Dispatch]:
    """Yield the dispatches that cover a grid, each of at most `most_groups` workgroups."""
    shifts = (0,) * len(grid) if group else _shifts(grid)
    counts = [-(-extent // size) for extent, size in zip(grid, group or [1 << s for s in shifts], strict=True)]
    for first, part in split_grid(counts, (_LONGEST_AXIS,) * len(grid), most_groups):
        yield Dispatch(part[::-1], first, shifts)


@functools.lru_cache(maxsize=256)
def _shifts(grid: Shape) -> Shape:
    """Log2 of a workgroup's shape. A shader's workgroup has a fixed size, so the last axis takes any spare items."""
    *earlier, _ = choose_group_shape(grid, DEFAULT_GROUP_SIZE, row=_ROW, round_up=True)
    return tuple(length.bit_length() - 1 for length in (*earlier, DEFAULT_GROUP_SIZE // math.prod(earlier)))
