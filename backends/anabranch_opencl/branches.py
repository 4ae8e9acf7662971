"""Works round PoCL's handling of a barrier in a branch or a loop.

Where the code after one barrier can lead to several, PoCL sends a whole group down the path of its first item. Once
LLVM has threaded or copied jumps, that path may include an `if` on which items differ. So more barriers keep such an
`if` apart from each way into or out of a statement that holds one.
"""

from __future__ import annotations

import dataclasses
import itertools

from anabranch.spi import ir

SEAL = ir.Memory(ir.Space.PRIVATE, ir.Type.I32, "seal", 1)
"""It must be declared volatile."""
_ZERO = ir.Const(0, ir.Type.I32)


def seal_branches(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with those barriers. It alters the kernel's regions."""
    _seal_within(kernel.body)
    is_sealed = any(isinstance(each, ir.Store) and each.memory is SEAL for each in kernel.body.walk())
    return dataclasses.replace(kernel, memories=(*kernel.memories, SEAL)) if is_sealed else kernel


def _seal_within(region: ir.Region) -> None:
    statements, region.statements = region.statements, []
    for statement in statements:
        meeting = [inner for inner in statement.regions if inner.effects().synchronises]
        if not meeting:
            region.statements.append(statement)
            continue
        if _branches_after_last_barrier(region):
            region.statements.append(ir.Barrier())
        region.statements += [statement, ir.Barrier()]
        for inner in statement.regions:
            _seal_within(inner)
            # To seal every pass of a loop would make a tree reduction three times as slow.
            if _branches_after_last_barrier(inner) or (isinstance(statement, ir.If) and inner in meeting):
                if not isinstance(inner.statements[-1], ir.Barrier):
                    inner.statements.append(ir.Barrier())
                # Without this store, LLVM would move the last barriers of two branches to where they meet.
                inner.statements.append(ir.Store(SEAL, _ZERO, _ZERO))


def _branches_after_last_barrier(region: ir.Region) -> bool:
    after = itertools.takewhile(lambda statement: not isinstance(statement, ir.Barrier), reversed(region.statements))
    return any(statement.regions for statement in after)
