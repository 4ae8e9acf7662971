"""`bincount`. Weights are never added atomically, since the order of the additions would change the result."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import chunking, lines, radix, reductions
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunked_reduce import fold_lines
from anabranch.algorithms.chunking import chunk_bounds, compiled
from anabranch.algorithms.folds import Fold
from anabranch.algorithms.plan_cache import planned
from anabranch.errors import Error
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.array import Array, array_of, view_of
from anabranch.runtime.base.layouts import DType
from anabranch.runtime.scheduling import current

_SERIAL_CHUNK = 1 << 16
_MOST_CHUNKS = 256
_SHARED_BINS = 2048
_ELEMENTS_PER_ITEM = 32
_LEAST_SLAB = 2048
_FAN_IN = 32


@planned
def bincount(x: Any, weights: Any = None, minlength: int = 0, *, out: Array | None = None) -> Array:
    """How often each whole number occurs in `x`, or the sum of its weights, as `np.bincount`.

    Without `out` it waits, to learn the greatest. With it, a number or a count that does not fit is a fault.
    """
    with Call("bincount", x, weights, out=out) as call:
        values = call.input(np.zeros(0, np.int32) if isinstance(x, list | tuple) and not x else x)
        inputs = (values,) if weights is None else (values, call.input(weights))
        _check_inputs(inputs)
        dtype = call.widest("i" if weights is None else "f")
        result = call.result((_number_of_bins(values, minlength, out),), dtype)
        if not values.size:
            result[...] = 0
        elif not result.size:
            compiled(_check_all)[values.size](values, 0)
        elif call.device.kind == "cpu":
            _count_in_chunks(call, inputs, result)
        elif weights is None:
            _count_atomically(call, values, result)
        else:
            _weigh_by_sorting(call, *inputs, result=result)
        if out is not None and weights is None and out.dtype.kind in "biu" and values.size > (most := _most(out.dtype)):
            compiled(_check_counts)[result.size](result, most)
        return call.returned(result)


def _most(dtype: DType) -> int:
    return 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)


def _check_inputs(inputs: tuple[Array, ...]) -> None:
    values, weights = inputs[0], inputs[-1]
    if values.dtype.kind not in "biu":
        hint = "convert them with ab.asarray(x, ab.int32)"
        raise Error.also(TypeError)(f"bincount counts integers, not {values.dtype}", code="bad-argument", hint=hint)
    if weights.dtype.kind == "c":
        hint = "weigh by the real and the imaginary parts in turn"
        raise Error.also(TypeError)(
            f"the weights of bincount are real, not {weights.dtype}", code="bad-argument", hint=hint
        )
    if values.ndim != 1:
        message = f"bincount takes a 1-D array, not one of the shape {values.shape}"
        raise Error.also(ValueError)(message, code="bad-argument", hint="use .reshape(-1)")
    if weights.shape != values.shape:
        message = f"the weights have the shape {weights.shape}, and x has {values.shape}"
        raise Error.also(ValueError)(message, code="bad-argument")


def _number_of_bins(values: Array, minlength: Any, out: Array | None) -> int:
    try:
        least = operator.index(minlength)
    except TypeError:
        raise Error.also(TypeError)(f"minlength is an integer, not {minlength!r}", code="bad-argument") from None
    if least < 0:
        raise Error.also(ValueError)(f"minlength cannot be negative, but it is {least}", code="bad-argument")
    if out is not None:
        return max(out.size, least)
    current.refuse_in_flow("bincount without out=", "unknown size")
    if not values.size:
        return least
    if values.dtype.kind == "i" and (lowest := int(reductions.min(values))) < 0:
        raise Error.also(ValueError)(f"bincount cannot count the negative number {lowest}", code="bad-argument")
    return max(int(reductions.max(values)) + 1, least)


def _count_in_chunks(call: Call, inputs: tuple[Array, ...], result: Array) -> None:
    """Count with bins for each chunk, as long as those take less memory than the input."""
    length = inputs[0].size
    chunks = min(length // _SERIAL_CHUNK, inputs[0].nbytes // result.nbytes, _MOST_CHUNKS) or 1
    own = result[None] if chunks == 1 else call.empty((chunks, result.size), result.dtype)
    own[...] = 0
    compiled(_count_serially, 1)[chunks](inputs, own, -(-length // chunks))
    if chunks > 1:
        fold_lines(call, lines.lines_along(own, (0,)), Fold(operator.add, result.dtype), result)


def _count_atomically(call: Call, values: Array, result: Array) -> None:
    counts = call.empty(result.shape, position_dtype(values.size))
    counts[...] = 0
    if result.size <= _SHARED_BINS <= call.device.limits.shared_bytes // 4:
        group = chunking.plan_along(call.device, _SERIAL_CHUNK).group
        compiled(_count_in_groups, group).cover(-(-values.size // _ELEMENTS_PER_ITEM))(values, counts)
    else:
        compiled(_count_directly)[values.size](values, counts)
    result[...] = counts


def _weigh_by_sorting(call: Call, values: Array, weights: Array, *, result: Array) -> None:
    """Sort the weights by bin, and add up each run in a tree. It goes a slab at a time, to bound the scratch memory."""
    result[...] = 0
    sorted_bytes = 2 * (values.dtype.itemsize + result.dtype.itemsize)
    slab = max(-(-(values.nbytes + weights.nbytes) // sorted_bytes), _LEAST_SLAB)
    for start in range(0, values.size, slab):
        sums = array_of(transfers.compact(view_of(weights[start : start + slab]), result.dtype))
        keys = call.empty(sums.shape, values.dtype)
        compiled(_copy_bins)[keys.size](values[start : start + slab], keys, result.size)
        radix.sort_rows(call, (keys[None], sums[None]), min(result.size.bit_length(), 8 * keys.dtype.itemsize))
        step = 1
        while step < keys.size:
            compiled(_add_along_runs)[keys.size](keys, sums, step)
            step *= _FAN_IN
        compiled(_add_runs_to_bins)[keys.size](keys, sums, result)


def _bin(value: Any, bins: int) -> int:
    assert 0 <= value < bins, f"bincount met the number {value}, but out has {bins} bins"
    return int(value)


def _check_all(values: Any, bins: int) -> None:
    _bin(values[ab.index()], bins)


def _check_counts(counts: Any, most: int) -> None:
    number = ab.index()
    assert counts[number] <= most, f"bincount met {number} {counts[number]} times, but out holds at most {most}"


def _count_serially(inputs: Any, own: Any, chunk: int) -> None:
    number = ab.index()
    values, bins = inputs[0], own[number]
    start, stop = chunk_bounds(number, chunk, len(values))
    for at in range(start, stop):
        bins[_bin(values[at], len(bins))] += bins.dtype.type(inputs[1][at] if len(inputs) > 1 else 1)


def _count_directly(values: Any, counts: Any) -> None:
    ab.atomic_add(counts, _bin(values[ab.index()], len(counts)), 1)


def _count_in_groups(values: Any, counts: Any) -> None:
    item, group = ab.local_index(), ab.group_size()
    seen = ab.shared(_SHARED_BINS, np.int32)
    for number in range(item, len(counts), group):
        seen[number] = 0
    ab.barrier()
    for at in range(ab.index(), len(values), ab.grid_size()):
        ab.atomic_add(seen, _bin(values[at], len(counts)), 1)
    ab.barrier()
    for number in range(item, len(counts), group):
        if seen[number]:
            ab.atomic_add(counts, number, seen[number])


def _copy_bins(values: Any, keys: Any, bins: int) -> None:
    at = ab.index()
    keys[at] = 0  # The later kernels run even after a fault, and must not add faults of their own to it.
    keys[at] = _bin(values[at], bins)


def _starts_run(keys: Any, at: int) -> Any:
    return at == 0 or keys[at - 1] != keys[at]


def _add_along_runs(keys: Any, sums: Any, step: int) -> None:
    """One level of the tree. The sums so far are at the starts of runs and at multiples of `step`."""
    at = ab.index()
    node = at // step
    if (at % step == 0 and node % _FAN_IN == 0) or _starts_run(keys, at):
        total = sums[at]
        for other in range(node + 1, min(node - node % _FAN_IN + _FAN_IN, (len(keys) - 1) // step + 1)):
            if keys[other * step] != keys[at]:
                break
            total += sums[other * step]
        sums[at] = total


def _add_runs_to_bins(keys: Any, sums: Any, bins: Any) -> None:
    at = ab.index()
    if _starts_run(keys, at):
        bins[keys[at]] += sums[at]
