"""The passes that fuse a program, in order."""

from __future__ import annotations

from collections.abc import Callable

from anabranch.programs.steps import Program

PASSES: tuple[Callable[[Program], Program], ...] = ()


def fuse(program: Program) -> Program:
    """The program, with the same results and faults, in steps that move less memory. It compiles what it needs."""
    for rewrite in PASSES:
        program = rewrite(program)
    return program
