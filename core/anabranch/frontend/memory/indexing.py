"""Indexing arrays, and reading and writing their elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend.model.emitter import Context, escape
from anabranch.frontend.numbers.promotion import coerce, stored, type_of
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Integer,
    Number,
    Origin,
    Scalar,
    Thing,
    View,
    constant_integer,
    describe,
    scalar,
)
from anabranch.ir import Type


def whole(origin: Origin, shape: Sequence[int]) -> View:
    """The view of all of a row-major array whose shape is constant."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View((origin,), len(shape), (origin.number, 0, *shape, *strides))


def as_number(cx: Context, thing: Thing, role: str = "this") -> Number:
    """The number that a thing is, or that a 0-d array holds."""
    if type(thing) in NUMBER_CLASSES:
        return thing  # type: ignore[no-any-return]
    if isinstance(thing, View) and thing.ndim == 0:
        return load(cx, thing)
    hint = "work on one element at a time, as in `a[i]`" if isinstance(thing, View | tuple) else None
    if thing is None:
        hint = "a helper that ends without `return` gives None"
    raise cx.error(code="bad-operand", message=f"{role} needs a number, not {describe(thing)}", hint=hint)


def as_integer(cx: Context, thing: Thing, role: str) -> Integer:
    number = as_number(cx, thing, role)
    if type_of(cx, number).is_float:
        raise cx.error(
            code="bad-operand",
            message=f"{role} needs an integer, not {describe(number)}",
            hint="convert it with int(x), or divide with `//` instead of `/`",
        )
    return number if isinstance(number, Scalar) else int(number)


def position(cx: Context, index: Integer, extent: Integer, subject: str) -> Integer:
    """An index as a Python int that counts from the start, checked against the extent."""
    known = constant_integer(index)
    if known is not None and isinstance(extent, int) and -extent <= known < extent:
        return known % extent
    n = coerce(cx, extent, cx.index_type)
    if isinstance(index, Scalar) and index.value.type.highest > cx.index_type.highest:
        i = index.value
        k = cx.convert(i, cx.index_type)  # past the signed range it is negative, and fails the check
    else:
        i = k = coerce(cx, index, cx.index_type)
        if known is None:
            k = cx.op(ir.Opcode.WRAP, i, n)
        elif known < 0:
            k = cx.add(i, n)
    if cx.checked or cx.target.debug:  # a debug target cannot itself see an index that lands in the next row
        template = f"index {{}} is out of range for {escape(subject)}, whose length is {{}}"
        cx.fault_unless(cx.and_(cx.le(0, k), cx.lt(k, n)), "index", template, [i, n])
    return Scalar(k, True) if k is not i or known is None else known


def select(cx: Context, view: View, index: Thing) -> View:
    """`view[index]`, as a view even when it is one element."""
    indices = index if isinstance(index, tuple) else () if index is Ellipsis else (index,)
    count = len(indices)
    if count > view.ndim:
        raise cx.error(
            code="bad-subscript",
            message=f"`{view.name}` is {describe(view)} here, but has {count} {'index' if count == 1 else 'indices'}",
            hint="write `a[()]` for the element of a 0-d array" if view.ndim == 0 else None,
        )
    offset, positions, ndim = view.offset, [], view.origins[0].ndim
    for axis, (item, extent, stride) in enumerate(zip(indices, view.shape, view.strides, strict=False)):
        subject = f"`{view.name}`" if ndim == 1 else f"axis {ndim - view.ndim + axis} of `{view.name}`"
        positions.append(position(cx, _as_index(cx, item), extent, subject))
        offset = _add(cx, offset, multiply(cx, positions[-1], stride))
    shown = (*view.indices, *positions) if cx.target.debug else ()
    return View(
        view.origins, view.ndim - count, (view.which, offset, *view.shape[count:], *view.strides[count:], *shown)
    )


def _as_index(cx: Context, thing: Thing) -> Integer:
    if isinstance(thing, slice) or thing is None or thing is Ellipsis:
        raise cx.error(
            code="bad-subscript",
            message="an array in a kernel is indexed by integers only",
            hint="loop over a range of indices, or take the view before the launch",
        )
    number = as_number(cx, thing, "an index")
    if type_of(cx, number) is Type.BOOL:
        raise cx.error(code="bad-subscript", message="to NumPy, a bool index is a mask", hint="write int(x) for 0 or 1")
    return as_integer(cx, number, "an index")


def element(cx: Context, view: View, index: Thing) -> View:
    """The one element that a store or an atomic names."""
    found = select(cx, view, index)
    if found.ndim:
        raise cx.error(
            code="bad-subscript",
            message=f"`{view.name}` needs {view.ndim} {'index' if view.ndim == 1 else 'indices'} to name an element",
            hint="write one element at a time, in a loop",
        )
    return found


def multiply(cx: Context, a: Integer, b: Integer) -> Integer:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if 0 in (a, b) or 1 in (a, b):
        return 0 if 0 in (a, b) else b if a == 1 else a
    return Scalar(cx.mul(coerce(cx, a, cx.index_type), coerce(cx, b, cx.index_type)), True)


def _add(cx: Context, a: Integer, b: Integer) -> Integer:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if 0 in (a, b):
        return b if a == 0 else a
    return Scalar(cx.add(coerce(cx, a, cx.index_type), coerce(cx, b, cx.index_type)), True)


def load(cx: Context, place: View) -> Number:
    """The value of a 0-d view."""
    first = place.origins[0]
    weak = first.weak or first.element.loaded is not first.element
    type = cx.int_type if weak and first.element.is_integer else first.element
    if len(place.origins) == 1 and isinstance(place.offset, int):
        contents = np.frombuffer(first.memory.data, first.memory.element.dtype.newbyteorder("<"))
        if 0 <= place.offset < len(contents):
            return scalar(ir.Const(contents[place.offset].item(), type), weak)
    (value,) = access(cx, place, lambda memory, index: cx.load(memory, index), type, reads=True)
    return Scalar(value, weak or type is Type.BOOL)


def store(cx: Context, place: View, thing: Thing) -> None:
    value = stored(cx, as_number(cx, thing, f"an element of `{place.name}`"), place.element)
    access(cx, place, lambda memory, index: cx.store(memory, index, value), None, writes=True)


def access(
    cx: Context,
    place: View,
    make: Callable[[ir.Memory, ir.Value], ir.Access],
    result: Type | None,
    *,
    reads: bool = False,
    writes: bool = False,
) -> Sequence[ir.Value]:
    """Emit an access to whichever origin the place is in, and give its value, if any, the type `result`."""
    index = coerce(cx, place.offset, cx.index_type)

    def touch(origin: Origin) -> list[ir.Value]:
        _note_use(cx, origin, reads, writes)
        statement = make(origin.memory, index)
        if cx.target.debug:
            indices = tuple(coerce(cx, part, cx.index_type) for part in place.indices)
            statement.subscript = ir.Subscript(origin.name, indices)
        return [cx.convert(statement, result)] if result and isinstance(statement, ir.Value) else []

    def choose(origins: tuple[Origin, ...]) -> Sequence[ir.Value]:
        if len(origins) == 1:
            return touch(origins[0])
        is_first = cx.eq(coerce(cx, place.which, cx.index_type), origins[0].number)
        return cx.if_(is_first, lambda: touch(origins[0]), lambda: choose(origins[1:]))

    return choose(place.origins)


def _note_use(cx: Context, origin: Origin, reads: bool, writes: bool) -> None:
    if writes and origin.read_only:
        reason = "a constant table" if origin.is_table else "annotated ab.In"
        raise cx.error(
            code="read-only-write",
            message=f"`{origin.name}` is {reason}, so it cannot be written",
            hint="pass it as an argument" if origin.is_table else "annotate it ab.Array instead",
        )
    if origin.path is not None:
        if reads:
            cx.reads.add(origin.path)
        if writes:
            cx.writes.add(origin.path)
    elif origin.memory not in cx.memories:
        cx.memories.append(origin.memory)
