"""The pass "simplify", which folds what is known, reuses values, drops proved checks and flattens small branches.

Its rules are in `constant_folding.py`, `peephole.py` and `check_elimination.py`.
"""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from anabranch import ir
from anabranch.codegen.analysis.accumulators import accumulator_bounds
from anabranch.codegen.analysis.intervals import hull
from anabranch.codegen.analysis.linear_facts import LinearFacts
from anabranch.codegen.analysis.scoped_dict import ScopedDict
from anabranch.codegen.optimise.check_elimination import copy_check_unless_proved
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.peephole import simpler_value
from anabranch.codegen.rewriter import Rewriter, copied_if
from anabranch.ir import Opcode

_COMMUTATIVE = frozenset(map(Opcode, ("add", "mul", "min", "max", "and", "or", "xor", "eq", "ne")))
_COSTLY = ir.MATHS | set(map(Opcode, ("div", "sqrt", "quot", "rem", "floordiv", "mod")))
"""The operations that cost too much to run speculatively."""
_BOOL = ir.Type.BOOL
_LEAVES = frozenset({ir.Const, ir.Field})
_MOST_SPECULATED = 12
"""The most operations that a branch may hold and still become selects."""


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel after `Simplifier` and `remove_dead_code`. Its integers carry the `bounds` that were found.

    With the optimiser off, it returns the kernel as it is.
    """
    if not kernel.optimise:
        return kernel
    simplified = Simplifier(kernel).run()
    remove_dead_code(simplified.body)
    return simplified


class Simplifier(Rewriter):
    """A `Rewriter` that simplifies what it builds. It also serves as a builder of simplified code.

    It folds constants, applies algebraic rules, reuses operations and loads, drops checks that are proved to pass,
    turns cheap branches into selects, and finds the `bounds` of integers. With the optimiser off it only copies, and
    folds constants.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.facts = LinearFacts()
        """The facts about integers and conditions that hold at the place that the builder has reached.

        `facts.bounds(value)` gives an integer's bounds there, `facts.truth(condition)` gives a condition's outcome or
        None, and `facts.assume(condition, holds)` adds a fact until the current region ends.
        """
        self.unroll = 0
        """The most statements that a loop of constant trip count may come to and still be unrolled."""
        self.rolled: set[ir.For] = set()
        """The old loops that are not unrolled, whatever `unroll` allows."""
        self._constants: dict[tuple[ir.Type, float | str], ir.Value] = {}
        self._computed: ScopedDict[Hashable, ir.Value] = ScopedDict()
        """The value at hand for each operation and each element, for common subexpression elimination."""
        self._writes: Counter[ir.Memory | None] = Counter()
        """The number of times that each memory has been written. None stands for all that may alias."""

    @contextmanager
    def inside(self, region: ir.Region | None = None) -> Iterator[ir.Region]:
        """Append to a region as `Builder.inside` does, and afterwards forget what was learnt and computed there."""
        mark = self._computed.mark()
        with super().inside(region) as entered, self.facts.scope():
            yield entered
        self._computed.undo(mark)

    def operation(self, opcode: Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        """Return an operation's result: a constant, a simpler or an earlier value, or else a new operation."""
        if not _LEAVES.isdisjoint(map(builtins.type, args)):
            args = tuple(map(self._canonical, args))
            constants = [arg for arg in args if isinstance(arg, ir.Const)]
            if len(constants) == len(args) and (folded := evaluate(opcode, constants, type)):
                return folded
        if not self.kernel.optimise:
            return super().operation(opcode, args, type)
        if opcode in _COMMUTATIVE and isinstance(args[0], ir.Const):
            args = args[::-1]
        if replacement := simpler_value(self, self.facts, opcode, args, type):
            return replacement
        key = (opcode, type, self.exact and type.is_float, args)
        result = self._computed.get(key)
        if result is None:
            result = op = self.emit(ir.Op(opcode, args, type, self.exact))
            if type.is_integer:
                bounds = self.claim(op, self.facts.define(op)).bounds
                self.facts.relate(op)
                if bounds and bounds[0] == bounds[1]:
                    result = ir.Const(bounds[0], type)
            self._computed.set(key, result)
        return self._folded_if_known(result) if type is _BOOL else result

    def _canonical(self, value: ir.Value) -> ir.Value:
        """Return one object for equal constants, so that identity compares them. NaNs may differ unseen."""
        if isinstance(value, ir.Field) and value.bounds and value.bounds[0] == value.bounds[1]:
            value = ir.Const(value.bounds[0], value.type)
        if isinstance(value, ir.Const) and value.value == value.value:
            return self._constants.setdefault((value.type, value.value or repr(value.value)), value)  # -0.0 is not 0.0
        return value

    def _folded_if_known(self, condition: ir.Value) -> ir.Value:
        truth = self.facts.truth(condition)
        return condition if truth is None else ir.Const(truth, ir.Type.BOOL)

    def if_(
        self,
        condition: ir.Value,
        then: Callable[[], ir.Yields],
        otherwise: Callable[[], ir.Yields] = lambda: None,
        *,
        unlikely: bool = False,
    ) -> tuple[ir.Value, ...]:
        """Append an `If` as `Builder.if_` does, or build only one side, in line, if the condition is known."""
        truth = self.facts.truth(condition)
        if truth is None:
            return super().if_(condition, then, otherwise, unlikely=unlikely)
        return tuple((then if truth else otherwise)() or ())

    def rewrite_effect(self, old: ir.Statement) -> None:
        """Copy a statement, unless it is a check that is proved to pass, or a load whose value is already at hand."""
        args = tuple([self._canonical(arg) for arg in self.get_all(old.args)])
        if not self.kernel.optimise:
            self.clone(old, args)
        elif isinstance(old, ir.Load):
            self._load(old, args[0])
        elif isinstance(old, ir.Check):
            copy_check_unless_proved(self, self.facts, old, args)
        else:
            if old.regions:  # They may run any number of times.
                self._forget(ir.Region([old]).effects())
            self.clone(old, args)
            self._forget(old.effects)
            if isinstance(old, ir.Store) and old.memory.element is args[1].type:
                self._computed.set(self._element(old.memory, args[0]), args[1])

    def _load(self, old: ir.Load, index: ir.Value) -> None:
        element = self._element(old.memory, index)
        if element not in self._computed:
            self.clone(old, (index,))
            self._computed.set(element, self.new[old])
        self.new[old] = self._computed[element]

    def _element(self, memory: ir.Memory, index: ir.Value) -> Hashable:
        """Return a key for an element's present contents, which changes whenever they may have."""
        return memory, index, self._writes[None if memory.may_alias else memory]

    def _forget(self, effects: ir.Effects) -> None:
        """Stop trusting what was loaded or stored, if these effects may have changed it."""
        changed = self.memories if effects.synchronises or effects.writes is None else effects.writes
        self._writes.update([None if memory.may_alias else memory for memory in changed])

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        """Rewrite a branch: to one side if the condition is known, and to selects if both sides are cheap."""
        if not self.kernel.optimise:
            return super().rewrite_if(old)
        condition = self.get(old.condition)
        truth = self.facts.truth(condition)
        if truth is not None:
            return self.splice(old.then if truth else old.otherwise)
        if _is_cheap(old):
            pairs = zip(self.splice(old.then), self.splice(old.otherwise), strict=True)
            return [self.select(condition, if_true, if_false) for if_true, if_false in pairs]
        then, then_bounds = self._branch(old.then, condition, True)
        otherwise, otherwise_bounds = self._branch(old.otherwise, condition, False)
        results: list[ir.Value] = list(self.emit(copied_if(old, condition, then, otherwise)).results)
        for result, *sides in zip(results, then_bounds, otherwise_bounds, strict=True):
            self.claim(result, hull(*sides) if result.type.is_integer else None)
        for position, (if_true, if_false) in enumerate(zip(then.yields, otherwise.yields, strict=True)):
            are_constants = isinstance(if_true, ir.Const) and isinstance(if_false, ir.Const)
            if if_true is if_false or are_constants:
                results[position] = self.select(condition, if_true, if_false)
        return results

    def _branch(self, old: ir.Region, condition: ir.Value, holds: bool) -> tuple[ir.Region, list[ir.Bounds]]:
        """Rewrite one side of a branch, and return it with the bounds that its yields have there."""
        with self.inside() as region:
            self.facts.assume(condition, holds)
            region.yields = self.splice(old)
            return region, [self.facts.bounds(value) for value in region.yields]

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        """Rewrite a counted loop: drop it if it never runs, unroll it if it is small, and else bound its variables."""
        if not self.kernel.optimise:
            return super().rewrite_for(old)
        start, stop, *inits = map(self._canonical, self.get_all(old.args))
        if self.facts.compare(Opcode.LT, start, stop) is False:
            return inits
        fewest, most = self.facts.sum_bounds(self.facts.difference(stop, start))
        is_plain = old.proceed is None and old.schedule is None
        may_unroll = self.unroll and old not in self.rolled
        if is_plain and fewest == most and (most == 1 or (may_unroll and most * self._size(old.body) <= self.unroll)):
            return splice_iterations(self, old, start, most, inits)
        counter = ir.Variable(start.type, (self.facts.bounds(start)[0], self.facts.bounds(stop)[1] - 1))
        self.new[old.counter], carried = counter, self._enter_loop(old)
        with self.inside() as body:
            self.facts.assume_ordered(start, counter)
            self.facts.assume_ordered(counter, stop, gap=1)
            body.yields = self.splice(old.body)
            proceed = old.proceed and self.get(old.proceed)
        if isinstance(proceed, ir.Const) and proceed.value:
            proceed = None
        loop = self.emit(ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule))
        for variable, result, bounds in zip(carried, loop.results, accumulator_bounds(loop, most), strict=True):
            self.claim(variable, bounds)
            self.claim(result, bounds)
        return loop.results

    def _size(self, region: ir.Region) -> int:
        """Return about how many statements a region comes to when it is unrolled, or too many if it cannot be."""
        size = 0
        for statement in region.statements:
            inner = sum(map(self._size, statement.regions))
            if isinstance(statement, ir.Loop):
                limits = self.get_all(statement.args[:2]) if isinstance(statement, ir.For) else ()
                known = [int(limit.value) for limit in limits if isinstance(limit, ir.Const)]
                is_unrolled = len(known) == 2 and statement not in self.rolled
                inner = inner * max(known[1] - known[0], 0) if is_unrolled else self.unroll
            size += inner + code_size(statement)
        return max(size, 1)

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        """Rewrite a `While` loop, whose body may rely on its condition."""
        inits = self.get_all(old.inits)
        carried = self._enter_loop(old)
        with self.inside() as head:
            head.yields = self.splice(old.head)
            with self.inside() as body:
                self.facts.assume(head.yields[0], True)
                body.yields = self.splice(old.body)
        return self.keep_bounds(old, ir.While(carried, inits, head, body))

    def _enter_loop(self, old: ir.Loop) -> list[ir.Variable]:
        """Return a loop's new carried variables, and forget the loads that an earlier iteration may have made stale."""
        self._forget(ir.Region([old]).effects())
        return self.fresh(old.carried)


def splice_iterations(
    rewriter: Rewriter, loop: ir.For, start: ir.Value, trip_count: int, values: Sequence[ir.Value]
) -> Sequence[ir.Value]:
    """Unroll a loop: append its body `trip_count` times, carrying `values`, and return their last values."""
    for number in range(trip_count):
        rewriter.bind([loop.counter, *loop.carried], [rewriter.add(start, number), *values])
        values = rewriter.splice(loop.body)
    return values


def code_size(statement: ir.Statement) -> int:
    """Return about how many statements this one comes to when it is lowered, without those in its regions."""
    return 30 if isinstance(statement, ir.Op) and statement.opcode in ir.MATHS else 1


def _is_cheap(branch: ir.If) -> bool:
    """Return whether a branch is cheap enough to run both sides and select."""
    statements = branch.then.statements + branch.otherwise.statements
    most = 2 if branch.unlikely else _MOST_SPECULATED
    return len(statements) <= most and all(isinstance(s, ir.Op) and s.opcode not in _COSTLY for s in statements)
