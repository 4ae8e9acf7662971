"""A stable sort of rows in place, which can carry a second array along.

Short rows are ranked by comparing every pair. Long ones are sorted a digit at a time from the lowest: count each digit
in each chunk, scan the counts, and move each chunk's elements to the places that this gives. A CPU does that
here, and a GPU in `radix_tiles`.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import radix_tiles
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import compiled
from anabranch.algorithms.folds import Fold
from anabranch.algorithms.radix_tiles import Rows, carry
from anabranch.algorithms.scanning import running_totals
from anabranch.algorithms.sort_keys import Order, with_order

_RANKED = 256
_SERIAL_CHUNK = 1 << 18
_NARROW_BITS, _WIDE_BITS = 4, 8
_BYTES_FOR_WIDE_DIGITS = 4096
"""The least shared memory in which a GPU has room for the counts of wide digits."""


def sort_rows(call: Call, rows: Rows, bits: int | None = None) -> None:
    """Sort each row by its keys. `bits`, if given, says that they are whole numbers below `2**bits`."""
    keys, order = with_order(rows[0])
    rows = (keys, *rows[1:])
    spare = tuple(call.empty(each.shape, each.dtype) for each in rows)
    if keys.shape[1] <= _RANKED:
        compiled(_move_by_rank)[keys.shape](rows, spare, order)
        source = spare
    else:
        bits = bits or (1 if keys.dtype.kind == "b" else 8 * keys.dtype.itemsize)
        is_cpu = call.device.kind == "cpu"
        sort_by_digit = _sort_by_digit if is_cpu else radix_tiles.sort_by_digit
        is_wide = is_cpu or call.device.limits.shared_bytes >= _BYTES_FOR_WIDE_DIGITS
        digit_bits = _WIDE_BITS if is_wide and bits > _NARROW_BITS else _NARROW_BITS
        source, target = rows, spare
        for shift in range(0, bits, digit_bits):
            sort_by_digit(call, source, target, shift, 1 << digit_bits, order)
            source, target = target, source
    if source is spare:
        for original, finished in zip(rows, spare, strict=True):
            original[...] = finished


def _sort_by_digit(call: Call, source: Rows, target: Rows, shift: int, radix: int, order: Order) -> None:
    height, length = source[0].shape
    grid = height, -(-length // _SERIAL_CHUNK)
    scanned = None
    if grid[1] > 1:
        counts = call.empty((height, radix, grid[1]), position_dtype(length))
        compiled(_count_serially, 1, 1)[grid](source[0], counts, shift, radix, order)
        ends = running_totals(call, counts.reshape(1, height, -1), Fold(operator.add, counts.dtype))
        scanned = counts, ends.reshape(counts.shape)
    compiled(_move_serially, 1, 1)[grid](source, target, shift, radix, order, scanned)


def _move_by_rank(source: Any, target: Any, order: ab.Const[Order]) -> None:
    row, at = ab.index()
    keys = source[0][row]
    mine, rank = order.ordinal(keys[at]), 0
    for other in range(len(keys)):
        theirs = order.ordinal(keys[other])
        rank += (theirs < mine) | ((theirs == mine) & (other < at))
    target[0][row, rank] = keys[at]
    carry(source, target, row, at, rank)


def _tally(keys: Any, start: int, shift: int, radix: int, order: Order) -> Any:
    """How often each digit occurs in the chunk that starts here."""
    seen = ab.private(radix, np.int32)
    for digit in range(radix):
        seen[digit] = 0
    for at in range(start, min(start + _SERIAL_CHUNK, len(keys))):
        seen[order.digit(keys[at], shift, radix)] += 1
    return seen


def _count_serially(keys: Any, counts: Any, shift: int, radix: ab.Const[int], order: ab.Const[Order]) -> None:
    row, chunk = ab.index()
    seen = _tally(keys[row], chunk * _SERIAL_CHUNK, shift, radix, order)
    for digit in range(radix):
        counts[row, digit, chunk] = seen[digit]


def _move_serially(
    source: Any, target: Any, shift: int, radix: ab.Const[int], order: ab.Const[Order], scanned: Any = None
) -> None:
    """Move a chunk's elements, given the counts and their scan. A chunk that is a whole row finds those itself."""
    row, chunk = ab.index()
    keys, start = source[0][row], chunk * _SERIAL_CHUNK
    if scanned is None:
        places, total = _tally(keys, start, shift, radix, order), 0
        for digit in range(radix):
            places[digit], total = total, total + places[digit]
    else:
        counts, ends = scanned
        places = ab.private(radix, counts.dtype)
        for digit in range(radix):
            places[digit] = ends[row, digit, chunk] - counts[row, digit, chunk]
    for at in range(start, min(start + _SERIAL_CHUNK, len(keys))):
        key = keys[at]
        digit = order.digit(key, shift, radix)
        place = max(places[digit], 0)
        places[digit] = place + 1
        target[0][row, place] = key
        carry(source, target, row, at, place)
