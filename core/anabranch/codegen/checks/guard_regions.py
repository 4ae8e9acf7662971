"""Cuts a region into guard regions: runs of statements that one test of all their checks lets run, or skips."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from anabranch import ir
from anabranch.codegen.analysis.uses import uses_within


@dataclass(slots=True)
class GuardRegion:
    """Some neighbouring statements, in a new order that gives the same results: `ahead`, `checks`, then `guarded`."""

    ahead: list[ir.Statement] = field(default_factory=list)
    """The operations that even a faulted item may run, since they depend on nothing that is guarded."""
    checks: list[ir.Check] = field(default_factory=list)
    guarded: list[ir.Statement] = field(default_factory=list)
    """The statements that run only if the item is alive and all the checks pass."""
    escaping: list[ir.Value] = field(default_factory=list)
    """The guarded values that are used after the guard region."""


def guard_regions(
    region: ir.Region, kept: Iterable[ir.Value], faulting: Set[ir.Statement], synchronising: Set[ir.Statement]
) -> Iterator[GuardRegion]:
    """Yield the guard regions that make up a region, after which the values `kept` are used.

    Each statement in `synchronising` is a guard region by itself, and each in `faulting` ends one.
    """
    statements = region.statements
    last_use = {value: position for position, s in enumerate(statements) for value in uses_within([s])}
    last_use.update(dict.fromkeys([*region.yields, *kept], len(statements)))
    start = 0
    while start < len(statements):
        stop = start + 1 if statements[start] in synchronising else _end(statements, start, faulting, synchronising)
        defined = (value for statement in statements[start:stop] for value in statement.defines())
        yield _arranged(statements[start:stop], [value for value in defined if last_use.get(value, 0) >= stop])
        start = stop


def _end(
    statements: Sequence[ir.Statement], start: int, faulting: Set[ir.Statement], synchronising: Set[ir.Statement]
) -> int:
    """Return the position at which the guard region that begins at `start` ends.

    A check joins it if it can move to the front: past operations, and past loads that it does not need.
    """
    loaded: set[ir.Value] = set()
    has_effects = False
    for position in range(start, len(statements)):
        statement = statements[position]
        if statement in synchronising:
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


def _arranged(statements: Sequence[ir.Statement], escaping: list[ir.Value]) -> GuardRegion:
    """Return the statements as a guard region."""
    guard = GuardRegion(checks=[statement for statement in statements if isinstance(statement, ir.Check)])
    dependent: set[ir.Value] = set()
    for statement in statements:
        if not isinstance(statement, ir.Op) or not dependent.isdisjoint(statement.args):
            dependent.update(statement.defines())
    # Only what must goes ahead, because behind the checks more is known about ranges.
    wanted = {*escaping, *(value for check in guard.checks for value in check.args)}
    for statement in reversed(statements):
        if isinstance(statement, ir.Op) and statement in wanted and statement not in dependent:
            wanted.update(statement.args)
            guard.ahead.append(statement)
        elif not isinstance(statement, ir.Check):
            guard.guarded.append(statement)
    guard.ahead.reverse()
    guard.guarded.reverse()
    guard.escaping = [value for value in escaping if value in dependent]
    return guard
