"""The pass "bound-carried", which bounds the integers that a `While` loop carries, so that they can be narrowed.

It guesses bounds, such as those of an index for the two ends of a binary search, and simplifies the kernel under them.
If every loop starts and ends an iteration within its guesses, they hold by induction. If not, it tries wider ones.
"""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir
from anabranch.codegen.analysis.intervals import hull, static_bounds
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.simplifier import Simplifier

_LOWEST = 0, -1, -ir.NARROW_LIMIT
"""The lower limits to try. The upper one is always that of an index."""
_MOST_ROUNDS = 3
_MOST_STATEMENTS = 600


def bound_carried(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with the bounds that could be proved, or itself if there are none. Call `simplify` first."""
    statements = list(kernel.body.walk())
    guesses = {
        variable: guess
        for loop in (statements if len(statements) <= _MOST_STATEMENTS else ())
        if isinstance(loop, ir.While)
        for variable, init in zip(loop.carried, loop.inits, strict=True)
        if variable.type is ir.Type.I64 and not variable.bounds and (guess := _guess(static_bounds(init)))
    }
    for _ in range(_MOST_ROUNDS):
        if not guesses:
            break
        attempt = _Attempt(kernel, guesses)
        bounded = attempt.run()
        wider = {variable: guess for variable, reach in attempt.reach.items() if (guess := _guess(reach))}
        if wider == guesses:
            remove_dead_code(bounded.body)
            return bounded
        guesses = wider
    return kernel


def _guess(reach: ir.Bounds) -> ir.Bounds | None:
    """Return the first bounds to try that hold these."""
    return next(((low, ir.NARROW_LIMIT) for low in _LOWEST if low <= reach[0] and reach[1] <= ir.NARROW_LIMIT), None)


class _Attempt(Simplifier):
    """Simplifies a kernel as if the guesses held, and finds the `reach` that each variable then has."""

    def __init__(self, kernel: ir.Kernel, guesses: dict[ir.Variable, ir.Bounds]) -> None:
        super().__init__(kernel)
        self._guesses, self.reach = guesses, dict(guesses)
        self._carried: dict[ir.Region, Sequence[ir.Variable]] = {}
        """The variables of each `While` loop, by its body."""

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        self._carried[old.body] = old.carried
        self._note(old.carried, self.get_all(old.inits))
        results = zip(old.carried, super().rewrite_while(old), strict=True)
        return [self.claim(result, self._guesses.get(variable, result.bounds)) for variable, result in results]

    def fresh(self, olds: Sequence[ir.Variable]) -> list[ir.Variable]:
        news = [ir.Variable(old.type, self._guesses.get(old, old.bounds)) for old in olds]
        self.bind(olds, news)
        return news

    def splice(self, region: ir.Region) -> tuple[ir.Value, ...]:
        yields = super().splice(region)
        self._note(self._carried.get(region, ()), yields)
        return yields

    def _note(self, variables: Sequence[ir.Variable], values: Sequence[ir.Value]) -> None:
        for variable, value in zip(variables, values, strict=False):
            if variable in self.reach:
                self.reach[variable] = hull(self.reach[variable], self.facts.bounds(value))
