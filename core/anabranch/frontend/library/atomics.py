"""The handlers of the atomic operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from anabranch import ir, language
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values import elements
from anabranch.frontend.values.array_values import SymbolicArray
from anabranch.frontend.values.methods import Handler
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
    return _on_element(cx, kind, array.element(cx, index), operands)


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
    for shares in zip(*(elements.split(cx, place, operand) for operand in operands), strict=True):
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
