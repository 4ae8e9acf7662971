"""Emits loads and stores: scalars for a uniform index, whole vectors for an affine one, and gathers for the rest."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.gather_scatter import gather, scatter, store_scalarised
from anabranch_cpu.compiler.emit.gathered_records import gather_records
from anabranch_cpu.compiler.emit.interleaved_accesses import load_interleaved, store_interleaved
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.emit.nearby_gathers import gather_nearby
from anabranch_cpu.compiler.emit.small_tables import look_up
from anabranch_cpu.compiler.emit.strided_accesses import load_strided, store_strided
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.emit.widths import Width
from anabranch_cpu.compiler.plan_ir import has_record_stride, resamples, small_table

_LINE_BYTES = 64
_PREFETCHED_BYTES = 1024


def emit_load(values: ValueMap, load: ir.Load, base: str) -> None:
    at = Addresses(values, load, base)
    if at.stride == 0:
        values.define(load, [_widened(at, values.f.load(at.element, at.first()), is_vector=False)])
    elif at.lanes.is_main and (table := small_table(load, values.uniformity, values.processor)):
        _define(at, load, look_up(at, table))
    elif at.lanes.is_main and not values.mask and resamples(load, values.uniformity, at.lanes.count, values.processor):
        _define(at, load, gather_nearby(at))
    else:
        _define(at, load, gather(at) if at.stride is None else load_strided(at, at.stride))


def streams_beside_gathers(values: ValueMap, loop: ir.For) -> set[ir.Load]:
    """Returns the loads of consecutive elements that a main item loop should prefetch for.

    A gather is so many micro-operations that the processor no longer looks far enough ahead by itself.
    """
    loads = [s for s in loop.body.statements if isinstance(s, ir.Load) and s.memory.space is ir.Space.GLOBAL]
    strides = {load: values.uniformity.stride(load.index) for load in loads}
    has_gather = any(
        strides[load] is None and not small_table(load, values.uniformity, values.processor) for load in loads
    )
    return {load for load in loads if strides[load] == 1} if has_gather and values.lanes.is_main else set()


def emit_prefetch(values: ValueMap, load: ir.Load, base: str) -> None:
    at = Addresses(values, load, base)
    for line in range(0, at.lanes.count * at.lanes.parts * at.kind.nbytes * (at.stride == 1), _LINE_BYTES):
        at.f.prefetch(at.f.offset("i8", at.first(), _PREFETCHED_BYTES + line))


def emit_store(values: ValueMap, store: ir.Store, base: str) -> None:
    at = Addresses(values, store, base)
    if at.stride == 0 and values.uniformity.is_uniform(store.value):
        values.f.store(at.element, _narrowed(at, values.scalar(store.value), is_vector=False), at.first())
        return
    parts = _stored(at, store.value)
    if at.stride is None:
        scatter(at, parts)
    elif at.stride:
        store_strided(at, at.stride, parts)
    else:
        store_scalarised(at, parts)


def are_adjacent(values: ValueMap, fields: Sequence[ir.Access]) -> bool:
    """Whether each lane's record follows that of the lane before. Any others are gathered."""
    return values.uniformity.stride(fields[0].index) == len(fields) and has_record_stride(fields[0], len(fields))


def emit_interleaved(values: ValueMap, fields: Sequence[ir.Access], base: str) -> None:
    """Emits the loads, or the stores, that follow an `InterleavedAccess`."""
    at = Addresses(values, fields[0], base)
    stored = [field.value for field in fields if isinstance(field, ir.Store)]
    if stored:
        store_interleaved(at, [_stored(at, value) for value in stored])
        return
    move = load_interleaved if are_adjacent(values, fields) else gather_records
    for load, parts in zip(fields, move(at, len(fields)), strict=True):
        _define(at, load.defines()[0], parts)


def _define(at: Addresses, load: ir.Value, parts: Vector) -> None:
    """Defines a load as vectors of the elements that it read."""
    if at.lanes.are_short and at.kind.is_integer and at.kind.loaded is not at.kind:
        at.values.define(load, parts, Width(at.kind.bits, at.kind.is_signed))
    else:
        at.values.define(load, [_widened(at, part, is_vector=True) for part in parts])


def _stored(at: Addresses, value: ir.Value) -> Vector:
    """Returns a value as vectors of elements."""
    if at.kind.is_integer:
        return at.values.low_bits(value, at.kind.bits)
    return [_narrowed(at, part, is_vector=True) for part in at.values.vector(value)]


def _widened(at: Addresses, stored: str, *, is_vector: bool) -> str:
    """Converts an element as it is in memory to the type that the IR computes with."""
    before, after = (at.vector, at.lanes.of("i32")) if is_vector else (at.element, "i32")
    if at.kind is ir.Type.BOOL:
        is_set = at.f.value(f"icmp ne {before} {stored}, zeroinitializer")
        return at.lanes.flags(is_set) if is_vector else is_set
    if at.kind.loaded is at.kind:
        return stored
    return at.f.value(f"{'sext' if at.kind.is_signed else 'zext'} {before} {stored} to {after}")


def _narrowed(at: Addresses, value: str, *, is_vector: bool) -> str:
    """Converts a value to the type of an element in memory."""
    before, after = (at.lanes.of("i32"), at.vector) if is_vector else ("i32", at.element)
    if at.kind is ir.Type.BOOL:
        flag = f"{at.lanes.predicate_type} {at.lanes.predicate(value)}" if is_vector else f"i1 {value}"
        return at.f.value(f"zext {flag} to {after}")
    return value if at.kind.loaded is at.kind else at.f.value(f"trunc {before} {value} to {after}")
