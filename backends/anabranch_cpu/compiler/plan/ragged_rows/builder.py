"""Builds the blocks of items for a ragged loop, and the usual paths for the items between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.check_elimination.speculation import speculate
from anabranch_cpu.compiler.plan.phases import in_phases
from anabranch_cpu.compiler.plan.ragged_rows.block_body import block_body
from anabranch_cpu.compiler.plan.ragged_rows.ragged_loop import RaggedLoop, find_ragged_loop
from anabranch_cpu.compiler.plan.row_loops import RowBuilder
from anabranch_cpu.compiler.plan_ir import STAGED, ItemSchedule, SpeculativeCheck
from anabranch_cpu.processors import Processor

_BLOCK_ITEMS = 16
_MOST_ITERATIONS = 4096, 100
"""The most iterations of a block, whose staged values then stay in the first-level cache."""
_UNROLLED = 4
"""How many staged values a lane loads at once, as one record."""
_BACKOFF_ITEMS = 64, 20
"""How many items take the usual paths when a block has failed."""
_LARGEST_BODY = 200


def row_builder(b: codegen.Simplifier, body: ir.Region, column: ir.Value, processor: Processor) -> RowBuilder:
    """Returns the builder that suits a kernel's body."""
    may_stage = b.kernel.optimise and processor.has_gather and sum(1 for _ in body.walk()) <= _LARGEST_BODY
    if may_stage and (ragged := find_ragged_loop(block_body(b.kernel, body, column), column)):
        return RaggedRowBuilder(b, body, column, processor, ragged)
    return in_phases(RowBuilder(b, body, column, processor))


class RaggedRowBuilder(RowBuilder):
    """Builds the code for a range of items that each run a `RaggedLoop`."""

    def __init__(
        self, b: codegen.Simplifier, body: ir.Region, column: ir.Value, processor: Processor, ragged: RaggedLoop
    ) -> None:
        loops = [ragged.loop, *(loop for loop in body.walk() if isinstance(loop, ir.For))]
        for op in ir.Region([*loops]).walk():
            if isinstance(op, ir.Op) and op.opcode in (ir.Opcode.ADD, ir.Opcode.SUB):
                op.exact = True  # A staged product cannot be fused with it, and every path must round alike.
        super().__init__(b, body, column, processor)
        self.ragged = ragged
        self.capacity = b.kernel.threshold(*_MOST_ITERATIONS)
        self.lanes = min(cost_model.choose_schedule(body, column, processor, 0).lanes, processor.vector_bytes // 4)
        size = self.capacity + _UNROLLED
        self.memories = [b.allocate(ir.Space.SHARED, value.type, size, STAGED) for value in ragged.staged]

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        b = self.b
        position = ir.Variable(ir.Type.I64, (0, b.facts.bounds(end)[1]))
        with b.inside() as head:
            head.yields = (b.lt(position, end),)
            with b.inside() as turn:
                b.facts.assume(head.yields[0], True)
                count = b.op(ir.Opcode.FLOORDIV, b.sub(end, position), _BLOCK_ITEMS)
                done = self._item_loop(0, count, ItemSchedule(), lambda number: self._block(position, number, end))
                reached = _clamped(b, b.add(position, b.mul(done, _BLOCK_ITEMS)), end)
                stop = b.min(b.add(reached, b.kernel.threshold(*_BACKOFF_ITEMS)), end)
                super().build(reached, stop)
                turn.yields = (stop,)
        b.emit(ir.While([position], [begin], head, turn))

    def _item_loop(
        self, start: ir.Value | int, stop: ir.Value, schedule: ItemSchedule, body: Callable[[ir.Value], object]
    ) -> ir.Value:
        """Builds an item loop, and returns where it stopped."""
        b, start = self.b, ir.as_value(start, ir.Type.I64)
        counter = ir.Variable(ir.Type.I64, (b.facts.bounds(start)[0], b.facts.bounds(stop)[1] - 1))
        with b.inside() as region:
            body(counter)
        region.yields = (counter,)
        loop = ir.For(counter, start, stop, [ir.Variable(ir.Type.I64)], [stop], region, schedule=schedule)
        b.emit(loop).where = self.ragged.loop.where
        return loop.results[0]

    def _whole_loop(
        self, start: ir.Value, stop: ir.Value, schedule: ItemSchedule, body: Callable[[ir.Value], object]
    ) -> None:
        """Builds an item loop within a block, which bails out if that loop does."""
        self.b.emit(SpeculativeCheck(self.b.eq(self._item_loop(start, stop, schedule, body), stop)))

    def _speculatively(self, item: ir.Value, region: ir.Region) -> Sequence[ir.Value]:
        self.b.new[self.column] = item
        return self.b.splice(speculate(self.b.kernel, region))

    def _limits(self, item: ir.Value) -> Sequence[ir.Value]:
        return self._speculatively(item, ir.Region(self.ragged.before, (self.ragged.loop.start, self.ragged.loop.stop)))

    def _block(self, position: ir.Value, number: ir.Value, end: ir.Value) -> None:
        b = self.b
        first = _clamped(b, b.add(position, b.mul(number, _BLOCK_ITEMS)), b.sub(end, _BLOCK_ITEMS))
        last = b.add(first, _BLOCK_ITEMS)
        low, high = self._limits(first)[0], self._limits(b.sub(last, 1))[1]
        most = ir.Type.I64.highest // 2 if b.kernel.wide else ir.NARROW_LIMIT
        b.emit(SpeculativeCheck(b.and_(b.and_(b.le(0, low), b.le(low, high)), b.le(high, most))))
        total = b.sub(high, low)
        b.emit(SpeculativeCheck(b.and_(b.le(self.lanes, total), b.le(total, self.capacity))))

        def check_row(item: ir.Value) -> None:
            start, stop = self._limits(item)
            # The lanes wait for the longest row, which must not be much longer than the rest.
            is_even = b.le(b.sub(stop, start), b.add(b.shr(total, 3), 2 * _BLOCK_ITEMS))
            b.emit(SpeculativeCheck(b.and_(b.and_(b.le(low, start), b.le(start, stop)), is_even)))

        rows = ItemSchedule(self.lanes, _BLOCK_ITEMS // self.lanes)
        self._whole_loop(first, last, rows._replace(is_main=False), check_row)
        flat = ItemSchedule(self.lanes, overlaps=True, is_inner=True)
        self._whole_loop(ir.Const(0, ir.Type.I64), total, flat, lambda place: self._stage(first, low, place))
        for memory in self.memories:  # The last row's record reaches past its end.
            for further in range(_UNROLLED - 1):
                b.store(memory, b.add(total, further), ir.Const(0, memory.element))
        self._whole_loop(first, last, rows, lambda item: self._speculatively(item, self._staged_body(low)))

    def _stage(self, item: ir.Value, low: ir.Value, place: ir.Value) -> None:
        b, ragged = self.b, self.ragged
        b.new[ragged.loop.counter] = b.add(low, place)
        values = self._speculatively(item, ir.Region(ragged.shared, tuple(ragged.staged)))
        for memory, value in zip(self.memories, values, strict=True):
            b.store(memory, place, value)

    def _staged_body(self, low: ir.Value) -> ir.Region:
        """Returns an item's body, with a loop that reads the values which were staged from the counter `low` on."""
        ragged, loop, b = self.ragged, self.ragged.loop, codegen.Rewriter(self.b.kernel)
        b.splice(ir.Region(ragged.before))
        start, stop, *inits = b.get_all(loop.args)
        # The clamps change nothing, and tell the range analysis what it cannot see.
        first, length = (
            _clamped(b, b.convert(b.sub(*ends), ir.Type.I32), self.capacity) for ends in ((start, low), (stop, start))
        )

        def run_record(number: ir.Value, *carried: ir.Value) -> Sequence[ir.Value]:
            done = b.mul(number, _UNROLLED)
            place = b.add(first, done)
            fields = [[b.load(memory, b.add(place, field)) for memory in self.memories] for field in range(_UNROLLED)]
            for field, staged in enumerate(fields):
                counter = b.add(start, b.convert(b.add(done, field), ir.Type.I64))
                b.bind([loop.counter, *ragged.staged, *loop.carried], [counter, *staged, *carried])
                iteration, kept = ir.Region(ragged.rest, loop.body.yields), carried
                runs = b.lt(b.add(done, field), length) if field else ir.Const(True, ir.Type.BOOL)
                carried = b.if_(runs, lambda: b.splice(iteration), lambda: kept)  # noqa: B023
            return carried

        b.where = loop.where
        records = b.op(ir.Opcode.QUOT, b.add(length, _UNROLLED - 1), _UNROLLED)
        b.bind(loop.results, b.for_(0, records, run_record, inits))
        b.splice(ir.Region(ragged.after))
        return b.current


def _clamped(b: ir.Builder, value: ir.Value, most: ir.Value | int) -> ir.Value:
    return b.max(b.min(value, most), 0)
