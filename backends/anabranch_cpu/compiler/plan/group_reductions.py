"""Builds the group operations (`sum`, `min`, `max` and `cumsum`) on an array that holds each item's operand."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.plan_ir import ItemSchedule


def combine(b: ir.Builder, kind: ir.CollectiveKind, memory: ir.Memory, vector_bytes: int) -> None:
    """Builds code that leaves the running sums in `memory`, or else the group's result in its first element."""
    if kind == "cumsum":

        def accumulate(at: ir.Value, total: ir.Value) -> list[ir.Value]:
            return [b.store(memory, at, b.add(total, b.load(memory, at))).value]

        b.for_(1, memory.size, accumulate, [b.load(memory, 0)])
        return
    size = memory.size
    while size > 1:
        pairs, size = size // 2, size - size // 2
        lanes = min(vector_bytes // memory.element.nbytes, 1 << pairs.bit_length() - 1)
        at = ir.Variable(ir.Type.I64)
        with b.inside() as body:
            b.store(memory, at, _combined(b, kind, b.load(memory, at), b.load(memory, b.add(at, size))))
        limits = ir.Const(0, ir.Type.I64), ir.Const(pairs, ir.Type.I64)
        b.emit(ir.For(at, *limits, (), (), body, schedule=ItemSchedule(lanes, masked=pairs % lanes != 0)))


def _combined(b: ir.Builder, kind: ir.CollectiveKind, one: ir.Value, other: ir.Value) -> ir.Value:
    if kind == "sum":
        return b.add(one, other)
    wins = b.lt(one, other) if kind == "min" else b.gt(one, other)
    return b.select(b.or_(wins, b.ne(one, one)), one, other)
