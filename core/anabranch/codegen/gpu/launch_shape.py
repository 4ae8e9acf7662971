"""Chooses the group for a kernel that has none, and splits a grid into launches that a device accepts.

Every shape here lists its axes as a grid does: the last is the fastest, which CUDA, OpenCL and WebGPU call x.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

_GROUPS_PER_PROCESSOR = 2


def choose_group_size(grid: Sequence[int], sizes: Sequence[int], processors: int) -> int:
    """The number of items for each group of a launch: the largest that keeps the whole device busy.

    `sizes` are the candidates, from the largest down. The result is the first for which `grid` has the items of two
    full groups for each of the device's `processors`, or else the last.
    """
    most = math.prod(grid) // (_GROUPS_PER_PROCESSOR * processors)
    return next((size for size in sizes if size <= most), sizes[-1])


def choose_group_shape(
    grid: Sequence[int], size: int, *, row: int, longest: Sequence[int] | None = None, round_up: bool = False
) -> tuple[int, ...]:
    """The shape of a group of at most `size` items, with no axis longer than that of `grid`.

    Neighbouring rows tend to read the same memory, so the last axis gets only `row` items, and the earlier axes take
    the rest, from the last to the first. If the grid has too few rows for that, the last axis gets more. A `row` of
    `size` puts as many items in one row as will fit.

    `longest` is the device's limit on each axis of a group, with the same axes as `grid`. With `round_up`, each extent
    of the grid counts as the next power of two, so that there are few different shapes. A launch must round the grid
    up to whole groups.
    """
    extents = [1 << (extent - 1).bit_length() for extent in grid] if round_up else list(grid)
    filling = size // math.prod(extents[:-1])
    extents[-1] = min(extents[-1], max(row, _power_of_two_within(filling)))
    return _largest_box(extents, longest or extents, size)


def split_grid(
    counts: Sequence[int], longest: Sequence[int], most_groups: int | None = None
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Yield the launches that cover a grid of groups, each as its first group and its count of groups on each axis.

    `counts` is the number of groups on each axis of the whole grid, with the fastest axis last. A launch has at most
    `longest` on each of those same axes, and at most `most_groups` in all. The launches come in row-major order, and
    cover each group once. The kernel must add the first group to the device's own group index.
    """
    steps = _largest_box(counts, longest, math.prod(counts) if most_groups is None else most_groups)
    for first in itertools.product(*map(range, itertools.repeat(0), counts, steps)):
        yield first, tuple([min(step, count - at) for at, count, step in zip(first, counts, steps, strict=True)])


def _largest_box(extents: Sequence[int], longest: Sequence[int], capacity: int) -> tuple[int, ...]:
    """A shape of at most `capacity` points, in which each axis takes all that it may of what the later ones leave."""
    lengths = []
    for extent, limit in zip(reversed(extents), reversed(longest), strict=True):
        lengths.append(min(extent, limit, capacity))
        capacity //= lengths[-1]
    return tuple(reversed(lengths))


def _power_of_two_within(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)
