"""Conditions and conditional expressions that assign variables, by `:=`, a pattern or a call with `nonlocal`.

After `a and (y := f(x)) > 0`, `y` is assigned if the whole is true, and need not be otherwise. So each outcome has its
own variables. They are held as exits: `NEXT` for true, and `END_IF` for false.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.control.exits import Exit, ExitKind, Exits, branch, join_branches
from anabranch.frontend.control.variables import Variables
from anabranch.frontend.numbers.representation import FALSE
from anabranch.frontend.source.desugaring import PatternTest
from anabranch.frontend.source.liveness import RESULT, RESULT_MASK
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.dead_ends import NEVER
from anabranch.frontend.values.symbolic import Symbolic
from anabranch.frontend.values.unreadable import Unusable

_TRUE, _FALSE = ExitKind.NEXT, ExitKind.END_IF


class Outcome(NamedTuple):
    """A condition, and the variables on each side of it. The two may be one dictionary."""

    condition: ir.Value
    if_true: Variables
    if_false: Variables

    @property
    def is_false(self) -> bool:
        """Whether it is known not to hold."""
        return isinstance(self.condition, ir.Const) and not self.condition.value


def test(frame: Frame, node: ast.expr) -> Outcome:
    """Translate a condition."""
    if not frame.liveness.bound_by(node):
        return unchanged(frame, frame.condition(node))
    exits = _outcomes(frame, node)
    true, false = exits.get(_TRUE), exits.get(_FALSE)
    either = true or false
    if either is None:
        return unchanged(frame, FALSE)
    return Outcome(true.flag if true else FALSE, either.variables, (false or either).variables)


def unchanged(frame: Frame, condition: ir.Value) -> Outcome:
    """The outcome of a condition that has been evaluated, and whose sides have the same variables."""
    return Outcome(condition, frame.variables, frame.variables)


def _outcomes(frame: Frame, node: ast.expr) -> Exits:
    bound = frame.liveness.bound_by(node)
    frame.assigned |= bound
    if bound and isinstance(node, ast.BoolOp):
        is_or = isinstance(node.op, ast.Or)

        def operand(part: ast.expr) -> Exits:
            return _swapped(_outcomes(frame, part)) if is_or else _outcomes(frame, part)

        exits = operand(node.values[0])
        for part in node.values[1:]:
            exits = frame.resume(exits, functools.partial(operand, part))
        return _swapped(exits) if is_or else exits
    if bound and isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _swapped(_outcomes(frame, node.operand))
    if isinstance(node, PatternTest):
        from anabranch.frontend.syntax import patterns

        condition, captures = patterns.test(frame, node)
    else:
        condition, captures = frame.condition(node), {}
    cx = frame.at(node)
    if cx.is_dead_end(cx.current):
        return {}
    true, false = Exit(frame.variables | captures, frame.live), Exit(frame.variables, frame.live)
    if isinstance(condition, ir.Const):
        return {_TRUE: true} if condition.value else {_FALSE: false}
    return {_TRUE: true._replace(flag=condition), _FALSE: false._replace(flag=cx.not_(condition))}


def _swapped(exits: Exits) -> Exits:
    return {_FALSE if kind is _TRUE else _TRUE: exit for kind, exit in exits.items()}


def choose(
    frame: Frame, node: ast.expr, outcome: Outcome, then: Callable[[], Symbolic], otherwise: Callable[[], Symbolic]
) -> Symbolic:
    """The value of one of two expressions, which are parts of `node`. The variables that they assign are joined."""
    cx, bound = frame.cx, frame.liveness.bound_by(node)
    if isinstance(outcome.condition, ir.Const):
        frame.variables = outcome.if_false if outcome.is_false else outcome.if_true
        return otherwise() if outcome.is_false else then()

    def side(variables: Variables, evaluate: Callable[[], Symbolic]) -> Exits:
        frame.variables = dict(variables)
        result = evaluate().kept(cx)
        frame.variables[RESULT] = result
        return {} if cx.is_dead_end(cx.current) else {_TRUE: Exit(frame.variables, frame.live | bound | RESULT_MASK)}

    first = branch(cx, lambda: side(outcome.if_true, then))
    second = branch(cx, lambda: side(outcome.if_false, otherwise))
    exits = join_branches(cx, frame.liveness, outcome.condition, (first, second), bound, bound)
    if not exits:
        return NEVER
    frame.variables = exits[_TRUE].variables
    result = frame.variables.pop(RESULT)
    if isinstance(result, Unusable) and result.cause:
        raise result.cause
    return result
