"""Commutative reductions with neighbouring elements in neighbouring items, which suits vectors and GPUs.

Each item folds a strand: up to `depth` elements that lie `width` apart. A braid is `width` strands, side by side. The
strands' results are the next level's line, until that is short. The levels decide how a float sum rounds, so they
depend on the line's length alone. How many of them one launch does depends on the device.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import chunking
from anabranch.algorithms.calls import Call
from anabranch.algorithms.chunking import chunk_bounds, power_of_two
from anabranch.algorithms.folds import Fold, launch
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType

States: TypeAlias = tuple[Array, ...]
"""Lines of the input, or of each part of a fold's states."""

_WIDEST = 64
_LEAST_STRAND = 8
_STRAND = 64
"""The elements that one item takes: few enough that a float sum stays accurate, and that a GPU has items to spare."""
_LONG_STRAND = 512
_BRAIDS_IN_GROUP = 8
_FEW_LINES = 256
_LARGEST_GROUP = 1024
_SEGMENT_BYTES = 64
"""The consecutive bytes that neighbouring items of a GPU must read, for none of its bandwidth to be wasted."""


def fold_whole(source: States, totals: States, dtypes: tuple[DType, ...], fold: Fold) -> bool:
    """Do all the levels in one launch, with a group for each line, if that suits. Returns whether it did."""
    (outer, inner, length), device = source[0].shape, source[0].device
    width, braids = _level(length, _STRAND)
    is_cpu = device.kind == "cpu"
    items = _WIDEST if is_cpu else chunking.plan_along(device, 0).group
    is_wasteful = outer * inner > _FEW_LINES and (is_cpu or width < _WIDEST)
    if braids > _BRAIDS_IN_GROUP or items < _WIDEST or is_wasteful:
        return False
    group = 1, items // _WIDEST if braids > 1 else 1, _WIDEST
    short = chunking.longest_short(inner)
    launch(_fold_in_group, (outer * inner, *group[1:]), group, source, totals, short, dtypes, fold)
    return True


def fold_part(call: Call, source: States, dtypes: tuple[DType, ...], fold: Fold) -> States:
    """Do one level, or on a GPU two, in one launch, and return the lines that are left."""
    (outer, inner, length), limits = source[0].shape, call.device.limits
    is_rounded = fold.dtype.kind in "fc" and fold.combine is operator.add
    depth = _LONG_STRAND if call.device.kind == "cpu" and not is_rounded else _STRAND
    width, braids = _level(length, depth)
    across = min(max(_SEGMENT_BYTES // source[0].dtype.itemsize, 8), 32)
    across = min(across, power_of_two(limits.shared_bytes // (2 * _STRAND * sum(each.itemsize for each in dtypes))))
    down = min(power_of_two(min(limits.group_size, _LARGEST_GROUP) // across), _STRAND)
    is_double = call.device.kind != "cpu" and braids > _BRAIDS_IN_GROUP and across * down <= limits.group_size
    if is_double:
        _, braids = _level(braids * width, depth)
    target = tuple(call.empty((outer, inner, braids * width), dtype) for dtype in dtypes)
    if is_double:
        launch(_fold_twice, (outer * inner, braids * down, width), (1, down, across), source, target, dtypes, fold)
    else:
        launch(_fold_once, (outer * inner, braids, width), (), source, target, depth, fold)
    return target


def _level(length: int, depth: int) -> tuple[int, int]:
    """The width of the braids that a line of this length is cut into, and their number."""
    width = min(power_of_two(length // _LEAST_STRAND), _WIDEST)
    return width, (length // width + depth - 1) // depth


def _fold_strand(
    source: Any, target: Any, line: Any, length: int, width: int, depth: int, braid: int, strand: int, fold: Any
) -> Any:
    """The state of one strand. What is left over from whole rows goes to the last braid."""
    rows = length // width
    first, stop = chunk_bounds(braid, depth, rows)
    # The minimums change nothing. They show the compiler that no index overflows, and that the loop is short.
    first, width = min(first, rows), min(width, _WIDEST)
    at = first * width + strand
    state = fold.read(source, target, (*line, at), at)
    for step in range(1, min(stop - first, depth)):
        at = (first + step) * width + strand
        state = fold.merge(state, fold.read(source, target, (*line, at), at))
    at = rows * width + strand
    # Unsigned, this is a mask on `cpu`. A signed test would cut the braid in two, and neither part would fill a step.
    if stop == rows and np.uint32(strand) < np.uint32(length - rows * width):
        state = fold.merge(state, fold.read(source, target, (*line, at), at))
    return state


def _fold_once(source: Any, target: Any, depth: ab.Const[int], fold: ab.Const[Fold]) -> None:
    (number, braid, strand), width = ab.index(), ab.grid_size()[2]
    _, inners, length = source[0].shape
    line = divmod(number, inners)
    state = _fold_strand(source, target, line, length, width, depth, braid, strand, fold)
    fold.write(target, (*line, braid * width + strand), state)


def _fold_twice(source: Any, target: Any, dtypes: ab.Const[Any], fold: ab.Const[Fold]) -> None:
    """Two levels of the widest braids. A group has some strands of one braid of the second, and all that they fold."""
    (number, braid, _), (_, row, column), strand = ab.group_index(), ab.local_index(), ab.index()[2]
    (_, inners, length), (_, down, across) = source[0].shape, ab.group_size()
    line = divmod(number, inners)
    first, stop = chunk_bounds(braid, _STRAND, (length // _WIDEST + _STRAND - 1) // _STRAND)
    states = tuple(ab.shared((_STRAND, across), dtype) for dtype in dtypes)
    for at in range(row, stop - first, down):
        state = _fold_strand(source, target, line, length, _WIDEST, _STRAND, first + at, strand, fold)
        fold.write(states, (at, column), state)
    ab.barrier()
    if row == 0:
        state = fold.read(states, states, (0, column), 0)
        for at in range(1, stop - first):
            state = fold.merge(state, fold.read(states, states, (at, column), at))
        fold.write(target, (*line, braid * _WIDEST + strand), state)


def _fold_in_group(source: Any, totals: Any, short: int, dtypes: ab.Const[Any], fold: ab.Const[Fold]) -> None:
    (number, _, _), (_, row, strand), down = ab.group_index(), ab.local_index(), ab.group_size()[1]
    _, inners, length = source[0].shape
    line, (width, braids) = divmod(number, inners), _level(length, _STRAND)
    states = tuple(ab.shared(_BRAIDS_IN_GROUP * _WIDEST, dtype) for dtype in dtypes)
    for turn in range(min((braids + down - 1) // down, _BRAIDS_IN_GROUP)):
        if (braid := turn * down + row) < braids and strand < width:
            state = _fold_strand(source, states, line, length, width, _STRAND, braid, strand, fold)
            fold.write(states, (braid * width + strand,), state)
    ab.barrier()
    length = braids * width
    for _ in range(2):  # Each has one braid, of strands that overwrite their own first elements.
        if length > short:
            width = _level(length, _STRAND)[0]
            if row == 0 and strand < width:
                state = _fold_strand(states, states, (), length, width, 2 * _LEAST_STRAND, 0, strand, fold)
                fold.write(states, (strand,), state)
            length = width
        ab.barrier()
    if row == 0 and strand == 0:
        state = fold.read(states, states, (0,), 0)
        for at in range(1, min(length, _WIDEST)):
            state = fold.merge(state, fold.read(states, states, (at,), at))
        fold.write(totals, (*line, 0), state)
