"""Control flow without jumps.

Running a block gives an outcome: the ways in which it may end, each with its own variables and a flag that says
whether it is the one taken. Code after a possible jump runs under the flag of the way that falls through.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.errors import Location
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.source.liveness import EVERYTHING, RESULT_MASK, Liveness
from anabranch.frontend.values import joins
from anabranch.frontend.values.branch_results import Junction
from anabranch.frontend.values.symbolic import FALSE, TRUE, Scalar, Thing, Unusable

Variables: TypeAlias = dict[str, Thing]
UNASSIGNED = Unusable()


class Way(enum.IntEnum):
    NEXT = enum.auto()  # on to the next statement
    CHOSEN = enum.auto()  # past the remaining `elif`s
    CONTINUE = enum.auto()
    BREAK = enum.auto()
    RETURN = enum.auto()


_LOOP_WAYS = {Way.CONTINUE, Way.BREAK}


class Exit(NamedTuple):
    variables: Variables
    """Only the live ones mean anything. No two exits share the dictionary."""
    live: int
    flag: ir.Value = TRUE
    cause: Location | None = None
    """The condition that sends items this way, to be quoted if that makes a barrier divergent."""


Outcome: TypeAlias = dict[Way, Exit]


class Side(NamedTuple):
    region: ir.Region
    outcome: Outcome


def side(cx: Context, build: Callable[[], Outcome]) -> Side:
    with cx.inside() as region:
        return Side(region, build())


def without(outcome: Outcome, way: Way) -> Outcome:
    """The outcome where it is known that this way was not taken."""
    rest = {other: exit for other, exit in outcome.items() if other is not way}
    return {other: exit._replace(flag=TRUE) for other, exit in rest.items()} if len(rest) == 1 else rest


def meet(
    cx: Context,
    liveness: Liveness,
    condition: ir.Value,
    sides: tuple[Side, Side],
    differing: int = EVERYTHING,
    assigned: int = EVERYTHING,
) -> Outcome:
    """Emit an `If`, and merge the outcomes of its sides.

    The masks keep long kernels linear: only the `differing` variables may differ between the sides, and only the
    `assigned` ones may hold values that were made inside them.
    """
    junction = Junction(cx, condition, sides[0].region, sides[1].region)
    outcomes = (sides[0].outcome, sides[1].outcome)
    ways = sorted({*outcomes[0], *outcomes[1]})
    merged, updates = {}, []
    for way in ways:
        a, b = outcomes[0].get(way), outcomes[1].get(way)
        exit = a or b
        assert exit is not None
        names = liveness.names(exit.live & (RESULT_MASK | (differing if a and b else assigned)))
        if a and b:
            updates.append({name: _merge(junction, a.variables, b.variables, name) for name in names})
        else:
            own = 0 if a else 1
            twins = [other for other_way, other in outcomes[1 - own].items() if {way, other_way} == _LOOP_WAYS]
            updates.append({name: _export(junction, own, exit, _twin(liveness, twins, name), name) for name in names})
        flag = TRUE if len(ways) == 1 else junction.choose(a.flag if a else FALSE, b.flag if b else FALSE)
        merged[way] = Exit(exit.variables, exit.live, flag, exit.cause or (cx.where if way is not Way.NEXT else None))
    for exit, update in zip(merged.values(), updates, strict=True):
        exit.variables.update(update)
    junction.close()
    return merged


def _merge(junction: Junction, first: Variables, second: Variables, name: str) -> Thing:
    a, b = first.get(name, UNASSIGNED), second.get(name, UNASSIGNED)
    if a is b or isinstance(a, Unusable):
        return a
    if isinstance(b, Unusable):
        return b
    return joins.attempt(lambda: junction.merge(a, b))


def _twin(liveness: Liveness, exits: list[Exit], name: str) -> Thing:
    return next((exit.variables.get(name) for exit in exits if liveness.includes(exit.live, name)), None)


def _export(junction: Junction, own: int, exit: Exit, twin: Thing, name: str) -> Thing:
    """A variable of a way that only one side takes.

    If one side breaks and the other goes on, and its `twin` there has the same type, one result serves both. The
    loop then carries the variable once.
    """
    thing = exit.variables.get(name, UNASSIGNED)
    if isinstance(thing, Scalar) and isinstance(twin, Scalar) and twin.value.type is thing.value.type:
        pair = (twin.value, thing.value) if own else (thing.value, twin.value)
        return Scalar(junction.choose(*pair), thing.weak, thing.provisional)
    return junction.export(own, thing)
