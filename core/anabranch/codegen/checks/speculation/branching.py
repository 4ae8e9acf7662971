"""Turns guesses into branches. What relies on a guess goes inside its branch, where later passes know that it holds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, result_bounds, static_bounds
from anabranch.codegen.analysis.pattern_matching import operands_of
from anabranch.codegen.analysis.uses import uses_within
from anabranch.codegen.checks.speculation.guessing import Guess
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type

TRUE, FALSE = ir.Const(True, Type.BOOL), ir.Const(False, Type.BOOL)
Values = Sequence[ir.Value]


def zeros(values: Values) -> list[ir.Value]:
    """Return a constant of each value's type, to yield where the value will not be used."""
    return [ir.Const(0, value.type) for value in values]


class GuessBrancher(Rewriter):
    """A `Rewriter` that can also append statements which have guesses among them."""

    def try_region(self, region: ir.Region) -> Values:
        """Append a region. Return whether its guesses held, and then its yields, which mean something only if so."""
        return self.try_statements(
            region.statements, lambda: [TRUE, *self.get_all(region.yields)], [FALSE, *zeros(region.yields)]
        )

    def try_statements(
        self, statements: Sequence[ir.Statement], success: Callable[[], Values], failure: Values
    ) -> Values:
        """Append statements and then `success()`, and return its values, or `failure` from the first wrong guess."""
        for position, statement in enumerate(statements):
            if isinstance(statement, Guess):
                holds, rest = self._merged_guesses(statements[position:])
            elif any(map(_has_guess, statement.regions)):
                self.where = statement.where
                holds, rest = self._try_nested(statement), [*statements[position + 1 :]]
            else:
                self.splice(ir.Region([statement]))
                continue
            go_on = functools.partial(self.try_statements, rest, success, failure)
            return self.if_(self.not_(holds), lambda: failure, go_on, unlikely=True)
        return success()

    def _merged_guesses(self, statements: Sequence[ir.Statement]) -> tuple[ir.Value, list[ir.Statement]]:
        """Append one test for the first guess and the later ones that wait for no load. Return it, and what is left.

        To give up early does no harm, so a guess may move ahead of anything.
        """
        guesses: list[ir.Statement] = []
        later: set[ir.Value] = set()
        for statement in statements:
            if statement.regions:
                break
            if not (isinstance(statement, Guess | ir.Op) and later.isdisjoint(statement.args)):
                later.update(statement.defines())
            elif isinstance(statement, Guess):
                guesses.append(statement)
        conditions = _strongest([guess.args[0] for guess in guesses])
        needed, ahead = set(conditions), []
        for statement in reversed(statements):
            if isinstance(statement, ir.Op) and statement in needed:
                needed.update(statement.args)
                ahead.append(statement)
        self.splice(ir.Region([*reversed(ahead)]))
        made = {*guesses, *ahead}
        return functools.reduce(self.and_, self.get_all(conditions)), [s for s in statements if s not in made]

    def _try_nested(self, old: ir.Statement) -> ir.Value:
        """Append a branch or a loop that has guesses inside, and return whether they held."""
        assert isinstance(old, ir.If | ir.Loop)
        if isinstance(old, ir.If):
            then, otherwise = (functools.partial(self.try_region, side) for side in old.regions)
            held, *results = self.if_(self.get(old.condition), then, otherwise, unlikely=old.unlikely)
        else:
            held, *results = self.try_loop(old)
        self.bind(old.results, results[: len(old.results)])
        return held

    def try_loop(self, old: ir.Loop) -> Values:
        """Append a loop, and return whether its guesses held, its carried values, and the counter of a `For`.

        If a guess was wrong, they are the values with which that iteration began.
        """
        if isinstance(old, ir.While):
            return self._try_while(old)
        assert isinstance(old, ir.For)
        (counter,), (start, stop, *inits) = self.fresh([old.counter]), self.get_all(old.args)
        inits = [TRUE, *inits, start]
        _, *values, place = carried = [ir.Variable(init.type) for init in inits]
        self.bind(old.carried, values)

        def success() -> Values:
            return [self.get(old.proceed or TRUE), TRUE, *self.get_all(old.body.yields), place]

        with self.inside() as body:
            proceed, *yields = self.try_statements(old.body.statements, success, [FALSE, FALSE, *values, counter])
            body.yields = tuple(yields)
        return self.emit(ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule)).results

    def _try_while(self, old: ir.While) -> Values:
        """Append a `While`. Its head may run once more than the old one, so it must write nothing."""
        defined = {value for statement in old.head.statements for value in statement.defines()}
        used = dict.fromkeys([*uses_within(old.body.statements), *old.body.yields])
        passed_on = [value for value in used if value in defined]

        def head(held: ir.Value, *values: ir.Value) -> ir.Value:
            self.bind(old.carried, values)
            if all(isinstance(statement, ir.Op) for statement in old.head.statements):
                return self.and_(held, self.splice(old.head)[0])
            going, *results = self.try_statements(
                [Guess(held)] * _has_guess(old.body) + old.head.statements,
                lambda: self.get_all([old.condition, *passed_on]),
                [FALSE, *zeros(passed_on)],
            )
            self.bind(passed_on, results)
            return going

        def body(_held: ir.Value, *values: ir.Value) -> Values:
            return self.try_statements(
                old.body.statements, lambda: [TRUE, *self.get_all(old.body.yields)], [FALSE, *values]
            )

        held, *values = self.while_(head, body, [TRUE, *self.get_all(old.inits)])
        if not _has_guess(old.body):
            held = TRUE
        if _has_guess(old.head):  # To ask again why the loop ended is cheaper than a flag in every iteration.
            self.bind(old.carried, values)
            ended = self.try_statements(old.head.statements, lambda: [self.not_(self.get(old.condition))], [FALSE])
            held = self.and_(held, ended[0])
        return [held, *values]


def _has_guess(region: ir.Region) -> bool:
    return any(isinstance(statement, Guess) for statement in region.walk())


def _strongest(conditions: list[ir.Value]) -> list[ir.Value]:
    """Return the conditions, in order, with only the tightest of such as `k < n` and `k < n - 1`."""
    tightest: dict[Hashable, tuple[int, ir.Value]] = {}
    for condition in conditions:
        key: Hashable = condition
        step = 0
        order = operands_of(condition, Opcode.LT)
        if order and order[0].type.is_integer:
            index, limit = order
            total = operands_of(limit, Opcode.ADD)
            # Only a parameter's bounds will do, since those of an operation may rest on these very guesses.
            if total and isinstance(total[0], ir.Field) and isinstance(total[1], ir.Const):
                reach = result_bounds(Opcode.ADD, [static_bounds(term) for term in total], limit.type)
                if reach and fits(reach, limit.type):
                    limit, step = total[0], int(total[1].value)
            key = index, limit
        if key not in tightest or step < tightest[key][0]:
            tightest[key] = step, condition
    return [condition for _, condition in tightest.values()]
