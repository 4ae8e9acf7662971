"""`compress`: count what each chunk of the condition keeps, list the kept positions, and gather them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import lines, shapes
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.folding import Fold
from anabranch.algorithms.scanning import chunk_ends
from anabranch.algorithms.shapes import RUN, Plan, compiled
from anabranch.errors import Error
from anabranch.runtime import ambient, creation
from anabranch.runtime.arrays import Array

_SERIAL_CHUNK = 1 << 14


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
        if count is not None:
            _check_count(call, count, min(flags.size, array.shape[along]))
        plan = shapes.plan_along(call.device, _SERIAL_CHUNK)
        ends = _kept_by_chunk(call, flags, plan)
        room = _wait_for_number(call, flags, ends, array.shape[along], plan) if out is None else _room(out, along)
        shape = (*array.shape[:along], room, *array.shape[along + 1 :])
        result = call.result(shape, array.dtype if out is None else out.dtype, partly_written=True)
        positions = _kept_positions(call, flags, ends, room, plan)
        _gather(array, along, positions, ends[-1], result)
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
    call.require_room(count, "count", most)


def _kept_by_chunk(call: Call, flags: Array, plan: Plan) -> Array:
    """How many are kept up to the end of each chunk. There is always one chunk."""
    dtype = position_dtype(flags.size)
    if not flags.size:
        return creation.zeros(1, dtype, device=call.context)
    return chunk_ends(call, flags[None, None], Fold(operator.add, dtype, bool), plan)[0, 0]


def _wait_for_number(call: Call, flags: Array, ends: Array, length: int, plan: Plan) -> int:
    ambient.refuse_in_flow("compress without out=")
    if flags.size > length and _kept_by_chunk(call, flags[length:], plan)[-1]:
        message = f"the condition of compress is true beyond the end of an axis of size {length}"
        raise Error.also(IndexError)(message, code="bad-argument")
    return int(ends[-1])


def _room(out: Array, axis: int) -> int:
    """If `out` lacks the axis, any number will do, as its shape is refused next."""
    return out.shape[axis] if axis < out.ndim else 0


def _kept_positions(call: Call, flags: Array, ends: Array, room: int, plan: Plan) -> Array:
    """The first of them, as far as there is room."""
    positions = call.empty((min(room, flags.size),), ends.dtype)
    if positions.size:
        body = _list_serially if plan.style == "serial" else _list_tiles
        compiled(body, plan.group)[ends.size * plan.group](flags, ends, positions)
    return positions


def _gather(array: Array, axis: int, positions: Array, kept: Array, result: Array) -> None:
    before, after = range(axis), range(axis + 1, array.ndim)
    is_last = math.prod(array.shape[axis + 1 :]) == 1
    groups = [before, after, [axis]] if is_last else [before, [axis], after]
    source, target = lines.merged(array, groups), lines.merged(result, groups)
    # Even with nothing to move, one item must see whether everything fits.
    grid = [max(extent, 1) for extent in target.shape]
    compiled(_take)[grid](source, positions, kept, target, 2 if is_last else 1)


def _list_serially(flags: Any, ends: Any, positions: Any) -> None:
    chunk = ab.index()
    at = chunk * _SERIAL_CHUNK
    place = int(ends[chunk - 1]) if chunk else 0
    stop = min(ends[chunk], len(positions))
    # Every position is stored, and the next overwrites it unless it is kept: a branch here could not be predicted.
    while place < stop:
        positions[place] = at
        place += bool(flags[at])
        at += 1


def _list_tiles(flags: Any, ends: Any, positions: Any) -> None:
    chunk, group = ab.group_index(), ab.group_size()
    before = ends[chunk - 1] if chunk else 0
    for start in range(chunk * group * RUN, min((chunk + 1) * group * RUN, len(flags)), group):
        at = start + ab.local_index()
        is_kept = np.int32(at < len(flags) and bool(flags[at]))
        place = before + ab.group_cumsum(is_kept) - 1
        if is_kept and place < len(positions):
            positions[place] = at
        before += ab.group_sum(is_kept)


def _take(source: Any, positions: Any, number: Any, target: Any, axis: ab.Const[int]) -> None:
    place, kept = ab.index(), number[()]
    room, length = target.shape[axis], source.shape[axis]
    assert kept <= room, f"compress keeps {kept}, but out has room for {room}"
    if place[axis] < kept:
        at = positions[place[axis]]
        assert at < length, f"the condition of compress is true at {at}, beyond an axis of size {length}"
        if target.size:
            target[place] = source[*place[:axis], at, *place[axis + 1 :]]
