"""One pass of a radix sort on a GPU, in three launches: count, scan and move. No group waits for another.

A group has a chunk of a row, and takes it a tile at a time. It sorts the tile by digit in shared memory, so that
neighbouring items store to neighbouring places. A row that is one chunk needs only the last launch.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import chunking
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import RUN, chunk_bounds, compiled, length_of_tile, places_in_tile
from anabranch.algorithms.sort_keys import Order
from anabranch.runtime.arrays.array import Array

Rows: TypeAlias = tuple[Array, ...]
"""The keys, and then what moves with them, if anything. All are contiguous and of one 2-D shape."""

_GROUPS = 1024
"""Enough groups to fill a GPU. With more there would only be more counts to scan."""
_LEAST_CHUNK = 1792
"""A shorter chunk would be outweighed by its counts."""
_SCANNING_ITEMS = 32
_SPLIT_BITS = 4
"""The bits of a digit by which a tile is sorted at a time."""
_WORDS = 1 << _SPLIT_BITS - 1
"""An item counts each value of those bits in half of a word."""


def sort_by_digit(call: Call, source: Rows, target: Rows, shift: int, radix: int, order: Order) -> None:
    (height, length), plan = source[0].shape, chunking.plan_along(call.device, 0)
    chunk = plan.chunks(max(length // -(-_GROUPS // height) + 1, _LEAST_CHUNK)) * plan.chunk
    chunks, dtype, scanned = -(-length // chunk), position_dtype(length + plan.chunk), None
    grid = height, chunks * plan.group
    if chunks > 1:
        scanned = call.empty((height, radix, chunks + 1), dtype)
        compiled(_count, 1, plan.group, checked=False)[grid](source[0], scanned, chunk, shift, radix, order)
        items = min(plan.group, _SCANNING_ITEMS)
        compiled(_scan, 1, 1, items, checked=False)[height, radix, items](scanned)
    move = compiled(_move, 1, plan.group, checked=False)
    move[grid](source, target, min(chunk, length), shift, radix, order, dtype, scanned)


def carry(source: Any, target: Any, row: int, old: int, new: int) -> None:
    if len(source) > 1:
        target[1][row, new] = source[1][row, old]


def _own_digits(radix: int) -> range:
    return range(ab.local_index()[1], radix, ab.group_size()[1])


def _tally(keys: Any, start: int, stop: int, seen: Any, shift: int, order: Order) -> None:
    for digit in _own_digits(len(seen)):
        seen[digit] = 0
    ab.barrier()
    for at in range(start + ab.local_index()[1], stop, ab.group_size()[1]):
        ab.atomic_add(seen, order.digit(keys[at], shift, len(seen)), 1)
    ab.barrier()


def _count(keys: Any, counts: Any, chunk: int, shift: int, radix: ab.Const[int], order: ab.Const[Order]) -> None:
    (row, number), seen = ab.group_index(), ab.shared(radix, np.int32)
    _tally(keys[row], *chunk_bounds(number, chunk, keys.shape[1]), seen, shift, order)
    for digit in _own_digits(radix):
        counts[row, digit, number] = seen[digit]


def _sum_before(values: Any, count: int, item: int, group: int) -> Any:
    """Replace so many values by the sum of those before each. Returns the sum up to the end of the item's share."""
    first, stop = chunk_bounds(item, (count + group - 1) // group, count)
    total = values.dtype.type(0)
    for at in range(first, stop):
        total += values[at]
    before = ab.group_cumsum(total) - total
    for at in range(first, stop):
        values[at], before = before, before + values[at]
    return before


def _scan(counts: Any) -> None:
    """Turn a digit's count in each chunk into its count in the chunks before, and add its count in all."""
    (row, digit, _), item, group = ab.group_index(), ab.local_index()[2], ab.group_size()[2]
    total = _sum_before(counts[row][digit], counts.shape[2] - 1, item, group)
    if item == group - 1:
        counts[row, digit, -1] = total


def _move(
    source: Any,
    target: Any,
    chunk: int,
    shift: int,
    radix: ab.Const[int],
    order: ab.Const[Order],
    dtype: ab.Const[Any],
    scanned: Any = None,
) -> None:
    (row, number), item, group = ab.group_index(), ab.local_index()[1], ab.group_size()[1]
    keys, places = source[0][row], ab.shared(radix, dtype)
    first, stop = chunk_bounds(number, chunk, len(keys))
    seen = ab.shared(radix, np.int32) if scanned is None else scanned[row, :, -1]
    if scanned is None:
        _tally(keys, first, stop, seen, shift, order)
    for digit in _own_digits(radix):
        places[digit] = seen[digit]
    ab.barrier()
    _sum_before(places, radix, item, group)
    ab.barrier()
    if scanned is not None:
        for digit in _own_digits(radix):
            places[digit] += scanned[row, digit, number]
    entries, counters = ab.shared(group * RUN, np.uint32), ab.shared((_WORDS + 1) * group + 1, np.uint32)
    for start in range(first, stop, group * RUN):
        size = length_of_tile(stop - start, group * RUN)
        # An entry is a digit and a place in the tile. Those past its end have the last digit, so they stay there.
        for at in places_in_tile(1):
            digit = order.digit(keys[start + min(at, size - 1)], shift, radix)
            entries[at] = (digit if at < size else radix - 1) << 16 | at
        ab.barrier()
        for low in range(16, 15 + radix.bit_length(), _SPLIT_BITS):
            _split(entries, counters, low)
        _store_tile(source, target, row, start, size, entries, places)


def _split(entries: Any, counters: Any, low: int) -> None:
    """Sort a tile's entries stably by some bits, from `low` up."""
    item, group = ab.local_index()[1], ab.group_size()[1]
    run, slots, ranks = [entries[item * RUN + step] for step in range(RUN)], [], []
    for word in tuple(range(_WORDS)):
        counters[_spread(word * group + item)] = 0
    for entry in run:
        slots.append((_spread((entry >> low & _WORDS - 1) * group + item), (entry >> low & _WORDS) // _WORDS * 16))
        slot, half = slots[-1]
        ranks.append(counters[slot] >> half & 0xFFFF)
        counters[slot] += np.uint32(1) << half
    ab.barrier()
    words = [counters[item * (_WORDS + 1) + word] for word in range(_WORDS)]
    total = sum(words, np.uint32(0))
    before = ab.group_cumsum(total) - total
    for word, count in enumerate(words):
        counters[item * (_WORDS + 1) + word], before = before, before + count
    if item == group - 1:
        counters[-1] = before << 16  # The high halves count values that come after all those of the low halves.
    ab.barrier()
    after_low = counters[-1]
    for entry, rank, (slot, half) in zip(run, ranks, slots, strict=True):
        entries[rank + (counters[slot] + after_low >> half & 0xFFFF)] = entry
    ab.barrier()


def _spread(word: int) -> int:
    """Where a word of the counters lies. The gaps put the words that neighbouring items scan in different banks."""
    return word + word // _WORDS


def _store_tile(source: Any, target: Any, row: int, start: int, size: int, entries: Any, places: Any) -> None:
    """Move a sorted tile's elements to the next places of their digits."""
    ranks = places_in_tile(1)
    own = [entries[rank] for rank in ranks]
    ends = [rank < size and (rank + 1 == size or entries[rank + 1] >> 16 != entries[rank] >> 16) for rank in ranks]
    for rank, entry in zip(ranks, own, strict=True):
        if 0 < rank < size and entries[rank - 1] >> 16 != entry >> 16:
            places[entry >> 16] -= rank
    ab.barrier()
    moves = [(start + int(entry & 0xFFFF), places[entry >> 16] + rank) for rank, entry in zip(ranks, own, strict=True)]
    ab.barrier()
    for rank, entry, (old, new), is_last in zip(ranks, own, moves, ends, strict=True):
        if rank < size:
            target[0][row, max(new, 0)] = source[0][row, old]
            carry(source, target, row, old, max(new, 0))
        if is_last:
            places[entry >> 16] = new + 1
