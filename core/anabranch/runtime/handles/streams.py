"""`Stream` and `Event`, each of which leads to the other: work that runs in order, and points in it to wait for."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Generator
from functools import partial
from operator import methodcaller
from typing import Any, Self, cast

from anabranch.errors import ContextError, Error, UnsupportedError, user_site
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.handles import ipc
from anabranch.runtime.handles.devices import (
    Context,
    ContextBound,
    DeviceLike,
    engine_of,
    pool_of,
    resolve,
    state_of,
)
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import current, waiter
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import SIGNAL
from anabranch.runtime.scheduling.completion import Completion
from anabranch.runtime.scheduling.stream_state import StreamState
from anabranch.runtime.scheduling.submission import current_stream_state, enqueue
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import ExternalStreamDriver, Mark, MarkOptions, QueueOptions, SharedEvent, TimedMark


class Stream(ContextBound):
    """A sequence of work that runs in order, with a driver queue of its own. `with` makes it current.

    A higher `priority` is a hint to run sooner.
    """

    __slots__ = ("__weakref__", "_engine", "_state")

    def __init__(self, device: DeviceLike = None, *, priority: int = 0) -> None:
        try:
            options = QueueOptions(priority=operator.index(priority))
        except TypeError:
            raise Error.also(TypeError)(f"a priority is an integer, not {priority!r}", code="bad-priority") from None
        context = resolve(device)
        engine = engine_of(context)
        self._attach(context, engine.streams.dedicated(partial(engine.driver.queue, options)))

    @classmethod
    def from_external(cls, obj: Any, device: DeviceLike = None) -> Stream:
        """Another library's stream, given as an object with `__cuda_stream__`, which is kept alive."""
        context = resolve(device)
        driver = engine_of(context).driver
        if not isinstance(driver, ExternalStreamDriver):
            raise UnsupportedError(f"{context.device} cannot use another library's streams", code="no-external-streams")
        protocol = getattr(obj, "__cuda_stream__", None)
        if protocol is None:
            raise Error.also(TypeError)(f"{type(obj).__name__} has no __cuda_stream__", code="not-a-stream")
        _version, handle = protocol() if callable(protocol) else protocol
        state = engine_of(context).streams.dedicated(partial(driver.external_queue, handle), obj)
        state.exposed = True
        return _stream_on(context, state)

    def _attach(self, context: Context, state: StreamState) -> None:
        self._context = context
        self._engine = engine_of(context)
        self._state = state
        state.handle = weakref.ref(self)

    @property
    def id(self) -> int:
        """A number that no other stream of this process has had."""
        return self._state.id

    @property
    def done(self) -> bool:
        """Whether all the work submitted so far has finished. It neither waits nor raises a fault."""
        return self._completion("asking whether a stream is done").reach(0.0)

    def record(self) -> Event:
        """A new event, recorded here."""
        return Event(self._context).record(self)

    def wait(self, event_or_stream: Event | Stream) -> None:
        """Hold later work back until that is reached. The host waits only if it belongs to another device."""
        self._engine.check_open()
        if not isinstance(event_or_stream, Event | Stream):
            message = f"a stream waits for an Event or a Stream, not {type(event_or_stream).__name__}"
            raise Error.also(TypeError)(message, code="not-a-stream")
        completion = event_or_stream._completion("making a stream wait")
        batch = completion.batch
        if completion.engine.driver is not self._engine.driver:
            completion.block("other device")
        elif batch is not None and completion.engine is self._engine:
            self._signal(lambda own: own.timeline.wait_for(batch, own))
        elif (mark := completion.mark if batch is None else batch.mark) is not None:
            self._signal(lambda own: own.timeline.queue.wait(mark), completion.holds)

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the work submitted so far, and raise any fault of this stream that nobody has collected."""
        state = self._state
        is_plain = timeout is None and not state.exposed and current.innermost().flow is None
        if not (is_plain and self._engine.wait_lightly(state.last)):
            self._completion("waiting").synchronize(timeout)

    def __await__(self) -> Generator[Any, None, None]:
        return waiter.reach(self._completion("waiting")).__await__()

    def __enter__(self) -> Self:
        self._engine.check_open()
        if current.recording() is not None and self._state is not current_stream_state(self._engine):
            current.refuse_in_flow("using another stream")
        enter_stream(self, self)
        return self

    @guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    @property
    def __cuda_stream__(self) -> Callable[[], tuple[int, int]]:
        """The CUDA stream protocol. Only streams that other libraries can use have it."""
        driver = self._engine.driver
        if not isinstance(driver, ExternalStreamDriver):
            raise AttributeError(f"a stream on {self.device} has no __cuda_stream__")

        def describe() -> tuple[int, int]:
            self._engine.check_open()
            self._state.exposed = True
            return 0, driver.stream_handle(self._state.timeline.queue)

        return describe

    def __repr__(self) -> str:
        return f"<Stream {self.id} on {self.device}>"

    def _signal(self, action: Callable[[Batch], object], holds: Spans = ()) -> Batch:
        return enqueue(self._engine, SIGNAL, holds, (), user_site(), action, self._state)

    def _completion(self, action: str) -> Completion:
        """The present end of the stream."""
        current.refuse_in_flow(action)
        self._engine.check_open(waiting=True)
        if self._state.exposed and not self._engine.ended:  # No batch covers another library's work.
            return Completion(self._engine, self._signal(lambda batch: None))
        return Completion(self._engine, self._state.last)


class Event(ContextBound):
    """A point in a stream, which can be waited for, timed, and shared with other processes.

    A wait sees the latest record made before it, and an event that was never recorded counts as done. `timing` allows
    `elapsed_since`. Waiting for a `blocking` event sleeps, and never spins. An `interprocess` event can be exported.
    """

    __slots__ = ("__weakref__", "_latest", "_options", "_shared")

    def __init__(
        self, device: DeviceLike = None, *, timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if timing and interprocess:
            message = "an interprocess event cannot be timed"
            raise Error.also(ValueError)(message, code="bad-event-options", hint="use a second event for timing")
        self._context = context = resolve(device)
        engine_of(context).check_open()
        if timing:
            state_of(context.device).require("timing", "a timed event")
        self._options = MarkOptions(timing=bool(timing), blocking=bool(blocking)) if timing or blocking else None
        self._latest = Completion(engine_of(context))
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
        engine_of(self._context).check_open()
        if self._shared is None:
            hint = "make it with ab.Event(interprocess=True)"
            raise Error.also(ValueError)("this event cannot be exported", code="not-interprocess", hint=hint)
        handle = self._shared.buffer.export()
        pool_of(self._context).exported.setdefault(handle, self._shared)
        return ipc.pack("event", self.device, handle)

    @property
    def done(self) -> bool:
        """Whether the latest record has been reached. It neither waits nor raises a fault."""
        return self._completion("using an event").reach(0.0)

    def record(self, stream: Stream | None = None) -> Self:
        """Mark the present end of the stream, by default the current one of the event's context."""
        current.refuse_in_flow("recording an event")
        stream = self._checked(stream)
        engine, options = stream._engine, self._options
        if self._shared is not None:
            shared = self._shared.buffer
            batch = stream._signal(lambda batch: shared.record(batch.timeline.queue), _holding(self._shared))
            self._latest = Completion(engine, batch)
        elif options is not None:
            marks: list[Mark] = []
            batch = stream._signal(lambda batch: marks.append(batch.timeline.queue.mark(options)))
            self._latest = Completion(engine, batch, marks[0])
        else:
            self._latest = stream._completion("recording an event")
        return self

    def fire(self, stream: Stream | None = None) -> Self:
        """Record, and then wait for the stream."""
        self.record(stream).synchronize()
        return self

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the latest record, and raise any fault of its stream before it that nobody has collected."""
        self._completion("waiting").synchronize(timeout)
        self._raise_own_faults()

    def __await__(self) -> Generator[Any, None, None]:
        yield from waiter.reach(self._completion("waiting")).__await__()
        self._raise_own_faults()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        """Call `fn(event)` once the latest record is reached: now if it has been, or else on a thread for callbacks."""
        if not callable(fn):
            raise Error.also(TypeError)(f"a callback must be callable, and {fn!r} is not", code="bad-callback")
        completion = self._completion("using an event")
        if completion.reach(0.0):
            waiter.run_callback(partial(fn, self))
        else:
            waiter.call_when_reached(completion, partial(fn, self))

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
        self._shared = pool_of(self._context).adopt(self._context, shared, methodcaller("close"))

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

    def _completion(self, action: str) -> Completion:
        current.refuse_in_flow(action)
        engine = engine_of(self._context)
        engine.check_open(waiting=self._shared is None)
        if self._shared is None:
            return self._latest
        completion = Completion(engine, mark=self._shared.buffer.latest())
        completion.holds = _holding(self._shared)
        return completion

    def _raise_own_faults(self) -> None:
        """Raise this process's faults for a shared event, whose latest record may be another's that knows of none."""
        batch = self._latest.batch
        if self._shared is not None and batch is not None and self._latest.reach(0.0):
            self._latest.raise_faults()

    def _timed_mark(self) -> TimedMark:
        completion = self._completion("waiting")
        if self._options is None or not self._options.timing:
            hint = "make both events with ab.Event(timing=True)"
            raise Error.also(ValueError)("this event does not keep time", code="untimed-event", hint=hint)
        if not isinstance(completion.mark, TimedMark):
            hint = "call record() on both events first"
            raise Error.also(ValueError)("this event has never been recorded", code="untimed-event", hint=hint)
        completion.block("synchronize")
        return completion.mark


def _stream_on(context: Context, state: StreamState) -> Stream:
    """The one `Stream` object of a state."""
    if state.handle is not None and (known := state.handle()) is not None:
        return cast(Stream, known)
    with engine_of(context).lock:
        stream = None if state.handle is None else state.handle()
        if stream is None:
            stream = Stream.__new__(Stream)
            stream._attach(context, state)
        return stream


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream of the innermost `with stream:` or scope of that context, or else the one that the policy gives."""
    context = resolve(device)
    engine_of(context).check_open()
    return _stream_on(context, current_stream_state(engine_of(context)))


def shared_stream(context: Context) -> Stream:
    """A new stream on the context's bounded set of queues."""
    return _stream_on(context, engine_of(context).streams.shared())


def enter_stream(owner: object, stream: Stream, **block: Any) -> None:
    """Begin a `with` block in which the stream and its context are current."""
    current.enter(owner, place=stream._context, stream=(stream._engine, stream._state), **block)


def retire(stream: Stream) -> None:
    """Send code that inherited a scope's stream back to the stream before it."""
    stream._state.retired = True


def is_settled(stream: Stream) -> bool:
    """Whether the stream is done, with no fault left to raise."""
    engine = stream._engine
    return Completion(engine, stream._state.last).reach(0.0) and stream.id not in engine.fault_log.uncollected


def drain(stream: Stream) -> None:
    """Wait for the work submitted to the stream so far, and raise nothing."""
    if stream._state.last is not None and stream._engine.ended is None:
        stream._engine.check_open()
        stream._engine.wait(stream._state.last)


def record_at(event: Event, completion: Completion) -> None:
    """Make a completion the event's latest record."""
    event._latest = completion


def _holding(lease: Lease) -> Spans:
    """Spans for work to read, which keep the pool from closing a shared event."""
    return ((lease.allocation, 0, 1),)
