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


class Stamps:
    """Packs who made an access, and when, into an int64 that is never 0.

    From the top: the group, the barriers that it has passed, the item's place in it, and the access's number.
    """

    def __init__(self, groups: int, group_size: int, accesses: int) -> None:
        self._group_size = group_size
        self._local_shift = accesses.bit_length()
        self._group_shift = 63 - groups.bit_length()
        self._second_local = 1 << self._local_shift
        self._second_group = 1 << self._group_shift
        self.barrier = self._second_local << (group_size - 1).bit_length()
        """What passing a barrier adds to a stamp."""

    def first(self, groups: Varying, locals_: Varying) -> Varying:
        """The items' stamps before any barrier, without an access's number."""
        return groups << self._group_shift | locals_ << self._local_shift

    def unpack(self, stamp: int) -> tuple[int, int]:
        """The item, counted group by group, and the access's number."""
        local = stamp % self.barrier >> self._local_shift
        return (stamp >> self._group_shift) * self._group_size + local, stamp % self._second_local

    def strangers(self, earlier: Varying, later: Varying) -> Varying:
        """Whether there was an earlier access, by another group. Nothing orders those."""
        return ((earlier ^ later) >= self._second_group) & (earlier != 0)

    def neighbours(self, earlier: Varying, later: Varying) -> Varying:
        """Whether there was an earlier access by another item of the same group, since its last barrier."""
        if self._group_size == 1:
            return np.False_
        difference = earlier ^ later
        return (difference >= self._second_local) & (difference < self.barrier) & (earlier != 0)


class _Log:
    """The accesses of one kind to each element, cut down to the three that stand for them all.

    These are the latest, one by another group than the latest's, and one by a neighbour of the latest. Whatever is
    unordered with any access is also unordered with one of these.
    """

    def __init__(self, size: int, stamps: Stamps) -> None:
        self._size = size
        self._stamps = stamps
        self._latest = np.zeros(size, np.int64)
        self._others: dict[Any, NDArray[np.int64]] = {}

    def add(self, cells: Varying, stamps: Varying) -> None:
        displaced = self._latest[cells]
        self._latest[cells] = stamps
        latest = self._latest[cells]
        if some(displaced):
            self._keep(cells, displaced, latest)
        if some(stamps != latest):
            self._keep(cells, stamps, latest)

    def _keep(self, cells: Varying, stamps: Varying, latest: Varying) -> None:
        for related in (self._stamps.strangers, self._stamps.neighbours):
            kept = related(stamps, latest)
            if some(kept):
                if related not in self._others:
                    self._others[related] = np.zeros(self._size, np.int64)
                self._others[related][pick(cells, kept)] = pick(stamps, kept)

    def unordered(self, cells: Varying, stamps: Varying) -> Iterator[Varying]:
        """For each lane, the stamp of an access that is not ordered before its own, or 0. Yields only real finds."""
        for column in (self._latest, *self._others.values()):
            earlier = column[cells]
            found = self._stamps.strangers(earlier, stamps) | self._stamps.neighbours(earlier, stamps)
            if some(found):
                yield choose(found, earlier, np.int64(0))


class History:
    """Who has used each element of one memory during one launch."""

    def __init__(self, bits: NDArray[Any], stamps: Stamps) -> None:
        self._bits = bits
        self._stamps = stamps
        self._logs: dict[type[ir.Access], _Log] = {}

    def rivals(self, kind: type[ir.Access], cells: Varying, stamps: Varying, stored: Varying = None) -> Varying:
        """Each lane's rival in a race, as a stamp or 0. If there is none at all: None, and the access is recorded.

        `stored` is the bits that a store writes. Two stores of the same bits are no race, since either order gives
        the same result.
        """
        for other in _CONFLICTS[kind]:
            for found in self._logs[other].unordered(cells, stamps) if other in self._logs else ():
                rivals = found * (self._bits[cells] != stored) if kind is other else found
                if some(rivals):
                    return rivals
        if kind is ir.Store and varies(cells):
            rivals = self._clashes(cells, stamps, stored)
            if rivals is not None:
                return rivals
        if kind not in self._logs:
            self._logs[kind] = _Log(self._bits.size, self._stamps)
        self._logs[kind].add(cells, stamps)
        return None

    @staticmethod
    def _clashes(cells: Varying, stamps: Varying, stored: Varying) -> Varying:
        """The rivals of lanes that store different bits to one element in the same step."""
        if not varies(stored) or (cells[1:] > cells[:-1]).all():
            return None
        _, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
        leaders = firsts[inverse]
        differs = stored != stored[leaders]
        return stamps[leaders] * differs if some(differs) else None
