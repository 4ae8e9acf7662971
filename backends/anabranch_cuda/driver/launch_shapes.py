"""Cuts a grid of items into blocks, and into as many launches as CUDA's limits require."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import anabranch as ab
from anabranch.spi import choose_group_shape, choose_group_size, ir, split_grid
from anabranch_cuda.binary import BLOCK_SIZE

Shape: TypeAlias = tuple[int, ...]
LaunchShape: TypeAlias = tuple[Shape, Shape]
"""One launch: where its first block lies on x, y and z; and its three counts of blocks, then of threads."""

_SMALLER_BLOCKS = (128, 64, 32)
_ROW = 64
"""The length of a block on x, where the grid has several rows."""
_MOST_BLOCKS = ((1 << 31) - 1, 65535, 65535)
_MOST_THREADS = (1024, 1024, 64)
_CACHED_GRIDS = 256


class LaunchShapes(dict[Shape, Iterable[LaunchShape]]):
    """Maps a grid to the launches of one generated kernel that cover it.

    It is a dict, so that a launch with a grid that it has seen costs one look-up.
    """

    def __init__(self, abi: ir.Abi, processors: int, items_per_thread: int = 1, are_adjacent: bool = False) -> None:
        """A thread's items lie along x if they `are_adjacent`, and otherwise as `coarsening_pass` spreads them."""
        self._abi = abi
        self._processors = processors
        self._items_per_thread = items_per_thread
        self._are_adjacent = are_adjacent
        self._largest = BLOCK_SIZE

    def __missing__(self, grid: Shape) -> Iterable[LaunchShape]:
        extents = _xyz(grid)
        covered, threads = self._block(extents)
        blocks = tuple(-(-extent // size) for extent, size in zip(extents, covered, strict=True))
        if any(count > most for count, most in zip(blocks, _MOST_BLOCKS, strict=True)):
            return self._split(blocks, threads)
        if len(self) >= _CACHED_GRIDS:
            self.clear()
        self[grid] = whole = (((0, 0, 0), (*blocks, *threads)),)
        return whole

    def _block(self, extents: Shape) -> tuple[Shape, Shape]:
        """The items that a block covers on each axis, and its threads."""
        if self._abi.group is not None:
            return _xyz(self._abi.group), (math.prod(self._abi.group), 1, 1)
        items = self._items_per_thread
        if self._are_adjacent:
            x, y, z = self._choose_block((-(-extents[0] // items), *extents[1:]))
            return (x * items, y, z), (x, y, z)
        if items > 1 and self._abi.ndim == 1:
            return (BLOCK_SIZE * items, 1, 1), (BLOCK_SIZE, 1, 1)
        x, y, z = self._choose_block((extents[0], -(-extents[1] // items), extents[2]))
        return (x, y * items, z), (x, y, z)

    def _choose_block(self, extents: Shape) -> Shape:
        """The threads on x, y and z of a block, for a kernel that has no group."""
        sizes = [min(size, self._largest) for size in (BLOCK_SIZE, *_SMALLER_BLOCKS)]
        size = choose_group_size(extents, sizes, self._processors)
        return choose_group_shape(extents[::-1], size, row=_ROW, longest=_MOST_THREADS[::-1])[::-1]

    def _split(self, blocks: Shape, threads: Shape) -> Iterator[LaunchShape]:
        """The launches of a grid that has too many blocks for one."""
        for first, counts in split_grid(blocks[::-1], _MOST_BLOCKS[::-1]):
            yield first[::-1], (*counts[::-1], *threads)


class NativeLaunchShapes(LaunchShapes):
    """The same for hand-written code.

    That reads CUDA's own coordinates, so a block is its group, and a grid is one launch.
    """

    def __init__(self, abi: ir.Abi, processors: int, most_threads: int) -> None:
        super().__init__(abi, processors)
        self._largest = min(most_threads, BLOCK_SIZE)
        group = _xyz(abi.group or ())
        if math.prod(group) > most_threads or group[2] > _MOST_THREADS[2]:
            raise ab.UnsupportedError(
                f"the group {abi.group} is too large for the native source of {abi.name!r}",
                code="cuda-launch-size",
                note=f"its registers and launch bounds allow {most_threads} items, and CUDA allows 64 on z",
                hint="use a smaller group, or declare the kernel with __launch_bounds__",
            )

    def _block(self, extents: Shape) -> tuple[Shape, Shape]:
        if self._abi.group is not None:
            return _xyz(self._abi.group), _xyz(self._abi.group)
        # Whole warps, which such code tends to assume.
        threads = self._choose_block((extents[0] + -extents[0] % 32, *extents[1:]))
        return threads, threads

    def _split(self, blocks: Shape, threads: Shape) -> Iterator[LaunchShape]:
        raise ab.UnsupportedError(
            f"{blocks} blocks on x, y and z are too many for the native source of {self._abi.name!r}",
            code="cuda-launch-size",
            note=f"CUDA allows {_MOST_BLOCKS}",
            hint="put the long axis last, or use larger groups",
        )


def _xyz(shape: Shape) -> Shape:
    """A shape on three axes, with the fastest first."""
    return (*shape[::-1], 1, 1, 1)[:3]
