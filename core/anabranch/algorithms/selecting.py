"""`compress`: count what each chunk of the condition keeps, and then pack the elements, or positions to gather from."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch import language as ab
from anabranch.algorithms import chunking, lines
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import RUN, Chunking, chunk_bounds, compiled
from anabranch.algorithms.folds import Fold
from anabranch.algorithms.plan_cache import planned
from anabranch.algorithms.scanning import chunk_ends
from anabranch.errors import Error
from anabranch.runtime.arrays import creation
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.scheduling import current

_SERIAL_CHUNK = 1 << 14


@planned
def compress(
    condition: Any, a: Any, axis: int | None = None, out: Array | None = None, *, count: Array | None = None
) -> Array:
    """The slices of `a` along `axis` for which the 1-D `condition` is true, as `np.compress`.

    Without `out` it waits, to learn their number. With it, they fill the front of `out`, the rest stays as it was, and
    more than fit is a fault. Their number is written to `count`, a 0-d integer array, if that is given.
    """
    with Call("compress", condition, a, count, out=out) as call:
        flags = _condition(call, condition)
        array, along = lines.with_axis(call.input(a), axis)
        length, plan = array.shape[along], chunking.plan_along(call.device, _SERIAL_CHUNK)
        if count is not None:
            _check_count(call, count, min(flags.size, length))
        if out is None:
            current.refuse_in_flow("compress without out=", "unknown size")
        flags, beyond = flags[:length], flags[length:]
        ends = _kept_by_chunk(call, flags, plan)
        capacity = int(ends[-1]) if out is None else _capacity(out, along)
        shape = (*array.shape[:along], capacity, *array.shape[along + 1 :])
        dtype = call.out_or_new(shape, array.dtype).dtype if out is not None else array.dtype
        target = result = call.result(shape, dtype, partly_written=True)
        if dtypes.is_half(dtype) and dtype == array.dtype:  # They move as bits, with no conversions.
            array, target = array.view(np.uint16), result.view(np.uint16)
        if beyond.size:
            _require_none(call, _kept_by_chunk(call, beyond, plan)[-1], length)
        if flags.size and array.ndim == 1:
            _pack(flags, ends, array, target, plan)
        elif flags.size:
            positions = call.empty((min(capacity, flags.size),), ends.dtype)
            _pack(flags, ends, None, positions, plan)
            _gather(array, along, positions, ends[-1], target)
    if count is not None:  # Only now, since it may be a part of `out`.
        count[...] = ends[-1]
    return call.returned(result)


def _condition(call: Call, condition: Any) -> Array:
    if isinstance(condition, np.ndarray | list | tuple) and "small-ints" not in call.device.capabilities:
        condition = np.not_equal(condition, 0).astype(np.int32)
    flags = call.input(condition)
    if flags.ndim != 1:
        message = f"the condition of compress is a 1-D array, not one of the shape {flags.shape}"
        raise Error.also(ValueError)(message, code="bad-argument", hint="use .reshape(-1)")
    return flags


def _check_count(call: Call, count: Array, most: int) -> None:
    if call.destination(count, "count").ndim:
        message = f"the count of compress is a 0-d array, not one of the shape {count.shape}"
        raise Error.also(ValueError)(message, code="bad-out", hint="make it with ab.empty((), ab.int64)")
    call.require_range(count, "count", most)


def _kept_by_chunk(call: Call, flags: Array, plan: Chunking) -> Array:
    """How many are kept up to the end of each chunk. There is always one chunk."""
    dtype = position_dtype(flags.size)
    if not flags.size:
        return creation.zeros(1, dtype, device=call.context)
    ends: Array = chunk_ends(call, flags[None, None], Fold(operator.add, dtype, bool), plan)[0, 0]
    return ends


def _require_none(call: Call, kept_beyond: Array, length: int) -> None:
    if call.out is not None:
        compiled(_check_none)[1](kept_beyond, length)
    elif kept_beyond:
        message = f"the condition of compress is true beyond the end of an axis of size {length}"
        raise Error.also(IndexError)(message, code="bad-argument")


def _capacity(out: Array, axis: int) -> int:
    """How many slices fit in `out`. If it lacks the axis, any number will do, as its shape is refused next."""
    return out.shape[axis] if axis < out.ndim else 0


def _pack(flags: Array, ends: Array, source: Array | None, target: Array, plan: Chunking) -> None:
    """Put the kept elements of a 1-D source, or else their positions, at the front of the target."""
    body = _pack_serially if plan.style == "serial" else _pack_tiles
    compiled(body, plan.group)[ends.size * plan.group](flags, ends, target, source)


def _gather(array: Array, axis: int, positions: Array, kept: Array, result: Array) -> None:
    before, after = range(axis), range(axis + 1, array.ndim)
    is_last = math.prod(array.shape[axis + 1 :]) == 1
    groups = [before, after, [axis]] if is_last else [before, [axis], after]
    source, target = lines.merged(array, groups), lines.merged(result, groups)
    compiled(_take)[target.shape](source, positions, kept, target, 2 if is_last else 1)


def _check_none(kept_beyond: int, length: int) -> None:
    assert kept_beyond == 0, f"the condition of compress is true beyond the end of an axis of size {length}"


def _check_room(ends: Any, target: Any) -> None:
    if ab.index() == 0:
        assert ends[-1] <= len(target), f"compress keeps {ends[-1]}, but out has room for {len(target)}"


def _pack_serially(flags: Any, ends: Any, target: Any, source: Any = None) -> None:
    chunk = ab.index()
    start, stop = chunk_bounds(chunk, _SERIAL_CHUNK, len(flags))
    place, end = int(ends[chunk - 1]) if chunk else 0, min(ends[chunk], len(target))
    # Each element is stored, and the next overwrites it unless it is kept: a branch on that could not be predicted.
    for at in range(start, stop):
        if place < end:
            target[max(place, 0)] = at if source is None else source[at]
        place += bool(flags[at])
    _check_room(ends, target)


def _pack_tiles(flags: Any, ends: Any, target: Any, source: Any = None) -> None:
    chunk, group = ab.group_index(), ab.group_size()
    start, stop = chunk_bounds(chunk, group * RUN, len(flags))
    before = ends[chunk - 1] if chunk else 0
    for first in range(start, stop, group):
        at = first + ab.local_index()
        is_kept = np.int32(at < stop and bool(flags[at]))
        place = before + ab.group_cumsum(is_kept) - 1
        if is_kept and place < len(target):
            target[place] = at if source is None else source[at]
        before += ab.group_sum(is_kept)
    _check_room(ends, target)


def _take(source: Any, positions: Any, kept: int, target: Any, axis: ab.Const[int]) -> None:
    place = ab.index()
    if place[axis] < kept:
        target[place] = source[*place[:axis], positions[place[axis]], *place[axis + 1 :]]
