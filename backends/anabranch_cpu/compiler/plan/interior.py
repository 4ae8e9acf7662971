"""Finds the interior of a row: the items for which checks pass, and clamps, wraps and guards on the index settle.

Scalar code, run once for each span, bounds the kernel's integers by interval arithmetic. A guess made here costs only
speed when it is wrong, because the items for which it fails take the general path.
"""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.forms import Algebra, Form, exactly
from anabranch_cpu.compiler.plan.span import TRUE, Conditions
from anabranch_cpu.compiler.plan.specialise import Changes

Opcode = ir.Opcode
_DEEPEST = 40
_SHORTEST_PERIOD = 64
"""A constant period or limit below this leaves spans too short to be worth finding."""


class Truth(NamedTuple):
    """Whether a condition may be true, and may be false, in the span. If `settled`, exactly one of them is so."""

    may_hold: ir.Value = TRUE
    may_fail: ir.Value = TRUE
    settled: bool = False


class Interior:
    """Adds to `conditions` what the fast path needs, and notes in `changes` how that path differs from `body`."""

    def __init__(self, conditions: Conditions, body: ir.Region, lane: ir.Value) -> None:
        self.changes = Changes()
        self._conditions = conditions
        self._b = conditions.builder
        self._uniformity = codegen.Uniformity(body, {lane: 1})
        self._paths: dict[ir.Value, ir.Value] = {lane: TRUE}
        self._steady: dict[ir.Value, ir.Value] = {}
        self._sources: dict[ir.Value, ir.If | ir.For] = {}
        self._forms: dict[ir.Value, Form | None] = {lane: exactly(0, slope=1)}
        self._truths: dict[ir.Value, Truth] = {}
        self._straightened: set[ir.Value] = set()
        self._depth = 0
        self._visit(body, TRUE)

    def _visit(self, region: ir.Region, path: ir.Value) -> None:
        for statement in region.statements:
            self._paths.update(dict.fromkeys(statement.defines(), path))
            if isinstance(statement, ir.Op):
                self._visit_operation(statement)
            elif isinstance(statement, ir.Access):
                self._straighten(statement.index)
            elif isinstance(statement, ir.Check):
                self.changes.unproved[statement] = self._prove(statement.condition, self._algebra(path))
            elif isinstance(statement, ir.If):
                self._sources.update(dict.fromkeys(statement.results, statement))
                truth = self._truth(statement.condition)
                self._visit(statement.then, self._b.and_(path, truth.may_hold))
                self._visit(statement.otherwise, self._b.and_(path, truth.may_fail))
            elif isinstance(statement, ir.For):
                self._visit_for(statement, path)
            else:
                for inner in statement.regions:
                    self._visit(inner, path)

    def _visit_operation(self, op: ir.Op) -> None:
        args = [steady for arg in op.args if (steady := self._as_steady(arg))]
        # Float results may depend on how they are fused, so the kernel's own must be the only ones.
        if len(args) == len(op.args) and not op.type.is_float:
            self._steady[op] = self._b.operation(op.opcode, tuple(args), op.type)
        elif op.opcode in (Opcode.FLOORDIV, Opcode.MOD) and not isinstance(op.args[1], ir.Const):
            self._straighten(op)

    def _visit_for(self, loop: ir.For, path: ir.Value) -> None:
        self._sources[loop.counter] = loop
        start, stop = self._as_steady(loop.start), self._as_steady(loop.stop)
        if start and stop:
            path = self._b.and_(path, self._b.lt(start, stop))
        elif self._uniformity.diverges(loop) and (form := self._form(loop.counter)) and form.slope:
            self.changes.sliding.add(loop)
        self._visit(loop.body, path)

    def _as_steady(self, value: ir.Value) -> ir.Value | None:
        """The value as the span's own code has it, if it is the same for all items and can be computed ahead."""
        return self._steady.get(value) if value in self._paths else self._b.get(value)

    def _algebra(self, path: ir.Value) -> Algebra:
        return Algebra(self._conditions, path, self._b.kernel.wide)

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
                self._form(value)

    def _prove(self, condition: ir.Value, algebra: Algebra) -> list[ir.Value]:
        """Require as much of a condition as can be known ahead, and give the parts that are left."""
        if steady := self._as_steady(condition):
            self._conditions.require(steady, algebra.path)
            return []
        if isinstance(condition, ir.Op) and condition.opcode is Opcode.AND and self._depth < _DEEPEST:
            self._depth += 1
            left = [part for arg in condition.args for part in self._prove(arg, algebra)]
            self._depth -= 1
            return left
        if isinstance(condition, ir.Op) and condition.opcode in (Opcode.LT, Opcode.LE):
            lesser, greater = map(self._form, condition.args)
            if lesser and greater:
                algebra.require_ordered(lesser, greater, gap=int(condition.opcode is Opcode.LT))
                return []
        return [condition]

    def _truth(self, condition: ir.Value) -> Truth:
        if condition not in self._truths:
            self._depth += 1
            self._truths[condition] = self._find_truth(condition) if self._depth < _DEEPEST else Truth()
            self._depth -= 1
        return self._truths[condition]

    def _settled(self, holds: ir.Value) -> Truth:
        return Truth(holds, self._b.not_(holds), settled=True)

    def _find_truth(self, condition: ir.Value) -> Truth:
        b = self._b
        if steady := self._as_steady(condition):
            return self._settled(steady)
        if choice := self._choice(condition):
            test, one, other = map(self._truth, choice)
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

    def _compare(self, comparison: ir.Op, *, is_wrap: bool = False) -> Truth:
        one, other = map(self._form, comparison.args)
        if not one or not other:
            return Truth()
        # `j + dj < w` settles away from the edge, but `k < 3` and `k < j` change as the loop over k runs.
        follows_lane = one.slope != other.slope and all(form.slope or form.is_exact for form in (one, other))
        if not (follows_lane or is_wrap or (one.is_exact and other.is_exact)):
            return Truth()
        algebra = self._algebra(self._paths[comparison])
        holds = algebra.settle_ordered(one, other, gap=int(comparison.opcode is Opcode.LT))
        if comparison.opcode in (Opcode.EQ, Opcode.NE):
            equal = self._b.and_(holds, algebra.settle_ordered(other, one, gap=0))
            holds = equal if comparison.opcode is Opcode.EQ else self._b.not_(equal)
        self.changes.known[comparison] = holds
        return self._settled(holds)

    def _choice(self, value: ir.Value) -> tuple[ir.Value, ...]:
        """The condition and the two alternatives, if the value is a select or the result of a branch."""
        if isinstance(value, ir.Op):
            return value.args if value.opcode is Opcode.SELECT else ()
        source = self._sources.get(value)
        if not isinstance(source, ir.If):
            return ()
        position = next(at for at, result in enumerate(source.results) if result is value)
        return source.condition, source.then.yields[position], source.otherwise.yields[position]

    def _form(self, value: ir.Value) -> Form | None:
        if value not in self._forms:
            self._depth += 1
            self._forms[value] = self._find_form(value) if value.type.is_signed and self._depth < _DEEPEST else None
            self._depth -= 1
        return self._forms[value]

    def _find_form(self, value: ir.Value) -> Form | None:
        if steady := self._as_steady(value):
            return exactly(self._b.convert(steady, ir.Type.I64))
        algebra, source = self._algebra(self._paths[value]), self._sources.get(value)
        if isinstance(source, ir.For):
            start, stop = self._form(source.start), self._form(source.stop)
            if start and stop and start.slope == stop.slope:
                return Form(start.slope, start.low, algebra.add(stop, exactly(-1)).high)
            return None
        if choice := self._choice(value):
            return self._choose(value, choice, algebra)
        form = self._compute(value, algebra) if isinstance(value, ir.Op) else None
        if form is None or abs(form.slope) > algebra.steepest:
            return None
        if value.type is ir.Type.I32:
            algebra.require_ordered(exactly(value.type.lowest), form)
            algebra.require_ordered(form, exactly(value.type.highest))
        return form

    def _choose(self, value: ir.Value, choice: tuple[ir.Value, ...], algebra: Algebra) -> Form | None:
        condition, if_true, if_false = choice
        one, other = self._form(if_true), self._form(if_false)
        if not one or not other:
            return None
        truth = self._truth(condition)
        if not truth.settled and isinstance(condition, ir.Op) and _tests_sign(condition, if_false):
            truth = self._truths[condition] = self._compare(condition, is_wrap=True)
        if not truth.settled:
            return None
        if one.slope == other.slope:
            low = self._b.select(truth.may_hold, one.low, other.low)
            exact = one.is_exact and other.is_exact
            return Form(one.slope, low, low if exact else self._b.select(truth.may_hold, one.high, other.high))
        # One stride must be fixed now. The side that runs forwards with the lanes is the likely interior.
        holds = (one.slope > 0, one.slope != 0) > (other.slope > 0, other.slope != 0)
        self._conditions.require(truth.may_hold if holds else truth.may_fail, algebra.path)
        if isinstance(source := self._sources.get(value), ir.If):
            self.changes.taken[source] = holds
        else:
            self.changes.same_as[value] = if_true if holds else if_false
        return one if holds else other

    def _compute(self, op: ir.Op, algebra: Algebra) -> Form | None:
        one, other = self._form(op.args[0]), self._form(op.args[-1])
        if not one or not other:
            return None
        constant = int(op.args[-1].value) if isinstance(op.args[-1], ir.Const) else None
        match op.opcode:
            case Opcode.ADD:
                return algebra.add(one, other)
            case Opcode.SUB:
                return algebra.subtract(one, other)
            case Opcode.NEG:
                return algebra.scale(one, -1)
            case Opcode.MUL if constant is not None and abs(constant) < 1 << 31:
                return algebra.scale(one, constant)
            case Opcode.SHL if constant is not None and 0 <= constant < 31:
                return algebra.scale(one, 1 << constant)
            case Opcode.MUL if one.slope == other.slope == 0:
                return algebra.multiply(one, other)
            case Opcode.CONVERT:
                if one.slope and op.type.bits > op.args[0].type.bits:
                    self._extend(op, one, algebra)
                return one
            case Opcode.MIN | Opcode.MAX:
                return self._clamp(op, one, other, algebra)
            case Opcode.ABS if one.slope:
                forwards = one if one.slope > 0 else algebra.scale(one, -1)
                algebra.require_not_negative(forwards)
                self.changes.signs[op] = 1 if one.slope > 0 else -1
                return forwards
            case Opcode.FLOORDIV | Opcode.MOD if other.slope == 0 and other.is_exact:
                return self._divide(op, one, other, algebra)
            case Opcode.AND if constant is not None and 0 < constant < 1 << 31 and constant & (constant + 1) == 0:
                return self._divide(op, one, exactly(constant + 1), algebra)
            case Opcode.SHR if constant is not None and 0 <= constant < 31:
                return self._divide(op, one, exactly(1 << constant), algebra)
        return None

    def _extend(self, op: ir.Op, form: Form, algebra: Algebra) -> None:
        """A 32-bit index stays affine when it is extended, provided that its part without the lane fits too."""
        algebra.require_ordered(exactly(ir.Type.I32.lowest), form._replace(slope=0))
        algebra.require_ordered(form._replace(slope=0), exactly(ir.Type.I32.highest))
        self.changes.slopes[op] = form.slope

    def _clamp(self, op: ir.Op, one: Form, other: Form, algebra: Algebra) -> Form | None:
        if one.slope == other.slope:
            return Form(
                one.slope, self._b.op(op.opcode, one.low, other.low), self._b.op(op.opcode, one.high, other.high)
            )
        if one.slope and other.slope:
            return None
        moving, limit = (one, other) if one.slope else (other, one)
        if op.opcode is Opcode.MIN and moving.slope > 0 and _is_small(limit):
            return None
        algebra.require_ordered(*((moving, limit) if op.opcode is Opcode.MIN else (limit, moving)))
        self.changes.same_as[op] = op.args[0 if one.slope else 1]
        return moving

    def _divide(self, op: ir.Op, dividend: Form, divisor: Form, algebra: Algebra) -> Form | None:
        b, is_quotient = self._b, op.opcode in (Opcode.FLOORDIV, Opcode.SHR)
        if dividend.slope == 0:
            self._conditions.require(b.gt(divisor.low, 0), algebra.path)
            period = b.max(divisor.low, 1)
            if is_quotient:
                return Form(
                    0, b.op(Opcode.FLOORDIV, dividend.low, period), b.op(Opcode.FLOORDIV, dividend.high, period)
                )
            if dividend.is_exact:
                return exactly(b.op(Opcode.MOD, dividend.low, period))
            return Form(0, ir.Const(0, ir.Type.I64), b.sub(period, 1)) if _is_small(divisor) else None
        if _is_small(divisor):
            return self._divide(op, algebra.over_span(dividend), divisor, algebra)
        quotient, multiple = algebra.settle_quotient(dividend, divisor)
        if is_quotient:
            self.changes.known[op] = b.convert(quotient, op.type)
            return exactly(quotient)
        self.changes.less[op] = b.convert(multiple, op.type)
        return algebra.subtract(dividend, exactly(multiple))


def _tests_sign(condition: ir.Op, value: ir.Value) -> bool:
    zero = condition.args[-1]
    return (
        condition.opcode is Opcode.LT and condition.args[0] is value and isinstance(zero, ir.Const) and not zero.value
    )


def _is_small(form: Form) -> bool:
    return isinstance(form.high, ir.Const) and form.high.value < _SHORTEST_PERIOD
