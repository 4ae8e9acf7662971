"""Loaded kernels, and the memory through which a launch hands them their arguments."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Sequence

from cupy.cuda import driver

import anabranch as ab
from anabranch.spi import Binary, NativeKernel, codegen, ir
from anabranch_cuda.binary import Image
from anabranch_cuda.driver.error_translation import CUDA_ERRORS, is_sticky, our_error, status_of
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.launch_shapes import NativePieces, Pieces, Shape

_CELL = 8
_NEWER_NVRTC = "an NVRTC that knows this GPU needs no compiler in the driver: upgrade the nvidia-cuda-nvrtc package"
_LOAD_HINTS = {
    221: f"reinstall NVIDIA's driver, whose PTX compiler is missing; {_NEWER_NVRTC}",
    222: "update NVIDIA's driver, which is older than the installed NVRTC",
    223: f"unset CUDA_DISABLE_PTX_JIT; {_NEWER_NVRTC}",
}
"""By status: the ways in which the driver's own compiler fails to start."""


class Arguments:
    """Cells of 8 bytes, and the table of their addresses that a launch takes. One thread uses it at a time.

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


class Program:
    """A generated kernel. `launch` needs the context to be current, and raises CuPy's errors."""

    discard: Callable[[], object]
    """Hands its module to the GPU's next sweep, as collecting it does."""
    private_bytes = 0

    def __init__(self, gpu: Gpu, binary: Binary, abi: ir.Abi) -> None:
        image = _image(binary, abi)
        self._function = _load(gpu, self, abi, image, codegen.entry_name(abi))
        self._shared_bytes, self.private_bytes = image.shared_bytes, image.private_bytes
        self._pieces = Pieces(abi, gpu.processors, image.items_per_thread)
        layout = struct.Struct(f"<{3 + len(abi.slots)}Q{struct.calcsize(abi.params_format)}s")
        self._pack = layout.pack_into
        self.nbytes = layout.size

    def launch(self, stream: int, arguments: Arguments, grid: Shape, buffers: Sequence[int], params: bytes) -> None:
        for (at_x, at_y, at_z), (x, y, z, across, down, deep) in self._pieces[grid]:
            self._pack(arguments.cells, 0, at_x, at_y, at_z, *buffers, params)
            driver.launchKernel(
                self._function, x, y, z, across, down, deep, self._shared_bytes, stream, arguments.table, 0
            )


class NativeProgram(Program):
    """A hand-written kernel, whose arrays are pointers to their first elements."""

    def __init__(self, gpu: Gpu, binary: Binary, kernel: NativeKernel) -> None:
        image = _image(binary, kernel.abi)._replace(shared_bytes=kernel.shared_bytes)
        self._function = _load(gpu, self, kernel.abi, image, image.symbol or kernel.entry)
        self._shared_bytes = kernel.shared_bytes
        most_threads = gpu.call(
            "describe a kernel", driver.funcGetAttribute, driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self._function
        )
        self._pieces = NativePieces(kernel.abi, gpu.processors, most_threads)
        self._arrays = [position for position, parameter in enumerate(kernel.parameters) if parameter.is_array]
        self.nbytes = _CELL * len(kernel.parameters)
        self._pack = struct.Struct(f"{self.nbytes}s").pack_into

    def launch(self, stream: int, arguments: Arguments, grid: Shape, buffers: Sequence[int], params: bytes) -> None:
        ((_, sizes),) = self._pieces[grid]
        cells = arguments.cells
        self._pack(cells, 0, params)
        for position, address in zip(self._arrays, buffers, strict=True):
            cells[position] += address
        driver.launchKernel(self._function, *sizes, self._shared_bytes, stream, arguments.table, 0)


def _image(binary: Binary, abi: ir.Abi) -> Image:
    try:
        return Image.unpack(binary.code)
    except (ValueError, TypeError):
        raise _refusal(abi, "the compiled code is damaged") from None


def _load(gpu: Gpu, owner: Program, abi: ir.Abi, image: Image, symbol: str) -> int:
    """The function, which stays loaded while its owner lives."""

    def load() -> int:
        module = driver.moduleLoadData(image.code)
        steps = [(driver.moduleUnload, module)]
        owner.discard = discard = weakref.finalize(owner, gpu.discarded.extend, steps)
        discard.atexit = False
        if image.private_bytes:
            gpu.stacks.expect(image.private_bytes)
            steps.append((gpu.stacks.shrink, 0))
        function: int = driver.moduleGetFunction(module, symbol)
        if image.shared_bytes:
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            try:
                driver.funcSetAttribute(function, attribute, image.shared_bytes)
            except CUDA_ERRORS as error:
                raise (error if is_sticky(error) else _too_much_shared(abi, image)) from None
        return function

    gpu.sweep()
    try:
        with gpu.capture_lock:
            return int(gpu.bound(load))
    except CUDA_ERRORS as error:
        ours = our_error(error, f"load {abi.name!r}")
        raise (
            _refusal(abi, str(error), _LOAD_HINTS.get(status_of(error))) if ours.code == "cuda-failed" else ours
        ) from None


def _too_much_shared(abi: ir.Abi, image: Image) -> ab.Error:
    message = f"{abi.name!r} declares so much shared memory that the device has no room for {image.shared_bytes:,} more"
    return ab.UnsupportedError(message, code="shared-limit", hint="see device.limits.shared_bytes")


def _refusal(abi: ir.Abi, said: str, hint: str | None = None) -> ab.Error:
    return ab.CompileError(f"the CUDA driver could not load {abi.name!r}", code="cuda-refused", note=said, hint=hint)
