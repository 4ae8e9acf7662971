"""The nodes that a plan adds to the IR, and the queries on them that the planner and the emitter must answer alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.processors import Processor

_WIDEST_INTERLEAVE = 4
_LONGEST_RECORD = 16
_MOST_TABLE_REGISTERS = 16
_QUOTIENTS = frozenset(map(ir.Opcode, ("quot", "floordiv", "shr")))
_ROUNDINGS = frozenset(map(ir.Opcode, ("convert", "floor", "ceil", "trunc", "rint")))
_STEADY = _QUOTIENTS | _ROUNDINGS | set(map(ir.Opcode, ("add", "sub", "mul", "div", "min", "max", "select")))
"""The operations whose result as a rule moves steadily with an operand."""
MOST_FIELDS = 4
"""The most elements that one `DeferredAtomic` updates."""
STAGED = "staged values"
"""The name of each memory that holds what a block of ragged rows has computed ahead of their loop."""
PACKED = "packed operand"
"""The name of each memory into which a contraction's operands are packed."""


@dataclass(eq=False, slots=True, kw_only=True)
class Plan(ir.Kernel):
    """A kernel rewritten as the code of one thread. It uses no coordinate, and has two more fields: `begin` and `end`.

    It runs the units `begin <= n < end`, which are groups if it has any, and otherwise items. `granule` and `cost` go
    into the `Image`, which describes them.
    """

    granule: int
    cost: int


class ItemSchedule(NamedTuple):
    """The vector shape of an *item loop*: an `ir.For` over items, with this as its `schedule`.

    Each iteration is a *step*, which runs `parts` vectors of `lanes` items. The items are a whole number of steps,
    unless the last step is `masked`, or `overlaps` the one before and repeats some items.
    """

    lanes: int = 1
    parts: int = 1
    masked: bool = False
    overlaps: bool = False
    is_main: bool = True
    """Whether the bulk of the items is meant to run here, and not just the edges."""
    is_inner: bool = False
    """Whether the lanes are not items, but the iterations of a loop of one item. Such a loop never faults."""

    @property
    def items(self) -> int:
        """The number of items in a step."""
        return self.lanes * self.parts


class BlockSchedule(NamedTuple):
    """The `schedule` of the `ir.For` that runs one block of a contraction, a stretch of its loop in each iteration.

    A block has at most `rows` by `columns` items, and a stretch `depth` iterations. A *register tile* is `tile_rows`
    rows of one `step`, which go through a stretch together.
    """

    step: ItemSchedule
    tile_rows: int
    rows: int
    columns: int
    depth: int


class GroupSchedule(NamedTuple):
    """The `schedule` of an `ir.For` over groups. After a fault, the next barrier ends the group."""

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
    """A check that bails out of its item loop, instead of faulting, if any item of the step fails it.

    The loop's result is then the first item of that step. `site` is that of the check which it stands for, if any.
    """

    def __init__(self, condition: ir.Value, site: int = -1) -> None:
        super().__init__(condition, site, ())


class LaneCount(ir.Collective):
    """The number of active lanes of the step for which a condition holds."""

    effects = ir.Effects()

    def __init__(self, condition: ir.Value) -> None:
        super().__init__("sum", condition)
        self.type = ir.Type.I64


class LaneReduction(ir.Collective):
    """A uniform value, combined with the operand of each active lane of the step in turn.

    The operands of a minimum or a maximum are neither NaN nor -0.0.
    """

    effects = ir.Effects()

    def __init__(self, kind: ir.CollectiveKind, first: ir.Value, operand: ir.Value) -> None:
        super().__init__(kind, operand)
        self.args = (first, operand)


class WorklistAppend(ir.Atomic):
    """Appends the number of each lane that meets a condition to an int32 list, whose element 0 is its length.

    The list needs space for a whole vector past its end.
    """

    def __init__(self, memory: ir.Memory, number: ir.Value, condition: ir.Value) -> None:
        super().__init__("exchange", memory, ir.Const(0, ir.Type.I64), (number, condition))


class DeferredAtomic(ir.Atomic):
    """An atomic that may take effect at any time until its thread leaves the launch, and so has no result.

    It may have several operands, for consecutive elements from its index on.
    """

    is_fixed = False
    """Whether its index is the same throughout the launch."""
    is_shared = False
    """Whether its index does not depend on the item, though it may on a loop."""
    repeats = True
    """Whether an item may update its element more than once, by this atomic or another."""
    per_item = 1
    """About how many elements of its memory each item updates."""


class TileCopy(ir.Statement):
    """Copies `count` elements of each lane's row, from index `first`, to or from a private `tile`.

    The memory and the direction are those of `access`, which is the load or store that the tile serves.
    """

    def __init__(self, access: ir.Access, tile: ir.Memory, first: ir.Value, count: ir.Value) -> None:
        self.memory = access.memory
        self.is_load = isinstance(access, ir.Load)
        self.tile = tile
        self.where = access.where
        self.args = (first, count)
        source, target = (self.memory, tile) if self.is_load else (tile, self.memory)
        self.effects = ir.Effects((source,), (target,))


class InterleavedAccess(ir.Statement):
    """Marks the next `fields` statements as the loads, or stores, of consecutive fields of one record.

    A record is a few neighbouring elements that belong to one lane, such as the channels of a pixel. The records that
    are stored follow one another from lane to lane. Those that are loaded may lie anywhere.
    """

    effects = ir.Effects()

    def __init__(self, fields: int) -> None:
        self.fields = fields


def has_small_stride(access: ir.Access, stride: int | None) -> bool:
    """Whether the lanes' elements are close enough to be moved as whole vectors, with no gather or scatter."""
    if access.memory.space is ir.Space.PRIVATE:
        return stride == 0
    # A 32-bit index might wrap between lanes.
    return stride == 0 or (stride in range(-1, _WIDEST_INTERLEAVE + 1) and access.index.type is ir.Type.I64)


def has_record_stride(access: ir.Access, stride: int | None) -> bool:
    """Whether the lanes' elements are close enough that accesses to all those between are better moved together."""
    longest = _LONGEST_RECORD if access.memory.element.bits >= 32 else _WIDEST_INTERLEAVE
    return stride in range(2, longest + 1) and has_small_stride(access, 1)


class SmallTable(NamedTuple):
    """The elements that a load can reach, if registers hold them all. Its index is `key` plus uniform `offsets`."""

    key: ir.Value
    offsets: tuple[ir.Value, ...]
    lowest: int
    """The least that the key can be."""
    registers: int


def small_table(load: ir.Access, uniformity: codegen.Uniformity, processor: Processor) -> SmallTable | None:
    """Returns the table that a gather reads, if permuting registers can take the gather's place."""
    key, offsets, element = load.index, tuple[ir.Value, ...](), load.memory.element
    if uniformity.stride(key) is not None or not isinstance(load, ir.Load) or load.memory.space is ir.Space.PRIVATE:
        return None
    while isinstance(key, ir.Op) and key.opcode is ir.Opcode.ADD and any(map(uniformity.is_uniform, key.args)):
        key, offset = sorted(key.args, key=uniformity.is_uniform)
        offsets += (offset,)
    if key.bounds is None or not processor.permutes(8 * element.nbytes) or element is ir.Type.BOOL:
        return None
    size = key.bounds[1] - key.bounds[0] + 1
    registers = -(-size * element.nbytes // processor.vector_bytes)
    is_small = 0 < registers <= _MOST_TABLE_REGISTERS and size <= 1 << element.bits and abs(key.bounds[0]) < 128
    return SmallTable(key, offsets, key.bounds[0], registers) if is_small else None


def resamples(load: ir.Load, uniformity: codegen.Uniformity, lanes: int, processor: Processor) -> bool:
    """Whether a gather's index is the column at another scale, as `int(x * scale)` is, and permuting can serve it."""
    bits = load.memory.element.bits
    fills_register = bits >= 32 and bits * lanes == 8 * processor.vector_bytes and processor.permutes(bits)
    if not fills_register or load.memory.space is ir.Space.PRIVATE:
        return False
    value, is_scaled = load.index, False
    while uniformity.stride(value) is None:
        if not isinstance(value, ir.Op) or value.opcode not in _STEADY:
            return False
        operands = value.args[1:] if value.opcode is ir.Opcode.SELECT else value.args
        moving = [arg for arg in operands if not uniformity.is_uniform(arg)]
        if len(moving) != 1 or (value.opcode is ir.Opcode.MUL and value.type.is_integer and not is_scaled):
            return False  # A product of the scaled column goes from row to row.
        is_scaled |= value.type.is_float or value.opcode in _QUOTIENTS
        value = moving[0]
    return is_scaled


def may_be_gathered(atomic: ir.Atomic, mode: ir.MathMode) -> bool:
    """Whether the operands of several such atomics may be combined with each other first."""
    is_ordered = mode == "strict" and atomic.kind == "add" and atomic.type.is_float
    return atomic.kind not in ("exchange", "cas") and not is_ordered


def trip_count(loop: ir.Statement) -> int | None:
    """Returns the most iterations that a loop makes, if its limits are constants."""
    if isinstance(loop, ir.For) and isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const):
        return max(int(loop.stop.value - loop.start.value), 0)
    return None


def is_position(loop: ir.For, carried: ir.Value) -> bool:
    """Whether an item loop carries this value only to give, as a result, the first item that it did not run.

    Any other is uniform, and its result is what it was as that item's step began.
    """
    return loop.body.yields[loop.carried.index(carried)] is loop.counter


def lane_uniformity(loop: ir.For) -> codegen.Uniformity:
    """Returns the analysis of how each value of an item loop varies from lane to lane."""
    assert isinstance(loop.schedule, ItemSchedule)
    if loop.schedule.items == 1:
        return codegen.Uniformity(ir.Region(), {})
    return codegen.Uniformity(loop.body, {loop.counter: 1})
