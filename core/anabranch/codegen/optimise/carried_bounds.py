"""The pass "bound-carried", which bounds the integers that loops carry and count, so that they can be narrowed.

For a `While` loop it guesses bounds, such as those of an index for the two ends of a binary search, and simplifies the
kernel under them. If every loop starts and ends an iteration within its guesses, they hold by induction. If not, it
tries wider ones. A `For` loop's limits are clamped to its counter's bounds, which changes only a range that is empty.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, hull, static_bounds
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
    has_long_limits = any(map(_short_count, statements))
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        guesses = guesses if rounds_left else {}
        if not (guesses or has_long_limits):
            break
        attempt = _Attempt(kernel, guesses)
        bounded = attempt.run()
        wider = {variable: guess for variable, reach in attempt.reach.items() if (guess := _guess(reach))}
        if wider == guesses:
            remove_dead_code(bounded.body)
            return bounded
        guesses = wider
    return kernel


def _short_count(loop: ir.Statement) -> ir.Bounds | None:
    """Return the least start and the greatest stop of a loop, if they fit in 32 bits and yet a limit may not."""
    if not isinstance(loop, ir.For):
        return None
    start, stop = static_bounds(loop.start), static_bounds(loop.stop)
    is_short = start[0] <= stop[1] and fits((start[0], stop[1]), ir.Type.I32)
    return (start[0], stop[1]) if is_short and not fits(hull(start, stop), ir.Type.I32) else None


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

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if bounds := _short_count(old):
            limits = self.min(self.get(old.start), bounds[1]), self.max(self.get(old.stop), bounds[0])
            old = copy.copy(old)
            old.args = (*limits, *old.args[2:])
        return super().rewrite_for(old)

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
