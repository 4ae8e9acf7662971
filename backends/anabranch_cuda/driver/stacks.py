"""The threads' stacks, in which private arrays lie.

At a launch the driver grows the stack of every thread that the GPU can hold, whatever the grid, and never shrinks it:
64 KiB for each of the 270,336 threads of an H100 is 17.7 GB.
"""

from __future__ import annotations

import contextlib

from cupy.cuda import runtime

import anabranch as ab
from anabranch_cuda.driver.error_translation import CUDA_ERRORS


class ThreadStacks:
    """Tracks how far our kernels have grown one GPU's stacks, so that the memory can be given back.

    `expect` and `shrink` need the context to be current, and raise CuPy's errors.
    """

    def __init__(self, index: int) -> None:
        self._index = index
        self._before = self._largest = 0

    def expect(self, nbytes: int) -> None:
        """Note that a kernel with that much private memory is being loaded."""
        if not self._largest:
            self._before = runtime.deviceGetLimit(runtime.cudaLimitStackSize)
        self._largest = max(self._largest, nbytes)

    def shrink(self, _handle: int) -> None:
        """Give back what our kernels made the driver reserve. It may wait for the whole device."""
        # Spilled registers add a little. A far larger stack is one that another library has asked for.
        if self._largest and self._before < runtime.deviceGetLimit(runtime.cudaLimitStackSize) <= 2 * self._largest:
            runtime.deviceSetLimit(runtime.cudaLimitStackSize, self._before)

    def with_hint(self, error: ab.Error, nbytes: int) -> ab.Error:
        """A launch's error, with a hint if its `nbytes` of private arrays may be why memory ran out."""
        if nbytes and isinstance(error, ab.OutOfMemoryError):
            with contextlib.suppress(*CUDA_ERRORS):
                gpu = runtime.getDeviceProperties(self._index)
                total = nbytes * gpu["multiProcessorCount"] * gpu["maxThreadsPerMultiProcessor"]
                error.hint = (
                    f"{nbytes:,} bytes of private arrays for each thread that the GPU can hold take {total:,} bytes: "
                    "make them smaller, pass an array with a row for each item, or free memory on the GPU"
                )
        return error
