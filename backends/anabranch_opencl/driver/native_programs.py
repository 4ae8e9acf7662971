"""Loads hand-written kernels."""

from __future__ import annotations

import pyopencl as cl

from anabranch.spi import Binary, NativeKernel
from anabranch_opencl.binary import OpenClBinary
from anabranch_opencl.compiler import build
from anabranch_opencl.compiler.native_source import WRAPPER, kernel_names, required_group
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.driver.programs import OpenClProgram
from anabranch_opencl.error_translation import translating_errors


def load_native(device: OpenClDevice, binary: Binary, kernel: NativeKernel) -> OpenClProgram:
    """The program of a hand-written kernel, with the group that its source requires if the launch gives none."""
    abi = kernel.abi
    built = build.build_program(device, abi.name, OpenClBinary.unpack(binary.code).code)
    with translating_errors("load the native kernel"):
        group = abi.group or required_group(cl.Kernel(built, kernel.entry), device)[-abi.ndim :] or None
        queued = WRAPPER if WRAPPER in kernel_names(built) else kernel.entry
        program = OpenClProgram(device, built, queued, abi._replace(group=group))
        if kernel.shared_bytes:
            program.kernel.set_arg(len(abi.slots) + 1, cl.LocalMemory(kernel.shared_bytes))  # type: ignore[arg-type]
    return program
