"""Reads the lanes of a vector one at a time, for a loop over them.

A vector that came straight from an array is read there again. That is quicker than a round trip through the stack.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import scalar_type
from anabranch_cpu.compiler.emit.value_map import ValueMap

LaneReader: TypeAlias = Callable[[str, int], str]
"""Emits the reading of a number in one active lane, whose place is the sum of an i64 and a constant."""


def lane_reader(values: ValueMap, value: ir.Value, unchanging: Mapping[ir.Memory, str]) -> LaneReader:
    """Returns a reader of a number. `unchanging` has the address of each memory that the kernel does not write."""
    element = scalar_type(value.type)
    return _from_source(values, value, unchanging) or _from_array(
        values.f, element, values.lanes.spill(element, values.vector(value))
    )


def _from_array(f: FunctionWriter, element: str, first: str) -> LaneReader:
    return lambda lane, further: f.load(element, f.offset(element, f.offset(element, first, lane), further))


def _from_source(values: ValueMap, value: ir.Value, unchanging: Mapping[ir.Memory, str]) -> LaneReader | None:
    """Returns a reader of what is uniform, or a run of an array. An integer may be converted, or have an offset."""
    f, type = values.f, value.type
    if values.uniformity.is_uniform(value):
        return lambda *_: values.scalar(value)
    if isinstance(value, ir.Load) and value.memory in unchanging:
        at = Addresses(values, value, unchanging[value.memory])
        return _resized(f, _from_array(f, at.element, at.first()), at.kind, type) if at.stride == 1 else None
    if not (isinstance(value, ir.Op) and all(each.type.is_integer for each in (value, *value.args))):
        return None
    if value.opcode is ir.Opcode.ADD and any(map(values.uniformity.is_uniform, value.args)):
        one, other = (_from_source(values, arg, unchanging) for arg in value.args)
        if one and other:
            return lambda *lane: f.value(f"add {scalar_type(type)} {one(*lane)}, {other(*lane)}")
    if value.opcode is ir.Opcode.CONVERT and (read := _from_source(values, value.args[0], unchanging)):
        return _resized(f, read, value.args[0].type, type)
    return None


def _resized(f: FunctionWriter, read: LaneReader, old: ir.Type, new: ir.Type) -> LaneReader:
    if new.bits == old.bits:
        return read
    verb = "trunc" if new.bits < old.bits else "sext" if old.is_signed else "zext"
    return lambda *lane: f.value(f"{verb} {scalar_type(old)} {read(*lane)} to {scalar_type(new)}")
