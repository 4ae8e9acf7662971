"""Stops the items that a launch gains when it is rounded up to whole groups of the driver's choosing."""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir


def guard_grid(kernel: ir.Kernel) -> ir.Kernel:
    if kernel.group is not None:
        return kernel
    b = ir.Builder()
    places = map(_unproven, kernel.index, kernel.grid)
    b.emit(ir.If(functools.reduce(b.and_, map(b.lt, places, kernel.grid)), kernel.body, ir.Region()))
    return dataclasses.replace(kernel, body=b.current)


def _unproven(place: ir.Coordinate, extent: ir.Field) -> ir.Coordinate:
    """The place, without bounds that would prove the guard needless. They hold only for the items that pass it."""
    if place.bounds and extent.bounds and place.bounds[1] < extent.bounds[0]:
        return ir.Coordinate(place.kind, place.axis, place.type, (0, ir.Type.I32.highest))
    return place
