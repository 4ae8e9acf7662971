"""Turns a `range` into a counter that goes up by one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.numbers.promotion import coerce, require_integer
from anabranch.frontend.values.symbolic import Symbolic, Translator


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


def count(cx: Translator, arguments: list[Symbolic]) -> CountedRange:
    """The counter for `range(*arguments)`."""
    if not 1 <= len(arguments) <= 3:
        raise cx.error(code="bad-call", message="`range` takes a stop, or a start, a stop and perhaps a step")
    given = [coerce(cx, require_integer(cx, x.as_number(cx, "`range`"), "`range`"), cx.int_type) for x in arguments]
    zero, one = ir.Const(0, cx.int_type), ir.Const(1, cx.int_type)
    start, stop, step = [zero, *given, one] if len(given) == 1 else [*given, one][:3]
    known = step.value if isinstance(step, ir.Const) else None
    if known == 1:
        return CountedRange(start, stop, lambda counter: counter)
    if known == -1:  # `-1 - x` reverses the order of the integers, and cannot overflow
        return CountedRange(cx.sub(-1, start), cx.sub(-1, stop), lambda counter: cx.sub(-1, counter))
    if cx.checked:
        cx.fault_unless(cx.ne(step, 0), "step", "the step of a range is zero")
    trip_count = _trip_count(cx, start, stop, step)
    return CountedRange(zero, trip_count, lambda counter: cx.add(start, cx.mul(counter, step)))


def _trip_count(cx: Translator, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
    """Emit the number of iterations. It is counted unsigned, since the distance between the limits may not fit."""
    unsigned = ir.Type.U64 if cx.int_type is ir.Type.I64 else ir.Type.U32
    if isinstance(step, ir.Const):
        low, high = (start, stop) if step.value > 0 else (stop, start)
        runs = cx.and_(cx.lt(low, high), cx.ne(step, 0)) if step.value == 0 else cx.lt(low, high)
    else:
        rising = cx.gt(step, 0)
        low, high = cx.select(rising, start, stop), cx.select(rising, stop, start)
        runs = cx.and_(cx.lt(low, high), cx.ne(step, 0))
    last = cx.convert(cx.sub(cx.sub(high, low), 1), unsigned)
    stride = cx.max(cx.convert(cx.abs(step), unsigned), 1)
    trip_count = cx.min(cx.add(cx.op(ir.Opcode.QUOT, last, stride), 1), cx.int_type.highest)
    return cx.select(runs, cx.convert(trip_count, cx.int_type), 0)
