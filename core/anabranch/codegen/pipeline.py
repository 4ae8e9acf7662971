"""The passes that every kernel goes through between the compiler and a backend."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.lowering import lower_operations
from anabranch.codegen.simplifier import simplify
from anabranch.codegen.target import Target
from anabranch.codegen.uniformity import refuse_divergent_barriers


def prepare(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """The kernel as `Backend.compile` gets it: verified, optimised, and lowered to what the target implements."""
    ir.verify(kernel)
    # Before any optimisation, so that every device refuses the same kernels.
    refuse_divergent_barriers(kernel)
    if target.debug:
        return lower_operations(kernel, target)
    # The first round removes checks, which leaves branches that the second can flatten.
    kernel = simplify(simplify(kernel))
    lowered = lower_operations(kernel, target)
    return kernel if lowered is kernel else simplify(lowered)
