"""The cost model: rough costs in processor cycles, and the choices of vector shape that follow from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TypeGuard

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.interleaving import gathered_fields, record_accesses
from anabranch_cpu.compiler.plan.row_tiling import row_walks, row_walks_ignoring_checks
from anabranch_cpu.compiler.plan_ir import DeferredAtomic, ItemSchedule, has_small_stride, small_table, trip_count
from anabranch_cpu.image import UNBOUNDED
from anabranch_cpu.processors import Processor

_ASSUMED_TRIP_COUNT = 16
_LONGEST_CAPPED_LOOP = 4096
"""Past this, a bound on a loop's counter is likely that of its type or of an extent, and says nothing of its time."""
_RARELY = 1e-4
"""The share of items that take a branch which is marked `unlikely`."""
_DIVERGENCE_OVERHEAD = 1.7
"""The iterations that a vector makes in a divergent loop, as a multiple of its average item's."""
_MOST_ROWS_AT_ONCE = 32
"""The most rows that a step walks at once. With more, the processor fetches each of them later."""
_LONG_CHAIN = 24
"""The cycles of dependent operations in a step, past which a processor overlaps little of the next step with it."""
_PICOSECONDS_PER_CYCLE = 300
_DIVISIONS = frozenset(map(ir.Opcode, ("quot", "rem", "floordiv", "mod")))
_OPERATION_CYCLES = {
    **dict.fromkeys(ir.MATHS, 12.0),
    **dict.fromkeys(map(ir.Opcode, ("div", "sqrt")), 4.0),
    **dict.fromkeys(_DIVISIONS, 6.0),
}


def weighted(
    region: ir.Region, waste: Callable[[ir.Loop], float] = lambda _: 1, weight: float = 1
) -> Iterator[tuple[ir.Statement, float]]:
    """Yields each statement, and about how often one item runs it."""
    for statement in region.statements:
        yield statement, weight
        times = weight * waste(statement) if isinstance(statement, ir.Loop) else weight
        for inner in statement.regions:
            yield from weighted(inner, waste, times * repeats(statement, inner))


def repeats(statement: ir.Statement, region: ir.Region) -> float:
    """Returns about how often a statement runs one of its regions."""
    if isinstance(statement, ir.Loop):
        return trip_count(statement) or _ASSUMED_TRIP_COUNT
    return _RARELY if isinstance(statement, ir.If) and statement.unlikely and region is statement.then else 1


def _cycles(statement: ir.Statement, usual: float) -> float:
    if isinstance(statement, DeferredAtomic):
        return usual if statement.is_fixed else 2
    if isinstance(statement, ir.Atomic):
        return 20 if statement.memory.space is ir.Space.GLOBAL else 2
    return (
        _OPERATION_CYCLES.get(statement.opcode, usual * _instruction_count(statement))
        if isinstance(statement, ir.Op)
        else usual
    )


def _instruction_count(statement: ir.Statement) -> int:
    """Returns a statement's length in instructions. A wrap is a comparison, a sum and a select."""
    return 3 if isinstance(statement, ir.Op) and statement.opcode is ir.Opcode.WRAP else 1


def scalar_cycles(body: ir.Region, waste: Callable[[ir.Loop], float] = lambda _: 1) -> float:
    """Returns the cost of running one item by itself."""
    total = 1.0
    for statement, weight in weighted(body, waste):
        if isinstance(statement, ir.While):
            total += weight * _ASSUMED_TRIP_COUNT * 3  # an iteration waits on the last, with nothing to overlap
        is_light = isinstance(statement, ir.Check) or (isinstance(statement, ir.Op) and not statement.type.is_float)
        total += weight * _cycles(statement, 0.17 if is_light else 0.5)
    return total


def vector_cycles(body: ir.Region, column: ir.Value, lanes: int, processor: Processor) -> float:
    """Returns the cost of running one vector of items."""
    return lockstep_cycles(body, codegen.Uniformity(body, {column: 1}), lanes, processor)


def edge_break_even(body: ir.Region, column: ir.Value, lanes: int, processor: Processor) -> float:
    """Returns how many items of a row's edge run one by one in the time of one vector.

    Divisions that are the same for the whole row are made ahead of it. The others go through float64 in a vector.
    """
    uniformity = codegen.Uniformity(body, {column: 1})
    in_vectors, alone = lockstep_cycles(body, uniformity, lanes, processor), scalar_cycles(body)
    for op, weight in weighted(body):
        if isinstance(op, ir.Op) and op.opcode in _DIVISIONS and not isinstance(op.args[1], ir.Const):
            cycles = weight * _OPERATION_CYCLES[op.opcode]
            in_vectors += -cycles if uniformity.is_uniform(op) else 2 * cycles
            alone -= cycles if uniformity.is_uniform(op) else 0
    return in_vectors / alone


def lockstep_cycles(body: ir.Region, uniformity: codegen.Uniformity, lanes: int, processor: Processor) -> float:
    """Returns the cost of running any part of a kernel in one vector, given how its values vary."""
    tiled = {a for s in body.walk() if isinstance(s, ir.For) for a in row_walks(s, uniformity, processor)}
    gathered = gathered_fields(body, uniformity, lanes)
    in_records, total = record_accesses(body, uniformity), 1.0
    for statement, weight in weighted(body, lambda loop: _DIVERGENCE_OVERHEAD if uniformity.diverges(loop) else 1):
        cycles = _cycles(statement, 0.3 if all(map(uniformity.is_uniform, statement.args)) else 0.5)
        if isinstance(statement, ir.Atomic):
            cycles *= 1 if _is_for_all_lanes(statement, uniformity) else lanes
        elif statement in tiled:
            cycles = 4
        elif isinstance(statement, ir.Load) and (table := small_table(statement, uniformity, processor)):
            cycles = 2 + table.registers
        elif isinstance(statement, ir.Access) and not has_small_stride(statement, uniformity.stride(statement.index)):
            alone = 1 if statement in gathered else 2 if isinstance(statement, ir.Load) else 3
            cycles = lanes * (0.5 if statement in in_records else alone)
        total += cycles * weight
    return total


def _is_for_all_lanes(atomic: ir.Atomic, uniformity: codegen.Uniformity) -> bool:
    """Whether an atomic costs a vector about what it costs one item."""
    return uniformity.is_uniform(atomic.index) and (isinstance(atomic, DeferredAtomic) or atomic.kind in ("min", "max"))


def atomic_cycles(body: ir.Region) -> float:
    """Returns the cost of one item's atomics. An inactive lane pays none of it."""
    return sum(weight * _cycles(s, 0) for s, weight in weighted(body) if isinstance(s, ir.Atomic))


def item_picoseconds(body: ir.Region) -> int:
    """Returns a generous time for one item, as if vectors helped it little, or `UNBOUNDED`."""
    if any(isinstance(statement, ir.Loop) and _most_trips(statement) is None for statement in body.walk()):
        return UNBOUNDED

    def at_most(loop: ir.Loop) -> float:
        return (_most_trips(loop) or 0) / (trip_count(loop) or _ASSUMED_TRIP_COUNT)

    atomics = sum(weight for statement, weight in weighted(body, at_most) if type(statement) is ir.Atomic)
    return min(int((scalar_cycles(body, at_most) / 3 + 20 * atomics) * _PICOSECONDS_PER_CYCLE), 1 << 50)


def _most_trips(loop: ir.Loop) -> int | None:
    """Returns the most iterations of a loop whose limits are constant or capped, as in `range(min(n, 64))`."""
    if trip_count(loop) is not None or not isinstance(loop, ir.For) or loop.counter.bounds is None:
        return trip_count(loop)
    lowest, highest = loop.counter.bounds
    return max(highest - lowest + 1, 0) if highest - lowest < _LONGEST_CAPPED_LOOP else None


def choose_schedule(body: ir.Region, column: ir.Value, processor: Processor, width: int) -> ItemSchedule:
    """Chooses lanes that fill a register with the main type, and enough parts to hide the latency of loops.

    `width` is the length of the row, or 0 if that is not known.
    """
    uniformity = codegen.Uniformity(body, {column: 1})
    work = {4: 0.0, 8: 0.0}
    size, most_carried, long = 0, 0, _long_data(body)
    for statement, weight in weighted(body):
        is_maths = isinstance(statement, ir.Op) and statement.opcode in ir.MATHS
        if isinstance(statement, ir.Op | ir.Load) and uniformity.stride(statement) is None:
            size += 25 if is_maths else _instruction_count(statement)
            is_gather = isinstance(statement, ir.Load) and uniformity.stride(statement.index) is None
            if statement.type.is_float or statement in long:
                work[statement.type.nbytes] += weight * (25 if is_maths else 16 if is_gather else 1)
            elif statement.type in (ir.Type.U32, ir.Type.U64):
                work[4] += weight
        elif isinstance(statement, ir.Loop) and (trip_count(statement) or _ASSUMED_TRIP_COUNT) >= 8:
            most_carried = max(most_carried, sum(not uniformity.is_uniform(value) for value in statement.results))
    lanes = processor.vector_bytes // (8 if work[8] > work[4] else 4)
    # Each vector needs a register for what it carries, and as many again to work in.
    has_registers = most_carried and 4 * 2 * most_carried <= processor.vector_registers and size <= 100
    chain = _longest_chain(body, uniformity)
    is_one_chain = chain >= _LONG_CHAIN and size <= min(3 * chain, 2000)
    parts = 4 if is_one_chain else 1 if size > 600 else 4 if has_registers else 2
    loops = (statement for statement in body.walk() if isinstance(statement, ir.For))
    if lanes * parts > _MOST_ROWS_AT_ONCE and any(row_walks_ignoring_checks(s, uniformity, processor) for s in loops):
        parts = _MOST_ROWS_AT_ONCE // lanes
    if not width and not work[4] + work[8] and (nbytes := _short_lane_bytes(body, uniformity)):
        return ItemSchedule(processor.vector_bytes // nbytes, nbytes if size <= 20 else 1)
    if width:
        lanes = min(lanes, 1 << (width - 1).bit_length())
        parts = math.gcd(parts, width // lanes) if width % lanes == 0 else 1
    return ItemSchedule(lanes, parts)


def _longest_chain(body: ir.Region, uniformity: codegen.Uniformity) -> float:
    """Returns the most cycles of slow operations on floats that each wait for the last, in a body with no loop."""
    depths: dict[ir.Value, float] = {}
    for statement in body.walk():
        if isinstance(statement, ir.Loop):
            return 0
        if isinstance(statement, ir.Op) and not uniformity.is_uniform(statement):
            own = _OPERATION_CYCLES.get(statement.opcode, 0) if statement.type.is_float else 0
            depths[statement] = own + max(depths.get(arg, 0) for arg in statement.args)
    return max(depths.values(), default=0)


def _short_lane_bytes(body: ir.Region, uniformity: codegen.Uniformity) -> int:
    """Returns 1 or 2 if lanes of so many bytes are likely to serve all of a kernel's data, and otherwise 0."""
    sizes = [0]
    for statement in body.walk():
        if isinstance(statement, ir.Access) and not uniformity.is_uniform(statement.index):
            sizes.append(statement.memory.element.nbytes)
        elif isinstance(statement, ir.Loop) and trip_count(statement) is None:  # Others will be unrolled.
            carried = [value for value in statement.carried if not uniformity.is_uniform(value)]
            if not all(value.bounds and value.bounds[1] - value.bounds[0] < 1 << 16 for value in carried):
                return 0
    if max(sizes) == 1 and any(_multiplies(op) and not uniformity.is_uniform(op) for op in body.walk()):
        return 2
    return max(sizes) if max(sizes) <= 2 else 0


def _multiplies(statement: ir.Statement) -> TypeGuard[ir.Op]:
    return isinstance(statement, ir.Op) and statement.opcode is ir.Opcode.MUL


def _long_data(body: ir.Region) -> set[ir.Value]:
    """Returns the 64-bit integers that are loaded or loop-carried. Others are mostly indices, and will narrow."""
    long, data = codegen.long_integers(body), set[ir.Value]()
    for statement in body.walk():
        if isinstance(statement, ir.Loop):
            data.update(long.intersection(statement.carried))
        elif isinstance(statement, ir.Op | ir.Load) and statement in long:
            is_own = isinstance(statement, ir.Load) or statement.type is ir.Type.U64
            if is_own or not data.isdisjoint(statement.args):
                data.add(statement)
    return data
