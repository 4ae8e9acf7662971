"""Builds the body of an item that runs by itself, with its long loops cut into spans as a row of items is.

A span runs as lanes if its loop was chosen for that, and otherwise as scalar code without the checks that are proved.
The iterations between spans run as they were written, and all run in order.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.plan.check_elimination.fast_path import build_fast_path
from anabranch_cpu.compiler.plan.check_elimination.interior import InteriorAnalysis
from anabranch_cpu.compiler.plan.check_elimination.span import Span, SpanConditions
from anabranch_cpu.compiler.plan.costly_loops import loops_to_keep
from anabranch_cpu.compiler.plan.inner_loops.reductions import Reduction
from anabranch_cpu.compiler.plan.inner_loops.vector_body import VectorBody, vector_body
from anabranch_cpu.compiler.plan.plan_builder import PlanBuilder
from anabranch_cpu.compiler.plan_ir import ItemSchedule, LaneReduction, trip_count
from anabranch_cpu.processors import Processor

Values: TypeAlias = Sequence[ir.Value]
SpanBody: TypeAlias = VectorBody | ir.Region
"""A loop's body within a span: for lanes, or else scalar."""
_UNROLLED_STATEMENTS = 800
_SHORTEST_LOOP = 8, 2
_SHORTEST_SPAN = 4
"""The fewest iterations that are worth finding a span for, unless they are the last."""
_LARGEST_WITHOUT_MASKS = 40
"""The most statements of a body whose tail is unmasked, since a masked store stalls the load of the next row."""
_LOOK_AHEAD = 8
"""How far from its start a span is sought, so that the interior behind an edge is found at the first attempt."""
_BACKOFF_ITERATIONS = 64, 5
"""How many iterations run as written after a bailout, since their data is likely to be alike."""


def is_long_loop(statement: ir.Statement, kernel: ir.Kernel) -> bool:
    """Whether a statement is a counted loop with no early exit, which may be long enough to cut into spans."""
    if not isinstance(statement, ir.For) or statement.proceed or statement.counter.type is not ir.Type.I64:
        return False
    count = trip_count(statement)
    return count is None or count >= kernel.threshold(*_SHORTEST_LOOP)


def span_conditions(b: PlanBuilder, position: ir.Value, stop: ir.Value) -> SpanConditions:
    """Returns the empty conditions for a span of a loop, whose counter is no larger there than a coordinate can be."""
    most = 1 << 48 if b.kernel.wide else ir.NARROW_LIMIT
    begin, end = (b.min(b.max(limit, -most), most) for limit in (position, stop))
    anchor = b.add(begin, b.min(b.op(ir.Opcode.SHR, b.max(b.sub(end, begin), 0), 1), _LOOK_AHEAD))
    return SpanConditions(b, begin, anchor, end)


def _speculates(body: SpanBody) -> bool:
    return isinstance(body, VectorBody) and body.region.effects().stops


def _narrowing_steps(body: VectorBody) -> list[ItemSchedule]:
    """Returns the shapes of the loops that run a span, each on what the one before has left."""
    whole, statements = body.schedule, list(body.region.walk())
    rest = whole._replace(parts=1, is_main=False)
    is_light = not any(isinstance(s, ir.Loop) or getattr(s, "opcode", None) in ir.MATHS for s in statements)
    if is_light and len(statements) <= _LARGEST_WITHOUT_MASKS:
        return [whole, rest._replace(lanes=max(whole.lanes // 4, min(whole.lanes, 4))), rest._replace(lanes=1)]
    return [whole, rest._replace(masked=True)]


class InnerLoopBuilder(PlanBuilder):
    """Copies a body, and makes lanes of the iterations of the loops that are `chosen`."""

    def __init__(self, kernel: ir.Kernel, processor: Processor, chosen: Set[ir.For]) -> None:
        super().__init__(kernel)
        self._processor = processor
        self._chosen = chosen
        self._is_in_span = False

    def rewrite_for(self, old: ir.For) -> Values:
        if self._is_in_span or not (old in self._chosen or self._has_checks_to_prove(old)):
            return super().rewrite_for(old)
        self._is_in_span = True
        results = self._in_spans(old)
        self._is_in_span = False
        return [self.claim(result, was.bounds) for result, was in zip(results, old.results, strict=True)]

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Load):
            # A value that was loaded ahead of the loops which are built here may be stale within them.
            self.clone(old, self.get_all(old.args))
        else:
            super().rewrite_effect(old)

    def _has_checks_to_prove(self, loop: ir.For) -> bool:
        inner = list(loop.body.walk())
        is_innermost = not any(is_long_loop(statement, self.kernel) for statement in inner)
        return is_long_loop(loop, self.kernel) and is_innermost and any(isinstance(s, ir.Check) for s in inner)

    def _in_spans(self, loop: ir.For) -> Values:
        start, stop, *inits = self.get_all(loop.args)
        span, _, body = self._find_span(loop, start, inits)
        if self.facts.compare(ir.Opcode.EQ, span.start, start) and not _speculates(body):
            # Only the end of an array can cut this loop, so there is one span, and then at most a fault.
            end = self.select(span.possible, self.max(span.limit, start), start)
            _, *results = self._run_span(loop, body, start, end, inits)
            return self._loop(loop, loop.body, end, stop, results)
        return self.while_(
            lambda position, *_: self.lt(position, stop),
            lambda position, resume, *carried: self._next_span(loop, position, resume, carried),
            [start, start, *inits],
        )[2:]

    def _find_span(self, loop: ir.For, position: ir.Value, carried: Values) -> tuple[Span, SpanConditions, SpanBody]:
        """Builds the code that finds a span near `position`. Returns that span, its conditions and its body."""
        conditions = span_conditions(self, position, self.get(loop.stop))
        body: SpanBody | None = None
        if loop in self._chosen:
            body = vector_body(loop, conditions, carried, self._processor)
        if body is None:
            analysis = InteriorAnalysis(conditions, loop.body, loop.counter, loop.carried)
            body = build_fast_path(self.kernel, loop.body, loop.counter, analysis.rewrites)
        span = conditions.span()
        if isinstance(body, VectorBody) and (entry := body.entry):
            is_entered = self.and_(span.possible, self.lt(span.start, span.limit))
            span = span._replace(possible=self._passes(is_entered, entry))
        return span, conditions, body

    def _passes(self, condition: ir.Value, statements: Sequence[ir.Statement]) -> ir.Value:
        """Returns whether a condition holds, and then each check among some statements."""

        def rest() -> Values:
            at, check = next((at, each) for at, each in enumerate(statements) if isinstance(each, ir.Check))
            self.splice(ir.Region(list(statements[:at])))
            return [self._passes(self.get(check.condition), statements[at + 1 :])]

        return self.if_(condition, rest, lambda: [ir.Const(False, ir.Type.BOOL)])[0] if statements else condition

    def _next_span(self, loop: ir.For, position: ir.Value, resume: ir.Value, carried: Values) -> Values:
        """Builds one iteration of the loop over spans: the span that begins at `position`, or else an edge.

        Returns the next `position`, `resume` and carried values. No span begins before `resume`.
        """
        stop, backoff = self.get(loop.stop), self.kernel.threshold(*_BACKOFF_ITERATIONS)
        self.facts.assume_ordered(self.get(loop.start), position)
        self.facts.assume_ordered(position, stop, gap=1)
        span, conditions, body = self._find_span(loop, position, carried)
        length = self.sub(span.limit, span.start)
        is_last = self.and_(self.gt(length, 0), self.eq(span.limit, stop))
        is_usable = self.and_(span.possible, self.or_(self.ge(length, _SHORTEST_SPAN), is_last))

        def inside() -> Values:
            begin, end = conditions.begin, self.max(span.limit, conditions.begin)
            reached, *results = self._run_span(loop, body, begin, end, carried)
            return [reached, self.select(self.lt(reached, end), self.add(reached, backoff), resume), *results]

        def edge() -> Values:
            skipped = self.add(conditions.anchor, self.select(span.possible, ir.Const(1, stop.type), backoff))
            end = self.select(is_usable, self.max(span.start, resume), skipped)
            end = self.select(self.lt(position, end), self.min(end, stop), stop)
            return [end, resume, *self._loop(loop, loop.body, position, end, carried)]

        is_here = self.and_(self.eq(span.start, position), self.le(resume, position))
        return self.if_(self.and_(is_usable, is_here), inside, edge)

    def _loop(self, loop: ir.For, body: ir.Region, start: ir.Value, stop: ir.Value, inits: Values) -> Values:
        """Builds a scalar loop over part of the range of `loop`, and returns its results."""
        return super().rewrite_for(ir.For(loop.counter, start, stop, loop.carried, inits, body))

    def _run_span(self, loop: ir.For, body: SpanBody, start: ir.Value, stop: ir.Value, carried: Values) -> Values:
        """Builds the loops over a span. Returns the first iteration that did not run, and the loop's results there."""
        if isinstance(body, ir.Region):
            return [stop, *self._loop(loop, body, start, stop, carried)]

        def run(schedules: Sequence[ItemSchedule], begin: ir.Value, inits: Values) -> Values:
            schedule, *narrower = schedules
            end = stop if schedule.masked else self.sub(stop, self.and_(self.sub(stop, begin), schedule.items - 1))
            reached, *results = self._steps(loop, body, begin, end, inits, schedule)
            reached = reached if _speculates(body) else end
            if not narrower:
                return [reached, *results]
            rest = self.max(end, self.facts.bounds(begin)[0])
            return self.if_(self.eq(reached, end), lambda: run(narrower, rest, results), lambda: [reached, *results])

        return run(_narrowing_steps(body), start, carried)

    def _steps(
        self, loop: ir.For, vector: VectorBody, start: ir.Value, stop: ir.Value, inits: Values, schedule: ItemSchedule
    ) -> Values:
        limits = self.facts.bounds(start)[0], self.facts.bounds(stop)[1] - 1
        self.new[loop.counter] = counter = ir.Variable(ir.Type.I64, limits)
        carried = [ir.Variable(value.type) for value in (stop, *inits)]
        self.unroll, self.rolled = _UNROLLED_STATEMENTS, loops_to_keep(self.kernel, vector.region, loop.counter)
        with self.inside() as body:
            operands = self.splice(vector.region)
            body.yields = (counter, *map(self._reduced, vector.reductions, carried[1:], operands))
        self.unroll = 0
        return self.emit(ir.For(counter, start, stop, carried, [stop, *inits], body, schedule=schedule)).results

    def _reduced(self, reduction: Reduction, so_far: ir.Value, operand: ir.Value) -> ir.Value:
        """Returns a reduction's value once it has taken the operands of a step."""
        if operand.type is ir.Type.BOOL:
            return self.ne(
                self._reduced(reduction, *(self.convert(each, ir.Type.I32) for each in (so_far, operand))), 0
            )
        if (
            operand.type is ir.Type.I64
            and reduction.kind == "sum"
            and max(map(abs, self.facts.bounds(operand))) < 1 << 24
        ):
            total = LaneReduction("sum", ir.Const(0, ir.Type.I32), self.convert(operand, ir.Type.I32))
            return self.add(so_far, self.convert(self.emit(total), ir.Type.I64))
        return self.emit(LaneReduction(reduction.kind, so_far, operand))
