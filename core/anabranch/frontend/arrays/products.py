"""The products of vectors and matrices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from anabranch.frontend.arrays import broadcasting, views
from anabranch.frontend.arrays.operands import as_array, call, operand, pick, result, reused, shape_of, with_methods
from anabranch.frontend.arrays.reductions import fold, needs_loop
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers.representation import Integer
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Shape
from anabranch.frontend.values.scalars.number_values import ZERO
from anabranch.frontend.values.symbolic import Symbolic, Translator

Pairing = Callable[[Index, Integer], tuple[Index, Index]]
"""For an index of the result and a place in its sum, the index of each factor."""


def _contract(
    cx: Translator, a: ArrayValue, b: ArrayValue, axis: int, shape: Shape, pairing: Callable[[], Pairing]
) -> Symbolic:
    """The sums of products along the last axis of `a` and an axis of `b`."""
    template = "a product needs axes of one length, but they have {} and {}"
    inner = (broadcasting.same_extent(cx, a.shape[-1], b.shape[axis], template),)
    a, b = (reused(cx, array) if len(shape) >= array.ndim else array for array in (a, b))
    loops, pair = needs_loop(cx, shape, inner, a.cost + b.cost), pairing()
    times, plus = (operator.and_, operator.or_) if a.dtype == b.dtype == np.bool_ else (operator.mul, operator.add)

    def make(x: ArrayValue, y: ArrayValue) -> Element:
        def term(index: Index, along: Index) -> Symbolic:
            left, right = pair(index, along[0])
            return call(cx, times, x.at(cx, left), y.at(cx, right))

        add = functools.partial(call, cx, plus)
        return lambda index: fold(cx, inner, functools.partial(term, index), add, 0, loops)

    return result(cx, shape, [a, b], make, loops=loops)


def _matmul(cx: Translator, x1: Symbolic, x2: Symbolic, /) -> Symbolic:
    a, b = operand(cx, x1), operand(cx, x2)
    if not a.ndim or not b.ndim:
        raise cx.error(code="bad-operand", message="`@` needs arrays that have axes", hint="scale with `*`")
    stacks = [shape_of(cx, array)[:-2] for array in (a, b)]
    batch = broadcasting.common_shape(cx, stacks)
    rows, columns = shape_of(cx, a)[-2:-1], shape_of(cx, b)[1:][-1:]

    def pairing() -> Pairing:
        steps = [broadcasting.steps_of(cx, stack, batch) for stack in stacks]

        def pair(index: Index, k: Integer) -> tuple[Index, Index]:
            outer, own = index[: len(batch)], index[len(batch) :]
            left, right = (
                map(functools.partial(indexing.multiply, cx), outer[len(outer) - len(s) :], s) for s in steps
            )
            return [*left, *own[: len(rows)], k], [*right, k, *own[len(rows) :]]

        return pair

    return _contract(cx, a, b, max(b.ndim - 2, 0), (*batch, *rows, *columns), pairing)


def _dot_along(from_end: int) -> Handler:
    """The handler of `dot` or `inner`, which differ in the axis of the second factor."""

    def dot(cx: Translator, a: Symbolic, b: Symbolic) -> Symbolic:
        x, y = operand(cx, a), operand(cx, b)
        if not x.ndim or not y.ndim:
            return call(cx, np.multiply, a, b)
        axis, split, own = max(y.ndim - from_end, 0), x.ndim - 1, shape_of(cx, y)

        def pair(index: Index, k: Integer) -> tuple[Index, Index]:
            return [*index[:split], k], [*index[split : split + axis], k, *index[split + axis :]]

        return _contract(cx, x, y, axis, (*shape_of(cx, x)[:-1], *own[:axis], *own[axis + 1 :]), lambda: pair)

    return dot


def _flat(cx: Translator, value: Symbolic) -> ArrayValue:
    array = as_array(cx, value)
    return operand(cx, array if array.ndim == 1 else views.reshaped(cx, array, (-1,)))


def _vdot(cx: Translator, a: Symbolic, b: Symbolic, /) -> Symbolic:
    first = _flat(cx, a)
    return _matmul(cx, call(cx, np.conjugate, first) if first.dtype.kind == "c" else first, _flat(cx, b))


def _outer(cx: Translator, a: Symbolic, b: Symbolic) -> Symbolic:
    arrays = [reused(cx, _flat(cx, a)), reused(cx, _flat(cx, b))]

    def make(x: ArrayValue, y: ArrayValue) -> Element:
        return lambda index: call(cx, operator.mul, x.at(cx, index[:1]), y.at(cx, index[1:]))

    return result(cx, (*shape_of(cx, arrays[0]), *shape_of(cx, arrays[1])), arrays, make)


def _cross(cx: Translator, a: Symbolic, b: Symbolic) -> Symbolic:
    arrays = [operand(cx, a), operand(cx, b)]
    lengths = [cx.constant(x.shape[-1], "the length of a vector of a cross product") if x.ndim else 0 for x in arrays]
    if lengths not in ([3, 3], [2, 2]):
        message = f"a cross product needs two vectors of 3 elements, or of 2, not of {lengths[0]} and {lengths[1]}"
        raise cx.error(code="bad-shape", message=message)
    batch = broadcasting.common_shape(cx, [shape_of(cx, array)[:-1] for array in arrays])

    def make(*operands: ArrayValue) -> Element:
        x, y = (broadcasting.stretched(cx, array, (*batch, lengths[0])) for array in operands)

        def at(index: Index) -> Symbolic:
            def minor(k: int) -> Symbolic:
                i, j = [*index[: len(batch)], (k + 1) % 3], [*index[: len(batch)], (k + 2) % 3]
                return call(cx, operator.sub, call(cx, operator.mul, x(i), y(j)), call(cx, operator.mul, x(j), y(i)))

            which = 2 if lengths[0] == 2 else index[-1]
            return minor(which) if isinstance(which, int) else pick(cx, which, [minor(k) for k in range(3)])

        return at

    return result(cx, (*batch, 3) if lengths[0] == 3 else batch, arrays, make)


def _trace(cx: Translator, a: Symbolic, offset: Symbolic = ZERO) -> Symbolic:
    return call(cx, np.sum, views.diagonal(cx, a, offset))


FUNCTIONS: dict[object, Handler] = {
    **with_methods(
        {
            "matmul": _matmul,
            "dot": _dot_along(2),
            "inner": _dot_along(1),
            "vdot": _vdot,
            "outer": _outer,
            "cross": _cross,
            "trace": _trace,
        }
    ),
    operator.matmul: _matmul,
    np.linalg.matmul: _matmul,
    np.linalg.outer: _outer,
    np.linalg.cross: _cross,
}
