"""Asks the driver for a built kernel's largest group, and for its use of local memory.

Some drivers give wrong figures for every kernel, so before one is refused, the driver is asked about a known one.
"""

from __future__ import annotations

import functools
import math

import pyopencl as cl

import anabranch as ab
from anabranch_opencl import pyopencl_internals
from anabranch_opencl.discovery.devices import OpenClDevice

_Query = cl.kernel_work_group_info
_PROBE_BYTES = 4096
_PROBE = f"""
kernel void empty(void) {{}}
kernel void sharing(global int *out) {{
    local int cells[{_PROBE_BYTES // 4}];
    cells[out[0]] = out[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = cells[out[2]];
}}
"""


def most_items(kernel: cl.Kernel, device: OpenClDevice, wanted: tuple[int, ...] | None = None) -> int:
    """The largest group that the kernel may have. `wanted` is its own, if it has one."""
    stated = int(kernel.get_work_group_info(_Query.WORK_GROUP_SIZE, device.handle))
    if wanted and math.prod(wanted) > stated and _understates_items(device, stated, wanted):
        return math.prod(wanted)
    return stated


def local_bytes(kernel: cl.Kernel, device: OpenClDevice) -> int:
    """The local memory that the driver counts for a kernel: what it declares, and what the driver adds."""
    return int(kernel.get_work_group_info(_Query.LOCAL_MEM_SIZE, device.handle))


def check_local_memory(name: str, kernel: cl.Kernel, device: OpenClDevice, more: int = 0) -> None:
    """Raise `UnsupportedError` if the kernel's local memory, and `more` bytes, do not fit the device."""
    stated, available = local_bytes(kernel, device), device.handle.local_mem_size
    if stated + more > available and (needed := stated // _times_counted(device) + more) > available:
        raise ab.UnsupportedError(
            f"{name} needs {needed:,} bytes of local memory, and the device has {available:,}",
            code="shared-limit",
            hint="use smaller shared arrays, or a smaller group",
        )


def _understates_items(device: OpenClDevice, stated: int, group: tuple[int, ...]) -> bool:
    """Whether an empty kernel gets no higher a limit, and yet runs in such a group, as on rusticl 22."""
    try:
        empty = cl.Kernel(_probe_program(device), "empty")
        if most_items(empty, device) > stated:
            return False
        queue = cl.CommandQueue(device.context, device.handle)
        cl.enqueue_nd_range_kernel(queue, empty, group[::-1], group[::-1]).wait()
    except cl.Error:
        return False
    return True


def _times_counted(device: OpenClDevice) -> int:
    """How often the driver counts each local byte: twice, on rusticl 22."""
    return max(local_bytes(cl.Kernel(_probe_program(device), "sharing"), device) // _PROBE_BYTES, 1)


@functools.cache
def _probe_program(device: OpenClDevice) -> pyopencl_internals.BareProgram:
    """Two kernels whose needs are known, by which the driver's answers are judged."""
    program = pyopencl_internals.BareProgram(device.context, _PROBE)
    pyopencl_internals.build(program, ["-w"], device.handle)
    return program
