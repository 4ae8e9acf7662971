"""The axes of a grid as the user sees them. Past three, the leading ones are worked out from the IR's first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.ir import Opcode
from anabranch.ir.folding import KEPT_AXES, MOST_AXES, NARROW_BITS


class Axes(NamedTuple):
    """What the kernel language says of the grid and the item, for each of the launch's axes."""

    grid: tuple[ir.Value, ...]
    index: tuple[ir.Value, ...]  # type: ignore[assignment]
    group: tuple[int, ...] | None
    local_index: tuple[ir.Value, ...]
    group_index: tuple[ir.Value, ...]


def unfold(b: ir.KernelBuilder, ndim: int, group: tuple[int, ...] | None) -> Axes:
    """The axes of a new kernel. If they are folded, it gets the fields that `FoldedGrid.fields` fills."""
    if ndim <= MOST_AXES:
        return Axes(b.grid, b.index, group, b.local_index, b.group_index)
    sizes = (group or (1,) * ndim)[:-KEPT_AXES]
    counts = [b.field(f"count{axis}", b.index_type, (1, b.limit // size or 1)) for axis, size in enumerate(sizes)]
    lasts = [b.field(f"last{axis}", b.index_type, (0, b.limit - 1)) for axis, size in enumerate(sizes)]
    divisors = [_Divisor(b, count) for count in counts[1:]]
    if group is None:
        return Axes((*counts, *b.grid[1:]), (*_unravel(b, b.index[0], lasts, divisors), *b.index[1:]), None, (), ())
    of_group = _unravel(b, b.group_index[0], lasts, divisors)
    grid, index, local = [], [], []
    for axis, size in enumerate(sizes):
        # On an axis that a group is one item thick, its items must be seen to agree.
        slab = b.op(Opcode.FLOORDIV, b.local_index[0], math.prod(sizes[axis + 1 :]))
        local.append(b.op(Opcode.MOD, slab, size) if size > 1 else ir.Const(0, b.index_type))
        index.append(b.add(b.mul(of_group[axis], size), local[-1]))
        grid.append(b.mul(counts[axis], size))
    return Axes(
        (*grid, *b.grid[1:]),
        (*index, *b.index[1:]),
        group,
        (*local, *b.local_index[1:]),
        (*of_group, *b.group_index[1:]),
    )


class _Divisor:
    """The number of groups on one axis, with the reciprocal that the host works out."""

    def __init__(self, b: ir.KernelBuilder, count: ir.Field) -> None:
        self._b = b
        self.count = count
        self._factor = b.field(f"{count.name}.factor", ir.Type.U32, (1, 2 * ir.NARROW_LIMIT))
        self._shift = b.field(f"{count.name}.shift", ir.Type.U32, (NARROW_BITS, 2 * NARROW_BITS))

    def quotient(self, number: ir.Value) -> ir.Value:
        """`number // count`. A division is slow, and as it may trap, drivers neither hoist it nor make lanes of it."""
        b = self._b
        if b.wide or b.index_type is not ir.Type.I64:
            return b.op(Opcode.FLOORDIV, number, self.count)
        factor, shift = b.convert(self._factor, ir.Type.I64), b.convert(self._shift, ir.Type.I64)
        return b.and_(b.shr(b.mul(number, factor), shift), ir.NARROW_LIMIT - 1)


def _unravel(
    b: ir.Builder, number: ir.Value, lasts: Sequence[ir.Value], divisors: Sequence[_Divisor]
) -> list[ir.Value]:
    """The coordinates of a row-major number. Their masks and limits change nothing, but let checks be proved."""
    places = []
    for divisor, last in zip(reversed(divisors), reversed(lasts), strict=False):
        quotient = divisor.quotient(number)
        rest = b.max(b.sub(number, b.mul(quotient, divisor.count)), 0)
        places.append(b.min(rest, last))
        number = quotient
    return [b.min(number, lasts[0]), *reversed(places)]
