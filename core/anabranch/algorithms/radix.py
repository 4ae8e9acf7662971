"""A stable sort of rows in place, which can carry a second array along.

Short rows are ranked by comparing every pair. Long ones are sorted a digit at a time from the lowest: count each digit
in each chunk, scan the counts, and move each chunk's elements to the places that this gives.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import chunking
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import RUN, Chunking, compiled
from anabranch.algorithms.folds import Fold
from anabranch.algorithms.scanning import running_totals
from anabranch.algorithms.sort_keys import Order, with_order
from anabranch.runtime.arrays.array import Array

Rows: TypeAlias = tuple[Array, ...]
"""The keys, and then what moves with them, if anything. All are contiguous and of one 2-D shape."""

_RANKED = 256
_SERIAL_CHUNK = 1 << 18
_NARROW_BITS, _WIDE_BITS = 4, 8
_BYTES_FOR_WIDE_DIGITS = 4096
"""The smallest row that is sorted by wide digits. A smaller one would be outweighed by its counts."""


def sort_rows(call: Call, rows: Rows, bits: int | None = None) -> None:
    """Sort each row by its keys. `bits`, if given, says that they are whole numbers below `2**bits`."""
    keys, order = with_order(rows[0])
    rows = (keys, *rows[1:])
    spare = tuple(call.empty(each.shape, each.dtype) for each in rows)
    if keys.shape[1] <= _RANKED:
        compiled(_move_by_rank)[keys.shape](rows, spare, order)
        source = spare
    else:
        plan = chunking.plan_along(call.device, _SERIAL_CHUNK)
        wide = plan.style == "serial" and keys[0].nbytes >= _BYTES_FOR_WIDE_DIGITS
        digit_bits = _WIDE_BITS if wide else _NARROW_BITS
        source, target = rows, spare
        for shift in range(0, bits or (1 if keys.dtype.kind == "b" else 8 * keys.dtype.itemsize), digit_bits):
            _sort_by_digit(call, source, target, shift, 1 << digit_bits, order, plan)
            source, target = target, source
    if source is spare:
        for original, finished in zip(rows, spare, strict=True):
            original[...] = finished


def _sort_by_digit(
    call: Call, source: Rows, target: Rows, shift: int, radix: int, order: Order, plan: Chunking
) -> None:
    height, length = source[0].shape
    chunks = plan.chunks(length)
    serial, grid = plan.style == "serial", (height, chunks * plan.group)
    counts = call.empty((height, radix, chunks), position_dtype(length))
    compiled(_count_serially if serial else _count_tiles, 1, plan.group)[grid](source[0], counts, shift, order)
    ends = running_totals(call, counts.reshape(1, height, -1), Fold(operator.add, counts.dtype))[0]
    compiled(_move_serially if serial else _move_tiles, 1, plan.group)[grid](source, target, counts, ends, shift, order)


def _digit(key: Any, order: Order, shift: int, radix: int) -> int:
    return int(np.uint32(order.ordinal(key) >> (shift & 8 * order.dtype.itemsize - 1)) & (radix - 1))


def _move_by_rank(source: Any, target: Any, order: ab.Const[Order]) -> None:
    row, at = ab.index()
    keys = source[0][row]
    mine, rank = order.ordinal(keys[at]), 0
    for other in range(len(keys)):
        theirs = order.ordinal(keys[other])
        rank += (theirs < mine) | ((theirs == mine) & (other < at))
    target[0][row, rank] = keys[at]
    _carry(source, target, row, at, rank)


def _carry(source: Any, target: Any, row: int, old: int, new: int) -> None:
    if len(source) > 1:
        target[1][row, new] = source[1][row, old]


def _first_place(counts: Any, ends: Any, row: int, digit: int, chunk: int) -> Any:
    return ends[row, digit * counts.shape[2] + chunk] - counts[row, digit, chunk]


def _count_serially(keys: Any, counts: Any, shift: int, order: ab.Const[Order]) -> None:
    row, chunk = ab.index()
    radix, start = counts.shape[1], chunk * _SERIAL_CHUNK
    seen = ab.private(1 << _WIDE_BITS, np.int32)
    for digit in range(radix):
        seen[digit] = 0
    for at in range(start, min(start + _SERIAL_CHUNK, keys.shape[1])):
        seen[_digit(keys[row, at], order, shift, radix)] += 1
    for digit in range(radix):
        counts[row, digit, chunk] = seen[digit]


def _move_serially(source: Any, target: Any, counts: Any, ends: Any, shift: int, order: ab.Const[Order]) -> None:
    row, chunk = ab.index()
    keys, radix, start = source[0][row], counts.shape[1], chunk * _SERIAL_CHUNK
    places = ab.private(1 << _WIDE_BITS, counts.dtype)
    for digit in range(radix):
        places[digit] = _first_place(counts, ends, row, digit, chunk)
    for at in range(start, min(start + _SERIAL_CHUNK, len(keys))):
        key = keys[at]
        digit = _digit(key, order, shift, radix)
        place = max(places[digit], 0)
        places[digit] = place + 1
        target[0][row, place] = key
        _carry(source, target, row, at, place)


def _own_tile(length: int) -> tuple[int, int]:
    """Where the group's tile starts, and its length."""
    size = ab.group_size()[1] * RUN
    start = ab.group_index()[1] * size
    return start, min(length - start, size)


def _count_tiles(keys: Any, counts: Any, shift: int, order: ab.Const[Order]) -> None:
    (row, chunk), item, group = ab.group_index(), ab.local_index()[1], ab.group_size()[1]
    (start, size), radix = _own_tile(keys.shape[1]), 1 << _NARROW_BITS
    seen = ab.shared(radix, np.int32)
    for digit in range(item, radix, group):
        seen[digit] = 0
    ab.barrier()
    for at in range(item, size, group):
        ab.atomic_add(seen, _digit(keys[row, start + at], order, shift, radix), 1)
    ab.barrier()
    for digit in range(item, radix, group):
        counts[row, digit, chunk] = seen[digit]


def _move_tiles(source: Any, target: Any, counts: Any, ends: Any, shift: int, order: ab.Const[Order]) -> None:
    """Move a tile's elements, sorted in shared memory first so that neighbouring items store to neighbouring places."""
    (row, chunk), item, group = ab.group_index(), ab.local_index()[1], ab.group_size()[1]
    keys, radix = source[0][row], 1 << _NARROW_BITS
    start, size = _own_tile(len(keys))
    digits = ab.shared(group * RUN, np.int32)
    for at in range(item, size, group):
        digits[at] = _digit(keys[start + at], order, shift, radix)
    ab.barrier()
    positions, ranks = _order_tile(digits, size, radix)
    for rank in range(item, size, group):
        at = positions[rank]
        digit = digits[at]
        within = rank - ranks[digit * group - 1] if digit else rank
        place = _first_place(counts, ends, row, digit, chunk) + within
        target[0][row, place] = keys[start + at]
        _carry(source, target, row, start + at, place)


def _order_tile(digits: Any, size: int, radix: int) -> Any:
    """The tile's positions in stable order, and for each digit and item the rank that follows the item's last."""
    item, group = ab.local_index()[1], ab.group_size()[1]
    first, stop = item * RUN, min(item * RUN + RUN, size)
    ranks = ab.shared(radix * group, np.int32)
    order = ab.shared(group * RUN, np.int32)
    for digit in range(radix):
        ranks[digit * group + item] = 0
    for at in range(first, stop):
        ranks[digits[at] * group + item] += 1
    ab.barrier()
    total = np.int32(0)
    for step in range(radix):
        total += ranks[item * radix + step]
    before = ab.group_cumsum(total) - total
    for step in range(radix):
        ranks[item * radix + step], before = before, before + ranks[item * radix + step]
    ab.barrier()
    for at in range(first, stop):
        counter = digits[at] * group + item
        order[ranks[counter]] = at
        ranks[counter] += 1
    ab.barrier()
    return order, ranks
