"""Says what the vectoriser made of a kernel, on the path that most items take."""

from __future__ import annotations

from collections.abc import Iterator

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan_ir import Headcount, Steps, Transfer, is_run, lane_uniformity


def remarks(program: ir.Kernel) -> Iterator[codegen.Remark]:
    for loop in program.body.walk():
        if isinstance(loop, ir.For) and isinstance(steps := loop.schedule, Steps) and steps.is_main:
            if steps.items == 1:
                why = (
                    "lanes would be slower, or the kernel is very large" if program.optimise else "the optimiser is off"
                )
                yield codegen.Remark(None, f"items run one by one: {why}")
            else:
                yield codegen.Remark(None, f"items run {steps.items} at a time, in vectors of {steps.lanes} lanes")
            yield from codegen.checks_left(program, loop.body)
            yield from _on_lanes(loop)


def _on_lanes(loop: ir.For) -> Iterator[codegen.Remark]:
    lanes = lane_uniformity(loop)
    for statement in loop.body.walk():
        text = None
        if isinstance(statement, Headcount):
            text = "when few items of a step take this branch, they wait and take it together"
        elif isinstance(statement, ir.Atomic) and not lanes.is_uniform(statement):
            text = "atomic, done one lane at a time"
        elif isinstance(statement, ir.Access) and not is_run(statement, lanes.stride(statement.index)):
            verb = "gather" if isinstance(statement, ir.Load) else "scatter"
            text = f"{verb}: neighbouring items do not use neighbouring elements"
        elif isinstance(statement, Transfer):
            text = "each item walks a row, so the rows are transposed a tile at a time"
        elif isinstance(statement, ir.Loop) and lanes.diverges(statement):
            text = "lanes leave this loop at different times, and wait for the last"
        if text and statement.where:
            yield codegen.Remark(statement.where, text)
