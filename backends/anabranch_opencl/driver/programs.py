"""Loaded kernels, and the buffers that are bound to them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence

import pyopencl as cl

from anabranch.spi import Binary, codegen, interrupt_safe, ir
from anabranch_opencl.binary import OpenClBinary
from anabranch_opencl.compiler import build, kernel_limits
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.driver.launch_shapes import LaunchShapes
from anabranch_opencl.pyopencl_internals import BareProgram


class OpenClBuffer:
    """A buffer that equals only itself. PyOpenCL's compare by a handle, which the driver reuses after a release."""

    __slots__ = ("memory",)

    def __init__(self, memory: cl.Buffer) -> None:
        self.memory = memory


class OpenClProgram:
    """A kernel that is loaded.

    A kernel object holds its arguments, so `lock` is held from setting them until the launch is queued.
    """

    __slots__ = ("bound", "kernel", "lock", "sizes")

    def __init__(self, device: OpenClDevice, built: BareProgram, entry: str, abi: ir.Abi) -> None:
        try:
            self.kernel = cl.Kernel(built, entry)
            most_items = kernel_limits.most_items(self.kernel, device, abi.group)
            kernel_limits.check_local_memory(abi.name, self.kernel, device)
        except cl.Error as error:
            raise build.build_error(abi.name, str(error)) from None
        self.lock = interrupt_safe(threading.Lock())
        self.bound: Sequence[OpenClBuffer] = ()
        self.sizes = LaunchShapes(device, abi, most_items)

    def bind(self, buffers: Sequence[OpenClBuffer]) -> None:
        """Set the kernel's buffer arguments."""
        self.bound = ()  # in case this is interrupted
        for position, buffer in enumerate(buffers):
            self.kernel.set_arg(position, buffer.memory)
        self.bound = tuple(buffers)

    def unload(self) -> None:
        del self.kernel  # PyOpenCL releases it, and its program, with the last reference.


class VersionedProgram:
    """The quick and the checked versions of a kernel. The latter is built by the first launch that needs it."""

    def __init__(
        self, device: OpenClDevice, abi: ir.Abi, test: codegen.LaunchTest, quick: OpenClProgram, checked: str
    ) -> None:
        self._passes = test.passes
        self._quick = quick
        self._checked = functools.cache(lambda: _program(device, checked, abi))

    def choose(self, params: bytes) -> OpenClProgram:
        """The version for a launch with this parameter block."""
        return self._quick if self._passes(params) else self._checked()

    def unload(self) -> None:
        self._quick.unload()
        self._checked.cache_clear()


def load(device: OpenClDevice, binary: Binary, abi: ir.Abi) -> OpenClProgram | VersionedProgram:
    """The program of a generated kernel."""
    code, test, checked = OpenClBinary.unpack(binary.code)
    program = _program(device, code, abi)
    return program if test is None else VersionedProgram(device, abi, codegen.LaunchTest(test), program, checked)


def _program(device: OpenClDevice, code: str | bytes, abi: ir.Abi) -> OpenClProgram:
    return OpenClProgram(device, build.build_program(device, abi.name, code), codegen.entry_name(abi), abi)
