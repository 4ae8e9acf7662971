"""The `Driver` of cuda, which hands each extension's work to the module for it."""

from __future__ import annotations

from collections.abc import Sequence

from cupy.cuda import driver, runtime

import anabranch as ab
from anabranch.spi import (
    AddressedDriver,
    Binary,
    CopyCommand,
    ExternalStreamDriver,
    GraphDriver,
    InterprocessDriver,
    LaunchCommand,
    Mark,
    MirroringDriver,
    NativeDriver,
    NativeKernel,
    PinningDriver,
    Queue,
    QueueOptions,
    SharedEvent,
    UnloadingDriver,
    ir,
)
from anabranch_cuda.driver.consumers import ConsumerMarks
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.graphs import CudaGraph
from anabranch_cuda.driver.interprocess import SharedResources
from anabranch_cuda.driver.programs import CudaNativeProgram, CudaProgram
from anabranch_cuda.driver.queues import CudaQueue, new_stream
from anabranch_cuda.driver.staging import StagedCopies, address_of

_DLPACK_CUDA = 2
_UNREGISTERED = 0
"""The type of host memory that CUDA does not know, which on some machines has a device pointer all the same."""
_SMALL_PINNED = 1 << 20
"""The core pins small blocks for itself at moments when it must not wait for the device."""


class CudaDriver(
    AddressedDriver,
    ExternalStreamDriver,
    GraphDriver,
    InterprocessDriver,
    MirroringDriver,
    NativeDriver,
    PinningDriver,
    UnloadingDriver,
):
    """An open GPU. Its buffers are device addresses."""

    def __init__(self, index: int) -> None:
        self.dlpack_device = (_DLPACK_CUDA, index)
        self._gpu = Gpu(index)
        self._staging = StagedCopies(self._gpu)
        self._shared = SharedResources(self._gpu, self._staging.deliver)
        self._consumers = ConsumerMarks(self._gpu, self._staging.deliver)
        self._mirrors: dict[int, memoryview] = {}

    def allocate(self, nbytes: int) -> int:
        return self._gpu.allocate(nbytes)

    def allocate_mirrored(self, nbytes: int) -> tuple[int, memoryview]:
        """With unified addressing, which every 64-bit process has, kernels reach pinned memory at its own address."""
        mirror = self._staging.pinned.take(nbytes)
        buffer = self._gpu.allocate(nbytes)
        self._mirrors[buffer], self._gpu.mirrors[buffer] = mirror, address_of(mirror)
        return buffer, mirror

    def free(self, buffer: int) -> None:
        self._gpu.mirrors.pop(buffer, None)
        self._mirrors.pop(buffer, None)
        if not self._shared.free(buffer):
            self._gpu.free(runtime.free, buffer)
        self._gpu.sweep()

    def address(self, buffer: int) -> int:
        return buffer

    def borrow(self, address: int, nbytes: int) -> int:
        """Look up both ends of the memory, since a kernel that touched any out of its reach would crash the device."""
        for end in (address, address + nbytes - 1):
            found = self._gpu.call("look up another library's memory", runtime.pointerGetAttributes, end)
            is_elsewhere = found.type == runtime.memoryTypeDevice and found.device != self._gpu.index
            if is_elsewhere or found.type == _UNREGISTERED or found.devicePointer != end:
                where = f"on cuda:{found.device}" if is_elsewhere else "not memory that CUDA has allocated or pinned"
                message = f"the memory at {address:#x} cannot be used on cuda:{self._gpu.index}: it is {where}"
                raise ab.UnsupportedError.also(BufferError)(message, code="cannot-share")
        return address

    def pinned(self, nbytes: int) -> memoryview:
        if nbytes > _SMALL_PINNED:
            self._staging.pinned.trim()
        return self._staging.pinned.take(nbytes)

    def will_stage(self, host: memoryview) -> bool:
        if is_pageable := self._staging.is_pageable(host):
            self._staging.pinned.trim()
        return is_pageable

    def load(self, binary: Binary, abi: ir.Abi) -> CudaProgram:
        return CudaProgram(self._gpu, binary, abi)

    def load_native(self, binary: Binary, kernel: NativeKernel) -> CudaProgram:
        return CudaNativeProgram(self._gpu, binary, kernel)

    def unload(self, program: CudaProgram) -> None:
        program.discard()
        self._gpu.sweep()

    def queue(self, options: QueueOptions) -> CudaQueue:
        return CudaQueue(self._gpu, self._staging, new_stream(self._gpu, options.priority), is_ours=True)

    def stream_handle(self, queue: Queue) -> int:
        assert isinstance(queue, CudaQueue)
        return queue.stream

    def external_queue(self, handle: int) -> CudaQueue:
        if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 1 << 63:
            raise ab.Error.also(TypeError)(f"{handle!r} is not the handle of a CUDA stream", code="not-a-stream")
        if handle <= runtime.streamPerThread:
            # A queue moves between threads. The legacy stream is ordered with the default stream of each of them.
            handle = runtime.streamLegacy
        elif self._gpu.call("look up another library's stream", driver.streamGetCtx, handle) != self._gpu.context:
            message = f"this stream belongs to another GPU or CUDA context than cuda:{self._gpu.index}"
            raise ab.ContextError(message, code="mixed-contexts", hint="name its GPU with device=")
        return CudaQueue(self._gpu, self._staging, handle, is_ours=False)

    def mark_consumer(self, handle: int | None) -> Mark:
        return self._consumers.mark(handle)

    def graph(self, commands: Sequence[LaunchCommand | CopyCommand]) -> CudaGraph:
        self._gpu.sweep()
        return CudaGraph(self._gpu, self._staging, commands)

    def replay(self, queue: Queue, graph: CudaGraph, times: int) -> None:
        assert isinstance(queue, CudaQueue)
        graph.replay(queue, times)

    def allocate_shared(self, nbytes: int) -> int:
        return self._shared.allocate(nbytes)

    def export_buffer(self, buffer: int) -> bytes:
        return self._shared.export(buffer)

    def open_buffer(self, handle: bytes) -> tuple[int, int]:
        return self._shared.open_memory(handle)

    def shared_event(self) -> SharedEvent:
        return self._shared.new_event()

    def open_event(self, handle: bytes) -> SharedEvent:
        return self._shared.open_event(handle)

    def close(self) -> None:
        """Stop the waiting thread. The primary context is other libraries' too, and ends with the process."""
        self._consumers.close()
