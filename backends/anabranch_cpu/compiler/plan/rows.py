"""Runs a stretch of one row: its interior on the fast path, and its edges on the general one."""

from __future__ import annotations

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
                fast, _ = self._interior(ir.Variable(ir.Type.I64, lane.bounds), ir.Variable(ir.Type.I64, lane.bounds))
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
        anchor = ir.Variable(ir.Type.I64, (0, b.facts.bounds(end)[1]))
        with b.inside() as head:
            head.yields = (b.lt(anchor, end),)
            with b.inside() as spans:
                b.facts.assume(head.yields[0], True)
                spans.yields = (self._next_span(anchor, begin, end),)
        b.emit(ir.While([anchor], [begin], head, spans))

    def _as_one_span(self, begin: ir.Const, end: ir.Const) -> bool:
        """Build a row of known length with no loop over spans, if splitting it could gain nothing."""
        b, (steps, ragged) = self.b, divmod(end.value - begin.value, self.steps.items)
        if ragged:
            return False
        fast, span = self._interior(begin, end)
        is_inside = b.and_(b.and_(span.possible, b.le(span.start, begin)), b.ge(span.limit, end))
        if steps > 1 and b.facts.truth(is_inside) is not True:
            return False
        b.if_(
            is_inside,
            lambda: self._loop(fast, begin, end, self.steps, unroll=True),
            lambda: self._loop(self.body, begin, end, Steps(self.steps.lanes, is_main=False)),
        )
        return True

    def _interior(self, anchor: ir.Value, end: ir.Value) -> tuple[ir.Region, Span]:
        conditions = Conditions(self.b, anchor, end)
        changes = Interior(conditions, self.body, self.lane).changes
        return specialise(self.b.kernel, self.body, self.lane, changes), conditions.span()

    def _next_span(self, anchor: ir.Value, begin: ir.Value, end: ir.Value) -> ir.Value:
        """Run some items from `anchor` on, and give the first that is left."""
        b = self.b
        fast, span = self._interior(anchor, end)
        room = b.sub(b.max(span.limit, 0), anchor)
        is_inside = b.and_(b.and_(span.possible, b.le(span.start, anchor)), b.ge(room, self.steps.items))
        (following,) = b.if_(
            is_inside,
            lambda: self._run_inside(fast, anchor, room, end),
            lambda: self._run_outside(span, anchor, begin, end),
        )
        return following

    def _run_inside(self, fast: ir.Region, anchor: ir.Value, room: ir.Value, end: ir.Value) -> Sequence[ir.Value]:
        b = self.b
        overlaps = self.steps.items > 1 and _may_run_twice(self.body)
        if not overlaps:
            room = b.and_(room, -self.steps.items)
        stop = b.min(b.add(anchor, room), end)
        self._loop(fast, anchor, stop, self.steps._replace(overlaps=overlaps), unroll=True)
        return [stop]

    def _run_outside(self, span: Span, anchor: ir.Value, begin: ir.Value, end: ir.Value) -> Sequence[ir.Value]:
        b, lanes = self.b, self.steps.lanes
        # Go on to where the conditions next change. If they never will, look again after each step's worth.
        stop = b.select(b.gt(span.limit, anchor), span.limit, b.add(anchor, self.steps.items))
        stop = b.min(b.select(b.and_(span.possible, b.gt(span.start, anchor)), b.min(stop, span.start), stop), end)
        count = b.sub(stop, anchor)

        def in_vectors() -> Sequence[ir.Value]:
            rounded = b.min(b.add(anchor, b.and_(b.add(count, lanes - 1), -lanes)), end)
            self._loop(self.body, anchor, rounded, Steps(lanes, masked=True, is_main=False))
            return [rounded]

        def one_by_one() -> Sequence[ir.Value]:
            self._loop(self.body, anchor, stop, Steps(is_main=False))
            return [stop]

        if lanes == 1:
            return one_by_one()
        few = int(self._worth_alone(self.body))
        if few < 4 or self.size > _LARGEST_WITH_SCALAR_EDGES:
            return in_vectors()
        # A clamp at the edge makes every load a gather, which costs more than the few items there do alone.
        is_edge = b.and_(b.le(count, few), b.or_(b.eq(anchor, begin), b.eq(stop, end)))
        return b.if_(is_edge, one_by_one, in_vectors)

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
