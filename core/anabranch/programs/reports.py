"""How steps are shown: in terms of the recorded work that they do, by the user's kernels and lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from anabranch.errors import Location
from anabranch.programs.steps import Step
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.timelines import Batch, Work


def name_and_line(work: Work) -> tuple[str, Location | None]:
    command, _, _, site, args = work
    kind = command.kind_of(args)
    return command.name if kind == "launch" else kind, site and reporting.remembered_location(site)


def joined(names: Iterable[str]) -> str:
    """Names as one, such as "fill + 8 x diffuse"."""
    return " + ".join(name if count == 1 else f"{count:,} x {name}" for name, count in Counter(names).items())


def as_work(step: Step, recorded: Sequence[Work]) -> Work:
    """The step as observers are told of it. It cannot be issued."""
    parts = [recorded[origin % len(recorded)] for origin in step.origins]
    return parts[0] if len(parts) == 1 else (_Merged(parts), step.reads, step.writes, parts[0][3], None)


class _Merged(Command):
    """Several pieces of work, reported as one launch."""

    kind = "launch"

    def __init__(self, parts: Sequence[Work]) -> None:
        merged = tuple(map(name_and_line, parts))
        grids = {work[0].report_fields(work[4]).get("grid") for work in parts} - {None}
        self.name = joined(name for name, _ in merged)
        self._fields = {"merged": merged, "grid": grids.pop() if len(grids) == 1 else None}

    def issue(self, batch: Batch, position: int, args: Any) -> None:
        raise AssertionError("its replay issues it")

    def report_fields(self, args: Any) -> dict[str, Any]:
        return self._fields
