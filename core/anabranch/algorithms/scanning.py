"""`cumsum` and `scan`: fold each chunk, scan those totals, and then scan each chunk on from the total before it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from anabranch import language as ab
from anabranch.algorithms import chunked_reduce, chunking, lines
from anabranch.algorithms.calls import Call, computed_as
from anabranch.algorithms.chunked_reduce import as_columns, load_tile, scan_across_runs, scan_run
from anabranch.algorithms.chunking import RUN, Chunking, chunk_bounds, places_in_tile
from anabranch.algorithms.folds import Fold, launch, unchanged
from anabranch.algorithms.plan_cache import planned
from anabranch.algorithms.user_functions import Operator, operator_of
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType


@planned
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Array | None = None) -> Array:
    """The running sums, as `np.cumsum`."""
    with Call("cumsum", a, out=out) as call:
        array = call.input(a)
        return _scan(call, array, axis, operator.add, call.sum_dtype(array, dtype))


@planned
def scan(fn: Callable[[Any, Any], Any], a: Any, axis: int | None = None, out: Array | None = None) -> Array:
    """`a[0]`, `fn(a[0], a[1])` and so on, in the dtype of `a`, for an associative `fn` in the kernel language."""
    with Call("scan", a, out=out) as call:
        fn = operator_of(call, fn)
        array = call.input(a)
        return _scan(call, array, axis, fn, call.working_dtype(array.dtype))


def _scan(call: Call, array: Array, axis: int | None, combine: Operator, dtype: DType) -> Array:
    array, along = lines.with_axis(array, axis)
    result, fold = call.result(array.shape, dtype), Fold(combine, computed_as(dtype))
    if result.size:
        source, target = (lines.lines_along(each, (along,)) for each in (array, result))
        _scan_lines(call, source, target, fold, chunking.plan_for(source))
    return call.returned(result)


def running_totals(call: Call, totals: Array, fold: Fold) -> Array:
    """The scan of lines that have an element for each chunk of a longer line."""
    plan, length = chunking.plan_for(totals), totals.shape[2]
    if call.device.kind == "cpu":
        # They are few. In one chunk, each is exactly the last result of its own, so a sum of positives never falls.
        plan = plan._replace(chunk=max(length, chunking.SERIAL_CHUNK))
    scanned = chunked_reduce.partials(call, totals, plan._replace(chunk=1), fold.dtype)
    _scan_lines(call, totals, scanned, fold._replace(enter=unchanged), plan)
    return scanned


def chunk_ends(call: Call, source: Array, fold: Fold, plan: Chunking) -> Array:
    """The scan of each line at the end of each chunk."""
    totals = chunked_reduce.partials(call, source, plan, fold.dtype)
    chunked_reduce.fold_chunks((source,), (totals,), fold, plan)
    return totals if totals.shape[2] == 1 else running_totals(call, totals, fold)


def _scan_lines(call: Call, source: Array, target: Array, fold: Fold, plan: Chunking) -> None:
    outer, inner, length = source.shape
    chunks = plan.chunks(length)
    ends = chunk_ends(call, source, fold, plan) if chunks > 1 else None
    chunk = plan.chunk if plan.chunk <= chunking.SERIAL_CHUNK else None
    if plan.style == "columns":
        source, target, ends = as_columns(source), as_columns(target), None if ends is None else as_columns(ends)
        launch(_scan_columns, (outer, chunks, inner), (), source, target, chunk, fold, ends)
    elif plan.style == "serial":
        launch(_scan_serially, (outer, inner, chunks), (1, 1, 1), source, target, chunk, fold, ends)
    else:
        launch(_scan_tiles, (outer, inner, chunks * plan.group), (1, 1, plan.group), source, target, fold, ends)


def _scan_columns(source: Any, target: Any, chunk: ab.Const[Any], fold: ab.Const[Fold], ends: Any = None) -> None:
    outer, number, inner = ab.index()
    _scan_chunk(source, ends, target, (outer,), (inner,), number, chunk, fold)


def _scan_serially(source: Any, target: Any, chunk: ab.Const[Any], fold: ab.Const[Fold], ends: Any = None) -> None:
    outer, inner, number = ab.index()
    _scan_chunk(source, ends, target, (outer, inner), (), number, chunk, fold)


def _scan_chunk(
    source: Any, ends: Any, target: Any, outer: Any, across: Any, number: int, chunk: int | None, fold: Any
) -> None:
    """Scan along the axis between the indices `outer` and `across`. With no `chunk`, a line is one of any length."""
    length = source.shape[len(outer)]
    start, stop = (0, length) if chunk is None else chunk_bounds(number, chunk, length)
    steps = range(1, stop if chunk is None else min(stop - start, chunk))
    total = fold.value(source[*outer, start, *across])
    if ends is None or number == 0:
        target[*outer, start, *across] = total
        for step in steps:
            place = (*outer, start + step, *across)
            total = target[place] = fold.join(total, fold.value(source[place]))
        return
    # What came before is joined last, so that its size does not swamp the small terms of a float sum.
    before = ends[*outer, number - 1, *across]
    target[*outer, start, *across] = fold.join(before, total)
    for step in steps:
        place = (*outer, start + step, *across)
        total = fold.join(total, fold.value(source[place]))
        target[place] = fold.join(before, total)


def _scan_tiles(source: Any, target: Any, fold: ab.Const[Fold], ends: Any = None) -> None:
    (outer, inner, number), item = ab.group_index(), ab.local_index()[2]
    tile, start, count = load_tile(source[outer][inner], fold)
    totals = scan_run(tile, count, fold)
    runs, runs[item] = scan_across_runs(totals[-1], count, fold)
    ab.barrier()
    for step, total in enumerate(totals):
        at = item * RUN + step
        tile[at] = fold.join(runs[item - 1], total) if item > 0 and at < count else total
    ab.barrier()
    line = target[outer][inner]
    before = tile[0] if ends is None else ends[outer, inner, max(number - 1, 0)]
    for at in places_in_tile(2):
        if at < count:
            line[start + at] = fold.join(before, tile[at]) if number > 0 else tile[at]
