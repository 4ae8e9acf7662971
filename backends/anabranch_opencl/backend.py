"""The backend as the core first meets it. PyOpenCL is loaded only when a method needs it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import anabranch as ab
from anabranch.spi import Backend, Binary, DeviceInfo, Driver, Target, ir

if TYPE_CHECKING:
    from anabranch_opencl.devices import Device


class OpenClBackend(Backend):
    name = "opencl"
    spi_version = 1

    def devices(self) -> Sequence[DeviceInfo]:
        return [device.info for device in self._found]

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_opencl.programs import compile_kernel

        # Only a device's own driver can compile for it, and any device of an equal target will do.
        return compile_kernel(kernel, next(device for device in self._found if device.info.target == target))

    def open(self, index: int) -> Driver:
        from anabranch_opencl.driver import OpenClDriver

        return OpenClDriver(self._found[index])

    @functools.cached_property
    def _found(self) -> list[Device]:
        try:
            import pyopencl  # noqa: F401
        except (ImportError, OSError) as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == "pyopencl"
            raise ab.BackendUnavailableError(
                "the pyopencl package is not installed" if is_absent else f"pyopencl could not be loaded: {error}",
                code="no-pyopencl",
                hint="pip install 'anabranch[opencl]', or 'anabranch[pocl]' to get a driver for the CPU with it",
            ) from None
        from anabranch_opencl.devices import find_devices

        return find_devices()
