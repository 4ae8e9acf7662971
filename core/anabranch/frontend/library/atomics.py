"""The handlers of the atomic operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from anabranch import ir, language
from anabranch.frontend.arrays import broadcasting, stores, subscripts
from anabranch.frontend.arrays.operands import as_array, call, operand, result, shape_of
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, index_parts
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue
from anabranch.frontend.values.ndarrays.new_arrays import constant_shape
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator

_Kind: TypeAlias = ir.AtomicKind | Literal["sub"]


def _atomic(cx: Translator, kind: _Kind, array: Symbolic, index: Symbolic, *operands: Symbolic) -> Symbolic:
    name = f"ab.atomic_{kind}"
    needs = f"{name} needs an argument or a shared array"
    if not isinstance(array, SymbolicArray):
        raise cx.error(code="bad-atomic", message=f"{needs}, not {array.describe()}", hint=f"write {name}(a, i, ...)")
    if any(base.memory.space is ir.Space.PRIVATE for base in array.view.bases):
        hint = "no other item can see it, so use plain assignment"
        raise cx.error(code="bad-atomic", message=f"{needs}, not a private one", hint=hint)
    _require_atomics(cx, kind, array.view.dtype)
    if len(parts := index_parts(index)) == array.ndim and all(part.is_number for part in parts):
        return _on_element(cx, kind, array.element(cx, index), operands)
    return _on_each(cx, kind, array, index, operands)


def _on_each(
    cx: Translator, kind: _Kind, array: SymbolicArray, index: Symbolic, operands: Sequence[Symbolic]
) -> Symbolic:
    """Update each element that a subscript names, with the operands broadcast, and give an array of the old values."""
    view, gather = subscripts.select(cx, array, index)
    assert isinstance(view, SymbolicArray)
    if gather is None and len(operands) == 1 and cx.frames[-1].node is cx.frames[-1].unused:
        # With no old values to hold, the row may have any length.
        stores.assign(cx, view, operands[0], lambda place, number: _on_element(cx, kind, place, [number]))
        return NONE
    shape = constant_shape(cx, (gather or view).shape, f"the shape of the result of ab.atomic_{kind}")

    def read_first(value: Symbolic) -> ArrayValue:
        source = operand(cx, value)
        return as_array(cx, call(cx, np.copy, source)).kept(cx) if source.ndim else source

    sources = list(map(read_first, operands))
    for source in sources:
        broadcasting.check_fits(cx, shape_of(cx, source), shape)

    def make(*arrays: ArrayValue) -> Element:
        readers = [broadcasting.stretched(cx, source, shape) for source in arrays[: len(sources)]]
        locate = gather.locator(cx, arrays[len(sources) :]) if gather else lambda at: at
        return lambda at: _on_element(cx, kind, view.element_at(cx, locate(at)), [read(at) for read in readers])

    indices = list(map(read_first, gather.arrays)) if gather else []
    return result(cx, shape, sources + indices, make, dtype=view.dtype).kept(cx)


def _require_atomics(cx: Translator, kind: _Kind, dtype: elements.DType) -> None:
    name, nbytes = f"ab.atomic_{kind}", dtype.itemsize // (2 if dtype.kind == "c" else 1)
    hint = None
    if dtype.kind not in "iu" and kind in ("and", "or", "xor"):
        hint = "use an array of 32- or 64-bit integers"
    elif dtype.kind == "c" and kind not in ("add", "sub"):
        hint = "only atomic_add and atomic_sub do; keep the real and imaginary parts in an array of floats"
    elif nbytes < 4:
        hint = "use an array of 32- or 64-bit " + ("integers" if dtype.kind in "biu" else "floats")
    if hint:
        raise cx.error(code="bad-atomic", message=f"{name} does not work on {dtype}", hint=hint)
    if nbytes == 8 and "atomics64" not in cx.target.capabilities:
        raise cx.unsupported(
            code="missing-capability",
            message=f"{name} on {dtype} needs the capability 'atomics64', which the device lacks",
            hint="use an array of complex64" if dtype.kind == "c" else "use a 32-bit array",
        )


def _on_element(cx: Translator, kind: _Kind, place: StridedView, operands: Sequence[Symbolic]) -> Symbolic:
    """Update one element, or each part of a complex one, and give its old value."""
    olds = []
    for shares in zip(*(elements.split(cx, place, value) for value in operands), strict=True):
        part = shares[0][0]
        olds.append(_on_part(cx, kind, part, [promotion.stored(cx, number, part.element) for _, number in shares]))
    return elements.from_parts(olds)


def _on_part(cx: Translator, kind: _Kind, place: StridedView, values: list[ir.Value]) -> Scalar:
    if kind == "sub":
        return _on_part(cx, "add", place, [cx.neg(value) for value in values])
    (old,) = indexing.access(
        cx, place, lambda memory, at: cx.atomic(kind, memory, at, *values), place.element, reads=True, writes=True
    )
    return Scalar(old, False)


def _update(kind: _Kind) -> Handler:
    return lambda cx, a, index, v: _atomic(cx, kind, a, index, v)


FUNCTIONS: dict[object, Handler] = {
    language.atomic_add: _update("add"),
    language.atomic_sub: _update("sub"),
    language.atomic_min: _update("min"),
    language.atomic_max: _update("max"),
    language.atomic_and: _update("and"),
    language.atomic_or: _update("or"),
    language.atomic_xor: _update("xor"),
    language.atomic_exchange: _update("exchange"),
    language.atomic_cas: lambda cx, a, index, expected, v: _atomic(cx, "cas", a, index, expected, v),
}
