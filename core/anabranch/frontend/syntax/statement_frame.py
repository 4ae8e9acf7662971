"""Runs the statements of a function, emitting IR for them."""

from __future__ import annotations

import ast
import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.control import iteration
from anabranch.frontend.control.exits import Branch, Exit, ExitKind, Exits, branch, join_branches, without
from anabranch.frontend.source.liveness import EVERYTHING, RESULT, clauses
from anabranch.frontend.source.mentions import mentions
from anabranch.frontend.syntax import closures, conditions, loops, names, unsupported
from anabranch.frontend.syntax.conditions import Outcome
from anabranch.frontend.syntax.expression_frame import ExpressionFrame
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.dead_ends import NEVER
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.symbolic import Place, Symbolic
from anabranch.frontend.values.unreadable import UNASSIGNED

_NESTING_BY_CHOICE = 20
"""Past this depth, guards and `elif`s are chained by flags instead of being nested."""


class PendingBlock:
    """Statements still to run. Falling off their end leaves by the exit `tail`, where `live` may still be read."""

    def __init__(self, statements: Iterable[ast.stmt], live: int, tail: ExitKind) -> None:
        self.pending = deque(statements)
        self.live = live
        self.tail = tail

    def part(self, statements: Iterable[ast.stmt], live: int) -> PendingBlock:
        """The block of a compound statement that was just taken from this one."""
        return PendingBlock(statements, live, ExitKind.NEXT if self.pending else self.tail)


class StatementFrame(ExpressionFrame):
    """A frame that also runs statements, and so a whole function."""

    loop: ast.stmt | None = None
    """The innermost loop around the current statement."""

    def run(self) -> Symbolic:
        self.cx.expect_steps(len(self.definition.body))
        self.cx.frames.append(self)
        try:
            with self.running():
                exits = self.execute(PendingBlock(self.definition.body, 0, ExitKind.RETURN))
        finally:
            self.cx.frames.pop()
        if not exits:
            self.cx.end_path()
            return NEVER
        self.variables = exits[ExitKind.RETURN].variables
        return self.variables[RESULT]

    def execute(self, block: PendingBlock) -> Exits:
        """Translate a block to its end."""
        return self._finish(self._run_to_jump(block), block)

    def run_loop_body(self, node: ast.For | ast.While) -> Exits:
        self._mark_step(node)  # as in Python, a debugger steps onto the loop's own line between iterations
        outer, self.loop = self.loop, node
        try:
            return self.execute(PendingBlock(node.body, self.liveness.loops[node].head, ExitKind.CONTINUE))
        finally:
            self.loop = outer

    def _mark_step(self, node: ast.stmt) -> None:
        if self.cx.target.debug and self.liveness.is_debugged:
            from anabranch.frontend.syntax import printing

            printing.breakpoint_(self, node, stops=False)

    def resume(self, exits: Exits, action: Callable[[], Exits]) -> Exits:
        onward = exits.get(ExitKind.NEXT)
        if onward is None:
            return exits
        self.variables = onward.variables
        if len(exits) == 1:
            return action()
        jumped = without(exits, ExitKind.NEXT)
        self.cx.where = next((exit.cause for exit in jumped.values() if exit.cause), self.cx.where)
        earlier, self.assigned = self.assigned, 0
        branches = (branch(self.cx, action), Branch(ir.Region(), jumped))
        merged = join_branches(self.cx, self.liveness, onward.flag, branches, assigned=self.assigned)
        self.assigned |= earlier
        return merged

    def rejoin(self, exits: Exits, kind: ExitKind, others: Callable[[Exits], Exits] = lambda rest: rest) -> Exits:
        """Let the items that left by this kind of exit fall through, once the rest have done what `others` says."""
        if kind not in exits:
            return others(exits)
        exit = exits[kind]
        arrived = {ExitKind.NEXT: Exit(exit.variables, exit.live)}
        if len(exits) == 1:
            return arrived
        self.cx.where = exit.cause or self.cx.where
        branches = (Branch(ir.Region(), arrived), branch(self.cx, lambda: others(without(exits, kind))))
        return join_branches(self.cx, self.liveness, exit.flag, branches)

    def _finish(self, exits: Exits, block: PendingBlock) -> Exits:
        while ExitKind.NEXT in exits and (block.pending or block.tail is not ExitKind.NEXT):
            exits = self.resume(exits, functools.partial(self._run_to_jump, block))
        block.pending.clear()
        return exits

    def _run_to_jump(self, block: PendingBlock) -> Exits:
        """Run statements until one may do something other than fall through."""
        while block.pending:
            node = block.pending.popleft()
            cx = self.at(node)
            cx.step()
            self.assigned |= self.liveness.assigned[node]
            self.live, self.operands = self.liveness.before[node], []
            handler = self._STATEMENTS.get(type(node))
            if handler is None:
                raise unsupported.syntax(cx, node)
            self._mark_step(node)
            try:
                exits: Exits | None = handler(self, node, block)
            except CompileError:  # what follows the call of a helper that always raises is never run
                if not cx.is_dead_end(cx.current):
                    raise
            if cx.is_dead_end(cx.current):
                return {}
            if exits is not None:
                if exits.keys() != {ExitKind.NEXT}:
                    return exits
                self.variables = exits[ExitKind.NEXT].variables
        if block.tail is ExitKind.RETURN:
            return self._returning(NONE)
        return {block.tail: Exit(self.variables, block.live)}

    def assign(self, target: ast.expr, value: Symbolic) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value.kept(self.cx)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self._spread(target, value), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        else:
            self._place(target).store(self.cx, value)

    def _spread(self, target: ast.Tuple | ast.List, value: Symbolic) -> Sequence[Symbolic]:
        """One value for each part of the target."""
        star = next((at for at, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        count, items = len(target.elts), value.iterate(self.at(target))
        if items is None and star is None:
            items = value.unpack(self.cx, count)
        elif items is None and value.python_class is np.ndarray and not value.is_number:
            items = iteration.collect(self.cx, value)
        if items is None or (len(items) != count if star is None else len(items) < count - 1):
            raise unsupported.unpacking(self.at(target), value, items, count)
        if star is None:
            return items
        end = star + len(items) - count + 1
        return (*items[:star], SymbolicTuple(items[star:end]), *items[end:])

    def _place(self, target: ast.expr) -> Place:
        container = self.evaluate(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else NONE
        if (
            isinstance(target, ast.Attribute)
            and target.attr in ("real", "imag")
            and container.python_class is np.ndarray
        ):
            return self.attribute(container, target).place(self.at(target), HostObject(...))
        if not isinstance(target, ast.Subscript) or not container.has_assignable_items:
            raise unsupported.assignment(self.at(target), target, container)
        index = self.evaluate(target.slice)
        return container.place(self.at(target), index)

    def _assignment(self, node: ast.Assign | ast.AnnAssign, block: PendingBlock) -> None:
        if node.value is None:
            return
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        self._note_destinations(targets[0], node.value)
        value = self.evaluate(node.value)
        if len(targets) > 1:
            value = value.kept(self.cx)
        for target in targets:
            self.assign(target, value)

    def _note_destinations(self, target: ast.expr, value: ast.expr) -> None:
        is_list = isinstance(value.left if isinstance(value, ast.BinOp) else value, ast.List | ast.ListComp)
        if isinstance(target, ast.Name) and (is_list or isinstance(value, ast.Call)):
            self.destinations[value] = target.id
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for part, item in zip(target.elts, value.elts, strict=False):
                self._note_destinations(part, item)

    def _augmented(self, node: ast.AugAssign, block: PendingBlock) -> None:
        if isinstance(node.target, ast.Name):
            old = names.look_up(self, node.target)
            is_0_d = isinstance(old, SymbolicArray) and not old.ndim and not any(b.read_only for b in old.view.bases)
            if not (is_0_d and len(self.cx.callers) == 1 and node.target.id in self.definition.only_updated):
                self.variables[node.target.id] = self.operate(node, old, self.evaluate(node.value)).kept(self.cx)
                if is_0_d and isinstance(old, SymbolicArray):
                    self.at(node).warn(unsupported.lost_update(node, old.view))
                return
            place = old.place(self.at(node.target), SymbolicTuple(()))  # nothing else could see a local copy
        else:
            place = self._place(node.target)
        new = self.operate(node, place.load(self.cx), self.evaluate(node.value))
        place.store(self.at(node.target), new)

    def _expression(self, node: ast.Expr, block: PendingBlock) -> None:
        self.unused = node.value
        self.evaluate(node.value)

    def _assert(self, node: ast.Assert, block: PendingBlock) -> None:
        if not self.cx.checked:
            if self.liveness.bound_by(node.test):
                self.condition(node.test)
            return
        if node.msg and self.liveness.bound_by(node.msg) and mentions(node.msg).binds:
            message = "`:=` cannot be used in the message of `assert`"
            raise self.at(node.msg).error(code="unsupported-syntax", message=message, hint="assign before the `assert`")
        from anabranch.frontend.syntax import raising

        raising.assertion(self, node)

    def _raise(self, node: ast.Raise, block: PendingBlock) -> Exits:
        from anabranch.frontend.syntax import raising

        raising.raise_(self, node)
        return {}

    def _return(self, node: ast.Return, block: PendingBlock) -> Exits:
        result = self.evaluate(node.value).kept(self.cx) if node.value else NONE
        if len(self.cx.callers) == 1 and result.host is not None and not self.definition.is_lambda:
            raise self.at(node).error(
                code="kernel-returns-value",
                message="a kernel cannot return a value",
                hint="store it in an array argument, as in `out[i] = ...`",
            )
        return self._returning(closures.outliving(self, result))

    def _returning(self, result: Symbolic) -> Exits:
        variables = {name: self.variables.get(name, UNASSIGNED) for name in self.liveness.nonlocals}
        return {ExitKind.RETURN: Exit(variables | {RESULT: result}, self.liveness.returned)}

    def _function(self, node: ast.FunctionDef, block: PendingBlock) -> None:
        made = closures.function(self, node)
        self.variables[node.name] = made

    def _nonlocal(self, node: ast.Nonlocal, block: PendingBlock) -> None:
        if self.environment is None:
            raise unsupported.syntax(self.cx, node)

    def _delete(self, node: ast.Delete, block: PendingBlock) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                raise unsupported.syntax(self.at(target), node)
            self.variables[target.id] = UNASSIGNED

    def _jump(self, node: ast.Break | ast.Continue, block: PendingBlock) -> Exits:
        assert self.loop is not None
        if isinstance(node, ast.Break):
            return {ExitKind.BREAK: Exit(self.variables, self.liveness.after[self.loop])}
        return {ExitKind.CONTINUE: Exit(self.variables, self.liveness.loops[self.loop].head)}

    def _if(self, node: ast.If, block: PendingBlock) -> Exits | None:
        may_nest = self.cx.depth < _NESTING_BY_CHOICE
        if not may_nest and len(chain := clauses(node)) > 1:
            return self._flat_chain(chain)
        outcome = conditions.test(self, node.test)
        if isinstance(condition := outcome.condition, ir.Const):
            self.variables = outcome.if_true if condition.value else outcome.if_false
            block.pending.extendleft(reversed(node.body if condition.value else node.orelse))
            return None
        cx, live = self.at(node.test), self.liveness.after[node]
        branches = self._both(outcome, block.part(node.body, live), block.part(node.orelse, live))
        changed = self.liveness.assigned[node]
        onward = [number for number, side in enumerate(branches) if ExitKind.NEXT in side.exits]
        if may_nest and block.pending and len(onward) == 1 and all(side.exits for side in branches):
            # The rest of the block goes inside the side that reaches it, where the condition is known.
            region, exits = branches[onward[0]]
            with cx.inside(region):
                branches[onward[0]] = Branch(region, self._finish(exits, block))
            changed = EVERYTHING
        return join_branches(cx, self.liveness, condition, (branches[0], branches[1]), changed, changed)

    def _both(self, outcome: Outcome, then: PendingBlock, otherwise: PendingBlock) -> list[Branch]:
        branches = []
        for block, variables in ((then, dict(outcome.if_true)), (otherwise, outcome.if_false)):
            self.variables = variables
            branches.append(branch(self.cx, functools.partial(self.execute, block)))
        return branches

    def _flat_chain(self, chain: list[ast.If]) -> Exits:
        """Translate an `if` and its `elif`s one after another, each under the flag that no earlier one was taken."""
        live = self.liveness.after[chain[0]]

        def try_clause(clause: ast.If) -> Exits:
            self.live = self.liveness.before[clause]
            outcome = conditions.test(self, clause.test)
            taken, skipped = PendingBlock(clause.body, live, ExitKind.END_IF), PendingBlock((), 0, ExitKind.NEXT)
            if isinstance(condition := outcome.condition, ir.Const):
                self.variables = outcome.if_true if condition.value else outcome.if_false
                return self.execute(taken if condition.value else skipped)
            cx = self.at(clause.test)
            then, otherwise = self._both(outcome, taken, skipped)
            return join_branches(cx, self.liveness, condition, (then, otherwise))

        exits = {ExitKind.NEXT: Exit(self.variables, 0)}
        for clause in chain:
            exits = self.resume(exits, functools.partial(try_clause, clause))
        exits = self.resume(exits, lambda: self.execute(PendingBlock(chain[-1].orelse, live, ExitKind.END_IF)))
        return self.rejoin(exits, ExitKind.END_IF)

    def _loop(self, node: ast.For | ast.While, block: PendingBlock) -> Exits:
        exits = loops.for_(self, node) if isinstance(node, ast.For) else loops.while_(self, node)
        orelse = PendingBlock(node.orelse, self.liveness.after[node], ExitKind.NEXT)
        return self.rejoin(exits, ExitKind.BREAK, lambda rest: self._finish(rest, orelse))

    _STATEMENTS: ClassVar[dict[type, Callable[[Any, Any, PendingBlock], Exits | None]]] = {
        ast.Assign: _assignment,
        ast.AnnAssign: _assignment,
        ast.AugAssign: _augmented,
        ast.Expr: _expression,
        ast.FunctionDef: _function,
        ast.Nonlocal: _nonlocal,
        ast.Delete: _delete,
        ast.Pass: lambda frame, node, block: None,
        ast.Assert: _assert,
        ast.Raise: _raise,
        ast.Return: _return,
        ast.Break: _jump,
        ast.Continue: _jump,
        ast.If: _if,
        ast.For: _loop,
        ast.While: _loop,
    }
