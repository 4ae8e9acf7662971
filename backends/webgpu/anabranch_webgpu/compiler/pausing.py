"""Lets a kernel stop in its long loops and go on in a later dispatch, for a driver that would cut them short.

Each place to pause has a number, and the private cell `at` holds one, or zero while the item runs. An item with a
number skips everything but the statements that enclose that place. So the same guards take it out of the kernel when
it pauses and, once its memory is restored, back in. Each value that must last is kept in a private cell.

If the items of a group share memory or barriers, they agree after each long loop or branch: all go on, or all pause.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

import anabranch as ab
from anabranch.spi import Target, codegen, ir
from anabranch_webgpu.compiler.iteration_budget import MOST_KEPT, IterationBudget

Space, Type = ir.Space, ir.Type
Copies = Sequence[tuple[ir.Value, ir.Value]]
"""Variables, each with the old value to put in its cell."""


class PauseCells(NamedTuple):
    """The memories that pausing adds: the cell that holds an item's place, and those that need not be saved."""

    at: ir.Memory
    unsaved: tuple[ir.Memory, ...]


def make_pausable(kernel: ir.Kernel, target: Target) -> tuple[ir.Kernel, PauseCells | None]:
    """The kernel with a place to pause in each long loop, and its new cells. With no long loop, itself and None."""
    budget = IterationBudget(kernel)
    if not budget.long:
        return kernel, None
    rewriter = _PauseRewriter(kernel, budget)

    class Resuming(codegen.Interpreter):
        """Dispatches until no item has paused. One that has finished gets a place that no statement encloses."""

        def run_items(self) -> None:
            while True:
                super().run_items()
                at = self.load(rewriter.at, np.int32(0))
                if not np.any(at > 0):
                    return
                self.store(rewriter.at, np.int32(0), np.where(at > 0, at, -1))

    pausable = codegen.run_passes(
        kernel, target, [codegen.Pass("pause", lambda *_: rewriter.run(), interpreter=Resuming)]
    )
    if budget.fuel < 1 or len(rewriter.cells) > MOST_KEPT:
        raise ab.UnsupportedError(
            f"the kernel {kernel.name} has too many loops or variables for a software adapter",
            code="webgpu-too-large",
            hint="split it into several kernels",
        )
    return pausable, PauseCells(rewriter.at, (rewriter.spent, rewriter.flag))


def _uses(statements: Iterable[ir.Statement]) -> Counter[ir.Value]:
    return Counter(value for statement in ir.Region(list(statements)).walk() for value in statement.uses())


class _PauseRewriter(codegen.Rewriter):
    """Rewrites a kernel so that its long loops can pause and resume."""

    def __init__(self, kernel: ir.Kernel, budget: IterationBudget) -> None:
        super().__init__(kernel)
        self.index_type = Type.I32
        self.budget = budget
        self.uses = _uses(kernel.body.statements)
        self.at = self.allocate(Space.PRIVATE, Type.I32, 1, "at")
        self.spent = self.allocate(Space.PRIVATE, Type.I32, 1, "spent")
        self.flag = self.allocate(Space.SHARED, Type.I32, 1, "pausing")
        self.cells: dict[ir.Value, ir.Memory] = {}
        self.places = 0
        self.holding = set(budget.long)
        """The statements that are, or have inside them, a long loop."""
        for statement in reversed(list(kernel.body.walk())):
            if any(not self.holding.isdisjoint(region.statements) for region in statement.regions):
                self.holding.add(statement)
        self.together = any(
            isinstance(s, ir.Barrier) or (isinstance(s, ir.Access) and s.memory.space is Space.SHARED)
            for s in kernel.body.walk()
        )
        """Whether the group must agree, and all its items come to the present point."""

    def run(self) -> ir.Kernel:
        with self.inside() as body:
            self.store(self.spent, 0, 0)
            if self.together:
                self.store(self.flag, 0, 0)
                self.emit(ir.Barrier())
            self._sequence(self.kernel.body)
        return dataclasses.replace(self.kernel, body=body, memories=tuple(self.memories))

    def _cell(self, old: ir.Value) -> ir.Memory:
        """The private cell that keeps a value across a pause."""
        if old not in self.cells:
            self.cells[old] = self.allocate(Space.PRIVATE, old.type, 1, "kept")
        return self.cells[old]

    def _recall(self, olds: Iterable[ir.Value]) -> None:
        """Load values from their cells, for the statements that follow."""
        for old in olds:
            self.new[old] = self.load(self._cell(old), 0)

    def _is_running(self) -> ir.Value:
        return self.eq(self.load(self.at, 0), 0)

    def _sequence(self, region: ir.Region, copies: Copies = (), then: Callable[[], None] = lambda: None) -> None:
        """Rewrite a region, at whose end a running item makes the copies and does `then`."""
        segment: list[ir.Statement] = []
        for statement in region.statements:
            if statement not in self.holding:
                segment.append(statement)
                continue
            starts = (
                list(zip(statement.carried, statement.inits, strict=True)) if isinstance(statement, ir.Loop) else []
            )
            if isinstance(statement, ir.For):
                starts.append((statement.counter, statement.start))
            self._segment(segment, starts)
            self._long_statement(statement)
            segment = []
        self._segment(segment, copies, then)

    def _segment(self, statements: list[ir.Statement], copies: Copies, then: Callable[[], None] = lambda: None) -> None:
        """Rewrite statements that have no place to pause. Operations that need none of them are repeated, not kept."""
        guarded: list[ir.Statement] = []
        defined: dict[ir.Value, None] = {}
        for statement in statements:
            if isinstance(statement, ir.Op) and defined.keys().isdisjoint(statement.args):
                self.splice(ir.Region([statement]))
            else:
                guarded.append(statement)
                defined |= dict.fromkeys(statement.results if isinstance(statement, ir.Loop) else statement.defines())
        used_here = _uses(guarded) + Counter(value for _, value in copies)
        lasting = [value for value in defined if self.uses[value] > used_here[value]]

        def work() -> None:
            self.splice(ir.Region(guarded))
            for variable, value in (*zip(lasting, lasting, strict=True), *copies):
                self.store(self._cell(variable), 0, self.get(value))
            then()

        if (region := self.region(work)).statements:
            self.emit(ir.If(self._is_running(), region, ir.Region()))
        self._recall(lasting)

    def _entering(self, fill: Callable[[], None]) -> None:
        """Guard statements so that running items enter them, and so do those whose place is inside."""
        first = self.places + 1
        region = self.region(fill)
        at = self.load(self.at, 0)
        is_inside = self.and_(self.ge(at, first), self.le(at, self.places))
        self.emit(ir.If(self.or_(self.eq(at, 0), is_inside), region, ir.Region()))

    def _long_statement(self, old: ir.Statement) -> None:
        """Rewrite a branch or a loop that is, or holds, a long loop."""
        assert isinstance(old, ir.If | ir.Loop)
        if self.together and not codegen.synchronises(old):

            def apart() -> None:
                self.together = False
                self._entering(lambda: self._compound(old))
                self.together = True
                self._reunite()

            self._entering(apart)
        else:
            self._entering(lambda: self._compound(old))
        if isinstance(old, ir.Loop):
            self.cells.update(zip(old.results, map(self._cell, old.carried), strict=True))
        self._recall(old.results)

    def _compound(self, old: ir.If | ir.Loop) -> None:
        if isinstance(old, ir.Loop):
            self.while_(lambda: self._iteration(old), lambda: None)
            return
        then, otherwise = (
            self.region(lambda side=side: self._sequence(side, list(zip(old.results, side.yields, strict=True))))
            for side in old.regions
        )
        self.emit(ir.If(self.get(old.condition), then, otherwise))

    def _iteration(self, loop: ir.Loop) -> ir.Value:
        """Emit one iteration of a loop, and return whether to make another."""
        if loop in self.budget.long:
            self._pause_point(1 + int(self.budget.within(*loop.regions)))
        self._recall(loop.carried)
        copies = list(zip(loop.carried, loop.body.yields, strict=True))
        if isinstance(loop, ir.While):
            self._sequence(loop.head)
            goes_on = self.get(loop.condition)
            self.if_(goes_on, lambda: self._entering(lambda: self._sequence(loop.body, copies)))
            return self.and_(goes_on, self._is_running())
        assert isinstance(loop, ir.For)
        self._recall([loop.counter])
        counter, stop = self.get(loop.counter), self.get(loop.stop)

        def count() -> None:
            following = self.add(counter, 1)
            if loop.proceed is not None:
                following = self.select(self.get(loop.proceed), following, stop)
            self.store(self._cell(loop.counter), 0, following)

        goes_on = self.lt(counter, stop)
        self.if_(goes_on, lambda: self._sequence(loop.body, copies, count))
        return self.and_(goes_on, self._is_running())

    def _pause_point(self, cost: int) -> None:
        """Emit a place to pause once the fuel is spent. An item that resumes here always makes one iteration."""
        self.places += 1
        place, at, spent = self.places, self.load(self.at, 0), self.load(self.spent, 0)
        self.store(self.spent, 0, self.add(spent, cost))
        is_running, is_spent = self.eq(at, 0), self.ge(spent, self.budget.fuel)
        if self.together:
            (is_spent,) = self.if_(is_running, lambda: [self._any(is_spent)], lambda: [is_running])
        resumed = self.select(self.eq(at, place), 0, at)
        self.store(self.at, 0, self.select(self.and_(is_running, is_spent), place, resumed))

    def _reunite(self) -> None:
        """Emit a place where items wait, if others of their group paused before they got to it."""
        self.places += 1
        at = self.load(self.at, 0)
        is_here = self.or_(self.eq(at, 0), self.eq(at, self.places))
        waiting = self.select(self._any(self.not_(is_here)), ir.Const(self.places, Type.I32), 0)
        self.store(self.at, 0, self.select(is_here, waiting, at))

    def _any(self, condition: ir.Value) -> ir.Value:
        """Whether it holds for any item of the group. If so the group pauses, so the flag need never be lowered."""

        def raise_flag() -> None:
            self.atomic("exchange", self.flag, 0, 1)

        self.if_(condition, raise_flag)
        self.emit(ir.Barrier())
        is_raised = self.ne(self.load(self.flag, 0), 0)
        self.emit(ir.Barrier())
        return is_raised
