"""Gives one name to temporaries that are never alive together, as the pool would have given them one buffer."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence

from anabranch.programs.steps import Program, Step
from anabranch.runtime.scheduling.allocation import Allocation, Spans


def with_reuse(program: Program, temporaries: Collection[Allocation]) -> Sequence[Step] | None:
    """The steps, with each of these temporaries in an earlier one's memory where it can be; or None if none can."""
    last_uses = {at: number for number, step in enumerate(program.steps) for at in step.slots if at in temporaries}
    free: defaultdict[int, list[Allocation]] = defaultdict(list)
    names: dict[Allocation, Allocation] = {}
    for number, step in enumerate(program.steps):
        used = [at for at in dict.fromkeys(step.slots) if at in temporaries]
        for at in used:
            if at not in names:
                names[at] = free[program.sizes[at]].pop() if free[program.sizes[at]] else at
        for at in used:
            if last_uses[at] == number:
                free[program.sizes[at]].append(names[at])
    if all(at is name for at, name in names.items()):
        return None

    def renamed(spans: Spans) -> Spans:
        return tuple([(names.get(at, at), start, stop) for at, start, stop in spans])

    return [
        dataclasses.replace(
            step,
            slots=tuple([names.get(at, at) for at in step.slots]),
            reads=renamed(step.reads),
            writes=renamed(step.writes),
        )
        for step in program.steps
    ]
