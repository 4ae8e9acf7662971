"""From IR to a device's binary, and from there to a kernel that can be queued."""

from __future__ import annotations

import threading

import pyopencl as cl

import anabranch as ab
from anabranch.spi import Binary, codegen, ir
from anabranch_opencl.devices import Device
from anabranch_opencl.dialect import OpenClC
from anabranch_opencl.failures import translated
from anabranch_opencl.groups import Sizes


def compile_kernel(kernel: ir.Kernel, device: Device) -> Binary:
    source = codegen.print_c(OpenClC(kernel, device.info.target))
    program = build(device, kernel.name, source)
    with translated("read the compiled program"):
        return Binary(code=bytes(program.get_info(cl.program_info.BINARIES)[0]), source=source)


def build(device: Device, name: str, code: str | bytes, diagnostics: str = "-w") -> cl._Program:
    """Build source text or a binary.

    PyOpenCL's own `Program` would keep a second cache, and warn whenever a driver's log is not empty.
    """
    options = ["-cl-std=CL1.2", diagnostics]
    if device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    context, program = device.context, None
    try:
        program = cl._Program(context, code) if isinstance(code, str) else cl._Program(context, [device.handle], [code])
        program._build(" ".join(options).encode(), [device.handle])
    except cl.Error as error:
        log = "" if program is None else str(program.get_build_info(device.handle, cl.program_build_info.LOG))
        raise _refusal(name, f"{error}\n{log}".strip()) from None
    return program


def _refusal(name: str, log: str) -> ab.CompileError:
    return ab.CompileError(f"the OpenCL driver could not build {name!r}", code="opencl-refused", note=log)


class Program:
    """A kernel object holds its arguments, so `lock` is held from setting them until the launch is queued."""

    __slots__ = ("kernel", "lock", "sizes")

    def __init__(self, device: Device, binary: Binary, abi: ir.Abi) -> None:
        try:
            self.kernel = cl.Kernel(build(device, abi.name, binary.code), codegen.entry_name(abi))
            most_items = self.kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
        except cl.Error as error:
            raise _refusal(abi.name, str(error)) from None
        self.lock = threading.Lock()
        self.sizes = Sizes(device, abi, most_items)
