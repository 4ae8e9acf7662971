"""`sort` and `argsort`."""

from __future__ import annotations

from typing import Any

from anabranch import language as ab
from anabranch.algorithms import lines, sample_sort
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import compiled
from anabranch.algorithms.plan_cache import planned
from anabranch.algorithms.radix import sort_rows
from anabranch.errors import Error
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.arrays.views import overlap
from anabranch.runtime.base.layouts import DType, one_axis

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


@planned
def sort(
    a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None, out: Array | None = None
) -> Array:
    """A sorted copy, as `np.sort`, with NaNs last. It is stable whatever `kind` and `stable` say."""
    with Call("sort", a, out=out) as call:
        _check_kind(kind)
        array = call.ordered_input(a)
        if axis is not None:
            one_axis(axis, array.ndim)  # Unlike its kin, it refuses a 0-d array.
        array, along = lines.with_axis(array, axis)
        result = call.out_or_new(array.shape, array.dtype)
        if result.size:
            source, target = _axis_last(array, along), _axis_last(result, along)
            keys = _workspace(call, target, array.dtype)
            if sample_sort.suits(source):
                is_ready = view_of(source).contiguous and not overlap(view_of(source), view_of(keys))
                sample_sort.sort_rows(call, _as_rows(source if is_ready else source.copy()), _as_rows(keys))
            else:
                if (view_of(keys).storage, view_of(keys).layout) != (view_of(source).storage, view_of(source).layout):
                    keys[...] = source
                sort_rows(call, (_as_rows(keys),))
            if keys is not target:
                target[...] = keys
        return result


@planned
def argsort(
    a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None, out: Array | None = None
) -> Array:
    """The positions that would sort the array, as `np.argsort(..., stable=True)`, whatever `kind` and `stable` say."""
    with Call("argsort", a, out=out) as call:
        _check_kind(kind)
        keys, along = lines.with_axis(call.ordered_input(a), axis)
        call.require_range(out, "out", keys.shape[along] - 1)
        result = call.out_or_new(keys.shape, call.widest("i"))
        if result.size:
            target, keys = _axis_last(result, along), _axis_last(keys, along).copy()
            dtype = min(position_dtype(target.shape[-1]), target.dtype, key=lambda each: each.itemsize)
            order = _workspace(call, target, dtype)
            rows = _as_rows(keys), _as_rows(order)
            compiled(_number_columns)[rows[1].shape](rows[1])
            sort_rows(call, rows)
            if order is not target:
                target[...] = order
        return result


def _check_kind(kind: object) -> None:
    if not isinstance(kind, str | None) or kind not in _KINDS:
        raise Error.also(ValueError)(f"the kind of a sort is one of {_KINDS}, not {kind!r}", code="bad-argument")


def _workspace(call: Call, target: Array, dtype: DType) -> Array:
    return target if target.dtype == dtype and view_of(target).contiguous else call.empty(target.shape, dtype)


def _axis_last(array: Array, axis: int) -> Array:
    return lines.transposed(array, [*(other for other in range(array.ndim) if other != axis), axis])


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _number_columns(positions: Any) -> None:
    row, column = ab.index()
    positions[row, column] = column
