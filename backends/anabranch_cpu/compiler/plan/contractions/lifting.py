"""Lifts the loops of an item along its row of the output to a further axis of the grid.

An item `i` that runs `for j: for k:`, or `for k: for j:`, so becomes items `(i, j)` that each run `for k:`. Nothing is
promised of the iterations of a loop, as it is of items, so they must be shown to be independent.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import Location, codegen, ir


class Lifted(NamedTuple):
    """A kernel's body without its loops over columns. It does the same if the loops are as long, and independent."""

    body: ir.Region
    column: ir.Value
    """The new coordinate, which counts from 0."""
    limits: list[tuple[ir.Value, ...]]
    """The start and the stop of each loop that it replaces."""
    where: Location | None
    """The place of the largest of those loops."""


def lift_columns(kernel: ir.Kernel) -> Lifted | None:
    """Returns the body without the loops whose counters index its stores, if that leaves just one loop."""
    body = kernel.body
    loops = [statement for statement in body.walk() if isinstance(statement, ir.Loop)]
    if len(loops) < 2:
        return None
    indices = _ingredients([store.index for store in body.walk() if isinstance(store, ir.Store)])
    lifted = [loop for loop in loops if isinstance(loop, ir.For) and loop.counter in indices]
    if len(lifted) != len(loops) - 1 or any(loop.carried or loop.proceed for loop in lifted):
        return None
    if any(inner in lifted for loop in lifted for inner in loop.body.walk()):
        return None
    main = max(lifted, key=lambda loop: sum(1 for _ in loop.body.walk()))
    lifter = _Lifter(kernel, lifted)
    return Lifted(lifter.copy_of(body), lifter.column, lifter.limits, main.where)


def _ingredients(values: Sequence[ir.Value]) -> set[ir.Value]:
    """Returns the values, and all from which they are computed by operations alone."""
    found, pending = set[ir.Value](), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += value.args if isinstance(value, ir.Op) else ()
    return found


class _Lifter(codegen.Rewriter):
    def __init__(self, kernel: ir.Kernel, loops: Sequence[ir.For]) -> None:
        super().__init__(kernel)
        self.loops = loops
        self.column = ir.Variable(ir.Type.I64, (0, ir.NARROW_LIMIT - 1))
        self.limits: list[tuple[ir.Value, ...]] = []

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.loops:
            return super().rewrite_for(old)
        self.limits.append(self.get_all(old.args))
        self.new[old.counter] = self.add(self.get(old.start), self.convert(self.column, old.counter.type))
        return self.splice(old.body)


def column_steps(body: ir.Region, column: ir.Value) -> list[ir.Value] | None:
    """Returns parameters such that, unless one is 0, no column uses an element that another writes. Or else None."""
    effects, along = body.effects(), codegen.Uniformity(body, {column: None})
    accesses = [s for s in body.walk() if isinstance(s, ir.Access) and effects.may_change(s.memory)]
    elements = dict.fromkeys((access.memory, access.index) for access in accesses)
    memories = [memory for memory, _ in elements]
    if (
        any(isinstance(access, ir.Atomic) or access.memory.space is not ir.Space.GLOBAL for access in accesses)
        or len(set(memories)) < len(memories)
        or sum(memory.may_alias for memory in memories) > 1
    ):
        return None
    steps: list[ir.Value] = []
    for _, index in elements:
        while index is not column:
            if not isinstance(index, ir.Op) or index.opcode not in (ir.Opcode.ADD, ir.Opcode.SUB, ir.Opcode.MUL):
                return None
            opcode, (index, other) = index.opcode, sorted(index.args, key=along.is_uniform)
            if not along.is_uniform(other) or (opcode is ir.Opcode.MUL and not isinstance(other, ir.Field | ir.Const)):
                return None
            steps += [other] * (opcode is ir.Opcode.MUL)
    return steps
