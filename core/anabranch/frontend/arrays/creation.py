"""The functions that make new arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from anabranch.frontend.arrays import broadcasting, subscripts, views
from anabranch.frontend.arrays.elementwise import map_over
from anabranch.frontend.arrays.operands import (
    as_array,
    axis_argument,
    call,
    choose,
    common_dtype,
    flag,
    integer,
    operand,
    optional_dtype,
    result,
    shape_argument,
    shape_of,
    with_methods,
)
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers.representation import Integer
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Shape, is_array_like
from anabranch.frontend.values.ndarrays.new_arrays import allocate, constant_shape, new_origin
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_ONE, _TRUE = SymbolicNumber(1), SymbolicNumber(True)


def _new(
    cx: Translator,
    shape: Shape,
    dtype: elements.DType,
    make: Callable[..., Element],
    *operands: ArrayValue,
    aligned: bool = False,
) -> Symbolic:
    """A new array of this dtype, even if it has no axes."""

    def converting(*arrays: ArrayValue) -> Element:
        at = make(*arrays)
        return lambda index: elements.convert(cx, at(index), dtype)

    found = result(cx, shape, operands, converting, aligned=aligned, dtype=dtype)
    return found if shape else as_array(cx, found, dtype).in_memory(cx)


def _dtype_or(cx: Translator, dtype: Symbolic, default: elements.DType) -> elements.DType:
    return default if dtype.host is None else elements.resolve(cx, dtype)


def _filled_with(cx: Translator, shape: Shape, value: Symbolic | None, dtype: elements.DType) -> Symbolic:
    if value is None:
        origin = new_origin(cx)
        fixed = constant_shape(cx, shape, f"the shape of `{origin.name}`")
        return allocate(cx, origin, fixed, dtype)
    source = operand(cx, value)
    broadcasting.check_fits(cx, shape_of(cx, source), shape)
    return _new(cx, shape, dtype, lambda array: broadcasting.stretched(cx, array, shape), source, aligned=True)


def _constant(value: Symbolic | None) -> Handler:
    """The handler of `zeros`, `ones` or `empty`."""
    return lambda cx, shape, dtype=NONE: _filled_with(
        cx, shape_argument(cx, shape), value, _dtype_or(cx, dtype, cx.float_type.dtype)
    )


def _full(cx: Translator, shape: Symbolic, fill_value: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    return _filled_with(cx, shape_argument(cx, shape), fill_value, _dtype_or(cx, dtype, operand(cx, fill_value).dtype))


def _full_like(
    cx: Translator, a: Symbolic, fill_value: Symbolic | None, dtype: Symbolic = NONE, *, shape: Symbolic = NONE
) -> Symbolic:
    like = as_array(cx, a)
    extents = shape_of(cx, operand(cx, like)) if shape.host is None else shape_argument(cx, shape)
    return _filled_with(cx, extents, fill_value, _dtype_or(cx, dtype, like.dtype))


def _like(value: Symbolic | None) -> Handler:
    return lambda cx, a, dtype=NONE, *, shape=NONE: _full_like(cx, a, value, dtype, shape=shape)


def _array(cx: Translator, object: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    source = as_array(cx, object, optional_dtype(cx, dtype))
    own = _dtype_or(cx, dtype, source.dtype)
    if isinstance(object, ArrayValue):
        return _filled_with(cx, shape_of(cx, operand(cx, source)), source, own)
    return source if source.ndim else source.in_memory(cx)


def _as_array(cx: Translator, a: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    return a if isinstance(a, ArrayValue) and _dtype_or(cx, dtype, a.dtype) == a.dtype else _array(cx, a, dtype)


def _as_type(cx: Translator, x: Symbolic, dtype: Symbolic, *, copy: Symbolic = _TRUE) -> Symbolic:
    return (_array if flag(cx, copy, "copy") else _as_array)(cx, x, dtype)


def _copy(cx: Translator, a: Symbolic) -> Symbolic:
    source = operand(cx, as_array(cx, a))
    return map_over(cx, lambda number: number, [source], source.dtype) if source.ndim else _array(cx, a)


def _is_on_diagonal(cx: Translator, index: Index, k: Symbolic) -> Symbolic:
    return call(cx, operator.eq, call(cx, operator.sub, SymbolicNumber(index[1]), SymbolicNumber(index[0])), k)


def _eye(cx: Translator, N: Symbolic, M: Symbolic = NONE, k: Symbolic = ZERO, dtype: Symbolic = NONE) -> Symbolic:
    shape = shape_argument(cx, SymbolicTuple([N, N if M.host is None else M]))
    at = functools.partial(_is_on_diagonal, cx, k=k)
    return _new(cx, shape, _dtype_or(cx, dtype, cx.float_type.dtype), lambda: at)


def _diag(cx: Translator, v: Symbolic, k: Symbolic = ZERO) -> Symbolic:
    array = operand(cx, as_array(cx, v))
    if array.ndim != 1:
        return views.diagonal(cx, array, k)
    offset = cx.extent(k, "the offset of a diagonal")
    side = indexing.add(cx, shape_of(cx, array)[0], abs(offset))

    def make(source: ArrayValue) -> Element:
        zero = elements.convert(cx, ZERO, array.dtype)
        return lambda index: either(
            cx,
            _is_on_diagonal(cx, index, SymbolicNumber(offset)).truth(cx),
            lambda: source.at(cx, [index[offset < 0]]),
            lambda: zero,
        )

    return _new(cx, (side, side), array.dtype, make, array)


def _arange(cx: Translator, first: Symbolic, /, *rest: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    if len(rest) > 2:
        raise cx.error(code="bad-call", message="`arange` takes a stop, or a start, a stop and perhaps a step")
    start, stop, step = (first, *rest, _ONE)[:3] if rest else (ZERO, first, _ONE)
    own = common_dtype(cx, [cx.int_type.dtype, *[elements.dtype_of(cx, limit) for limit in (start, stop, step)]])
    if own.kind == "f":
        length = call(cx, math.ceil, call(cx, operator.truediv, call(cx, operator.sub, stop, start), step))
    else:
        start, stop, step = (call(cx, int, limit) for limit in (start, stop, step))
        length = call(cx, operator.neg, call(cx, operator.floordiv, call(cx, operator.sub, start, stop), step))
    extent = integer(cx, call(cx, max, length, 0), "a length")
    if own.kind != "f":
        cx.extents.note_span(extent, *[limit.as_number(cx) for limit in (start, stop, step)])
    return _new(cx, (extent,), _dtype_or(cx, dtype, own), lambda: lambda index: _stepped(cx, start, step, index[0]))


def _stepped(cx: Translator, start: Symbolic, step: Symbolic, count: Integer) -> Symbolic:
    return call(cx, operator.add, call(cx, operator.mul, SymbolicNumber(count), step), start)


def _linspace(
    cx: Translator,
    start: Symbolic,
    stop: Symbolic,
    num: Symbolic,
    endpoint: Symbolic = _TRUE,
    *,
    dtype: Symbolic = NONE,
) -> Symbolic:
    steps = call(cx, operator.sub, call(cx, int, num), flag(cx, endpoint, "endpoint"))
    step = call(cx, operator.truediv, call(cx, operator.sub, stop, start), call(cx, max, steps, 1))

    def at(index: Index) -> Symbolic:
        is_last = call(cx, operator.eq, SymbolicNumber(index[0]), call(cx, max, steps, 1))
        return choose(cx, is_last, stop, _stepped(cx, start, step, index[0]))

    return _new(cx, shape_argument(cx, num), _dtype_or(cx, dtype, elements.dtype_of(cx, step)), lambda: at)


def _sequence(cx: Translator, arrays: Symbolic) -> list[ArrayValue]:
    if not (items := arrays.iterate(cx) if is_array_like(arrays) else None):
        message = f"this needs a tuple or a list of arrays, not {arrays.describe()}"
        raise cx.error(code="bad-call", message=message, hint="write them in brackets, as in `np.stack((a, b))`")
    return [as_array(cx, item) for item in items]


def _joined(cx: Translator, arrays: Sequence[ArrayValue], axis: Symbolic, dtype: Symbolic = NONE) -> Symbolic:
    """Arrays one after another along an axis."""
    arrays = [operand(cx, array) for array in arrays]
    if len({array.ndim for array in arrays}) > 1 or not arrays[0].ndim:
        raise cx.error(code="bad-shape", message="the arrays must have the same number of axes, and not none")
    along, shape = axis_argument(cx, axis, arrays[0].ndim), list(shape_of(cx, arrays[0]))
    ends: list[Integer] = []
    for array in arrays:
        for k, extent in enumerate(array.shape):
            template = f"the arrays must agree on axis {k}, but have the lengths {{}} and {{}}"
            shape[k] = shape[k] if k == along else broadcasting.same_extent(cx, shape[k], extent, template)
        ends.append(indexing.add(cx, ends[-1] if ends else 0, shape_of(cx, array)[along]))
    shape[along] = ends[-1]
    own = _dtype_or(cx, dtype, common_dtype(cx, [array.dtype for array in arrays]))

    def make(*sources: ArrayValue) -> Element:
        def at(index: Index, part: int = 0) -> Symbolic:
            def inside() -> Symbolic:
                if cx.extents.known(sources[part].shape[along]) == 0:
                    return elements.convert(cx, ZERO, own)
                local = call(cx, operator.sub, SymbolicNumber(index[along]), SymbolicNumber([0, *ends][part]))
                shifted = [*index[:along], integer(cx, local, "an index"), *index[along + 1 :]]
                return elements.convert(cx, sources[part].at(cx, shifted), own)

            if part == len(sources) - 1:
                return inside()
            is_inside = call(cx, operator.lt, SymbolicNumber(index[along]), SymbolicNumber(ends[part]))
            return either(cx, is_inside.truth(cx), inside, lambda: at(index, part + 1))

        return at

    return _new(cx, tuple(shape), own, make, *arrays)


def _concatenate(cx: Translator, arrays: Symbolic, /, axis: Symbolic = ZERO, *, dtype: Symbolic = NONE) -> Symbolic:
    if axis.host is None:
        return _joined(cx, [views.reshaped(cx, array, (-1,)) for array in _sequence(cx, arrays)], ZERO, dtype)
    return _joined(cx, _sequence(cx, arrays), axis, dtype)


def _with_axis(cx: Translator, array: ArrayValue, axis: int) -> ArrayValue:
    return subscripts.view_of(cx, array.kept(cx), [*[slice(None)] * axis, None])


def _stack(cx: Translator, arrays: Symbolic, axis: Symbolic = ZERO, *, dtype: Symbolic = NONE) -> Symbolic:
    items = _sequence(cx, arrays)
    along = axis_argument(cx, axis, min(array.ndim for array in items) + 1)
    return _joined(cx, [_with_axis(cx, array, along) for array in items], SymbolicNumber(along), dtype)


def _at_least(cx: Translator, array: ArrayValue, ndim: int, axis: int = 0) -> ArrayValue:
    return array if array.ndim >= ndim else _at_least(cx, _with_axis(cx, array, min(axis, array.ndim)), ndim, axis)


def _hstack(cx: Translator, tup: Symbolic) -> Symbolic:
    items = [_at_least(cx, array, 1) for array in _sequence(cx, tup)]
    return _joined(cx, items, SymbolicNumber(int(items[0].ndim > 1)))


def _stacking(axis: int) -> Handler:
    """The handler of `vstack` or `column_stack`."""
    return lambda cx, tup: _joined(cx, [_at_least(cx, a, 2, axis) for a in _sequence(cx, tup)], SymbolicNumber(axis))


def _append(cx: Translator, arr: Symbolic, values: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    return _concatenate(cx, SymbolicTuple([arr, values]), axis)


FUNCTIONS: dict[object, Handler] = with_methods(
    {
        "array": _array,
        "asarray": _as_array,
        "astype": _as_type,
        "copy": _copy,
        "zeros": _constant(ZERO),
        "ones": _constant(_ONE),
        "empty": _constant(None),
        "full": _full,
        "zeros_like": _like(ZERO),
        "ones_like": _like(_ONE),
        "empty_like": _like(None),
        "full_like": _full_like,
        "eye": _eye,
        "identity": lambda cx, n, dtype=NONE: _eye(cx, n, dtype=dtype),
        "diag": _diag,
        "arange": _arange,
        "linspace": _linspace,
        "concatenate": _concatenate,
        "stack": _stack,
        "hstack": _hstack,
        "vstack": _stacking(0),
        "column_stack": _stacking(1),
        "append": _append,
    }
)
