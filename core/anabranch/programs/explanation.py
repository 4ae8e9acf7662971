"""Says in words what fusion made of a recording."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from anabranch.programs.reports import joined, name_and_line
from anabranch.programs.runs import traffic, whole_steps
from anabranch.programs.steps import Program, Step
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.timelines import Work

_MOST_LINES = 20
"""The most entries under a heading, and the most kernels on a line."""
_PART = "part of "


def labels_of(recorded: Sequence[Work], algorithms: Iterable[tuple[str, range]]) -> list[str]:
    """What the user knows each piece of work by: its kernel, or the algorithm that it is for, and its line."""
    names = {at: _PART * (len(positions) > 1) + name for name, positions in algorithms for at in positions}
    found = list(map(name_and_line, recorded))
    files = {place.filename for _, place in found if place}
    prefixes = {file: f"{os.path.basename(file)}:" if len(files) > 1 else "line " for file in files}
    return [
        names.get(at, name) + (f" ({prefixes[place.filename]}{place.lineno})" if place else "")
        for at, (name, place) in enumerate(found)
    ]


def explain(
    labels: Sequence[str],
    before: Program,
    after: Program,
    repeated: Mapping[int, Program] | None = None,
    held: Collection[Allocation] = (),
) -> str:
    """The steps that run, each with the fuser's notes, and the arrays that are dropped. What repeats is said once.

    `repeated` has the programs that do several runs at a time, by their number of runs. `held` has the arrays that
    the user may not mean to hold.
    """
    users: dict[Allocation, int] = {}
    for step in before.steps:
        for at in step.slots:
            users.setdefault(at, step.origins[0])

    def arrays(allocations: Iterable[Allocation]) -> list[str]:
        sizes: dict[str, list[int]] = {}
        for at in allocations:
            sizes.setdefault(labels[users[at]], []).append(before.sizes[at])
        return _listed(
            _bytes(sum(each)) + f" in {len(each):,} arrays" * (len(each) > 1) + f", first used by {label}"
            for label, each in sizes.items()
        )

    steps = whole_steps(after)
    titles = [_title(labels, step.origins) for step in steps]
    notes: dict[str | None, list[str]] = {}
    placed = _placed_notes(labels, before, after, steps)
    for title, text in dict.fromkeys((None if at is None else titles[at], text) for at, text in placed):
        notes.setdefault(title, []).append(text)
    named = {at for step in steps for at in step.slots}
    dropped = [at for at in users if at in after.unseen and at not in named]
    scratch = sum(after.sizes[at] for at in named if at in after.sizes and at not in before.sizes)
    saved = sum(before.sizes[at] for at in dropped) - scratch
    done = {origin for step in steps for origin in step.origins}
    sections = {
        "Steps": _listed(titles, notes),
        "Not run, since nothing needs the result": _listed(label for at, label in enumerate(labels) if at not in done),
        f"Arrays dropped, which saves {_bytes(max(saved, 0))}": arrays(dropped),
        "Arrays made here that are held elsewhere, and so must be written": arrays(at for at in users if at in held),
        "Notes": _listed(notes.get(None, ())),
    }
    for runs, program in (repeated or {}).items():
        entries = (_title(labels, step.origins) for step in whole_steps(program))
        sections[f"Steps for {runs} runs at a time"] = _listed(entries)
    lines = [f"Recorded: {_total(before.steps)}.", f"Replayed: {_total(steps)}."]
    for heading, listed in sections.items():
        lines += [f"{heading}:", *(f"  {entry}" for entry in listed)] if listed else []
    return "\n".join(lines)


def _placed_notes(
    labels: Sequence[str], before: Program, after: Program, steps: Sequence[Step]
) -> Iterator[tuple[int | None, str]]:
    """The notes that are worth reading, each with the position of its step, if it is about one."""
    works = [frozenset(step.origins) for step in steps]
    position_of = {origin: position for position in reversed(range(len(steps))) for origin in works[position]}
    writers: dict[Allocation, int] = {}
    sources: list[set[int]] = []  # For each piece of work, those that last wrote the arrays that it uses.
    for origin, step in enumerate(before.steps):
        sources.append({writers[at] for at in step.slots if at in writers})
        writers |= {span[0]: origin for span in step.writes}
    for origins, text in after.notes:
        if origins and origins[-1] not in position_of:  # It is listed as not run.
            continue
        if not origins or not works[position := position_of[origins[-1]]].issuperset(origins):
            yield None, text
            continue
        source = max(set[int]().union(*(sources[origin] for origin in origins)).difference(origins), default=None)
        if source in works[position]:  # They were not merged, and yet run as one step.
            continue
        label = labels[origins[-1]]
        if source is not None and label.startswith(_PART) and {labels[at] for at in (source, *origins)} == {label}:
            continue  # How an algorithm divides its work is nothing that the user can change.
        yield position, text if len(origins) == len(steps[position].origins) else f"{_title(labels, origins)}: {text}"


def _title(labels: Sequence[str], origins: Iterable[int]) -> str:
    return " + ".join(_shortened(joined(labels[origin % len(labels)] for origin in origins).split(" + ")))


def _listed(entries: Iterable[str], notes: Mapping[str | None, list[str]] | None = None) -> list[str]:
    """Each entry once, with its count, and its notes on lines below it."""
    return _shortened(
        [
            "\n    ".join([entry + f" [{count:,} times]" * (count > 1), *_shortened((notes or {}).get(entry, []))])
            for entry, count in Counter(entries).items()
        ]
    )


def _shortened(entries: list[str]) -> list[str]:
    more = len(entries) - _MOST_LINES
    return entries if more <= 1 else [*entries[:_MOST_LINES], f"{more:,} more"]


def _total(steps: Sequence[Step]) -> str:
    return f"{len(steps):,} step{'s' * (len(steps) != 1)}, with {_bytes(traffic(steps))} of reads and writes"


def _bytes(nbytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >> shift:
            return f"{nbytes / (1 << shift):.1f} {unit}"
    return f"{nbytes} bytes"
