"""Sorts segments of an array by a bitonic network, which is all minimums and maximums of whole vectors.

A group sorts a segment, padded to a power of two, as a table in which each item has a column: on a CPU a row is a
vector. A key's rank is `column * rows + row`, so all but the last few stages compare rows, and need no shuffles. A
sweep over the table takes 16 rows at a time, and does four stages on them in registers.

A run that must descend is swept from its last row to its first. A whole column that must is held complemented.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms.calls import Call
from anabranch.algorithms.chunking import bounded, compiled, power_of_two
from anabranch.algorithms.sort_keys import Ranking
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.handles.devices import state_of

_STAGES = 4
_HELD = 1 << _STAGES
"""The rows that a sweep holds at a time."""
_BLOCK_LEVELS = 8
"""A block of `2**8` rows fits in the nearest cache, and has all the stages within it done before the next."""
_MOST_GROUPS = 256


def _odd_even_merge_sort(size: int) -> tuple[tuple[int, int], ...]:
    """The comparators of Batcher's network for a power of two."""
    levels = [1 << level for level in range(size.bit_length() - 1)]
    return tuple(
        (at, at + reach)
        for run in levels
        for reach in reversed(levels[: run.bit_length()])
        for first in range(reach % run, size - reach, 2 * reach)
        for at in range(first, first + reach)
        if at // (2 * run) == (at + reach) // (2 * run)
    )


_SORT = _odd_even_merge_sort(_HELD)
_HALVE = tuple(tuple((at, at + (1 << s)) for at in range(_HELD) if not at >> s & 1) for s in range(_STAGES))
"""The comparators of each stage of a merge, which are done from the last to the first."""
_MERGE = sum(reversed(_HALVE), ())


def lanes_for(keys: Array) -> int:
    """How many of these keys the device holds in a vector, up to the most columns that a table may have."""
    return min(power_of_two(state_of(keys.device).info.vector_bytes // keys.dtype.itemsize), _HELD)


def sort_segments(call: Call, keys: Array, segments: Array, ranking: Ranking) -> None:
    """Sort segments of a 1-D array of bits in place. Keys that rank alike come out with the same bits.

    Each row of `segments` is a start and a stop. They are in order, and do not overlap.
    """
    columns, groups = lanes_for(keys), min(len(segments), _MOST_GROUPS)
    tables = call.empty((_room(keys.size, groups, columns),), keys.dtype)
    compiled(_sort_segments, columns, checked=False)[groups * columns](keys, segments, tables, ranking)


def _room(keys: int, groups: int, columns: int) -> int:
    """The memory for the tables of the first groups, which have so many keys: for padding, gaps and a least table."""
    return ((2 * keys + keys // 16) // columns + groups * (_HELD + 2)) * columns


def _sort_segments(keys: Any, segments: Any, tables: Any, ranking: ab.Const[Ranking]) -> None:
    group, columns = ab.group_index(), ab.group_size()
    first, last = [number * len(segments) // (ab.grid_size() // columns) for number in (group, group + 1)]
    table = _room(int(segments[first, 0]), group, columns)  # All the group's segments use the front of its room.
    for segment in range(first, last):
        start, stop = int(segments[segment, 0]), int(segments[segment, 1])
        if stop > start:
            levels = max(((stop - start - 1) // columns).bit_length(), _STAGES)
            _load(keys, start, stop, tables, table, levels, ranking)
            _merge(tables, table, levels)
            _store(keys, start, stop, tables, table, levels, ranking)
        ab.barrier()


def _start_of(row: int) -> Any:
    """Where a row starts in its table. Gaps keep rows that are a power of two apart from sharing a set of the cache.

    For rows that have no bits in common, the start of their sum is the sum of their starts.
    """
    return (row + (row >> 6) + (row >> 12)) * ab.group_size()


def _compare(values: Any, comparators: Any) -> None:
    for low, high in comparators:
        values[low], values[high] = min(values[low], values[high]), max(values[low], values[high])


def _apply(comparators: Any, tables: Any, table: int, first: int, bit: int, level: int) -> None:
    """Order the 16 rows that differ from `first` in four bits, from `bit` up, as their run at this level must be."""
    start = bounded(table + _start_of(first)) + ab.local_index()
    places = [start + bounded(_start_of(row << bit)) for row in range(_HELD)]
    values = [tables[place] for place in places]
    _compare(values, comparators)
    if first >> level & 1:
        _put(tables, places, values[::-1])
    else:
        _put(tables, places, values)


def _put(tables: Any, places: Any, values: Any) -> None:
    for place, value in zip(places, values, strict=True):
        tables[place] = value


def _load(keys: Any, start: int, stop: int, tables: Any, table: int, levels: int, ranking: Ranking) -> None:
    """Fill the table with ranks, in sorted runs of 16 rows."""
    column, columns, last = ab.local_index(), ab.group_size(), keys.dtype.type(np.iinfo(keys.dtype).max)
    complement = -keys.dtype.type(column & 1)
    for run in range(1 << levels - _STAGES):
        for row in range(run * _HELD, run * _HELD + _HELD):
            at = bounded(start + row * columns) + column
            rank = ranking.rank(keys[at]) if at < stop else last
            tables[bounded(table + _start_of(row)) + column] = rank ^ complement
        _apply(_SORT, tables, table, run * _HELD, 0, _STAGES)


def _merge(tables: Any, table: int, levels: int) -> None:
    """Merge the runs of a table of `2**levels` rows, until it is one."""
    inner = min(levels, _BLOCK_LEVELS)
    for level in range(_STAGES + 1, levels + ab.group_size().bit_length()):
        ab.barrier()
        if level > levels:
            _merge_across(tables, table, levels, level - levels)
        ab.barrier()
        # Where two sweeps overlap, the second finds those stages done, and changes nothing.
        top = min(level, levels)
        fills_block = top >= _BLOCK_LEVELS
        while top > (_BLOCK_LEVELS if fills_block else _STAGES):
            top -= _STAGES
            _sweep(tables, table, 0, levels, top, level)
        for block in range(1 << levels - inner):  # The rows of these sweeps are constant distances apart.
            if fills_block:
                _sweep(tables, table, block << inner, _BLOCK_LEVELS, _STAGES, level)
            _sweep(tables, table, block << inner, inner, 0, level)
    ab.barrier()


def _sweep(tables: Any, table: int, first: int, levels: int, bit: int, level: int) -> None:
    """Do four stages, from that of `bit + 3` down, of the merge at a level, on `2**levels` rows from the first."""
    for turn in range(1 << levels - _STAGES):
        low = turn & (1 << bit) - 1
        _apply(_MERGE, tables, table, first + (turn - low) * _HELD + low, bit, level)


def _own_row(table: int, turn: int) -> Any:
    """The places of a row, when the items take one each."""
    columns = ab.group_size()
    first = bounded(table + _start_of(turn * columns)) + ab.local_index() * columns
    return [first + column for column in range(columns)]


def _merge_across(tables: Any, table: int, levels: int, stages: int) -> None:
    """Do the stages that compare columns, of the merge that joins them `2**stages` at a time."""
    columns, kind = ab.group_size(), tables.dtype.type
    for turn in range((1 << levels) // columns):
        places = _own_row(table, turn)
        values = [tables[place] for place in places]
        # Each column is complemented for the run that it was part of, and is now to be for the one that it joins.
        values = [value ^ -kind((column >> stages - 1 ^ column >> stages) & 1) for column, value in enumerate(values)]
        for stage in tuple(range(columns.bit_length() - 1))[::-1]:
            if stage < stages:
                _compare(values, _HALVE[stage][: columns // 2])
        _put(tables, places, values)


def _store(keys: Any, start: int, stop: int, tables: Any, table: int, levels: int, ranking: Ranking) -> None:
    """Write the table's columns one after another, through a square that is transposed."""
    item, columns = ab.local_index(), ab.group_size()
    square = ab.private(columns, tables.dtype)
    for turn in range((1 << levels) // columns):
        for column, value in enumerate([tables[place] for place in _own_row(table, turn)]):
            square[column] = value
        for column in range(min((stop - start - turn * columns - 1 >> levels) + 1, columns)):
            if (at := bounded(start + (column << levels) + turn * columns) + item) < stop:
                keys[at] = ranking.bits(square[column])
