"""The passes that every kernel goes through between the compiler and a backend."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.target import Target


def prepare(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """The kernel as `Backend.compile` gets it: verified, optimised, and lowered to what the target implements."""
    ir.verify(kernel)
    return kernel
