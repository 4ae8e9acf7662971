"""The execution of statements that have effects, for a batch of groups: checks, accesses and barriers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from anabranch import spi
from anabranch.spi import ir
from anabranch_sim import findings
from anabranch_sim.buffers import TrackedBytes
from anabranch_sim.lanes import LaneSet, Varying, pick, some, varies
from anabranch_sim.launch import SimLaunch
from anabranch_sim.races import AccessHistory
from anabranch_sim.typed_memory import TypedMemory

_COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "sum": lambda rows: rows.sum(axis=1, dtype=rows.dtype, keepdims=True, initial=-0.0),
    "min": lambda rows: rows.min(axis=1, keepdims=True),
    "max": lambda rows: rows.max(axis=1, keepdims=True),
    "cumsum": lambda rows: rows.cumsum(axis=1, dtype=rows.dtype),
}


class LanesFaulted(Exception):
    """Some lanes have faulted, and the statement has had no effect. It is to be tried again without them."""


class GroupBatch:
    """Whole groups that run together, with their shared and private memory, and the record of which items faulted."""

    def __init__(self, launch: SimLaunch, first_group: int, groups: int) -> None:
        self.launch = launch
        self.program = program = launch.program
        self.size = groups * program.group_size
        self._groups = groups
        self._first = first_group * program.group_size
        self.alive: Any = None
        """A bool for each item, false if it has faulted. It is None until one has."""
        self.followed = -1
        """The item that last stopped in the debugger."""
        self.memories = dict(launch.memories)
        for memory in program.kernel.memories:
            if memory.space in (ir.Space.SHARED, ir.Space.PRIVATE):
                self.memories[memory] = self._allocate(memory)

    def _allocate(self, memory: ir.Memory) -> TypedMemory:
        shared = memory.space is ir.Space.SHARED
        copies = self._groups if shared else self.size
        typed = TypedMemory(memory, TrackedBytes.unset(copies * memory.nbytes))
        if shared and self.program.watched:
            typed.history = AccessHistory(typed.bits, self.launch.stamps)
        return typed

    @cached_property
    def _stamps(self) -> Any:
        """Each item's present stamp, without an access's number."""
        items = np.arange(self._first, self._first + self.size, dtype=np.int64)
        return self.launch.stamps.first(*np.divmod(items, self.program.group_size))

    def lanes(self, ids: Varying) -> LaneSet:
        """Returns these items, which are one or all of the batch, at the start of the kernel."""
        first = self._first + (0 if varies(ids) else int(ids))
        lanes = LaneSet(ids, self.launch.coordinates(first, ids.size), slice(None))
        lanes.update(self.launch.inputs)
        return lanes

    def survivors(self, lanes: LaneSet) -> LaneSet | None:
        """Returns the lanes that have not faulted, if there are any."""
        return lanes if self.alive is None else lanes.where(self.alive[lanes.ids])

    def start(self, memory: ir.Memory, ids: Varying) -> Varying:
        """Returns the index at which each item's own copy of a memory begins."""
        if memory.space is ir.Space.SHARED:
            return ids // self.program.group_size * memory.size
        return ids * memory.size if memory.space is ir.Space.PRIVATE else 0

    def check(self, check: ir.Check, lanes: LaneSet) -> None:
        failed = ~lanes[check.condition]
        if some(failed):
            lane, item = self._stop(lanes.ids, failed)
            self.launch.fault(item, check.site, [int(pick(lanes[value], lane)) for value in check.values])
            raise LanesFaulted

    def load(self, load: ir.Load, lanes: LaneSet) -> None:
        memory, elements = self._resolve(load, lanes)
        if not self.program.watched:
            lanes[load, "unset"] = memory.unset(elements)
        lanes[load] = memory.load(elements)

    def store(self, store: ir.Store, lanes: LaneSet) -> None:
        bits = self.memories[store.memory].encode(lanes[store.value])
        memory, elements = self._resolve(store, lanes, bits)
        unset = np.False_
        for load in self.program.sources.get(store, ()):
            unset = unset | lanes[load, "unset"]
        memory.store(lanes.spread(elements), bits, unset)

    def atomic(self, atomic: ir.Atomic, lanes: LaneSet) -> None:
        memory, elements = self._resolve(atomic, lanes)
        operands = [lanes.spread(lanes[operand]) for operand in atomic.operands]
        order = self.launch.random.permutation(lanes.count)
        lanes[atomic] = memory.update(atomic.kind, order, lanes.spread(elements), operands)

    def _resolve(self, access: ir.Access, lanes: LaneSet, stored: Varying = None) -> tuple[TypedMemory, Varying]:
        """Returns the memory and the elements that an access uses, after testing for range, races and unset reads."""
        memory, elements = self.memories[access.memory], lanes[access.index]
        outside = (elements < 0) | (elements >= memory.extent)
        if some(outside):
            self._report(access, lanes, outside, lambda use, element, _: findings.outside(use, element))
        if access.memory.space is not ir.Space.GLOBAL:
            elements = elements + self.start(access.memory, lanes.ids)
        if memory.history is not None:
            stamps = self._stamps[lanes.ids] | self.program.access_numbers[access]
            conflicts = memory.history.conflicts(type(access), lanes.spread(elements), stamps, stored)
            if conflicts is not None:
                self._report(access, lanes, conflicts != 0, partial(self._race, conflicts))
        if stored is None and self.program.watched:
            unset = memory.unset(elements)
            if some(unset):
                self._report(access, lanes, unset, lambda use, element, _: findings.unset_read(use, element))
        return memory, elements

    def _race(self, conflicts: Varying, use: findings.ItemAccess, element: findings.Element, lane: int) -> spi.Finding:
        item, number = self.launch.stamps.unpack(int(pick(conflicts, lane)))
        other = self._use(item, self.program.accesses[number - 1])
        return findings.race(use, other, element, grouped=self.program.kernel.group is not None)

    def _use(self, item: int, access: ir.Access) -> findings.ItemAccess:
        return findings.ItemAccess(self.launch.name(item), item // self.program.group_size, access)

    def _report(
        self, access: ir.Access, lanes: LaneSet, failing: Varying, explain: Callable[..., spi.Finding]
    ) -> NoReturn:
        """Stops the failing lanes, reports the finding that `explain` makes for one, and raises `LanesFaulted`."""
        lane, item = self._stop(lanes.ids, failing)
        array, indices = access.subscript or (access.memory.name, (access.index,))
        element = findings.Element(array, tuple(int(pick(lanes[index], lane)) for index in indices))
        self.launch.report(item, explain(self._use(item, access), element, lane))
        raise LanesFaulted

    def _stop(self, ids: Varying, failing: Varying) -> tuple[int, int]:
        """Stops the failing lanes. Returns the lane and the item of one, which counts as the first to fault."""
        ids = np.atleast_1d(ids)
        lanes = np.flatnonzero(np.broadcast_to(failing, ids.shape))
        if self.alive is None:
            self.alive = np.ones(self.size, bool)
        self.alive[ids[lanes]] = False
        lane = int(self.launch.random.choice(lanes))
        return lane, self._first + int(ids[lane])

    def synchronise(self, barrier: ir.Statement, arrivals: Sequence[LaneSet]) -> None:
        """Takes lanes, in rising order, through a barrier or a collective. A group that is not whole stops."""
        size = self.program.group_size
        ids = np.hstack([lanes.ids for lanes in arrivals])
        whole = (np.bincount(ids // size) == size)[ids // size]
        if not whole.all():
            # If the missing items have faulted, theirs is the fault that the record keeps.
            has_faulted = self.alive is not None
            _, item = self._stop(ids, ~whole)
            if not has_faulted:
                self.launch.report(item, findings.divergence(self.launch.name(item), barrier))
        self._stamps[ids] += self.launch.stamps.barrier
        if isinstance(barrier, ir.Collective):
            values = np.hstack([lanes.spread(lanes[barrier.args[0]]) for lanes in arrivals])
            rows = values[whole].reshape(-1, size)
            values[whole] = np.broadcast_to(_COLLECTIVES[barrier.kind](rows), rows.shape).ravel()
            for lanes, share in zip(arrivals, np.split(values, len(arrivals)), strict=True):
                lanes[barrier] = share if lanes.count > 1 else share[0]
