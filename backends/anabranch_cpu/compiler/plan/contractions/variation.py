"""Says whether each value of a contraction depends on the row, the column and the iteration."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence

from anabranch.spi import ir


class Varies(enum.Flag):
    """The things that a value of a contraction may depend on."""

    NEVER = 0
    BY_ROW = enum.auto()
    BY_COLUMN = enum.auto()
    BY_ITERATION = enum.auto()
    BY_ITEM = BY_ROW | BY_COLUMN


def variation(axes: Sequence[ir.Value], before: Sequence[ir.Statement], loop: ir.For) -> Mapping[ir.Value, Varies]:
    """Returns what each value depends on, of the statements `before` a loop and of the loop's body."""
    found: dict[ir.Value, Varies] = {axes[-2]: Varies.BY_ROW, axes[-1]: Varies.BY_COLUMN}
    found[loop.counter] = Varies.BY_ITERATION
    found.update(dict.fromkeys(loop.carried, Varies.BY_ITEM | Varies.BY_ITERATION))
    for statement in (*before, *loop.body.statements):
        varies = Varies.NEVER
        for inner in ir.Region([statement]).walk():
            for value in () if isinstance(inner, ir.Check) else inner.uses():  # A check names its item.
                varies |= found.get(value, Varies.NEVER)
        found.update(dict.fromkeys(statement.defines(), varies))
    return found
