"""The marks that the planner puts on loops, and that the emitter obeys."""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import codegen, ir


class Steps(NamedTuple):
    """A loop over items, which runs `parts` vectors of `lanes` items at each step.

    The items are whole steps, unless the last step is `masked`, or `overlaps` the one before and repeats some items.
    """

    lanes: int = 1
    parts: int = 1
    masked: bool = False
    overlaps: bool = False

    @property
    def items(self) -> int:
        return self.lanes * self.parts


class Groups(NamedTuple):
    """A loop over groups. After a fault, the next barrier ends the group."""

    shape: tuple[int, ...]


def lane_uniformity(loop: ir.For) -> codegen.Uniformity:
    """How the values of an item loop vary between its lanes."""
    assert isinstance(loop.schedule, Steps)
    if loop.schedule.items == 1:
        return codegen.Uniformity(ir.Region(), {})
    return codegen.Uniformity(loop.body, {loop.counter: 1})
