"""Unrolls short loops over tables and private arrays, which turns their elements into constants and variables.

A stencil is written as `for q in range(9): f[q] = a[i + DI[q]]`. Until `q` is a constant, no backend can see that the
offsets are constants, or that `f` need not be in memory.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from anabranch import ir
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.rewriter import Rewriter

_MOST_PASSES = 32
_BUDGET = 3000, 200
"""The statements that unrolling may add to a kernel, before they are simplified."""
_MOST_VARIABLES = 64, 12
"""The elements of private arrays that may become variables. More would only be spilled from registers."""
_SMALL = (ir.Space.CONSTANT, ir.Space.PRIVATE)

Element: TypeAlias = tuple[ir.Memory, int]


def unroll_table_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Unroll the short loops whose counters index a table or a private array, and read tables while compiling."""
    if not any(memory.space in _SMALL for memory in kernel.memories):
        return kernel
    kernel = _Unroller(kernel).run()
    remove_dead_code(kernel.body)
    return _without_unused_arrays(kernel)


def promote_private_arrays(kernel: ir.Kernel) -> ir.Kernel:
    """Make variables of the elements of small private arrays whose every index is a constant."""
    has_private = any(memory.space is ir.Space.PRIVATE for memory in kernel.memories)
    arrays = _arrays_of_variables(kernel) if has_private else None
    return _without_unused_arrays(_Promoter(kernel, arrays).run()) if arrays else kernel


def _without_unused_arrays(kernel: ir.Kernel) -> ir.Kernel:
    effects = kernel.body.effects()
    used = (m for m in kernel.memories if m.space not in _SMALL or effects.may_read(m) or m in (effects.writes or ()))
    return dataclasses.replace(kernel, memories=tuple(used))


class _Unroller(Simplifier):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._budget = kernel.threshold(*_BUDGET)
        self._is_paid_for = False
        """Whether an enclosing loop's cost included the loops inside it."""
        self._wanted = _indexing_counters(kernel.body)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        cost = 0 if self._is_paid_for or old.counter not in self._wanted else self._cost(old)
        if old.counter not in self._wanted or cost > self._budget:
            return super().rewrite_for(old)
        self._budget -= cost
        outer, self._is_paid_for = self._is_paid_for, True
        results = self._unrolled(old, old.start, _passes(old), self.get_all(old.inits))
        self._is_paid_for = outer
        return results

    def _cost(self, statement: ir.Statement) -> int:
        inner = sum(self._cost(each) for region in statement.regions for each in region.statements)
        if isinstance(statement, ir.For) and statement.counter in self._wanted:
            return inner * _passes(statement)
        return inner + (30 if isinstance(statement, ir.Op) and statement.opcode in ir.MATHS else 1)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Load) and old.memory.space is ir.Space.CONSTANT:
            index, memory = self.get(old.args[0]), old.memory
            if isinstance(index, ir.Const) and 0 <= index.value < memory.size:
                value = np.frombuffer(memory.data, memory.element.dtype.newbyteorder("<"))[int(index.value)].item()
                if value == value:  # A constant would not keep the bits of a NaN.
                    self.new[old] = ir.Const(value, old.type)
                    return
        super().rewrite_effect(old)


def _passes(loop: ir.For) -> int:
    """Of a loop that could be unrolled, and otherwise 0."""
    if not isinstance(loop.start, ir.Const) or not isinstance(loop.stop, ir.Const) or loop.proceed is not None:
        return 0
    passes = int(loop.stop.value - loop.start.value)
    if not 0 < passes <= _MOST_PASSES or loop.body.effects().synchronises:
        return 0
    return passes


def _indexing_counters(body: ir.Region) -> set[ir.Value]:
    """The counters of short loops from which alone some index of a small array is computed."""
    made_from: dict[ir.Value, frozenset[ir.Value]] = {}
    wanted: set[ir.Value] = set()
    for statement in body.walk():
        if isinstance(statement, ir.For) and _passes(statement):
            made_from[statement.counter] = frozenset([statement.counter])
        elif isinstance(statement, ir.Op | ir.Load | ir.Store):
            is_access = isinstance(statement, ir.Access)
            inputs = [arg for arg in statement.args[: 1 if is_access else None] if not isinstance(arg, ir.Const)]
            if not all(arg in made_from for arg in inputs):
                continue
            counters = frozenset[ir.Value]().union(*(made_from[arg] for arg in inputs))
            if isinstance(statement, ir.Access) and statement.memory.space in _SMALL:
                wanted |= counters
            if isinstance(statement, ir.Op) or statement.memory.space is ir.Space.CONSTANT:
                assert isinstance(statement, ir.Value)
                made_from[statement] = counters
    return wanted


def _arrays_of_variables(kernel: ir.Kernel) -> set[ir.Memory]:
    """The private arrays whose every index is a constant."""
    refused: set[ir.Memory] = set()
    for statement in kernel.body.walk():
        if isinstance(statement, ir.Access):
            if isinstance(statement, ir.Atomic) or not isinstance(statement.args[0], ir.Const):
                refused.add(statement.memory)
        elif isinstance(statement, ir.While):  # What its condition stores could not be carried out of it.
            refused.update(each.memory for each in statement.head.walk() if isinstance(each, ir.Store))
        else:
            refused.update(*(kernel.memories if used is None else used for used in statement.effects[:2]))
    chosen, room = set(), kernel.threshold(*_MOST_VARIABLES)
    for memory in kernel.memories:
        is_plain = memory.space is ir.Space.PRIVATE and memory.element.loaded is memory.element
        if is_plain and memory not in refused and memory.size <= room:
            chosen.add(memory)
            room -= memory.size
    return chosen


class _Promoter(Rewriter):
    """Keeps the elements of some private arrays in values, which branches yield and loops carry."""

    def __init__(self, kernel: ir.Kernel, arrays: set[ir.Memory]) -> None:
        super().__init__(kernel)
        self._arrays = arrays
        self._held: dict[Element, ir.Value] = {}

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Load) and old.memory in self._arrays:
            (self.new[old],) = self._values([_element(old)])
        elif isinstance(old, ir.Store) and old.memory in self._arrays:
            self._held[_element(old)] = self.get(old.value)
        else:
            super().rewrite_effect(old)

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        changed, before, sides = self._stored_in(old), self._held, []
        for region in old.regions:
            self._held = dict(before)
            sides.append(self._copy_yielding(region, changed))
        self._held = before
        return self._finish(old, ir.If(self.get(old.condition), sides[0], sides[1], old.unlikely), changed)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        (counter,) = self.fresh([old.counter])
        changed, carried, inits = self._enter(old)
        body = self._copy_yielding(old.body, changed)
        start, stop, proceed = self.get(old.start), self.get(old.stop), old.proceed and self.get(old.proceed)
        return self._finish(old, ir.For(counter, start, stop, carried, inits, body, proceed), changed)

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        changed, carried, inits = self._enter(old)
        head = self.copy_of(old.head)
        return self._finish(old, ir.While(carried, inits, head, self._copy_yielding(old.body, changed)), changed)

    def _enter(self, old: ir.Loop) -> tuple[list[Element], list[ir.Variable], list[ir.Value]]:
        changed = self._stored_in(old)
        inits = [*self.get_all(old.inits), *self._values(changed)]
        added = [ir.Variable(memory.element) for memory, _ in changed]
        self._held.update(zip(changed, added, strict=True))
        return changed, self.fresh(old.carried) + added, inits

    def _copy_yielding(self, region: ir.Region, elements: list[Element]) -> ir.Region:
        return self.region(lambda: (*self.splice(region), *self._values(elements)))

    def _finish(self, old: ir.If | ir.Loop, new: ir.If | ir.Loop, changed: list[Element]) -> Sequence[ir.Value]:
        self.emit(new)
        self._held.update(zip(changed, new.results[len(old.results) :], strict=True))
        return new.results[: len(old.results)]

    def _stored_in(self, old: ir.Statement) -> list[Element]:
        stores = (s for region in old.regions for s in region.walk() if isinstance(s, ir.Store))
        return list(dict.fromkeys(_element(store) for store in stores if store.memory in self._arrays))

    def _values(self, elements: list[Element]) -> list[ir.Value]:
        """An element that was never written may hold anything."""
        return [self._held.get(element) or ir.Const(0, element[0].element) for element in elements]


def _element(access: ir.Access) -> Element:
    index = access.args[0]
    assert isinstance(index, ir.Const)
    return access.memory, int(index.value)
