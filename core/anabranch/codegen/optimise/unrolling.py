"""Unrolls short loops over tables and private arrays, so that their indices become constants.

A stencil is written as `for q in range(9): f[q] = a[i + DI[q]]`. Until `q` is a constant, no backend can see that the
offsets are constants, and `scalar_replacement.py` cannot take `f` out of memory.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from anabranch import ir
from anabranch.codegen.optimise.dead_code import SMALL_SPACES, remove_dead_code, without_unused_arrays
from anabranch.codegen.optimise.simplifier import Simplifier, code_size, splice_iterations

_MOST_ITERATIONS = 32
_BUDGET = 3000, 200
"""The statements that unrolling may add to a kernel, before they are simplified: as a rule, and with low thresholds."""


def unroll_table_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Unroll the short loops whose counters index a table or a private array, and read tables while compiling."""
    if not any(memory.space in SMALL_SPACES for memory in kernel.memories):
        return kernel
    kernel = _Unroller(kernel).run()
    remove_dead_code(kernel.body)
    return without_unused_arrays(kernel)


class _Unroller(Simplifier):
    """A simplifier that also unrolls the loops that index small arrays, and folds loads from tables."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._budget = kernel.threshold(*_BUDGET)
        self._is_paid_for = False
        """Whether an enclosing loop's cost included the loops inside it."""
        self._wanted = _indexing_counters(kernel.body)
        """The counters of the loops that are worth unrolling."""

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        cost = 0 if self._is_paid_for or old.counter not in self._wanted else self._cost(old)
        if old.counter not in self._wanted or cost > self._budget:
            return super().rewrite_for(old)
        self._budget -= cost
        outer, self._is_paid_for = self._is_paid_for, True
        results = splice_iterations(self, old, old.start, _unrollable_trip_count(old), self.get_all(old.inits))
        self._is_paid_for = outer
        return results

    def _cost(self, statement: ir.Statement) -> int:
        """Return about how many statements this one comes to when the wanted loops in it are unrolled."""
        inner = sum(self._cost(each) for region in statement.regions for each in region.statements)
        if isinstance(statement, ir.For) and statement.counter in self._wanted:
            return inner * _unrollable_trip_count(statement)
        return inner + code_size(statement)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Load) and old.memory.space is ir.Space.CONSTANT:
            index, memory = self.get(old.args[0]), old.memory
            if isinstance(index, ir.Const) and 0 <= index.value < memory.size:
                value = np.frombuffer(memory.data, memory.element.dtype.newbyteorder("<"))[int(index.value)].item()
                if value == value:  # A constant would not keep the bits of a NaN.
                    self.new[old] = ir.Const(value, old.type)
                    return
        super().rewrite_effect(old)


def _unrollable_trip_count(loop: ir.For) -> int:
    """Return the trip count of a loop that could be unrolled, and otherwise 0."""
    if not isinstance(loop.start, ir.Const) or not isinstance(loop.stop, ir.Const) or loop.proceed is not None:
        return 0
    trip_count = int(loop.stop.value - loop.start.value)
    if not 0 < trip_count <= _MOST_ITERATIONS or loop.body.effects().synchronises:
        return 0
    return trip_count


def _indexing_counters(body: ir.Region) -> set[ir.Value]:
    """Return the counters of short loops from which alone some index of a small array is computed."""
    made_from: dict[ir.Value, frozenset[ir.Value]] = {}
    wanted: set[ir.Value] = set()
    for statement in body.walk():
        if isinstance(statement, ir.For) and _unrollable_trip_count(statement):
            made_from[statement.counter] = frozenset([statement.counter])
        elif isinstance(statement, ir.Op | ir.Load | ir.Store):
            is_access = isinstance(statement, ir.Access)
            inputs = [arg for arg in statement.args[: 1 if is_access else None] if not isinstance(arg, ir.Const)]
            if not all(arg in made_from for arg in inputs):
                continue
            counters = frozenset[ir.Value]().union(*(made_from[arg] for arg in inputs))
            if isinstance(statement, ir.Access) and statement.memory.space in SMALL_SPACES:
                wanted |= counters
            if isinstance(statement, ir.Op) or statement.memory.space is ir.Space.CONSTANT:
                assert isinstance(statement, ir.Value)
                made_from[statement] = counters
    return wanted
