"""The handlers of the atomic operations."""

from __future__ import annotations

from typing import Literal, TypeAlias

from anabranch import ir, language
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.array_values import SymbolicArray
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.number_values import SymbolicNumber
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
    element = array.view.element
    if element.bits < 32 or (element.is_float and kind in ("and", "or", "xor")):
        raise cx.error(
            code="bad-atomic",
            message=f"{name} does not work on {element.value}",
            hint="use an array of 32- or 64-bit integers",
        )
    if element.bits == 64 and "atomics64" not in cx.target.capabilities:
        raise cx.unsupported(
            code="missing-capability",
            message=f"{name} on {element.value} needs the capability 'atomics64', which the device lacks",
            hint="use a 32-bit array",
        )
    place = array.element(cx, index)
    values = [promotion.stored(cx, operand.as_number(cx, name), element) for operand in operands]
    if kind == "sub":
        kind, values = "add", [cx.neg(value) for value in values]
    (old,) = indexing.access(
        cx, place, lambda memory, at: cx.atomic(kind, memory, at, *values), element, reads=True, writes=True
    )
    return SymbolicNumber(Scalar(old, False))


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
