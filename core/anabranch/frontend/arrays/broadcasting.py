"""Broadcasting: finds the common shape of operands, checks it, and pairs their elements."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from anabranch.frontend.arrays.operands import shape_of, spelled
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Shape
from anabranch.frontend.values.symbolic import Symbolic, Translator

_HINT = "counted from the last, each pair of axes must be equally long, or one of them 1; `a[:, None]` adds an axis"


def common_shape(cx: Translator, shapes: Sequence[Shape]) -> Shape:
    """The shape to which all these broadcast."""
    return functools.reduce(functools.partial(_broadcast, cx, stretches=True), shapes or [()])


def check_fits(cx: Translator, shape: Shape, target: Shape) -> None:
    """Check that a value can be stored in a target, which does not stretch."""
    _broadcast(cx, shape, target, stretches=False)


def _broadcast(cx: Translator, first: Shape, second: Shape, stretches: bool) -> Shape:
    pairs = [_settled(cx, a, b) for a, b in itertools.zip_longest(first[::-1], second[::-1], fillvalue=1)][::-1]
    if any(
        isinstance(a, int) and isinstance(b, int) and a not in (1, b) and not (stretches and b == 1) for a, b in pairs
    ):
        one, other = (spelled(map(cx.extents.folded, shape)) for shape in (first, second))
        message = (
            f"the shapes {one} and {other} do not broadcast together"
            if stretches
            else f"an array of the shape {one} cannot be stored in one of the shape {other}"
        )
        raise cx.error(code="bad-shape", message=message, hint=_HINT)
    return tuple([_common_extent(cx, a, b, stretches) for a, b in pairs])


def _settled(cx: Translator, *pair: Integer) -> tuple[Integer, Integer]:
    """Two extents that must agree. One that arguments' shapes give is compiled in if it meets a constant."""
    a, b = map(cx.extents.folded, pair)
    for extent, other in ((a, b), (b, a)):
        if isinstance(other, int) and other != 1 and all(each.part == "extent" for each in cx.extents.peek(extent)[1]):
            cx.extents.pin(extent)
    return cx.extents.folded(a), cx.extents.folded(b)


def _common_extent(cx: Translator, a: Integer, b: Integer, stretches: bool) -> Integer:
    if a == 1 or cx.extents.are_equal(a, b):
        return b
    if b == 1 and stretches:
        return a
    x, y = coerce(cx, a, cx.index_type), coerce(cx, b, cx.index_type)
    if cx.checked or cx.target.debug:
        fits = cx.eq(x, y)
        for extent, value in ((a, x), (b, y))[: 1 + stretches]:
            fits = cx.or_(fits, cx.eq(value, 1)) if isinstance(extent, Scalar) else fits
        template = "the shapes do not broadcast: an axis of length {} meets one of length {}"
        cx.fault_unless(fits, "shape", template, [x, y])
    if not stretches or isinstance(b, int):
        return b
    return a if isinstance(a, int) or cx.extents.is_long(a) else Scalar(cx.select(cx.eq(x, 1), y, x), True)


def same_extent(cx: Translator, a: Integer, b: Integer, what: str) -> Integer:
    """The value of two extents that must be equal. `what` is the message if not, with a field for each."""
    a, b = _settled(cx, a, b)
    if not cx.extents.are_equal(a, b):
        indexing.require(cx, (a, "==", b), what, a, b)
    return b if isinstance(b, int) else a


def stretched(cx: Translator, array: ArrayValue, shape: Shape) -> Element:
    """The elements of an array, by their indices in a shape to which it has been broadcast."""
    steps = [*[0] * (array.ndim - len(shape)), *steps_of(cx, shape_of(cx, array), shape)]

    def at(index: Index) -> Symbolic:
        padded = [*[0] * array.ndim, *index][len(index) :]
        return array.at(cx, [indexing.multiply(cx, k, step) for k, step in zip(padded, steps, strict=True)])

    return at


def steps_of(cx: Translator, own: Shape, shape: Shape) -> list[Integer]:
    """For each of the last axes of `own`, 0 if it stretches to that of `shape`, and otherwise 1."""

    def step(extent: Integer, common: Integer) -> Integer:
        if not isinstance(extent, Scalar):
            return int(extent != 1)
        if cx.extents.are_equal(extent, common) or cx.extents.is_long(extent):
            return 1
        return Scalar(cx.min(cx.sub(extent.value, 1), 1), True)  # no index meets the -1 of an empty axis

    return [step(*pair) for pair in zip(own[::-1], shape[::-1], strict=False)][::-1]
