"""Gives each lane a few consecutive items, where indices divide the column by a small constant, as `a[x // 2]` does.

With a *period* of 2, lane `q` runs the items `2 * q` and `2 * q + 1`, which are its *phases*. In each phase `x // 2` is
then `q` and `x % 2` is a constant, so gathers become whole vectors, and the stores of the phases make up a record.
Only the fast path is built so. The other paths run the items as they are, since a fault stops just its own item.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.branch_compaction import CostlyBranch
from anabranch_cpu.compiler.plan.check_elimination.span import TRUE, SpanConditions
from anabranch_cpu.compiler.plan.counted_loops import strip_count
from anabranch_cpu.compiler.plan.interleaving import record_accesses
from anabranch_cpu.compiler.plan.row_loops import RowBuilder
from anabranch_cpu.compiler.plan_ir import DeferredAtomic, SpeculativeCheck, has_small_stride

Opcode = ir.Opcode
_QUOTIENTS = Opcode.FLOORDIV, Opcode.SHR
_LONGEST_PERIOD = 8
_MOST_STATEMENTS = 1500, 200
"""The most statements that all the phases may come to."""
_PHASES_MAY_COST = 80, 400
"""The most that phases may cost, as a percentage of what items as lanes do."""


def in_phases(items: RowBuilder) -> RowBuilder:
    """Returns a builder whose lanes run phases, if that is faster, and otherwise the one that it is given."""
    kernel, period = items.b.kernel, _period(items.body, items.column)
    fits = 1 < period <= _LONGEST_PERIOD and period * items.size <= kernel.threshold(*_MOST_STATEMENTS)
    if not (fits and kernel.optimise and items.has_plain_paths):
        return items
    plain = items.trial_fast_path()
    uniformity = codegen.Uniformity(plain, {items.column: 1})
    if all(has_small_stride(s, uniformity.stride(s.index)) for s in plain.walk() if isinstance(s, ir.Access)):
        return items
    phased = PhasedRowBuilder(items, period)
    fast = phased.trial_fast_path()
    if not phased.has_plain_paths or phased.schedule.lanes == 1 or any(map(_needs_own_item, fast.walk())):
        return items
    allowed = kernel.threshold(*_PHASES_MAY_COST) / 100 * period * _lane_cycles(items, plain)
    return phased if _lane_cycles(phased, fast) <= allowed else items


class PhasedRowBuilder(RowBuilder):
    """Builds the code for a range of items, with a column that counts periods. `items` builds the edges."""

    def __init__(self, items: RowBuilder, period: int) -> None:
        highest = items.b.facts.bounds(items.column)[1]
        column = ir.Variable(ir.Type.I64, (0, highest // period))
        unroller = _PhaseUnroller(items.b.kernel, column)
        for phase in range(period):
            unroller.new[items.column] = unroller.add(unroller.mul(column, period), phase)
            unroller.splice(items.body)
        codegen.remove_dead_code(unroller.current)
        self._items, self._period = items, period
        self._begin: ir.Value = ir.Variable(ir.Type.I64, items.column.bounds)
        self._end: ir.Value = self._begin
        """The range of items that is being built."""
        super().__init__(items.b, unroller.current, column, items.processor)
        self.schedule = self.schedule._replace(parts=1)  # The phases hide latency.

    @property
    def granule(self) -> int:
        return self._period * self.schedule.items

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        b, self._begin, self._end = self.b, begin, end
        with b.inside() as periods:
            b.facts.assume(b.lt(begin, end), True)
            self.build_spans(b.op(Opcode.FLOORDIV, begin, self._period), strip_count(b, end, self._period))
        b.emit(ir.If(b.lt(begin, end), periods, ir.Region()))

    def span_conditions(self, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> SpanConditions:
        """Returns conditions that keep a span to the periods that lie wholly in the range."""
        b, conditions = self.b, super().span_conditions(begin, anchor, end)
        conditions.require_not_negative(self._period, b.neg(self._begin), TRUE)
        conditions.require_not_negative(-self._period, b.sub(self._end, self._period), TRUE)
        return conditions

    def build_edge(self, start: ir.Value, stop: ir.Value) -> None:
        b = self.b
        first, last = (b.mul(limit, self._period) for limit in (start, stop))
        self._items.build_edge(b.max(first, self._begin), b.min(last, self._end))

    def costly_branch(self, fast: ir.Region) -> CostlyBranch | None:
        return None


class _PhaseUnroller(codegen.Simplifier):
    """Copies the phases, and takes the column out of each division that its factor allows."""

    def __init__(self, kernel: ir.Kernel, column: ir.Value) -> None:
        super().__init__(kernel)
        self._column = column

    def operation(self, opcode: Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        if not (divisor := _divisor(opcode, args)):
            return super().operation(opcode, args, type)
        dividend, is_quotient = args[0], opcode in _QUOTIENTS
        if is_quotient and isinstance(dividend, ir.Op) and dividend.opcode in (Opcode.MIN, Opcode.MAX):
            return self.op(dividend.opcode, *(self.op(opcode, side, args[1]) for side in dividend.args))
        total = self.facts.sum(dividend)
        factor = total.terms.get(self._column, 0)
        low, high = self.facts.sum_bounds(total.plus(self.facts.sum(self._column), -factor))
        if not factor or factor % divisor or low < type.lowest or high > type.highest:
            return super().operation(opcode, args, type)
        rest: ir.Value = ir.Const(total.constant, type)
        for term, weight in total.terms.items():
            if term is not self._column:
                rest = self.add(self.mul(self.convert(term, type), weight), rest)
        rest = super().operation(opcode, (rest, args[1]), type)
        return self.add(self.mul(self._column, factor // divisor), rest) if is_quotient else rest


def _divisor(opcode: Opcode, args: tuple[ir.Value, ...]) -> int:
    """Returns the small constant by which an index is divided, for a floored quotient or its remainder. Otherwise 0."""
    if args[0].type is not ir.Type.I64 or not isinstance(args[-1], ir.Const):
        return 0
    number = int(args[-1].value)
    if opcode is Opcode.SHR and 0 <= number < _LONGEST_PERIOD:
        divisor = 1 << number
    elif opcode is Opcode.AND and number & (number + 1) == 0:
        divisor = number + 1
    else:
        divisor = number if opcode in (Opcode.FLOORDIV, Opcode.MOD) else 0
    return divisor if 1 < divisor <= _LONGEST_PERIOD else 0


class _Growth(NamedTuple):
    """An integer grows by `step` for each `period` items, away from the edges."""

    period: int
    step: int


def _period(body: ir.Region, column: ir.Value) -> int:
    """Returns the fewest items after which every division of the column by a small constant repeats."""
    growths, whole = {column: _Growth(1, 1)}, 1
    for op in body.walk():
        if not isinstance(op, ir.Op) or growths.keys().isdisjoint(op.args):
            continue
        sides = [growths.get(arg, _Growth(1, 0)) for arg in (op.args[0], op.args[-1])]
        period = math.lcm(*(side.period for side in sides))
        one, other = (side.step * period // side.period for side in sides)
        if divisor := _divisor(op.opcode, op.args):
            times = divisor // math.gcd(one, divisor)
            growths[op] = _Growth(period * times, one * times // divisor if op.opcode in _QUOTIENTS else 0)
            whole = math.lcm(whole, period * times)
        elif op.opcode in (Opcode.ADD, Opcode.SUB):
            growths[op] = _Growth(period, one + other if op.opcode is Opcode.ADD else one - other)
        elif op.opcode is Opcode.MUL and isinstance(op.args[1], ir.Const):
            growths[op] = _Growth(period, one * int(op.args[1].value))
        elif op.opcode in (Opcode.MIN, Opcode.MAX):
            growths[op] = _Growth(period, one or other)
    return whole


def _needs_own_item(statement: ir.Statement) -> bool:
    """Whether a statement may stop its item, or is an atomic whose treatment depends on what one item does."""
    if isinstance(statement, ir.Atomic):
        return not (isinstance(statement, DeferredAtomic) and statement.is_fixed)
    return isinstance(statement, ir.Check) and not isinstance(statement, SpeculativeCheck)


def _lane_cycles(row: RowBuilder, fast: ir.Region) -> float:
    """Returns what one lane costs on a fast path."""
    lanes, uniformity = row.schedule.lanes, codegen.Uniformity(fast, {row.column: 1})
    if lanes == 1:
        return cost_model.scalar_cycles(fast)
    stores = {s for s in fast.walk() if isinstance(s, ir.Store) and (uniformity.stride(s.index) or 0) > 1}
    each = 0.25 if row.processor.has_mask_registers else 2
    apart = len(stores - record_accesses(fast, uniformity))  # A branch has kept these from making up a record.
    return cost_model.vector_cycles(fast, row.column, lanes, row.processor) / lanes + each * apart
