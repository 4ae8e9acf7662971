"""Integers as polynomials, by which the front end sees that `3 * i + 3` is three past `i * 3`."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable
from typing import TypeAlias

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.representation import Integer, Scalar

Monomial: TypeAlias = tuple[ir.Value, ...]
Polynomial: TypeAlias = dict[Monomial, int]
"""The coefficient of each product of values. None is 0."""

_DEEPEST = 24
_MOST_TERMS = 32


class Polynomials:
    """Expands integers. Values that are computed in the same way are taken for one, though the IR repeats them."""

    def __init__(self, cx: Emitter) -> None:
        self._cx = cx
        self._by_recipe: dict[Hashable, ir.Value] = {}
        self._representatives: dict[ir.Value, ir.Value] = {}
        self._expanded: dict[ir.Value, Polynomial] = {}

    def of(self, integer: Integer) -> Polynomial:
        """The polynomial of an integer."""
        if isinstance(integer, Scalar):
            return self._expand(integer.value, 0)
        return {(): integer} if integer else {}

    def difference(self, a: Integer, b: Integer) -> Polynomial:
        """The polynomial of `a - b`."""
        return _sum(self.of(a), self.of(b), -1)

    def _expand(self, value: ir.Value, depth: int) -> Polynomial:
        if value not in self._expanded:
            found = self._of_operation(value, depth)
            is_whole = found is not None and len(found) <= _MOST_TERMS
            self._expanded[value] = found if found is not None and is_whole else {(self._one_of(value, depth),): 1}
        return self._expanded[value]

    def _of_operation(self, value: ir.Value, depth: int) -> Polynomial | None:
        if isinstance(value, ir.Const):
            return self.of(int(value.value))
        if not isinstance(value, ir.Op) or depth > _DEEPEST:
            return None
        if value.opcode not in (ir.Opcode.ADD, ir.Opcode.SUB, ir.Opcode.MUL):
            return None
        a, b = (self._expand(arg, depth + 1) for arg in value.args)
        if value.opcode is not ir.Opcode.MUL:
            return _sum(a, b, 1 if value.opcode is ir.Opcode.ADD else -1)
        product: Polynomial = defaultdict(int)
        for (x, p), (y, q) in itertools.product(a.items(), b.items()):
            product[tuple(sorted((*x, *y), key=id))] += p * q
        return _sum({}, product, 1)

    def _one_of(self, value: ir.Value, depth: int) -> ir.Value:
        """The value that stands for all those which surely equal this one."""
        if value not in self._representatives:
            recipe = self._recipe(value, depth)
            self._representatives[value] = value if recipe is None else self._by_recipe.setdefault(recipe, value)
        return self._representatives[value]

    def _recipe(self, value: ir.Value, depth: int) -> Hashable | None:
        if isinstance(value, ir.Const):
            return value.type, repr(value.value)
        if depth > _DEEPEST or not isinstance(value, ir.Op | ir.Load):
            return None
        # In an outer region, a load may be older than a write that a loop's body has yet to show.
        if isinstance(value, ir.Load) and (
            any(may_overlap(value.memory, written) for written in self._cx.written)
            or value not in self._cx.current.statements
        ):
            return None
        source = value.opcode if isinstance(value, ir.Op) else value.memory
        return source, value.type, *[self._one_of(arg, depth + 1) for arg in value.args]


def may_overlap(memory: ir.Memory, written: ir.Memory | None) -> bool:
    """Whether an entry of `Emitter.written` may have changed a memory."""
    if written is None:
        return memory.space in (ir.Space.GLOBAL, ir.Space.SHARED)
    return memory is written or (memory.may_alias and written.may_alias)


def _sum(a: Polynomial, b: Polynomial, sign: int) -> Polynomial:
    total = {monomial: a.get(monomial, 0) + sign * b.get(monomial, 0) for monomial in (*a, *b)}
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
