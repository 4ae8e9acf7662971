"""The pass that tiles a program: it describes the steps to the planner, and makes a step of each phase of a plan."""

from __future__ import annotations

import functools
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from anabranch import ir
from anabranch.programs.fusion.liveness import lifetimes
from anabranch.programs.fusion.stages import Stage, stages_of
from anabranch.programs.fusion.tiling import footprints
from anabranch.programs.fusion.tiling.footprints import Footprint
from anabranch.programs.fusion.tiling.grouping import Member, Plan, Planner
from anabranch.programs.steps import RECORDS, Note, Program, Step
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import LoadedKernel
from anabranch.spi import Binary, TiledStage, TilingDriver

_SMALL_SECONDS = 5e-6
"""A step that takes less than this is not worth sharing among threads."""
_MOST_SCALARS = 8
"""The most sets of scalars for which like launches are analysed apart. Past that, those that vary are unknown."""
_STATEMENT_SECONDS = 0.05e-9
_MOST_TRIPS = 1 << 16
_CHEAP = 1 / 50
"""The share of a neighbour's time under which a launch is cut finely, even if that leaves lanes idle."""
_COPY_GRANULE = 64
_LEAF = "leaf"


def tile(program: Program) -> Program:
    """Run steps by turns, a strip at a time, and runs of small steps as one, if the driver can."""
    driver = program.engine.driver
    if not isinstance(driver, TilingDriver) or len(program.steps) < 2:
        return program
    tiler, end = _Tiler(program, driver), len(program.steps)
    groups: list[list[Step]] = []
    while end:
        count, steps = tiler.group_before(end)
        groups.append(steps)
        end -= count
    return program.with_steps([step for steps in groups[::-1] for step in steps], tiler.notes[::-1])


class _TiledKernel(LoadedKernel):
    """One phase of a plan, as a driver's program. It keeps the kernels of its stages loaded."""

    __slots__ = ("stages",)
    stages: Sequence[LoadedKernel | None]


class _Loaded(NamedTuple):
    """A plan that is ready for any steps that are like those which it was made for."""

    plan: Plan
    phases: list[_TiledKernel]
    slots: list[tuple[int, int]]
    """The launch, and the slot of that, from which each of its buffers comes."""


class _Tiler:
    """Forms groups from the end of a program backwards. Each structure is planned once, however often it repeats."""

    def __init__(self, program: Program, driver: TilingDriver) -> None:
        self._program, self._driver, self._steps = program, driver, program.steps
        self._stages = stages_of(program)
        self._lifetimes = lifetimes(program, self._stages)
        self._is_eager = any(stage.code.kernel.low_thresholds for stage in self._stages if stage.code)
        self._planner = Planner(driver.threads, driver.cache_bytes, self._is_eager)
        self._unknown = _varying_scalars(self._stages)
        self._statements = functools.cache(_most_statements)
        self._seconds = list(map(self._estimate, self._steps, self._stages))
        self._footprints: dict[Hashable, Footprint] = {}
        self._pieces = functools.cache(self._in_pieces)
        self._plans: dict[bool, dict[Any, Any]] = {False: {}, True: {}}
        """Tries, for tiles and for sequences: each level is a member, from the last, and a leaf is what was planned."""
        self.notes: list[Note] = []

    def group_before(self, end: int) -> tuple[int, list[Step]]:
        """How many of the steps before `end` run together, and the steps that take their place."""
        for whole in (False, True):
            if (whole or not self._is_small(end - 1)) and (loaded := self._planned(end, whole)):
                count = len(loaded.plan.memories)
                return count, self._bound(loaded, end - count, end, whole)
        return 1, [self._steps[end - 1]]

    def _estimate(self, step: Step, stage: Stage) -> float:
        seconds = self._driver.estimate(step.kernel and step.kernel.handle, step.grid or (_units(step),), step.params)
        if math.isinf(seconds) and stage.summary:
            return math.prod(step.grid) * self._statements(stage.summary.kernel.body) * _STATEMENT_SECONDS
        return seconds

    def _is_small(self, at: int) -> bool:
        return _units(self._steps[at]) < 2 if self._is_eager else self._seconds[at] < _SMALL_SECONDS

    def _planned(self, end: int, whole: bool) -> _Loaded | None:
        numbers: dict[Allocation, int] = {}
        seen: list[tuple[LoadedKernel | None, Member] | None] = []

        def key_at(position: int) -> tuple[LoadedKernel | None, Member] | None:
            while len(seen) <= position:
                at = end - 1 - len(seen)
                member = self._member(at, numbers, whole) if at >= 0 else None
                seen.append(member and (self._steps[at].kernel, member))
            return seen[position]

        def members(position: int) -> Member | None:
            return key[1] if (key := key_at(position)) else None

        node, depth = self._plans[whole], 0
        while _LEAF not in node and (child := node.get(key_at(depth))) is not None:
            node, depth = child, depth + 1
        if _LEAF not in node:
            plan = self._planner.in_sequence(members) if whole else self._planner.in_tiles(members)
            for key in seen[depth:]:
                node = node.setdefault(key, {})
            node[_LEAF] = plan and self._load(plan, end)
        loaded: _Loaded | None = node[_LEAF]
        return loaded

    def _member(self, at: int, numbers: dict[Allocation, int], whole: bool) -> Member | None:
        step, life, is_small = self._steps[at], self._lifetimes[at], self._is_small(at)
        if whole:
            # Only memory that might be folded needs its extents, so steps on other views of the rest are alike.
            unseen = self._program.unseen
            extents = tuple(
                [each if to in unseen else (0, 0) for to, each in zip(step.slots, _extents(step), strict=True)]
            )
            key = _units(step), extents
            is_brief = self._seconds[at] < _SMALL_SECONDS * (1 if key[0] > 1 else 10)
            footprint = self._footprint(key, lambda: footprints.of_whole(*key)) if is_brief else None
        else:
            unseen, footprint = self._program.sizes, self._pieces(at)
        if footprint is None:
            return None
        uses = [slot.reads or slot.writes for slot in step.kernel.abi.slots] if step.kernel else (True, True)
        memories = [
            numbers.setdefault(to, len(numbers)) if used else None for to, used in zip(step.slots, uses, strict=True)
        ]
        born, dead = (frozenset([numbers[to] for to in each if to in unseen and to in numbers]) for each in life[:2])
        return Member(footprint, tuple(memories), born, dead, _rounded(self._seconds[at]), is_small)

    def _footprint(self, key: Hashable, make: Callable[[], Footprint]) -> Footprint:
        return self._footprints.get(key) or self._footprints.setdefault(key, make())

    def _in_pieces(self, at: int) -> Footprint | None:
        """A step's footprint, unless it must run whole, or had better."""
        step, stage, extents = self._steps[at], self._stages[at], _extents(self._steps[at])
        if stage.summary is None:
            return None
        if step.kernel is None:
            granule = 1 if self._is_eager else _COPY_GRANULE
            return self._footprint(extents, lambda: footprints.of_copy(extents, granule))
        code, granule = step.kernel.code, self._driver.granule(step.kernel.handle)
        # Threads share a launch of unknown length better by themselves than in bands.
        if code is None or not granule or (math.isinf(self._seconds[at]) and not self._is_eager):
            return None
        is_cheap = self._is_small(at) or self._seconds[at] < _CHEAP * max(self._seconds[max(at - 2, 0) : at + 3])
        granule = 1 if self._is_eager or is_cheap else granule
        unknown, count = self._unknown[stage.summary], len(step.fields) - bool(code.kernel.sites)
        known = {at: step.fields[at] for at in range(count) if at not in unknown}
        footprint = self._footprint(
            (code, extents, granule, *known.items()),
            lambda: footprints.of_launch(code.kernel, step.grid, known, extents, granule),
        )
        # A transpose has a walk of its own, which strips would spoil.
        is_scattered = any(each.widest > max(self._driver.cache_bytes, each.nbytes // 2) for each in footprint.accesses)
        return None if is_scattered and not self._is_small(at) else footprint

    def _load(self, plan: Plan, end: int) -> _Loaded:
        steps = self._steps[end - len(plan.memories) : end]
        buffers: dict[Hashable, int] = {version: -1 - number for number, version in enumerate(plan.windows)}
        slots, stages, params_at = [], [], 0
        for position, (step, memories) in enumerate(zip(steps, plan.memories, strict=True)):
            for slot, memory in enumerate(memories):
                if isinstance(memory, int) and memory not in buffers:
                    buffers[memory] = len(slots)
                    slots.append((position, slot))
            # Any pointer will do for a slot that is not used.
            numbers = [buffers.get(memory, -1) for memory in memories]
            stages.append(TiledStage(step.kernel and step.kernel.handle, numbers, params_at))
            params_at += len(_params(step))
        abi = ir.Abi("tiles", 1, None, (ir.Slot(ir.Type.U8, True, True),) * len(slots), f"<{params_at}x")
        phases = []
        for tasks in plan.phases:
            seconds = _seconds_of(tasks, steps, self._seconds[end - len(steps) : end])
            program = self._driver.tiled(stages, tasks, plan.scratch_bytes, seconds)
            phases.append(_TiledKernel(self._driver, Binary(code=b"", source=""), abi, load=lambda _, p=program: p))
            phases[-1].stages = [step.kernel for step in steps]
        return _Loaded(plan, phases, slots)

    def _bound(self, loaded: _Loaded, start: int, end: int, whole: bool) -> list[Step]:
        steps, plan = self._steps[start:end], loaded.plan
        slots = tuple([steps[position].slots[slot] for position, slot in loaded.slots])
        named = set(slots)
        reads, writes = (
            tuple(dict.fromkeys(span for step in steps for span in getattr(step, use) if span[0] in named))
            for use in ("reads", "writes")
        )
        params, origins = b"".join(map(_params, steps)), tuple([at for step in steps for at in step.origins])
        may_fault = RECORDS in named and any(stage.may_fault for stage in self._stages[start:end])
        text = "small, so run one after another in one step" if whole else f"run by turns, in {plan.strips:,} strips"
        if plan.windows:
            count = len({version.memory for version in plan.windows})
            text += f", with {count:,} {'temporary' if count == 1 else 'temporaries'} kept in cache alone"
        if len(loaded.phases) > 1:
            text += ", and with the rows where threads meet done first"
        self.notes.append(Note(origins, text))
        return [
            Step(kernel, (len(tasks),), slots, params, reads, writes, origins, may_fault)
            for kernel, tasks in zip(loaded.phases, plan.phases, strict=True)
        ]


def _varying_scalars(stages: Sequence[Stage]) -> dict[Hashable, set[int]]:
    """For each summary, the positions of the scalars that differ so often that a footprint must hold for any value."""
    values: defaultdict[Hashable, set[tuple[tuple[int, Any], ...]]] = defaultdict(set)
    for stage in stages:
        if stage.code:
            values[stage.summary].add(tuple([(at, stage.fields[at]) for at in stage.code.scalars]))
    return {
        summary: {at for at, _ in set().union(*each) - set(next(iter(each)))} if len(each) > _MOST_SCALARS else set()
        for summary, each in values.items()
    }


def _most_statements(region: ir.Region) -> float:
    """How many statements an item runs at most, which is infinity if a loop is not known to be short."""
    total = 0.0
    for statement in region.statements:
        trips = math.inf if isinstance(statement, ir.Loop) else 1
        if isinstance(statement, ir.For) and statement.start.bounds and statement.stop.bounds:
            trips = max(statement.stop.bounds[1] - statement.start.bounds[0], 1)
        total += 1 + sum(
            (trips if trips < _MOST_TRIPS else math.inf) * (1 + _most_statements(each)) for each in statement.regions
        )
    return total


def _units(step: Step) -> int:
    if step.kernel is None:
        return step.writes[0][2] - step.writes[0][1]
    return math.prod(step.grid) // math.prod(step.kernel.abi.group or ())


def _extents(step: Step) -> tuple[tuple[int, int], ...]:
    if step.kernel is None:
        return tuple([(start - at.base, stop - at.base) for at, start, stop in (step.writes[0], step.reads[0])])
    hulls: dict[Allocation, tuple[int, int]] = {}
    for at, start, stop in (*step.reads, *step.writes):
        if start < stop:
            low, high = hulls.get(at, (start - at.base, stop - at.base))
            hulls[at] = min(low, start - at.base), max(high, stop - at.base)
    return tuple([hulls.get(at, (0, 0)) for at in step.slots])


def _params(step: Step) -> bytes:
    return step.params if step.kernel else struct.pack("<qq", *(start for start, _ in _extents(step)))


def _rounded(seconds: float) -> float:
    """The time to two significant bits, so that launches whose loops differ a little share a plan."""
    fraction, exponent = math.frexp(min(seconds, 1e6))
    return math.ldexp(math.ceil(4 * fraction) / 4, exponent)


def _seconds_of(tasks: Sequence[footprints.Ints], steps: Sequence[Step], seconds: Sequence[float]) -> float:
    """The time of all the rows of some tasks."""
    rows = np.concatenate(tasks)
    calls = rows[rows[:, 0] >= 0]
    paces = np.array([each / _units(step) for step, each in zip(steps, seconds, strict=True)])
    return float((paces[calls[:, 0]] * (calls[:, 2] - calls[:, 1])).sum())
