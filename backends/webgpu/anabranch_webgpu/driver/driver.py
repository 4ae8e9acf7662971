"""The `Driver` of webgpu, and its queues."""

from __future__ import annotations

from collections.abc import Sequence

import wgpu

import anabranch as ab
from anabranch.spi import Binary, Mark, MarkOptions, Queue, QueueOptions, UnloadingDriver, ir
from anabranch_webgpu.binary import Shader
from anabranch_webgpu.discovery import targets
from anabranch_webgpu.discovery.adapters import Adapter
from anabranch_webgpu.driver.copies import Copier
from anabranch_webgpu.driver.packed_slots import SlotPacker
from anabranch_webgpu.driver.programs import WebGpuProgram
from anabranch_webgpu.driver.recorder import STORAGE, CommandRecorder
from anabranch_webgpu.driver.worker import Worker


class WebGpuQueue(Queue):
    """A queue that posts its work to the device's one worker thread."""

    __slots__ = ("_copier", "_packer", "_recorder", "_worker")

    def __init__(self, worker: Worker, recorder: CommandRecorder, copier: Copier, packer: SlotPacker) -> None:
        self._packer = packer
        self._worker = worker
        self._recorder = recorder
        self._copier = copier

    def launch(
        self, program: WebGpuProgram, grid: tuple[int, ...], buffers: Sequence[wgpu.GPUBuffer], params: bytes
    ) -> None:
        if program.packed:
            self._packer.launch(program, grid, buffers, params)
        else:
            self._worker.post(self._recorder.launch, program, grid, buffers, params)

    def copy(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        self._worker.post(self._copier.copy, dst, dst_at, src, src_at, nbytes)

    def write(self, dst: wgpu.GPUBuffer, at: int, data: memoryview) -> None:
        self._worker.post(self._copier.write, dst, at, data.cast("B"))

    def read(self, src: wgpu.GPUBuffer, at: int, into: memoryview) -> None:
        self._worker.post(self._recorder.read, src, at, into.cast("B"))

    def mark(self, options: MarkOptions) -> Mark:
        return self._worker.mark()

    def wait(self, mark: Mark) -> None:
        """Do nothing: the mark is already ahead of all later work, in the one order that all queues share."""

    def close(self) -> None:
        """Do nothing: the queue holds nothing of its own."""


class WebGpuDriver(UnloadingDriver):
    """An open WebGPU device. Its buffers are wgpu's."""

    def __init__(self, adapter: Adapter) -> None:
        target = adapter.info.target
        limits = {targets.BUFFERS_LIMIT: targets.most_buffers(target)}
        try:
            self._device = adapter.handle.request_device_sync(
                required_features=adapter.features, required_limits=limits
            )
            self._recorder = CommandRecorder(self._device)
            self._copier = Copier(self._recorder)
        except (wgpu.GPUError, RuntimeError) as error:
            message = f"wgpu could not open {adapter.info.name}"
            hint = "update the GPU's driver, or choose another device; `anabranch devices` lists them"
            raise ab.BackendUnavailableError(message, code="webgpu-failed", note=str(error), hint=hint) from None
        self._worker = Worker(self._recorder)
        self._packer = SlotPacker(self._worker, self._recorder, self._create, target.limits.allocation_bytes)

    def allocate(self, nbytes: int) -> wgpu.GPUBuffer:
        try:
            return self._create(nbytes)
        except ab.OutOfMemoryError:
            self._packer.release()
            freed = self._worker.mark()  # What was freed is given up in turn, behind the queued work.
            while not freed.wait(0.05):
                pass
            return self._create(nbytes)

    def _create(self, nbytes: int) -> wgpu.GPUBuffer:
        try:
            return self._device.create_buffer(size=nbytes + -nbytes % 16, usage=STORAGE)
        except wgpu.GPUError as error:
            message = f"the WebGPU device could not allocate {nbytes:,} bytes"
            raise ab.OutOfMemoryError(message, code="webgpu-memory", note=str(error)) from None

    def free(self, buffer: wgpu.GPUBuffer) -> None:
        self._worker.post(buffer.destroy)  # wgpu would make this thread wait for a running kernel.
        self._packer.release()

    def load(self, binary: Binary, abi: ir.Abi) -> WebGpuProgram:
        shader = Shader.from_binary(binary)
        self._recorder.check_fits(abi.name, shader.saved_bytes)
        return WebGpuProgram(self._device, shader, abi)

    def unload(self, program: WebGpuProgram) -> None:
        self._worker.post(program.unload)

    def queue(self, options: QueueOptions) -> Queue:
        return WebGpuQueue(self._worker, self._recorder, self._copier, self._packer)

    def close(self) -> None:
        self._worker.stop()
        self._device.destroy()
