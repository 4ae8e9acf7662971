"""The driver of the open cpu device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from anabranch.spi import (
    AddressedDriver,
    Binary,
    CopyCommand,
    GraphDriver,
    InterprocessDriver,
    LaunchCommand,
    Queue,
    QueueOptions,
    SharedEvent,
    TiledStage,
    TilingDriver,
    UnloadingDriver,
    ir,
)
from anabranch_cpu import native, system
from anabranch_cpu.image import Image
from anabranch_cpu.interprocess import CpuSharedEvent, Segment
from anabranch_cpu.memory import Allocator, Block
from anabranch_cpu.programs import CpuProgram, Graph, Kernel, Tiled, own_kernels
from anabranch_cpu.queues import CpuQueue
from anabranch_cpu.thread_pool import ThreadPool

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class CpuDriver(AddressedDriver, GraphDriver, InterprocessDriver, TilingDriver, UnloadingDriver):
    """Owns the device's memory and its threads, and makes its queues and programs. A buffer is its address."""

    dlpack_device = (1, 0)

    def __init__(self, threads: int) -> None:
        self.threads, self.cache_bytes = threads, system.cache_bytes()
        self._memory = Allocator(system.memory_capacity())
        self._pool = ThreadPool(threads, self._memory)

    def allocate(self, nbytes: int) -> int:
        return self._memory.allocate(nbytes)

    def free(self, buffer: int) -> None:
        self._memory.free(buffer)

    def address(self, buffer: int) -> int:
        return buffer

    def borrow(self, address: int, nbytes: int) -> int:
        return address

    def load(self, binary: Binary, abi: ir.Abi) -> Kernel:
        image = Image.unpack(binary.code)
        kernel = Kernel(image, abi.group)
        self._pool.reserve_scratch(image.scratch_bytes)
        return kernel

    def unload(self, program: CpuProgram) -> None:
        program.unload()

    def queue(self, options: QueueOptions) -> CpuQueue:
        return CpuQueue(self._pool)

    def close(self) -> None:
        self._pool.close()

    def graph(self, commands: Sequence[LaunchCommand | CopyCommand]) -> Graph:
        return Graph(commands)

    def replay(self, queue: Queue, graph: Graph, times: int) -> None:
        assert isinstance(queue, CpuQueue)
        queue.launch(graph, (min(times, native.FOREVER),), (queue.address, graph.first), b"")

    def estimate(self, program: CpuProgram | None, grid: tuple[int, ...], params: bytes) -> float:
        return (program or own_kernels().copy).bound(grid, params) / 1e9

    def granule(self, program: Kernel) -> int:
        return program.granule

    def tiled(
        self, stages: Sequence[TiledStage], tasks: Sequence[NDArray[np.int64]], scratch_bytes: int, seconds: float
    ) -> Tiled:
        program = Tiled(stages, tasks, scratch_bytes, seconds)
        self._pool.reserve_scratch(program.scratch_bytes)
        return program

    def allocate_shared(self, nbytes: int) -> int:
        return self._memory.allocate(nbytes, _shared_block)

    def export_buffer(self, buffer: int) -> bytes:
        segment = self._memory.owner(buffer)
        assert isinstance(segment, Segment)
        return segment.handle

    def open_buffer(self, handle: bytes) -> tuple[int, int]:
        segment = Segment.open("array", handle)
        self._memory.adopt(segment.address, segment)
        return segment.address, segment.nbytes

    def shared_event(self) -> SharedEvent:
        return CpuSharedEvent.create()

    def open_event(self, handle: bytes) -> SharedEvent:
        return CpuSharedEvent(Segment.open("event", handle))


def _shared_block(nbytes: int) -> Block:
    segment = Segment.create("array", nbytes)
    return segment.address, segment
