"""Builds the fast path: the kernel's body as it is for the interior of a row."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir


class Changes:
    """What the span's conditions have settled, keyed by the body's own statements and values."""

    def __init__(self) -> None:
        self.known: dict[ir.Value, ir.Value] = {}
        """Values that the span's code has computed."""
        self.same_as: dict[ir.Value, ir.Value] = {}
        """Clamps and selects, and the operand that each gives."""
        self.signs: dict[ir.Value, int] = {}
        """Absolute values, and the sign of the operand."""
        self.plus: dict[ir.Value, ir.Value] = {}
        """Remainders and wraps, and what each adds to its first operand."""
        self.slopes: dict[ir.Value, int] = {}
        """Extensions to 64 bits that cannot wrap between lanes, and their strides."""
        self.taken: dict[ir.If, bool] = {}
        self.sliding: set[ir.For] = set()
        """Loops whose limits both move with the lane, so that all lanes make as many passes."""
        self.unproved: dict[ir.Check, list[tuple[ir.Value, bool]]] = {}
        """The parts of each check that are left, and how each must come out."""


def specialise(kernel: ir.Kernel, body: ir.Region, lane: ir.Value, changes: Changes) -> ir.Region:
    return _Specialiser(kernel, lane, changes).copy_of(body)


class _Specialiser(codegen.Rewriter):
    def __init__(self, kernel: ir.Kernel, lane: ir.Value, changes: Changes) -> None:
        super().__init__(kernel)
        self.lane = lane
        self.changes = changes

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        changes, first = self.changes, self.get(old.args[0])
        if old in changes.known:
            return changes.known[old]
        if old in changes.same_as:
            return self.get(changes.same_as[old])
        if old in changes.signs:
            return self.mul(first, changes.signs[old])
        if old in changes.plus:
            return self.add(first, changes.plus[old])
        if old in changes.slopes:
            moving = self.mul(self.lane, changes.slopes[old])
            return self.add(moving, self.convert(self.sub(first, self.convert(moving, first.type)), old.type))
        return super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Check):
            super().rewrite_effect(old)
        elif left := self.changes.unproved[old]:
            parts = [self.get(part) if holds else self.not_(self.get(part)) for part, holds in left]
            self.clone(old, (functools.reduce(self.and_, parts), *self.get_all(old.values)))

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        if old in self.changes.taken:
            return self.splice(old.then if self.changes.taken[old] else old.otherwise)
        return super().rewrite_if(old)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.changes.sliding:
            return super().rewrite_for(old)
        start, stop, *inits = self.get_all(old.args)
        counter, carried = ir.Variable(start.type), self.fresh(old.carried)
        with self.inside() as body:
            self.new[old.counter] = self.add(start, counter)
            body.yields = self.splice(old.body)
        zero, proceed = ir.Const(0, start.type), old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, zero, self.sub(stop, start), carried, inits, body, proceed))
