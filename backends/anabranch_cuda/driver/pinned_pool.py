"""Pinned host memory. Making it is slow and freeing it waits for the whole device, so blocks are kept for reuse."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections import deque

import numpy as np
from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cuda.driver.gpu import Gpu

_SMALLEST = 4096
_MOST_CACHED = 512 << 20


class PinnedPool:
    """A cache of one device's pinned blocks, by size. There are four sizes for each power of two."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._lock = interrupt_safe(threading.RLock())
        self._returned: deque[tuple[int, int]] = deque()
        """The size and address of each block whose last view has been collected."""
        self._bins: dict[int, list[int]] = {}
        self._cached = 0

    def take(self, nbytes: int) -> memoryview:
        """Pinned bytes, whose block returns to the pool when the last view of them is collected."""
        size = max(nbytes + -nbytes % (1 << max(nbytes.bit_length() - 3, 0)), _SMALLEST)
        with self._lock:
            self._collect()
            address = self._pop(size) if self._bins.get(size) else None
        if address is None:
            address = self._allocate(size)
        block = np.asarray(_PinnedBlock(address, nbytes))
        weakref.finalize(block.base, self._returned.append, (size, address)).atexit = False
        return block.data

    def _collect(self) -> None:
        """Move the returned blocks into their bins."""
        while self._returned:
            size, address = self._returned.popleft()
            self._bins.setdefault(size, []).append(address)
            self._cached += size

    def _pop(self, size: int) -> int:
        self._cached -= size
        return self._bins[size].pop()

    def _allocate(self, size: int) -> int:
        action = f"pin {size:,} bytes of host memory"
        if size >= 1 << 8 * ctypes.sizeof(ctypes.c_size_t):
            raise ab.OutOfMemoryError(f"CUDA could not {action}", code="cuda-memory")
        try:
            return int(self._gpu.call(action, runtime.hostAlloc, size, runtime.hostAllocPortable))
        except ab.OutOfMemoryError:
            self.trim(0)
            return int(self._gpu.call(action, runtime.hostAlloc, size, runtime.hostAllocPortable))

    def trim(self, allowed: int = _MOST_CACHED) -> None:
        """Free cached blocks, the largest first, down to `allowed` bytes. It may wait for the whole device."""
        leaving = []
        with self._lock:
            self._collect()
            for size in sorted(self._bins, reverse=True):
                while self._bins[size] and self._cached > allowed:
                    leaving.append(self._pop(size))
        for address in leaving:
            self._gpu.free(runtime.freeHost, address)


class _PinnedBlock:
    """The base of a NumPy array over a block, whose collection shows that no view is left."""

    def __init__(self, address: int, nbytes: int) -> None:
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": (nbytes,), "typestr": "|u1"}
