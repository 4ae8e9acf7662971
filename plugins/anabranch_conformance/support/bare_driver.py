"""Calls a device's driver with no core in between, while keeping the promises that the core makes to it."""

from __future__ import annotations

import struct
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import anabranch as ab
from anabranch import spi
from anabranch.spi import codegen, ir
from anabranch_conformance.support.internals import backend_of, driver_of, target_of

Bytes = NDArray[np.uint8]
TIMEOUT = 25.0
"""The seconds after which a wait that should be short counts as a failure."""
_BUSY_BYTES, _BUSY_COPIES = 2 << 20, 12


def random_bytes(nbytes: int, seed: int = 0) -> Bytes:
    """Returns seeded bytes that are never zero, so that a byte which was not copied shows."""
    return np.random.default_rng(seed).integers(1, 256, nbytes, np.uint8)


def wait_for(mark: spi.Mark, step: float = 0.05, timeout: float = TIMEOUT) -> None:
    """Waits for a mark, `step` seconds at a time, and fails the rule after `timeout`."""
    deadline = time.monotonic() + timeout
    while not mark.wait(step):
        assert time.monotonic() < deadline, f"a mark was not reached in {timeout:g} s of calls to wait({step})"


def builder(target: spi.Target, name: str, **options: Any) -> ir.KernelBuilder:
    """Returns a builder for a kernel of one axis, with the type of index that the core would choose."""
    index_type = ir.Type.I64 if "int64" in target.capabilities else ir.Type.I32
    return ir.KernelBuilder(name, 1, index_type=index_type, **options)


def affine_kernel(target: spi.Target, factor: int, name: str = "affine") -> ir.Kernel:
    """Returns the kernel `data[i] = data[i] * factor + term` on uint32, where `term` is a field.

    Two such launches do not commute.
    """
    b = builder(target, name)
    data, term = b.buffer("data", ir.Type.U32), b.field("term", ir.Type.U32)
    b.store(data, b.index[0], b.add(b.mul(b.load(data, b.index[0]), factor), term))
    return b.finish()


class LoadedProgram(NamedTuple):
    """A driver's program, and what is needed to launch it."""

    program: spi.Program
    abi: ir.Abi

    def command(self, items: int, buffers: Sequence[spi.Buffer], *fields: float) -> spi.LaunchCommand:
        """Returns a launch of `items` items, with its parameters packed."""
        params = struct.pack(self.abi.params_format, items, *fields)
        return spi.LaunchCommand(self.program, (items,), tuple(buffers), params)


class BareDriver:
    """A device's driver, with the queues, buffers and programs that a rule has made. `close` frees them all."""

    def __init__(self, device: ab.Device) -> None:
        self.driver = driver_of(device)
        self.backend, self.target = backend_of(device), target_of(device)
        self.timeout = TIMEOUT
        self.unit = 1 if "small-ints" in device.capabilities else 4
        """The size of the device's smallest element. Offsets and sizes are multiples of it."""
        self._queues: list[spi.Queue] = []
        self._buffers: list[spi.Buffer] = []
        self._host_memory: list[Bytes] = []
        self._lock = threading.Lock()
        self._programs: list[LoadedProgram] = []
        self.first = self.queue()

    def queue(self, **options: Any) -> spi.Queue:
        self._queues.append(queue := self.driver.queue(spi.QueueOptions(**options)))
        return queue

    def allocate(self, nbytes: int) -> spi.Buffer:
        self._buffers.append(buffer := self.driver.allocate(nbytes))
        return buffer

    def free(self, buffer: spi.Buffer) -> None:
        with self._lock:
            del self._buffers[[each is buffer for each in self._buffers].index(True)]
        self.driver.free(buffer)

    def compile(self, kernel: ir.Kernel) -> spi.Binary:
        """Compiles a kernel, with no cache in between."""
        return self.backend.compile(codegen.prepare(kernel, self.target), self.target)

    def load(self, kernel: ir.Kernel, binary: spi.Binary | None = None) -> LoadedProgram:
        loaded = LoadedProgram(self.driver.load(binary or self.compile(kernel), kernel.abi), kernel.abi)
        self._programs.append(loaded)
        return loaded

    def unload(self, loaded: LoadedProgram) -> None:
        self._programs[:] = [each for each in self._programs if each is not loaded]
        if isinstance(self.driver, spi.UnloadingDriver):
            self.driver.unload(loaded.program)

    def apply(self, affine: LoadedProgram, start: int = 1, term: int = 0) -> int:
        """Launches an `affine_kernel` on one number, and returns the result."""
        buffer = self.buffer_with(np.array([start], np.uint32).view(np.uint8))
        self.first.launch(*affine.command(1, [buffer], term))
        return int(self.contents(buffer, 4).view(np.uint32)[0])

    def buffer_with(self, data: Bytes) -> spi.Buffer:
        """Returns a new buffer that holds `data`."""
        buffer = self.allocate(data.size)
        self.write(self.first, buffer, 0, data)
        self.finish(self.first)
        return buffer

    def write(self, queue: spi.Queue, buffer: spi.Buffer, at: int, data: Bytes) -> None:
        """Queues a write of a copy of `data`, which is kept alive for the driver."""
        self._host_memory.append(data := data.copy())
        queue.write(buffer, at, data.data.toreadonly())

    def read(self, queue: spi.Queue, buffer: spi.Buffer, at: int, nbytes: int) -> Bytes:
        """Queues a read, and returns an array that is filled once a later mark is reached."""
        self._host_memory.append(into := np.zeros(nbytes, np.uint8))
        queue.read(buffer, at, into.data)
        return into

    def contents(self, buffer: spi.Buffer, nbytes: int, at: int = 0) -> Bytes:
        """Reads from a buffer on the first queue, and waits for the bytes."""
        found = self.read(self.first, buffer, at, nbytes)
        self.finish(self.first)
        return found

    def keep_busy(self, queue: spi.Queue) -> None:
        """Queues enough work that whatever fails to wait for it is likely to overtake it."""
        scratch = self.allocate(2 * _BUSY_BYTES)
        for _ in range(_BUSY_COPIES):
            queue.copy(scratch, 0, scratch, _BUSY_BYTES, _BUSY_BYTES)

    def finish(self, queue: spi.Queue) -> None:
        """Waits for all the work in a queue."""
        wait_for(queue.mark(spi.MarkOptions()), timeout=self.timeout)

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
        for loaded in list(self._programs):
            self.unload(loaded)
        for queue in list(self._queues):
            self.close_queue(queue)
