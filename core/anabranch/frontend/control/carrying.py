"""Works out what a run-time loop carries from one iteration to the next, and out of itself."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence

from anabranch import ir
from anabranch.frontend.control import loop_types
from anabranch.frontend.control.exits import Exit, ExitKind, Exits
from anabranch.frontend.control.variables import Layouts, Locals, Variables, is_usable
from anabranch.frontend.numbers.representation import FALSE, TRUE
from anabranch.frontend.values import joins
from anabranch.frontend.values.branch_results import defined_in
from anabranch.frontend.values.unreadable import Unusable
from anabranch.frontend.values.unrolling import RunTimeLoop, copy_of


class Loop:
    """A run-time loop, with what it carries: its variables, and whatever leaves it by `break` or `return`."""

    def __init__(
        self, frame: Locals, node: ast.stmt, translate_body: Callable[[], Exits], counter: ir.Variable | None = None
    ) -> None:
        self.cx, self.liveness, self.entry = frame.cx, frame.liveness, frame.variables
        self.live = frame.liveness.loops[node].head
        with copy_of(self.cx, RunTimeLoop(node)):
            layouts, self.carried, self.body, self.exits = loop_types.infer(frame, node, translate_body)
        self.again = self.exits.get(ExitKind.CONTINUE)
        self.inits = self._flatten(self.entry, layouts)
        with self.cx.inside(self.body):
            self.yields = self._flatten(self.again.variables, layouts, self.again.flag) if self.again else []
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

    def _flatten(self, variables: Variables, layouts: Layouts, taken: ir.Value = TRUE) -> list[ir.Value]:
        usable = [(name, layout) for name, layout in layouts.items() if not isinstance(layout, Unusable)]
        parts = (joins.flatten(self.cx, variables[name], layout, f"`{name}`", taken) for name, layout in usable)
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
