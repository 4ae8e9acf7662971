"""The pass that tiles a program: it has each group of steps planned, and makes a step of each phase of the plan."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.programs.fusion.stages import conflict
from anabranch.programs.fusion.tiling.grouping import Member, Plan, Planner
from anabranch.programs.fusion.tiling.members import Describer, extents_of, units_of
from anabranch.programs.fusion.tiling.reuse import with_reuse
from anabranch.programs.steps import RECORDS, Note, Program, Step
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import LoadedKernel
from anabranch.spi import Binary, TiledStage, TilingDriver

_Key: TypeAlias = tuple[LoadedKernel | None, Member] | None
_LEAF = "leaf"


def tile(program: Program) -> Program:
    """Run steps by turns, a strip at a time, and runs of small steps as one, if the driver can."""
    driver = program.engine.driver
    if not isinstance(driver, TilingDriver) or len(program.steps) < 2:
        return program
    tiled = _tiled(program, driver)
    # All the memory of a group is in use at once, so temporaries that were not folded would pile up in a long one.
    groups = (step for step in tiled.steps if isinstance(step.kernel, _TiledKernel))
    steps = with_reuse(program, program.blank & program.unseen & {at for step in groups for at in step.slots})
    return tiled if steps is None else _tiled(program.with_steps(steps), driver)


def _tiled(program: Program, driver: TilingDriver) -> Program:
    tiler, end = _Tiler(program, driver), len(program.steps)
    groups: list[list[Step]] = []
    while end:
        count, steps = tiler.group_before(end)
        groups.append(steps)
        end -= count
    return program.with_steps([step for steps in groups[::-1] for step in steps], tiler.notes[::-1])


class _TiledKernel(LoadedKernel):
    """One phase of a plan, as a driver's program. It keeps the kernels of its stages loaded."""

    __slots__ = ("stages", "tasks")

    def __init__(self, driver: TilingDriver, handle: Any, abi: ir.Abi, steps: Sequence[Step], tasks: int) -> None:
        super().__init__(driver, Binary(code=b"", source=""), abi, load=lambda _: handle)
        self.stages, self.tasks = [step.kernel for step in steps], tasks


class _Loaded(NamedTuple):
    """A plan that is ready for any steps that are like those which it was made for."""

    length: int
    phases: list[_TiledKernel]
    slots: list[tuple[int, int]]
    """The step, and the slot of that, from which each of its buffers comes."""
    text: str


class _Tiler:
    """Forms groups from the end of a program backwards. Each structure is planned once, however often it repeats."""

    def __init__(self, program: Program, driver: TilingDriver) -> None:
        self._driver, self._steps, self._describer = driver, program.steps, Describer(program, driver)
        self._planner = Planner(driver.threads, driver.cache_bytes, self._describer.is_eager)
        self._plans: dict[bool, dict[Any, Any]] = {False: {}, True: {}}
        """A trie for tiles, and one for sequences. A path is the members that the planner looked at, from the last."""
        self.notes: list[Note] = []

    def group_before(self, end: int) -> tuple[int, list[Step]]:
        """How many of the steps before `end` run together, and the steps that take their place."""
        loaded = self._planned(end, whole=False) if self._describer.may_end_tiles(end - 1) else None
        if loaded := loaded or self._planned(end, whole=True):
            count, steps = loaded.length, self._bound(loaded, end)
        else:
            count, steps = 1, [self._steps[end - 1]]
        self._explain_cut(end - count)
        return count, steps

    def _explain_cut(self, at: int) -> None:
        """Note why a large step is not tiled with the large step before it, on which it depends."""
        describer, steps = self._describer, self._steps
        if at and not (describer.is_small(at - 1) or describer.is_small(at)) and conflict(steps[at - 1], steps[at]):
            reasons = {each: found for each in (at, at - 1) if isinstance(found := describer.in_pieces(each), str)}
            self.notes += [Note(steps[each].origins, f"not tiled, since {why}") for each, why in reasons.items() if why]
            if not reasons:
                text = "not tiled with the work before it, since too much of that would have to run ahead"
                self.notes.append(Note(steps[at].origins, text))

    def _planned(self, end: int, *, whole: bool) -> _Loaded | None:
        numbers: dict[Allocation, int] = {}
        seen: list[_Key] = []

        def key_at(position: int) -> _Key:
            while len(seen) <= position:
                at = end - 1 - len(seen)
                member = self._describer.member(at, numbers, whole=whole) if at >= 0 else None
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

    def _load(self, plan: Plan, end: int) -> _Loaded:
        start = end - len(plan.memories)
        steps = self._steps[start:end]
        buffers: dict[Hashable, int] = {version: -1 - number for number, version in enumerate(plan.windows)}
        slots, stages, params_at = list[tuple[int, int]](), [], 0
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
        paces = np.array(self._describer.seconds[start:end]) / [units_of(step) for step in steps]
        phases = []
        for tasks in plan.phases:
            stage, begin, stop, _ = (rows := np.concatenate(tasks))[rows[:, 0] >= 0].T
            handle = self._driver.tiled(stages, tasks, plan.scratch_bytes, float((paces[stage] * (stop - begin)).sum()))
            phases.append(_TiledKernel(self._driver, handle, abi, steps, len(tasks)))
        return _Loaded(len(steps), phases, slots, _describe(plan))

    def _bound(self, loaded: _Loaded, end: int) -> list[Step]:
        steps = self._steps[end - loaded.length : end]
        slots = tuple([steps[position].slots[slot] for position, slot in loaded.slots])
        named = set(slots)
        reads = tuple(dict.fromkeys(span for step in steps for span in step.reads if span[0] in named))
        writes = tuple(dict.fromkeys(span for step in steps for span in step.writes if span[0] in named))
        params, origins = b"".join(map(_params, steps)), tuple([at for step in steps for at in step.origins])
        may_fault = RECORDS in named and any(step.may_fault for step in steps)
        self.notes.append(Note(origins, loaded.text))
        return [Step(each, (each.tasks,), slots, params, reads, writes, origins, may_fault) for each in loaded.phases]


def _params(step: Step) -> bytes:
    return step.params if step.kernel else struct.pack("<qq", *(start for start, _ in extents_of(step)))


def _describe(plan: Plan) -> str:
    text = f"tiled, in {plan.strips:,} strips" if plan.strips > 1 else "small, so run one after another in one step"
    if count := len({version.memory for version in plan.windows}):
        text += f", with {count:,} {'temporary' if count == 1 else 'temporaries'} only in cache"
    return text
