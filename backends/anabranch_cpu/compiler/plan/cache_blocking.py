"""Cache blocking, for kernels that go down a column as their items go along a row, as in `a[j, i]`.

The same holds for `a[i, j]` of a transposed `a`. Each item of a row then touches another cache line, which the next
rows will want again. So the grid is walked in blocks that are small enough for those lines to stay in the nearest
cache.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

from anabranch.spi import codegen, ir

BLOCK_ROWS = 64, 3
_BLOCK_COLUMNS = 256, 40
_LINE_BYTES = 64, 8


def block_columns(b: ir.Builder, kernel: ir.Kernel, width: ir.Value) -> ir.Value | None:
    """Returns the width of a block, as a value computed at the launch, or None if whole rows are always best."""
    if len(kernel.index) < 2:
        return None
    along, down = (codegen.Uniformity(kernel.body, {coordinate: 1}) for coordinate in kernel.index[:-3:-1])
    strides = {
        (stride, access.memory.element.nbytes): None
        for access in kernel.body.walk()
        if isinstance(access, ir.Access) and not down.is_uniform(access.index)
        for stride in lane_strides(access.index, along)
    }
    line = kernel.threshold(*_LINE_BYTES)
    for access in (each for each in kernel.body.walk() if isinstance(each, ir.Access)):  # Strides may be compiled in.
        across, below = (abs(way.stride(access.index) or 0) * access.memory.element.nbytes for way in (along, down))
        if 0 < below < line < across:
            return ir.Const(kernel.threshold(*_BLOCK_COLUMNS), width.type)
    if not strides:
        return None
    crosses_lines = functools.reduce(b.or_, (b.gt(b.abs(stride), line // size) for stride, size in strides))
    return b.select(crosses_lines, kernel.threshold(*_BLOCK_COLUMNS), b.max(width, 1))


def lane_strides(index: ir.Value, along: codegen.Uniformity) -> Iterator[ir.Value]:
    """Yields the parameters by which a term of the index grows from each item to the next."""
    pending, seen = [index], set[ir.Value]()
    while pending:
        term = pending.pop()
        if not isinstance(term, ir.Op) or term in seen or along.stride(term) is not None:
            continue
        seen.add(term)
        if term.opcode is ir.Opcode.ADD:
            pending += term.args
        elif term.opcode is ir.Opcode.MUL:
            for factor, other in zip(term.args, reversed(term.args), strict=True):
                if isinstance(factor, ir.Field) and along.stride(other):
                    yield factor
