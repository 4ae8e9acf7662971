"""Chooses the loops whose iterations are the lanes when items run one by one, and says what an item then costs."""

from __future__ import annotations

import dataclasses

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.cache_blocking import lane_strides
from anabranch_cpu.compiler.plan.inner_loops.builder import InnerLoopBuilder, is_long_loop, span_conditions
from anabranch_cpu.compiler.plan.inner_loops.fission import split_into_stages
from anabranch_cpu.compiler.plan.inner_loops.lone_body import LoneBodyBuilder, may_run_alone
from anabranch_cpu.compiler.plan.inner_loops.vector_body import vector_body
from anabranch_cpu.compiler.plan.plan_builder import PlanBuilder
from anabranch_cpu.compiler.plan.slicing import defined_in
from anabranch_cpu.compiler.plan_ir import has_small_stride, trip_count
from anabranch_cpu.processors import Processor

_SPAN_CYCLES = 12
"""The cost of finding a span, and of entering and leaving its loops."""
_MISPREDICTED_CYCLES = 18
_ORDERED_CYCLES = 2
"""The cost of adding one lane to a sum of floats, which waits for the lane before."""
_EXTRACTED_CYCLES = 1.5
"""The work of taking one lane out of its vector and adding it, which other sums cannot hide."""
_LONG = 8
"""How many times longer than others a loop is taken to be if the launch gives its length, as a short row's is not."""


def walks_memory(body: ir.Region, column: ir.Value, kernel: ir.Kernel) -> bool:
    """Whether a long loop has an access that is a gather or a scatter if the items are the lanes."""
    loops = [statement for statement in body.walk() if is_long_loop(statement, kernel)]
    if not loops or not may_run_alone(kernel, body):
        return False
    uniformity = codegen.Uniformity(body, {column: 1})
    accesses = (s for s in ir.Region(loops).walk() if isinstance(s, ir.Load | ir.Store))
    return not all(has_small_stride(access, uniformity.stride(access.index)) for access in accesses)


class LoneItem:
    """The best way to run one item by itself."""

    def __init__(self, kernel: ir.Kernel, body: ir.Region, processor: Processor) -> None:
        self._kernel = kernel
        self._original = body
        self._processor = processor
        self._copier = LoneBodyBuilder(kernel)
        self._body = self._copier.copy_of(body)
        statements = list(self._body.walk())
        data = dict[ir.Value, None]((load, None) for load in statements if isinstance(load, ir.Load))
        self._from_data = codegen.Uniformity(ir.Region([op for op in statements if isinstance(op, ir.Op)]), data)
        self._serial: set[ir.For] = set()
        """The loops that take as long as their sums do, even as lanes."""
        saving, self.loops = self._best(self._body)
        """The loops whose iterations are the lanes."""
        self.cycles = cost_model.scalar_cycles(body) - saving

    def build(self, memories: list[ir.Memory]) -> ir.Region:
        """Returns the item's body, and adds the memory that it needs."""
        memories += self._copier.copies.values()
        kernel = dataclasses.replace(self._kernel, memories=tuple(memories))
        return InnerLoopBuilder(kernel, self._processor, self.loops).copy_of(self._body)

    def stages(self, b: codegen.Rewriter, column: ir.Value, first: ir.Value) -> list[ir.Region]:
        """Returns the body's stages for a block that begins at the item `first`, or none if it is best whole."""

        def gains(statement: ir.Statement) -> bool | None:
            loops = {inner for inner in ir.Region([statement]).walk() if is_long_loop(inner, self._kernel)}
            return not loops.isdisjoint(self.loops - self._serial) if loops else None

        if not self._copier.copies.keys().isdisjoint(self._original.effects().writes or ()):
            return []
        return split_into_stages(b, self._body, lambda stage: stage.sub(column, first), gains)

    def lengths_in_doubt(self, fast: ir.Region, column: ir.Value) -> ir.Region | None:
        """Returns code that yields an item's trip count for each chosen loop, if those may well be very short.

        The row of an array is not, or its stride would be a constant. An argument, such as a window's size, may be.
        """
        along = codegen.Uniformity(fast, {column: 1})
        indices = [access.index for access in fast.walk() if isinstance(access, ir.Access)]
        if any(stride.bounds for index in indices for stride in lane_strides(index, along)):
            return None
        statements = [statement for statement in self._body.walk() if isinstance(statement, ir.Op | ir.For)]
        loops = [loop for loop in statements if isinstance(loop, ir.For) and loop in self.loops]
        b = codegen.Rewriter(self._kernel)
        b.splice(ir.Region([op for op in statements if isinstance(op, ir.Op)]))
        b.current.yields = tuple(b.sub(b.get(loop.stop), b.get(loop.start)) for loop in loops)
        codegen.remove_dead_code(b.current)
        inner = defined_in(*self._body.statements)
        is_known = all(inner.isdisjoint(op.args) for op in b.current.statements)
        return b.current if is_known and None in map(trip_count, loops) else None

    def _best(self, region: ir.Region) -> tuple[float, set[ir.For]]:
        """Returns the most cycles that lanes can save in a region, and the loops to choose for that."""
        total, chosen = 0.0, set[ir.For]()
        for statement in region.statements:
            for inner in statement.regions:
                saving, loops = self._best(inner)
                saving *= cost_model.repeats(statement, inner)
                if isinstance(statement, ir.For) and (own := self._saving(statement)) > saving:
                    saving, loops = own, {statement}
                total, chosen = total + saving, chosen | loops
        return total, chosen

    def _saving(self, loop: ir.For) -> float:
        """Returns the cycles that a loop saves if its iterations are the lanes."""
        if not is_long_loop(loop, self._kernel):
            return 0
        b = PlanBuilder(self._kernel)
        conditions = span_conditions(b, loop.start, loop.stop)
        vector = vector_body(loop, conditions, loop.inits, self._processor)
        if vector is None or b.facts.truth(conditions.span().possible) is False:
            return 0
        lanes, count = vector.schedule.lanes, cost_model.repeats(loop, loop.body)
        each = cost_model.vector_cycles(vector.region, loop.counter, lanes, self._processor)
        if self._kernel.math != "fast" and (ordered := sum(reduction.is_ordered for reduction in vector.reductions)):
            self._serial.update([loop] * (each < _ORDERED_CYCLES * lanes / 2))
            each = max(each + _EXTRACTED_CYCLES * ordered * lanes, _ORDERED_CYCLES * lanes)
        is_long = trip_count(loop) is None and all(map(self._from_data.is_uniform, (loop.start, loop.stop)))
        ends = (_SPAN_CYCLES + each / 2) / (_LONG if is_long else 1)
        if is_long or trip_count(loop) is not None:
            return count * (cost_model.scalar_cycles(loop.body) - each / lanes) - ends
        # A ragged row mispredicts the end of each of its loops. Scalar code has one, and speculates as the lanes do.
        return count * (cost_model.scalar_cycles(vector.region) - each / lanes) - 2 * ends - _MISPREDICTED_CYCLES
