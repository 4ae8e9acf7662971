"""The pass "lower-collectives", which builds group operations from shared memory and barriers, for any group size.

The group is cut into about √n chunks of about √n items. One item combines each chunk, and then one item combines the
chunks. That takes four barriers whatever the size, where a tree would take one for each level.
"""

from __future__ import annotations

import math

from anabranch import ir
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Type
from anabranch.ir.types import UNSIGNED_BY_SIZE


def lower_collectives(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel without `Collective`s. It gains at most 8 bytes of shared memory for each item of a group."""
    sizes = [statement.type.nbytes for statement in kernel.body.walk() if isinstance(statement, ir.Collective)]
    return _CollectiveLowering(kernel, UNSIGNED_BY_SIZE[max(sizes)]).run() if sizes else kernel


def rank_in_group(b: ir.Builder, kernel: ir.Kernel) -> ir.Value:
    """Return the item's row-major position in its group, as an int32."""
    rank: ir.Value = ir.Const(0, Type.I32)
    for size, place in zip(kernel.group or (), kernel.local_index, strict=True):
        rank = b.add(b.mul(rank, size), b.convert(place, Type.I32))
    return rank


class _CollectiveLowering(Rewriter):
    """Replaces each collective by code on one shared array, which they all use in turn."""

    def __init__(self, kernel: ir.Kernel, cell: Type) -> None:
        super().__init__(kernel)
        self.size = math.prod(kernel.group or ())
        self.chunk_length = math.isqrt(self.size) | 1  # odd, so that the chunks start in different memory banks
        self.chunks = -(-self.size // self.chunk_length)
        self.cells = self.allocate(ir.Space.SHARED, cell, self.size, "collective")
        """A shared cell for each item. The cells hold bits, so that operands of every type can use them."""

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Collective):
            super().rewrite_effect(old)
            return
        rank = rank_in_group(self, self.kernel)
        self._put(rank, self.get(old.args[0]))
        self.emit(ir.Barrier())
        self.if_(self.lt(rank, self.chunks), lambda: self._combine_chunk(old, rank))
        self.emit(ir.Barrier())
        self.if_(self.eq(rank, 0), lambda: self._combine_chunks(old))
        self.emit(ir.Barrier())
        last = ir.Const(self.size - 1, Type.I32)
        self.new[old] = self._running_sum(old, rank) if old.kind == "cumsum" else self._take(last, old.type)
        self.emit(ir.Barrier())  # before the cells are used again

    def _combine_chunk(self, old: ir.Collective, chunk: ir.Value) -> None:
        """Leave the chunk's result in its last cell, and for "cumsum" its running sums in the others."""
        first, last = self.mul(chunk, self.chunk_length), self._last_of(chunk)

        def step(at: ir.Value, total: ir.Value) -> list[ir.Value]:
            total = self._combined(old, total, at)
            if old.kind == "cumsum":
                self._put(at, total)
            return [total]

        (total,) = self.for_(self.add(first, 1), self.add(last, 1), step, [self._take(first, old.type)])
        self._put(last, total)

    def _combine_chunks(self, old: ir.Collective) -> None:
        """Leave in each chunk's last cell the result for all the items up to there."""

        def step(chunk: ir.Value, total: ir.Value) -> list[ir.Value]:
            last = self._last_of(chunk)
            total = self._combined(old, total, last)
            self._put(last, total)
            return [total]

        first_total = self._take(self._last_of(ir.Const(0, Type.I32)), old.type)
        self.for_(ir.Const(1, Type.I32), self.chunks, step, [first_total])

    def _running_sum(self, old: ir.Collective, rank: ir.Value) -> ir.Value:
        chunk, own = self.op(ir.Opcode.QUOT, rank, self.chunk_length), self._take(rank, old.type)
        is_complete = self.or_(self.eq(chunk, 0), self.eq(rank, self._last_of(chunk)))
        return self.if_(
            is_complete, lambda: [own], lambda: [self._combined(old, own, self._last_of(self.sub(chunk, 1)))]
        )[0]

    def _last_of(self, chunk: ir.Value) -> ir.Value:
        return self.min(self.add(self.mul(chunk, self.chunk_length), self.chunk_length - 1), self.size - 1)

    def _combined(self, old: ir.Collective, total: ir.Value, at: ir.Value) -> ir.Value:
        return combine(self, old.kind, total, self._take(at, old.type))

    def _put(self, at: ir.Value, value: ir.Value) -> None:
        self.store(
            self.cells, at, self.convert(self.bitcast(value, UNSIGNED_BY_SIZE[value.type.nbytes]), self.cells.element)
        )

    def _take(self, at: ir.Value, type: Type) -> ir.Value:
        return self.bitcast(self.convert(self.load(self.cells, at), UNSIGNED_BY_SIZE[type.nbytes]), type)


def combine(b: ir.Builder, kind: ir.CollectiveKind, one: ir.Value, other: ir.Value) -> ir.Value:
    """Return the result of a collective of this kind on two operands."""
    if kind in ("sum", "cumsum"):
        return b.add(one, other)
    wins = b.lt(one, other) if kind == "min" else b.gt(one, other)
    return b.select(b.or_(wins, b.ne(one, one)), one, other)
