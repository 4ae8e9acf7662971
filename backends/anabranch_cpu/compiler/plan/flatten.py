"""Merges a short last axis of known length into the one before, so that lanes are not left idle."""

from __future__ import annotations

import dataclasses

from anabranch.spi import codegen, ir


def flatten_short_rows(kernel: ir.Kernel) -> tuple[ir.Kernel, int]:
    """Returns the kernel, with one axis fewer if the grid allows, and the factor for its last extent.

    Packed arrays of the grid's shape then have an index that is affine in the merged coordinate.
    """
    low, width = kernel.grid[-1].bounds or (0, 1)
    if kernel.ndim == 1 or kernel.group is not None or low != width or not kernel.optimise:
        return kernel, 1
    *outer, row, column = kernel.index
    rows = (kernel.grid[-2].bounds or (1, ir.NARROW_LIMIT))[1]
    merged = ir.Coordinate("item", row.axis, row.type, (0, rows * width - 1))
    b = codegen.Simplifier(kernel)
    b.new[row] = b.op(ir.Opcode.FLOORDIV, merged, width)
    b.new[column] = b.op(ir.Opcode.MOD, merged, width)
    b.splice(kernel.body)
    codegen.remove_dead_code(b.current)
    return dataclasses.replace(kernel, body=b.current, index=(*outer, merged)), width
