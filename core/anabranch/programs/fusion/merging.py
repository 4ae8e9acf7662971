"""The pass that makes each cluster of stages one launch, or a few, and keeps what they pass on in registers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from anabranch import ir
from anabranch.programs.fusion.binding import Binder
from anabranch.programs.fusion.clustering import find_clusters, finest_shape
from anabranch.programs.fusion.cutting import find_cuts
from anabranch.programs.fusion.liveness import Lifetimes, lifetimes
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.sharing import share_memory
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import Note, Program
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.transforms.addresses import items_may_meet
from anabranch.transforms.specialising import is_watched
from anabranch.transforms.splicing import InRegisters, Place

_MOST_REGISTERS = 16
"""The most elements of one array that an item keeps."""

_BORN_HERE = Rule("earlier-contents", "An array leaves memory only if nothing reads what it held before the launch")
_UNSHARED = Rule("atomics-in-memory", "An array through which items pass data, as by atomics, stays in memory")
_OWN_FAULTS = Rule("own-record", "Each merged launch reports its faults in its own record")


def merge_stages(program: Program, stages: Sequence[Stage], notes: list[Note]) -> list[Stage]:
    """The stages, with those merged that can be."""
    clusters = find_clusters(stages, program.engine.target, notes)
    stages = [stage for cluster in clusters for stage in cluster]
    lives = lifetimes(program, stages)
    ends: list[int] = []
    is_moved = False
    for start, stop in itertools.pairwise(itertools.accumulate(map(len, clusters), initial=0)):
        cuts = list(find_cuts(stages[start:stop], lives[start:stop], program.engine.target))
        if len(cuts) > 1:
            stages[start:stop] = share_memory(program, stages[start:stop], lives[start:stop], cuts)
            is_moved = True
        ends += [start + cut for cut in cuts]
    lives = lifetimes(program, stages) if is_moved else lives
    return [_merged(stages[start:stop], lives[start:stop]) for start, stop in itertools.pairwise([0, *ends])]


def _merged(stages: Sequence[Stage], lives: Sequence[Lifetimes]) -> Stage:
    """One launch for some stages of a cluster."""
    first = stages[0]
    if first.summary is None or (len(stages) == 1 and not first.shifts and not _has_dead_stores(first, lives[0])):
        return first
    places = _out_of_memory(stages, lives)
    if len(stages) == 1 and not (places or first.shifts):
        return first
    faulting = [stage for stage in stages if stage.may_fault]
    binder, pieces = Binder(), []
    for stage in stages:
        elsewhere: dict[int, Place] = {}
        for at, (base, value) in enumerate(zip(stage.known.bases, stage.bases, strict=True)):
            if (allocation := stage.slots[base.slot]) in places:
                place = places[allocation]
                elsewhere[at] = place and InRegisters(place.array, value - place.base)
        has_own_record = not _OWN_FAULTS.holds(not stage.known.has_checks or stage is faulting[-1])
        pieces.append(binder.piece(stage, elsewhere, has_own_record))
    keeper = faulting[-1] if faulting else first if first.known.kernel.group else None
    grid = keeper.known.grid if keeper else finest_shape(stages) or (1,)
    origins = tuple(sorted({origin for stage in stages for origin in stage.origins}))
    return binder.stage(pieces, grid, origins, faulting[-1] if faulting else None)


def _has_dead_stores(stage: Stage, life: Lifetimes) -> bool:
    return any(stage.uses[allocation].writes for allocation in life.dead)


def _out_of_memory(stages: Sequence[Stage], lives: Sequence[Lifetimes]) -> dict[Allocation, InRegisters | None]:
    """The arrays that a merged kernel need not have in memory, each with its registers unless it is never read."""
    users: dict[Allocation, list[int]] = {}
    for position, stage in enumerate(stages):
        for allocation in stage.uses:
            users.setdefault(allocation, []).append(position)
    found: dict[Allocation, InRegisters | None] = {}
    shape = finest_shape(stages)
    for allocation, positions in users.items():
        own = [stages[position] for position in positions]
        if allocation not in lives[positions[-1]].dead or not any(stage.uses[allocation].writes for stage in own):
            continue
        addresses = [each.over(stage.known.shape, shape) for stage in own for each in stage.addresses[allocation]]
        starts = {address.start for address in addresses}
        is_plain = all(not each.others and each.factors == addresses[0].factors for each in addresses)
        if not any(stage.uses[allocation].reads for stage in own):
            if not any(_may_race(stage, allocation) for stage in own):
                found[allocation] = None
        elif (
            is_plain
            and len(starts) <= _MOST_REGISTERS
            and _UNSHARED.holds(not any(_is_shared(stage, allocation) for stage in own))
            and _BORN_HERE.holds(allocation in lives[positions[0]].born)
        ):
            found[allocation] = InRegisters(len(found), min(starts))
    return found


def _is_shared(stage: Stage, allocation: Allocation) -> bool:
    """Whether a stage's items may pass data to one another through an array, rightly or by a race that is reported."""
    summary, slot = stage.known, stage.slots.index(allocation)
    atomics = (access for each, access in summary.accesses.items() if isinstance(each, ir.Atomic))
    has_atomics = any(summary.bases[access.base].slot == slot for access in atomics)
    return has_atomics or summary.kernel.group is not None or _may_race(stage, allocation)


def _may_race(stage: Stage, allocation: Allocation) -> bool:
    """Whether a debug target may have a race on an array to report."""
    addresses = stage.addresses[allocation]
    pairs = ((one, other) for one in addresses if addresses[one] for other in addresses)
    return is_watched(stage.known.kernel) and any(itertools.starmap(items_may_meet, pairs))
