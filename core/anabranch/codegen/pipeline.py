"""The passes that every kernel goes through between the compiler and a backend."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.lowering import lower_operations
from anabranch.codegen.simplifier import simplify
from anabranch.codegen.target import Target
from anabranch.codegen.uniformity import refuse_divergent_barriers
from anabranch.codegen.unrolling import unroll_small_arrays


def prepare(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """The kernel as `Backend.compile` gets it: verified, optimised, and lowered to what the target implements."""
    ir.verify(kernel)
    # Before any optimisation, so that every device refuses the same kernels.
    refuse_divergent_barriers(kernel)
    if target.debug:
        return _lower(kernel, target)
    # The first round removes checks, which leaves branches that the second can flatten.
    kernel = simplify(unroll_small_arrays(simplify(kernel)))
    lowered = _lower(kernel, target)
    return kernel if lowered is kernel else simplify(lowered)


def shared_bytes_reserved(group_size: int) -> int:
    """The most shared memory that lowering checks and collectives adds. A backend takes it off the limit it reports."""
    return 8 * group_size + 16


def _lower(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    # The first two passes serve only GPUs, so they are imported when they are needed.
    if "collective" not in target.operations:
        from anabranch.codegen.collectives import lower_collectives

        # Ahead of the checks, so that a group can learn of a fault at a barrier that it has anyway.
        lowered = lower_collectives(kernel)
        kernel = lowered if lowered is kernel or target.debug else simplify(lowered)
    if "check" not in target.operations:
        from anabranch.codegen.versioning import lower_checks_once_tested

        kernel = lower_checks_once_tested(kernel)
    return lower_operations(kernel, target)
