"""Marks, which are CUDA events."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable

from cupy.cuda import runtime

from anabranch.spi import Mark, TimedMark
from anabranch_cuda.failures import NOT_READY
from anabranch_cuda.gpu import Gpu

_SPIN_SECONDS = 1e-3
_LONGEST_NAP = 1e-3
_NAP_SHARE = 1 / 32
"""A wait sleeps for this share of the mark's age, which bounds how late it can be."""
_MOST_SPARE = 256


def is_complete(event: int) -> bool:
    """CuPy's `Event.done` would take a lost device for unfinished work."""
    status: int = runtime.eventQuery(event)
    if status and status != NOT_READY:
        runtime.check_status(status)
    return not status


class Recorded:
    """An event that is recorded once. When this is collected it can be recorded again, which earlier waits ignore."""

    __slots__ = ("_gpu", "_spare", "event")

    def __init__(self, gpu: Gpu, stream: int, flags: int = runtime.eventDisableTiming) -> None:
        self.event = 0
        self._gpu = gpu
        self._spare = gpu.spare_events.setdefault(flags, [])
        gpu.call("record an event", self._record, stream, flags)

    def _record(self, stream: int, flags: int) -> None:
        try:
            if len(self._spare) > _MOST_SPARE:
                runtime.eventDestroy(self._spare.pop())
            self.event = self._spare.pop()
        except IndexError:
            self.event = runtime.eventCreateWithFlags(flags)
        runtime.eventRecord(self.event, stream)

    def is_complete(self) -> bool:
        return bool(self._gpu.call("wait for the device", is_complete, self.event))

    def __del__(self) -> None:
        if self.event:
            self._spare.append(self.event)


class PolledMark(Mark):
    """CUDA has no wait with a timeout, and Ctrl-C cannot end the one that it has."""

    __slots__ = ("_deliver", "_gpu", "_made", "_may_spin")

    def __init__(self, gpu: Gpu, deliver: Callable[[], None], may_spin: bool) -> None:
        """`deliver` completes the reads that the device has finished."""
        self._gpu = gpu
        self._deliver = deliver
        self._may_spin = may_spin
        self._made = time.monotonic()

    @abstractmethod
    def is_reached(self) -> bool: ...

    @abstractmethod
    def hold(self, stream: int) -> None:
        """Make a stream wait for the mark."""

    def wait(self, timeout: float) -> bool:
        start = time.monotonic()
        while not self.is_reached():
            now = time.monotonic()
            if now - start >= timeout:
                return False
            if not self._may_spin or now - start > _SPIN_SECONDS:
                time.sleep(min((now - self._made) * _NAP_SHARE, _LONGEST_NAP, start + timeout - now))
        self._deliver()
        return True


class CudaMark(PolledMark, TimedMark):
    __slots__ = ("_recorded",)

    def __init__(self, gpu: Gpu, deliver: Callable[[], None], stream: int, timing: bool, blocking: bool) -> None:
        super().__init__(gpu, deliver, not blocking)
        flags = runtime.eventDisableTiming * (not timing) | runtime.eventBlockingSync * blocking
        self._recorded = Recorded(gpu, stream, flags)

    def is_reached(self) -> bool:
        return self._recorded.is_complete()

    def hold(self, stream: int) -> None:
        self._gpu.call("order two streams", runtime.streamWaitEvent, stream, self._recorded.event)

    def seconds_since(self, start: TimedMark) -> float:
        assert isinstance(start, CudaMark)
        events = start._recorded.event, self._recorded.event
        return float(self._gpu.call("read an event's time", runtime.eventElapsedTime, *events)) * 1e-3
