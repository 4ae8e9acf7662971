"""The `Backend` of opencl. PyOpenCL is loaded only when a method needs it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import anabranch as ab
from anabranch.spi import Binary, DeviceInfo, Driver, NativeBackend, NativeKernel, Target, ir
from anabranch_opencl.discovery import hints, priorities
from anabranch_opencl.discovery.importing import import_pyopencl

if TYPE_CHECKING:
    from anabranch_opencl.discovery.devices import OpenClDevice


class OpenClBackend(NativeBackend):
    """Lists the devices of every OpenCL platform, compiles for them, and opens drivers."""

    name = "opencl"
    spi_version = 1
    native_prelude = """
#define KERNEL kernel
#define DEVICE
#define GLOBAL global
#define SHARED local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_ID(d) get_global_id(d)
#define LOCAL_ID(d) get_local_id(d)
#define LOCAL_SIZE(d) get_local_size(d)
#define SCRATCH_PARAMETER(type, name) , local type *name
#define SCRATCH(type, name)
"""

    def priority_ceiling(self, has_gpu: bool) -> int:
        return priorities.ceiling(has_gpu)

    def devices(self) -> Sequence[DeviceInfo]:
        return [device.info for device in self._found]

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_opencl.compiler.build import compile_kernel

        return compile_kernel(kernel, self._compiler_for(target))

    def native_type(self, type: ir.Type) -> str:
        from anabranch_opencl.compiler.native_source import type_name

        return type_name(type)

    def compile_native(self, kernel: NativeKernel, target: Target) -> Binary:
        from anabranch_opencl.compiler.native_source import compile_native

        return compile_native(kernel, self._compiler_for(target))

    def open(self, index: int) -> Driver:
        from anabranch_opencl.driver.driver import OpenClDriver

        return OpenClDriver(self._found[index])

    def _compiler_for(self, target: Target) -> OpenClDevice:
        """A device of that target. Only a device's own driver can compile for it, and any equal one will do."""
        return next(device for device in self._found if device.info.target == target)

    @functools.cached_property
    def _found(self) -> list[OpenClDevice]:
        try:
            import_pyopencl()
        except Exception as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == "pyopencl"
            raise ab.BackendUnavailableError(
                "the pyopencl package is not installed" if is_absent else f"pyopencl could not be loaded: {error}",
                code="no-pyopencl",
                hint=hints.for_pyopencl(),
            ) from None
        from anabranch_opencl.discovery.devices import find_devices

        return find_devices()
