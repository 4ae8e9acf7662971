"""Gathers the conditions under which a stretch of one row may take the fast path."""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import codegen, ir

TRUE = ir.Const(True, ir.Type.BOOL)


class Span(NamedTuple):
    """If `possible`, every condition holds for the items `start <= j < limit`."""

    possible: ir.Value
    start: ir.Value
    limit: ir.Value


class Conditions:
    """Each condition comes with a `path`, a bool that is false if no item of the span gets to where it matters."""

    def __init__(self, builder: codegen.Simplifier, anchor: ir.Value, end: ir.Value) -> None:
        self.builder = builder
        self.anchor = anchor
        """The first item that is still to run. Where there is a choice, the span is made to suit it."""
        self._end = end
        self._flags: dict[ir.Value, None] = {}
        self._starts: dict[ir.Value, None] = {}
        self._limits: dict[ir.Value, None] = {}

    def require(self, holds: ir.Value, path: ir.Value) -> None:
        self._flags[self.builder.or_(self.builder.not_(path), holds)] = None

    def require_not_negative(self, slope: int, rest: ir.Value, path: ir.Value) -> None:
        """Keep to the items for which `slope * j + rest >= 0`."""
        b = self.builder
        if slope == 0:
            self.require(b.ge(rest, 0), path)
            return
        crossing = b.op(ir.Opcode.FLOORDIV, rest, abs(slope))
        if slope > 0:
            self._starts[b.select(path, b.neg(crossing), 0)] = None
        else:
            self._limits[b.select(path, b.add(crossing, 1), ir.Type.I64.highest)] = None

    def span(self) -> Span:
        b = self.builder
        # What does not depend on the anchor is combined first, so that it can be hoisted out of the row.
        moving: set[ir.Value] = {self.anchor}
        for statement in b.current.statements:
            if isinstance(statement, ir.Op) and not moving.isdisjoint(statement.args):
                moving.add(statement)

        def combined(opcode: ir.Opcode, values: dict[ir.Value, None], total: ir.Value) -> ir.Value:
            for value in sorted(values, key=moving.__contains__):
                total = b.op(opcode, total, value)
            return total

        return Span(
            combined(ir.Opcode.AND, self._flags, TRUE),
            combined(ir.Opcode.MAX, self._starts, ir.Const(0, ir.Type.I64)),
            b.min(combined(ir.Opcode.MIN, self._limits, ir.Const(ir.Type.I64.highest, ir.Type.I64)), self._end),
        )
