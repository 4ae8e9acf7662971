"""Finds the sums, minima and maxima that a loop carries, which its lanes can work on together."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from anabranch.spi import ir

Opcode = ir.Opcode
Kind: TypeAlias = Literal["sum", "min", "max"]

_KINDS: dict[ir.Opcode, Kind] = {Opcode.ADD: "sum", Opcode.SUB: "sum", Opcode.MIN: "min", Opcode.MAX: "max"}
_KINDS_OF_BOOLS: dict[ir.Opcode, Kind] = {Opcode.AND: "min", Opcode.OR: "max"}
_TESTS = {
    Opcode.LT: operator.lt,
    Opcode.LE: operator.le,
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.NOT: operator.not_,
    Opcode.SELECT: lambda condition, one, other: one if condition else other,
}


class Reduction(NamedTuple):
    """A carried value that each iteration only combines with others. With `identity` in its place, it gives those."""

    kind: Kind
    identity: ir.Const
    compared: dict[ir.Op, ir.Value]
    """The selects that make it a minimum or maximum of floats, and the operand of each."""

    @property
    def is_ordered(self) -> bool:
        """Whether the order of the operands changes the result."""
        return self.kind == "sum" and self.identity.type.is_float


def find_reductions(loop: ir.For) -> list[Reduction] | None:
    """Returns a reduction for each value that a loop carries, or None if any is something else."""
    found = [_Chain(loop, position).reduction() for position in range(len(loop.carried))]
    return None if None in found else [each for each in found if each]


class _Chain:
    """Follows one carried value through a loop's body."""

    def __init__(self, loop: ir.For, position: int) -> None:
        self._loop, self._position = loop, position
        self._updates: dict[ir.Value, float] = {loop.carried[position]: 0}
        """The values that hold the reduction so far, and the most operands that each has taken in this iteration."""
        self._tests: set[ir.Value] = set()
        """The bools that depend on those values."""
        self._kinds: set[Kind] = set()
        self._compared: dict[ir.Op, ir.Value] = {}

    def reduction(self) -> Reduction | None:
        body, type = self._loop.body, self._loop.carried[self._position].type
        others = [value for position, value in enumerate(body.yields) if position != self._position]
        updates = self._updates.get(body.yields[self._position]) if self._follow(body) else None
        if updates is None or len(self._kinds) != 1 or any(map(self._depends, others)):
            return None
        (kind,) = self._kinds
        if type is ir.Type.BOOL:
            return Reduction(kind, ir.Const(kind == "min", type), {})
        if not type.is_float:
            return Reduction(kind, ir.Const({"sum": 0, "min": type.highest, "max": type.lowest}[kind], type), {})
        if kind == "sum" and updates > 1:  # Adding the operands to each other first would round otherwise.
            return None
        return Reduction(kind, ir.Const({"sum": -0.0, "min": math.inf, "max": -math.inf}[kind], type), self._compared)

    def _depends(self, value: ir.Value) -> bool:
        return value in self._updates or value in self._tests

    def _follow(self, region: ir.Region) -> bool:
        """Whether a region uses the value only to update it."""
        return all(map(self._accepts, region.statements))

    def _accepts(self, statement: ir.Statement) -> bool:
        updates = self._updates
        if isinstance(statement, ir.Op):
            return not any(map(self._depends, statement.args)) or self._accepts_operation(statement)
        if isinstance(statement, ir.If):
            if self._depends(statement.condition) or not all(map(self._follow, statement.regions)):
                return False
            sides = zip(statement.results, statement.then.yields, statement.otherwise.yields, strict=True)
            return all(self._merges(*each) for each in sides if any(map(self._depends, each)))
        if isinstance(statement, ir.For):
            passed = [init in updates for init in statement.inits]
            for carried, result, is_passed in zip(statement.carried, statement.results, passed, strict=True):
                updates.update(dict.fromkeys((carried, result) if is_passed else (), math.inf))
            if not self._follow(statement.body) or passed != [value in updates for value in statement.body.yields]:
                return False
            control = statement.start, statement.stop, statement.proceed or statement.stop
            return not any(map(self._depends, control)) and self._tests.isdisjoint(statement.uses())
        return all(map(self._follow, statement.regions)) and not any(map(self._depends, statement.uses()))

    def _merges(self, result: ir.Value, one: ir.Value, other: ir.Value) -> bool:
        if one not in self._updates or other not in self._updates:
            return False
        self._updates[result] = max(self._updates[one], self._updates[other])
        return True

    def _accepts_operation(self, op: ir.Op) -> bool:
        is_of_bools = self._loop.carried[self._position].type is ir.Type.BOOL
        if op.type is ir.Type.BOOL and not is_of_bools:
            self._tests.add(op)
            return op.opcode in _TESTS
        if op.opcode is Opcode.SELECT and not self._depends(op.args[0]):
            return self._merges(op, *op.args[1:])
        so_far = [arg for arg in op.args if arg in self._updates]
        if len(so_far) != 1 or (op.opcode is Opcode.SUB and so_far[0] is not op.args[0]):
            return False
        if op.opcode is Opcode.SELECT and op.args[0] not in self._tests:
            return False
        kind = (
            self._extreme(op, so_far[0])
            if op.opcode is Opcode.SELECT
            else (_KINDS_OF_BOOLS if is_of_bools else _KINDS).get(op.opcode)
        )
        if kind:
            self._kinds.add(kind)
            self._updates[op] = self._updates[so_far[0]] + 1
        return bool(kind)

    def _extreme(self, select: ir.Op, so_far: ir.Value) -> Kind | None:
        """Returns what a select is, however its condition is spelt, by trying it on operands in each order."""
        test, *sides = select.args
        operand = self._compared[select] = sides[sides[0] is so_far]
        outcomes = [_outcome(test, {so_far: number, operand: 1 - number}) for number in (0, 1)]
        if None in outcomes or outcomes[0] == outcomes[1]:
            return None
        return "max" if outcomes[0] == (sides[0] is operand) else "min"


def _outcome(test: ir.Value, numbers: Mapping[ir.Value, int], depth: int = 4) -> int | None:
    """Evaluates a bool that only compares these values with each other. Returns None for any other."""
    if test in numbers:
        return numbers[test]
    if not (depth and isinstance(test, ir.Op) and test.type is ir.Type.BOOL and test.opcode in _TESTS):
        return None
    args = [_outcome(arg, numbers, depth - 1) for arg in test.args]
    return None if None in args else bool(_TESTS[test.opcode](*args))  # type: ignore[operator]
