"""Bounds for the integers that a counted loop adds up, so that counts and small sums can be kept in 32 bits."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.identities import operands_of
from anabranch.codegen.intervals import fits, hull, static_bounds

_DEEPEST = 8


def bound_accumulators(loop: ir.For, most_passes: int) -> None:
    """Set `bounds` on each carried integer that a pass changes by a bounded amount."""
    choices: dict[ir.Value, tuple[ir.Value, ...]] = {}
    for statement in loop.body.walk():
        if isinstance(statement, ir.If):
            pairs = zip(statement.then.yields, statement.otherwise.yields, strict=True)
            choices.update(zip(statement.results, pairs, strict=True))

    def change(value: ir.Value, since: ir.Value, depth: int) -> ir.Bounds | None:
        if value is since:
            return 0, 0
        if depth == _DEEPEST:
            return None
        if alternatives := choices.get(value) or operands_of(value, ir.Opcode.SELECT)[1:]:
            one, other = (change(alternative, since, depth + 1) for alternative in alternatives)
            return one and other and hull(one, other)
        addends = operands_of(value, ir.Opcode.ADD)
        for total, addend in zip(addends, reversed(addends), strict=True):
            if earlier := change(total, since, depth + 1):
                low, high = static_bounds(addend)
                return earlier[0] + low, earlier[1] + high
        return None

    for carried, init, following, result in zip(loop.carried, loop.inits, loop.body.yields, loop.results, strict=True):
        step = change(following, carried, 0) if carried.type.is_integer else None
        if step is not None:
            low, high = static_bounds(init)
            bounds = low + most_passes * min(step[0], 0), high + most_passes * max(step[1], 0)
            if fits(bounds, carried.type):
                carried.bounds = result.bounds = bounds
