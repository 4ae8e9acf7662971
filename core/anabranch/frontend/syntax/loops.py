"""Translates loops. In the exits of one, `NEXT` means that it ran to its end, and `BREAK` that it was broken off."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anabranch import ir
from anabranch.frontend.control.carrying import Loop
from anabranch.frontend.control.exits import Branch, Exit, ExitKind, Exits, branch, join_branches
from anabranch.frontend.control.iteration import Position, Visit, Walker
from anabranch.frontend.control.range_values import SymbolicRange, as_integer, int_value
from anabranch.frontend.memory import allocation, indexing
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import FALSE, Scalar
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.symbolic import Symbolic
from anabranch.frontend.values.unrolling import RunTimeLoop, copy_of

_ITERATIONS_TO_JUDGE_BY = 16
"""After this many iterations over a tuple, the rest are taken to cost no less than the cheapest so far, if all run."""


def for_(frame: Frame, node: ast.For) -> Exits:
    """Translate a `for`: as run-time loops over ranges and arrays, and unrolled over tuples and lists."""
    iterable, loop = frame.iterable(node.iter), _ForLoop(frame, node)
    with loop.holding(iterable):
        return _renamed(loop.walk(iterable, loop.run_body), ExitKind.CONTINUE, ExitKind.NEXT)


def while_(frame: Frame, node: ast.While) -> Exits:
    """Translate a `while`."""
    cx, head = frame.at(node.test), ir.Region()

    def translate_body() -> Exits:
        head.statements, frame.live = [], frame.liveness.loops[node].head
        with cx.inside(head):
            head.yields = (frame.condition(node.test),)
        if _is_constant(head.yields[0], False):
            return _skipped(frame, node, ExitKind.CONTINUE)
        return frame.run_loop_body(node)

    loop = Loop(frame, node, translate_body)
    condition = head.yields[0]
    final_exits = loop.leave(ends=not _is_constant(condition, True))
    if loop.running is not None:
        guarded = ir.If(loop.running, head, ir.Region(yields=(FALSE,)))
        guarded.where = loop.cause
        head = ir.Region(yields=(loop.running,)) if _is_constant(condition, True) else _region_of(guarded)
    frame.at(node.test)
    loop.emit(ir.While(loop.carried, loop.inits, head, loop.body), [condition])
    return final_exits()


def _is_constant(value: ir.Value, expected: bool) -> bool:
    return isinstance(value, ir.Const) and value.value == expected


def _region_of(branch: ir.If) -> ir.Region:
    return ir.Region([branch], branch.results)


def _skipped(frame: Frame, node: ast.stmt, kind: ExitKind) -> Exits:
    return {kind: Exit(frame.variables, frame.liveness.loops[node].head)}


def _may_leave(node: ast.For) -> bool:
    return any(isinstance(part, ast.Break | ast.Return) for part in ast.walk(node))


def _renamed(exits: Exits, old: ExitKind, new: ExitKind) -> Exits:
    return {new if kind is old else kind: exit for kind, exit in exits.items()}


class _ForLoop(Walker):
    """Emits the loops and branches of one `for` statement. However they nest, `break` leaves them all."""

    def __init__(self, frame: Frame, node: ast.For) -> None:
        super().__init__(frame.cx)
        self.frame = frame
        self.node = node
        self._counters = itertools.count()

    def run_body(self, item: Symbolic, position: Position) -> Exits:
        """Translate the statement's own body, for one item."""
        frame, node = self.frame, self.node
        frame.at(node.iter)
        frame.assigned |= frame.liveness.loops[node].target
        frame.assign(node.target, item)
        return frame.run_loop_body(node)

    def count(self, span: SymbolicRange, visit: Visit) -> Exits:
        frame, node, cx = self.frame, self.node, self.frame.at(self.node.iter)
        if RunTimeLoop(node) in cx.lessons and (count := cx.extents.pin(as_integer(span.size(cx)))) is not None:
            return self.unroll_range(span, count, visit)
        counting = span.counted(cx)
        if counting.trip_count == 0:
            return _skipped(frame, node, ExitKind.CONTINUE)
        counter, start = ir.Variable(counting.start.type), counting.start
        cx.extents.counters[counter] = RunTimeLoop(node), counting.start, counting.stop

        def position() -> ir.Value:
            return counter if isinstance(start, ir.Const) and start.value == 0 else cx.sub(counter, start)

        def translate_body() -> Exits:
            self._begin_iteration()
            return visit(int_value(counting.variable(counter)), position)

        loop = Loop(frame, node, translate_body, counter)
        final_exits = loop.leave(ends=True, runs=counting.trip_count is not None)
        frame.at(node.iter)
        limits = (counting.start, counting.stop)
        loop.emit(ir.For(counter, *limits, loop.carried, loop.inits, loop.body, loop.proceed), limits)
        return _renamed(final_exits(), ExitKind.NEXT, ExitKind.CONTINUE)

    def unroll(self, count: int, visit: Callable[[int], Exits]) -> Exits:
        frame, node, cx = self.frame, self.node, self.cx

        def iteration(number: int) -> Exits:
            self._begin_iteration()
            with copy_of(cx, node, number):
                return _renamed(visit(number), ExitKind.CONTINUE, ExitKind.NEXT)

        exits, cheapest = _skipped(frame, node, ExitKind.NEXT), 0
        for number in range(count):
            if ExitKind.NEXT not in exits:
                break
            before = cx.steps
            exits = frame.resume(exits, functools.partial(iteration, number))
            cheapest = cx.steps - before if number == 0 else min(cheapest, cx.steps - before)
            if number == _ITERATIONS_TO_JUDGE_BY and not _may_leave(node):
                frame.at(node.iter).expect_steps(cheapest * (count - 1 - number))
        return _renamed(exits, ExitKind.NEXT, ExitKind.CONTINUE)

    def when(self, condition: ir.Value, visit: Callable[[], Exits]) -> Exits:
        frame, skipped = self.frame, _skipped(self.frame, self.node, ExitKind.CONTINUE)
        if isinstance(condition, ir.Const):
            return visit() if condition.value else skipped
        frame.variables, changed = dict(frame.variables), frame.liveness.assigned[self.node]
        branches = (branch(self.cx, visit), Branch(ir.Region(), skipped))
        return join_branches(self.cx, frame.liveness, condition, branches, changed, changed)

    def afterwards(self, exits: Exits, action: Callable[[], object]) -> Exits:
        if (ended := exits.get(ExitKind.CONTINUE)) is not None:
            with self.frame.at(self.node.iter).inside() as region:
                action()
            self.cx.emit(ir.If(ended.flag, region, ir.Region()))
        return exits

    def counter(self) -> Position:
        cx = self.cx
        site = (self.node, next(self._counters))
        memory = allocation.new_array(cx, cx.arrays, ir.Space.PRIVATE, site, "counter", cx.int_type.dtype, (), tuple)
        indexing.store(cx, memory, 0)

        def advance() -> ir.Value:
            number = coerce(cx, indexing.load(cx, memory), cx.int_type)
            indexing.store(cx, memory, Scalar(cx.add(number, 1), True))
            return number

        return advance

    @contextmanager
    def holding(self, value: Symbolic) -> Iterator[None]:
        outer = self.frame.retained
        self.frame.retained = (*outer, value)
        try:
            yield
        finally:
            self.frame.retained = outer

    def _begin_iteration(self) -> None:
        self.frame.at(self.node.iter)
        self.frame.live = self.frame.liveness.loops[self.node].head
