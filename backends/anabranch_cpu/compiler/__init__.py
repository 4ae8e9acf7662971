"""Compiles a kernel to object code in which consecutive items of the last axis are SIMD lanes."""

from __future__ import annotations

from typing import Any

from anabranch.spi import Binary, Target, codegen, ir
from anabranch_cpu import llvm
from anabranch_cpu.compiler.emit.module import emit_module
from anabranch_cpu.compiler.emit.operations import NATIVE
from anabranch_cpu.compiler.plan.program import Program, plan
from anabranch_cpu.compiler.plan.tiles import tile_row_walks
from anabranch_cpu.compiler.remarks import remarks
from anabranch_cpu.compiler.schedule import Steps, lane_uniformity
from anabranch_cpu.image import Image
from anabranch_cpu.processors import Processor

OPERATIONS = frozenset({*ir.Opcode, "check", "collective"}) - {ir.Opcode.FMA}
"""Everything is taken whole, and lowered only after planning, which sees further through the higher operations."""

_CHEAP = ir.COMPARISONS | {ir.Opcode.AND, ir.Opcode.OR, ir.Opcode.XOR}
_LONGEST_OPTIMISED = 2_000_000
"""LLVM's register allocator takes more than linear time, so longer text than this gets its quick one."""


def compile_kernel(kernel: ir.Kernel, target: Target) -> Binary:
    program, processor = _vectorised(kernel, target), Processor.of(target)
    text, scratch_bytes = emit_module(program.kernel, program.begin, program.end, processor)
    object_code = llvm.build_object(text, processor, _add_passes, quick=len(text) > _LONGEST_OPTIMISED)
    return Binary(code=Image(object_code, program.granule, program.cost, scratch_bytes).pack(), source=text)


def explain_kernel(kernel: ir.Kernel, target: Target) -> list[codegen.Remark]:
    return list(remarks(_vectorised(kernel, target).kernel))


def _vectorised(kernel: ir.Kernel, target: Target) -> Program:
    processor = Processor.of(target)
    program = plan(kernel, processor)
    return program._replace(kernel=tile_row_walks(_finish(program.kernel, target), processor))


def _finish(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    kernel = codegen.narrow_integers(kernel, _worth_narrowing(kernel, Processor.of(target)).__contains__)
    # Ahead of the lowering too, since a maths function is one operation now, and has branches afterwards.
    codegen.hoist_from_loops(kernel.body)
    kernel = codegen.simplify(codegen.lower_operations(kernel, target, NATIVE | (target.operations & {ir.Opcode.FMA})))
    codegen.hoist_from_loops(kernel.body)
    return kernel


def _worth_narrowing(kernel: ir.Kernel, processor: Processor) -> set[ir.Value]:
    """The values that are held in vectors, but for those whose low half would only be kept beside the whole."""
    chosen: set[ir.Value] = set()
    for loop in kernel.body.walk():
        if isinstance(loop, ir.For) and isinstance(loop.schedule, Steps) and loop.schedule.items > 1:
            whole = codegen.long_integers(loop.body)
            if loop.schedule.lanes * 8 == processor.vector_bytes:
                # Here a change of width costs more than a cheap operation on a long integer.
                for op in loop.body.walk():
                    if isinstance(op, ir.Op) and op.opcode in _CHEAP and not whole.isdisjoint(op.args):
                        whole.add(op)
            chosen |= lane_uniformity(loop).irregular() - whole
    return chosen


def _add_passes(passes: Any) -> None:
    # The code arrives optimised and vectorised, so LLVM has only to put variables in registers and tidy the blocks.
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
