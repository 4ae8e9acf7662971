"""The cpu compiler: a vectoriser that makes consecutive items of the last axis SIMD lanes (docs/vectoriser.md).

- `PASSES`, here, lists its passes in order.
- `plan/` holds those passes. They turn a kernel into a *plan*: the IR of one thread, in which each loop over items is
  marked with its vector shape. Bounds checks are dropped in `plan/check_elimination/`.
- `emit/` writes a plan as LLVM text. It imports nothing from `plan/`.
- `plan_ir.py` has the nodes that a plan adds to the IR, which is all that those two share.
- `launch_cost.py` bounds the time of loops whose lengths are parameters.
- `interpreter.py` runs a plan in the optimiser's checking mode, and `remarks.py` describes one for `explain()`.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from anabranch.spi import Binary, Target, codegen, ir
from anabranch_cpu import llvm
from anabranch_cpu.compiler.emit.entry_point import emit_module
from anabranch_cpu.compiler.emit.operations import NATIVE
from anabranch_cpu.compiler.interpreter import PlanInterpreter
from anabranch_cpu.compiler.launch_cost import cost_function
from anabranch_cpu.compiler.plan.byte_arithmetic import shorten_integers
from anabranch_cpu.compiler.plan.costly_loops import tabulate
from anabranch_cpu.compiler.plan.deferred_atomics import combine_record_updates
from anabranch_cpu.compiler.plan.interleaving import combine_interleaved_accesses
from anabranch_cpu.compiler.plan.planner import plan
from anabranch_cpu.compiler.plan.row_tiling import tile_row_walks
from anabranch_cpu.compiler.plan_ir import BlockSchedule, ItemSchedule, Plan, lane_uniformity
from anabranch_cpu.compiler.remarks import remarks
from anabranch_cpu.image import BY_PARAMETERS, UNBOUNDED, Image
from anabranch_cpu.processors import Processor

_OPTIONAL = frozenset({ir.Opcode.FMA, ir.Opcode.UNPACK_HALF, ir.Opcode.PACK_HALF})
"""The operations that only some processors have."""
_CHEAP = ir.COMPARISONS | {ir.Opcode.AND, ir.Opcode.OR, ir.Opcode.XOR}
_LONGEST_OPTIMISED = 2_000_000, 150_000
"""The longest LLVM text that is optimised. The usual register allocator takes more than linear time."""


def _narrow(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    return codegen.narrow_integers(kernel, _worth_narrowing(kernel, Processor.of(target)).__contains__)


def _hoist(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    codegen.hoist_from_loops(kernel.body)
    return dataclasses.replace(kernel)


def _lower(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    return codegen.lower_operations(kernel, target, NATIVE | (target.operations & _OPTIONAL))


PASSES = (
    codegen.Pass("plan", lambda kernel, target: plan(kernel, Processor.of(target)), interpreter=PlanInterpreter),
    codegen.Pass("combine-updates", lambda kernel, _: combine_record_updates(kernel), optional=True),
    codegen.Pass("narrow-integers", _narrow, optional=True),
    # Ahead of the lowering too, since a maths function is one operation before it, and has branches afterwards.
    codegen.Pass("hoist", _hoist, optional=True),
    codegen.Pass("tabulate", lambda kernel, _: tabulate(kernel), optional=True),
    codegen.Pass("lower-operations", _lower),
    codegen.Pass("simplify", lambda kernel, _: codegen.simplify(kernel), optional=True),
    codegen.Pass("shorten-integers", lambda plan, target: shorten_integers(plan, Processor.of(target)), optional=True),
    codegen.Pass("hoist", _hoist, optional=True),
    codegen.Pass("tile-row-walks", lambda kernel, target: tile_row_walks(kernel, Processor.of(target)), optional=True),
    codegen.Pass("gather-records", lambda kernel, _: combine_interleaved_accesses(kernel), optional=True),
)


def compile_kernel(kernel: ir.Kernel, target: Target) -> Binary:
    """Plans a kernel, writes the plan as LLVM text, and builds that into object code."""
    planned, processor = codegen.run_passes(kernel, target, PASSES), Processor.of(target)
    assert isinstance(planned, Plan)
    text, scratch_bytes, has_tables = emit_module(planned, processor)
    cost = planned.cost
    if cost == UNBOUNDED and (function := cost_function(kernel)):
        text, cost = text + function, BY_PARAMETERS
    quick = len(text) > kernel.threshold(*_LONGEST_OPTIMISED)
    object_code = llvm.build_object(text, processor, functools.partial(_add_passes, planned), quick=quick)
    has_blocks = any(isinstance(getattr(each, "schedule", None), BlockSchedule) for each in planned.body.walk())
    image = Image(object_code, planned.granule, cost, scratch_bytes, has_tables, not _masks_items(planned), has_blocks)
    return Binary(code=image.pack(), source=text)


def explain_kernel(kernel: ir.Kernel, target: Target) -> list[codegen.Remark]:
    """Plans a kernel, and returns the remarks that `explain()` shows."""
    return list(remarks(codegen.run_passes(kernel, target, PASSES), Processor.of(target)))


def _masks_items(planned: Plan) -> bool:
    """Whether a few items may take as long as a whole vector of them."""
    schedules = (getattr(statement, "schedule", None) for statement in planned.body.walk())
    return any(isinstance(each, ItemSchedule) and each.masked and not each.is_inner for each in schedules)


def _worth_narrowing(kernel: ir.Kernel, processor: Processor) -> set[ir.Value]:
    """Returns the values held in vectors, except those whose low half would only be kept beside the whole."""
    chosen: set[ir.Value] = set()
    for loop in kernel.body.walk():
        if isinstance(loop, ir.For) and isinstance(loop.schedule, ItemSchedule) and loop.schedule.items > 1:
            whole = codegen.long_integers(loop.body)
            if loop.schedule.lanes * 8 == processor.vector_bytes:
                # Here a change of width costs more than a cheap operation on a long integer.
                for op in loop.body.walk():
                    if isinstance(op, ir.Op) and op.opcode in _CHEAP and not whole.isdisjoint(op.args):
                        whole.add(op)
            chosen |= lane_uniformity(loop).irregular() - whole
    return chosen


def _add_passes(planned: Plan, passes: Any) -> None:
    # The code arrives optimised and vectorised, so LLVM has only to put variables in registers and tidy the blocks.
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    if any(map(_breaks_in_scalar_code, planned.body.walk())):
        passes.add_jump_threading_pass()  # It makes a `break` a jump again, where the IR has a flag.
    passes.add_simplify_cfg_pass()


def _breaks_in_scalar_code(loop: ir.Statement) -> bool:
    schedule = getattr(loop, "schedule", None)
    is_scalar = isinstance(schedule, ItemSchedule) and schedule.is_main and schedule.items == 1
    return is_scalar and any(isinstance(inner, ir.For) and inner.proceed for inner in ir.Region([loop]).walk())
