"""Copies between the host and the device.

CUDA makes a copy of ordinary memory wait for the stream inside the call, where no timeout or Ctrl-C can reach it and
other threads' work is held up. So such a copy goes through pinned memory, and a read is completed when a mark is seen.
The core bounds how much is staged, and lets the stream empty before a large copy, which then needs no staging.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections import deque
from typing import NamedTuple

import numpy as np
from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.marks import EventMark, PooledEvent
from anabranch_cuda.driver.pinned_pool import PinnedPool

_INLINE_BYTES = 64 << 10
"""CUDA takes a write up to this size at once, from any memory."""
_LARGEST_STAGED = 64 << 20
"""A larger copy is staged only if its stream is busy."""
_IDLE_SECONDS = 0.01
"""An idle stream reaches a mark within this time."""


class _StagedCopy(NamedTuple):
    """An unfinished copy. `into` is where a read's bytes are to go."""

    end: PooledEvent
    block: memoryview
    into: memoryview | None


class StagedCopies:
    """Queues one device's copies to and from the host, and completes those that went through pinned memory.

    All streams share it, since a mark also stands for the reads on the streams that its own has waited for.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.pinned = PinnedPool(gpu)
        self._lock = interrupt_safe(threading.RLock())
        self._staged: dict[int, deque[_StagedCopy]] = {}
        """The unfinished copies of each stream, in order."""

    def is_pageable(self, host: memoryview) -> bool:
        """Whether the memory is ordinary, and not pinned."""
        attributes = self._gpu.call("look up host memory", runtime.pointerGetAttributes, address_of(host))
        return bool(attributes.type != runtime.memoryTypeHost)

    def write(self, stream: int, address: int, data: memoryview) -> None:
        """Queue a copy from the host to a device address."""
        block = None if data.nbytes <= _INLINE_BYTES else self._stage(stream, data)
        if block is not None:
            ctypes.memmove(address_of(block), address_of(data), data.nbytes)
        source = address_of(data if block is None else block)
        self._gpu.call(
            "copy to the device", runtime.memcpyAsync, address, source, data.nbytes, runtime.memcpyDefault, stream
        )
        if block is not None:
            self._add(stream, block, None)

    def read(self, stream: int, address: int, into: memoryview) -> None:
        """Queue a copy from a device address to the host. A staged one is complete only after `deliver`."""
        block = self._stage(stream, into)
        target = address_of(into if block is None else block)
        self._gpu.call(
            "copy from the device", runtime.memcpyAsync, target, address, into.nbytes, runtime.memcpyDefault, stream
        )
        if block is not None:
            self._add(stream, block, into)

    def deliver(self) -> None:
        """Complete the copies that the device has finished. An entry stays until then, so no waiter returns early."""
        if not self._staged:
            return
        finished = []  # Dropped after the lock, since the owner of the host memory may have a finaliser.
        with self._lock:
            for stream, copies in list(self._staged.items()):
                while copies and copies[0].end.is_complete():
                    _, block, into = copies[0]
                    if into is not None:
                        ctypes.memmove(address_of(into), address_of(block), into.nbytes)
                    finished.append(copies.popleft())
                if not copies:
                    del self._staged[stream]

    def _stage(self, stream: int, host: memoryview) -> memoryview | None:
        """Pinned memory to stand in for `host`, or None if a copy can now use `host` itself."""
        if not self.is_pageable(host) or (
            host.nbytes > _LARGEST_STAGED and self._wait_until_idle(stream, _IDLE_SECONDS)
        ):
            return None
        try:
            return self.pinned.take(host.nbytes)
        except ab.OutOfMemoryError:
            self._wait_until_idle(stream, math.inf)
            return None

    def _wait_until_idle(self, stream: int, seconds: float) -> bool:
        """Whether the stream empties in that time. A copy of ordinary memory then blocks only while the bytes move."""
        return EventMark(self._gpu, self.deliver, stream, timing=False, blocking=False).wait(seconds)

    def _add(self, stream: int, block: memoryview, into: memoryview | None) -> None:
        staged = _StagedCopy(PooledEvent(self._gpu, stream), block, into)
        with self._lock:
            self._staged.setdefault(stream, deque()).append(staged)


def address_of(host: memoryview) -> int:
    """The address of the first byte."""
    return int(np.frombuffer(host, np.uint8).__array_interface__["data"][0])
