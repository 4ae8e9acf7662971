"""Chooses the work-group for a launch."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_opencl.devices import Device

Shape = tuple[int, ...]

_REMEMBERED = 256


class Sizes(dict[Shape, tuple[Shape, Shape]]):
    """For a grid, OpenCL's global and local sizes, in which the fastest axis comes first."""

    def __init__(self, device: Device, abi: ir.Abi, most_items: int) -> None:
        self._group = abi.group
        self._most_items = min(most_items, 256)

    def __missing__(self, grid: Shape) -> tuple[Shape, Shape]:
        extents = grid[::-1]
        local = self._group[::-1] if self._group else (self._most_items, 1, 1)[: len(grid)]
        sizes = tuple(extent + -extent % size for extent, size in zip(extents, local, strict=True)), local
        if len(self) >= _REMEMBERED:
            self.clear()
        self[grid] = sizes
        return sizes
