"""Emits the LLVM module of one kernel: its entry point, parameters and memory."""

from __future__ import annotations

import math
from typing import NamedTuple

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import split_offset
from anabranch_cpu.compiler.emit.faults import SCRATCH_BYTES, FaultEmitter
from anabranch_cpu.compiler.emit.function_writer import METADATA, FunctionWriter
from anabranch_cpu.compiler.emit.lanes import scalar_type, stored_type
from anabranch_cpu.compiler.emit.statements import StatementEmitter
from anabranch_cpu.compiler.emit.update_tables import UpdateTable, lay_out_tables
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import ItemSchedule, Plan
from anabranch_cpu.image import ENTER, ENTRY, LEAVE
from anabranch_cpu.processors import Processor

_ALIGNMENT = 64
_PARAMETERS = "ptr %params, ptr %buffers, i64 %begin, i64 %end, ptr %scratch"


class EmittedModule(NamedTuple):
    """A module's LLVM text, and the scratch memory that each thread needs to run it."""

    text: str
    scratch_bytes: int
    has_tables: bool
    """Whether the module defines `image.ENTER` and `image.LEAVE`."""


def emit_module(kernel: Plan, processor: Processor) -> EmittedModule:
    """Writes a plan as a module that defines `image.ENTRY`."""
    f = FunctionWriter()
    values = ValueMap(f, processor)
    *parameters, begin, end = kernel.fields
    values.define(begin, ["%begin"])
    values.define(end, ["%end"])
    for field, offset in zip(parameters, kernel.field_offsets, strict=False):
        values.define(field, [f.load(scalar_type(field.type), f.offset("i8", "%params", offset))])
    bases, constants, scratch_bytes = _place_memories(f, kernel)
    for access in kernel.body.walk():
        if isinstance(access, ir.Access) and access.memory.space is ir.Space.GLOBAL:
            parts = split_offset(access.index)
            if parts and (access.memory, parts[0]) not in values.view_bases:
                element, first = stored_type(access.memory.element), values.scalar(parts[0])
                values.view_bases[access.memory, parts[0]] = f.offset(element, bases[access.memory], first)
    faults, tables = FaultEmitter(values), lay_out_tables(kernel, scratch_bytes, bases)
    emitter = StatementEmitter(values, kernel, bases, faults, tables)
    emitter.region(kernel.body)
    for accumulator in emitter.lasting:
        accumulator.flush()
    if kernel.faults and kernel.fault_offset:
        faults.report(bases[kernel.faults], kernel.fault_offset)
    functions = [f.function(f"@{ENTRY}", _PARAMETERS, exported=True)]
    if tables:
        functions += _table_functions(f, kernel, list(tables.values()))
        scratch_bytes = max(table.end for table in tables.values())
    text = "\n".join([*constants, *functions, *f.declarations.values(), METADATA, ""])
    return EmittedModule(text, scratch_bytes, bool(tables))


def _table_functions(caller: FunctionWriter, kernel: Plan, tables: list[UpdateTable]) -> list[str]:
    """Returns the functions that the kernel's update tables need, with `image.ENTER` and `image.LEAVE`."""
    enter, leave = FunctionWriter(caller), FunctionWriter(caller)
    items, bases = enter.value(f"mul i64 %end, {math.prod(kernel.group or ())}"), _buffers(leave, kernel)
    for table in tables:
        table.enter(enter, items)
        table.leave(leave, bases)
    ends = [f.function(f"@{name}", _PARAMETERS, exported=True) for f, name in ((enter, ENTER), (leave, LEAVE))]
    return [*ends, *(text for table in tables for text in table.functions.values())]


def _buffers(f: FunctionWriter, kernel: ir.Kernel) -> dict[ir.Memory, str]:
    return {memory: f.load("ptr", f.offset("ptr", "%buffers", slot)) for slot, memory in enumerate(kernel.buffers)}


def _place_memories(f: FunctionWriter, kernel: ir.Kernel) -> tuple[dict[ir.Memory, str], list[str], int]:
    """Returns each memory's address, the definitions of the constant ones, and the scratch size of the rest."""
    bases = _buffers(f, kernel)
    schedules = [getattr(statement, "schedule", None) for statement in kernel.body.walk()]
    items = max((schedule.items for schedule in schedules if isinstance(schedule, ItemSchedule)), default=1)
    tables: list[str] = []
    scratch_bytes = SCRATCH_BYTES
    for memory in kernel.memories:
        if memory.space is ir.Space.CONSTANT:
            bases[memory] = f"@table{len(tables)}"
            contents = "".join(f"\\{byte:02X}" for byte in memory.data)
            tables.append(
                f'{bases[memory]} = private constant [{len(memory.data)} x i8] c"{contents}", align {_ALIGNMENT}'
            )
        elif memory.space is not ir.Space.GLOBAL:
            bases[memory] = f.offset("i8", "%scratch", scratch_bytes)
            nbytes = memory.nbytes * (items if memory.space is ir.Space.PRIVATE else 1)
            scratch_bytes += nbytes + -nbytes % _ALIGNMENT
    return bases, tables, scratch_bytes
