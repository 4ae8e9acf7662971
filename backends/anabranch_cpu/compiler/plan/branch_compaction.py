"""Puts off the few items of a step that would take a costly branch, so that they can take it together in full vectors.

Such an item stops ahead of the branch and joins a list. When the span ends, the listed items run from their start.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.check_elimination.speculation import may_run_twice, writes_outside_item
from anabranch_cpu.compiler.plan_ir import Append, Headcount, Steps
from anabranch_cpu.processors import Processor

LONGEST_SPAN = 8192, 150
"""Spans are cut to this many items, so that the list has a size."""
_LEAST_CYCLES = 150, 20
"""A branch that costs a step less than this is not worth the time to compile another copy of the kernel."""
_CYCLES_TO_LIST = 8


class CostlyBranch(NamedTuple):
    region: ir.Region
    """It holds the branch, and nothing of the item comes after it."""
    branch: ir.If
    taken_if: bool
    few: int
    """With more of a step's items than this on the costly side, they may as well take it there and then."""


def find_costly_branch(
    kernel: ir.Kernel, fast: ir.Region, general: ir.Region, lane: ir.Value, steps: Steps, processor: Processor
) -> CostlyBranch | None:
    lanes, region, may_restart = codegen.Uniformity(fast, {lane: 1}), fast, may_run_twice(fast)

    def cycles(part: ir.Region, uniformity: codegen.Uniformity = lanes) -> float:
        return cost_model.lockstep_cycles(
            part, uniformity, steps.lanes, processor
        ) - steps.lanes * cost_model.atomic_cycles(part)

    pending = list(fast.statements)
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, ir.If) and lanes.diverges(statement) and not statement.unlikely:
            spared, taken_if = max((cycles(statement.then), True), (cycles(statement.otherwise), False))
            if spared * steps.parts >= kernel.threshold(*_LEAST_CYCLES) and 3 * spared >= 2 * cycles(fast):
                alone = cycles(general, codegen.Uniformity(general, {lane: None})) / steps.lanes + _CYCLES_TO_LIST
                few = min(int(spared * steps.parts / alone / 1.5), steps.items // 2)
                return CostlyBranch(region, statement, taken_if, few) if few >= 2 else None
        elif isinstance(statement, ir.If) and not (pending or statement.otherwise.statements or statement.unlikely):
            region, pending = statement.then, list(statement.then.statements)  # a guard that the plan has settled
            continue
        if not may_restart and writes_outside_item(statement):
            return None
    return None


class WaitingList:
    """The items of one span that were put off, as their distances from its `start`."""

    def __init__(self, builder: codegen.Simplifier, start: ir.Value, steps: Steps) -> None:
        self._b, self._start, self._steps = builder, start, steps
        # A last step that overlaps the one before may list some items twice.
        size = 1 + builder.kernel.threshold(*LONGEST_SPAN) + 2 * steps.items
        self._list = builder.allocate(ir.Space.SHARED, ir.Type.I32, size, "waiting")
        builder.store(self._list, ir.Const(0, ir.Type.I64), 0)

    def divert(self, costly: CostlyBranch, lane: ir.Value) -> None:
        """Change the fast path in place. The listing comes last, so that a step which is given up lists nothing."""
        b, statements = ir.Builder(), costly.region.statements
        position = statements.index(costly.branch)
        b.where = costly.branch.where
        takes = costly.branch.condition if costly.taken_if else b.not_(costly.branch.condition)
        waits = b.and_(takes, b.le(b.emit(Headcount(takes)), costly.few))
        b.emit(ir.If(b.not_(waits), ir.Region(statements[position:]), ir.Region()))
        b.where = None
        b.emit(Append(self._list, b.convert(b.sub(lane, self._start), ir.Type.I32), waits))
        statements[position:] = b.current.statements

    def run(self, end: ir.Value, run_item: Callable[[ir.Value], object]) -> None:
        b, counter = self._b, ir.Variable(ir.Type.I64, (0, self._list.size - 2))
        with b.inside() as body:
            item = b.add(self._start, b.convert(b.load(self._list, b.add(counter, 1)), ir.Type.I64))
            # The clamp changes nothing, and tells the range analysis what it cannot see.
            run_item(b.max(b.min(item, b.sub(end, 1)), 0))
        length = b.convert(b.load(self._list, ir.Const(0, ir.Type.I64)), ir.Type.I64)
        steps = Steps(self._steps.lanes, min(self._steps.parts, 2), masked=True, is_main=False)
        b.emit(ir.For(counter, ir.Const(0, ir.Type.I64), length, (), (), body, schedule=steps))
