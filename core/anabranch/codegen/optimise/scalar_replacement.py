"""Scalar replacement: turns the elements of small private arrays into values, which a device keeps in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from anabranch import ir
from anabranch.codegen.optimise.dead_code import without_unused_arrays
from anabranch.codegen.rewriter import Rewriter

Element: TypeAlias = tuple[ir.Memory, int]
"""A private array, and a constant index into it."""

_MOST_VARIABLES = 64, 12
"""The most elements that become values, as a rule and with low thresholds. More would be spilled from registers."""


def promote_private_arrays(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with values in place of the small private arrays whose every index is a constant."""
    has_private = any(memory.space is ir.Space.PRIVATE for memory in kernel.memories)
    arrays = _promotable_arrays(kernel) if has_private else None
    return without_unused_arrays(_Promoter(kernel, arrays).run()) if arrays else kernel


def _promotable_arrays(kernel: ir.Kernel) -> set[ir.Memory]:
    """Return the private arrays whose every index is a constant, for as long as their elements are few enough."""
    refused: set[ir.Memory] = set()
    for statement in kernel.body.walk():
        if isinstance(statement, ir.Access):
            if isinstance(statement, ir.Atomic) or not isinstance(statement.args[0], ir.Const):
                refused.add(statement.memory)
        elif isinstance(statement, ir.While):  # What its condition stores could not be carried out of it.
            refused.update(each.memory for each in statement.head.walk() if isinstance(each, ir.Store))
        else:
            refused.update(*(kernel.memories if used is None else used for used in statement.effects[:2]))
    chosen, elements_left = set(), kernel.threshold(*_MOST_VARIABLES)
    for memory in kernel.memories:
        is_plain = memory.space is ir.Space.PRIVATE and memory.element.loaded is memory.element
        if is_plain and memory not in refused and memory.size <= elements_left:
            chosen.add(memory)
            elements_left -= memory.size
    return chosen


class _Promoter(Rewriter):
    """Keeps the elements of some private arrays in values, which branches yield and loops carry."""

    def __init__(self, kernel: ir.Kernel, arrays: set[ir.Memory]) -> None:
        super().__init__(kernel)
        self._arrays = arrays
        self._held: dict[Element, ir.Value] = {}
        """The value that each element has at the present point."""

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
        """Return the elements that a loop changes, and its carried variables and inits with those added."""
        changed = self._stored_in(old)
        inits = [*self.get_all(old.inits), *self._values(changed)]
        added = [ir.Variable(memory.element) for memory, _ in changed]
        self._held.update(zip(changed, added, strict=True))
        return changed, self.fresh(old.carried) + added, inits

    def _copy_yielding(self, region: ir.Region, elements: list[Element]) -> ir.Region:
        return self.region(lambda: (*self.splice(region), *self._values(elements)))

    def _finish(self, old: ir.If | ir.Loop, new: ir.If | ir.Loop, changed: list[Element]) -> Sequence[ir.Value]:
        """Append the new branch or loop, whose extra results are the changed elements, and return its other results."""
        self.emit(new)
        self._held.update(zip(changed, new.results[len(old.results) :], strict=True))
        return new.results[: len(old.results)]

    def _stored_in(self, old: ir.Statement) -> list[Element]:
        stores = (s for region in old.regions for s in region.walk() if isinstance(s, ir.Store))
        return list(dict.fromkeys(_element(store) for store in stores if store.memory in self._arrays))

    def _values(self, elements: list[Element]) -> list[ir.Value]:
        """Return the present value of each element. One that was never written may hold anything, and gets 0."""
        return [self._held.get(element) or ir.Const(0, element[0].element) for element in elements]


def _element(access: ir.Access) -> Element:
    index = access.args[0]
    assert isinstance(index, ir.Const)
    return access.memory, int(index.value)
