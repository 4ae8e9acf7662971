"""Queues, which are CUDA streams."""

from __future__ import annotations

from collections.abc import Sequence

from cupy.cuda import driver, runtime

from anabranch.spi import Mark, MarkOptions, Queue
from anabranch_cuda.driver.error_translation import CUDA_ERRORS, translate_error
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.marks import CudaMark, EventMark
from anabranch_cuda.driver.programs import ArgumentTable, CudaProgram
from anabranch_cuda.driver.staging import StagedCopies

_HIGHEST_PRIORITY = 100
"""CUDA clamps a priority to the device's own range, which is far smaller."""


def new_stream(gpu: Gpu, priority: int = 0) -> int:
    """A new non-blocking stream: it neither waits for other libraries' work on the legacy stream, nor holds that up."""
    # CUDA runs lower numbers first, and has nothing below its default.
    urgency = -min(max(priority, 0), _HIGHEST_PRIORITY)
    return int(gpu.call("make a stream", runtime.streamCreateWithPriority, runtime.streamNonBlocking, urgency))


class CudaQueue(Queue):
    """A queue over a stream, which it destroys on closing if it `is_ours`. Its buffers are device addresses."""

    __slots__ = ("_arguments", "_gpu", "_is_ours", "_staging", "stream")

    def __init__(self, gpu: Gpu, staging: StagedCopies, stream: int, *, is_ours: bool) -> None:
        self.stream = stream
        self._gpu = gpu
        self._staging = staging
        self._is_ours = is_ours
        self._arguments = ArgumentTable(0)
        with gpu.streams_lock:
            gpu.open_queues[id(self)] = stream

    def launch(self, program: CudaProgram, grid: tuple[int, ...], buffers: Sequence[int], params: bytes) -> None:
        if program.nbytes > self._arguments.nbytes:
            self._arguments = ArgumentTable(program.nbytes)
        try:
            if driver.ctxGetCurrent() == self._gpu.context:
                program.launch(self.stream, self._arguments, grid, buffers, params)
            else:
                self._gpu.in_context(program.launch, self.stream, self._arguments, grid, buffers, params)
        except CUDA_ERRORS as error:
            raise self._gpu.stacks.with_hint(
                translate_error(error, "launch the kernel"), program.private_bytes
            ) from None

    def copy(self, dst: int, dst_at: int, src: int, src_at: int, nbytes: int) -> None:
        args = dst + dst_at, src + src_at, nbytes, runtime.memcpyDefault, self.stream
        self._gpu.call("copy on the device", runtime.memcpyAsync, *args)

    def write(self, dst: int, at: int, data: memoryview) -> None:
        self._staging.write(self.stream, dst + at, data)

    def read(self, src: int, at: int, into: memoryview) -> None:
        self._staging.read(self.stream, src + at, into)

    def mark(self, options: MarkOptions) -> EventMark:
        return EventMark(self._gpu, self._staging.deliver, self.stream, options.timing, options.blocking)

    def wait(self, mark: Mark) -> None:
        assert isinstance(mark, CudaMark)
        mark.hold(self.stream)

    def close(self) -> None:
        with self._gpu.streams_lock:
            self._gpu.open_queues.pop(id(self), None)
        if self._is_ours:
            self._is_ours = False
            self._gpu.release(runtime.streamDestroy, self.stream)
