"""Turns a `range` into a counter that goes up by one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.memory.polynomials import Polynomials
from anabranch.frontend.numbers import comparison
from anabranch.frontend.numbers.promotion import stored
from anabranch.frontend.numbers.representation import Number, Scalar, scalar
from anabranch.frontend.values.symbolic import Translator


class CountedRange(NamedTuple):
    """A `range` as a counter that goes up by one, from `start` to `stop`."""

    start: ir.Value
    stop: ir.Value
    variable: Callable[[ir.Value], ir.Value]
    """Emits the range's value for a value of the counter."""

    @property
    def trip_count(self) -> int | None:
        """The number of iterations, if it is known while compiling."""
        if isinstance(self.start, ir.Const) and isinstance(self.stop, ir.Const):
            return max(int(self.stop.value - self.start.value), 0)
        return None


def count(cx: Translator, start: ir.Value, stop: ir.Value, step: ir.Value) -> CountedRange:
    """The counter for a range."""
    known = step.value if isinstance(step, ir.Const) else None
    if known == 1:
        return CountedRange(start, stop, lambda counter: counter)
    if known == -1:  # `-1 - x` reverses the order of the integers, and cannot overflow
        return CountedRange(cx.sub(-1, start), cx.sub(-1, stop), lambda counter: cx.sub(-1, counter))
    _check_step(cx, step)
    trip_count = _trip_count(cx, start, stop, step)
    return CountedRange(ir.Const(0, cx.int_type), trip_count, lambda counter: cx.add(start, cx.mul(counter, step)))


def size(cx: Translator, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
    """Emit the length of a range. That of one such as `range(i - 1, i + 2)` is a constant."""
    _check_step(cx, step)
    if isinstance(start, ir.Const) and start.value == 0 and isinstance(step, ir.Const) and step.value == 1:
        return stop if stop.bounds and stop.bounds[0] >= 0 else cx.max(stop, 0)
    if not isinstance(start, ir.Const) and (distance := _distance(cx, start, stop)) is not None:
        start, stop = ir.Const(0, cx.int_type), distance
    return _trip_count(cx, start, stop, step)


def includes(cx: Translator, start: ir.Value, stop: ir.Value, step: ir.Value, item: Number) -> ir.Value:
    """Emit whether an integer is in a range."""
    _check_step(cx, step)

    def beyond(symbol: str, limit: ir.Value) -> ir.Value:
        return comparison.compare(cx, symbol, item, scalar(limit))

    rising, falling = cx.and_(beyond(">=", start), beyond("<", stop)), cx.and_(beyond("<=", start), beyond(">", stop))
    if isinstance(step, ir.Const) and abs(step.value) == 1:
        return rising if step.value > 0 else falling
    is_rising, value = cx.gt(step, 0), stored(cx, item, cx.int_type)
    distance = cx.convert(cx.select(is_rising, cx.sub(value, start), cx.sub(start, value)), _unsigned(cx))
    stride = cx.max(cx.convert(cx.abs(step), _unsigned(cx)), 1)
    is_on_step = cx.eq(cx.mul(cx.op(ir.Opcode.QUOT, distance, stride), stride), distance)
    return cx.and_(cx.select(is_rising, rising, falling), is_on_step)


def _check_step(cx: Translator, step: ir.Value) -> None:
    if cx.checked:
        cx.fault_unless(cx.ne(step, 0), "step", "the step of a range is zero")


def _distance(cx: Translator, start: ir.Value, stop: ir.Value) -> ir.Value | None:
    """Emit `stop - start`, if all that differs between items cancels."""
    terms = Polynomials(cx).difference(Scalar(stop, True), Scalar(start, True))
    if any(cx.extents.peek(Scalar(factor, True))[0] is None for monomial in terms for factor in monomial):
        return None
    distance: ir.Value = ir.Const(0, cx.int_type)
    for monomial, times in terms.items():
        product: ir.Value = ir.Const(times, cx.int_type)
        for factor in monomial:
            product = cx.mul(product, factor)
        distance = cx.add(distance, product)
    return distance


def _unsigned(cx: Translator) -> ir.Type:
    return ir.Type.U64 if cx.int_type is ir.Type.I64 else ir.Type.U32


def _trip_count(cx: Translator, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
    """Emit the number of iterations. It is counted unsigned, since the distance between the limits may not fit."""
    unsigned = _unsigned(cx)
    if isinstance(step, ir.Const):
        low, high = (start, stop) if step.value > 0 else (stop, start)
        runs = cx.and_(cx.lt(low, high), cx.ne(step, 0)) if step.value == 0 else cx.lt(low, high)
    else:
        rising = cx.gt(step, 0)
        low, high = cx.select(rising, start, stop), cx.select(rising, stop, start)
        runs = cx.and_(cx.lt(low, high), cx.ne(step, 0))
    # The select lets the optimiser see that it is not negative, and so count in 32 bits between limits that have 32.
    last = cx.convert(cx.select(runs, cx.sub(cx.sub(high, low), 1), 0), unsigned)
    stride = cx.max(cx.convert(cx.abs(step), unsigned), 1)
    trip_count = cx.min(cx.add(cx.op(ir.Opcode.QUOT, last, stride), 1), cx.int_type.highest)
    return cx.select(runs, cx.convert(trip_count, cx.int_type), 0)
