"""Indexes arrays, checks their bounds, and reads and writes their elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend.memory.strided_views import BaseArray, StridedView
from anabranch.frontend.model.emitter import Emitter, escape
from anabranch.frontend.numbers import comparison
from anabranch.frontend.numbers.promotion import coerce, stored
from anabranch.frontend.numbers.representation import Integer, Number, Scalar, constant_integer, scalar
from anabranch.ir import Type


def position(cx: Emitter, index: Integer, extent: Integer, subject: str) -> Integer:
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


class NamedView(StridedView):
    """A view whose axes are not its base's, as after slicing. Messages call it as it was written."""

    __slots__ = ("axes", "label")

    def __init__(self, view: StridedView, label: str, axes: int) -> None:
        super().__init__(view.bases, view.ndim, view.parts)
        self.label = label
        self.axes = axes
        """How many axes the label's expression has. Indexing the view leaves this as it is."""

    @property
    def name(self) -> str:
        return self.label


def named_like(view: StridedView, other: StridedView) -> StridedView:
    """A view, under the name of the one that it was taken from."""
    return NamedView(view, other.label, other.axes) if isinstance(other, NamedView) else view


def axis_name(view: StridedView, axis: int) -> str:
    """What a message calls one of a view's axes."""
    ndim = view.axes if isinstance(view, NamedView) else view.bases[0].ndim
    return f"`{view.name}`" if ndim == 1 else f"axis {max(ndim - view.ndim, 0) + axis} of `{view.name}`"


def select(cx: Emitter, view: StridedView, indices: Iterable[Integer], checked: bool = True) -> StridedView:
    """The part of a view that its first indices name, as a view even when it is one element.

    Unless they are to be `checked`, they must be in range, and not negative.
    """
    offset, positions = view.offset, []
    for axis, (item, extent, stride) in enumerate(zip(indices, view.shape, view.strides, strict=False)):
        positions.append(position(cx, item, extent, axis_name(view, axis)) if checked else item)
        offset = add(cx, offset, multiply(cx, positions[-1], stride))
    count = len(positions)
    shown = (*view.indices, *positions) if cx.target.debug else ()
    parts = (view.which, offset, *view.shape[count:], *view.strides[count:], *shown)
    return named_like(StridedView(view.bases, view.ndim - count, parts), view)


def require(cx: Emitter, test: tuple[Integer, str, Integer], template: str, *shown: Integer) -> None:
    """Check a comparison of extents: while compiling if it is of constants, and otherwise as an index is checked."""
    a, symbol, b = test
    holds = comparison.compare(cx, symbol, a, b)
    if isinstance(holds, ir.Const) and not holds.value:
        raise cx.error(code="bad-shape", message=template.format(*map(constant_integer, shown)))
    if cx.checked or cx.target.debug:
        cx.fault_unless(holds, "shape", template, [coerce(cx, value, cx.index_type) for value in shown])


def multiply(cx: Emitter, a: Integer, b: Integer) -> Integer:
    """The product of two indices, extents or strides."""
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if 0 in (a, b) or 1 in (a, b):
        return 0 if 0 in (a, b) else b if a == 1 else a
    return Scalar(cx.mul(coerce(cx, a, cx.index_type), coerce(cx, b, cx.index_type)), True)


def product(cx: Emitter, factors: Iterable[Integer], first: Integer = 1) -> Integer:
    """The product of any number of extents."""
    for factor in factors:
        first = multiply(cx, first, factor)
    return first


def add(cx: Emitter, a: Integer, b: Integer) -> Integer:
    """The sum of two indices, extents or offsets."""
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if 0 in (a, b):
        return b if a == 0 else a
    return Scalar(cx.add(coerce(cx, a, cx.index_type), coerce(cx, b, cx.index_type)), True)


def load(cx: Emitter, place: StridedView) -> Number:
    """The value of a 0-d view."""
    first = place.bases[0]
    weak = first.weak or first.element.loaded is not first.element
    type = cx.int_type if weak and first.element.is_integer else first.element
    if len(place.bases) == 1 and isinstance(place.offset, int):
        contents = np.frombuffer(first.memory.data, first.memory.element.dtype.newbyteorder("<"))
        if 0 <= place.offset < len(contents):
            return scalar(ir.Const(contents[place.offset].item(), type), weak)
    (value,) = access(cx, place, lambda memory, index: cx.load(memory, index), type, reads=True)
    return Scalar(value, weak or type is Type.BOOL)


def store(cx: Emitter, place: StridedView, number: Number) -> None:
    """Write a number to a 0-d view."""
    value = stored(cx, number, place.element)
    access(cx, place, lambda memory, index: cx.store(memory, index, value), None, writes=True)


def access(
    cx: Emitter,
    place: StridedView,
    make: Callable[[ir.Memory, ir.Value], ir.Access],
    result: Type | None,
    *,
    reads: bool = False,
    writes: bool = False,
) -> Sequence[ir.Value]:
    """Emit an access to whichever base array the place is in, and give its value, if any, the type `result`."""
    index = coerce(cx, place.offset, cx.index_type)

    def touch(base: BaseArray) -> list[ir.Value]:
        _note_use(cx, base, reads, writes)
        statement = make(base.memory, index)
        if cx.target.debug:
            indices = tuple(coerce(cx, part, cx.index_type) for part in place.indices)
            statement.subscript = ir.Subscript(place.name if isinstance(place, NamedView) else base.name, indices)
        return [cx.convert(statement, result)] if result and isinstance(statement, ir.Value) else []

    def choose(bases: tuple[BaseArray, ...]) -> Sequence[ir.Value]:
        if len(bases) == 1:
            return touch(bases[0])
        is_first = cx.eq(coerce(cx, place.which, cx.index_type), bases[0].number)
        return cx.if_(is_first, lambda: touch(bases[0]), lambda: choose(bases[1:]))

    return choose(place.bases)


def _note_use(cx: Emitter, base: BaseArray, reads: bool, writes: bool) -> None:
    """Record that the kernel reads or writes an array, and refuse a write to one that is read-only."""
    if writes and base.read_only:
        reason = "a constant table" if base.is_table else "annotated ab.In"
        raise cx.error(
            code="read-only-write",
            message=f"`{base.name}` is {reason}, so it cannot be written",
            hint="pass it as an argument" if base.is_table else "annotate it ab.Array instead",
        )
    if writes:
        cx.written.append(base.memory)
    if base.path is not None:
        if reads:
            cx.reads.add(base.path)
        if writes:
            cx.writes.add(base.path)
    elif base.memory not in cx.memories:
        cx.memories.append(base.memory)
