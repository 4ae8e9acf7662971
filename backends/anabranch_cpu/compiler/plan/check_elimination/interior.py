"""Proves bounds checks for the *interior* of a row, so that `fast_path.py` can drop them.

The interior is the items for which checks pass, and for which clamps, wraps and guards on the index do not change.
Scalar code, run once for each span, finds it by interval arithmetic on the kernel's integers. A poor choice of
conditions costs only speed, because the items for which they fail take the general path.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.check_elimination.fast_path import FastPathRewrites
from anabranch_cpu.compiler.plan.check_elimination.span import TRUE, SpanConditions

Affine: TypeAlias = codegen.Affine
Opcode = ir.Opcode
_DEEPEST = 40
_LARGEST_LIMIT = 1 << 60
_LARGEST_SLOPE = 1024
"""The largest slope that is followed. With limits within `_LARGEST_LIMIT`, nothing computed from it wraps."""
_SHORTEST_PERIOD = 64, 4
"""The least constant divisor or clamp limit at which a span is cut. Less leaves spans too short to pay."""


class PossibleOutcomes(NamedTuple):
    """Whether a condition may be true in the span, and may be false. If span-invariant, just one is so."""

    may_hold: ir.Value = TRUE
    may_fail: ir.Value = TRUE
    is_span_invariant: bool = False


class InteriorAnalysis(codegen.SymbolicBounds):
    """Adds what the fast path needs to `conditions`, and notes in `rewrites` how it differs from `body`.

    `column` is the item's coordinate along the row. An `Affine` bounds an integer by two parallel lines in it.
    If the body is that of a loop, the column is its counter, and `carried` are its other variables.
    """

    def __init__(
        self, conditions: SpanConditions, body: ir.Region, column: ir.Value, carried: Sequence[ir.Value] = ()
    ) -> None:
        super().__init__(conditions.builder, [column, *carried])
        self.rewrites = FastPathRewrites()
        self._conditions = conditions
        self._column = column
        self._uniformity = codegen.Uniformity(body, {column: 1})
        self._path_condition: ir.Value = TRUE
        """A bool that is false if no item of the span reaches the statement being visited."""
        self._path_conditions: dict[ir.Value, ir.Value] = dict.fromkeys(carried, TRUE)
        self._branches: dict[ir.Value, ir.If] = {}
        self._known_outcomes: dict[ir.Value, PossibleOutcomes] = {}
        self._made_affine: set[ir.Value] = set()
        self._outcome_depth = 0
        self._visit(body, TRUE)
        self._path_condition = TRUE

    @contextmanager
    def _at(self, path: ir.Value) -> Iterator[None]:
        outer, self._path_condition = self._path_condition, path
        yield
        self._path_condition = outer

    def _visit(self, region: ir.Region, path: ir.Value) -> None:
        b = self.builder
        for statement in region.statements:
            self._path_condition = path
            self._path_conditions.update(dict.fromkeys(statement.defines(), path))
            self.meet(statement)
            if isinstance(statement, ir.Op):
                if statement.opcode in (Opcode.FLOORDIV, Opcode.MOD) and not isinstance(statement.args[1], ir.Const):
                    self._make_affine(statement)
            elif isinstance(statement, ir.Access):
                self._make_affine(statement.index)
            elif isinstance(statement, ir.Check):
                self.rewrites.unproved[statement] = self.prove(statement.condition)
            elif isinstance(statement, ir.If):
                self._branches.update(dict.fromkeys(statement.results, statement))
                outcomes = self._outcomes(statement.condition)
                self._visit(statement.then, b.and_(path, outcomes.may_hold))
                self._visit(statement.otherwise, b.and_(path, outcomes.may_fail))
            elif isinstance(statement, ir.For):
                self._visit_for(statement, path)
            else:
                for inner in statement.regions:
                    self._visit(inner, path)

    def _visit_for(self, loop: ir.For, path: ir.Value) -> None:
        start, stop = self.invariant(loop.start), self.invariant(loop.stop)
        if start and stop:
            path = self.builder.and_(path, self.builder.lt(start, stop))
        elif self._uniformity.diverges(loop) and (affine := self.bounds(loop.counter)) and affine.slope:
            self.rewrites.sliding.add(loop)
        self._visit(loop.body, path)

    def _make_affine(self, index: ir.Value) -> None:
        """Analyses each part of an element index that keeps it from being affine in the column."""
        pending = [index]
        while pending:
            value = pending.pop()
            if value in self._made_affine or self._uniformity.stride(value) is not None:
                continue
            self._made_affine.add(value)
            if isinstance(value, ir.Op) and value.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.NEG):
                pending += value.args
                if self._broadcast_step(value):
                    self.bounds(value)
            else:
                self.bounds(value)

    def _broadcast_step(self, op: ir.Op) -> ir.Value | None:
        """Returns a product's factor that is 0 along an axis which is broadcast, and otherwise 1."""
        factors = op.args if op.opcode is Opcode.MUL else ()
        return next((each for each in factors if each.bounds and each.bounds[1] == 1 and self.invariant(each)), None)

    def require(self, holds: ir.Value) -> None:
        self._conditions.require(holds, self._path_condition)

    def require_ordered(self, lesser: Affine, greater: Affine, gap: int = 0) -> None:
        slack = self._slack(lesser, greater, gap)
        self._conditions.require_not_negative(slack.slope, slack.low, self._path_condition)

    def require_not_zero(self, affine: Affine) -> None:
        """Cuts the span to where an integer has one sign, which is that of the anchor's."""
        b, zero = self.builder, self.exactly(0)
        is_positive = b.gt(self._at_anchor(self.tamed(affine, _LARGEST_LIMIT)), 0)
        for path, lesser, greater in ((is_positive, zero, affine), (b.not_(is_positive), affine, zero)):
            slack = self._slack(lesser, greater, gap=1)
            self._conditions.require_not_negative(slack.slope, slack.low, path)

    def _slack(self, lesser: Affine, greater: Affine, gap: int) -> Affine:
        """Returns bounds on `greater - lesser - gap`."""
        return self.tamed(self.add(self.subtract(greater, lesser), self.exactly(-gap)), _LARGEST_LIMIT)

    def _at_anchor(self, affine: Affine) -> ir.Value:
        """Returns the value of the bounds at the anchor: the upper one if they rise, or else the lower one."""
        b = self.builder
        return b.add(b.mul(self._conditions.anchor, affine.slope), affine.high if affine.slope > 0 else affine.low)

    def _span_invariant_order(self, lesser: Affine, greater: Affine, gap: int) -> ir.Value:
        """Returns whether `lesser + gap <= greater`, and cuts the span to where that does not change."""
        b, slack = self.builder, self._slack(lesser, greater, gap)
        holds = b.ge(self._at_anchor(slack), 0)
        self._conditions.require_not_negative(slack.slope, slack.low, b.and_(self._path_condition, holds))
        self._conditions.require_not_negative(
            -slack.slope, b.sub(-1, slack.high), b.and_(self._path_condition, b.not_(holds))
        )
        return holds

    def _outcomes(self, condition: ir.Value) -> PossibleOutcomes:
        if condition not in self._known_outcomes:
            self._outcome_depth += 1
            self._known_outcomes[condition] = (
                self._find_outcomes(condition) if self._outcome_depth < _DEEPEST else PossibleOutcomes()
            )
            self._outcome_depth -= 1
        return self._known_outcomes[condition]

    def _span_invariant(self, holds: ir.Value) -> PossibleOutcomes:
        return PossibleOutcomes(holds, self.builder.not_(holds), is_span_invariant=True)

    def _find_outcomes(self, condition: ir.Value) -> PossibleOutcomes:
        b = self.builder
        if known := self.invariant(condition):
            return self._span_invariant(known)
        if alternatives := self.alternatives(condition):
            test, one, other = map(self._outcomes, alternatives)
            may_hold = b.or_(b.and_(test.may_hold, one.may_hold), b.and_(test.may_fail, other.may_hold))
            may_fail = b.or_(b.and_(test.may_hold, one.may_fail), b.and_(test.may_fail, other.may_fail))
            return PossibleOutcomes(
                may_hold, may_fail, test.is_span_invariant and one.is_span_invariant and other.is_span_invariant
            )
        if not isinstance(condition, ir.Op):
            return PossibleOutcomes()
        if condition.opcode in ir.COMPARISONS:
            return self._compare(condition)
        one, other = self._outcomes(condition.args[0]), self._outcomes(condition.args[-1])
        is_span_invariant = one.is_span_invariant and other.is_span_invariant
        match condition.opcode:
            case Opcode.NOT:
                return PossibleOutcomes(one.may_fail, one.may_hold, is_span_invariant)
            case Opcode.AND:
                return PossibleOutcomes(
                    b.and_(one.may_hold, other.may_hold), b.or_(one.may_fail, other.may_fail), is_span_invariant
                )
            case Opcode.OR:
                return PossibleOutcomes(
                    b.or_(one.may_hold, other.may_hold), b.and_(one.may_fail, other.may_fail), is_span_invariant
                )
        return PossibleOutcomes()

    def _compare(self, comparison: ir.Op) -> PossibleOutcomes:
        one, other = map(self.bounds, comparison.args)
        if not one or not other:
            return PossibleOutcomes()
        # `j + dj < w` is span-invariant away from the edge, but `k < 3` and `k < j` change as the loop over k runs.
        follows_column = one.slope != other.slope and all(affine.slope or affine.is_exact for affine in (one, other))
        if not (follows_column or (one.is_exact and other.is_exact)):
            return PossibleOutcomes()
        with self._at(self._path_conditions[comparison]):
            holds = self._span_invariant_order(one, other, gap=int(comparison.opcode is Opcode.LT))
            if comparison.opcode in (Opcode.EQ, Opcode.NE):
                equal = self.builder.and_(holds, self._span_invariant_order(other, one, gap=0))
                holds = equal if comparison.opcode is Opcode.EQ else self.builder.not_(equal)
        self.rewrites.known[comparison] = holds
        return self._span_invariant(holds)

    def derive(self, value: ir.Value) -> Affine | None:
        if value is self._column:
            return self.exactly(0, slope=1)
        if not value.type.is_signed:
            return None
        if self.invariant(value):
            return super().derive(value)
        with self._at(self._path_conditions[value]):
            if alternatives := self.alternatives(value):
                return self._choose(value, *alternatives)
            affine = self._linearise(value) if isinstance(value, ir.Op) else super().derive(value)
        if affine and affine.is_exact and not affine.slope and isinstance(value, ir.Op):
            # Such as the length of the slice `j - 1 : j + 2`, once its clamps are gone.
            self.rewrites.known[value] = self.builder.convert(affine.low, value.type)
        return affine if affine and abs(affine.slope) <= (1 if self.builder.kernel.wide else _LARGEST_SLOPE) else None

    def _choose(self, value: ir.Value, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Affine | None:
        """Returns bounds on a select, or on a branch's result, if its condition is span-invariant."""
        one, other = self.bounds(if_true), self.bounds(if_false)
        if not one or not other or not (outcomes := self._outcomes(condition)).is_span_invariant:
            return None
        if one.slope == other.slope:
            low = self.builder.select(outcomes.may_hold, one.low, other.low)
            exact = one.is_exact and other.is_exact
            return Affine(
                one.slope, low, low if exact else self.builder.select(outcomes.may_hold, one.high, other.high)
            )
        # One stride must be chosen when compiling. The side that rises with the column is the likely interior.
        holds = (one.slope > 0, one.slope != 0) > (other.slope > 0, other.slope != 0)
        self.require(outcomes.may_hold if holds else outcomes.may_fail)
        if value in self._branches:
            self.rewrites.taken[self._branches[value]] = holds
        else:
            self.rewrites.same_as[value] = if_true if holds else if_false
        return one if holds else other

    def _linearise(self, op: ir.Op) -> Affine | None:
        """Returns bounds on an operation. One that is piecewise linear has the span cut to one piece."""
        one, other = self.bounds(op.args[0]), self.bounds(op.args[-1])
        if not one or not other:
            return None
        match op.opcode:
            case Opcode.WRAP if other.slope == 0 and other.is_exact:
                affine = self._wrap(op, one, other)
            case Opcode.MIN | Opcode.MAX if one.slope != other.slope:
                return self._clamp(op, one, other)
            case Opcode.MUL if (one.slope or other.slope) and (step := self._broadcast_step(op)):
                self.require(self.builder.eq(self.invariant(step) or step, 1))
                self.rewrites.same_as[op] = op.args[0 if one.slope else 1]
                return one if one.slope else other
            case Opcode.ABS if one.slope:
                # What falls from a length, as `n - 1 - j` does in a mirror, is positive in the interior.
                self.rewrites.signs[op] = 1 if one.slope > 0 or self._holds_length(one.low) else -1
                affine = self.scale(one, self.rewrites.signs[op])
                self.require_ordered(self.exactly(0), affine)
            case Opcode.CONVERT if one.slope and op.type.bits > op.args[0].type.bits:
                # A 32-bit index stays affine when it is extended, provided that its part without the lane fits too.
                self.require_within(one._replace(slope=0), ir.Type.I32)
                self.rewrites.slopes[op] = one.slope
                return one
            case _:
                return super().derive(op)
        if op.type is ir.Type.I32:
            self.require_within(affine, op.type)
        return affine

    def _wrap(self, op: ir.Op, index: Affine, length: Affine) -> Affine:
        """Returns bounds on the wrap of a negative index, and cuts the span where the index changes sign."""
        b = self.builder
        shift = b.select(self._span_invariant_order(index, self.exactly(0), gap=1), length.low, 0)
        self.rewrites.plus[op] = b.convert(shift, op.type)
        return self.add(index, self.exactly(shift))

    def _clamp(self, op: ir.Op, one: Affine, other: Affine) -> Affine | None:
        """Returns bounds on a minimum or maximum, and cuts the span to where the clamp has no effect."""
        if one.slope and other.slope:
            return None
        moving, limit = (one, other) if one.slope else (other, one)
        if op.opcode is Opcode.MIN and moving.slope > 0 and self._is_small(limit.high):
            return None
        self.require_ordered(*((moving, limit) if op.opcode is Opcode.MIN else (limit, moving)))
        self.rewrites.same_as[op] = op.args[0 if one.slope else 1]
        return moving

    def divide(self, op: ir.Op, dividend: Affine, divisor: ir.Value) -> Affine | None:
        b, is_quotient = self.builder, op.opcode in (Opcode.FLOORDIV, Opcode.SHR)
        if dividend.slope and self._is_small(divisor):
            items = Affine(0, self._conditions.begin, b.sub(self._conditions.end, 1))
            dividend = self.add(self.scale(items, dividend.slope), dividend._replace(slope=0))
        if dividend.slope == 0:
            is_informative = is_quotient or dividend.is_exact or self._is_small(divisor)
            return super().divide(op, dividend, divisor) if is_informative else None
        # The span is cut down to where the quotient does not change.
        period = self.tamed(self.exactly(divisor), _LARGEST_LIMIT)
        self.require(b.gt(period.low, 0))
        quotient = b.op(Opcode.FLOORDIV, self._at_anchor(self.tamed(dividend, _LARGEST_LIMIT)), b.max(period.low, 1))
        multiple = b.mul(quotient, period.low)
        remainder = self.subtract(dividend, self.exactly(multiple))
        self.require_ordered(self.exactly(0), remainder)
        self.require_ordered(remainder, period, gap=1)
        if is_quotient:
            self.rewrites.known[op] = b.convert(quotient, op.type)
            return self.exactly(quotient)
        self.rewrites.plus[op] = b.convert(b.neg(multiple), op.type)
        return remainder

    def _holds_length(self, value: ir.Value) -> bool:
        terms = self.builder.facts.sum(value).terms
        return any(
            isinstance(term, ir.Field) and n > 0 and term.bounds and term.bounds[0] >= 0 for term, n in terms.items()
        )

    def _is_small(self, limit: ir.Value) -> bool:
        return isinstance(limit, ir.Const) and limit.value < self.builder.kernel.threshold(*_SHORTEST_PERIOD)
