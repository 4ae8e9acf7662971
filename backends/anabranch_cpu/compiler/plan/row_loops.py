"""Runs a stretch of one row: its interior on the fast path, and its edges on the general one."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.branch_compaction import LONGEST_SPAN, CostlyBranch, WaitingList, find_costly_branch
from anabranch_cpu.compiler.plan.check_elimination.fast_path import specialise
from anabranch_cpu.compiler.plan.check_elimination.interior import Interior
from anabranch_cpu.compiler.plan.check_elimination.span import Conditions, Span
from anabranch_cpu.compiler.plan.check_elimination.speculation import may_run_twice, with_guesses
from anabranch_cpu.compiler.plan_ir import Steps
from anabranch_cpu.processors import Processor

_UNROLLED_STATEMENTS = 800
# Each path is another copy of the kernel to compile, so one with more statements than these does without.
_LARGEST_WITH_SCALAR_EDGES = 300, 60
_LARGEST_WITH_DEFERRAL = 500, 120
_LARGEST_WITH_FAST_PATH = 1500, 200
_LARGEST_WITH_LANES = 8000, 300
_LANES_MAY_COST = 115, 400
"""As a percentage of what scalar code is thought to cost."""
_WARY_ITEMS = 128, 5
"""How many items take the general path after a wrong guess, since their data is likely to be alike."""


class Row:
    """Builds the code that runs `body` for each `begin <= lane < end`."""

    def __init__(
        self, builder: codegen.Simplifier, body: ir.Region, lane: ir.Value, processor: Processor, width: int = 0
    ) -> None:
        """`width` is the length of the row, if it is known."""
        self.b = builder
        self.body = body
        self.lane = lane
        self.processor = processor
        self._guesses = False
        self.size = sum(1 for _ in body.walk())
        self.steps = cost_model.choose_steps(body, lane, processor, width)
        if self._exceeds(_LARGEST_WITH_LANES):
            self.steps = Steps()
        elif self._lanes_lose(body):
            # The fast path may have far fewer gathers, so it has the last word.
            with builder.inside():
                fast, _ = self._interior(*(ir.Variable(ir.Type.I64, lane.bounds) for _ in range(3)))
            if self._lanes_lose(with_guesses(builder.kernel, fast)):
                self.steps = Steps()

    def _exceeds(self, largest: tuple[int, int]) -> bool:
        """Whether the kernel must do without something. With the optimiser off, it does without all."""
        return not self.b.kernel.optimise or self.size > self.b.kernel.threshold(*largest)

    def _lanes_lose(self, body: ir.Region) -> bool:
        return self._worth_alone(body) > self.b.kernel.threshold(*_LANES_MAY_COST) / 100 * self.steps.lanes

    def _worth_alone(self, body: ir.Region) -> float:
        """How many items run one by one in the time of one vector."""
        return cost_model.vector_cycles(body, self.lane, self.steps.lanes, self.processor) / cost_model.scalar_cycles(
            body
        )

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        b = self.b
        if b.facts.bounds(end)[1] == 1:
            self._loop(self.body, begin, end, Steps(), unroll=True)
            return
        if self._exceeds(_LARGEST_WITH_FAST_PATH):
            self._loop(self.body, begin, end, Steps(self.steps.lanes, masked=self.steps.lanes > 1))
            return
        if isinstance(begin, ir.Const) and isinstance(end, ir.Const) and self._as_one_span(begin, end):
            return
        position, wary = (ir.Variable(ir.Type.I64, (0, b.facts.bounds(end)[1])) for _ in range(2))
        with b.inside() as head:
            head.yields = (b.lt(position, end),)
            with b.inside() as spans:
                b.facts.assume(head.yields[0], True)
                spans.yields = self._next_span(position, wary, end)
        b.emit(ir.While([position, wary], [begin, ir.Const(0, ir.Type.I64)], head, spans))

    def _as_one_span(self, begin: ir.Const, end: ir.Const) -> bool:
        """Build a row of known length with no loop over spans, if splitting it could gain nothing."""
        b, (steps, ragged) = self.b, divmod(end.value - begin.value, self.steps.items)
        if ragged:
            return False
        fast, span = self._interior(begin, begin, end)
        is_inside = b.and_(b.and_(span.possible, b.le(span.start, begin)), b.ge(span.limit, end))
        if steps > 1 and b.facts.truth(is_inside) is not True:
            return False
        b.if_(
            is_inside,
            lambda: [self._loop(fast, begin, end, self.steps, unroll=True)],
            lambda: [self._loop(self.body, begin, end, Steps(self.steps.lanes, is_main=False))],
        )
        return True

    def _interior(self, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> tuple[ir.Region, Span]:
        conditions = Conditions(self.b, begin, anchor, end)
        changes = Interior(conditions, self.body, self.lane).changes
        return specialise(self.b.kernel, self.body, self.lane, changes), conditions.span()

    def _next_span(self, position: ir.Value, wary: ir.Value, end: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Run some items from `position` on, and give the first that is left. None before `wary` is guessed at."""
        b = self.b
        has_room = b.ge(b.sub(end, position), self.steps.items)
        with b.inside() as interior:
            b.facts.assume(has_room, True)
            interior.yields = self._run_interior(position, end)
        if self._guesses:
            is_wary = b.lt(position, wary)
            has_room, stop = b.and_(has_room, b.not_(is_wary)), b.select(is_wary, wary, end)
        else:
            stop = end
        only_edge = ir.Region([], (stop, stop, ir.Const(0, ir.Type.I64)))
        edge_end, following, wary = b.emit(ir.If(has_room, interior, only_edge)).results
        self._run_edge(position, b.min(b.max(edge_end, 0), end))
        return following, wary

    def _run_interior(self, position: ir.Value, end: ir.Value) -> tuple[ir.Value, ...]:
        """Run the next span if it is long enough.

        Give where it begins, which is where the edge ends; where it ended; and how far to be wary of guessing.
        """
        b, items, never = self.b, self.steps.items, ir.Const(0, ir.Type.I64)
        # Looking a little ahead finds the interior behind an edge at the first attempt.
        settled, span = self._interior(position, b.add(position, items // 2), end)
        fast = with_guesses(b.kernel, settled)
        self._guesses = fast is not settled
        costly, limit = self._costly_branch(fast), b.max(span.limit, position)
        if costly:
            limit = b.min(limit, b.add(position, b.kernel.threshold(*LONGEST_SPAN)))
        start = self._edge_end(position, b.min(span.start, end))
        room = b.sub(limit, start)

        def inside() -> Sequence[ir.Value]:
            overlaps = items > 1 and may_run_twice(self.body)
            stop = limit if overlaps else b.min(b.add(start, b.and_(room, -items)), end)
            if costly:
                waiting = WaitingList(b, start, self.steps)
                waiting.divert(costly, self.lane)
            reached = self._loop(fast, start, stop, self.steps._replace(overlaps=overlaps), unroll=True)
            if costly:
                waiting.run(end, lambda item: self._item(self.body, item))
            if not self._guesses:
                return [start, stop, never]
            wary = b.min(b.add(reached, b.kernel.threshold(*_WARY_ITEMS)), stop)
            return [start, reached, b.select(b.lt(reached, stop), wary, never)]

        def outside() -> Sequence[ir.Value]:
            stop = b.min(self._edge_end(position, b.max(limit, b.add(position, items))), end)
            return [stop, stop, never]

        return b.if_(b.and_(span.possible, b.ge(room, items)), inside, outside)

    def _costly_branch(self, fast: ir.Region) -> CostlyBranch | None:
        if self.steps.lanes == 1 or self.b.kernel.group is not None or self._exceeds(_LARGEST_WITH_DEFERRAL):
            return None
        return find_costly_branch(self.b.kernel, fast, self.body, self.lane, self.steps, self.processor)

    def _edge_end(self, position: ir.Value, least: ir.Value) -> ir.Value:
        """An edge in vectors might as well fill them, which also keeps the interior aligned."""
        b, lanes = self.b, self.steps.lanes
        count = b.sub(least, position)
        return b.add(position, b.select(b.le(count, self._few), count, b.and_(b.add(count, lanes - 1), -lanes)))

    def _run_edge(self, start: ir.Value, stop: ir.Value) -> None:
        def in_vectors() -> None:
            self._loop(self.body, start, stop, Steps(self.steps.lanes, masked=True, is_main=False))

        def one_by_one() -> None:
            self._loop(self.body, start, stop, Steps(is_main=False))

        if self.steps.items == 1:
            one_by_one()
        elif self._few:
            self.b.if_(self.b.le(self.b.sub(stop, start), self._few), one_by_one, in_vectors)
        else:
            in_vectors()

    @functools.cached_property
    def _few(self) -> int:
        """The longest edge that is run in scalar code, as pays when a clamp there makes every load a gather."""
        few = int(self._worth_alone(self.body))
        return min(few, self.steps.lanes - 1) if few >= 4 and not self._exceeds(_LARGEST_WITH_SCALAR_EDGES) else 0

    def _loop(
        self, body: ir.Region, start: ir.Value, stop: ir.Value, steps: Steps, *, unroll: bool = False
    ) -> ir.Value:
        """Gives the first item that did not run: `stop`, unless a guess was wrong."""
        b = self.b
        counter = ir.Variable(ir.Type.I64, (max(b.facts.bounds(start)[0], 0), b.facts.bounds(stop)[1] - 1))
        b.unroll = _UNROLLED_STATEMENTS if unroll else 0
        with b.inside() as region:
            self._item(body, counter)
        b.unroll = 0
        region.yields = (counter,)
        loop = ir.For(counter, start, stop, [ir.Variable(ir.Type.I64)], [stop], region, schedule=steps)
        return b.emit(loop).results[0]

    def _item(self, body: ir.Region, item: ir.Value) -> None:
        self.b.new[self.lane] = item
        self.b.splice(body)
