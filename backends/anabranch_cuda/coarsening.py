"""Gives each thread of a small streaming kernel several items.

With one float32 for each thread, a recent GPU has too few bytes in flight to fill its memory bus. Items are
independent, so their statements may be interleaved, which puts all of a thread's loads ahead of its first store.
They also share one test of the launch's parameters.
"""

from __future__ import annotations

import dataclasses

from anabranch.spi import Target, codegen, ir
from anabranch_cuda.grids import BLOCK_SIZE

ITEMS_PER_THREAD = 4
_MOST_STATEMENTS = 48
"""A longer body waits for its arithmetic, and gains more from many threads."""


def _coarsened(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """The kernel for a thread whose items lie a block's length apart on `coarse_axis`, if that would help.

    Its one `local_index` stands for that length, which a launch of several dimensions chooses.
    """
    if kernel.group is not None:
        return kernel
    test, must_check, checked, quick = _bodies(kernel)
    statements = list(quick.walk())
    if len(statements) > _MOST_STATEMENTS or not all(map(_is_streaming, statements)):
        return kernel
    axis = coarse_axis(kernel.ndim)
    first, extent = kernel.index[axis], kernel.grid[axis]
    length = ir.Coordinate("local", axis, first.type, (1, BLOCK_SIZE))
    step = ir.Const(BLOCK_SIZE, first.type) if kernel.ndim == 1 else length
    b = codegen.Rewriter(kernel)
    b.current.statements += test

    def copier(item: ir.Value) -> codegen.Rewriter:
        made = codegen.Rewriter(kernel)
        made.current, made.new[first] = b.current, item
        return made

    def interleaved() -> None:
        copiers = [copier(b.add(first, b.mul(step, turn))) for turn in range(ITEMS_PER_THREAD)]
        for statement in quick.statements:
            for each in copiers:
                each.splice(ir.Region([statement]))

    def one_by_one() -> None:
        def run(turn: ir.Value) -> None:
            item = b.add(first, b.mul(step, turn))
            b.if_(b.lt(item, extent), lambda: copier(item).splice(checked))

        b.for_(0, ITEMS_PER_THREAD, run)

    is_partial = b.ge(b.add(first, b.mul(step, ITEMS_PER_THREAD - 1)), extent)
    b.if_(b.or_(is_partial, must_check), one_by_one, interleaved, unlikely=True)
    return dataclasses.replace(kernel, body=b.current, local_index=(length,))


class _Threads(codegen.Interpreter):
    """Runs the items that would be threads: those of the first block of each `ITEMS_PER_THREAD`."""

    def run_items(self) -> None:
        (length,) = self.kernel.local_index
        rows = BLOCK_SIZE if self.kernel.ndim == 1 else 2
        self.define(length, length.type.dtype.type(rows))
        self.mask = self.get(self.kernel.index[length.axis]) // rows % ITEMS_PER_THREAD == 0
        if self.mask.any():
            super().run_items()


COARSEN = codegen.Pass("coarsen", _coarsened, optional=True, interpreter=_Threads)


def coarse_axis(ndim: int) -> int:
    """Rows, where there are any, so that a warp still reads neighbouring elements however short they are."""
    return max(ndim - 2, 0)


def _bodies(kernel: ir.Kernel) -> tuple[list[ir.Statement], ir.Value, ir.Region, ir.Region]:
    """A test of the launch's parameters and its result, a body that is always right, and one for when it is false."""
    statements = kernel.body.statements
    test, last = statements[:-1], statements[-1] if statements else None
    if isinstance(last, ir.If) and last.chooses_version:
        return test, last.condition, ir.Region([last]), last.otherwise
    return [], ir.Const(False, ir.Type.BOOL), kernel.body, kernel.body


def _is_streaming(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Op):
        return statement.opcode not in ir.MATHS
    if isinstance(statement, ir.Load | ir.Store):
        return statement.memory.space is not ir.Space.PRIVATE
    return isinstance(statement, ir.If)
