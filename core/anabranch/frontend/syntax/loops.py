"""Translates loops. In the exits of one, `NEXT` means that it ran to its end, and `BREAK` that it was broken off."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence

from anabranch import ir
from anabranch.frontend.control import loop_types, ranges
from anabranch.frontend.control.exits import Exit, ExitKind, Exits
from anabranch.frontend.control.variables import Layouts, Variables, is_usable
from anabranch.frontend.numbers.representation import FALSE, TRUE, Scalar
from anabranch.frontend.syntax import call_sites
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values import joins
from anabranch.frontend.values.branch_results import defined_in
from anabranch.frontend.values.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic
from anabranch.frontend.values.tuple_values import SymbolicTuple
from anabranch.frontend.values.unreadable import Unusable

_ITERATIONS_TO_JUDGE_BY = 16
"""After this many iterations over a tuple, the rest are taken to cost no less than the cheapest so far, if all run."""


def for_(frame: Frame, node: ast.For) -> Exits:
    """Translate a `for`: as a run-time loop over a range, and unrolled over anything else."""
    source = node.iter
    if isinstance(source, ast.Call):
        callee, first = call_sites.callee_of(frame, source)
        if callee.host is range and not source.keywords:
            return _counted(frame, node, frame.items(source.args))
        iterable = call_sites.finish_call(frame, source, callee, first)
    else:
        iterable = frame.evaluate(source)
    if isinstance(span := iterable.host, range):
        return _counted(frame, node, [SymbolicNumber(limit) for limit in (span.start, span.stop, span.step)])
    return _unrolled(frame, node, frame.iterate(iterable, source))


def while_(frame: Frame, node: ast.While) -> Exits:
    """Translate a `while`."""
    cx, head = frame.at(node.test), ir.Region()

    def translate_body() -> Exits:
        head.statements = []
        with cx.inside(head):
            head.yields = (frame.condition(node.test),)
        if _is_constant(head.yields[0], False):
            return _skipped(frame, node, ExitKind.CONTINUE)
        return frame.run_loop_body(node)

    loop = _Loop(frame, node, translate_body)
    condition = head.yields[0]
    final_exits = loop.leave(ends=not _is_constant(condition, True))
    if loop.running is not None:
        guarded = ir.If(loop.running, head, ir.Region(yields=(FALSE,)))
        guarded.where = loop.cause
        head = ir.Region(yields=(loop.running,)) if _is_constant(condition, True) else _region_of(guarded)
    frame.at(node.test)
    loop.emit(ir.While(loop.carried, loop.inits, head, loop.body), [condition])
    return final_exits()


def _is_constant(value: ir.Value, expected: bool) -> bool:
    return isinstance(value, ir.Const) and value.value == expected


def _region_of(branch: ir.If) -> ir.Region:
    return ir.Region([branch], branch.results)


def _skipped(frame: Frame, node: ast.stmt, kind: ExitKind) -> Exits:
    return {kind: Exit(frame.variables, frame.liveness.loops[node].head)}


def _counted(frame: Frame, node: ast.For, arguments: list[Symbolic]) -> Exits:
    counting = ranges.count(frame.at(node.iter), arguments)
    if counting.trip_count == 0:
        return _skipped(frame, node, ExitKind.NEXT)
    counter = ir.Variable(counting.start.type)

    def translate_body() -> Exits:
        frame.at(node.iter)
        frame.assign(node.target, SymbolicNumber(Scalar(counting.variable(counter), True)))
        return frame.run_loop_body(node)

    loop = _Loop(frame, node, translate_body, counter)
    final_exits = loop.leave(ends=True, runs=counting.trip_count is not None)
    frame.at(node.iter)
    limits = (counting.start, counting.stop)
    loop.emit(ir.For(counter, *limits, loop.carried, loop.inits, loop.body, loop.proceed), limits)
    return final_exits()


def _unrolled(frame: Frame, node: ast.For, items: Sequence[Symbolic]) -> Exits:
    cx, inline_path = frame.at(node.iter), frame.cx.inline_path

    def iteration(number: int) -> Exits:
        cx.inline_path = (*inline_path, node, number)
        frame.assign(node.target, items[number])
        exits = frame.run_loop_body(node)
        cx.inline_path = inline_path
        return {ExitKind.NEXT if kind is ExitKind.CONTINUE else kind: exit for kind, exit in exits.items()}

    exits, cheapest = _skipped(frame, node, ExitKind.NEXT), 0
    outer, frame.retained = frame.retained, (*frame.retained, SymbolicTuple(items))
    for number in range(len(items)):
        before = cx.steps
        exits = frame.resume(exits, functools.partial(iteration, number))
        cheapest = cx.steps - before if number == 0 else min(cheapest, cx.steps - before)
        if number == _ITERATIONS_TO_JUDGE_BY and not any(isinstance(n, ast.Break | ast.Return) for n in ast.walk(node)):
            frame.at(node.iter).expect_steps(cheapest * (len(items) - 1 - number))
    frame.retained = outer
    return exits


class _Loop:
    """Works out what a run-time loop carries: its variables, and whatever leaves it by `break` or `return`."""

    def __init__(
        self, frame: Frame, node: ast.stmt, translate_body: Callable[[], Exits], counter: ir.Variable | None = None
    ) -> None:
        self.cx, self.liveness, self.entry = frame.cx, frame.liveness, frame.variables
        self.live = frame.liveness.loops[node].head
        layouts, self.carried, self.body, self.exits = loop_types.infer(frame, node, translate_body)
        self.again = self.exits.get(ExitKind.CONTINUE)
        self.inits = self._flatten(self.entry, layouts)
        with self.cx.inside(self.body):
            self.yields = self._flatten(self.again.variables, layouts) if self.again else []
        self.results: list[ir.Variable] = []
        self.final = loop_types.with_new_values(self.entry, layouts, self.results)
        self.inner = defined_in(self.body) | {*self.carried, counter}
        self.result_of = dict(zip(self.yields, self.results, strict=True))
        self.jumps = {kind: exit for kind, exit in self.exits.items() if kind is not ExitKind.CONTINUE}
        self.cause = next((exit.cause for exit in self.jumps.values() if exit.cause), self.cx.where)
        self.proceed = (self.again.flag if self.again else FALSE) if self.jumps else None
        self.running: ir.Value | None = None
        """The carried flag that says that no iteration has jumped out."""
        self.finished: ir.Value = TRUE
        if self.proceed is not None:
            self.finished = self._carry(TRUE, self.proceed)
            self.running = self.carried[-1]

    def _flatten(self, variables: Variables, layouts: Layouts) -> list[ir.Value]:
        usable = [(name, layout) for name, layout in layouts.items() if not isinstance(layout, Unusable)]
        parts = (joins.flatten(self.cx, variables[name], layout, f"`{name}`") for name, layout in usable)
        return [value for part in parts for value in part]

    def _carry(self, first: ir.Value, following: ir.Value) -> ir.Value:
        self.inits.append(first)
        self.yields.append(following)
        self.carried.append(ir.Variable(first.type))
        self.results.append(ir.Variable(first.type))
        return self.results[-1]

    def _result_for(self, value: ir.Value) -> ir.Value:
        """The result that holds what a value was in the last iteration."""
        if value not in self.inner:
            return value
        if value not in self.result_of:
            self._carry(ir.Const(0, value.type), value)
            self.result_of[value] = self.results[-1]
        return self.result_of[value]

    def _export(self, exit: Exit, keep: Variables | None = None) -> Variables:
        """The variables of an exit as they are after the loop. Those that are usable in `keep` come from there."""
        variables = dict(keep or exit.variables)
        for name in self.liveness.names(exit.live):
            if name in exit.variables and not (keep and is_usable(keep, name)):
                variables[name] = joins.map_leaves(exit.variables[name], self._result_for)
        return variables

    def leave(self, ends: bool, runs: bool = False) -> Callable[[], Exits]:
        """Carry what is needed afterwards. `ends` is whether it can stop with no jump; `runs`, that it surely starts.

        The function that is returned gives the exits, and must be called once the loop has been emitted.
        """
        exits: Exits = {kind: exit._replace(variables=self._export(exit)) for kind, exit in self.jumps.items()}
        broke = self._result_for(exits[ExitKind.BREAK].flag) if len(exits) == 2 else None
        if not exits or (ends and (self.again or not runs)):
            variables = self._export(self.again, self.final) if runs and self.again else self.final
            exits[ExitKind.NEXT] = Exit(variables, self.live)
        return functools.partial(self._with_flags, exits, broke)

    def _with_flags(self, exits: Exits, broke: ir.Value | None) -> Exits:
        if len(exits) == 1:
            return {kind: exit._replace(flag=TRUE) for kind, exit in exits.items()}
        cx = self.cx
        jumped = cx.not_(self.finished)
        flags = {ExitKind.NEXT: self.finished, ExitKind.BREAK: jumped, ExitKind.RETURN: jumped}
        if broke is not None:
            flags |= {ExitKind.BREAK: cx.and_(jumped, broke), ExitKind.RETURN: cx.and_(jumped, cx.not_(broke))}
        return {kind: exit._replace(flag=flags[kind]) for kind, exit in exits.items()}

    def emit(self, loop: ir.Loop, controls: Sequence[ir.Value]) -> None:
        """Emit the loop. `controls` are its limits or its condition: if those are uniform, only a jump can diverge."""
        self.body.yields = tuple(self.yields)
        self.cx.emit(loop).results = tuple(self.results)
        if self.jumps and self.cx.group and not self._may_vary(controls):
            loop.where = self.cause

    def _may_vary(self, values: Sequence[ir.Value]) -> bool:
        """Whether values may differ within a group, roughly: it only chooses which condition an error quotes."""
        sources: dict[ir.Value, list[ir.Value]] = {
            carried: pair for carried, *pair in zip(self.carried, self.inits, self.yields, strict=True)
        }
        pending, seen = list(values), set(values)
        for value in pending:
            if isinstance(value, ir.Atomic) or (isinstance(value, ir.Coordinate) and value.kind != "group"):
                return True
            fresh = {*sources.get(value, ()), *(value.args if isinstance(value, ir.Op | ir.Load) else ())} - seen
            seen |= fresh
            pending += fresh
        return False
