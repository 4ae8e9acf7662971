"""Decides whether a store could change elements of its right side before they are read."""

from __future__ import annotations

import functools

from anabranch import ir
from anabranch.frontend.memory.polynomials import Monomial, Polynomials, may_overlap
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.values.ndarrays.ndarray import Read
from anabranch.frontend.values.symbolic import Translator


def is_same_view(cx: Translator, a: StridedView, b: StridedView) -> bool:
    """Whether two views surely have the same elements, in the same order."""
    return _are_parallel(cx, a, b) and cx.extents.are_equal(a.offset, b.offset)


def is_safe(cx: Translator, target: StridedView, read: Read) -> bool:
    """Whether a loop that stores to the target surely leaves alone what its later iterations read."""
    view = read.view
    if not any(may_overlap(a.memory, b.memory) for a in target.bases for b in view.bases):
        return True
    return read.aligned and _are_parallel(cx, target, view) and _start_together(cx, target, view)


def _are_parallel(cx: Translator, a: StridedView, b: StridedView) -> bool:
    pairs = zip((a.which, *a.shape, *a.strides), (b.which, *b.shape, *b.strides), strict=False)
    return a.bases == b.bases and a.ndim == b.ndim and all(cx.extents.are_equal(x, y) for x, y in pairs)


def _start_together(cx: Translator, a: StridedView, b: StridedView) -> bool:
    """Whether parallel views differ only on axes that they do not run along, and so are the same or apart."""
    polynomials = Polynomials(cx)
    if not (difference := polynomials.difference(a.offset, b.offset)):
        return True

    def parts(monomial: Monomial, part: str) -> set[int]:
        sources = (cx.extents.source_of(factor) for factor in monomial)
        return {source.axis for source in sources if source and source.part == part and source.path == a.bases[0].path}

    def axis_of(monomial: Monomial) -> int:
        return min(parts(monomial, "stride"), default=-1)  # a last stride of 1 has no field

    if len(a.bases) > 1 or not all(any(parts(term, "offset") for term in polynomials.of(x.offset)) for x in (a, b)):
        return False  # a join hides how the offset was made
    along = {axis_of(term) for stride in a.strides for term in polynomials.of(stride)}
    return a.bases[0].path not in cx.extents.reshaped and along.isdisjoint(map(axis_of, difference))


def can_be_checked(target: StridedView, read: Read) -> bool:
    """Whether two views are of different arguments in one buffer, so that the launch decides if they overlap."""
    a, b = target.bases, read.view.bases
    is_one_buffer = len(a) == len(b) == 1 and a[0].memory is b[0].memory and a[0].dtype == b[0].dtype
    return is_one_buffer and a[0].path != b[0].path


def check(cx: Translator, target: StridedView, read: Read) -> None:
    """Emit a check that two views of one buffer are the same, or lie apart."""
    view = read.view
    (low, high), (other_low, other_high) = _reach(cx, target), _reach(cx, view)
    is_apart = cx.or_(cx.lt(high, other_low), cx.lt(other_high, low))
    tests = [is_apart, *[cx.eq(coerce(cx, extent, cx.index_type), 0) for extent in (*target.shape, *view.shape)]]
    if read.aligned and view.ndim == target.ndim:
        layouts = [[coerce(cx, n, cx.index_type) for n in (x.offset, *x.shape, *x.strides)] for x in (target, view)]
        tests.append(functools.reduce(cx.and_, map(cx.eq, *layouts)))
    message = f"`{target.name}` overlaps `{view.name}`, and the right side is too large to copy first; pass a copy"
    cx.fault_unless(functools.reduce(cx.or_, tests), "shape", escape(message))


def _reach(cx: Translator, view: StridedView) -> tuple[ir.Value, ir.Value]:
    """The least and the greatest element index of a view that is not empty."""
    low = high = coerce(cx, view.offset, cx.index_type)
    for extent, stride in zip(view.shape, view.strides, strict=True):
        span = cx.mul(cx.sub(coerce(cx, extent, cx.index_type), 1), coerce(cx, stride, cx.index_type))
        low, high = cx.add(low, cx.min(span, 0)), cx.add(high, cx.max(span, 0))
    return low, high
