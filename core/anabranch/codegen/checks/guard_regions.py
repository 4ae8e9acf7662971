"""Cuts a region into stretches that can each run, or be skipped, under one test of all their checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from anabranch import ir


@dataclass(slots=True)
class Stretch:
    """Statements in a new order that gives the same results: `ahead`, then `checks`, then `guarded`."""

    ahead: list[ir.Statement] = field(default_factory=list)
    """Operations that even a faulted item may run, since they depend on nothing that is guarded."""
    checks: list[ir.Check] = field(default_factory=list)
    guarded: list[ir.Statement] = field(default_factory=list)
    escaping: list[ir.Value] = field(default_factory=list)
    """The guarded values that are used after the stretch."""


def stretches(
    region: ir.Region, kept: Iterable[ir.Value], faulting: Set[ir.Statement], meeting: Set[ir.Statement]
) -> Iterator[Stretch]:
    """Each of `meeting` is a stretch by itself, and each of `faulting` ends one. `kept` are used after the region."""
    statements = region.statements
    last_use = {value: position for position, s in enumerate(statements) for value in uses_within([s])}
    last_use.update(dict.fromkeys([*region.yields, *kept], len(statements)))
    start = 0
    while start < len(statements):
        stop = start + 1 if statements[start] in meeting else _end(statements, start, faulting, meeting)
        defined = (value for statement in statements[start:stop] for value in statement.defines())
        yield _arranged(statements[start:stop], [value for value in defined if last_use.get(value, 0) >= stop])
        start = stop


def uses_within(statements: list[ir.Statement]) -> Iterator[ir.Value]:
    return (value for statement in ir.Region(statements).walk() for value in statement.uses())


def _end(
    statements: Sequence[ir.Statement], start: int, faulting: Set[ir.Statement], meeting: Set[ir.Statement]
) -> int:
    """A check joins the stretch if it can move to the front: past operations, and past loads that it does not need."""
    loaded: set[ir.Value] = set()
    has_effects = False
    for position in range(start, len(statements)):
        statement = statements[position]
        if statement in meeting:
            return position
        if isinstance(statement, ir.Check):
            if has_effects or not loaded.isdisjoint(statement.args):
                return position
        elif statement in faulting:
            return position + 1
        elif not isinstance(statement, ir.Op | ir.Load):
            has_effects = True
        elif isinstance(statement, ir.Load) or not loaded.isdisjoint(statement.args):
            loaded.add(statement)
    return len(statements)


def _arranged(statements: Sequence[ir.Statement], escaping: list[ir.Value]) -> Stretch:
    stretch = Stretch(checks=[statement for statement in statements if isinstance(statement, ir.Check)])
    dependent: set[ir.Value] = set()
    for statement in statements:
        if not isinstance(statement, ir.Op) or not dependent.isdisjoint(statement.args):
            dependent.update(statement.defines())
    # Only what must goes ahead, because behind the checks more is known about ranges.
    wanted = {*escaping, *(value for check in stretch.checks for value in check.args)}
    for statement in reversed(statements):
        if isinstance(statement, ir.Op) and statement in wanted and statement not in dependent:
            wanted.update(statement.args)
            stretch.ahead.append(statement)
        elif not isinstance(statement, ir.Check):
            stretch.guarded.append(statement)
    stretch.ahead.reverse()
    stretch.guarded.reverse()
    stretch.escaping = [value for value in escaping if value in dependent]
    return stretch
