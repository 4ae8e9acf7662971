"""What the names of `anabranch.language` do: coordinates, groups, shared and private arrays, and atomics."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir, language
from anabranch.errors import LaunchError
from anabranch.frontend.library.maths_functions import Handler
from anabranch.frontend.memory import allocation, indexing
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.arithmetic import positive
from anabranch.frontend.values.symbolic import Scalar, Thing, View, constant_integer, describe


def _per_axis(values: Sequence[ir.Value | int]) -> Thing:
    things = [Scalar(value, True) if isinstance(value, ir.Value) else value for value in values]
    return things[0] if len(things) == 1 else tuple(things)


def _group(cx: Context, name: str) -> tuple[int, ...]:
    if cx.group is None:
        raise LaunchError(
            f"ab.{name}() needs groups, and this kernel has none",
            code="group-required",
            location=cx.culprit,
            hint="give their size, as in @ab.kernel(group=64)",
            related=cx.calls(),
        )
    return cx.group


def _local_index(cx: Context) -> Thing:
    _group(cx, "local_index")
    return _per_axis(cx.local_index)


def _group_index(cx: Context) -> Thing:
    _group(cx, "group_index")
    return _per_axis(cx.group_index)


def _barrier(cx: Context) -> None:
    _group(cx, "barrier")
    cx.emit(ir.Barrier())


def _collective(kind: ir.CollectiveKind) -> Handler:
    def collective(cx: Context, v: Thing) -> Scalar:
        _group(cx, f"group_{kind}")
        number = positive(cx, indexing.as_number(cx, v, f"ab.group_{kind}"))
        result = cx.emit(ir.Collective(kind, promotion.value_of(cx, number)))
        return Scalar(result, promotion.kind_of(cx, number).weak)

    return collective


def allocate(cx: Context, space: ir.Space, site: object, name: str, /, shape: Thing, dtype: Thing) -> View:
    """A new shared or private array. `site` names the call."""
    if space is ir.Space.SHARED:
        _group(cx, "shared")
    extents = _constant_shape(cx, shape)
    element = cx.require(promotion.element_type(cx, dtype), f"`{name}`")
    return allocation.new_array(cx, space, site, name, element, extents)


def _constant_shape(cx: Context, shape: Thing) -> list[int]:
    extents = [constant_integer(extent) for extent in (shape if isinstance(shape, tuple) else (shape,))]
    known = [extent for extent in extents if extent is not None and extent >= 0]
    if len(known) < len(extents):
        raise cx.error(
            code="not-constant",
            message="the shape must be made of constant integers that are not negative",
            hint="use literals, globals, ab.group_size(), or a parameter annotated ab.Const[int]",
        )
    return known


def _atomic(cx: Context, kind: ir.AtomicKind, array: Thing, index: Thing, *operands: Thing) -> Scalar:
    name = f"ab.atomic_{kind}"
    spaces = {origin.memory.space for origin in array.origins} if isinstance(array, View) else set()
    if not spaces or ir.Space.PRIVATE in spaces:
        raise cx.error(
            code="bad-atomic",
            message=f"{name} needs an argument or a shared array, not {'a private one' if spaces else describe(array)}",
            hint="no other item can see it, so use plain assignment" if spaces else f"write {name}(a, i, ...)",
        )
    element = array.element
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
    place = indexing.element(cx, array, index)
    values = [promotion.stored(cx, indexing.as_number(cx, operand, name), element) for operand in operands]
    (old,) = indexing.access(
        cx, place, lambda memory, at: cx.atomic(kind, memory, at, *values), element, reads=True, writes=True
    )
    return Scalar(old, False)


def _update(kind: ir.AtomicKind) -> Handler:
    return lambda cx, a, index, v: _atomic(cx, kind, a, index, v)


SPACES: dict[object, ir.Space] = {language.shared: ir.Space.SHARED, language.private: ir.Space.PRIVATE}
FUNCTIONS: dict[object, Handler] = {
    language.index: lambda cx: _per_axis(cx.index),
    language.grid_size: lambda cx: _per_axis(cx.grid),
    language.local_index: _local_index,
    language.group_index: _group_index,
    language.group_size: lambda cx: _per_axis(_group(cx, "group_size")),
    language.barrier: _barrier,
    language.group_sum: _collective("sum"),
    language.group_min: _collective("min"),
    language.group_max: _collective("max"),
    language.group_cumsum: _collective("cumsum"),
    language.atomic_add: _update("add"),
    language.atomic_min: _update("min"),
    language.atomic_max: _update("max"),
    language.atomic_and: _update("and"),
    language.atomic_or: _update("or"),
    language.atomic_xor: _update("xor"),
    language.atomic_exchange: _update("exchange"),
    language.atomic_cas: lambda cx, a, index, expected, v: _atomic(cx, "cas", a, index, expected, v),
}
