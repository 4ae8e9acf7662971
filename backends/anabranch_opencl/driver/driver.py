"""An open OpenCL device."""

from __future__ import annotations

import contextlib
import functools
import threading

import pyopencl as cl

import anabranch as ab
from anabranch.spi import Binary, NativeDriver, NativeKernel, QueueOptions, UnloadingDriver, interrupt_safe, ir
from anabranch_opencl.compiler import build
from anabranch_opencl.discovery.devices import Device
from anabranch_opencl.driver import clocks
from anabranch_opencl.driver.programs import Allocation, Program
from anabranch_opencl.driver.queues import OpenClQueue, command_queue, read_clock
from anabranch_opencl.error_translation import opening, translated


class OpenClDriver(NativeDriver, UnloadingDriver):
    """OpenCL finds memory for a buffer at its first use. This counts and places buffers, to run out in `allocate`."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = interrupt_safe(threading.Lock())
        with opening(device.info.name):
            self._room = device.handle.global_mem_size
            queue = command_queue(device)
        self._placing = None if device.is_cpu else queue
        self._tick = clocks.NANOSECOND
        if "timing" in device.info.target.capabilities:
            with contextlib.suppress(cl.Error):  # A timed event will report it, and nothing else needs the clock.
                self._tick = clocks.seconds_per_tick(functools.partial(read_clock, queue))

    def allocate(self, nbytes: int) -> Allocation:
        with self._lock, translated(f"allocate {nbytes:,} bytes"):
            if nbytes > self._room:
                message = f"the OpenCL device has {self._room:,} bytes left, and {nbytes:,} are needed"
                raise ab.OutOfMemoryError(message, code="opencl-memory")
            buffer = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, nbytes)
            if self._placing is not None:
                cl.enqueue_migrate_mem_objects(self._placing, [buffer], cl.mem_migration_flags.CONTENT_UNDEFINED).wait()
            self._room -= nbytes
            return Allocation(buffer)

    def free(self, buffer: Allocation) -> None:
        with self._lock, translated("free memory"):
            self._room += buffer.memory.size
            buffer.memory.release()

    def load(self, binary: Binary, abi: ir.Abi) -> Program | build.TwoPrograms:
        return build.load(self._device, binary, abi)

    def load_native(self, binary: Binary, kernel: NativeKernel) -> Program:
        from anabranch_opencl.compiler.native_source import load_native

        return load_native(self._device, binary, kernel)

    def unload(self, program: Program | build.TwoPrograms) -> None:
        program.unload()

    def queue(self, options: QueueOptions) -> OpenClQueue:
        return OpenClQueue(self._device, self._tick)

    def close(self) -> None:
        self._placing = None
