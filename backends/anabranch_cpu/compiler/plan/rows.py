"""Runs a stretch of one row: its interior on the fast path, and its edges on the general one."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import costs
from anabranch_cpu.compiler.plan.interior import Interior
from anabranch_cpu.compiler.plan.span import Conditions, Span
from anabranch_cpu.compiler.plan.specialise import specialise
from anabranch_cpu.compiler.schedule import Steps
from anabranch_cpu.processors import Processor

_UNROLLED_STATEMENTS = 800
# Each path is another copy of the kernel to compile, so one with more statements than these does without.
_LARGEST_WITH_SCALAR_EDGES = 300
_LARGEST_WITH_FAST_PATH = 1500
_LARGEST_WITH_LANES = 8000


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
        self.size = sum(1 for _ in body.walk())
        self.steps = costs.choose_steps(body, lane, processor, width)
        if self.size > _LARGEST_WITH_LANES:
            self.steps = Steps()
        elif self._lanes_lose(body):
            # The fast path may have far fewer gathers, so it has the last word.
            with builder.inside():
                fast, _ = self._interior(*(ir.Variable(ir.Type.I64, lane.bounds) for _ in range(3)))
            if self._lanes_lose(fast):
                self.steps = Steps()

    def _lanes_lose(self, body: ir.Region) -> bool:
        return self._worth_alone(body) > 1.15 * self.steps.lanes

    def _worth_alone(self, body: ir.Region) -> float:
        """How many items run one by one in the time of one vector."""
        return costs.vector_cycles(body, self.lane, self.steps.lanes, self.processor) / costs.scalar_cycles(body)

    def build(self, begin: ir.Value, end: ir.Value) -> None:
        b = self.b
        if b.facts.bounds(end)[1] == 1:
            self._loop(self.body, begin, end, Steps(), unroll=True)
            return
        if self.size > _LARGEST_WITH_FAST_PATH:
            self._loop(self.body, begin, end, Steps(self.steps.lanes, masked=self.steps.lanes > 1))
            return
        if isinstance(begin, ir.Const) and isinstance(end, ir.Const) and self._as_one_span(begin, end):
            return
        position = ir.Variable(ir.Type.I64, (0, b.facts.bounds(end)[1]))
        with b.inside() as head:
            head.yields = (b.lt(position, end),)
            with b.inside() as spans:
                b.facts.assume(head.yields[0], True)
                spans.yields = (self._next_span(position, end),)
        b.emit(ir.While([position], [begin], head, spans))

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
            lambda: self._loop(fast, begin, end, self.steps, unroll=True),
            lambda: self._loop(self.body, begin, end, Steps(self.steps.lanes, is_main=False)),
        )
        return True

    def _interior(self, begin: ir.Value, anchor: ir.Value, end: ir.Value) -> tuple[ir.Region, Span]:
        conditions = Conditions(self.b, begin, anchor, end)
        changes = Interior(conditions, self.body, self.lane).changes
        return specialise(self.b.kernel, self.body, self.lane, changes), conditions.span()

    def _next_span(self, position: ir.Value, end: ir.Value) -> ir.Value:
        """Run some items from `position` on, and give the first that is left."""
        b = self.b
        has_room = b.ge(b.sub(end, position), self.steps.items)
        edge_end, following = b.if_(has_room, lambda: self._run_interior(position, end), lambda: [end, end])
        self._run_edge(position, b.min(b.max(edge_end, 0), end))
        return following

    def _run_interior(self, position: ir.Value, end: ir.Value) -> Sequence[ir.Value]:
        """Run the next span if it is long enough. Give where it begins, which is where the edge ends, and its end."""
        b, items = self.b, self.steps.items
        # Looking a little ahead finds the interior behind an edge at the first attempt.
        fast, span = self._interior(position, b.add(position, items // 2), end)
        limit = b.max(span.limit, position)
        start = self._edge_end(position, b.min(span.start, end))
        room = b.sub(limit, start)

        def inside() -> Sequence[ir.Value]:
            overlaps = items > 1 and _may_run_twice(self.body)
            stop = limit if overlaps else b.min(b.add(start, b.and_(room, -items)), end)
            self._loop(fast, start, stop, self.steps._replace(overlaps=overlaps), unroll=True)
            return [start, stop]

        def outside() -> Sequence[ir.Value]:
            stop = b.min(self._edge_end(position, b.max(limit, b.add(position, items))), end)
            return [stop, stop]

        return b.if_(b.and_(span.possible, b.ge(room, items)), inside, outside)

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
        return min(few, self.steps.lanes - 1) if few >= 4 and self.size <= _LARGEST_WITH_SCALAR_EDGES else 0

    def _loop(self, body: ir.Region, start: ir.Value, stop: ir.Value, steps: Steps, *, unroll: bool = False) -> None:
        b = self.b
        counter = ir.Variable(ir.Type.I64, (max(b.facts.bounds(start)[0], 0), b.facts.bounds(stop)[1] - 1))
        b.unroll = _UNROLLED_STATEMENTS if unroll else 0
        with b.inside() as region:
            b.new[self.lane] = counter
            b.splice(body)
        b.unroll = 0
        b.emit(ir.For(counter, start, stop, (), (), region, schedule=steps))


def _may_run_twice(body: ir.Region) -> bool:
    """Whether an item that runs again only stores what it stored before."""
    accesses = [s for s in body.walk() if isinstance(s, ir.Access) and s.memory.space is not ir.Space.PRIVATE]
    read = {None if s.memory.may_alias else s.memory for s in accesses if not isinstance(s, ir.Store)}
    written = {None if s.memory.may_alias else s.memory for s in accesses if not isinstance(s, ir.Load)}
    return read.isdisjoint(written)
