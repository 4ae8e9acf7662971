"""Chooses the sizes of a contraction's blocks, from the processor's registers and the usual sizes of caches."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.plan.contractions.contraction import Contraction
from anabranch_cpu.compiler.plan_ir import BlockSchedule, ItemSchedule
from anabranch_cpu.processors import Processor

_CACHED_BYTES = 256 << 10
"""The size of the packed column operands, and of the carried values of a block. Both should stay in the L2 cache."""
_STRIP_BYTES = 1024
"""The width of a block, in bytes of the widest type."""
_DEEPEST = 256, 5
_MOST_ROWS = 8, 3
_MOST_OPERATIONS = 240
"""The most vector operations in one iteration of a register tile."""
_WORKING_REGISTERS = 2


def choose_blocks(kernel: ir.Kernel, contraction: Contraction, processor: Processor) -> BlockSchedule | None:
    """Returns the sizes that need the fewest loads for each item, or None if the core is too large to gain by any."""
    operations = [statement for statement in contraction.core.walk() if isinstance(statement, ir.Op)]
    carried, rows, columns = (
        contraction.loop.carried,
        contraction.row_operands.yields,
        contraction.column_operands.yields,
    )
    size = max(sum(25 if op.opcode in ir.MATHS else 1 for op in operations), 1)
    tiles = []
    for parts in (1, 2, 4):
        free = processor.vector_registers - _WORKING_REGISTERS - parts * len(columns) - (len(rows) - 1)
        height = min(free // (parts * len(carried)), _MOST_OPERATIONS // (parts * size), kernel.threshold(*_MOST_ROWS))
        if height > 1:
            tiles.append((height * parts / (height * len(rows) + parts * len(columns)), height, parts))
    if not tiles:
        return None
    _, height, parts = max(tiles)
    widest = max(4, *(value.type.nbytes for value in (*carried, *columns, *operations)))
    step = ItemSchedule(processor.vector_bytes // widest, parts, is_main=False)
    width = kernel.threshold(_STRIP_BYTES // widest, 2 * step.items)
    depth, most_rows = (_CACHED_BYTES // (width * sum(v.type.nbytes for v in held)) for held in (columns, carried))
    return BlockSchedule(
        step,
        tile_rows=height,
        rows=kernel.threshold(max(min(most_rows, 512) // height, 1), 3) * height,
        columns=width,
        depth=min(depth, kernel.threshold(*_DEEPEST)),
    )
