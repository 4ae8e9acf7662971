"""Runs the statements of a function, emitting IR for them."""

from __future__ import annotations

import ast
import functools
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from anabranch import ir
from anabranch.frontend.control import exits
from anabranch.frontend.control.exits import Exit, Outcome, Side, Variables, Way
from anabranch.frontend.memory import indexing
from anabranch.frontend.source.liveness import EVERYTHING, RESULT, RESULT_MASK, clauses
from anabranch.frontend.syntax import loops, printing, unsupported
from anabranch.frontend.syntax.expressions import Evaluator
from anabranch.frontend.values import tuple_values
from anabranch.frontend.values.symbolic import Thing, View, constant_integer, describe

_NESTING_BY_CHOICE = 20
"""Past this depth, guards and `elif`s are chained by flags instead of being nested."""


class Block:
    """Statements still to run. Falling off their end leaves by the way `tail`, where `live` may still be read."""

    def __init__(self, statements: Iterable[ast.stmt], live: int, tail: Way) -> None:
        self.pending = deque(statements)
        self.live = live
        self.tail = tail

    def part(self, statements: Iterable[ast.stmt], live: int) -> Block:
        """The block of a compound statement that was just taken from this one."""
        return Block(statements, live, Way.NEXT if self.pending else self.tail)


class Frame(Evaluator):
    """One inlined copy of a function."""

    loop: ast.stmt | None = None
    """The innermost loop around the current statement."""
    assigned = 0
    """The variables that have been assigned since the innermost `resume` began."""
    live = 0
    """The variables that the current statement, or one after it, may read."""
    borrowed: tuple[Thing, ...] = ()
    """What is held by more than a variable: the arguments, and the items of the loops that are being unrolled."""

    def run(self) -> Thing:
        self.cx.expect_steps(len(self.definition.body))
        self.borrowed = tuple(self.variables.values())
        self.cx.frames.append(self)
        try:
            outcome = self.execute(Block(self.definition.body, 0, Way.RETURN))
        finally:
            self.cx.frames.pop()
        return outcome[Way.RETURN].variables[RESULT]

    def held(self, live: int, variables: Variables) -> list[Thing]:
        """All that this frame may still use, where these variables are live."""
        return [*self.borrowed, *map(variables.get, self.liveness.names(live))]

    def execute(self, block: Block) -> Outcome:
        return self._finish(self._run_to_jump(block), block)

    def run_loop_body(self, node: ast.For | ast.While) -> Outcome:
        self._mark_step(node)  # as in Python, a debugger steps onto the loop's own line between passes
        outer, self.loop = self.loop, node
        try:
            return self.execute(Block(node.body, self.liveness.loops[node].head, Way.CONTINUE))
        finally:
            self.loop = outer

    def _mark_step(self, node: ast.stmt) -> None:
        if self.cx.target.debug and self.liveness.is_debugged:
            printing.breakpoint_(self, node, stops=False)

    def resume(self, outcome: Outcome, action: Callable[[], Outcome]) -> Outcome:
        """Go on with the items that fell through."""
        onward = outcome.get(Way.NEXT)
        if onward is None:
            return outcome
        self.variables = onward.variables
        if len(outcome) == 1:
            return action()
        jumped = exits.without(outcome, Way.NEXT)
        self.cx.where = next((exit.cause for exit in jumped.values() if exit.cause), self.cx.where)
        earlier, self.assigned = self.assigned, 0
        sides = (exits.side(self.cx, action), Side(ir.Region(), jumped))
        merged = exits.meet(self.cx, self.liveness, onward.flag, sides, assigned=self.assigned)
        self.assigned |= earlier
        return merged

    def rejoin(self, outcome: Outcome, way: Way, others: Callable[[Outcome], Outcome] = lambda rest: rest) -> Outcome:
        """Let the items that left by `way` fall through, once the rest have done what `others` says."""
        if way not in outcome:
            return others(outcome)
        exit = outcome[way]
        arrived = {Way.NEXT: Exit(exit.variables, exit.live)}
        if len(outcome) == 1:
            return arrived
        self.cx.where = exit.cause or self.cx.where
        sides = (Side(ir.Region(), arrived), exits.side(self.cx, lambda: others(exits.without(outcome, way))))
        return exits.meet(self.cx, self.liveness, exit.flag, sides)

    def _finish(self, outcome: Outcome, block: Block) -> Outcome:
        while Way.NEXT in outcome and (block.pending or block.tail is not Way.NEXT):
            outcome = self.resume(outcome, functools.partial(self._run_to_jump, block))
        block.pending.clear()
        return outcome

    def _run_to_jump(self, block: Block) -> Outcome:
        """Run statements until one may do something other than fall through."""
        while block.pending:
            node = block.pending.popleft()
            cx = self.at(node)
            cx.step()
            self.assigned |= self.liveness.assigned[node]
            self.live = self.liveness.before[node]
            handler = self._STATEMENTS.get(type(node))
            if handler is None:
                raise unsupported.syntax(cx, node)
            self._mark_step(node)
            outcome: Outcome | None = handler(self, node, block)
            if outcome is not None:
                if outcome.keys() != {Way.NEXT}:
                    return outcome
                self.variables = outcome[Way.NEXT].variables
        if block.tail is Way.RETURN:
            return {Way.RETURN: Exit({RESULT: None}, RESULT_MASK)}
        return {block.tail: Exit(self.variables, block.live)}

    def assign(self, target: ast.expr, thing: Thing) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = thing
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self._spread(target, thing), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        else:
            place = self._place(target)
            indexing.store(self.cx, place, thing)

    def _spread(self, target: ast.Tuple | ast.List, thing: Thing) -> tuple[Thing, ...]:
        """One thing for each part of the target."""
        star = next((at for at, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        count, thing = len(target.elts), tuple_values.iterated(self.at(target), thing)
        if (
            isinstance(thing, View)
            and thing.ndim
            and star is None
            and constant_integer(thing.shape[0]) in (None, count)
        ):
            return tuple_values.of_array(self.cx, thing, count)
        if not isinstance(thing, tuple):
            raise self.at(target).error(
                code="bad-operand",
                message=f"{describe(thing)} cannot be unpacked into {count} variables",
                hint="index each element" if isinstance(thing, View) else "ab.index() has one part for each grid axis",
            )
        spare = len(thing) - count
        if spare != 0 if star is None else spare < -1:
            raise self.at(target).error(
                code="bad-operand", message=f"{describe(thing)} cannot be unpacked into {count} variables"
            )
        items = tuple(thing)
        return items if star is None else (*items[:star], items[star : star + spare + 1], *items[star + spare + 1 :])

    def _place(self, target: ast.expr) -> View:
        container = self.evaluate(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else None
        if not isinstance(target, ast.Subscript) or not isinstance(container, View):
            raise unsupported.assignment(self.at(target), target, container)
        index = self.evaluate(target.slice)
        return indexing.element(self.at(target), container, index)

    def _assignment(self, node: ast.Assign | ast.AnnAssign, block: Block) -> None:
        if node.value is None:
            return
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        self._note_destinations(targets[0], node.value)
        thing = self.evaluate(node.value)
        for target in targets:
            self.assign(target, thing)

    def _note_destinations(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name) and isinstance(value, ast.Call):
            self.destinations[value] = target.id
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for part, item in zip(target.elts, value.elts, strict=False):
                self._note_destinations(part, item)

    def _augmented(self, node: ast.AugAssign, block: Block) -> None:
        if isinstance(node.target, ast.Name):
            old = self.look_up(node.target)
            self.variables[node.target.id] = self.operate(node, old, self.evaluate(node.value))
            if isinstance(old, View) and not old.ndim and not any(origin.read_only for origin in old.origins):
                self.at(node).warn(unsupported.lost_update(node, old))
            return
        place = self._place(node.target)
        new = self.operate(node, indexing.load(self.cx, place), self.evaluate(node.value))
        indexing.store(self.at(node.target), place, new)

    def _expression(self, node: ast.Expr, block: Block) -> None:
        self.unused = node.value
        self.evaluate(node.value)

    def _assert(self, node: ast.Assert, block: Block) -> None:
        if self.cx.checked:
            printing.assertion(self, node)

    def _return(self, node: ast.Return, block: Block) -> Outcome:
        result = node.value and self.evaluate(node.value)
        if len(self.cx.callers) == 1 and result is not None and not self.definition.is_lambda:
            raise self.at(node).error(
                code="kernel-returns-value",
                message="a kernel cannot return a value",
                hint="store it in an array argument, as in `out[i] = ...`",
            )
        return {Way.RETURN: Exit({RESULT: result}, RESULT_MASK)}

    def _jump(self, node: ast.Break | ast.Continue, block: Block) -> Outcome:
        assert self.loop is not None
        if isinstance(node, ast.Break):
            return {Way.BREAK: Exit(self.variables, self.liveness.after[self.loop])}
        return {Way.CONTINUE: Exit(self.variables, self.liveness.loops[self.loop].head)}

    def _if(self, node: ast.If, block: Block) -> Outcome | None:
        may_nest = self.cx.depth < _NESTING_BY_CHOICE
        if not may_nest and len(chain := clauses(node)) > 1:
            return self._flat_chain(chain)
        condition = self.condition(node.test)
        if isinstance(condition, ir.Const):
            block.pending.extendleft(reversed(node.body if condition.value else node.orelse))
            return None
        cx, live = self.at(node.test), self.liveness.after[node]
        sides = self._both(block.part(node.body, live), block.part(node.orelse, live))
        changed = self.liveness.assigned[node]
        onward = [number for number, side in enumerate(sides) if Way.NEXT in side.outcome]
        if may_nest and block.pending and len(onward) == 1:
            # The rest of the block goes inside the side that reaches it, where the condition is known.
            region, outcome = sides[onward[0]]
            with cx.inside(region):
                sides[onward[0]] = Side(region, self._finish(outcome, block))
            changed = EVERYTHING
        return exits.meet(cx, self.liveness, condition, (sides[0], sides[1]), changed, changed)

    def _both(self, then: Block, otherwise: Block) -> list[Side]:
        before, sides = self.variables, []
        for block, variables in ((then, dict(before)), (otherwise, before)):
            self.variables = variables
            sides.append(exits.side(self.cx, functools.partial(self.execute, block)))
        return sides

    def _flat_chain(self, chain: list[ast.If]) -> Outcome:
        live = self.liveness.after[chain[0]]

        def try_clause(clause: ast.If) -> Outcome:
            condition = self.condition(clause.test)
            taken, skipped = Block(clause.body, live, Way.CHOSEN), Block((), 0, Way.NEXT)
            if isinstance(condition, ir.Const):
                return self.execute(taken if condition.value else skipped)
            cx = self.at(clause.test)
            then, otherwise = self._both(taken, skipped)
            return exits.meet(cx, self.liveness, condition, (then, otherwise))

        outcome = {Way.NEXT: Exit(self.variables, 0)}
        for clause in chain:
            outcome = self.resume(outcome, functools.partial(try_clause, clause))
        outcome = self.resume(outcome, lambda: self.execute(Block(chain[-1].orelse, live, Way.CHOSEN)))
        return self.rejoin(outcome, Way.CHOSEN)

    def _loop(self, node: ast.For | ast.While, block: Block) -> Outcome:
        outcome = loops.for_(self, node) if isinstance(node, ast.For) else loops.while_(self, node)
        orelse = Block(node.orelse, self.liveness.after[node], Way.NEXT)
        return self.rejoin(outcome, Way.BREAK, lambda rest: self._finish(rest, orelse))

    _STATEMENTS: ClassVar[dict[type, Callable[[Any, Any, Block], Outcome | None]]] = {
        ast.Assign: _assignment,
        ast.AnnAssign: _assignment,
        ast.AugAssign: _augmented,
        ast.Expr: _expression,
        ast.Pass: lambda frame, node, block: None,
        ast.Assert: _assert,
        ast.Return: _return,
        ast.Break: _jump,
        ast.Continue: _jump,
        ast.If: _if,
        ast.For: _loop,
        ast.While: _loop,
    }
