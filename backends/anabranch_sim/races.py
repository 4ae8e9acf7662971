"""Finds races: two items that use one element with no barrier between them, unless both only read or are atomic."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.spi import ir
from anabranch_sim.lanes import Varying, choose, pick, some, varies

_CONFLICTS: dict[type[ir.Access], tuple[type[ir.Access], ...]] = {
    ir.Load: (ir.Store, ir.Atomic),
    ir.Store: (ir.Store, ir.Load, ir.Atomic),
    ir.Atomic: (ir.Store, ir.Load),
}


class AccessStamps:
    """Packs who made an access, and when, into a *stamp*: an int64 that is never 0.

    From the top: the group, the barriers that it has passed, the item's place in it, and the access's number.
    """

    def __init__(self, groups: int, group_size: int, accesses: int) -> None:
        self._group_size = group_size
        self._local_shift = accesses.bit_length()
        self._group_shift = 63 - groups.bit_length()
        self._second_local = 1 << self._local_shift
        self._second_group = 1 << self._group_shift
        self.barrier = self._second_local << (group_size - 1).bit_length()
        """The amount that passing a barrier adds to a stamp."""

    def first(self, groups: Varying, locals_: Varying) -> Varying:
        """Returns the items' stamps before any barrier, without an access's number."""
        return groups << self._group_shift | locals_ << self._local_shift

    def unpack(self, stamp: int) -> tuple[int, int]:
        """Returns the item, counted group by group, and the access's number."""
        local = stamp % self.barrier >> self._local_shift
        return (stamp >> self._group_shift) * self._group_size + local, stamp % self._second_local

    def by_other_group(self, earlier: Varying, later: Varying) -> Varying:
        """Whether there was an earlier access, by another group. Nothing orders those."""
        return ((earlier ^ later) >= self._second_group) & (earlier != 0)

    def by_same_group(self, earlier: Varying, later: Varying) -> Varying:
        """Whether there was an earlier access by another item of the same group, since its last barrier."""
        if self._group_size == 1:
            return np.False_
        difference = earlier ^ later
        return (difference >= self._second_local) & (difference < self.barrier) & (earlier != 0)


class _AccessLog:
    """The accesses of one kind to each element, cut down to the three that stand for them all.

    These are the latest, one by another group than the latest's, and one by another item of its group since their last
    barrier. Whatever is unordered with any access is also unordered with one of these.
    """

    def __init__(self, size: int, stamps: AccessStamps) -> None:
        self._size = size
        self._stamps = stamps
        self._latest = np.zeros(size, np.int64)
        self._others: dict[Any, NDArray[np.int64]] = {}

    def add(self, elements: Varying, stamps: Varying) -> None:
        displaced = self._latest[elements]
        self._latest[elements] = stamps
        latest = self._latest[elements]
        if some(displaced):
            self._keep(elements, displaced, latest)
        if some(stamps != latest):
            self._keep(elements, stamps, latest)

    def _keep(self, elements: Varying, stamps: Varying, latest: Varying) -> None:
        for related in (self._stamps.by_other_group, self._stamps.by_same_group):
            kept = related(stamps, latest)
            if some(kept):
                if related not in self._others:
                    self._others[related] = np.zeros(self._size, np.int64)
                self._others[related][pick(elements, kept)] = pick(stamps, kept)

    def unordered(self, elements: Varying, stamps: Varying) -> Iterator[Varying]:
        """Yields each lane's stamp of an access that is not ordered before its own, or 0. It never yields all 0."""
        for column in (self._latest, *self._others.values()):
            earlier = column[elements]
            found = self._stamps.by_other_group(earlier, stamps) | self._stamps.by_same_group(earlier, stamps)
            if some(found):
                yield choose(found, earlier, np.int64(0))


class AccessHistory:
    """The accesses to each element of one memory during one launch."""

    def __init__(self, bits: NDArray[Any], stamps: AccessStamps) -> None:
        self._bits = bits
        self._stamps = stamps
        self._logs: dict[type[ir.Access], _AccessLog] = {}

    def conflicts(self, kind: type[ir.Access], elements: Varying, stamps: Varying, stored: Varying = None) -> Varying:
        """Returns the stamp that each lane races with, or 0. If none races, records the access and returns None.

        `stored` is the bits that a store writes. Two stores of the same bits are no race, since either order gives the
        same result.
        """
        for other in _CONFLICTS[kind]:
            for found in self._logs[other].unordered(elements, stamps) if other in self._logs else ():
                conflicts = found * (self._bits[elements] != stored) if kind is other else found
                if some(conflicts):
                    return conflicts
        if kind is ir.Store and varies(elements):
            conflicts = self._conflicts_among_lanes(elements, stamps, stored)
            if conflicts is not None:
                return conflicts
        if kind not in self._logs:
            self._logs[kind] = _AccessLog(self._bits.size, self._stamps)
        self._logs[kind].add(elements, stamps)
        return None

    @staticmethod
    def _conflicts_among_lanes(elements: Varying, stamps: Varying, stored: Varying) -> Varying:
        """Returns the conflicts of lanes that store different bits to one element in the same statement."""
        if not varies(stored) or (elements[1:] > elements[:-1]).all():
            return None
        _, firsts, inverse = np.unique(elements, return_index=True, return_inverse=True)
        leaders = firsts[inverse]
        differs = stored != stored[leaders]
        return stamps[leaders] * differs if some(differs) else None
