"""The axes of a grid as the user sees them. Past three, the leading ones are worked out from the IR's first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.ir.folding import KEPT_AXES, MOST_AXES


class Axes(NamedTuple):
    """What the kernel language says of the grid and the item, for each of the launch's axes."""

    grid: tuple[ir.Value, ...]
    index: tuple[ir.Value, ...]  # type: ignore[assignment]
    group: tuple[int, ...] | None
    local_index: tuple[ir.Value, ...]
    group_index: tuple[ir.Value, ...]


def unfold(b: ir.KernelBuilder, ndim: int, group: tuple[int, ...] | None) -> Axes:
    """The axes of a new kernel. Each that is folded gets a field for its extent."""
    if ndim <= MOST_AXES:
        return Axes(b.grid, b.index, group, b.local_index, b.group_index)
    sizes = (group or (1,) * ndim)[:-KEPT_AXES]
    extents = [b.field(f"extent{axis}", b.index_type, (size, b.limit)) for axis, size in enumerate(sizes)]
    grid = (*extents, *b.grid[1:])
    if group is None:
        return Axes(grid, (*_unravel(b, b.index[0], extents), *b.index[1:]), None, (), ())
    counts = [b.op(ir.Opcode.FLOORDIV, extent, size) for extent, size in zip(extents, sizes, strict=True)]
    of_group = _unravel(b, b.group_index[0], counts)
    # On an axis that a group is one item thick, its items must be seen to agree.
    places = _unravel(b, b.local_index[0], [ir.Const(size, b.index_type) for size in sizes])
    local = [place if size > 1 else ir.Const(0, b.index_type) for place, size in zip(places, sizes, strict=True)]
    index = [b.add(b.mul(number, size), place) for number, size, place in zip(of_group, sizes, local, strict=True)]
    return Axes(grid, (*index, *b.index[1:]), group, (*local, *b.local_index[1:]), (*of_group, *b.group_index[1:]))


def _unravel(b: ir.Builder, number: ir.Value, extents: Sequence[ir.Value]) -> list[ir.Value]:
    """The coordinates of a row-major number."""
    places = []
    for extent in extents[:0:-1]:
        places.append(b.op(ir.Opcode.MOD, number, extent))
        number = b.op(ir.Opcode.FLOORDIV, number, extent)
    return [number, *reversed(places)]
