"""Thread coarsening: the pass that gives each thread of a small streaming kernel several items.

With one float32 for each thread, a recent GPU has too few bytes in flight to fill its memory bus. Items are
independent, so their statements may be interleaved, which puts all of a thread's loads ahead of its first store.
They also share one test of the launch's parameters.
"""

from __future__ import annotations

import dataclasses

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import Data, Interpreter
from anabranch.codegen.passes import Pass
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir.kernel import version_branch

_MOST_STATEMENTS = 48
"""A longer body waits for its arithmetic, and gains more from many threads."""


def coarsening_pass(items_per_thread: int, group_size: int) -> Pass:
    """The optional pass "coarsen", which gives each thread `items_per_thread` items, with all their loads first.

    Run it on a prepared kernel with `codegen.run_passes`, which returns that same kernel if the pass leaves it
    alone. It takes only a kernel with no group, whose quick version is short and still has no loop, atomic, check,
    private array or opcode of `ir.MATHS`. Only the backend knows that it ran, so it must tell its driver, in
    `Binary.code`.

    A coarsened kernel has one `local_index`. Its `axis` is the coarse one: the last but one, or else the only one. It
    is no index: the backend, as in `CDialect.coordinate` for "local", gives it the length `n` of a group of threads on
    that axis. That is at most `group_size`, and exactly `group_size` for a grid of one axis. On the coarse axis, a
    group covers `n * items_per_thread` items, and thread `t` of group `g` runs with the index
    `g * n * items_per_thread + t`, if that is inside the grid.
    """

    class Threads(Interpreter):
        """Runs only the items that would be threads: the first `n` of each `n * items_per_thread`."""

        def define(self, value: ir.Value, data: Data) -> None:
            if value in self.kernel.local_index:  # A launch gives it a place in a group, but it stands for `n`.
                data = value.type.dtype.type(group_size if self.kernel.ndim == 1 else min(group_size, 2))
            super().define(value, data)

        def run_items(self) -> None:
            (length,) = self.kernel.local_index
            self.mask = self.get(self.kernel.index[length.axis]) // self.get(length) % items_per_thread == 0
            if self.mask.any():
                super().run_items()

    return Pass(
        "coarsen", lambda kernel, _: _coarsen(kernel, items_per_thread, group_size), optional=True, interpreter=Threads
    )


def _coarsen(kernel: ir.Kernel, items_per_thread: int, group_size: int) -> ir.Kernel:
    if kernel.group is not None:
        return kernel
    test, must_check, checked, quick = _bodies(kernel)
    statements = list(quick.walk())
    if len(statements) > _MOST_STATEMENTS or not all(map(_is_streaming, statements)):
        return kernel
    # Rows, where there are any, so that neighbouring threads still read neighbouring elements however short a row is.
    axis = max(kernel.ndim - 2, 0)
    first, extent = kernel.index[axis], kernel.grid[axis]
    length = ir.Coordinate("local", axis, first.type, (1, group_size))
    step = ir.Const(group_size, first.type) if kernel.ndim == 1 else length
    b = Rewriter(kernel)
    b.current.statements += test

    def copier(item: ir.Value) -> Rewriter:
        made = Rewriter(kernel)
        made.current, made.new[first] = b.current, item
        return made

    def interleaved() -> None:
        copiers = [copier(b.add(first, b.mul(step, number))) for number in range(items_per_thread)]
        for statement in quick.statements:
            for each in copiers:
                each.splice(ir.Region([statement]))

    def one_by_one() -> None:
        def run(number: ir.Value) -> None:
            item = b.add(first, b.mul(step, number))
            b.if_(b.lt(item, extent), lambda: copier(item).splice(checked))

        b.for_(0, items_per_thread, run)

    is_partial = b.ge(b.add(first, b.mul(step, items_per_thread - 1)), extent)
    b.if_(b.or_(is_partial, must_check), one_by_one, interleaved, unlikely=True)
    return dataclasses.replace(kernel, body=b.current, local_index=(length,))


def _bodies(kernel: ir.Kernel) -> tuple[list[ir.Statement], ir.Value, ir.Region, ir.Region]:
    """A test of the launch's parameters and its result, a body that is always right, and one for when it is false."""
    if branch := version_branch(kernel):
        return kernel.body.statements[:-1], branch.condition, ir.Region([branch]), branch.otherwise
    return [], ir.Const(False, ir.Type.BOOL), kernel.body, kernel.body


def _is_streaming(statement: ir.Statement) -> bool:
    """Whether it is cheap arithmetic, a branch, or a plain access to memory that is not private."""
    if isinstance(statement, ir.Op):
        return statement.opcode not in ir.MATHS
    if isinstance(statement, ir.Load | ir.Store):
        return statement.memory.space is not ir.Space.PRIVATE
    return isinstance(statement, ir.If)
