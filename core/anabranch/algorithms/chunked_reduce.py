"""Reduces the elements of lines, a chunk at a time, until one is left of each.

No kernel here or in `scanning` needs an identity, so a function only ever sees values made from the data.
"""

from __future__ import annotations

from typing import Any

from anabranch import language as ab
from anabranch.algorithms import braids, chunking
from anabranch.algorithms.calls import Call
from anabranch.algorithms.chunking import RUN, Chunking, chunk_bounds, length_of_tile, places_in_tile
from anabranch.algorithms.folds import Fold, launch
from anabranch.algorithms.lines import transposed
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType


def fold_lines(call: Call, lines: Array, fold: Fold, result: Array) -> None:
    """Write what each line comes to into a contiguous array. No line is empty."""
    source: tuple[Array, ...] = (lines,)
    outer, inner, length = lines.shape
    dtypes, totals = fold.stored_as(length), (result.reshape(outer, inner, 1),)
    while True:
        plan = chunking.plan_for(source[0])
        if fold.commutative and plan.style != "columns":
            if braids.fold_whole(source, totals, dtypes, fold):
                return
            source = braids.fold_part(call, source, dtypes, fold)
        elif source[0].shape[2] > plan.chunk:
            target = tuple(partials(call, source[0], plan, dtype) for dtype in dtypes)
            fold_chunks(source, target, fold, plan)
            source = target
        else:
            fold_chunks(source, totals, fold, plan)
            return


def partials(call: Call, lines: Array, plan: Chunking, dtype: DType) -> Array:
    """Lines with an element for each chunk of these."""
    outer, inner, length = lines.shape
    if plan.style == "columns":
        return as_columns(call.empty((outer, plan.chunks(length), inner), dtype))
    return call.empty((outer, inner, plan.chunks(length)), dtype)


def as_columns(lines: Array) -> Array:
    """Exchange the last two axes, so that a kernel's last index runs across the lines."""
    return transposed(lines, (0, 2, 1))


def fold_chunks(source: tuple[Array, ...], target: tuple[Array, ...], fold: Fold, plan: Chunking) -> None:
    outer, inner, chunks = target[0].shape
    if plan.style == "columns":
        source, target = (tuple(map(as_columns, arrays)) for arrays in (source, target))
        launch(_fold_columns, (outer, chunks, inner), (), source, target, plan.chunk, fold)
    elif plan.style == "serial":
        launch(_fold_serially, (outer, inner, chunks), (1, 1, 1), source[0], target[0], plan.chunk, fold)
    else:
        launch(_fold_tiles, (outer, inner, chunks * plan.group), (1, 1, plan.group), source[0], target[0], fold)


def _fold_columns(source: Any, target: Any, chunk: ab.Const[int], fold: ab.Const[Fold]) -> None:
    outer, number, inner = ab.index()
    start, stop = chunk_bounds(number, chunk, source[0].shape[1])
    state = fold.read(source, target, (outer, start, inner), start)
    for step in range(1, min(stop - start, chunk)):
        state = fold.merge(state, fold.read(source, target, (outer, start + step, inner), start + step))
    fold.write(target, (outer, number, inner), state)


def _fold_serially(source: Any, target: Any, chunk: ab.Const[int], fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.index()
    line = source[outer][inner]
    start, stop = chunk_bounds(number, chunk, len(line))
    total = fold.value(line[start])
    for step in range(1, min(stop - start, chunk)):
        total = fold.join(total, fold.value(line[start + step]))
    target[outer, inner, number] = total


def _fold_tiles(source: Any, target: Any, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.group_index()
    tile, _, count = load_tile(source[outer][inner], fold)
    total = scan_across_runs(scan_run(tile, count, fold)[-1], count, fold)[1]
    if ab.local_index()[2] == (count - 1) // RUN:
        target[outer, inner, number] = total


def load_tile(line: Any, fold: Any) -> Any:
    """The group's tile of a line in shared memory, where it starts, and its length."""
    size = ab.group_size()[2] * RUN
    start = ab.group_index()[2] * size
    tile, count = ab.shared(size, fold.dtype), length_of_tile(len(line) - start, size)
    # The minimum keeps each load in range with no branch, so that a GPU has them all under way at once.
    for at in places_in_tile(2):
        tile[at] = fold.value(line[start + min(at, count - 1)])
    ab.barrier()
    return tile, start, count


def scan_run(tile: Any, count: int, fold: Any) -> Any:
    """The scan of the item's run of a tile. Past the end of the tile it stays at its last value."""
    first = ab.local_index()[2] * RUN
    totals = [tile[first]]
    for step in tuple(range(1, RUN)):
        totals.append(fold.join(totals[-1], tile[first + step]) if first + step < count else totals[-1])
    return totals


def scan_across_runs(total: Any, count: int, fold: Any) -> Any:
    """Scan the totals of the items' runs, by doubling. Returns a shared array that is free, and the item's result."""
    item, group = ab.local_index()[2], ab.group_size()[2]
    front, back = ab.shared(group, fold.dtype), ab.shared(group, fold.dtype)
    for reach in [1 << level for level in range(group.bit_length() - 1)]:
        front[item] = total
        ab.barrier()
        if reach <= item and item * RUN < count:
            total = fold.join(front[item - reach], total)
        front, back = back, front
    return front, total
