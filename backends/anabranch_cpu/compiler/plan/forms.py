"""Arithmetic on what can be known about an integer before a span of items runs."""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import ir
from anabranch_cpu.compiler.plan.span import Conditions

_ROOM = 1 << 60
"""Operands are held within this, so that nothing computed from them wraps."""
_STEEPEST = 1024


class Form(NamedTuple):
    """For item `j` of the span, the integer lies between `slope * j + low` and `slope * j + high`."""

    slope: int
    low: ir.Value
    high: ir.Value

    @property
    def is_exact(self) -> bool:
        return self.low is self.high


def exactly(value: ir.Value | int, slope: int = 0) -> Form:
    value = ir.as_value(value, ir.Type.I64)
    return Form(slope, value, value)


class Algebra:
    """Builds forms for one place in the kernel, and requires there whatever makes them true."""

    def __init__(self, conditions: Conditions, path: ir.Value, wide: bool) -> None:
        self.conditions = conditions
        self.b = conditions.builder
        self.path = path
        self.steepest = 1 if wide else _STEEPEST

    def tamed(self, form: Form, room: int = _ROOM) -> Form:
        low = self._within(form.low, room)
        return Form(form.slope, low, low if form.is_exact else self._within(form.high, room))

    def _within(self, value: ir.Value, room: int) -> ir.Value:
        clamped = self.b.max(self.b.min(value, room), -room)
        self.conditions.require(self.b.eq(clamped, value), self.path)
        return clamped

    def add(self, one: Form, other: Form) -> Form:
        one, other = self.tamed(one), self.tamed(other)
        low = self.b.add(one.low, other.low)
        high = low if one.is_exact and other.is_exact else self.b.add(one.high, other.high)
        return Form(one.slope + other.slope, low, high)

    def subtract(self, one: Form, other: Form) -> Form:
        return self.add(one, self.scale(other, -1))

    def scale(self, form: Form, factor: int) -> Form:
        form = self.tamed(form, _ROOM // max(abs(factor), 1))
        low = self.b.mul(form.low, factor)
        high = low if form.is_exact else self.b.mul(form.high, factor)
        return Form(form.slope * factor, *((low, high) if factor >= 0 else (high, low)))

    def multiply(self, one: Form, other: Form) -> Form:
        """Neither may have a slope."""
        b, (one, other) = self.b, (self.tamed(form, 1 << 31) for form in (one, other))
        p, q, r, s = (b.mul(x, y) for x in (one.low, one.high) for y in (other.low, other.high))
        return Form(0, b.min(b.min(p, q), b.min(r, s)), b.max(b.max(p, q), b.max(r, s)))

    def require_not_negative(self, form: Form) -> None:
        self.conditions.require_not_negative(form.slope, self.tamed(form).low, self.path)

    def require_ordered(self, lesser: Form, greater: Form, gap: int = 0) -> None:
        self.require_not_negative(self.add(self.subtract(greater, lesser), exactly(-gap)))

    def at_anchor(self, form: Form) -> ir.Value:
        """The form's value at the anchor, at the end of its range that leads as the items go on."""
        form = self.tamed(form)
        return self.b.add(self.b.mul(self.conditions.anchor, form.slope), form.high if form.slope > 0 else form.low)

    def over_span(self, form: Form) -> Form:
        """Limits that hold for all the items that are left, and so have no slope."""
        items = Form(0, self.conditions.begin, self.b.sub(self.conditions.end, 1))
        return self.add(self.scale(items, form.slope), form._replace(slope=0))

    def settle_ordered(self, lesser: Form, greater: Form, gap: int) -> ir.Value:
        """Whether `lesser + gap <= greater`. The span is cut down to where that does not change."""
        b, slack = self.b, self.tamed(self.add(self.subtract(greater, lesser), exactly(-gap)))
        holds = b.ge(self.at_anchor(slack), 0)
        self.conditions.require_not_negative(slack.slope, slack.low, b.and_(self.path, holds))
        self.conditions.require_not_negative(-slack.slope, b.sub(-1, slack.high), b.and_(self.path, b.not_(holds)))
        return holds

    def settle_quotient(self, dividend: Form, divisor: Form) -> tuple[ir.Value, ir.Value]:
        """The floored quotient, and that times the divisor. The span is cut down to where it does not change."""
        b, period = self.b, self.tamed(divisor).low
        self.conditions.require(b.gt(period, 0), self.path)
        quotient = b.op(ir.Opcode.FLOORDIV, self.at_anchor(dividend), b.max(period, 1))
        multiple = b.mul(quotient, period)
        remainder = self.subtract(dividend, exactly(multiple))
        self.require_not_negative(remainder)
        self.require_ordered(remainder, exactly(period), gap=1)
        return quotient, multiple
