"""Assignment to the elements of an array, with the right side broadcast, and read first."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from anabranch.frontend import limits
from anabranch.frontend.arrays import broadcasting, overlap, subscripts
from anabranch.frontend.arrays.operands import as_array, call, operand, shape_of
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays import ndarray
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.ndarrays.lazy_arrays import LazyArray, computed
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Read, Shape
from anabranch.frontend.values.ndarrays.new_arrays import (
    constant_shape,
    indices,
    is_unrolled,
    new_origin,
    small_shape,
    write_each,
)
from anabranch.frontend.values.ndarrays.small_arrays import SmallArray, as_items, item_at
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator

Write = Callable[[StridedView, Symbolic], object]
"""Writes a number to a 0-d view."""


def assign(cx: Translator, target: ArrayValue, value: Symbolic, write: Write | None = None) -> None:
    """Store a value in each element of an array, or `write` it there in some other way, such as atomically."""
    array = target.in_memory(cx)
    assert isinstance(array, SymbolicArray)
    if write is None and isinstance(value, SymbolicArray) and overlap.is_same_view(cx, array.view, value.view):
        return  # as after `a[i] += b`, which has changed the row already
    for extent in array.shape:
        cx.extents.pin_if_short(extent)
    _scatter(cx, array.view, shape_of(cx, array), lambda index: array.element_at(cx, index), value, write, True)


def _scatter(
    cx: Translator,
    whole: StridedView,
    shape: Shape,
    place: Callable[[Index], StridedView],
    value: Symbolic,
    write: Write | None,
    is_aligned: bool,
) -> None:
    """Store a value at the places, which are in `whole`, and are its own elements in order if `is_aligned`."""
    is_sequence = ndarray.is_array_like(value) and not isinstance(value, ArrayValue)
    source = as_array(cx, value, whole.dtype) if is_sequence else operand(cx, value)
    broadcasting.check_fits(cx, shape_of(cx, source), shape)
    if small_shape(cx, shape) is None:
        source = _apart_from(cx, whole, source, is_aligned)
    if (fixed := small_shape(cx, shape)) is None:
        read = broadcasting.stretched(cx, source.for_loop(cx) if source.ndim else source, shape)
    else:
        items = as_items(map(broadcasting.stretched(cx, _to_unroll(cx, source, shape), shape), indices(fixed)), fixed)
        read = functools.partial(item_at, items)
    store = write or (lambda at, number: elements.store(cx, at, number))
    write_each(cx, shape, lambda index: store(place(index), read(index)))


def _to_unroll(cx: Translator, source: ArrayValue, shape: Shape) -> ArrayValue:
    """The right side for a small target: computed in a loop first, if it costs too much to repeat."""
    is_known = all(cx.extents.peek(extent)[0] is not None for extent in source.shape)
    return source.kept(cx) if is_known and not is_unrolled(cx, shape, source.cost) else source


def _apart_from(cx: Translator, target: StridedView, source: ArrayValue, is_aligned: bool) -> ArrayValue:
    """The source, or a copy of it if a loop that stores to the target could change it."""
    reads = [Read(view, aligned and is_aligned) for view, aligned in source.reads]
    if not (risky := [read for read in reads if not overlap.is_safe(cx, target, read)]):
        return source
    extents = [cx.extents.peek(extent)[0] for extent in source.shape]
    fits = None not in extents and math.prod(filter(None, extents)) * source.dtype.itemsize <= limits.PRIVATE_BYTES // 8
    if not fits and all(overlap.can_be_checked(target, read) for read in risky):
        for read in risky:
            overlap.check(cx, target, read)
        return source
    subject = f"the right side may overlap `{target.name}`, so it is copied first, and its shape"
    hint = "store it in a scratch array first, or write a loop whose order suits the overlap"
    shape = [cx.constant(extent, subject, hint) for extent in source.shape]
    if is_aligned and small_shape(cx, target.shape) is not None:  # which compiling the shape in may have made it
        return source
    return computed(cx, new_origin(cx)._replace(name=source.name), shape, source)


def write_result(cx: Translator, out: Symbolic, value: Symbolic) -> Symbolic:
    """Store the result of an operation in `out`, and give that. As in NumPy, a float does not become an integer."""
    if not isinstance(out, ArrayValue):
        raise cx.error(code="bad-call", message=f"`out` must be an array, not {out.describe()}")
    _check_kind(cx, out, value)
    target = out.in_memory(cx)
    assign(cx, target, value)
    return target


def _check_kind(cx: Translator, out: ArrayValue, value: Symbolic) -> None:
    if out.dtype.kind in "biu" and (dtype := operand(cx, value).dtype).kind not in "biu":
        raise cx.error(
            code="bad-operand",
            message=f"the result is {dtype}, and cannot be written in place to {out.describe()}",
            hint="make it an array of floats, as np.zeros(3) and np.array([0.0, 0.0]) are; "
            "or write `a[...] = a + b`, which truncates",
        )


def _update(cx: Translator, array: ArrayValue, function: Symbolic, other: Symbolic) -> Symbolic:
    if isinstance(array, SymbolicArray) and function.host is not operator.matmul:
        other = operand(cx, other)
        if small_shape(cx, operand(cx, array).shape) is None:
            broadcasting.check_fits(cx, shape_of(cx, other), shape_of(cx, array))  # which may compile the shape in
        if small_shape(cx, array.shape) is None:
            return _update_in_loop(cx, array, function.host, other)
        other = ndarray.unboxed(cx, other)
    updated = call(cx, function.host, array, other)
    if isinstance(array, LazyArray):
        return updated
    frame = cx.frames[-1]
    target = frame.node.target if isinstance(frame.node, ast.AugAssign) else None
    is_rebound = isinstance(target, ast.Name) and frame.holds(target.id, array)  # the right side may have assigned it
    if not (isinstance(array, SmallArray) and array.claim_unshared(cx, is_rebound)):
        return write_result(cx, array, updated)
    _check_kind(cx, array, updated)
    source, own = operand(cx, updated), array.sample(cx).python_class
    broadcasting.check_fits(cx, shape_of(cx, source), array.shape)
    source = _to_unroll(cx, source, array.shape)
    found = map(broadcasting.stretched(cx, source, array.shape), indices(array.items(cx).shape))
    stored = [elements.convert(cx, number, array.dtype) for number in found]
    return array.with_parts([call(cx, own, number) for number in stored] if own in (int, float, complex) else stored)


def _update_in_loop(cx: Translator, array: SymbolicArray, function: object, source: ArrayValue) -> Symbolic:
    """Read each element just where it is stored, so that the update can be seen to be a reduction."""
    with cx.scratch():
        _check_kind(cx, array, call(cx, function, array.sample(cx), source.sample(cx)))

    def write(place: StridedView, number: Symbolic) -> None:
        elements.store(cx, place, call(cx, function, elements.load(cx, place), number))

    assign(cx, array, source, write)
    return array


def _set_item(cx: Translator, array: SymbolicArray, index: Symbolic, value: Symbolic) -> Symbolic:
    if isinstance(index, ArrayValue) and index.dtype == np.bool_:
        _assign_where(cx, array, index, value)
        return NONE
    view, gather = subscripts.select(cx, array, index)
    if gather is None:
        assign(cx, view, value)
    else:
        assert isinstance(view, SymbolicArray)
        shape = constant_shape(cx, gather.shape, "the shape of the indices of a store")
        locate = gather.locator(cx, _copies(cx, gather.arrays, small_shape(cx, shape)))
        _scatter(cx, view.view, shape, lambda at: view.element_at(cx, locate(at)), value, None, False)
    return NONE


def _copies(cx: Translator, arrays: list[ArrayValue], small: tuple[int, ...] | None) -> list[ArrayValue]:
    """Index arrays as they are before a store, which may be to their own memory."""
    copies = [as_array(cx, call(cx, np.copy, array)).kept(cx) for array in arrays]
    return copies if small is not None else [array.for_loop(cx) for array in copies]


def _assign_where(cx: Translator, array: SymbolicArray, mask: ArrayValue, value: Symbolic) -> None:
    if operand(cx, value).ndim or mask.ndim != array.ndim:
        message = "a mask can store only one number, in an array of its own shape"
        raise cx.error(code="bad-subscript", message=message, hint="write `a[...] = np.where(mask, b, a)`")
    for own, other in zip(array.shape, mask.shape, strict=True):
        broadcasting.same_extent(cx, own, other, "an axis of length {} has a mask of length {}")
    number = operand(cx, value).at(cx, ())

    def write(place: StridedView, is_chosen: Symbolic) -> None:
        cx.if_(is_chosen.truth(cx), lambda: elements.store(cx, place, number))

    assign(cx, array, mask, write)


def _fill(cx: Translator, array: ArrayValue, value: Symbolic) -> Symbolic:
    assign(cx, array, value)
    return NONE


def _copy_to(cx: Translator, dst: Symbolic, src: Symbolic) -> Symbolic:
    write_result(cx, dst, src)
    return NONE


FUNCTIONS: dict[object, Handler] = {
    ndarray.update: _update,
    np.ndarray.__setitem__: _set_item,
    np.ndarray.fill: _fill,
    np.copyto: _copy_to,
}
