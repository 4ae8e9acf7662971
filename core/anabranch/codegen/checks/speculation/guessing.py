"""Builds the copy of some statements that guesses the usual case, and has no checks.

| Statement | Guess |
|---|---|
| A check | It passes. |
| The wrap of an index | The index is not negative. |
| A float as a 64-bit index | It fits in 32 bits. |
| A counted loop with checks | Its limits fit in 32 bits. The checks that they decide pass in every iteration. |
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, static_bounds
from anabranch.codegen.analysis.pattern_matching import conjuncts, operands_of, ordering
from anabranch.codegen.analysis.uses import uses_within
from anabranch.codegen.checks.symbolic_bounds import Affine, SymbolicBounds
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type

_KEEPS_SIZE = ir.COMPARISONS | set(map(Opcode, ("add", "sub", "mul", "wrap", "convert", "min", "max", "select")))
"""The operations through which an index is traced back. The operand of another, such as `%`, may well be huge."""


class Guess(ir.Statement):
    """A condition on which later statements rely. If it is false, the attempt is given up. No pass's result has one."""

    effects = ir.Effects(stops=True)

    def __init__(self, condition: ir.Value) -> None:
        self.args = (condition,)


def guessable(body: ir.Region) -> set[ir.Statement]:
    """Return the statements at which a guess is worth making, which are the only ones at which `guessed` makes any."""
    found: set[ir.Statement] = set()
    pending: list[ir.Value] = []
    for statement in body.walk():
        if isinstance(statement, ir.Check):
            found.add(statement)
            pending += [part for part, _ in conjuncts(statement.condition, True)]
        elif isinstance(statement, ir.For) and any(isinstance(inner, ir.Check) for inner in statement.body.walk()):
            found.add(statement)
            pending += statement.args[:2]
    seen: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        if value in seen or not isinstance(value, ir.Op):
            continue
        seen.add(value)
        is_long_cast = value.opcode is Opcode.SATURATE and value.type is Type.I64
        if is_long_cast or (value.opcode is Opcode.WRAP and not _counts_from_end(value.args[0])):
            found.add(value)
        if value.opcode in _KEEPS_SIZE and not value.args[-1].type.is_float:
            pending += value.args
    return found


def _counts_from_end(index: ir.Value) -> bool:
    """Return whether an index is written to be negative, as in `x[-k]` and `x[-1 - k]`."""
    if difference := operands_of(index, Opcode.SUB):
        return static_bounds(difference[0])[1] <= 0
    total = operands_of(index, Opcode.ADD)
    if total and static_bounds(total[1])[1] <= 0:
        index = total[0]
    return bool(operands_of(index, Opcode.NEG)) or static_bounds(index)[1] <= 0


def guessed(user: Rewriter, region: ir.Region, chosen: Set[ir.Statement]) -> ir.Region:
    """Return a copy of an old region with a `Guess` for each `chosen` statement, for a rewriter to append.

    While the guesses hold, it does the same.
    """
    guesser = _Guesser(user.kernel, chosen)
    # Variables stand for earlier operations, whose own operands may be hidden in an earlier attempt.
    inputs = dict.fromkeys(value for value in uses_within(region.statements) if isinstance(value, ir.Op))
    guesser.bind(inputs, [ir.Variable(value.type, value.bounds) for value in inputs])
    user.bind(guesser.get_all(inputs), user.get_all(inputs))
    copy = guesser.copy_of(region)
    remove_dead_code(copy)
    return copy


class _Guesser(Simplifier):
    """Copies statements, simplifying each by the guesses that come before it."""

    def __init__(self, kernel: ir.Kernel, chosen: Set[ir.Statement]) -> None:
        super().__init__(kernel)
        self.chosen = chosen
        self.settled: set[ir.Statement] = set()
        """The checks and wraps for which a guess ahead of their loop stands."""

    def guess(self, condition: ir.Value) -> None:
        """Append a guess for each part of a condition that is not known already."""
        for part, outcome in conjuncts(condition, True):
            order = ordering(part, outcome)
            holds = self._ordered(*order) if order else part if outcome else self.not_(part)
            if self.facts.truth(holds) is not True:
                self.emit(Guess(holds))
                self.facts.assume(holds, True)
            self.facts.assume(part, outcome)

    def _ordered(self, lesser: ir.Value, greater: ir.Value, gap: int) -> ir.Value:
        """Return whether `lesser + gap <= greater`, with a constant term moved to the limit where that saves a test.

        `k + 1 < n` becomes `k < n - 1`, which stands for `k < n` too, and `stop - 1 < n` becomes `stop <= n`.
        """
        total = operands_of(lesser, Opcode.ADD)
        if total and isinstance(total[1], ir.Const):
            step = int(total[1].value)
            (low, high), (least, most) = self.facts.bounds(total[0]), self.facts.bounds(greater)
            is_exact = fits((low + step, high + step), lesser.type) and fits((least - step, most - step), lesser.type)
            if is_exact and gap and step > 0 and low >= 0:
                return self.lt(total[0], self.sub(greater, step))
            if is_exact and gap and step == -1 and low <= 0:
                return self.le(total[0], greater)
        return self.lt(lesser, greater) if gap else self.le(lesser, greater)

    def guess_within(self, value: ir.Value, room: int) -> None:
        """Guess that an integer lies from `-room` to `room`."""
        self.guess(self.and_(self.le(-room, value), self.le(value, room)))

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Check):
            self.clone(old, self.get_all(old.args))
        elif old not in self.settled:
            self.guess(self.get(old.condition))

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old not in self.chosen:
            return super().rewrite_op(old)
        operand = self.get(old.args[0])
        if old.opcode is Opcode.SATURATE:
            self.guess(self.lt(self.abs(operand), ir.NARROW_LIMIT))
            return self.convert(self.convert(operand, Type.I32), old.type)
        if old not in self.settled:
            self.guess(self.le(0, operand))
        return operand

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.chosen:
            return super().rewrite_for(old)
        limits = self.get_all(old.args[:2])
        for limit in limits:
            if not (fits(self.facts.bounds(limit), Type.I32) or isinstance(limit, ir.Const)):
                self.guess_within(limit, ir.NARROW_LIMIT)
        if old.proceed is None:  # A loop that breaks may have limits that it never comes near.
            _LoopBounds(self, old).settle()
        (first, _), (_, last) = reaches = [self.facts.bounds(limit) for limit in limits]
        type = Type.I32 if all(fits(reach, Type.I32) for reach in reaches) else old.counter.type
        start, stop = (self.convert(limit, type) for limit in limits)
        counter, inits = ir.Variable(type, (first, max(last - 1, first))), self.get_all(old.inits)
        carried = self.fresh(old.carried)
        with self.inside() as body:
            self.facts.assume_ordered(start, counter)
            self.facts.assume_ordered(counter, stop, gap=1)
            self.new[old.counter] = self.convert(counter, old.counter.type)
            body.yields = self.splice(old.body)
        proceed = old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule))


class _LoopBounds(SymbolicBounds):
    """The bounds that an integer has over all iterations of one loop. What they require is guessed ahead of it."""

    def __init__(self, guesser: _Guesser, loop: ir.For) -> None:
        super().__init__(guesser, ())
        self._guesser = guesser
        self._loop = loop

    def settle(self) -> None:
        """Guess ahead of the loop, where its limits allow, that the checks which every iteration makes will pass."""
        self.meet(self._loop)
        for statement in self._loop.body.statements:
            self.meet(statement)
            if isinstance(statement, ir.Check) and not self.prove(statement.condition):
                self._guesser.settled.add(statement)

    def require(self, holds: ir.Value) -> None:
        self._guesser.guess(holds)

    def tamed(self, form: Affine, room: int) -> Affine:
        for limit in (form.low, form.high):
            self._guesser.guess_within(limit, min(room, ir.NARROW_LIMIT))
        return form

    def derive(self, value: ir.Value) -> Affine | None:
        if not (isinstance(value, ir.Op) and value.opcode is Opcode.WRAP and value in self._guesser.chosen):
            return super().derive(value)
        if index := self.bounds(value.args[0]):
            self.require_ordered(self.exactly(0), index)
            self._guesser.settled.add(value)
        return index
