"""The pass "fuse-range-tests", which makes `0 <= k and k < n` one comparison of unsigned integers.

A device's own compiler cannot, since it does not know that an extent is never negative.
"""

from __future__ import annotations

import functools

from anabranch import ir
from anabranch.codegen.analysis.intervals import static_bounds
from anabranch.codegen.analysis.pattern_matching import operands_of
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type
from anabranch.ir.types import UNSIGNED_BY_SIZE

_MOST_PARTS = 64
"""The most parts of one condition that are searched for pairs."""


def fuse_range_tests(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with one comparison for each test of both ends of a range that starts at 0."""
    if not any(isinstance(statement, ir.Op) and _not_negative(statement) for statement in kernel.body.walk()):
        return kernel
    fused = _RangeFuser(kernel).run()
    remove_dead_code(fused.body)
    return fused


def _not_negative(condition: ir.Value) -> ir.Value | None:
    """Return `k`, if the condition is `0 <= k` for a signed integer."""
    order = operands_of(condition, Opcode.LE)
    is_match = order and isinstance(order[0], ir.Const) and order[0].type.is_integer and order[0].value == 0
    return order[1] if is_match and order[1].type.is_signed else None


class _RangeFuser(Rewriter):
    """Copies a kernel, and builds each `and` that has such a pair among its parts again."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._parts: dict[ir.Value, list[ir.Value]] = {}
        """The old conditions, in order, of which each old `and` is made."""

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old.opcode is Opcode.AND and old.type is Type.BOOL:
            parts = [part for arg in old.args for part in self._parts.get(arg, [arg])]
            self._parts[old] = parts if len(parts) < _MOST_PARTS else [old]
            floors = {index: part for part in parts if (index := _not_negative(part))}
            ceilings = {part: order for part in parts if (order := _ceiling(part)) and order[0] in floors}
            if ceilings:
                implied = {floors[index] for index, _ in ceilings.values()}
                tests = [
                    self._below(part) if part in ceilings else self.get(part) for part in parts if part not in implied
                ]
                return functools.reduce(self.and_, tests)
        return self.claim(super().rewrite_op(old), old.bounds)

    def _below(self, ceiling: ir.Value) -> ir.Value:
        """Return whether an index is not negative, and also passes its old test against a limit."""
        assert isinstance(ceiling, ir.Op)
        index, limit = self.get_all(ceiling.args)
        if static_bounds(ceiling.args[1])[0] < 0:
            limit = self.max(limit, 0)
        unsigned = UNSIGNED_BY_SIZE[index.type.nbytes]
        return self.op(ceiling.opcode, self.convert(index, unsigned), self.convert(limit, unsigned))


def _ceiling(condition: ir.Value) -> tuple[ir.Value, ...]:
    """Return `(k, n)` if the condition is `k < n`, or `k <= n` for an `n` that is not negative, and else `()`."""
    order = operands_of(condition, Opcode.LE)
    if order and order[1].type.is_integer and static_bounds(order[1])[0] >= 0 and not _not_negative(condition):
        return order
    return operands_of(condition, Opcode.LT)
