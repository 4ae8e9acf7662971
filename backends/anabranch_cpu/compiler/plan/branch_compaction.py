"""Branch compaction: defers the few items of a step that take a costly branch, so that they take it in full vectors.

Such an item stops ahead of the branch and joins a worklist. When the span ends, the listed items run from their start.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.idempotence import is_idempotent, writes_outside_item
from anabranch_cpu.compiler.plan_ir import ItemSchedule, LaneCount, WorklistAppend
from anabranch_cpu.processors import Processor

LONGEST_COMPACTED_SPAN = 8192, 150
"""The most items in a span that has a worklist, which bounds the worklist's size."""
_LEAST_CYCLES = 150, 20
"""The least cost of a branch, for one step, that is worth the time to compile another copy of the kernel."""
_CYCLES_TO_APPEND = 8


class CostlyBranch(NamedTuple):
    """A divergent branch that is worth compacting. Its costly side is the one for the outcome `taken_if`."""

    region: ir.Region
    """The region that holds the branch. The item runs nothing after it."""
    branch: ir.If
    taken_if: bool
    most_lanes: int
    """The most items of a step that are deferred. More may as well take the branch at once."""


def find_costly_branch(
    kernel: ir.Kernel,
    fast: ir.Region,
    general: ir.Region,
    column: ir.Value,
    schedule: ItemSchedule,
    processor: Processor,
) -> CostlyBranch | None:
    """Returns the first branch of the fast path that is worth compacting and that an item may restart from."""
    uniformity, region, may_restart = codegen.Uniformity(fast, {column: 1}), fast, is_idempotent(fast)

    def cycles(part: ir.Region, assumed: codegen.Uniformity = uniformity) -> float:
        return cost_model.lockstep_cycles(
            part, assumed, schedule.lanes, processor
        ) - schedule.lanes * cost_model.atomic_cycles(part)

    pending = list(fast.statements)
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, ir.If) and uniformity.diverges(statement) and not statement.unlikely:
            saved, taken_if = max((cycles(statement.then), True), (cycles(statement.otherwise), False))
            if saved * schedule.parts >= kernel.threshold(*_LEAST_CYCLES) and 3 * saved >= 2 * cycles(fast):
                deferred_cycles = (
                    cycles(general, codegen.Uniformity(general, {column: None})) / schedule.lanes + _CYCLES_TO_APPEND
                )
                most_lanes = min(int(saved * schedule.parts / deferred_cycles / 1.5), schedule.items // 2)
                return CostlyBranch(region, statement, taken_if, most_lanes) if most_lanes >= 2 else None
        elif isinstance(statement, ir.If) and not (pending or statement.otherwise.statements or statement.unlikely):
            region, pending = statement.then, list(statement.then.statements)  # a span-invariant guard
            continue
        if not may_restart and writes_outside_item(statement):
            return None
    return None


class Worklist:
    """The deferred items of one span, kept in scratch memory as their distances from its `start`."""

    def __init__(self, builder: codegen.Simplifier, start: ir.Value, schedule: ItemSchedule) -> None:
        self._b, self._start, self._schedule = builder, start, schedule
        # A last step that overlaps the one before may list some items twice.
        size = 1 + builder.kernel.threshold(*LONGEST_COMPACTED_SPAN) + 2 * schedule.items
        self._list = builder.allocate(ir.Space.SHARED, ir.Type.I32, size, "waiting")
        builder.store(self._list, ir.Const(0, ir.Type.I64), 0)

    def divert(self, costly: CostlyBranch, column: ir.Value) -> None:
        """Changes the fast path in place, to defer items. They are appended last, so a bailout lists nothing."""
        b, statements = ir.Builder(), costly.region.statements
        position = statements.index(costly.branch)
        b.where = costly.branch.where
        takes = costly.branch.condition if costly.taken_if else b.not_(costly.branch.condition)
        is_deferred = b.and_(takes, b.le(b.emit(LaneCount(takes)), costly.most_lanes))
        b.emit(ir.If(b.not_(is_deferred), ir.Region(statements[position:]), ir.Region()))
        b.where = None
        b.emit(WorklistAppend(self._list, b.convert(b.sub(column, self._start), ir.Type.I32), is_deferred))
        statements[position:] = b.current.statements

    def run(self, end: ir.Value, run_item: Callable[[ir.Value], object]) -> None:
        """Builds the item loop that runs the listed items."""
        b, counter = self._b, ir.Variable(ir.Type.I64, (0, self._list.size - 2))
        with b.inside() as body:
            item = b.add(self._start, b.convert(b.load(self._list, b.add(counter, 1)), ir.Type.I64))
            # The clamp changes nothing, and tells the range analysis what it cannot see.
            run_item(b.max(b.min(item, b.sub(end, 1)), 0))
        length = b.convert(b.load(self._list, ir.Const(0, ir.Type.I64)), ir.Type.I64)
        schedule = ItemSchedule(self._schedule.lanes, min(self._schedule.parts, 2), masked=True, is_main=False)
        b.emit(ir.For(counter, ir.Const(0, ir.Type.I64), length, (), (), body, schedule=schedule))
