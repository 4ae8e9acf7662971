"""Builds the fast path, and drops from it the bounds checks that `interior.py` has proved for a span.

Clamps, wraps and guards that are span-invariant (the same for every item of the span) go too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir


class FastPathRewrites:
    """The differences between a body and its fast path, keyed by the body's own statements and values."""

    def __init__(self) -> None:
        self.known: dict[ir.Value, ir.Value] = {}
        """Span-invariant values, and what the code ahead of the span has computed for each."""
        self.same_as: dict[ir.Value, ir.Value] = {}
        """Clamps and selects, and the operand that each gives."""
        self.signs: dict[ir.Value, int] = {}
        """Absolute values, and the sign of the operand."""
        self.plus: dict[ir.Value, ir.Value] = {}
        """Remainders and wraps, and what each adds to its first operand."""
        self.slopes: dict[ir.Value, int] = {}
        """Extensions to 64 bits that cannot wrap between lanes, and their strides."""
        self.taken: dict[ir.If, bool] = {}
        """Branches that go to one side throughout the span, and whether that is `then`."""
        self.sliding: set[ir.For] = set()
        """Loops whose limits both move with the column, so that all lanes have one trip count."""
        self.unproved: dict[ir.Check, list[tuple[ir.Value, bool]]] = {}
        """The parts of each check that are not proved, and the outcome that each must have."""


def build_fast_path(kernel: ir.Kernel, body: ir.Region, column: ir.Value, rewrites: FastPathRewrites) -> ir.Region:
    """Returns a copy of `body` with the rewrites made. It is valid only within the span."""
    return _FastPathBuilder(kernel, column, rewrites).copy_of(body)


class _FastPathBuilder(codegen.Rewriter):
    """Copies a body, and makes the rewrites as it goes."""

    def __init__(self, kernel: ir.Kernel, column: ir.Value, rewrites: FastPathRewrites) -> None:
        super().__init__(kernel)
        self.column = column
        self.rewrites = rewrites

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        rewrites, first = self.rewrites, self.get(old.args[0])
        if old in rewrites.known:
            return rewrites.known[old]
        if old in rewrites.same_as:
            return self.get(rewrites.same_as[old])
        if old in rewrites.signs:
            return self.mul(first, rewrites.signs[old])
        if old in rewrites.plus:
            return self.add(first, rewrites.plus[old])
        if old in rewrites.slopes:
            moving = self.mul(self.column, rewrites.slopes[old])
            return self.add(moving, self.convert(self.sub(first, self.convert(moving, first.type)), old.type))
        return super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        """Drops a check that is wholly proved, and keeps only the unproved parts of any other."""
        if not isinstance(old, ir.Check):
            super().rewrite_effect(old)
        elif left := self.rewrites.unproved[old]:
            parts = [self.get(part) if holds else self.not_(self.get(part)) for part, holds in left]
            self.clone(old, (functools.reduce(self.and_, parts), *self.get_all(old.values)))

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        if old in self.rewrites.taken:
            return self.splice(old.then if self.rewrites.taken[old] else old.otherwise)
        return super().rewrite_if(old)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.rewrites.sliding:
            return super().rewrite_for(old)
        start, stop, *inits = self.get_all(old.args)
        counter, carried = ir.Variable(start.type), self.fresh(old.carried)
        with self.inside() as body:
            self.new[old.counter] = self.add(start, counter)
            body.yields = self.splice(old.body)
        zero, proceed = ir.Const(0, start.type), old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, zero, self.sub(stop, start), carried, inits, body, proceed))
