"""`cumsum` and `scan`: fold each chunk, scan those totals, and then scan each chunk on from the total before it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from anabranch import language as ab
from anabranch.algorithms import chunked_reduce, chunking, lines
from anabranch.algorithms.calls import Call, computed_as
from anabranch.algorithms.chunked_reduce import Fold, as_columns, scan_tile
from anabranch.algorithms.chunking import RUN, Chunking, chunk_bounds, compiled
from anabranch.algorithms.user_functions import Operator, operator_of
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Array | None = None) -> Array:
    """The running sums, as `np.cumsum`."""
    with Call("cumsum", a, out=out) as call:
        array = call.input(a)
        return _scan(call, array, axis, operator.add, call.sum_dtype(array, dtype))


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
        plan = plan._replace(chunk=length)
    scanned = chunked_reduce.partials(call, totals, plan._replace(chunk=1), fold.dtype)
    _scan_lines(call, totals, scanned, fold._replace(enter=chunked_reduce.unchanged), plan)
    return scanned


def chunk_ends(call: Call, source: Array, fold: Fold, plan: Chunking) -> Array:
    """The scan of each line at the end of each chunk."""
    totals = chunked_reduce.partials(call, source, plan, fold.dtype)
    chunked_reduce.fold_chunks((source,), (totals,), fold, plan)
    return totals if totals.shape[2] == 1 else running_totals(call, totals, fold)


def _scan_lines(call: Call, source: Array, target: Array, fold: Fold, plan: Chunking) -> None:
    outer, inner, length = source.shape
    chunks = plan.chunks(length)
    # A lone chunk reads no ends, but is given some so that the same compiled kernel serves.
    ends = (
        chunk_ends(call, source, fold, plan) if chunks > 1 else chunked_reduce.partials(call, source, plan, fold.dtype)
    )
    if plan.style == "columns":
        compiled(_scan_columns)[outer, chunks, inner](*map(as_columns, (source, ends, target)), plan.chunk, fold)
    elif plan.style == "serial":
        compiled(_scan_serially, 1, 1, 1)[outer, inner, chunks](source, ends, target, plan.chunk, fold)
    else:
        compiled(_scan_tiles, 1, 1, plan.group)[outer, inner, chunks * plan.group](source, ends, target, fold)


def _scan_columns(source: Any, ends: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, number, inner = ab.index()
    _scan_chunk(source[outer], ends[outer], target[outer], (inner,), number, chunk, fold)


def _scan_serially(source: Any, ends: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.index()
    _scan_chunk(source[outer][inner], ends[outer][inner], target[outer][inner], (), number, chunk, fold)


def _scan_chunk(source: Any, ends: Any, target: Any, across: Any, number: int, chunk: int, fold: Any) -> None:
    """Scan along the first axis, at the indices `across` of the others."""
    start, stop = chunk_bounds(number, chunk, len(source))
    total = fold.value(source[start, *across])
    if number == 0:
        target[start, *across] = total
        for at in range(start + 1, stop):
            total = target[at, *across] = fold.join(total, fold.value(source[at, *across]))
        return
    # What came before is joined last, so that its size does not swamp the small terms of a float sum.
    before = ends[number - 1, *across]
    target[start, *across] = fold.join(before, total)
    for at in range(start + 1, stop):
        total = fold.join(total, fold.value(source[at, *across]))
        target[at, *across] = fold.join(before, total)


def _scan_tiles(source: Any, ends: Any, target: Any, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.group_index()
    start, tile, runs, count = scan_tile(source[outer][inner], fold)
    for at in range(ab.local_index()[2], count, ab.group_size()[2]):
        total = tile[at]
        if at >= RUN:
            total = fold.join(runs[at // RUN - 1], total)
        if number > 0:
            total = fold.join(ends[outer, inner, number - 1], total)
        target[outer, inner, start + at] = total
