"""Productions of loop headers. Each takes the greatest trip count, and returns the header and the scope of the body."""

from __future__ import annotations

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.expressions import condition, expression
from anabranch_conformance.fuzzer.grammar.scope import BlockScope
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, node, number, statement

Header = tuple[SourceNode, BlockScope]


def loop_header(scope: BlockScope) -> Header:
    rng = scope.rng
    trips = min(scope.trip_budget, rng.choice((2, 3, 3, 4, 5, 7, 9, 20)))
    forms = {constant_range: 4, uniform_range: 3, sliding_range: 2, divergent_range: 3, tuple_loop: 0.7, while_loop: 3}
    return rng.pick(forms)(scope, trips)


def enter(scope: BlockScope, trips: int, bounds: tuple[int, int], *, uniform: bool) -> tuple[SourceNode, BlockScope]:
    """Returns the counter of a new loop, and the scope of its body."""
    inside = scope.inner(trip_budget=scope.trip_budget // trips, in_loop=True)
    counter = inside.fix("k", bounds, uniform=uniform)
    if max(map(abs, bounds)) < 1000:
        inside.counters.append(counter)
    return counter, inside


def trip_count(scope: BlockScope, trips: int) -> SourceNode:
    """Returns an int that is at most `trips`, and may be zero."""
    small = [value for value in scope.fixed if value.bounds[0] >= -trips and 0 < value.bounds[1] <= trips]
    if small and scope.rng.chance(0.5):
        return scope.rng.choice(small)
    template = scope.rng.choice((f"({{0}} % {trips + 1})", f"min({{0}}, {trips})", f"({trips} - {{0}} % {trips})"))
    return node(int, template, expression(scope, int, scope.rng.randint(0, 1)))


def constant_range(scope: BlockScope, trips: int) -> Header:
    start, step = scope.rng.choice((0, 0, 1, -(trips // 2))), scope.rng.choice((1, 1, 1, 1, 2, 3, -1, -2))
    values = range(start, start + step * trips, step)
    counter, inside = enter(scope, trips, (min(values), max(values)), uniform=True)
    return statement(f"for {counter} in range({start}, {values.stop}, {step}):"), inside


def _counted_range(scope: BlockScope, trips: int, count: SourceNode, *, uniform: bool) -> Header:
    reach = trips // 2
    text, bounds = scope.rng.choice(
        (
            ("{0}", (0, trips - 1)),
            ("{0}", (0, trips - 1)),
            ("max({0}, 0), 0, -1", (1, trips)),
            ("1, max({0}, 0) * 2, 2", (1, 2 * trips - 1)),
            ("-(max({0}, 0) // 2), max({0}, 0) // 2 + 1", (-reach, reach)),
            (f"max({{0}}, 0), {trips}", (0, trips - 1)),
        )
    )
    counter, inside = enter(scope, trips, bounds, uniform=uniform)
    return statement(f"for {counter} in range({text}):", count), inside


def uniform_range(scope: BlockScope, trips: int) -> Header:
    return _counted_range(scope, trips, trip_count(scope.uniform_part(), trips), uniform=True)


def divergent_range(scope: BlockScope, trips: int) -> Header:
    return _counted_range(scope, trips, trip_count(scope, trips), uniform=False)


def sliding_range(scope: BlockScope, trips: int) -> Header:
    """Returns a loop over a window that moves with the item or lies near a power of two.

    Its step may be known only at run time.
    """
    rng = scope.rng
    start = indices.affine(scope)
    step = number(rng.choice((1, 1, 2, -1)))
    if rng.chance(0.35):
        template = "({0} % 5 - 2)" if scope.omits_guard() else "({0} % 2 * 3 - 1)"
        step = SourceNode(int, template, (expression(scope, int, 0),), (-2, 2))
    low, high = start.bounds[0] - 2 * trips, start.bounds[1] + 2 * trips
    counter, inside = enter(scope, trips, (max(low, rng.any_int[0]), min(high, rng.any_int[1])), uniform=False)
    return statement(f"for {counter} in range({{0}}, {{0}} + {trips} * {{1}}, {{1}}):", start, step), inside


def tuple_loop(scope: BlockScope, trips: int) -> Header:
    members = [indices.affine(scope) for _ in range(min(trips, 3))]
    bounds = min(member.bounds[0] for member in members), max(member.bounds[1] for member in members)
    counter, inside = enter(scope, len(members), bounds, uniform=False)
    listed = "".join(f"{{{place}}}, " for place in range(len(members)))
    return statement(f"for {counter} in ({listed}):", *members), inside


def while_loop(scope: BlockScope, trips: int) -> Header:
    test = condition(scope.inner())
    counter, inside = enter(scope, trips, (1, trips), uniform=False)
    count = f"    {counter} += 1"
    forms = (
        f"while {counter} < {trips} and {{0}}:\n{count}",
        f"while ({{0}} or {counter} < 1) and {counter} < {trips}:\n{count}",
        f"while True:\n{count}\n    if {counter} > {trips} or ({counter} > 1 and {{0}}):\n        break",
    )
    return statement(f"{counter} = 0\n{scope.rng.choice(forms)}", test), inside
