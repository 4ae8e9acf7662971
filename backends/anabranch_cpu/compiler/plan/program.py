"""The whole of one call: a walk over a range of items or groups."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import costs
from anabranch_cpu.compiler.plan.flatten import flatten_short_rows
from anabranch_cpu.compiler.plan.groups import GroupBuilder
from anabranch_cpu.compiler.plan.rows import Row
from anabranch_cpu.processors import Processor


class Program(NamedTuple):
    """`kernel` runs the units `begin <= n < end`. It uses no coordinate, and its checks end with the item's index."""

    kernel: ir.Kernel
    begin: ir.Value
    end: ir.Value
    granule: int
    cost: int


def plan(kernel: ir.Kernel, processor: Processor) -> Program:
    kernel, merged = flatten_short_rows(_WithItems(kernel).run())
    begin, end = (ir.Variable(ir.Type.I64, (0, ir.Type.I64.highest)) for _ in range(2))
    cost = costs.item_picoseconds(kernel.body)
    if kernel.group is None:
        builder = codegen.Simplifier(kernel)
        row = Row(builder, kernel.body, kernel.index[-1], processor)
        _build_rows(builder, row, builder.mul(kernel.grid[-1], merged), begin, end)
        granule = row.steps.items
    else:
        builder = GroupBuilder(kernel, processor)
        builder.build(begin, end)
        granule, cost = 1, cost * math.prod(kernel.group)
    codegen.remove_dead_code(builder.current)
    planned = dataclasses.replace(kernel, body=builder.current, memories=tuple(builder.memories))
    return Program(planned, begin, end, granule, cost)


class _WithItems(codegen.Rewriter):
    def rewrite_effect(self, old: ir.Statement) -> None:
        item = self.kernel.index if isinstance(old, ir.Check) else ()
        self.clone(old, self.get_all(old.args) + item)


def _build_rows(b: codegen.Simplifier, row: Row, width: ir.Value, begin: ir.Value, end: ir.Value) -> None:
    kernel = b.kernel
    if kernel.ndim == 1:
        row.build(b.min(begin, width), b.min(end, width))
        return

    def run_row(number: ir.Value) -> Sequence[ir.Value]:
        outer = [number]
        if kernel.ndim == 3:
            outer = [b.op(opcode, number, kernel.grid[1]) for opcode in (ir.Opcode.FLOORDIV, ir.Opcode.MOD)]
        # The clamps change nothing, and tell the range analysis what it cannot see.
        b.bind(kernel.index[:-1], [b.min(at, b.sub(extent, 1)) for at, extent in zip(outer, kernel.grid, strict=False)])
        before = b.mul(number, width)
        row.build(*(b.min(b.max(b.sub(limit, before), 0), width) for limit in (begin, end)))
        return ()

    first = b.op(ir.Opcode.FLOORDIV, begin, width)
    last = b.op(ir.Opcode.FLOORDIV, b.sub(end, 1), width)
    counter = ir.Variable(ir.Type.I64, (0, ir.Type.I64.highest))
    b.emit(ir.For(counter, first, b.add(last, 1), (), (), b.region(run_row, counter)))
