"""Gives each thread of a small streaming kernel several items.

With one float32 for each thread, a recent GPU has too few bytes in flight to fill its memory bus. Items are
independent, so their statements may be interleaved, which puts all of a thread's loads ahead of its first store.
They also share one test of the launch's parameters.
"""

from __future__ import annotations

import dataclasses

from anabranch.spi import codegen, ir
from anabranch_cuda.grids import BLOCK_SIZE

ITEMS_PER_THREAD = 4
_MOST_STATEMENTS = 48
"""A longer body waits for its arithmetic, and gains more from many threads."""


def coarsened(kernel: ir.Kernel) -> ir.Kernel | None:
    """The kernel for a thread whose items lie a block's length apart on `coarse_axis`. None if that would not help.

    Its one `local_index` stands for that length, which a launch of several dimensions chooses.
    """
    if kernel.group is not None:
        return None
    test, must_check, checked, quick = _bodies(kernel)
    statements = list(quick.walk())
    if len(statements) > _MOST_STATEMENTS or not all(map(_is_streaming, statements)):
        return None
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


def coarse_axis(ndim: int) -> int:
    """Rows, where there are any, so that a warp still reads neighbouring elements however short they are."""
    return max(ndim - 2, 0)


def _bodies(kernel: ir.Kernel) -> tuple[list[ir.Statement], ir.Value, ir.Region, ir.Region]:
    """A test of the launch's parameters and its result, a body that is always right, and one for when it is false."""
    statements = kernel.body.statements
    test, last = statements[:-1], statements[-1] if statements else None
    if isinstance(last, ir.If) and last.unlikely and all(_is_uniform(each, kernel) for each in test):
        return test, last.condition, ir.Region([last]), last.otherwise
    return [], ir.Const(False, ir.Type.BOOL), kernel.body, kernel.body


def _is_uniform(statement: ir.Statement, kernel: ir.Kernel) -> bool:
    return isinstance(statement, ir.Op) and not any(item in statement.args for item in kernel.index)


def _is_streaming(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Op):
        return statement.opcode not in ir.MATHS
    if isinstance(statement, ir.Load | ir.Store):
        return statement.memory.space is not ir.Space.PRIVATE
    return isinstance(statement, ir.If)
