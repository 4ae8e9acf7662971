"""Loaded kernels, and the memory through which a launch hands them their arguments."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Sequence

from cupy.cuda import driver

import anabranch as ab
from anabranch.spi import Binary, NativeKernel, codegen, ir
from anabranch_cuda.binary import CudaBinary
from anabranch_cuda.driver.error_translation import CUDA_ERRORS, is_sticky, status_of, translate_error
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.launch_shapes import LaunchShapes, NativeLaunchShapes, Shape

_CELL = 8
_NEWER_NVRTC = "an NVRTC that knows this GPU needs no compiler in the driver: upgrade the nvidia-cuda-nvrtc package"
_LOAD_HINTS = {
    221: f"reinstall NVIDIA's driver, whose PTX compiler is missing; {_NEWER_NVRTC}",
    222: "update NVIDIA's driver, which is older than the installed NVRTC",
    223: f"unset CUDA_DISABLE_PTX_JIT; {_NEWER_NVRTC}",
}
"""The hint for each status with which the driver's own compiler fails to start."""


class ArgumentTable:
    """A launch's arguments in cells of 8 bytes, and the table of their addresses. One thread uses it at a time.

    Every parameter fills one cell, except that the last may run on. So the one table serves every kernel.
    """

    __slots__ = ("_pointers", "cells", "nbytes", "table")

    def __init__(self, nbytes: int) -> None:
        count = nbytes // _CELL + 1
        self.nbytes = nbytes
        self.cells = (ctypes.c_uint64 * count)()
        start = ctypes.addressof(self.cells)
        self._pointers = (ctypes.c_uint64 * count)(*range(start, start + _CELL * count, _CELL))
        self.table = ctypes.addressof(self._pointers)


class CudaProgram:
    """A generated kernel that is loaded."""

    discard: Callable[[], object]
    """Hands the program's CUDA module to the next `Gpu.sweep`, as collecting the program does."""
    private_bytes = 0

    def __init__(self, gpu: Gpu, binary: Binary, abi: ir.Abi) -> None:
        compiled = _unpack(binary, abi)
        self._function = _load(gpu, self, abi, compiled, codegen.entry_name(abi))
        self._shared_bytes, self.private_bytes = compiled.shared_bytes, compiled.private_bytes
        self._shapes = LaunchShapes(abi, gpu.processors, compiled.items_per_thread)
        layout = struct.Struct(f"<{3 + len(abi.slots)}Q{struct.calcsize(abi.params_format)}s")
        self._pack = layout.pack_into
        self.nbytes = layout.size

    def launch(self, stream: int, arguments: ArgumentTable, grid: Shape, buffers: Sequence[int], params: bytes) -> None:
        """Queue the kernel on a stream. It needs the context to be current, and raises CuPy's errors."""
        for (at_x, at_y, at_z), (x, y, z, across, down, deep) in self._shapes[grid]:
            self._pack(arguments.cells, 0, at_x, at_y, at_z, *buffers, params)
            driver.launchKernel(
                self._function, x, y, z, across, down, deep, self._shared_bytes, stream, arguments.table, 0
            )


class CudaNativeProgram(CudaProgram):
    """A hand-written kernel that is loaded. Its arrays are pointers to their first elements."""

    def __init__(self, gpu: Gpu, binary: Binary, kernel: NativeKernel) -> None:
        compiled = _unpack(binary, kernel.abi)._replace(shared_bytes=kernel.shared_bytes)
        self._function = _load(gpu, self, kernel.abi, compiled, compiled.symbol or kernel.entry)
        self._shared_bytes = kernel.shared_bytes
        most_threads = gpu.call(
            "describe a kernel", driver.funcGetAttribute, driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self._function
        )
        self._shapes = NativeLaunchShapes(kernel.abi, gpu.processors, most_threads)
        self._arrays = [position for position, parameter in enumerate(kernel.parameters) if parameter.is_array]
        self.nbytes = _CELL * len(kernel.parameters)
        self._pack = struct.Struct(f"{self.nbytes}s").pack_into

    def launch(self, stream: int, arguments: ArgumentTable, grid: Shape, buffers: Sequence[int], params: bytes) -> None:
        ((_, sizes),) = self._shapes[grid]
        cells = arguments.cells
        self._pack(cells, 0, params)
        for position, address in zip(self._arrays, buffers, strict=True):
            cells[position] += address
        driver.launchKernel(self._function, *sizes, self._shared_bytes, stream, arguments.table, 0)


def _unpack(binary: Binary, abi: ir.Abi) -> CudaBinary:
    try:
        return CudaBinary.unpack(binary.code)
    except (ValueError, TypeError):
        raise _load_error(abi, "the compiled code is damaged") from None


def _load(gpu: Gpu, owner: CudaProgram, abi: ir.Abi, compiled: CudaBinary, symbol: str) -> int:
    """Load the code, and return its function, which stays loaded while its owner lives."""

    def load() -> int:
        module = driver.moduleLoadData(compiled.code)
        steps = [(driver.moduleUnload, module)]
        owner.discard = discard = weakref.finalize(owner, gpu.discarded.extend, steps)
        discard.atexit = False
        if compiled.private_bytes:
            gpu.stacks.expect(compiled.private_bytes)
            steps.append((gpu.stacks.shrink, 0))
        function: int = driver.moduleGetFunction(module, symbol)
        if compiled.shared_bytes:
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            try:
                driver.funcSetAttribute(function, attribute, compiled.shared_bytes)
            except CUDA_ERRORS as error:
                raise (error if is_sticky(error) else _shared_limit_error(abi, compiled.shared_bytes)) from None
        return function

    gpu.sweep()
    try:
        with gpu.capture_lock:
            return int(gpu.in_context(load))
    except CUDA_ERRORS as error:
        ours = translate_error(error, f"load {abi.name!r}")
        raise (
            _load_error(abi, str(error), _LOAD_HINTS.get(status_of(error))) if ours.code == "cuda-failed" else ours
        ) from None


def _shared_limit_error(abi: ir.Abi, nbytes: int) -> ab.Error:
    message = f"{abi.name!r} declares so much shared memory that the device has no room for {nbytes:,} more"
    return ab.UnsupportedError(message, code="shared-limit", hint="see device.limits.shared_bytes")


def _load_error(abi: ir.Abi, said: str, hint: str | None = None) -> ab.Error:
    return ab.CompileError(f"the CUDA driver could not load {abi.name!r}", code="cuda-refused", note=said, hint=hint)
