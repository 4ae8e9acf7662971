"""A device's driver, called directly, within the rules that the core keeps."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import anabranch as ab
from anabranch import spi
from anabranch_conformance.internals import driver_of

Bytes = NDArray[np.uint8]
PATIENCE = 25.0
_BUSY_BYTES, _BUSY_COPIES = 2 << 20, 12


def noise(nbytes: int, seed: int = 0) -> Bytes:
    """Never zero, so that a byte which was not copied shows."""
    return np.random.default_rng(seed).integers(1, 256, nbytes, np.uint8)


def reach(mark: spi.Mark, step: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE
    while not mark.wait(step):
        assert time.monotonic() < deadline, f"a mark was not reached in {PATIENCE:g} s of calls to wait({step})"


class BareDriver:
    def __init__(self, device: ab.Device) -> None:
        self.driver = driver_of(device)
        self.unit = 1 if "small-ints" in device.capabilities else 4
        """Offsets and sizes are multiples of the device's smallest element."""
        self._queues: list[spi.Queue] = []
        self._buffers: list[spi.Buffer] = []
        self._host_memory: list[Bytes] = []
        self.first = self.queue()

    def queue(self, **options: Any) -> spi.Queue:
        self._queues.append(self.driver.queue(spi.QueueOptions(**options)))
        return self._queues[-1]

    def allocate(self, nbytes: int) -> spi.Buffer:
        self._buffers.append(self.driver.allocate(nbytes))
        return self._buffers[-1]

    def holding(self, data: Bytes) -> spi.Buffer:
        buffer = self.allocate(data.size)
        self.write(self.first, buffer, 0, data)
        self.finish(self.first)
        return buffer

    def write(self, queue: spi.Queue, buffer: spi.Buffer, at: int, data: Bytes) -> None:
        self._host_memory.append(data := data.copy())
        queue.write(buffer, at, data.data.toreadonly())

    def read(self, queue: spi.Queue, buffer: spi.Buffer, at: int, nbytes: int) -> Bytes:
        """The result is filled once a later mark is reached."""
        self._host_memory.append(into := np.zeros(nbytes, np.uint8))
        queue.read(buffer, at, into.data)
        return into

    def contents(self, buffer: spi.Buffer, nbytes: int, at: int = 0) -> Bytes:
        found = self.read(self.first, buffer, at, nbytes)
        self.finish(self.first)
        return found

    def keep_busy(self, queue: spi.Queue) -> None:
        """Queues enough work that whatever fails to wait for it is likely to overtake it."""
        scratch = self.allocate(2 * _BUSY_BYTES)
        for _ in range(_BUSY_COPIES):
            queue.copy(scratch, 0, scratch, _BUSY_BYTES, _BUSY_BYTES)

    def finish(self, queue: spi.Queue) -> None:
        reach(queue.mark(spi.MarkOptions()))

    def close_queue(self, queue: spi.Queue) -> None:
        self.finish(queue)
        self._queues.remove(queue)
        queue.close()

    def free_all(self) -> None:
        for queue in self._queues:
            self.finish(queue)
        self._host_memory.clear()
        while self._buffers:
            self.driver.free(self._buffers.pop())

    def close(self) -> None:
        self.free_all()
        for queue in list(self._queues):
            self.close_queue(queue)
