"""Infers the types that a loop's variables have at the start of every iteration.

The body is translated with assumed types, which are corrected from what the body left, until nothing changes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.control import loop_arrays
from anabranch.frontend.control.exits import ExitKind, Exits
from anabranch.frontend.control.variables import Layouts, Locals, Variables, is_usable
from anabranch.frontend.values import joins
from anabranch.frontend.values.joins import JoinLayout
from anabranch.frontend.values.ndarrays import small_arrays
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import Unusable

_FRESH_STARTS = 3
"""An inner loop that is translated more often than this starts from its last answer, so nesting stays polynomial."""


class LoopBody(NamedTuple):
    """The loop's body, translated with the right types."""

    layouts: Layouts
    carried: list[ir.Variable]
    body: ir.Region
    exits: Exits


def infer(frame: Locals, node: ast.stmt, translate_body: Callable[[], Exits]) -> LoopBody:
    """Translate a loop's body until the types of its variables reach a fixed point."""
    cx, entry, where = frame.cx, frame.variables, frame.cx.where
    liveness = frame.liveness.loops[node]
    names = frame.liveness.names(liveness.head & liveness.reassigned)
    assumed = _initial_layouts(frame, node, {name: entry[name] for name in names if is_usable(entry, name)})
    tried: list[Layouts] = []
    exact = accumulating = False
    while True:
        mark = (len(cx.sites), len(cx.memories), cx.steps, cx.retypings)
        carried: list[ir.Variable] = []
        head = with_new_values(entry, assumed, carried)
        frame.variables = dict(head)
        with cx.inside() as body:
            exits = translate_body()
            if again := exits.get(ExitKind.CONTINUE):
                cx.where = where
                loop_arrays.copy_back(frame, [name for name in assumed if is_usable(head, name)], entry, head, again)
                if cx.has_copied_views:
                    held = [value for outer in cx.frames[:-1] for value in outer.live_values()]
                    small_arrays.check_copies(cx, [*held, *frame.held(again.live, again.variables)])
        better = _correct(cx, assumed, entry, head if accumulating else None, exits)
        stable = _settled(better) == _settled(assumed)
        if stable and (cx.retypings == mark[3] or assumed == _settled(assumed)):
            visits, _ = frame.loop_history.get((node, cx.inline_path), (0, {}))
            frame.loop_history[node, cx.inline_path] = (visits + 1, _settled(assumed))
            return LoopBody(_settled(assumed), carried, body, exits)
        del cx.sites[mark[0] :], cx.memories[mark[1] :]
        cx.steps, cx.retypings, cx.where = mark[2], mark[3], where
        cx.step(len(tried))
        tried.append(assumed)
        exact = exact or stable
        assumed = _settled(better) if exact else better
        accumulating = accumulating or assumed in tried  # the types go round in a circle, so let them only widen


def with_new_values(entry: Variables, assumed: Layouts, made: list[ir.Variable]) -> Variables:
    """The variables, with a new value, added to `made`, for each part that the loop changes."""

    def make(type: ir.Type) -> ir.Value:
        made.append(ir.Variable(type))
        return made[-1]

    return entry | {
        name: layout if isinstance(layout, Unusable) else joins.rebuild(entry[name], layout, make)
        for name, layout in assumed.items()
    }


def _initial_layouts(frame: Locals, node: ast.stmt, entry: Variables) -> Layouts:
    cx = frame.cx
    visits, last = frame.loop_history.get((node, cx.inline_path), (0, {}))
    assumed: Layouts = {name: joins.initial_layout(cx, value) for name, value in entry.items()}
    if visits >= _FRESH_STARTS:
        for name in assumed.keys() & last.keys():
            if not isinstance(layout := last[name], Unusable) and joins.suits(entry[name], layout):
                assumed[name] = layout
    return assumed


def _correct(cx: Translator, assumed: Layouts, entry: Variables, head: Variables | None, exits: Exits) -> Layouts:
    """The layouts that hold both what enters the loop (or else `head`) and what comes round again."""
    if ExitKind.CONTINUE not in exits:
        return {name: layout if isinstance(layout, Unusable) else None for name, layout in assumed.items()}
    again = exits[ExitKind.CONTINUE].variables
    return {
        name: layout if isinstance(layout, Unusable) else _unify(cx, (head or entry)[name], again[name])
        for name, layout in assumed.items()
    }


def _unify(cx: Translator, first: Symbolic, again: Symbolic) -> JoinLayout | Unusable:
    return again if isinstance(again, Unusable) else joins.attempt(lambda: joins.unify(cx, first, again))


def _settled(assumed: Layouts) -> Layouts:
    return {name: layout if isinstance(layout, Unusable) else joins.settled(layout) for name, layout in assumed.items()}
