"""From IR to a device's binary, and from there to a kernel that can be queued."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import cast

import pyopencl as cl

import anabranch as ab
from anabranch.spi import Binary, codegen, interrupt_safe, ir
from anabranch_opencl import pyopencl_internals
from anabranch_opencl.compiler import kernel_limits
from anabranch_opencl.compiler.dialect import OpenClC
from anabranch_opencl.discovery.devices import Device
from anabranch_opencl.driver.launch_shapes import Sizes
from anabranch_opencl.error_translation import translated
from anabranch_opencl.pyopencl_internals import BareProgram

_CPU_PRIVATE_BYTES = 1 << 20


def compile_kernel(kernel: ir.Kernel, device: Device) -> Binary:
    source = source_of(kernel, device)
    return binary_of(build(device, kernel.name, source), source)


def source_of(kernel: ir.Kernel, device: Device) -> str:
    if device.is_cpu:
        _check_stack(kernel)
    return codegen.print_c(OpenClC(kernel, device.info.target))


def binary_of(program: BareProgram, source: str) -> Binary:
    with translated("read the compiled program"):
        (code,) = cast("Sequence[bytes]", program.get_info(cl.program_info.BINARIES))
    return Binary(code=bytes(code), source=source)


def _check_stack(kernel: ir.Kernel) -> None:
    """A CPU's driver keeps a whole group's private arrays on one thread's stack, and crashes if they do not fit."""
    each = sum(memory.size * memory.element.nbytes for memory in kernel.memories if memory.space is ir.Space.PRIVATE)
    total = each * math.prod(kernel.group or ())
    if total > _CPU_PRIVATE_BYTES:
        raise ab.UnsupportedError(
            f"a group of {kernel.name!r} has {total:,} bytes of private arrays, and may have {_CPU_PRIVATE_BYTES:,}",
            code="opencl-launch-size",
            hint="use a smaller group, or smaller arrays",
        )


def build(device: Device, name: str, code: str | bytes, chosen: Sequence[str] = ("-w",)) -> BareProgram:
    """Build source text or a binary."""
    options = [*chosen] if any(each.startswith("-cl-std") for each in chosen) else ["-cl-std=CL1.2", *chosen]
    if device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    context, program = device.context, None
    try:
        program = BareProgram(context, code) if isinstance(code, str) else BareProgram(context, [device.handle], [code])
        pyopencl_internals.build(program, options, device.handle)
    except cl.Error as error:
        log = "" if program is None else str(program.get_build_info(device.handle, cl.program_build_info.LOG))
        raise _refusal(name, f"{error}\n{log}".strip()) from None
    return program


def _refusal(name: str, log: str) -> ab.CompileError:
    return ab.CompileError(f"the OpenCL driver could not build {name!r}", code="opencl-refused", note=log)


class Allocation:
    """A buffer that equals only itself. PyOpenCL's compare by a handle, which the driver reuses after a release."""

    __slots__ = ("memory",)

    def __init__(self, memory: cl.Buffer) -> None:
        self.memory = memory


class Program:
    """A kernel object holds its arguments, so `lock` is held from setting them until the launch is queued."""

    __slots__ = ("bound", "kernel", "lock", "sizes")

    def __init__(self, device: Device, built: BareProgram, entry: str, abi: ir.Abi) -> None:
        try:
            self.kernel = cl.Kernel(built, entry)
            most_items = kernel_limits.most_items(self.kernel, device, abi.group)
            kernel_limits.check_local_memory(abi.name, self.kernel, device)
        except cl.Error as error:
            raise _refusal(abi.name, str(error)) from None
        self.lock = interrupt_safe(threading.Lock())
        self.bound: Sequence[Allocation] = ()
        self.sizes = Sizes(device, abi, most_items)

    def bind(self, buffers: Sequence[Allocation]) -> None:
        self.bound = ()  # in case this is interrupted
        for position, buffer in enumerate(buffers):
            self.kernel.set_arg(position, buffer.memory)
        self.bound = tuple(buffers)

    def unload(self) -> None:
        del self.kernel  # PyOpenCL releases it, and its program, with the last reference.
