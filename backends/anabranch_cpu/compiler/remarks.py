"""The cpu's part of `explain()`: what the vectoriser made of a kernel, on the path that most items take."""

from __future__ import annotations

from collections.abc import Iterator

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan_ir import (
    PACKED,
    STAGED,
    BlockSchedule,
    DeferredAtomic,
    InterleavedAccess,
    ItemSchedule,
    LaneCount,
    TileCopy,
    has_small_stride,
    lane_uniformity,
    resamples,
    small_table,
)
from anabranch_cpu.processors import Processor


def remarks(plan: ir.Kernel, processor: Processor) -> Iterator[codegen.Remark]:
    """Yields the vector shape of each main item loop, the checks left in it, and its slow statements."""
    for block in plan.body.walk():
        if isinstance(block, ir.For) and isinstance(block.schedule, BlockSchedule):
            yield from _block_remarks(plan, block, block.schedule, processor)
            return
    if any(memory.name == STAGED for memory in plan.memories):
        yield from _ragged_remarks(plan, processor)
        return
    for loop, schedule in _main_loops(plan.body):
        shape = f"{schedule.items} at a time, in vectors of {schedule.lanes} lanes"
        if inner := list(_main_loops(loop.body)):
            yield codegen.Remark(None, "items run one by one where a loop is the lanes")
        elif schedule.is_inner:
            yield codegen.Remark(loop.where, f"this loop is the lanes: its iterations run {shape}")
        elif schedule.items > 1:
            yield codegen.Remark(None, f"items run {shape}")
        else:
            why = "lanes would be slower, or the kernel is very large" if plan.optimise else "the optimiser is off"
            yield codegen.Remark(None, f"items run one by one: {why}")
        if not inner:
            yield from codegen.checks_left(plan, loop.body, in_loop=schedule.is_inner)
            yield from _vector_remarks(loop, processor)


def _main_loops(region: ir.Region) -> Iterator[tuple[ir.For, ItemSchedule]]:
    """Yields the item loops that the bulk of the work takes, each before those inside it."""
    for statement in region.statements:
        if isinstance(statement, ir.For) and isinstance(statement.schedule, ItemSchedule):
            if not statement.schedule.is_main:
                continue
            yield statement, statement.schedule
        for inner in statement.regions:
            yield from _main_loops(inner)


def _block_remarks(
    plan: ir.Kernel, block: ir.For, shape: BlockSchedule, processor: Processor
) -> Iterator[codegen.Remark]:
    tile, lanes = f"{shape.tile_rows} rows by {shape.step.items}", shape.step.lanes
    if block.where:
        yield codegen.Remark(block.where, f"this loop is the lanes: {tile} at a time, in vectors of {lanes} lanes")
    else:
        yield codegen.Remark(
            None, f"items run {tile} at a time, in vectors of {lanes} lanes along the grid's last axis"
        )
    sizes = f"{shape.rows} by {shape.columns} results and {shape.depth} iterations"
    yield codegen.Remark(None, f"the work is done in blocks of {sizes}, unless it is small or a check may fail")
    for loop, _ in _main_loops(block.body):
        yield from codegen.checks_left(plan, loop.body)
        yield from _vector_remarks(loop, processor)


def _ragged_remarks(plan: ir.Kernel, processor: Processor) -> Iterator[codegen.Remark]:
    _, (flat, along), (_, across), *_ = _main_loops(plan.body)
    yield codegen.Remark(None, f"items run {across.items} at a time, or one by one if their rows are long or uneven")
    ahead = f"what depends only on its counter is computed first for all those rows, in vectors of {along.lanes} lanes"
    yield codegen.Remark(flat.where, f"this loop is the lanes: {ahead}")
    yield from codegen.checks_left(plan, flat.body, in_loop=True)
    yield from _vector_remarks(flat, processor)


def _vector_remarks(loop: ir.For, processor: Processor) -> Iterator[codegen.Remark]:
    uniformity = lane_uniformity(loop)
    assert isinstance(loop.schedule, ItemSchedule)
    fields_left, lanes = 0, loop.schedule.lanes
    for statement in loop.body.walk():
        text = None
        if isinstance(statement, InterleavedAccess):
            fields_left = statement.fields
        elif fields_left:
            fields_left -= 1
            if isinstance(statement, ir.Load) and uniformity.stride(statement.index) is None:
                text = "gather, of this element and its neighbours together"
        elif isinstance(statement, LaneCount):
            text = "when few items of a step take this branch, they wait and take it together"
        elif isinstance(statement, DeferredAtomic):
            place = "in registers" if statement.is_fixed else "in a table of its own"
            text = f"each thread gathers these updates {place}, and then makes few atomics"
        elif (
            isinstance(statement, ir.Atomic)
            and statement.kind in ("min", "max")
            and uniformity.is_uniform(statement.index)
        ):
            text = "atomic, done only by the lanes that would change the element"
        elif isinstance(statement, ir.Atomic) and not uniformity.is_uniform(statement):
            text = "atomic, done one lane at a time"
        elif isinstance(statement, ir.Load) and small_table(statement, uniformity, processor):
            text = "looked up in registers, which hold the whole table"
        elif isinstance(statement, ir.Load) and resamples(statement, uniformity, lanes, processor):
            text = "gather, or a permutation where neighbouring items use nearby elements"
        elif isinstance(statement, ir.Access) and not has_small_stride(statement, uniformity.stride(statement.index)):
            verb = "gather" if isinstance(statement, ir.Load) else "scatter"
            text = f"{verb}: neighbouring items do not use neighbouring elements"
        elif isinstance(statement, ir.Store) and statement.memory.name == PACKED:
            text = "packed into the thread's scratch memory, and used by many items"
        elif isinstance(statement, TileCopy):
            text = "each item walks a row, so the rows are transposed a tile at a time"
        elif isinstance(statement, ir.Loop) and uniformity.diverges(statement):
            text = "lanes leave this loop at different times, and wait for the last"
        if text and statement.where:
            yield codegen.Remark(statement.where, text)
