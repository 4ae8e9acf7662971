"""Loops. Each gives an outcome in which `NEXT` means that it ran to its end, and `BREAK` that it was broken off."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from anabranch import ir
from anabranch.frontend.control import loop_types, ranges
from anabranch.frontend.control.exits import Exit, Outcome, Variables, Way
from anabranch.frontend.syntax import call_sites
from anabranch.frontend.values import joins
from anabranch.frontend.values.branch_results import defined_in
from anabranch.frontend.values.symbolic import FALSE, TRUE, Scalar, Thing, Unusable, map_values

if TYPE_CHECKING:
    from anabranch.frontend.syntax.statements import Frame

_PASSES_TO_JUDGE_BY = 16
"""After this many passes over a tuple, the rest are taken to cost no less than the cheapest so far, if all run."""


def for_(frame: Frame, node: ast.For) -> Outcome:
    source = node.iter
    if isinstance(source, ast.Call):
        callee, owner = call_sites.callee_of(frame, source)
        if callee is range and not source.keywords:
            return _counted(frame, node, frame.items(source.args))
        iterable = call_sites.finish_call(frame, source, callee, owner)
    else:
        iterable = frame.evaluate(source)
    if isinstance(iterable, range):
        return _counted(frame, node, [iterable.start, iterable.stop, iterable.step])
    return _unrolled(frame, node, frame.unpack(iterable, source))


def while_(frame: Frame, node: ast.While) -> Outcome:
    cx, head = frame.at(node.test), ir.Region()

    def translate_body() -> Outcome:
        head.statements = []
        with cx.inside(head):
            head.yields = (frame.condition(node.test),)
        if _is_constant(head.yields[0], False):
            return _skipped(frame, node, Way.CONTINUE)
        return frame.run_loop_body(node)

    loop = _Loop(frame, node, translate_body)
    condition = head.yields[0]
    outcome = loop.leave(ends=not _is_constant(condition, True))
    if loop.running is not None:
        guarded = ir.If(loop.running, head, ir.Region(yields=(FALSE,)))
        guarded.where = loop.cause
        head = ir.Region(yields=(loop.running,)) if _is_constant(condition, True) else _region_of(guarded)
    frame.at(node.test)
    loop.emit(ir.While(loop.carried, loop.inits, head, loop.body), [condition])
    return outcome()


def _is_constant(value: ir.Value, expected: bool) -> bool:
    return isinstance(value, ir.Const) and value.value == expected


def _region_of(branch: ir.If) -> ir.Region:
    return ir.Region([branch], branch.results)


def _skipped(frame: Frame, node: ast.stmt, way: Way) -> Outcome:
    return {way: Exit(frame.variables, frame.liveness.loops[node].head)}


def _counted(frame: Frame, node: ast.For, arguments: list[Thing]) -> Outcome:
    counting = ranges.count(frame.at(node.iter), arguments)
    if counting.passes == 0:
        return _skipped(frame, node, Way.NEXT)
    counter = ir.Variable(counting.start.type)

    def translate_body() -> Outcome:
        frame.at(node.iter)
        frame.assign(node.target, Scalar(counting.variable(counter), True))
        return frame.run_loop_body(node)

    loop = _Loop(frame, node, translate_body, counter)
    outcome = loop.leave(ends=True, runs=counting.passes is not None)
    frame.at(node.iter)
    limits = (counting.start, counting.stop)
    loop.emit(ir.For(counter, *limits, loop.carried, loop.inits, loop.body, loop.proceed), limits)
    return outcome()


def _unrolled(frame: Frame, node: ast.For, items: tuple[Thing, ...]) -> Outcome:
    cx, trail = frame.at(node.iter), frame.cx.trail

    def one_pass(number: int) -> Outcome:
        cx.trail = (*trail, node, number)
        frame.assign(node.target, items[number])
        outcome = frame.run_loop_body(node)
        cx.trail = trail
        return {Way.NEXT if way is Way.CONTINUE else way: exit for way, exit in outcome.items()}

    outcome, cheapest = _skipped(frame, node, Way.NEXT), 0
    outer, frame.borrowed = frame.borrowed, (*frame.borrowed, items)
    for number in range(len(items)):
        before = cx.steps
        outcome = frame.resume(outcome, functools.partial(one_pass, number))
        cheapest = cx.steps - before if number == 0 else min(cheapest, cx.steps - before)
        if number == _PASSES_TO_JUDGE_BY and not any(isinstance(n, ast.Break | ast.Return) for n in ast.walk(node)):
            frame.at(node.iter).expect_steps(cheapest * (len(items) - 1 - number))
    frame.borrowed = outer
    return outcome


class _Loop:
    """Works out what a run-time loop carries: its variables, and whatever leaves it by `break` or `return`."""

    def __init__(
        self, frame: Frame, node: ast.stmt, translate_body: Callable[[], Outcome], counter: ir.Variable | None = None
    ) -> None:
        self.cx, self.liveness, self.entry = frame.cx, frame.liveness, frame.variables
        self.live = frame.liveness.loops[node].head
        layouts, self.carried, self.body, self.outcome = loop_types.settle(frame, node, translate_body)
        self.again = self.outcome.get(Way.CONTINUE)
        self.inits = self._flatten(self.entry, layouts)
        with self.cx.inside(self.body):
            self.yields = self._flatten(self.again.variables, layouts) if self.again else []
        self.results: list[ir.Variable] = []
        self.final = loop_types.with_new_values(self.entry, layouts, self.results)
        self.inner = defined_in(self.body) | {*self.carried, counter}
        self.led_out = dict(zip(self.yields, self.results, strict=True))
        self.jumps = {way: exit for way, exit in self.outcome.items() if way is not Way.CONTINUE}
        self.cause = next((exit.cause for exit in self.jumps.values() if exit.cause), self.cx.where)
        self.proceed = (self.again.flag if self.again else FALSE) if self.jumps else None
        self.running: ir.Value | None = None
        """Carried: whether no pass has jumped out."""
        self.finished: ir.Value = TRUE
        if self.proceed is not None:
            self.finished = self._carry(TRUE, self.proceed)
            self.running = self.carried[-1]

    def _flatten(self, variables: Variables, layouts: loop_types.Guess) -> list[ir.Value]:
        usable = [(name, layout) for name, layout in layouts.items() if not isinstance(layout, Unusable)]
        parts = (joins.flatten(self.cx, variables[name], layout, f"`{name}`") for name, layout in usable)
        return [value for part in parts for value in part]

    def _carry(self, first: ir.Value, following: ir.Value) -> ir.Value:
        self.inits.append(first)
        self.yields.append(following)
        self.carried.append(ir.Variable(first.type))
        self.results.append(ir.Variable(first.type))
        return self.results[-1]

    def _lead_out(self, value: ir.Value) -> ir.Value:
        """The result that holds what a value was in the last pass."""
        if value not in self.inner:
            return value
        if value not in self.led_out:
            self._carry(ir.Const(0, value.type), value)
            self.led_out[value] = self.results[-1]
        return self.led_out[value]

    def _export(self, exit: Exit, keep: Variables | None = None) -> Variables:
        """The variables of an exit as they are after the loop. Those that are usable in `keep` come from there."""
        variables = dict(keep or exit.variables)
        for name in self.liveness.names(exit.live):
            if name in exit.variables and not (keep and loop_types.is_usable(keep, name)):
                variables[name] = map_values(exit.variables[name], self._lead_out)
        return variables

    def leave(self, ends: bool, runs: bool = False) -> Callable[[], Outcome]:
        """Carry what is needed afterwards. `ends` is whether it can stop with no jump; `runs`, that it surely starts.

        What is returned gives the outcome, and must be called once the loop has been emitted.
        """
        exits: Outcome = {way: exit._replace(variables=self._export(exit)) for way, exit in self.jumps.items()}
        broke = self._lead_out(exits[Way.BREAK].flag) if len(exits) == 2 else None
        if not exits or (ends and (self.again or not runs)):
            variables = self._export(self.again, self.final) if runs and self.again else self.final
            exits[Way.NEXT] = Exit(variables, self.live)
        return functools.partial(self._with_flags, exits, broke)

    def _with_flags(self, exits: Outcome, broke: ir.Value | None) -> Outcome:
        if len(exits) == 1:
            return {way: exit._replace(flag=TRUE) for way, exit in exits.items()}
        cx = self.cx
        jumped = cx.not_(self.finished)
        flags = {Way.NEXT: self.finished, Way.BREAK: jumped, Way.RETURN: jumped}
        if broke is not None:
            flags |= {Way.BREAK: cx.and_(jumped, broke), Way.RETURN: cx.and_(jumped, cx.not_(broke))}
        return {way: exit._replace(flag=flags[way]) for way, exit in exits.items()}

    def emit(self, loop: ir.Loop, controls: Sequence[ir.Value]) -> None:
        """`controls` are its limits or its condition. If they cannot part the items of a group, only a jump can."""
        self.body.yields = tuple(self.yields)
        self.cx.emit(loop).results = tuple(self.results)
        if self.jumps and self.cx.group and not self._may_vary(controls):
            loop.where = self.cause

    def _may_vary(self, values: Sequence[ir.Value]) -> bool:
        """A cheap guess at what the uniformity check will find, good enough to choose which condition it quotes."""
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
