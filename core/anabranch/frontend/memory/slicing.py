"""Slices one axis of a view, with its limits clamped as Python clamps them."""

from __future__ import annotations

from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.memory.extents import Extents
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Scalar, constant_integer


class Sliced(NamedTuple):
    """The indices that a slice names: `length` of them, from `first`, `step` apart."""

    first: Integer
    length: Integer
    step: Integer


def clamp(
    cx: Emitter, extents: Extents, extent: Integer, start: Integer | None, stop: Integer | None, step: Integer | None
) -> Sliced:
    """The indices of `start:stop:step` on an axis."""
    start, stop, step = (None if limit is None else _in_reach(cx, limit) for limit in (start, stop, step))
    step = 1 if step is None else step
    if step == 0:
        raise cx.error(code="bad-subscript", message="the step of a slice is zero")
    if start in (None, 0) and stop is None and step == 1:
        return Sliced(0, extent, 1)
    known = extents.known(extent)
    if known is not None and not (isinstance(start, Scalar) or isinstance(stop, Scalar) or isinstance(step, Scalar)):
        indices = range(known)[slice(start, stop, step)]
        return Sliced(indices.start if indices else 0, len(indices), indices.step if len(indices) > 1 else 1)

    n, stride = coerce(cx, extent, cx.index_type), coerce(cx, step, cx.index_type)
    if cx.checked:
        cx.fault_unless(cx.ne(stride, 0), "step", "the step of a slice is zero")
    rising = cx.gt(stride, 0)
    lowest, highest = _choose(cx, rising, ir.Const(0, n.type), ir.Const(-1, n.type)), n
    if not (isinstance(step, int) and step > 0):
        highest = cx.add(n, lowest)

    def clamped(limit: Integer | None, if_rising: ir.Value, if_falling: ir.Value) -> ir.Value:
        if limit is None:
            return _choose(cx, rising, if_rising, if_falling)
        value = coerce(cx, limit, cx.index_type)
        if isinstance(limit, int):
            return cx.max(cx.add(value, n), lowest) if limit < 0 else cx.min(value, highest)
        return cx.min(cx.max(cx.op(ir.Opcode.WRAP, value, n), lowest), highest)

    first = lowest if start == 0 and step == 1 else clamped(start, lowest, highest)
    last = clamped(stop, highest, lowest)
    length = cx.max(cx.sub(_choose(cx, rising, last, first), _choose(cx, rising, first, last)), 0)
    if step not in (1, -1):
        size = cx.max(cx.abs(stride), 1)
        length = cx.select(cx.gt(length, 0), cx.add(cx.op(ir.Opcode.QUOT, cx.sub(length, 1), size), 1), 0)
    if isinstance(start, Scalar) and isinstance(stop, Scalar):
        extents.note_span(_integer(length), start, stop, step)
    return Sliced(_integer(first), _integer(length), step)


def _in_reach(cx: Emitter, limit: Integer) -> Integer:
    """A limit as a Python int. One past any extent is brought nearer, which changes no slice."""
    reach = cx.limit + 1
    if (known := constant_integer(limit)) is not None:
        return max(-reach, min(known, reach))
    assert isinstance(limit, Scalar)
    value = limit.value
    if value.type.highest > cx.index_type.highest:
        value = cx.min(value, reach)
    return Scalar(cx.convert(value, cx.index_type), True)


def _choose(cx: Emitter, condition: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return (a if condition.value else b) if isinstance(condition, ir.Const) else cx.select(condition, a, b)


def _integer(value: ir.Value) -> Integer:
    return int(value.value) if isinstance(value, ir.Const) else Scalar(value, True)
