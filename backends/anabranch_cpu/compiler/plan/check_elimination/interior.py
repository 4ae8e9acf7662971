"""Finds the interior of a row: the items for which checks pass, and clamps, wraps and guards on the index settle.

Scalar code, run once for each span, bounds the kernel's integers by interval arithmetic. A guess made here costs only
speed when it is wrong, because the items for which it fails take the general path.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.check_elimination.fast_path import Changes
from anabranch_cpu.compiler.plan.check_elimination.span import TRUE, Conditions

Affine: TypeAlias = codegen.Affine
Opcode = ir.Opcode
_DEEPEST = 40
_ROOM = 1 << 60
_STEEPEST = 1024
"""With no more slope than this, and limits within `_ROOM`, nothing that is computed from them wraps."""
_SHORTEST_PERIOD = 64, 4
"""A constant period or limit below this leaves spans too short to be worth finding."""


class Truth(NamedTuple):
    """Whether a condition may be true, and may be false, in the span. If `settled`, exactly one of them is so."""

    may_hold: ir.Value = TRUE
    may_fail: ir.Value = TRUE
    settled: bool = False


class Interior(codegen.SymbolicBounds):
    """Adds to `conditions` what the fast path needs, and notes in `changes` how that path differs from `body`."""

    def __init__(self, conditions: Conditions, body: ir.Region, lane: ir.Value) -> None:
        super().__init__(conditions.builder, [lane])
        self.changes = Changes()
        self._conditions = conditions
        self._lane = lane
        self._uniformity = codegen.Uniformity(body, {lane: 1})
        self._path: ir.Value = TRUE
        """False if no item of the span gets to the present place."""
        self._paths: dict[ir.Value, ir.Value] = {}
        self._branches: dict[ir.Value, ir.If] = {}
        self._truths: dict[ir.Value, Truth] = {}
        self._straightened: set[ir.Value] = set()
        self._truth_depth = 0
        self._visit(body, TRUE)

    @contextmanager
    def _at(self, path: ir.Value) -> Iterator[None]:
        outer, self._path = self._path, path
        yield
        self._path = outer

    def _visit(self, region: ir.Region, path: ir.Value) -> None:
        b = self.builder
        for statement in region.statements:
            self._path = path
            self._paths.update(dict.fromkeys(statement.defines(), path))
            self.meet(statement)
            if isinstance(statement, ir.Op):
                if statement.opcode in (Opcode.FLOORDIV, Opcode.MOD) and not isinstance(statement.args[1], ir.Const):
                    self._straighten(statement)
            elif isinstance(statement, ir.Access):
                self._straighten(statement.index)
            elif isinstance(statement, ir.Check):
                self.changes.unproved[statement] = self.prove(statement.condition)
            elif isinstance(statement, ir.If):
                self._branches.update(dict.fromkeys(statement.results, statement))
                truth = self._truth(statement.condition)
                self._visit(statement.then, b.and_(path, truth.may_hold))
                self._visit(statement.otherwise, b.and_(path, truth.may_fail))
            elif isinstance(statement, ir.For):
                self._visit_for(statement, path)
            else:
                for inner in statement.regions:
                    self._visit(inner, path)

    def _visit_for(self, loop: ir.For, path: ir.Value) -> None:
        start, stop = self.invariant(loop.start), self.invariant(loop.stop)
        if start and stop:
            path = self.builder.and_(path, self.builder.lt(start, stop))
        elif self._uniformity.diverges(loop) and (form := self.bounds(loop.counter)) and form.slope:
            self.changes.sliding.add(loop)
        self._visit(loop.body, path)

    def _straighten(self, index: ir.Value) -> None:
        """Settle whatever keeps an element index from being affine in the lane."""
        pending = [index]
        while pending:
            value = pending.pop()
            if value in self._straightened or self._uniformity.stride(value) is not None:
                continue
            self._straightened.add(value)
            if isinstance(value, ir.Op) and value.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.NEG):
                pending += value.args
            else:
                self.bounds(value)

    def require(self, holds: ir.Value) -> None:
        self._conditions.require(holds, self._path)

    def require_ordered(self, lesser: Affine, greater: Affine, gap: int = 0) -> None:
        slack = self._slack(lesser, greater, gap)
        self._conditions.require_not_negative(slack.slope, slack.low, self._path)

    def _slack(self, lesser: Affine, greater: Affine, gap: int) -> Affine:
        return self.tamed(self.add(self.subtract(greater, lesser), self.exactly(-gap)), _ROOM)

    def _at_anchor(self, form: Affine) -> ir.Value:
        """The form's value at the anchor, at the end of its range that leads as the items go on."""
        b = self.builder
        return b.add(b.mul(self._conditions.anchor, form.slope), form.high if form.slope > 0 else form.low)

    def _settle_ordered(self, lesser: Affine, greater: Affine, gap: int) -> ir.Value:
        """Whether `lesser + gap <= greater`. The span is cut down to where that does not change."""
        b, slack = self.builder, self._slack(lesser, greater, gap)
        holds = b.ge(self._at_anchor(slack), 0)
        self._conditions.require_not_negative(slack.slope, slack.low, b.and_(self._path, holds))
        self._conditions.require_not_negative(-slack.slope, b.sub(-1, slack.high), b.and_(self._path, b.not_(holds)))
        return holds

    def _truth(self, condition: ir.Value) -> Truth:
        if condition not in self._truths:
            self._truth_depth += 1
            self._truths[condition] = self._find_truth(condition) if self._truth_depth < _DEEPEST else Truth()
            self._truth_depth -= 1
        return self._truths[condition]

    def _settled(self, holds: ir.Value) -> Truth:
        return Truth(holds, self.builder.not_(holds), settled=True)

    def _find_truth(self, condition: ir.Value) -> Truth:
        b = self.builder
        if known := self.invariant(condition):
            return self._settled(known)
        if alternatives := self.alternatives(condition):
            test, one, other = map(self._truth, alternatives)
            may_hold = b.or_(b.and_(test.may_hold, one.may_hold), b.and_(test.may_fail, other.may_hold))
            may_fail = b.or_(b.and_(test.may_hold, one.may_fail), b.and_(test.may_fail, other.may_fail))
            return Truth(may_hold, may_fail, test.settled and one.settled and other.settled)
        if not isinstance(condition, ir.Op):
            return Truth()
        if condition.opcode in ir.COMPARISONS:
            return self._compare(condition)
        one, other = self._truth(condition.args[0]), self._truth(condition.args[-1])
        settled = one.settled and other.settled
        match condition.opcode:
            case Opcode.NOT:
                return Truth(one.may_fail, one.may_hold, settled)
            case Opcode.AND:
                return Truth(b.and_(one.may_hold, other.may_hold), b.or_(one.may_fail, other.may_fail), settled)
            case Opcode.OR:
                return Truth(b.or_(one.may_hold, other.may_hold), b.and_(one.may_fail, other.may_fail), settled)
        return Truth()

    def _compare(self, comparison: ir.Op) -> Truth:
        one, other = map(self.bounds, comparison.args)
        if not one or not other:
            return Truth()
        # `j + dj < w` settles away from the edge, but `k < 3` and `k < j` change as the loop over k runs.
        follows_lane = one.slope != other.slope and all(form.slope or form.is_exact for form in (one, other))
        if not (follows_lane or (one.is_exact and other.is_exact)):
            return Truth()
        with self._at(self._paths[comparison]):
            holds = self._settle_ordered(one, other, gap=int(comparison.opcode is Opcode.LT))
            if comparison.opcode in (Opcode.EQ, Opcode.NE):
                equal = self.builder.and_(holds, self._settle_ordered(other, one, gap=0))
                holds = equal if comparison.opcode is Opcode.EQ else self.builder.not_(equal)
        self.changes.known[comparison] = holds
        return self._settled(holds)

    def derive(self, value: ir.Value) -> Affine | None:
        if value is self._lane:
            return self.exactly(0, slope=1)
        if not value.type.is_signed:
            return None
        if self.invariant(value):
            return super().derive(value)
        with self._at(self._paths[value]):
            if alternatives := self.alternatives(value):
                return self._choose(value, *alternatives)
            form = self._settle(value) if isinstance(value, ir.Op) else super().derive(value)
        return form if form and abs(form.slope) <= (1 if self.builder.kernel.wide else _STEEPEST) else None

    def _choose(self, value: ir.Value, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Affine | None:
        one, other = self.bounds(if_true), self.bounds(if_false)
        if not one or not other or not (truth := self._truth(condition)).settled:
            return None
        if one.slope == other.slope:
            low = self.builder.select(truth.may_hold, one.low, other.low)
            exact = one.is_exact and other.is_exact
            return Affine(one.slope, low, low if exact else self.builder.select(truth.may_hold, one.high, other.high))
        # One stride must be fixed now. The side that runs forwards with the lanes is the likely interior.
        holds = (one.slope > 0, one.slope != 0) > (other.slope > 0, other.slope != 0)
        self.require(truth.may_hold if holds else truth.may_fail)
        if value in self._branches:
            self.changes.taken[self._branches[value]] = holds
        else:
            self.changes.same_as[value] = if_true if holds else if_false
        return one if holds else other

    def _settle(self, op: ir.Op) -> Affine | None:
        """An operation's form. One that bends is kept straight, by cutting the span at the bend."""
        one, other = self.bounds(op.args[0]), self.bounds(op.args[-1])
        if not one or not other:
            return None
        match op.opcode:
            case Opcode.WRAP if other.slope == 0 and other.is_exact:
                form = self._wrap(op, one, other)
            case Opcode.MIN | Opcode.MAX if one.slope != other.slope:
                return self._clamp(op, one, other)
            case Opcode.ABS if one.slope:
                form = one if one.slope > 0 else self.scale(one, -1)
                self.require_ordered(self.exactly(0), form)
                self.changes.signs[op] = 1 if one.slope > 0 else -1
            case Opcode.CONVERT if one.slope and op.type.bits > op.args[0].type.bits:
                # A 32-bit index stays affine when it is extended, provided that its part without the lane fits too.
                self.require_within(one._replace(slope=0), ir.Type.I32)
                self.changes.slopes[op] = one.slope
                return one
            case _:
                return super().derive(op)
        if op.type is ir.Type.I32:
            self.require_within(form, op.type)
        return form

    def _wrap(self, op: ir.Op, index: Affine, length: Affine) -> Affine:
        b = self.builder
        shift = b.select(self._settle_ordered(index, self.exactly(0), gap=1), length.low, 0)
        self.changes.plus[op] = b.convert(shift, op.type)
        return self.add(index, self.exactly(shift))

    def _clamp(self, op: ir.Op, one: Affine, other: Affine) -> Affine | None:
        if one.slope and other.slope:
            return None
        moving, limit = (one, other) if one.slope else (other, one)
        if op.opcode is Opcode.MIN and moving.slope > 0 and self._is_small(limit.high):
            return None
        self.require_ordered(*((moving, limit) if op.opcode is Opcode.MIN else (limit, moving)))
        self.changes.same_as[op] = op.args[0 if one.slope else 1]
        return moving

    def divide(self, op: ir.Op, dividend: Affine, divisor: ir.Value) -> Affine | None:
        b, is_quotient = self.builder, op.opcode in (Opcode.FLOORDIV, Opcode.SHR)
        if dividend.slope and self._is_small(divisor):
            items = Affine(0, self._conditions.begin, b.sub(self._conditions.end, 1))
            dividend = self.add(self.scale(items, dividend.slope), dividend._replace(slope=0))
        if dividend.slope == 0:
            is_telling = is_quotient or dividend.is_exact or self._is_small(divisor)
            return super().divide(op, dividend, divisor) if is_telling else None
        # The span is cut down to where the quotient does not change.
        period = self.tamed(self.exactly(divisor), _ROOM)
        self.require(b.gt(period.low, 0))
        quotient = b.op(Opcode.FLOORDIV, self._at_anchor(self.tamed(dividend, _ROOM)), b.max(period.low, 1))
        multiple = b.mul(quotient, period.low)
        remainder = self.subtract(dividend, self.exactly(multiple))
        self.require_ordered(self.exactly(0), remainder)
        self.require_ordered(remainder, period, gap=1)
        if is_quotient:
            self.changes.known[op] = b.convert(quotient, op.type)
            return self.exactly(quotient)
        self.changes.plus[op] = b.convert(b.neg(multiple), op.type)
        return remainder

    def _is_small(self, limit: ir.Value) -> bool:
        return isinstance(limit, ir.Const) and limit.value < self.builder.kernel.threshold(*_SHORTEST_PERIOD)
