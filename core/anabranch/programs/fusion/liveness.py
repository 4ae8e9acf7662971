"""Liveness: at which stages the contents of each array begin to matter, and at which they cease to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import Program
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


class Lifetimes(NamedTuple):
    """What one stage means for the allocations that it uses."""

    born: frozenset[Allocation]
    """Those whose earlier contents matter neither to it nor to anything later."""
    dead: frozenset[Allocation]
    """Those whose contents matter to nothing after it."""
    is_needed: bool
    """Whether anything needs what it writes."""


def lifetimes(program: Program, stages: Sequence[Stage]) -> list[Lifetimes]:
    """The lifetimes at each of a program's stages, which may have been rewritten or reordered."""
    at_end: Live = defaultdict(set)
    first_uses: dict[Allocation, int] = {}
    for position, stage in enumerate(stages):
        for allocation, footprint in stage.uses.items():
            first_uses.setdefault(allocation, position)
            if not _HELD.holds(allocation in program.unseen):
                _add(at_end, allocation, footprint.writes)
    found, at_start = _backwards(stages, at_end)
    carried = {each for each in program.unseen - program.blank if not _CARRIED.holds(not at_start[each])}
    if carried:
        at_end.update((each, at_start[each]) for each in carried)
        found, _ = _backwards(stages, at_end)
    for allocation in program.blank & first_uses.keys():
        first = found[first_uses[allocation]]
        found[first_uses[allocation]] = first._replace(born=first.born | {allocation})
    return found


def _backwards(stages: Sequence[Stage], at_end: Live) -> tuple[list[Lifetimes], Live]:
    live: Live = defaultdict(set, {allocation: set(each) for allocation, each in at_end.items()})
    found = []
    for stage in reversed(stages):
        dead = frozenset([allocation for allocation in stage.uses if not live[allocation]])
        is_needed = False
        for allocation, (reads, writes, overwrites) in stage.uses.items():
            if writes and (later := live[allocation]):
                is_needed = is_needed or any(box.meets(other) for box in writes for other in later)
                live[allocation] = {
                    box for box in later if not _COVERED.holds(any(each.covers(box) for each in overwrites))
                }
            _add(live, allocation, reads)
        born = frozenset([allocation for allocation in stage.uses if not live[allocation]])
        found.append(Lifetimes(born, dead, is_needed))
    return found[::-1], live


def _add(live: Live, allocation: Allocation, more: Sequence[Box]) -> None:
    live[allocation].update(more)
    if len(live[allocation]) > _MOST_BOXES:
        live[allocation] = {boxes.hull(live[allocation])}
