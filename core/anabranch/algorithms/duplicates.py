"""Sorts the segments of an array that have few distinct keys, by counting those in a hash table."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import bounded, compiled
from anabranch.algorithms.sort_keys import Ranking
from anabranch.runtime.arrays.array import Array

_ITEMS = 16
_SHORTEST = 4096
"""For a shorter segment, an attempt that fails would be a large part of its time."""
_LEAST_REPEATS = 64
_MOST_DISTINCT = 256
_SLOT_BITS = 11


def sort_repetitive(call: Call, keys: Array, ends: Array, ranking: Ranking) -> Array:
    """Sort what can be sorted so, of the segments that end at `ends[:, -1]`, and return the bounds of the rest.

    Keys that rank alike come out with the same bits, unless they make up a whole segment, which is left as it is.
    """
    unsorted = call.empty((len(ends), 2), position_dtype(keys.size))
    compiled(_sort_repetitive, _ITEMS, checked=False)[len(ends) * _ITEMS](keys, ends, unsorted, ranking)
    return unsorted


def _sort_repetitive(keys: Any, ends: Any, unsorted: Any, ranking: ab.Const[Ranking]) -> None:
    number = ab.group_index()
    start, stop = int(ends[number - 1, -1]) if number else 0, int(ends[number, -1])
    is_done = stop - start < 2
    if not is_done:
        is_done = _are_alike(keys, start, stop, ranking)
    if not is_done and _SHORTEST <= stop - start < 2**31:
        is_done = _sort_by_counting(keys, start, stop, ranking)
    if ab.local_index() == 0:
        unsorted[number, 0], unsorted[number, 1] = start, start if is_done else stop


def _are_alike(keys: Any, start: int, stop: int, ranking: Ranking) -> Any:
    rank = ranking.rank(keys[start])
    differences = rank ^ ranking.rank(keys[stop - 1])
    if differences == 0:
        for first in range(start, stop, _ITEMS):
            if (at := bounded(first) + ab.local_index()) < stop:
                differences |= rank ^ ranking.rank(keys[at])
    return ab.group_max(np.int32(differences != 0)) == 0


def _sort_by_counting(keys: Any, start: int, stop: int, ranking: Ranking) -> Any:
    """Sort a segment, or find that it has too many distinct keys, which as a rule is soon."""
    held, counts = ab.shared(1 << _SLOT_BITS, keys.dtype), ab.shared(1 << _SLOT_BITS, np.int32)
    taken, found, item = ab.shared(_MOST_DISTINCT, np.uint32), ab.shared(1, np.int32), ab.local_index()
    for turn in range(len(held) // _ITEMS):
        held[turn * _ITEMS + item], counts[turn * _ITEMS + item] = keys[start], 0
    ab.barrier()
    if item == 0:
        found[0] = _count(keys, start, stop, held, counts, taken)
    ab.barrier()
    for number in range(distinct := found[0]):
        rank, first = ranking.rank(held[taken[number]]), start
        for other in range(distinct):
            theirs = ranking.rank(held[taken[other]])
            first += counts[taken[other]] * ((theirs < rank) | ((theirs == rank) & (other < number)))
        for run in range(first, end := first + counts[taken[number]], _ITEMS):
            if (at := bounded(run) + item) < end:
                keys[at] = ranking.bits(rank)
    return distinct > 0


def _count(keys: Any, start: int, stop: int, held: Any, counts: Any, taken: Any) -> int:
    """Count keys into the table, and list their slots. Returns how many are distinct, or 0 if too many are.

    The free slots hold the first key, which has a slot of its own, so that a hit takes one comparison.
    """
    taken[0], distinct = _slot_of(keys[start]), 1
    for at in range(bounded(start), bounded(stop)):
        bits = keys[at]
        slot = _slot_of(bits)
        if held[slot] != bits:
            while counts[slot] != 0 and held[slot] != bits:
                slot = slot + 1 & len(held) - 1
            if counts[slot] == 0:
                if distinct >= min((stop - start) // _LEAST_REPEATS, _MOST_DISTINCT):
                    return 0
                held[slot], taken[distinct] = bits, slot
                distinct += 1
        counts[slot] += 1
    return distinct


def _slot_of(bits: Any) -> int:
    return int(np.uint64(bits) * np.uint64(0x9E3779B97F4A7C15) >> 64 - _SLOT_BITS)
