"""Reads the grid of a launch from what the user put in the brackets."""

from __future__ import annotations

import math
import operator
import reprlib
from typing import Any, TypeAlias

from anabranch.errors import LaunchError

Grid: TypeAlias = tuple[int, ...]

MOST_AXES = 8
MOST_ITEMS = 1 << 60
_HINT = "write kernel[n](...), kernel[h, w](...) or kernel[a.shape](...), with the number of items on each axis"


def extents_of(spelling: Any) -> Grid:
    """Plain ints from an integer or a sequence of them. Anything else is a `TypeError`."""
    parts = spelling if isinstance(spelling, (tuple, list)) else (spelling,)
    if bool in map(type, parts):
        raise TypeError(spelling)
    return tuple(map(operator.index, parts))


def read_group(spelling: object) -> Grid | None:
    """A group's shape, or None. Raises `TypeError` or `ValueError` if it is neither."""
    if spelling is None:
        return None
    group = extents_of(spelling)
    if not 1 <= len(group) <= MOST_AXES or min(group) < 1:
        raise ValueError(spelling)
    return group


def is_whole(grid: Grid, group: Grid | None) -> bool:
    return not group or 0 in grid or not any(map(operator.mod, grid, group))


def require_whole(grid: Grid, group: Grid | None) -> None:
    if not is_whole(grid, group):
        raise LaunchError(
            f"the grid {grid} is not whole groups of {group}",
            code="partial-group",
            hint=f"kernel.cover({', '.join(map(str, grid))})(...) rounds it up; the kernel must skip the extra items",
        )


def covering(spelling: object, group: Grid | None) -> Grid:
    """The smallest grid of whole groups that covers this one."""
    grid = read(spelling, group)
    return tuple(extent + -extent % size for extent, size in zip(grid, group, strict=True)) if group else grid


def plain(spelling: object) -> Grid:
    """A grid's extents as plain ints, of any number and size."""
    try:
        return extents_of(spelling)
    except TypeError:
        raise _refusal(f"a grid is made of integers, not {reprlib.repr(spelling)}") from None


def read(spelling: object, group: Grid | None = None) -> Grid:
    """A grid's extents, checked."""
    grid = plain(spelling)
    if math.prod(abs(extent) or 1 for extent in grid) > MOST_ITEMS:
        raise _refusal("the grid has more than 2**60 items")
    if not 1 <= len(grid) <= MOST_AXES:
        raise _refusal(f"a grid has 1 to {MOST_AXES} dimensions, and {grid} has {len(grid)}")
    if min(grid) < 0:
        raise _refusal(f"the grid {grid} has a negative extent")
    if group and len(group) != len(grid):
        raise _refusal(f"the grid {grid} and the kernel's group {group} differ in their number of dimensions")
    return grid


def _refusal(message: str) -> LaunchError:
    return LaunchError(message, code="bad-grid", hint=_HINT)
