"""Compiles a kernel to object code in which consecutive items of the last axis are SIMD lanes."""

from __future__ import annotations

from typing import Any

from anabranch.spi import Binary, Target, codegen, ir
from anabranch_cpu import llvm
from anabranch_cpu.compiler.emit.module import emit_module
from anabranch_cpu.compiler.emit.operations import NATIVE
from anabranch_cpu.compiler.plan.program import plan
from anabranch_cpu.compiler.plan.tiles import tile_row_walks
from anabranch_cpu.compiler.schedule import Steps, lane_uniformity
from anabranch_cpu.image import Image
from anabranch_cpu.processors import Processor

OPERATIONS = frozenset({*ir.Opcode, "check", "collective"}) - {ir.Opcode.FMA}
"""Everything is taken whole, and lowered only after planning, which sees further through the higher operations."""


def compile_kernel(kernel: ir.Kernel, target: Target) -> Binary:
    processor = Processor.of(target)
    program = plan(kernel, processor)
    module = emit_module(
        tile_row_walks(_finish(program.kernel, target), processor), program.begin, program.end, processor
    )
    object_code = llvm.build_object(module.text, processor, _add_passes)
    return Binary(
        code=Image(object_code, program.granule, program.cost, module.scratch_bytes).pack(), source=module.text
    )


def _finish(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    kernel = codegen.narrow_integers(kernel, _held_in_vectors(kernel).__contains__)
    # Ahead of the lowering too, since a maths function is one operation now, and has branches afterwards.
    codegen.hoist_from_loops(kernel.body)
    kernel = codegen.simplify(codegen.lower_operations(kernel, target, NATIVE | (target.operations & {ir.Opcode.FMA})))
    codegen.hoist_from_loops(kernel.body)
    return kernel


def _held_in_vectors(kernel: ir.Kernel) -> set[ir.Value]:
    varying: set[ir.Value] = set()
    for loop in kernel.body.walk():
        if isinstance(loop, ir.For) and isinstance(loop.schedule, Steps):
            varying.update(lane_uniformity(loop).irregular())
    return varying


def _add_passes(passes: Any) -> None:
    # The code arrives optimised and vectorised, so LLVM has only to put variables in registers and tidy the blocks.
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
