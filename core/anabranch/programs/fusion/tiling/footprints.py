"""Footprints: a launch cut into pieces, and the bytes of each buffer that each piece may read and write."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anabranch import ir
from anabranch.programs.fusion.tiling import intervals

Ints: TypeAlias = NDArray[np.int64]
Extents: TypeAlias = Sequence[tuple[int, int]]
"""For each slot, the first byte that a launch may use, and one past the last, counted from the buffer's start."""

_FEWEST_PIECES, _MOST_PIECES = 256, 4096
_PIECE_BYTES = 2048
_LONGEST_ROW = 1 << 14
"""The most items of a piece that is not cut further."""
_EDGE = 16
"""How many positions at each end of an axis are pieces of their own, since an index that wraps does so there."""
_GAP_BYTES = 64
_MOST_OVERLAPS = 64
"""The most intervals that an interval meets, on average, if two accesses are to be followed piece by piece."""


@dataclass(frozen=True, eq=False)
class Accesses:
    """The reads or the writes of one slot, as intervals of bytes, in the order of their pieces."""

    slot: int
    writes: bool
    piece: Ints
    start: Ints
    stop: Ints

    @functools.cached_property
    def nbytes(self) -> int:
        """About how many different bytes they are."""
        return int(min((self.stop - self.start).sum(), self.stop.max() - self.start.min()))

    @functools.cached_property
    def widest(self) -> int:
        return int((self.stop - self.start).max())

    @functools.cached_property
    def by_start(self) -> Ints:
        return np.argsort(self.start, kind="stable")


@dataclass(frozen=True, eq=False)
class Footprint:
    """A launch as pieces, each a range of its units."""

    cuts: Ints
    """The first unit of each piece, and the number of units."""
    accesses: Sequence[Accesses]
    atomic_slots: frozenset[int] = frozenset()


def of_launch(
    kernel: ir.Kernel, grid: Sequence[int], fields: Mapping[int, Any], extents: Extents, granule: int
) -> Footprint:
    """The footprint of a launch, given those of its fields that are known, by their positions.

    It is taken from the IR that the binary was compiled from: an analysis of a simpler form may have lost a load.
    """
    group = kernel.group or (1,) * len(grid)
    shape = [extent // size for extent, size in zip(grid, group, strict=True)]
    cuts = _cuts(shape, sum(stop - start for start, stop in extents), granule)
    given: dict[ir.Value, intervals.Interval] = {kernel.fields[at]: (float(value),) * 2 for at, value in fields.items()}
    for axis, ends in enumerate(zip(*(np.unravel_index(at, shape) for at in (cuts[:-1], cuts[1:] - 1)), strict=True)):
        first, last = (end.astype(float) for end in ends)
        given[kernel.index[axis]] = first * group[axis], (last + 1) * group[axis] - 1
        if kernel.group:
            given[kernel.group_index[axis]] = first, last
    found = _footprint(kernel, cuts, intervals.indices(kernel, given), extents)
    # A loop over planes, or one whose index wraps, is only narrow an iteration at a time.
    is_wide = any(each.widest * 4 > each.nbytes > _PIECE_BYTES for each in found.accesses)
    if is_wide and any(isinstance(statement, ir.For) for statement in kernel.body.walk()):
        return _footprint(kernel, cuts, intervals.indices(kernel, given, unroll=True), extents)
    return found


def of_copy(extents: Extents, granule: int) -> Footprint:
    """The footprint of a copy, whose slots are the target and the source, and whose units are bytes."""
    nbytes = extents[0][1] - extents[0][0]
    cuts = _cuts([nbytes], nbytes, granule)
    pieces = np.arange(len(cuts) - 1)
    return Footprint(
        cuts, [Accesses(slot, not slot, pieces, at + cuts[:-1], at + cuts[1:]) for slot, (at, _) in enumerate(extents)]
    )


def of_whole(units: int, extents: Extents) -> Footprint:
    """The footprint of any step as one piece, which may write all of its extents."""
    used = [(slot, start, stop) for slot, (start, stop) in enumerate(extents) if start < stop]
    return Footprint(np.array([0, units]), [Accesses(slot, True, *np.array([[0], [a], [b]])) for slot, a, b in used])


def _cuts(shape: Sequence[int], nbytes: int, granule: int) -> Ints:
    """Where the pieces begin. Each is a box: one position on the axes before some axis, and all of those after it."""
    axis = 0
    while axis + 1 < len(shape) and math.prod(shape[: axis + 1]) <= _MOST_PIECES:
        if math.prod(shape[: axis + 1]) >= _EDGE and math.prod(shape[axis + 1 :]) <= _LONGEST_ROW:
            break
        axis += 1
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    wanted = min(max(nbytes // _PIECE_BYTES, _FEWEST_PIECES), _MOST_PIECES)
    step = max(outer * length // wanted, 1)
    if axis + 1 == len(shape):
        step = granule << (max(step // granule, 1).bit_length() - 1)
    starts = np.arange(0, length, step)
    if outer <= _EDGE and length > _EDGE * step:
        starts = np.union1d(starts, [*range(_EDGE), *range(length - _EDGE, length)])
    return np.append(np.add.outer(np.arange(outer) * length, starts) * inner, outer * length * inner)


def _footprint(
    kernel: ir.Kernel, cuts: Ints, found: Sequence[tuple[ir.Access, intervals.Interval, Any]], extents: Extents
) -> Footprint:
    pieces, slots = np.arange(len(cuts) - 1), {memory: slot for slot, memory in enumerate(kernel.buffers)}
    parts: defaultdict[tuple[int, bool], list[Ints]] = defaultdict(list)
    for access, (low, high), reached in found:
        slot, size = slots[access.memory], access.memory.element.nbytes
        rows = np.empty((3, len(pieces)), np.int64)
        rows[0], rows[1], rows[2] = pieces, *(np.clip(end * size, *extents[slot]) for end in (low, high + 1))
        parts[slot, not isinstance(access, ir.Load)].append(rows[:, reached & (rows[1] < rows[2])])
    joined = {key: np.concatenate(each, axis=1) for key, each in parts.items()}
    atomic = frozenset(slots[access.memory] for access, _, _ in found if isinstance(access, ir.Atomic))
    return Footprint(cuts, [Accesses(*key, *_merged(*rows)) for key, rows in joined.items() if rows.size], atomic)


def _merged(piece: Ints, start: Ints, stop: Ints) -> tuple[Ints, Ints, Ints]:
    """The intervals in order, with those of one piece that nearly touch as one."""
    apart = piece * (stop.max() + _GAP_BYTES + 1)
    order = np.argsort(apart + start, kind="stable")
    reach = np.maximum.accumulate((apart + stop)[order])
    firsts = np.flatnonzero(np.append(True, (apart + start)[order][1:] > reach[:-1] + _GAP_BYTES))
    return piece[order[firsts]], start[order[firsts]], np.maximum.reduceat(stop[order], firsts)


def overlaps(ours: Accesses, theirs: Accesses) -> tuple[Ints, Ints] | None:
    """The pairs of our pieces and theirs that share a byte, in the order of theirs, or None if they are too many."""
    # Of two intervals that meet, one begins within the other.
    ranges = [
        np.searchsorted(inner.start[inner.by_start], (outer.start, outer.stop))
        for outer, inner in ((ours, theirs), (theirs, ours))
    ]
    if sum((stop - first).sum() for first, stop in ranges) > _MOST_OVERLAPS * (len(ours.piece) + len(theirs.piece)):
        return None
    (a, b), (c, d) = (expanded(*each) for each in ranges)
    pairs = [
        theirs.piece[theirs.by_start[b]] << 32 | ours.piece[a],
        theirs.piece[c] << 32 | ours.piece[ours.by_start[d]],
    ]
    both = np.sort(np.concatenate(pairs))
    both = both[firsts_of(both)]
    return both & 0xFFFFFFFF, both >> 32


def expanded(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Each pair `(i, j)` with `first[i] <= j < stop[i]`."""
    counts = stop - first
    which = np.repeat(np.arange(len(first)), counts)
    return which, np.arange(len(which)) + (stop - np.cumsum(counts))[which]


def matches(keys: Ints, ordered: Ints) -> tuple[Ints, Ints]:
    """Each pair `(i, j)` with `keys[i] == ordered[j]`."""
    return expanded(np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right"))


def firsts_of(keys: Ints) -> NDArray[np.bool_]:
    """Whether each key differs from the one before it."""
    differs = np.ones(len(keys), np.bool_)
    differs[1:] = keys[1:] != keys[:-1]
    return differs
