"""Builds the loops over part of one row, and chooses which path each item takes.

- The *fast path* runs each span of the row's interior, in whole unmasked steps. `check_elimination/` makes it.
- The *general path* runs the edges, and items after a bailout. It is the body as written, in one masked vector.
- The *scalar path* is the general one an item at a time, for short edges where vectors would be slower.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.branch_compaction import (
    LONGEST_COMPACTED_SPAN,
    CostlyBranch,
    Worklist,
    find_costly_branch,
)
from anabranch_cpu.compiler.plan.check_elimination.fast_path import build_fast_path
from anabranch_cpu.compiler.plan.check_elimination.interior import InteriorAnalysis
from anabranch_cpu.compiler.plan.check_elimination.span import Span, SpanConditions
from anabranch_cpu.compiler.plan.check_elimination.speculation import speculate
from anabranch_cpu.compiler.plan.costly_loops import loops_to_keep
from anabranch_cpu.compiler.plan.counted_loops import strip_mined
from anabranch_cpu.compiler.plan.idempotence import is_idempotent
from anabranch_cpu.compiler.plan.inner_loops.choice import LoneItem, walks_memory
from anabranch_cpu.compiler.plan_ir import ItemSchedule
from anabranch_cpu.processors import Processor

_UNROLLED_STATEMENTS = 800
# Each path is another copy of the kernel to compile, so one with more statements than these does without.
_LARGEST_WITH_SCALAR_EDGES = 300, 60
_LARGEST_WITH_COMPACTION = 500, 120
_LARGEST_WITH_FAST_PATH = 1500, 200
_LARGEST_WITH_LANES = 8000, 300
_LANES_MAY_COST = 115, 400
"""The most that vector code may cost, as a percentage of what scalar code is thought to."""
_SHORTEST_INNER_LANES = 16, 4
"""The fewest iterations for which a loop is better as the lanes than the items are."""
_BACKOFF_ITEMS = 128, 5
"""How many items take the general path after a bailout, since their data is likely to be alike."""


class RowBuilder:
    """Builds the code that runs `body` for a range of `column`, the item's coordinate on the last axis."""

    def __init__(
        self, builder: codegen.Simplifier, body: ir.Region, column: ir.Value, processor: Processor, width: int = 0
    ) -> None:
        """Chooses the vector shape. `width` is the length of the row, or 0 if that is not known."""
        self.b = builder
        self.body = body
        self.column = column
        self.processor = processor
        self._speculates = self._has_inner_lanes = False
        self.lone_item: ir.Region | None = None
        """The body for an item that runs by itself, if it has loops that suit that."""
        self._lengths: ir.Region | None = None
        """Code that yields the trip counts of those loops, if those decide whether items run by themselves."""
        self._stages: list[RowBuilder] = []
        self._first = ir.Variable(ir.Type.I64, column.bounds)
        """The first item of the block that is running its stages."""
        self.size = sum(1 for _ in body.walk())
        self.schedule = cost_model.choose_schedule(body, column, processor, width)
        if self._exceeds(_LARGEST_WITH_LANES):
            self.schedule = ItemSchedule()
        elif self._scalar_is_faster(body) or self._walks_memory(body):
            # The fast path may have far fewer gathers, so its cost decides.
            self._choose_lanes(self.trial_fast_path())

    def trial_fast_path(self) -> ir.Region:
        """Returns a fast path that serves only to be costed."""
        with self.b.inside():
            fast, _ = self._interior(*(ir.Variable(ir.Type.I64, self.column.bounds) for _ in range(3)))
        return speculate(self.b.kernel, fast)

    @property
    def has_plain_paths(self) -> bool:
        """Whether there is a fast path, and no loop of the body is the lanes on any path."""
        return not (self._stages or self.lone_item or self._exceeds(_LARGEST_WITH_FAST_PATH))

    def _choose_lanes(self, fast: ir.Region) -> None:
        """Chooses between the items, inner loops and nothing as the lanes."""
        b, lanes = self.b, self.schedule.lanes
        is_scalar = self._scalar_is_faster(self.body) and self._scalar_is_faster(fast)
        if self._walks_memory(fast):
            lone = LoneItem(b.kernel, self.body, self.processor)
            if stages := lone.stages(b, self.column, self._first):
                self._stages = [RowBuilder(b, stage, self.column, self.processor) for stage in stages]
                self.schedule = max((stage.schedule for stage in self._stages), key=lambda schedule: schedule.items)
                return
            cycles = cost_model.vector_cycles(fast, self.column, lanes, self.processor) / lanes
            self._has_inner_lanes = bool(lone.loops) and (is_scalar or lone.cycles < cycles)
            if self._has_inner_lanes or not is_scalar:
                self.lone_item = lone.build(b.memories)
            self._lengths = lone.lengths_in_doubt(fast, self.column) if self._has_inner_lanes else None
            self._has_inner_lanes &= self._lengths is None
        if is_scalar or self._has_inner_lanes:
            self.schedule = ItemSchedule()

    def _walks_memory(self, body: ir.Region) -> bool:
        kernel = self.b.kernel
        return not (kernel.group or self._exceeds(_LARGEST_WITH_FAST_PATH)) and walks_memory(body, self.column, kernel)

    @property
    def granule(self) -> int:
        """The number of items by which threads had best divide a row. It may hold only a few long ones."""
        return 1 if self._lengths and self.b.kernel.ndim == 1 else self.schedule.items

    def _exceeds(self, largest: tuple[int, int]) -> bool:
        """Whether the body is too large for an optimisation. With the optimiser off, it is too large for all."""
        return not self.b.kernel.optimise or self.size > self.b.kernel.threshold(*largest)

    def _scalar_is_faster(self, body: ir.Region) -> bool:
        return self._break_even_items(body) > self.b.kernel.threshold(*_LANES_MAY_COST) / 100 * self.schedule.lanes

    def _break_even_items(self, body: ir.Region) -> float:
        """Returns how many items run one by one in the time of one vector."""
        return self._vector_cycles(body) / cost_model.scalar_cycles(body)

    def _vector_cycles(self, body: ir.Region) -> float:
        return cost_model.vector_cycles(body, self.column, self.schedule.lanes, self.processor)

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        """Builds the code for the items `begin <= column < end`."""
        b = self.b
        if self._stages:
            with strip_mined(b, begin, end, self.schedule.items) as (b.new[self._first], last):
                for stage in self._stages:
                    stage.build(b.get(self._first), last)
            return
        if self.lone_item and self._has_inner_lanes:
            self._loop(self.lone_item, begin, end, ItemSchedule())
            return
        if b.facts.bounds(end)[1] == 1 and not self.lone_item:
            self._loop(self.body, begin, end, ItemSchedule(), unroll=True)
            return
        if self._exceeds(_LARGEST_WITH_FAST_PATH):
            self._loop(self.body, begin, end, ItemSchedule(self.schedule.lanes, masked=self.schedule.lanes > 1))
            return
        if isinstance(begin, ir.Const) and isinstance(end, ir.Const) and self._as_one_span(begin, end):
            return
        self.build_spans(begin, end)

    def build_spans(self, begin: ir.Value, end: ir.Value) -> None:
        """Builds the loop over the spans of a range, and the edges between them."""
        b = self.b
        position, backoff_end = (ir.Variable(ir.Type.I64, (0, b.facts.bounds(end)[1])) for _ in range(2))
        with b.inside() as head:
            head.yields = (b.lt(position, end),)
            with b.inside() as spans:
                b.facts.assume(head.yields[0], True)
                spans.yields = self._next_span(position, backoff_end, end)
        b.emit(ir.While([position, backoff_end], [begin, ir.Const(0, ir.Type.I64)], head, spans))

    def _as_one_span(self, begin: ir.Const, end: ir.Const) -> bool:
        """Builds a row of known length with no loop over spans, if that loses nothing. Returns whether it did."""
        b, (step_count, ragged) = self.b, divmod(end.value - begin.value, self.schedule.items)
        if ragged:
            return False
        fast, span = self._interior(begin, begin, end)
        is_inside = b.and_(b.and_(span.possible, b.le(span.start, begin)), b.ge(span.limit, end))
        if step_count > 1 and b.facts.truth(is_inside) is not True:
            return False
        b.if_(
            is_inside,
            lambda: [self._loop(fast, begin, end, self.schedule, unroll=True)],
            lambda: [self._loop(self.body, begin, end, ItemSchedule(self.schedule.lanes, is_main=False))],
        )
        return True

    def span_conditions(self, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> SpanConditions:
        """Returns the conditions that every span begins with."""
        return SpanConditions(self.b, begin, anchor, end)

    def _interior(self, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> tuple[ir.Region, Span]:
        """Builds the code that finds the span around `anchor`, and returns the fast path and that span."""
        conditions = self.span_conditions(begin, anchor, end)
        rewrites = InteriorAnalysis(conditions, self.body, self.column).rewrites
        return build_fast_path(self.b.kernel, self.body, self.column, rewrites), conditions.span()

    def _next_span(self, position: ir.Value, backoff_end: ir.Value, end: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Builds one iteration of the loop over spans: an edge from `position`, and the span after it, if any.

        Returns the next `position` and `backoff_end`. No item before `backoff_end` takes a fast path that speculates.
        """
        b = self.b
        has_whole_step = b.ge(b.sub(end, position), self._shortest_span)
        if self._lengths:
            b.new[self.column] = position
            longest = functools.reduce(b.max, b.splice(self._lengths))
            has_whole_step = b.and_(has_whole_step, b.lt(longest, b.kernel.threshold(*_SHORTEST_INNER_LANES)))
        with b.inside() as interior:
            b.facts.assume(has_whole_step, True)
            interior.yields = self._run_interior(position, end)
        if self._speculates:
            is_backing_off = b.lt(position, backoff_end)
            has_whole_step, stop = (
                b.and_(has_whole_step, b.not_(is_backing_off)),
                b.select(is_backing_off, backoff_end, end),
            )
        else:
            stop = end
        only_edge = ir.Region([], (stop, stop, ir.Const(0, ir.Type.I64)))
        edge_end, following, backoff_end = b.emit(ir.If(has_whole_step, interior, only_edge)).results
        self.build_edge(position, b.min(b.max(edge_end, 0), end))
        return following, backoff_end

    def _run_interior(self, position: ir.Value, end: ir.Value) -> tuple[ir.Value, ...]:
        """Builds the code that runs the next span on the fast path, if it is at least a step long.

        Returns where the span begins, which is where the edge ends; where it ended; and the next `backoff_end`.
        """
        b, items, no_backoff = self.b, self.schedule.items, ir.Const(0, ir.Type.I64)
        # Looking a little ahead finds the interior behind an edge at the first attempt.
        proved, span = self._interior(position, b.add(position, self._shortest_span // 2), end)
        fast = speculate(b.kernel, proved)
        self._speculates = fast is not proved
        costly, limit = self.costly_branch(fast), b.max(span.limit, position)
        if costly:
            limit = b.min(limit, b.add(position, b.kernel.threshold(*LONGEST_COMPACTED_SPAN)))
        start = self._edge_end(position, b.min(span.start, end))
        length = b.sub(limit, start)

        def inside(masked: bool = False) -> Sequence[ir.Value]:
            overlaps = items > 1 and not masked and is_idempotent(self.body)
            stop = limit if overlaps or masked else b.min(b.add(start, b.and_(length, -items)), end)
            if costly:
                worklist = Worklist(b, start, self.schedule)
                worklist.divert(costly, self.column)
            schedule = self.schedule._replace(masked=masked, overlaps=overlaps, is_main=not masked)
            reached = self._loop(fast, start, stop, schedule, unroll=not masked)
            if costly:
                worklist.run(end, lambda item: self._item(self.body, item))
            if not self._speculates:
                if not (overlaps or masked or costly) and self._masks_tail(fast):
                    self._loop(fast, stop, limit, ItemSchedule(self.schedule.lanes, masked=True, is_main=False))
                    return [start, limit, no_backoff]
                return [start, stop, no_backoff]
            backoff_end = b.min(b.add(reached, b.kernel.threshold(*_BACKOFF_ITEMS)), stop)
            return [start, reached, b.select(b.lt(reached, stop), backoff_end, no_backoff)]

        def outside() -> Sequence[ir.Value]:
            stop = b.min(self._edge_end(position, b.max(limit, b.add(position, items))), end)
            return [stop, stop, no_backoff]

        def either_length() -> Sequence[ir.Value]:
            return b.if_(b.ge(length, items), inside, lambda: inside(masked=True))

        is_long_enough = b.and_(span.possible, b.ge(length, self._shortest_span))
        return b.if_(is_long_enough, either_length if self._shortest_span < items else inside, outside)

    def _masks_tail(self, fast: ir.Region) -> bool:
        """Whether the end of a span that fills no step stays on the fast path, since the general one would gather."""
        may_pay = self.schedule.lanes > 1 and self._longest_scalar_edge > 0 and self.processor.has_masked_memory
        return may_pay and 2 * self._vector_cycles(fast) < self._vector_cycles(self.body)

    def costly_branch(self, fast: ir.Region) -> CostlyBranch | None:
        if self.schedule.lanes == 1 or self.b.kernel.group is not None or self._exceeds(_LARGEST_WITH_COMPACTION):
            return None
        return find_costly_branch(self.b.kernel, fast, self.body, self.column, self.schedule, self.processor)

    def _edge_end(self, position: ir.Value, least: ir.Value) -> ir.Value:
        """Returns the end of an edge, rounded up to fill its vectors, which also keeps the interior aligned."""
        b, lanes = self.b, self._edge_lanes
        count = b.sub(least, position)
        return b.add(
            position, b.select(b.le(count, self._longest_scalar_edge), count, b.and_(b.add(count, lanes - 1), -lanes))
        )

    def build_edge(self, start: ir.Value, stop: ir.Value) -> None:
        """Builds the code that runs items on the general or the scalar path."""

        def in_vectors() -> None:
            self._loop(self.body, start, stop, ItemSchedule(self._edge_lanes, masked=True, is_main=False))

        def one_by_one() -> None:
            self._loop(self.lone_item or self.body, start, stop, ItemSchedule(is_main=bool(self._lengths)))

        if self.schedule.items == 1 or self.lone_item:
            one_by_one()
        elif self._longest_scalar_edge:
            self.b.if_(self.b.le(self.b.sub(stop, start), self._longest_scalar_edge), one_by_one, in_vectors)
        else:
            in_vectors()

    @functools.cached_property
    def _longest_scalar_edge(self) -> int:
        """The longest edge that takes the scalar path, as pays when a clamp there makes every load a gather."""
        few = int(cost_model.edge_break_even(self.body, self.column, self.schedule.lanes, self.processor))
        return min(few, self.schedule.lanes - 1) if few >= 4 and not self._exceeds(_LARGEST_WITH_SCALAR_EDGES) else 0

    @property
    def _edge_lanes(self) -> int:
        """The lanes of the general path, whose tests of 32-bit indices gain nothing from a register of bytes."""
        return min(self.schedule.lanes, self.processor.vector_bytes // 2)

    @property
    def _shortest_span(self) -> int:
        """The fewest items on the fast path. Less than a long step of bytes is masked, if it would else be gathered."""
        is_masked = self.schedule.lanes == 64 and self._longest_scalar_edge
        return self._longest_scalar_edge + 1 if is_masked else self.schedule.items

    def _loop(
        self, body: ir.Region, start: ir.Value, stop: ir.Value, schedule: ItemSchedule, *, unroll: bool = False
    ) -> ir.Value:
        """Builds an item loop, and returns the first item that it did not run: `stop`, unless it bailed out."""
        b = self.b
        counter = ir.Variable(ir.Type.I64, (max(b.facts.bounds(start)[0], 0), b.facts.bounds(stop)[1] - 1))
        b.unroll = _UNROLLED_STATEMENTS if unroll else 0
        b.rolled = loops_to_keep(b.kernel, body, self.column) if unroll else set()
        with b.inside() as region:
            self._item(body, counter)
        b.unroll = 0
        region.yields = (counter,)
        loop = ir.For(counter, start, stop, [ir.Variable(ir.Type.I64)], [stop], region, schedule=schedule)
        return b.emit(loop).results[0]

    def _item(self, body: ir.Region, item: ir.Value) -> None:
        self.b.new[self.column] = item
        self.b.splice(body)
