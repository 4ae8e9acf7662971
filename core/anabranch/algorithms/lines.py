"""Any array, seen as lines: three axes, of which the algorithm works along the last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from anabranch.errors import Error
from anabranch.runtime.arrays.array import Array, array_of, view_of
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout, Shape, one_axis

Axes: TypeAlias = tuple[int, ...]


def several_axes(axis: Any, ndim: int) -> Axes:
    """The axes that None, an integer or a tuple names, in order."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, tuple):
        return (one_axis(axis, max(ndim, 1)),)[:ndim]  # NumPy lets a 0-d array have an axis 0.
    axes = sorted(one_axis(each, ndim) for each in axis)
    if len(set(axes)) < len(axes):
        raise Error.also(ValueError)(f"an axis is repeated in {axis}", code="bad-axis")
    return tuple(axes)


def with_axis(array: Array, axis: Any) -> tuple[Array, int]:
    """The array and the axis to work along. None flattens, and a 0-d array counts as one element in a row."""
    if axis is None or not array.ndim:
        array = merged(array, [range(array.ndim)])
    return array, one_axis(0 if axis is None else axis, array.ndim)


def _restrided(array: Array, shape: Shape, strides: Shape) -> Array:
    view = view_of(array)
    return array_of(view.with_layout(Layout(view.offset, shape, strides)))


def transposed(array: Array, order: Sequence[int]) -> Array:
    """`array.transpose(order)`, for an order that needs no checks."""
    view = view_of(array)
    return array_of(view.with_layout(layouts.transpose(view.layout, order)))


def merged(array: Array, groups: Sequence[Sequence[int]]) -> Array:
    """One axis for each group of axes, in row-major order. It is a copy only if no strides can describe that."""
    if not array.size:
        shape = tuple(math.prod(array.shape[axis] for axis in group) for group in groups)
        return _restrided(array, shape, layouts.contiguous(shape).strides)
    axes = []
    for group in groups:
        runs = layouts.merge_axes(tuple(array.shape[a] for a in group), tuple(view_of(array).strides[a] for a in group))
        if len(runs) > 1:
            ordered = transposed(array, [axis for each in groups for axis in each]).copy()
            return ordered.reshape([math.prod(array.shape[axis] for axis in each) for each in groups])
        axes.append(runs[0] if runs else (1, 1))
    extents, strides = zip(*axes, strict=True)
    return _restrided(array, extents, strides)


def lines_along(array: Array, axes: Axes, *, in_order: bool = True) -> Array:
    """The array as (outer, inner, length), where the last is made of `axes`, and the rest keep their order.

    Unless `in_order`, a line's elements may come in whichever order suits their memory.
    """
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    if not in_order:
        backwards = [axis in axes and stride < 0 for axis, stride in enumerate(view_of(array).strides)]
        if any(backwards):
            array = array[tuple(slice(None, None, -1 if flip else 1) for flip in backwards)]
        axes = tuple(sorted(axes, key=lambda axis: -view_of(array).strides[axis]))
    before = [axis for axis in kept if not axes or axis < max(axes)]
    after = kept[len(before) :]
    if all(array.shape[axis] == 1 for axis in after):
        before, after = [], kept
    return merged(array, [before, after, axes])
