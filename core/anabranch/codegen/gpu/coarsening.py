"""Thread coarsening: the pass that gives each thread of a small streaming kernel several items.

With one float32 for each thread, a recent GPU has too few bytes in flight to fill its memory bus. Items are
independent, so the statements of their hot paths may be interleaved, which puts all of a thread's loads ahead of its
first store. They also share one branch for each guess of that path. If one is wrong, they start again, one by one.
"""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import Data, Interpreter
from anabranch.codegen.gpu.hot_path import hot_path
from anabranch.codegen.passes import Pass
from anabranch.codegen.rewriter import Rewriter

_TRUE: ir.Value = ir.Const(True, ir.Type.BOOL)
_FALSE: ir.Value = ir.Const(False, ir.Type.BOOL)


def coarsening_pass(items_per_thread: int, group_size: int, *, adjacent: bool = False) -> Pass:
    """The optional pass "coarsen", which gives each thread `items_per_thread` items, with all their loads first.

    Run it on a prepared kernel with `codegen.run_passes`, which returns that same kernel if the pass leaves it
    alone. It takes only a kernel with no group that, where nothing faults, is short and has no loop, private array,
    opcode of `ir.MATHS` or atomic whose result is used. Only the backend knows that it ran, so it must tell its driver,
    in `Binary.code`.

    A coarsened kernel has one `local_index`. Its `axis` is the coarse one: the last but one, or else the only one. It
    is no index: the backend, as in `CDialect.coordinate` for "local", gives it the length `n` of a group of threads on
    that axis. That is at most `group_size`, and exactly `group_size` for a grid of one axis. On the coarse axis, a
    group covers `n * items_per_thread` items, and thread `t` of group `g` runs with the index
    `g * n * items_per_thread + t`, if that is inside the grid.

    With `adjacent`, a thread's items are neighbours, whose accesses a backend may join. The coarse axis is then the
    last, `n` may be any length, and the index is `(g * n + t) * items_per_thread`.
    """

    class Threads(Interpreter):
        """Runs only the items that would be threads: the first `n` of each `n * items_per_thread`."""

        def define(self, value: ir.Value, data: Data) -> None:
            if value in self.kernel.local_index:  # A launch gives it a place in a group, but it stands for `n`.
                length = 1 if adjacent else group_size if self.kernel.ndim == 1 else min(group_size, 2)
                data = value.type.dtype.type(length)
            super().define(value, data)

        def run_items(self) -> None:
            (length,) = self.kernel.local_index
            self.mask = self.get(self.kernel.index[length.axis]) // self.get(length) % items_per_thread == 0
            if self.mask.any():
                super().run_items()

    def run(kernel: ir.Kernel, _: object) -> ir.Kernel:
        return _coarsen(kernel, items_per_thread, group_size, adjacent)

    return Pass("coarsen", run, optional=True, interpreter=Threads)


def _coarsen(kernel: ir.Kernel, items_per_thread: int, group_size: int, adjacent: bool) -> ir.Kernel:
    path = None if kernel.group else hot_path(kernel)
    if path is None:
        return kernel
    # Rows, where there are any, so that neighbouring threads still read neighbouring elements however short a row is.
    axis = kernel.ndim - 1 if adjacent else max(kernel.ndim - 2, 0)
    first, extent = kernel.index[axis], kernel.grid[axis]
    length = ir.Coordinate("local", axis, first.type, (1, group_size))
    step = ir.Const(1 if adjacent else group_size, first.type) if adjacent or kernel.ndim == 1 else length
    b = Rewriter(kernel)

    def copier(item: ir.Value) -> Rewriter:
        made = Rewriter(kernel)
        made.current, made.new[first] = b.current, item
        return made

    def interleaved(statements: list[ir.Statement], guesses: list[ir.Value]) -> ir.Value:
        """Append the statements for every item, for as long as the guesses are right, and return whether all were."""
        for position, statement in enumerate(statements):
            if isinstance(statement, ir.Check):
                guesses += [each.get(statement.condition) for each in copiers]
            elif guesses and not isinstance(statement, ir.Op):
                rest, is_wrong = statements[position:], b.not_(functools.reduce(b.and_, guesses))
                return b.if_(is_wrong, lambda: [_FALSE], lambda: [interleaved(rest, [])], unlikely=True)[0]  # noqa: B023
            else:
                for each in copiers:
                    each.current = b.current
                    each.splice(ir.Region([statement]))
        return functools.reduce(b.and_, guesses, _TRUE)

    def one_by_one() -> None:
        def run(number: ir.Value) -> None:
            item = b.add(first, b.mul(step, number))
            b.if_(b.lt(item, extent), lambda: copier(item).splice(kernel.body))

        b.for_(0, items_per_thread, run)

    items = [b.add(first, b.mul(step, number)) for number in range(items_per_thread)]
    copiers = list(map(copier, items))
    b.if_(b.not_(interleaved(path, [b.lt(items[-1], extent)])), one_by_one, unlikely=True)
    return dataclasses.replace(kernel, body=b.current, local_index=(length,))
