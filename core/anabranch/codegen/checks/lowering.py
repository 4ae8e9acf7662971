"""The pass "lower-checks", which turns each `Check` into a branch.

An item that faults notes why and stops being alive. From then on it skips all but pure operations and barriers, and
leaves each loop, until it reports the fault at the end of the kernel.

A group learns of a fault through a shared flag, at its next barrier, and then none of its items is alive. Faults are
also broadcast like this before any branch or iteration that holds a barrier, so all its items take those together.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

from anabranch import ir
from anabranch.codegen.analysis.uses import uses_within
from anabranch.codegen.checks.fault_record import PendingFault
from anabranch.codegen.checks.guard_regions import GuardRegion, guard_regions
from anabranch.codegen.lower.collectives import rank_in_group
from anabranch.codegen.rewriter import Rewriter, copied_if
from anabranch.ir import Type
from anabranch.ir.kernel import version_branch

_TRUE = ir.Const(True, Type.BOOL)


def lower_checks(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel without `Check`s. If it synchronises, it gains at most 8 bytes of shared memory."""
    checks = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Check)]
    if not checks:
        return kernel
    if branch := version_branch(kernel) or _last_branch_with(kernel.body, checks):  # A side pays only for its own.
        otherwise = lower_checks(dataclasses.replace(kernel, body=branch.otherwise))
        then = lower_checks(dataclasses.replace(otherwise, body=branch.then))
        choice = copied_if(branch, branch.condition, then.body, otherwise.body)
        return dataclasses.replace(then, body=ir.Region([*kernel.body.statements[:-1], choice]))
    return _CheckLowering(kernel, checks).run()


def _last_branch_with(body: ir.Region, checks: Sequence[ir.Check]) -> ir.If | None:
    """Return the branch that ends a body, if one side of it holds all the checks, and nothing waits for the group."""
    last = body.statements[-1]
    if not isinstance(last, ir.If) or last.results or body.effects().synchronises:
        return None
    return last if any(set(side.walk()).issuperset(checks) for side in last.regions) else None


def _containing(region: ir.Region, wanted: Callable[[ir.Statement], bool]) -> set[ir.Statement]:
    """Return the statements at any depth that are wanted, or have one inside."""
    found: set[ir.Statement] = set()
    for statement in reversed(list(region.walk())):
        if wanted(statement) or any(not found.isdisjoint(inner.statements) for inner in statement.regions):
            found.add(statement)
    return found


class _CheckLowering(Rewriter):
    """Rewrites one body so that each guard region runs only for items that are alive and pass its checks."""

    def __init__(self, kernel: ir.Kernel, checks: Sequence[ir.Check]) -> None:
        super().__init__(kernel)
        self.faulting = _containing(kernel.body, lambda statement: isinstance(statement, ir.Check))
        """The checks, and the branches and loops that hold one."""
        self.synchronising = _containing(kernel.body, lambda statement: statement.effects.synchronises)
        """The statements that wait for the group, and the branches and loops that hold one."""
        self.pending_fault = PendingFault(self, kernel, checks)
        self.alive_cell = self.allocate(ir.Space.PRIVATE, Type.BOOL, 1, "alive")
        self.alive: ir.Value = _TRUE
        """The value of `alive_cell` at the present point."""
        self.has_unbroadcast_faults = False
        """Whether an item may have faulted since its group last learnt of faults."""
        self.flags: tuple[ir.Memory, ir.Memory] | None = None

    def run(self) -> ir.Kernel:
        body = self.region(lambda: self._splice_for_live_items(self.kernel.body))
        with self.inside() as whole:
            self.store(self.alive_cell, 0, True)
            self.pending_fault.clear()
            self._clear_flags()
            whole.statements += body.statements
            self.if_(self.not_(self.alive), self.pending_fault.report, unlikely=True)
        return dataclasses.replace(self.kernel, body=whole, memories=tuple(self.memories))

    def _guarded_splice(self, region: ir.Region, kept: Iterable[ir.Value] = ()) -> tuple[ir.Value, ...]:
        """Rewrite a region a guard region at a time, and return its yields. The values `kept` are used after it."""
        for guard in guard_regions(region, kept, self.faulting, self.synchronising):
            self.splice(ir.Region(guard.ahead))
            last = guard.guarded[-1] if guard.guarded else None
            if last in self.synchronising and self.has_unbroadcast_faults:
                self._broadcast_faults()
                if isinstance(last, ir.Barrier):
                    continue
            if isinstance(last, ir.Barrier | ir.Collective) or (self.alive is _TRUE and not guard.checks):
                self.splice(ir.Region(guard.guarded))
            else:
                self._emit_guarded(guard)
            if last in self.faulting:
                self.alive = self.load(self.alive_cell, 0)
        return self.get_all(region.yields)

    def _emit_guarded(self, guard: GuardRegion) -> None:
        """Append the one branch that runs a guard region, or else notes the fault and skips it."""
        checks = [(check.site, self.get_all(check.args)) for check in guard.checks]
        was_alive = self.alive
        still_alive = functools.reduce(self.and_, [args[0] for _, args in checks], was_alive)

        def fault() -> None:
            self.pending_fault.write(checks)
            self.store(self.alive_cell, 0, False)

        def skip() -> list[ir.Value]:
            if checks:
                self.if_(was_alive, fault)
            return [ir.Const(0, value.type) for value in guard.escaping]

        guarded = ir.Region(guard.guarded, tuple(guard.escaping))
        self.has_unbroadcast_faults |= bool(checks)
        self.bind(guard.escaping, self.if_(self.not_(still_alive), skip, lambda: self.splice(guarded), unlikely=True))
        self.alive = still_alive

    def _splice_for_live_items(self, region: ir.Region, kept: Iterable[ir.Value] = ()) -> tuple[ir.Value, ...]:
        """Rewrite a region that only items which are alive enter, and return its yields."""
        self.alive = _TRUE
        return self._guarded_splice(region, kept)

    def _continues(self, loop: ir.Loop, condition: ir.Value = _TRUE) -> ir.Value:
        """Return the condition for a loop's next iteration, which a faulted item or group does not run."""
        if loop in self.synchronising and self.has_unbroadcast_faults:
            self._broadcast_faults()
        return self.and_(condition, self.alive)

    # What a faulted item yields obeys no bounds, so these three do not keep the bounds of their results.

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_if(old)
        before = self.has_unbroadcast_faults
        then = self.region(lambda: self._splice_for_live_items(old.then))
        after_then, self.has_unbroadcast_faults = self.has_unbroadcast_faults, before
        otherwise = self.region(lambda: self._splice_for_live_items(old.otherwise))
        self.has_unbroadcast_faults |= after_then
        return self.emit(ir.If(self.get(old.condition), then, otherwise, old.unlikely)).results

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_for(old)
        counter, *carried = self.fresh([old.counter, *old.carried])
        with self.inside() as body:
            body.yields = self._splice_for_live_items(old.body, [old.proceed or _TRUE])
            proceed = self._continues(old, self.get(old.proceed or _TRUE))
        start, stop, *inits = self.get_all(old.args)
        return self.emit(ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule)).results

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        if old not in self.faulting:
            return super().rewrite_while(old)

        def head(*carried: ir.Value) -> ir.Value:
            self.bind(old.carried, carried)
            self.alive = self.load(self.alive_cell, 0)
            (condition,) = self._guarded_splice(old.head, [*uses_within(old.body.statements), *old.body.yields])
            return self._continues(old, condition)

        def body(*_: ir.Value) -> tuple[ir.Value, ...]:
            yields = self._splice_for_live_items(old.body)
            self._continues(old)
            return yields

        return self.while_(head, body, self.get_all(old.inits))

    def _broadcast_faults(self) -> None:
        """Append a barrier, after which the items of the group are all alive or all not.

        Two flags take turns, so that a fast item cannot raise the one that a slow item has yet to read.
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
        self.has_unbroadcast_faults = False

    def _clear_flags(self) -> None:
        """Append the code that lowers the group's flags at the start of the kernel, if it has any."""
        if self.flags is None:
            return
        flags, turn_cell = self.flags

        def clear() -> None:
            self.store(flags, 0, 0)
            self.store(flags, 1, 0)

        self.store(turn_cell, 0, 0)
        self.if_(self.eq(rank_in_group(self, self.kernel), 0), clear)
        self.emit(ir.Barrier())
