"""Indexing: by integers, slices, None and `...`, which gives a view, and by arrays of integers, which gives a copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anabranch.frontend.arrays import broadcasting
from anabranch.frontend.arrays.operands import as_array, operand, pick, result, shape_of
from anabranch.frontend.memory import indexing, slicing
from anabranch.frontend.numbers.promotion import require_integer
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, as_index, index_parts, too_many_indices
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Shape, is_array_like
from anabranch.frontend.values.ndarrays.new_arrays import indices
from anabranch.frontend.values.ndarrays.small_arrays import Items, SmallArray, as_items
from anabranch.frontend.values.symbolic import Symbolic, Translator, lift

_MOST_CANDIDATES = 4
"""The longest axis of a small array on which an index that only the run knows is a choice among values."""

Basic: TypeAlias = Integer | slice | None
"""An index that gives a view. The limits of a slice are integers or None."""


class Gather(NamedTuple):
    """The arrays of integers in a subscript."""

    name: str
    """Of the array that is indexed."""
    arrays: list[ArrayValue]
    axes: list[int]
    """The axis that each indexes, in the view that the rest of the subscript gives."""
    view: ArrayValue
    common: Shape
    """The shape to which they broadcast."""
    position: int
    """The first of that shape's axes in the result."""
    shape: Shape

    def locator(self, cx: Translator, arrays: Sequence[ArrayValue]) -> Callable[[Index], Index]:
        """A function from an index of the result to one of the view, which it checks."""
        readers = [broadcasting.stretched(cx, array, self.common) for array in arrays]

        def locate(index: Index) -> Index:
            end = self.position + len(self.common)
            found = [*index[: self.position], *index[end:]]
            for axis, read in zip(self.axes, readers, strict=True):
                chosen = as_index(cx, read(index[self.position : end]))
                found.insert(axis, indexing.position(cx, chosen, self.view.shape[axis], f"`{self.name}`"))
            return found

        return locate


def select(cx: Translator, array: ArrayValue, index: Symbolic) -> tuple[ArrayValue, Gather | None]:
    """The view that a subscript's basic indices give, and what its arrays of integers take from that."""
    parts = list(index_parts(index))
    named = sum(part.host is not None and part.host is not Ellipsis for part in parts)
    if named > array.ndim:
        raise too_many_indices(cx, array, named)
    if sum(part.host is Ellipsis for part in parts) > 1:
        raise cx.error(code="bad-subscript", message="a subscript may have only one `...`")
    basic: list[Basic] = []
    arrays, axes, advanced = [], [], []
    for at, part in enumerate(parts):
        if part.host is Ellipsis:
            basic += [slice(None)] * (array.ndim - named)
        elif part.host is None or isinstance(part.host, slice):
            basic.append(part.host and _slice(cx, part.host))
        elif is_array_like(part) and not part.is_number:
            arrays.append(_index_array(cx, part))
            axes.append(sum(each is None or isinstance(each, slice) for each in basic))
            advanced.append(at)
            basic.append(slice(None))
        else:
            basic.append(as_index(cx, part))
            advanced.append(at)
    view = view_of(cx, array.kept(cx), basic)
    if not arrays:
        return view, None
    common = broadcasting.common_shape(cx, [shape_of(cx, each) for each in arrays])
    position = axes[0] if advanced[-1] - advanced[0] < len(advanced) else 0  # NumPy's rule for those that are apart
    rest = [extent for axis, extent in enumerate(shape_of(cx, operand(cx, view))) if axis not in axes]
    return view, Gather(array.name, arrays, axes, view, common, position, (*rest[:position], *common, *rest[position:]))


def _slice(cx: Translator, written: slice) -> slice:
    def limit(value: object) -> Integer | None:
        role = "the limit of a slice"
        return None if value is None else require_integer(cx, lift(cx, value, role).as_number(cx, role), role)

    return slice(limit(written.start), limit(written.stop), limit(written.step))


def _index_array(cx: Translator, part: Symbolic) -> ArrayValue:
    array = operand(cx, as_array(cx, part))
    if array.dtype == np.bool_:
        raise cx.error(
            code="not-constant",
            message="the shape of what a mask selects depends on data",
            hint="keep the shape with np.where, as in `np.where(mask, a, 0).sum()`, or loop over the elements",
        )
    return array


def view_of(cx: Translator, array: ArrayValue, basic: Sequence[Basic]) -> ArrayValue:
    """The view that basic indices give. It has no axes if they name one element."""
    if isinstance(array, SmallArray) and (items := _take(cx, array, basic)) is not None:
        return array.viewed(items)
    whole = array.in_memory(cx)
    assert isinstance(whole, SymbolicArray)
    view, axis, offset = whole.view, 0, whole.view.offset
    if all(isinstance(each, Scalar | int) for each in basic):
        return SymbolicArray(indexing.select(cx, view, basic))  # type: ignore[arg-type]
    shape: list[Integer] = []
    strides: list[Integer] = []
    for each in basic:
        if each is None:
            shape.append(1)
            strides.append(0)
            continue
        if isinstance(each, slice):
            first, length, step = slicing.clamp(cx, cx.extents, view.shape[axis], each.start, each.stop, each.step)
            shape.append(length)
            strides.append(indexing.multiply(cx, view.strides[axis], step))
        else:
            first = indexing.position(cx, each, view.shape[axis], indexing.axis_name(view, axis))
        offset = indexing.add(cx, offset, indexing.multiply(cx, first, view.strides[axis]))
        axis += 1
    return whole.viewed(cx, offset, (*shape, *view.shape[axis:]), (*strides, *view.strides[axis:]))


def _take(cx: Translator, array: SmallArray, basic: Sequence[Basic]) -> Items | None:
    """The elements of a small array that indices name, or None if it must be in memory for them."""
    items, axis = array.items(cx), 0
    for each in basic:
        before: list[Any] = [slice(None)] * axis
        if each is None:
            items, axis = items[(*before, None)], axis + 1
        elif isinstance(each, slice):
            limits = [each.start, each.stop, each.step]
            known = [limit if limit is None else cx.extents.known(limit) for limit in limits]
            if known.count(None) > limits.count(None) or known[2] == 0:
                return None
            items, axis = items[(*before, slice(*known))], axis + 1
        elif (constant := cx.extents.known(each)) is not None:
            if not -items.shape[axis] <= constant < items.shape[axis]:
                return None  # which is a fault only if it is reached
            items = items[(*before, constant, ...)]
        elif 0 < items.shape[axis] <= _MOST_CANDIDATES:
            position = indexing.position(cx, each, items.shape[axis], f"`{array.name}`")
            rows = np.moveaxis(items, axis, -1)
            items = as_items([pick(cx, position, list(rows[at])) for at in indices(rows.shape[:-1])], rows.shape[:-1])
        else:
            return None
    return items


def _get_item(cx: Translator, array: ArrayValue, index: Symbolic) -> Symbolic:
    view, gather = select(cx, array, index)
    if gather is None:
        has_ellipsis = any(part.host is Ellipsis for part in index_parts(index))
        if view.ndim:
            return view
        return view.in_memory(cx) if has_ellipsis else view.at(cx, ())

    def make(source: ArrayValue, *arrays: ArrayValue) -> Element:
        locate = gather.locator(cx, arrays)
        return lambda at: source.at(cx, locate(at))

    return result(cx, gather.shape, [view.for_loop(cx), *gather.arrays], make, dtype=view.dtype)


FUNCTIONS: dict[object, Handler] = {np.ndarray.__getitem__: _get_item}
