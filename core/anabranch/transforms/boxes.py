"""Boxes: evenly spaced sets of bytes, such as the interior of an image, or one channel of it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

Axes: TypeAlias = tuple[tuple[int, int], ...]
"""A stride and a count for each axis, by rising stride. The first stride is 1."""


class Box(NamedTuple):
    """The bytes `start + sum(stride * i)`, for each `i` below the count of its axis. It is never empty."""

    start: int
    stop: int
    """One past its last byte."""
    axes: Axes

    def moved(self, distance: int) -> Box:
        return Box(self.start + distance, self.stop + distance, self.axes) if distance else self

    def meets(self, other: Box) -> bool:
        """Whether the ranges that bound the two overlap."""
        return self.start < other.stop and other.start < self.stop

    def covers(self, other: Box) -> bool:
        """Whether every byte of the other is sure to be in this one."""
        if other.start < self.start or self.stop < other.stop:
            return False
        return len(self.axes) == 1 or _covers(self.axes, other.start - self.start, other.axes)


def interval(start: int, stop: int) -> Box:
    """The box of consecutive bytes."""
    return Box(start, stop, ((1, stop - start),))


def hull(boxes: Iterable[Box]) -> Box:
    """The interval that bounds some boxes."""
    starts, stops, _ = zip(*boxes, strict=True)
    return interval(min(starts), max(stops))


def box(start: int, axes: Iterable[tuple[int, int]]) -> Box:
    """The box with these axes, of which one has a stride of 1. Axes that continue one another become one."""
    merged: list[tuple[int, int]] = [(1, 1)]
    for stride, count in sorted(axes):
        step, steps = merged[-1]
        if not stride % step and stride <= step * steps:
            merged[-1] = step, steps + stride // step * (count - 1)
        elif count > 1:
            merged.append((stride, count))
    return Box(start, start + 1 + sum(stride * (count - 1) for stride, count in merged), tuple(merged))


def joined(boxes: Iterable[Box]) -> list[Box]:
    """The same bytes, with boxes of one shape made into one if they are evenly spaced, as a pixel's channels are."""
    starts: defaultdict[Axes, list[int]] = defaultdict(list)
    for each in sorted(set(boxes)):
        starts[each.axes].append(each.start)
    result = []
    for axes, (first, *others) in starts.items():
        step = others[0] - first if others else 1
        if others == [first + step * (number + 1) for number in range(len(others))]:
            result.append(box(first, [*axes, (step, len(others) + 1)]))
        else:
            result += [box(start, axes) for start in (first, *others)]
    return result


@functools.lru_cache(maxsize=1024)
def _covers(outer: Axes, distance: int, inner: Axes) -> bool:
    """Whether each byte of the inner box, which starts so far in, has an index on each outer axis that is in range."""
    left = list(inner)
    for stride, count in reversed(outer):
        first, distance = divmod(distance, stride)
        if first + sum(step // stride * (steps - 1) for step, steps in left if not step % stride) >= count:
            return False
        left = [axis for axis in left if axis[0] % stride]
    return True
