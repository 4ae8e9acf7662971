"""The threads' stacks, in which private arrays lie.

At a launch the driver grows the stack of every thread that the GPU can hold, whatever the grid, and never shrinks it:
64 KiB for each of the 270,336 threads of an H100 is 17.7 GB.
"""

from __future__ import annotations

import contextlib

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import ir
from anabranch_cuda.driver.error_translation import CUDA_ERRORS

_FIRST_BYTES = 1024
"""The stack that a thread starts with."""


def private_bytes(kernel: ir.Kernel) -> int:
    """The size of an item's private arrays, or zero if they need no larger stack."""
    nbytes = sum(each.size * each.element.nbytes for each in kernel.memories if each.space is ir.Space.PRIVATE)
    return nbytes if nbytes > _FIRST_BYTES else 0


class Stacks:
    """Of one GPU. `expect` and `shrink` need its context to be current, and raise CuPy's errors."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._before = self._largest = 0

    def expect(self, nbytes: int) -> None:
        """A kernel with that much private memory is being loaded."""
        if not self._largest:
            self._before = runtime.deviceGetLimit(runtime.cudaLimitStackSize)
        self._largest = max(self._largest, nbytes)

    def shrink(self, _handle: int) -> None:
        """Give back what our kernels made the driver reserve. It may wait for the whole device."""
        # Spilled registers add a little. A far larger stack is one that another library has asked for.
        if self._largest and self._before < runtime.deviceGetLimit(runtime.cudaLimitStackSize) <= 2 * self._largest:
            runtime.deviceSetLimit(runtime.cudaLimitStackSize, self._before)

    def explained(self, error: ab.Error, nbytes: int) -> ab.Error:
        """The error of a launch whose private arrays take that much."""
        if nbytes and isinstance(error, ab.OutOfMemoryError):
            with contextlib.suppress(*CUDA_ERRORS):
                gpu = runtime.getDeviceProperties(self._index)
                total = nbytes * gpu["multiProcessorCount"] * gpu["maxThreadsPerMultiProcessor"]
                error.hint = (
                    f"{nbytes:,} bytes of private arrays for each thread that the GPU can hold take {total:,} bytes: "
                    "make them smaller, pass an array with a row for each item, or free memory on the GPU"
                )
        return error
