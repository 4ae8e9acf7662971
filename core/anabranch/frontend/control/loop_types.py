"""Finds the types that a loop's variables have at the start of every pass.

The body is translated with a guess, which is corrected from what the body left, until nothing changes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from anabranch import ir
from anabranch.frontend.control import loop_arrays
from anabranch.frontend.control.exits import Outcome, Variables, Way
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.values import joins
from anabranch.frontend.values.joins import Layout
from anabranch.frontend.values.symbolic import Thing, Unusable

if TYPE_CHECKING:
    from anabranch.frontend.syntax.statements import Frame

Guess: TypeAlias = dict[str, Layout | Unusable]

_FRESH_STARTS = 3
"""An inner loop that is translated more often than this starts from its last answer, so nesting stays polynomial."""


class Pass(NamedTuple):
    """The loop's body, translated with the right types."""

    layouts: Guess
    carried: list[ir.Variable]
    body: ir.Region
    outcome: Outcome


def settle(frame: Frame, node: ast.stmt, translate_body: Callable[[], Outcome]) -> Pass:
    cx, entry, where = frame.cx, frame.variables, frame.cx.where
    facts = frame.liveness.loops[node]
    names = frame.liveness.names(facts.head & facts.reassigned)
    guess = _first_guess(cx, node, {name: entry[name] for name in names if is_usable(entry, name)})
    tried: list[Guess] = []
    exact = accumulating = False
    while True:
        mark = (len(cx.sites), len(cx.memories), cx.steps, cx.adaptations)
        carried: list[ir.Variable] = []
        head = with_new_values(entry, guess, carried)
        frame.variables = dict(head)
        with cx.inside() as body:
            outcome = translate_body()
            if again := outcome.get(Way.CONTINUE):
                cx.where = where
                loop_arrays.copy_back(frame, [name for name in guess if is_usable(head, name)], entry, head, again)
        better = _correct(cx, guess, entry, head if accumulating else None, outcome)
        stable = _settled(better) == _settled(guess)
        if stable and (cx.adaptations == mark[3] or guess == _settled(guess)):
            cx.memo[node, cx.trail] = (cx.memo.get((node, cx.trail), (0,))[0] + 1, _settled(guess))
            return Pass(_settled(guess), carried, body, outcome)
        del cx.sites[mark[0] :], cx.memories[mark[1] :]
        cx.steps, cx.adaptations, cx.where = mark[2], mark[3], where
        cx.step(len(tried))
        tried.append(guess)
        exact = exact or stable
        guess = _settled(better) if exact else better
        accumulating = accumulating or guess in tried  # the types go round in a circle, so let them only widen


def is_usable(variables: Variables, name: str) -> bool:
    return name in variables and not isinstance(variables[name], Unusable)


def with_new_values(entry: Variables, guess: Guess, made: list[ir.Variable]) -> Variables:
    """The variables, with a new value, added to `made`, for each part that the loop changes."""

    def make(type: ir.Type) -> ir.Value:
        made.append(ir.Variable(type))
        return made[-1]

    return entry | {
        name: layout if isinstance(layout, Unusable) else joins.rebuild(entry[name], layout, make)
        for name, layout in guess.items()
    }


def _first_guess(cx: Context, node: ast.stmt, entry: Variables) -> Guess:
    visits, last = cx.memo.get((node, cx.trail), (0, {}))
    guess: Guess = {name: joins.loosest(cx, thing) for name, thing in entry.items()}
    if visits >= _FRESH_STARTS:
        for name in guess.keys() & last.keys():
            if not isinstance(last[name], Unusable) and joins.suits(entry[name], last[name]):
                guess[name] = last[name]
    return guess


def _correct(cx: Context, guess: Guess, entry: Variables, head: Variables | None, outcome: Outcome) -> Guess:
    """The layouts that hold both what enters the loop (or else `head`) and what comes round again."""
    if Way.CONTINUE not in outcome:
        return {name: layout if isinstance(layout, Unusable) else None for name, layout in guess.items()}
    again = outcome[Way.CONTINUE].variables
    return {
        name: layout if isinstance(layout, Unusable) else _common(cx, (head or entry)[name], again[name])
        for name, layout in guess.items()
    }


def _common(cx: Context, first: Thing, again: Thing) -> Layout | Unusable:
    return again if isinstance(again, Unusable) else joins.attempt(lambda: joins.common(cx, first, again))


def _settled(guess: Guess) -> Guess:
    return {name: layout if isinstance(layout, Unusable) else joins.settled(layout) for name, layout in guess.items()}
