"""Placement: gives each piece of each launch a task, and a time within it, from the last launch to the first.

A piece belongs by nature to the *band* of the grid in which it lies, at a time that is its position. It runs earlier
if a later launch needs it to, which skews the launches into a wavefront. If what must follow it is in two bands, it
moves to a *seam* between them, in an earlier phase; and if that is in two seams, to the one task of the first phase.
This is split tiling. A piece that writes only folded memory is instead run again by each task that needs it.

Within a task, pieces run in the order of their times, and those of one time in the order of their launches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.tiling.footprints import Accesses, Footprint, Ints, firsts_of, matches

TIME_BITS = 24
WHOLE_BITS = TIME_BITS - 1
"""A time counts fractions of the grid, in so many bits. It begins one whole grid early, for the launches that lead."""
_MASK = (1 << TIME_BITS) - 1
SERIAL, SEAMS, BANDS = range(3)
"""The phases, in order."""

_FLOW = Rule("tile-reads", "A tile runs after those that write what it reads")
_ANTI = Rule("tile-overwrites", "A tile runs after those that read or write what it overwrites")
_SEAMS = Rule("tile-seams", "Tiles that different threads run at once do not depend on each other")
_ONCE = Rule("tile-repeats", "A tile that writes memory which is not folded runs once")


class Runs(NamedTuple):
    """Runs of the pieces of one launch, in the order of their tasks, and then of their pieces."""

    task: Ints
    piece: Ints
    time: Ints

    @classmethod
    def earliest(cls, parts: Sequence[tuple[Ints, Ints, Ints]]) -> Runs:
        """The earliest of the given runs of each piece in each task."""
        keys = [(task << TIME_BITS | piece) << TIME_BITS | time for task, piece, time in parts]
        packed = np.sort(np.concatenate(keys)) if keys else np.empty(0, np.int64)
        packed = packed[firsts_of(packed >> TIME_BITS)]
        return cls(packed >> 2 * TIME_BITS, packed >> TIME_BITS & _MASK, packed & _MASK)


class Version(NamedTuple):
    """The contents of a folded allocation, from their birth to their death. Each task has its own."""

    memory: int
    death: int
    """The position, counted from the end, of the last launch to use them."""


class Placed(NamedTuple):
    """Where a launch's pieces run."""

    runs: Runs
    lead: float
    """How far the usual piece runs ahead of its natural time, as a fraction of the grid."""
    is_legal: bool
    """False if a task needs a piece for its folded memory, but may not run it."""


class Placer:
    """Places launches, each before all those that it has placed. Task 0 is serial, and then come seams and bands."""

    def __init__(self, bands: int, overlaps: Callable[[Accesses, Accesses], tuple[Ints, Ints] | None]) -> None:
        self.bands, self._overlaps = bands, overlaps
        self.phases: Ints = np.repeat([SERIAL, SEAMS, BANDS, BANDS + 1], [1, bands, bands, 1])
        """The phase of each task. The last stands for none."""
        self._later: defaultdict[Hashable, dict[Accesses, Runs]] = defaultdict(dict)

    def place(self, footprint: Footprint, memories: Sequence[Hashable], is_small: bool) -> Placed | None:
        """Place a launch whose slots have these memories, unless its dependences are too many to follow."""
        needing: list[tuple[Ints, Ints, Ints]] = []
        following: list[tuple[Ints, Ints, Ints]] = []
        for ours in footprint.accesses:
            is_folded = isinstance(memories[ours.slot], Version)
            for theirs, later in self._later[memories[ours.slot]].items():
                if not _meet(ours, theirs) or (_ANTI if theirs.writes else _FLOW).holds(False):
                    continue
                if (pairs := self._overlaps(ours, theirs)) is None:
                    return None
                run, pair = matches(later.piece, pairs[1])
                (needing if is_folded else following).append((later.task[run], pairs[0][pair], later.time[run]))
        position = (footprint.cuts[:-1] / footprint.cuts[-1] * (1 << WHOLE_BITS)).astype(np.int64)
        natural = position + (1 << WHOLE_BITS)
        needed, after = Runs.earliest(needing), Runs.earliest(following)
        first, last = self._first_tasks(after, len(natural))
        free = np.ones(len(natural), np.bool_)
        free[needed.piece] = False
        own = self._own_tasks(first, last, position, is_small)[free], np.flatnonzero(free), natural[free]
        runs, lead = _in_time(Runs.earliest([needed, own]), after, natural)

        first, last = first[runs.piece], last[runs.piece]
        in_order = (self.phases[runs.task] < self.phases[first]) | ((runs.task == first) & (first == last))
        is_pure = all(isinstance(memories[each.slot], Version) for each in footprint.accesses if each.writes)
        is_legal = _SEAMS.holds(in_order.all()) and _ONCE.holds(is_pure or len(runs.piece) == len(natural))
        for ours in footprint.accesses:
            known = self._later[memories[ours.slot]]
            known[ours] = Runs.earliest([runs, known[ours]]) if ours in known else runs
        return Placed(runs, lead / (1 << WHOLE_BITS), is_legal)

    def _first_tasks(self, after: Runs, pieces: int) -> tuple[Ints, Ints]:
        """For each piece, the least and the greatest task that must follow it in the first phase that has any."""
        first = np.full(pieces, len(self.phases) - 1)
        np.minimum.at(first, after.piece, after.task)
        last, is_first = first.copy(), self.phases[after.task] == self.phases[first[after.piece]]
        np.maximum.at(last, after.piece[is_first], after.task[is_first])
        return first, last

    def _own_tasks(self, first: Ints, last: Ints, position: Ints, is_small: bool) -> Ints:
        """The task for each piece that no folded memory asks for."""
        band = 1 + self.bands + (position * self.bands >> WHOLE_BITS)
        # The first seam joins the two ends. A small launch is likely to be for the borders, whatever its own grid.
        nearest = ((position * 2 * self.bands >> WHOLE_BITS) + 1) // 2 % self.bands
        earlier = np.where(self.phases[first] == BANDS, 1 if is_small else 1 + nearest, 0)
        return np.where(
            self.phases[first] > BANDS, band, np.where((first == last) | _SEAMS.holds(False), first, earlier)
        )


def _meet(ours: Accesses, theirs: Accesses) -> bool:
    """Whether the order of two launches' accesses to one memory may matter."""
    return (ours.writes or theirs.writes) and ours.hull[0] < theirs.hull[1] and theirs.hull[0] < ours.hull[1]


def _in_time(runs: Runs, after: Runs, natural: Ints) -> tuple[Runs, int]:
    """The runs, each no later than what follows it in its task or than its next neighbour, and their usual lead."""
    keys, time = runs.task << TIME_BITS | runs.piece, np.minimum(runs.time, natural[runs.piece])
    run, limit = matches(keys, after.task << TIME_BITS | after.piece)
    time[run] = np.minimum(time[run], after.time[limit])
    stretch = np.cumsum(firsts_of(keys - np.arange(len(keys)))) << TIME_BITS
    time = np.minimum.accumulate((stretch | time)[::-1])[::-1] & _MASK
    # The first pieces keep the lead of the rest, or else they would all run at once.
    leads = np.sort(natural[runs.piece] - time)
    time = np.clip(natural[runs.piece] - leads[len(leads) // 4], 0, time)
    return runs._replace(time=time), int(leads[len(leads) // 2])
