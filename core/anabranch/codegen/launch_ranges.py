"""The range that an integer has over a whole launch, as code that works it out from the launch's parameters."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.codegen.identities import operands_of
from anabranch.codegen.intervals import fits, result_bounds, static_bounds
from anabranch.codegen.simplifier import Simplifier
from anabranch.ir import Opcode

Needs: TypeAlias = tuple[ir.Value, ...]
"""Conditions on the parameters alone, all of which must hold."""

_DEEPEST = 24
_MOST_STEPS = 5000
"""Nested choices multiply the work, so it is rationed."""
_TELLING = 1 << 16
"""A static bound beyond this says more about the type than about the data, and no array would be long enough for it."""


class Limit(NamedTuple):
    """The least or the most that a value can be, provided that `needs` hold."""

    value: ir.Value
    needs: Needs = ()


class LaunchRanges:
    """Builds its results with `builder`. In each method, `upper` asks for the most, and otherwise for the least."""

    def __init__(self, kernel: ir.Kernel, builder: Simplifier) -> None:
        self.loops: dict[ir.Value, ir.For] = {}
        """By counter."""
        self.settled: dict[ir.Value, tuple[ir.Value, Needs]] = {}
        """Values that equal a simpler one if some conditions hold."""
        self._kernel = kernel
        self._b = builder
        self._steady: dict[ir.Value, ir.Value] = {field: field for field in kernel.fields}
        self._orders: list[tuple[ir.Value, ir.Value, int]] = []
        """What the enclosing branches say: the first, plus the gap, is at most the second."""
        self._known: dict[tuple[ir.Value, bool], Limit | None] = {}
        self._depth = self._steps = 0

    def define(self, op: ir.Op) -> None:
        """Meet an operation. Float results may depend on how they are fused, so none is computed twice."""
        args = [steady for arg in op.args if (steady := self.steady(arg))]
        if len(args) == len(op.args) and not op.type.is_float:
            self._steady[op] = self._b.operation(op.opcode, tuple(args), op.type)

    def steady(self, value: ir.Value) -> ir.Value | None:
        """The value itself, if it depends on the parameters alone."""
        return value if isinstance(value, ir.Const) else self._steady.get(value)

    @contextmanager
    def given(self, condition: ir.Value, holds: bool) -> Iterator[None]:
        outer = self._orders, self._known
        if orders := list(_orders(condition, holds)):
            self._orders, self._known = [*self._orders, *orders], {}
        yield
        self._orders, self._known = outer

    def ensuring(self, condition: ir.Value, holds: bool = True) -> Needs | None:
        """What makes the condition come out that way for every item that gets here, if anything may."""
        needs = self._ensuring(condition, holds)
        if needs is None or any(isinstance(need, ir.Const) and not need.value for need in needs):
            return None
        return tuple(need for need in dict.fromkeys(needs) if not isinstance(need, ir.Const))

    def _ensuring(self, condition: ir.Value, holds: bool) -> Needs | None:
        needs: Needs = ()
        for part, outcome in _conjuncts(condition, holds):
            if steady := self.steady(part):
                needs += (steady if outcome else self._b.not_(steady),)
                continue
            order = next(_orders(part, outcome), None)
            most, least = (self.limit(order[0], True), self.limit(order[1], False)) if order else (None, None)
            if order is None or most is None or least is None:
                return None
            needs += (*most.needs, *least.needs, (self._b.lt if order[2] else self._b.le)(most.value, least.value))
        return needs

    def limit(self, value: ir.Value, upper: bool) -> Limit | None:
        key = value, upper
        if key not in self._known and self._depth < _DEEPEST and self._steps < _MOST_STEPS:
            self._known[key] = None  # An order may lead back to this value.
            self._steps += 1
            self._depth += 1
            self._known[key] = self._tightest(value, upper)
            self._depth -= 1
        return self._known.get(key)

    def _tightest(self, value: ir.Value, upper: bool) -> Limit | None:
        if steady := self.steady(value):
            return self._exactly(steady)
        limits = [self._by_origin(value, upper)]
        for lesser, greater, gap in self._orders:
            if value is (lesser if upper else greater):
                limits.append(self._plus(self.limit(greater if upper else lesser, upper), -gap if upper else gap))
        bound = static_bounds(value)[upper]
        if abs(bound) <= _TELLING:
            limits.append(self._constant(bound))
        return self._extreme(Opcode.MIN if upper else Opcode.MAX, *filter(None, limits))

    def _by_origin(self, value: ir.Value, upper: bool) -> Limit | None:
        if isinstance(value, ir.Coordinate) and value.kind != "local" and upper:
            size = self._kernel.group[value.axis] if self._kernel.group and value.kind == "group" else 1
            last = self._plus(Limit(self._kernel.grid[value.axis]), -1)
            return self._apply(Opcode.FLOORDIV, last, self._constant(size))
        if loop := self.loops.get(value):
            return self._plus(self.limit(loop.stop, True), -1) if upper else self.limit(loop.start, False)
        if value in self.settled:
            simpler, needs = self.settled[value]
            limit = self.limit(simpler, upper)
            return limit and Limit(limit.value, limit.needs + needs)
        if not isinstance(value, ir.Op) or not value.args[-1].type.is_integer:
            return None
        if value.bounds is not None:
            return self._unwrapped(value, upper)
        # Nothing says that it cannot wrap, so that becomes one of the needs.
        least, most = self._unwrapped(value, False), self._unwrapped(value, True)
        if least is None or most is None:
            return None
        b, types = self._b, (value.type, self._b.index_type)
        inside = b.ge(least.value, max(t.lowest for t in types)), b.le(most.value, min(t.highest for t in types))
        return Limit((most if upper else least).value, (*least.needs, *most.needs, *inside))

    def _unwrapped(self, op: ir.Op, upper: bool) -> Limit | None:
        """A limit on the operation's result in unbounded integers."""
        first, last = op.args[0], op.args[-1]
        match op.opcode:
            case Opcode.CONVERT:
                return self.limit(first, upper)
            case Opcode.NEG:
                return self._apply(Opcode.SUB, self._constant(0), self.limit(first, not upper))
            case Opcode.ADD | Opcode.SUB:
                other = self.limit(last, upper == (op.opcode is Opcode.ADD))
                return self._apply(op.opcode, self.limit(first, upper), other)
            case Opcode.MIN | Opcode.MAX:
                limits = [self.limit(arg, upper) for arg in op.args]
                one_will_do = upper == (op.opcode is Opcode.MIN)
                return self._extreme(op.opcode, *(filter(None, limits) if one_will_do else limits))
            case Opcode.MUL:
                return self._product(first, last, upper)
            case Opcode.FLOORDIV | Opcode.SHR if isinstance(last, ir.Const) and _keeps_order(op.opcode, last.value):
                return self._apply(op.opcode, self.limit(first, upper), self.limit(last, upper))
            case Opcode.MOD if upper and static_bounds(last)[0] > 0:
                return self._plus(self.limit(last, True), -1)
            case Opcode.SELECT:
                return self._extreme(Opcode.MAX if upper else Opcode.MIN, *self._of_sides(op, upper))
        return None

    def _of_sides(self, select: ir.Op, upper: bool) -> Iterator[Limit | None]:
        for holds, side in zip((True, False), select.args[1:], strict=True):
            with self.given(select.args[0], holds):
                limit = self.limit(side, upper)
            yield limit

    def _product(self, one: ir.Value, other: ir.Value, upper: bool) -> Limit | None:
        is_rising = static_bounds(one)[0] >= 0 and static_bounds(other)[0] >= 0
        sides = [upper] if is_rising else [False, True]
        corners = [self._apply(Opcode.MUL, self.limit(one, a), self.limit(other, b)) for a in sides for b in sides]
        return self._extreme(Opcode.MAX if upper else Opcode.MIN, *corners)

    def _exactly(self, steady: ir.Value) -> Limit | None:
        """A parameter that could be anything is taken to be no larger than an extent, which leaves room to add."""
        b, type = self._b, self._b.index_type
        low, high = b.facts.bounds(steady)
        if low >= type.lowest // 4 and high <= type.highest // 4:
            return Limit(b.convert(steady, type))
        clamped = b.min(b.max(steady, -ir.NARROW_LIMIT if steady.type.is_signed else 0), ir.NARROW_LIMIT)
        return Limit(b.convert(clamped, type), (b.eq(clamped, steady),))

    def _constant(self, number: int) -> Limit:
        return Limit(ir.Const(number, self._b.index_type))

    def _plus(self, limit: Limit | None, number: int) -> Limit | None:
        return self._apply(Opcode.ADD, limit, self._constant(number))

    def _extreme(self, opcode: Opcode, *limits: Limit | None) -> Limit | None:
        return functools.reduce(functools.partial(self._apply, opcode), limits) if limits else None

    def _apply(self, opcode: Opcode, one: Limit | None, other: Limit | None) -> Limit | None:
        """Nothing is known if an operand is not, or if the arithmetic on the limits could itself wrap."""
        if one is None or other is None:
            return None
        b = self._b
        bounds = result_bounds(opcode, [b.facts.bounds(one.value), b.facts.bounds(other.value)], b.index_type)
        if bounds is None or not fits(bounds, b.index_type):
            return None
        return Limit(b.op(opcode, one.value, other.value), tuple(dict.fromkeys(one.needs + other.needs)))


def _keeps_order(opcode: Opcode, by: float) -> bool:
    return by > 0 and (opcode is Opcode.FLOORDIV or by < 32)


def _conjuncts(condition: ir.Value, holds: bool) -> Iterator[tuple[ir.Value, bool]]:
    """The simple conditions, each with an outcome, that together mean that `condition` comes out as `holds`."""
    pending, seen = [(condition, holds)], set()
    while pending:
        condition, holds = conjunct = pending.pop()
        if conjunct in seen:
            continue
        seen.add(conjunct)
        if negated := operands_of(condition, Opcode.NOT):
            pending.append((negated[0], not holds))
        elif parts := operands_of(condition, Opcode.AND if holds else Opcode.OR):
            pending += [(part, holds) for part in parts]
        else:
            yield conjunct


def _orders(condition: ir.Value, holds: bool) -> Iterator[tuple[ir.Value, ir.Value, int]]:
    """For each comparison of integers among the conjuncts: the lesser, the greater, and the least gap between them."""
    for part, outcome in _conjuncts(condition, holds):
        if isinstance(part, ir.Op) and part.opcode in (Opcode.LT, Opcode.LE) and part.args[0].type.is_integer:
            lesser, greater = part.args if outcome else part.args[::-1]
            yield lesser, greater, int((part.opcode is Opcode.LT) == outcome)
