"""Tasks: cuts the pieces' times into strips, lays out the windows, and writes the rows that a driver follows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.tiling.footprints import Footprint, Ints, firsts_of, matches
from anabranch.programs.fusion.tiling.placement import TIME_BITS, WHOLE_BITS, Runs, Version

_POINT, _MOVE = -1, -2
_LINE_BYTES = 64
_PAGE_BYTES = 4096
_STAGGER_BYTES = 5 * _LINE_BYTES
"""Windows that begin at the same place in a page would make loads wait for unrelated stores."""
_ADDRESS_BITS = 46

_HALOS = Rule("tile-halos", "A window keeps what later tiles will read")


class Launch(NamedTuple):
    """A launch that has been placed, with the memory in each slot: a `Version`, a number, or None if it is unused."""

    footprint: Footprint
    memories: Sequence[Hashable]
    runs: Runs


class Window(NamedTuple):
    """The bytes of a folded memory that exist, for each strip of each task that uses any."""

    task: Ints
    strip: Ints
    start: Ints
    kept: Ints
    """How many from `start` on were in the window before."""
    nbytes: int
    launches: tuple[int, int]
    """The first and the last launch to use it."""


class Strips:
    """Placed launches, in order, with time cut into `count` strips. `offsets` has the windows' places in scratch."""

    def __init__(self, launches: Sequence[Launch], count: int) -> None:
        self._launches, self._count = launches, count
        uses: defaultdict[Version, list[tuple[int, Ints, Ints, Ints]]] = defaultdict(list)
        for position, (footprint, memories, runs) in enumerate(launches):
            for accesses in footprint.accesses:
                if isinstance(version := memories[accesses.slot], Version):
                    run, at = matches(runs.piece, accesses.piece)
                    uses[version].append((position, self._keys(runs)[run], accesses.start[at], accesses.stop[at]))
        self.windows = {version: _window(each) for version, each in uses.items()}
        self.offsets, self.scratch_bytes = _lay_out(list(self.windows.values()))

    def _keys(self, runs: Runs) -> Ints:
        return runs.task << TIME_BITS | runs.time * self._count >> WHOLE_BITS

    def tasks(self) -> dict[int, Ints]:
        """The rows of each task that has any. In each strip the windows slide, and then each launch takes its turn."""
        parts: list[tuple[Any, ...]] = []
        for number, (window, offset) in enumerate(zip(self.windows.values(), self.offsets, strict=True)):
            keys, origin = window.task << TIME_BITS | window.strip, offset - (window.start & -_LINE_BYTES)
            moves = np.flatnonzero((window.kept > 0) & (origin != np.roll(origin, 1)))
            if not _HALOS.holds(not len(moves)):
                start = window.start[moves]
                parts.append((keys[moves], _MOVE, origin[moves] + start, origin[moves - 1] + start, window.kept[moves]))
            parts.append((keys, _POINT, number, origin, 0))
        for position, (footprint, _, runs) in enumerate(self._launches):
            keys = self._keys(runs)
            firsts = np.flatnonzero(firsts_of(keys) | firsts_of(runs.piece - np.arange(len(keys))))
            begin, end = footprint.cuts[runs.piece[firsts]], footprint.cuts[runs.piece[np.roll(firsts, -1) - 1] + 1]
            parts.append((keys[firsts], position, begin, end, 0))
        table = np.concatenate([np.stack(np.broadcast_arrays(*part), axis=1) for part in parts])
        table = table[np.argsort(table[:, 0], kind="stable")]
        task = table[:, 0] >> TIME_BITS
        firsts = np.flatnonzero(firsts_of(task))
        return dict(zip(task[firsts].tolist(), np.split(table[:, 1:], firsts[1:]), strict=True))


def _window(uses: Sequence[tuple[int, Ints, Ints, Ints]]) -> Window:
    """The window that reaches from the lowest byte that is still to be used to the highest that has been."""
    keys, start, stop = (np.concatenate([use[column] for use in uses]) for column in (1, 2, 3))
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(firsts_of(keys[order]))
    keys = keys[order[firsts]]
    task = keys >> TIME_BITS
    apart = task << _ADDRESS_BITS
    start = np.minimum.accumulate((np.minimum.reduceat(start[order], firsts) + apart)[::-1])[::-1] - apart
    stop = np.maximum.accumulate(np.maximum.reduceat(stop[order], firsts) + apart) - apart
    kept = np.where(firsts_of(task), 0, np.maximum(np.roll(stop, 1) - start, 0))
    nbytes = int((stop - (start & -_LINE_BYTES)).max())
    return Window(task, keys - (task << TIME_BITS), start, kept, nbytes, (uses[0][0], uses[-1][0]))


def _lay_out(windows: Sequence[Window]) -> tuple[list[int], int]:
    """Each window's offset, and the bytes of all. Those that keep nothing between strips may share a place."""
    offsets: list[int] = []
    shared: dict[int, tuple[int, int]] = {}
    """The size of each place that may be shared, and the last launch to use it, by its offset."""
    end = 0
    for window in windows:
        (first, last), is_brief = window.launches, not window.kept.any()
        free = [(size, at) for at, (size, until) in shared.items() if until < first and size >= window.nbytes]
        if is_brief and free:
            size, offset = min(free)
        else:
            size, offset = window.nbytes + -window.nbytes % _LINE_BYTES, end
            end += size + (_STAGGER_BYTES - size) % _PAGE_BYTES * (size > _PAGE_BYTES)
        if is_brief:
            shared[offset] = size, last
        offsets.append(offset)
    return offsets, end
