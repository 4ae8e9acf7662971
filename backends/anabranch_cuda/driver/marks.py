"""The backend's marks, and the CUDA events behind them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

from cupy.cuda import runtime

from anabranch.spi import PolledMark, TimedMark
from anabranch_cuda.driver.error_translation import NOT_READY
from anabranch_cuda.driver.gpu import Gpu

_SPIN_SECONDS = 1e-3
_MOST_SPARE = 256


def is_complete(event: int) -> bool:
    """Whether an event is done. CuPy's `Event.done` would take a lost device for unfinished work."""
    status: int = runtime.eventQuery(event)
    if status and status != NOT_READY:
        runtime.check_status(status)
    return not status


class PooledEvent:
    """A CUDA event from the GPU's pool, recorded once on a stream.

    When this is collected the event can be recorded again, which earlier waits ignore.
    """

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
        # Any device may be current. But a thread with no context would open device 0, so only that one's events skip
        # the look at the context. An error is asked for again in our own context, where it is sure to be ours.
        if self._gpu.index == 0 and (status := runtime.eventQuery(self.event)) in (0, NOT_READY):
            return not status
        return bool(self._gpu.call("wait for the device", is_complete, self.event))

    def __del__(self) -> None:
        if self.event:
            self._spare.append(self.event)


class CudaMark(PolledMark):
    """The base of this backend's marks. CUDA has no wait with a timeout, and Ctrl-C cannot end the one that it has."""

    __slots__ = ("_deliver",)

    def __init__(self, deliver: Callable[[], None], spin_seconds: float = 0.0) -> None:
        """`deliver` completes the staged reads that the device has finished."""
        super().__init__(spin_seconds)
        self._deliver = deliver

    @abstractmethod
    def device_has_reached(self) -> bool:
        """Whether the device has done the work before the mark."""

    @abstractmethod
    def hold(self, stream: int) -> None:
        """Make a stream wait for the mark."""

    def is_reached(self) -> bool:
        if not self.device_has_reached():
            return False
        self._deliver()
        return True


class EventMark(CudaMark, TimedMark):
    """A mark that is one CUDA event."""

    __slots__ = ("_gpu", "recorded")

    def __init__(self, gpu: Gpu, deliver: Callable[[], None], stream: int, timing: bool, blocking: bool) -> None:
        super().__init__(deliver, 0.0 if blocking else _SPIN_SECONDS)
        flags = runtime.eventDisableTiming * (not timing) | runtime.eventBlockingSync * blocking
        self._gpu = gpu
        self.recorded = PooledEvent(gpu, stream, flags)

    def device_has_reached(self) -> bool:
        return self.recorded.is_complete()

    def hold(self, stream: int) -> None:
        self._gpu.call("order two streams", runtime.streamWaitEvent, stream, self.recorded.event)

    def seconds_since(self, start: TimedMark) -> float:
        assert isinstance(start, EventMark)
        events = start.recorded.event, self.recorded.event
        return float(self._gpu.call("read an event's time", runtime.eventElapsedTime, *events)) * 1e-3
