"""Decides whether a kernel runs in blocks, and chooses their sizes from the registers and the usual sizes of caches."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.contractions.block_loops import BlockBuilder
from anabranch_cpu.compiler.plan.contractions.block_sharing import Interval, for_each_block
from anabranch_cpu.compiler.plan.contractions.contraction import Contraction, find_contraction
from anabranch_cpu.compiler.plan_ir import BlockSchedule, ItemSchedule, has_small_stride, trip_count
from anabranch_cpu.processors import Processor

_LEAST_DEPTH, _LEAST_ROWS = (20, 3), (5, 2)
"""The fewest iterations and rows for which blocking pays."""
_LEAST_IF_STRIDED = 3
"""The same for both, if a row of items would otherwise gather or transpose its column operands."""
_LEAST_COLUMNS = 4
"""The shortest row, of a length that is compiled in, that is not better merged with the rows below it."""
_CACHED_BYTES = 256 << 10
"""The size of the packed column operands, and of the carried values of a block. Both should stay in the L2 cache."""
_STRIP_BYTES = 1024
"""The width of a block, in bytes of the widest type."""
_DEEPEST = 256, 5
_HIGHEST = 512, 9
_HIGHEST_TILE = 8, 3
_MOST_OPERATIONS = 240
"""The most vector operations in one iteration of a register tile."""
_WORKING_REGISTERS = 2


class Blocking(NamedTuple):
    """A contraction, the sizes of its blocks, and the fewest iterations and rows that a launch in blocks has."""

    contraction: Contraction
    shape: BlockSchedule
    least_depth: int
    least_rows: int

    def build(self, b: codegen.Simplifier, begin: ir.Value, end: ir.Value, otherwise: Callable[[], None]) -> None:
        """Builds the code for the units `begin <= n < end`. A launch that is unfit for blocks runs `otherwise`."""
        is_safe, start, depth, *extents = b.splice(self.contraction.launch)

        def in_blocks() -> None:
            block = BlockBuilder(b, self.contraction, self.shape, Interval(start, b.max(depth, 1)))
            for_each_block(b, self.shape, extents, (begin, end), block.build)

        pays = b.and_(b.ge(depth, self.least_depth), b.ge(extents[-2], self.least_rows))
        b.if_(b.and_(is_safe, pays), in_blocks, otherwise)


def choose_blocking(kernel: ir.Kernel, processor: Processor) -> Blocking | None:
    """Returns how to run a kernel in blocks, or None if it is no contraction or would not gain."""
    contraction = find_contraction(kernel)
    if not contraction or not (shape := _choose_shape(kernel, contraction, processor)):
        return None
    operands, count = contraction.column_operands, trip_count(contraction.loop)
    along = codegen.Uniformity(operands, {kernel.index[-1]: 1})
    if any(isinstance(s, ir.Load) and not has_small_stride(s, along.stride(s.index)) for s in operands.walk()):
        least_depth = least_rows = _LEAST_IF_STRIDED
    else:
        least_depth, least_rows = kernel.threshold(*_LEAST_DEPTH), kernel.threshold(*_LEAST_ROWS)
    return Blocking(contraction, shape, least_depth, least_rows) if count is None or count >= least_depth else None


def _choose_shape(kernel: ir.Kernel, contraction: Contraction, processor: Processor) -> BlockSchedule | None:
    """Returns the sizes that need the fewest loads for each item, or None if the core is too large to gain by any."""
    operations = [statement for statement in contraction.core.walk() if isinstance(statement, ir.Op)]
    rows, columns = contraction.row_operands.yields, contraction.column_operands.yields
    carried, size = contraction.loop.carried, sum(25 if op.opcode in ir.MATHS else 1 for op in operations)
    widest = max(4, *(value.type.nbytes for value in (*carried, *columns, *operations)))
    lanes, longest_row = processor.vector_bytes // widest, (kernel.grid[-1].bounds or (1, ir.NARROW_LIMIT))[1]
    if longest_row < _LEAST_COLUMNS:
        return None
    tiles = []
    for parts in (1, 2, 4):
        free = processor.vector_registers - _WORKING_REGISTERS - parts * len(columns) - (len(rows) - 1)
        most = min(_MOST_OPERATIONS // (parts * max(size, 1)), kernel.threshold(*_HIGHEST_TILE))
        if (height := min(free // (parts * len(carried)), most)) > 1 and parts // 2 * lanes < longest_row:
            tiles.append((height * parts / (height * len(rows) + parts * len(columns)), height, parts))
    if not tiles:
        return None
    _, height, parts = max(tiles)
    width = kernel.threshold(_STRIP_BYTES // widest, 2 * lanes * parts)
    depth, most_rows = (_CACHED_BYTES // (width * sum(v.type.nbytes for v in held)) for held in (columns, carried))
    return BlockSchedule(
        ItemSchedule(lanes, parts, is_main=False),
        tile_rows=height,
        rows=max(min(most_rows, kernel.threshold(*_HIGHEST)) // height, 1) * height,
        columns=width,
        depth=min(depth, kernel.threshold(*_DEEPEST)),
    )
