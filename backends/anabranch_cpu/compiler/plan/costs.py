"""Rough costs, in processor cycles, and the choices of vector shape that follow from them."""

from __future__ import annotations

from collections.abc import Iterator

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.schedule import Steps
from anabranch_cpu.image import UNBOUNDED
from anabranch_cpu.processors import Processor

_ASSUMED_PASSES = 16
_PICOSECONDS_PER_CYCLE = 300
_OPERATION_CYCLES = {
    **dict.fromkeys(ir.MATHS, 12.0),
    **dict.fromkeys(map(ir.Opcode, ("div", "sqrt")), 4.0),
    **dict.fromkeys(map(ir.Opcode, ("quot", "rem", "floordiv", "mod")), 6.0),
}


def passes(loop: ir.Statement) -> int | None:
    """How often a loop runs its body, if that is known."""
    if isinstance(loop, ir.For) and isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const):
        return max(int(loop.stop.value - loop.start.value), 0)
    return None


def _weighted(region: ir.Region, weight: float = 1) -> Iterator[tuple[ir.Statement, float]]:
    """Each statement, and about how often one item runs it."""
    for statement in region.statements:
        yield statement, weight
        times = 1 if isinstance(statement, ir.If) else passes(statement) or _ASSUMED_PASSES
        for inner in statement.regions:
            yield from _weighted(inner, weight * times)


def step_cycles(body: ir.Region, lane: ir.Value, lanes: int) -> float:
    """The cost of running one vector of items."""
    uniformity = codegen.Uniformity(body, {lane: 1} if lanes > 1 else {})
    total = 0.0
    for statement, weight in _weighted(body):
        cycles = 0.5
        if isinstance(statement, ir.Op):
            cycles = _OPERATION_CYCLES.get(statement.opcode, 0.25 if uniformity.is_uniform(statement) else 0.5)
        elif isinstance(statement, ir.Atomic):
            cycles = lanes * (20 if statement.memory.space is ir.Space.GLOBAL else 2)
        elif isinstance(statement, ir.Access) and uniformity.stride(statement.index) is None:
            cycles = lanes * 2.5
        total += cycles * weight
    return total


def item_picoseconds(body: ir.Region, lane: ir.Value) -> int:
    """A generous time for one item, as if no lanes helped it much."""
    if any(isinstance(statement, ir.Loop) and passes(statement) is None for statement in body.walk()):
        return UNBOUNDED
    return min(int(step_cycles(body, lane, 1) * _PICOSECONDS_PER_CYCLE / 4) + 1, 1 << 50)


def choose_steps(body: ir.Region, lane: ir.Value, processor: Processor) -> Steps:
    """Lanes that fill a register with the main type, and enough vectors at once to hide the latency of loops."""
    uniformity = codegen.Uniformity(body, {lane: 1})
    work = {4: 0.0, 8: 0.0}
    size, most_carried = 0, 0
    for statement, weight in _weighted(body):
        is_maths = isinstance(statement, ir.Op) and statement.opcode in ir.MATHS
        if isinstance(statement, ir.Op | ir.Load) and uniformity.stride(statement) is None:
            size += 25 if is_maths else 1
            if statement.type.is_float or statement.type in (ir.Type.U32, ir.Type.U64):
                work[statement.type.nbytes] += weight * (25 if is_maths else 1)
        elif isinstance(statement, ir.Loop) and (passes(statement) or _ASSUMED_PASSES) >= 8:
            most_carried = max(most_carried, sum(not uniformity.is_uniform(value) for value in statement.results))
    lanes = processor.vector_bytes // (8 if work[8] > work[4] else 4)
    if size > 600:
        return Steps(lanes, 1)
    # Each vector needs a register for what it carries, and as many again to work in.
    roomy = most_carried and 4 * 2 * most_carried <= processor.vector_registers and size <= 100
    return Steps(lanes, 4 if roomy else 2)
