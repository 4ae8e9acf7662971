"""Works round PoCL's handling of a barrier in a branch or a loop.

Where the code after one barrier can lead to several, PoCL sends a whole group down the path of its first item. Once
LLVM has threaded or copied jumps, that path may include an `if` on which items differ. So more barriers keep such an
`if` apart from each entry to or exit from a statement that holds one.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable

from anabranch.spi import ir

SEAL = ir.Memory(ir.Space.PRIVATE, ir.Type.I32, "seal", 1)
"""The cell that each side of a branch stores to. It must be declared volatile."""


def seal_branches(kernel: ir.Kernel) -> ir.Kernel:
    """Add barriers around each branch or loop that has one. It alters the kernel's regions."""
    _seal_within(kernel.body)
    is_sealed = any(isinstance(each, ir.Store) and each.memory is SEAL for each in kernel.body.walk())
    return dataclasses.replace(kernel, memories=(*kernel.memories, SEAL)) if is_sealed else kernel


def _seal_within(region: ir.Region) -> None:
    statements, region.statements = region.statements, []
    for statement in statements:
        if not any(inner.effects().synchronises for inner in statement.regions):
            region.statements.append(statement)
            continue
        if _branches_before_barrier(reversed(region.statements)):
            region.statements.append(ir.Barrier())
        region.statements += [statement, ir.Barrier()]
        for side, inner in enumerate(statement.regions):
            _seal_within(inner)
            if _branches_before_barrier(inner.statements):
                inner.statements[:0] = [*_seal(statement, side), ir.Barrier()]
            if _branches_before_barrier(reversed(inner.statements)):
                inner.statements.append(ir.Barrier())
            if inner.effects().synchronises:
                inner.statements += _seal(statement, side)


def _seal(statement: ir.Statement, side: int) -> list[ir.Statement]:
    """A store that keeps LLVM from merging the barriers of two sides. In a loop it would only cost time."""
    index, value = (ir.Const(number, ir.Type.I32) for number in (0, side))
    return [ir.Store(SEAL, index, value)] if isinstance(statement, ir.If) else []


def _branches_before_barrier(statements: Iterable[ir.Statement]) -> bool:
    """Whether a branch or a loop comes before the first barrier."""
    before = itertools.takewhile(lambda statement: not isinstance(statement, ir.Barrier), statements)
    return any(statement.regions for statement in before)
