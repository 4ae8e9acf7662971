"""Proves a contraction's checks for a whole launch, since blocks of items run in step and cannot stop one by one."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from anabranch.spi import codegen, ir

_LARGEST_LIMIT = 1 << 60

Guard = tuple[ir.Value, bool]
"""A condition, and the outcome without which an item does nothing."""


def without_guards(body: ir.Region) -> tuple[list[ir.Statement], list[Guard]]:
    """Returns the statements of a body without the branches that enclose all of its work, and their conditions."""
    statements, guards = list(body.statements), list[Guard]()
    while statements and isinstance(last := statements[-1], ir.If):
        is_one_sided = not (last.then.statements and last.otherwise.statements)
        if not is_one_sided or not all(isinstance(statement, ir.Op) for statement in statements[:-1]):
            break
        guards += _conjuncts(last.condition, bool(last.then.statements))
        statements[-1:] = last.then.statements or last.otherwise.statements
    return statements, guards


def _conjuncts(condition: ir.Value, holds: bool) -> Iterator[Guard]:
    if isinstance(condition, ir.Op) and condition.opcode is ir.Opcode.NOT:
        yield from _conjuncts(condition.args[0], not holds)
    elif isinstance(condition, ir.Op) and condition.opcode is (ir.Opcode.AND if holds else ir.Opcode.OR):
        for part in condition.args:
            yield from _conjuncts(part, holds)
    else:
        yield condition, holds


class LaunchProof(codegen.SymbolicBounds):
    """Finds the checks that pass for every item within `extents`, in any launch for which `test()` is true.

    The values that it gives are those of its own builder.
    """

    def __init__(self, kernel: ir.Kernel, axes: Sequence[ir.Value], statements: Sequence[ir.Statement]) -> None:
        super().__init__(codegen.Simplifier(kernel), axes)
        self.extents: dict[ir.Value, ir.Value] = dict(zip(kernel.index, kernel.grid, strict=False))
        """For each coordinate, how many of its values get past the guards."""
        self._statements = statements
        self._required: dict[ir.Value, None] = {}
        self._proved: set[ir.Statement] = set()
        self._not_negative: set[ir.Value] = set()
        for statement in ir.Region(list(statements)).walk():
            self.meet(statement)

    def require(self, holds: ir.Value) -> None:
        self._required[holds] = None

    def derive(self, value: ir.Value) -> codegen.Affine | None:
        if value in self.extents:
            return codegen.Affine(0, self.exactly(0).low, self.builder.sub(self.extents[value], 1))
        if isinstance(value, ir.Op) and value.opcode is ir.Opcode.WRAP and (index := self.bounds(value.args[0])):
            self.require_ordered(self.exactly(0), index)
            self._not_negative.add(value)
            return index
        return super().derive(value)

    def pass_guard(self, condition: ir.Value, holds: bool) -> bool:
        """Requires a guard that all items share, or cuts an extent by one such as `i < n`. Returns whether it did."""
        b = self.builder
        if known := self.invariant(condition):
            self.require(known if holds else b.not_(known))
            return True
        if not isinstance(condition, ir.Op) or condition.opcode is not (ir.Opcode.LT if holds else ir.Opcode.LE):
            return False
        coordinate, limit = condition.args if holds else condition.args[::-1]
        if coordinate not in self.extents or not (known := self.invariant(limit)):
            return False
        self.require(b.gt(known, 0))
        self.extents[coordinate] = b.min(self.extents[coordinate], b.max(known, 1))
        return True

    def add_axis(self, coordinate: ir.Value, limits: Sequence[ir.Value]) -> bool:
        """Requires that a loop with these limits has the extent of a new axis. Returns whether it could."""
        if not (iterations := self.iterations(limits)):
            return False
        b, length = self.builder, iterations[1]
        self.require(b.eq(length, self.extents.setdefault(coordinate, b.max(b.min(length, ir.NARROW_LIMIT), 1))))
        return True

    def iterations(self, limits: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        """Returns the first counter and the trip count of a loop with these limits, or `()` if items differ in them."""
        known = [each for limit in limits if (each := self.invariant(limit))]
        if len(known) < 2:
            return ()
        b = self.builder
        start, stop = (self.tamed(self.exactly(b.convert(each, ir.Type.I64)), _LARGEST_LIMIT).low for each in known)
        return start, b.sub(stop, start)

    def pass_checks(self, statements: Sequence[ir.Statement]) -> bool:
        """Proves the checks among the statements, but not those inside them. Returns whether that leaves none."""
        checks = [statement for statement in statements if isinstance(statement, ir.Check)]
        self._proved.update(check for check in checks if not self.prove(check.condition))
        return self._proved.issuperset(checks)

    def test(self) -> ir.Value:
        """Returns whether the launch is one for which all that was proved holds."""
        always: ir.Value = ir.Const(True, ir.Type.BOOL)
        return functools.reduce(self.builder.and_, self._required, always)

    def unchecked(self) -> ir.Region:
        """Returns a copy of the statements without the proved checks, or the wraps of their indices."""
        remover = _CheckRemover(self.builder.kernel, self._proved, self._not_negative)
        return remover.copy_of(ir.Region(list(self._statements)))


class _CheckRemover(codegen.Rewriter):
    def __init__(self, kernel: ir.Kernel, proved: set[ir.Statement], not_negative: set[ir.Value]) -> None:
        super().__init__(kernel)
        self.proved = proved
        self.not_negative = not_negative

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.get(old.args[0]) if old in self.not_negative else super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if old not in self.proved:
            super().rewrite_effect(old)
