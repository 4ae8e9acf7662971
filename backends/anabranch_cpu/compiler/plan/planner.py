"""The pass "plan": builds the outer loops with which one thread walks its range of items or groups."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cache_blocking, cost_model
from anabranch_cpu.compiler.plan.contractions.blocking import choose_blocking
from anabranch_cpu.compiler.plan.counted_loops import counted_loop, strip_mined
from anabranch_cpu.compiler.plan.deferred_atomics import deferrable_atomics
from anabranch_cpu.compiler.plan.flatten import flatten_short_rows, join_packed_rows
from anabranch_cpu.compiler.plan.group_loops import GroupBuilder
from anabranch_cpu.compiler.plan.plan_builder import PlanBuilder
from anabranch_cpu.compiler.plan.ragged_rows.builder import row_builder
from anabranch_cpu.compiler.plan.row_loops import RowBuilder
from anabranch_cpu.compiler.plan_ir import ItemCheck, Plan
from anabranch_cpu.processors import Processor


def plan(kernel: ir.Kernel, processor: Processor) -> Plan:
    """Returns the plan of a kernel."""
    kernel = _PlanNodeRewriter(kernel).run()
    blocking = choose_blocking(kernel, processor)
    kernel, merged = (kernel, 1) if blocking else flatten_short_rows(kernel)
    begin, end = (ir.Field(name, ir.Type.I64, (0, ir.Type.I64.highest)) for name in ("begin", "end"))
    cost = cost_model.item_picoseconds(kernel.body)
    if kernel.group is None:
        builder = PlanBuilder(kernel)
        builder.splice(_hoist_launch_invariants(kernel.body))
        extents = [*kernel.grid[:-1], builder.mul(kernel.grid[-1], merged)]
        extents = extents if blocking or merged > 1 else join_packed_rows(builder, extents)
        row = row_builder(builder, kernel.body, kernel.index[-1], processor)
        columns = cache_blocking.block_columns(builder, kernel, extents[-1]) if kernel.optimise else None
        if blocking:
            blocking.build(builder, begin, end, lambda: _walk(row, extents, begin, end, columns))
        else:
            _walk(row, extents, begin, end, columns)
        granule = row.granule
    else:
        builder = GroupBuilder(kernel, processor)
        builder.build(begin, end)
        granule, cost = 1, cost * math.prod(kernel.group)
    codegen.remove_dead_code(builder.current)
    parts = {field.name: getattr(kernel, field.name) for field in dataclasses.fields(kernel)}
    parts.update(body=builder.current, memories=tuple(builder.memories), fields=(*kernel.fields, begin, end))
    return Plan(**parts, granule=granule, cost=cost)


class _PlanNodeRewriter(codegen.Rewriter):
    """Copies a kernel, and makes each check an `ItemCheck`, and each atomic a `DeferredAtomic` if it may be one."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._deferred = deferrable_atomics(kernel)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def rewrite_effect(self, old: ir.Statement) -> None:
        super().rewrite_effect(
            ItemCheck(old, self.kernel.index) if isinstance(old, ir.Check) else self._deferred.get(old, old)
        )


def _hoist_launch_invariants(body: ir.Region) -> ir.Region:
    """Removes and returns the operations on parameters alone, such as `int(3 * sigma)`.

    Computed ahead of the items, they can take part in the conditions of a span.
    """
    taken: dict[ir.Statement | ir.Value, None] = {}

    def take(region: ir.Region) -> None:
        for statement in region.statements:
            is_launch_invariant = all(isinstance(arg, ir.Const | ir.Field) or arg in taken for arg in statement.args)
            if is_launch_invariant and isinstance(statement, ir.Op):
                taken[statement] = None
            for inner in statement.regions:
                take(inner)
        region.statements = [statement for statement in region.statements if statement not in taken]

    take(body)
    return ir.Region([op for op in taken if isinstance(op, ir.Op)])


def _walk(
    row: RowBuilder, extents: Sequence[ir.Value], begin: ir.Value, end: ir.Value, columns: ir.Value | None
) -> None:
    """Builds the loops over the items `begin <= n < end` of a slab that has these last extents of the grid.

    `columns` is the width of a cache block, or None to walk whole rows.
    """
    b = row.b
    if len(extents) == 1:
        row.build(*(b.min(b.max(limit, 0), extents[0]) for limit in (begin, end)))
        return
    size = b.max(functools.reduce(b.mul, extents[1:]), 1)
    first = b.op(ir.Opcode.FLOORDIV, b.max(begin, 0), size)
    stop = b.min(b.add(b.op(ir.Opcode.FLOORDIV, b.max(b.sub(end, 1), 0), size), 1), extents[0])
    if len(extents) > 2 or columns is None:
        with counted_loop(b, first, stop) as counter:
            b.new[b.kernel.index[-len(extents)]] = counter
            before = b.mul(counter, size)
            _walk(row, extents[1:], b.sub(begin, before), b.sub(end, before), columns)
        return
    # A range within one row must not walk the blocks of the rest of that row, which may be very long.
    is_one_row, before = b.eq(b.sub(stop, first), 1), b.mul(first, size)
    leftmost = b.select(is_one_row, b.max(b.sub(begin, before), 0), 0)
    rightmost = b.select(is_one_row, b.min(b.sub(end, before), extents[1]), extents[1])
    with (
        strip_mined(b, first, stop, b.kernel.threshold(*cache_blocking.BLOCK_ROWS)) as (top, bottom),
        strip_mined(b, leftmost, rightmost, columns) as (left, right),
        counted_loop(b, top, bottom) as counter,
    ):
        b.new[b.kernel.index[-2]] = counter
        before = b.mul(counter, size)
        _walk(row, extents[1:], b.max(b.sub(begin, before), left), b.min(b.sub(end, before), right), columns)
