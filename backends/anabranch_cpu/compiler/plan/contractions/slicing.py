"""Dependences between the statements of one region, in which a branch or a loop counts as a whole."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence

from anabranch.spi import ir


class Varies(enum.Flag):
    """The things that a value of a contraction may depend on."""

    NEVER = 0
    BY_ROW = enum.auto()
    BY_COLUMN = enum.auto()
    BY_ITERATION = enum.auto()
    BY_ITEM = BY_ROW | BY_COLUMN


def inputs(statement: ir.Statement) -> Iterator[ir.Value]:
    """Yields the values that a statement uses, at any depth."""
    return (value for inner in ir.Region([statement]).walk() for value in inner.uses())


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


def backward_slice(statements: Sequence[ir.Statement], values: Iterable[ir.Value]) -> ir.Region:
    """Returns a region of those statements that are needed to compute the values, which it yields."""
    region = ir.Region([], tuple(values))
    needed = set(region.yields)
    for statement in reversed(statements):
        if not needed.isdisjoint(statement.defines()):
            region.statements.append(statement)
            needed.update(inputs(statement))
    region.statements.reverse()
    return region
