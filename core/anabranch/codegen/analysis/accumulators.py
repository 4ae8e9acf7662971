"""Bounds for the integers that a counted loop carries, so that counts, small sums and maxima can be kept short."""

from __future__ import annotations

import functools

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, hull, static_bounds
from anabranch.codegen.analysis.pattern_matching import operands_of

_DEEPEST = 8


def accumulator_bounds(loop: ir.For, max_trip_count: int) -> list[ir.Bounds | None]:
    """Return bounds for each carried integer that an iteration moves by a bounded amount, or sets within bounds."""
    choices: dict[ir.Value, tuple[ir.Value, ...]] = {}
    inner: dict[ir.Value, tuple[ir.For, int]] = {}
    has_integers = any(carried.type.is_integer for carried in loop.carried)
    for statement in loop.body.walk() if has_integers else ():
        if isinstance(statement, ir.If):
            pairs = zip(statement.then.yields, statement.otherwise.yields, strict=True)
            choices.update(zip(statement.results, pairs, strict=True))
        elif isinstance(statement, ir.For):
            inner.update((result, (statement, at)) for at, result in enumerate(statement.results))

    def change(value: ir.Value, since: ir.Value, depth: int) -> ir.Bounds | None:
        """Return bounds on `value - since`, if the value is `since` plus bounded amounts."""
        if value is since:
            return 0, 0
        if depth == _DEEPEST:
            return None
        if alternatives := choices.get(value) or operands_of(value, ir.Opcode.SELECT)[1:]:
            one, other = (change(alternative, since, depth + 1) for alternative in alternatives)
            return one and other and hull(one, other)
        if value in inner:
            nested, at = inner[value]
            trip_count = max(static_bounds(nested.stop)[1] - static_bounds(nested.start)[0], 0)
            each = change(nested.body.yields[at], nested.carried[at], depth + 1)
            before = each and change(nested.inits[at], since, depth + 1)
            return (
                each and before and (before[0] + trip_count * min(each[0], 0), before[1] + trip_count * max(each[1], 0))
            )
        addends = operands_of(value, ir.Opcode.ADD)
        for total, addend in zip(addends, reversed(addends), strict=True):
            if earlier := change(total, since, depth + 1):
                low, high = static_bounds(addend)
                return earlier[0] + low, earlier[1] + high
        return None

    def replacements(value: ir.Value, since: ir.Value, depth: int) -> list[ir.Value]:
        """Return values of which this one is always one, unless it is `since`: as for a running maximum."""
        if value is since or depth == _DEEPEST:
            return [] if value is since else [value]
        if value in inner:
            nested, at = inner[value]
            later = replacements(nested.body.yields[at], nested.carried[at], depth + 1)
            return later + replacements(nested.inits[at], since, depth + 1)
        alternatives = choices.get(value) or operands_of(value, ir.Opcode.SELECT)[1:]
        alternatives = alternatives or operands_of(value, ir.Opcode.MIN) or operands_of(value, ir.Opcode.MAX)
        found = [each for alternative in alternatives for each in replacements(alternative, since, depth + 1)]
        return found if alternatives else [value]

    def bounds(carried: ir.Value, init: ir.Value, next_value: ir.Value) -> ir.Bounds | None:
        if not carried.type.is_integer:
            return None
        step, (low, high) = change(next_value, carried, 0), static_bounds(init)
        if step is None:
            chosen = functools.reduce(hull, map(static_bounds, replacements(next_value, carried, 0)), (low, high))
            latest = hull((low, high), static_bounds(next_value))
            reach = max(chosen[0], latest[0]), min(chosen[1], latest[1])
            return reach if next_value.bounds or reach != latest else None
        reach = low + max_trip_count * min(step[0], 0), high + max_trip_count * max(step[1], 0)
        return reach if fits(reach, carried.type) else None

    return list(map(bounds, loop.carried, loop.inits, loop.body.yields))
