"""Marks behind the work that other libraries have queued on memory that we exported."""

from __future__ import annotations

import threading
from collections.abc import Callable

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import Mark, interrupt_safe
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.marks import CudaMark, EventMark


class Consumers:
    """A consumer's stream may have been destroyed since it was named, and to touch it then is undefined.

    So only a stream that is known to live gets an event. For any other, a thread waits for the whole device.
    """

    def __init__(self, gpu: Gpu, deliver: Callable[[], None]) -> None:
        self._gpu = gpu
        self._deliver = deliver
        self._lock = interrupt_safe(threading.Lock())
        self._thread: threading.Thread | None = None
        self._begun = self._finished = 0
        """Waits for the device are numbered. These are the latest to begin, and the latest to succeed."""
        self._loss: ab.Error | None = None

    def mark(self, handle: int | None) -> Mark:
        if handle is not None and handle <= runtime.streamPerThread:
            handle = runtime.streamLegacy  # It is ordered with the default stream of every thread.
        with self._gpu.streams_lock:
            if handle is not None and (handle == runtime.streamLegacy or handle in self._gpu.open_queues.values()):
                return EventMark(self._gpu, self._deliver, handle, timing=False, blocking=False)
        return _DeviceMark(self._deliver, self, self._begun + 1)

    def has_finished(self, number: int) -> bool:
        """Whether that wait, or a later one, is over. If none is under way, one begins."""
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
        if self._thread is not None and self._thread.is_alive():
            self._thread.join()

    def _wait(self, number: int) -> None:
        try:
            with self._gpu.capture_lock:
                self._gpu.call("wait for another library's work", runtime.deviceSynchronize)
            self._finished = number
        except (
            ab.Error
        ) as error:  # It is refused while another library captures a graph, and the next poll tries again.
            if error.code == "cuda-lost":
                self._loss = error


class _DeviceMark(CudaMark):
    __slots__ = ("_consumers", "_number")

    def __init__(self, deliver: Callable[[], None], consumers: Consumers, number: int) -> None:
        super().__init__(deliver)
        self._consumers = consumers
        self._number = number

    def device_has_reached(self) -> bool:
        return self._consumers.has_finished(self._number)

    def hold(self, stream: int) -> None:
        """No event stands for the whole device, so the host waits."""
        self.wait(float("inf"))
