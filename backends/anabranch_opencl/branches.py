"""Works round PoCL's handling of a barrier under a condition.

PoCL copies the code after such a branch once for each edge that leaves it, and sends a whole group down the copy that
its first item takes. So if the branch ends with an `if` on which items differ, they all do as the first one does.
"""

from __future__ import annotations

import dataclasses

from anabranch.spi import ir

SEAL = ir.Memory(ir.Space.PRIVATE, ir.Type.I32, "seal", 1)
"""It must be declared volatile."""


def seal_branches(kernel: ir.Kernel) -> ir.Kernel:
    """Give each branch that has a barrier one way out, after another barrier. It alters the kernel's regions."""
    branches = [
        region
        for statement in kernel.body.walk()
        if isinstance(statement, ir.If)
        for region in statement.regions
        if any(isinstance(each, ir.Barrier) for each in region.walk())
    ]
    zero = ir.Const(0, ir.Type.I32)
    for region in branches:
        if not isinstance(region.statements[-1], ir.Barrier):
            region.statements.append(ir.Barrier())
        # Without this store, LLVM would move the last barriers of two branches to where they meet.
        region.statements.append(ir.Store(SEAL, zero, zero))
    return dataclasses.replace(kernel, memories=(*kernel.memories, SEAL)) if branches else kernel
