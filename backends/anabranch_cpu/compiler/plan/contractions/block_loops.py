"""Builds the loops that run one block of a contraction.

    for each stretch of the loop over k:
        pack the column operands, in panels as wide as a register tile
        for each tile's worth of rows:
            run their prologues, if this is the first stretch
            pack their row operands, unless they are just consecutive elements
            for each panel: run the stretch, with the tile's carried values in registers
            run their epilogues, if this is the last stretch

The carried values wait in scratch memory between the stretches. A register tile writes only scratch memory, so one at
a ragged edge runs whole, and what it computes beyond the edge is never used.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.cache_blocking import lane_strides
from anabranch_cpu.compiler.plan.contractions.block_sharing import Interval
from anabranch_cpu.compiler.plan.contractions.contraction import Contraction
from anabranch_cpu.compiler.plan.counted_loops import counted_loop, strip_count
from anabranch_cpu.compiler.plan_ir import PACKED, BlockSchedule, ItemSchedule


def _are_read_in_order(operands: ir.Region, counter: ir.Value) -> bool:
    """Whether each operand is the next element of a row in each iteration, which packing could not improve on."""
    along = codegen.Uniformity(operands, {counter: 1})
    return all(
        isinstance(load, ir.Load) and load.memory.element.bits >= 32 and along.stride(load.index) == 1
        for load in operands.yields
    )


class BlockBuilder:
    """Builds the code for one block of the grid. `iterations` are those of the contraction's loop."""

    def __init__(
        self, b: codegen.Simplifier, contraction: Contraction, shape: BlockSchedule, iterations: Interval
    ) -> None:
        self.b = b
        self.contraction = contraction
        self.shape = shape
        self.iterations = iterations
        self.row, self.column = contraction.axes[-2:]
        self.counter = contraction.loop.counter
        self.carried = self._allocate(contraction.loop.carried, shape.rows * shape.columns, "carried")
        """For each carried variable, its values by row and column."""
        packed = () if _are_read_in_order(contraction.row_operands, self.counter) else contraction.row_operands.yields
        self.packed_rows = self._allocate(packed, shape.tile_rows * shape.depth, PACKED)
        """For each row operand, its values by row and iteration, unless the tiles read them where they are."""
        self.panels = self._allocate(contraction.column_operands.yields, shape.depth * shape.columns, PACKED)
        """For each column operand, its values by panel, iteration and column."""

    def _allocate(self, values: Sequence[ir.Value], size: int, name: str) -> list[ir.Memory]:
        size += -size % self.shape.step.lanes  # It is cleared in whole vectors.
        return [self.b.allocate(ir.Space.SHARED, value.type, size, name) for value in values]

    def build(self, rows: Interval, columns: Interval) -> None:
        b, shape, depth = self.b, self.shape, self.iterations.length
        # With one stretch, the carried values of all rows can take turns in one place, which stays in the L1 cache.
        pitch = b.select(b.gt(depth, shape.depth), ir.Const(shape.columns, ir.Type.I64), 0)
        self._clear_edges(rows, columns, pitch)
        with self._pieces(self.iterations, shape.depth, shape) as (done, stretch):
            self._pack_columns(columns, stretch)
            with self._pieces(rows, shape.tile_rows) as (above, tile_rows):
                place, is_last = b.mul(above, pitch), b.ge(b.add(done, shape.depth), depth)
                b.if_(b.eq(done, 0), lambda: self._each_item(tile_rows, columns, place, self._begin_item))
                if self.packed_rows:
                    self._pack_rows(tile_rows, stretch)
                with self._pieces(columns, shape.step.items) as (left, _):
                    self._run_tile(b.add(place, left), b.mul(left, shape.depth), tile_rows, stretch)
                b.if_(is_last, lambda: self._each_item(tile_rows, columns, place, self._end_item))
        b.current.statements[-1].where = self.contraction.column_loop

    @contextmanager
    def _pieces(self, whole: Interval, length: int, schedule: object = None) -> Iterator[tuple[ir.Value, Interval]]:
        """Builds a loop over an interval in pieces of `length`, and yields each with its distance from the first."""
        b = self.b
        with counted_loop(b, 0, strip_count(b, whole.length, length), schedule) as number:
            distance = b.mul(number, length)
            yield distance, Interval(b.add(whole.first, distance), b.min(b.sub(whole.length, distance), length))

    @contextmanager
    def _each(self, variable: ir.Value, values: Interval, schedule: object = None) -> Iterator[ir.Value]:
        """Builds a loop that gives a coordinate or the counter each of some values, and yields how many came before."""
        with counted_loop(self.b, 0, values.length, schedule) as number:
            self.b.new[variable] = self.b.convert(self.b.add(values.first, number), variable.type)
            yield number

    def _clear_edges(self, rows: Interval, columns: Interval, pitch: ir.Value) -> None:
        """Builds code that zeroes what ragged tiles read beyond the edge, since subnormal leftovers would be slow."""
        b, shape, lanes = self.b, self.shape, self.shape.step.lanes
        odd_rows = b.op(ir.Opcode.REM, rows.length, shape.tile_rows)
        odd_columns = b.op(ir.Opcode.REM, columns.length, shape.step.items)
        last_rows = b.mul(b.sub(rows.length, odd_rows), pitch)
        last_panel = b.mul(b.sub(columns.length, odd_columns), shape.depth)

        def clear(memories: Sequence[ir.Memory], first: ir.Value | int, stop: ir.Value | None = None) -> None:
            for memory in memories:
                end = memory.size if stop is None else b.min(stop, memory.size)
                with counted_loop(b, first, end, ItemSchedule(lanes, is_main=False)) as index:
                    b.store(memory, index, 0)

        def clear_all() -> None:
            clear(self.carried, 0, b.add(last_rows, shape.tile_rows * shape.columns))
            clear(self.packed_rows, 0)
            depth = b.min(self.iterations.length, shape.depth)
            clear(self.panels, last_panel, b.add(last_panel, b.mul(depth, shape.step.items)))

        b.if_(b.ne(b.or_(odd_rows, odd_columns), 0), clear_all)

    def _each_item(self, rows: Interval, columns: Interval, place: ir.Value, build: Callable[[ir.Value], None]) -> None:
        """Builds the loops over the items of some rows. `build` gets the place of an item's carried values."""
        b, vector = self.b, ItemSchedule(self.shape.step.lanes, masked=True)
        with self._each(self.row, rows) as row, self._each(self.column, columns, vector) as column:
            build(b.add(b.add(place, b.mul(row, self.shape.columns)), column))

    def _begin_item(self, place: ir.Value) -> None:
        for memory, value in zip(self.carried, self.b.splice(self.contraction.prologue), strict=True):
            self.b.store(memory, place, value)

    def _end_item(self, place: ir.Value) -> None:
        self.b.bind(self.contraction.loop.results, [self.b.load(memory, place) for memory in self.carried])
        self.b.splice(self.contraction.epilogue)

    def _pack_columns(self, columns: Interval, stretch: Interval) -> None:
        b, shape, operands = self.b, self.shape, self.contraction.column_operands

        def pack(vector: ItemSchedule) -> None:
            with (
                self._pieces(columns, shape.step.items) as (left, panel),
                self._each(self.column, panel, vector) as column,
                self._each(self.counter, stretch) as iteration,
            ):
                line = b.add(b.mul(left, shape.depth), b.mul(iteration, shape.step.items))
                self._store_operands(operands, self.panels, b.add(line, column))

        self._for_each_layout(operands, self.column, self.counter, shape.step.parts, pack)

    def _pack_rows(self, rows: Interval, stretch: Interval) -> None:
        b, operands = self.b, self.contraction.row_operands

        def pack(vector: ItemSchedule) -> None:
            with self._each(self.counter, stretch, vector) as iteration, self._each(self.row, rows) as row:
                self._store_operands(operands, self.packed_rows, b.add(b.mul(row, self.shape.depth), iteration))

        self._for_each_layout(operands, self.counter, self.row, 1, pack)

    def _for_each_layout(
        self, operands: ir.Region, lanes: ir.Value, walked: ir.Value, parts: int, pack: Callable[[ItemSchedule], None]
    ) -> None:
        """Builds the packing of operands, and a version for transposed views, whose strides only the launch knows.

        If their stride along the inner loop is 1, the pass "tile-row-walks" can transpose where it would have gathered.
        """
        b, (across, along) = self.b, (codegen.Uniformity(operands, {axis: 1}) for axis in (lanes, walked))
        gathers = [s for s in operands.statements if isinstance(s, ir.Load) and across.stride(s.index) is None]
        vector = ItemSchedule(self.shape.step.lanes, 1 if gathers else parts, masked=True)
        strides = list(dict.fromkeys(stride for load in gathers for stride in lane_strides(load.index, along)))

        def transposed() -> None:
            b.new.update(dict.fromkeys(strides, ir.Const(1, ir.Type.I64)))
            pack(vector)
            b.bind(strides, strides)

        always: ir.Value = ir.Const(True, ir.Type.BOOL)
        is_transposed = functools.reduce(b.and_, (b.eq(stride, 1) for stride in strides), always)
        b.if_(is_transposed, transposed, lambda: pack(ItemSchedule(is_main=False)))

    def _store_operands(self, operands: ir.Region, memories: Sequence[ir.Memory], index: ir.Value) -> None:
        for memory, old, new in zip(memories, operands.yields, self.b.splice(operands), strict=True):
            self.b.store(memory, index, new).where = old.where if isinstance(old, ir.Statement) else None

    def _run_tile(self, place: ir.Value, panel: ir.Value, rows: Interval, stretch: Interval) -> None:
        """Builds one register tile: the loop over a stretch, with the core unrolled for several rows and jammed."""
        b, shape, contraction = self.b, self.shape, self.contraction
        count = len(self.carried)

        def run_iteration(lane: ir.Value, iteration: ir.Value, *carried: ir.Value) -> list[ir.Value]:
            b.new[self.counter] = b.convert(b.add(stretch.first, iteration), self.counter.type)
            b.splice(contraction.common)
            index = b.add(b.add(panel, lane), b.mul(iteration, shape.step.items))
            b.bind(contraction.column_operands.yields, [b.load(memory, index) for memory in self.panels])
            following: list[ir.Value] = []
            for row in range(shape.tile_rows):
                if self.packed_rows:
                    index = b.add(iteration, row * shape.depth)
                    b.bind(contraction.row_operands.yields, [b.load(memory, index) for memory in self.packed_rows])
                else:  # A row beyond the edge repeats the last.
                    b.new[self.row] = b.add(rows.first, b.min(b.sub(rows.length, 1), row)) if row else rows.first
                    b.splice(contraction.row_operands)
                b.bind(contraction.loop.carried, carried[row * count : (row + 1) * count])
                following += b.splice(contraction.core)
            return following

        with counted_loop(b, 0, shape.step.items, shape.step) as lane:
            indices = [b.add(b.add(place, lane), row * shape.columns) for row in range(shape.tile_rows)]
            elements = [(memory, index) for index, memory in itertools.product(indices, self.carried)]
            inits = [b.load(*element) for element in elements]
            results = b.for_(0, stretch.length, functools.partial(run_iteration, lane), inits)
            for element, result in zip(elements, results, strict=True):
                b.store(*element, result)
