"""Finds clusters: stages that one kernel could run, since each item depends only on the same item of the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from anabranch import ir
from anabranch.programs.fusion import costs
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import Note
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.spi import Target
from anabranch.transforms.addresses import Address, Shape, items_may_meet, splits
from anabranch.transforms.summaries import Summary

_WINDOW = 8
"""How many clusters back a stage may move."""
_MOST_ADDRESSES = 64
_OUTPUT = 0
"""Stands for the standard output among the identities of memories."""
_OTHER_GRID = "the grids differ"

_SAME_ITEM = Rule("same-item", "No item uses an element that another item writes in another of the launches")
_SAME_GRID = Rule("own-grid", "A launch that may fault keeps its grid, on which its items are named")
_SAME_MATH = Rule("math-mode", "Each operation keeps its math mode")
_SAME_DTYPE = Rule("one-dtype", "Merged launches see each array as elements of one type")
_PRINT_ORDER = Rule("print-order", "Launches that may print, as any that are not understood may, keep their order")
_IN_ORDER = Rule("order", "A launch moves only past launches that it does not depend on")


def math_agrees(one: ir.MathMode | None, other: ir.MathMode | None) -> bool:
    return _SAME_MATH.holds(one is None or other is None or one == other)


def finest_shape(stages: Sequence[Stage]) -> Shape:
    """The shape of the grid that a cluster's stages all run on."""
    return max((stage.known.shape for stage in stages), key=len)


class Cluster:
    """Stages, in order, that could be one launch."""

    def __init__(self, stage: Stage, target: Target) -> None:
        self.stages: list[Stage] = []
        self._target = target
        self._closed = costs.why_alone(stage, target)
        """Why no more stages may join it, if that is so."""
        self._grid: Shape | None = None
        """The grid that it must have, if a stage may fault."""
        self._math: ir.MathMode | None = None
        self._summaries: set[Summary] = set()
        self._addresses: dict[Allocation, dict[tuple[Address, Shape], bool]] = {}
        self._elements: dict[Allocation, ir.Type] = {}
        self._ranges: dict[tuple[int, bool], tuple[int, int]] = {}
        """The bytes that bound what it reads, and what it writes, of each memory."""
        if not _PRINT_ORDER.holds(stage.summary is not None):
            self._ranges[_OUTPUT, True] = 0, 1
        self.add(stage)

    def add(self, stage: Stage) -> None:
        self.stages.append(stage)
        for is_written, spans in enumerate((stage.reads, stage.writes)):
            for allocation, start, stop in (span for span in spans if span[1] < span[2]):
                key = id(allocation.accesses), bool(is_written)
                first, last = self._ranges.get(key, (start, stop))
                self._ranges[key] = min(first, start), max(last, stop)
        if self._closed:
            return
        summary = stage.known
        self._grid = summary.grid if summary.may_fault else self._grid
        self._math = self._math or summary.math
        for allocation, addresses in stage.addresses.items():
            self._elements[allocation] = stage.element(allocation)
            known = self._addresses.setdefault(allocation, {})
            for address, writes in addresses.items():
                known[address, summary.shape] = writes or known.get((address, summary.shape), False)
        self._summaries.add(summary)
        if summary.has_checks and costs.makes_own_checks(self._target):
            self._closed = "it may fault"

    def conflicts(self, other: Cluster) -> bool:
        """Whether the order of two clusters may matter."""
        fewer, more = sorted((self._ranges, other._ranges), key=len)
        for (memory, is_written), (start, stop) in fewer.items():
            for kind in (False, True) if is_written else (True,):
                first, last = more.get((memory, kind), (0, 0))
                if max(first, start) < min(last, stop):
                    return True
        return False

    def taking(self, stage: Stage) -> tuple[Cluster, Stage] | str:
        """This cluster and a later stage, in forms in which the one can be added to the other; or why there are none.

        If one has an item for each pixel, and the other one for each channel, the channels become one item.
        """
        if (refusal := self.refusal(stage)) is not _OTHER_GRID:
            return refusal or (self, stage)
        if (variant := _by_pixel(stage)) and not self.refusal(variant):
            return self, variant
        variants = [variant for each in self.stages[:_WINDOW] if (variant := _by_pixel(each))]
        if len(variants) < len(self.stages) or any(each.known.grid != stage.known.grid for each in variants):
            return refusal
        cluster = Cluster(variants[0], self._target)
        for variant in variants[1:]:
            if cluster.refusal(variant):
                return refusal
            cluster.add(variant)
        return cluster.refusal(stage) or (cluster, stage)

    def refusal(self, stage: Stage) -> str:
        """Why a later stage cannot join it, or "" if it can."""
        if reason := costs.why_alone(stage, self._target):
            return reason
        if self._closed:
            return self._closed.replace("it", "that", 1)
        summary = stage.known
        shapes = sorted({each.shape for each in (*self._summaries, summary)}, key=len)
        fine = shapes[-1]
        grids = {grid for grid in (self._grid, summary.grid * summary.may_fault) if grid}
        has_own_grid = len(grids) < 2 and all(len(fine) == sum(extent > 1 for extent in grid) for grid in grids)
        if None in map(splits, shapes, shapes[1:]) or not _SAME_GRID.holds(has_own_grid):
            return _OTHER_GRID
        if not math_agrees(self._math, summary.math):
            return "the math modes differ"
        for allocation in stage.addresses.keys() & self._addresses.keys():
            if not _SAME_DTYPE.holds(self._elements[allocation] is stage.element(allocation)):
                return "an array is used as two dtypes"
            if len(self._addresses[allocation]) > _MOST_ADDRESSES:
                return "an array is used in too many ways"
            if not _SAME_ITEM.holds(not any(self._meetings(stage, allocation, fine))):
                return "an item uses elements that belong to other items"
        if any(costs.clash(summary, each, self._target) for each in self._summaries):
            return "the one would cost the other its vectors"
        return ""

    def _meetings(self, stage: Stage, allocation: Allocation, fine: Shape) -> Iterator[bool]:
        for address, writes in stage.addresses[allocation].items():
            for (earlier, shape), wrote in self._addresses[allocation].items():
                if writes or wrote:
                    yield items_may_meet(earlier.over(shape, fine), address.over(stage.known.shape, fine))


def _by_pixel(stage: Stage) -> Stage | None:
    summary = stage.known.by_pixel
    return None if summary is None else dataclasses.replace(stage, summary=summary)


def find_clusters(stages: Sequence[Stage], target: Target, notes: list[Note]) -> list[list[Stage]]:
    """The stages in clusters, in an order that gives the same results."""
    clusters: list[Cluster] = []
    for stage in stages:
        if reason := _place(clusters, Cluster(stage, target)):
            notes.append(Note(stage.origins, f"not merged with the launch that it depends on, since {reason}"))
    return [part for cluster in clusters for part in _connected(cluster.stages, target)]


def _place(clusters: list[Cluster], new: Cluster) -> str:
    """Add a new cluster's stage to an earlier cluster, by choice one that it depends on, or else append the cluster.

    It returns why the stage is not with the last cluster that it depends on, if there is a reason.
    """
    needed: list[Cluster] = []  # those that it depends on, at any remove, from the last backwards
    choice: tuple[int, list[Cluster], tuple[Cluster, Stage]] | None = None
    reason = ""
    for position in range(len(clusters) - 1, max(len(clusters) - 1 - _WINDOW, -1), -1):
        cluster = clusters[position]
        is_direct, is_indirect = cluster.conflicts(new), any(map(cluster.conflicts, needed))
        if _IN_ORDER.holds(not is_indirect) and (is_direct or choice is None):
            if isinstance(outcome := cluster.taking(new.stages[0]), str):
                reason = reason or outcome * is_direct
            else:
                choice = position, needed.copy(), outcome
                if is_direct:
                    break
        if is_direct or is_indirect:
            needed.append(cluster)
    if choice is None:
        clusters.append(new)
    else:
        position, ahead, (cluster, stage) = choice
        cluster.add(stage)
        clusters[position:] = [*ahead[::-1], cluster, *(each for each in clusters[position + 1 :] if each not in ahead)]
    return reason


def _connected(stages: list[Stage], target: Target) -> list[list[Stage]]:
    """A large cluster in parts that share no array. Merging those would save nothing, and crowd the cache."""
    if len(stages) == 1 or costs.is_small(stages[-1].known, target):
        return [stages]
    leaders: dict[object, object] = {}

    def leader(member: object) -> object:
        while (above := leaders.get(member, member)) is not member:
            leaders[member] = member = leaders.get(above, above)
        return member

    for stage in stages:
        for allocation in stage.uses:
            leaders[leader(stage)] = leader(allocation)
    parts: dict[object, list[Stage]] = {}
    for stage in stages:
        parts.setdefault(leader(stage), []).append(stage)
    return list(parts.values())
