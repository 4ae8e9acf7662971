"""Builds the copy of some statements that guesses the usual case, and has no checks.

| Statement | Guess |
|---|---|
| A check | It passes. |
| The wrap of an index | The index is not negative. |
| The clip of a slice | The slice ends inside the array. |
| A float as a 64-bit index | It fits in 32 bits. If it is rounded down first, it is not negative. |
| A counted loop with checks | Its limits fit in 32 bits. The checks that they decide pass in every iteration. |

In lockstep, a loop that only reads does not even branch on an index that it loads. It clamps the loaded value, and so
does what it would if memory held that, which every proof allows for. After the loop, it guesses that none changed.
"""

from __future__ import annotations

import functools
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
from anabranch.ir.types import UNSIGNED_BY_SIZE


class Guess(ir.Statement):
    """A condition on which later statements rely. If it is false, the attempt is given up. No pass's result has one."""

    effects = ir.Effects(stops=True)

    def __init__(self, condition: ir.Value) -> None:
        self.args = (condition,)


def guessed(user: Rewriter, region: ir.Region, chosen: Set[ir.Statement], lockstep: bool) -> ir.Region:
    """Return a copy of an old region with guesses at the `chosen` statements alone, for a rewriter to append.

    If the guesses hold, it does the same. Each of its stores comes after all the guesses that it depends on.
    """
    guesser = _Guesser(user.kernel, chosen, lockstep)
    # Variables stand for earlier operations, whose own operands may be hidden in an earlier attempt.
    inputs = dict.fromkeys(value for value in uses_within(region.statements) if isinstance(value, ir.Op))
    guesser.bind(inputs, [ir.Variable(value.type, value.bounds) for value in inputs])
    user.bind(guesser.get_all(inputs), user.get_all(inputs))
    copy = guesser.copy_of(region)
    remove_dead_code(copy)
    return copy


class _Guesser(Simplifier):
    """Copies statements, simplifying each by the guesses that come before it."""

    def __init__(self, kernel: ir.Kernel, chosen: Set[ir.Statement], lockstep: bool) -> None:
        super().__init__(kernel)
        self.chosen = chosen
        self.settled: set[ir.Statement] = set()
        """The checks and wraps that need no guess of their own, since one outside their loop stands for it."""
        self._lockstep = lockstep
        self._highest: dict[ir.Statement, ir.Value] = {}
        """The unsigned value to which each old load is clamped."""
        self._unclamped: dict[ir.Statement, ir.Value] = {}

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
        if isinstance(old, ir.Load) and (highest := self._highest.get(old)):
            self._unclamped[old] = self.convert(self.get(old), highest.type)
            self.new[old] = self.convert(self.min(self._unclamped[old], highest), old.type)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old not in self.chosen or old.opcode is Opcode.FLOOR:
            return super().rewrite_op(old)
        operand, other = self.get(old.args[0]), self.get(old.args[-1])
        if old.opcode is Opcode.SATURATE:
            return self.convert(self._short_integer(old.args[0]), old.type)
        if old not in self.settled:
            self.guess(self.le(0, operand) if old.opcode is Opcode.WRAP else self.le(operand, other))
        return operand

    def _short_integer(self, old: ir.Value) -> ir.Value:
        """Return an old float as a 32-bit integer, which it is guessed to fit."""
        number = self.get(old)
        if isinstance(old, ir.Op) and old in self.chosen and (unrounded := operands_of(number, Opcode.FLOOR)):
            (number,) = unrounded
            self.guess(self.and_(self.le(0, number), self.lt(number, ir.NARROW_LIMIT)))
        else:
            self.guess(self.lt(self.abs(number), ir.NARROW_LIMIT))
        return self.convert(number, Type.I32)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        """Rewrite a counted loop to one loop, in 32 bits if it can be."""
        limits, is_chosen = self.get_all(old.args[:2]), old in self.chosen
        for limit in limits:
            if is_chosen and not (fits(self.facts.bounds(limit), Type.I32) or isinstance(limit, ir.Const)):
                self.guess_within(limit, ir.NARROW_LIMIT)
        is_short = all(fits(self.facts.bounds(limit), Type.I32) for limit in limits)
        clamped: dict[ir.Statement, ir.Value] = {}
        if is_chosen and old.proceed is None:  # A loop that breaks may have limits that it never comes near.
            clamped = _LoopBounds(self, old).settle(may_clamp=self._lockstep and is_short and _only_reads(old))
        self._highest.update(clamped)
        start, stop = (self.convert(limit, Type.I32 if is_short else limit.type) for limit in limits)
        first, last = self.facts.bounds(start)[0], self.facts.bounds(stop)[1] - 1
        counter, carried = ir.Variable(start.type, (first, max(last, first))), self.fresh(old.carried)
        worst = [ir.Variable(highest.type) for highest in clamped.values()]
        with self.inside() as body:
            self.facts.assume_ordered(start, counter)
            self.facts.assume_ordered(counter, stop, gap=1)
            self.new[old.counter] = self.convert(counter, old.counter.type)
            yields = self.splice(old.body)
            body.yields = (*yields, *map(self.max, worst, [self._unclamped[load] for load in clamped]))
        inits = [*self.get_all(old.inits), *[ir.Const(0, value.type) for value in worst]]
        proceed = old.proceed and self.get(old.proceed)
        loop = self.emit(ir.For(counter, start, stop, [*carried, *worst], inits, body, proceed, old.schedule))
        results = [self.claim(new, was.bounds) for was, new in zip(old.results, loop.results, strict=False)]
        for loaded, highest in zip(loop.results[len(results) :], clamped.values(), strict=True):
            self.guess(self.le(loaded, highest))
        return results


def _only_reads(loop: ir.For) -> bool:
    """Return whether a loop writes nothing and holds no other, so that it can run to its end on any values."""
    return loop.body.effects().writes == () and not any(isinstance(each, ir.Loop) for each in loop.body.walk())


class _LoopBounds(SymbolicBounds):
    """The bounds that an integer has over all iterations of one loop. What they require is guessed ahead of it."""

    def __init__(self, guesser: _Guesser, loop: ir.For) -> None:
        super().__init__(guesser, ())
        self._guesser = guesser
        self._loop = loop

    def settle(self, *, may_clamp: bool) -> dict[ir.Statement, ir.Value]:
        """Settle what it can of the checks that every iteration makes, and return the loads to clamp, with limits."""
        b, extents = self._guesser, dict[ir.Load, list[ir.Value]]()
        self.meet(self._loop)
        for statement in self._loop.body.statements:
            wrap = operands_of(statement, Opcode.WRAP) if isinstance(statement, ir.Op) and statement in b.chosen else ()
            if wrap and (index := self.invariant(wrap[0])):
                b.guess(b.le(0, index))
            self.meet(statement)
            if not isinstance(statement, ir.Check):
                continue
            left = self.prove(statement.condition)
            if left and may_clamp and (found := self._loaded_index(left)):
                extents.setdefault(found[0], []).append(found[1])
            elif left:
                continue
            b.settled.add(statement)
        highest: dict[ir.Statement, ir.Value] = {}
        for load, lengths in extents.items():
            shortest = functools.reduce(b.min, lengths)
            b.guess(b.lt(0, shortest))
            highest[load] = b.convert(b.sub(shortest, 1), UNSIGNED_BY_SIZE[load.type.nbytes])
        return highest

    def _loaded_index(self, parts: list[tuple[ir.Value, bool]]) -> tuple[ir.Load, ir.Value] | None:
        """Return a load of the loop and an extent, if a check passes for every value of it from 0 to below that."""
        *floors, ceiling = [ordering(*part) for part in parts]
        if not ceiling or not ceiling[2] or not (extent := self.invariant(ceiling[1])):
            return None
        index = ceiling[0]
        if not all(f and isinstance(f[0], ir.Const) and (f[0].value, *f[1:]) == (0, index, 0) for f in floors):
            return None
        (load, *_) = operands_of(index, Opcode.WRAP) or (index,)
        (load,) = operands_of(load, Opcode.CONVERT) or (load,)
        if not (isinstance(load, ir.Load) and load in self._loop.body.statements and load.type.is_integer):
            return None
        # A clamped value must be one that the element could hold, as the 200 that -1 might become in an int8 is not.
        low, high = static_bounds(load)
        is_held = low == 0 or high == load.type.highest
        is_small = extent.type is self.builder.index_type and fits(self.builder.facts.bounds(extent), Type.I32)
        return (load, extent) if is_held and is_small else None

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
