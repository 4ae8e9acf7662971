"""Sums and their kin. Elements are combined in the order of their indices, as a loop over them would."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend.arrays.elementwise import map_over
from anabranch.frontend.arrays.operands import (
    FALSE,
    as_array,
    axes_argument,
    axis_argument,
    call,
    choose,
    flag,
    operand,
    optional_dtype,
    result,
    shape_of,
    with_methods,
)
from anabranch.frontend.memory import indexing
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values import joins
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Shape
from anabranch.frontend.values.ndarrays.new_arrays import indices, is_unrolled, small_shape
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

Combine = Callable[[Symbolic, Symbolic], Symbolic]

_MOST_TERMS = 512
"""The most terms that are combined with no loop, over all of a result's: those of a product of two 8 x 8 matrices."""


def needs_loop(cx: Translator, outer: Shape, inner: Shape, cost: int) -> bool:
    """Whether a result of the shape `outer` is reduced in loops over `inner`, if each term has this cost."""
    fixed = small_shape(cx, inner)
    if fixed is None or 0 in fixed or not is_unrolled(cx, fixed, cost):
        return True
    return (
        math.prod(fixed) > 16 and math.prod(fixed) * math.prod(small_shape(cx, outer) or (_MOST_TERMS,)) > _MOST_TERMS
    )


def fold(cx: Translator, shape: Shape, term: Element, combine: Combine, identity: int | None, loops: bool) -> Symbolic:
    """Combine the terms at each index of a shape. With no identity there must be one, and it may be met twice."""
    fixed = small_shape(cx, shape)
    if fixed is not None and not loops and 0 not in fixed:
        return functools.reduce(combine, map(term, indices(fixed)))
    if identity is None:
        for extent in shape:
            indexing.require(cx, (0, "<", extent), "an empty array has no least or greatest element")
        state = term([0] * len(shape))
    else:
        with cx.scratch():
            state = term([0] * len(shape))
        state = joins.rebuild(state, joins.initial_layout(cx, state), functools.partial(ir.Const, 0))
        state = call(cx, operator.add, state, identity) if identity and state.python_class is not bool else state
        state = SymbolicNumber(bool(identity)) if state.python_class is bool else state
    layout = joins.settled(joins.initial_layout(cx, state))

    def nest(outer: tuple[Integer, ...], *carried: ir.Value) -> list[ir.Value]:
        if len(outer) < len(shape):
            extent = coerce(cx, shape[len(outer)], cx.index_type)
            return list(cx.for_(0, extent, lambda k, *inner: nest((*outer, Scalar(k, True)), *inner), carried))
        return list(joins.flatten(cx, combine(rebuilt(*carried), term(outer)), layout))

    def rebuilt(*values: ir.Value) -> Symbolic:
        supply = iter(values)
        return joins.rebuild(state, layout, lambda _: next(supply))

    return rebuilt(*nest((), *joins.flatten(cx, state, layout)))


def _reduce(
    cx: Translator, a: Symbolic, axis: Symbolic, keepdims: Symbolic, reduce: Callable[[Shape, Element, bool], Symbolic]
) -> Symbolic:
    """Apply a reduction along some axes. It is given their shape, their elements, and whether to loop over them."""
    array = operand(cx, as_array(cx, a))
    axes, shape = sorted(axes_argument(cx, axis, array.ndim)), shape_of(cx, array)
    keeps = flag(cx, keepdims, "keepdims")
    outer = tuple([1 if k in axes else extent for k, extent in enumerate(shape) if keeps or k not in axes])
    inner = tuple([shape[k] for k in axes])
    loops = needs_loop(cx, outer, inner, array.cost)

    def make(source: ArrayValue) -> Element:
        def at(index: Index) -> Symbolic:
            def element(along: Index) -> Symbolic:
                whole = list(index)
                for k, position in zip(axes, along, strict=True):
                    whole[k : k + keeps] = [position]
                return source.at(cx, whole)

            return reduce(inner, element, loops)

        return at

    return result(cx, outer, [array], make, loops=loops)


def _widened(cx: Translator, number: Symbolic) -> Symbolic:
    """A term of a sum or a product, which NumPy takes in its widest integer."""
    kind = elements.dtype_of(cx, number).kind
    if kind not in "biu" or number.python_class is int:
        return number
    unsigned = ir.Type.U64 if cx.int_type is ir.Type.I64 else ir.Type.U32
    return elements.convert(cx, number, (unsigned if kind == "u" else cx.int_type).dtype)


def _as_float(cx: Translator, number: Symbolic) -> Symbolic:
    is_float = elements.dtype_of(cx, number).kind not in "biu"
    return number if is_float else elements.convert(cx, number, cx.float_type.dtype)


def _accumulation(function: object, identity: int, natural: Callable[[Translator, Symbolic], Symbolic]) -> Handler:
    def accumulate(
        cx: Translator, a: Symbolic, axis: Symbolic = NONE, dtype: Symbolic = NONE, *, keepdims: Symbolic = FALSE
    ) -> Symbolic:
        asked = optional_dtype(cx, dtype)

        def typed(number: Symbolic) -> Symbolic:
            return natural(cx, number) if asked is None else elements.convert(cx, number, asked)

        def reduce(shape: Shape, element: Element, loops: bool) -> Symbolic:
            total = fold(
                cx, shape, lambda at: typed(element(at)), functools.partial(call, cx, function), identity, loops
            )
            if natural is _as_float:
                total = call(cx, operator.truediv, total, SymbolicNumber(indexing.product(cx, shape)))
            return total if asked is None else typed(total)

        return _reduce(cx, a, axis, keepdims, reduce)

    return accumulate


_sum = _accumulation(operator.add, 0, _widened)
_product = _accumulation(operator.mul, 1, _widened)
_mean = _accumulation(operator.add, 0, _as_float)


def _logical(function: object, identity: bool) -> Handler:
    def logical(cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
        def reduce(shape: Shape, element: Element, loops: bool) -> Symbolic:
            combine = functools.partial(call, cx, function)
            return fold(cx, shape, lambda at: call(cx, bool, element(at)), combine, identity, loops)

        return _reduce(cx, a, axis, keepdims, reduce)

    return logical


def _extreme(of_floats: object, of_integers: object) -> Handler:
    def extreme(cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
        def combine(x: Symbolic, y: Symbolic) -> Symbolic:
            if elements.dtype_of(cx, x).kind in "biu":
                return call(cx, of_integers, x, y)
            found = call(cx, of_floats, x, y)
            return call(cx, float, found) if x.python_class is float else found

        return _reduce(cx, a, axis, keepdims, lambda shape, at, loops: fold(cx, shape, at, combine, None, loops))

    return extreme


_min, _max = _extreme(np.minimum, min), _extreme(np.maximum, max)


def _position_of(is_no_better: object) -> Handler:
    """The handler of `argmin` or `argmax`. The first of equals wins, and so does the first NaN."""

    def position_of(cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
        def combine(best: Symbolic, other: Symbolic) -> Symbolic:
            (x, _), (y, _) = best.parts or (), other.parts or ()
            return choose(cx, call(cx, operator.or_, call(cx, is_no_better, y, x), call(cx, np.isnan, x)), best, other)

        def reduce(shape: Shape, element: Element, loops: bool) -> Symbolic:
            def term(index: Index) -> Symbolic:
                flat: Integer = 0
                for position, extent in zip(index, shape, strict=True):
                    flat = indexing.add(cx, indexing.multiply(cx, flat, extent), position)
                return SymbolicTuple([element(index), elements.convert(cx, SymbolicNumber(flat), cx.int_type.dtype)])

            return (fold(cx, shape, term, combine, None, loops).parts or ())[1]

        if axis.host is not None:
            axis_argument(cx, axis, as_array(cx, a).ndim)
        return _reduce(cx, a, axis, keepdims, reduce)

    return position_of


def _squared(cx: Translator, number: Symbolic) -> Symbolic:
    """The square of a number's magnitude."""
    if elements.dtype_of(cx, number).kind == "c":
        return call(cx, operator.add, *[_squared(cx, call(cx, part, number)) for part in (np.real, np.imag)])
    real = _as_float(cx, number)
    return call(cx, operator.mul, real, real)


def _variance(
    cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, ddof: Symbolic = ZERO, keepdims: Symbolic = FALSE
) -> Symbolic:
    def reduce(shape: Shape, element: Element, loops: bool) -> Symbolic:
        def average(term: Callable[[Symbolic], Symbolic], count: Symbolic) -> Symbolic:
            total = fold(cx, shape, lambda at: term(element(at)), functools.partial(call, cx, operator.add), 0, loops)
            return call(cx, operator.truediv, total, count)

        count = SymbolicNumber(indexing.product(cx, shape))
        mean = average(functools.partial(_as_float, cx), count)
        freedom = call(cx, max, call(cx, operator.sub, count, ddof), 0)
        return average(lambda number: _squared(cx, call(cx, operator.sub, number, mean)), freedom)

    return _reduce(cx, a, axis, keepdims, reduce)


def _norm(
    cx: Translator, x: Symbolic, ord: Symbolic = NONE, axis: Symbolic = NONE, keepdims: Symbolic = FALSE
) -> Symbolic:
    array = operand(cx, as_array(cx, x))
    count, order = len(axes_argument(cx, axis, array.ndim)), ord.to_host()
    if isinstance(order, Sealed):
        order = cx.extent(ord, "the `ord` of a norm")
    if order is None or (count, order) in [(2, "fro")] * isinstance(order, str) + [(1, 2)] * isinstance(order, int):
        squares = map_over(cx, functools.partial(_squared, cx), [array])
        return call(cx, np.sqrt, _sum(cx, squares, axis, keepdims=keepdims))
    sizes = map_over(cx, lambda number: call(cx, abs, _as_float(cx, number)), [array])
    if count == 2 and axis.host is None and isinstance(order, int | float) and abs(order) in (1, math.inf):
        sums = _sum(cx, sizes, SymbolicNumber(int(abs(order) != 1)), keepdims=keepdims)
        return (_max if order > 0 else _min)(cx, sums, keepdims=keepdims)
    if count != 1 or not isinstance(order, int | float):
        hint = (
            "a vector takes any constant `ord`, and a matrix 'fro', 1 or np.inf; its 2-norm is its first singular value"
        )
        raise cx.error(code="bad-call", message="a kernel has no such norm", hint=hint)
    if abs(order) == math.inf:
        return (_max if order > 0 else _min)(cx, sizes, axis, keepdims=keepdims)
    if order == 0:
        return _sum(cx, call(cx, np.sign, sizes), axis, keepdims=keepdims)
    total = _sum(cx, call(cx, operator.pow, sizes, order), axis, keepdims=keepdims)
    return call(cx, operator.pow, total, 1 / order)


def accumulate(function: Callable[[Any, Any], Any], totals: np.ndarray[Any, Any], axis: int) -> None:
    """Turn terms into running totals. It is written in the kernel language."""
    rows = np.swapaxes(totals, 0, axis)
    for k in range(1, len(rows)):
        rows[k] = function(rows[k - 1], rows[k])


def _running(function: object) -> Handler:
    """The handler of `cumsum` or `cumprod`."""

    def running(cx: Translator, a: Symbolic, axis: Symbolic = NONE) -> Symbolic:
        array = operand(cx, as_array(cx, a))
        flat = operand(cx, call(cx, np.reshape, array, -1)) if axis.host is None and array.ndim != 1 else array
        along = 0 if axis.host is None else axis_argument(cx, axis, array.ndim)
        totals = as_array(cx, map_over(cx, functools.partial(_widened, cx), [flat])).in_memory(cx)
        call(cx, accumulate, HostObject(function), totals, along)
        return totals

    return running


def _count_nonzero(cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
    return _sum(cx, call(cx, np.asarray, a, HostObject(bool)), axis, keepdims=keepdims)


def _skipping_nans(handler: Handler, neutral: int) -> Handler:
    """The handler of `nansum` or `nanprod`, from that of `sum` or `prod`."""

    def skipping(
        cx: Translator, a: Symbolic, axis: Symbolic = NONE, dtype: Symbolic = NONE, *, keepdims: Symbolic = FALSE
    ) -> Symbolic:
        def replaced(number: Symbolic) -> Symbolic:
            is_whole = elements.dtype_of(cx, number).kind in "biu"
            return number if is_whole else choose(cx, call(cx, np.isnan, number), SymbolicNumber(neutral), number)

        return handler(cx, map_over(cx, replaced, [operand(cx, as_array(cx, a))]), axis, dtype, keepdims=keepdims)

    return skipping


def _nanmean(cx: Translator, a: Symbolic, axis: Symbolic = NONE, *, keepdims: Symbolic = FALSE) -> Symbolic:
    def reduce(shape: Shape, element: Element, loops: bool) -> Symbolic:
        def total(term: Callable[[Symbolic], Symbolic]) -> Symbolic:
            def unless_nan(index: Index) -> Symbolic:
                number = _as_float(cx, element(index))
                return choose(cx, call(cx, np.isnan, number), ZERO, term(number))

            return fold(cx, shape, unless_nan, functools.partial(call, cx, operator.add), 0, loops)

        return call(cx, operator.truediv, total(lambda number: number), total(lambda _: SymbolicNumber(1)))

    return _reduce(cx, a, axis, keepdims, reduce)


def _of(function: object, handler: Handler) -> Handler:
    """The handler that applies a function to another's result."""

    @functools.wraps(handler)
    def composed(cx: Translator, *args: Symbolic, **named: Symbolic) -> Symbolic:
        return call(cx, function, handler(cx, *args, **named))

    return composed


FUNCTIONS: dict[object, Handler] = {
    **with_methods(
        {
            "sum": _sum,
            "prod": _product,
            "mean": _mean,
            "var": _variance,
            "std": _of(np.sqrt, _variance),
            **dict.fromkeys(("min", "amin"), _min),
            **dict.fromkeys(("max", "amax"), _max),
            "nansum": _skipping_nans(_sum, 0),
            "nanprod": _skipping_nans(_product, 1),
            "nanmean": _nanmean,
            "nanmin": _extreme(np.fmin, min),
            "nanmax": _extreme(np.fmax, max),
            "argmin": _position_of(operator.ge),
            "argmax": _position_of(operator.le),
            "any": _logical(operator.or_, False),
            "all": _logical(operator.and_, True),
            "count_nonzero": _count_nonzero,
            "cumsum": _running(operator.add),
            "cumprod": _running(operator.mul),
            "allclose": _of(np.all, lambda cx, *args, **named: cx.frames[-1].invoke(np.isclose, list(args), named)),
        }
    ),
    np.linalg.norm: _norm,
}
