"""Chooses how lines are cut into chunks and laid over items, to suit the device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

from anabranch import language as ab
from anabranch.kernels import Kernel, kernel
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.handles.devices import Device

RUN = 7
"""The consecutive elements of a tile that one item takes. It is odd, so that neighbours use different banks."""
SERIAL_CHUNK = 4096

_SHARED_BYTES_PER_ITEM = 160
_LARGEST_GROUP = 256
_ENOUGH_COLUMNS = 16
_SHORT = 32
_COLUMN_CHUNK = 64


class Chunking(NamedTuple):
    """A division of lines into chunks, each of which is worked through in order.

    - "columns": an item has a chunk, and its neighbours have the same chunk of the neighbouring lines.
    - "serial": an item has a chunk, and is a group on its own. On a CPU that is a plain loop on one core.
    - "tiles": a group has a chunk, which it moves through shared memory so that its accesses are coalesced.
    """

    style: Literal["columns", "serial", "tiles"]
    chunk: int
    group: int = 1

    def chunks(self, length: int) -> int:
        return -(-length // self.chunk)


def plan_for(lines: Array) -> Chunking:
    _, inner, length = lines.shape
    _, across, along = map(abs, view_of(lines).strides)
    if (inner >= _ENOUGH_COLUMNS and across < along) or length <= longest_short(inner):
        return Chunking("columns", _COLUMN_CHUNK)
    return plan_along(lines.device, SERIAL_CHUNK)


def longest_short(inner: int) -> int:
    """The longest of so many lines that one item takes whole, however they lie."""
    return 2 * _SHORT if inner >= _ENOUGH_COLUMNS else _SHORT


def plan_along(device: Device, serial_chunk: int) -> Chunking:
    """The plan for long lines whose elements lie side by side. It never depends on the number of cores."""
    if device.kind == "cpu":
        return Chunking("serial", serial_chunk)
    limits = device.limits
    group = power_of_two(min(_LARGEST_GROUP, limits.group_size, limits.shared_bytes // _SHARED_BYTES_PER_ITEM))
    return Chunking("tiles", group * RUN, group)


def power_of_two(limit: int) -> int:
    """The largest power of two that is within the limit, or 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def chunk_bounds(number: int, chunk: int, length: int) -> tuple[int, int]:
    """A chunk's start and stop, for a kernel. Told that neither is negative, the compiler drops index checks."""
    start = max(number * chunk, 0)
    return start, min(start + chunk, length)


def length_of_tile(left: int, size: int) -> int:
    """A tile's length, given the elements that are left. Told that there are some, the compiler counts in 32 bits."""
    return max(min(left, size), 1)


def places_in_tile(axis: int) -> list[int]:
    """The places of a tile that an item moves to or from memory. Neighbouring items have neighbouring places."""
    return [ab.local_index()[axis] + step * ab.group_size()[axis] for step in range(RUN)]


def bounded(place: int) -> int:
    """A place in memory, for a kernel. Its bounds show the compiler that the places after it are consecutive."""
    return place & (1 << 48) - 1


@functools.cache
def compiled(body: Callable[..., None], *group: int, checked: bool = True) -> Kernel:
    """The kernel of a function, for groups of this shape if one is given."""
    return kernel(body, group=group or None, checked=checked)
