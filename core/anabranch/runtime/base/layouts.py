"""The arithmetic of shapes and strides, counted in elements."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.exceptions import AxisError

from anabranch.errors import Error

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

_LONGEST_SHORT_ROW = 16
_FEWEST_WORTH_COMPILING = 1 << 15, 32
MAX_DIMENSIONS = 64
"""The limit is NumPy's, which must be able to hold every array."""


class Layout(NamedTuple):
    """The positions of an array's elements in its buffer."""

    offset: int
    shape: Shape
    strides: Shape


def _integers(shape: Any) -> Shape:
    try:
        extents = tuple(map(operator.index, (shape,) if _is_integer(shape) else shape))
    except TypeError:
        raise Error.also(TypeError)(
            f"a shape is an integer or a tuple of them, not {shape!r}", code="bad-shape"
        ) from None
    return _within_limits(extents)


def _within_limits(extents: Shape) -> Shape:
    if len(extents) > MAX_DIMENSIONS:
        raise Error.also(ValueError)(f"an array has at most {MAX_DIMENSIONS} dimensions", code="bad-shape")
    if 0 in extents and abs(math.prod(filter(None, extents))) > sys.maxsize // 8:  # The pool refuses any other.
        raise Error.also(ValueError)(f"the shape {extents} is too large", code="bad-shape")
    return extents


def _is_integer(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.kind in "iu"
    return hasattr(value, "__index__") and not isinstance(value, np.bool_) and not getattr(value, "ndim", 0)


def as_shape(shape: Any) -> Shape:
    """A user's shape as a tuple of extents, checked."""
    if type(shape) is int and shape >= 0:
        return (shape,)
    if type(shape) is tuple and len(shape) <= MAX_DIMENSIONS:
        for extent in shape:
            if type(extent) is not int or extent <= 0:
                break
        else:
            return shape
    extents = _integers(shape)
    if extents and min(extents) < 0:
        raise Error.also(ValueError)(f"the shape {extents} has a negative extent", code="bad-shape")
    return extents


@lru_cache(maxsize=256)
def contiguous(shape: Shape, offset: int = 0) -> Layout:
    """The row-major layout of a shape."""
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent or 1
    return Layout(offset, shape, tuple(strides[::-1]))


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether the elements lie side by side in row-major order."""
    step = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent != 1 and stride != step:
            return 0 in shape
        step *= extent
    return True


def bounds(layout: Layout) -> tuple[int, int]:
    """The first element, and one past the last. They are equal if there is none."""
    low = high = layout.offset
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        if not extent:
            return layout.offset, layout.offset
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high + 1


def index(layout: Layout, key: Any) -> Layout:
    """The layout that basic indexing gives, as in NumPy."""
    if layout.shape and type(key) is int:
        return Layout(
            layout.offset + _position(key, layout.shape[0], 0) * layout.strides[0] * (0 not in layout.shape),
            layout.shape[1:],
            layout.strides[1:],
        )
    offset, shape, strides, axis = layout.offset, [], [], 0
    for part in _expand(key if isinstance(key, tuple) else (key,), len(layout.shape)):
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        extent, stride = layout.shape[axis], layout.strides[axis]
        if isinstance(part, slice):
            chosen = _chosen(part, extent)
            offset += chosen.start * stride
            shape.append(len(chosen))
            strides.append(stride * chosen.step if len(chosen) > 1 else stride)
        else:
            offset += _position(part, extent, axis) * stride
        axis += 1
    return Layout(layout.offset if 0 in shape else offset, _within_limits(tuple(shape)), tuple(strides))


def _expand(parts: tuple[Any, ...], ndim: int) -> list[Any]:
    """The parts of an index, with whole slices for the axes that it leaves out."""
    if len(parts) == ndim == 1 and type(parts[0]) is slice:
        return [*parts]
    ellipses = [position for position, part in enumerate(parts) if part is Ellipsis]
    used = sum(part is not None for part in parts) - len(ellipses)
    if len(ellipses) > 1:
        raise Error.also(IndexError)("an index can have only one ellipsis", code="bad-index")
    if used > ndim:
        raise Error.also(IndexError)(f"{used} indices are too many for an array of {ndim} dimensions", code="bad-index")
    at = ellipses[0] if ellipses else len(parts)
    return [*parts[:at], *[slice(None)] * (ndim - used), *parts[at + 1 :]]


def _chosen(part: slice, extent: int) -> range:
    try:
        return range(extent)[part]
    except (TypeError, ValueError) as error:
        raise Error.also(type(error))(str(error), code="bad-index") from None


def _position(part: Any, extent: int, axis: int) -> int:
    if type(part) is not int and (isinstance(part, bool) or not _is_integer(part)):
        raise Error.also(IndexError)(
            f"an array is indexed by integers, slices, None and ..., not by {type(part).__name__}",
            code="bad-index",
            hint="select elements in a kernel, or index the result of .numpy()",
        )
    position = operator.index(part)
    if not -extent <= position < extent:
        raise Error.also(IndexError)(
            f"index {position} is out of range for axis {axis} of size {extent}", code="bad-index"
        )
    return position % extent


def reshape(layout: Layout, asked: Any) -> Layout:
    """The same elements in row-major order, if strides can describe them."""
    shape = _fill_in(_integers(asked), math.prod(layout.shape))
    if is_contiguous(layout.shape, layout.strides):
        return contiguous(shape, layout.offset)
    runs = merge_axes(layout.shape, layout.strides)
    strides: list[int] = []
    left = stride = 1
    for extent in reversed(shape):
        if left == 1 and extent > 1:
            left, stride = runs.pop()
        if left % extent:
            message = f"this view of shape {layout.shape} cannot take the shape {shape} without a copy"
            raise Error.also(ValueError)(message, code="reshape-needs-copy", hint="use .copy().reshape(...)")
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return Layout(layout.offset, shape, tuple(strides[::-1]))


def _fill_in(shape: Shape, size: int) -> Shape:
    """The shape with its -1, if it has one, worked out from the size."""
    known = math.prod(extent for extent in shape if extent != -1)
    whole = shape
    if shape.count(-1) == 1 and known > 0:
        whole = tuple(size // known if extent == -1 else extent for extent in shape)
    if min(whole, default=0) < 0 or math.prod(whole) != size:
        raise Error.also(ValueError)(f"an array of {size} elements cannot take the shape {shape}", code="bad-shape")
    return whole


def one_axis(axis: Any, ndim: int) -> int:
    """A user's axis as a number from 0, checked."""
    try:
        if isinstance(axis, bool):
            raise TypeError
        position = operator.index(axis)
    except TypeError:
        raise Error.also(TypeError)(f"an axis is an integer, not {axis!r}", code="bad-axis") from None
    if not -ndim <= position < ndim:
        raise Error.also(AxisError)(
            f"axis {position} is out of bounds for an array of {ndim} dimensions", code="bad-axis"
        )
    return position % ndim


def as_order(axes: Any, ndim: int) -> Shape:
    """A user's order of all the axes, checked. None reverses them."""
    if axes is None:
        return tuple(reversed(range(ndim)))
    given = tuple(axes) if np.iterable(axes) else (axes,)
    order = tuple(one_axis(axis, ndim) for axis in given)
    if len(order) != ndim or len(set(order)) != ndim:
        message = f"the axes {given} do not name each of the array's {ndim} axes once"
        raise Error.also(ValueError)(message, code="bad-axis")
    return order


def transpose(layout: Layout, order: Sequence[int]) -> Layout:
    offset, shape, strides = layout
    return Layout(offset, tuple([shape[axis] for axis in order]), tuple([strides[axis] for axis in order]))


def resized(layout: Layout, old: int, new: int, base: int) -> Layout:
    """The same bytes as elements of `new` bytes rather than `old`. `base` is the address that the offset is from."""
    offset, shape, strides = layout
    if old == new:
        return layout

    def refusal(reason: str, hint: str | None = None) -> Error:
        message = f"elements of {old} bytes cannot be viewed as elements of {new}: {reason}"
        return Error.also(ValueError)(message, code="bad-shape", hint=hint)

    if not shape:
        raise refusal("the array has no axes", "use .reshape(1).view(...)")
    if shape[-1] * old % new:
        raise refusal(f"the last axis has {shape[-1] * old} bytes")
    shape = (*shape[:-1], shape[-1] * old // new)
    if 0 in shape:
        return contiguous(shape)
    if layout.shape[-1] > 1 and strides[-1] != 1:
        raise refusal("the last axis is not contiguous", "use .copy().view(...)")
    steps = [stride * old * (extent > 1) for extent, stride in zip(shape[:-1], strides, strict=False)]
    if any(distance % new for distance in (base, offset * old, *steps)):
        raise refusal("they would not be aligned", "use .copy().view(...)")
    return Layout(offset * old // new, shape, (*(stride * old // new for stride in strides[:-1]), 1))


def merge_axes(shape: Shape, *strides: Shape) -> list[Shape]:
    """Each axis as its extent and its strides, less those of one element, and joined where all strides allow it."""
    axes: list[Shape] = []
    for extent, *steps in zip(shape, *strides, strict=True):
        if extent == 1:
            continue
        if axes and all(outer == step * extent for outer, step in zip(axes[-1][1:], steps, strict=True)):
            extent *= axes.pop()[0]
        axes.append((extent, *steps))
    return axes


def broadcast(layout: Layout, shape: Shape) -> Layout:
    """The layout broadcast to a shape, as the source of an assignment is in NumPy."""
    if layout.shape == shape:
        return layout
    axes = [(1, 0)] * (len(shape) - len(layout.shape)) + list(zip(layout.shape, layout.strides, strict=True))
    padded = (1,) * (len(axes) - len(shape)) + shape
    if any(extent not in (1, wanted) for (extent, _), wanted in zip(axes, padded, strict=True)):
        message = f"data of shape {layout.shape} cannot be assigned to an array of shape {shape}"
        raise Error.also(ValueError)(message, code="shape-mismatch")
    strides = tuple(0 if extent == 1 else stride for extent, stride in axes)
    return Layout(layout.offset, shape, strides[len(axes) - len(shape) :])


def short_row(shape: Shape, strides: Shape | None = None, itemsize: int = 1, *, low_threshold: bool = False) -> int:
    """The last extent of a large array or grid of short packed rows, such as points or pixels, and otherwise 0.

    Compiling it in unrolls loops over a row, and keeps lanes busy. Only large ones are worth another compilation.
    """
    if len(shape) < 2 or shape[-1] > _LONGEST_SHORT_ROW or math.prod(shape) < _FEWEST_WORTH_COMPILING[low_threshold]:
        return 0
    return shape[-1] if strides is None or strides[-2] == shape[-1] * itemsize else 0
