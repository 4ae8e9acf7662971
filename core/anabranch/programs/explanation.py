"""Says in words what fusion made of a recording."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.programs.steps import Program
from anabranch.runtime.scheduling.timelines import Work


def explain(recorded: Sequence[Work], before: Program, after: Program) -> str:
    names = [work[0].name or work[0].kind for work in recorded]
    lines = [f"{len(before.steps)} recorded, {len(after.steps)} run"]
    lines += [" + ".join(names[origin] for origin in step.origins) for step in after.steps]
    lines += [f"{', '.join(names[origin] for origin in note.origins)}: {note.text}" for note in after.notes]
    return "\n".join(lines)
