"""Finds the uses of values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from anabranch import ir


def use_counts(region: ir.Region) -> Counter[ir.Value]:
    """Return how often each value is used by a region's statements, at any depth."""
    return Counter(value for statement in region.walk() for value in statement.uses())


def uses_within(statements: list[ir.Statement]) -> Iterator[ir.Value]:
    """Yield each use of a value by these statements, at any depth."""
    return (value for statement in ir.Region(statements).walk() for value in statement.uses())
