"""The dependence test: no iteration of a step may touch an element that another of them writes."""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.check_elimination.interior import InteriorAnalysis
from anabranch_cpu.compiler.plan.index_sums import as_sum

_MOST_PAIRS = 400


def require_independent(analysis: InteriorAnalysis, body: ir.Region, counter: ir.Value, count: int) -> bool:
    """Cuts the span to where any `count` neighbouring iterations are independent. Returns False if that is unknown."""
    accesses = [statement for statement in body.walk() if isinstance(statement, ir.Access)]
    pairs = [
        (store, other)
        for store in accesses
        if isinstance(store, ir.Store)
        for other in accesses
        if store.effects.may_change(other.memory)
    ]
    if len(pairs) > _MOST_PAIRS or any(store.memory is not other.memory for store, other in pairs):
        return False
    uniformity = codegen.Uniformity(body, {counter: 1})
    repeated = {inner for loop in body.walk() if isinstance(loop, ir.Loop) for inner in ir.Region([loop]).walk()}
    for store, other in pairs:
        stride, sums = uniformity.stride(store.index), (as_sum(store.index), as_sum(other.index))
        if store not in repeated and other not in repeated:
            if stride is None and store is other:
                continue  # A scatter stores its lanes in order.
            if stride is not None and abs(stride) <= ir.NARROW_LIMIT and sums[0].terms == sums[1].terms:
                if any(abs(sums[0].constant - sums[1].constant) == abs(stride) * apart for apart in range(1, count)):
                    return False
                continue
        if not _require_apart(analysis, analysis.bounds(store.index), analysis.bounds(other.index), count):
            return False
    return True


def _require_apart(
    analysis: InteriorAnalysis, written: codegen.Affine | None, other: codegen.Affine | None, count: int
) -> bool:
    """Requires that an iteration's `other` index is not that which a nearby iteration has `written`."""
    if not written or not other or not written.slope:
        return False
    b = analysis.builder
    if written.slope == other.slope and written.is_exact and other.is_exact:
        apart = b.abs(b.sub(written.low, other.low))
        analysis.require(b.or_(b.eq(apart, 0), b.ge(apart, abs(written.slope) * count)))
        return True
    # Where an inner loop sweeps a range of unknown length, the test would as a rule fail, and leave only scalar code.
    if any(b.facts.difference(each.high, each.low).terms for each in (written, other)):
        return False
    distance = analysis.subtract(written, other)
    for direction in (-1, 1):
        shifts = sorted(written.slope * direction * iterations for iterations in (1, count - 1))
        shift = codegen.Affine(0, *(analysis.exactly(each).low for each in shifts))
        analysis.require_not_zero(analysis.add(distance, shift))
    return True
