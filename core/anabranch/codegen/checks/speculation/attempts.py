"""Chooses the runs of statements that become attempts, and puts each attempt together.

After a wrong guess, an item runs the statements again from the first. So no guess may come after a statement that
cannot be repeated, such as an atomic. A loop that has one is taken up again at the iteration whose guess was wrong.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Sequence

from anabranch import ir
from anabranch.codegen.analysis.uses import uses_within
from anabranch.codegen.checks.speculation.branching import FALSE, GuessBrancher, Values
from anabranch.codegen.checks.speculation.choosing import guessable
from anabranch.codegen.checks.speculation.guessing import guessed
from anabranch.codegen.optimise.simplifier import code_size, simplify
from anabranch.codegen.rewriter import copied_if
from anabranch.ir.kernel import version_branch

_LARGEST_COPIED = 1000
"""The most statements in a body that gets attempts. For a larger one, they cost more to compile than they save."""
_MOST_CHECKS = 24, 6
"""The most checks in one attempt, as a rule and with low thresholds. Each may nest its code one branch deeper."""


def speculate(kernel: ir.Kernel, *, lockstep: bool) -> ir.Kernel:
    """Return the kernel with attempts, where they help. If it has two versions, only the quick one gets them."""
    if branch := version_branch(kernel):
        plain = dataclasses.replace(kernel, body=branch.otherwise)
        if (quick := speculate(plain, lockstep=lockstep)) is plain:
            return kernel
        choice = copied_if(branch, branch.condition, branch.then, quick.body)
        return dataclasses.replace(kernel, body=ir.Region([*kernel.body.statements[:-1], choice]))
    if sum(map(code_size, kernel.body.walk())) > _LARGEST_COPIED or not _helps(guessable(kernel.body)):
        return kernel
    return _Attempts(simplify(kernel), lockstep).run()


def _helps(guesses: set[ir.Statement]) -> bool:
    """Return whether guesses save anything. A check alone is one branch either way."""
    return not all(isinstance(statement, ir.Check) for statement in guesses)


def _head_writes(statement: ir.Statement) -> bool:
    """Return whether this is a `While` whose head cannot be run once more than it asks for."""
    return isinstance(statement, ir.While) and statement.head.effects().writes != ()


def _in_order(statements: Sequence[ir.Statement]) -> Iterator[ir.Statement]:
    """Yield statements at any depth, so that any three which can run one after another come in that order."""
    for statement in statements:
        yield statement
        inside = [inner for region in statement.regions for inner in region.statements]
        yield from 3 * list(ir.Region(inside).walk()) if isinstance(statement, ir.Loop) else _in_order(inside)


class _Attempts(GuessBrancher):
    """Copies a body, with attempts in place of some runs of its statements."""

    def __init__(self, kernel: ir.Kernel, lockstep: bool) -> None:
        super().__init__(kernel)
        self._lockstep = lockstep
        self._guessable = guessable(kernel.body)
        self._writes = ir.Effects(writes=kernel.body.effects().writes)
        self._is_in_attempt = False
        self._kept: list[ir.Value] = []
        """The values that loops use after the regions that define them."""
        for loop in kernel.body.walk():
            if isinstance(loop, ir.While):
                self._kept += [*uses_within(loop.body.statements), *loop.body.yields]
            elif isinstance(loop, ir.For) and loop.proceed:
                self._kept.append(loop.proceed)

    def splice(self, region: ir.Region) -> tuple[ir.Value, ...]:
        if self._is_in_attempt:
            return super().splice(region)
        statements = region.statements
        while statements:
            guesses = self._guesses_in(statements[:1])
            count = self._repeatable(statements) if guesses else 0
            run, statements = statements[: max(count, 1)], statements[max(count, 1) :]
            self._is_in_attempt = True
            if count and _helps(self._guesses_in(run)):
                self._attempt(run, {*uses_within(statements), *region.yields, *self._kept})
            elif _helps(guesses) and isinstance(loop := run[0], ir.Loop) and self._is_resumable(loop):
                self._attempt_loop(loop)
            else:
                self._is_in_attempt = False
                super().splice(ir.Region(run))
            self._is_in_attempt = False
        return self.get_all(region.yields)

    def _guesses_in(self, statements: list[ir.Statement]) -> set[ir.Statement]:
        return self._guessable.intersection(ir.Region(statements).walk())

    def _repeatable(self, statements: Sequence[ir.Statement]) -> int:
        """Return how many of these statements, from the first, can be one attempt.

        A store can be repeated if all that was read before it stays as it is, since it then stores the same again.
        """
        has_read_what_changes = is_committed = False
        checks: set[ir.Statement] = set()
        for count, outer in enumerate(statements):
            for statement in _in_order([outer]):
                reads, writes, synchronises, _ = statement.effects
                if isinstance(statement, ir.Check):
                    checks.add(statement)
                is_too_long = len(checks) > self.kernel.threshold(*_MOST_CHECKS)
                is_too_late = is_committed and statement in self._guessable
                if synchronises or is_too_long or is_too_late or _head_writes(statement):
                    return count
                has_read_what_changes |= reads is None or any(map(self._writes.may_change, reads))
                is_committed |= has_read_what_changes and writes != ()
        return len(statements)

    def _is_resumable(self, loop: ir.Loop) -> bool:
        iteration = [statement for region in loop.regions for statement in region.statements]
        return not _head_writes(loop) and self._repeatable(iteration) == len(iteration)

    def _attempt(self, run: list[ir.Statement], used_later: set[ir.Value]) -> None:
        escaping = tuple(value for statement in run for value in _results(statement) if value in used_later)
        region, self.where = ir.Region(run, escaping), run[0].where
        held, *values = self.try_region(guessed(self, region, self._guessable, self._lockstep))
        self.bind(escaping, self.if_(self.not_(held), lambda: self.splice(region), lambda: values, unlikely=True))

    def _attempt_loop(self, old: ir.Loop) -> None:
        """Append a loop that guesses, and then the loop as it was, for the iterations that are left."""
        *ahead, loop = guessed(self, ir.Region([old], old.results), self._guessable, self._lockstep).statements
        assert isinstance(loop, ir.Loop)
        self.where, count = old.where, len(old.carried)
        firsts = self.get_all([*old.inits, *([old.start] if isinstance(old, ir.For) else [])])

        def run() -> Values:
            held, *state = self.try_loop(loop)
            return [held, *[self.convert(value, first.type) for value, first in zip(state, firsts, strict=True)]]

        held, *state = self.try_statements(ahead, run, [FALSE, *firsts])

        def resume() -> Values:
            rest = copy.copy(old)
            rest.args = (*state[count:], *([old.stop] if isinstance(old, ir.For) else []), *state[:count])
            return self.splice(ir.Region([rest], old.results))

        self.bind(old.results, self.if_(self.not_(held), resume, lambda: state[:count], unlikely=True))


def _results(statement: ir.Statement) -> Values:
    """Return the values that a statement gives to those after it."""
    return statement.results if isinstance(statement, ir.Loop) else statement.defines()
