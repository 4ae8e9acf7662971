"""The passes that fuse a program, in order."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from anabranch.errors import Error
from anabranch.programs.fusion import memo
from anabranch.programs.fusion.inlining import inline_producers
from anabranch.programs.fusion.liveness import drop_dead_stages
from anabranch.programs.fusion.merging import merge_stages
from anabranch.programs.fusion.stages import Stage, compiled, stages_of
from anabranch.programs.fusion.tiling.rewriting import tile
from anabranch.programs.steps import Note, Program, Step


def forget_unused_groups(program: Program, stages: Sequence[Stage], notes: list[Note]) -> list[Stage]:
    """The pass that lets a launch be merged if it has groups only by habit. Left alone, it keeps them."""
    return [
        dataclasses.replace(stage, summary=stage.known.ungrouped)
        if stage.summary and stage.known.kernel.group
        else stage
        for stage in stages
    ]


STAGE_PASSES: tuple[Callable[[Program, Sequence[Stage], list[Note]], list[Stage]], ...] = (
    forget_unused_groups,
    drop_dead_stages,
    inline_producers,
    merge_stages,
)
"""The passes that write new kernels. Nothing is compiled until the last is done."""


def rewrite_kernels(program: Program) -> Program:
    stages, notes = stages_of(program), list[Note]()
    for rewrite in STAGE_PASSES:
        stages = rewrite(program, stages, notes)
    try:
        return program.with_steps([_step_of(stage, program) for stage in stages], notes)
    except Error as error:  # A kernel may come from a module file, for a device that has no compiler here.
        origins = tuple(origin for stage in stages if stage.step is None for origin in stage.origins)
        return program.with_steps(program.steps, [Note(origins, f"not merged, since {error.message}")])


def _step_of(stage: Stage, program: Program) -> Step:
    if stage.step is None:
        return compiled(stage, program)
    is_proved = stage.step.may_fault and not stage.may_fault
    return dataclasses.replace(stage.step, may_fault=False) if is_proved else stage.step


PASSES: tuple[Callable[[Program], Program], ...] = (rewrite_kernels, tile)


def fuse(program: Program) -> Program:
    """The program, with the same results and faults, in steps that move less memory. It compiles what it needs."""
    memo.begin_program()
    for rewrite in PASSES:
        program = rewrite(program)
    return program
