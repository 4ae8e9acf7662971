"""The handlers of `anabranch.language`: coordinates, groups, and shared and private arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from anabranch import ir, language
from anabranch.errors import LaunchError
from anabranch.frontend.memory import allocation
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.arithmetic import positive
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, views_in
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator


def _per_axis(values: Sequence[ir.Value | int]) -> Symbolic:
    """A number in a 1-D launch, and otherwise a tuple."""
    numbers = [SymbolicNumber(Scalar(value, True) if isinstance(value, ir.Value) else value) for value in values]
    return numbers[0] if len(numbers) == 1 else SymbolicTuple(numbers)


def _group(cx: Translator, name: str) -> tuple[int, ...]:
    """The size of a group, which the function of this name needs the kernel to have."""
    if cx.axes.group is None:
        raise LaunchError(
            f"ab.{name}() needs groups, and this kernel has none",
            code="group-required",
            location=cx.user_location,
            hint="give their size, as in @ab.kernel(group=64)",
            related=cx.calls(),
        )
    return cx.axes.group


def _local_index(cx: Translator) -> Symbolic:
    _group(cx, "local_index")
    return _per_axis(cx.axes.local_index)


def _group_index(cx: Translator) -> Symbolic:
    _group(cx, "group_index")
    return _per_axis(cx.axes.group_index)


def _barrier(cx: Translator) -> Symbolic:
    _group(cx, "barrier")
    cx.emit(ir.Barrier())
    cx.written.append(None)
    return NONE


def _collective(kind: ir.CollectiveKind) -> Handler:
    def collective(cx: Translator, v: Symbolic) -> Symbolic:
        _group(cx, f"group_{kind}")
        cx.written.append(None)
        number = positive(cx, v.as_number(cx, f"ab.group_{kind}"))
        result = cx.emit(ir.Collective(kind, promotion.value_of(cx, number)))
        return SymbolicNumber(Scalar(result, promotion.number_type(cx, number).weak))

    return collective


def allocator(space: ir.Space, site: Hashable, name: str) -> Handler:
    """The handler of one call of `ab.shared` or `ab.private`. `site` names the call, and `name` its array."""

    def allocate(cx: Translator, /, shape: Symbolic, dtype: Symbolic) -> Symbolic:
        def live() -> Iterator[StridedView]:
            return views_in(value for frame in cx.frames for value in frame.live_values())

        if space is ir.Space.SHARED:
            _group(cx, "shared")
        extents = _constant_shape(cx, shape)
        element = elements.resolve(cx, dtype)
        return SymbolicArray(allocation.new_array(cx, cx.arrays, space, site, name, element, extents, live))

    return allocate


def _constant_shape(cx: Translator, shape: Symbolic) -> list[int]:
    from anabranch.frontend.arrays import operands

    hint = "use literals, globals, ab.group_size(), int arguments or arguments' shapes"
    extents = [cx.constant(extent, "the shape", hint) for extent in operands.shape_argument(cx, shape)]
    if min(extents, default=0) < 0:
        raise cx.error(code="bad-shape", message=f"a shape cannot have the negative extent {min(extents)}")
    return extents


SPACES: dict[object, ir.Space] = {language.shared: ir.Space.SHARED, language.private: ir.Space.PRIVATE}
"""The functions that `allocator` handles."""
FUNCTIONS: dict[object, Handler] = {
    language.index: lambda cx: _per_axis(cx.axes.index),
    language.grid_size: lambda cx: _per_axis(cx.axes.grid),
    language.local_index: _local_index,
    language.group_index: _group_index,
    language.group_size: lambda cx: _per_axis(_group(cx, "group_size")),
    language.barrier: _barrier,
    language.group_sum: _collective("sum"),
    language.group_min: _collective("min"),
    language.group_max: _collective("max"),
    language.group_cumsum: _collective("cumsum"),
}
