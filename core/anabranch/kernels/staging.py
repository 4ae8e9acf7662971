"""Copies of host arrays, for a device that cannot use their memory. Arrays that overlap still do in the copy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anabranch import dtypes
from anabranch.frontend import Path
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout
from anabranch.runtime.handles.devices import Context
from anabranch.runtime.interop import self_overlap
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.interop.self_overlap import address_of
from anabranch.runtime.memory import host_borrows

Group: TypeAlias = dict[Path, Host]

_EFFORT: Any = 100_000
"""The most candidates that NumPy tries in deciding whether two arrays share an element."""


def sharing_groups(arrays: Group) -> list[Group]:
    """The arrays, divided so that no two groups share a byte."""
    groups: list[Group] = []
    for path, array in arrays.items():
        joined: Group = {}
        apart = []
        for group in groups:
            if any(_share(array, other) for other in group.values()):
                joined |= group
            else:
                apart.append(group)
        groups = [*apart, {**joined, path: array}]
    return groups


class StagedArrays:
    """One of the `sharing_groups`, copied to a device."""

    def __init__(self, context: Context, group: Group) -> None:
        self._group = group
        self.views: dict[Path, View]
        self.keeps_overlaps = len(group) == 1 or _line_up(list(group.values()))
        """Whether a write through one array shows in the others, as it would on the host."""
        if len(group) > 1 and self.keeps_overlaps:
            self.views = _upload_together(context, group)
        else:
            self.views = {path: transfers.mirror(context, array) for path, array in group.items()}

    def write_back(self, writes: Iterable[Path]) -> None:
        for path in self._group.keys() & writes:
            view, array = self.views[path], self._group[path]
            if 0 in array.strides:
                key = self_overlap.unrepeated(array)
                view, array = view.with_layout(layouts.index(view.layout, key)), array[key]
            transfers.download(view, array)


def _share(first: Host, second: Host) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_EFFORT))
    except np.exceptions.TooHardError:
        return True


def _origin(arrays: list[Host]) -> int:
    """An address at or before all of the arrays, a whole number of elements before the widest."""
    lowest = min(byte_bounds(array)[0] for array in arrays)
    widest = max(arrays, key=lambda array: array.itemsize)
    return lowest - (lowest - address_of(widest)) % widest.itemsize


def _line_up(arrays: list[Host]) -> bool:
    """Whether one buffer in native byte order can hold the arrays, each aligned and overlapping as it does now."""
    origin = _origin(arrays)
    aligned = not any(
        distance % array.itemsize for array in arrays for distance in (address_of(array) - origin, *array.strides)
    )
    swapped_sizes = {0 if array.dtype.isnative else array.real.itemsize for array in arrays}
    return aligned and len(swapped_sizes) == 1


def _upload_together(context: Context, group: Group) -> dict[Path, View]:
    origin = _origin(list(group.values()))
    nbytes = max(byte_bounds(array)[1] for array in group.values()) - origin
    image = np.zeros(-(-nbytes // 4), np.uint32)  # Every device has this type.
    for array in group.values():
        host_borrows.await_turn(array, writing=False)
        part, _ = self_overlap.condensed(array)
        np.ndarray(part.shape, dtypes.resolve(part.dtype), image, address_of(part) - origin, part.strides)[...] = part
    lease = transfers.from_host(context, image).lease()
    return {
        path: View(
            Storage(lease, readonly=not array.flags.writeable), dtypes.resolve(array.dtype), _layout(array, origin)
        )
        for path, array in group.items()
    }


def _layout(array: Host, origin: int) -> Layout:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Layout((address_of(array) - origin) // array.itemsize, array.shape, strides)
