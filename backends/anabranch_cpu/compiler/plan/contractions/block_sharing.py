"""Shares the blocks of a contraction's grid among the threads.

A thread takes ranges of units that are too short to pay for packing. So the grid is cut into blocks in a way that all
calls agree on, the blocks are spread evenly over the units, and each call runs those that fall on its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.counted_loops import strip_count
from anabranch_cpu.compiler.plan_ir import BlockSchedule

_USUAL_BLOCKS, _FEWEST_BLOCKS = 32, 4
"""How many blocks the threads get to share, and how many if so many would each be under `_PAYING_ROWS` high."""
_PAYING_ROWS = 64


class Interval(NamedTuple):
    """Consecutive rows, columns or iterations."""

    first: ir.Value
    length: ir.Value


def for_each_block(
    b: codegen.Simplifier,
    shape: BlockSchedule,
    extents: Sequence[ir.Value],
    units: tuple[ir.Value, ir.Value],
    build: Callable[[Interval, Interval], None],
) -> None:
    """Builds the loop over the blocks that a range of units stands for. `build` gets the rows and columns of each.

    A *strip* is the blocks that lie one below the other, and a *band* is a place in a strip.
    """

    def quotient(dividend: ir.Value | int, divisor: ir.Value) -> ir.Value:
        return b.op(ir.Opcode.QUOT, dividend, divisor)

    *planes, rows, columns = extents
    strips_of_plane = strip_count(b, columns, shape.columns)
    strips = functools.reduce(b.mul, planes, strips_of_plane)
    usual, fewest = (strip_count(b, b.mul(strips, rows), count) for count in (_USUAL_BLOCKS, _FEWEST_BLOCKS))
    wanted = b.min(b.max(usual, b.min(fewest, _PAYING_ROWS)), shape.rows)
    even = strip_count(b, rows, strip_count(b, rows, wanted))
    height = b.mul(strip_count(b, even, shape.tile_rows), shape.tile_rows)
    bands = strip_count(b, rows, height)
    blocks = b.mul(strips, bands)
    per_unit = columns if len(extents) > b.kernel.ndim else ir.Const(1, ir.Type.I64)
    spacing = quotient(functools.reduce(b.mul, b.kernel.grid, per_unit), blocks)
    first, stop = (b.min(strip_count(b, b.mul(unit, per_unit), spacing), blocks) for unit in units)

    def interval(start: ir.Value, length: ir.Value | int, extent: ir.Value) -> Interval:
        # The clamps of the start change nothing, and tell the range analysis what it cannot see.
        start = b.max(b.min(start, b.sub(extent, 1)), 0)
        return Interval(start, b.min(b.sub(extent, start), length))

    def run_next(block: ir.Value) -> list[ir.Value]:
        strip = quotient(block, bands)
        band = b.sub(block, b.mul(strip, bands))
        # The blocks of a strip share their column operands, so as many as fit run as one.
        count = b.min(b.min(b.sub(stop, block), b.sub(bands, band)), quotient(shape.rows, height))
        if planes:
            plane = quotient(strip, strips_of_plane)
            strip = b.sub(strip, b.mul(plane, strips_of_plane))
            b.new[b.kernel.index[0]] = interval(plane, 1, planes[0]).first
        build(
            interval(b.mul(band, height), b.mul(count, height), rows),
            interval(b.mul(strip, shape.columns), shape.columns, columns),
        )
        return [b.add(block, count)]

    b.while_(lambda block: b.lt(block, stop), run_next, [first])
