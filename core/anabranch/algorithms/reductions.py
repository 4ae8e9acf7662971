"""`sum`, `min`, `max`, `argmin`, `argmax` and `reduce`."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from anabranch import language as ab
from anabranch.algorithms import lines
from anabranch.algorithms.calls import Call, computed_as
from anabranch.algorithms.chunked_reduce import fold_lines
from anabranch.algorithms.folds import Fold, launch
from anabranch.algorithms.lines import Axes
from anabranch.algorithms.plan_cache import planned
from anabranch.algorithms.sort_keys import FloatExtreme, Position
from anabranch.algorithms.user_functions import operator_of
from anabranch.errors import Error
from anabranch.runtime.arrays import creation
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import Shape, one_axis

Axis: TypeAlias = int | tuple[int, ...] | None


@planned
def sum(a: Any, axis: Axis = None, dtype: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The sum of the elements, as `np.sum`. Floats are added in a tree, so the error hardly grows with their number."""
    with Call("sum", a, out=out) as call:
        array = call.input(a)
        axes = lines.several_axes(axis, array.ndim)
        result = call.result(_shape_without(array, axes, keepdims), call.sum_dtype(array, dtype))
        fold = Fold(operator.add, computed_as(result.dtype), _from_zero, commutative=True)
        if array.size:
            fold_lines(call, lines.lines_along(array, axes, in_order=False), fold, result)
        else:
            result[...] = 0
        return call.returned(result)


@planned
def min(a: Any, axis: Axis = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The least element, or NaN if there is one, as `np.min`. -0.0 counts as less than 0.0."""
    return _extreme("min", builtins.min, a, axis, out, keepdims)


@planned
def max(a: Any, axis: Axis = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The greatest element, or NaN if there is one, as `np.max`. 0.0 counts as greater than -0.0."""
    return _extreme("max", builtins.max, a, axis, out, keepdims)


@planned
def argmin(a: Any, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first least element, or of the first NaN, as `np.argmin`."""
    return _extreme("argmin", builtins.min, a, axis, out, keepdims, indexed=True)


@planned
def argmax(a: Any, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first greatest element, or of the first NaN, as `np.argmax`."""
    return _extreme("argmax", builtins.max, a, axis, out, keepdims, indexed=True)


@planned
def reduce(
    fn: Callable[[Any, Any], Any],
    a: Any,
    initial: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """`fn(...fn(fn(initial, a[0]), a[1])..., a[-1])`, for an associative `fn` in the kernel language.

    `initial` is a number or a 0-d array, and need not be an identity. The dtype is what NumPy promotes it and `a` to.
    """
    with Call("reduce", a, initial, out=out) as call:
        fn = operator_of(call, fn)
        array = call.input(a)
        axes = lines.several_axes(axis, array.ndim)
        first = _initial(call, array, initial)
        dtype = call.working_dtype(call.promoted(array.dtype, first.dtype))
        result, fold = call.result(_shape_without(array, axes, keepdims), dtype), Fold(fn, computed_as(dtype))
        if array.size:
            totals = result if dtype == fold.dtype else call.empty(result.shape, fold.dtype)
            fold_lines(call, lines.lines_along(array, axes), fold, totals)
            launch(_put_first, (result.size,), (), first, totals.reshape(-1), fold)
            if totals is not result:
                result[...] = totals
        else:
            result[...] = first
        return call.returned(result)


def _initial(call: Call, array: Array, initial: Any) -> Array:
    """A 0-d array. A Python number is weak, as it is in NumPy's arithmetic."""
    if isinstance(initial, Array):
        first = call.input(initial)
    elif type(initial) in (bool, int, float, complex):
        first = creation.full((), initial, call.promoted(array.dtype, initial), device=call.context)
    else:
        first = creation.asarray(initial, device=call.context)
    if first.ndim:
        message = f"the initial of reduce is a number or a 0-d array, not of the shape {first.shape}"
        raise Error.also(ValueError)(message, code="bad-argument")
    return first


def _extreme(
    name: str, combine: Callable[..., Any], a: Any, axis: Axis, out: Array | None, keepdims: bool, indexed: bool = False
) -> Array:
    with Call(name, a, out=out) as call:
        array = call.ordered_input(a)
        if indexed and isinstance(axis, tuple):
            one_axis(axis, array.ndim)
        axes = lines.several_axes(axis, array.ndim)
        length = math.prod(array.shape[each] for each in axes)
        if not length:
            hint = "check the size first, or use reduce, which has an initial value"
            raise Error.also(ValueError)(f"there is no {name} of no elements", code="empty-reduction", hint=hint)
        if indexed:
            call.require_range(out, "out", length - 1)
        result = call.result(_shape_without(array, axes, keepdims), call.widest("i") if indexed else array.dtype)
        if result.size:
            dtype = computed_as(array.dtype)
            kind = Position if indexed else FloatExtreme if dtype.kind == "f" else Fold
            fold = kind(combine, dtype, commutative=True)
            fold_lines(call, lines.lines_along(array, axes, in_order=indexed), fold, result)
        return call.returned(result)


def _shape_without(array: Array, axes: Axes, keepdims: bool) -> Shape:
    return tuple(
        1 if axis in axes else extent for axis, extent in enumerate(array.shape) if keepdims or axis not in axes
    )


def _put_first(initial: Any, totals: Any, fold: ab.Const[Fold]) -> None:
    at = ab.index()
    totals[at] = fold.join(fold.value(initial), totals[at])


def _from_zero(element: Any) -> Any:
    """The element plus zero: NumPy's sums start from zero, so they never give -0.0."""
    if element.dtype.kind == "c":
        return element + 0j
    return element + 0.0 if element.dtype.kind == "f" else element
