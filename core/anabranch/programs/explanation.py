"""Says in words what fusion made of a recording."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from anabranch.programs.reports import joined, name_and_line
from anabranch.programs.runs import traffic
from anabranch.programs.steps import Program
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.timelines import Work

_MOST_LINES = 20
"""The most lines under a heading, and the most kernels on a line."""


def explain(
    recorded: Sequence[Work], before: Program, after: Program, repeated: Mapping[int, Program] | None = None
) -> str:
    """The steps that run, the arrays that are dropped or held, and the fuser's notes. What repeats is said once.

    `repeated` has the programs that do several runs at a time, by their number of runs.
    """
    labels = [_label(work) for work in recorded]

    def describe(origins: Iterable[int]) -> str:
        parts = joined(labels[origin % len(labels)] for origin in origins).split(" + ")
        return " + ".join(_shortened(parts))

    users: dict[Allocation, int] = {}
    for step in before.steps:
        for at in step.slots:
            users.setdefault(at, step.origins[0])

    def arrays(allocations: Iterable[Allocation]) -> list[str]:
        return [f"{_bytes(before.sizes[at])}, first used by {labels[users[at]]}" for at in allocations]

    named = {at for step in after.steps for at in step.slots}
    made = [at for at in users if at in before.sizes]
    dropped = [at for at in made if at in after.unseen and at not in named]
    scratch = sum(after.sizes[at] for at in named if at in after.sizes and at not in before.sizes)
    saved = sum(before.sizes[at] for at in dropped) - scratch
    done = {origin for step in after.steps for origin in step.origins}
    sections = {
        "Steps": [describe(step.origins) for step in after.steps],
        "Not run, since nothing needs the result": [label for at, label in enumerate(labels) if at not in done],
        f"Arrays dropped, which saves {_bytes(max(saved, 0))}": arrays(dropped),
        "Arrays made here that are held elsewhere, and so must be written": arrays(
            at for at in made if at not in after.unseen
        ),
        "Why": [f"{describe(note.origins)}: {note.text}" if note.origins else note.text for note in after.notes],
    }
    for runs, program in (repeated or {}).items():
        sections[f"Steps for {runs} runs at a time"] = [describe(step.origins) for step in program.steps]
    lines = [
        f"Recorded: {_steps(before)}, which read and write {_bytes(traffic(before))}.",
        f"Replayed: {_steps(after)}, which read and write {_bytes(traffic(after))}.",
    ]
    for heading, entries in sections.items():
        counted = [entry if count == 1 else f"{entry} [{count:,} times]" for entry, count in Counter(entries).items()]
        lines += [f"{heading}:", *(f"  {line}" for line in _shortened(counted))] if counted else []
    return "\n".join(lines)


def _label(work: Work) -> str:
    name, place = name_and_line(work)
    return name if place is None else f"{name} ({os.path.basename(place.filename)}:{place.lineno})"


def _shortened(entries: list[str]) -> list[str]:
    more = len(entries) - _MOST_LINES
    return entries if more <= 1 else [*entries[:_MOST_LINES], f"{more:,} more"]


def _steps(program: Program) -> str:
    return "1 step" if len(program.steps) == 1 else f"{len(program.steps):,} steps"


def _bytes(nbytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >> shift:
            return f"{nbytes / (1 << shift):.1f} {unit}"
    return f"{nbytes} bytes"
