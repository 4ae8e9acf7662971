"""The pass "guard-grid", which stops the extra items of a launch that a driver rounds up to whole groups."""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir


def guard_grid(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with its body run only by items inside the grid. One that has groups has no extra items."""
    if kernel.group is not None:
        return kernel
    b = ir.Builder()
    places = map(_without_tight_bounds, kernel.index, kernel.grid)
    b.emit(ir.If(functools.reduce(b.and_, map(b.lt, places, kernel.grid)), kernel.body, ir.Region()))
    return dataclasses.replace(kernel, body=b.current)


def _without_tight_bounds(place: ir.Coordinate, extent: ir.Field) -> ir.Coordinate:
    """Return the coordinate without bounds that would prove the guard needless. They hold only inside the guard."""
    if place.bounds and extent.bounds and place.bounds[1] < extent.bounds[0]:
        return ir.Coordinate(place.kind, place.axis, place.type, (0, ir.Type.I32.highest))
    return place
