"""The interpreter of control flow. It runs a launch as a generator, so that it can be paused between any two events."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anabranch.spi import ir
from anabranch_sim.batch import GroupBatch, LanesFaulted
from anabranch_sim.lanes import LaneSet, Varying, pick
from anabranch_sim.launch import SimLaunch

# Effort is counted, not timed, so that a seed gives the same order on any machine. A unit is one statement for a
# few hundred lanes, and a turn takes some milliseconds.
_LANES_PER_UNIT = 256
_UNITS_PER_TURN = 2000


class DebuggerStop(NamedTuple):
    """An item's arrival at a breakpoint, or at the start of a line while a debugger follows it."""

    point: ir.Breakpoint
    batch: GroupBatch
    lanes: LaneSet


class _Arrival(NamedTuple):
    """The arrival of lanes at a barrier or a collective, where they wait for the rest of their groups."""

    barrier: ir.Statement
    lanes: LaneSet


InterpreterEvent: TypeAlias = DebuggerStop | str | None
"""A stop for the debugger, text to print, or just the end of a turn."""

_Running: TypeAlias = Generator[InterpreterEvent | _Arrival, None, LaneSet | None]
"""The run of a region, which returns the lanes that have not faulted."""

_EFFECTS: dict[type[ir.Statement], Callable[[GroupBatch, Any, LaneSet], None]] = {
    ir.Check: GroupBatch.check,
    ir.Load: GroupBatch.load,
    ir.Store: GroupBatch.store,
    ir.Atomic: GroupBatch.atomic,
}


def run(launch: SimLaunch) -> Iterator[InterpreterEvent]:
    """Runs batches of neighbouring groups, in a shuffled order."""
    width = launch.program.batch_groups
    if not launch.program.watched and any(slot.reads and slot.writes for slot in launch.program.kernel.abi.slots):
        # In one batch, every load would come before every store, and that would hide a copy onto itself.
        width = min(width, -(-launch.groups // 4))
    batches = -(-launch.groups // width)
    for number in _shuffled(batches, launch.random):
        first = number * width
        yield from _Interpreter(GroupBatch(launch, first, min(width, launch.groups - first))).run()


def _shuffled(count: int, random: np.random.Generator) -> Iterator[int]:
    """Yields the numbers below `count`, shuffled a block at a time, since there may be too many to hold."""
    block = 1 << 16
    if count == 1:
        yield 0
    elif count <= block:
        yield from random.permutation(count).tolist()
    else:
        for outer in _shuffled(-(-count // block), random):
            yield from (outer * block + inner for inner in _shuffled(min(block, count - outer * block), random))


@functools.lru_cache(maxsize=4)
def _numbers(count: int) -> Varying:
    numbers = np.arange(count, dtype=np.int64)
    numbers.flags.writeable = False
    return numbers


class _Interpreter:
    """Walks a kernel's regions for one batch, and splits and joins its lanes at branches and loops."""

    def __init__(self, batch: GroupBatch) -> None:
        self._batch = batch
        self._instructions = batch.program.instructions
        self._random = batch.launch.random
        self._printed: defaultdict[int, list[str]] = defaultdict(list)

    def run(self) -> Iterator[InterpreterEvent]:
        """Runs the batch as one coroutine. For a debugger each item is one, and runs alone between barriers."""
        batch = self._batch
        ids = _numbers(batch.size)
        alone = batch.size == 1 or batch.program.has_breakpoint
        coroutines = [self._region(batch.program.kernel.body, batch.lanes(own)) for own in (ids if alone else [ids])]
        while coroutines:
            arrivals: dict[int, _Arrival] = {}
            for number in _shuffled(len(coroutines), self._random):
                for event in coroutines[number]:
                    if isinstance(event, _Arrival):
                        arrivals[number] = event
                        break
                    yield from self._output()
                    yield event
                yield from self._output()
            waiting = sorted(arrivals)
            for barrier in dict.fromkeys(arrivals[number].barrier for number in waiting):
                batch.synchronise(barrier, [arrivals[n].lanes for n in waiting if arrivals[n].barrier is barrier])
            coroutines = [coroutines[number] for number in waiting]

    def _output(self) -> Iterator[str]:
        """Yields the text printed so far. Each item's is kept together, as if the items had taken turns."""
        if self._printed:
            texts = ["".join(pieces) for pieces in self._printed.values()]
            self._printed.clear()
            yield "".join(texts[number] for number in _shuffled(len(texts), self._random))

    def _region(self, region: ir.Region, entering: LaneSet) -> _Running:
        lanes, instructions, batch = entering, self._instructions[region], self._batch
        batch.launch.effort += (len(instructions) + 1) * (1 + lanes.count // _LANES_PER_UNIT)
        if batch.launch.effort > _UNITS_PER_TURN:
            batch.launch.effort = 0
            yield None
        for statement, evaluate in instructions:
            if evaluate is not None:
                lanes[statement] = evaluate(lanes)
                continue
            if type(statement) in _EFFECTS:
                left = self._effect(statement, lanes)
            else:
                yield from self._control(statement, lanes)
                left = batch.survivors(lanes)
            if left is None:
                return None
            lanes = left
        return lanes

    def _effect(self, statement: ir.Statement, lanes: LaneSet) -> LaneSet | None:
        """Runs a check or an access, without any lanes that fault in it, and returns the rest."""
        try:
            _EFFECTS[type(statement)](self._batch, statement, lanes)
        except LanesFaulted:
            left = self._batch.survivors(lanes)
            return None if left is None else self._effect(statement, left)
        return lanes

    def _control(self, statement: ir.Statement, lanes: LaneSet) -> Iterator[InterpreterEvent | _Arrival]:
        match statement:
            case ir.If():
                return self._branch(statement, lanes)
            case ir.While():
                return self._loop(statement, lanes)
            case ir.Print():
                self._print(statement, lanes)
                return iter(())
            case ir.Breakpoint():
                followed = lanes.count == 1 and lanes.ids == self._batch.followed
                return iter([DebuggerStop(statement, self._batch, lanes)] if statement.stops or followed else ())
        return iter([_Arrival(statement, lanes)])

    def _branch(self, branch: ir.If, lanes: LaneSet) -> Iterator[InterpreterEvent | _Arrival]:
        condition = lanes[branch.condition]
        parts = []
        for region, taken in ((branch.then, condition), (branch.otherwise, ~condition)):
            side = lanes.where(taken) if region.statements or region.yields else None
            if side is not None and (left := (yield from self._region(region, side))) is not None:
                parts.append((left.ids, [left[value] for value in region.yields]))
        lanes.join(branch.results, parts)

    def _loop(self, loop: ir.While, outer: LaneSet) -> Iterator[InterpreterEvent | _Arrival]:
        lanes, carried = outer, [outer[value] for value in loop.inits]
        parts: list[tuple[Varying, list[Varying]]] = []
        while True:
            lanes.update(zip(loop.carried, carried, strict=True))
            if (tested := (yield from self._region(loop.head, lanes))) is None:
                break
            staying = tested.where(tested[loop.condition])
            if staying is not tested and (leaving := tested.where(~tested[loop.condition])) is not None:
                parts.append((leaving.ids, [leaving[value] for value in loop.carried[: len(loop.results)]]))
            if staying is None or (left := (yield from self._region(loop.body, staying))) is None:
                break
            carried = [left[value] for value in loop.body.yields]
            if left is not lanes:
                lanes = outer.having(left.ids)  # `left` itself would keep a chain of parents, one for each iteration
        outer.join(loop.results, parts)

    def _print(self, statement: ir.Print, lanes: LaneSet) -> None:
        values = [lanes[value] for value in statement.args]
        for lane, item in enumerate(np.atleast_1d(lanes.ids).tolist()):
            self._printed[item].append(statement.template.format(*[pick(value, lane) for value in values]))
