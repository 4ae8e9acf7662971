"""What the driver says that a built kernel may have, or needs.

Some drivers say the wrong thing of every kernel, so before one is refused, the driver is asked about a known one.
"""

from __future__ import annotations

import functools
import math

import pyopencl as cl

import anabranch as ab
from anabranch_opencl import pyopencl_internals
from anabranch_opencl.discovery.devices import Device

_Question = cl.kernel_work_group_info
_KNOWN_BYTES = 4096
_KNOWN = f"""
kernel void empty(void) {{}}
kernel void sharing(global int *out) {{
    local int cells[{_KNOWN_BYTES // 4}];
    cells[out[0]] = out[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = cells[out[2]];
}}
"""


def most_items(kernel: cl.Kernel, device: Device, wanted: tuple[int, ...] | None = None) -> int:
    """The largest group that the kernel may have. `wanted` is its own, if it has one."""
    stated = int(kernel.get_work_group_info(_Question.WORK_GROUP_SIZE, device.handle))
    if wanted and math.prod(wanted) > stated and _understates_items(device, stated, wanted):
        return math.prod(wanted)
    return stated


def local_bytes(kernel: cl.Kernel, device: Device) -> int:
    """What the kernel declares, and what the driver adds."""
    return int(kernel.get_work_group_info(_Question.LOCAL_MEM_SIZE, device.handle))


def check_local_memory(name: str, kernel: cl.Kernel, device: Device, more: int = 0) -> None:
    stated, room = local_bytes(kernel, device), device.handle.local_mem_size
    if stated + more > room and (needed := stated // _times_counted(device) + more) > room:
        raise ab.UnsupportedError(
            f"{name} needs {needed:,} bytes of local memory, and the device has {room:,}",
            code="shared-limit",
            hint="use smaller shared arrays, or a smaller group",
        )


def _understates_items(device: Device, stated: int, group: tuple[int, ...]) -> bool:
    """Whether an empty kernel gets no higher a limit, and yet runs in such a group, as on rusticl 22."""
    try:
        empty = cl.Kernel(_known(device), "empty")
        if most_items(empty, device) > stated:
            return False
        queue = cl.CommandQueue(device.context, device.handle)
        cl.enqueue_nd_range_kernel(queue, empty, group[::-1], group[::-1]).wait()
    except cl.Error:
        return False
    return True


def _times_counted(device: Device) -> int:
    """How often the driver counts each local byte: twice, on rusticl 22."""
    return max(local_bytes(cl.Kernel(_known(device), "sharing"), device) // _KNOWN_BYTES, 1)


@functools.cache
def _known(device: Device) -> pyopencl_internals.BareProgram:
    program = pyopencl_internals.BareProgram(device.context, _KNOWN)
    pyopencl_internals.build(program, ["-w"], device.handle)
    return program
