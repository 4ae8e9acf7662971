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
_WITHOUT_MASKS = 3
"""How many times as many it takes on a processor that has no masked loads and stores to pack with."""
_LEAST_IF_SLOW = 3
"""The same, where the code without blocks would gather, transpose, or store in each iteration."""
_LEAST_LIFTED_COLUMNS = 8
"""The shortest loop over columns that fills vectors better than the kernel's own items do."""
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
    """A contraction, the sizes of its blocks, and the least sizes of a launch that runs in them."""

    contraction: Contraction
    shape: BlockSchedule
    least_depth: int
    least_rows: int
    least_columns: int

    def build(self, b: codegen.Simplifier, begin: ir.Value, end: ir.Value, otherwise: Callable[[], None]) -> None:
        """Builds the code for the units `begin <= n < end`. A launch that is unfit for blocks runs `otherwise`."""
        is_safe, start, depth, *extents = b.splice(self.contraction.launch)

        def in_blocks() -> None:
            block = BlockBuilder(b, self.contraction, self.shape, Interval(start, b.max(depth, 1)))
            for_each_block(b, self.shape, extents, (begin, end), block.build)

        pays = b.and_(b.ge(depth, self.least_depth), b.ge(extents[-2], self.least_rows))
        pays = b.and_(pays, b.ge(extents[-1], self.least_columns))
        b.if_(b.and_(is_safe, pays), in_blocks, otherwise)


def choose_blocking(kernel: ir.Kernel, processor: Processor) -> Blocking | None:
    """Returns how to run a kernel in blocks, or None if it is no contraction or would not gain."""
    contraction = find_contraction(kernel)
    if not contraction or not (shape := _choose_shape(kernel, contraction, processor)):
        return None
    operands, count = contraction.column_operands, trip_count(contraction.loop)
    along = codegen.Uniformity(operands, {contraction.axes[-1]: 1})
    scale = 1 if processor.has_masked_memory else _WITHOUT_MASKS
    depth, rows = (kernel.threshold(scale * usual, low) for usual, low in (_LEAST_DEPTH, _LEAST_ROWS))
    if any(isinstance(s, ir.Load) and not has_small_stride(s, along.stride(s.index)) for s in operands.walk()):
        depth = rows = _LEAST_IF_SLOW
    if len(contraction.axes) > kernel.ndim:
        return Blocking(contraction, shape, _LEAST_IF_SLOW, rows, _LEAST_LIFTED_COLUMNS)
    return Blocking(contraction, shape, depth, rows, 1) if count is None or count >= depth else None


def _most(extent: ir.Value) -> int:
    return extent.bounds[1] if extent.bounds else ir.NARROW_LIMIT


def _choose_shape(kernel: ir.Kernel, contraction: Contraction, processor: Processor) -> BlockSchedule | None:
    """Returns the sizes that need the fewest loads for each item, or None if the core is too large to gain by any."""
    operations = [statement for statement in contraction.core.walk() if isinstance(statement, ir.Op)]
    rows, columns = contraction.row_operands.yields, contraction.column_operands.yields
    carried, size = contraction.loop.carried, sum(25 if op.opcode in ir.MATHS else 1 for op in operations)
    widest = max(4, *(value.type.nbytes for value in (*carried, *columns, *operations)))
    lanes, longest_row = processor.vector_bytes // widest, _most(contraction.launch.yields[-1])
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
