"""The `Driver` of opencl."""

from __future__ import annotations

import contextlib
import functools
import threading

import pyopencl as cl

import anabranch as ab
from anabranch.spi import Binary, NativeDriver, NativeKernel, QueueOptions, UnloadingDriver, interrupt_safe, ir
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.driver import clocks, programs
from anabranch_opencl.driver.programs import OpenClBuffer, OpenClProgram, VersionedProgram
from anabranch_opencl.driver.queues import OpenClQueue, command_queue, read_clock
from anabranch_opencl.error_translation import translating_errors, translating_open_errors


class OpenClDriver(NativeDriver, UnloadingDriver):
    """An open OpenCL device.

    OpenCL finds memory for a buffer at its first use. This counts and places buffers, so that it is `allocate` that
    runs out.
    """

    def __init__(self, device: OpenClDevice) -> None:
        self._device = device
        self._lock = interrupt_safe(threading.Lock())
        with translating_open_errors(device.info.name):
            self._free_bytes = device.handle.global_mem_size
            queue = command_queue(device)
        self._placement_queue = None if device.is_cpu else queue
        self._tick = clocks.NANOSECOND
        if "timing" in device.info.target.capabilities:
            with contextlib.suppress(cl.Error):  # A timed event will report it, and nothing else needs the clock.
                self._tick = clocks.seconds_per_tick(functools.partial(read_clock, queue))

    def allocate(self, nbytes: int) -> OpenClBuffer:
        with self._lock, translating_errors(f"allocate {nbytes:,} bytes"):
            if nbytes > self._free_bytes:
                message = f"the OpenCL device has {self._free_bytes:,} bytes left, and {nbytes:,} are needed"
                raise ab.OutOfMemoryError(message, code="opencl-memory")
            buffer = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, nbytes)
            if self._placement_queue is not None:
                cl.enqueue_migrate_mem_objects(
                    self._placement_queue, [buffer], cl.mem_migration_flags.CONTENT_UNDEFINED
                ).wait()
            self._free_bytes -= nbytes
            return OpenClBuffer(buffer)

    def free(self, buffer: OpenClBuffer) -> None:
        with self._lock, translating_errors("free memory"):
            self._free_bytes += buffer.memory.size
            buffer.memory.release()

    def load(self, binary: Binary, abi: ir.Abi) -> OpenClProgram | VersionedProgram:
        return programs.load(self._device, binary, abi)

    def load_native(self, binary: Binary, kernel: NativeKernel) -> OpenClProgram:
        from anabranch_opencl.driver.native_programs import load_native

        return load_native(self._device, binary, kernel)

    def unload(self, program: OpenClProgram | VersionedProgram) -> None:
        program.unload()

    def queue(self, options: QueueOptions) -> OpenClQueue:
        return OpenClQueue(self._device, self._tick)

    def close(self) -> None:
        self._placement_queue = None
