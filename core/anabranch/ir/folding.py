"""Folds the leading axes of a grid of more than three into one, since the IR and drivers have at most three.

The last two axes stay as they are, and so does all that a backend does with rows. With groups, the folded axis counts
through the items of one group and then the next, so a group is still a run of it, in row-major order.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import TypeAlias

from anabranch.ir.kernel import NARROW_LIMIT

Shape: TypeAlias = tuple[int, ...]

MOST_AXES = 3
KEPT_AXES = MOST_AXES - 1
NARROW_BITS = NARROW_LIMIT.bit_length() - 1


def fold(shape: Shape) -> Shape:
    """Return the shape of a grid or a group as a driver sees it."""
    return shape if len(shape) <= MOST_AXES else (math.prod(shape[:-KEPT_AXES]), *shape[-KEPT_AXES:])


class FoldedGrid(tuple[int, ...]):
    """A grid as a driver sees it, which remembers the `whole` grid and its `group`."""

    whole: Shape
    group: Shape
    fields: Shape
    """The count of groups on each folded axis, then the last of each, then the reciprocal of each but the first."""

    def unfold(self, item: Shape) -> Shape:
        """Return an item's index in the whole grid."""
        number, local = divmod(item[0], fold(self.group)[0])
        index = list(item[1:])
        for extent, size in zip(self.whole[-MOST_AXES::-1], self.group[-MOST_AXES::-1], strict=True):
            (number, of_group), (local, in_group) = divmod(number, extent // size), divmod(local, size)
            index.insert(0, of_group * size + in_group)
        return tuple(index)


@functools.lru_cache(maxsize=256)
def folded_grid(whole: Shape, group: Shape) -> FoldedGrid:
    """Return the folded form of a grid of more than three axes. Without groups, `group` is all ones."""
    grid = FoldedGrid(fold(whole))
    grid.whole, grid.group = whole, group
    counts = tuple(map(operator.floordiv, whole[:-KEPT_AXES], group))
    grid.fields = (
        *counts,
        *(count - 1 for count in counts),
        *(part for count in counts[1:] for part in reciprocal(count)),
    )
    return grid


def reciprocal(divisor: int) -> tuple[int, int]:
    """Return a factor and a shift such that `n * factor >> shift` is `n // divisor`, for any `n` below `NARROW_LIMIT`.

    The factor is at most 2**31. It is too large by less than 1, which adds less than `1 / divisor` to the quotient.
    """
    shift = NARROW_BITS + min((divisor - 1).bit_length(), NARROW_BITS)
    return -(-(1 << shift) // divisor), shift
