"""Scalar promotion: an element that a loop updates, as in `c[i, j] += ...`, becomes a carried variable."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.contractions.variation import Varies
from anabranch_cpu.compiler.plan.index_sums import as_sum
from anabranch_cpu.compiler.plan.slicing import backward_slice

Element = tuple[ir.Memory, ir.Value]
"""A memory, and an index into it."""


def promote_elements(kernel: ir.Kernel, varies: Mapping[ir.Value, Varies], loop: ir.For) -> list[ir.Statement] | None:
    """Returns statements that do what the loop does with no store inside it, or None if that cannot be done.

    The loop must have an iteration, and no check. Its results keep their names.
    """
    effects = loop.body.effects()
    accesses = [s for s in loop.body.walk() if isinstance(s, ir.Access) and effects.may_change(s.memory)]
    elements = list(dict.fromkeys((access.memory, access.index) for access in accesses))
    if not elements:
        return [loop]
    # What every iteration reads is in range, and no other item may write it, so it can be stored though unchanged.
    always_read = {(load.memory, load.index) for load in loop.body.statements if isinstance(load, ir.Load)}
    indices = backward_slice(loop.body.statements, [index for _, index in elements])
    if (
        not always_read.issuperset(elements)
        or not all(isinstance(access, ir.Load | ir.Store) for access in accesses)
        or not all(isinstance(statement, ir.Op) for statement in indices.statements)
        or any(isinstance(statement, ir.Loop) for statement in loop.body.walk())
        or any(varies.get(index) != Varies.BY_ITEM or not _is_exact(memory) for memory, index in elements)
        or any(_may_overlap(*pair) for pair in itertools.combinations(elements, 2))
    ):
        return None
    return _Promoter(kernel, elements).promoted(loop, indices)


def _is_exact(memory: ir.Memory) -> bool:
    """Whether a load gives back just the value that was stored."""
    return memory.element.loaded is memory.element


def _may_overlap(one: Element, other: Element) -> bool:
    if one[0] is not other[0]:
        return one[0].may_alias and other[0].may_alias
    first, second = as_sum(one[1]), as_sum(other[1])
    return first.terms != second.terms or first.constant == second.constant


class _Promoter(codegen.Rewriter):
    """Copies a loop, and keeps the contents of some elements in values."""

    def __init__(self, kernel: ir.Kernel, elements: Sequence[Element]) -> None:
        super().__init__(kernel)
        self.elements = elements
        self.contents: dict[Element, ir.Value] = {}

    def promoted(self, loop: ir.For, indices: ir.Region) -> list[ir.Statement]:
        places = [(memory, index) for (memory, _), index in zip(self.elements, self.splice(indices), strict=True)]
        inits = [self.load(*place) for place in places]
        own, held = [*loop.carried], [ir.Variable(init.type) for init in inits]
        body = self._holding(loop.body, held)
        new = self.emit(ir.For(loop.counter, loop.start, loop.stop, own + held, [*loop.inits, *inits], body))
        new.results = (*loop.results, *new.results[len(own) :])
        new.where = loop.where
        for place, result in zip(places, new.results[len(own) :], strict=True):
            self.store(*place, result)
        return self.current.statements

    def _holding(self, region: ir.Region, contents: Sequence[ir.Value]) -> ir.Region:
        """Returns a copy of a region that starts with these contents, and also yields those that it ends with."""
        self.contents = dict(zip(self.elements, contents, strict=True))
        copied = self.copy_of(region)
        copied.yields += tuple(self.contents.values())
        return copied

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Load) and (old.memory, old.index) in self.contents:
            self.new[old] = self.contents[old.memory, old.index]
        elif isinstance(old, ir.Store):
            self.contents[old.memory, old.index] = self.get(old.value)
        else:
            super().rewrite_effect(old)

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        if not ir.Region([old]).effects().writes:
            return super().rewrite_if(old)
        contents = list(self.contents.values())
        then, otherwise = (self._holding(side, contents) for side in old.regions)
        results = self.emit(ir.If(self.get(old.condition), then, otherwise)).results
        self.contents = dict(zip(self.elements, results[len(old.results) :], strict=True))
        return results[: len(old.results)]
