"""The marks that the planner adds to the IR, and that the emitter obeys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anabranch.spi import codegen, ir

_WIDEST_INTERLEAVE = 4


@dataclass(eq=False, slots=True, kw_only=True)
class Plan(ir.Kernel):
    """A kernel as the program of one thread. It uses no coordinate, and has two more fields: `begin` and `end`.

    It runs the units `begin <= n < end`, which are groups if it has any, and otherwise items.
    """

    granule: int
    cost: int


class ItemSchedule(NamedTuple):
    """A loop over items, which runs `parts` vectors of `lanes` items at each step.

    The items are whole steps, unless the last step is `masked`, or `overlaps` the one before and repeats some items.
    """

    lanes: int = 1
    parts: int = 1
    masked: bool = False
    overlaps: bool = False
    is_main: bool = True
    """Whether the bulk of the items is meant to run here, and not just the edges."""

    @property
    def items(self) -> int:
        return self.lanes * self.parts


class GroupSchedule(NamedTuple):
    """A loop over groups. After a fault, the next barrier ends the group."""

    shape: tuple[int, ...]


class ItemCheck(ir.Check):
    """A check that carries the item's index, since a plan has no coordinates to give it."""

    def __init__(self, check: ir.Check, item: Sequence[ir.Value]) -> None:
        super().__init__(check.condition, check.site, (*check.values, *item))
        self.ndim = len(item)

    @property
    def operands(self) -> tuple[ir.Value, ...]:
        return self.values[: -self.ndim]

    @property
    def item(self) -> tuple[ir.Value, ...]:
        return self.values[-self.ndim :]


class SpeculativeCheck(ir.Check):
    """Unless every item of the step meets the condition, the item loop ends, and its result is where that step began.

    `site` is that of the check which it stands for, if any.
    """

    def __init__(self, condition: ir.Value, site: int = -1) -> None:
        super().__init__(condition, site, ())


class LaneCount(ir.Collective):
    """How many of the items that reach it in one step meet the condition."""

    effects = ir.Effects()

    def __init__(self, condition: ir.Value) -> None:
        super().__init__("sum", condition)
        self.type = ir.Type.I64


class WorklistAppend(ir.Atomic):
    """Each item that meets the condition adds its number to a list of int32, whose first element is its length.

    The list needs room for a whole vector past its end.
    """

    def __init__(self, memory: ir.Memory, number: ir.Value, condition: ir.Value) -> None:
        super().__init__("exchange", memory, ir.Const(0, ir.Type.I64), (number, condition))


class TileCopy(ir.Statement):
    """Copies `count` elements, from `first` on, of the memory of a load or a store, to or from a private `tile`."""

    def __init__(self, access: ir.Access, tile: ir.Memory, first: ir.Value, count: ir.Value) -> None:
        self.memory = access.memory
        self.is_load = isinstance(access, ir.Load)
        self.tile = tile
        self.where = access.where
        self.args = (first, count)
        source, target = (self.memory, tile) if self.is_load else (tile, self.memory)
        self.effects = ir.Effects((source,), (target,))


class InterleavedAccess(ir.Statement):
    """Says that the next `fields` statements load, or store, each element of one record for each lane, in order."""

    effects = ir.Effects()

    def __init__(self, fields: int) -> None:
        self.fields = fields


def has_small_stride(access: ir.Access, stride: int | None) -> bool:
    """Whether the lanes' elements are close enough together to be moved as whole vectors."""
    if access.memory.space is ir.Space.PRIVATE:
        return stride == 0
    # A 32-bit index might wrap between lanes.
    return stride == 0 or (stride in range(-1, _WIDEST_INTERLEAVE + 1) and access.index.type is ir.Type.I64)


def trip_count(loop: ir.Statement) -> int | None:
    """How often a loop runs its body, if that is known."""
    if isinstance(loop, ir.For) and isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const):
        return max(int(loop.stop.value - loop.start.value), 0)
    return None


def lane_uniformity(loop: ir.For) -> codegen.Uniformity:
    """How the values of an item loop vary between its lanes."""
    assert isinstance(loop.schedule, ItemSchedule)
    if loop.schedule.items == 1:
        return codegen.Uniformity(ir.Region(), {})
    return codegen.Uniformity(loop.body, {loop.counter: 1})
