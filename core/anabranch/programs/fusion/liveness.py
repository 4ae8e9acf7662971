"""Liveness: at which stages the contents of each array begin to matter, and at which they cease to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import Note, Program
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.transforms import boxes
from anabranch.transforms.boxes import Box

Live: TypeAlias = defaultdict[Allocation, set[Box]]
"""The bytes of each allocation that something will read before they are overwritten."""

_MOST_BOXES = 32
"""The most boxes that are told apart in one allocation. This keeps the analysis linear."""

_HELD = Rule("held-arrays", "An array that someone holds has its contents at the end of a run")
_CARRIED = Rule("carried-values", "What the next run reads is kept")
_COVERED = Rule("partial-writes", "A write ends the life of only what it is sure to overwrite")
_CANNOT_FAULT = Rule("needless-faults", "A launch that may fault or print runs, even if nothing needs what it writes")


class Lifetimes(NamedTuple):
    """What one stage means for the allocations that it uses. Bytes that the program never uses are not counted."""

    born: frozenset[Allocation]
    """Those whose earlier contents matter neither to it nor to anything later."""
    dead: frozenset[Allocation]
    """Those whose contents matter to nothing after it."""


def lifetimes(program: Program, stages: Sequence[Stage]) -> list[Lifetimes]:
    """The lifetimes at each of a program's stages, which may have been rewritten or reordered."""
    live, found = _live_at_end(program, stages), []
    for stage in reversed(stages):
        # On a debug target a finding may stop any item of a kernel, and so uncover what a fill had left there.
        may_die = stage.may_fault or not program.engine.target.debug
        dead = frozenset([allocation for allocation in stage.uses if may_die and not live[allocation]])
        _step_back(live, stage)
        found.append(Lifetimes(frozenset([allocation for allocation in stage.uses if not live[allocation]]), dead))
    found.reverse()
    unused = set() if program.engine.target.debug else set(program.blank)  # It reports reads of unset memory.
    for position, stage in enumerate(stages):
        if first := unused.intersection(stage.uses):
            found[position] = found[position]._replace(born=found[position].born | first)
            unused -= first
    return found


def drop_dead_stages(program: Program, stages: Sequence[Stage], notes: list[Note]) -> list[Stage]:
    """The pass that drops each launch, fill and copy whose results nothing needs."""
    live, kept = _live_at_end(program, stages), []
    for stage in reversed(stages):
        is_known = stage.summary is not None or stage.is_plain_copy
        is_needed = any(box.meets(read) for at, use in stage.uses.items() for box in use.writes for read in live[at])
        if is_needed or not _CANNOT_FAULT.holds(is_known and not stage.may_fault):
            _step_back(live, stage, is_sure=not stage.may_fault)
            kept.append(stage)
    return kept[::-1]


def _live_at_end(program: Program, stages: Sequence[Stage]) -> Live:
    """What the program writes to arrays that someone can see, and what its next run reads of the others."""
    live: Live = defaultdict(set)
    for stage in reversed(stages) if not program.unseen <= program.blank else ():
        _step_back(live, stage)
    carried = (each for each in program.unseen - program.blank if not _CARRIED.holds(not live[each]))
    live = defaultdict(set, {each: live[each] for each in carried})
    for stage in stages:
        for allocation, footprint in stage.uses.items():
            if not _HELD.holds(allocation in program.unseen):
                _add(live, allocation, footprint.writes)
    return live


def _step_back(live: Live, stage: Stage, is_sure: bool = True) -> None:
    """Turn what is live after a stage into what is live before it. Unless it `is_sure` to finish, it ends no life."""
    for allocation, (reads, writes, overwrites) in stage.uses.items():
        if writes and is_sure:
            live[allocation] = {
                box for box in live[allocation] if not _COVERED.holds(any(each.covers(box) for each in overwrites))
            }
        _add(live, allocation, reads)


def _add(live: Live, allocation: Allocation, more: Sequence[Box]) -> None:
    live[allocation].update(more)
    if len(live[allocation]) > _MOST_BOXES:
        live[allocation] = {boxes.hull(live[allocation])}
