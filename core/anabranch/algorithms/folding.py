"""Combining the elements of lines, a chunk at a time, until one is left of each.

No kernel here or in `scanning` needs an identity, so a function only ever sees values made from the data.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from anabranch import language as ab
from anabranch.algorithms import shapes
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.lines import transposed
from anabranch.algorithms.shapes import RUN, Plan, compiled
from anabranch.runtime.arrays import Array
from anabranch.runtime.views import DType

_WIDEST_BRAID = 64
_LEAST_STRAND = 8
_LONGEST_STRAND = 64
"""Each level of a float sum then adds an error of less than 64 half-units in the last place."""


def _unchanged(value: Any) -> Any:
    return value


class Fold(NamedTuple):
    """What is computed. A state is a tuple: a value and, if `indexed`, its position in the line."""

    combine: Callable[..., Any]
    """Associative. It takes two values, or if `indexed` two states."""
    dtype: DType
    enter: Callable[[Any], Any] = _unchanged
    """Applied to each element of the input, before the conversion to `dtype`."""
    commutative: bool = False
    indexed: bool = False

    def value(self, element: Any) -> Any:
        return self.dtype.type(self.enter(element))

    def join(self, left: Any, right: Any) -> Any:
        """Rounded or wrapped at every step, as it is between chunks."""
        return self.dtype.type(self.combine(left, right))

    def merge(self, left: Any, right: Any) -> Any:
        return self.combine(left, right) if self.indexed else (self.join(left[0], right[0]),)

    def read(self, source: Any, target: Any, place: Any, position: int) -> Any:
        """The state of an element of the input, or one that an earlier pass left."""
        value = self.value(source[0][place])
        if not self.indexed:
            return (value,)
        return value, source[1][place] if len(source) > 1 else target[1].dtype.type(position)

    def write(self, target: Any, place: Any, state: Any) -> None:
        target[0][place] = state[0]
        if self.indexed:
            target[1][place] = state[1]

    @property
    def of_partials(self) -> Fold:
        return self._replace(enter=_unchanged)


def fold_lines(call: Call, lines: Array, fold: Fold, result: Array) -> None:
    """Write each line's value, or if `indexed` its position, to a contiguous array. No line is empty."""
    source: tuple[Array, ...] = (lines,)
    outer, inner, _ = lines.shape
    last = result.reshape(outer, inner, 1)
    dtypes = (fold.dtype, position_dtype(lines.shape[2])) if fold.indexed else (fold.dtype,)
    while True:
        plan, length = shapes.plan_for(source[0]), source[0].shape[2]
        if fold.commutative and plan.style != "columns":
            target = _fold_braided(call, source, fold, dtypes)
        elif length > plan.chunk:
            target = tuple(partials(call, source[0], plan, dtype) for dtype in dtypes)
            fold_chunks(source, target, fold, plan)
        else:
            fold_chunks(source, (call.empty(last.shape, fold.dtype), last) if fold.indexed else (last,), fold, plan)
            return
        source, fold = target, fold.of_partials


def partials(call: Call, lines: Array, plan: Plan, dtype: DType) -> Array:
    """Lines with an element for each chunk of these."""
    outer, inner, length = lines.shape
    if plan.style == "columns":
        return as_columns(call.empty((outer, plan.chunks(length), inner), dtype))
    return call.empty((outer, inner, plan.chunks(length)), dtype)


def as_columns(lines: Array) -> Array:
    """Exchange the last two axes, so that a kernel's last index runs across the lines."""
    return transposed(lines, (0, 2, 1))


def fold_chunks(source: tuple[Array, ...], target: tuple[Array, ...], fold: Fold, plan: Plan) -> None:
    outer, inner, chunks = target[0].shape
    if plan.style == "columns":
        source, target = (tuple(map(as_columns, arrays)) for arrays in (source, target))
        compiled(_fold_columns)[outer, chunks, inner](source, target, plan.chunk, fold)
    elif plan.style == "serial":
        compiled(_fold_serially, 1, 1, 1)[outer, inner, chunks](source[0], target[0], plan.chunk, fold)
    else:
        compiled(_fold_tiles, 1, 1, plan.group)[outer, inner, chunks * plan.group](source[0], target[0], fold)


def _fold_braided(call: Call, source: tuple[Array, ...], fold: Fold, dtypes: tuple[DType, ...]) -> tuple[Array, ...]:
    """Give neighbouring elements to neighbouring items, which suits both vectors and GPUs, but loses their order."""
    outer, inner, length = source[0].shape
    width = min(shapes.power_of_two(length // _LEAST_STRAND), _WIDEST_BRAID)
    braids = -(-(length // width) // _LONGEST_STRAND)
    target = tuple(call.empty((outer, inner, braids * width), dtype) for dtype in dtypes)
    compiled(_fold_strands)[outer * inner, braids, width](source, target, fold)
    return target


def _fold_strands(source: Any, target: Any, fold: ab.Const[Fold]) -> None:
    line, braid, strand = ab.index()
    _, braids, width = ab.grid_size()
    _, inners, length = source[0].shape
    outer, inner = divmod(line, inners)
    rows, first = length // width, braid * _LONGEST_STRAND
    at = first * width + strand
    state = fold.read(source, target, (outer, inner, at), at)
    for row in range(first + 1, min(first + _LONGEST_STRAND, rows)):
        at = row * width + strand
        state = fold.merge(state, fold.read(source, target, (outer, inner, at), at))
    at = rows * width + strand
    if braid == braids - 1 and at < length:
        state = fold.merge(state, fold.read(source, target, (outer, inner, at), at))
    fold.write(target, (outer, inner, braid * width + strand), state)


def _fold_columns(source: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, number, inner = ab.index()
    start = number * chunk
    state = fold.read(source, target, (outer, start, inner), start)
    for at in range(start + 1, min(start + chunk, source[0].shape[1])):
        state = fold.merge(state, fold.read(source, target, (outer, at, inner), at))
    fold.write(target, (outer, number, inner), state)


def _fold_serially(source: Any, target: Any, chunk: int, fold: ab.Const[Fold]) -> None:
    outer, inner, number = ab.index()
    line, start = source[outer][inner], number * chunk
    total = fold.value(line[start])
    for at in range(start + 1, min(start + chunk, len(line))):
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
