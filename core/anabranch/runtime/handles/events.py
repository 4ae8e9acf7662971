"""Events: points in a stream that can be waited for, timed, and shared with other processes."""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from operator import methodcaller
from typing import Any, Self

from anabranch.errors import ContextError, Error
from anabranch.runtime.arrays.storage import Lease
from anabranch.runtime.base.process_bound import ProcessBound
from anabranch.runtime.discovery.device_state import Device, DeviceLike
from anabranch.runtime.handles import ipc
from anabranch.runtime.handles.devices import Context, resolve
from anabranch.runtime.handles.streams import Stream, current_stream
from anabranch.runtime.scheduling import current, waiter
from anabranch.runtime.scheduling.completion import Point
from anabranch.runtime.scheduling.hazards import Spans
from anabranch.spi import Mark, MarkOptions, SharedEvent, TimedMark


class Event(ProcessBound):
    """A wait sees the latest record made before it, and an event that was never recorded counts as done.

    `timing` allows `elapsed_since`. Waiting for a `blocking` event sleeps, and never spins. An `interprocess` event
    can be exported.
    """

    __slots__ = ("__weakref__", "_context", "_latest", "_options", "_shared")

    def __init__(
        self, device: DeviceLike = None, *, timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if timing and interprocess:
            message = "an interprocess event cannot be timed"
            raise Error.also(ValueError)(message, code="bad-event-options", hint="use a second event for timing")
        self._context = context = resolve(device)
        context._engine.check_open()
        if timing:
            context.device._require("timing", "a timed event")
        self._options = MarkOptions(timing=bool(timing), blocking=bool(blocking)) if timing or blocking else None
        self._latest = Point(context._engine)
        self._shared: Lease | None = None
        if interprocess:
            self._share(ipc.interprocess_driver(context, "an interprocess event").shared_event())

    @classmethod
    def open(cls, handle: bytes, device: DeviceLike = None) -> Self:
        """The event that another process exported. That process still owns it."""
        with ipc.reading("event", handle):
            context, inner, _ = ipc.unpack("event", bytes(handle), device)
            event = cls(context)
            event._share(ipc.interprocess_driver(context, "opening an event").open_event(inner))
        return event

    def export(self) -> bytes:
        """A handle for `Event.open` in another process. The event then lives until its context closes."""
        self._context._engine.check_open()
        if self._shared is None:
            hint = "make it with ab.Event(interprocess=True)"
            raise Error.also(ValueError)("this event cannot be exported", code="not-interprocess", hint=hint)
        handle = self._shared.buffer.export()
        self._context._pool.exported.setdefault(handle, self._shared)
        return ipc.pack("event", self.device, handle)

    @property
    def context(self) -> Context:
        return self._context

    @property
    def device(self) -> Device:
        return self._context.device

    @property
    def done(self) -> bool:
        """Whether the latest record has been reached. It neither waits nor raises a fault."""
        return self._point("using an event").reach(0.0)

    def record(self, stream: Stream | None = None) -> Self:
        """Mark the present end of the stream, by default the current one of the event's context."""
        current.refuse_in_flow("recording an event")
        stream = self._checked(stream)
        engine, options = stream._engine, self._options
        if self._shared is not None:
            shared = self._shared.buffer
            batch = stream._signal(lambda batch: shared.record(batch.timeline.queue), _holding(self._shared))
            self._latest = Point(engine, batch)
        elif options is not None:
            marks: list[Mark] = []
            batch = stream._signal(lambda batch: marks.append(batch.timeline.queue.mark(options)))
            self._latest = Point(engine, batch, marks[0])
        else:
            self._latest = stream._point("recording an event")
        return self

    def fire(self, stream: Stream | None = None) -> Self:
        """Record, and then wait for the stream."""
        self.record(stream).synchronize()
        return self

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the latest record, and raise any fault of its stream before it that nobody has collected."""
        self._point("waiting").synchronize(timeout)
        self._raise_own_faults()

    def __await__(self) -> Generator[Any, None, None]:
        yield from waiter.reach(self._point("waiting")).__await__()
        self._raise_own_faults()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        """Call `fn(event)` once the latest record is reached: now if it has been, or else on a thread for callbacks."""
        if not callable(fn):
            raise Error.also(TypeError)(f"a callback must be callable, and {fn!r} is not", code="bad-callback")
        point = self._point("using an event")
        if point.reach(0.0):
            waiter.run_callback(partial(fn, self))
        else:
            waiter.call_when_reached(point, partial(fn, self))

    def elapsed_since(self, start: Event) -> float:
        """The device's time in seconds from `start` to this event. It waits for both."""
        if not isinstance(start, Event):
            raise Error.also(TypeError)(f"time runs from an Event, not {type(start).__name__}", code="untimed-event")
        if start.device is not self.device:
            message = f"an event on {self.device} cannot be timed against one on {start.device}"
            raise ContextError(message, code="mixed-contexts")
        since = start._timed_mark()
        return self._timed_mark().seconds_since(since)

    def __repr__(self) -> str:
        return f"<Event on {self.device}>"

    def _share(self, shared: SharedEvent) -> None:
        self._shared = self._context._pool.adopt(self._context, shared, methodcaller("close"))

    def _checked(self, stream: Stream | None) -> Stream:
        if stream is None:
            return current_stream(self._context)
        if not isinstance(stream, Stream):
            message = f"an event is recorded on a Stream, not {type(stream).__name__}"
            raise Error.also(TypeError)(message, code="not-a-stream")
        if stream.context is not self._context:
            raise ContextError(
                f"an event of {self._context!r} cannot be recorded on a stream of another context, {stream.context!r}",
                code="mixed-contexts",
                hint="use stream.record(), or make the event with ab.Event(stream.context)",
            )
        return stream

    def _point(self, action: str) -> Point:
        current.refuse_in_flow(action)
        engine = self._context._engine
        engine.check_open(waiting=self._shared is None)
        if self._shared is None:
            return self._latest
        point = Point(engine, mark=self._shared.buffer.latest())
        point.holds = _holding(self._shared)
        return point

    def _raise_own_faults(self) -> None:
        """The latest record of a shared event may be another process's, which knows nothing of our batches."""
        batch = self._latest.batch
        if self._shared is not None and batch is not None and self._latest.reach(0.0):
            self._latest.raise_faults()

    def _timed_mark(self) -> TimedMark:
        point = self._point("waiting")
        if self._options is None or not self._options.timing:
            hint = "make both events with ab.Event(timing=True)"
            raise Error.also(ValueError)("this event does not keep time", code="untimed-event", hint=hint)
        if not isinstance(point.mark, TimedMark):
            hint = "call record() on both events first"
            raise Error.also(ValueError)("this event has never been recorded", code="untimed-event", hint=hint)
        point.block("synchronize")
        return point.mark


def _holding(lease: Lease) -> Spans:
    """Work that reads this keeps the pool from closing a shared event."""
    return ((lease.allocation, 0, 1),)
