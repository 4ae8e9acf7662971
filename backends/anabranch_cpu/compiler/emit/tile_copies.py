"""Emits a `TileCopy`, which moves a piece of each lane's row to or from private memory by transposing in registers."""

from __future__ import annotations

from collections.abc import Mapping

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import scalar_type, stored_type
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import TileCopy

_PREFETCHED_BYTES = 192
"""How far ahead each row is prefetched. The processor's own prefetcher cannot follow so many at once."""


def emit_tile_copy(values: ValueMap, copy: TileCopy, bases: Mapping[ir.Memory, str]) -> None:
    f, lanes, kind, (first, count) = values.f, values.lanes, copy.memory.element, copy.args
    element, index_type = stored_type(kind), scalar_type(first.type)
    vector, starts = lanes.of(element), lanes.spill(index_type, values.vector(first))
    in_tile = lanes.below(values.scalar(count), scalar_type(count.type))
    active = None if values.mask is None else lanes.bits(values.mask)

    def row(lane: str) -> tuple[str, str]:
        """Returns where a lane's piece begins, and a predicate for those of its elements that exist."""
        address = f.offset(element, bases[copy.memory], lanes.pick(index_type, starts, lane), index_type)
        if active is None:
            return address, in_tile
        is_on = f.value(f"trunc i64 {f.value(f'lshr i64 {active}, {lane}')} to i1")
        # An idle lane's row may lie in no page, where even an access with no element is slow.
        address = f.value(f"select i1 {is_on}, ptr {address}, ptr {bases[copy.tile]}")
        return address, f.value(f"and {lanes.predicate_type} {in_tile}, {lanes.broadcast('i1', is_on)}")

    # The parts take turns in a loop, since the code for one is long already.
    with f.counting(lanes.parts) as part:
        first_lane, tile = f.value(f"mul i64 {part}, {lanes.count}"), f.offset(vector, bases[copy.tile], part)
        rows = [row(f.value(f"add i64 {first_lane}, {lane}")) for lane in range(lanes.count)]
        columns = [f.offset(vector, tile, place * lanes.parts) for place in range(lanes.count)]
        for address, _ in rows:
            f.prefetch(f.offset("i8", address, _PREFETCHED_BYTES))
        if copy.is_load:
            loaded = lanes.transposed(vector, [lanes.masked_load(kind, *where) for where in rows])
            for value, address in zip(loaded, columns, strict=True):
                f.store(vector, value, address)
        else:
            stored = lanes.transposed(vector, [f.load(vector, address) for address in columns])
            for value, (address, exists) in zip(stored, rows, strict=True):
                lanes.masked_store(kind, value, address, exists)
