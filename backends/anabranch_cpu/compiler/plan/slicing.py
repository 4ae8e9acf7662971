"""What the statements of one region use and define, where a branch or a loop counts as a whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from anabranch.spi import ir


def inputs(statement: ir.Statement) -> Iterator[ir.Value]:
    """Yields the values that a statement uses, at any depth."""
    return (value for inner in ir.Region([statement]).walk() for value in inner.uses())


def defined_in(*statements: ir.Statement) -> set[ir.Value]:
    """Returns the values that some statements define, at any depth."""
    return {value for inner in ir.Region(list(statements)).walk() for value in inner.defines()}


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
