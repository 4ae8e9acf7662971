"""Shares out buffers among a call's arrays, so that those which are never needed at once have the same."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from anabranch.programs.steps import Step
from anabranch.runtime.scheduling.allocation import Allocation


def share_buffers(
    steps: Sequence[Step], sizes: Mapping[Allocation, int], results: Collection[Allocation], *, reuse: bool
) -> tuple[list[int], dict[Allocation, int]]:
    """The size of each buffer, and the buffer of each allocation that needs one. The results have the first buffers.

    It goes from the last step to the first, so that a result lends its buffer until the step that first uses it.
    """
    capacities = [sizes[at] for at in results]
    places = {at: place for place, at in enumerate(results)}
    first_uses = {at: number for number, step in reversed(list(enumerate(steps))) for at in step.slots}
    free: dict[int, list[int]] = {}
    for number, step in reversed(list(enumerate(steps))):
        used = [at for at in dict.fromkeys(step.slots) if at in sizes]
        for at in used:
            if at not in places:
                places[at] = _take(free, capacities, sizes[at], len(results))
        for at in used if reuse else ():
            if first_uses[at] == number:
                free.setdefault(capacities[places[at]], []).append(places[at])
    return capacities, places


def _take(free: dict[int, list[int]], capacities: list[int], nbytes: int, fixed: int) -> int:
    """The smallest free buffer that is large enough; else the largest that may grow; else a new one."""
    fitting = [size for size in free if size >= nbytes]
    growing = [size for size, places in free.items() if places[-1] >= fixed]
    if not fitting and not growing:
        capacities.append(nbytes)
        return len(capacities) - 1
    size = min(fitting) if fitting else max(growing)
    place = free[size].pop()
    if not free[size]:
        del free[size]
    capacities[place] = max(size, nbytes)
    return place
