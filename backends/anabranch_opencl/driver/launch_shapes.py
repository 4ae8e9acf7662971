"""Chooses the work-group for a launch."""

from __future__ import annotations

import math

import anabranch as ab
from anabranch.spi import choose_group_shape, choose_group_size, ir
from anabranch_opencl.discovery.devices import OpenClDevice

Shape = tuple[int, ...]

_CACHED_GRIDS = 256
_GPU_SIZES = (256, 64)
_CPU_SIZES = (512, 32, 1)
"""The sizes of group for a CPU. They are few, because its driver compiles the kernel again for each shape of group."""
_GPU_ROW = 32
"""The length of the last axis of a GPU's group, where the grid has several rows."""


class LaunchShapes(dict[Shape, tuple[Shape, Shape]]):
    """Maps a grid to one kernel's global and local sizes, in which the fastest axis comes first.

    It is a dict, so that a launch with a grid that it has seen costs one look-up.
    """

    def __init__(self, device: OpenClDevice, abi: ir.Abi, most_items: int) -> None:
        """`most_items` is the largest group that the driver allows this kernel."""
        self._group = abi.group and abi.group[::-1]
        self._is_cpu = device.is_cpu
        self._choices = [min(size, most_items) for size in (_CPU_SIZES if device.is_cpu else _GPU_SIZES)]
        self._processors = device.handle.max_compute_units
        self._longest = device.handle.max_work_item_sizes
        if self._group and any(size > longest for size, longest in zip(self._group, self._longest, strict=False)):
            raise ab.UnsupportedError(
                f"the group {abi.group} of {abi.name!r} is too long on one axis for this device",
                code="opencl-launch-size",
                note=f"the longest are {tuple(self._longest[: abi.ndim][::-1])}",
                hint="use a group with most of its items along the last axis",
            )
        if self._group and math.prod(self._group) > most_items:
            raise ab.UnsupportedError(
                f"the group {abi.group} of {abi.name!r} has {math.prod(self._group):,} items, "
                f"and the driver allows this kernel {most_items:,}",
                code="opencl-launch-size",
                note="a kernel that needs many registers gets less than device.limits.group_size",
                hint=f"use a group of at most {most_items:,} items, or give tune= several groups to choose from",
            )

    def __missing__(self, grid: Shape) -> tuple[Shape, Shape]:
        extents = grid[::-1]
        local = self._group or self._choose_group(grid)[::-1]
        sizes = tuple(extent + -extent % size for extent, size in zip(extents, local, strict=True)), local
        if len(self) >= _CACHED_GRIDS:
            self.clear()
        self[grid] = sizes
        return sizes

    def _choose_group(self, grid: Shape) -> Shape:
        """The group for a kernel that has none: a tile on a GPU if the grid has the rows for one, or else a row."""
        size = choose_group_size(grid, self._choices, self._processors)
        is_tile = not self._is_cpu and math.prod(grid[:-1]) >= size // _GPU_ROW
        longest = self._longest[: len(grid)][::-1]
        return choose_group_shape(grid, size, row=_GPU_ROW if is_tile else size, longest=longest, round_up=True)
