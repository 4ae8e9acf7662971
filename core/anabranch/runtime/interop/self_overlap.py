"""Host arrays that show one element in several places, as broadcasts and sliding windows do."""

from __future__ import annotations

import math
from types import EllipsisType

from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout
from anabranch.runtime.interop.host_data import Host


def address_of(array: Host) -> int:
    return int(array.__array_interface__["data"][0])


def unrepeated(array: Host) -> tuple[slice | EllipsisType, ...]:
    """The index that cuts each broadcast axis to one element."""
    return *(slice(None) if stride else slice(1) for stride in array.strides), ...


def may_overlap_itself(array: Host) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False


def condensed(array: Host) -> tuple[Host, Layout]:
    """A view that has each of the array's elements once, and the array's layout in a contiguous copy of that view."""
    if array.flags.forc or not may_overlap_itself(array):
        return array, layouts.contiguous(array.shape)
    core = array[unrepeated(array)]
    steps = [stride if extent > 1 else 0 for extent, stride in zip(core.shape, core.strides, strict=True)]
    step = math.gcd(*steps)
    if step < array.itemsize or not may_overlap_itself(core):
        packed = layouts.contiguous(core.shape).strides
        strides = tuple(stride if repeats else 0 for stride, repeats in zip(packed, array.strides, strict=True))
        return core, Layout(0, array.shape, strides)
    start, stop = byte_bounds(core)
    lowest = core[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in steps)]
    line = as_strided(lowest, ((stop - start - array.itemsize) // step + 1,), (step,), writeable=False)
    return line, Layout((address_of(core) - start) // step, array.shape, tuple(stride // step for stride in steps))
