"""Loaded kernels, and the memory through which a launch hands them their arguments."""

from __future__ import annotations

import ctypes
import operator
import struct
import weakref
from collections.abc import Callable, Sequence

from cupy.cuda import driver

import anabranch as ab
from anabranch.spi import Binary, NativeKernel, ir
from anabranch_cuda.binary import CudaBinary, Entry
from anabranch_cuda.driver.choices import Choices, Function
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
        functions = [
            Function(
                handle, LaunchShapes(abi, gpu.processors, entry.items_per_thread, bool(entry.masks)), entry.shared_bytes
            )
            for handle, entry in zip(_load(gpu, self, abi, compiled), compiled.entries, strict=True)
        ]
        self._choices = Choices(compiled, abi, functions)
        self._masks, self.private_bytes = compiled.entries[0].masks, compiled.private_bytes
        self._mirrors = gpu.mirrors if compiled.has_faults else None
        layout = struct.Struct(f"<{4 + len(abi.slots)}Q{struct.calcsize(abi.params_format)}s")
        self._pack = layout.pack_into
        self.nbytes = layout.size

    def launch(self, stream: int, arguments: ArgumentTable, grid: Shape, buffers: Sequence[int], params: bytes) -> None:
        """Queue the kernel on a stream. It needs the context to be current, and raises CuPy's errors."""
        shifts, function, if_aligned = self._choices[self._choices.key(params)]
        report = 0 if self._mirrors is None else self._mirrors.get(buffers[-1], buffers[-1])
        if shifts:
            buffers = list(map(operator.add, buffers, shifts))
        if if_aligned and not any(map(operator.and_, buffers, self._masks)):
            function = if_aligned
        handle, shapes, shared_bytes = function
        for (at_x, at_y, at_z), (x, y, z, across, down, deep) in shapes[grid]:
            self._pack(arguments.cells, 0, at_x, at_y, at_z, report, *buffers, params)
            driver.launchKernel(handle, x, y, z, across, down, deep, shared_bytes, stream, arguments.table, 0)


class CudaNativeProgram(CudaProgram):
    """A hand-written kernel that is loaded. Its arrays are pointers to their first elements."""

    def __init__(self, gpu: Gpu, binary: Binary, kernel: NativeKernel) -> None:
        compiled = _unpack(binary, kernel.abi)
        entries = [entry._replace(shared_bytes=kernel.shared_bytes) for entry in compiled.entries]
        (self._function,) = _load(gpu, self, kernel.abi, compiled._replace(entries=entries))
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


def _load(gpu: Gpu, owner: CudaProgram, abi: ir.Abi, compiled: CudaBinary) -> list[int]:
    """Load the code, and return the function of each entry, which stays loaded while its owner lives."""

    def load() -> list[int]:
        module = driver.moduleLoadData(compiled.code)
        steps = [(driver.moduleUnload, module)]
        owner.discard = discard = weakref.finalize(owner, gpu.discarded.extend, steps)
        discard.atexit = False
        if compiled.private_bytes:
            gpu.stacks.expect(compiled.private_bytes)
            steps.append((gpu.stacks.shrink, 0))
        return [function_of(module, entry) for entry in compiled.entries]

    def function_of(module: int, entry: Entry) -> int:
        function: int = driver.moduleGetFunction(module, entry.symbol)
        if entry.shared_bytes:
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            try:
                driver.funcSetAttribute(function, attribute, entry.shared_bytes)
            except CUDA_ERRORS as error:
                raise (error if is_sticky(error) else _shared_limit_error(abi, entry.shared_bytes)) from None
        return function

    gpu.sweep()
    try:
        with gpu.capture_lock:
            return list(gpu.in_context(load))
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
