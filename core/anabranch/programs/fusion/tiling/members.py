"""Describes the steps of a program to the planner: their footprints, their costs and the lives of their memory."""

from __future__ import annotations

import functools
import math
import weakref
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from anabranch import ir
from anabranch.programs.fusion.liveness import lifetimes
from anabranch.programs.fusion.stages import Stage, stages_of
from anabranch.programs.fusion.tiling import footprints
from anabranch.programs.fusion.tiling.footprints import Footprint
from anabranch.programs.fusion.tiling.grouping import Member
from anabranch.programs.steps import Program, Step
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import KernelCode
from anabranch.spi import TilingDriver

_SMALL_SECONDS = 10e-6
"""A step whose estimate is less than this is not worth sharing among threads."""
_CHEAP = 1 / 50
"""The share of a neighbour's time under which a launch is cut finely, even if that leaves lanes idle."""
_STATEMENT_SECONDS = 0.05e-9
_MOST_TRIPS = 1 << 16
_COPY_GRANULE = 64

_MOST_SCALARS = 8
"""The most sets of scalars for which like launches are analysed apart. Past that, those that vary are unknown."""
_MOST_VIEWS = 24
"""The most footprints that are worked out for like launches, unless they take longer than that does."""
_ANALYSIS_SECONDS = 5e-3
_LARGEST_IN_CACHE = 40
"""The most accesses of a launch that is analysed although its memory is in cache, and none of it can be folded."""
_KEPT = 8

_remembered: weakref.WeakKeyDictionary[KernelCode, dict[Hashable, Footprint]] = weakref.WeakKeyDictionary()


class Describer:
    """Knows each step of a program by its position. Steps that are alike get the very same footprint."""

    def __init__(self, program: Program, driver: TilingDriver) -> None:
        self._program, self._driver, self._steps = program, driver, program.steps
        self.stages = stages_of(program)
        self.is_eager = any(stage.code.kernel.low_thresholds for stage in self.stages if stage.code)
        self._lifetimes = lifetimes(program, self.stages)
        self._unknown = _varying_scalars(self.stages)
        self._statements = functools.cache(_most_statements)
        self.seconds = list(map(self._estimate, self._steps, self.stages))
        self._footprints: defaultdict[Hashable, dict[Hashable, Footprint]] = defaultdict(dict)
        self._whole = functools.cache(footprints.of_whole)
        self.in_pieces = functools.cache(self._in_pieces)

    def _estimate(self, step: Step, stage: Stage) -> float:
        seconds = self._driver.estimate(step.kernel and step.kernel.handle, step.grid or (units_of(step),), step.params)
        if math.isinf(seconds) and stage.summary:
            return math.prod(step.grid) * self._statements(stage.summary.kernel.body) * _STATEMENT_SECONDS
        return seconds

    def is_small(self, at: int) -> bool:
        return units_of(self._steps[at]) < 2 if self.is_eager else self.seconds[at] < _SMALL_SECONDS

    def may_end_tiles(self, at: int) -> bool:
        """Whether a step is large enough to end a tiled group.

        Seams cost more than they save on memory that is in cache as it is. An elementwise chain has none.
        """
        step, summary = self._steps[at], self.stages[at].summary
        is_elementwise = summary is not None and len({each.address for each in summary.accesses.values()}) == 1
        is_large = sum(stop - start for start, stop in extents_of(step)) > self._driver.cache_bytes
        return not self.is_small(at) and (self.is_eager or is_large or is_elementwise or len(step.grid) == 1)

    def member(self, at: int, numbers: dict[Allocation, int], *, whole: bool) -> Member | None:
        """A step as a member of a sequence, or else of a tiled group, whose memory so far has these numbers."""
        step, life = self._steps[at], self._lifetimes[at]
        foldable = self._program.unseen if whole else self._program.sizes
        if not whole:
            footprint = self.in_pieces(at)
        elif self.seconds[at] < _SMALL_SECONDS * (1 if units_of(step) > 1 else 10):
            # Only memory that might be folded needs its extents, so steps on other views of the rest are alike.
            pairs = zip(step.slots, extents_of(step), strict=True)
            footprint = self._whole(units_of(step), tuple([each if to in foldable else (0, 0) for to, each in pairs]))
        else:
            return None
        if not isinstance(footprint, Footprint):
            return None
        uses = [slot.reads or slot.writes for slot in step.kernel.abi.slots] if step.kernel else (True, True)
        memories = [numbers.setdefault(to, len(numbers)) if uses[slot] else None for slot, to in enumerate(step.slots)]
        born, dead = (frozenset([numbers[to] for to in each if to in foldable and to in numbers]) for each in life[:2])
        return Member(footprint, tuple(memories), born, dead, _rounded(self.seconds[at]), self.is_small(at))

    def _in_pieces(self, at: int) -> Footprint | str:
        """A step's footprint, or else why it runs whole. No reason is given for what no fusion can touch."""
        step, summary, extents = self._steps[at], self.stages[at].summary, extents_of(self._steps[at])
        if summary is None:
            return ""
        code, granule = None, _COPY_GRANULE
        if step.kernel is not None:
            code, granule = step.kernel.code, self._driver.granule(step.kernel.handle)
        if not granule:
            return "its items run in blocks of their own, or gather atomics in tables"
        if not self.is_eager and (reason := self._reason_against(at, len(summary.accesses))):
            return reason
        is_cheap = self.is_small(at) or self.seconds[at] < _CHEAP * max(self.seconds[max(at - 2, 0) : at + 3])
        granule = 1 if self.is_eager or is_cheap else granule
        count = len(step.fields) - bool(code.kernel.sites) if code else 0
        known = {field: step.fields[field] for field in range(count) if field not in self._unknown[summary]}
        alike, key = self._footprints[summary], (extents, granule, *known.items())
        if key not in alike:
            if len(alike) >= _MOST_VIEWS and self.seconds[at] < _ANALYSIS_SECONDS:
                return "it is launched on too many different views"
            remembered = _remembered.setdefault(code, {}) if code else {}
            alike[key] = remembered.get(key) or (
                footprints.of_launch(code.kernel, step.grid, known, extents, granule)
                if code
                else footprints.of_copy(extents, granule)
            )
            if len(remembered) >= _KEPT:
                remembered.clear()
            remembered[key] = alike[key]
        # A transpose has a walk of its own, which strips would spoil.
        limit = math.inf if self.is_small(at) else self._driver.cache_bytes
        if any(each.widest > max(limit, each.nbytes // 2) for each in alike[key].accesses):
            return "one row of its items may reach most of an array"
        return alike[key]

    def _reason_against(self, at: int, accesses: int) -> str:
        """Why a step is not even worth analysing, if it is not."""
        if math.isinf(self.seconds[at]):  # Threads share it better by themselves than in bands.
            return "its items may loop for any length of time"
        step, life = self._steps[at], self._lifetimes[at]
        nbytes = sum(stop - start for start, stop in extents_of(step))
        if nbytes > self._driver.threads * self._driver.cache_bytes or not self._program.unseen.isdisjoint(
            life.born | life.dead
        ):
            return ""
        return "its arrays fit in cache as it is" if accesses > _LARGEST_IN_CACHE or self.stages[at].may_fault else ""


def units_of(step: Step) -> int:
    if step.kernel is None:
        return step.writes[0][2] - step.writes[0][1]
    return math.prod(step.grid) // math.prod(step.kernel.abi.group or ())


def extents_of(step: Step) -> tuple[tuple[int, int], ...]:
    if step.kernel is None:
        return tuple([(start - at.base, stop - at.base) for at, start, stop in (step.writes[0], step.reads[0])])
    hulls: dict[Allocation, tuple[int, int]] = {}
    for at, start, stop in (*step.reads, *step.writes):
        if start < stop:
            low, high = hulls.get(at, (start - at.base, stop - at.base))
            hulls[at] = min(low, start - at.base), max(high, stop - at.base)
    return tuple([hulls.get(at, (0, 0)) for at in step.slots])


def _varying_scalars(stages: Sequence[Stage]) -> dict[Hashable, set[int]]:
    """For each summary, the positions of the scalars that differ so often that a footprint must hold for any value."""
    values: defaultdict[Hashable, set[tuple[tuple[int, Any], ...]]] = defaultdict(set)
    for stage in stages:
        if stage.code:
            values[stage.summary].add(tuple([(at, stage.fields[at]) for at in stage.code.scalars]))
    return {
        summary: {at for at, _ in set().union(*each) - set(next(iter(each)))} if len(each) > _MOST_SCALARS else set()
        for summary, each in values.items()
    }


def _most_statements(region: ir.Region) -> float:
    """How many statements an item runs at most, which is infinity if a loop is not known to be short."""
    total = 1.0
    for statement in region.statements:
        trips = math.inf if isinstance(statement, ir.Loop) else 1
        if isinstance(statement, ir.For) and statement.start.bounds and statement.stop.bounds:
            trips = max(statement.stop.bounds[1] - statement.start.bounds[0], 1)
        total += 1 + (trips * sum(map(_most_statements, statement.regions)) if trips < _MOST_TRIPS else math.inf)
    return total


def _rounded(seconds: float) -> float:
    """The time to two significant bits, so that launches whose loops differ a little share a plan."""
    fraction, exponent = math.frexp(min(seconds, 1e6))
    return math.ldexp(math.ceil(4 * fraction) / 4, exponent)
