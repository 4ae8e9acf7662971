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
_FEWEST_ROWS = 16
_SPLIT, _MOST_SPLIT = 8, 32
"""The parts into which a piece is split, and the most pieces that are split at a time."""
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
    def hull(self) -> tuple[int, int]:
        return int(self.start.min()), int(self.stop.max())

    @functools.cached_property
    def nbytes(self) -> int:
        """About how many different bytes they are."""
        return min(int((self.stop - self.start).sum()), self.hull[1] - self.hull[0])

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
    cuts, finest = _cuts(shape, sum(stop - start for start, stop in extents), granule)
    given = {kernel.fields[at]: (float(value),) * 2 for at, value in fields.items()}

    def evaluated(cuts: Ints, unroll: bool) -> Footprint:
        known = given | _coordinates(kernel, shape, cuts)
        return _footprint(kernel, cuts, intervals.indices(kernel, known, unroll=unroll), extents)

    found = evaluated(cuts, False)
    # A loop over planes, or one whose index wraps, is only narrow an iteration at a time.
    is_wide = any(each.widest * 4 > each.nbytes for each in found.accesses if each.nbytes > _GAP_BYTES)
    if unroll := is_wide and len(cuts) > 2 and any(isinstance(each, ir.For) for each in kernel.body.walk()):
        found = evaluated(cuts, True)
    # An index that wraps within a piece reaches both ends of its array, so that piece is split until none does.
    while len(cuts := _split_where_wide(found, finest)) > len(found.cuts):
        found = evaluated(cuts, unroll)
    return found


def of_copy(extents: Extents, granule: int) -> Footprint:
    """The footprint of a copy, whose slots are the target and the source, and whose units are bytes."""
    nbytes = extents[0][1] - extents[0][0]
    cuts, _ = _cuts([nbytes], nbytes, granule)
    pieces = np.arange(len(cuts) - 1)
    return Footprint(
        cuts, [Accesses(slot, not slot, pieces, at + cuts[:-1], at + cuts[1:]) for slot, (at, _) in enumerate(extents)]
    )


def of_whole(units: int, extents: Extents) -> Footprint:
    """The footprint of any step as one piece, which may write all of its extents."""
    used = [(slot, start, stop) for slot, (start, stop) in enumerate(extents) if start < stop]
    return Footprint(np.array([0, units]), [Accesses(slot, True, *np.array([[0], [a], [b]])) for slot, a, b in used])


def _cuts(shape: Sequence[int], nbytes: int, granule: int) -> tuple[Ints, int]:
    """Where the pieces begin, and the fewest units that one may have.

    Each is a box: a range on one axis, with one position on the axes before that, and all of those after it.
    """
    axis = 0
    while axis + 1 < len(shape) and math.prod(shape[: axis + 1]) <= _MOST_PIECES:
        if math.prod(shape[: axis + 1]) >= _FEWEST_ROWS and math.prod(shape[axis + 1 :]) <= _LONGEST_ROW:
            break
        axis += 1
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    wanted = min(max(nbytes // _PIECE_BYTES, _FEWEST_PIECES), _MOST_PIECES)
    step = max(outer * length // wanted, 1)
    if axis + 1 == len(shape):
        step = granule << (max(step // granule, 1).bit_length() - 1)
    starts = np.add.outer(np.arange(outer) * length, np.arange(0, length, step))
    return np.append(starts, outer * length) * inner, inner


def _split_where_wide(footprint: Footprint, finest: int) -> Ints:
    """The cuts, with more in any few pieces that reach much further than the rest."""
    cuts, is_wide = footprint.cuts, np.zeros(len(footprint.cuts) - 1, np.bool_)
    for each in footprint.accesses:
        widths = each.stop - each.start
        is_wide[each.piece[widths > max(_SPLIT * np.sort(widths)[len(widths) // 2], each.nbytes // _SPLIT)]] = True
    wide = np.flatnonzero(is_wide & (np.diff(cuts) > finest))
    inside = np.outer(np.diff(cuts)[wide] // finest, np.arange(_SPLIT)) // _SPLIT * finest
    return _distinct(np.append(cuts, cuts[wide, None] + inside)) if len(wide) <= _MOST_SPLIT else cuts


def _coordinates(kernel: ir.Kernel, shape: Sequence[int], cuts: Ints) -> dict[ir.Value, intervals.Interval]:
    found: dict[ir.Value, intervals.Interval] = {}
    corners = (np.unravel_index(units, shape) for units in (cuts[:-1], cuts[1:] - 1))
    for axis, (first, last) in enumerate(zip(*corners, strict=True)):
        size = float(kernel.group[axis] if kernel.group else 1)
        found[kernel.index[axis]] = first * size, (last + 1) * size - 1
        if kernel.group:
            found[kernel.group_index[axis]] = first * 1.0, last * 1.0
    return found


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
    both = _distinct(np.concatenate(pairs))
    return both & 0xFFFFFFFF, both >> 32


def expanded(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Each pair `(i, j)` with `first[i] <= j < stop[i]`."""
    counts = stop - first
    which = np.repeat(np.arange(len(first)), counts)
    return which, np.arange(len(which)) + (stop - np.cumsum(counts))[which]


def matches(keys: Ints, ordered: Ints) -> tuple[Ints, Ints]:
    """Each pair `(i, j)` with `keys[i] == ordered[j]`."""
    return expanded(np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right"))


def _distinct(keys: Ints) -> Ints:
    """As `np.unique`, whose first call takes longer than most plans do."""
    keys = np.sort(keys)
    return keys[firsts_of(keys)]


def firsts_of(keys: Ints) -> NDArray[np.bool_]:
    """Whether each key differs from the one before it."""
    differs = np.ones(len(keys), np.bool_)
    differs[1:] = keys[1:] != keys[:-1]
    return differs
