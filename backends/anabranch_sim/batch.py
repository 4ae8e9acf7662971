"""Whole groups that run together: their own memory, their faults, and the checks on each access."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from anabranch import spi
from anabranch.spi import ir
from anabranch_sim import findings
from anabranch_sim.buffers import Bytes
from anabranch_sim.lanes import Lanes, Varying, pick, some, varies
from anabranch_sim.launch import Launch
from anabranch_sim.races import History
from anabranch_sim.typed_memory import Cells

_COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "sum": lambda rows: rows.sum(axis=1, dtype=rows.dtype, keepdims=True, initial=-0.0),
    "min": lambda rows: rows.min(axis=1, keepdims=True),
    "max": lambda rows: rows.max(axis=1, keepdims=True),
    "cumsum": lambda rows: rows.cumsum(axis=1, dtype=rows.dtype),
}


class Faulted(Exception):
    """Some lanes have faulted, and the statement has had no effect. It is to be tried again without them."""


class Batch:
    def __init__(self, launch: Launch, first_group: int, groups: int) -> None:
        self.launch = launch
        self.program = program = launch.program
        self.size = groups * program.group_size
        self._groups = groups
        self._first = first_group * program.group_size
        self.alive: Any = None
        """Once an item has faulted: for each item, whether it has not."""
        self.followed = -1
        """The item that last stopped in the debugger."""
        self.memories = dict(launch.memories)
        for memory in program.kernel.memories:
            if memory.space in (ir.Space.SHARED, ir.Space.PRIVATE):
                self.memories[memory] = self._allocate(memory)

    def _allocate(self, memory: ir.Memory) -> Cells:
        shared = memory.space is ir.Space.SHARED
        copies = self._groups if shared else self.size
        cells = Cells(memory, Bytes.unset(copies * memory.size * memory.element.nbytes))
        if shared and self.program.watched:
            cells.history = History(cells.bits, self.launch.stamps)
        return cells

    @cached_property
    def _stamps(self) -> Any:
        items = np.arange(self._first, self._first + self.size, dtype=np.int64)
        return self.launch.stamps.first(*np.divmod(items, self.program.group_size))

    def lanes(self, ids: Varying) -> Lanes:
        """These items, which are one or all of the batch, at the start of the kernel."""
        first = self._first + (0 if varies(ids) else int(ids))
        lanes = Lanes(ids, self.launch.coordinates(first, ids.size), slice(None))
        lanes.update(self.launch.inputs)
        return lanes

    def survivors(self, lanes: Lanes) -> Lanes | None:
        return lanes if self.alive is None else lanes.where(self.alive[lanes.ids])

    def start(self, memory: ir.Memory, ids: Varying) -> Varying:
        """Where the items' own copy of a memory begins among its cells."""
        if memory.space is ir.Space.SHARED:
            return ids // self.program.group_size * memory.size
        return ids * memory.size if memory.space is ir.Space.PRIVATE else 0

    def check(self, check: ir.Check, lanes: Lanes) -> None:
        failed = ~lanes[check.condition]
        if some(failed):
            lane, item = self._stop(lanes.ids, failed)
            self.launch.fault(item, check.site, [int(pick(lanes[value], lane)) for value in check.values])
            raise Faulted

    def load(self, load: ir.Load, lanes: Lanes) -> None:
        memory, cells = self._reach(load, lanes)
        if not self.program.watched:
            lanes[load, "unset"] = memory.unset(cells)
        lanes[load] = memory.load(cells)

    def store(self, store: ir.Store, lanes: Lanes) -> None:
        bits = self.memories[store.memory].encode(lanes[store.value])
        memory, cells = self._reach(store, lanes, bits)
        unset = np.False_
        for load in self.program.sources.get(store, ()):
            unset = unset | lanes[load, "unset"]
        memory.store(lanes.spread(cells), bits, unset)

    def atomic(self, atomic: ir.Atomic, lanes: Lanes) -> None:
        memory, cells = self._reach(atomic, lanes)
        operands = [lanes.spread(lanes[operand]) for operand in atomic.operands]
        order = self.launch.random.permutation(lanes.count)
        lanes[atomic] = memory.update(atomic.kind, order, lanes.spread(cells), operands)

    def _reach(self, access: ir.Access, lanes: Lanes, stored: Varying = None) -> tuple[Cells, Varying]:
        """The memory and the cells that an access uses, once it has passed every check."""
        memory, cells = self.memories[access.memory], lanes[access.index]
        outside = (cells < 0) | (cells >= memory.extent)
        if some(outside):
            self._blame(access, lanes, outside, lambda use, element, _: findings.outside(use, element))
        if access.memory.space is not ir.Space.GLOBAL:
            cells = cells + self.start(access.memory, lanes.ids)
        if memory.history is not None:
            stamps = self._stamps[lanes.ids] | self.program.access_numbers[access]
            rivals = memory.history.rivals(type(access), lanes.spread(cells), stamps, stored)
            if rivals is not None:
                self._blame(access, lanes, rivals != 0, partial(self._race, rivals))
        if stored is None and self.program.watched:
            unset = memory.unset(cells)
            if some(unset):
                self._blame(access, lanes, unset, lambda use, element, _: findings.unset_read(use, element))
        return memory, cells

    def _race(self, rivals: Varying, use: findings.Use, element: findings.Element, lane: int) -> spi.Finding:
        item, number = self.launch.stamps.unpack(int(pick(rivals, lane)))
        rival = self._use(item, self.program.accesses[number - 1])
        return findings.race(use, rival, element, grouped=self.program.kernel.group is not None)

    def _use(self, item: int, access: ir.Access) -> findings.Use:
        return findings.Use(self.launch.name(item), item // self.program.group_size, access)

    def _blame(self, access: ir.Access, lanes: Lanes, guilty: Varying, explain: Callable[..., spi.Finding]) -> NoReturn:
        lane, item = self._stop(lanes.ids, guilty)
        array, indices = access.subscript or (access.memory.name, (access.index,))
        element = findings.Element(array, tuple(int(pick(lanes[index], lane)) for index in indices))
        self.launch.report(item, explain(self._use(item, access), element, lane))
        raise Faulted

    def _stop(self, ids: Varying, guilty: Varying) -> tuple[int, int]:
        """Stop the guilty lanes. Returns the lane and the item of one of them, which counts as the first to fault."""
        ids = np.atleast_1d(ids)
        lanes = np.flatnonzero(np.broadcast_to(guilty, ids.shape))
        if self.alive is None:
            self.alive = np.ones(self.size, bool)
        self.alive[ids[lanes]] = False
        lane = int(self.launch.random.choice(lanes))
        return lane, self._first + int(ids[lane])

    def meet(self, meeting: ir.Statement, arrivals: Sequence[Lanes]) -> None:
        """Take lanes, given in rising order, through a barrier or a collective. A group that is not whole stops."""
        size = self.program.group_size
        ids = np.hstack([lanes.ids for lanes in arrivals])
        whole = (np.bincount(ids // size) == size)[ids // size]
        if not whole.all():
            # If the missing items have faulted, theirs is the fault that the record keeps.
            has_faulted = self.alive is not None
            _, item = self._stop(ids, ~whole)
            if not has_faulted:
                self.launch.report(item, findings.divergence(self.launch.name(item), meeting))
        self._stamps[ids] += self.launch.stamps.barrier
        if isinstance(meeting, ir.Collective):
            values = np.hstack([lanes.spread(lanes[meeting.args[0]]) for lanes in arrivals])
            rows = values[whole].reshape(-1, size)
            values[whole] = np.broadcast_to(_COLLECTIVES[meeting.kind](rows), rows.shape).ravel()
            for lanes, share in zip(arrivals, np.split(values, len(arrivals)), strict=True):
                lanes[meeting] = share if lanes.count > 1 else share[0]
