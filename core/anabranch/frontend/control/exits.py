"""Represents `break`, `continue` and `return` without jumps, and joins the two sides of a branch.

Translating a block gives its exits: one for each kind of ending that it may have, with its own variables and a flag
that says whether it is the one taken. Code after a possible jump runs under the flag of the exit that falls through.
A block that always raises has no exits.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.errors import Location
from anabranch.frontend.control.variables import Variables
from anabranch.frontend.numbers.representation import FALSE, TRUE, Scalar
from anabranch.frontend.source.liveness import EVERYTHING, RESULT_MASK, Liveness
from anabranch.frontend.values import dead_ends, joins
from anabranch.frontend.values.branch_results import BranchResults
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import UNASSIGNED, Unusable


class ExitKind(enum.IntEnum):
    """A way in which a block can end, and so the place where control goes next."""

    NEXT = enum.auto()  # on to the next statement
    END_IF = enum.auto()  # past the remaining `elif`s
    CONTINUE = enum.auto()
    BREAK = enum.auto()
    RETURN = enum.auto()


_LOOP_EXITS = {ExitKind.CONTINUE, ExitKind.BREAK}


class Exit(NamedTuple):
    """The state in which items leave a block for one destination."""

    variables: Variables
    """The variables, of which only the live ones mean anything. No two exits share the dictionary."""
    live: int
    flag: ir.Value = TRUE
    cause: Location | None = None
    """The condition that sends items to this exit, to be quoted if that makes a barrier divergent."""


Exits: TypeAlias = dict[ExitKind, Exit]


class Branch(NamedTuple):
    """One translated side of an `If`."""

    region: ir.Region
    exits: Exits


def branch(cx: Translator, build: Callable[[], Exits]) -> Branch:
    """Translate one side of an `If` into a region of its own."""
    with cx.inside() as region:
        return Branch(region, build())


def without(exits: Exits, kind: ExitKind) -> Exits:
    """The exits that remain where it is known that this one was not taken."""
    rest = {other: exit for other, exit in exits.items() if other is not kind}
    return {other: exit._replace(flag=TRUE) for other, exit in rest.items()} if len(rest) == 1 else rest


def join_branches(
    cx: Translator,
    liveness: Liveness,
    condition: ir.Value,
    branches: tuple[Branch, Branch],
    differing: int = EVERYTHING,
    assigned: int = EVERYTHING,
) -> Exits:
    """Emit an `If`, and merge the exits of its sides.

    The masks keep long kernels linear: only the `differing` variables may differ between the sides, and only the
    `assigned` ones may hold values that were made inside them.
    """
    both = (branches[0].exits, branches[1].exits)
    if not all(both):
        dead_ends.take_other(cx, condition, branches[0].region, branches[1].region, then_faults=not both[0])
        return both[0] or both[1]
    results = BranchResults(cx, condition, branches[0].region, branches[1].region)
    kinds = sorted({*both[0], *both[1]})
    merged, updates = {}, []
    for kind in kinds:
        a, b = both[0].get(kind), both[1].get(kind)
        exit = a or b
        assert exit is not None
        names = liveness.names(exit.live & (RESULT_MASK | (differing if a and b else assigned)))
        if a and b:
            updates.append({name: _merge(results, a, b, name) for name in names})
        else:
            own = 0 if a else 1
            others = [other for other_kind, other in both[1 - own].items() if {kind, other_kind} == _LOOP_EXITS]
            updates.append(
                {name: _export(results, own, exit, _counterpart(liveness, others, name), name) for name in names}
            )
        flag = TRUE if len(kinds) == 1 else results.choose(a.flag if a else FALSE, b.flag if b else FALSE)
        cause = exit.cause or (cx.where if kind is not ExitKind.NEXT else None)
        merged[kind] = Exit(exit.variables, exit.live, flag, cause)
    for exit, update in zip(merged.values(), updates, strict=True):
        exit.variables.update(update)
    results.close()
    return merged


def _merge(results: BranchResults, first: Exit, second: Exit, name: str) -> Symbolic:
    a, b = first.variables.get(name, UNASSIGNED), second.variables.get(name, UNASSIGNED)
    if a is b or isinstance(a, Unusable):
        return a
    if isinstance(b, Unusable):
        return b
    return joins.attempt(lambda: results.merge(a, b, (first.flag, second.flag)))


def _counterpart(liveness: Liveness, exits: list[Exit], name: str) -> Symbolic | None:
    return next((exit.variables.get(name) for exit in exits if liveness.includes(exit.live, name)), None)


def _export(results: BranchResults, own: int, exit: Exit, counterpart: Symbolic | None, name: str) -> Symbolic:
    """A variable of an exit that only one side takes, as it is after the `If`.

    If one side breaks and the other goes on, and its `counterpart` there has the same type, one result serves both.
    The loop then carries the variable once.
    """
    value = exit.variables.get(name, UNASSIGNED)
    # A number that has parts is a member of an enum, and must keep its class.
    if isinstance(value, SymbolicNumber) and value.parts is None and isinstance(counterpart, SymbolicNumber):
        mine, other = value.number, counterpart.number
        if isinstance(mine, Scalar) and isinstance(other, Scalar) and mine.value.type is other.value.type:
            pair = (other.value, mine.value) if own else (mine.value, other.value)
            return SymbolicNumber(Scalar(results.choose(*pair), mine.weak, mine.provisional))
    return results.export(own, value)
