"""Builds the loops over a range of groups, and over the items of each.

A group runs on one thread, a parallel region at a time, so a barrier costs nothing.
"""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.barrier_fission import BarrierFission, ParallelRegion
from anabranch_cpu.compiler.plan.plan_builder import PlanBuilder
from anabranch_cpu.compiler.plan.row_loops import RowBuilder
from anabranch_cpu.compiler.plan_ir import GroupSchedule
from anabranch_cpu.processors import Processor


class GroupBuilder(PlanBuilder):
    """Builds the plan of a kernel that has groups."""

    def __init__(self, kernel: ir.Kernel, processor: Processor) -> None:
        super().__init__(kernel)
        self.processor = processor
        self.shape = kernel.group or ()

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        """Builds the loop over the groups `begin <= n < end`."""
        fission = BarrierFission(self.kernel, self.processor.vector_bytes)
        group_code = fission.split()
        self.memories = fission.memories
        number = ir.Variable(ir.Type.I64, (0, ir.Type.I64.highest))
        with self.inside() as body:
            self._locate(number)
            self.splice(group_code)
        self.emit(ir.For(number, begin, end, (), (), body, schedule=GroupSchedule(self.shape)))

    def _locate(self, number: ir.Value) -> None:
        """Defines the group's coordinates from its row-major number."""
        for axis in reversed(range(self.kernel.ndim)):
            count = self.max(self.op(ir.Opcode.FLOORDIV, self.kernel.grid[axis], self.shape[axis]), 1)
            # On the first axis the minimum changes nothing, and tells the range analysis what it cannot see.
            place = self.op(ir.Opcode.MOD, number, count) if axis else self.min(number, self.sub(count, 1))
            self.new[self.kernel.group_index[axis]] = place
            number = self.op(ir.Opcode.FLOORDIV, number, count)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ParallelRegion):
            super().rewrite_effect(old)
            return
        codegen.remove_dead_code(old.body)
        if old.body.statements:
            self._item_loops(old.body, axis=0)

    def _item_loops(self, body: ir.Region, axis: int) -> None:
        """Builds the loops that run a parallel region, from `axis` inwards. The last axis is a row."""
        local, size = self.kernel.local_index[axis], self.shape[axis]
        zero, stop = ir.Const(0, ir.Type.I64), ir.Const(size, ir.Type.I64)
        if axis == self.kernel.ndim - 1:
            RowBuilder(self, body, local, self.processor, size).build(zero, stop)
            return
        counter = ir.Variable(ir.Type.I64, (0, size - 1))
        with self.inside() as rows:
            self.new[local] = counter
            self._item_loops(body, axis + 1)
        self.emit(ir.For(counter, zero, stop, (), (), rows))
