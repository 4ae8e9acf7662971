"""The pass "gather-records": combines interleaved loads or stores, such as `rgb[i, 0]`, `rgb[i, 1]` and `rgb[i, 2]`.

Accesses that cover whole records become one wide access and shuffles, where each alone would move every byte of the
records. Neighbouring elements at an index from data, such as `table[k]` and `table[k + 1]`, are gathered as one record.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.index_sums import as_sum
from anabranch_cpu.compiler.plan_ir import (
    InterleavedAccess,
    ItemSchedule,
    SpeculativeCheck,
    has_record_stride,
    has_small_stride,
    lane_uniformity,
)

_MOST_GATHERED_FIELDS = 4


class _Position(NamedTuple):
    """The elements that an access uses: `offset` past `base` (a memory and a sum of terms), `stride` apart."""

    base: Hashable
    offset: int
    stride: int


def combine_interleaved_accesses(kernel: ir.Kernel) -> ir.Kernel:
    """Makes the accesses of each record adjacent, behind an `InterleavedAccess`. Regions change in place."""
    found = False
    for loop in list(kernel.body.walk()):
        if not isinstance(loop, ir.For) or not isinstance(schedule := loop.schedule, ItemSchedule):
            continue
        if schedule.lanes > 1 and not schedule.masked and any(map(_scales, loop.body.walk())):
            found |= _combine_within(loop.body, lane_uniformity(loop))
        if schedule.lanes > 1 and schedule.is_main and sum(isinstance(s, ir.Load) for s in loop.body.walk()) > 1:
            found |= _gather_within(loop.body, lane_uniformity(loop), schedule.lanes)
    return dataclasses.replace(kernel) if found else kernel


def _scales(statement: ir.Statement) -> bool:
    """Whether a statement multiplies by a constant, without which no index has a stride above 1."""
    is_product = isinstance(statement, ir.Op) and statement.opcode in (ir.Opcode.MUL, ir.Opcode.SHL)
    return is_product and isinstance(statement.args[1], ir.Const) and statement.args[1].type.is_integer


def _combine_within(region: ir.Region, uniformity: codegen.Uniformity) -> bool:
    found = any([_combine_within(inner, uniformity) for inner in _uniform_regions(region, uniformity)])  # noqa: C419
    positions = _positions(region, uniformity)
    # Each record moves before the next is looked at, so that two never cross unseen.
    for fields in _records(positions):
        found |= _make_adjacent(region.statements, fields, positions)
    return found


def _gather_within(region: ir.Region, uniformity: codegen.Uniformity, lanes: int) -> bool:
    found = any([_gather_within(inner, uniformity, lanes) for s in region.statements for inner in s.regions])  # noqa: C419
    for fields in list(_runs(region, uniformity, lanes)):
        found |= _sink_together(region.statements, fields)
    return found


def gathered_fields(region: ir.Region, uniformity: codegen.Uniformity, lanes: int) -> set[ir.Load]:
    """Returns the gathers that are likely to be combined with those of neighbouring elements."""
    regions = [region, *(inner for statement in region.walk() for inner in statement.regions)]
    return {load for each in regions for run in _runs(each, uniformity, lanes) for load in run}


def _runs(region: ir.Region, uniformity: codegen.Uniformity, lanes: int) -> Iterator[list[ir.Load]]:
    """Yields the gathers of consecutive elements, in runs that one access can load."""
    by_base: dict[Hashable, dict[int, ir.Load]] = {}
    statements = iter(region.statements)
    for load in statements:
        if isinstance(load, InterleavedAccess):
            list(itertools.islice(statements, load.fields))  # These are combined already.
        elif isinstance(load, ir.Load) and not has_small_stride(load, uniformity.stride(load.index)):
            terms, offset = as_sum(load.index)
            by_base.setdefault((load.memory, terms), {}).setdefault(offset, load)
    for members in by_base.values():
        for offset, first in sorted(members.items()):
            places = range(offset, offset + min(lanes, _MOST_GATHERED_FIELDS))
            run = list(itertools.takewhile(members.__contains__, places))
            # Short elements are loaded as one integer.
            run = run[:2] if len(run) == 3 and first.memory.element.bits < 32 else run
            if len(run) > 1 and first.memory.space is not ir.Space.PRIVATE:
                yield [members.pop(at) for at in run]


def _sink_together(statements: list[ir.Statement], fields: Sequence[ir.Load]) -> bool:
    """Moves the loads down to the last, past checks, with the operations that use them. Returns whether it could."""
    order = [statements.index(field) for field in fields]
    between = statements[min(order) : max(order) + 1]
    waiting: dict[ir.Statement | ir.Value, None] = dict.fromkeys(fields)
    ahead: list[ir.Statement] = []
    for statement in between:
        inside = ir.Region([statement])
        waits = any(value in waiting for each in inside.walk() for value in each.uses())
        if (waits and not isinstance(statement, ir.Op)) or inside.effects().may_change(fields[0].memory):
            return False
        if waits:
            waiting[statement] = None
        elif statement not in waiting:
            ahead.append(statement)
    users = [statement for statement in between if statement in waiting and statement not in fields]
    statements[min(order) : max(order) + 1] = [*ahead, InterleavedAccess(len(fields)), *fields, *users]
    return True


def record_accesses(region: ir.Region, uniformity: codegen.Uniformity) -> set[ir.Access]:
    """Returns the accesses that cover whole records between them, and so are likely to be combined."""
    inner = (record_accesses(each, uniformity) for each in _uniform_regions(region, uniformity))
    return set[ir.Access]().union(*_records(_positions(region, uniformity)), *inner)


def _uniform_regions(region: ir.Region, uniformity: codegen.Uniformity) -> list[ir.Region]:
    controls = (statement for statement in region.statements if isinstance(statement, ir.If | ir.Loop))
    return [inner for control in controls if not uniformity.diverges(control) for inner in control.regions]


def _positions(region: ir.Region, uniformity: codegen.Uniformity) -> dict[ir.Statement, _Position]:
    positions: dict[ir.Statement, _Position] = {}
    for access in region.statements:
        if isinstance(access, ir.Load | ir.Store) and has_record_stride(access, uniformity.stride(access.index)):
            terms, offset = as_sum(access.index)
            positions[access] = _Position((access.memory, terms), offset, uniformity.stride(access.index) or 0)
    return positions


def _records(positions: dict[ir.Statement, _Position]) -> Iterator[list[ir.Access]]:
    """Yields the loads, or the stores, of each whole record."""
    by_base: dict[Hashable, dict[int, ir.Access]] = {}
    for access, position in positions.items():
        assert isinstance(access, ir.Access)
        by_base.setdefault((isinstance(access, ir.Load), position.base), {}).setdefault(position.offset, access)
    for members in by_base.values():
        for offset in sorted(members):
            places = range(offset, offset + positions[members[offset]].stride) if offset in members else ()
            if places and all(at in members for at in places):
                yield [members.pop(at) for at in places]


def _make_adjacent(
    statements: list[ir.Statement], fields: Sequence[ir.Access], positions: dict[ir.Statement, _Position]
) -> bool:
    """Moves the loads up to the first of them, or the stores down to the last, and returns whether it could."""
    order = [statements.index(field) for field in fields]
    between = statements[min(order) : max(order) + 1]
    if not _may_move(fields, between, positions):
        return False
    b, loads = ir.Builder(), isinstance(fields[0], ir.Load)
    leader = between[0 if loads else -1]
    assert isinstance(leader, ir.Access)
    b.where, index = leader.where, leader.index
    for field in fields:  # Its own index may not have been computed yet.
        field.args = (b.add(index, positions[field].offset - positions[leader].offset), *field.args[1:])
    combined = [*b.current.statements, InterleavedAccess(len(fields)), *fields]
    others = [statement for statement in between if statement not in fields]
    statements[min(order) : max(order) + 1] = combined + others if loads else others + combined
    return True


def _may_move(
    fields: Sequence[ir.Access], between: list[ir.Statement], positions: dict[ir.Statement, _Position]
) -> bool:
    """Whether the fields can move past the other statements: none has a hazard with them, or may stop the item."""
    loads, memory = isinstance(fields[0], ir.Load), fields[0].memory
    moving: list[ir.Statement] = []
    for statement in reversed(between) if loads else between:
        if statement in fields:
            moving.append(statement)
            continue
        if not loads and isinstance(statement, SpeculativeCheck):
            continue  # A step that bails out is run again, so its stores may wait.
        effects = ir.Region([statement]).effects()
        conflicts = effects.may_change(memory) or (not loads and effects.may_read(memory))
        if effects.stops or (
            conflicts and not all(_are_disjoint(positions[each], positions.get(statement)) for each in moving)
        ):
            return False
    return True


def _are_disjoint(one: _Position, other: _Position | None) -> bool:
    return other is not None and other.base == one.base and (other.offset - one.offset) % one.stride != 0
