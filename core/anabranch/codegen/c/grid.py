"""Stops the items that a launch gains when it is rounded up to whole groups of the driver's choosing."""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir
from anabranch.codegen.uniformity import Uniformity

_MOST_PRIVATE_BYTES = 256
"""In a kernel with a barrier, a loop over items may keep the private memory of all of them on its stack."""


def guard_grid(kernel: ir.Kernel, loops_over_items: bool) -> ir.Kernel:
    """The result is for printing only: it may have a barrier, though the kernel has no groups."""
    if kernel.group is not None:
        return kernel
    b = ir.Builder()
    places = list(map(_unproven, kernel.index, kernel.grid))

    def guarded(region: ir.Region) -> None:
        b.emit(ir.If(functools.reduce(b.and_, map(b.lt, places, kernel.grid)), region, ir.Region()))

    choice = _choice_of_body(kernel) if loops_over_items else None
    if choice is None:
        guarded(kernel.body)
    else:
        # The barrier gives the rare body a loop of its own, where its atomics cannot stop the other's vectorising.
        # It is outside both branches, since PoCL miscompiles barriers under a condition.
        b.current.statements += kernel.body.statements[:-1]
        b.if_(b.not_(choice.condition), lambda: guarded(choice.otherwise))
        b.emit(ir.Barrier())
        b.if_(choice.condition, lambda: guarded(choice.then), unlikely=True)
    return dataclasses.replace(kernel, body=b.current)


def _unproven(place: ir.Coordinate, extent: ir.Field) -> ir.Coordinate:
    """The place, without bounds that would prove the guard needless. They hold only for the items that pass it."""
    if place.bounds and extent.bounds and place.bounds[1] < extent.bounds[0]:
        return ir.Coordinate(place.kind, place.axis, place.type, (0, ir.Type.I32.highest))
    return place


def _choice_of_body(kernel: ir.Kernel) -> ir.If | None:
    """The branch that the whole kernel is, if all items go the same way, and the usual way could be vectorised."""
    if not kernel.body.statements:
        return None
    *before, last = kernel.body.statements
    if not isinstance(last, ir.If) or not last.unlikely or not all(isinstance(s, ir.Op) for s in before):
        return None
    private = sum(m.size * m.element.nbytes for m in kernel.memories if m.space is ir.Space.PRIVATE)
    is_plain = not any(isinstance(s, ir.Atomic | ir.While) for s in last.otherwise.walk())
    is_uniform = Uniformity(kernel.body, dict.fromkeys(kernel.index)).is_uniform(last.condition)
    return last if is_uniform and is_plain and private <= _MOST_PRIVATE_BYTES else None
