"""Cuts a cluster into kernels: as few as their limits allow, at the places where the fewest arrays cross."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from anabranch.programs.fusion import costs
from anabranch.programs.fusion.liveness import Lifetimes
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.spi import Target

_LARGEST = 500, 40
"""The most statements in a merged kernel. A longer one compiles slowly, and gains little more."""

_TAINTED = Rule("after-findings", "A finding ends its item, so what its kernel then stores must depend on that launch")


def find_cuts(stages: Sequence[Stage], lives: Sequence[Lifetimes], target: Target) -> Iterator[int]:
    """The end of each kernel into which a cluster is cut."""
    start = 0
    while start < len(stages) - 1:
        kernel, buffers = _Kernel(target), {start + 1: 0}
        for position in range(start, len(stages)):
            if not kernel.grow(stages[position], lives[position]) and position > start:
                break
            if kernel.may_end:
                buffers[position + 1] = len(kernel.in_memory)
        if len(stages) in buffers:
            break
        # If the next kernel starts as this one does, the steps of a loop come to the same kernel again and again.
        ends = [end for end in buffers if 2 * (end - start) > max(buffers) - start]
        start = -min((buffers[end], stages[end].code is not stages[start].code, -end) for end in ends)[-1]
        yield start
    yield len(stages)


class _Kernel:
    """What a kernel would need, as stages are added to it."""

    def __init__(self, target: Target) -> None:
        self.in_memory: set[Allocation] = set()
        self._target = target
        self._size = self._scalars = self._quick_stages = 0
        self._is_born: dict[Allocation, bool] = {}
        self._depths: dict[Allocation, int] = {}
        """The latency that lies in series behind each array."""
        self._watched: set[Stage] = set()
        self._writers: dict[Allocation, tuple[Stage, set[Stage]]] = {}
        """The last stage to write each array, and the watched stages on which that depends."""
        self._exposed: set[Allocation] = set()
        """The live arrays that a finding would leave incomplete, and yet not taint."""

    @property
    def may_end(self) -> bool:
        return len(self.in_memory) <= costs.MOST_BUFFERS and _TAINTED.holds(not self._exposed)

    def grow(self, stage: Stage, life: Lifetimes) -> bool:
        """Add a stage, and return whether the kernel is still within its limits."""
        summary, uses = stage.known, stage.uses
        self._size += summary.size + summary.private_bytes // 4
        self._scalars += len(summary.used_fields) + summary.has_checks
        latency = costs.latency(summary, self._target)
        depth = latency + max((self._depths.get(each, 0) for each in uses if uses[each].reads), default=0)
        self._quick_stages += not latency
        for allocation, footprint in uses.items():
            is_inside = self._is_born.setdefault(allocation, allocation in life.born) and allocation in life.dead
            (self.in_memory.discard if is_inside else self.in_memory.add)(allocation)
            if footprint.writes:
                self._depths[allocation] = depth
        if self._target.debug:
            self._follow_findings(stage, life)
        fits = self._size <= summary.kernel.threshold(*_LARGEST) and self._scalars <= costs.MOST_SCALARS
        return fits and depth <= costs.most_latency(summary, self._quick_stages)

    def _follow_findings(self, stage: Stage, life: Lifetimes) -> None:
        causes = {stage}
        for allocation in stage.uses.keys() & self._writers.keys():
            writer, earlier = self._writers[allocation]
            pairs = itertools.product(stage.uses[allocation].reads, writer.uses[allocation].writes)
            if any(read.meets(written) for read, written in pairs):
                causes |= earlier
        written = [allocation for allocation, footprint in stage.uses.items() if footprint.writes]
        self._writers |= dict.fromkeys(written, (stage, causes))
        self._exposed.update(() if self._watched <= causes else written)
        self._exposed -= life.dead
        if stage.may_fault:
            self._watched.add(stage)
