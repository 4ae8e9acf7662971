"""Makes the body with which a step runs several iterations of a loop, if that gives what running them in turn does.

A fault must leave the stores of earlier iterations made, and those of later ones not. So this body never faults: its
checks are proved, or are speculated on ahead of its first store.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.check_elimination.fast_path import build_fast_path
from anabranch_cpu.compiler.plan.check_elimination.interior import InteriorAnalysis
from anabranch_cpu.compiler.plan.check_elimination.span import TRUE, SpanConditions
from anabranch_cpu.compiler.plan.check_elimination.speculation import speculate
from anabranch_cpu.compiler.plan.idempotence import writes_outside_item
from anabranch_cpu.compiler.plan.inner_loops.dependences import require_independent
from anabranch_cpu.compiler.plan.inner_loops.reductions import Reduction, find_reductions
from anabranch_cpu.compiler.plan_ir import ItemSchedule, SpeculativeCheck, trip_count
from anabranch_cpu.processors import Processor

_UNROLLED_STATEMENTS = 200
_LARGEST_WITH_FOUR_PARTS = 12


class VectorBody(NamedTuple):
    """A loop's body for lanes, which is valid within a span. It yields an operand for each of the `reductions`."""

    region: ir.Region
    schedule: ItemSchedule
    reductions: Sequence[Reduction]
    entry: Sequence[ir.Statement]
    """The speculative checks that are the same in every iteration, with what they need. A span must pass them first."""


def vector_body(
    loop: ir.For, conditions: SpanConditions, carried: Sequence[ir.Value], processor: Processor
) -> VectorBody | None:
    """Returns a loop's body for lanes, or None if it has none. `carried` are its values as the span begins."""
    reductions, kernel = find_reductions(loop), conditions.builder.kernel
    if reductions is None or any(type(statement) is ir.Atomic for statement in loop.body.walk()):
        return None
    body = _OperandBuilder(kernel, loop, reductions).copy_of(loop.body)
    codegen.remove_dead_code(body)
    analysis = InteriorAnalysis(conditions, body, loop.counter)
    fast = build_fast_path(kernel, body, loop.counter, analysis.rewrites)
    if _stops_after_writing(fast):
        _sink_writes(fast)
    fast = speculate(kernel, fast, repeats_stores=False)
    codegen.remove_dead_code(fast)
    if _stops_after_writing(fast):
        return None
    entry = _take_invariant_checks(fast, loop.counter)
    schedule = cost_model.choose_schedule(fast, loop.counter, processor, trip_count(loop) or 0)
    if reductions and schedule.lanes <= 16 and sum(1 for _ in fast.walk()) <= _LARGEST_WITH_FOUR_PARTS:
        schedule = schedule._replace(parts=4)  # Each step ends by combining its lanes.
    if schedule.lanes == 1 or not require_independent(analysis, body, loop.counter, schedule.items):
        return None
    for reduction, value in zip(reductions, carried, strict=True):
        if reduction.compared:
            conditions.require(_has_one_place(conditions.builder, value), TRUE)
    return VectorBody(fast, schedule._replace(is_inner=True), reductions, entry)


def _has_one_place(b: ir.Builder, number: ir.Value) -> ir.Value:
    """Returns whether a float is neither NaN nor -0.0. Among the rest, no order changes a minimum or a maximum."""
    word = ir.Type.I32 if number.type is ir.Type.F32 else ir.Type.I64
    return b.and_(b.eq(number, number), b.ne(b.bitcast(number, word), word.lowest))


class _OperandBuilder(codegen.Simplifier):
    """Copies a loop's body with an identity for each carried value, so that it yields the reductions' operands."""

    def __init__(self, kernel: ir.Kernel, loop: ir.For, reductions: Sequence[Reduction]) -> None:
        super().__init__(kernel)
        self.bind(loop.carried, [reduction.identity for reduction in reductions])
        self._compared = {select: operand for each in reductions for select, operand in each.compared.items()}

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old in self._compared:
            self.emit(SpeculativeCheck(_has_one_place(self, self.get(self._compared[old]))))
        return super().rewrite_op(old)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        # The stores of a short loop, such as that over a pixel's channels, are easier to tell apart once it is gone.
        self.unroll = _UNROLLED_STATEMENTS if writes_outside_item(old) else 0
        return super().rewrite_for(old)


def _stops_after_writing(region: ir.Region) -> bool:
    """Whether a check may come after a store."""
    has_written = False
    for statement in region.walk():
        if has_written and statement.effects.stops:
            return True
        has_written |= not isinstance(statement, ir.If) and writes_outside_item(statement)
    return False


def _take_invariant_checks(region: ir.Region, counter: ir.Value) -> list[ir.Statement]:
    """Removes the checks that do not depend on the iteration, and returns them after the statements that they need."""
    effects, varying, taken, is_guarded = region.effects(), {counter}, ir.Region(), False
    for statement in region.statements:
        is_safe = isinstance(statement, ir.Load) and not (is_guarded or effects.may_change(statement.memory))
        if (is_safe or isinstance(statement, ir.Op | SpeculativeCheck)) and varying.isdisjoint(statement.args):
            taken.statements.append(statement)
        else:
            varying.update(statement.defines())
            is_guarded |= ir.Region([statement]).effects().stops
    codegen.remove_dead_code(taken)
    region.statements = [s for s in region.statements if not (isinstance(s, ir.Check) and s in taken.statements)]
    return taken.statements


def _sink_writes(region: ir.Region) -> None:
    """Moves the statements that write to the end of a region, if nothing that they pass depends on them."""
    kept, sunk = ir.Region(), ir.Region()
    for statement in region.statements:
        effects = ir.Region([statement]).effects()
        if effects.writes and statement.regions and (effects.stops or statement.defines()):
            return
        if not effects.writes and any(map(sunk.effects().may_change, effects.reads or ())):
            return
        (sunk if effects.writes else kept).statements.append(statement)
    region.statements = kept.statements + sunk.statements
