"""Reduces the elements of lines, a chunk at a time, until one is left of each.

No kernel here or in `scanning` needs an identity, so a function only ever sees values made from the data.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from anabranch import language as ab
from anabranch.algorithms import chunking
from anabranch.algorithms.calls import Call
from anabranch.algorithms.chunking import RUN, Chunking, chunk_bounds, compiled
from anabranch.algorithms.lines import transposed
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType

_WIDEST_BRAID = 64
_LEAST_STRAND = 8
_STRAND = 64
"""The elements that one item takes: few enough that a float sum stays accurate, and that a GPU has items to spare."""
_LONG_STRAND = 512


def unchanged(value: Any) -> Any:
    return value


class Fold(NamedTuple):
    """A reduction's function and dtype. A commutative one may override the last four methods, to carry a state."""

    combine: Callable[[Any, Any], Any]
    """An associative function."""
    dtype: DType
    enter: Callable[[Any], Any] = unchanged
    """A function applied to each element, before the conversion to `dtype`."""
    commutative: bool = False

    def value(self, element: Any) -> Any:
        return self.dtype.type(self.enter(element))

    def join(self, left: Any, right: Any) -> Any:
        """Combine two values, rounded or wrapped at every step, as they are between chunks."""
        return self.dtype.type(self.combine(left, right))

    def read(self, source: Any, target: Any, place: Any, position: int) -> Any:
        """The state of an element of the input, or one that an earlier launch wrote."""
        return self.value(source[0][place])

    def merge(self, left: Any, right: Any) -> Any:
        return self.join(left, right)

    def write(self, target: Any, place: Any, state: Any) -> None:
        target[0][place] = state

    def stored_as(self, length: int) -> tuple[DType, ...]:
        """The arrays that hold states between launches. The last has only the first, which is the result."""
        return (self.dtype,)


def fold_lines(call: Call, lines: Array, fold: Fold, result: Array) -> None:
    """Write what each line comes to into a contiguous array. No line is empty."""
    source: tuple[Array, ...] = (lines,)
    outer, inner, length = lines.shape
    dtypes = fold.stored_as(length)
    while True:
        plan = chunking.plan_for(source[0])
        if fold.commutative and plan.style != "columns":
            source = _fold_interleaved(call, source, fold, dtypes)
        elif source[0].shape[2] > plan.chunk:
            target = tuple(partials(call, source[0], plan, dtype) for dtype in dtypes)
            fold_chunks(source, target, fold, plan)
            source = target
        else:
            fold_chunks(source, (result.reshape(outer, inner, 1),), fold, plan)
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
        compiled(_fold_columns)[outer, chunks, inner](source, target, plan.chunk, fold)
    elif plan.style == "serial":
        compiled(_fold_serially, 1, 1, 1)[outer, inner, chunks](source[0], target[0], plan.chunk, fold)
    else:
        compiled(_fold_tiles, 1, 1, plan.group)[outer, inner, chunks * plan.group](source[0], target[0], fold)


def _fold_interleaved(
    call: Call, source: tuple[Array, ...], fold: Fold, dtypes: tuple[DType, ...]
) -> tuple[Array, ...]:
    """Reduce with neighbouring elements in neighbouring items, which suits vectors and GPUs, but loses their order.

    Each item takes a strand: `depth` elements that lie `width` apart. A braid is `width` strands, side by side.
    """
    outer, inner, length = source[0].shape
    width = min(chunking.power_of_two(length // _LEAST_STRAND), _WIDEST_BRAID)
    is_rounded = fold.dtype.kind in "fc" and fold.combine is operator.add
    depth = _LONG_STRAND if call.device.kind == "cpu" and not is_rounded else _STRAND
    braids = -(-(length // width) // depth)
    target = tuple(call.empty((outer, inner, braids * width), dtype) for dtype in dtypes)
    # Its indices depend on extents alone, and it runs no function of the user's.
    compiled(_fold_strands, checked=False)[outer * inner, braids, width](source, target, depth, fold)
    return target


def _fold_strands(source: Any, target: Any, depth: int, fold: ab.Const[Fold]) -> None:
    line, braid, strand = ab.index()
    _, braids, width = ab.grid_size()
    _, inners, length = source[0].shape
    outer, inner = divmod(line, inners)
    rows = length // width
    first, stop = chunk_bounds(braid, depth, rows)
    # The minimums change nothing, and show the compiler that no index overflows.
    first, width = min(first, rows), min(width, _WIDEST_BRAID)
    at = first * width + strand
    state = fold.read(source, target, (outer, inner, at), at)
    for row in range(first + 1, stop):
        at = row * width + strand
        state = fold.merge(state, fold.read(source, target, (outer, inner, at), at))
    at = rows * width + strand
    if braid == braids - 1 and at < length:
        state = fold.merge(state, fold.read(source, target, (outer, inner, at), at))
    fold.write(target, (outer, inner, braid * width + strand), state)


def _fold_columns(source: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, number, inner = ab.index()
    start, stop = chunk_bounds(number, chunk, source[0].shape[1])
    state = fold.read(source, target, (outer, start, inner), start)
    for at in range(start + 1, stop):
        state = fold.merge(state, fold.read(source, target, (outer, at, inner), at))
    fold.write(target, (outer, number, inner), state)


def _fold_serially(source: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.index()
    line = source[outer][inner]
    start, stop = chunk_bounds(number, chunk, len(line))
    total = fold.value(line[start])
    for at in range(start + 1, stop):
        total = fold.join(total, fold.value(line[at]))
    target[outer, inner, number] = total


def _fold_tiles(source: Any, target: Any, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.group_index()
    _, _, runs, count = scan_tile(source[outer][inner], fold)
    if ab.local_index()[2] == 0:
        target[outer, inner, number] = runs[(count - 1) // RUN]


def scan_tile(line: Any, fold: Any) -> Any:
    """Scan the group's tile of a line, in two levels.

    Returns where the tile starts, the scan within each item's run, the scan of the runs' totals, and the tile's length.
    """
    item, group = ab.local_index()[2], ab.group_size()[2]
    start = ab.group_index()[2] * group * RUN
    count = min(len(line) - start, group * RUN)
    tile = ab.shared(group * RUN, fold.dtype)
    runs = ab.shared(group, fold.dtype)
    for at in range(item, count, group):
        tile[at] = fold.value(line[start + at])
    ab.barrier()
    total, has_run = tile.dtype.type(0), item * RUN < count
    if has_run:
        total = tile[item * RUN]
        for at in range(item * RUN + 1, min(item * RUN + RUN, count)):
            total = tile[at] = fold.join(total, tile[at])
        runs[item] = total
    ab.barrier()
    reach = 1
    while reach * RUN < count:
        if has_run and item >= reach:
            total = fold.join(runs[item - reach], total)
        ab.barrier()
        runs[item] = total
        ab.barrier()
        reach *= 2
    return start, tile, runs, count
