"""The list of passes that every kernel goes through between the front end and a backend, which then adds its own.

To add a pass, write a function from a kernel to a kernel in `optimise/` or `lower/`, and give it a `Pass` in `PASSES`.
"""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.analysis.uniformity import refuse_divergent_barriers
from anabranch.codegen.lower.operation_expansion import lower_operations
from anabranch.codegen.optimise.scalar_replacement import promote_private_arrays
from anabranch.codegen.optimise.simplifier import simplify
from anabranch.codegen.optimise.unrolling import unroll_table_loops
from anabranch.codegen.passes import Pass, run_passes
from anabranch.codegen.target import Target

# Many kernels need none of the next six, so they import their code when it is needed.


def _lower_collectives(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    if "collective" in target.operations:
        return kernel
    from anabranch.codegen.lower.collectives import lower_collectives

    return lower_collectives(kernel)


def _count_loops(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    if not any(isinstance(statement, ir.While) for statement in kernel.body.walk()):
        return kernel
    from anabranch.codegen.optimise.counted_loops import count_loops

    return count_loops(kernel)


def _add_quick_version(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    if "check" in target.operations:
        return kernel
    from anabranch.codegen.checks.versioning import add_quick_version

    return add_quick_version(kernel)


def _speculate(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    if "check" in target.operations:
        return kernel
    from anabranch.codegen.checks.speculation.attempts import speculate

    return speculate(kernel, lockstep=target.lockstep)


def _lower_checks(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    if "check" in target.operations:
        return kernel
    from anabranch.codegen.checks.lowering import lower_checks

    return lower_checks(kernel)


def _privatise_atomics(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    # A backend that makes its own checks reports each item by its coordinates, which this pass would leave behind.
    if "check" in target.operations or kernel.group is not None:
        return kernel
    if not any(isinstance(each, ir.Atomic) and each.memory is not kernel.faults for each in kernel.body.walk()):
        return kernel
    from anabranch.codegen.reductions.privatising import privatise_atomics

    return privatise_atomics(kernel)


SIMPLIFY = Pass("simplify", lambda kernel, _: simplify(kernel), optional=True)

PASSES = (
    SIMPLIFY,
    Pass("unroll-table-loops", lambda kernel, _: unroll_table_loops(kernel), optional=True),
    Pass("promote-private-arrays", lambda kernel, _: promote_private_arrays(kernel), optional=True),
    # The first round removed checks, which left branches that this one can flatten.
    SIMPLIFY,
    # Ahead of the checks, so that a group can learn of a fault at a barrier that it has anyway.
    Pass("lower-collectives", _lower_collectives),
    Pass("count-loops", _count_loops, optional=True),
    SIMPLIFY._replace(tidies=True),
    Pass("add-quick-version", _add_quick_version, optional=True),
    Pass("speculate", _speculate, optional=True),
    Pass("lower-checks", _lower_checks),
    Pass("privatise-atomics", _privatise_atomics, optional=True),
    Pass("lower-operations", lower_operations),
    SIMPLIFY._replace(tidies=True),
)
"""The passes for every target, in order."""


def prepare(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """Return the kernel as `Backend.compile` gets it: verified, optimised, and lowered to what the target implements.

    The core calls this itself. It raises `CompileError` if only some items of a group might reach a barrier.
    """
    ir.verify(kernel)
    # Before any optimisation, so that every device refuses the same kernels.
    refuse_divergent_barriers(kernel)
    return run_passes(kernel, target, PASSES)


def shared_bytes_reserved(group_size: int) -> int:
    """Return the most shared memory that lowering checks and collectives adds to a group of this size.

    A backend takes it off the limit that it reports.
    """
    return 8 * group_size + 16
