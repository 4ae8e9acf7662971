"""Copies of host arrays, for a device that cannot use their memory. Arrays that overlap still do in the copy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anabranch import dtypes
from anabranch.compiler import Path
from anabranch.runtime import creation, transfers
from anabranch.runtime.contexts import Context
from anabranch.runtime.layouts import Layout
from anabranch.runtime.transfers import Host
from anabranch.runtime.views import View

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


class Stage:
    """One of the `sharing_groups`, copied to a device."""

    def __init__(self, context: Context, group: Group) -> None:
        self._group = group
        self.unwritable = {path: "is read-only" for path, array in group.items() if not array.flags.writeable}
        self.views: dict[Path, View]
        overlapping = len(group) > 1 or any(map(_may_overlap_itself, group.values()))
        if overlapping and _line_up(list(group.values())):
            self.views = _upload_together(context, group)
        else:
            self.views = {path: creation.asarray(array, device=context) for path, array in group.items()}
            if len(group) > 1:
                self.unwritable |= dict.fromkeys(
                    group, "overlaps an argument whose elements do not line up with its own"
                )

    def write_back(self, writes: Iterable[Path]) -> None:
        for path in self._group.keys() & writes:
            transfers.download(self.views[path], self._group[path])


def _share(first: Host, second: Host) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_EFFORT))
    except np.exceptions.TooHardError:
        return True


def _may_overlap_itself(array: Host) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False


def _address(array: Host) -> int:
    return int(array.__array_interface__["data"][0])


def _origin(arrays: list[Host]) -> int:
    """An address at or before all of the arrays, a whole number of elements before the widest."""
    lowest = min(byte_bounds(array)[0] for array in arrays)
    widest = max(arrays, key=lambda array: array.itemsize)
    return lowest - (lowest - _address(widest)) % widest.itemsize


def _line_up(arrays: list[Host]) -> bool:
    """Whether one buffer in native byte order can hold the arrays, each aligned and overlapping as it does now."""
    origin = _origin(arrays)
    aligned = not any(
        distance % array.itemsize for array in arrays for distance in (_address(array) - origin, *array.strides)
    )
    swapped_sizes = {0 if array.dtype.isnative else array.itemsize for array in arrays}
    return aligned and len(swapped_sizes) == 1


def _upload_together(context: Context, group: Group) -> dict[Path, View]:
    origin = _origin(list(group.values()))
    nbytes = max(byte_bounds(array)[1] for array in group.values()) - origin
    image = np.zeros(-(-nbytes // 4), np.uint32)  # Every device has this type.
    for array in group.values():
        np.ndarray(array.shape, dtypes.resolve(array.dtype), image, _address(array) - origin, array.strides)[...] = (
            array
        )
    storage = creation.asarray(image, device=context)._storage
    return {
        path: View._over(storage, dtypes.resolve(array.dtype), _layout(array, origin)) for path, array in group.items()
    }


def _layout(array: Host, origin: int) -> Layout:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Layout((_address(array) - origin) // array.itemsize, array.shape, strides)
