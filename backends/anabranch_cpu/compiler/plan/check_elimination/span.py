"""Solves the conditions of the fast path for a *span*: the range of one row's items that may take it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from anabranch.spi import codegen, ir

TRUE = ir.Const(True, ir.Type.BOOL)


class Span(NamedTuple):
    """The solution, as IR values. If `possible`, every condition holds for the items `start <= j < limit`."""

    possible: ir.Value
    start: ir.Value
    limit: ir.Value


class _Inequality(NamedTuple):
    """The condition `slope * j + rest >= 0` on the column `j`, which is needed only if `path` holds."""

    slope: int
    rest: ir.Value
    path: ir.Value


class SpanConditions:
    """Collects the conditions that the fast path relies on, among the items `begin <= j < end`.

    Each comes with a `path`: a bool that is false if no item of the span reaches the statement that needs the
    condition.
    """

    def __init__(self, builder: codegen.Simplifier, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> None:
        self.builder = builder
        self.begin = begin
        self.anchor = anchor
        """One of the items from `begin` to `end`. Where there is a choice, the span is made to hold it."""
        self.end = end
        self._flags: dict[ir.Value, None] = {}
        self._tightest: dict[Hashable, tuple[int, _Inequality]] = {}

    def require(self, holds: ir.Value, path: ir.Value) -> None:
        """Adds a condition that is the same for every item."""
        self._flags[self.builder.or_(self.builder.not_(path), holds)] = None

    def require_not_negative(self, slope: int, rest: ir.Value, path: ir.Value) -> None:
        """Adds the condition `slope * j + rest >= 0`. Of two that differ by a constant, the tighter is kept."""
        terms, constant = self.builder.facts.sum(rest)
        key = slope, frozenset(terms.items()), path
        if key not in self._tightest or constant < self._tightest[key][0]:
            self._tightest[key] = constant, _Inequality(slope, rest, path)

    def span(self) -> Span:
        """Builds the code that solves the conditions."""
        b, starts, limits = self.builder, [], []
        floor = ir.Const(min(b.facts.bounds(self.begin)[0], 0), ir.Type.I64)
        for _, (slope, rest, path) in self._tightest.values():
            if slope == 0:
                self.require(b.ge(rest, 0), path)
                continue
            crossing = b.op(ir.Opcode.FLOORDIV, rest, abs(slope))
            if slope > 0:
                starts.append(b.select(path, b.neg(crossing), floor))
            else:
                limits.append(b.select(path, b.add(crossing, 1), self.end))
        # What does not depend on the anchor is combined first, so that it can be hoisted out of the row.
        moving: set[ir.Value] = {self.begin, self.anchor}
        for statement in b.current.statements:
            if isinstance(statement, ir.Op) and not moving.isdisjoint(statement.args):
                moving.add(statement)

        def combined(opcode: ir.Opcode, values: Iterable[ir.Value], total: ir.Value) -> ir.Value:
            for value in sorted(values, key=moving.__contains__):
                total = b.op(opcode, total, value)
            return total

        return Span(
            combined(ir.Opcode.AND, self._flags, TRUE),
            b.max(combined(ir.Opcode.MAX, starts, floor), self.begin),
            combined(ir.Opcode.MIN, limits, self.end),
        )
