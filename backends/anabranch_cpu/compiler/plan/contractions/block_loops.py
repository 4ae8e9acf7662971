"""Builds the loops that run a contraction in blocks.

    for each block of the grid that is this call's:
        for each stretch of the loop over k:
            pack the column operands, in panels as wide as a register tile
            for each tile's worth of rows:
                run their prologues, if this is the first stretch
                pack their row operands
                for each panel: run the stretch, with the tile's carried values in registers
                run their epilogues, if this is the last stretch

The carried values wait in scratch memory between the stretches. A register tile touches only scratch memory, so one at
a ragged edge runs whole, and what it computes beyond the edge is never used.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.cache_blocking import lane_strides
from anabranch_cpu.compiler.plan.contractions.block_shape import choose_blocks
from anabranch_cpu.compiler.plan.contractions.contraction import LEAST_DEPTH, Contraction, find_contraction
from anabranch_cpu.compiler.plan.counted_loops import counted_loop, strip_count, strip_mined
from anabranch_cpu.compiler.plan_ir import PACKED, BlockSchedule, ItemSchedule
from anabranch_cpu.processors import Processor

_LEAST_ROWS = 3, 2
"""The fewest rows of a grid for which packing pays."""
_USUAL_BLOCKS, _FEWEST_BLOCKS = 32, 4
"""How many blocks the threads get to share, and how many if so many would each be under `_PAYING_ROWS` high."""
_PAYING_ROWS = 64
_FLOORDIV, _MOD = ir.Opcode.FLOORDIV, ir.Opcode.MOD

Range = tuple[ir.Value, ir.Value]


def block_if_contraction(
    b: codegen.Simplifier, processor: Processor, begin: ir.Value, end: ir.Value, otherwise: Callable[[], None]
) -> None:
    """Builds the code for the units `begin <= n < end`: in blocks where that is right and pays, or else `otherwise`."""
    kernel = b.kernel
    contraction = find_contraction(kernel)
    shape = contraction and choose_blocks(kernel, contraction, processor)
    if not contraction or not shape:
        otherwise()
        return
    is_safe, start, depth, *extents = b.splice(contraction.launch)
    pays = b.and_(b.ge(depth, kernel.threshold(*LEAST_DEPTH)), b.ge(extents[-2], kernel.threshold(*_LEAST_ROWS)))

    def in_blocks() -> None:
        _share(b, shape, extents, (begin, end), _BlockBuilder(b, contraction, shape, start, b.max(depth, 1)).build)

    b.if_(b.and_(is_safe, pays), in_blocks, otherwise)


def _share(
    b: codegen.Simplifier,
    shape: BlockSchedule,
    extents: Sequence[ir.Value],
    units: Range,
    build: Callable[[Range, Range], None],
) -> None:
    """Builds the loop over the blocks that a range of units stands for. `build` gets the rows and columns of each.

    Threads take ranges that are too short to pay for packing. So the grid is cut into blocks in a way that all calls
    agree on, the blocks are spread evenly over the units, and a call runs those that fall on its own.
    """
    *outer, rows, columns = extents
    strips_of_plane = strip_count(b, columns, shape.columns)
    strips = functools.reduce(b.mul, outer, strips_of_plane)
    usual, fewest = (strip_count(b, b.mul(strips, rows), count) for count in (_USUAL_BLOCKS, _FEWEST_BLOCKS))
    wanted = b.max(b.min(b.max(usual, b.min(fewest, _PAYING_ROWS)), shape.rows), 1)
    even = strip_count(b, rows, strip_count(b, rows, wanted))
    height = b.max(b.mul(strip_count(b, even, shape.tile_rows), shape.tile_rows), 1)
    bands = strip_count(b, rows, height)
    blocks = b.max(b.mul(strips, bands), 1)
    spacing = b.max(b.op(_FLOORDIV, functools.reduce(b.mul, b.kernel.grid), blocks), 1)
    first, stop = (b.min(strip_count(b, unit, spacing), blocks) for unit in units)

    def run_next(block: ir.Value) -> list[ir.Value]:
        strip, band = b.op(_FLOORDIV, block, bands), b.op(_MOD, block, bands)
        # Blocks that lie one below the other share their column operands, so as many as fit run as one.
        count = b.min(b.min(b.sub(stop, block), b.sub(bands, band)), b.op(_FLOORDIV, shape.rows, height))
        if outer:
            b.new[b.kernel.index[0]] = _within(b, b.op(_FLOORDIV, strip, strips_of_plane), outer[0])
        top = _within(b, b.mul(band, height), rows)
        left = _within(b, b.mul(b.op(_MOD, strip, strips_of_plane), shape.columns), columns)
        build((top, b.min(b.add(top, b.mul(count, height)), rows)), (left, b.min(b.add(left, shape.columns), columns)))
        return [b.add(block, count)]

    b.while_(lambda block: b.lt(block, stop), run_next, [first])


def _within(b: ir.Builder, coordinate: ir.Value, extent: ir.Value) -> ir.Value:
    """Returns a coordinate as it is, and tells the range analysis what it cannot see."""
    return b.max(b.min(coordinate, b.sub(extent, 1)), 0)


class _BlockBuilder:
    """Builds the code for one block of the grid. The contraction's loop has `depth` iterations, from `start`."""

    def __init__(
        self, b: codegen.Simplifier, contraction: Contraction, shape: BlockSchedule, start: ir.Value, depth: ir.Value
    ) -> None:
        self.b = b
        self.contraction = contraction
        self.shape = shape
        self.start = start
        self.depth = depth
        self.row, self.column = b.kernel.index[-2:]
        self.counter = contraction.loop.counter
        self.vector = ItemSchedule(shape.step.lanes, masked=True)
        self.carried = self._allocate(contraction.loop.carried, shape.rows * shape.columns, "carried")
        """For each carried variable, its values by row and column."""
        self.rows = self._allocate(contraction.row_operands.yields, shape.tile_rows * shape.depth, PACKED)
        """For each row operand, its values by row and iteration."""
        self.panels = self._allocate(contraction.column_operands.yields, shape.depth * shape.columns, PACKED)
        """For each column operand, its values by panel, iteration and column."""

    def _allocate(self, values: Sequence[ir.Value], size: int, name: str) -> list[ir.Memory]:
        return [self.b.allocate(ir.Space.SHARED, value.type, size, name) for value in values]

    def build(self, rows: Range, columns: Range) -> None:
        b, shape, zero = self.b, self.shape, ir.Const(0, ir.Type.I64)
        panel_count = strip_count(b, b.sub(columns[1], columns[0]), shape.step.items)
        # With one stretch, the carried values of all rows can take turns in one place, which stays in the L1 cache.
        pitch = b.select(b.gt(self.depth, shape.depth), ir.Const(shape.columns, ir.Type.I64), 0)
        self._clear_edges(rows, columns, panel_count, pitch)
        with strip_mined(b, zero, self.depth, shape.depth, shape) as stretch:
            self._pack_columns(columns, stretch)
            with strip_mined(b, *rows, shape.tile_rows) as tile_rows:
                place = b.mul(b.sub(tile_rows[0], rows[0]), pitch)
                b.if_(b.eq(stretch[0], 0), lambda: self._each_item(tile_rows, columns, place, self._begin_item))
                self._pack_rows(tile_rows, stretch)
                with counted_loop(b, 0, panel_count) as panel:
                    self._run_tile(b.add(place, b.mul(panel, shape.step.items)), panel, stretch)
                b.if_(b.eq(stretch[1], self.depth), lambda: self._each_item(tile_rows, columns, place, self._end_item))

    def _clear_edges(self, rows: Range, columns: Range, panel_count: ir.Value, pitch: ir.Value) -> None:
        """Builds code that zeroes what ragged tiles read beyond the edge, since subnormal leftovers would be slow."""
        b, shape = self.b, self.shape
        height, width = (b.sub(high, low) for low, high in (rows, columns))
        last_tile = b.mul(b.sub(strip_count(b, height, shape.tile_rows), 1), shape.tile_rows)
        last_panel = b.mul(b.sub(panel_count, 1), shape.step.items * shape.depth)
        is_ragged = b.or_(b.ne(b.op(_MOD, height, shape.tile_rows), 0), b.ne(b.op(_MOD, width, shape.step.items), 0))
        areas = (
            (self.carried, 0, b.add(b.mul(last_tile, pitch), shape.tile_rows * shape.columns)),
            (self.rows, 0, shape.tile_rows * shape.depth),
            (self.panels, last_panel, b.add(last_panel, b.mul(b.min(self.depth, shape.depth), shape.step.items))),
        )

        def clear() -> None:
            for memories, first, stop in areas:
                with counted_loop(b, first, stop, self.vector._replace(is_main=False)) as index:
                    for memory in memories:
                        b.store(memory, index, 0)

        b.if_(is_ragged, clear)

    def _each_item(self, rows: Range, columns: Range, place: ir.Value, build: Callable[[ir.Value], None]) -> None:
        """Builds the loops over the items of some rows. `build` gets the place of an item's carried values."""
        b = self.b
        with counted_loop(b, *rows) as row:
            row_place = b.add(place, b.sub(b.mul(b.sub(row, rows[0]), self.shape.columns), columns[0]))
            with counted_loop(b, *columns, self.vector) as column:
                b.bind([self.row, self.column], [row, column])
                build(b.add(row_place, column))

    def _begin_item(self, place: ir.Value) -> None:
        for memory, value in zip(self.carried, self.b.splice(self.contraction.prologue), strict=True):
            self.b.store(memory, place, value)

    def _end_item(self, place: ir.Value) -> None:
        self.b.bind(self.contraction.loop.results, [self.b.load(memory, place) for memory in self.carried])
        self.b.splice(self.contraction.epilogue)

    def _pack_columns(self, columns: Range, stretch: Range) -> None:
        b, shape, operands = self.b, self.shape, self.contraction.column_operands

        def pack(is_main: bool) -> None:
            with (
                strip_mined(b, *columns, shape.step.items) as (left, right),
                counted_loop(b, left, right, shape.step._replace(masked=True, is_main=is_main)) as column,
                counted_loop(b, 0, b.sub(stretch[1], stretch[0])) as iteration,
            ):
                b.new[self.column] = column
                self._enter_iteration(stretch, iteration)
                line = b.add(b.mul(b.sub(left, columns[0]), shape.depth), b.mul(iteration, shape.step.items))
                self._store_operands(operands, self.panels, b.add(b.sub(line, left), column))

        self._for_each_layout(operands, self.column, self.counter, pack)

    def _pack_rows(self, rows: Range, stretch: Range) -> None:
        b, operands = self.b, self.contraction.row_operands

        def pack(is_main: bool) -> None:
            with (
                counted_loop(b, 0, b.sub(stretch[1], stretch[0]), self.vector._replace(is_main=is_main)) as iteration,
                counted_loop(b, *rows) as row,
            ):
                b.new[self.row] = row
                self._enter_iteration(stretch, iteration)
                self._store_operands(
                    operands, self.rows, b.add(b.mul(b.sub(row, rows[0]), self.shape.depth), iteration)
                )

        self._for_each_layout(operands, self.counter, self.row, pack)

    def _for_each_layout(
        self, operands: ir.Region, lanes: ir.Value, walked: ir.Value, pack: Callable[[bool], None]
    ) -> None:
        """Builds the packing of operands, and a version for transposed views, whose strides only the launch knows.

        If their stride along the inner loop is 1, the pass "tile-row-walks" can transpose where it would have gathered.
        """
        b, (across, along) = self.b, (codegen.Uniformity(operands, {axis: 1}) for axis in (lanes, walked))
        gathers = [s for s in operands.statements if isinstance(s, ir.Load) and across.stride(s.index) is None]
        strides = list(dict.fromkeys(stride for load in gathers for stride in lane_strides(load.index, along)))
        if not strides:
            pack(True)
            return

        def transposed() -> None:
            b.new.update(dict.fromkeys(strides, ir.Const(1, ir.Type.I64)))
            pack(True)
            b.bind(strides, strides)

        b.if_(functools.reduce(b.and_, (b.eq(stride, 1) for stride in strides)), transposed, lambda: pack(False))

    def _enter_iteration(self, stretch: Range, iteration: ir.Value) -> None:
        b = self.b
        b.new[self.counter] = b.convert(b.add(b.add(self.start, stretch[0]), iteration), self.counter.type)

    def _store_operands(self, operands: ir.Region, memories: Sequence[ir.Memory], index: ir.Value) -> None:
        for memory, old, new in zip(memories, operands.yields, self.b.splice(operands), strict=True):
            self.b.store(memory, index, new).where = old.where if isinstance(old, ir.Statement) else None

    def _run_tile(self, place: ir.Value, panel: ir.Value, stretch: Range) -> None:
        """Builds one register tile: the loop over a stretch, with the core unrolled for several rows and jammed."""
        b, shape, contraction = self.b, self.shape, self.contraction
        count = len(self.carried)

        def run_iteration(lane: ir.Value, iteration: ir.Value, *carried: ir.Value) -> list[ir.Value]:
            self._enter_iteration(stretch, iteration)
            b.splice(contraction.common)
            index = b.add(b.mul(b.add(b.mul(panel, shape.depth), iteration), shape.step.items), lane)
            b.bind(contraction.column_operands.yields, [b.load(memory, index) for memory in self.panels])
            following: list[ir.Value] = []
            for row in range(shape.tile_rows):
                index = b.add(iteration, row * shape.depth)
                b.bind(contraction.row_operands.yields, [b.load(memory, index) for memory in self.rows])
                b.bind(contraction.loop.carried, carried[row * count : (row + 1) * count])
                following += b.splice(contraction.core)
            return following

        with counted_loop(b, 0, shape.step.items, shape.step) as lane:
            indices = [b.add(b.add(place, lane), row * shape.columns) for row in range(shape.tile_rows)]
            elements = [(memory, index) for index, memory in itertools.product(indices, self.carried)]
            inits = [b.load(*element) for element in elements]
            results = b.for_(0, b.sub(stretch[1], stretch[0]), functools.partial(run_iteration, lane), inits)
            for element, result in zip(elements, results, strict=True):
                b.store(*element, result)
