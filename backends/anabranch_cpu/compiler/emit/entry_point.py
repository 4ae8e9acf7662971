"""Emits the LLVM module of one kernel: its entry point, parameters and memory."""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import split_offset
from anabranch_cpu.compiler.emit.faults import SCRATCH_BYTES, FaultEmitter
from anabranch_cpu.compiler.emit.function_writer import METADATA, FunctionWriter
from anabranch_cpu.compiler.emit.lanes import scalar_type, stored_type
from anabranch_cpu.compiler.emit.statements import StatementEmitter
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import ItemSchedule, Plan
from anabranch_cpu.image import ENTRY
from anabranch_cpu.processors import Processor

_ALIGNMENT = 64


class EmittedModule(NamedTuple):
    """A module's LLVM text, and the scratch memory that each thread needs to run it."""

    text: str
    scratch_bytes: int


def emit_module(kernel: Plan, processor: Processor) -> EmittedModule:
    """Writes a plan as a module that defines `image.ENTRY`."""
    f = FunctionWriter()
    values = ValueMap(f, processor)
    *parameters, begin, end = kernel.fields
    values.define(begin, ["%begin"])
    values.define(end, ["%end"])
    for field, offset in zip(parameters, kernel.field_offsets, strict=False):
        values.define(field, [f.load(scalar_type(field.type), f.offset("i8", "%params", offset))])
    bases, tables, scratch_bytes = _place_memories(f, kernel)
    for access in kernel.body.walk():
        if isinstance(access, ir.Access) and access.memory.space is ir.Space.GLOBAL:
            parts = split_offset(access.index)
            if parts and (access.memory, parts[0]) not in values.view_bases:
                element, first = stored_type(access.memory.element), values.scalar(parts[0])
                values.view_bases[access.memory, parts[0]] = f.offset(element, bases[access.memory], first)
    faults = FaultEmitter(values)
    StatementEmitter(values, kernel, bases, faults).region(kernel.body)
    if kernel.faults and kernel.fault_offset:
        faults.report(bases[kernel.faults], kernel.fault_offset)
    f.do("ret void")
    heading = f"define void @{ENTRY}(ptr %params, ptr %buffers, i64 %begin, i64 %end, ptr %scratch) nounwind {{"
    return EmittedModule(
        "\n".join([*tables, heading, f.body(), "}", *f.declarations.values(), METADATA, ""]), scratch_bytes
    )


def _place_memories(f: FunctionWriter, kernel: ir.Kernel) -> tuple[dict[ir.Memory, str], list[str], int]:
    """Returns each memory's address, the definitions of the constant ones, and the scratch size of the rest."""
    bases = {memory: f.load("ptr", f.offset("ptr", "%buffers", slot)) for slot, memory in enumerate(kernel.buffers)}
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
