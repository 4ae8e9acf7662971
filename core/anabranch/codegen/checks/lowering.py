"""Lowers `Check` to branches.

An item that faults notes why and stops being alive. From then on it skips all but pure operations and barriers, and
leaves each loop, until it reports the fault at the end of the kernel.

A group learns of a fault through a shared flag, at its next barrier, and then none of its items is alive. It also
agrees in this way before any branch or pass of a loop that holds a barrier, so all its items take those together.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

from anabranch import ir
from anabranch.codegen.checks.fault_record import FaultNote
from anabranch.codegen.checks.guard_regions import Stretch, stretches, uses_within
from anabranch.codegen.lower.collectives import rank_in_group
from anabranch.codegen.rewriter import Rewriter, copied_if
from anabranch.ir import Type

_TRUE = ir.Const(True, Type.BOOL)


def lower_checks(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel without `Check`s. If it has barriers or collectives, it gains at most 8 bytes of shared memory."""
    test, last = kernel.body.statements[:-1], kernel.body.statements[-1] if kernel.body.statements else None
    if isinstance(last, ir.If) and last.chooses_version:  # Each body pays only for its own checks.
        quick = lower_checks(dataclasses.replace(kernel, body=last.otherwise))
        checked = lower_checks(dataclasses.replace(quick, body=last.then))
        choice = copied_if(last, last.condition, checked.body, quick.body)
        return dataclasses.replace(checked, body=ir.Region([*test, choice]))
    checks = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Check)]
    return _Lowering(kernel, checks).run() if checks else kernel


def _holding(region: ir.Region, wanted: Callable[[ir.Statement], bool]) -> set[ir.Statement]:
    """The statements at any depth that are wanted, or have one inside."""
    found: set[ir.Statement] = set()
    for statement in reversed(list(region.walk())):
        if wanted(statement) or any(not found.isdisjoint(inner.statements) for inner in statement.regions):
            found.add(statement)
    return found


class _Lowering(Rewriter):
    def __init__(self, kernel: ir.Kernel, checks: Sequence[ir.Check]) -> None:
        super().__init__(kernel)
        self.faulting = _holding(kernel.body, lambda statement: isinstance(statement, ir.Check))
        self.meeting = _holding(kernel.body, lambda statement: statement.effects.synchronises)
        self.note = FaultNote(self, kernel, checks)
        self.alive_cell = self.allocate(ir.Space.PRIVATE, Type.BOOL, 1, "alive")
        self.alive: ir.Value = _TRUE
        """What the cell holds at the present point."""
        self.may_disagree = False
        """Whether an item may have faulted since its group last agreed."""
        self.flags: tuple[ir.Memory, ir.Memory] | None = None

    def run(self) -> ir.Kernel:
        body = self.region(lambda: self._entered(self.kernel.body))
        with self.inside() as whole:
            self.store(self.alive_cell, 0, True)
            self.note.clear()
            self._clear_flags()
            whole.statements += body.statements
            self.if_(self.not_(self.alive), self.note.report, unlikely=True)
        return dataclasses.replace(self.kernel, body=whole, memories=tuple(self.memories))

    def _guarded_splice(self, region: ir.Region, kept: Iterable[ir.Value] = ()) -> tuple[ir.Value, ...]:
        for stretch in stretches(region, kept, self.faulting, self.meeting):
            self.splice(ir.Region(stretch.ahead))
            last = stretch.guarded[-1] if stretch.guarded else None
            if last in self.meeting and self.may_disagree:
                self._agree()
                if isinstance(last, ir.Barrier):
                    continue
            if isinstance(last, ir.Barrier | ir.Collective) or (self.alive is _TRUE and not stretch.checks):
                self.splice(ir.Region(stretch.guarded))
            else:
                self._guard(stretch)
            if last in self.faulting:
                self.alive = self.load(self.alive_cell, 0)
        return self.get_all(region.yields)

    def _guard(self, stretch: Stretch) -> None:
        checks = [(check.site, self.get_all(check.args)) for check in stretch.checks]
        was_alive = self.alive
        passes = functools.reduce(self.and_, [args[0] for _, args in checks], was_alive)

        def fault() -> None:
            self.note.write(checks)
            self.store(self.alive_cell, 0, False)

        def skip() -> list[ir.Value]:
            if checks:
                self.if_(was_alive, fault)
            return [ir.Const(0, value.type) for value in stretch.escaping]

        guarded = ir.Region(stretch.guarded, tuple(stretch.escaping))
        self.may_disagree |= bool(checks)
        self.bind(stretch.escaping, self.if_(self.not_(passes), skip, lambda: self.splice(guarded), unlikely=True))
        self.alive = passes

    def _entered(self, region: ir.Region, kept: Iterable[ir.Value] = ()) -> tuple[ir.Value, ...]:
        """Rewrite a region that only live items enter."""
        self.alive = _TRUE
        return self._guarded_splice(region, kept)

    def _goes_on(self, loop: ir.Loop, condition: ir.Value = _TRUE) -> ir.Value:
        if loop in self.meeting and self.may_disagree:
            self._agree()
        return self.and_(condition, self.alive)

    # What a faulted item yields obeys no bounds, so none of these three keeps the bounds of its results.

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_if(old)
        before = self.may_disagree
        then = self.region(lambda: self._entered(old.then))
        after_then, self.may_disagree = self.may_disagree, before
        otherwise = self.region(lambda: self._entered(old.otherwise))
        self.may_disagree |= after_then
        return self.emit(ir.If(self.get(old.condition), then, otherwise, old.unlikely)).results

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_for(old)
        counter, *carried = self.fresh([old.counter, *old.carried])
        with self.inside() as body:
            body.yields = self._entered(old.body, [old.proceed or _TRUE])
            proceed = self._goes_on(old, self.get(old.proceed or _TRUE))
        start, stop, *inits = self.get_all(old.args)
        return self.emit(ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule)).results

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_while(old)

        def head(*carried: ir.Value) -> ir.Value:
            self.bind(old.carried, carried)
            self.alive = self.load(self.alive_cell, 0)
            (condition,) = self._guarded_splice(old.head, [*uses_within(old.body.statements), *old.body.yields])
            return self._goes_on(old, condition)

        def body(*_: ir.Value) -> tuple[ir.Value, ...]:
            yields = self._entered(old.body)
            self._goes_on(old)
            return yields

        return self.while_(head, body, self.get_all(old.inits))

    def _agree(self) -> None:
        """A barrier, after which the items of the group are all alive or all not.

        Two flags take turns, so that a quick item cannot raise the one that a slow item has yet to read.
        """
        self.flags = flags, turn_cell = self.flags or (
            self.allocate(ir.Space.SHARED, Type.I32, 2, "faulted"),
            self.allocate(ir.Space.PRIVATE, Type.I32, 1, "turn"),
        )
        turn = self.load(turn_cell, 0)

        def raise_flag() -> None:
            self.atomic("exchange", flags, turn, 1)

        self.if_(self.not_(self.alive), raise_flag, unlikely=True)
        self.emit(ir.Barrier())
        self.alive = self.eq(self.load(flags, turn), 0)
        self.store(self.alive_cell, 0, self.alive)
        self.store(turn_cell, 0, self.xor(turn, 1))
        self.may_disagree = False

    def _clear_flags(self) -> None:
        if self.flags is None:
            return
        flags, turn_cell = self.flags

        def clear() -> None:
            self.store(flags, 0, 0)
            self.store(flags, 1, 0)

        self.store(turn_cell, 0, 0)
        self.if_(self.eq(rank_in_group(self, self.kernel), 0), clear)
        self.emit(ir.Barrier())
