"""Marks behind the work that other libraries have queued on memory that we exported."""

from __future__ import annotations

import threading
from collections.abc import Callable

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import Mark, interrupt_safe
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.marks import CudaMark, EventMark


class ConsumerMarks:
    """Makes the marks of `mark_consumer`.

    A consumer's stream may have been destroyed since it was named, and to touch it then is undefined. So only a stream
    that is known to live gets an event. For any other, a thread waits for the whole device.
    """

    def __init__(self, gpu: Gpu, deliver: Callable[[], None]) -> None:
        self._gpu = gpu
        self._deliver = deliver
        self._lock = interrupt_safe(threading.Lock())
        self._thread: threading.Thread | None = None
        self._begun = self._finished = 0
        """The numbers of the latest wait for the device to begin, and of the latest to succeed."""
        self._loss: ab.Error | None = None

    def mark(self, handle: int | None) -> Mark:
        """A mark behind the work on that stream, or on the whole device if the stream is not known to live."""
        if handle is not None and handle <= runtime.streamPerThread:
            handle = runtime.streamLegacy  # It is ordered with the default stream of every thread.
        with self._gpu.streams_lock:
            if handle is not None and (handle == runtime.streamLegacy or handle in self._gpu.open_queues.values()):
                return EventMark(self._gpu, self._deliver, handle, timing=False, blocking=False)
        return _DeviceMark(self._deliver, self, self._begun + 1)

    def has_finished(self, number: int) -> bool:
        """Whether the wait of that number, or a later one, is over. If none is under way, one begins."""
        with self._lock:
            if self._finished >= number:
                return True
            if self._loss is not None:
                raise ab.DeviceLostError(
                    self._loss.message, code="cuda-lost", note=self._loss.note, hint=self._loss.hint
                )
            if self._thread is None or not self._thread.is_alive():
                self._begun += 1
                self._thread = threading.Thread(
                    target=self._wait, args=(self._begun,), name="anabranch-cuda-consumers", daemon=True
                )
                try:
                    self._thread.start()
                except RuntimeError:  # No thread can start while the interpreter exits.
                    self._wait(self._begun)
            return False

    def close(self) -> None:
        """Wait for the thread to end."""
        if self._thread is not None and self._thread.is_alive():
            self._thread.join()

    def _wait(self, number: int) -> None:
        try:
            with self._gpu.capture_lock:
                self._gpu.call("wait for another library's work", runtime.deviceSynchronize)
            self._finished = number
        except ab.Error as error:
            # It is refused while another library captures a graph, and the next poll tries again.
            if error.code == "cuda-lost":
                self._loss = error


class _DeviceMark(CudaMark):
    """A mark behind all work on the device, which is reached when a numbered wait for the device has finished."""

    __slots__ = ("_consumers", "_number")

    def __init__(self, deliver: Callable[[], None], consumers: ConsumerMarks, number: int) -> None:
        super().__init__(deliver)
        self._consumers = consumers
        self._number = number

    def device_has_reached(self) -> bool:
        return self._consumers.has_finished(self._number)

    def hold(self, stream: int) -> None:
        """Wait on the host, since no event stands for the whole device."""
        self.wait(float("inf"))
