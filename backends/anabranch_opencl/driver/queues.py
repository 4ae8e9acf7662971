"""Command queues, and the marks in them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence

import pyopencl as cl

import anabranch as ab
from anabranch.spi import NATIVE_CELL_BYTES, Mark, MarkOptions, PolledMark, Queue, TimedMark, interrupt_safe
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.driver.programs import OpenClBuffer, OpenClProgram, VersionedProgram
from anabranch_opencl.error_translation import translate_error, translating_errors
from anabranch_opencl.pyopencl_internals import set_bytes_argument

_EMPTY_BLOCK = bytes(NATIVE_CELL_BYTES)
_SPIN_SECONDS = 50e-6


def command_queue(device: OpenClDevice) -> cl.CommandQueue:
    """A new command queue, whose events have times if the device has a timer."""
    if "timing" not in device.info.target.capabilities:
        return cl.CommandQueue(device.context, device.handle)
    return cl.CommandQueue(device.context, device.handle, cl.command_queue_properties.PROFILING_ENABLE)


def read_clock(queue: cl.CommandQueue) -> int:
    """The device's clock, in its own ticks, at a marker that this waits for."""
    event = cl.enqueue_marker(queue)
    event.wait()
    return int(event.profile.end)


class HostCopies:
    """The unfinished copies to and from the host. Dropping the event of one would wait for it, holding the GIL."""

    def __init__(self) -> None:
        self._events: deque[cl.Event] = deque()
        self._lock = interrupt_safe(threading.Lock())
        self.count = 0
        """The number of copies that have ever been added."""

    def add(self, event: cl.Event) -> None:
        with self._lock:
            self._events.append(event)
            self.count += 1

    def release(self, count: int) -> None:
        """Drop the first `count` copies, which are done, and so let go of their host memory."""
        with self._lock:
            done = [self._events.popleft() for _ in range(len(self._events) - (self.count - count))]
        del done  # outside the lock, since the memory's owner may have a finaliser


class OpenClMark(PolledMark, TimedMark):
    """A marker's event. OpenCL has no wait with a timeout, and its callbacks cost a thread each, so this polls."""

    __slots__ = ("_copies", "_copies_before", "_tick", "event")

    def __init__(self, event: cl.Event, copies: HostCopies, may_spin: bool, tick: float) -> None:
        super().__init__(_SPIN_SECONDS if may_spin else 0.0)
        self._tick = tick
        self.event = event
        self._copies = copies
        self._copies_before = copies.count

    def is_reached(self) -> bool:
        try:
            status: int = self.event.command_execution_status
        except cl.Error as error:
            status = error.code
        if status < 0:
            name = cl.status_code.to_string(status, "%d")  # type: ignore[operator]
            raise ab.DeviceLostError(f"queued work failed on the OpenCL device, with {name}", code="opencl-failed")
        if status != cl.command_execution_status.COMPLETE:
            return False
        self._copies.release(self._copies_before)
        return True

    def seconds_since(self, start: TimedMark) -> float:
        assert isinstance(start, OpenClMark)
        with translating_errors("read an event's time"):
            return (self.event.profile.end - start.event.profile.end) * self._tick


class OpenClQueue(Queue):
    """An in-order command queue."""

    __slots__ = ("_copies", "_queue", "_tick")

    def __init__(self, device: OpenClDevice, tick: float) -> None:
        """`tick` is the unit of the device's clock, in seconds."""
        with translating_errors("make a queue"):
            self._queue = command_queue(device)
        self._tick = tick
        self._copies = HostCopies()

    def launch(
        self,
        program: OpenClProgram | VersionedProgram,
        grid: tuple[int, ...],
        buffers: Sequence[OpenClBuffer],
        params: bytes,
    ) -> None:
        if isinstance(program, VersionedProgram):
            program = program.choose(params)
        kernel = program.kernel
        global_size, local_size = program.sizes[grid]
        try:
            with program.lock:
                if buffers != program.bound:
                    program.bind(buffers)
                set_bytes_argument(kernel, len(buffers), params or _EMPTY_BLOCK)
                cl.enqueue_nd_range_kernel(self._queue, kernel, global_size, local_size)
        except cl.Error as error:
            raise translate_error(error, "launch the kernel") from None

    def copy(self, dst: OpenClBuffer, dst_at: int, src: OpenClBuffer, src_at: int, nbytes: int) -> None:
        with translating_errors("copy on the device"):
            cl.enqueue_copy(
                self._queue, dst.memory, src.memory, byte_count=nbytes, src_offset=src_at, dst_offset=dst_at
            )

    def write(self, dst: OpenClBuffer, at: int, data: memoryview) -> None:
        with translating_errors("copy to the device"):
            self._copies.add(cl.enqueue_copy(self._queue, dst.memory, data, dst_offset=at, is_blocking=False))

    def read(self, src: OpenClBuffer, at: int, into: memoryview) -> None:
        with translating_errors("copy from the device"):
            self._copies.add(cl.enqueue_copy(self._queue, into, src.memory, src_offset=at, is_blocking=False))

    def mark(self, options: MarkOptions) -> OpenClMark:
        with translating_errors("mark a queue"):
            event = cl.enqueue_marker(self._queue)
            self._queue.flush()  # Else the work need never start, for one who polls or for another queue.
        return OpenClMark(event, self._copies, not options.blocking, self._tick)

    def wait(self, mark: Mark) -> None:
        assert isinstance(mark, OpenClMark)
        with translating_errors("order two queues"):
            cl.enqueue_barrier(self._queue, wait_for=[mark.event])

    def close(self) -> None:
        self._copies.release(self._copies.count)
        del self._queue
