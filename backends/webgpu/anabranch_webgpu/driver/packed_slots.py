"""The buffer through which a kernel reaches the arrays that are left when it has used all of its bindings."""

from __future__ import annotations

import itertools
import struct
import threading
from collections.abc import Callable, Sequence

import wgpu

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_webgpu.binary import starts_format
from anabranch_webgpu.driver.programs import WebGpuProgram
from anabranch_webgpu.driver.recorder import CommandRecorder
from anabranch_webgpu.driver.worker import Worker


class SlotPacker:
    """Copies a launch's packed arrays into one buffer before it, and copies back those that the kernel writes."""

    def __init__(
        self, worker: Worker, recorder: CommandRecorder, create: Callable[[int], wgpu.GPUBuffer], most: int
    ) -> None:
        self._worker = worker
        self._recorder = recorder
        self._create = create
        self._most_bytes = most
        self._buffer: wgpu.GPUBuffer | None = None
        self._lock = interrupt_safe(threading.RLock())
        """Held until work is posted, so that none follows the destruction of its buffer."""

    def launch(
        self, program: WebGpuProgram, grid: tuple[int, ...], buffers: Sequence[wgpu.GPUBuffer], params: bytes
    ) -> None:
        """Post a launch that has packed slots, after growing the shared buffer if need be."""
        *starts, total = itertools.accumulate((buffers[slot].size for slot in program.packed), initial=0)
        if total > self._most_bytes:
            raise ab.UnsupportedError(
                f"the kernel {program.name} has more arrays than this device can bind, and the {len(starts)} that "
                f"must share one binding take {total:,} bytes, where it allows {self._most_bytes:,}",
                code="too-many-buffers",
                hint="pass the largest arrays first, or split the kernel",
            )
        with self._lock:
            if self._buffer is None or self._buffer.size < total:
                self.release()
                self._buffer = self._create(total)
            self._worker.post(self._run, self._buffer, starts, program, grid, buffers, params)

    def release(self) -> None:
        """Give up the shared buffer, once the queued work has run."""
        with self._lock:
            buffer, self._buffer = self._buffer, None
            if buffer is not None:
                self._worker.post(buffer.destroy)

    def _run(
        self,
        shared: wgpu.GPUBuffer,
        starts: list[int],
        program: WebGpuProgram,
        grid: tuple[int, ...],
        buffers: Sequence[wgpu.GPUBuffer],
        params: bytes,
    ) -> None:
        places = dict(zip(program.packed, starts, strict=True))
        for slot, start in places.items():
            self._recorder.copy(shared, start, buffers[slot], 0, buffers[slot].size)
        bound = [shared if slot in places else buffer for slot, buffer in enumerate(buffers)]
        words = struct.pack(starts_format(len(starts)), *(start // 4 for start in starts))
        self._recorder.launch(program, grid, bound, words + params)
        for slot, start in places.items():
            if slot in program.written:
                self._recorder.copy(buffers[slot], 0, shared, start, buffers[slot].size)
