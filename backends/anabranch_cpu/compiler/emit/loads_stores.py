"""Emits loads and stores: scalars for a uniform index, whole vectors for an affine one, and gathers for the rest."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.gather_scatter import gather, scatter, store_scalarised
from anabranch_cpu.compiler.emit.interleaved_accesses import load_interleaved, store_interleaved
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.emit.strided_accesses import load_strided, store_strided
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.emit.widths import Width


def emit_load(values: ValueMap, load: ir.Load, base: str) -> None:
    at = Addresses(values, load, base)
    if at.stride == 0:
        values.define(load, [_widened(at, values.f.load(at.element, at.first()), is_vector=False)])
    else:
        _define(at, load, gather(at) if at.stride is None else load_strided(at, at.stride))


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


def emit_interleaved(values: ValueMap, fields: Sequence[ir.Access], base: str) -> None:
    """Emits the loads, or the stores, that follow an `InterleavedAccess`."""
    at = Addresses(values, fields[0], base)
    stored = [field.value for field in fields if isinstance(field, ir.Store)]
    if stored:
        store_interleaved(at, [_stored(at, value) for value in stored])
        return
    for load, parts in zip(fields, load_interleaved(at, len(fields)), strict=True):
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
